"""What a log's entries add up to: the model's messages, the cost and the stored state."""

import json
from dataclasses import replace
from pathlib import Path

from ..models.provider import sendable_arguments
from ..protocol.errors import SessionError
from ..protocol.messages import (
    AssistantMessage,
    Attachment,
    ChangedFile,
    Json,
    Message,
    ToolCall,
    ToolMessage,
    Usage,
    UserMessage,
)
from ..protocol.text import valid_unicode
from ..store.entries import Entry
from ..store.snapshot import Snapshot
from .text import middle_cut

_LONGEST_ARGUMENT = 400


class Replayed:
    """The state after a branch of the log at `path`. A snapshot holds all of its attributes."""

    def __init__(self, entries: list[Entry], path: Path) -> None:
        self.system: str | None = None
        """Fixed at the first turn, so that later requests extend the first."""
        self.messages: list[Message] = []
        self.ids: list[int] = []
        """For each message, the id of the entry that made it."""
        self.shortened: set[int] = set()
        """The ids of the messages that are no longer as they were first stored."""
        self.measured: tuple[int, int] | None = None
        """How many of the messages the server last counted, and as how many tokens."""
        self.notes: list[str] = []
        """Notes that will go out with the next message from the user's side."""
        self.name = self.last_kind = ""
        self.turns = 0
        self.prompt_id = 0
        """The entry that began the latest turn."""
        self.in_turn = self.paused = False
        self.last_usage = self.total_usage = Usage()
        self.cost: float | None = 0
        """In dollars; None once a reply's price was unknown."""
        self.compaction_id = 0
        """The entry of the latest compaction."""
        self._lasting: dict[str, str] = {}
        self._state: Json = {}
        for entry in entries:
            try:
                self._restore(entry.data) if isinstance(entry, Snapshot) else self._apply(entry)
            except (LookupError, TypeError, ValueError):
                raise SessionError(f"{path} is damaged at entry {entry.id}.") from None

    def snapshot(self) -> Json:
        """Without what a subclass adds."""
        return {name: getattr(self, name) for name in vars(Replayed([], Path()))}

    def _restore(self, state: Json) -> None:
        vars(self).update(state)
        self.messages = [_message_from(each) for each in state["messages"]]
        self.shortened = set(state["shortened"])
        self.measured = tuple(state["measured"]) if state["measured"] else None
        self.last_usage = Usage(**state["last_usage"])
        self.total_usage = Usage(**state["total_usage"])

    def _last_step(self) -> tuple[AssistantMessage | None, list[ToolMessage]]:
        results: list[ToolMessage] = []
        for message in reversed(self.messages):
            if not isinstance(message, ToolMessage):
                return message if isinstance(message, AssistantMessage) else None, results
            results.append(message)
        return None, results

    def _apply(self, entry: Entry) -> None:
        data = entry.data
        match entry.kind:
            case "system":
                self.system = data["text"]
            case "prompt" | "steer" | "notes":
                text, notes = data.get("text", ""), tuple(self.notes)
                self._add(entry, UserMessage(text, notes, _attachments(data)))
                self.notes.clear()
                if entry.kind == "prompt":
                    self.turns, self.in_turn, self.prompt_id = self.turns + 1, True, entry.id
            case "note":
                self.notes.append(data["text"])
                if topic := data.get("topic"):
                    self._lasting.pop(topic, None)
                    self._lasting[topic] = data["text"]
            case "reply":
                reply = reply_from(data)
                self._add(entry, reply)
                if reply.usage:
                    self.measured = len(self.messages) - 1, reply.usage.input_tokens
                    self.last_usage = reply.usage
                if reply.usage or reply.origin:  # an interrupted reply has neither
                    self._spend(reply.usage or Usage(), reply.cost)
            case "side_request":
                self._spend(Usage(**data["usage"]), data["cost"])
            case "result":
                self._insert_result(entry.id, result_from(data))
            case "shorten":
                self._shorten(data["texts"], withdrawn="withdrawn" in data)
            case "compact":
                self._compact(entry)
            case "turn_end":
                self.in_turn, self.paused = False, data["status"] == "paused"
            case "state":
                self._state[data["key"]] = data["value"]
            case "rewind":
                self.name, self.cost = data["name"], data["cost"]
                self.total_usage = Usage(**data["usage"])
                self._state.update(data["state"])
            case "name":
                self.name = data["name"]
            case _:
                pass
        self.last_kind = entry.kind

    def _add(self, entry: Entry, message: Message) -> None:
        self.messages.append(message)
        self.ids.append(entry.id)

    def _shorten(self, texts: Json, *, withdrawn: bool) -> None:
        for place, entry_id in enumerate(self.ids):
            if (text := texts.get(str(entry_id))) is not None:
                message = self.messages[place]
                if isinstance(message, UserMessage):  # what the user wrote is never cut
                    notes = (text,) if isinstance(text, str) else tuple(text)
                    self.messages[place] = UserMessage("" if withdrawn else message.text, notes)
                elif isinstance(message, AssistantMessage):
                    calls = tuple(map(_abridged, message.calls))
                    self.messages[place] = replace(message, text=text, calls=calls)
                else:
                    self.messages[place] = replace(message, text=text, attachments=(), shows=None)
                self.shortened.add(entry_id)
                if self.measured and place < self.measured[0]:
                    self.measured = None

    def _compact(self, entry: Entry) -> None:
        wanted, native = set(entry.data["keep"]), entry.data.get("native")
        kept = [pair for pair in zip(self.ids, self.messages, strict=True) if pair[0] in wanted]
        summary = UserMessage("", tuple(entry.data["notes"]), native=native)
        self.ids = [entry.id, *(entry_id for entry_id, _ in kept)]
        self.messages = [summary, *(message for _, message in kept)]
        self.shortened &= wanted
        self.compaction_id = entry.id
        self.measured = None

    def _spend(self, usage: Usage, cost: float | None) -> None:
        self.total_usage += usage
        self.cost = None if cost is None or self.cost is None else self.cost + cost

    def _insert_result(self, entry_id: int, result: ToolMessage) -> None:
        """Parallel calls finish in any order, but some servers pair results with calls by place."""
        reply, results = self._last_step()
        order = {call.id: place for place, call in enumerate(reply.calls if reply else ())}
        at = len(self.messages) - sum(
            order[each.call_id] > order[result.call_id] for each in results
        )
        self.messages.insert(at, result)
        self.ids.insert(at, entry_id)


