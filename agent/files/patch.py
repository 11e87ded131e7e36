"""The `*** Begin Patch` format: reading a patch, and applying one file's hunks to a text."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import accumulate, islice
from typing import Literal

from ..protocol.approvals import split_lines
from ..protocol.errors import ToolError
from ..protocol.text import one_line
from .edits import Replace, apply_edits, nearest_text
from .endings import body_of, ending_near, ending_of, without_final_ending
from .matching import plain_form

_BEGIN, _END, _END_OF_FILE = "*** Begin Patch", "*** End Patch", "*** End of File"
_HEADER = re.compile(r"\*\*\* (Add File|Update File|Delete File|Move to): *(\S.*)")
_NUMBERS = re.compile(r"-\d+(,\d+)? \+\d+(,\d+)? @@.*")
_KINDS: dict[str, Literal["add", "update", "delete"]] = {
    "Add File": "add",
    "Update File": "update",
    "Delete File": "delete",
}
_TOLERANCES: tuple[Callable[[str], str], ...] = (str, str.rstrip, plain_form)


@dataclass
class Hunk:
    """Lines to find, and what takes their place. Both hold the context."""

    anchors: list[str] = field(default_factory=list[str])
    """What follows `@@`: lines that come before it, such as its class's and its function's."""
    old: list[str] = field(default_factory=list[str])
    new: list[str] = field(default_factory=list[str])
    at_end: bool = False


@dataclass
class FilePatch:
    """What a patch does to one file. A new file's text is that of its one hunk."""

    kind: Literal["add", "update", "delete"]
    path: str
    moved_to: str = ""
    hunks: list[Hunk] = field(default_factory=list[Hunk])
    trailing: int = 0
    """A new file's last lines that have no `+`: they only stand between two files."""


def parse(text: str) -> list[FilePatch]:
    """What stands around the patch, such as a shell's here-document, is passed over."""
    lines = [line.removesuffix("\r") for line in text.split("\n")]
    marks = [line.rstrip() for line in lines]
    first = next((n for n, line in enumerate(marks) if line.lstrip() == _BEGIN), None)
    if first is None or _END not in marks[first:]:
        raise _malformed(f"it has no line `{_BEGIN if first is None else _END}`")
    files: list[FilePatch] = []
    last = len(marks) - 1 - marks[::-1].index(_END)
    for number, line in enumerate(lines[first + 1 : last], first + 2):
        if line.rstrip() in (_BEGIN, _END) or not (files or line.strip()):
            continue
        if problem := _take(files, line):
            where = f"line {number}"
            if files:
                where += f" (hunk {max(1, len(files[-1].hunks))} of {files[-1].path})"
            raise _malformed(f"{where}, `{one_line(line, 80)}`, {problem}")
    for file in files:
        _check(file, files)
    if not files:
        raise _malformed("it names no file")
    return files


def _take(files: list[FilePatch], line: str) -> str:
    """Add a line to the patch, or say what is wrong with it."""
    file, header = files[-1] if files else None, _HEADER.fullmatch(line.rstrip())
    if header and header[1] in _KINDS:
        kind = _KINDS[header[1]]
        files.append(FilePatch(kind, header[2], hunks=[Hunk()] if kind == "add" else []))
    elif file is None or (file.kind == "delete" and line.strip()):
        return "should be `*** Add File: PATH`, `*** Update File: PATH` or `*** Delete File: PATH`"
    elif file.kind == "add":
        if line and line[0] != "+":
            return "should start with `+`, as each line of a new file does"
        file.hunks[0].new.append(line[1:])
        file.trailing = 0 if line else file.trailing + 1
    elif header:
        file.moved_to = header[2]
    elif line.startswith("@@"):
        if not file.hunks or file.hunks[-1].old or file.hunks[-1].new:
            file.hunks.append(Hunk())
        if (anchor := line[2:].strip()) and not _NUMBERS.fullmatch(anchor):
            file.hunks[-1].anchors.append(anchor.removesuffix("@@").strip())
    elif line.rstrip() == _END_OF_FILE and file.hunks:
        file.hunks[-1].at_end = True
    elif line[:1] not in " +-":
        return "should start with a space, `-`, `+` or `@@`"
    elif line or file.hunks:
        file.hunks = file.hunks or [Hunk()]
        file.hunks[-1].old += [line[1:]] if line[:1] != "+" else []
        file.hunks[-1].new += [line[1:]] if line[:1] != "-" else []
    return ""


def _check(file: FilePatch, files: list[FilePatch]) -> None:
    for hunk in file.hunks:
        # Models leave an empty line between hunks, and between files.
        while hunk.old[-1:] == hunk.new[-1:] == [""] and any(hunk.old):
            del hunk.old[-1], hunk.new[-1]
        del hunk.new[len(hunk.new) - file.trailing :]
    changes = any(hunk.old != hunk.new for hunk in file.hunks)
    if file.kind == "update" and not (changes or file.moved_to):
        raise _malformed(f"no hunk of {file.path} has a line with `-` or `+`")
    ends = {file.path, file.moved_to}
    if file.moved_to and any({f.path, f.moved_to} & ends for f in files if f is not file):
        raise _malformed(f"it moves {file.path} to {file.moved_to}, and names one of them again")


