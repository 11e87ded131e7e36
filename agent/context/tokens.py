"""Token counts by estimate. They err on the high side, and need no tokenizer."""

import json
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

from ..models.provider import ToolSpec
from ..protocol.messages import AssistantMessage, Message, UserMessage

_CHARS_A_TOKEN = 3.6
_FRAME = 5
"""The role and separators around a message or call."""
_IMAGE, _PDF = 1_600, 6_000
_WIDE = re.compile(r"[\u2e80-\U0010ffff]+")


def estimate(text: str) -> int:
    """A CJK character or an emoji is about a token; other non-ASCII letters about half of one."""
    if text.isascii():
        return round(len(text) / _CHARS_A_TOKEN)
    return _estimate_mixed(text)


@lru_cache(maxsize=64)  # the system prompt and the tools are weighed at every step
def _estimate_mixed(text: str) -> int:
    narrow = _WIDE.sub("", text)
    accented = len(narrow) - len(narrow.encode("ascii", "ignore"))
    wide = len(text) - len(narrow)
    return round((len(narrow) - accented) / _CHARS_A_TOKEN + accented / 2 + wide * 1.1)


def size_of(message: Message) -> int:
    size = _FRAME + estimate(message.text)
    if isinstance(message, AssistantMessage):
        calls = sum(_FRAME + estimate(call.name + call.arguments) for call in message.calls)
        return size + calls + estimate(message.reasoning)
    if isinstance(message, UserMessage):
        size += sum(_FRAME + estimate(note) for note in message.notes)
    return size + sum(_PDF if each.is_pdf else _IMAGE for each in message.attachments)


class Sizes:
    """Weighs a conversation that mostly grows at its end, each message once."""

    def __init__(self) -> None:
        self._messages: list[Message] = []
        self._sizes: list[int] = []

    def of(self, messages: list[Message]) -> Sequence[int]:
        known = len(self._messages)
        if messages[:known] != self._messages:  # quick, as they are the same objects
            known = 0
        self._sizes = [*self._sizes[:known], *map(size_of, messages[known:])]
        self._messages = messages.copy()
        return self._sizes


def size_of_tools(tools: Iterable[ToolSpec]) -> int:
    return sum(
        _FRAME + estimate(tool.name + tool.description + json.dumps(tool.parameters))
        for tool in tools
    )
