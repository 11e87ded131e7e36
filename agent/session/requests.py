"""Builds a session's requests, sends them, and recovers where it can."""

import asyncio
from dataclasses import dataclass
from functools import partial
from itertools import count

from ..compaction.compactor import Compactor
from ..context.history import BREAK_CAUSE
from ..models.failures import Overflow, PolicyStop
from ..models.provider import Provider, Request, ToolSpec, origin_of
from ..models.route import Pick
from ..plugins.registry import Registry
from ..protocol.bus import Emit
from ..protocol.errors import ModelError
from ..protocol.events import CacheBroken, Retrying
from ..protocol.messages import AssistantMessage
from ..state.context import SessionContext

_MOST_RECOVERIES, _LONGEST_WAIT = 3, 600
_WITHDRAWN = "what was sent since the last reply is now left out, so rephrase it or /rewind"


@dataclass(frozen=True)
class _Sent:
    origin: str
    built: Request
    sent: Request
    """What the context processors made of it."""
    changed_by: list[str]


class Requests:
    """Asks the model for a session's next reply, and says when that breaks the prompt cache."""

    def __init__(self, ctx: SessionContext, registry: Registry) -> None:
        self._ctx, self._registry = ctx, registry
        self._history, self._route = ctx.history, ctx.route
        self._last: _Sent | None = None
        self._recoveries = 0

    def begin_turn(self) -> None:
        self._recoveries = 0

    async def fit_to_window(self) -> None:
        await self._compactor(self._settle()).fit_to_window()
        self._store_notes()

    async def ask(self, specs: list[ToolSpec], emit: Emit) -> AssistantMessage:
        overflows = count(1)
        while True:
            try:
                return await self._route.ask(partial(self._build, specs), emit)
            except Overflow as error:
                await self._compactor(specs).overflowed(error, next(overflows))
            except PolicyStop as stop:
                if self._history.withdraw():
                    raise PolicyStop(stop.problem, _WITHDRAWN) from None
                raise
            except ModelError as error:
                if not await self._recover(error, emit):
                    raise
            specs = self._settle()

    def introduce(self, provider: Provider) -> bool:
        """Tell a model that takes over who it is, since it reads another's words as its own."""
        history = self._history
        before = history.get("introduced") or self._last_origin().split(" ", 2)[-1]
        if before in ("", provider.model) or self._route.given:
            return False
        history.set("introduced", provider.model)
        history.note(f"You are now the model {provider.model}; before this point it was {before}.")
        return True

    def _settle(self) -> list[ToolSpec]:
        """Store the notes that wait, and give the tools as they now stand."""
        self._store_notes()
        return [tool.spec() for tool in self._registry.tools_for(self._ctx).values()]

    def _store_notes(self) -> None:
        if self._history.notes:
            self._history.record("notes")

    def _compactor(self, specs: list[ToolSpec]) -> Compactor:
        return Compactor(self._ctx, specs, partial(self._registry.before_step, self._ctx))

    async def _build(self, specs: list[ToolSpec], pick: Pick) -> Request:
        history = self._history
        if self.introduce(pick.provider):
            history.record("notes")
        built = self._route.last_request = Request(
            history.system or "",
            tuple(history.messages),
            specs,
            self._route.effort(pick),
            history.log.folder,
            self._compactor(specs).room(),
        )
        processed = await self._registry.process_request(self._ctx, built)
        now = _Sent(origin_of(pick.provider), built, *processed)
        if cause := "; ".join(self._cache_breaks(now)):
            history.set(BREAK_CAUSE, None)
            history.record("cache_break", cause=cause)
            self._ctx.emit(CacheBroken(cause))
        self._last = now
        return now.sent

    def _cache_breaks(self, now: _Sent) -> list[str]:
        last = self._last or now
        plugins = " or ".join(dict.fromkeys([*last.changed_by, *now.changed_by]))
        rewritten = (
            plugins and _extends(now.built, last.built) and not _extends(now.sent, last.sent)
        )
        causes = {
            self._history.get(BREAK_CAUSE): True,
            "the model changed": self._last_origin() not in ("", now.origin),
            "the set of tools changed": last.built.tools != now.built.tools,
            "the reasoning effort changed": last.built.effort != now.built.effort,
            f"the plugin {plugins} changed earlier context": rewritten,
        }
        return [cause for cause, holds in causes.items() if cause and holds]

    def _last_origin(self) -> str:
        """Where the last request went. It ends with the model's name."""
        if self._last:
            return self._last.origin
        messages = () if self._route.given else reversed(self._history.messages)
        origins = (each.origin for each in messages if isinstance(each, AssistantMessage))
        return next(filter(None, origins), "")

    async def _recover(self, error: ModelError, emit: Emit) -> bool:
        """Whether to ask again. The first recovery policy that wishes it decides."""
        if self._recoveries == _MOST_RECOVERIES:
            return False
        for policy in self._registry.all.recovery_policies:
            if retry := await policy(self._ctx, error):
                self._recoveries += 1
                seconds = max(0, min(_LONGEST_WAIT, retry.seconds))
                emit(Retrying(error.problem, self._recoveries, _MOST_RECOVERIES, seconds))
                await asyncio.sleep(seconds)
                if retry.note:
                    self._history.note(retry.note)
                self._route.start_over()
                return True
        return False


def _extends(request: Request, earlier: Request) -> bool:
    start = tuple(request.messages[: len(earlier.messages)])
    return request.system == earlier.system and start == tuple(earlier.messages)
