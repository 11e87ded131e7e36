"""One working tree of a repository: its files, and git's commands in it."""

import os
import shutil
import stat
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from subprocess import CompletedProcess
from typing import NamedTuple

from ..checkpoints.landing import is_directory
from ..files.ignore import read_regular
from ..protocol.errors import ToolError
from ..protocol.text import one_line
from ..system import git
from ..system.project import common_git_folder, git_folder

INCLUDE_FILE = ".worktreeinclude"
_SUBMODULE = "160000"


class Version(NamedTuple):
    """A file or a link, as far as git tells two apart. None stands for neither being there."""

    data: bytes
    is_link: bool = False
    is_executable: bool = False


def stat_in(root: Path, path: str) -> os.stat_result | None:
    """What is at a path, unless the way there leads through a link."""
    folder = os.path.dirname(f"{root}/{path}")
    try:
        return os.lstat(root / path) if os.path.realpath(folder) == folder else None
    except (FileNotFoundError, NotADirectoryError):
        return None


def read_version(root: Path, path: str) -> Version | None:
    info = stat_in(root, path)
    if info and stat.S_ISLNK(info.st_mode):
        return Version(os.fsencode(os.readlink(root / path)), is_link=True)
    if info and stat.S_ISREG(info.st_mode):
        return Version((root / path).read_bytes(), is_executable=bool(info.st_mode & stat.S_IXUSR))
    return None


@dataclass(frozen=True)
class Checkout:
    """The main checkout, or a linked worktree. Its methods block, and raise `ToolError`.

    Git runs no hook here. It runs the repository's own filters only if that is `trusted`.
    """

    root: Path
    trusted: bool = False

    def attempt(self, *args: str, given: bytes = b"", index: str = "") -> CompletedProcess[bytes]:
        return self._run(*args, given=given, index=index, settings=self.withheld_filters)

    def git(self, *args: str, given: bytes = b"", index: str = "") -> bytes:
        done = self.attempt(*args, given=given, index=index)
        if done.returncode:
            raise self.failure(done)
        return done.stdout

    def failure(self, done: CompletedProcess[bytes]) -> ToolError:
        said = done.stderr.decode(errors="replace")
        said = said.partition("fatal: ")[2] or said
        return ToolError(f"Git failed in {self.root}: {one_line(said, 400)}")

    def line(self, *args: str) -> str:
        """Empty if git fails."""
        done = self.attempt(*args)
        return "" if done.returncode else os.fsdecode(done.stdout).strip()

    def names(self, *args: str, given: bytes = b"") -> list[str]:
        listing = self.git("--no-optional-locks", *args, given=given)
        return [os.fsdecode(name) for name in listing.split(b"\0") if name]

    @cached_property
    def withheld_filters(self) -> dict[str, str]:
        own = common_git_folder(self.root) / "config", git_folder(self.root) / "config.worktree"
        text = b"" if self.trusted else b"".join(read_regular(str(each)) for each in own).lower()
        if b"filter" not in text and b"include" not in text:  # which spares a process
            return {}
        listing = self._run("config", "-z", "--show-scope", "--name-only", "--list").stdout
        words = os.fsdecode(listing).split("\0")
        pairs = zip(words[::2], words[1::2], strict=False)
        return git.without_filters(key for scope, key in pairs if scope in ("local", "worktree"))

    def head(self) -> str:
        """Empty before the first commit."""
        return self.line("rev-parse", "-q", "--verify", "HEAD^{commit}")

    def differing(self, commit: str) -> tuple[list[str], list[str]]:
        """The files that are not as in this commit, and apart from them the inner repositories."""
        options = ("--raw", "-z", "--no-renames", "--ignore-submodules=dirty")
        raw = self.names("diff", *options, commit, "--")
        inner = {path: _SUBMODULE in facts[1:].split()[:2] for facts, path in _pairs(raw)}
        for path in self.names("ls-files", "-z", "--others", "--exclude-standard"):
            inner[path.rstrip("/")] = path.endswith("/")
        return [p for p in sorted(inner) if not inner[p]], [p for p in sorted(inner) if inner[p]]

    def ignored(self) -> list[str]:
        """A folder that is ignored whole is one name, which ends in a slash."""
        options = ("--others", "--ignored", "--exclude-standard", "--directory")
        names = self.names("ls-files", "-z", *options, "--no-empty-directory")
        folders = tuple(name for name in names if name.endswith("/"))
        return [n for n in names if not any(n != at and n.startswith(at) for at in folders)]

    def submodules(self) -> list[str]:
        if not os.path.exists(self.root / ".gitmodules"):
            return []
        entries = (each.partition("\t") for each in self.names("ls-files", "-z", "--stage"))
        return [path for facts, _, path in entries if facts.startswith(_SUBMODULE)]

    def export(self, commit: str, paths: Collection[str], folder: Path) -> None:
        """Write those of the paths that the commit has into `folder`, as a checkout would."""
        index = f"{folder}.index"
        folder.mkdir()
        self.git(
            "-c", "core.splitIndex=false", "read-tree", "--no-sparse-checkout", commit, index=index
        )
        known = set(self.git("ls-files", "-z", index=index).split(b"\0"))
        given = b"".join(name + b"\0" for name in map(os.fsencode, paths) if name in known)
        self.git("checkout-index", f"--prefix={folder}/", "-z", "--stdin", given=given, index=index)

    def included(self) -> list[str]:
        """The files that `.worktreeinclude` names, as far as git ignores them."""
        if not os.path.isfile(self.root / INCLUDE_FILE):
            return []
        named = self.git(
            "ls-files", "-z", "--others", "--ignored", f"--exclude-from={INCLUDE_FILE}"
        )
        found = self.attempt("check-ignore", "-z", "--stdin", given=named).stdout
        return [os.fsdecode(name) for name in found.split(b"\0") if name and name[-1:] != b"/"]

    def copy_from(self, source: "Checkout", path: str) -> None:
        """A link is copied as a link, and none is followed. What is there already stays."""
        target = self.root / path
        if os.path.realpath(target.parent) != str(target.parent):
            raise NotADirectoryError(f"a link lies on the way to {path}")
        info = stat_in(source.root, path)
        if info and (stat.S_ISREG(info.st_mode) or stat.S_ISLNK(info.st_mode)):
            target.parent.mkdir(parents=True, exist_ok=True)
            if not os.path.lexists(target):
                shutil.copy2(source.root / path, target, follow_symlinks=False)

    def delete(self, path: str) -> None:
        """A file or a link, and the folders that this leaves empty."""
        if (info := stat_in(self.root, path)) and not is_directory(info):
            (self.root / path).unlink()
            with suppress(OSError):
                for folder in Path(path).parents[:-1]:
                    (self.root / folder).rmdir()

    def _run(
        self,
        *args: str,
        given: bytes = b"",
        index: str = "",
        settings: dict[str, str] | None = None,
    ) -> CompletedProcess[bytes]:
        try:
            return git.run(
                self.root, *args, given=given, index=index, settings=settings, timeout=None
            )
        except OSError as error:
            raise ToolError(f"Worktrees need git, which cannot start: {error.strerror}.") from None


def _pairs(words: list[str]) -> Iterator[tuple[str, str]]:
    return zip(words[::2], words[1::2], strict=True)
