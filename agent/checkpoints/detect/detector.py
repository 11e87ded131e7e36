"""Scans the workspace before and after a command, and records the difference as the command's.

All sessions and processes share one index. While any command is watched, each scan adds what
differed, less what Transom itself wrote, to the `drift` table: changes that nobody has claimed.
When a command ends, the drift since its last scan moves into a checkpoint, with a doubt on what
may be someone else's. Drift that no command can claim is the user's, and is dropped.

Run as a module, it takes the first snapshot: JSON in on stdin, JSON out on stdout.
"""

import json
import os
import stat
import sys
import threading
import time
import weakref
from collections.abc import Callable, Generator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from ...protocol.errors import ToolError
from ...protocol.messages import ChangedFile
from ...system.lock import try_lock
from .. import history
from ..database import Database, Halt, Halted, locked, opened
from ..diffs import changed_files
from ..history import Turn, prune
from ..reversal import overall_step
from ..tree import (
    ABSENT,
    KeyFingerprint,
    State,
    Step,
    Tree,
    net_steps,
    parents,
    without_implied_folders,
)
from .attribution import Attribution, CommandFacts, Span
from .scan import Change, Scan, indexed_state, unscanned_folders

_BEAT_SECONDS = 0.2
_GRACE_NS = 300_000_000


class WatchGone(ToolError):
    """The store was removed while a command ran."""


@dataclass(frozen=True, slots=True)
class Detected:
    """What a command changed, as relative paths; a folder's ends in a slash."""

    changed: tuple[str, ...] = ()
    uncovered: tuple[str, ...] = ()
    """Changed but not stored; also the folders of an enormous tree that are not looked at."""
    files: tuple[ChangedFile, ...] = field(default=(), compare=False)
    """`changed`, with what became of each."""


@dataclass(frozen=True, slots=True)
class CommandRun:
    """A command, or the time that it has since spent in the background."""

    facts: CommandFacts
    began: int
    user_commands: Sequence[Span]
    """When the user's own commands ran."""


class Heartbeat:
    """Shows other processes that this one lives, and when it last ran a command.

    Its `.owner` file stays locked while the store is open, and is touched while a command runs.
    """

    def __init__(self, folder: Path) -> None:
        self.token = os.urandom(8).hex()
        self._holds: dict[object, str] = {}
        self._file = folder / f"{self.token}.owner"
        self._release: weakref.finalize[[int], Heartbeat] | None = None

    def hold(self, watch: str) -> Callable[[], object]:
        """Keep a watch from being forgotten, until the result is called."""
        self._holds[key := object()] = watch
        return lambda: self._holds.pop(key, None)

    def wants(self, watch: str) -> bool:
        return watch in self._holds.copy().values()

    def beat_until(self, ended: threading.Event) -> None:
        """Call it with the `index` lock held."""
        if self._release is None or not self._file.exists():
            self.release()
            descriptor = os.open(self._file, os.O_RDWR | os.O_CREAT, 0o600)
            self._release = weakref.finalize(self, os.close, descriptor)
            try_lock(descriptor)
        os.utime(self._file)
        threading.Thread(target=_beat, args=(self._file, ended), daemon=True).start()

    def release(self) -> None:
        if self._release:
            self._release()
        self._release = None

    @property
    def active(self) -> bool:
        return self._release is not None


