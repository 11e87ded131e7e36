"""Notices a model that goes in circles."""

import json
import re
from collections import Counter
from collections.abc import Collection, Sequence

from ..protocol.errors import TransomError
from ..protocol.messages import ToolCall, ToolMessage

_WARN_AT, _STOP_AT = 3, 5
_SAME_FAILURE_AT = 4
_VARYING = re.compile(r"\d+(?:\.\d+)? ?m?s\b|0x[0-9a-f]+|/output/\d+")


class Repeats:
    """Counts, over one turn, the calls that have led nowhere."""

    def __init__(self) -> None:
        self._failures: Counter[int] = Counter()
        """By call, since something else was done."""
        self._idle: Counter[int] = Counter()
        """By call and result: those that changed nothing, since the last change."""
        self._lasting: Counter[int] = Counter()
        """By call and result: the changes and the failures."""

    def advice(
        self, calls: Sequence[ToolCall], results: Sequence[ToolMessage], read_only: Collection[str]
    ) -> str:
        """What to tell the model after this step, if anything. It raises to end the turn."""
        failed: dict[int, str] = {}
        ended: dict[int, ToolMessage] = {}
        for call, result in zip(calls, results, strict=True):
            key = hash((call.name, _canonical(call.arguments)))
            if result.status != "ok":
                failed[key] = call.name
            elif call.name in read_only:
                self._failures.pop(key, None)
            else:  # something changed, so running the same test again is progress
                self._failures.clear()
            if call.name not in ("job", "undo"):  # these do something new each time
                text = "" if result.shows else _VARYING.sub("", result.text)
                ended[hash((key, text))] = result
        self._failures.update(failed.keys())
        circles = [*filter(None, (self._circle(*each) for each in ended.items()))]
        times, name = max(((self._failures[k], n) for k, n in failed.items()), default=(0, ""))
        if times >= _STOP_AT:
            why = f"the model repeated the same failing {name} call {times} times"
            raise TransomError(f"Stopped: {why}.")
        if times == _WARN_AT:
            return (
                f"The same {name} call has now failed {times} times. Do not repeat it: "
                "change your approach, or tell the user what blocks you."
            )
        if not circles or times > _WARN_AT:
            return ""
        return (
            f"You are going in circles: {circles[0]}. Step back, question what you assumed and "
            "try another way, or tell the user what blocks you."
        )

    def _circle(self, outcome: int, result: ToolMessage) -> str:
        if result.changed:
            self._idle.clear()
        if result.status != "ok":
            counts, limit, did = self._lasting, _SAME_FAILURE_AT, "failed in the same way"
        elif result.changed:
            counts, limit, did = self._lasting, _WARN_AT, "made the same change"
        else:
            counts, limit, did = self._idle, _WARN_AT, "given the same result"
        counts[outcome] += 1
        call = f"{result.name} {result.target[:60]}".strip()
        return f"{call} has {did} {limit} times" if counts[outcome] == limit else ""


def _canonical(arguments: str) -> str:
    try:
        return json.dumps(json.loads(arguments), sort_keys=True)
    except (ValueError, RecursionError):
        return arguments
