"""Scrolls and paints a document of blocks."""

import asyncio
from collections.abc import Callable
from itertools import islice
from time import monotonic
from typing import Any, ClassVar

from textual import events
from textual.app import App
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from .. import pacing
from ..compat import paint_now
from ..palette import palette_of
from .blocks import Block, text_parts
from .document import Document, Placed, Position
from .line import Line
from .render import MARGINS, Renderer, Row

WHEEL_LINES = 3
_LONGEST_DELAY = 0.3
MORE_BELOW = " ↓ more "


class Viewport(Widget):
    """A scrolling window on a document, between an optional header and footer. It binds no keys.

    It lays out only the lines on screen, and repaints only the rows that changed. It does not use
    Textual's scrolling, which needs the height of everything and a layout pass when that changes.
    """

    DEFAULT_CSS = "Viewport { width: 1fr; height: 1fr; }"
    ALLOW_SELECT = False
    app: "App[Any]"
    FOLLOWS: ClassVar[bool] = True
    """It shows the end as content grows, until the user scrolls up."""
    QUIET: ClassVar[bool] = False
    SHRINKS: ClassVar[bool] = False
    """While it is empty, its pane is only a title."""

    def __init__(self, *, empty_text: str = "", id: str | None = None) -> None:
        super().__init__(id=id)
        self.set_reactive(Widget.auto_links, False)
        self.empty_text = empty_text
        self.render_interval = 0.05
        self.document = Document()
        self.following = self.FOLLOWS
        self.window: list[Placed] = []
        """The lines on screen."""
        self.more_below = False
        self.top = Position(0)
        self.read_earlier: Callable[[bool], bool] = lambda _everything: False
        """Has older content prepended: some, or all. False if there is no more."""
        self._rows: list[Row] | None = None
        """None while nobody looks: changes then cost nothing until the next paint."""
        self._look: object = None
        self._renderer: Renderer | None = None
        self._flush_timer: asyncio.TimerHandle | None = None
        self._flush_due = self._flushed_at = 0.0

    # Content

    def append(self, block: Block) -> None:
        self.document.append(block)
        self.changed()

    def prepend(self, blocks: list[Block]) -> None:
        """What is on screen stays where it is."""
        self.document.prepend(blocks)
        self.top = self.top.below(len(blocks))
        self.window = [(position.below(len(blocks)), line) for position, line in self.window]
        self.changed()

    def discard(self, block: Block) -> None:
        self.document.remove(block)
        if self.top.block > block.index:
            self.top = self.top._replace(block=self.top.block - 1)
        self.changed()

    def clear(self) -> None:
        self.document = Document()
        self.window = []
        self.following, self.top = self.FOLLOWS, Position(0)
        self.changed(at_once=True)

    def changed(self, block: Block | None = None, *, at_once: bool = False) -> None:
        """Repaint soon. A burst of calls costs one repaint."""
        if block is not None:
            self.document.reweigh(block)
        if self._rows is not None:
            self._flush_by(0 if at_once else self._flushed_at + self.render_interval)

    @property
    def wanted_rows(self) -> int | None:
        """For a side pane: 0 shrinks it to its title, and more gets it a box of that height."""
        return 0 if self.SHRINKS and not self.document.blocks else None

    # Scrolling

    @property
    def page_height(self) -> int:
        return max(1, self.size.height - self.header_height - len(self.footer()))

    @property
    def header_height(self) -> int:
        """Known apart from `header`, whose words may depend on what is on screen."""
        return 0

    @property
    def pinned(self) -> bool:
        """Whether the text must stay where it is for now, though the view follows."""
        return False

    def show_from(self, top: Position) -> None:
        self.following, self.top = False, top
        self.flush()

    def reveal(self, start: Position, end: Position) -> None:
        """Scroll as little as shows the lines before `end`, or `start` if they are too many."""
        top = self.window[0][0] if self.window else Position(0)
        self.show_from(min(start, max(top, self.document.moved(end, -self.page_height))))

    def scroll_lines(self, lines: int) -> None:
        while lines < 0 and self._is_near_top(self.page_height - lines):
            if not self.read_earlier(False):
                break
        if self.window and not (self.following and lines > 0):
            self.show_from(self.document.moved(self.window[0][0], lines))

    def action_step(self, direction: int) -> None:
        self.scroll_lines(direction)

    def action_page(self, direction: int) -> None:
        self.scroll_lines(direction * max(1, self.page_height - 2))

    def action_top(self) -> None:
        self.read_earlier(True)
        self.show_from(Position(0))

    def action_bottom(self) -> None:
        self.following, self.top = self.FOLLOWS, self.document.end
        self.flush()

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        event.stop()
        self.scroll_lines(-WHEEL_LINES)

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        event.stop()
        self.scroll_lines(WHEEL_LINES)

    def _is_near_top(self, lines: int) -> bool:
        return len(list(islice(self.document.backward(self.top), lines))) < lines

    def place_window(self) -> None:
        """Choose the lines to show. Painting does this, so call it only to know them sooner."""
        document, height = self.document, self.page_height
        if self.text_width != document.width:
            self.top = document.resize(self.text_width, Position(0) if self.following else self.top)
        held = not self.following or self.pinned
        lines = list(islice(document.forward(self.top), height + 1)) if held else []
        self.more_below = len(lines) > height
        if self.more_below:
            self.window = lines[:height]
        else:
            self.window = list(islice(document.backward(document.end), height))[::-1]
            self.following = self.FOLLOWS
        self.top = self.window[0][0] if self.window else Position(0)
        for index in {position.block for position, _ in self.window}:
            if (seconds := document.blocks[index].next_tick()) is not None:
                self._flush_by(monotonic() + seconds)

    # Painting

    @property
    def text_width(self) -> int:
        return max(2, self.size.width - MARGINS)

    def header(self) -> list[Row]:
        """The `header_height` rows that stay at the top."""
        return []

    def footer(self) -> list[Row]:
        """Rows that stay at the bottom."""
        return []

    def window_rows(self) -> list[Row]:
        """One row for each line of `window`."""
        return [Row(line) for _, line in self.window]

    def appearance(self) -> object:
        """Whatever else the rows depend on, so that a paint after it changed draws them anew."""
        return None

    def flush(self) -> None:
        """Bring the screen up to date now."""
        self._cancel_flush()
        before = self._rows
        if before is None or not self.is_attached:
            return
        covered = not self.screen.is_active and self.app.screen.styles.background.a == 1
        if covered or not self.size:
            self.redraw()
            return
        self._flushed_at = monotonic()
        rows = self._rows = self._compose_rows()
        changed = [y for y, row in enumerate(rows) if y >= len(before) or row != before[y]]
        if len(changed) > len(rows) // 2:
            self.refresh()
        elif changed:
            self.refresh(*(Region(0, y, self.size.width, 1) for y in changed))

    def render_lines(self, crop: Region) -> list[Strip]:
        size, palette, ground = self.size, palette_of(self.app), self.visual_style.rich_style
        if self._look != (look := (size, palette, ground, self.appearance())):
            self._look, self._rows = look, None
            self._renderer = Renderer(palette, ground, size.width, quiet=self.QUIET)
        if self._rows is None:
            self._rows = self._compose_rows()
        if self.styles.gutter.totals != (0, 0):
            return super().render_lines(crop)
        # Textual's own path copies each strip, which loses the escape codes cached on it.
        strips = [self.render_line(y) for y in crop.line_range]
        for line_filter in self.get_line_filters():
            background = self.background_colors[1]
            strips = [strip.apply_filter(line_filter, background) for strip in strips]
        if crop.width != size.width:
            strips = [strip.crop(crop.x, crop.right) for strip in strips]
        return strips

    def render_line(self, y: int) -> Strip:
        if self._renderer is None or self._rows is None or y >= len(self._rows):
            return Strip.blank(self.size.width, self.visual_style.rich_style)
        return self._renderer.strip(self._rows[y])

    def on_show(self) -> None:
        self.redraw()

    def on_hide(self) -> None:
        self.redraw()

    def on_unmount(self) -> None:
        self._cancel_flush()
        self._rows = None

    def redraw(self) -> None:
        """Draw every row anew at the next paint."""
        self._cancel_flush()
        self._rows = None
        self.refresh()

    def _flush_by(self, due: float) -> None:
        if self._flush_timer is None or due < self._flush_due:
            self._cancel_flush()
            self._flush_due = due
            self._flush_timer = asyncio.get_running_loop().call_later(
                max(0, due - monotonic()), self._flush_in_time
            )

    def _flush_in_time(self) -> None:
        # A key that is held down must not keep the frame away for good.
        if pacing.is_time_to_draw() or monotonic() - self._flush_due > _LONGEST_DELAY:
            # `call_next` runs it on the widget's own task, where an error is not swallowed.
            self.call_next(self._flush_and_paint)
        else:
            loop = asyncio.get_running_loop()
            self._flush_timer = loop.call_later(pacing.LOOK_SECONDS, self._flush_in_time)

    def _flush_and_paint(self) -> None:
        self.flush()
        if self._rows is not None and self.is_attached and self.screen.is_active:
            paint_now(self)

    def _cancel_flush(self) -> None:
        if self._flush_timer is not None:
            self._flush_timer.cancel()
            self._flush_timer = None

    def _compose_rows(self) -> list[Row]:
        self.place_window()
        height, rows = self.page_height, self.window_rows()
        more_above = len(rows) == height and self.top != Position(0)
        if not rows and self.empty_text:
            parts = text_parts(self.empty_text, "muted italic")
            rows = [Row(line) for part in parts for line in part.draw(self.text_width)][:height]
        if more_above or self.more_below:
            for y in self._thumb(height, more_above):
                rows[y] = rows[y]._replace(thumb=True)
        if self.more_below and self.FOLLOWS:
            rows[-1] = rows[-1]._replace(badge=MORE_BELOW)
        rows, footer = [*self.header(), *rows], self.footer()
        rows += [Row(Line())] * (self.size.height - len(rows) - len(footer))
        return [*rows, *footer][-self.size.height :]

    def _thumb(self, height: int, more_above: bool) -> range:
        depth = self.document.depth
        above = depth(self.top)
        below = depth(self.document.end) - depth(self.window[-1][0]) if self.more_below else 0
        size = max(1, min(height - 1, round(height * height / (above + height + below))))
        start = round((height - size) * above / max(1e-9, above + below)) if more_above else 0
        return range(start, start + size)
