"""The Thinking pane: the model's reasoning, under a heading for each turn."""

from collections.abc import Iterable, Sequence
from typing import ClassVar

from rich.cells import cell_len
from textual.binding import Binding, BindingType

from ..agent.protocol import events
from ..agent.protocol.text import one_line
from .lines.blocks import Block, Drawn, Part
from .lines.document import Position
from .lines.line import Line, line_of
from .lines.view import BlockView
from .markdown import Reply
from .text_width import shortened


class Heading(Block):
    """The line above one turn's thinking."""

    def __init__(self, turn: events.TurnStarted) -> None:
        self.turn = turn

    @property
    def position(self) -> Position:
        """Its own line, past the gap above it."""
        return Position(self.index, 0, min(self.index, 1))

    def build(self) -> Sequence[Part]:
        return [Drawn(self._draw)]

    def _draw(self, width: int) -> list[Line]:
        number = f"{self.turn.turn} "
        prompt = shortened(one_line(self.turn.prompt), width - len(number) - 3)
        rule = " " + "─" * (width - len(number) - cell_len(prompt) - 1)
        return [line_of((number, "bar bold"), (prompt, "text"), (rule, "faint"))]


class Thinking(BlockView):
    """The pane that shows the model's reasoning."""

    QUIET = SHRINKS = True
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("p", "turn(-1)", "Earlier turn", id="thinking.earlier"),
        Binding("n", "turn(1)", "Later turn", id="thinking.later"),
    ]

    def __init__(self, *, empty_text: str = "", id: str | None = None) -> None:
        super().__init__(empty_text=empty_text, id=id)
        self.live = True
        self.keep = True
        self._reply = Reply(self)
        self._headings: list[Heading] = []
        self._unheaded: events.TurnStarted | None = None
        """The running turn, until it has some thinking."""

    def handle(self, event: events.Event) -> None:
        match event:
            case events.ThinkingDelta():
                self._reply.add(event.text, live=self.live)
            case events.ReplyFinished():
                self._reply.finish()
            case events.ReplyDiscarded():
                self._reply.discard()
                if self._headings and self.document.blocks[-1] is self._headings[-1]:
                    self._unheaded = self._headings[-1].turn
                    self.discard(self._headings.pop())
            case events.TurnStarted() | events.TurnFinished():
                self._reply.finish()
                if not self.keep:
                    self.clear()
                self._unheaded = event if isinstance(event, events.TurnStarted) else None
            case _:
                pass

    def handle_earlier(self, past: Iterable[events.Event]) -> None:
        """Show, above all else, what came before."""
        earlier = Thinking()
        for event in past if self.keep else ():
            earlier.handle(event)
        self._headings[:0] = earlier._headings
        self.prepend(earlier.document.blocks)

    def append(self, block: Block) -> None:
        if self._unheaded:
            self._headings.append(Heading(self._unheaded))
            super().append(self._headings[-1])
            self._unheaded, block.spaced = None, False
        super().append(block)

    def clear(self) -> None:
        self._reply, self._headings, self._unheaded = Reply(self), [], None
        super().clear()

    def action_turn(self, direction: int) -> None:
        while direction < 0 and not (self._headings and self._headings[0].position < self.top):
            if not self.read_earlier(False):
                break
        if not self.window:
            return
        top = self.window[0][0]
        starts = (heading.position for heading in self._headings)
        if direction < 0:
            self.show_from(max((start for start in starts if start < top), default=Position(0)))
        else:
            self.show_from(
                min((start for start in starts if start > top), default=self.document.end)
            )
