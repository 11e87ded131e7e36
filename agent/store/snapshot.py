"""What replaying the start of a long log gave, kept beside it so that a resume can skip that part.

It only mirrors the log. One that is damaged, or is of other bytes or other code, counts as missing.
"""

import zlib
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from pydantic_core import from_json, to_json

from ..protocol.messages import Json
from ..system.atomic import write_atomically
from .entries import Entry

NAME = "snapshot"
VERSION = 1
_READERS = (
    *("store/entries.py", "store/snapshot.py", "context/replayed.py", "context/text.py"),
    *("protocol/messages.py", "protocol/text.py", "models/provider.py"),
)
"""The code that decides what a log replays to."""


@dataclass(frozen=True)
class Mark:
    """The end of a line of a log, with what it takes to read on from there."""

    size: int
    checksum: int
    """The CRC-32 of the log up to here."""
    head: int
    highest_id: int
    open_calls: list[str]


class Snapshot(Entry):
    """Stands for the branch up to the entry with its id. Its `data` is the replayed state."""


def load(folder: Path, log: bytes) -> tuple[Snapshot, Mark] | None:
    with suppress(OSError, ValueError):  # or nested more deeply than the parser goes
        header, _, body = (folder / NAME).read_bytes().partition(b"\n")
        if header == _header(body):
            stored = from_json(body)
            mark = Mark(**stored["mark"])
            if mark.size <= len(log) and zlib.crc32(memoryview(log)[: mark.size]) == mark.checksum:
                return Snapshot(mark.head, None, 0, NAME, stored["state"]), mark
    return None


def save(folder: Path, mark: Mark, state: Json) -> None:
    with suppress(OSError, ValueError):  # the next resume is slower, no more
        body = to_json({"mark": mark, "state": state})
        write_atomically(folder / NAME, b"%s\n%s" % (_header(body), body))


def _header(body: bytes) -> bytes:
    return f"transom-snapshot {VERSION} {_readers()} {zlib.crc32(body)}".encode()


@cache
def _readers() -> int:
    """Two builds may have one version number, so the code itself is compared."""
    return zlib.crc32(b"".join((Path(__file__).parents[1] / at).read_bytes() for at in _READERS))