@dataclass(frozen=True, slots=True)
class ChangeDetector:
    """Scans the workspace, and records what changed under the command that was running."""

    db: Database
    tree: Tree
    heartbeat: Heartbeat
    halt: Halt

    def snapshot(self) -> tuple[str, ...]:
        """Store the workspace as it is, and return the folders that are past the entry limit."""
        with locked(self.db.folder, "index", self.halt) as clock:
            if self._watched():
                with locked(self.db.folder, "files", self.halt), self._scan(clock):
                    return unscanned_folders(self.db)
            # Nobody needs to know what differs, so file tools need not wait.
            with self._scan(clock):
                return unscanned_folders(self.db)

    def recover(self) -> None:
        """Record the changes of commands that were running when their Transom was killed."""
        owners = self.db.rows("SELECT DISTINCT owner FROM watches WHERE running")
        if any(_ended_at(self.db.folder, token) is not None for (token,) in owners):
            self.snapshot()

    @contextmanager
    def starting(self, watch: str, turn: Turn, command: str) -> Generator[None]:
        """Register a watch; the body runs while no other scan can."""
        with self._exclusive() as clock, self._scan(clock) as scan_seq:
            row = (
                watch,
                self.heartbeat.token,
                turn.session,
                turn.token,
                turn.label,
                command,
                scan_seq,
            )
            self.db.rows("INSERT INTO watches VALUES (?, ?, ?, ?, ?, ?, ?, 1)", *row)
            yield

    def collect(self, watch: str, turn: Turn, run: CommandRun, *, late: bool) -> Detected:
        """Record what changed since the watch's last scan. `late`: the command ended earlier."""
        ran = run.began, time.time_ns()
        with self._exclusive() as clock, self._scan(clock, collecting=True) as scan_seq:
            rows = self.db.rows("SELECT command, since, running FROM watches WHERE id = ?", watch)
            if not rows:
                raise WatchGone("The checkpoint of this command is gone, so undo will miss it.")
            command, since, running = rows[0]
            drift = [step._replace(command=command) for step, _ in self._drift(since)]
            sql = "SELECT 1 FROM watches WHERE running AND session != ? AND owner = ?"
            other_session_running = any(
                self.db.value(sql, turn.session, token) and _ended_at(self.db.folder, token) is None
                for (token,) in self.db.rows("SELECT DISTINCT owner FROM watches")
            )
            late_doubt = ""
            if late or not running:
                late_doubt = "late" if late else "background"
            attribution = Attribution(
                self.db,
                self.tree,
                run.facts,
                ran,
                late_doubt,
                run.user_commands,
                other_session_running,
                drift,
            )
            steps = self._claim(attribution, turn.session, since) if drift else []
            self._record(turn, steps)
            self.db.rows("UPDATE watches SET since = ?, running = 0 WHERE id = ?", scan_seq, watch)
        chains = net_steps([step for step in steps if not step.doubtful])
        named = without_implied_folders([chain[-1] for chain in chains.values()])
        uncovered = [step.shown for step in named if not step.covered]
        return Detected(
            tuple(step.shown for step in named if step.covered),
            tuple(dict.fromkeys([*uncovered, *unscanned_folders(self.db)])),
            changed_files(
                self.db, [overall_step(chains[step.path]) for step in named if step.covered]
            ),
        )

    def drop_unwanted(self) -> None:
        """Forget this process's watches that nobody will collect."""
        for (watch,) in self.db.rows(
            "SELECT id FROM watches WHERE owner = ?", self.heartbeat.token
        ):
            if not self.heartbeat.wants(watch):
                self.db.rows("DELETE FROM watches WHERE id = ?", watch)

    @contextmanager
    def _exclusive(self) -> Generator[int]:
        folder = self.db.folder
        with locked(folder, "index", self.halt) as clock, locked(folder, "files", self.halt):
            yield clock

    def _watched(self) -> bool:
        """Whether any watch is left, once those that nobody will collect are dropped."""
        self.drop_unwanted()
        for watch, token in self.db.rows("SELECT id, owner FROM watches WHERE NOT running"):
            if _ended_at(self.db.folder, token) is not None:
                self.db.rows("DELETE FROM watches WHERE id = ?", watch)
        return bool(self.db.value("SELECT 1 FROM watches LIMIT 1"))

    @contextmanager
    def _scan(self, clock: int, *, collecting: bool = False) -> Generator[int]:
        """Scan. The body runs in the transaction that saves the scan, and gets its number."""
        db = self.db
        record = self._watched()
        keep = collecting or bool(db.value("SELECT 1 FROM watches WHERE running"))
        # The file system's clock, which lags the system's, is the one that dates files.
        os.utime(clock)
        began = os.fstat(clock).st_mtime_ns
        scan = Scan(db, self.tree, self.halt, record=record, keep=keep)
        scan.run()
        with db.transaction():
            scan.save()
            db.set_counter("scanned_at", began)
            scan_seq = db.next_seq()
            if record:
                self._log(scan.changes, scan_seq)
            db.rows("DELETE FROM writes")
            yield scan_seq
            self._recover_ended()
            db.rows(
                "DELETE FROM drift WHERE look <= ifnull((SELECT min(since) FROM watches), look)"
            )
        _remove_ended(db.folder, {token for (token,) in db.rows("SELECT owner FROM watches")})

    def _log(self, changes: dict[str, Change], scan_seq: int) -> None:
        """Add a scan's changes to the drift, less Transom's own writes."""
        own: dict[str, list[Step]] = {}
        for row in self.db.rows("SELECT path, before, after, seq FROM writes ORDER BY seq"):
            write = history.step_from(*row)
            own.setdefault(write.path, []).append(write)
        for path in own:
            if (state := indexed_state(self.db, path)) is not None:
                changes.setdefault(path, Change(state, state))
            for folder in parents(path):
                if folder in changes and not changes[folder].after.covered:
                    del changes[folder]
        self.db.each(
            "INSERT INTO drift VALUES (?, ?, ?, ?, ?, ?, ?)",
            (
                (scan_seq, *history.columns(step), step.seq, step.detach, _changed_at(change))
                for path, change in changes.items()
                for step in _unexplained(path, change, own.get(path, []), scan_seq)
            ),
        )

    def _claim(self, attribution: Attribution, session: str, since: int) -> list[Step]:
        """What is in doubt stays in the drift, where the command that made it can claim it."""
        listed = self._listed(since)
        contested = {key for key, sessions in listed.items() if sessions - {session}}
        steps = [
            step._replace(source=doubt or "command")
            for step, doubt in zip(attribution.steps, attribution.doubts(contested), strict=True)
            if not (doubt and session in listed.get((step.path, step.seq), ()))
        ]
        sure = {(step.path, step.seq) for step in steps if not step.doubtful}
        sql = "SELECT rowid, path, seq FROM drift WHERE look > ?"
        taken = [
            (n,) for n, path, seq in self.db.rows(sql, since) if (os.fsdecode(path), seq) in sure
        ]
        self.db.each("DELETE FROM drift WHERE rowid = ?", taken)
        self.db.each(
            "DELETE FROM steps WHERE path = ? AND seq = ?",
            ((os.fsencode(path), seq) for path, seq in sure & listed.keys()),
        )
        return steps

    def _listed(self, since: int) -> dict[tuple[str, int], set[str]]:
        """By path and number, the sessions that have recorded a change since then."""
        found: dict[tuple[str, int], set[str]] = {}
        for path, seq, session in self.db.rows(
            "SELECT path, seq, session FROM steps JOIN checkpoints ON checkpoint = checkpoints.id"
            " WHERE seq > ?",
            since,
        ):
            found.setdefault((os.fsdecode(path), seq), set()).add(session)
        return found

    def _drift(self, since: int) -> list[tuple[Step, int]]:
        rows = self.db.rows(
            "SELECT path, before, after, seq, detach, changed_at FROM drift WHERE look > ?", since
        )
        return [(history.step_from(*row[:5]), row[5]) for row in rows]

    def _record(self, turn: Turn, steps: list[Step]) -> None:
        history.add_steps(self.db, turn, steps)
        # A test run that only refreshes ignored files is no reason to lose what can be redone.
        if any(step.covered and not step.doubtful for step in steps):
            history.end_redo(self.db, turn.session)

    def _recover_ended(self) -> None:
        """Record the drift of watches whose process has died, all of it in doubt."""
        watches = self.db.rows(
            "SELECT id, owner, command, since, session, turn, label FROM watches"
            " ORDER BY since DESC"
        )
        for watch, token, command, since, *rest in watches:
            if (deadline := _ended_at(self.db.folder, token)) is None:
                continue
            self.db.rows("DELETE FROM watches WHERE id = ?", watch)
            turn = Turn(*rest)
            listed = self._listed(since)
            claimed = [
                (step, changed_at)
                for step, changed_at in self._drift(since)
                if turn.session not in listed.get((step.path, step.seq), ())
            ]
            steps = [
                step._replace(
                    source="interrupted",
                    command=command,
                    after=step.after if changed_at <= deadline else _late(step.after),
                )
                for step, changed_at in claimed
            ]
            in_time = any(changed_at <= deadline for _, changed_at in claimed)
            if in_time or history.open_checkpoint(self.db, turn):
                self._record(turn, steps)


