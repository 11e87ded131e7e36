"""The Conversation pane: prompts, answers, and what was done between them."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import ClassVar

from textual.binding import Binding, BindingType

from ..agent.protocol import events
from ..agent.protocol.text import counted, one_line
from .calls.call import GLYPHS, Call
from .calls.story import Asked, Command, Edit
from .calls.trace import Trace
from .calls.tracker import USER_PREFIX, Tracker
from .lines.blocks import Block, Part, text_parts
from .lines.cursor import Stop, stops_in
from .lines.document import Position
from .lines.find import FindView
from .lines.line import Piece
from .markdown import Markdown, Reply

FOLDED_LINES = 8
FOLDED_CHARACTERS = 600
_DEEPEST_INDENT = 8
_EDITS = ("edit_file", "write_file", "apply_patch", "undo")
_QUOTE = "│ "
"""Begins a line of a notice that holds another agent's words."""

_LEVELS: dict[str, tuple[Piece, str]] = {
    "info": (("· ", "muted"), "muted"),
    "warning": (("! ", "warning bold"), "warning"),
    "error": (("✗ ", "error bold"), "error"),
}


class Prompt(Block):
    """A message of the user's, folded when it is long."""

    what = "the prompt"
    folds = True

    def __init__(self, text: str, glyph: str) -> None:
        self._text, self._glyph = text, glyph

    @property
    def source(self) -> str:
        return self._text

    def weight(self) -> int:
        return super().weight() if self.opened else min(super().weight(), FOLDED_LINES)

    def unfold(self) -> None:
        self.opened = True
        self.rebuild()

    def unfolded_parts(self) -> Sequence[Part]:
        return self._band(self._text)

    def build(self) -> Sequence[Part]:
        text = self._text.rstrip()
        long = len(text) > FOLDED_CHARACTERS * 2 or text.count("\n") >= FOLDED_LINES * 2
        if self.opened or not long:
            return self._band(text)
        head = "\n".join(text[:FOLDED_CHARACTERS].split("\n")[:FOLDED_LINES])
        lines = text.count("\n", len(head))
        rest = (
            counted(lines, "more line")
            if lines
            else counted(len(text) - len(head), "more character")
        )
        note = text_parts(f"… {rest} · click to open", "muted", (("  ", "raised"),), fill="raised")
        return self._band(head) + note

    def _band(self, text: str) -> list[Part]:
        glyph = self._glyph, "primary bold raised"
        return text_parts(text.rstrip(), "bold", (glyph,), fill="raised")


class Note(Block):
    """A notice, warning or error in the conversation."""

    what = "the notice"

    def __init__(self, text: str, glyph: Piece, role: str) -> None:
        self._text, self._glyph, self._role = text, glyph, role

    @property
    def source(self) -> str:
        return self._text

    def build(self) -> Sequence[Part]:
        text = self._text.strip("\n")
        parts: list[Part] = []
        margin: Piece = ("  ", "")
        for lead, lines in groupby(text.split("\n"), _lead):  # a wrapped line repeats its lead
            body = "".join(f"{line.removeprefix(lead)}\n" for line in lines)
            first, again = margin if parts else self._glyph, (lead, self._role)
            role = "" if lead == _QUOTE else self._role
            parts += text_parts(body, role, (first, again), (margin, again))
        return parts


def _lead(line: str) -> str:
    indent = len(line) - len(line.lstrip(" "))
    return _QUOTE if line.startswith(_QUOTE) else " " * min(indent, _DEEPEST_INDENT)


