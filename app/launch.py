"""What a run starts from: its settings, its model, and the session it continues."""

from argparse import Namespace
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..agent.protocol.errors import SessionError, SettingsError

if TYPE_CHECKING:
    from ..agent.settings.schema import Settings
    from ..agent.store.sessions import StoredSession
    from ..agent.testing import ScriptedProvider

_SETTINGS = (
    *("workspace", "add_dirs", "model", "provider", "tier", "base_url", "api_key"),
    *("trust", "temperature", "max_tokens", "stream"),
)


@dataclass(frozen=True)
class Launch:
    """The settings, the stored session and the model that a run starts with."""

    settings: "Settings"
    stored: "StoredSession | None" = None
    provider: "ScriptedProvider | None" = None
    """A model that takes the place of the one in the settings."""


def settings_from(options: Namespace, **more: object) -> "Settings":
    from ..agent.settings.load import load_settings

    return load_settings(getattr(options, "config", None), **{**_overrides(options), **more})


def prepare(options: Namespace) -> Launch:
    """Reads files and imports the kernel's larger parts, so the app calls it in a thread."""
    from ..agent.store.copies import fork
    from ..agent.store.sessions import find_session, last_session

    if options.demo:
        from . import demo

        return Launch(settings_from(options, workspace=demo.copy_sample()), None, demo.model())
    settings = settings_from(options)
    if options.worktree is not None:
        from ..agent.features.worktrees.service import open_worktree

        settings = settings_from(options, workspace=open_worktree(settings, options.worktree))
    if not (options.last or options.resume):
        return Launch(settings)
    try:
        if options.last:
            stored = last_session(settings.home, settings.workspace)
        else:
            stored = find_session(settings.home, options.resume)
    except SessionError as error:
        raise SettingsError(str(error)) from None
    if options.worktree is None and (own := own_workspace(options, settings, stored)):
        if not own.is_dir():
            raise SettingsError(
                f"{own} is gone; {_cure(settings, own)}name another folder with -C."
            )
        settings = settings_from(options, workspace=own)
    return Launch(settings, fork(stored) if options.fork else stored)


def own_workspace(options: Namespace, here: "Settings", stored: "StoredSession") -> Path | None:
    """Where a stored session is to go on, if not here. `-C` leaves it in its project's worktree."""
    from ..agent.system.project import in_main_checkout

    if not stored.workspace or stored.workspace == here.workspace:
        return None
    is_twin = in_main_checkout(stored.workspace) == in_main_checkout(here.workspace)
    return stored.workspace if is_twin or "workspace" not in options else None


def _cure(settings: "Settings", gone: Path) -> str:
    from ..agent.settings.home import WORKTREES

    shelf = settings.home / WORKTREES
    names = gone.relative_to(shelf).parts[1:2] if gone.is_relative_to(shelf) else ()
    return "".join(
        f"add --worktree {name} to make it again, or " for name in names if " " not in name
    )


def _overrides(options: Namespace) -> dict[str, Any]:
    """The settings that the command line gives."""
    found = {name: value for name, value in vars(options).items() if name in _SETTINGS}
    if options.permission:
        found["permission"] = options.permission
    elif options.yes:
        found["permission"] = "auto"
    elif options.edit:
        found["permission"] = "auto-edit"
    if options.plan:
        found["mode"] = "plan"
    if options.no_reasoning:
        found["ui"] = {"thinking": False}
    return found | (options.server.overrides if options.server else {})


def uncontained(settings: "Settings") -> str:
    """What runs with the user's rights. The kernel tells if a wanted sandbox turns out missing."""
    is_off = settings.sandbox.mode == "off" or settings.permission == "full"
    what = "Commands and skills" if is_off else "Skills, hooks and servers"
    return f"{what} run on this host as you, without a sandbox."
