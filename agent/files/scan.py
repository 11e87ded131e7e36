"""The child process that searches files for `grep`. Only a kill stops a pattern that runs away.

Its input is JSON lines: a request, then lists of paths. It answers with a JSON line for each match
and each line around one, `["match", path, line, text, at, passed, is_context]`, for each file that
it left out, `["binary", path]` or `["unreadable", path]`, and for a bad pattern,
`["invalid", why]`.
"""

import io
import json
import os
import signal
import stat
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import compress, islice
from typing import BinaryIO

import regex

_CHUNK = 1 << 20
_LONGEST_LINE = 5_000_000
"""A longer one is searched in pieces that overlap."""
_OVERLAP = 1000
_SNIFF_BYTES = 8192
_TEXT_BYTES = bytes([*b"\a\b\t\n\v\f\r\x1b", *range(0x20, 0x100)])
_LOOKS_PAST_THE_LINE = r"\\[AZzG]|\(\?(?!:|i[:)])|\(\*|[*+?}]\+"
"""Anchors, lookarounds and possessives, which may fail on a whole text but match on its line."""


class _BinaryFileError(Exception):
    pass


class _Searcher:
    """Finds the lines that one pattern matches."""

    def __init__(self, source: str, ignore_case: bool) -> None:
        # To `regex`, the braces of `f"{e}"` would ask for a fuzzy match.
        source = regex.sub(r"(?s)(?:\\[pPN]\{|\\.)(*SKIP)(*FAIL)|\{(?![\d,]+\})", r"\\{", source)
        flags = regex.MULTILINE | (regex.IGNORECASE if ignore_case else 0)
        self.search = regex.compile(source, flags).search
        self._can_rule_out = not regex.search(_LOOKS_PAST_THE_LINE, source)

    def matches(self, path: str, context: int) -> Iterator[tuple[int, int, str, bool]]:
        """The lines that match, and `context` lines on each side of them, which are marked True."""
        hits = self._lines(path, every=False)
        if not context:
            yield from ((*hit, False) for hit in hits)
        elif next(hits, None):
            before: deque[tuple[int, int, str, bool]] = deque(maxlen=context)
            reported = until = 0
            for number, passed, line in self._lines(path, every=True):
                if number > reported and self.search(line):
                    yield from (each for each in before if each[0] < number)
                    yield number, passed, line, False
                    reported, until = number, number + context
                    before.clear()
                elif number > until and not passed:
                    before.append((number, 0, line, True))
                elif not passed:
                    yield number, 0, line, True

    def _lines(self, path: str, *, every: bool) -> Iterator[tuple[int, int, str]]:
        """Each one's number, how many of its characters are missing from the start, and text."""
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as stream:
            info = os.fstat(stream.fileno())
            if not stat.S_ISREG(info.st_mode):
                raise _BinaryFileError
            is_plain = info.st_size <= _CHUNK and not path.lower().endswith(".ipynb")
            if not is_plain or (text := _plain_text(stream.read())) is None:
                yield from self._lines_of_any_file(path, stream, info.st_size, every)
            elif text and (every or self._may_match(text)):
                lines = text.removesuffix("\n").split("\n")
                yield from ((n, 0, line) for n, line in self._numbered(lines, 1, every))

    def _numbered(self, lines: list[str], first: int, every: bool) -> Iterator[tuple[int, str]]:
        numbered = enumerate(lines, first)
        return numbered if every else compress(numbered, map(self.search, lines))

    def _may_match(self, text: str) -> bool:
        """One search of the whole text rules out most files far sooner than one of each line."""
        if self._can_rule_out:
            with suppress(TimeoutError):  # `[^;]*` and its like run on from line to line
                return self.search(text, timeout=0.002 + len(text) / 20e6) is not None
        return True

    def _lines_of_any_file(
        self, path: str, stream: BinaryIO, size: int, every: bool
    ) -> Iterator[tuple[int, int, str]]:
        # Imported late: most searches never come here, and each one starts this process.
        from ..system.encoding import MARK_BAD_UNITS
        from .notebook import as_cells
        from .text import MAX_BYTES, decode

        stream.seek(0)
        whole = size <= MAX_BYTES
        if (file := decode(stream.read(size if whole else _CHUNK), whole=whole)) is None:
            raise _BinaryFileError
        stream.seek(len(file.bom))
        text = io.TextIOWrapper(stream, file.encoding, MARK_BAD_UNITS)
        if whole and (cells := as_cells(path, file)) is not file:
            text, size = io.StringIO(cells.text, newline=None), len(cells.text)
        number, reported, passed, rest = 1, 0, 0, ""
        while (more := text.read(min(size + 1, _CHUNK))) or rest:
            block = rest + (more or "\n")
            *lines, rest = block.split("\n")
            ended, before = len(lines), passed
            passed = 0 if ended else passed
            if len(rest) > _LONGEST_LINE:
                lines.append(rest)
                passed, rest = passed + len(rest) - _OVERLAP, rest[-_OVERLAP:]
            if lines and (every or self._may_match(block)):
                for hit, line in self._numbered(lines, number, every):
                    if every or hit > reported:
                        reported = hit
                        yield hit, before if hit == number else 0, line
            number += ended


def _plain_text(data: bytes) -> str | None:
    """The text of a file that is clean UTF-8, as nearly all are, with LF endings."""
    if data[:_SNIFF_BYTES].translate(None, _TEXT_BYTES):
        return None
    try:
        text = data.decode().lstrip("\ufeff")
    except UnicodeDecodeError:
        return None
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def _answer(*fields: str | int) -> None:
    print(json.dumps(fields), flush=True)


def main() -> None:
    request = json.loads(sys.stdin.readline())
    signal.alarm(request["seconds"])  # in case the parent dies first
    try:
        searcher = _Searcher(request["pattern"], request["ignore_case"])
    except (regex.error, ValueError, OverflowError, RecursionError) as error:
        return _answer("invalid", str(error))
    margin: int = request["margin"]
    for path in (path for batch in sys.stdin for path in json.loads(batch)):
        try:
            lines = searcher.matches(path, request["context"])
            for number, passed, line, is_context in islice(lines, request["files_only"] or None):
                at = found.start() if (found := searcher.search(line)) else 0
                start = max(0, at - margin)
                text = line[start : at + margin]
                _answer("match", path, number, text, at - start, passed + start, is_context)
        except _BinaryFileError:
            _answer("binary", path)
        except OSError:
            _answer("unreadable", path)
    return None


if __name__ == "__main__":
    main()
