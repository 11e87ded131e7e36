"""An item as a document of the shared text view: an introduction, then a block for each stop."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest

from ...agent.protocol.approvals import Hunk
from ...agent.protocol.text import counted, overwritten, plain
from ..lines.blocks import Block, Drawn, Part, text_parts
from ..lines.document import Document, Position
from ..lines.lazy import LazyList
from ..lines.line import Line, line_of
from ..text_width import shortened
from .item import Item, Stop
from .rows import CodeRow, CommandRow, FileHeading, HunkHeading, OptionRow, RowContext, TextRow
from .source import Source

CONTEXT = 3
OUTPUT_TAIL = 3

_OUTPUT_EDGE = (("│ ", "faint"),)
_MEASURED_LINES = 300
"""No screen is taller."""

_Code = tuple[int | None, int | None, Hunk | None]
"""The old line, new line and run of a `CodeRow` that is yet to be made."""


class ItemDocument(Document):
    """What Review shows of one item at one width."""

    def __init__(self, item: Item, width: int, *, split: bool, title: str) -> None:
        """`title` is given when it is too long for the head line."""
        super().__init__()
        self.item, self.width = item, width
        self.totals = sum(f.added for f in item.lines), sum(f.removed for f in item.lines)
        """The lines added and removed."""
        self.has_both_sides = any(diff.before and diff.after for diff in item.files)
        self.context = RowContext(item, split=split and self.has_both_sides)
        output = _shown_lines(item.approval.output)
        self.folds_output = len(output) > OUTPUT_TAIL or any(
            shortened(line, width - 2) != line for line in output
        )
        if introduction := [*self._introduction(title), *self._output(output)]:
            self.append(_Introduction(introduction))
        self._first_stop = len(self.blocks)
        for stop in item.stops:
            self.append(_StopBlock(self.context, stop))
        self.height = self._measure()
        """In lines, counted only as far as a screen could show them."""

    def stop_at(self, position: Position) -> int | None:
        """An index into the item's stops."""
        return position.block - self._first_stop if position.block >= self._first_stop else None

    def extent(self, index: int) -> tuple[Position, Position]:
        """Where a stop starts, and where what follows it starts. A file holds its hunks."""
        stop, block = self.item.stops[index], self._first_stop + index
        inner = len(self.item.hunk_stops(stop.file)) if stop.hunk is None else 0
        return Position(block), Position(block + 1 + inner)

    def option_at(self, index: int) -> Position:
        """The options end the introduction."""
        after = len(self.item.approval.options) + 1 - index
        return Position(0, len(self.blocks[0].parts()) - after)

    def position_of(self, index: int, line: int) -> Position | None:
        """Where a stop shows a line of the new text."""
        block = self._first_stop + index
        for at, part in enumerate(self.blocks[block].parts()):
            if isinstance(part, CodeRow) and part.new == line:
                return Position(block, at)
        return None

    def _measure(self) -> int:
        height = 0
        for block in self.blocks:
            for index, part in enumerate(block.parts()):
                height += len(self.lines(block, index, part))
                if height >= _MEASURED_LINES:
                    return height
        return height

    def _introduction(self, title: str) -> Iterator[Part]:
        item = self.item
        yield from _prose("" if item.is_changes and item.text else title)
        yield from _prose(item.approval.reason, "warning", "!")
        if item.approval.kind == "command" or (item.is_changes and item.text and title):
            source = Source(item.text.replace("\r", "␍"), language="bash")
            yield from (CommandRow(self.context, source, line) for line in range(source.count))
        elif not item.is_changes:
            yield from _prose(item.text)
        if item.is_question:
            yield from (OptionRow(item, n) for n in range(len(item.approval.options) + 1))
        if item.is_edit:
            yield from _prose(item.files[0].note, "warning", "!")
            yield from _prose("" if item.stops or item.read_only else "No lines change.", "muted")
            for place, text in item.comments.items():
                if place.path == item.files[0].path and place.hunk_in(item.files[0]) is None:
                    yield TextRow(text, "accent", "»")

    def _output(self, lines: list[str]) -> list[Part]:
        if self.item.output_expanded:
            return text_parts("\n".join(lines), "muted", _OUTPUT_EDGE, _OUTPUT_EDGE)
        shown = [(line, "muted") for line in lines[-OUTPUT_TAIL:]]
        if hidden := len(lines) - len(shown):
            shown.insert(0, (f"… {counted(hidden, 'earlier line')}", "faint"))

        def draw(width: int) -> list[Line]:
            return [
                line_of((shortened(text, width - 2), role), gutter=_OUTPUT_EDGE)
                for text, role in shown
            ]

        return [Drawn(draw)] if shown else []


