"""Whether a linked worktree brings set-up of its own, which its project's trust leaves out."""

import filecmp
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ..formats.reader import read_mapping
from ..protocol.errors import SettingsError, ToolError
from ..system.project import SETUP_PATHS, project_root
from ..system.repository import Repository
from .home import config_in

_MEMORY = re.compile(r"\.transom/(wiki/[^/]+|roles/[^/]+/TRANSOM)\.md")


def has_own_setup(folder: Path, original: Path) -> bool:
    """Whether the worktree's `folder` has hooks, servers, skills or settings that are new.

    New is what neither the main checkout's `original` holds, nor the commit that both grew from.
    """
    places = [*(folder / name for name in (*SETUP_PATHS, "skills")), *_named(folder, original)]
    root, main = project_root(folder), project_root(original)
    unlike = [
        str(path.relative_to(root))
        for path in _files([*filter(os.path.lexists, places)], root)
        if _is_setup(path, folder) and not _is_same(path, main / path.relative_to(root))
    ]
    if not unlike:
        return False
    if any(project_root((root / path).parent) != root for path in unlike):  # a submodule's
        return True
    with suppress(ToolError):
        if tip := Repository(original).commit():
            here = Repository(root)
            changed = here.differing(here.fork_point(tip)[1])
            # Where the file system ignores case, git may know the file by another spelling.
            return not {*map(str.lower, unlike)}.isdisjoint(map(str.lower, changed))
    return True


def _named(folder: Path, original: Path) -> list[Path]:
    """The worktree's folders from which the project's settings load more skills and plugins."""
    with suppress(SettingsError, TypeError):  # which loading the settings reports
        settings = read_mapping(config_in(original))
        lists = (settings.get(key) or list[str]() for key in ("skills_paths", "plugins_paths"))
        names = (name for each in lists for name in ([each] if isinstance(each, str) else each))
        paths = (Path(os.path.normpath(folder / name)) for name in names)
        return [path for path in paths if not folder.is_relative_to(path)]  # or all work counts
    return []


def _files(waiting: list[Path], root: Path) -> Iterator[Path]:
    """With all that links lead to in the worktree, which is the branch's too."""
    seen: set[Path] = set()
    while waiting:
        if (path := waiting.pop()) in seen or not path.is_relative_to(root):
            continue
        seen.add(path)
        if (target := Path(os.path.realpath(path))) != path:
            waiting.append(target)
            yield from (each for each in (path, *path.parents) if each.is_symlink())
        elif path.is_dir():
            waiting += path.iterdir()
        elif path.is_file():
            yield path


def _is_setup(path: Path, folder: Path) -> bool:
    if _MEMORY.fullmatch(os.path.relpath(path, folder)):
        return False
    if not path.is_relative_to(folder / "skills") or path.is_symlink():
        return True
    above = (each for each in path.parents if each.is_relative_to(folder / "skills"))
    return any(name.lower() == "skill.md" for each in above for name in os.listdir(each))


def _is_same(path: Path, other: Path) -> bool:
    with suppress(OSError):
        if path.is_symlink():
            return os.readlink(path) == os.readlink(other)
        return filecmp.cmp(path, other, shallow=False)
    return False
