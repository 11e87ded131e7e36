"""The folders in which profiles are kept. Light enough to import at start-up."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from ...interop.places import AGENTS, PROJECT_DIR, claude_home
from ...settings.load import setup_folders, trusted_folders, untrusted_folders
from ...settings.portable import portable_plugins
from ...settings.schema import Settings
from ...system.project import project_root

Source = Literal["workspace", "home", "claude", "plugin", "bundled"]

_IN_PROJECT = ".transom/agents"
_DEPTH = 3
BUNDLED = Path(__file__).parent / "profiles"
PENDING = "team.owed"
"""The log's key for the background sub-agents whose results have not arrived yet."""


def workspace_folder(settings: Settings) -> Path:
    return settings.workspace / _IN_PROJECT


@dataclass(frozen=True)
class Shelf:
    """A folder of profiles, or a plugin's single file."""

    source: Source
    path: Path
    plugin: str = ""
    variables: Mapping[str, str] = field(default_factory=dict[str, str])

    @property
    def is_foreign(self) -> bool:
        """It was written for Claude Code, which also searches subfolders."""
        return self.source in ("claude", "plugin")

    def files(self) -> list[Path]:
        return profile_files(self.path, _DEPTH if self.is_foreign else 0)


def shelves(settings: Settings) -> list[Shelf]:
    """The user's and the trusted ones. A later one outranks an earlier one."""
    root = {PROJECT_DIR: str(project_root(settings.workspace))}
    own = [
        *(
            Shelf("plugin", path, plugin.name, root | plugin.variables)
            for plugin in portable_plugins(settings)
            for path in plugin.agents
        ),
        Shelf("claude", claude_home() / "agents", variables=root),
        Shelf("home", home_folder(settings)),
    ]
    return [*own, *_in_project(settings, trusted_folders(settings))]


def untrusted_profiles(settings: Settings) -> dict[str, list[str]]:
    """The names that wait for trust, by their folder as it is named from the workspace."""
    return {
        os.path.relpath(shelf.path, settings.workspace): [path.stem for path in files]
        for shelf in _in_project(settings, untrusted_folders(settings))
        if (files := shelf.files())
    }


def _in_project(settings: Settings, folders: list[Path]) -> Iterator[Shelf]:
    own = (home_folder(settings), claude_home() / "agents")
    for folder in folders:
        for place in reversed(setup_folders(settings, folder)):
            claude = Shelf("claude", place / AGENTS, variables={PROJECT_DIR: str(folder)})
            both = (claude, Shelf("workspace", place / _IN_PROJECT))
            yield from (each for each in both if each.path not in own)


def home_folder(settings: Settings) -> Path:
    return settings.home / "agents"


def profile_files(place: Path, depth: int = 0) -> list[Path]:
    """Without editors' hidden files, and without a README."""
    try:
        paths = [place / name for name in sorted(os.listdir(place)) if name[0] not in ".#~"]
    except NotADirectoryError:
        paths, depth = [place], 0
    except OSError:
        return []
    files = [p for p in paths if p.suffix.lower() == ".md" and p.name.lower() != "readme.md"]
    inner = (path for path in paths if depth and path not in files)
    return [*files, *(file for folder in inner for file in profile_files(folder, depth - 1))]