class _Introduction(Block):
    spaced = False

    def __init__(self, parts: list[Part]) -> None:
        self._parts = parts

    def weight(self) -> int:
        return len(self.parts())


class _StopBlock(Block):
    spaced = False

    def __init__(self, context: RowContext, stop: Stop) -> None:
        self._context, self._item, self._stop = context, context.item, stop
        self._lines = context.item.lines[stop.file]

    def weight(self) -> int:
        hunks = (self._lines.diff.hunks[hunk] for hunk in self._own_hunks())
        return 1 + sum(h.old_end - h.old_start + h.new_end - h.new_start + CONTEXT for h in hunks)

    def build(self) -> Sequence[Part]:
        item, stop, diff = self._item, self._stop, self._lines.diff
        rows: list[Part | _Code] = []
        if stop.hunk is None:
            rows.append(FileHeading(item, stop))
            if diff.hunks or diff.locked or not item.is_changes:  # else the heading has it
                rows += _prose(diff.note, "warning", "  !")
            rows += self._with_comments([], None)
        elif len(diff.hunks) > 1 or not item.is_edit:
            rows.append(HunkHeading(item, stop))
        for hunk in self._own_hunks():
            gap = diff.hunks[hunk].old_start - diff.hunks[hunk - 1].old_end if hunk else 0
            if stop.hunk is None and gap > 2 * CONTEXT:
                rows.append(TextRow("  ⋮", "muted"))
            rows += self._with_comments(self._hunk_rows(hunk), hunk)

        def part(index: int) -> Part:
            row = rows[index]
            return row if isinstance(row, Part) else CodeRow(self._context, stop, *row)

        return LazyList(len(rows), part)

    def _with_comments(self, rows: list[_Code], hunk: int | None) -> list[Part | _Code]:
        """Each stands under its line, or under the hunk."""
        diff, merged = self._lines.diff, list[Part | _Code](rows)
        for place, text in self._item.comments.items():
            if place.path == diff.path and place.hunk_in(diff) == hunk:
                at = len(merged)
                if hunk is not None and place.offset is not None:
                    line = diff.hunks[hunk].new_start + place.offset
                    at = next((merged.index(row) + 1 for row in rows if row[1] == line), at)
                merged.insert(at, TextRow(text, "accent", "  »"))
        return merged

    def _own_hunks(self) -> Sequence[int]:
        if self._stop.hunk is not None:
            return [self._stop.hunk]
        return () if self._item.hunk_stops(self._stop.file) else range(len(self._lines.diff.hunks))

    def _hunk_rows(self, hunk: int) -> list[_Code]:
        hunks = self._lines.diff.hunks
        at = hunks[hunk]
        # Lines between two close hunks are shared out, so that none is shown twice.
        above = at.old_start if not hunk else (at.old_start - hunks[hunk - 1].old_end + 1) // 2
        if hunk + 1 < len(hunks):
            below = (hunks[hunk + 1].old_start - at.old_end) // 2
        else:
            below = self._lines.old.count - at.old_end
        old, new = at.old_start - min(above, CONTEXT), at.new_start - min(above, CONTEXT)
        rows: list[_Code] = []
        for run in self._lines.runs[hunk]:
            rows += _unchanged(range(old, run.old_start), new)
            removed, added = range(run.old_start, run.old_end), range(run.new_start, run.new_end)
            if self._context.split:
                rows += [(a, b, run) for a, b in zip_longest(removed, added)]
            else:
                rows += [(line, None, run) for line in removed]
                rows += [(None, line, run) for line in added]
            old, new = run.old_end, run.new_end
        return rows + _unchanged(range(old, at.old_end + min(below, CONTEXT)), new)


def _unchanged(old: range, new: int) -> list[_Code]:
    return [(line, new + step, None) for step, line in enumerate(old)]


def _prose(text: str, role: str = "", mark: str = "") -> list[Part]:
    lines = text.split("\n") if text else ()
    return [TextRow(line, role, " " * len(mark) if n else mark) for n, line in enumerate(lines)]


def _shown_lines(output: str) -> list[str]:
    """A command's output as a terminal would leave it: a progress bar keeps its last state."""
    lines = map(overwritten, output.split("\n"))
    text = plain("\n".join(lines)).rstrip().lstrip("\n").expandtabs(4)
    return text.split("\n") if text else []
