"""A file's bytes as text, and changed text as bytes again, with nothing else changed."""

import hashlib
import os
import re
import stat
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from ..protocol.approvals import split_lines
from ..protocol.errors import ToolError
from ..system.encoding import Decoded, to_text, unit_size
from .alignment import Change, changes, equal_phrases

MAX_BYTES = 20_000_000
SNIFF_BYTES = 8192

_CONTROL = re.compile(r"[\x00-\x06\x0e-\x19\x1c-\x1f]")
_LONGEST_CHARACTER = 8


@dataclass(frozen=True)
class TextFile:
    """A text file as bytes and as text.

    `text` has the real line endings, no BOM, and U+FFFD for what cannot be decoded.
    """

    data: bytes
    text: str
    encoding: str
    bom: bytes

    def encode(self, new_text: str) -> bytes:
        """The file's bytes once its text is `new_text`. Unchanged text keeps its bytes."""
        new_text = new_text.lstrip("\ufeff")
        if new_text == self.text:
            return self.data
        body = _without_bom(self.data, self.bom)
        if self.text.encode(self.encoding, "replace") == body:
            return self.bom + self._encode_fresh(new_text)
        return self.bom + self._encode_reusing(body, new_text)

    def _encode_fresh(self, text: str) -> bytes:
        try:
            data = text.encode(self.encoding)
            if data.decode(self.encoding) == text:
                return data
        except UnicodeError:
            pass
        # Some codecs swap in a look-alike without a word: Shift-JIS writes ¥ as a backslash.
        lost = next((char for char in text if not _holds(self.encoding, char)), text[0])
        if "\ud800" <= lost <= "\udfff":
            raise ToolError(f"The new text holds U+{ord(lost):04X}, which is half of a character.")
        raise ToolError(
            f"The file is encoded as {self.encoding}, which cannot hold {lost!r} "
            f"(U+{ord(lost):04X}). Use another character or an escape sequence."
        )

    def _encode_reusing(self, body: bytes, new_text: str) -> bytes:
        """For a file that does not survive decoding and encoding: copy what did not change."""
        old, new = split_lines(self.text), split_lines(new_text)
        raw = self._raw_lines(body, old)
        raw_by_text = dict(zip(old, raw, strict=True))
        out: list[bytes] = []
        done = 0
        for start, end, new_start, new_end in _small_changes(old, new):
            out += raw[done:start]
            done = end
            before, lines = "".join(old[start:end]), new[new_start:new_end]
            kept = self._kept_bytes(b"".join(raw[start:end]), before, "".join(lines))
            position = 0
            for line in lines:
                if line in raw_by_text:  # it only moved
                    out.append(raw_by_text[line])
                elif kept:
                    characters = enumerate(line, position)
                    out += (kept[n] if n in kept else self._encode_fresh(c) for n, c in characters)
                else:
                    out.append(self._encode_fresh(line))
                position += len(line)
        return b"".join(out + raw[done:])

    def _kept_bytes(self, data: bytes, before: str, after: str) -> dict[int, bytes]:
        """The old bytes of the characters that `after` shares with `before`, where it matters."""
        if before.encode(self.encoding, "replace") == data:
            return {}
        pieces = self._raw_characters(data, before)
        runs = equal_phrases(before, after)
        return {j + n: pieces[i + n] for i, j, size in runs for n in range(size)}

    def _raw_lines(self, body: bytes, lines: list[str]) -> list[bytes]:
        if unit_size(self.encoding) == 1:
            return body.splitlines(keepends=True)
        raw: list[bytes] = []
        position = 0
        for line in lines:
            size = len(line.encode(self.encoding))
            raw.append(body[position : position + size])
            position += size
        return raw

    def _raw_characters(self, data: bytes, text: str) -> list[bytes]:
        """The bytes that each character of `text` was decoded from."""
        pieces: list[bytes] = []
        position = 0
        while len(pieces) < len(text):
            size, characters = unit_size(self.encoding), 1
            for tried in range(size, _LONGEST_CHARACTER + 1, size):
                with suppress(UnicodeError):
                    decoded = data[position : position + tried].decode(self.encoding)
                    if decoded and text.startswith(decoded, len(pieces)):
                        size, characters = tried, len(decoded)
                        break
            pieces += [data[position : position + size]] + [b""] * (characters - 1)
            position += size
        return pieces


class BinaryFile(TextFile):
    """Bytes with no text, which can only be moved or deleted."""


EMPTY = TextFile(b"", "", "utf-8", b"")


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def decode(data: bytes, *, whole: bool = True) -> TextFile | None:
    """The text in a file's bytes, or in its first ones. None when they are binary."""
    head = to_text(data[:SNIFF_BYTES], whole=whole and len(data) <= SNIFF_BYTES, errors="replace")
    if _is_binary(head):
        return None
    return TextFile(data, *to_text(data, whole=whole))


def _is_binary(head: Decoded) -> bool:
    share = 3 if head.encoding.startswith("utf") and "\ufffd" not in head.text else 25
    return "\0" in head.text or len(_CONTROL.findall(head.text)) > 1 + len(head.text) // share


def load(path: Path, name: str, *, binary: bool = False) -> TextFile | None:
    """A whole file, or None when there is none. It must be text, unless it may be `binary`."""
    with opened(path, name) as stream:
        if stream is None:
            return None
        size = os.fstat(stream.fileno()).st_size
        if size > MAX_BYTES or len(data := stream.read(MAX_BYTES + 1)) > MAX_BYTES:
            raise ToolError(
                f"{name} is too large to change with the file tools ({size:,} bytes; the limit "
                f"is {MAX_BYTES:,}). Use a shell command."
            )
    file = decode(data)
    if file is None and not binary:
        raise binary_error(name, len(data))
    return file or BinaryFile(data, "", EMPTY.encoding, EMPTY.bom)


@contextmanager
def opened(path: Path, name: str) -> Generator[BinaryIO | None]:
    """A regular file open for reading, or None when it is missing. Never blocks."""
    try:
        try:
            require_regular(path.stat(), name)
            descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        except (FileNotFoundError, NotADirectoryError):
            descriptor = None
        except ValueError:
            raise ToolError(f"{name!r} is not a valid path.") from None
        if descriptor is None:
            yield None
        else:
            with open(descriptor, "rb") as stream:
                yield stream
    except OSError as error:
        raise ToolError(f"Cannot read {name}: {error.strerror}.") from error


def require_regular(info: os.stat_result, name: str) -> None:
    kinds = {stat.S_IFDIR: "directory", stat.S_IFIFO: "named pipe (FIFO)", stat.S_IFSOCK: "socket"}
    if not stat.S_ISREG(info.st_mode):
        kind = kinds.get(stat.S_IFMT(info.st_mode), "device")
        raise ToolError(f"{name} is a {kind}, not a regular file.")


def binary_error(name: str, size: int) -> ToolError:
    return ToolError(f"{name} is a binary file ({size:,} bytes); the file tools handle only text.")


def _small_changes(old: list[str], new: list[str]) -> Iterator[Change]:
    """A long stretch rewritten line for line is given by line: characters are slow to align."""
    for change in changes(old, new):
        i, end, j, new_end = change
        if end - i == new_end - j > 20:
            yield from (Change(i + n, i + n + 1, j + n, j + n + 1) for n in range(end - i))
        else:
            yield change


def _without_bom(data: bytes, bom: bytes) -> bytes:
    start = 0
    while bom and data.startswith(bom, start):
        start += len(bom)
    return data[start:]


def _holds(encoding: str, char: str) -> bool:
    return char.encode(encoding, "ignore").decode(encoding, "ignore") == char
