"""Writes a previewed plan to the workspace, and cleans up after one that a crash cut short."""

import errno
import os
import sqlite3
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ..files.write import write_bytes
from ..protocol.errors import ToolError
from ..protocol.text import counted
from ..system.lock import editing
from . import bulk, history
from .database import Database, Halted, locked, pack
from .history import Turn
from .preview import Move, Work
from .tree import ABSENT, Step, Tree, parents, remove_folder, remove_temp_files, shown_path

_RECENT_WRITES = 50
_CHANGED = "it changed since the preview"
_BEING_LANDED = (
    "seq BETWEEN (SELECT value FROM counters WHERE name = 'landing' AND value)"
    " AND (SELECT value FROM counters WHERE name = 'landing_to')"
)
_DOUBTED = "it may not be the agent's work"


@dataclass(frozen=True, slots=True)
class Restored:
    """The outcome of applying a plan."""

    restored: tuple[str, ...]
    left: tuple[tuple[str, str], ...]
    """Each path that was left alone, and why."""
    failed: bool = False
    """Something could not be written, and the same command will try it again."""


class Restore:
    """Applies one plan. Run it with the `index` lock held.

    What it will overwrite is recorded first, and the checkpoint is marked undone last. So after
    a crash in between, redo goes back and another undo goes on.
    """

    def __init__(self, db: Database, tree: Tree, session: str, work: Work) -> None:
        self._db, self._tree, self._session, self._work = db, tree, session, work
        self._left: dict[str, str] = {}
        self._failed: set[str] = set()

    def run_as_change(
        self, turn: Turn, skip: Collection[str], include: Collection[str]
    ) -> Restored:
        """Record it as one more change of `turn`. The steps that it takes back stay in force."""
        db = self._db
        self._leave_out(set(skip), set(include))
        with db.transaction():
            self._keep_contents()
            steps = [m.step._replace(seq=db.next_seq(), source="tool") for m in self._pending()]
            history.add_steps(db, turn, steps)
            history.note_own_writes(db, steps)
        self._write()
        with db.transaction():
            unwritten = ((step.seq,) for step in steps if step.path in self._left)
            db.each("DELETE FROM steps WHERE seq = ?", unwritten)
            history.end_redo(db, self._session)
        return self._outcome()

    def run(self, skip: Collection[str], include: Collection[str]) -> Restored:
        work = self._work
        last = history.last_restore(self._db, self._session)
        if last != work.last_restore and (last is not None or work.action == "redo"):
            raise ToolError(f"The checkpoints changed since the preview; {work.action} again.")
        self._leave_out(set(skip), set(include))
        with self._db.transaction():
            restore = self._record()
            self._db.rows("REPLACE INTO counters VALUES ('restoring', ?)", restore)
        self._write()
        try:
            with self._db.transaction():
                self._conclude(restore)
                self._db.set_counter("restoring", 0)
        except sqlite3.Error as error:
            raise ToolError(
                f"The files were written, but the checkpoint store could not note that ({error}). "
                f"Once it can, {work.action} again."
            ) from error
        return self._outcome()

    def _outcome(self) -> Restored:
        listed = [move.step for move in self._work.moves if move.listed]
        return Restored(
            tuple(step.shown for step in listed if step.path not in self._left),
            tuple(
                (step.shown, self._left[step.path]) for step in listed if step.path in self._left
            ),
            bool(self._failed),
        )

    def _pending(self) -> list[Move]:
        return [move for move in self._work.moves if move.step.path not in self._left]

    def _leave_out(self, skip: set[str], include: set[str]) -> None:
        for move in self._work.moves:
            if move.problem or (move.listed and move.step.shown in skip):
                self._left[move.step.path] = move.problem or "left out"
            elif move.listed and move.optional and move.step.shown not in include:
                self._left[move.step.path] = _DOUBTED
        needed = {p for move in self._pending() if move.listed for p in parents(move.step.path)}
        for move in self._pending():
            if not (move.listed or move.manifests or move.step.path in needed):
                self._left[move.step.path] = "left out"

    def _keep_contents(self) -> None:
        db = self._db
        for move in self._pending():
            if move.manifests:
                ends = (bulk.stored(each, 0) for each in move.manifests)
                db.put((state.content, pack(data)) for state, data in ends)
                continue
            now, data = self._tree.current(move.step.path)
            if now != move.step.before:
                self._left[move.step.path] = _CHANGED
                continue
            if now.kind in ("file", "link"):
                db.put([(now.content, pack(data))])
            if move.merged is not None:
                db.put([(move.step.after.content, pack(move.merged))])

    def _record(self) -> int:
        db, work = self._db, self._work
        self._keep_contents()
        if work.action == "redo" and work.last_restore is not None:
            return work.last_restore
        restore = db.next_seq()
        db.rows("INSERT INTO restores VALUES (?, ?, ?)", restore, self._session, work.subject)
        # With a row for each path, even an undo that could change nothing can be taken back.
        self._note(restore, [Step(step.path, ABSENT, ABSENT) for step in work.steps])
        self._note(restore, [move.step for move in self._pending()])
        return restore

    def _note(self, restore: int, steps: list[Step]) -> None:
        rows = ((restore, *history.columns(step)) for step in steps)
        self._db.each("REPLACE INTO restored VALUES (?, ?, ?, ?)", rows)

    def _write(self) -> None:
        """A bulk change may lie in a folder that the other moves remove, or bring back."""
        shelf = bulk.Shelf(self._db.folder)
        moves = sorted(self._pending(), key=lambda move: move.step.path)
        in_bulk = [move for move in moves if move.manifests]
        later = [m for m in in_bulk if not os.path.lexists(self._tree.locate(m.step.path[:-1]))]
        self._swap(shelf, [move for move in reversed(in_bulk) if move not in later])
        self._write_files([move.step for move in moves if not move.manifests])
        self._swap(shelf, later)
        shelf.prune(self._tree.max_store_bytes)

    def _swap(self, shelf: bulk.Shelf, moves: list[Move]) -> None:
        for move in moves:
            if move.manifests:
                before, after = move.manifests
                left = bulk.swap(self._tree, shelf, before, after)
                if files := [name for name in left if before[name][:1] != "d"]:
                    how_many = counted(len(files), "file")
                    self._left[move.step.path] = f"{how_many} changed, or had no stored copy"

    def _write_files(self, steps: list[Step]) -> None:
        for step in steps:
            if step.before.kind == "folder" and ~step.before.mode & 0o700:
                self._set_folder_mode(step.path, step.before.mode | 0o700)
        # Files come back before others go, so a crash amid a rename leaves two copies, not none.
        in_the_way = {s.path for s in steps if s.before.kind == "folder" and s.after.content}
        removals = [step for step in reversed(steps) if step.after == ABSENT]
        early = {s.path for s in removals if not in_the_way.isdisjoint(parents(s.path))}
        unrestored: dict[str, str] = {}
        for step in (
            *(step for step in removals if step.path in early),
            *(step for step in steps if step.after != ABSENT),
            *(step for step in removals if step.path not in early),
        ):
            try:
                if step.after == ABSENT and (name := unrestored.get(step.before.content)):
                    raise ToolError(f"it holds the earlier {name}")
                with editing(Path(self._tree.locate(step.path))):
                    self._put(step)
            except (ToolError, OSError) as error:
                if isinstance(error, OSError) and error.errno == errno.ENOTEMPTY:
                    self._left[step.path] = "the folder holds other files"
                    continue
                self._left[step.path] = getattr(error, "strerror", None) or str(error)
                if str(error) != _CHANGED:
                    self._failed.add(step.path)
                if step.after.content:
                    unrestored[step.after.content] = step.shown
        for step in reversed(steps):
            state = step.before if step.path in self._left else step.after
            if state.kind == "folder" and ~state.mode & 0o700:
                self._set_folder_mode(step.path, state.mode)

    def _set_folder_mode(self, path: str, mode: int) -> None:
        if self._tree.current(path)[0].kind == "folder":
            with suppress(OSError):  # Whatever needed the permission will say so.
                os.chmod(self._tree.locate(path), mode)

    def _put(self, step: Step) -> None:
        before, after = step.before, step.after
        path = Path(self._tree.locate(step.path))
        now, _ = self._tree.current(step.path)
        if now == after != ABSENT:  # a hard link to it has just been restored
            return
        if now != before and not now.kind == before.kind == "folder":
            raise ToolError(_CHANGED)
        if obstacle := self._tree.obstacle(step.path):
            raise ToolError(f"{shown_path(obstacle)} is not a folder")
        if not path.parent.exists() and not self._left.keys().isdisjoint(parents(step.path)):
            raise ToolError("its folder was not restored")
        data = self._db.get(after.content) if after.content else b""
        if data is None:
            raise ToolError("its stored copy is damaged or gone")
        if before.kind == "folder" and after.kind != "folder":
            remove_folder(path)
        elif before.content and not after.content:
            path.unlink()
        if after == ABSENT:
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        if after.kind == "folder":
            path.mkdir(0o700, exist_ok=True)
            path.chmod(after.mode | 0o700)
        elif before.kind == after.kind == "file" and not step.detach:
            rewrite_file(path, step, data)
        else:
            replace_file(path, step, data)

    def _conclude(self, restore: int) -> None:
        db, work = self._db, self._work
        seq = db.next_seq()
        history.note_own_writes(db, [move.step._replace(seq=seq) for move in self._pending()])
        # Only a file that changed under the preview, or could not be written, is worth another
        # try. If conflicts held the checkpoint too, older ones could never be reached.
        again = {path for path, why in self._left.items() if why == _CHANGED} | self._failed
        again |= {folder for path in again for folder in parents(path) if folder in self._left}
        if work.action == "redo":
            self._conclude_redo(restore, again)
            return
        self._note(restore, [Step(path, ABSENT, ABSENT) for path in self._left])
        partly = {move.step.path for move in work.moves if move.around_doubts}
        undone = (
            (restore, step.id)
            for step in work.steps
            if step.path not in self._left and not (step.doubtful and step.path in partly)
        )
        db.each("UPDATE steps SET undone_by = ? WHERE id = ?", undone)
        if not again:
            newest = max((step.id for step in work.steps), default=0)
            db.each(
                "UPDATE checkpoints SET undone_by = ?1 WHERE id = ?2"
                " AND NOT EXISTS (SELECT 1 FROM steps WHERE checkpoint = ?2 AND id > ?3)",
                ((restore, checkpoint, newest) for checkpoint in work.checkpoints),
            )

    def _conclude_redo(self, restore: int, again: set[str]) -> None:
        db = self._db
        rows = db.rows("SELECT id, path FROM steps WHERE undone_by = ?", restore)
        redone = ((step,) for step, path in rows if os.fsdecode(path) not in self._left)
        db.each("UPDATE steps SET undone_by = NULL WHERE id = ?", redone)
        db.rows("UPDATE checkpoints SET undone_by = NULL WHERE undone_by = ?", restore)
        over = ((restore, os.fsencode(s.path)) for s in self._work.steps if s.path not in again)
        db.each("DELETE FROM restored WHERE restore = ? AND path = ?", over)
        if not again:
            db.rows("DELETE FROM restores WHERE id = ?", restore)


