"""A log's lines, and what makes one damaged. docs/internals/formats.md gives the format."""

import json
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import NoneType
from typing import cast

from pydantic_core import from_json

from ..protocol.errors import SessionError
from ..protocol.messages import (
    AssistantMessage,
    Attachment,
    ChangedFile,
    Json,
    ToolCall,
    ToolMessage,
    Usage,
)
from ..protocol.text import valid_unicode

FORMAT = "transom-session"
VERSION = 1
UNREADABLE = (ValueError, TypeError, LookupError, OverflowError, RecursionError)
OpenCalls = dict[int | None, tuple[str, ...]]
"""By an entry's id, the calls that still have no result after it."""

_Shape = dict[str, type | tuple[type, ...]]
_COST = (int, float, NoneType)
_ROW: _Shape = {"id": int, "time": (int, float), "kind": str, "data": dict}
_TEXT: _Shape = {"text": str}
_SHAPES: dict[str, _Shape] = {
    **dict.fromkeys(("system", "prompt", "steer", "note", "result", "user_command"), _TEXT),
    "reply": {"text": str, "reasoning": str, "calls": list, "usage": (dict, NoneType)},
    "side_request": {"usage": dict, "cost": _COST},
    "shorten": {"texts": dict},
    "compact": {"notes": list, "keep": list},
    "turn_end": {"status": str, "reason": str},
    "state": {"key": str, "value": object},
    "name": {"name": str},
    "rewind": {"name": str, "usage": dict, "cost": _COST, "state": dict},
}
_OBJECT = (dict, NoneType)
_RESULT: _Shape = {
    **dict.fromkeys(("call_id", "name", "status", "target", "summary", "detail"), str),
    "seconds": (int, float),
    "attachments": list,
    "shows": _OBJECT,
    "exit_code": (int, NoneType),
    "remarks": str,
    "changed": list,
    "more_changed": int,
}
_CHANGED_FILE: _Shape = {"path": str, "added": int, "removed": int, "change": str}
_USER_MESSAGE: _Shape = {"text": str, "shown": (str, NoneType), "attachments": list}
_OPTIONAL: dict[str, _Shape] = {
    **dict.fromkeys(("prompt", "steer", "notes"), _USER_MESSAGE),
    **dict.fromkeys(("result", "user_command"), _RESULT),
    "note": {"topic": str},
    "reply": {"origin": str, "replay": dict, "seconds": (int, float), "cost": _COST},
    "compact": {"native": _OBJECT},
}
_CALL: _Shape = {"id": str, "name": str, "arguments": str}


@dataclass(slots=True)
class Entry:
    """One line of a session's log."""

    id: int
    parent: int | None
    time: float
    kind: str
    data: Json

    def line(self) -> bytes:
        row = {"id": self.id, "parent": self.parent, "time": self.time, "kind": self.kind}
        text = json.dumps({**row, "data": self.data}, ensure_ascii=False, separators=(",", ":"))
        return valid_unicode(text).encode() + b"\n"


class Damaged(SessionError):
    """A session's log cannot be read past some line."""

    def __init__(self, path: Path, line: int) -> None:
        super().__init__(
            f"{path} is damaged at line {line}. `transom sessions recover {path.parent.name}` "
            "copies the good part to a new session."
        )
        self.line = line


def header_line(header: Json) -> bytes:
    return json.dumps(header, separators=(",", ":")).encode() + b"\n"


def parse_header(line: bytes, path: Path) -> Json:
    try:
        header = cast(Json, json.loads(line))
        if header["format"] != FORMAT or not isinstance(header["workspace"], str):
            raise ValueError
        newer = header["version"] > VERSION
    except (ValueError, TypeError, KeyError):
        raise Damaged(path, 1) from None
    if newer:
        raise SessionError(
            f"{path} has session format version {header['version']}, and this Transom reads up "
            f"to {VERSION}; upgrade it."
        )
    return header


def parse_entry(line: bytes, text_only: Container[str] = ()) -> Entry:
    """Raises one of `UNREADABLE`. `text_only`: the ids of the replies and results before it."""
    row = from_json(line)  # several times quicker than `json`, and resuming waits
    _check_shape(row, _ROW)
    entry = Entry(**row)
    _check_data(entry.kind, entry.data, text_only)
    return entry


def parse_entries(
    lines: list[bytes], path: Path, waiting: OpenCalls | None = None
) -> Iterator[Entry]:
    """The lines after the header, up to the first that is unreadable or cannot have happened.

    To begin further on, give `waiting` for the entry before. It is filled in for the rest.
    """
    waiting = waiting or {None: ()}
    text_only: set[str] = set()  # the ids of replies and results
    for number, line in enumerate(lines, 2):
        try:
            entry = parse_entry(line, text_only)
            if entry.id in waiting:
                raise ValueError
            if entry.kind in ("reply", "result"):
                text_only.add(str(entry.id))
            waiting[entry.id] = _open_calls(entry, waiting[entry.parent])
        except UNREADABLE:
            raise Damaged(path, number) from None
        yield entry


def branch_to(entries: Mapping[int, Entry], head: int | None) -> list[Entry]:
    branch: list[Entry] = []
    while head is not None:
        branch.append(entries[head])
        head = entries[head].parent
    return branch[::-1]


def _check_shape(data: Json, shape: _Shape) -> None:
    for key, kind in shape.items():
        if not isinstance(data[key], kind):
            raise TypeError


def _check_all(values: Iterable[object], kind: type | tuple[type, ...]) -> None:
    if not all(isinstance(value, kind) for value in values):
        raise TypeError


def _check_data(kind: str, data: Json, text_only: Container[str]) -> None:
    """All that reading the history relies on, so that the damage has a line and can be cut off."""
    _check_shape(data, _SHAPES.get(kind, {}))
    for key, expected in _OPTIONAL.get(kind, {}).items():
        if key in data and not isinstance(data[key], expected):
            raise TypeError
    if kind in ("prompt", "steer", "notes", "result"):
        for each in data.get("attachments", ()):
            Attachment(**each)
            _check_all(each.values(), str)
    if kind in ("reply", "side_request", "rewind"):
        float(data.get("cost") or 0)
        if data["usage"]:
            _ = Usage(**data["usage"]) + Usage()
    if kind == "reply":
        AssistantMessage(**data)
        for call in data["calls"]:
            ToolCall(**call)
            _check_shape(call, _CALL)
    elif kind in ("result", "user_command"):
        ToolMessage(**data)
        for each in data.get("changed", ()):
            ChangedFile(**each)
            _check_shape(each, _CHANGED_FILE)
    elif kind == "shorten":
        for key, text in data["texts"].items():
            if isinstance(text, list) and key not in text_only:
                _check_all(cast(list[object], text), str)
            elif not isinstance(text, str):
                raise TypeError
    elif kind == "compact":
        _check_all(data["notes"], str)
        _check_all(data["keep"], int)
        if data.get("native"):
            _check_shape(data["native"], {"origin": str, "items": list})


def _open_calls(entry: Entry, before: tuple[str, ...]) -> tuple[str, ...]:
    kind, data = entry.kind, entry.data
    if before and kind in ("prompt", "steer", "notes", "reply"):
        raise ValueError
    if kind == "reply":
        return tuple(call["id"] for call in data["calls"])
    if kind == "result":
        at = before.index(data["call_id"])
        return before[:at] + before[at + 1 :]
    return before
