"""Turns a request's body into bytes, encoding each message of a conversation only once."""

import json
from pathlib import Path
from typing import Any, cast

from ...protocol.messages import Json

_HISTORY_KEYS = ("messages", "input")
# YAML reads a date as a date, hence `default`.
_JSON = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=str)


class BodyEncoder:
    """Remembers the last conversation that it encoded, as the next request mostly repeats it."""

    def __init__(self) -> None:
        self._session: Path | None = None
        self._known: list[tuple[Any, bytes]] = []

    def encode(self, body: Json, session: Path | None) -> bytes:
        """`session` is the folder of the conversation; a side request has none."""
        key = next((key for key in _HISTORY_KEYS if isinstance(body.get(key), list)), None)
        if session is None or key is None:
            return _encoded(body)
        known = self._known if session == self._session else []
        self._session, self._known = session, []
        for at, item in enumerate(cast(list[Any], body[key])):
            is_same = at < len(known) and known[at][0] == item
            self._known.append(known[at] if is_same else (item, _encoded(item)))
        history = b'"%s":[%s]' % (key.encode(), b",".join(text for _, text in self._known))
        fields = (history if name == key else _encoded({name: body[name]})[1:-1] for name in body)
        return b"{%s}" % b",".join(fields)


def _encoded(value: Any) -> bytes:
    return _JSON.encode(value).encode("utf-8", "replace")  # a schema may hold half a surrogate
