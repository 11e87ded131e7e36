"""What the rest of Transom calls: a workspace's `CheckpointStore`, and a session's `Journal`."""

import os
import sqlite3
import threading
import time
import weakref
from collections.abc import AsyncGenerator, Callable, Collection, Generator, Sequence
from contextlib import (
    AbstractAsyncContextManager,
    asynccontextmanager,
    contextmanager,
    nullcontext,
    suppress,
)
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import Literal

from ..protocol.approvals import FileDiff
from ..protocol.errors import ToolError
from ..system.identity import Anchor
from . import diffs, history, preview
from .database import Halt, locked, opened, release_room, reserve_room
from .detect.attribution import CommandFacts
from .detect.detector import ChangeDetector, CommandRun, Detected, Heartbeat, WatchGone
from .history import Turn, prune
from .landing import Landing, Staged
from .preview import Action, Plan, Rewrite, make_plan
from .record import Recording, Writes, file_write
from .restore import Restore, Restored, clean_up
from .tree import MAX_ENTRIES, Tree
from .worker import Worker

_LABEL_LENGTH = 60
_STILL_RUNNING = 2**63

ORIGIN = ContextVar("origin", default=0)
"""The log entry of the reply whose calls are running. Tasks that they start inherit it."""


@contextmanager
def caused_by(origin: int) -> Generator[None]:
    token = ORIGIN.set(origin)
    try:
        yield
    finally:
        ORIGIN.reset(token)


class Unrecordable(ToolError):
    """A change was not made, because it could not have been undone."""

    def __init__(self, cause: ToolError) -> None:
        super().__init__(f"Not done, because it could not be recorded for undo. {cause}")


class Watch:
    """Records what changes while one command runs. Dropping it is the same as `close`."""

    def __init__(
        self, worker: Worker, current_turn: Callable[[], Turn], facts: CommandFacts
    ) -> None:
        self._worker, self._current_turn = worker, current_turn
        self._facts, self._began = facts, 0
        self._id = os.urandom(8).hex()
        self._ended = threading.Event()
        self._close = weakref.finalize(self, _end, worker.heartbeat.hold(self._id), self._ended)

    async def start(self, command: str) -> None:
        worker, turn = self._worker, self._current_turn()
        watch, ended = self._id, self._ended

        def job(tree: Tree, halt: Halt) -> None:
            _retry_failed_records(worker, tree, halt)
            with opened(worker.folder) as db:
                with ChangeDetector(db, tree, worker.heartbeat, halt).starting(
                    watch, turn, command
                ):
                    reserve_room(worker.folder)
                    worker.heartbeat.beat_until(ended)
                prune(db, tree.max_store_bytes)

        worker.stop_snapshot()
        await worker.run(job)
        self._began = time.time_ns()

    async def collect(self) -> Detected:
        """Record what changed since the last scan, in the current turn, even if cancelled."""
        worker, turn = self._worker, self._current_turn()
        release = worker.heartbeat.hold(self._id)

        watch, ended = self._id, self._ended
        run = CommandRun(self._facts, self._began, tuple(worker.user_commands))

        def record(tree: Tree, halt: Halt, *, late: bool = True) -> Detected:
            worker.require_workspace()
            with opened(worker.folder) as db:
                release_room(worker.folder)
                seen = ChangeDetector(db, tree, worker.heartbeat, halt).collect(
                    watch, turn, run, late=late
                )
                release()
                with suppress(sqlite3.Error):  # The record stands; the next one prunes.
                    prune(db, tree.max_store_bytes)
                return seen

        def job(tree: Tree, halt: Halt) -> Detected:
            try:
                return record(tree, halt, late=False)
            except ToolError:
                worker.unrecorded.append(record)
                raise
            finally:
                ended.set()

        return await worker.run(job, must_finish=True)

    def close(self) -> None:
        """Say that `collect` will not be called again."""
        self._close()


def _end(release: Callable[[], object], ended: threading.Event) -> None:
    release()
    ended.set()


def _retry_failed_records(worker: Worker, tree: Tree, halt: Halt) -> None:
    """Record the commands whose record failed, as when the disk was full."""
    for record in list(worker.unrecorded):
        with suppress(WatchGone):
            record(tree, halt)
        with suppress(ValueError):  # Another thread did the same.
            worker.unrecorded.remove(record)


