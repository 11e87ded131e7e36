"""How full the window is."""

from collections.abc import Iterator, Sequence
from functools import cached_property

from ..context.history import History
from ..context.tokens import estimate, size_of_tools
from ..models.provider import ToolSpec
from ..models.route import Route
from ..protocol.messages import AssistantMessage, ToolMessage
from ..settings.schema import ContextSettings


class Gauge:
    """Measures a conversation against its model's window, in tokens."""

    def __init__(
        self, history: History, route: Route, settings: ContextSettings, tools: Sequence[ToolSpec]
    ) -> None:
        self.tools = tools
        self._history, self._route, self._settings = history, route, settings

    @cached_property
    def fixed(self) -> int:
        """The part that no compaction can shrink."""
        return estimate(self._history.system or "") + size_of_tools(self.tools)

    @property
    def window(self) -> int:
        return self._route.window() or self._settings.assumed_window

    @property
    def threshold(self) -> float:
        return self.window * self._settings.compact_at

    def estimated(self) -> int:
        waiting = sum(map(estimate, self._history.notes))
        return self.fixed + sum(self._history.sizes()) + waiting

    def size(self) -> int:
        """The server's last count, and an estimate of what has come since."""
        history, estimated = self._history, self.estimated()
        if history.measured is None:
            return estimated
        count, tokens = history.measured
        # A server that cuts the prompt counts only what it kept.
        return max(tokens + sum(history.sizes()[count:]), estimated * 2 // 3)

    def steps(self) -> list[range]:
        """Places in `messages` that stay or go together: a reply with its results, or a prompt."""
        return list(self.steps_backwards())[::-1]

    def steps_backwards(self) -> Iterator[range]:
        messages = self._history.messages
        end = len(messages)
        for at in reversed(range(end)):
            if not isinstance(messages[at], ToolMessage):
                yield range(at, end)
                end = at

    def emptied(self) -> int:
        """What is left of the tool steps from the last compaction to the last cleared result."""
        history = self._history
        first, last = history.compaction_id, max(history.shortened, default=0)
        old = (step for step in self.steps() if first < history.ids[step.start] < last)
        sizes = history.sizes()
        return sum(sizes[at] for step in old if len(step) > 1 for at in step)

    def unsent(self) -> range:
        """The places that no request has held yet, so changing them breaks no cache."""
        messages = self._history.messages
        replies = (at for at in range(len(messages), 0, -1) if _is_reply(messages[at - 1]))
        return range(next(replies, 0), len(messages))


def _is_reply(message: object) -> bool:
    return isinstance(message, AssistantMessage)
