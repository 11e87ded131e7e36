"""Keeps the parsed skills of a large folder between runs, so that starting costs only `stat`s.

It only mirrors the skills' files: one that is damaged or of another version counts as empty.
"""

import dataclasses
import hashlib
import marshal
import os
import sys
import zlib
from collections.abc import Iterable
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from ...system.atomic import write_atomically
from ...system.stamps import stamp_of
from . import document
from .code import Code
from .document import Document, Problem
from .scan import Found, Root

FOLDER = "cache/skills"
VERSION = 1
_DEFAULTS = {each.name: each.default for each in dataclasses.fields(Document)} | {"broken": False}


class _Stored(Document):
    """Its body stays compressed until it is read."""

    packed: bytes
    broken = False  # pyright: ignore[reportAssignmentType]

    @cached_property
    def body(self) -> str:  # pyright: ignore[reportIncompatibleVariableOverride]
        return zlib.decompress(self.packed).decode(errors="surrogatepass")


def load(home: Path, root: Root) -> dict[str, Found]:
    """By folder. The caller checks each against the disk."""
    try:
        data, device = _path(home, root).read_bytes(), os.stat(root.path).st_dev
    except OSError:
        return {}
    start = data.find(b"\n") + 1
    if data[:start] != _header(payload := memoryview(data)[start:], device):
        return {}
    found: dict[str, Found] = {}
    for path, fields, code, identity, read, stamps, watched in marshal.loads(payload):
        if "problems" in fields:
            fields["problems"] = tuple(Problem(*each) for each in fields["problems"])
        stored = object.__new__(_Stored)
        object.__setattr__(stored, "__dict__", fields)
        tools = Code(**code) if code else None
        found[watched[0]] = Found(path, root, stored, tools, identity, read, stamps, watched)
    return found


def save(home: Path, root: Root, skills: Iterable[Found]) -> None:
    records = [_record(each) for each in skills if can_store(each)]
    with suppress(OSError):  # the next start is slower, no more
        (path := _path(home, root)).parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        payload = marshal.dumps(records)
        write_atomically(path, _header(payload, os.stat(root.path).st_dev) + payload)


def can_store(found: Found) -> bool:
    """An error is never kept, since it may have been the disk's."""
    return not (found.document.broken or (found.code and found.code.problem))


def _record(found: Found) -> tuple[Any, ...]:
    parsed = found.document
    fields: dict[str, Any] = {
        **vars(parsed),
        "description_version": parsed.description_version,
        "body_version": parsed.body_version,
        "body_tokens": parsed.body_tokens,
        "problems": tuple(tuple(vars(each).values()) for each in parsed.problems),
    }
    body = fields.pop("body", "")
    if "packed" not in fields:
        fields["packed"] = zlib.compress(body.encode(errors="surrogatepass"), 1)
    fields = {name: value for name, value in fields.items() if _DEFAULTS.get(name, ...) != value}
    code = vars(found.code) if found.code else None
    return found.path, fields, code, found.identity, found.read, found.stamps, found.watched


def _path(home: Path, root: Root) -> Path:
    return home / FOLDER / hashlib.sha256(os.fsencode(root.path)).hexdigest()[:16]


def _header(payload: bytes | memoryview, device: int) -> bytes:
    """The folders' identities hold the device's number, which a reboot may change."""
    return f"transom-skills {VERSION} {_parser()} {device} {zlib.crc32(payload)}\n".encode()


@cache
def _parser() -> int:
    """Changes with any upgrade of Transom or Python, which may read the same file otherwise."""
    return zlib.crc32(repr((sys.version, stamp_of(document.__file__))).encode())
