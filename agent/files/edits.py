"""Applying a model's edits to a text, all or none."""

import re
import string
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise

from ..protocol.approvals import split_lines
from ..protocol.errors import ToolError
from ..protocol.text import counted, with_lf
from .alignment import changes, common_ends
from .endings import adopt_endings, ending_near, line_number, without_final_ending
from .matching import MAX_LISTED, Span, locate, nearest, plain_form
from .replacement import Splice, fit_to_file

_IN_A_TOKEN = f"{string.ascii_letters}{string.digits}_+/.-"
_MOST_DIFFERENCES = 3


@dataclass(frozen=True)
class Replace:
    """An edit that replaces the text `old`: its one occurrence, or `all` of them."""

    old: str
    new: str
    all: bool = False


@dataclass(frozen=True)
class ReplaceLines:
    """An edit that replaces lines, counted from 1, ends included. An empty `new` deletes them."""

    start: int
    end: int
    new: str


Edit = Replace | ReplaceLines


def apply_edits(text: str, edits: Sequence[Edit], *, may_quote: bool = True) -> str:
    """The text after all the edits.

    Each is located in `text` as given. When one can only be located after those before it, they
    are applied one after another; line numbers still refer to `text`. Only with `may_quote` does
    the error of a miss show the nearest lines.
    """
    if not edits:
        raise ToolError("No edits were given.")
    try:
        return _Plan(text, edits).apply()
    except _EditError as error:
        which = f"Edit {error.index + 1} of {len(edits)}" if len(edits) > 1 else "The edit"
        hint = f" {nearest_text(*error.missed)}" if error.missed and may_quote else ""
        raise ToolError(f"{which} failed, so nothing was changed: {error}{hint}") from None


def adopt_style(before: str, content: str) -> str:
    """A whole new text for a file, with the file's line endings and without a BOM."""
    content = content.lstrip("\ufeff")
    if "\n" not in before and "\r" not in before:
        return content
    return adopt_endings(before, content, ending_near(before, len(before)))


class _EditError(Exception):
    def __init__(self, index: int, problem: str, missed: tuple[str, str] | None = None) -> None:
        """`missed` is a text, and what was not found in it."""
        super().__init__(problem)
        self.index, self.missed = index, missed


class _Plan:
    def __init__(self, text: str, edits: Sequence[Edit]) -> None:
        self.text, self.edits = text, edits
        self.by_line = {
            index: self._line_splice(index, edit)
            for index, edit in enumerate(edits)
            if isinstance(edit, ReplaceLines)
        }

    def apply(self) -> str:
        located = [(splice, index) for index, splice in self.by_line.items()]
        for index, edit in enumerate(self.edits):
            if isinstance(edit, Replace):
                try:
                    located += ((s, index) for s in _text_splices(self.text, index, edit))
                except _EditError as error:
                    if index == 0:
                        raise
                    return self._in_sequence(error)
        try:
            return _spliced(self.text, self._without_overlap(located))
        except _EditError as error:
            # A merely tolerant match inside an earlier edit may be meant for that edit's result.
            edit = self.edits[error.index]
            if isinstance(edit, Replace) and with_lf(edit.old) not in with_lf(self.text):
                return self._in_sequence(error)
            raise

    def _in_sequence(self, first_error: _EditError) -> str:
        text, waiting = self.text, dict(self.by_line)
        for index, edit in enumerate(self.edits):
            try:
                if isinstance(edit, Replace):
                    splices = [_trimmed(text, s) for s in _text_splices(text, index, edit)]
                else:
                    splices = [waiting.pop(index)]
            except _EditError:
                # The first error's line numbers are those that the model has seen.
                if index <= first_error.index:
                    raise first_error from None
                raise
            for later, (start, end, new) in waiting.items():
                if any(s.start < end and start < s.end for s in splices):
                    raise _overlap(index, later)
                shift = sum(len(s.new) - (s.end - s.start) for s in splices if s.end <= start)
                waiting[later] = Splice(start + shift, end + shift, new)
            text = _spliced(text, splices)
        return text

    def _without_overlap(self, located: list[tuple[Splice, int]]) -> list[Splice]:
        """Text edits may share context, but not the characters that they change."""
        ordered = sorted(
            (whole if index in self.by_line else _trimmed(self.text, whole), whole, index)
            for whole, index in located
        )
        for (a, whole_a, i), (b, whole_b, j) in pairwise(ordered):
            if b.start < a.end or (b.start == a.end and whole_b.start < whole_a.end):
                raise _overlap(i, j)
        return [splice for splice, _, _ in ordered]

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *accumulate(map(len, split_lines(self.text)))]

    def _line_splice(self, index: int, edit: ReplaceLines) -> Splice:
        total = len(self._line_starts) - 1
        if edit.start < 1 or edit.end < edit.start:
            raise _EditError(
                index,
                f"lines {edit.start} to {edit.end} are not a range. Lines count from 1, and both "
                "ends are included.",
            )
        if edit.end > max(total, 1):
            raise _EditError(
                index, f"there is no line {edit.end}; the file has {counted(total, 'line')}."
            )
        if not total:
            return Splice(0, 0, edit.new)
        start, end = self._line_starts[edit.start - 1], self._line_starts[edit.end]
        before = self.text[start:end]
        if not edit.new:
            return Splice(start, end, "")
        content = without_final_ending(edit.new) + ("\n" if before[-1] in "\r\n" else "")
        ending = ending_near(self.text, self._line_starts[edit.end - 1])
        return Splice(start, end, adopt_endings(before, content, ending))


