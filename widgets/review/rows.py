"""The rows of a diff, as parts of the shared text view. Nothing is read until it is drawn."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache

from rich.cells import cell_len

from ...agent.protocol.approvals import Hunk
from ..lines.blocks import Part
from ..lines.lazy import LazyList
from ..lines.line import Line, Piece, cells_of, line_of, on, padded
from ..syntax import Span
from ..text_width import shortened
from .bars import CHANGE_WORDS, counts
from .escaped import EscapedLine, spelled
from .file_lines import FileLines
from .item import Item, Stop
from .source import Source

_FACTS_WIDTH = 26


class RowContext:
    """What all the rows of one item share: the user's choices, the layout and the colours."""

    def __init__(self, item: Item, *, split: bool) -> None:
        self.item, self.split = item, split
        longest = max((max(each.old.count, each.new.count) for each in item.lines), default=0)
        self.digits = max(len(str(longest)), 2)
        self.unlexed: defaultdict[Source, list[int]] = defaultdict(list)
        """The lines that were drawn without their colours."""
        self.lexings = 0
        """How often more colours have been found."""
        self.escaped = lru_cache(maxsize=1024)(EscapedLine)
        self.changed_words = lru_cache(maxsize=1024)(FileLines.changed)

    def colours(self, source: Source, line: int) -> list[Span]:
        if (spans := source.spans(line)) is None:
            self.unlexed[source].append(line)
        return list(spans or ())


class TextRow(Part):
    """One line of prose, such as a reason or a note, after an optional mark."""

    def __init__(self, text: str, role: str = "", mark: str = "") -> None:
        self._text, self._role, self._mark = text, role, f"{mark} " if mark else ""

    def draw(self, width: int) -> Sequence[Line]:
        text, role, mark = EscapedLine(self._text, width - len(self._mark)), self._role, self._mark
        return LazyList(
            len(text),
            lambda n: line_of((" " * len(mark) if n else mark, f"{role} bold"), *text.row(n, role)),
        )


class OptionRow(Part):
    """One of a question's options, or after them the offer to write an answer."""

    def __init__(self, item: Item, index: int) -> None:
        self._item, self._index = item, index

    def shape(self) -> bool:
        return self._item.option == self._index

    def draw(self, width: int) -> Sequence[Line]:
        options, is_current = self._item.approval.options, self.shape()
        text, number, role = "Write an answer…", "  ", "muted"
        if self._index < len(options):
            text, number, role = options[self._index], f"{self._index + 1}.", ""
        mark = f"{'›' if is_current else ' '} {number}"
        return TextRow(text, "primary bold" if is_current else role, mark).draw(width)


class CommandRow(Part):
    """One line of a shell command."""

    def __init__(self, context: RowContext, source: Source, line: int) -> None:
        self._context, self._source, self._line = context, source, line

    def shape(self) -> object:
        return self._context.lexings

    def draw(self, width: int) -> Sequence[Line]:
        text = self._context.escaped(self._source.content(self._line), width - 4)

        def line(n: int) -> Line:
            margin = (" ↪ ", "faint") if n else ("   " if self._line else " $ ", "muted")
            colours = self._context.colours(self._source, self._line)
            return line_of(margin, *text.row(n, layers=colours))._replace(fill="raised")

        return LazyList(len(text), line)


class _Heading(Part):
    def __init__(self, item: Item, stop: Stop) -> None:
        self._item, self._stop = item, stop

    def shape(self) -> tuple[bool, bool]:
        """Whether the cursor is on it, and whether it is left out."""
        return self._stop == self._item.current, self._stop in self._item.left_out

    def _ruled(self, pieces: list[Piece], width: int) -> Line:
        dash = "╌" if self._stop in self._item.left_out else "─"
        return line_of(*pieces, (dash * (width - cells_of(pieces)), "faint"))


