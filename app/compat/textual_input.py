"""Reads the terminal's input, in place of Textual's own way."""

import codecs
import os
import select
import threading
from collections.abc import Iterable
from types import SimpleNamespace
from typing import Any, cast

from textual._ansi_sequences import ANSI_SEQUENCES_KEYS
from textual._xterm_parser import XTermParser
from textual.constants import ESCAPE_DELAY
from textual.drivers.linux_driver import LinuxDriver
from textual.message import Message

from ..early_input import ENTER_SCREEN, EarlyInput

_LATE_INPUT_SECONDS = 0.1


class _SelectableEvent(threading.Event):
    def __init__(self) -> None:
        super().__init__()
        self.descriptor, self._writing_end = os.pipe()

    def set(self) -> None:
        super().set()
        os.write(self._writing_end, b"\0")


class TerminalDriver(LinuxDriver):
    """Reads the terminal without polling while idle, and survives a byte that is not UTF-8."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)  # pyright: ignore[reportUnknownMemberType]
        self.exit_event = self._leaving = _SelectableEvent()
        self._typed_ahead, self._is_on_screen = b"", False

    def start_application_mode(self) -> None:
        if early := EarlyInput.current:
            self._typed_ahead, self._is_on_screen = early.hand_over(), True
        super().start_application_mode()
        if early:
            self.attrs_before, self._is_on_screen = early.modes, False

    def write(self, data: str) -> None:
        # Entering again would clear the draft, and lose the place of the shell's cursor.
        if not (self._is_on_screen and data == ENTER_SCREEN):
            super().write(data)

    def run_input_thread(self) -> None:
        parser, decoder = XTermParser(), codecs.getincrementaldecoder("utf-8")("replace")
        wake_up = self._leaving.descriptor
        sources, timeout = [self.fileno, wake_up], None
        ahead, self._typed_ahead = self._typed_ahead, b""
        if text := decoder.decode(ahead):
            self._send(parser.feed(text))
            timeout = ESCAPE_DELAY
        while not self._leaving.is_set():
            ready = select.select(sources, [], [], timeout)[0]
            if not ready:  # nothing followed, so a lone escape was the key
                self._send(parser.tick())
                timeout = None
            elif wake_up in ready:
                os.read(wake_up, 64)
            elif not (data := os.read(self.fileno, 1 << 16)):
                sources.remove(self.fileno)
            elif text := decoder.decode(data):
                self._send(parser.feed(text))
                timeout = ESCAPE_DELAY
        # Textual discards what is unread next. A mouse report in flight would land in the shell.
        select.select([self.fileno], [], [], _LATE_INPUT_SECONDS)

    def _send(self, messages: Iterable[Message]) -> None:
        for message in messages:
            self.process_message(message)


def add_alt_keys() -> None:
    """Textual reads alt+enter as enter, and alt+1 as the character that a Mac types for it."""
    sequences = cast(dict[str, Any], ANSI_SEQUENCES_KEYS)
    for sent, name in (("\r", "enter"), *((digit, digit) for digit in "1234567890")):
        sequences[f"\x1b{sent}"] = (SimpleNamespace(value=f"alt+{name}"),)
