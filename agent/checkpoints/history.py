"""A session's checkpoints, their steps and the restores that can be redone, and pruning them."""

import os
from contextlib import suppress
from typing import NamedTuple

from .database import Database, Halted, locked
from .tree import State, Step, net_steps

_DROP_UNUSED = "DELETE FROM blobs WHERE digest NOT IN ({})".format(
    " UNION ALL ".join(
        f"SELECT substr({column}, -64) FROM {table}"
        for table, columns in (
            ("entries", ["state"]),
            *((name, ["before", "after"]) for name in ("steps", "restored", "drift", "writes")),
        )
        for column in columns
    )
)


class Turn(NamedTuple):
    """The turn that changes are recorded under."""

    session: str
    token: str
    label: str
    origin: int = 0
    """The log entry of the reply whose calls made them; negated, they take that reply's back."""


class Checkpoint(NamedTuple):
    """One turn's changes, which are undone together."""

    id: int
    session: str
    label: str
    pruned: bool


def add_steps(db: Database, turn: Turn, steps: list[Step]) -> None:
    """Add to the turn's checkpoint, which the first step makes."""
    if not steps:
        return
    checkpoint = open_checkpoint(db, turn)
    if checkpoint is None:
        checkpoint = db.next_seq()
        sql = "INSERT INTO checkpoints (id, session, turn, label) VALUES (?, ?, ?, ?)"
        db.rows(sql, checkpoint, turn.session, turn.token, turn.label)
    db.each(
        "INSERT INTO steps (checkpoint, path, before, after, seq, detach, source, command, origin)"
        " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
        (
            (checkpoint, *columns(s), s.seq, s.detach, s.source, s.command, turn.origin)
            for s in steps
        ),
    )


def open_checkpoint(db: Database, turn: Turn) -> int | None:
    return db.value(
        "SELECT max(id) FROM checkpoints"
        " WHERE session = ? AND turn = ? AND undone_by IS NULL AND NOT pruned",
        turn.session,
        turn.token,
    )


def is_undone(db: Database, turn: Turn) -> bool:
    sql = (
        "SELECT 1 FROM checkpoints JOIN steps ON checkpoint = checkpoints.id"
        " WHERE session = ? AND turn = ? AND steps.undone_by IS NOT NULL LIMIT 1"
    )
    return bool(db.value(sql, turn.session, turn.token))


def columns(step: Step) -> tuple[bytes, str, str]:
    return os.fsencode(step.path), step.before.text, step.after.text


def step_from(path: bytes, before: str, after: str, seq: int = 0, detach: int = 0) -> Step:
    return Step(os.fsdecode(path), State.parse(before), State.parse(after), seq, bool(detach))


def note_own_writes(db: Database, steps: list[Step]) -> None:
    """Note that these changes are Transom's own, so that no running command is blamed for them."""
    if db.value("SELECT 1 FROM watches LIMIT 1"):
        db.each("INSERT INTO writes VALUES (?, ?, ?, ?)", ((s.seq, *columns(s)) for s in steps))


def note_landing(db: Database, steps: list[Step]) -> None:
    """Note which steps are being written, so that a crash can be told. None are, for []."""
    first, last = (steps[0].seq, steps[-1].seq) if steps else (0, 0)
    db.rows("REPLACE INTO counters VALUES ('landing', ?), ('landing_to', ?)", first, last)


def end_redo(db: Database, session: str) -> None:
    """Forget what could be redone, as a new change does in any editor.

    A rewrite takes back no checkpoint. It stays, as it may hold the only copy of the user's work.
    """
    if last_restore(db, session) is None:
        return
    over = db.rows(
        "SELECT id FROM restores WHERE session = ? AND id IN (SELECT undone_by FROM steps"
        " UNION SELECT undone_by FROM checkpoints UNION SELECT ?)",
        session,
        db.counter("restoring"),
    )
    db.each("DELETE FROM restored WHERE restore = ?", over)
    db.each("DELETE FROM restores WHERE id = ?", over)
    db.rows(
        "DELETE FROM steps WHERE undone_by IS NOT NULL"
        " AND checkpoint IN (SELECT id FROM checkpoints WHERE session = ?)",
        session,
    )
    drop_empty(db, session)


def drop_empty(db: Database, session: str) -> None:
    db.rows(
        "DELETE FROM checkpoints WHERE session = ? AND NOT pruned"
        " AND NOT EXISTS (SELECT 1 FROM steps WHERE checkpoint = checkpoints.id)",
        session,
    )


