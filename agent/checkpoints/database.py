"""The store on disk: one SQLite file, so that a crash leaves whole transactions or none."""

import hashlib
import os
import sqlite3
import zlib
from collections.abc import Callable, Generator, Iterable
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, Literal

from ..protocol.errors import ToolError
from ..system.lock import try_lock

VERSION = 3
FILE = "checkpoints.db"
BATCH_BYTES = 8 << 20
"""How much packed content to hold in memory before storing it."""
_LOCK_SECONDS = 120
_ROOM, _ROOM_BYTES = "room", 128 << 10

# Paths are BLOBs, since a name need not be valid Unicode. States are `State.text`.
_SCHEMA = """
CREATE TABLE counters (name TEXT PRIMARY KEY, value INTEGER NOT NULL);
INSERT INTO counters VALUES ('seq', 0), ('bytes', 0), ('scanned_at', 0);
CREATE TABLE blobs (digest TEXT PRIMARY KEY, data BLOB NOT NULL);
CREATE TABLE folders (
    path BLOB PRIMARY KEY, state TEXT, rules INTEGER, signature INTEGER, size INTEGER,
    weight INTEGER, names BLOB, subfolders BLOB
) WITHOUT ROWID;
CREATE TABLE entries (
    folder BLOB, name BLOB, stamp TEXT, state TEXT, PRIMARY KEY (folder, name)
) WITHOUT ROWID;
CREATE TABLE watches (
    id TEXT PRIMARY KEY, owner TEXT, session TEXT, turn TEXT, label TEXT, command TEXT,
    since INTEGER, running INTEGER
);
CREATE TABLE drift (
    look INTEGER, path BLOB, before TEXT, after TEXT, seq INTEGER, detach INTEGER,
    changed_at INTEGER
);
CREATE TABLE writes (seq INTEGER, path BLOB, before TEXT, after TEXT);
CREATE TABLE checkpoints (
    id INTEGER PRIMARY KEY, session TEXT, turn TEXT, label TEXT, undone_by INTEGER,
    pruned INTEGER DEFAULT 0
);
CREATE INDEX checkpoints_by_session ON checkpoints (session);
CREATE TABLE steps (
    id INTEGER PRIMARY KEY AUTOINCREMENT, checkpoint INTEGER, path BLOB, before TEXT, after TEXT,
    seq INTEGER, detach INTEGER, source TEXT, command TEXT, undone_by INTEGER, origin INTEGER
);
CREATE INDEX steps_by_checkpoint ON steps (checkpoint);
CREATE TABLE restores (id INTEGER PRIMARY KEY, session TEXT, subject TEXT);
CREATE TABLE restored (
    restore INTEGER, path BLOB, before TEXT, after TEXT, PRIMARY KEY (restore, path)
)
"""

Halt = Callable[[], bool]
"""Tells work in a thread or child process that nobody waits for it any more."""


class Halted(Exception):
    """Work was given up, at a point where that does no harm."""


class Database:
    """An open connection to a workspace's checkpoint store."""

    def __init__(self, connection: sqlite3.Connection, folder: Path) -> None:
        self.folder = folder
        self._connection = connection

    def rows(self, sql: str, *values: object) -> list[Any]:
        return self._connection.execute(sql, values).fetchall()

    def value(self, sql: str, *values: object) -> Any:
        rows = self.rows(sql, *values)
        return rows[0][0] if rows else None

    def each(self, sql: str, rows: Iterable[tuple[object, ...]]) -> None:
        self._connection.executemany(sql, rows)

    @contextmanager
    def transaction(self) -> Generator[None]:
        self.rows("BEGIN IMMEDIATE")
        with self._connection:
            yield

    def counter(self, name: str) -> int:
        return self.value("SELECT value FROM counters WHERE name = ?", name)

    def set_counter(self, name: str, value: int) -> None:
        self.rows("UPDATE counters SET value = ? WHERE name = ?", value, name)

    def next_seq(self) -> int:
        """The next number in the order of events: even, to leave room for a change found later."""
        self.set_counter("seq", seq := self.counter("seq") + 2)
        return seq

    def put(self, blobs: Iterable[tuple[str, bytes]]) -> None:
        """Store `pack`ed contents by digest, within a transaction."""
        added = 0
        for digest, data in blobs:
            sql = "INSERT OR IGNORE INTO blobs VALUES (?, ?)"
            added += self._connection.execute(sql, (digest, data)).rowcount * len(data)
        if added:
            self.set_counter("bytes", self.counter("bytes") + added)

    def get(self, digest: str) -> bytes | None:
        """A content, or None if it is gone or damaged."""
        try:
            packed = self.value("SELECT data FROM blobs WHERE digest = ?", digest)
            data = zlib.decompress(packed or b"")
        except zlib.error:
            return None
        return data if hashlib.sha256(data).hexdigest() == digest else None

    def shrink(self) -> None:
        self._connection.executescript("PRAGMA incremental_vacuum")