class CheckpointStore:
    """The checkpoints of one workspace.

    Making one does no I/O. Any number of processes may use the same folder at once.
    """

    def __init__(
        self,
        folder: Path,
        workspace: Path,
        *,
        max_file_bytes: int,
        max_store_bytes: int,
        keys: Callable[[], Collection[str]],
        env: Callable[[], dict[str, str]],
        exclude: Collection[Path] = (),
        max_entries: int = MAX_ENTRIES,
        anchor: Anchor | None = None,
    ) -> None:
        limits = (max_file_bytes, max_store_bytes, max_entries)
        anchor = anchor or Anchor(workspace)
        self._worker = Worker(
            folder, workspace, (folder, *exclude), *limits, keys, env, Heartbeat(folder), anchor
        )

    def journal(self, session_id: str) -> "Journal":
        return Journal(self._worker, session_id)

    async def warm(self) -> tuple[str, ...]:
        """Take the first snapshot ahead of need, and return the folders past the entry limit.

        It ends early, and names none, when a command needs the snapshot first.
        """
        return await self._worker.snapshot()

    async def close(self) -> None:
        """A watch that is still held but was never collected is recovered as after a crash."""
        worker = self._worker

        def leave(tree: Tree, halt: Halt) -> None:
            try:
                if worker.exists():
                    with opened(worker.folder) as db:
                        ChangeDetector(db, tree, worker.heartbeat, halt).drop_unwanted()
            finally:
                worker.heartbeat.release()

        await worker.drain()
        if worker.heartbeat.active:
            with suppress(ToolError):  # The next scan tidies up as well.
                await worker.run(leave, must_finish=True)

    def latest_session(self, action: Literal["undo", "redo"]) -> str | None:
        """The session that `transom undo` or `transom redo` should take. This blocks."""
        worker = self._worker
        if not worker.exists():
            return None
        with opened(worker.folder) as db:
            ChangeDetector(
                db, worker.tree(worker.keys()), worker.heartbeat, lambda: False
            ).recover()
            if action == "redo":
                return db.value("SELECT session FROM restores ORDER BY id DESC LIMIT 1")
            checkpoint = history.next_to_undo(db, None)
            return checkpoint.session if checkpoint else None


