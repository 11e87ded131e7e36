"""Lists and searches sessions. The index only mirrors the logs, and catches up when it is asked."""

import json
import math
import os
import sqlite3
import time
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import islice
from pathlib import Path
from typing import TypeVar

from pydantic_core import from_json

from ..protocol.errors import SessionError
from ..protocol.text import one_line, valid_unicode
from ..settings.workspace_state import moves, relocator, worktrees_folder
from ..system.project import linked_worktrees, main_checkout, project_root
from .fts import excerpt, expression, read_mirror, tokens
from .log import LOG_NAME
from .sessions import TITLE_LENGTH, stored_sessions, workspace_of

T = TypeVar("T")

FILE = "search/index-1.db"
"""The version is in the name, so that two releases never rebuild each other's."""
_RESULT_CHARS = 4_000
_MOST_MATCHES = 1_000
_SHIFT = 28
"""A message's id is its session's number, shifted by this, plus its place in the session."""
_LEAST_WAIT = 2
_SCHEMA = """
PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON;
CREATE TABLE IF NOT EXISTS sessions (
    number INTEGER PRIMARY KEY, id TEXT UNIQUE, workspace BLOB, name TEXT, prompt TEXT,
    messages INTEGER, offset INTEGER, size INTEGER, updated REAL
);
CREATE TABLE IF NOT EXISTS messages (id INTEGER PRIMARY KEY, kind TEXT, text TEXT);
CREATE VIRTUAL TABLE IF NOT EXISTS words
    USING fts5(tokens, content = '', tokenize = ascii, prefix = '1 2', columnsize = 0);
"""


@dataclass(frozen=True)
class Listed:
    """One row of the list of sessions."""

    id: str
    title: str
    workspace: str
    updated: float
    matches: int = 0
    excerpt: str = ""
    """From the newest message that matches."""


@dataclass(frozen=True)
class Said:
    """A past message of the user's or the agent's."""

    session: str
    workspace: str
    updated: float
    by_user: bool
    text: str


def listing(
    home: Path, query: str = "", workspace: Path | None = None, most: int | None = None
) -> list[Listed]:
    """Newest first: all sessions, or those in which one message holds every word of `query`.

    A workspace's sessions include those in the same folder of its project's worktrees, also of
    removed ones that Transom had made.
    """
    roots = (
        [main_checkout(workspace), *linked_worktrees(project_root(workspace))] if workspace else []
    )
    inner = workspace.relative_to(project_root(workspace)) if workspace else Path()
    places = {os.fsencode(each) for each in (workspace, *(at / inner for at in roots)) if each}
    shelf = os.fsencode(f"{worktrees_folder(home, roots[0])}/") if roots else b""

    @cache
    def is_listed(where: bytes) -> bool:
        if not (places and where) or where in places:
            return True
        inside = os.fsdecode(where.removeprefix(shelf).partition(b"/")[2])
        return where.startswith(shelf) and Path(inside) == inner

    def read(db: sqlite3.Connection) -> list[Listed]:
        sql = "SELECT number, id, name, prompt, workspace, updated FROM sessions WHERE offset"
        rows = db.execute(f"{sql} ORDER BY updated DESC")
        sessions = {row[0]: row[1:] for row in rows if is_listed(row[4])}
        everything = ((number, 0, "") for number in sessions)
        hits = _hits(db, query, list(sessions), most) if query.strip() else everything
        found: list[Listed] = []
        for number, count, quote in islice(hits, most):
            session, name, prompt, where, updated = sessions[number]
            title = name or prompt or "(untitled)"
            found.append(Listed(session, title, os.fsdecode(where), updated, count, quote))
        return found

    return _with_index(home, read)


