"""How often each skill was offered, opened, and followed by an undo or a refusal.

All of it is read from the sessions' logs. The file that holds the counts only mirrors them, and
catches up from where it stopped when it is asked.
"""

import json
import os
import re
import sqlite3
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from ...protocol.errors import SessionError
from ...protocol.messages import Json
from ...settings.workspace_state import project_key, relocator
from ...store.fts import read_mirror
from ...store.log import LOG_NAME
from . import index
from .disclosure import UseSkill
from .manager import OPEN

FILE = "cache/skill-usage-1.db"
"""The version is in the name, so that two releases never rebuild each other's."""
_SCHEMA = """
PRAGMA secure_delete = ON;
CREATE TABLE IF NOT EXISTS logs (path TEXT PRIMARY KEY, size INTEGER, updated REAL, tally TEXT);
"""
_KIND = re.compile(rb'"kind": ?"(\w+)"')
_READ = (b"system", b"prompt", b"note", b"state", b"result", b"turn_end", b"rewind")
_LONGEST_WAIT = 30
_Opening = tuple[str, int | None, float]
"""A skill, a turn and a time. One that was opened between turns waits for the next."""


@dataclass
class Use:
    """One skill's counts."""

    offered: int = 0
    """The sessions in which the model was told its name."""
    opened: int = 0
    """The turns in which it was opened. The next two count among these."""
    undone: int = 0
    refused: int = 0
    last_used: float | None = None


def read(home: Path, workspace: Path, local: Collection[str]) -> defaultdict[str, Use]:
    """By name. The skills in `local` count only in this project. It blocks."""
    path, project, relocated = home / FILE, project_key(home, workspace), relocator(home)

    @cache
    def is_here(where: str) -> bool:
        return project_key(home, Path(where)) == project

    def total(db: sqlite3.Connection) -> defaultdict[str, Use]:
        uses = defaultdict[str, Use](Use)
        for (stored,) in db.execute("SELECT tally FROM logs"):
            tally = _Tally(**json.loads(stored))
            foreign = () if is_here(relocated(tally.workspace, tally.created)) else local
            tally.add_to(uses, foreign)
        return uses

    try:
        path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        return read_mirror(path, _SCHEMA, lambda db: _catch_up(db, home), total, _LONGEST_WAIT)
    except (OSError, sqlite3.Error) as error:
        reason = getattr(error, "strerror", None) or error
        raise SessionError(f"{path} cannot be used: {reason}.") from error


@dataclass
class _Tally:
    """What one log tells, up to `offset`. A turn is known by its prompt's id."""

    offset: int = 0
    workspace: str = "/"
    created: float = 0
    is_copy: bool = False
    offered: dict[str, bool] = field(default_factory=dict[str, bool])
    openings: list[_Opening] = field(default_factory=list[_Opening])
    refused: list[int] = field(default_factory=list[int])
    undos: list[tuple[int, int]] = field(default_factory=list[tuple[int, int]])
    """The first and last turn of each that was not redone."""
    open: list[tuple[int, list[str]]] = field(default_factory=list[tuple[int, list[str]]])
    """The open skills from each entry on, for a rewind to go back to."""
    turn: int = 0
    in_turn: bool = False

    def add_to(self, uses: defaultdict[str, Use], skip: Collection[str]) -> None:
        for name in self.offered:
            uses[name].offered += name not in skip
        turns = {(name, turn): when for name, turn, when in self.openings if name not in skip}
        for (name, turn), when in turns.items():
            use = uses[name]
            use.opened += 1
            use.refused += turn in self.refused
            use.undone += any(first <= (turn or 0) <= last for first, last in self.undos)
            use.last_used = max(use.last_used or 0, when)

    def take(self, line: bytes) -> None:
        """A damaged line is skipped; opening the session reports it."""
        is_header, self.offset = not self.offset, self.offset + len(line)
        kind = _KIND.search(line, 0, 120)
        with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
            if is_header:
                header = json.loads(line)
                self.workspace, self.created = str(header["workspace"]), float(header["created"])
                self.is_copy = "copy_of" in header
            elif kind and kind[1] in _READ:
                self._take_entry(json.loads(line))

    def _take_entry(self, entry: Json) -> None:
        data, number, when = entry["data"], int(entry["id"]), float(entry["time"])
        was_open = self.open[-1][1] if self.open else []
        offered: list[str] = []
        opened: list[str] = []
        match entry["kind"]:
            case "prompt":
                self.turn, self.in_turn = number, True
                self.openings = [(name, turn or number, at) for name, turn, at in self.openings]
            case "turn_end":
                self.in_turn = False
            case "rewind":
                self.open = [each for each in self.open if each[0] <= (entry["parent"] or 0)]
            case "state" if data["key"] == OPEN:
                self.open.append((number, [*map(str, data["value"])]))
                opened = [name for name in self.open[-1][1] if name not in was_open]
            case "note" if "restore" in data:
                self._take_restore(data["restore"]["action"], int(data["restore"]["prompt"]))
            case "system" | "note":
                offered = index.names_told(data["text"])
            case "result" if data["status"] == "refused":
                self.refused.append(self.turn)
            case "result" if data["name"] == UseSkill.name and data["status"] == "ok":
                if data["summary"] != UseSkill.OPENED:
                    offered = index.names_listed(data["text"])
                elif data["target"] in was_open:
                    opened = [data["target"]]
            case _:
                pass
        if not (self.is_copy and when < self.created):  # a fork's past is counted in its source
            self.offered.update(dict.fromkeys(offered, True))
            self.openings += ((name, self.turn if self.in_turn else None, when) for name in opened)

    def _take_restore(self, action: str, prompt: int) -> None:
        if action == "redo":
            del self.undos[-1:]
        else:
            first = prompt or self.turn
            self.undos.append((first, first if action == "undo" else self.turn))


def _catch_up(db: sqlite3.Connection, home: Path) -> None:
    known = {row[0]: row[1:] for row in db.execute("SELECT path, size, updated FROM logs")}
    for log in _logs(home / "sessions"):
        name = ascii(log.relative_to(home).as_posix())
        with suppress(OSError):
            info = log.stat()
            if known.get(name) != (info.st_size, info.st_mtime):
                row = db.execute("SELECT tally FROM logs WHERE path = ?", (name,)).fetchone()
                tally = _read_on(log, _Tally(**json.loads(row[0])) if row else _Tally())
                values = name, info.st_size, info.st_mtime, json.dumps(vars(tally))
                db.execute("REPLACE INTO logs VALUES (?, ?, ?, ?)", values)
            known.pop(name, None)
    db.executemany("DELETE FROM logs WHERE path = ?", [(name,) for name in known])


def _logs(sessions: Path) -> Iterator[Path]:
    """Those of sub-agents too."""
    with suppress(OSError):
        for name in os.listdir(sessions):
            yield sessions / name / LOG_NAME
            yield from _logs(sessions / name / "agents")


def _read_on(log: Path, tally: _Tally) -> _Tally:
    with log.open("rb") as file:
        if tally.offset and os.pread(file.fileno(), 1, tally.offset - 1) != b"\n":  # it was edited
            tally = _Tally()
        file.seek(tally.offset)
        for line in file:
            if line.endswith(b"\n"):
                tally.take(line)
    return tally