class Journal:
    """One session's checkpoints: records its changes, previews an undo, and applies it."""

    def __init__(self, worker: Worker, session: str, root: "Journal | None" = None) -> None:
        self._worker, self._session = worker, session
        self._root = root or self
        self.begin_turn("")

    def joined(self) -> "Journal":
        """For a sub-agent: it records in this journal's present turn, and begins none."""
        return Journal(self._worker, self._session, self._root)

    def begin_turn(self, label: str, prompt_id: int = 0) -> None:
        """`prompt_id` is the log entry that began the turn, which ties a checkpoint to it."""
        label = self._worker.storable(label, _LABEL_LENGTH)
        self._turn = Turn(self._session, f"{prompt_id}:{os.urandom(8).hex()}", label)

    def _present_turn(self) -> Turn:
        return self._root._turn._replace(origin=ORIGIN.get())

    def writing(
        self, path: Path, before: bytes | None, after: bytes | None, target: Path | None = None
    ) -> AbstractAsyncContextManager[None]:
        """`recording`, for one file's new content and place. Paths are real; None is no file."""
        if before == after and target in (None, path):
            self._worker.anchor.check()
            return nullcontext()
        return self.recording(partial(file_write, path, before, after, target or path))

    @asynccontextmanager
    async def recording(self, writes: Writes) -> AsyncGenerator[None]:
        """Record known writes, which the body then makes. The workspace is not scanned.

        Commands wait while the body runs. If it fails, only the writes that landed stay recorded.
        """
        self._worker.anchor.check()
        run = self._worker.run
        record = Recording(self._worker.folder, self._present_turn(), writes)
        try:
            try:
                await run(record.begin)
            except ToolError as error:
                raise Unrecordable(error) from error
            yield
        except BaseException:
            with suppress(ToolError):  # The first failure is the one to tell.
                await run(lambda tree, _: record.finish(tree, succeeded=False), must_finish=True)
            raise
        # The files are written and their record stands, so the caller must not be told of failure.
        with suppress(ToolError):
            await run(lambda tree, _: record.finish(tree, succeeded=True), must_finish=True)

    async def land(self, command: str, staged: Sequence[Staged]) -> Landing:
        """Record and write a rehearsed command's changes. Once begun, it goes on to the end."""
        worker, turn = self._worker, self._present_turn()
        worker.anchor.check()
        worker.stop_snapshot()
        landing = Landing(worker.folder, worker.storable(command, _LABEL_LENGTH), staged)

        def job(tree: Tree, halt: Halt) -> None:
            record, written = Recording(worker.folder, turn, landing.writes), False
            with opened(worker.folder), locked(worker.folder, "index", halt):
                try:
                    record.begin(tree, halt)
                    landing.write(tree)
                    written = landing.is_whole
                finally:
                    with suppress(ToolError):  # the record stands as it is
                        record.finish(tree, succeeded=written)
            with suppress(ToolError), opened(worker.folder) as db:
                prune(db, tree.max_store_bytes)

        await worker.run(job, must_finish=True)
        return landing

    async def watch(self, command: str, facts: CommandFacts | None = None) -> Watch:
        """Start finding out what a program changes, when that cannot be known beforehand."""
        self._worker.anchor.check()
        watch = Watch(self._worker, self._present_turn, facts or CommandFacts())
        try:
            await watch.start(self._worker.storable(command, _LABEL_LENGTH))
        except BaseException as error:
            watch.close()
            if isinstance(error, ToolError):
                raise Unrecordable(error) from error
            raise
        return watch

    @contextmanager
    def users_command(self) -> Generator[None]:
        """Wrap a command of the user's own, so that its changes are not taken for the agent's."""
        self._worker.anchor.check()
        spans, began = self._worker.user_commands, time.time_ns()
        place = len(spans)
        spans.append((began, _STILL_RUNNING))
        try:
            yield
        finally:
            spans[place] = began, time.time_ns()

    async def clean_up(self, redo_command: str = "/redo") -> str:
        """Remove what a killed Transom left. Returns a warning if it left an undo unfinished."""
        worker = self._worker

        def job(tree: Tree, _halt: Halt) -> str:
            with opened(worker.folder) as db:
                return clean_up(db, tree, redo_command)

        return await worker.run(job) if worker.exists() else ""

    async def plan(self, action: Action, since: int = 0, only: str = "") -> Plan | None:
        """Preview an action. None if there is nothing to do; a ToolError if it was pruned.

        A rewind takes back the turn that the log entry `since` began, and all later ones.
        `only` narrows it to one path, as that is shown.
        """
        worker = self._worker

        def job(tree: Tree, halt: Halt) -> Plan | None:
            worker.require_workspace()
            if not worker.exists():
                return None
            _retry_failed_records(worker, tree, halt)
            with opened(worker.folder) as db:
                ChangeDetector(db, tree, worker.heartbeat, halt).recover()
                with locked(worker.folder, "files", halt):
                    return make_plan(db, tree, self._session, action, halt, since, only)

        return await worker.run(job)

    async def plan_rewrite(self, subject: str, path: str, rewrite: Rewrite, mode: int = 0) -> Plan:
        """An undo that gives one file other content, and its `mode` if that is not 0."""
        worker = self._worker

        def job(tree: Tree, _halt: Halt) -> Plan:
            worker.require_workspace()
            with opened(worker.folder) as db:
                return preview.plan_rewrite(db, tree, self._session, subject, path, rewrite, mode)

        return await worker.run(job)

    async def plan_last_change(self) -> Plan | None:
        """An undo of what one reply caused: the newest that the model has not yet taken back."""
        worker = self._worker

        def job(tree: Tree, halt: Halt) -> Plan | None:
            worker.require_workspace()
            with opened(worker.folder) as db, locked(worker.folder, "files", halt):
                return preview.plan_last_change(db, tree, self._session, halt)

        return await worker.run(job) if worker.exists() else None

    async def apply(
        self, plan: Plan, skip: Collection[str] = (), include: Collection[str] = ()
    ) -> Restored:
        """Carry out a plan. Once it has begun to write, it goes on to the end even if cancelled.

        An optional file is written only if it is in `include`. The model's own undo becomes a part
        of the present turn, which undo takes back, and not something for redo.
        """
        worker = self._worker
        worker.stop_snapshot()

        def job(tree: Tree, halt: Halt) -> Restored:
            worker.require_workspace()
            if worker.anchor.deleted:
                worker.anchor.remake()
            with opened(worker.folder) as db:
                with locked(worker.folder, "index", halt):
                    restore = Restore(db, tree, self._session, plan.work)
                    if origin := plan.work.origin:
                        turn = self._root._turn._replace(origin=-origin)
                        restored = restore.run_as_change(turn, skip, include)
                    else:
                        restored = restore.run(skip, include)
                prune(db, tree.max_store_bytes)
                return restored

        return await worker.run(job)

    async def changes(
        self, whole_session: bool = True, only: Collection[str] | None = None
    ) -> tuple[FileDiff, ...]:
        """The agent's changes that are in force: all, or those of the last turn that made any."""
        worker = self._worker

        def job(tree: Tree, halt: Halt) -> tuple[FileDiff, ...]:
            worker.require_workspace()
            if not worker.exists():
                return ()
            with opened(worker.folder) as db:
                ChangeDetector(db, tree, worker.heartbeat, halt).recover()
                return diffs.changes(db, tree, self._session, whole_session, only)

        return await worker.run(job)

    async def turn_is_undone(self) -> bool:
        """Whether a change of the latest turn was taken back, and not brought back."""
        worker, turn = self._worker, self._root._turn

        def job(_tree: Tree, _halt: Halt) -> bool:
            if not worker.exists():
                return False
            with opened(worker.folder) as db:
                return history.is_undone(db, turn)

        return await worker.run(job)

    async def changed_paths(
        self, whole_session: bool = True, *, uncovered: bool = False
    ) -> tuple[str, ...]:
        """The paths with changes in force. It reads no content."""
        worker = self._worker

        def job(_tree: Tree, _halt: Halt) -> tuple[str, ...]:
            if not worker.exists():
                return ()
            with opened(worker.folder) as db:
                return tuple(diffs.changed_paths(db, self._session, whole_session, uncovered))

        return await worker.run(job)
