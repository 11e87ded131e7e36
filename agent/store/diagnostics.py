"""The rotating log of requests, tool calls and unexpected errors."""

import logging
import os
from collections.abc import Callable, Generator
from contextlib import contextmanager
from logging.handlers import RotatingFileHandler
from pathlib import Path

from ..protocol.errors import SettingsError, TransomError
from ..protocol.text import one_line, visible

log = logging.getLogger("transom")
log.setLevel(logging.INFO)
log.propagate = False
log.addHandler(logging.NullHandler())


class LogFile(RotatingFileHandler):
    """Writes the diagnostic log, with keys masked, for as long as it is open."""

    def __init__(self, path: Path) -> None:
        super().__init__(path, maxBytes=2_000_000, backupCount=4, encoding="utf-8")
        self.masks: list[Callable[[str], str]] = []
        """One for each runtime that writes here."""
        self.setFormatter(logging.Formatter("%(asctime)s %(process)d %(levelname)s %(message)s"))
        log.addHandler(self)

    def redact(self, text: str) -> str:
        for mask in self.masks:
            text = mask(text)
        return text

    def format(self, record: logging.LogRecord) -> str:
        return visible(self.redact(super().format(record)))

    def shouldRollover(self, record: logging.LogRecord) -> bool:
        """The base class formats, and so masks, each record a second time to measure it."""
        return self.stream is not None and self.stream.tell() >= self.maxBytes

    def handleError(self, record: logging.LogRecord) -> None:
        """A full disk must not print over the screen; the session's own log reports it."""

    def close(self) -> None:
        log.removeHandler(self)
        try:
            super().close()
        except OSError:
            self.stream = None


@contextmanager
def logging_to(home: Path, mask: Callable[[str], str]) -> Generator[None]:
    """The runtimes of one home share its file, so each line is written once and masked by all."""
    path = home / "logs" / "transom.log"
    file = next((each for each in _files() if each.baseFilename == os.path.abspath(path)), None)
    try:
        home.mkdir(parents=True, exist_ok=True, mode=0o700)
        path.parent.mkdir(exist_ok=True, mode=0o700)
        file = file or LogFile(path)
    except OSError as error:
        problem = f"Cannot write in {home} ({error.strerror})"
        raise SettingsError(f"{problem}; set TRANSOM_HOME to another folder.") from error
    file.masks.append(mask)
    try:
        yield
    finally:
        file.masks.remove(mask)
        if not file.masks:
            file.close()


def _files() -> list[LogFile]:
    return [handler for handler in log.handlers if isinstance(handler, LogFile)]


def describe(error: BaseException) -> str:
    """Any error, for the user."""
    return str(error) if isinstance(error, TransomError) else unexpected(error)


def unexpected(error: BaseException) -> str:
    """Log a bug's traceback, and return one sentence about it for the user."""
    log.error("unexpected error", exc_info=error)
    files = _files()
    summary = f"{type(error).__name__}: {error}"
    for file in files:
        summary = file.redact(summary)
    where = f" The details are in {files[-1].baseFilename}." if files else ""
    return f"Transom hit an unexpected error ({one_line(summary)}).{where}"
