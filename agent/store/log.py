"""A session's log: one versioned, append-only JSONL tree, locked by its one writer."""

import json
import os
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from ..protocol.errors import SessionError
from ..protocol.messages import Json
from ..protocol.text import moment
from ..system.lock import try_lock
from . import snapshot
from .entries import (
    FORMAT,
    UNREADABLE,
    VERSION,
    Entry,
    branch_to,
    header_line,
    parse_entries,
    parse_entry,
    parse_header,
)
from .reading import lines_backwards, read_log

LOG_NAME = "log.jsonl"
WORKSPACE_NAME = "workspace"
"""A second copy of the header's workspace, by which a damaged session is still found."""
UNATTENDED_NAME = "unattended"
"""A file that marks a session which no person has had open."""
SNAPSHOT_BYTES = 400_000
"""A snapshot is taken once a resume would parse this much, which is about 20 ms."""
_LOCK_SECONDS = 0.04
"""Enough to wait out `held`, which takes the lock for an instant."""
_HOLDER, _REQUEST = "holder", "yield"


class SessionLog:
    """Appends a session's entries to its file, and reads them back.

    Nothing is written, not even the folder, until the first entry.
    """

    def __init__(self, folder: Path, header: Json, *, attended: bool = True) -> None:
        self.folder = folder
        self.header = header
        self.set_aside: Path | None = None
        """Where a torn last line went when the log was opened."""
        self._attended = attended
        self._descriptor: int | None = None
        self._head: int | None = None
        self._next_id = 1
        self._failure = ""
        self._opened_at: snapshot.Mark | None = None
        self._past_snapshot = 0
        """The bytes that a resume would have to parse."""

    @classmethod
    def create(cls, home: Path, workspace: Path, *, attended: bool = True) -> "SessionLog":
        name = time.strftime("%Y%m%d-%H%M%S-") + secrets.token_hex(3)
        header = {"format": FORMAT, "version": VERSION, "id": name, "workspace": str(workspace)}
        created = {"created": round(time.time(), 3)}
        return cls(home / "sessions" / name, header | created, attended=attended)

    @classmethod
    def open(cls, folder: Path, *, attended: bool = True) -> tuple["SessionLog", list[Entry]]:
        """Lock a stored session; also gives the entries from its root to its newest.

        In a long session the first of them is a `Snapshot`, which stands for most.
        """
        log = cls(folder, {}, attended=attended)
        try:
            return log, log._load()
        except OSError as error:
            log.close()
            raise SessionError(f"Cannot open {log.path}: {error.strerror}.") from error
        except SessionError:
            log.close()
            raise

    @property
    def id(self) -> str:
        return self.folder.name

    @property
    def path(self) -> Path:
        return self.folder / LOG_NAME

    @property
    def head(self) -> int:
        """The id of the branch's last entry."""
        return self._head or 0

    @property
    def stored(self) -> bool:
        return self._head is not None

    def append(self, kind: str, data: Json) -> Entry:
        """The entry survives a killed process once this returns, and a power cut after `sync`."""
        return self.append_to(self._head, kind, data)

    def append_to(self, parent: int | None, kind: str, data: Json) -> Entry:
        """With an earlier entry as its parent, or none, the entry begins a branch."""
        if self._failure:
            raise SessionError(self._failure)
        entry = Entry(self._next_id, parent, round(time.time(), 3), kind, data)
        line = entry.line()
        # A branch may begin before the snapshot, which is then of no use.
        self._past_snapshot += len(line) if parent == self._head else SNAPSHOT_BYTES
        try:
            if self._descriptor is None:
                self.make_folder()
                self._descriptor = self._lock(os.O_CREAT | os.O_EXCL)
                line = header_line(self.header) + line
                if not self._attended:
                    (self.folder / UNATTENDED_NAME).touch()
            while line:
                line = line[os.write(self._descriptor, line) :]
        except OSError as error:
            raise self._fail(error) from error
        self._head, self._next_id = entry.id, entry.id + 1
        return entry

    def make_folder(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        (self.folder / WORKSPACE_NAME).write_bytes(os.fsencode(self.header["workspace"]))

    def sync(self) -> None:
        if self._descriptor is not None and not self._failure:
            try:
                os.fsync(self._descriptor)
            except OSError as error:
                raise self._fail(error) from error

    def close(self) -> None:
        self._failure = self._failure or "This session is closed."
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None

    def entries(self) -> dict[int, Entry]:
        """The entries of every branch, oldest first, read from disk."""
        try:
            return self._parse(self.path.read_bytes()) if self.stored else {}
        except OSError as error:
            raise SessionError(f"Cannot read {self.path}: {error.strerror}.") from error

    def branch(self, head: int | None = None) -> list[Entry]:
        """The entries from the root to `head`, or to the newest, read from disk."""
        head = head or self._head
        return branch_to(self.entries(), head)

    def branch_backwards(self) -> Iterator[Entry]:
        """From the newest entry to the root. Each is read from disk when it is asked for."""
        wanted = self._head
        with suppress(OSError, *UNREADABLE):
            lines = islice(lines_backwards(self.path), 1, None)  # the first is empty, or torn
            while wanted is not None and (line := next(lines, None)):
                if (entry := parse_entry(line)).id == wanted:
                    wanted = entry.parent
                    yield entry
        if wanted is not None:  # the file has changed under us, and this says how
            yield from reversed(self.branch(wanted))

    def snapshot_as_opened(self, state: Callable[[], Json]) -> None:
        """If opening was slow, keep the state that the entries from `open` replay to."""
        if self._opened_at and self._past_snapshot >= SNAPSHOT_BYTES:
            snapshot.save(self.folder, self._opened_at, state())
            self._past_snapshot = 0
        self._opened_at = None

    def renew_snapshot(self, replay: Callable[[list[Entry]], Json]) -> None:
        """If much is new, replay it from disk as a resume would, and keep the state. It blocks."""
        if self._past_snapshot >= SNAPSHOT_BYTES and not self._failure:
            self._past_snapshot = 0
            with suppress(OSError, SessionError):  # the next resume reports it
                reading = read_log(self.path)
                snapshot.save(self.folder, reading.end, replay(reading.branch))

    def _fail(self, error: OSError) -> SessionError:
        # Half a line may be on disk; writing after it would bury the damage mid-file.
        self._failure = (
            f"Cannot save to {self.path} ({error.strerror}), so this session takes nothing more. "
            "Fix that, then start Transom again with -c."
        )
        return SessionError(self._failure)

    def _lock(self, flags: int = 0) -> int:
        descriptor = os.open(self.path, os.O_WRONLY | os.O_APPEND | flags, 0o600)
        try:
            lock(descriptor, self.folder, attended=self._attended)
        except BaseException:
            os.close(descriptor)
            raise
        return descriptor

    def _load(self) -> list[Entry]:
        self._descriptor = self._lock()
        reading = read_log(self.path)
        if self._attended:
            (self.folder / UNATTENDED_NAME).unlink(missing_ok=True)
        if reading.torn:
            self.set_aside = self.folder / f"torn-{time.time_ns()}.txt"
            self.set_aside.write_bytes(reading.torn)
            os.ftruncate(self._descriptor, reading.end.size)
        self.header, self._next_id = reading.header, reading.end.highest_id + 1
        self._head = reading.branch[-1].id if reading.branch else None
        self._opened_at, self._past_snapshot = reading.end, reading.parsed_bytes
        return reading.branch

    def _parse(self, data: bytes) -> dict[int, Entry]:
        lines = data.split(b"\n")[:-1]
        self.header = parse_header(lines[0] if lines else b"", self.path)
        return {entry.id: entry for entry in parse_entries(lines[1:], self.path)}


class Held(SessionError):
    """The session is open in another process."""

    def __init__(self, folder: Path) -> None:
        self.who, self.yields = "another process", False
        with suppress(OSError, ValueError, LookupError, TypeError, OverflowError):
            holder = json.loads((folder / _HOLDER).read_bytes())
            since = moment(holder["since"])
            kind = "interactive" if holder["attended"] else "headless"
            self.who = f"process {holder['process']:d} ({kind}, since {since})"
            self.yields = not holder["attended"]
        self.fact = f"Session {folder.name} is open in {self.who}"
        super().__init__(f"{self.fact}; close it there, or add --fork to go on in a copy.")


def lock(descriptor: int, folder: Path, *, attended: bool) -> None:
    """The OS releases it when the descriptor closes, also in a crash."""
    if not try_lock(descriptor, _LOCK_SECONDS):
        raise Held(folder)
    withdraw_request(folder)
    holder = {"process": os.getpid(), "attended": attended, "since": round(time.time())}
    (folder / _HOLDER).write_text(json.dumps(holder))


def held(log: Path) -> Held | None:
    """Who has this log open, if anyone does."""
    with suppress(OSError), log.open("rb") as file:
        if not try_lock(file.fileno(), shared=True):
            return Held(log.parent)
    return None


def ask_to_yield(folder: Path) -> None:
    """Ask the headless process that has this session open to close it."""
    with suppress(OSError):  # the wait then ends in `Held`
        (folder / _REQUEST).touch()


def withdraw_request(folder: Path) -> None:
    with suppress(OSError):
        (folder / _REQUEST).unlink()


def is_asked_to_yield(folder: Path) -> bool:
    return os.path.exists(folder / _REQUEST)