class HunkHeading(_Heading):
    """The line above a hunk: its number, and whether it is taken."""

    def draw(self, width: int) -> Sequence[Line]:
        (current, left_out), diff = self.shape(), self._item.files[self._stop.file]
        number = f"hunk {(self._stop.hunk or 0) + 1}/{len(diff.hunks)} "
        pieces = [("✗ ", "warning") if left_out else ("✓ ", "success")]
        pieces = [] if self._item.read_only else pieces
        pieces.append((number, "primary bold" if current else "muted"))
        if not self._item.is_edit:  # the file's heading may have scrolled away
            path = shortened(spelled(diff.path), width // 2, keep_end=True)
            pieces = [("  ", ""), *pieces, (f"of {path} ", "muted")]
        return [self._ruled([*pieces, ("left out " if left_out else "", "warning bold")], width)]


class FileHeading(_Heading):
    """The line above a file: its path, what happens to it, and whether it is taken."""

    def draw(self, width: int) -> Sequence[Line]:
        (current, left_out), lines = self.shape(), self._item.lines[self._stop.file]
        diff = lines.diff
        mark, role, state = "" if self._item.read_only else "✓ ", "success", ""
        if diff.locked:
            mark, role, state = "⊘ ", "error", "locked "
        elif left_out:
            mark, role, state = "✗ ", "warning", "left out "
        facts = [(CHANGE_WORDS[diff.change], "muted"), *counts(lines.added, lines.removed)]
        if state:
            facts = [(state, f"{role} bold")]
        name = f"{diff.old_path} → {diff.path}" if diff.old_path else diff.path
        path = EscapedLine(name, max(width - _FACTS_WIDTH, width // 2))
        rows = [
            [
                (" " * cell_len(mark) if n else mark, role),
                *path.row(n, "primary bold" if current else "bold"),
            ]
            for n in range(len(path))
        ]
        last = [*rows.pop(), ("  ", ""), *facts]
        below: Sequence[Line] = ()
        if diff.note and self._item.is_changes and not (diff.hunks or diff.locked):
            # Here the note is the change itself, and no warning.
            note = spelled(diff.note)
            if cells_of(last) + cell_len(note) < width:
                last.append((f"{note} ", "accent"))
            else:
                below = TextRow(diff.note, "accent", " ").draw(width)
        return [*(line_of(*row) for row in rows), self._ruled(last, width), *below]


class CodeRow(Part):
    """One line of a file: removed, added or unchanged, or side by side a pair of them."""

    def __init__(
        self, context: RowContext, stop: Stop, old: int | None, new: int | None, run: Hunk | None
    ) -> None:
        """Lines count from 0, and are None on a side without one. Context has no `run`."""
        self._context, self._stop, self._old, self.new, self._run = context, stop, old, new, run

    def shape(self) -> object:
        return self._context.lexings, self._stop in self._context.item.left_out

    def draw(self, width: int) -> Sequence[Line]:
        digits = self._context.digits
        if not self._context.split:
            added = self.new is not None
            text = self._text(width - 2 * digits - 4, added=added)
            return LazyList(
                len(text or ()), lambda n: line_of(*self._side(text, n, width, added=added))
            )
        column = (width - 1) // 2
        old, new = (self._text(column - digits - 3, added=added) for added in (False, True))
        return LazyList(
            max(len(old or ()), len(new or ())),
            lambda n: line_of(
                *self._side(old, n, column, added=False),
                ("│", "faint"),
                *self._side(new, n, width - 1 - column, added=True),
            ),
        )

    @property
    def _lines(self) -> FileLines:
        return self._context.item.lines[self._stop.file]

    def _text(self, width: int, *, added: bool) -> EscapedLine | None:
        lines = self._lines
        source, number = (lines.new, self.new) if added else (lines.old, self._old)
        if number is None:
            return None
        tag = "" if self._run is None else lines.ending_tag(self._run, number, added=added)
        return self._context.escaped(source.content(number), width, tag)

    def _side(self, text: EscapedLine | None, row: int, width: int, *, added: bool) -> list[Piece]:
        context, lines, run = self._context, self._lines, self._run
        source, number = (lines.new, self.new) if added else (lines.old, self._old)
        if text is None or number is None or row >= len(text):
            return padded([], width)
        numbers = "".join(
            f"{'' if row or each is None else each + 1:>{context.digits}} "
            for each in ((number,) if context.split else (self._old, self.new))
        )
        if self._stop in context.item.left_out or lines.diff.locked:
            # What is left out is drawn as the file will stay: old lines kept, new ones struck.
            dropped = added and run is not None
            sign = "↪" if row else "✗" if dropped else " " if run is None else "="
            pieces = text.row(row, "faint strike" if dropped else "muted", escapes="")
            return padded([(f"{numbers}{sign} ", "faint"), *pieces], width)
        layers = context.colours(source, number)
        if run is None:
            margin = numbers + ("↪ " if row else "  "), "faint"
            return padded([margin, *text.row(row, layers=layers)], width)
        sign, colour, tint = ("+", "success", "added") if added else ("-", "error", "removed")
        content = source.content(number)
        words = context.changed_words(lines, run, number, added=added)
        blanks = [(start, end) for start, end in words if content[start:end].isspace()]
        blanks.append((len(content.rstrip(" \t")), len(content)))
        layers += [(start, end, "muted") for start, end in blanks]
        layers += [(start, end, f"{tint}_word") for start, end in words]
        margins = (numbers, "muted"), ("↪ " if row else f"{sign} ", f"{colour} bold")
        return on(tint, padded([*margins, *text.row(row, layers=layers, blanks=blanks)], width))
