"""Built-in features. Each is a plugin, and none imports another."""

from ..plugins.api import Activate
from . import (
    browser,
    code,
    compact,
    hooks,
    init,
    insight,
    instructions,
    jobs,
    learning,
    lsp,
    mcp,
    memory,
    mentions,
    models,
    modes,
    peers,
    permissions,
    plugins,
    saved_settings,
    schedule,
    sessions,
    side_chat,
    skills,
    team,
    trust,
    undo,
    web,
)

# Prompt sections and tools keep this order.
BUILT_IN: dict[str, Activate] = {
    "settings": saved_settings.activate,  # first, so that the others see the new ones
    "insight": insight.activate,  # early, so that its cost limit precedes any side request
    "instructions": instructions.activate,
    "memory": memory.activate,
    "skills": skills.activate,
    "team": team.activate,
    "modes": modes.activate,
    "compact": compact.activate,
    "jobs": jobs.activate,
    "code": code.activate,
    "learning": learning.activate,
    "web": web.activate,
    "browser": browser.activate,
    "peers": peers.activate,
    "schedule": schedule.activate,
    "mcp": mcp.activate,
    "hooks": hooks.activate,  # before lsp, which must see what a formatter leaves
    "lsp": lsp.activate,
    "models": models.activate,  # before mentions, which ask what the turn's model can read
    "mentions": mentions.activate,
    "permissions": permissions.activate,
    "side_chat": side_chat.activate,
    "changes": undo.activate,
    "sessions": sessions.activate,
    "trust": trust.activate,
    "init": init.activate,
    "plugins": plugins.activate,  # last, so that no plugin takes a built-in name
}
