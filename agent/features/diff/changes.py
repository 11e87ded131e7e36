"""What `/diff` compares: the agent's changes from the checkpoints, or a branch's from git."""

import asyncio
import os
import stat
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Literal, Protocol

from ...checkpoints.preview import Plan
from ...checkpoints.tree import shown_path
from ...files import text as texts
from ...files.diff import diff_file
from ...files.notebook import by_source
from ...protocol.approvals import FileDiff
from ...protocol.errors import ToolError
from ...state.context import SessionContext
from ...system.repository import Repository

Scope = Literal["turn", "session", "branch"]


@dataclass(frozen=True, slots=True)
class _SourceDiff(FileDiff):
    """A notebook's change by its cells, which remembers the change of its JSON."""

    stored: FileDiff = field(kw_only=True)


def as_stored(file: FileDiff) -> FileDiff:
    """A shown diff in the file's own text, which is what git and a merge need."""
    return file.stored if isinstance(file, _SourceDiff) else file


def _as_shown(file: FileDiff) -> FileDiff:
    if (shown := by_source(file)) is file:
        return file
    return _SourceDiff(*(getattr(shown, each.name) for each in fields(shown)), stored=file)


class Changes(Protocol):
    """A set of changed files. Listing them is cheap; each is read only when it is asked for."""

    scope: Scope
    title: str
    nothing: str
    """What to say when there are none."""

    async def paths(self) -> Sequence[str]: ...

    async def files(self, paths: Sequence[str]) -> tuple[FileDiff, ...]:
        """Leaves out a file that no longer differs."""
        ...

    async def plan_take_back(self, file: FileDiff) -> Plan | None:
        """For the whole file. None if its change is no longer the one that was shown."""
        ...


async def changes_in(ctx: SessionContext, words: str) -> Changes:
    """`words` are what follows `/diff`."""
    match words.split():
        case [] | ["session"]:
            return _AgentChanges(ctx, "session")
        case ["turn"] | ["last"]:
            return _AgentChanges(ctx, "turn")
        case ["branch", *named] if len(named) < 2:
            return await asyncio.to_thread(_BranchChanges, ctx, "".join(named))
        case _:
            raise ToolError("Usage: /diff [turn | session | branch [BASE]]")


class _AgentChanges:
    nothing = "The agent has changed nothing so far."

    def __init__(self, ctx: SessionContext, scope: Scope) -> None:
        self.scope: Scope = scope
        self._journal, self._whole = ctx.journal, scope == "session"
        self.title = "This session's changes" if self._whole else "The last turn's changes"

    async def paths(self) -> Sequence[str]:
        return await self._journal.changed_paths(self._whole, uncovered=True)

    async def files(self, paths: Sequence[str]) -> tuple[FileDiff, ...]:
        found = await self._journal.changes(self._whole, only=set(paths))
        return await asyncio.to_thread(lambda: tuple(map(_as_shown, found)))

    async def plan_take_back(self, file: FileDiff) -> Plan | None:
        if await self.files([file.path]) != (file,):
            return None
        return await self._journal.plan("revert" if self._whole else "undo", only=file.path)


class _BranchChanges:
    """The working tree, untracked files included, against where the branch left its base."""

    scope: Scope = "branch"

    def __init__(self, ctx: SessionContext, base: str) -> None:
        self._ctx, self._git = ctx, Repository(ctx.workspace)
        if not self._git.exists:
            raise ToolError("This folder is not in a git repository.")
        self._shown: dict[str, int] = {}
        """A hash of each file's bytes as they were last shown."""
        self._misnamed: set[str] = set()
        name, self._base = self._git.fork_point(base)
        self.title = f"{self._git.branch()} against {name}" if name else "Uncommitted changes"
        self.nothing = f"Nothing differs from {name or 'the last commit'}."

    async def paths(self) -> Sequence[str]:
        names = await asyncio.to_thread(self._git.differing, self._base)
        self._misnamed = {*map(shown_path, names)}.difference(names)
        return [*map(shown_path, names)]

    async def files(self, paths: Sequence[str]) -> tuple[FileDiff, ...]:
        return await asyncio.to_thread(lambda: tuple(filter(None, map(self._diff, paths))))

    async def plan_take_back(self, file: FileDiff) -> Plan | None:
        if file.locked:
            raise ToolError(f"Left {file.path} alone: {file.note}.")
        _, on_disk = await asyncio.to_thread(self._on_disk, file.path)
        if hash(on_disk) != self._shown.get(file.path):
            return None
        mode, data = await asyncio.to_thread(self._git.file_at, self._base, file.path, on_disk)
        if data is not None and not stat.S_ISREG(mode):
            raise ToolError(f"{file.path} was a link or a submodule; take it back with git.")

        def rewrite(now: bytes | None) -> bytes | None:
            if now != on_disk:
                raise ToolError(f"Conflict: {file.path} has changed since; it was left as it is.")
            return data

        mode = stat.S_IMODE(mode)
        return await self._ctx.journal.plan_rewrite(file.path, file.path, rewrite, mode)

    def _diff(self, path: str) -> FileDiff | None:
        try:
            if path in self._misnamed:
                raise ToolError("its name is not UTF-8, so use git for it")
            if self._git.is_filtered(path):
                raise ToolError("git stores it through a filter, so use git to compare it")
            new_mode, new = self._on_disk(path)
        except (OSError, ToolError) as error:
            why = getattr(error, "strerror", None) or str(error)
            return FileDiff(path, "", "", (), note=why, locked=True)
        old_mode, old = self._git.file_at(self._base, path, new)
        self._shown[path] = hash(new)
        change = "create" if old is None else "delete" if new is None else "modify"
        notes = ["symbolic link"] if stat.S_ISLNK(old_mode) or stat.S_ISLNK(new_mode) else []
        if change == "modify" and (old_mode ^ new_mode) & stat.S_IXUSR and not notes:
            notes.append("now executable" if new_mode & stat.S_IXUSR else "no longer executable")
        elif old == new:
            return None
        before, after = texts.decode(old or b""), texts.decode(new or b"")
        if before is None or after is None:
            notes.append(f"binary, {len(old or b''):,} → {len(new or b''):,} bytes")
            return FileDiff(path, "", "", (), change, "; ".join(notes))
        note = "; ".join(notes)
        return _as_shown(diff_file(path, before.text, after.text, change=change, note=note))

    def _on_disk(self, path: str) -> tuple[int, bytes | None]:
        place = self._ctx.workspace / path
        if not os.path.lexists(place):
            return 0, None
        info = place.lstat()
        if stat.S_ISLNK(info.st_mode):
            return info.st_mode, os.fsencode(os.readlink(place))
        if info.st_size > texts.MAX_BYTES:
            raise ToolError(f"too large to show ({info.st_size:,} bytes)")
        with texts.opened(place, path) as stream:
            return info.st_mode, stream.read() if stream else None
