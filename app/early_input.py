"""Takes and shows keys while the app loads, so that a user can start to type at once.

It only keeps the bytes. The app reads them first, as if they had just been typed.
"""

import os
import re
import select
import signal
import sys
import termios
import threading
from collections.abc import Generator
from contextlib import contextmanager, suppress
from typing import Any

ENTER_SCREEN = "\x1b[?1049h"
_PASTE_ON, _LEAVE = "\x1b[?2004h", "\x1b[?2004l\x1b[?7h\x1b[?1049l"
_SEQUENCE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]?|O?.?)", re.DOTALL)
_SHOWN_BYTES = 4_000


class EarlyInput:
    """Holds the terminal from its creation until `hand_over`."""

    current: "EarlyInput | None" = None

    def __init__(self) -> None:
        self.modes: list[Any] = termios.tcgetattr(0)
        """As they must be left in the end."""
        self._typed = b""
        self._woken, self._wake = os.pipe()
        raw = termios.tcgetattr(0)
        raw[0] &= ~(termios.ICRNL | termios.INLCR | termios.IGNCR | termios.IXON)
        raw[3] &= ~(termios.ECHO | termios.ICANON | termios.IEXTEN | termios.ISIG)
        raw[6][termios.VMIN] = 1
        termios.tcsetattr(0, termios.TCSANOW, raw)
        self._draw(f"{ENTER_SCREEN}{_PASTE_ON}\x1b[?7l\x1b[2J")
        self._thread = threading.Thread(target=self._read, daemon=True)
        self._thread.start()

    def hand_over(self) -> bytes:
        """What was typed. The terminal stays raw, on its alternate screen."""
        EarlyInput.current = None
        os.write(self._wake, b"\0")
        self._thread.join()
        os.close(self._wake)
        os.close(self._woken)
        return self._typed

    def _read(self) -> None:
        with suppress(OSError):  # the terminal has closed
            while self._woken not in select.select([0, self._woken], [], [])[0]:
                if not (data := os.read(0, 1 << 16)):
                    return
                self._typed += data
                self._draw()

    def _draw(self, first: str = "") -> None:
        columns, rows = os.get_terminal_size(1)
        draft = _draft(self._typed[-_SHOWN_BYTES:].decode(errors="ignore"))
        draft = draft[-max(1, columns - 4 if draft.isascii() else columns // 2 - 2) :]
        status = f"\x1b[{rows};1H\x1b[2m starting\x1b[0m"
        os.write(1, f"{first}{status}\x1b[{max(1, rows - 1)};1H\x1b[2K > {draft}".encode())


@contextmanager
def taking_keys() -> Generator[None]:
    """If the app never takes the terminal over, it is put back as it was."""
    with suppress(OSError, termios.error):
        if sys.stdin and os.isatty(1) and os.tcgetpgrp(0) == os.getpgrp():
            EarlyInput.current = EarlyInput()
            signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        if early := EarlyInput.current:
            early.hand_over()
            with suppress(OSError, termios.error):
                os.write(1, _LEAVE.encode())
                termios.tcsetattr(0, termios.TCSAFLUSH, early.modes)


def _draft(keys: str) -> str:
    draft = ""
    for key in _SEQUENCE.sub("", keys):
        if key in "\x7f\b":
            draft = draft[:-1]
        elif key in "\x03\x15":
            draft = ""
        elif key == "\x17":
            draft = draft[: draft.rstrip().rfind(" ") + 1]
        elif key.isprintable() or key in "\r\n":
            draft += key if key.isprintable() else "⏎"
    return draft
