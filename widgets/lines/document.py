"""All of a view's blocks as one run of lines, laid out only where it is read."""

from collections import OrderedDict
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from .blocks import Block, Part
from .line import Line

CACHED_PARTS = 400
GAP = Line()


class Position(NamedTuple):
    """A line's address, which needs no knowledge of how tall the blocks above it are."""

    block: int
    part: int = 0
    line: int = 0

    def below(self, blocks: int) -> "Position":
        """Where it is once that many blocks were put above it."""
        return self._replace(block=self.block + blocks)


Placed = tuple[Position, Line]


class Document:
    """A list of blocks, read as lines in either direction from any position."""

    def __init__(self) -> None:
        self.blocks: list[Block] = []
        self.width = 80
        self._drawn: OrderedDict[Part, tuple[object, Sequence[Line]]] = OrderedDict()
        self._weight_above = [0]

    @property
    def end(self) -> Position:
        return Position(len(self.blocks))

    def append(self, block: Block) -> None:
        block.index = len(self.blocks)
        self.blocks.append(block)

    def prepend(self, blocks: list[Block]) -> None:
        self.blocks[:0] = blocks
        for index, block in enumerate(self.blocks):
            block.index = index
        self._weight_above = [0]

    def remove(self, block: Block) -> None:
        self.reweigh(block)
        del self.blocks[block.index]
        for later in self.blocks[block.index :]:
            later.index -= 1

    def reweigh(self, block: Block) -> None:
        del self._weight_above[block.index + 1 :]

    def lines(self, block: Block, index: int, part: Part) -> Sequence[Line]:
        """The lines of a block's part number `index`."""
        key = self.width, part.shape()
        cached = self._drawn.get(part)
        if cached is None or cached[0] != key:
            cached = self._drawn[part] = key, part.draw(self.width)
            if len(self._drawn) > CACHED_PARTS:
                self._drawn.popitem(last=False)
        self._drawn.move_to_end(part)
        return [GAP, *cached[1]] if index == 0 and block.index and block.spaced else cached[1]

    def lines_at(self, position: Position) -> Sequence[Line]:
        """The lines of the part that holds a position; none when that part is gone."""
        if position.block >= len(self.blocks):
            return []
        block = self.blocks[position.block]
        parts = block.parts()
        if position.part >= len(parts):
            return []
        return self.lines(block, position.part, parts[position.part])

    def forward(self, start: Position) -> Iterator[Placed]:
        """The lines from `start` on."""
        for b in range(start.block, len(self.blocks)):
            block = self.blocks[b]
            parts = block.parts()
            for p in range(start.part if b == start.block else 0, len(parts)):
                lines = self.lines(block, p, parts[p])
                for n in range(start.line if (b, p) == start[:2] else 0, len(lines)):
                    yield Position(b, p, n), lines[n]

    def backward(self, stop: Position) -> Iterator[Placed]:
        """The lines before `stop`, nearest first."""
        for b in range(min(stop.block, len(self.blocks) - 1), -1, -1):
            if (b, 0, 0) == stop:
                continue
            block = self.blocks[b]
            parts = block.parts()
            last = min(stop.part, len(parts) - 1) if b == stop.block else len(parts) - 1
            for p in range(last, -1, -1):
                lines = self.lines(block, p, parts[p])
                count = min(stop.line, len(lines)) if (b, p) == stop[:2] else len(lines)
                for n in range(count - 1, -1, -1):
                    yield Position(b, p, n), lines[n]

    def moved(self, start: Position, lines: int) -> Position:
        """The position some lines below `start` (above, if negative), as far as there is one."""
        if lines < 0:
            passed = list(islice(self.backward(start), -lines))
        else:
            passed = list(islice(self.forward(start), lines + 1))
        return passed[-1][0] if passed else start

    def resize(self, width: int, anchor: Position) -> Position:
        """Change the width; the result is where the text at `anchor` went."""
        before = len(self.lines_at(anchor)) if anchor.line else 0
        self.width = width
        if not before:
            return anchor
        return anchor._replace(line=anchor.line * len(self.lines_at(anchor)) // before)

    def depth(self, position: Position) -> float:
        """Roughly how many lines lie above a position."""
        above = self._weight_above
        for block in self.blocks[len(above) - 1 :]:
            above.append(above[-1] + block.weight())
        if position.block >= len(self.blocks):
            return above[-1]
        within = position.part + position.line / max(1, len(self.lines_at(position)))
        share = within / max(1, len(self.blocks[position.block].parts()))
        return above[position.block] + share * (above[position.block + 1] - above[position.block])
