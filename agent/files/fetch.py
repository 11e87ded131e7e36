"""Fetches and copies other people's folders, for skills and plugins. Nothing in them is run."""

import os
import re
import shutil
import sys
import tempfile
from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path

from ..protocol.errors import SettingsError, TransomError
from ..protocol.text import counted, one_line, slug
from ..system import processes
from ..system.git import without_hooks
from ..system.identity import require_workspace

_URL = re.compile(r"(https?|ssh|git|file)://.+|[\w.-]+@[\w.-]+:.+")
_SHOWN_FILES = 30

_CLUTTER = frozenset((".git", "node_modules", "__pycache__", ".venv", "venv", "__MACOSX"))


def is_url(source: str) -> bool:
    return bool(_URL.fullmatch(source))


@contextmanager
def fetched(source: str, env: dict[str, str], ref: str = "") -> Generator[Path]:
    """A folder, or a repository's clone that lasts as long as the context.

    `ref` is a branch, a tag or a whole commit id.
    """
    local = Path(os.path.expanduser(source)).resolve()
    if local.is_dir() and not (ref or (local / "HEAD").is_file()):
        yield local
        return
    if not (local.is_dir() or is_url(source)):
        raise SettingsError(f"{source} is neither a folder nor a git URL.")
    if not shutil.which("git"):
        raise TransomError("Installing from a URL needs git, which was not found.")
    with tempfile.TemporaryDirectory(prefix="transom-") as scratch:
        last = re.split(r"[/:]", source.rstrip("/"))[-1].removesuffix(".git")
        clone = Path(scratch, slug(last) or "clone").resolve()
        is_commit = re.fullmatch("[0-9a-f]{40}", ref)
        options = ["--quiet", "--depth=1", *([f"--branch={ref}"] if ref and not is_commit else [])]
        # A relative `core.hooksPath` of the user's would lead into the clone.
        env = {**env, **without_hooks(env), "GIT_NO_LAZY_FETCH": "1"}
        _git(env, "clone", *options, "--", local if local.is_dir() else source, clone)
        if is_commit:
            _git(env, "-C", clone, "fetch", "--quiet", "--depth=1", "origin", ref)
            _git(env, "-C", clone, "checkout", "--quiet", "FETCH_HEAD")
        # A link in a stranger's repository could lead to any of the user's own files.
        for link in contents(clone)[1]:
            (clone / link).unlink()
        yield clone


def _git(env: dict[str, str], *words: str | Path) -> None:
    done = processes.run(
        ["git", *words],
        env=env if sys.stdin.isatty() else {**env, "GIT_TERMINAL_PROMPT": "0"},
        detach="no",  # git may ask for a password on the terminal
        timeout=None,
    )
    if done.returncode:
        said = one_line(done.stderr.decode(errors="replace"), 400)
        raise TransomError(f"git could not fetch it: {said}")


def contents(folder: str | Path) -> tuple[list[str], list[str]]:
    """Its regular files, and whatever else is no folder."""
    files: list[str] = []
    others: list[str] = []
    inside = [""]
    for prefix in inside:
        try:
            with os.scandir(f"{folder}/{prefix}") as listed:
                entries = sorted(listed, key=lambda entry: entry.name)
        except OSError as error:
            raise TransomError(f"Cannot read {error.filename}: {error.strerror}.") from None
        for entry in (each for each in entries if not is_clutter(each.name)):
            if entry.is_dir(follow_symlinks=False):
                inside.append(f"{prefix}{entry.name}/")
            else:
                is_plain = entry.is_file(follow_symlinks=False)
                (files if is_plain else others).append(prefix + entry.name)
    return files, others


def inventory(folder: str | Path) -> list[str]:
    """Indented lines on what `copy_folder` would copy and leave out."""
    files, links = contents(folder)
    size = sum(os.path.getsize(f"{folder}/{name}") for name in files)
    named = ", ".join(map(one_line, files[:_SHOWN_FILES]))
    if len(files) > _SHOWN_FILES:
        named += ", …"
    lines = [f"  {counted(len(files), 'file')}, {size:,} bytes: {named}"]
    if links:
        lines.append(f"  Left out, as links or special files: {', '.join(map(one_line, links))}")
    return lines


def copy_folder(folder: str | Path, target: Path) -> None:
    """It appears whole or not at all, and replaces what is there."""
    try:
        require_workspace(target)
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".transom-", dir=target.parent.parent) as scratch:
            for name in contents(folder)[0]:
                copy = Path(scratch, "new", name)
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(f"{folder}/{name}", copy)
                copy.chmod(0o755 if os.access(f"{folder}/{name}", os.X_OK) else 0o644)
            if os.path.lexists(target):
                target.rename(Path(scratch, "old"))
            shutil.move(Path(scratch, "new"), target)
    except OSError as error:
        raise TransomError(f"Cannot write {target}: {error.strerror}.") from None


def is_clutter(name: str) -> bool:
    """Whether it lies in a skill's or a plugin's folder without being part of it."""
    return name in _CLUTTER or name.startswith((".#", "._"))