def _hits(
    db: sqlite3.Connection, query: str, numbers: list[int], most: int | None
) -> Iterator[tuple[int, int, str]]:
    """Of these sessions, each that matches: its number, how often, and its newest match's line.

    The first few sessions are searched first, since they hold enough of any common word.
    """
    first = 4 * most if most else len(numbers)
    # Several times quicker than a GROUP BY, or than a row for each match.
    sql = "SELECT group_concat(rowid) FROM words(?) WHERE rowid BETWEEN ? AND ?"
    wanted = expression(query)
    for batch in filter(None, (numbers[:first], numbers[first:]) if wanted else ()):
        reach = _span(min(batch))[0], _span(max(batch))[1]
        (listed,) = db.execute(sql, (wanted, *reach)).fetchone()
        ids: list[int] = from_json(f"[{listed or ''}]")
        ids.sort()
        for number in batch:
            low, high = _span(number)
            if (start := bisect_left(ids, low)) < (end := bisect_right(ids, high)):
                newest = db.execute("SELECT text FROM messages WHERE id = ?", (ids[end - 1],))
                yield number, end - start, excerpt(newest.fetchone()[0], query)


def passages(home: Path, session: str, query: str, most: int) -> list[tuple[str, str]]:
    """The kind and a line of a session's last messages, or of the last that match."""

    def read(db: sqlite3.Connection) -> list[tuple[str, str]]:
        known = db.execute("SELECT number FROM sessions WHERE id = ?", (session,)).fetchall()
        if not known:
            return []
        span = _span(known[0][0])
        if wanted := expression(query):
            which = "id IN (SELECT rowid FROM words(?) WHERE rowid BETWEEN ? AND ?)"
        else:
            which = "id BETWEEN ? AND ? AND kind IN ('prompt', 'steer', 'reply')"
        sql = f"SELECT kind, text FROM messages WHERE {which} ORDER BY id DESC LIMIT ?"
        rows = db.execute(sql, (*filter(None, [wanted]), *span, most)).fetchall()
        return [(kind, excerpt(text, query)) for kind, text in reversed(rows)]

    return _with_index(home, read)


def said(
    home: Path,
    wanted: Mapping[str, str],
    choose: Callable[[dict[str, list[int]], int], list[int]],
    *,
    among: Callable[[str, str], bool],
    seconds: float,
) -> list[Said]:
    """What was said in the sessions that `among` takes, by id and workspace; never a tool's output.

    `wanted` names FTS5 expressions. `choose` gets the newest messages that match each, and how
    many messages there are, and says which to fetch. Catching up takes at most `seconds`.
    """

    def read(db: sqlite3.Connection) -> list[Said]:
        rows = db.execute("SELECT number, id, workspace, updated, messages FROM sessions")
        sessions = {row[0]: row[1:] for row in rows if among(row[1], os.fsdecode(row[2]))}
        if not sessions:
            return []
        sql = (
            "SELECT json_group_array(id) FROM (SELECT id FROM words(?) JOIN messages"
            " ON id = words.rowid WHERE words.rowid >> ? IN (SELECT value FROM json_each(?))"
            " AND words.rowid BETWEEN ? AND ?"
            " AND kind IN ('prompt', 'steer', 'reply') ORDER BY words.rowid DESC LIMIT ?)"
        )
        reach = _span(min(sessions))[0], _span(max(sessions))[1]
        rest = (_SHIFT, json.dumps(list(sessions)), *reach, _MOST_MATCHES)
        matches = {
            name: json.loads(db.execute(sql, (each, *rest)).fetchone()[0])
            for name, each in wanted.items()
        }
        found: list[Said] = []
        for at in choose(matches, sum(row[3] for row in sessions.values())):
            kind, text = db.execute("SELECT kind, text FROM messages WHERE id=?", (at,)).fetchone()
            session, where, updated, _ = sessions[at >> _SHIFT]
            found.append(Said(session, os.fsdecode(where), updated, kind != "reply", text))
        return found

    return _with_index(home, read, time.monotonic() + seconds)


def catch_up(home: Path) -> None:
    _with_index(home, lambda _: None)


def _with_index(home: Path, read: Callable[[sqlite3.Connection], T], until: float = math.inf) -> T:
    path = home / FILE
    try:
        seconds = max(_LEAST_WAIT, until - time.monotonic())
        return read_mirror(
            path, _SCHEMA, lambda db: _catch_up(db, home / "sessions", until), read, seconds
        )
    except (OSError, sqlite3.Error) as error:
        reason = getattr(error, "strerror", None) or error
        raise SessionError(f"The search index {path} cannot be used: {reason}.") from error