class Conversation(FindView):
    """The pane that shows the user's messages, the answers and what was done between them."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "close", "Close", id="conversation.close"),
        Binding("enter", "fold", "Open", id="conversation.fold"),
        Binding("p", "move(-1)", "Previous", id="conversation.previous"),
        Binding("n", "move(1)", "Next", id="conversation.next"),
        Binding("c", "copy", "Copy", id="conversation.copy"),
        Binding("slash", "find", "Find", id="conversation.find"),
    ]

    def __init__(self, *, empty_text: str = "", id: str | None = None) -> None:
        super().__init__(empty_text=empty_text, id=id)
        self.live = True
        self._reset()

    def handle(self, event: events.Event) -> None:
        match event:
            case events.TextDelta():
                self._reply.add(event.text, live=self.live)
            case events.ThinkingDelta() | events.ToolCallDelta():
                pass
            case events.ReplyFinished():
                self._reply.finish()
            case events.ReplyDiscarded():
                self._reply.discard()
            case events.TurnStarted():
                self._reply.finish()
                self._tracker.handle(event)
                self.append(Prompt(event.prompt, "❯ "))
            case events.Steered():
                self.append(Prompt(event.text, "↳ "))
            case events.Notice():
                self._note(event.text, *_LEVELS[event.level])
            case events.Retrying():
                wait = f"in {event.seconds:.0f}s" if event.seconds >= 1 else "now"
                count = f"{event.attempt} of {event.attempts}"
                text = f"{one_line(event.reason)} · retrying {wait} ({count})"
                self._note(text, ("↻ ", "warning"), "muted")
            case events.TurnFinished():
                self._reply.finish()
                self._tracker.handle(event)
                self._note_ending(event)
            case _:
                self._tracker.handle(event)

    def handle_earlier(self, past: Iterable[events.Event]) -> None:
        """Show, above all else, what came before."""
        earlier = Conversation()
        for event in past:
            earlier.handle(event)
        self.prepend(earlier.document.blocks)

    def add_markdown(self, text: str) -> None:
        self.append(Markdown(text, what="the text"))

    def clear(self) -> None:
        self._reset()
        super().clear()

    def copy_last_message(self) -> None:
        self._copy(next(map(Stop, self._answers()), None), "answer")

    def copy_last_code(self) -> None:
        likely = (
            answer
            for answer in self._answers()
            if any(mark in answer.source for mark in ("```", "~~~", "    ", "\t"))
        )
        stops = (stop for answer in likely for stop in reversed(stops_in(answer)) if stop.listing)
        self._copy(next(stops, None), "code block")

    def clicked(self, position: Position) -> None:
        super().clicked(position)
        for block in self.document.blocks[position.block : position.block + 1]:
            at_the_fold = 0 < position.part == len(block.parts()) - 1
            if not block.opened and (at_the_fold or isinstance(block, Call | Trace)):
                self.action_fold()

    def _reset(self) -> None:
        self._reply = Reply(self, "the answer")
        self._tracker = Tracker(self._add_call, self._call_changed)
        self._trace_of: dict[Call, Trace] = {}

    def _answers(self) -> Iterator[Block]:
        """Newest first."""
        seen = 0
        while (unseen := len(self.document.blocks) - seen) or self.read_earlier(False):
            blocks = reversed(self.document.blocks[:unseen])
            yield from (block for block in blocks if block.what == "the answer")
            seen += unseen

    def _copy(self, stop: Stop | None, wanted: str) -> None:
        if stop:
            self.post_message(stop.copy())
        else:
            self.notify(f"There is no {wanted} to copy yet.")

    def _note(self, text: str, glyph: Piece, role: str) -> None:
        note, last = Note(text, glyph, role), self.document.blocks[-1:]
        short = "\n" not in text
        note.spaced = not any(short and isinstance(b, Note) and "\n" not in b.source for b in last)
        self.append(note)

    def _note_ending(self, event: events.TurnFinished) -> None:
        if event.status == "failed":
            self._note(event.reason or "The turn failed.", *_LEVELS["error"])
        elif event.status == "paused":
            reason = f": {event.reason.rstrip('.')}" if event.reason else ""
            self._note(f"Paused{reason}. Press enter to go on.", ("‖ ", "warning bold"), "warning")
        elif event.status == "interrupted":
            self._note("Interrupted", GLYPHS["interrupted"], "muted")

    def _add_call(self, call_id: str, name: str) -> Call:
        if name in ("run_shell", "job"):
            self.append(call := Command(name, by_user=call_id.startswith(USER_PREFIX)))
        elif name == "ask_user":
            self.append(call := Asked(name))
        elif name in _EDITS:
            self.append(call := Edit(name))
        else:
            trace = self.document.blocks[-1] if self.document.blocks else None
            if not isinstance(trace, Trace):
                self.append(trace := Trace())
            trace.calls.append(call := Call(name))
            call.opened, self._trace_of[call] = True, trace
        return call

    def _call_changed(self, call: Call) -> None:
        result = call.result
        if isinstance(call, Edit) and result and result.status == "ok" and not result.summary:
            return self.discard(call)  # an earlier edit of the file shows both
        block = self._trace_of.get(call, call)
        block.rebuild()
        return self.changed(block)
