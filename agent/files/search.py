"""What the grep tool answers.

This process chooses the files, so no secret is ever opened, while `scan` searches them.
"""

import asyncio
import json
import math
import os
import stat
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from subprocess import PIPE
from typing import NamedTuple

from ..protocol.errors import ToolError
from ..protocol.text import one_line, valid_unicode
from ..system import processes
from .listing import Reason, Skipped, matching_files, report, shown_path, status_of
from .page import SECRET_CHARS, Mask, safe_cut
from .text import SNIFF_BYTES, binary_error, decode, opened, require_regular

MAX_MATCHES = 200
MAX_LINE_CHARS = 300
_BATCH_FILES = 200
_MOST_CONTEXT = 100


class _Match(NamedTuple):
    path: str
    line: int
    text: str
    """The line; of a long one, the part around the match."""
    at: int
    """Where in `text` the match begins."""
    passed: int
    """How many characters of the line come before `text`."""
    is_context: bool = False


async def grep(
    pattern: str,
    start: Path,
    root: Path,
    *,
    glob: str | None,
    ignore_case: bool,
    hidden: Callable[[str], bool],
    env: dict[str, str],
    max_matches: int = MAX_MATCHES,
    seconds: float = 10,
    ignored: bool = False,
    mask: Mask = str,
    context: int = 0,
    files_only: bool = False,
    rows_only: bool = False,
) -> str:
    """Matching lines as `path:line:text`, those around them as `path-line-text`, as grep has it.

    For `rows_only`, see `report`.
    `hidden` is asked about each file, from a worker thread. Below `start` no link is followed.
    """
    files = _Files(start, root, glob, hidden, time.monotonic() + seconds, ignored)
    request = {
        "pattern": valid_unicode(pattern),
        "ignore_case": ignore_case,
        "context": 0 if files_only else min(context, _MOST_CONTEXT),
        "files_only": files_only,
        "margin": MAX_LINE_CHARS + SECRET_CHARS,
        "seconds": math.ceil(seconds) + 2,
    }
    matches: list[_Match] = []
    most = max_matches * (3 if request["context"] else 1)
    try:
        async with asyncio.timeout(seconds):
            await _search(request, files, env, matches, most + 1)
        finished = not files.cut_short
    except TimeoutError:
        finished = False
    shown, cut = matches[:most], ""
    if files_only:
        rows = [shown_path(Path(match.path), root) for match in shown]
    else:
        rows = list(_rows(shown, root, mask, parted=context > 0 and not rows_only))
    if len(matches) > most:
        count = sum(not match.is_context for match in shown)
        noun = "files" if files_only else "matches"
        cut = f"[Only the first {count} {noun} are shown. Narrow the search.]"
    elif not finished:
        cut = (
            f"[The search was stopped after {seconds:g} s, so matches may be missing. Use a "
            "simpler pattern or a narrower path.]"
        )
    return report(rows, cut, _no_matches(pattern, files), files.skipped, rows_only=rows_only)


class _Files:
    """The files to search, and a record of those that are left out."""

    def __init__(
        self,
        start: Path,
        root: Path,
        glob: str | None,
        hidden: Callable[[str], bool],
        deadline: float,
        ignored: bool,
    ) -> None:
        self._start, self._root, self._glob = start.absolute(), root.absolute(), glob
        self._hidden, self._deadline, self._ignored = hidden, deadline, ignored
        self._paths = self._each()
        self.searched = 0
        self.skipped = Skipped(self._root)
        self.cut_short = False

    def next_batch(self) -> list[str]:
        """Empty at the end."""
        batch = list(islice(self._paths, _BATCH_FILES))
        self.searched += len(batch)
        return batch

    def _skip(self, reason: Reason, path: Path) -> None:
        secret = reason == "ignored" and path.is_file() and self._hidden(str(path))
        self.skipped.add("secret" if secret else reason, path)

    def _each(self) -> Iterator[str]:
        name = shown_path(self._start, self._root)
        info = status_of(self._start, name)
        if not stat.S_ISDIR(info.st_mode):
            require_regular(info, name)
            with opened(self._start, name) as stream:  # says why a file cannot be read
                if stream and decode(stream.read(SNIFF_BYTES), whole=False) is None:
                    raise binary_error(name, info.st_size)
            yield str(self._start)
            return
        where = self._glob, self._start, self._root, self._deadline
        for entry in matching_files(*where, self._skip, ignored=self._ignored):
            if entry.is_symlink():
                if os.path.isfile(entry):
                    self._skip("link", Path(entry))
            elif self._hidden(entry.path):
                self._skip("secret", Path(entry))
            else:
                yield entry.path
        self.cut_short = time.monotonic() > self._deadline


