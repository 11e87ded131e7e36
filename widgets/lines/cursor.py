"""A view with a current block, or a current code block inside one."""

from collections.abc import Iterator
from typing import NamedTuple

from ...agent.protocol.text import plain
from ..messages import CopyRequested
from .blocks import Block
from .document import GAP, Position
from .render import Row
from .view import BlockView


class Stop(NamedTuple):
    """A place that the cursor stops at: a block, or one code block in it."""

    block: Block
    listing: object | None = None
    """One code block of it; None for the whole."""

    def holds(self, position: Position) -> bool:
        if position.block != self.block.index:
            return False
        parts = self.block.parts()[position.part : position.part + 1]
        return self.listing is None or any(part.listing is self.listing for part in parts)

    def extent(self) -> tuple[Position, Position]:
        """Where it starts, and where what follows it starts."""
        index = self.block.index
        own = [n for n, part in enumerate(self.block.parts()) if part.listing is self.listing]
        if self.listing is None or not own:
            return Position(index), Position(index + 1)
        return Position(index, own[0]), Position(index, own[-1] + 1)

    def copy(self) -> CopyRequested:
        if self.listing is None:
            return CopyRequested(plain(self.block.source), self.block.what)
        code = "".join(part.source for part in self.block.parts() if part.listing is self.listing)
        return CopyRequested(code.removesuffix("\n"), "the code block")


def stops_in(block: Block) -> list[Stop]:
    if not block.what:
        return []
    listings = dict.fromkeys([None, *(part.listing for part in block.parts())])
    return [Stop(block, listing) for listing in listings]


class CursorView(BlockView):
    """A view with a cursor that moves from block to block, and copies the one it is on."""

    _chosen: Stop | None = None

    def current(self) -> Stop | None:
        """The chosen stop while it is on screen, else the lowest block that is."""
        if self._chosen and any(self._chosen.holds(position) for position, _ in self.window):
            return self._chosen
        for position, _ in reversed(self.window):
            for block in self.document.blocks[position.block : position.block + 1]:
                if block.what:
                    return Stop(block)
        return None

    def choose(self, stop: Stop) -> None:
        """Make a stop current, and scroll as little as shows it (or its start, if it is tall)."""
        self._chosen = stop
        if self.window:
            self.reveal(*stop.extent())

    def action_move(self, direction: int) -> None:
        while not (stop := next(self._stops_beyond(direction), None)) and direction < 0:
            if not self.read_earlier(False):
                break
        if stop:
            self.choose(stop)
        else:
            self.action_bottom() if direction > 0 else self.action_top()

    def action_fold(self) -> None:
        if (stop := self.current()) and stop.block.folds:
            self.set_open(stop.block, not stop.block.opened)

    def action_close(self) -> None:
        if stop := self.current():
            self.set_open(stop.block, False)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action == "close":
            return self._selected is None and bool((stop := self.current()) and stop.block.opened)
        return super().check_action(action, parameters)

    def set_open(self, block: Block, opened: bool) -> None:
        """One that is still growing is followed; any other is shown from its start."""
        block.opened = opened
        block.rebuild()
        self.changed(block)
        self.choose(Stop(block))
        if block is self.document.blocks[-1] and (block.next_tick() is not None or not opened):
            self.following = True
            self.flush()
        self.refresh_bindings()

    def action_copy(self) -> None:
        if stop := self.current():
            self.post_message(stop.copy())

    def action_bottom(self) -> None:
        self._chosen = None
        super().action_bottom()

    def clear(self) -> None:
        self._chosen = None
        super().clear()

    def discard(self, block: Block) -> None:
        if self._chosen and self._chosen.block is block:
            self._chosen = None
        super().discard(block)

    def clicked(self, position: Position) -> None:
        for block in self.document.blocks[position.block : position.block + 1]:
            for stop in stops_in(block):
                if stop.holds(position):
                    self._chosen = stop

    def decorate(self, rows: list[Row]) -> None:
        if self.has_focus and (stop := self.current()):
            for y, (position, line) in enumerate(self.window):
                if line is not GAP and stop.holds(position):
                    rows[y] = rows[y]._replace(cursor=True)

    def watch_has_focus(self, _has_focus: bool) -> None:
        super().watch_has_focus(_has_focus)
        self.flush()

    def _stops_beyond(self, direction: int) -> Iterator[Stop]:
        if not self.window:
            return
        blocks, here = self.document.blocks, self.current()
        index = here.block.index if here else self.window[0][0].block
        while 0 <= index < len(blocks):
            stops = stops_in(blocks[index])[::direction]
            yield from stops[stops.index(here) + 1 :] if here and here in stops else stops
            index += direction
