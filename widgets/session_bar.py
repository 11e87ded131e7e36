"""The line of tabs above the panes, while several sessions are open."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from rich.segment import Segment
from rich.style import Style
from textual import events
from textual.message import Message

from .canvas import Canvas, Line, chosen, spread, width_of
from .palette import Palette
from .text_width import shortened

State = Literal["idle", "working", "waiting for you", "done", "failed", "stopped"]

MARKS: dict[State, tuple[str, str]] = {
    "idle": ("○", "muted"),
    "working": ("●", "accent"),
    "waiting for you": ("◆", "warning"),
    "done": ("✓", "success"),
    "failed": ("✗", "error"),
    "stopped": ("■", "muted"),
}
"""Each state's glyph and colour."""
_BOLD = Style(bold=True)


class Tab(NamedTuple):
    """One session. Its label begins with its number."""

    label: str
    state: State
    is_shown: bool


class SessionBar(Canvas):
    """Names each session and its state. A click asks for one."""

    DEFAULT_CSS = "SessionBar { height: 1; display: none; background: $surface; }"

    @dataclass
    class Chosen(Message):
        """The user clicked a tab."""

        index: int

    def __init__(self) -> None:
        super().__init__()
        self._tabs: list[Tab] = []
        self._hint = ""
        self._ends: list[int] = []

    def show(self, tabs: list[Tab], hint: str) -> None:
        if (tabs, hint) != (self._tabs, self._hint):
            if (len(tabs) > 1) != (len(self._tabs) > 1):
                self.display = len(tabs) > 1
            self._tabs, self._hint = tabs, hint
            self.redraw()

    def draw(self, width: int, height: int, palette: Palette) -> list[Line]:
        tabs: list[Line] = []
        for room in (27, 16, 10, 0):  # a name gives way, and never a state
            tabs = [_tab(tab, room, palette) for tab in self._tabs]
            if sum(map(width_of, tabs)) <= width:
                break
        self._ends = [sum(map(width_of, tabs[: at + 1])) for at in range(len(tabs))]
        line, hint = [piece for tab in tabs for piece in tab], [Segment(self._hint, palette.muted)]
        return [spread(line, hint if width_of([*line, *hint]) < width else [], width)]

    def on_click(self, event: events.Click) -> None:
        if (index := sum(end <= event.x for end in self._ends)) < len(self._ends):
            self.post_message(self.Chosen(index))


def _tab(tab: Tab, room: int, palette: Palette) -> Line:
    glyph, colour = MARKS[tab.state]
    waits = tab.state == "waiting for you"
    room = max(room, 16) if tab.is_shown else room
    label = shortened(tab.label, room) if room else tab.label.partition(" ")[0]
    ink = palette.warning + _BOLD if waits else _BOLD if tab.is_shown else palette.muted
    line = [Segment(f" {glyph} ", getattr(palette, colour)), Segment(f"{label} ", ink)]
    return chosen(line, palette.cursor) if tab.is_shown else line
