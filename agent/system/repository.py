"""What git knows about a workspace. No method runs a program that the repository chose."""

import os
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from ..protocol.errors import ToolError
from . import git
from .project import git_folder, project_root
from .stamps import Stamp, stamp_of

_USUAL_BASES = ("origin/HEAD", "main", "master", "origin/main", "origin/master", "trunk")
_NAMES = ("--name-only", "--no-renames", "--relative", "--ignore-submodules=all", "-z")


class Repository:
    """The checkout around a workspace. Paths are relative to the workspace. Its methods block."""

    def __init__(self, workspace: Path) -> None:
        self._workspace = workspace
        self.folder = git_folder(project_root(workspace))

    @property
    def exists(self) -> bool:
        return (self.folder / "HEAD").is_file()

    def stamp(self) -> tuple[Stamp, ...]:
        """It changes with a commit, a reset or a switch, and starts no process."""
        return tuple(map(stamp_of, self.own_files()))

    def own_files(self) -> list[Path]:
        """Those that make the `stamp`."""
        names = ("HEAD", "logs/HEAD", "index", "reftable/tables.list")
        return [self.folder / name for name in names]

    def branch(self) -> str:
        """A short commit id when there is no branch, and "" outside a repository."""
        head = ""
        with suppress(OSError):
            head = (self.folder / "HEAD").read_text("utf-8", "replace") if self.exists else ""
        if not head.startswith("ref: "):
            return head[:7]
        name = head.removeprefix("ref: ").removeprefix("refs/heads/").strip()
        return self._line("branch", "--show-current") if name == ".invalid" else name  # reftable

    def commit(self) -> str:
        """Empty before the first one."""
        found = self.exists and self._query(
            "rev-parse", "-q", "--verify", "HEAD", reads_files=False
        )
        return (found or b"").decode().strip()

    def fork_point(self, base: str = "") -> tuple[str, str]:
        """A base's name, and the commit where the branch left it. With no base: "" and HEAD."""
        for name in [base] if base else _USUAL_BASES:
            if (base or name != self.branch()) and (
                commit := self._line("merge-base", "--end-of-options", "HEAD", name)
            ):
                return self._line("rev-parse", "--abbrev-ref", name) or name, commit
        if base:
            raise ToolError(f"Git knows no {base} that shares history with this branch.")
        return "", self.commit()

    def differing(self, commit: str, *among: str) -> list[str]:
        """The files that are not as in this commit, untracked ones included."""
        listing = ("diff", *_NAMES, commit) if commit else ("ls-files", "-z")
        untracked = self._names("ls-files", "-z", "--others", "--exclude-standard", "--", *among)
        return sorted({*self._names(*listing, "--", *among), *untracked})

    def uncommitted(self, paths: Sequence[str]) -> set[str]:
        """Those of the paths that a commit would change. One that ends in a slash is a folder."""
        names = self.status(every_file=True)
        folders = (p for p in paths if p.endswith("/") and any(n.startswith(p) for n in names))
        return {*set(paths).intersection(names), *folders}

    def status(self, *, every_file: bool = False) -> list[str]:
        """What is uncommitted. Unless `every_file`, an untracked folder is one name."""
        status = ("status", "--porcelain", "-z", "--no-renames", "--ignore-submodules=all")
        above = 0
        if project_root(self._workspace) != self._workspace:
            above = len(os.fsdecode(self._query("rev-parse", "--show-prefix") or b"").rstrip("\n"))
        untracked = "-uall" if every_file else "-unormal"
        return [each[3 + above :] or "./" for each in self._names(*status, untracked, "--", ".")]

    def staged(self) -> list[str]:
        return self._names("diff", "--cached", *_NAMES)

    def changed_by(self, commit: str) -> list[str]:
        return self._names("diff-tree", "-r", "--root", "--no-commit-id", *_NAMES, commit)

    def commits_since(self, commit: str, paths: Sequence[str]) -> list[str]:
        """The ids and subjects of the later commits that touch these paths, newest first."""
        span = f"{commit}..HEAD" if commit else "HEAD"
        log = ("--literal-pathspecs", "log", "--no-show-signature", "--format=%h %s", span)
        return self._line(*log, "--", *paths[:1_000]).splitlines()

    def latest_subjects(self, count: int = 8) -> str:
        return self._line("log", "--no-show-signature", "--format=%s", f"-{count}")

    def file_at(self, commit: str, path: str, like: bytes | None) -> tuple[int, bytes | None]:
        """A file's mode and content in a commit; None if it is absent. `like` is on disk."""
        entry = commit and self._line("--literal-pathspecs", "ls-tree", commit, "--", path)
        if not entry:
            return 0, None
        data = self._query("cat-file", "--filters", f"{commit}:./{path}") or b""
        return int(entry.split()[0], 8), self.with_endings(path, data, like)

    def with_endings(self, path: str, data: bytes, like: bytes | None) -> bytes:
        """Stored content with the line endings of the file on disk, where git converts them."""
        if not like or b"\0" in data or (b"\r\n" in data) == (b"\r\n" in like):
            return data
        facts = self._line("--literal-pathspecs", "ls-files", "--eol", "--", path).split()
        if facts[:1] != ["i/lf"] or facts[2] == "attr/-text":
            return data
        setting = self._line("config", "--type=bool-or-str", "core.autocrlf")
        if facts[2] == "attr/" and setting not in ("true", "input"):
            return data
        data = data.replace(b"\r\n", b"\n")
        return data.replace(b"\n", b"\r\n") if b"\r\n" in like else data

    def is_filtered(self, path: str) -> bool:
        """Whether a program such as LFS stands between the file and what git stores."""
        driver = self._no_filters and self._line("check-attr", "filter", "--", path).split()[-1:]
        return any(f"filter.{name}.clean" in self._no_filters for name in driver)

    @cached_property
    def _no_filters(self) -> dict[str, str]:
        """Comparing a file would run the filter program that its attributes name."""
        listing = git.query(self._workspace, "config", "-z", "--name-only", "--list") or b""
        return git.without_filters(os.fsdecode(listing).split("\0"))

    def _query(self, *args: str, reads_files: bool = True) -> bytes | None:
        try:
            settings = self._no_filters if reads_files else None
            return git.query(self._workspace, *args, settings=settings)
        except TimeoutError as error:
            raise ToolError(f"{error}.") from None

    def _line(self, *args: str) -> str:
        return (self._query(*args) or b"").decode(errors="replace").strip()

    def _names(self, *args: str) -> list[str]:
        if (listing := self._query("--no-optional-locks", *args)) is None:
            raise ToolError(f"`git {args[0]}` fails in {self._workspace}.")
        return [os.fsdecode(name) for name in listing.split(b"\0") if name]
