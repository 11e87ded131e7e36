"""What Review shows, how tall it is, and moving about in it."""

import asyncio
from typing import TYPE_CHECKING, Literal

from textual import events

from ..compat import keymap_of
from ..lines.document import Document, Position
from ..lines.line import line_of
from ..lines.render import MARGINS, Row
from ..lines.viewport import Viewport
from ..palette import palette_of
from ..syntax import language_of
from . import bars
from .item import Item
from .queue import Queue

if TYPE_CHECKING:
    from ..inner_editor import InnerEditor
    from .document import ItemDocument

Mode = Literal["look", "edit", "advise", "answer", "comment", "find", "rules"]
_LABELS: dict[Mode, str] = {
    "advise": " Instead:",
    "answer": " Answer:",
    "comment": " Comment:",
    "find": " Find:",
}
"""The modes with an editor of one line."""

SPLIT_WIDTH = 100
_FIRST_LINE = Position(0)
_TWO_KEY_LINES_FROM = 11
_COMMAND_EDITOR_ROWS = 4
_FILE_EDITOR_ROWS = 20


class ReviewView(Viewport):
    """Shows the current item between a head line and its keys, with a cursor on a file or hunk."""

    FOLLOWS = False

    def __init__(self, *, id: str | None = None) -> None:
        super().__init__(id=id)
        self._queue = Queue()
        self._diff: Item | None = None
        """A diff to look at. It lies over the queue until it is closed or a question comes."""
        self._mode: Mode = "look"
        self._editor: InnerEditor | None = None
        self._changed_paths: list[str] = []
        self._side_by_side = False
        self._laid_out: tuple[object, ItemDocument] | None = None
        self._lexing = False
        self._offset: int | None = None
        """The line of the hunk that a comment is being written for; None for all of it."""

    @property
    def side_by_side(self) -> bool:
        return self._side_by_side

    @side_by_side.setter
    def side_by_side(self, wanted: bool) -> None:
        self._side_by_side = wanted
        self._sync()

    @property
    def waiting(self) -> int:
        return len(self._queue.items)

    @property
    def active(self) -> bool:
        return self._item is not None

    @property
    def wanted_height(self) -> int:
        if (item := self._item) is None:
            return 1
        body = self._document_of(item).height
        if self._mode == "edit":
            body = max(body, _FILE_EDITOR_ROWS if item.edits_files else _COMMAND_EDITOR_ROWS)
        return self.header_height + body + len(self._foot(item, roomy=True))

    def hints(self, item: Item) -> list[bars.Hint]:
        raise NotImplementedError

    # Painting

    @property
    def text_width(self) -> int:
        return max(2, self._width - MARGINS)

    @property
    def header_height(self) -> int:
        return 2 if self.waiting > 1 and not self._diff else 1

    def appearance(self) -> object:
        return self.has_focus, keymap_of(self)

    def header(self) -> list[Row]:
        if (item := self._item) is None:
            return _rows([bars.idle_line(self._changed_paths, self._width)])
        state = "↓ more below" if len(item.stops) < 2 and self.more_below else ""
        if self._mode == "edit":
            state = bars.editing(item)
        lines = [bars.head(item, self._width, self._document_of(item).totals, state)]
        if self.header_height > 1:
            reverse = bool(palette_of(self.app).cursor.reverse)
            lines.insert(0, bars.tabs(self._queue.items, item, self._width, reverse_video=reverse))
        return _rows(lines)

    def footer(self) -> list[Row]:
        if (item := self._item) is None:
            return []
        needed = self.header_height + self._document_of(item).height + 2
        return _rows(self._foot(item, roomy=self.size.height >= min(needed, _TWO_KEY_LINES_FROM)))

    def window_rows(self) -> list[Row]:
        if (item := self._item) is None:
            return []
        document = self._document_of(item)
        self._start_lexing(document)
        if picked := self._picked(item):
            return [
                Row(line, ((0, len(line.text), "selection"),), True)
                if at[:2] == picked[:2]
                else Row(line)
                for at, line in self.window
            ]
        if len(item.stops) < 2:
            return super().window_rows()
        start, end = document.extent(item.stop)
        return [Row(line, cursor=start <= position < end) for position, line in self.window]

    # Moving

    def place_window(self) -> None:
        """Each item keeps its own place, which the viewport takes up when the item is shown."""
        item = self._item
        self.document = self._document_of(item) if item else Document()
        self.top = item.top if item else _FIRST_LINE
        super().place_window()
        if item and self.size:
            item.top = self.top

    def show_from(self, top: Position) -> None:
        if item := self._item:
            item.top = top
            self.place_window()
            self.redraw()

    def scroll_lines(self, lines: int) -> None:
        """Scroll, and keep the cursor on a stop that can be seen."""
        if (item := self._item) is None or self._mode == "edit":
            return
        self.place_window()
        super().scroll_lines(lines)
        document = self._document_of(item)
        if seen := [stop for at, _ in self.window if (stop := document.stop_at(at)) is not None]:
            item.stop = min(max(item.stop, seen[0]), seen[-1])

    def reveal_stop(self) -> None:
        if (item := self._item) and item.stops:
            self.place_window()
            start, end = self._document_of(item).extent(item.stop)
            self.reveal(start, end)
            # With the first stop comes what stands above it, unless that would push it off screen.
            if item.stop == 0 and self.document.moved(start, 2 - self.page_height) <= _FIRST_LINE:
                self.show_from(_FIRST_LINE)

    def action_move(self, by: int) -> None:
        """Go to the next or previous stop; where there is none, scroll that way."""
        if (item := self._item) and 0 <= item.stop + by < len(item.stops):
            item.stop += by
            self.reveal_stop()
        else:
            self.scroll_lines(by * max(self.page_height // 2, 1))

    def action_step(self, direction: int) -> None:
        if (item := self._item) and item.is_question:
            item.option = min(max(item.option + direction, 0), len(item.approval.options))
            at = self._document_of(item).option_at(item.option)
            self.reveal(at, at._replace(part=at.part + 1))
            self.redraw()
        else:
            super().action_step(direction)

    def action_page(self, direction: int) -> None:
        self.scroll_lines(direction * max(self.page_height - 1, 1))

    def action_edge(self, direction: int) -> None:
        if item := self._item:
            item.stop = 0 if direction < 0 else max(len(item.stops) - 1, 0)
            self.show_from(_FIRST_LINE if direction < 0 else self._document_of(item).end)

    def on_click(self, event: events.Click) -> None:
        if (item := self._item) and self._mode == "look" and (at := event.get_content_offset(self)):
            y, document = at.y - self.header_height, self._document_of(item)
            stop = document.stop_at(self.window[y][0]) if 0 <= y < len(self.window) else None
            item.stop = item.stop if stop is None else stop
            self.redraw()

    def action_split(self) -> None:
        self._side_by_side = not self._side_by_side
        self.reveal_stop()

    # Writing

    @property
    def is_edited(self) -> bool:
        return bool(self._editor and self._editor.is_changed)

    async def open_editor(self, mode: Mode, text: str | None = None) -> None:
        """For "edit" it holds `text`, or else the file or command under the cursor."""
        from ..inner_editor import InnerEditor

        if (item := self._item) is None:
            return
        file, self._offset = item.current.file, None
        if mode == "advise":
            editor = InnerEditor("", placeholder="what should the model do?")
        elif mode == "answer":
            editor = InnerEditor("")
        elif mode != "edit":
            editor = InnerEditor(item.comments.get(item.place(None), "") * (mode == "comment"))
        elif text is not None:
            editor = InnerEditor(text, line=0)
        elif item.edits_files:
            language = language_of(item.files[file].path)
            text = item.unsaved.get(file, item.editable(file))
            editor = InnerEditor(text, language=language, line=item.line_of_stop())
        else:
            editor = InnerEditor(item.unsaved.get(file, item.text), language="bash")
        self._mode, self._editor = mode, editor
        self._place_editor()
        await self.mount(editor)
        editor.has_focus = self.has_focus

    def close_editor(self) -> None:
        if self._editor:
            self._editor.remove()
        self._mode, self._editor, self._offset = "look", None, None

    def paste(self, text: str) -> None:
        if self._editor:
            self._editor.type(" ".join(text.split()) if self._mode in _LABELS else text)

    def move_comment(self, key: str) -> bool:
        """Up and down narrow a comment to one line of its hunk. False for any other key."""
        item, editor = self._item, self._editor
        if not (item and editor and self._mode == "comment" and key in ("up", "down")):
            return False
        if (hunk := item.current_hunk) is not None:
            at = item.files[item.current.file].hunks[hunk]
            offsets = [None, *range(at.new_end - at.new_start)]
            is_untouched = editor.value == item.comments.get(item.place(self._offset), "")
            step = offsets.index(self._offset) + (1 if key == "down" else -1)
            self._offset = offsets[step % len(offsets)]
            if is_untouched:
                editor.clear()
                editor.type(item.comments.get(item.place(self._offset), ""))
            if picked := self._picked(item):
                self.reveal(picked, picked._replace(part=picked.part + 1))
        return True

    def save_comment(self) -> None:
        """An empty one deletes what was there."""
        if (item := self._item) and self._editor:
            place = item.place(self._offset)
            item.comments.pop(place, None)
            if text := self._editor.value.strip():
                item.comments[place] = text
        self.close_editor()

    def _picked(self, item: Item) -> Position | None:
        if self._offset is None or (hunk := item.current_hunk) is None:
            return None
        line = item.files[item.current.file].hunks[hunk].new_start + self._offset
        return self._document_of(item).position_of(item.stop, line)

    def _sync(self) -> None:
        """Called when what is shown has changed."""

    @property
    def _item(self) -> Item | None:
        return self._diff or self._queue.current

    @property
    def _width(self) -> int:
        return self.size.width or self.app.size.width

    def _can_split(self, item: Item) -> bool:
        return self._width >= SPLIT_WIDTH and self._document_of(item).has_both_sides

    def _document_of(self, item: Item) -> "ItemDocument":
        width, split = self._width, self._side_by_side and self._width >= SPLIT_WIDTH
        conditions = (item, item.lines, item.text, item.output_expanded, width, split)
        conditions += tuple(item.comments.items())
        if self._laid_out is None or self._laid_out[0] != conditions:
            from .document import ItemDocument

            title = "" if bars.title_fits(item, width) else bars.title_of(item)
            document = ItemDocument(item, self.text_width, split=split, title=title)
            self._laid_out = conditions, document
        return self._laid_out[1]

    def _foot(self, item: Item, *, roomy: bool) -> list[bars.Bar]:
        keys = bars.key_lines(self.hints(item), self._width, 2 if roomy else 1, live=self.has_focus)
        if self._mode == "rules":
            return bars.rule_lines(item.approval.rules, self._width) + keys
        if self._mode in _LABELS:
            return [[(_LABELS[self._mode], "primary bold")], *keys]
        return keys

    def _place_editor(self) -> None:
        if (editor := self._editor) is None or self._item is None:
            return
        above, rows = self.header_height, self.page_height
        if self._mode in _LABELS:
            left = len(_LABELS[self._mode]) + 1
            editor.styles.margin, editor.styles.height = (above + rows, 0, 0, left), 1
        else:
            editor.styles.margin, editor.styles.height = (above, 0, 0, 0), rows

    def _start_lexing(self, document: "ItemDocument") -> None:
        """Colours are found in a thread, so that no lexer can hold up a key."""
        context = document.context
        if self._lexing or not context.unlexed:
            return
        wanted, self._lexing = dict(context.unlexed), True
        context.unlexed.clear()

        async def lex() -> None:
            for source, lines in wanted.items():
                await asyncio.to_thread(source.lex, lines)
            context.lexings += 1
            self._lexing = False
            self.redraw()

        self.run_worker(lex, group="colours")


def _rows(lines: list[bars.Bar]) -> list[Row]:
    return [Row(line_of(*pieces), margins=False) for pieces in lines]