async def _search(
    request: dict[str, str | int],
    files: _Files,
    env: dict[str, str],
    matches: list[_Match],
    most: int,
) -> None:
    """Adds to `matches`, so that a timeout keeps those found so far."""
    command = [sys.executable, "-P", "-m", f"{__package__}.scan"]
    try:
        child = await processes.spawn(
            command, env=env, cwd="/", stdin=PIPE, stdout=PIPE, stderr=PIPE, limit=1 << 20
        )
    except OSError as error:
        raise ToolError(f"Cannot start the search: {error.strerror}.") from error
    assert child.stdin and child.stdout and child.stderr
    feeding = asyncio.create_task(_feed(child.stdin, request, files))
    complaint = asyncio.create_task(child.stderr.read())
    try:
        async for line in child.stdout:
            kind, subject, *details = json.loads(line)
            if kind == "invalid":
                raise ToolError(
                    f"The pattern is not a valid regular expression: {one_line(subject)}. To find "
                    "a character such as ( or [ itself, put a backslash before it."
                )
            if kind != "match":
                files.skipped.add(kind, Path(subject))
                continue
            matches.append(_Match(subject, *details))
            if len(matches) >= most:
                return
        if status := await child.wait():
            said = one_line((await complaint).decode(errors="replace")[-200:])
            raise ToolError(f"The search failed with status {status}. {said}")
        await feeding  # raises what went wrong in choosing the files
    finally:
        feeding.cancel()
        if child.returncode is None:
            processes.kill_group(child.pid)
        # Unread output would keep the pipe, and so the wait, open.
        ending = child.stdout.read(), complaint, feeding, child.wait()
        await asyncio.gather(*ending, return_exceptions=True)


async def _feed(stdin: asyncio.StreamWriter, request: object, files: _Files) -> None:
    try:
        with suppress(ConnectionError):  # the child has ended, and tells why itself
            stdin.write(json.dumps(request).encode() + b"\n")
            while batch := await asyncio.to_thread(files.next_batch):
                stdin.write(json.dumps(batch).encode() + b"\n")
                await stdin.drain()
    finally:
        stdin.close()


def _no_matches(pattern: str, files: _Files) -> str:
    sentences = ["No matches."]
    if not files.searched:
        sentences.append("No file was searched.")
    elif "\n" in pattern or "\\n" in pattern:
        sentences.append("A pattern is matched against one line at a time.")
    return " ".join(sentences)


def _rows(matches: list[_Match], root: Path, mask: Mask, *, parted: bool) -> Iterator[str]:
    for before, match in zip([None, *matches], matches, strict=False):
        if parted and before and (before.path, before.line + 1) != (match.path, match.line):
            yield "--"
        yield _row(match, root, mask)


def _row(match: _Match, root: Path, mask: Mask) -> str:
    """A long line is shown around the match."""
    line, third = match.text, MAX_LINE_CHARS // 3
    far = len(line) > MAX_LINE_CHARS and match.at > 2 * third
    start = safe_cut(line, match.at - third, mask) if far else 0
    end = safe_cut(line, start + MAX_LINE_CHARS, mask)
    lead = f"[line cut before column {match.passed + start + 1}] …" if far else ""
    tail = "… [line cut]" if end < len(line) else ""
    fields = shown_path(Path(match.path), root), str(match.line), f"{lead}{line[start:end]}{tail}"
    return ("-" if match.is_context else ":").join(fields)
