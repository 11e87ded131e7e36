"""The text view of a pane: a viewport with scrolling keys and mouse selection."""

from typing import ClassVar

from textual import events
from textual.binding import Binding, BindingType

from ..messages import CopyRequested
from .blocks import Block
from .document import Position
from .render import LEFT_MARGIN, MARGINS, Row
from .selection import Point, Selection, point_at, word_at
from .viewport import MORE_BELOW, Viewport


class BlockView(Viewport, can_focus=True):
    """A viewport that scrolls with the keys, and copies text that the mouse selects."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,k", "step(-1)", "Up", show=False, id="view.up"),
        Binding("down,j", "step(1)", "Down", show=False, id="view.down"),
        Binding("pageup", "page(-1)", "Page up", show=False, id="view.page_up"),
        Binding("pagedown", "page(1)", "Page down", show=False, id="view.page_down"),
        Binding("home", "top", "Top", show=False, id="view.top"),
        Binding("end", "bottom", "Bottom", show=False, id="view.bottom"),
        Binding("escape", "deselect", "Deselect", show=False, id="view.deselect"),
    ]
    _selected: Selection | None = None
    _pressed: Point | None = None

    def prepend(self, blocks: list[Block]) -> None:
        def moved(point: Point) -> Point:
            return point._replace(position=point.position.below(len(blocks)))

        self._pressed = self._pressed and moved(self._pressed)
        self._selected = self._selected and Selection(*map(moved, self._selected))
        super().prepend(blocks)

    def discard(self, block: Block) -> None:
        self._selected = self._pressed = None
        super().discard(block)

    def clear(self) -> None:
        self._selected = self._pressed = None
        super().clear()

    @property
    def pinned(self) -> bool:
        # Text must not slide away under a pointer that is selecting it.
        return self._pressed is not None

    def place_window(self) -> None:
        if self.text_width != self.document.width:
            self._selected = self._pressed = None
        super().place_window()
        if self.more_below and self._selected:
            self.following = False

    def window_rows(self) -> list[Row]:
        rows = super().window_rows()
        self.decorate(rows)
        if self._selected:
            for y, placed in enumerate(self.window):
                if span := self._selected.span(*placed):
                    rows[y] = rows[y]._replace(marks=(*rows[y].marks, span))
        return rows

    def decorate(self, rows: list[Row]) -> None:
        """Change the rows, one for each line of `window`, before the selection is drawn on them."""

    def on_mouse_down(self, event: events.MouseDown) -> None:
        at = event.get_content_offset(self)
        if event.button != 1 or at is None or not self._rows or at.y >= self.page_height:
            return
        self.action_deselect()
        if self._rows[at.y].badge and at.x >= self.size.width - MARGINS - len(MORE_BELOW):
            self.action_bottom()
        elif self.window:
            self._pressed = self._point(event)
            self.capture_mouse()

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if self._pressed is None or not self.window:
            return
        y = event.get_content_offset_capture(self).y
        if beyond := min(y, 0) or max(y - self.page_height + 1, 0):
            self.scroll_lines(beyond)
        point = self._point(event)
        if self._selected or point != self._pressed:
            self._selected = Selection(self._pressed, point)
            self.flush()

    def on_mouse_up(self, event: events.MouseUp) -> None:
        pressed, self._pressed = self._pressed, None
        self.release_mouse()
        if pressed and self._selected:
            self._copy_selection()
        elif pressed and event.get_content_offset_capture(self).y < len(self.window):
            self.clicked(pressed.position)
        if pressed:
            self.flush()

    def on_click(self, event: events.Click) -> None:
        at = event.get_content_offset(self)
        if event.chain == 2 and at is not None and at.y < len(self.window):
            self._selected = word_at(self._point(event), self.window[at.y][1])
            self._copy_selection()
            self.flush()

    def clicked(self, position: Position) -> None:
        """A line was clicked without dragging."""

    def action_deselect(self) -> None:
        self._selected = None
        self.flush()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        return self._selected is not None if action == "deselect" else True

    def _point(self, event: events.MouseEvent) -> Point:
        x, y = event.get_content_offset_capture(self)
        if y >= len(self.window):
            return point_at(self.window[-1], self.size.width)
        return point_at(self.window[max(0, y)], x - LEFT_MARGIN)

    def _copy_selection(self) -> None:
        if self._selected and (text := self._selected.text(self.document)):
            self.post_message(CopyRequested(text, "the selection"))
