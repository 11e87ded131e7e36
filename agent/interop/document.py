"""A JSON file of another agent's, and remarks on the parts of it that do not carry over."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, cast

from ..formats.errors import line_at
from ..formats.reader import read_json, read_text
from ..protocol.messages import Json
from ..protocol.text import one_line

Keys = tuple[str, ...]
"""The keys, and perhaps a string value, that lead to a place in a file."""


@dataclass(frozen=True)
class Remark:
    """A part of a set-up that has no effect here, and why."""

    text: str
    place: str = ""
    is_mistake: bool = False
    """The user can mend it. Otherwise it is right, and Transom has nothing like it."""

    def __str__(self) -> str:
        return f"{self.place}: {self.text}" if self.place else self.text


class Document:
    """A JSON object that is being translated. Raises `SettingsError` if it cannot be read."""

    def __init__(self, path: Path, remarks: list[Remark]) -> None:
        self.path, self.data, self._remarks = path, read_json(path), remarks

    def mistake(self, keys: Keys, text: str) -> None:
        self._remarks.append(Remark(text, self.place(keys), is_mistake=True))

    def unsupported(self, keys: Keys, text: str) -> None:
        self._remarks.append(Remark(text, self.place(keys)))

    def mapping(self, value: Any, keys: Keys) -> Json:
        if value is not None and not isinstance(value, dict):
            self.mistake(keys, f"{quoted(keys[-1])} is ignored: it must be an object.")
        return cast(Json, value) if isinstance(value, dict) else {}

    def place(self, keys: Keys) -> str:
        at = 0
        for key in keys:
            spellings = (json.dumps(key, ensure_ascii=escaped) for escaped in (False, True))
            at = max(at, *(self._text.find(each, at) for each in spellings))
        return f"{self.path}, line {line_at(self._text, at)}"

    @cached_property
    def _text(self) -> str:
        return read_text(self.path)


def not_used(file: object, fields: Iterable[str]) -> Remark:
    return Remark(f"Not used: {', '.join(map(quoted, fields))}.", str(file))


def as_list(value: Any) -> list[Any]:
    """A single value stands for a list of one."""
    return cast(list[Any], value) if isinstance(value, list) else [] if value is None else [value]


def quoted(value: object) -> str:
    return f"`{one_line(value if isinstance(value, str) else json.dumps(value), 100)}`"
