"""The conversation, derived from the log. Each change is written there before it takes effect."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from ..protocol.messages import (
    AssistantMessage,
    Attachment,
    Json,
    ToolCall,
    ToolMessage,
    Usage,
    UserMessage,
)
from ..protocol.text import valid_unicode
from ..store.log import Entry, SessionLog
from ..system.keys import each_text
from .replayed import Replayed, reply_from, result_from
from .tokens import Sizes

AS_DATA = ", as data:\n"
"""Marks a note that holds a file or output, which may be cut, rather than guidance."""
CUT = "[Cut to fit the window."
"""Begins the last line of a text that is no longer whole."""
_MESSAGE_WITHDRAWN = "[A message was withdrawn here, because the provider declined it.]"
_RESULT_WITHDRAWN = "[This result was withdrawn, because the provider declined to go on from it.]"
_SPENT = ("origin", "cost", "seconds", "agent")
BREAK_CAUSE = "break_cause"
"""The state key for why the next request will not extend the last."""


class History(Replayed):
    """One session's conversation and stored state, rebuilt from its log's entries."""

    def __init__(
        self,
        log: SessionLog,
        entries: list[Entry],
        redactor: Callable[[str, Json], Callable[[str], str]],
        on_spent: Callable[[Json], None] | None = None,
    ) -> None:
        self.log = log
        self._redactor = redactor
        """Given a new entry's kind and data, gives what masks its texts."""
        self._on_spent = on_spent
        """Given each new request's `origin`, `usage`, `cost` and `seconds`."""
        self._sizes = Sizes()
        self.switch(entries)
        log.snapshot_as_opened(self.snapshot)

    def switch(self, entries: list[Entry]) -> None:
        """Start over from these entries, a branch of the log."""
        super().__init__(entries, self.log.path)
        self.attaching: list[Attachment] = []
        """What goes with the prompt that is about to be stored."""
        self.is_typed = True
        """Whether that prompt is the user's own words, and not a command's or an agent's."""

    def sync(self) -> None:
        """Make the log survive a power cut, and keep it quick to resume. It blocks."""
        self.log.sync()
        self.log.renew_snapshot(lambda entries: Replayed(entries, self.log.path).snapshot())

    def record(self, kind: str, **data: Any) -> Entry:
        redact = self._redactor(kind, data)
        entry = self.log.append(kind, each_text(data, lambda text: valid_unicode(redact(text))))
        self._apply(entry)
        spends = kind in ("reply", "side_request") and (data["usage"] or data.get("origin"))
        if spends and self._on_spent:
            spent = {key: data[key] for key in _SPENT if key in data}
            self._on_spent({**spent, "usage": data["usage"] or asdict(Usage())})
        return entry

    def add_prompt(self, kind: str, **data: str) -> Entry:
        """A `prompt` or a `steer`, with what is being attached."""
        attached, self.attaching = [asdict(each) for each in self.attaching], []
        return self.record(kind, **data, **({"attachments": attached} if attached else {}))

    def add_reply(self, reply: AssistantMessage) -> AssistantMessage:
        return reply_from(self.record("reply", **asdict(reply)).data)

    def add_result(self, result: ToolMessage) -> ToolMessage:
        """Gives the result as it was stored: without keys, and valid Unicode."""
        return result_from(self.record("result", **asdict(result)).data)

    def note(self, text: str, *, lasting: str = "", shown: str = "") -> None:
        """Tell the model something before its next step.

        The newest note of each `lasting` topic is said again after a compaction. `shown` is what
        a resumed conversation shows in its place.
        """
        extras = {"topic": lasting, "shown": shown}
        self.record("note", text=text, **{key: value for key, value in extras.items() if value})

    def notes_in_context(self) -> list[str]:
        """Oldest first. Unlike a record of what was told, it follows rewinds and compaction."""
        users = (each for each in self.messages if isinstance(each, UserMessage))
        return [*(note for each in users for note in each.notes), *self.notes]

    def repeat_lasting_notes(self) -> None:
        present = set(self.notes_in_context())
        for text in [text for text in self._lasting.values() if text not in present]:
            self.note(text)

    def sizes(self) -> Sequence[int]:
        """Each message's estimated tokens."""
        return self._sizes.of(self.messages)

    def expect(self, tokens: int) -> None:
        """The context's size until the server has counted it."""
        self.last_usage = Usage(tokens)

    def get(self, key: str, default: Any = None) -> Any:
        """A value that a tool or feature keeps with the session."""
        return self._state.get(key, default)

    def set(self, key: str, value: Any) -> None:
        if json.dumps(self._state.get(key)) != json.dumps(value):
            self.record("state", key=key, value=value)

    @property
    def pinned(self) -> list[int]:
        """The ids of messages that are never evicted or summarised."""
        return self.get("pinned", [])

    def shorten(self, texts: Mapping[int, str | list[str]], cause: str) -> None:
        """By id: put less in place of a result, of a user message's notes and files, or of a
        reply's text. A reply's long arguments are cut as well.
        """
        first = min(map(self.ids.index, texts))
        was_sent = any(isinstance(each, AssistantMessage) for each in self.messages[first:])
        self.record("shorten", texts={str(key): text for key, text in texts.items()})
        if was_sent:
            self.set(BREAK_CAUSE, cause)

    def withdraw(self) -> bool:
        """Take what came since the last reply out of the context. False if there was nothing.

        A provider that has declined it would go on declining every request that holds it.
        """
        texts: dict[str, str | list[str]] = {}
        for entry_id, message in zip(reversed(self.ids), reversed(self.messages), strict=True):
            if isinstance(message, AssistantMessage) or entry_id == self.compaction_id:
                break
            if isinstance(message, ToolMessage):
                texts[str(entry_id)] = _RESULT_WITHDRAWN
                continue
            guidance = [note for note in message.notes if AS_DATA not in note]
            if message.text or message.attachments or len(guidance) < len(message.notes):
                texts[str(entry_id)] = [*guidance, _MESSAGE_WITHDRAWN]
        if texts:
            self.record("shorten", texts=texts, withdrawn=True)
        return bool(texts)

    def unanswered(self) -> list[ToolCall]:
        """Calls of the last reply that have no result."""
        reply, results = self._last_step()
        answered = {result.call_id for result in results}
        return [call for call in reply.calls if call.id not in answered] if reply else []
