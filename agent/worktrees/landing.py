"""Takes a merge through the gate and Review to the disk, as one change that can be undone."""

import asyncio
import os
import stat
from collections.abc import AsyncGenerator, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from ..checkpoints.landing import Change, Staged, is_directory
from ..gate.actions import Decision, Terms
from ..protocol.errors import ToolError
from ..protocol.text import one_line
from ..sandbox.entries import MOST_TEXT_BYTES, ChangeSet, Entry, remark, with_renames
from ..state.context import SessionContext
from ..system.paths import above, within
from ..system.uncancellable import finish
from ..tools.landing import Lander, Outcome
from .checkout import Checkout, Version, read_version, stat_in
from .merge import Merge, Merged
from .worktree import Worktree


@dataclass
class Homecoming:
    """What became of a worktree's work."""

    outcome: Outcome
    conflicts: list[Merged]
    """Those that the user did not take as they were."""
    inner: list[str]

    def report(self) -> list[str]:
        lines = list(self.outcome.remarks)
        if self.inner:
            names = one_line(", ".join(self.inner))
            lines.append(f"Not landed, because it is a submodule or a repository: {names}.")
        return lines


@asynccontextmanager
async def merging(worktree: Worktree, target: Checkout) -> AsyncGenerator[tuple[Merge, Path]]:
    """A merge, and a private folder that lasts as long."""
    try:
        worktree.record.folder.mkdir(exist_ok=True)  # what a kill leaves here goes with it
        with TemporaryDirectory(prefix="merge-", dir=worktree.record.folder) as name:
            scratch = Path(name)
            yield await finish(asyncio.to_thread(Merge, worktree, target, scratch)), scratch
    except OSError as error:
        raise ToolError(f"Cannot merge {worktree.name}: {error}") from error


async def bring_home(
    ctx: SessionContext,
    worktree: Worktree,
    target: Checkout,
    title: str,
    *,
    call_id: str = "",
    reviews_all: bool = False,
) -> Homecoming:
    """`ctx` is a session whose workspace lies in `target`."""
    async with merging(worktree, target) as (merge, scratch):
        staging = Staging(ctx, target.root, scratch)
        changes = await finish(asyncio.to_thread(staging.stage, merge.changes()))
        lander = Lander(ctx, title, Terms(), Decision(), call_id, reviews_all=reviews_all)
        try:
            outcome = await lander.land(changes, "")
        finally:
            if landed := staging.landed(lander.outcome):
                await finish(asyncio.to_thread(merge.note_landed, landed))
        taken = {each.path for each, _ in landed}
        conflicts = [
            each for each in staging.files.values() if each.conflict and each.path not in taken
        ]
        return Homecoming(outcome, conflicts, merge.inner)


async def copy_conflicts(ctx: SessionContext, worktree: Worktree, target: Checkout) -> list[Merged]:
    """Write the conflicts into the worktree, where `ctx` is, so that they can be resolved there."""
    async with merging(worktree, target) as (merge, scratch):
        found = await finish(asyncio.to_thread(list, merge.changes()))
        conflicts = [each for each in found if each.conflict]
        marked = (
            Merged(each.path, each.theirs, each.theirs, each.result)
            for each in conflicts
            if each.result != each.theirs and not each.source and stat_in(worktree.root, each.path)
        )
        staging = Staging(ctx, worktree.root, scratch)
        if (changes := await finish(asyncio.to_thread(staging.stage, marked))).entries:
            title = f"Conflicts with {target.root.name}"
            ctx.journal.begin_turn(title, ctx.history.prompt_id)
            outcome = await Lander(ctx, title, Terms(lands=True), Decision(), "").land(changes, "")
            if outcome.left:
                raise ToolError(" ".join(outcome.remarks))
        handed = [each for each in conflicts if each.ours and each.path in staging.files]
        await finish(asyncio.to_thread(merge.note_handed_over, handed))
        return conflicts


class Staging:
    """Turns merged files into entries for Review, with their new contents in a scratch folder."""

    def __init__(self, ctx: SessionContext, root: Path, scratch: Path) -> None:
        self.files: dict[str, Merged] = {}
        self._ctx, self._root, self._scratch = ctx, root, scratch
        self._largest = int(ctx.settings.checkpoints.max_file_mb * 1e6)
        self._room = MOST_TEXT_BYTES

    def stage(self, files: Iterable[Merged]) -> ChangeSet:
        """It blocks."""
        self.files = {each.path: each for each in sorted(files, key=lambda each: each.path)}
        (pattern := self._scratch / "folder").mkdir()
        changes = ChangeSet(None, lambda path: within(path, str(self._root)))
        new = {at for each in self.files.values() if each.result for at in above(each.path)}
        old = {at for each in self.files.values() if not each.result for at in above(each.path)}
        for folder in sorted((new | old) - self.files.keys()):
            info, path = stat_in(self._root, folder), f"{self._root}/{folder}"
            if folder in new and not info:
                changes.folders.append(Change(path, None, pattern.lstat(), str(pattern)))
            elif folder not in new and is_directory(info):  # it goes only if that leaves it empty
                changes.folders.append(Change(path, info, None))
        for number, each in enumerate(self.files.values()):
            source = (
                pattern if each.path in new and not each.result else self._scratch / str(number)
            )
            changes.entries.append(self._entry(each, source))
        plain = with_renames([entry for entry in changes.entries if not entry.doubt])
        doubted = (entry for entry in changes.entries if entry.doubt)
        changes.entries = [*doubted, *plain]
        return changes

    def landed(self, outcome: Outcome) -> list[tuple[Merged, Version | None]]:
        """Each with the version that the user took."""
        found: list[tuple[Merged, Version | None]] = []
        for entry in outcome.landed:
            for change in entry.changes:
                each = self.files[os.path.relpath(change.path, self._root)]
                taken = each.result
                if taken and entry.is_altered:
                    taken = taken._replace(data=entry.after or b"")
                found.append((each, taken))
        return found

    def _entry(self, each: Merged, source: Path) -> Entry:
        path, old, result = f"{self._root}/{each.path}", stat_in(self._root, each.path), each.result
        if result and result.is_link:
            os.symlink(result.data, os.fsencode(source))
        elif result:
            source.write_bytes(result.data)
            mode = stat.S_IMODE(
                (old if old and stat.S_ISREG(old.st_mode) else source.stat()).st_mode
            )
            if result.is_executable != bool(mode & stat.S_IXUSR):
                mode = mode | (mode & 0o444) >> 2 if result.is_executable else mode & ~0o111
            source.chmod(mode)
            self._ctx.services.secret_files.learn_copy(path, str(source))
        self._ctx.services.secret_files.learn_copy(path, path)
        change = Change(path, old, source.lstat() if os.path.lexists(source) else None, str(source))
        entry = Entry("file", Staged(path, [change]), note=remark(change))
        entry.doubt = each.conflict and f"conflict: {each.conflict}"
        before, after = (v.data if v and not v.is_link else None for v in (each.ours, result))
        size = max(len(before or b""), len(after or b""))
        if read_version(self._root, each.path) != each.ours:
            entry.doubt = "it was saved during the merge, and this would replace that"
        if size > self._largest and not (is_directory(old) or is_directory(change.new)):
            entry.staged.form, entry.note = "bulk", f"a large file, {size:,} bytes"
        elif size > self._room:
            entry.note = entry.note or "too much has changed to show every text"
        else:
            self._room -= size
            entry.staged.base, entry.after = before, after
        return entry