def pack(data: bytes) -> bytes:
    return zlib.compress(data, 1)


def reserve_room(folder: Path) -> None:
    """Set disk space aside for the record of a command, which is written only after it ran."""
    room = folder / _ROOM
    if not room.exists() or room.stat().st_size < _ROOM_BYTES:
        try:
            room.write_bytes(os.urandom(_ROOM_BYTES))
        except OSError:
            release_room(folder)
            raise


def release_room(folder: Path) -> None:
    (folder / _ROOM).unlink(missing_ok=True)


@contextmanager
def opened(folder: Path) -> Generator[Database]:
    """The store, made if need be. Any failure of storage inside leaves as a ToolError."""
    with _storage_errors(folder):
        _make_private(folder)
        if not (folder / FILE).exists():
            _create(folder)
        connection = sqlite3.connect(folder / FILE, timeout=_LOCK_SECONDS, isolation_level=None)
        with closing(connection):
            db = Database(connection, folder)
            version = db.value("PRAGMA user_version")
            if version > VERSION:
                raise ToolError(
                    f"The checkpoints in {folder} have format version {version}, and this Transom "
                    f"reads up to version {VERSION}; upgrade Transom."
                )
            if version < VERSION:
                _upgrade(db)
            # Reusing the journal spares each commit the making and syncing of a new file.
            connection.executescript(
                "PRAGMA journal_mode = PERSIST; PRAGMA journal_size_limit = 1000000"
            )
            yield db


def _upgrade(db: Database) -> None:
    with db.transaction():  # another process may be first
        if not db.value("SELECT 1 FROM pragma_table_info('steps') WHERE name = 'origin'"):
            db.rows("ALTER TABLE steps ADD COLUMN origin INTEGER")
        db.rows(f"PRAGMA user_version = {VERSION}")


@contextmanager
def _storage_errors(folder: Path) -> Generator[None]:
    try:
        yield
    except (OSError, sqlite3.Error) as error:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR):
            raise ToolError(
                f"The checkpoint store is damaged ({error}); "
                f"remove {folder} to start a new one, without the earlier checkpoints."
            ) from error
        reason = getattr(error, "strerror", None) or error
        raise ToolError(f"The checkpoint store in {folder} cannot be used: {reason}.") from error


@contextmanager
def locked(
    folder: Path, name: Literal["create", "index", "files"], halt: Halt, *, shared: bool = False
) -> Generator[int]:
    """A lock among threads and processes alike, which a crash releases. Take `index` first.

    `index` is held by whoever scans or restores. `files` is shared by file tools while they
    write, and held alone by whoever must not see a write half done.
    """
    descriptor = os.open(folder / f"{name}.lock", os.O_RDWR | os.O_CREAT, 0o600)
    try:
        if not try_lock(descriptor, _LOCK_SECONDS, shared=shared, halt=halt):
            if halt():
                raise Halted
            raise ToolError(f"Another Transom keeps the checkpoints in {folder} locked.")
        yield descriptor
    finally:
        os.close(descriptor)


def _make_private(folder: Path) -> None:
    for path in (*reversed(folder.parents), folder):
        if not path.is_dir():
            path.mkdir(0o700, exist_ok=True)
    if folder.stat().st_mode & 0o077:
        folder.chmod(0o700)


def _create(folder: Path) -> None:
    """Built under another name, so that the store is never seen half made."""
    temp = folder / f"{FILE}.new"
    with locked(folder, "create", lambda: False):
        if (folder / FILE).exists():
            return
        # A journal left by a store that was removed would be played into the new one.
        for stale in (temp, folder / f"{FILE}.new-journal", folder / f"{FILE}-journal"):
            stale.unlink(missing_ok=True)
        temp.touch(0o600)
        with closing(sqlite3.connect(temp, isolation_level=None)) as connection:
            connection.executescript(
                f"PRAGMA auto_vacuum = INCREMENTAL; BEGIN; {_SCHEMA};"
                f"PRAGMA user_version = {VERSION}; COMMIT"
            )
        temp.rename(folder / FILE)
