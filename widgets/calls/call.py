"""One tool call: a line, a few more while it is live, and everything once it is opened."""

import json
import re
from collections.abc import Sequence
from functools import partial
from time import monotonic
from typing import Any, Literal, cast

from rich.cells import cell_len

from ...agent.protocol.events import ToolFinished, ToolStarted
from ...agent.protocol.messages import HELD, ToolStatus
from ...agent.protocol.text import counted, one_line, overwritten
from ..lines.blocks import Block, Drawn, Part, chunks, guess_height, text_parts
from ..lines.line import Gutter, Line, Piece, Styled, line_of, wrap
from ..text_width import shortened
from .streaming import Arguments, Tail

State = Literal["streaming", "queued", "running", "waiting"] | ToolStatus

GLYPHS: dict[State, Piece] = {
    "streaming": ("◐ ", "accent"),
    "queued": ("○ ", "muted"),
    "running": ("● ", "primary"),
    "waiting": ("? ", "warning bold"),
    "ok": ("✓ ", "success"),
    "error": ("✗ ", "error"),
    "refused": ("⊘ ", "warning"),
    "interrupted": ("■ ", "warning"),
}
RAIL: Gutter = (("│ ", "faint"),)
LIVE_LINES = 4
SHORTEST_TARGET = 7
NARROW = 32
SHORT_NAMES = {
    "read_file": "read",
    "write_file": "write",
    "edit_file": "edit",
    "apply_patch": "patch",
    "ask_user": "ask",
    "list_dir": "list",
    "run_shell": "run",
}

_FILE_HEADER = re.compile(r"^(--- .*)\n(\+\+\+ .*)", re.MULTILINE)


