"""A terminal for a command: its pty, the screen that it draws, and whether it waits for keys."""

# pyright: reportPrivateImportUsage=false
# `avt` exports its names without `__all__`.

import asyncio
import codecs
import os
import re
import termios
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import groupby, takewhile
from pathlib import Path
from typing import NamedTuple

import avt

from ..protocol.errors import ToolError

_COLUMNS, _ROWS, _SCROLLBACK = 120, 36, 2_000
_REQUEST = re.compile(r"\x1b\[(6n|0?c|\?(?:1049|1047|47)[hl])")
_CUT_REQUEST = re.compile(r"\x1b(\[\??\d{,4})?\Z")
_READ_CALLS = {"x86_64": ("0", "19"), "aarch64": ("63", "65")}.get(os.uname().machine, ())
"""The numbers of read(2) and readv(2)."""
_SLEEP_CALLS = {"x86_64": ("35", "61", "230", "247"), "aarch64": ("95", "101", "115", "260")}.get(
    os.uname().machine, ()
)
"""Those of nanosleep(2), clock_nanosleep(2), wait4(2) and waitid(2)."""
_CONTROLLING_TERMINAL = os.makedev(5, 0)
_QUIET_READING, _QUIET_RAW, _QUIET_MID_LINE = 0.1, 0.4, 2.0
_TYPING_SECONDS = 5
_LINES_TO_RECOGNISE = 50


class Run(NamedTuple):
    """Neighbouring characters that look alike. A colour is of the 256, or `#rrggbb`."""

    text: str
    colour: int | str | None
    background: int | str | None
    bold: bool
    inverse: bool


