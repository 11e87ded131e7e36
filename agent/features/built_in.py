"""The built-in features, in the order of their hooks, tools and prompt sections."""

from ..plugins.loader import plugin as plugins
from ..plugins.order import BuiltIn
from .ask import plugin as ask
from .browser import plugin as browser
from .code import plugin as code
from .compact import plugin as compact
from .diff import plugin as diff
from .hooks import plugin as hooks
from .init import plugin as init
from .insight import plugin as insight
from .instructions import plugin as instructions
from .jobs import plugin as jobs
from .learning import plugin as learning
from .lsp import plugin as lsp
from .mcp import plugin as mcp
from .memory import plugin as memory
from .mentions import plugin as mentions
from .models import plugin as models
from .modes import plugin as modes
from .orientation import plugin as orientation
from .peers import plugin as peers
from .permissions import plugin as permissions
from .saved_settings import plugin as saved_settings
from .schedule import plugin as schedule
from .sessions import plugin as sessions
from .set_ups import plugin as set_ups
from .side_chat import plugin as side_chat
from .skills import plugin as skills
from .team import plugin as team
from .trust import plugin as trust
from .undo import plugin as undo
from .web import plugin as web
from .worktrees import plugin as worktrees

BUILT_IN = (
    BuiltIn("settings", saved_settings.activate),
    # Before all others that read a message, as a hook may block it.
    BuiltIn("prompt_hooks", hooks.activate_for_prompts, after=("settings",)),
    # After settings, as it reads the cost limit as it was just saved.
    BuiltIn("insight", insight.activate, after=("settings",)),
    BuiltIn("orientation", orientation.activate),
    BuiltIn("instructions", instructions.activate),
    BuiltIn("memory", memory.activate),
    BuiltIn("skills", skills.activate),
    BuiltIn("team", team.activate),
    BuiltIn("modes", modes.activate),
    BuiltIn("ask", ask.activate),
    BuiltIn("compact", compact.activate),
    BuiltIn("jobs", jobs.activate),
    BuiltIn("code", code.activate),
    BuiltIn("learning", learning.activate),
    BuiltIn("web", web.activate),
    BuiltIn("browser", browser.activate),
    BuiltIn("peers", peers.activate),
    BuiltIn("schedule", schedule.activate),
    BuiltIn("mcp", mcp.activate),
    BuiltIn("hooks", hooks.activate),
    # After hooks, as it must see what a formatter leaves.
    BuiltIn("lsp", lsp.activate, after=("hooks",)),
    # After insight, as the cost limit must precede any side request.
    BuiltIn("models", models.activate, after=("insight",)),
    # After models, as it asks what the turn's model can read.
    BuiltIn("mentions", mentions.activate, after=("models",)),
    BuiltIn("permissions", permissions.activate),
    BuiltIn("side_chat", side_chat.activate),
    BuiltIn("changes", undo.activate),
    BuiltIn("diff", diff.activate),
    BuiltIn("worktrees", worktrees.activate),
    BuiltIn("sessions", sessions.activate),
    BuiltIn("trust", trust.activate),
    BuiltIn("set_ups", set_ups.activate),
    BuiltIn("init", init.activate),
    # It comes last, so that no outside plugin takes a built-in name.
    BuiltIn("plugins", plugins.activate),
)
