"""A job's terminal, full screen. Every key but one goes to the program."""

from collections.abc import Callable, Sized
from typing import ClassVar

from rich.color import Color
from rich.style import Style
from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widgets import Static

from ....agent.features.jobs.service import JobTerminal
from ....agent.protocol.errors import ToolError
from ....agent.protocol.text import one_line, plain
from ....widgets.keys import Keys
from .base import Dialog

_SEQUENCES = {
    "up": "[A",
    "down": "[B",
    "right": "[C",
    "left": "[D",
    "home": "[H",
    "end": "[F",
    "delete": "[3~",
    "pageup": "[5~",
    "pagedown": "[6~",
    "shift+tab": "[Z",
    "escape": "",
    "f1": "OP",
    "f2": "OQ",
    "f3": "OR",
    "f4": "OS",
}
_CHARACTERS = {"enter": "\r", "tab": "\t", "backspace": "\x7f"}
_FRAME_SECONDS = 0.05


class TerminalScreen(Dialog[None]):
    """Shows what the program draws, at the size of this screen."""

    DEFAULT_CSS = """
    TerminalScreen > Static {
        width: 100%; height: 100%; background: $background; text-wrap: nowrap;
        border: round $primary; border-title-style: bold; border-subtitle-color: $text-muted;
    }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("ctrl+t", "dismiss", "Leave it running", priority=True, id="terminal.close"),
    ]

    def __init__(self, job: JobTerminal, waiting: Callable[[], Sized]) -> None:
        """`waiting` gives the approvals that wait behind this screen."""
        super().__init__()
        self._job, self._waiting, self._view = job, waiting, Static()
        self._keys = Keys(self)
        self._drawn: object = None

    def compose(self) -> ComposeResult:
        yield self._view

    def on_mount(self) -> None:
        self.set_interval(_FRAME_SECONDS, self._draw)

    def on_resize(self, event: events.Resize) -> None:
        self._job.terminal.resize(max(20, event.size.width - 2), max(4, event.size.height - 2))
        self._drawn = None
        self._draw()

    async def on_key(self, event: events.Key) -> None:
        event.stop()
        event.prevent_default()
        if self._job.running:
            await self._press(_keys_of(event))
        elif event.key in ("escape", "enter", "q"):
            self.dismiss()

    async def on_paste(self, event: events.Paste) -> None:
        event.stop()
        await self._press(event.text.replace("\r\n", "\n").replace("\n", "\r"))

    async def _press(self, keys: str) -> None:
        try:
            await self._job.terminal.press(keys)
        except ToolError as error:
            self.notify(str(error), severity="warning", markup=False)

    def _draw(self) -> None:
        job, asks = self._job, bool(self._waiting())
        if self._drawn == (now := (job.terminal.changed_at, job.title, asks)):
            return
        self._drawn, text = now, Text(no_wrap=True)
        for row in job.terminal.rows():
            for run in row:
                colours = {"color": _colour(run.colour), "bgcolor": _colour(run.background)}
                text.append(plain(run.text), Style.from_color(**colours) + _look(*run[3:]))
            text.append("\n")
        self._view.update(text)
        self._view.border_title = Content(one_line(job.title))
        way_out = f"{self._keys.label('terminal.close')} back" if job.running else "esc close"
        self._view.border_subtitle = Content(f"a question waits · {way_out}" if asks else way_out)


def _look(bold: bool, inverse: bool) -> Style:
    return Style(bold=bold, reverse=inverse)


def _colour(colour: int | str | None) -> Color | None:
    if isinstance(colour, int):
        return Color.from_ansi(colour)
    return Color.parse(colour) if colour else None


def _keys_of(event: events.Key) -> str:
    if event.key in _SEQUENCES:
        return f"\x1b{_SEQUENCES[event.key]}"
    modifier, _, letter = event.key.rpartition("+")
    if len(letter) == 1 and modifier in ("ctrl", "alt"):
        return chr(ord(letter) & 0x1F) if modifier == "ctrl" else f"\x1b{letter}"
    return _CHARACTERS.get(event.key) or event.character or ""