class Call(Block):
    """One tool call in the Tools pane, from its first argument to its result."""

    what = "the output"
    spaced = False
    folds = True

    def __init__(self, name: str) -> None:
        self.name = name
        self.state: State = "streaming"
        self.target = self._arguments = ""
        self.result: ToolFinished | None = None
        self._written: Arguments | None = None
        self._output: Tail | None = None
        self._since = 0.0
        self._seconds_shown = 0

    @property
    def source(self) -> str:
        if self.result:
            return self.result.detail or self.result.text
        return "\n".join(self._output.last()) if self._output else ""

    def write(self, text: str) -> None:
        self._written = self._written or Arguments()
        self._written.add(text)
        self.rebuild()

    def start(self, event: ToolStarted) -> None:
        self.name, self.target, self._arguments = event.name, event.target, event.arguments
        self._written = None
        self.become("running")

    def print(self, text: str) -> None:
        self._output = self._output or Tail()
        self._output.add(text)
        self.rebuild()

    def finish(self, event: ToolFinished) -> None:
        self.name, self.target, self.result = event.name, event.target or self.target, event
        self._written = self._output = None
        self.become(event.status)

    def become(self, state: State) -> None:
        self.state = state
        if state == "running":
            self._since, self._seconds_shown = monotonic(), 0
        self.rebuild()

    def weight(self) -> int:
        return 1 + (guess_height(self.source) if self.opened else 0)

    def next_tick(self) -> float | None:
        return 1.01 - (monotonic() - self._since) % 1 if self.state == "running" else None

    def parts(self) -> Sequence[Part]:
        if self.state == "running" and int(monotonic() - self._since) != self._seconds_shown:
            self._seconds_shown = int(monotonic() - self._since)
            self.rebuild()
        return super().parts()

    def build(self) -> Sequence[Part]:
        if self._written:
            self._written.read()
            self.target = self._written.target
        parts: list[Part] = [Drawn(self.headline, f"{self.name} {self.target}")]
        live = self._written.body if self._written else self._output
        if self.opened:
            arguments = _argument_parts(self._arguments)
            output = self._output_parts(live)
            divider = [Drawn(lambda _: [Line(gutter=RAIL)])] if arguments and output else []
            return [*parts, *arguments, *divider, *output]
        if live and self.state in ("streaming", "running"):
            parts.append(_tail_part(live.last(LIVE_LINES)))
        return parts

    def headline(self, width: int) -> list[Line]:
        """When it is narrow, the time goes first, then the summary, before the target does."""
        name = shortened(one_line(self.title(width)), max(12, width // 2))
        target = one_line(self.target, 400)
        room = width - 2 - cell_len(name) - 1
        least = min(cell_len(target), max(SHORTEST_TARGET, room // 2 - 1))
        summary, time = self.summary(), self.time()
        notes = ["  ".join(filter(None, (summary, time))), summary, time]
        note = next((n for n in notes if n and cell_len(n) + least + 1 <= room), "")
        is_path = "/" in target and " " not in target
        target = shortened(target, room - cell_len(note) - bool(note), keep_end=is_path)
        glyph = GLYPHS[self.state]
        timed = time if note.endswith(time) else ""
        alarming = self.state in ("waiting", "error", "refused", "interrupted")
        return [
            line_of(
                (f"{name} ", "muted"),
                (target, ""),
                (" " * (room - cell_len(target) - cell_len(note)) if note else "", ""),
                (note.removesuffix(timed), glyph[1] if alarming else "muted"),
                (timed, "faint"),
                gutter=(glyph,),
            )
        ]

    def title(self, width: int) -> str:
        if self.name.startswith("mcp__") and cell_len(self.name) > width // 2:
            return self.name.split("__", 2)[-1]  # the end tells them apart
        return SHORT_NAMES.get(self.name, self.name) if width < NARROW else self.name

    def summary(self) -> str:
        if self.result and self.result.summary == HELD:
            return HELD
        if self.state in ("waiting", "refused", "interrupted"):
            return self.state
        if self._written and self._written.body.count:
            return counted(self._written.body.count, "line")
        return one_line(self.result.summary, 40) if self.result else ""

    def time(self) -> str:
        if self.state == "running":
            seconds = self._seconds_shown
            return "" if not seconds else f"{seconds}s" if seconds < 60 else duration(seconds)
        timed = self.result and self.result.seconds and self.state != "refused"
        return duration(self.result.seconds) if self.result and timed else ""

    def _output_parts(self, live: Tail | None) -> list[Part]:
        if self.result and self.result.detail and self.result.name != "run_shell":
            return diff_parts(self.result.detail, RAIL)
        shown = self.result and (self.result.detail or self.result.text)
        text = shown or ("\n".join(live.last()) if live and not self.result else "")
        if "\r" in text:
            text = "\n".join(map(overwritten, text.split("\n")))
        return text_parts(text.rstrip(), "", RAIL, RAIL) if text.strip() else []


def _tail_part(rows: list[str]) -> Part:
    """One screen line for each, so that the height stays steady while output runs past."""

    def draw(width: int) -> list[Line]:
        return [line_of((shortened(row, width - 2), "muted"), gutter=RAIL) for row in rows]

    return Drawn(draw, "\n".join(rows))


def duration(seconds: float) -> str:
    if seconds < 0.9995:
        return f"{max(1, round(seconds * 1000))}ms"
    if seconds < 59.95:
        return f"{seconds:.1f}s"
    return "{}m{:02}s".format(*divmod(round(seconds), 60))


def _argument_parts(arguments: str) -> list[Part]:
    try:
        parsed = json.loads(arguments)
    except (ValueError, RecursionError):
        parsed = None
    text = arguments
    if isinstance(parsed, dict):
        text = "\n".join(_argument_rows(cast(dict[str, Any], parsed)))
    return text_parts(text, "muted", RAIL, RAIL) if text.strip() else []


def _argument_rows(arguments: dict[str, Any], nested: bool = False) -> list[str]:
    rows: list[str] = []
    for key, value in arguments.items():
        items = cast(list[Any], value) if isinstance(value, list) and not nested else []
        if items and all(isinstance(item, dict) for item in items):
            rows.append(f"{key}:")
            for item in items:
                own = _argument_rows(item, nested=True)
                rows += (("  " if n else "- ") + row for n, row in enumerate(own))
        elif isinstance(value, str) and "\n" in value:
            rows += [f"{key}:", *(f"  {row}" for row in value.removesuffix("\n").split("\n"))]
        else:
            shown = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            rows.append(f"{key}: {shown}")
    return rows


def diff_parts(diff: str, gutter: Gutter) -> list[Part]:
    return [Drawn(partial(_diff_lines, run, gutter), run) for run in chunks(diff)]


def _diff_lines(diff: str, gutter: Gutter, width: int) -> list[Line]:
    lines: list[Line] = []
    # A removed SQL comment starts like a file's header, but has no "+++" under it.
    headers = {row for found in _FILE_HEADER.finditer(diff) for row in found.groups()}
    for row in diff.removesuffix("\n").split("\n"):
        is_note, row = row in headers or row.startswith(("@@", "\\")), row.expandtabs(4)
        role = fill = ""
        if is_note:
            role = "faint"
        elif row.startswith(("+", "-")):
            role, fill = ("success", "added") if row[0] == "+" else ("error", "removed")
        lines += wrap(Styled(row, [(0, len(row), role)]), width, gutter, fill=fill)
    return lines
