"""What the log says was spent: by model, and on each cache break."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field

from ...models.profiles import cost_of
from ...models.provider import Provider, origin_of, profile_of
from ...models.route import TIERS
from ...protocol.errors import SettingsError
from ...protocol.messages import Json, Usage
from ...protocol.text import counted, dollars
from ...state.context import SessionContext
from ...store.log import Entry

RESET = "report_reset"


@dataclass
class Spending:
    """One model's requests, tokens, cost and tool calls."""

    requests: int = 0
    aside: int = 0
    delegated: int = 0
    """Requests that sub-agents made."""
    uncounted: int = 0
    """Requests whose server reported no usage."""
    unpriced: int = 0
    usage: Usage = field(default_factory=Usage)
    cost: float = 0
    """Of the requests that have a price."""
    seconds: list[float] = field(default_factory=list[float])
    calls: Counter[str] = field(default_factory=Counter[str])
    statuses: Counter[str] = field(default_factory=Counter[str])

    def add(self, request: Json, *, aside: bool) -> None:
        self.requests += 1
        self.delegated += "agent" in request
        self.aside += aside and "agent" not in request
        self.uncounted += not request["usage"]
        self.unpriced += request["cost"] is None
        self.usage += Usage(**request["usage"]) if request["usage"] else Usage()
        self.cost += request["cost"] or 0
        if request.get("seconds"):
            self.seconds.append(request["seconds"])


def by_model(entries: Iterable[Entry]) -> dict[str, Spending]:
    """Since the last reset."""
    models: defaultdict[str, Spending] = defaultdict(Spending)
    caller = ""
    for entry in entries:
        data = entry.data
        if entry.kind == RESET:
            models.clear()
        elif entry.kind in ("reply", "side_request") and (data["usage"] or data.get("origin")):
            model = data.get("origin", "").split(" ", 2)[-1] or "unnamed model"
            models[model].add(data, aside=entry.kind != "reply")
            caller = model if entry.kind == "reply" else caller
        elif entry.kind in ("result", "nested_call"):
            models[caller].calls[data["name"]] += 1
            models[caller].statuses[data["status"]] += 1
    return models


@dataclass(frozen=True)
class CacheBreak:
    """A change that made the prompt cache miss, and what that cost."""

    turn: int
    cause: str
    cost: str


def cache_breaks(ctx: SessionContext) -> list[CacheBreak]:
    found: list[CacheBreak] = []
    causes: list[str] = []
    turn, before = 0, None
    for entry in ctx.history.log.branch():
        turn += entry.kind == "prompt"
        if entry.kind == "cache_break":
            causes.append(entry.data["cause"])
        elif entry.kind == "reply":
            usage = Usage(**entry.data["usage"]) if entry.data["usage"] else None
            if causes:
                cost = "cost unknown"
                if usage:
                    # What is new since the last request would have missed the cache anyway.
                    known = min(usage.input_tokens, before or usage.input_tokens)
                    lost = max(0, known - usage.cached_tokens)
                    cost = miss_cost(provider_of(ctx, entry.data["origin"]), lost)
                found.append(CacheBreak(turn, "; ".join(causes), cost))
                causes.clear()
            before = usage.input_tokens if usage else before
    return found + [CacheBreak(turn, cause, "no reply yet") for cause in causes]


def miss_cost(provider: Provider | None, tokens: int) -> str:
    """With the price of sending them afresh, over that of reading them from the cache."""
    text = counted(tokens, "uncached token")
    if provider:
        profile = profile_of(provider)
        missed = cost_of(profile, Usage(tokens), tokens)
        hit = cost_of(profile, Usage(tokens, cached_tokens=tokens), 0)
        if missed is not None and hit is not None:
            return f"{text}, {dollars(max(0, missed - hit))}"
    return text


def provider_of(ctx: SessionContext, origin: str) -> Provider | None:
    """The model that a reply came from, if it is still one of the session's."""
    for tier in (None, *TIERS):
        with suppress(SettingsError):
            if origin_of(provider := ctx.route.pick(tier).provider) == origin:
                return provider
    return None