def _catch_up(db: sqlite3.Connection, folder: Path, until: float) -> None:
    """Newest first; what is not read by `until` waits for the next time."""
    _follow_moves(db, folder)
    known = {row[0]: row[1:] for row in db.execute("SELECT id, size, updated FROM sessions")}
    names = os.listdir(folder) if folder.is_dir() else []
    for name in sorted(filter(str.isprintable, names), reverse=True):
        with suppress(OSError):
            info = os.stat(f"{folder}/{name}/{LOG_NAME}")
            if known.get(name) != (info.st_size, info.st_mtime) and time.monotonic() < until:
                _index_new_lines(db, folder / name, info, until)
            known.pop(name, None)
    for name in known:
        _forget(db, name)
    if known:  # or the words of a deleted session would stay in the file
        db.execute("INSERT INTO words (words) VALUES ('optimize')")


def _follow_moves(db: sqlite3.Connection, folder: Path) -> None:
    """`user_version` counts the moves of workspaces that the index knows of."""
    count = len(moves(folder.parent))
    if db.execute("PRAGMA user_version").fetchone()[0] != count:
        found = ((os.fsencode(s.workspace or ""), s.id) for s in stored_sessions(folder.parent))
        db.executemany("UPDATE sessions SET workspace = ? WHERE id = ?", found)
        db.execute(f"PRAGMA user_version = {count}")


def _index_new_lines(
    db: sqlite3.Connection, folder: Path, info: os.stat_result, until: float
) -> None:
    size = info.st_size
    sql = "SELECT number, workspace, name, prompt, messages, offset FROM sessions WHERE id = ?"
    fresh = (None, b"", "", "", 0, 0)
    row = db.execute(sql, (folder.name,)).fetchone() or fresh
    with (folder / LOG_NAME).open("rb") as file:
        if row[5] and os.pread(file.fileno(), 1, row[5] - 1) != b"\n":  # it was edited
            _forget(db, folder.name)
            row = fresh
        number, workspace, name, prompt, count, offset = row
        if number is None:
            number = db.execute("INSERT INTO sessions (id) VALUES (?)", (folder.name,)).lastrowid
        first = _span(number or 0)[0]
        file.seek(offset)
        for line in file:
            if not line.endswith(b"\n"):
                break
            if time.monotonic() > until:
                size = offset
                break
            if not offset:
                relocated = relocator(folder.parent.parent)
                workspace = os.fsencode(workspace_of(folder, line, relocated) or "")
            offset += len(line)
            for kind, text in _searchable(line):
                if kind == "name":
                    name = one_line(text, TITLE_LENGTH)
                elif kind == "prompt" and not prompt:
                    prompt = one_line(text, TITLE_LENGTH)
                count += 1
                at = first + count
                db.execute("INSERT INTO messages VALUES (?, ?, ?)", (at, kind, text))
                db.execute("INSERT INTO words (rowid, tokens) VALUES (?, ?)", (at, tokens(text)))
    values = (number, folder.name, workspace, name, prompt, count, offset)
    sql = "REPLACE INTO sessions VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)"
    db.execute(sql, (*values, size, info.st_mtime))


def _searchable(line: bytes) -> Iterator[tuple[str, str]]:
    """Nothing for a damaged line: opening the session reports that."""
    with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
        row = json.loads(line)
        kind, data = row["kind"], row["data"]
        if kind in ("prompt", "steer", "reply", "name"):
            text = data.get("shown") or data.get("name") or data["text"]
        elif kind in ("result", "user_command"):
            text = f"{data['name']} {data['target']}\n{data['text'][:_RESULT_CHARS]}"
        else:
            return
        if text:
            yield kind, valid_unicode(text)


def _forget(db: sqlite3.Connection, session: str) -> None:
    span = _span(db.execute("SELECT number FROM sessions WHERE id = ?", (session,)).fetchone()[0])
    rows = db.execute("SELECT id, text FROM messages WHERE id BETWEEN ? AND ?", span).fetchall()
    sql = "INSERT INTO words (words, rowid, tokens) VALUES ('delete', ?, ?)"
    db.executemany(sql, ((at, tokens(text)) for at, text in rows))
    db.execute("DELETE FROM messages WHERE id BETWEEN ? AND ?", span)
    db.execute("DELETE FROM sessions WHERE id = ?", (session,))


def _span(number: int) -> tuple[int, int]:
    return number << _SHIFT, ((number + 1) << _SHIFT) - 1
