"""One page of a file as numbered lines, however large the file is."""

import io
import os
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from ..protocol.errors import ToolError
from ..protocol.text import counted, with_lf
from ..system.encoding import MARK_BAD_UNITS
from . import notebook
from .lookalikes import missing_error
from .text import MAX_BYTES, binary_error, decode, digest, opened

MAX_LINE_CHARS = 2000
MAX_SEEK_SECONDS = 5.0
SECRET_CHARS = 2000
"""How far from a cut a secret that it would split is looked for."""
_CHUNK = 1 << 18
_OUTLINE_ROWS, _OUTLINE_COLUMNS, _FEWEST_LANDMARKS = 250, 100, 3
_TOP_LINES, _TOP_CHARS = 10, 1_000
_OUTPUT_LINES, _OUTPUT_COLUMNS = 10, 200

Mask = Callable[[str], str]


@dataclass(frozen=True)
class Page:
    """A file's lines `first` to `last`, numbered. When there are none, `last` is `first - 1`."""

    text: str
    first: int
    last: int
    total: int | None
    """The file's lines; None when the file is too large to count them."""
    digest: str | None
    """Of the whole file; None when it is too large to edit."""
    column: int = 1
    """Where in line `first` the page begins."""
    cut: dict[int, int] = field(default_factory=dict[int, int])
    """The lines whose end is not shown, each with the last column that is."""


def read_page(
    path: Path,
    name: str,
    offset: int,
    limit: int,
    max_chars: int,
    column: int = 1,
    mask: Mask = str,
    *,
    may_outline: bool = False,
) -> Page:
    """At most `limit` lines from `offset` and `column` on, in at most about `max_chars` characters.

    No cut splits what `mask` would hide. With `may_outline`, a file that does not fit is outlined.
    """
    rows = _PageBuilder(max(1, offset), max(1, column), mask)
    with opened(path, name) as stream:
        if stream is None:
            raise missing_error(path, name)
        size = os.fstat(stream.fileno()).st_size
        if size > MAX_BYTES:
            reader, passed = _HugeFile(stream, name, size), max(0, column - 2 * SECRET_CHARS)
            limit = 5 * _TOP_LINES if may_outline else limit
            rows.fill(reader.lines_from(rows.first, passed), limit, max_chars, passed)
            return rows.page(name, reader.total, None)
        data = stream.read(MAX_BYTES)
    file = decode(data)
    if file is None:
        raise binary_error(name, size)
    about = ""
    if notebook.is_notebook(path):
        try:
            file = notebook.parse(file)
            about, rows.outputs = f"\n{file.about}", file.outputs()
        except notebook.BrokenNotebookError as error:
            about = f"\n[This notebook is read as text, because {error}.]"
    lines = with_lf(file.text).removesuffix("\n").split("\n") if file.text else []
    rows.fill(iter(lines[rows.first - 1 :]), limit, max_chars)
    page = rows.page(name, len(lines), digest(data))
    if may_outline and page.last < len(lines):
        page = _outline(name, lines, digest(data), max_chars, mask)
    return replace(page, text=page.text + about)


