"""Which project a folder belongs to. Read from the disk, as starting git would slow start-up."""

import json
import os
import stat
from contextlib import suppress
from pathlib import Path

SETUP_PATHS = (
    *(".transom", ".mcp.json", ".agents/skills", ".claude/skills", ".claude/commands"),
    *(".claude/agents", ".claude/hooks", ".claude/settings.json", ".claude/settings.local.json"),
)
"""In a project's folder, what sets Transom up. Of `skills/`, only the skills do."""
WORKTREE_RECORD = "transom/worktree.json"
"""In a linked worktree's own git folder."""


def project_root(path: Path) -> Path:
    """The root of the nearest repository, worktree or submodule, else the folder itself."""
    folder = str(path)
    while not os.path.exists(f"{folder}/.git"):
        if folder == (folder := os.path.dirname(folder)):
            return path
    return path if folder == str(path) or _holds_unrelated_folders(folder) else Path(folder)


def project_folders(path: Path) -> list[Path]:
    """Each folder from the project's root down to `path`, both included."""
    depth = len(path.parts) - len(project_root(path).parts)
    return [*reversed(path.parents[:depth]), path]


def superproject_folders(path: Path) -> list[Path]:
    """For a folder in a submodule, those above it in the repositories that hold it, downwards."""
    if (root := project_root(path)) == root.parent:
        return []
    try:
        is_submodule = "modules" in _follow(root / ".git").parent.parts
    except (OSError, ValueError):
        return []
    if not (is_submodule and os.path.exists(project_root(root.parent) / ".git")):
        return []
    return [*superproject_folders(root.parent), *project_folders(root.parent)]


def leads_outside(path: Path, workspace: Path) -> bool:
    """Whether a path, once its links are followed, lies outside the workspace's project."""
    return not Path(os.path.realpath(path)).is_relative_to(project_root(workspace))


def main_checkout(path: Path) -> Path:
    """The project's root, but the same folder for all linked worktrees of one repository."""
    root = project_root(path)
    try:
        own = _follow(root / ".git")
        # Anyone can ship a `.git` file; only a real worktree is named by its repository too.
        if _follow(own / "gitdir") != root.resolve() / ".git":
            return root
        common = _follow(own / "commondir")
    except (OSError, ValueError):
        return root
    return common.parent if common.name == ".git" else common


def in_main_checkout(path: Path) -> Path:
    """The folder of the main checkout that a linked worktree's stands for; else `path` itself."""
    root, main = project_root(path), main_checkout(path)
    if main != root and not os.path.isdir(main / ".git"):  # it is bare, or a submodule's
        origin = made_from(root)
        main = origin if origin and not made_from(origin) else root
    return main / path.relative_to(root)


def made_from(root: Path) -> Path | None:
    """The checkout of the same repository from which Transom made this worktree."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        origin = Path(json.loads((git_folder(root) / WORKTREE_RECORD).read_bytes())["checkout"])
        if origin != root and common_git_folder(origin) == common_git_folder(root):
            return origin
    return None


def common_git_folder(root: Path) -> Path:
    """The folder with the objects and refs that all worktrees of a repository share."""
    own = git_folder(root)
    try:
        return _follow(own / "commondir")
    except (OSError, ValueError):
        return own


def linked_worktrees(root: Path, name: str = "") -> dict[Path, Path]:
    """Each linked worktree of the repository, also a deleted one, with its own git folder.

    With `name`, only those whose folder's name ends in it.
    """
    found: dict[Path, Path] = {}
    for pointer in sorted(common_git_folder(root).glob("worktrees/*/gitdir")):
        with suppress(OSError, ValueError):
            if os.fsencode(f"{name}/.git") in pointer.read_bytes():  # following it is slower
                found[_follow(pointer).parent] = pointer.parent
    return found


def record_folders(root: Path) -> list[Path]:
    """Where Transom keeps what it knows of each of the repository's linked worktrees."""
    return [*common_git_folder(root).glob(f"worktrees/*/{os.path.dirname(WORKTREE_RECORD)}")]


def git_folder(root: Path) -> Path:
    """The folder with the index and `HEAD` of the checkout at `root`."""
    try:
        return _follow(root / ".git")
    except (OSError, ValueError):
        return root / ".git"


def _follow(pointer: Path) -> Path:
    """Where one of git's one-line files leads."""
    if not pointer.is_file():
        raise FileNotFoundError(pointer)
    target = os.fsdecode(pointer.read_bytes()).removeprefix("gitdir:").strip()
    return Path(os.path.realpath(pointer.parent / target))


def _holds_unrelated_folders(folder: str) -> bool:
    """Home, where a repository keeps dotfiles, or a folder like /tmp that anyone can write to."""
    home = os.path.realpath(os.path.expanduser("~"))
    return os.path.realpath(folder) == home or bool(os.stat(folder or ".").st_mode & stat.S_ISVTX)
