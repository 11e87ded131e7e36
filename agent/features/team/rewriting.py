"""Changes one field in a profile's text, and leaves the rest as its author wrote it."""

import json
import re
from collections.abc import Callable
from typing import Any, cast

from ...protocol.messages import Json
from .profile import split_tools

_BARE = re.compile(r"[^\W\d][\w ,./*()'-]*")
_RESERVED = ("null", "true", "false", "yes", "no", "on", "off")


def entry_for(key: str, value: Any) -> list[str]:
    if value is None or value == "":
        return []
    if isinstance(value, dict):
        pairs = cast(Json, value).items()
        lines = [f"  {_scalar(name)}: {_scalar(when or '')}".rstrip() for name, when in pairs]
        return [f"{key}:", *lines] if lines else [f"{key}: []"]
    if isinstance(value, list | tuple):
        value = ", ".join(map(str, cast(list[Any], value))) or "none"
    if key == "tools":
        value = ", ".join(split_tools(str(value)))
    return [f"{key}: {_scalar(value)}"]


def _scalar(value: object) -> str:
    text = " ".join(str(value).split())
    is_plain = not text or (_BARE.fullmatch(text) and text.lower() not in _RESERVED)
    return text if is_plain else json.dumps(text, ensure_ascii=False)


def _split(text: str) -> tuple[list[str], int, int]:
    """Its lines, and where among them the frontmatter opens and closes."""
    lines = text.split("\n")

    def first(start: int, fits: Callable[[str], object]) -> int | None:
        return next((at for at in range(start, len(lines)) if fits(lines[at])), None)

    opening = first(0, lambda line: "---" in line) or 0
    closing = first(opening + 1, lambda line: re.fullmatch(r"(-{3,}|\.{3})\s*", line))
    return lines, opening, closing or first(opening + 1, lambda line: line.strip() == "---") or 0


def with_prompt(text: str, prompt: str) -> str:
    lines, _, closing = _split(text)
    gap = [""] * (lines[closing + 1 : closing + 2] == [""] and len(lines) > closing + 2)
    return "\n".join([*lines[: closing + 1], *gap, prompt.strip()]).rstrip() + "\n"


def with_entry(text: str, key: str, entry: list[str]) -> str:
    """Put `entry` in the key's place, or at the end. Comments in and beside the old one stay."""
    lines, opening, closing = _split(text)
    own = [line for line in lines[opening + 1 : closing] if line.strip()[:1] not in ("", "#")]
    indent = own[0][: len(own[0]) - len(own[0].lstrip())] if own else ""
    begins = re.compile(rf"{indent}[\"']?{key}[\"']?\s*:", re.IGNORECASE)
    start = end = next((at for at in range(opening, closing) if begins.match(lines[at])), closing)
    for at in range(start, closing):
        rest = lines[at].removeprefix(indent)
        if at > start and re.match(r"[\"']?[\w-]+[\"']?\s*:(\s|$)", rest):
            break
        if rest.strip() and not rest.startswith("#"):
            end = at + 1
    comments = [] if key == "description" else _comments(lines[start:end])
    new = [indent + line for line in (*comments, *entry)]
    if any(map(begins.match, lines[end:closing])):  # it is repeated; the last takes the value
        kept = [indent + line for line in comments]
        return with_entry("\n".join([*lines[:start], *kept, *lines[end:]]), key, entry)
    return "\n".join([*lines[:start], *new, *lines[end:]])


def _comments(lines: list[str]) -> list[str]:
    unquoted = (re.sub(r'"(?:[^"\\]|\\.)*"|(?<!\w)\'[^\']*\'', "", line) for line in lines)
    return [found[1] for line in unquoted if (found := re.search(r"(?:^|\s)(#.*)", line))]