def clean_up(db: Database, tree: Tree, redo_command: str) -> str:
    """Remove the temp files of killed writes. Returns a warning if a restore was cut short."""
    restore = db.counter("restoring")
    rows = db.rows("SELECT path FROM restored WHERE restore = ?", restore)
    sql = "SELECT path FROM steps WHERE source = 'tool' ORDER BY id DESC LIMIT ?"
    rows += db.rows(sql, _RECENT_WRITES)
    rows += db.rows(f"SELECT path FROM steps WHERE {_BEING_LANDED}")
    for folder in {"", *(os.path.dirname(os.fsdecode(path)) for (path,) in rows)}:
        remove_temp_files(tree.locate(folder))
    if not restore:
        return _offer_rest_of_landing(db, redo_command)
    with suppress(Halted), locked(db.folder, "index", lambda: True):  # else it may still run
        sql = "SELECT subject FROM restores WHERE id = ?"
        if subject := db.value(sql, db.counter("restoring")):
            return (
                f"An undo or redo of {subject} was cut short, so only some files may have changed. "
                f"Run it again to finish it; {redo_command} brings back the agent's changes."
            )
    return ""


def _offer_rest_of_landing(db: Database, redo_command: str) -> str:
    """A landing that was cut short is noted as undone too, so that redo writes the rest."""
    if not db.counter("landing"):
        return ""
    with suppress(Halted), locked(db.folder, "index", lambda: True), db.transaction():
        rows = db.rows(
            "SELECT session, command FROM steps JOIN checkpoints ON checkpoint = checkpoints.id"
            f" WHERE {_BEING_LANDED} LIMIT 1"
        )
        for session, command in rows:
            restore = db.next_seq()
            db.rows("INSERT INTO restores VALUES (?, ?, ?)", restore, session, f"`{command}`")
            db.rows(
                "REPLACE INTO restored SELECT ?, path, after, before FROM steps"
                f" WHERE {_BEING_LANDED} AND source != 'cache'",
                restore,
            )
            history.note_landing(db, [])
            return (
                f"Transom stopped while the changes of `{command}` were landing, so only some may "
                f"be there. In that session {redo_command} writes the other files and undo takes "
                "all back; from the shell, use `transom redo` or `transom undo`."
            )
    return ""


def rewrite_file(path: Path, step: Step, data: bytes) -> None:
    before, after = step.before, step.after
    if before.content == after.content:
        path.chmod(after.mode)
        return
    read_only = not before.mode & 0o200
    if read_only:
        path.chmod(before.mode | 0o200)
    try:
        write_bytes(path, data, step.shown, mode=after.mode)
    except ToolError:
        if read_only:
            path.chmod(before.mode)
        raise


def replace_file(path: Path, step: Step, data: bytes) -> None:
    """Put a new file or link at the path, never writing through what is there."""
    temp = path.with_name(f".transom-{os.urandom(6).hex()}.tmp")
    try:
        if step.after.kind == "link":
            os.symlink(data, temp)
        else:
            write_bytes(temp, data, step.shown, mode=step.after.mode)
        temp.replace(path)
    finally:
        temp.unlink(missing_ok=True)