def _malformed(problem: str) -> ToolError:
    return ToolError(f"The patch is malformed, so nothing was changed: {problem}.")


def apply_hunks(text: str, hunks: Sequence[Hunk], name: str, *, may_quote: bool = True) -> str:
    """Each hunk is looked for after the one before. All else keeps its characters."""
    lines = split_lines(text)
    bodies = [body_of(line) for line in lines]
    indexed = cache(partial(_Index, bodies))

    def places(hunk: Hunk, start: int) -> list[int]:
        """The first two are enough to tell a hunk that is ambiguous."""
        for index in map(indexed, _TOLERANCES):
            if hunk.at_end:
                last = next((n for n in reversed(range(len(bodies))) if bodies[n]), 0)
                found = [*index.places(hunk.old, max(start, last + 1 - len(hunk.old)))][-1:]
            else:
                found = [*islice(index.places(hunk.old, start), 2)]
            if found:
                return found
        return []

    def failure(index: int, problem: str) -> ToolError:
        which = f"Hunk {index + 1} of {len(hunks)} in {name}"
        return ToolError(f"{which} failed, so nothing was changed: {problem}")

    found: list[list[int]] = []
    done = 0
    for index, hunk in enumerate(hunks):
        marks = _anchored(indexed(plain_form), hunk.anchors, done) if hunk.anchors else [done]
        if not (starts := [max(at, done) for at in marks]):
            raise failure(index, f"the line after `@@` is not in the file: {hunk.anchors[-1]}")
        if not hunk.old:
            is_anchored = hunk.anchors and not hunk.at_end
            if is_anchored and marks[0] + 1 < done:
                raise failure(index, "its `@@` is above the hunk before. Give it lines of context.")
            found.append([marks[0] + 1 if is_anchored else len(lines)])
        elif each := next(filter(None, (places(hunk, start) for start in starts)), None):
            found.append(each[:1] if hunk.anchors else each)
        elif earlier := places(hunk, 0):
            problem = f"its lines are at line {earlier[0] + 1}, above its `@@` or the hunk before."
            raise failure(index, f"{problem} Give the hunks in the order of the file.")
        else:
            hint = nearest_text(text, "\n".join(hunk.old)) if may_quote else ""
            raise failure(index, f"its lines were not found. {hint}".strip())
        done = found[-1][0] + len(hunk.old)
    parts: list[str] = []
    done = 0
    for index, (hunk, (at, *others)) in enumerate(zip(hunks, found, strict=True)):
        size, following = (
            len(hunk.old),
            found[index + 1][0] if index + 1 < len(found) else len(lines),
        )
        if hunk.old != hunk.new and others and others[0] + size <= following:
            problem = f"it fits at line {at + 1} and at line {others[0] + 1}."
            raise failure(index, f"{problem} Give more context, or its function after `@@`.")
        parts += *lines[done:at], _rewritten(text, lines, at, hunk)
        done = at + size
    return "".join([*parts, *lines[done:]])


class _Index:
    """Lines in one form, as one text, in which `str.find` is quick whatever they repeat."""

    def __init__(self, lines: list[str], form: Callable[[str], str]) -> None:
        formed, self._form = [*map(form, lines)], form
        self._text = "\n".join(["", *formed, ""])
        self._starts = [0, *accumulate(len(line) + 1 for line in formed)]

    def places(self, lines: list[str], start: int) -> Iterator[int]:
        wanted = "\n".join(["", *map(self._form, lines), ""])
        at = self._starts[start] - 1
        while (at := self._text.find(wanted, at + 1)) >= 0:
            yield bisect_left(self._starts, at)

    def holding(self, part: str, start: int) -> int | None:
        """The first line that is `part`, or else the first that holds it."""
        if (whole := next(self.places([part], start), None)) is not None:
            return whole
        at = self._text.find(self._form(part), self._starts[start] + 1)
        return bisect_left(self._starts, at) - 1 if at >= 0 else None


def _anchored(index: _Index, anchors: list[str], done: int) -> list[int]:
    """The last anchor's line. One that an earlier hunk has passed may still be the one meant."""

    def find(start: int | None) -> int | None:
        for anchor in anchors:
            start = start if start is None else index.holding(anchor, start)
        return start

    return [at for at in (find(done), find(0)) if at is not None]


def _rewritten(text: str, lines: list[str], at: int, hunk: Hunk) -> str:
    old, new = ("".join(f"{line}\n" for line in side) for side in (hunk.old, hunk.new))
    before = "".join(lines[at : at + len(hunk.old)])
    ending = ending_of(before or "".join(lines[at - 1 : at])) or ending_near(text, 0)
    if old == new:
        return before
    if old and new:
        # From the end of the line before, so that the first line's indentation counts too.
        return apply_edits(ending + before, [Replace(f"\n{old}", f"\n{new}")])[len(ending) :]
    # The lines have no ending of their own to follow.
    new = new.replace("\n", ending)
    if at + len(hunk.old) < len(lines) or not lines or ending_of(lines[-1]):
        return new
    return ("" if old else ending) + without_final_ending(new)
