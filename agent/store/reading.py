"""Reads only as much of a log as is needed: on from its snapshot, or back from its end."""

import os
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ..protocol.messages import Json
from . import snapshot
from .entries import Damaged, Entry, OpenCalls, branch_to, parse_entries, parse_header
from .snapshot import Mark, Snapshot

_BLOCK_BYTES = 256 * 1024


@dataclass(frozen=True)
class Reading:
    """A log that was checked to its end."""

    header: Json
    branch: list[Entry]
    """From the root to the newest entry. The first may be a `Snapshot`."""
    end: Mark
    parsed_bytes: int
    """How much no snapshot spared."""
    torn: bytes
    """A last line that was never finished."""


def read_log(path: Path) -> Reading:
    """Raises `OSError` or `SessionError`."""
    data = path.read_bytes()
    body = data.find(b"\n") + 1
    header = parse_header(data[:body], path)
    if found := snapshot.load(path.parent, data):
        with suppress(Damaged):  # reading it all tells whether it is, and at which line
            return _read_on(path, data, header, *found)
    return _read_on(path, data, header, None, Mark(body, zlib.crc32(data[:body]), 0, 0, []))


def _read_on(path: Path, data: bytes, header: Json, base: Snapshot | None, start: Mark) -> Reading:
    *lines, torn = data[start.size :].split(b"\n")
    waiting: OpenCalls = {base.id if base else None: tuple(start.open_calls)}
    entries: dict[int, Entry] = {base.id: base} if base else {}
    for entry in parse_entries(lines, path, waiting):
        if base and _needs_earlier_entries(entry, start):
            raise Damaged(path, 0)
        entries[entry.id] = entry
    head, size = next(reversed(entries), None), len(data) - len(torn)
    checksum = zlib.crc32(memoryview(data)[start.size : size], start.checksum)
    highest = max(start.highest_id, max(entries, default=0))
    end = Mark(size, checksum, head or 0, highest, list(waiting[head]))
    return Reading(header, branch_to(entries, head), end, size - start.size, torn)


def _needs_earlier_entries(entry: Entry, start: Mark) -> bool:
    """Whether only they can tell if it is sound. A parent among them fails by itself."""
    texts: Json = entry.data["texts"] if entry.kind == "shorten" else {}
    return entry.id <= start.highest_id or any(isinstance(each, list) for each in texts.values())


def lines_backwards(path: Path) -> Iterator[bytes]:
    """The lines after the header, newest first. The file is open only while a block is read."""
    end, rest = path.stat().st_size, b""
    while end:
        start = max(0, end - max(_BLOCK_BYTES, len(rest)))
        with path.open("rb") as file:
            rest, *lines = (os.pread(file.fileno(), end - start, start) + rest).split(b"\n")
        yield from reversed(lines)
        end = start
