"""Finds the plugins' folders. This runs at every start, so it reads as little as it can."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ...settings.portable import IN_PROJECT, MANIFEST, plugin_folders
from ...settings.schema import Settings

_GROUP = b"[transom.plugins]"


class Location(NamedTuple):
    """Where one plugin was found."""

    name: str
    folder: str
    """Empty for an entry point whose package cannot be found."""
    source: str
    """`workspace`, `user`, `plugins_paths` or `package`."""
    untrusted: bool
    """Its code is the project's own, and its folder is not trusted."""
    package: str = ""


def plugins_folder(settings: Settings, *, for_user: bool) -> Path:
    return settings.home / "plugins" if for_user else settings.workspace / IN_PROJECT


def find_plugins(settings: Settings) -> list[Location]:
    """In order of precedence."""
    found = [Location(os.path.basename(each[0]), *each) for each in plugin_folders(settings)]
    for entry, name, package in entry_points():
        folder = _package_folder(entry, package)
        inside = any(_is_in_workspace(each, settings) for each in (entry, folder) if each)
        found.append(Location(name, folder, "package", inside and not settings.trust, package))
    return _without_repeats(found)


def entry_points() -> Iterator[tuple[str, str, str]]:
    """The folder on `sys.path`, name and package of each entry point in our group.

    `importlib.metadata` parses every distribution's entry points and name. A search for the
    group's heading is many times quicker, and unlike a cache it is never out of date.
    """
    for entry in dict.fromkeys(map(os.path.abspath, sys.path)):
        for name in _names(entry):
            if name.endswith((".dist-info", ".egg-info")):
                section = _read(f"{entry}/{name}/entry_points.txt").partition(_GROUP)[2]
                for line in map(str.strip, section.decode(errors="replace").splitlines()):
                    if line.startswith("["):
                        break
                    key, equals, value = line.partition("=")
                    if equals and not line.startswith(("#", ";")):
                        yield entry, key.strip(), value.partition(":")[0].strip()


def _without_repeats(found: list[Location]) -> list[Location]:
    """One folder can be reached in two ways."""
    unique: dict[object, Location] = {}
    for location in found:
        unique.setdefault(location.folder or location, location)
    return list(unique.values())


def _package_folder(entry: str, package: str) -> str:
    """Found without importing anything."""
    from importlib.util import find_spec

    top, *rest = package.split(".")
    roots = [f"{entry}/{top}"]
    if top.isidentifier() and not os.path.isdir(roots[0]):  # an editable install
        try:
            spec = find_spec(top)
        except (ImportError, ValueError):
            return ""
        roots = list((spec and spec.submodule_search_locations) or ())
    folders = (os.path.join(root, *rest) for root in roots)
    return next((each for each in folders if os.path.lexists(f"{each}/{MANIFEST}")), "")


def _is_in_workspace(folder: str, settings: Settings) -> bool:
    """`python -m` and PYTHONPATH can put a workspace's files on the path.

    The environment that Transom itself runs from may lie in the workspace too, and is not meant.
    """
    path = Path(os.path.realpath(folder))
    installed = (each for each in sys.path if each.endswith(("/site-packages", "/dist-packages")))
    return path.is_relative_to(settings.workspace) and not any(
        path.is_relative_to(os.path.realpath(each)) for each in installed
    )


def _names(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []


def _read(path: str) -> bytes:
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except OSError:
        return b""
    try:
        return os.read(descriptor, 200_000)
    except OSError:
        return b""
    finally:
        os.close(descriptor)