def _text_splices(text: str, index: int, edit: Replace) -> list[Splice]:
    old, new = edit.old, edit.new
    if old.startswith("\ufeff") and old not in text:
        old, new = old.lstrip("\ufeff"), new.lstrip("\ufeff")
    if not old:
        if text:
            raise _EditError(index, "`old` is empty. To insert text, include a line next to it.")
        return [Splice(0, 0, new)]
    spans, tolerance = locate(text, old, every=edit.all)
    subject = text
    if not spans and old.strip() and old[-1] in "\r\n" and text[-1:] not in "\r\n":
        # A model cannot see that the last line has no ending.
        subject = text + ending_near(text, len(text))
        spans, tolerance = locate(subject, old, every=edit.all)
    if not spans:
        raise _not_found(index, text, old)
    if len(spans) > 1 and not edit.all:
        raise _EditError(index, _ambiguous(text, spans))
    splices = fit_to_file(subject, spans, old, new, tolerance)
    if splices[-1].end > len(text):
        splices[-1] = Splice(splices[-1].start, len(text), without_final_ending(splices[-1].new))
    return splices


def _trimmed(text: str, splice: Splice) -> Splice:
    start, end, new = splice
    head, tail = common_ends(text[start:end], new)
    return Splice(start + head, end - tail, new[head : len(new) - tail])


def _spliced(text: str, splices: list[Splice]) -> str:
    parts: list[str] = []
    done = 0
    for start, end, new in splices:
        parts += text[done:start], new
        done = end
    return "".join([*parts, text[done:]])


def _overlap(one: int, other: int) -> _EditError:
    first, second = sorted((one, other))
    return _EditError(second, f"it overlaps edit {first + 1}. Join the two into one edit.")


def _ambiguous(text: str, spans: list[Span]) -> str:
    numbers = list(dict.fromkeys(line_number(text, start) for start, _ in spans[:MAX_LISTED]))
    where = ("lines " if len(numbers) > 1 else "line ") + ", ".join(map(str, numbers))
    times = f"{len(spans)} times,"
    if len(spans) > MAX_LISTED:
        times = f"more than {MAX_LISTED} times, first"
    return (
        f"`old` occurs {times} at {where}. Include more of the text around the one you mean, "
        "or set `all` to replace every one."
    )


def _not_found(index: int, text: str, old: str) -> _EditError:
    problem = "`old` was not found in the file."
    if re.match(r" *\d+\t", old):
        problem += " Leave out the line numbers; they are not part of the text."
        old = re.sub(r"(?m)^ *\d+\t", "", old)
    return _EditError(index, problem, (text, old))


def nearest_text(text: str, old: str) -> str:
    """For the model: the lines that are most like `old`, and how they differ from it."""
    found = nearest(text, old)
    if found is None:
        return "Read the file again, and copy the text from it."
    first, lines = found
    rows = [f"{number}\t{_start_of(line)}" for number, line in enumerate(lines, first)]
    wanted = with_lf(old).strip().split("\n")
    differences = list(changes([*map(plain_form, lines)], [*map(plain_form, wanted)]))
    for start, end, ours, our_end in differences[:_MOST_DIFFERENCES]:
        yours = " ⏎ ".join(_start_of(line.strip()) for line in wanted[ours:our_end][:3])
        if not yours.strip():
            rows.append(f"You left out line {first + start}.")
        elif start < end:
            rows.append(f"For line {first + start} you wrote: {yours}")
        else:
            rows.append(f"Before line {first + start} you added: {yours}")
    return "\n".join([f"The nearest text is at line {first}:", *rows])


def _start_of(line: str) -> str:
    """Cut between words: half of a secret would not be masked."""
    if len(line) <= 300:
        return line
    return f"{line[:300].rstrip(_IN_A_TOKEN)}… [line cut]"
