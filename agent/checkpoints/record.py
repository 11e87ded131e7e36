"""Records writes that are known beforehand, with no scan of the workspace.

The record is stored before the writes are made, so that a crash in between can still be undone.
"""

import os
import stat
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from . import history
from .database import BATCH_BYTES, Database, Halt, Halted, locked, opened, pack
from .history import Turn, prune
from .tree import ABSENT, State, Step, Tree, in_git, parents


class Write(NamedTuple):
    """A change that is about to be made, with the file's content or link's target on each side."""

    step: Step
    before: bytes = b""
    after: bytes = b""


Writes = Callable[[Tree], Iterable[Write]]
"""Lists the writes, in a worker thread. A generator keeps their contents out of memory."""


class Recording:
    """The record of one batch of writes. Call `begin` before them and `finish` after them."""

    def __init__(self, folder: Path, turn: Turn, writes: Writes) -> None:
        self._folder, self._turn, self._writes = folder, turn, writes
        self._steps: list[Step] = []
        self._held = ExitStack()
        # After a cancellation, `finish` may be called in another thread, before or during `begin`.
        self._mutex = threading.Lock()
        self._finished = False

    def begin(self, tree: Tree, halt: Halt) -> None:
        with self._mutex:
            if self._finished:
                return
            with opened(self._folder) as db:
                self._held.enter_context(locked(self._folder, "files", halt, shared=True))
                self._steps = self._store(db, self._writes(tree), halt)

    def finish(self, tree: Tree, *, succeeded: bool) -> None:
        with self._mutex, self._held:
            self._finished = True
            if not self._steps:
                return
            # A write can land and its caller still fail, or be cancelled.
            landed = [step for step in self._steps if succeeded or _has_landed(tree, step)]
            actual = {step.seq: _with_real_mode(tree, step) for step in landed}
            with opened(self._folder) as db:
                with db.transaction():
                    self._correct(db, actual)
                    if self._steps[0].command:
                        history.note_landing(db, [])
                    if any(step.source != "cache" for step in landed):
                        history.end_redo(db, self._turn.session)
                    else:
                        history.drop_empty(db, self._turn.session)
                self._held.close()
                prune(db, tree.max_store_bytes)

    def _store(self, db: Database, writes: Iterable[Write], halt: Halt) -> list[Step]:
        steps: list[Step] = []
        blobs: dict[str, bytes] = {}
        size = 0
        for step, before, after in writes:
            if halt():
                raise Halted
            steps.append(step)
            for state, data in ((step.before, before), (step.after, after)):
                if state.kind in ("file", "link", "bulk") and state.content not in blobs:
                    blobs[state.content] = packed = pack(data)
                    size += len(packed)
            if size > BATCH_BYTES:
                with db.transaction():
                    db.put(blobs.items())
                blobs, size = {}, 0
        with db.transaction():
            db.put(blobs.items())
            steps = [step._replace(seq=db.next_seq()) for step in steps]
            history.add_steps(db, self._turn, steps)
            history.note_own_writes(db, steps)
            if steps and steps[0].command:
                history.note_landing(db, steps)
        return steps

    def _correct(self, db: Database, actual: dict[int, State]) -> None:
        """Make the record match what was written. A step that `actual` lacks is deleted."""
        wrong = {step.seq for step in self._steps if actual.get(step.seq) != step.after}
        if not wrong:
            return
        for table in ("steps", "writes"):
            for row, seq in db.rows(f"SELECT rowid, seq FROM {table} WHERE seq >= ?", min(wrong)):
                if seq in wrong and seq in actual:
                    db.rows(f"UPDATE {table} SET after = ? WHERE rowid = ?", actual[seq].text, row)
                elif seq in wrong:
                    db.rows(f"DELETE FROM {table} WHERE rowid = ?", row)


def file_write(
    file: Path, before: bytes | None, after: bytes | None, target: Path, tree: Tree
) -> Iterator[Write]:
    """The writes that give a file new content or none, and move it to `target` if that differs."""
    source, path = tree.name(str(file)), tree.name(str(target))
    mode = _mode(tree, source, 0o644)

    def state(data: bytes) -> State:
        stamp = os.urandom(8).hex()
        return State("git", 0, stamp) if in_git(path) else tree.state_of(data, mode, stamp=stamp)

    for folder in reversed(parents(path)):
        if not in_git(folder) and not os.path.lexists(tree.locate(folder)):
            yield Write(Step(folder, ABSENT, State("folder", 0o755)))
    old = ABSENT if before is None else state(before)
    if after is not None:
        yield Write(
            Step(path, old if path == source else ABSENT, state(after)), before or b"", after
        )
    if after is None or path != source:
        yield Write(Step(source, old, ABSENT), before or b"")


def _has_landed(tree: Tree, step: Step) -> bool:
    if step.after.kind == "bulk":  # undo looks at each of its files
        return True
    now, _ = tree.current(step.path)
    if (step.before.kind, step.before.content) == (step.after.kind, step.after.content):
        return now == step.after  # only the mode was to change
    return (now.kind, now.content) == (step.after.kind, step.after.content)


def _with_real_mode(tree: Tree, step: Step) -> State:
    """The umask decides the mode of what is new, so it is known only afterwards."""
    if step.after.kind not in ("file", "folder"):
        return step.after
    return step.after._replace(mode=_mode(tree, step.path, step.after.mode))


def _mode(tree: Tree, path: str, default: int) -> int:
    try:
        return stat.S_IMODE(os.lstat(tree.locate(path)).st_mode)
    except OSError:
        return default