def _message_from(data: Json) -> Message:
    if "calls" in data:
        return reply_from(data)
    if "call_id" in data:
        return result_from(data)
    return UserMessage(data["text"], tuple(data["notes"]), _attachments(data), data["native"])


def _abridged(call: ToolCall) -> ToolCall:
    given: Json = json.loads(sendable_arguments(call))
    for name, value in given.items():
        if len(text := value if isinstance(value, str) else json.dumps(value)) > _LONGEST_ARGUMENT:
            given[name] = middle_cut(text, _LONGEST_ARGUMENT)
    return replace(call, arguments=valid_unicode(json.dumps(given, ensure_ascii=False)))


def reply_from(data: Json) -> AssistantMessage:
    calls = tuple(ToolCall(**call) for call in data["calls"])
    usage = Usage(**data["usage"]) if data["usage"] else None
    fields: Json = {**data, "calls": calls, "usage": usage}
    return AssistantMessage(**fields)


def result_from(data: Json) -> ToolMessage:
    changed = tuple(ChangedFile(**each) for each in data.get("changed", ()))
    fields: Json = {**data, "attachments": _attachments(data), "changed": changed}
    return ToolMessage(**fields)


def _attachments(data: Json) -> tuple[Attachment, ...]:
    return tuple(Attachment(**each) for each in data.get("attachments", ()))
