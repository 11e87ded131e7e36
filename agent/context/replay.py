"""A stored conversation as the events that once showed it."""

from collections.abc import Iterable, Iterator

from ..protocol import events
from ..protocol.events import Event
from ..protocol.messages import Json, ToolMessage
from ..store.log import Entry
from .replayed import result_from

_PAGE_ENTRIES, _MOST_PAGE_ENTRIES = 300, 1_500


def finished(result: ToolMessage) -> events.ToolFinished:
    return events.ToolFinished(
        result.call_id,
        result.name,
        result.target,
        result.status,
        result.text,
        result.summary,
        result.detail,
        result.seconds,
        result.exit_code,
        result.remarks,
        result.changed,
        result.more_changed,
    )


def pages(newest_first: Iterable[Entry], turns: int) -> Iterator[list[Event]]:
    """Newest first. A page holds whole turns, or whole steps of a very long one."""
    page: list[Entry] = []
    for entry in newest_first:
        between_turns = len(page) >= _PAGE_ENTRIES and entry.kind == "turn_end"
        if between_turns or (len(page) >= _MOST_PAGE_ENTRIES and page[-1].kind == "reply"):
            yield list(replay(reversed(page), turns))
            page = []
        page.append(entry)
        turns -= entry.kind == "prompt"
    if page:
        yield list(replay(reversed(page), turns))


def replay(entries: Iterable[Entry], turn: int = 0) -> Iterator[Event]:
    """`turn`: how many turns began before these entries."""
    arguments: dict[str, str] = {}
    opening: list[Event] = []
    for entry in entries:
        data: Json = entry.data
        match entry.kind:
            case "note" | "state" if shown := data.get("shown"):
                if data.get("opens_turn"):  # stored before its prompt, but shown below it
                    opening.append(events.Notice(shown))
                else:
                    yield events.Notice(shown)
            case "prompt":
                turn += 1
                yield events.TurnStarted(turn, data.get("shown") or data["text"])
                yield from opening
                opening.clear()
            case "steer":
                yield events.Steered(data["text"])
            case "reply":
                if data["reasoning"]:
                    yield events.ThinkingDelta(data["reasoning"])
                if data["text"]:
                    yield events.TextDelta(data["text"])
                yield events.ReplyFinished()
                arguments = {call["id"]: call["arguments"] for call in data["calls"]}
            case "result" | "user_command":
                result = result_from(data)
                given = arguments.get(result.call_id, "")
                yield events.ToolStarted(result.call_id, result.name, result.target, given)
                yield finished(result)
            case "compact":
                yield events.Notice("The conversation was compacted here; /tree has it as it was.")
            case "turn_end":
                yield events.TurnFinished(data["status"], reason=data["reason"])
            case _:
                pass
    yield from opening
