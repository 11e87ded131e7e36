"""A view that can be searched from a bar on its last row."""

from textual.widget import Widget

from ..palette import palette_of
from .blocks import Block
from .cursor import CursorView
from .document import Position
from .line import line_of
from .render import Row
from .search import Search

BESIDE_THE_INPUT = 22
"""Cells for the label and the count."""


class FindView(CursorView):
    """A view with a find bar, which marks the matches and steps through them."""

    _bar: Widget | None = None
    _search: Search | None = None
    _search_is_stale = False
    _focus_before: Widget | None = None

    def start_find(self) -> None:
        from .find_bar import FindBar

        if self._bar is None:
            self._focus_before = self.screen.focused
            self._bar = FindBar(self._find, self._find_step, self._close_find)
            self._bar.blend_in(palette_of(self.app))
            self.on_resize()
            self.mount(self._bar)
            self.flush()
        # `focus()` waits its turn, and letters typed meanwhile would run this view's keys.
        self.screen.set_focus(self._bar, scroll_visible=False)

    def on_resize(self) -> None:
        if self._bar is not None:
            self._bar.styles.width = max(4, self.size.width - BESIDE_THE_INPUT)

    def action_find(self) -> None:
        self.start_find()

    def changed(self, block: Block | None = None, *, at_once: bool = False) -> None:
        self._search_is_stale = True
        super().changed(block, at_once=at_once)

    def clear(self) -> None:
        super().clear()
        if self._search:
            self._search = Search(self.document, self._search.query)

    def footer(self) -> list[Row]:
        if self._bar is None:
            return []
        count, search = "", self._search
        if search and search.matches:
            count = f"{search.index + 1} of {len(search.matches)}{'' if search.complete else '+'}"
        elif search:
            count = "no match"
        label = "find", "primary bold"
        line = line_of((" ", ""), label, (f"{count} ".rjust(self.document.width - 5), "muted"))
        return [Row(line._replace(fill="raised"))]

    def decorate(self, rows: list[Row]) -> None:
        super().decorate(rows)
        if (search := self._search) is None:
            return
        row_of = {position: y for y, (position, _) in enumerate(self.window)}
        for block, part in dict.fromkeys(position[:2] for position in row_of):
            lines = self.document.lines_at(Position(block, part))
            for ordinal, stretches in enumerate(search.within(lines)):
                is_current = search.current == (self.document.blocks[block], part, ordinal)
                for line, start, end in stretches:
                    if (y := row_of.get(Position(block, part, line))) is not None:
                        mark = start, end, "found" if is_current else "match"
                        rows[y] = rows[y]._replace(marks=(*rows[y].marks, mark))

    def _find(self, query: str) -> None:
        self.read_earlier(True)
        self._search = Search(self.document, query) if query else None
        self._search_is_stale = False
        self._show_match()

    def _find_step(self, older: int) -> None:
        if self._search is None:
            return
        self.read_earlier(True)
        if self._search_is_stale:
            match = self._search.current
            self._search, self._search_is_stale = Search(self.document, self._search.query), False
            if match:
                self._search.go_to(match)
        self._search.step(older)
        self._show_match()

    def _show_match(self) -> None:
        if self._search and (match := self._search.current):
            match.block.unfold()
            position = self._search.position(match)
            self.clicked(position)
            # The last row may be covered by the hint that there is more.
            if all(position != shown for shown, _ in self.window[:-1]):
                self.show_from(self.document.moved(position, -(self.page_height // 2)))
        self.flush()

    def _close_find(self) -> None:
        bar, self._bar, self._search = self._bar, None, None
        before = self._focus_before
        self.screen.set_focus(before if before and before.is_attached else self)
        if bar is not None:
            bar.remove()
        self.flush()