class Terminal:
    """Whoever reads `master` passes what comes to `feed`, and calls `close` in the end."""

    def __init__(self) -> None:
        self.master, self.slave = os.openpty()
        """Close `slave` once the command has it."""
        termios.tcsetwinsize(self.master, (_ROWS, _COLUMNS))
        self.is_full_screen = False
        self.changed_at = time.monotonic()
        """Of the last output or key."""
        self._device = os.fstat(self.slave).st_rdev
        self._screen = avt.Vt(_COLUMNS, _ROWS, _SCROLLBACK)
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._held, self._told = "", list[str]()
        self._dropped = 0
        """Rows that have left the scrollback since `news`."""
        self._is_open = True

    def feed(self, data: bytes) -> None:
        self.changed_at = time.monotonic()
        text, self._held = self._held + self._decoder.decode(data), ""
        if cut := _CUT_REQUEST.search(text, max(0, len(text) - 8)):
            text, self._held = text[: cut.start()], cut[0]
        done = 0
        for request in _REQUEST.finditer(text):  # the emulator only draws
            self._draw(text[done : request.end()])
            done, cursor = request.end(), self._screen.cursor
            if request[1][0] == "?":
                self.is_full_screen = request[1][-1] == "h"
                continue
            answer = f"{cursor.row + 1};{cursor.col + 1}R" if request[1] == "6n" else "?62c"
            with suppress(OSError):
                os.write(self.master, f"\x1b[{answer}".encode())
        self._draw(text[done:])

    def _draw(self, text: str) -> None:
        dropped = self._screen.feed_str(text)[1]
        self._dropped += 0 if self.is_full_screen else len(dropped)

    def close(self) -> None:
        self._is_open = False
        os.close(self.master)

    def resize(self, columns: int, rows: int) -> None:
        if self._is_open:
            self._screen.resize(columns, rows)
            termios.tcsetwinsize(self.master, (rows, columns))

    async def press(self, keys: str) -> None:
        """Arrow keys are given in their usual form, whichever the program has asked for."""
        if self._screen.cursor_key_app_mode:
            keys = re.sub(r"\x1b\[([A-DFH])", "\x1bO\\1", keys)
        data, deadline = keys.encode(errors="replace"), time.monotonic() + _TYPING_SECONDS
        while data and self._is_open:
            self.changed_at = time.monotonic()
            try:
                data = data[os.write(self.master, data) :]
            except BlockingIOError:
                if self.changed_at > deadline:
                    raise ToolError("The program does not read, so not all was typed.") from None
                await asyncio.sleep(0.01)

    async def type(self, text: str) -> None:
        """Type it, and press enter if the program only collects it as a line."""
        may_be_a_key = len(text) == 1 and not self._modes() & termios.ICANON
        await self.press(text.replace("\r\n", "\r").replace("\n", "\r"))
        if not text[-1:].isprintable() or "\x1b" in text or self.is_full_screen:
            return
        if not may_be_a_key or await self._only_echoes(text):
            await self.press("\r")

    async def _only_echoes(self, key: str) -> bool:
        """A line editor shows a character and waits. A program that wants one key acts on it."""
        row, pressed = self._screen.cursor.row, self.changed_at
        while time.monotonic() - self.changed_at < (1 if self.changed_at == pressed else 0.1):
            if time.monotonic() - pressed > 1:
                return False
            await asyncio.sleep(0.02)
        shown = self._screen.view()[row].text.rstrip()
        is_editing = self._is_open and not self._modes() & termios.ICANON
        return is_editing and self._screen.cursor.row == row and shown.endswith(key)

    async def waits_for_keys(self, *, may_guess: bool = True) -> bool:
        quiet = time.monotonic() - (changed_at := self.changed_at)
        if quiet < _QUIET_READING or not self._is_open:
            return False
        is_reading, is_busy = await asyncio.to_thread(self._look_at_processes)
        if changed_at != self.changed_at or not self._is_open:
            return False
        # One that waits in select(2) or its like shows only by the terminal's state.
        is_raw = ~self._modes() & (termios.ICANON | termios.ECHO)
        patience = _QUIET_RAW if is_raw else _QUIET_MID_LINE if self._screen.cursor.col else None
        is_likely = patience is not None and quiet >= patience and not is_busy
        return is_reading or (may_guess and is_likely)

    def news(self, mask: Callable[[str], str]) -> str:
        """What was drawn since the last call: the new lines, or the whole of a redrawn screen."""
        if self.is_full_screen:
            cursor, rows = self._screen.cursor, (row.text.rstrip() for row in self._screen.view())
            where = f"[The cursor is at row {cursor.row + 1}, column {cursor.col + 1}.]"
            return _joined(rows, mask).rstrip() + f"\n{where}" * cursor.visible
        lines = "\n".join(with_blanks := self._screen.text()).rstrip().split("\n")
        told, self._told = self._told, lines
        dropped, self._dropped = self._dropped, 0
        if dropped and not (told := _still_there(told, lines, dropped)):
            return "\n".join(["[Earlier lines have scrolled away.]", *lines])
        if lines == told:
            return ""
        same = sum(1 for _ in takewhile(bool, map(str.__eq__, told, lines)))
        if same < len(told) - 1:
            same = min(same, max(0, len(with_blanks) - self._screen.size[1]))
        return "\n".join(lines[min(same, len(lines) - 1) :])

    def rows(self) -> list[list[Run]]:
        """The screen for a person, with the cursor in inverse video."""
        cursor, rows = self._screen.cursor, list[list[Run]]()
        for y, row in enumerate(self._screen.view()):
            at = cursor.col if y == cursor.row and cursor.visible and self._is_open else -1
            cells = [_as_run(cell, x == at) for x, cell in enumerate(row.cells) if cell.width]
            alike = groupby(cells, lambda cell: cell[1:])
            rows.append([Run("".join(cell.text for cell in run), *look) for look, run in alike])
        return rows

    def _modes(self) -> int:
        return termios.tcgetattr(self.master)[3] if self._is_open else 0

    def _look_at_processes(self) -> tuple[bool, bool]:
        """Whether one reads this terminal, and whether one runs or all sleep. Only Linux tells."""
        is_reading = is_busy = False
        tasks, asleep = list(self._tasks()), 0
        for task in tasks:
            with suppress(OSError, ValueError):
                is_busy |= _status(task)[0] in "RD"
                call, descriptor, *_ = (task / "syscall").read_text().split()
                asleep += call in _SLEEP_CALLS
                if call in _READ_CALLS:
                    device = (task / "fd" / str(int(descriptor, 16))).stat().st_rdev
                    is_reading |= device in (self._device, _CONTROLLING_TERMINAL)
        return is_reading, is_busy or 0 < asleep == len(tasks)

    def _tasks(self) -> Iterator[Path]:
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError, IndexError):
                if int(_status(process)[4]) == self._device:
                    yield from (process / "task").iterdir()


def _joined(rows: Iterator[str], mask: Callable[[str], str]) -> str:
    """A secret that runs over a row's end stays in one piece, or its start would not be masked."""
    lines = [next(rows)]
    for row in rows:
        if mask(lines[-1] + row) != mask(lines[-1]) + mask(row):
            row = lines.pop() + row
        lines.append(row)
    return "\n".join(lines)


def _still_there(told: list[str], lines: list[str], dropped: int) -> list[str]:
    """`told` without what has scrolled away. A line may take several rows, and lose only some."""
    for gone in reversed(range(min(dropped + 1, len(told) - 2))):
        sample = told[gone + 1 : -1][:_LINES_TO_RECOGNISE]
        if sample == lines[1 : len(sample) + 1]:
            return [lines[0], *told[gone + 1 :]]
    return []


def _status(task: Path) -> list[str]:
    """The fields of proc_pid_stat(5) after the name."""
    return (task / "stat").read_text(errors="replace").rpartition(")")[2].split() or ["X"]


def _as_run(cell: avt.Cell, has_cursor: bool) -> Run:
    pen = cell.pen
    colours = _colour(pen.foreground), _colour(pen.background)
    return Run(cell.char, *colours, pen.bold, pen.inverse != has_cursor)


def _colour(colour: avt.Color | None) -> int | str | None:
    if isinstance(colour, avt.Color.RGB):
        return f"#{colour[0]:02x}{colour[1]:02x}{colour[2]:02x}"
    return colour[0] if isinstance(colour, avt.Color.Indexed) else None
