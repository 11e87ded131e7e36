"""Line endings: a model writes LF, and a file keeps its own."""

import re

from ..protocol.approvals import split_lines
from ..protocol.text import with_lf
from .alignment import changes

ENDING = re.compile(r"\r\n|\r|\n")


def body_of(line: str) -> str:
    return line.rstrip("\r\n")


def ending_of(line: str) -> str:
    return line[len(body_of(line)) :]


def without_final_ending(text: str) -> str:
    return text.removesuffix("\n").removesuffix("\r")


def sole_ending(text: str) -> str | None:
    """The ending that all lines have, or None when they are mixed."""
    if "\r" not in text:
        return "\n"
    if "\n" not in text:
        return "\r"
    return "\r\n" if text.count("\r") == text.count("\n") == text.count("\r\n") else None


def ending_near(text: str, position: int) -> str:
    """The ending of the line at `position`, else of the line before it, else LF."""
    found = ENDING.search(text, position)
    if found is None:
        last = max(text.rfind("\n"), text.rfind("\r"), 0)
        found = ENDING.search(text, last - text.endswith("\r\n", 0, last + 1))
    return found[0] if found else "\n"


def line_start(text: str, position: int) -> int:
    start = text.rfind("\n", 0, position) + 1
    return max(start, text.rfind("\r", start, position) + 1)


def line_number(text: str, position: int) -> int:
    ends = text.count("\n", 0, position) + text.count("\r", 0, position)
    return 1 + ends - text.count("\r\n", 0, position)


def adopt_endings(before: str, content: str, fallback: str) -> str:
    """`content`, where lines from `before` keep their ending and new ones take the local one."""
    old, new = split_lines(before), split_lines(content)
    endings = [ending_of(line) or fallback for line in old] or [fallback]
    if len(set(endings)) == 1:
        return with_lf(content).replace("\n", endings[0])
    chosen: list[str] = []
    done = 0
    for start, end, new_start, new_end in changes([*map(body_of, old)], [*map(body_of, new)]):
        chosen += endings[done:start]
        chosen += (endings[max(0, min(start + n, end - 1))] for n in range(new_end - new_start))
        done = end
    chosen += endings[done:]
    lines: list[str] = []
    for line, ending in zip(new, chosen, strict=True):
        adopted = body_of(line) + (ending if ending_of(line) else "")
        # After a CR, a bare LF would fuse with it and the blank line would vanish.
        fuses = adopted == "\n" and lines and lines[-1].endswith("\r")
        lines.append("\r" if fuses else adopted)
    return "".join(lines)