def steps_in_force(
    db: Database, session: str, checkpoint: int | None = None, *, caches: bool = False
) -> list[Step]:
    """The steps that are not undone: of the whole session, or of one checkpoint.

    Those of tool caches are kept apart: they go with a turn, but are no reason to undo one.
    """
    rows = db.rows(
        "SELECT path, before, after, seq, detach, source, command, steps.id"
        " FROM checkpoints JOIN steps ON checkpoint = checkpoints.id"
        " WHERE session = ? AND steps.undone_by IS NULL AND checkpoints.id = ifnull(?, checkpoint)"
        " AND (source = 'cache') = ? ORDER BY seq",
        session,
        checkpoint,
        caches,
    )
    return [step_from(*row[:5])._replace(source=row[5], command=row[6], id=row[7]) for row in rows]


def last_change(db: Database, session: str) -> tuple[int, list[Step]]:
    """The newest reply whose changes are in force and not taken back, and those changes."""
    origins = dict[int, int](
        db.rows(
            "SELECT steps.id, origin FROM checkpoints JOIN steps ON checkpoint = checkpoints.id"
            " WHERE session = ? AND origin",
            session,
        )
    )
    changes: dict[int, list[Step]] = {}
    for step in steps_in_force(db, session):
        if (origin := origins.get(step.id, 0)) < 0:
            changes.pop(-origin, None)
        elif origin:
            changes.setdefault(origin, []).append(step)
    newest = next((each for each in sorted(changes, reverse=True) if net_steps(changes[each])), 0)
    return newest, changes.get(newest, [])


def standing_checkpoints(db: Database, session: str | None) -> list[Checkpoint]:
    """Those not undone, newest first; of any session for None."""
    rows = db.rows(
        "SELECT id, session, label, pruned FROM checkpoints"
        " WHERE undone_by IS NULL AND session = ifnull(?, session) ORDER BY id DESC",
        session,
    )
    return [Checkpoint(*row) for row in rows]


def first_since(db: Database, session: str, entry: int) -> int | None:
    """The oldest checkpoint of a turn that began at this entry of the log, or later."""
    return db.value(
        "SELECT min(id) FROM checkpoints"
        " WHERE session = ? AND turn LIKE '%:%' AND CAST(turn AS INTEGER) >= ?",
        session,
        entry,
    )


def prompt_of(db: Database, checkpoint: int) -> int:
    """The entry of the log that began a checkpoint's turn; 0 if that is not known."""
    sql = "SELECT CAST(turn AS INTEGER) FROM checkpoints WHERE id = ? AND turn LIKE '%:%'"
    return db.value(sql, checkpoint) or 0


def next_to_undo(db: Database, session: str | None) -> Checkpoint | None:
    """The newest checkpoint that changed something in the end."""
    for checkpoint in standing_checkpoints(db, session):
        if checkpoint.pruned or net_steps(steps_in_force(db, checkpoint.session, checkpoint.id)):
            return checkpoint
    return None


def last_restore(db: Database, session: str) -> int | None:
    return db.value("SELECT max(id) FROM restores WHERE session = ?", session)


def prune(db: Database, cap: int) -> None:
    """Drop what nothing refers to, then the oldest checkpoints. The newest always stays.

    Call it with no lock held. It leaves the job for next time if the store is in use.
    """
    if db.counter("bytes") <= cap:
        return
    with (
        suppress(Halted),
        locked(db.folder, "index", lambda: True),
        locked(db.folder, "files", lambda: True),
    ):
        with db.transaction():
            newest = db.value("SELECT ifnull(max(id), 0) FROM checkpoints")
            oldest_first = db.rows(
                "SELECT id FROM checkpoints WHERE NOT pruned AND id < ?1"
                " UNION SELECT id FROM restores WHERE id < ?1 ORDER BY id",
                newest,
            )
            # Going a little further than needed keeps the next write from pruning again.
            while _sweep(db) > cap * 0.9 and oldest_first:
                batch = len(oldest_first) // 20 + 1
                _drop(db, oldest_first[:batch])
                del oldest_first[:batch]
        db.shrink()


def _sweep(db: Database) -> int:
    db.rows(_DROP_UNUSED)
    db.set_counter("bytes", size := db.value("SELECT ifnull(sum(length(data)), 0) FROM blobs"))
    return size


def _drop(db: Database, ids: list[tuple[object, ...]]) -> None:
    """Checkpoints and restores draw their ids from one counter."""
    db.each("UPDATE checkpoints SET pruned = 1 WHERE id = ?", ids)
    db.each("DELETE FROM steps WHERE checkpoint = ?", ids)
    db.each("DELETE FROM restores WHERE id = ?", ids)
    db.each("DELETE FROM restored WHERE restore = ?", ids)
