"""The hooks of the settings and of portable plugins."""

from ...settings.portable import portable_plugins
from ...settings.schema import Settings
from ...settings.sections import ShellHook


def hooks_for(settings: Settings, event: str) -> list[ShellHook]:
    plugged = (hook for each in portable_plugins(settings) for hook in each.hooks.get(event, ()))
    return [*getattr(settings.hooks, event), *map(ShellHook.model_validate, plugged)]


def origin(hook: ShellHook) -> str:
    """For one that was written for Claude Code: its event, its matcher and its file."""
    terms = hook.claude
    return f"{terms.event} {terms.matcher}".strip() + f" in {terms.source}" if terms else ""
