"""Whether a linked worktree brings set-up of its own, which its project's trust leaves out."""

import filecmp
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ..protocol.errors import ToolError
from ..system.project import SETUP_PATHS, project_root
from ..system.repository import Repository

_MEMORY = re.compile(r"\.transom/(wiki/[^/]+|roles/[^/]+/TRANSOM)\.md")


def has_own_setup(folder: Path, original: Path) -> bool:
    """Whether the worktree's `folder` has hooks, servers, skills or settings that are new.

    New is what neither the main checkout's `original` holds, nor the commit that both grew from.
    """
    names = [name for name in (*SETUP_PATHS, "skills") if os.path.lexists(folder / name)]
    if not names:
        return False
    root, here = project_root(folder), Repository(project_root(folder))
    # A link may lead to a part of the branch that has any name.
    linked = [each for each in _link_targets(folder, names) if each.is_relative_to(root)]
    places = [str(each.relative_to(root)) for each in (*(folder / n for n in names), *linked)]
    try:
        _, base = here.fork_point(Repository(original).commit() or "no commit")
        changed = here.differing(base, *(f":(literal,icase){place}" for place in places))
    except ToolError:
        return True
    main = project_root(original)
    return any(
        _is_setup(root / path, folder) and not _is_same(root / path, main / path)
        for path in changed
    )


def _link_targets(folder: Path, names: list[str]) -> Iterator[Path]:
    for name in names:
        for path in (folder / name, *(folder / name).rglob("*")):
            if (target := Path(os.path.realpath(path))) != path:
                yield target


def _is_setup(path: Path, folder: Path) -> bool:
    if not os.path.lexists(path) or _MEMORY.fullmatch(os.path.relpath(path, folder)):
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