def _unexplained(path: str, change: Change, writes: list[Step], scan_seq: int) -> list[Step]:
    """The parts of a change that Transom's own writes do not account for."""
    whole = Step(path, change.before, change.after, scan_seq, change.detach)
    if writes and not (whole.covered and all(write.covered for write in writes)):
        return []
    gaps: list[Step] = []
    for write in writes:
        gaps.append(whole._replace(after=write.before, seq=write.seq - 1))
        whole = whole._replace(before=write.after)
    return [step for step in (*gaps, whole) if step.before != step.after]


def _changed_at(change: Change) -> int:
    """A removal leaves no date and counts as in time: bringing a file back loses nothing."""
    if change.after == ABSENT:
        return 0
    return change.info.st_ctime_ns if change.info else 2**63 - 1


def _late(state: State) -> State:
    if not state.covered:
        return state
    return State("late", stat.S_IFDIR if state.is_folder else 0)


def _ended_at(folder: Path, token: str) -> int | None:
    """Just after that heartbeat's process was last alive, in nanoseconds; None while it lives."""
    try:
        with open(folder / f"{token}.owner", "rb") as file:
            if not try_lock(file.fileno(), shared=True):
                return None
            return os.fstat(file.fileno()).st_mtime_ns + _GRACE_NS
    except FileNotFoundError:
        return 0


def _remove_ended(folder: Path, needed: set[str]) -> None:
    for file in folder.glob("*.owner"):
        if file.stem not in needed and _ended_at(folder, file.stem) is not None:
            file.unlink(missing_ok=True)


def _beat(file: Path, ended: threading.Event) -> None:
    while not ended.wait(_BEAT_SECONDS):
        with suppress(OSError):
            os.utime(file)


def main() -> None:
    request = json.load(sys.stdin)
    folder, fields = Path(request["folder"]), request["tree"]
    tree = Tree(**fields | {"keys": tuple(KeyFingerprint(*key) for key in fields["keys"])})
    try:
        with opened(folder) as db:
            detector = ChangeDetector(
                db, tree, Heartbeat(folder), lambda: os.getppid() != request["parent"]
            )
            uncovered = detector.snapshot()
            prune(db, tree.max_store_bytes)
        json.dump({"uncovered": uncovered}, sys.stdout)
    except ToolError as error:
        json.dump({"error": str(error)}, sys.stdout)
    except Halted:
        pass


if __name__ == "__main__":
    main()