def _outline(name: str, lines: list[str], whole: str, max_chars: int, mask: Mask) -> Page:
    """The first lines, and then those that tell where things are."""
    from .outline import landmarks

    most = min(_OUTLINE_ROWS, (max_chars - _TOP_CHARS) // (_OUTLINE_COLUMNS + 15))
    numbers, is_complete = landmarks(name, lines, most)
    scale = 1 if len(numbers) >= _FEWEST_LANDMARKS else 5
    top = _PageBuilder(1, 1, mask)
    top.fill(iter(lines), _TOP_LINES * scale, min(_TOP_CHARS * scale, max_chars // 2))
    page = top.page(name, len(lines), whole)
    if scale > 1:
        return page
    rows = [
        f"{n}\t{start_of(lines[n - 1], _OUTLINE_COLUMNS, mask)}" for n in numbers if n > page.last
    ]
    what = "Its outline follows" if is_complete else "A part of its outline follows"
    heading = f"[Too long to read at once. {what}; read what you need with offset and limit.]"
    return replace(page, text="\n".join([page.text, heading, *rows]))


def start_of(line: str, columns: int, mask: Mask) -> str:
    return line if len(line) <= columns else f"{line[: safe_cut(line, columns, mask)]}… [line cut]"


def safe_cut(line: str, at: int, mask: Mask) -> int:
    """`at`, or a place before it if a secret lies there: half of one would not be masked."""
    if not 0 < at < len(line):
        return at
    start, end = max(0, at - SECRET_CHARS), at + SECRET_CHARS
    whole = mask(line[start:end])
    places = range(at, start, -4)
    return next((n for n in places if mask(line[start:n]) + mask(line[n:end]) == whole), start)


class _PageBuilder:
    """A page as it is put together."""

    def __init__(self, first: int, column: int, mask: Mask) -> None:
        self.first, self._column, self._mask = first, column, mask
        self.outputs: Mapping[int, list[str]] = {}
        """What a notebook's cell gave, by its last line."""
        self._rows: list[str] = []
        self._cut: dict[int, int] = {}

    def fill(self, lines: Iterator[str], limit: int, max_chars: int, passed: int = 0) -> None:
        """`passed` characters are missing from the start of the first line."""
        room = max_chars - 250  # for the closing lines
        usual = max(1, min(MAX_LINE_CHARS, room - 60))
        # A line that is asked for by itself gets the whole page.
        width = max(usual, room - 60) if self._column > 1 or limit == 1 else usual
        start = self._column - 1 - passed
        for number, line in enumerate(islice(lines, limit), self.first):
            if start and start >= len(line):
                raise ToolError(f"Line {number} ends before column {self._column}.")
            start = safe_cut(line, start, self._mask)
            end = max(safe_cut(line, start + width, self._mask), start + 1)
            row = f"{number}\t{line[start:end]}"
            if end < len(line):
                row += f"… [line cut after {passed + end:,} characters]"
            row += self._output_under(number)
            room -= len(row) + 1
            if room < 0 and self._rows:
                break
            self._rows.append(row)
            if end < len(line):
                self._cut[number] = passed + end
            if number == self.first:
                self._column = passed + start + 1
            start, passed, width = 0, 0, usual

    def _output_under(self, number: int) -> str:
        if not (output := self.outputs.get(number)):
            return ""
        rows = self._mask("\n".join(output)).split("\n")  # a secret may span lines
        if (hidden := len(rows) - _OUTPUT_LINES) > 1:
            half = _OUTPUT_LINES // 2
            rows = [*rows[:half], f"[{hidden:,} lines left out]", *rows[-half:]]
        return "".join(f"\nout:\t{start_of(row, _OUTPUT_COLUMNS, str)}" for row in rows)

    def page(self, name: str, total: int | None, whole: str | None) -> Page:
        first, rows = self.first, list(self._rows)
        last = first + len(rows) - 1
        if rows and self._column > 1:
            rows.append(f"[Line {first} is shown from column {self._column}.]")
        for number, shown in islice(self._cut.items(), 1):
            others = ", and likewise for the other cut lines" if len(self._cut) > 1 else ""
            rows.append(f"[Line {number} goes on. Use offset={number} column={shown + 1}{others}.]")
        if total == 0:
            rows = [f"[{name} is empty.]"]
        elif not rows:
            rows = [f"[Offset {first} is past the end: {name} has {counted(total or 0, 'line')}.]"]
        elif total is None or last < total:
            size = "a very large file" if total is None else total
            rows.append(f"[Lines {first}-{last} of {size}. Use offset={last + 1} to read on.]")
        elif first > 1:
            rows.append(f"[Lines {first}-{last} of {total}: the end of the file.]")
        return Page("\n".join(rows), first, last, total, whole, self._column, self._cut)


class _HugeFile:
    """Reads lines through a buffer of fixed size."""

    def __init__(self, stream: BinaryIO, name: str, size: int) -> None:
        head = stream.read(_CHUNK)
        found = decode(head, whole=False)
        if found is None:
            raise binary_error(name, size)
        stream.seek(len(found.bom))
        self._text = io.TextIOWrapper(stream, found.encoding, MARK_BAD_UNITS)
        self._name = name
        self.total: int | None = None
        """Known once the end has been reached."""

    def lines_from(self, first: int, passed: int) -> Iterator[str]:
        """Without the first `passed` characters. Ends early after a very long line."""
        buffer = self._skip_to(first)
        while passed > len(buffer) and "\n" not in buffer and (more := self._text.read(_CHUNK)):
            passed, buffer = passed - len(buffer), more
        if passed and len(buffer.partition("\n")[0]) < passed:
            raise ToolError(f"Line {first} ends before that column.")
        buffer = buffer[passed:]
        number = first
        while self.total is None:
            more = self._text.read(_CHUNK)
            *lines, buffer = (buffer + more).split("\n")
            if not more:
                lines += [buffer] if buffer else []
                self.total = number + len(lines) - 1
            yield from lines
            number += len(lines)
            if len(buffer) > 8 * _CHUNK:
                yield buffer
                return

    def _skip_to(self, first: int) -> str:
        """Gives what was read beyond the start of line `first`."""
        deadline = time.monotonic() + MAX_SEEK_SECONDS
        number, inside_line = 1, False
        while number < first:
            chunk = self._text.read(_CHUNK)
            if not chunk:
                self.total = number if inside_line else number - 1
                break
            ends = chunk.count("\n") if "\n" in chunk else 0
            if number + ends >= first:
                return chunk.split("\n", first - number)[-1]
            number, inside_line = number + ends, not chunk.endswith("\n")
            if time.monotonic() > deadline:
                raise ToolError(
                    f"Line {first} is too far into {self._name} to reach quickly; reading stopped "
                    f"at line {number}. Use grep, or a shell command such as tail."
                )
        return ""
