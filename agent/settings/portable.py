"""The installed plugins' folders, and the portable plugins among them that are in use.

A portable plugin has no code to activate. Skills, commands, profiles, hooks and servers each read
their share of it from here, so it follows trust and `plugins.NAME.enabled` as settings do.
"""

import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from ..interop.places import MANIFESTS, manifest_in
from ..protocol.errors import SettingsError
from ..system.project import project_folders
from .load import setup_folders, trusted_folders
from .schema import Settings

if TYPE_CHECKING:
    from ..interop.plugins import PortablePlugin

MANIFEST = "plugin.toml"
IN_PROJECT, DATA = ".transom/plugins", "plugin-data"


def plugin_folders(settings: Settings) -> list[tuple[str, str, bool]]:
    """Each folder, its source and whether it waits for trust, in order of precedence."""
    trusted = trusted_folders(settings)
    roots: dict[Path, tuple[str, bool]] = {}
    replaced: set[str] = set()
    for folder in reversed(project_folders(settings.workspace)):
        places = [each / IN_PROJECT for each in setup_folders(settings, folder)]
        roots |= dict.fromkeys(places, ("workspace", folder not in trusted))
        for original in places[1:]:
            replaced.update(f"{original}/{Path(each).name}" for each in plugins_in(str(places[0])))
    roots[settings.home / "plugins"] = "user", False  # also for a workspace at `~`
    for path in settings.plugins_paths:
        inside = path.is_relative_to(settings.workspace)
        roots.setdefault(path, ("plugins_paths", inside and not settings.trust))
    found = ((folder, *about) for root, about in roots.items() for folder in plugins_in(str(root)))
    return [each for each in found if each[0] not in replaced]


def plugins_in(root: str) -> list[str]:
    """The folder itself if it is a plugin, else those directly in it."""
    try:
        folders = [f"{root}/{name}" for name in sorted(os.listdir(root))]
    except OSError:
        return []
    return [root] if is_plugin(root) else list(filter(is_plugin, folders))


def is_plugin(folder: str | Path) -> bool:
    return any(os.path.lexists(f"{folder}/{name}") for name in (MANIFEST, *MANIFESTS))


def is_portable(folder: str | Path) -> bool:
    return bool(manifest_in(folder)) and not os.path.lexists(f"{folder}/{MANIFEST}")


def read_portable(settings: Settings, folder: str | Path) -> "PortablePlugin":
    from ..interop.plugins import read_plugin

    return read_plugin(Path(folder), settings.home / DATA)


def portable_plugins(settings: Settings) -> list["PortablePlugin"]:
    """Read once for each `Settings`. The plugin loader reports those that cannot be read."""
    kept = settings._portable  # pyright: ignore[reportPrivateUsage]
    if kept is None:
        kept = settings._portable = read_portable_plugins(settings)  # pyright: ignore[reportPrivateUsage]
    return kept


def read_portable_plugins(settings: Settings) -> list["PortablePlugin"]:
    winners: dict[str, PortablePlugin | None] = {}
    for folder, _, untrusted in plugin_folders(settings):
        if not untrusted:
            with suppress(SettingsError):
                plugin = read_portable(settings, folder) if is_portable(folder) else None
                winners.setdefault(plugin.name if plugin else os.path.basename(folder), plugin)
    found = [each for each in winners.values() if each and _is_on(settings, each.name)]
    for each in (each for each in found if each.hooks or each.servers):
        with suppress(OSError):  # its own program then says what it cannot write
            each.data.mkdir(parents=True, exist_ok=True, mode=0o700)
    return found


def _is_on(settings: Settings, name: str) -> bool:
    switch = settings.plugins.get(name, {}).get("enabled")
    return switch is None or str(switch).lower() in ("true", "yes", "on", "1")
