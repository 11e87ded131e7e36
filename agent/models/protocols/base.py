"""What the three protocols share: sending one request, and adapting it if it is rejected."""

import asyncio
import json
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import aclosing, suppress
from dataclasses import replace
from typing import ClassVar

from ...protocol.bus import Emit
from ...protocol.errors import ModelError
from ...protocol.events import Event, Notice, ReplyDiscarded
from ...protocol.messages import AssistantMessage, Json, Message, UserMessage
from ...settings.schema import Effort, Profile, Settings
from .. import failures
from ..connection import Connection, Rejected
from ..failures import ErrorInfo
from ..profiles import layered, merged
from ..provider import Request
from ..quirks import COMMON_QUIRKS, PLAINER_EFFORT, Quirk, nearest_effort
from .encoding import BodyEncoder
from .omissions import Omissions
from .reply import ReplyBuilder
from .sse import payloads
from .tool_schemas import Dialect, FittedTools

_LAST_REPLY_SECONDS = 0.1
"""A run that ends with this reply is over by then, and has no use for the model's facts."""
_DRAIN_SECONDS = 0.05
_PING_TIMEOUTS = 20
"""How many timeouts long a stream may send nothing but pings."""
_MOST_TRIES = 100
_UNREADABLE = "(load|decode|process|parse|invalid|support|schema).*(image|pdf)|schema|image input"
_ODD_EVENT = (ValueError, TypeError, AttributeError, LookupError, ArithmeticError, RecursionError)
# NaN is no JSON: sent back inside a reply's opaque data, it would fail every later request.
_DECODER = json.JSONDecoder(parse_constant=lambda name: None)


class HttpProvider(ABC):
    """One model at a server. A subclass builds its protocol's request and reads its reply."""

    path: ClassVar[str]
    quirks: ClassVar[tuple[Quirk, ...]]

    def __init__(
        self,
        connection: Connection,
        model: str,
        catalogued: Sequence[Profile],
        overrides: Sequence[Profile],
        settings: Callable[[], Settings],
        learned: Callable[[], None],
    ) -> None:
        self.connection, self.model = connection, model
        endpoint = connection.endpoint
        self.origin = f"{endpoint.protocol} {endpoint.shown_url} {model}"
        self._catalogued, self._overrides = catalogued, overrides
        self._settings, self._learned = settings, learned
        self._discovered = Profile()
        self._active_quirks: set[str] = set()
        self._discovery: asyncio.Task[None] | None = None
        self._replied = False
        self._encoder = BodyEncoder()
        self.last_body = b""
        """The conversation's last request, exactly as it was sent."""
        self.profile = self._layered()

    @abstractmethod
    def _body(self, request: Request) -> Json: ...

    @abstractmethod
    def _builder(self, request: Request, emit: Emit, taken: set[str]) -> ReplyBuilder: ...

    async def warm(self) -> None:
        with suppress(ModelError):  # the first request says so
            await self.connection.open()

    async def close(self) -> None:
        if self._discovery:
            self._discovery.cancel()
            await asyncio.wait([self._discovery])

    @property
    def has_asked(self) -> bool:
        return self._discovery is not None

    def learn(self, after: float = 0) -> asyncio.Task[None]:
        """Ask the server about this model, in the background."""
        if self._discovery is None or self._discovery.done():
            self._discovery = asyncio.create_task(self._learn(after))
        return self._discovery

    async def complete(self, request: Request, emit: Emit) -> AssistantMessage:
        """One reply. If the server rejects the request, quirks and omissions are tried in turn."""
        await self.connection.open()
        omissions = Omissions.earlier(request, self.origin)
        alternatives: Iterator[Omissions] = iter(())
        last = ""
        for _ in range(_MOST_TRIES):
            try:
                return await self._attempt(omissions, emit)
            except failures.ProviderError as error:
                info = error.info
                if isinstance(error, failures.Overflow):
                    error.reply_limit = self._output_limit(request) or 0
                if not (info and _is_fixable(info)):
                    raise
                # Ollama quotes the model's name, which may hold a word such as "thinking".
                unnamed = re.sub(rf"(?<!\w){re.escape(self.model.lower())}(?!\w)", "", info.text)
                info = replace(info, text=unnamed)
                about = "size" if info.outcome == "too large" else info.text
                named = omissions.named_by(info, self._whole_body(omissions))
                if named or about != last:
                    alternatives, last = self._alternatives(info, omissions, named, emit), about
                if not (alternative := next(alternatives, None)):
                    raise
                omissions = alternative
        raise ModelError(f"The server refused {_MOST_TRIES} forms of the request ({last[:200]})")

    async def compact(self, request: Request, focus: str) -> tuple[Json, AssistantMessage] | None:
        """The server's own compaction (`origin`, `items`, `text`) if it has one, and its cost."""
        if self._active_quirks & {"cannot_compact", "no_native"}:
            return None
        return await self._compact(self._fitted(Omissions.earlier(request, self.origin))[0], focus)

    async def _compact(self, request: Request, focus: str) -> tuple[Json, AssistantMessage] | None:
        return None

    async def _attempt(self, omissions: Omissions, emit: Emit) -> AssistantMessage:
        request, tools = self._fitted(omissions)
        replies = (each for each in request.messages if isinstance(each, AssistantMessage))
        taken = {call.id for each in replies for call in each.calls}
        began = False

        def relay(event: Event) -> None:
            nonlocal began
            if not began:  # only now is it known that the right thing was left out
                began = True
                for text in omissions.notices:
                    emit(Notice(text, "warning"))
            emit(event)

        body = self._encoder.encode(self._sent(request), request.folder)
        reply = self._builder(request, relay, taken)
        if request.folder and not request.side:
            self.last_body = body
        timeout = self._settings().timeout
        try:
            async with asyncio.timeout(timeout) as deadline:
                await self._exchange(body, self._headers(request), reply, deadline)
        except Rejected as rejected:
            raise rejected.error from None
        except failures.ProviderError:
            if began:
                emit(ReplyDiscarded())
            raise
        except TimeoutError:
            if not reply.finish:
                raise failures.timed_out(timeout) from None
        except self.connection.breaks:
            pass  # `message` knows whether the reply was whole by then
        return omissions.stored_with(tools.inward(self._finished(reply)))

    async def _post_whole(self, path: str, body: Json, headers: dict[str, str]) -> Json:
        """One request that is not streamed. Raises `ModelError`."""
        timeout = self._settings().timeout
        await self.connection.open()
        try:
            async with asyncio.timeout(timeout):
                sent = json.dumps({"model": self.model, **body}, default=str).encode()
                async with aclosing(await self.connection.post(path, sent, headers)) as response:
                    return dict(json.loads(await response.aread()))
        except Rejected as rejected:
            # A refusal of this one conversation says nothing about the next.
            unknown = rejected.status in (400, 422) and "compact" in rejected.body[:2000].lower()
            if unknown or rejected.status in (404, 405, 501):
                self._active_quirks = self._active_quirks | {"cannot_compact"}
            raise rejected.error from None
        except TimeoutError:
            raise failures.timed_out(timeout) from None
        except (*self.connection.breaks, *_ODD_EVENT):
            raise ModelError(*failures.GARBLED) from None

    async def _exchange(
        self, body: bytes, headers: dict[str, str], reply: ReplyBuilder, deadline: asyncio.Timeout
    ) -> None:
        response, timeout = (
            await self.connection.post(self.path, body, headers),
            self._settings().timeout,
        )
        async with aclosing(response), aclosing(payloads(response.aiter_bytes())) as events:
            clock = asyncio.get_running_loop().time
            extended = progressed = clock()
            async for data in events:
                if data == b"[DONE]":
                    break
                text = data.decode("utf-8", "replace")
                try:
                    activity = reply.take(_DECODER.decode(text))
                except _ODD_EVENT:
                    raise failures.garbled(text) from None
                if reply.ended:
                    break
                now = clock()
                progressed = now if activity == "progress" else progressed
                alive = activity and now - progressed < timeout * _PING_TIMEOUTS
                # Moving the timer for every delta would cost more than reading the delta.
                if alive and now - extended > timeout / 20:
                    extended = now
                    deadline.reschedule(now + timeout)
            if reply.finish and self.connection.is_reused:
                # Only a connection that was read to its end is used again, saving a handshake.
                deadline.reschedule(clock() + _DRAIN_SECONDS)
                async for _ in events:
                    pass

    def _finished(self, reply: ReplyBuilder) -> AssistantMessage:
        spent = reply.spent(self.origin, self.profile)
        try:
            message = reply.message(self.origin)
        except failures.ProviderError as error:
            error.spent = spent
            raise
        # Only now: nothing may delay the first request, and a local model is loaded by it.
        if not self._replied and not layered(self._overrides).context_window:
            self.learn(after=0 if message.calls else _LAST_REPLY_SECONDS)
        self._replied = True
        return replace(message, cost=spent.cost)

    def _fitted(self, omissions: Omissions) -> tuple[Request, FittedTools]:
        request = omissions.applied()
        tools = FittedTools(request.tools, self._dialect())
        return tools.outward(request), tools

    def _dialect(self) -> Dialect:
        model = self.model.lower()
        gemini = self.profile.schemas == "gemini" or "gemini_schemas" in self._active_quirks
        if gemini or (self.path == "/chat/completions" and "gemini" in model):
            return "gemini"
        anthropic = (
            self.path == "/messages" or "claude" in model or "plain_keys" in self._active_quirks
        )
        return "anthropic" if anthropic else "standard"

    def _sent(self, request: Request) -> Json:
        settings = self._settings()
        body = {"model": self.model, **self._body(request), "stream": settings.stream}
        if settings.temperature is not None and "no_temperature" not in self._active_quirks:
            body["temperature"] = settings.temperature
        switch = {"thinking": body["thinking"]} if "thinking" in body else {}
        return merged(merged(body, self.profile.extra), switch)  # /effort beats a standing switch

    def _whole_body(self, omissions: Omissions) -> Json:
        return self._sent(self._fitted(omissions)[0])

    def _alternatives(
        self, info: ErrorInfo, omissions: Omissions, named: Omissions | None, emit: Emit
    ) -> Iterator[Omissions]:
        """Each changed request to try. Asking for the next means that the last did not help."""
        if info.outcome == "too large":
            yield from omissions.smaller(info)
            return
        sent = self._whole_body(omissions)
        if not named:
            yield from (
                e for e in omissions.without_old_reasoning(info) if self._whole_body(e) != sent
            )
        for quirk in (*self.quirks, *COMMON_QUIRKS):
            if (quirk.of_all_tools or not named) and re.search(quirk.pattern, info.text):
                for variant in self._variants(quirk, info, omissions.request):
                    yield from self._trying_quirk(variant, quirk, omissions, sent, emit)
        if named:
            yield named
        # A passing fault of the server's must not cost a file.
        elif info.outcome != "server fault" or re.search(_UNREADABLE, info.text):
            guesses = omissions.guesses(info)
            yield from (each for each in guesses if self._whole_body(each) != sent)

    def _trying_quirk(
        self, variant: str, quirk: Quirk, omissions: Omissions, sent: Json, emit: Emit
    ) -> Iterator[Omissions]:
        """Switch a quirk on if that changes the request, and off again if it did not help."""
        if variant in self._active_quirks:
            return
        self._active_quirks = self._active_quirks | {variant}
        self.profile = self._layered()
        if self._whole_body(omissions) != sent:
            emit(Notice(f"The server {quirk.says}; trying again that way.", "warning"))
            yield omissions
        self._active_quirks = self._active_quirks - {variant}
        self.profile = self._layered()

    def _variants(self, quirk: Quirk, info: ErrorInfo, request: Request) -> list[str]:
        """The names to add to `_active_quirks`, in the order to try. Each effort has its own."""
        if quirk.name != "no_effort":
            return [quirk.name]
        effort = self._effort(request)
        of_the_level = re.search(rf"\b({effort}|disabled|mandatory)\b", info.text)
        plainer = [f"plainer {effort}"] if of_the_level and effort in PLAINER_EFFORT else []
        return [*plainer, f"no_effort {effort}"]

    def _effort(self, request: Request) -> Effort | None:
        effort = nearest_effort(request.effort or self.profile.effort, self.profile)
        if effort and f"plainer {effort}" in self._active_quirks:
            effort = PLAINER_EFFORT[effort]
        refused = self.profile.thinking == "none" or f"no_effort {effort}" in self._active_quirks
        return None if refused else effort

    def _output_limit(self, request: Request) -> int | None:
        """`max_tokens` is for the conversation; a side request needs room for its reasoning."""
        wanted = self._settings().max_tokens if request.folder and not request.side else None
        return wanted and min(filter(None, (wanted, self.profile.max_output, request.room)))

    def _native(self, message: Message) -> list[Json]:
        """This model's own compaction of the messages that `message` stands for, if any."""
        native = message.native if isinstance(message, UserMessage) else None
        usable = (
            native and native["origin"] == self.origin and "no_native" not in self._active_quirks
        )
        return native["items"] if native and usable else []

    def _headers(self, request: Request) -> dict[str, str]:
        return {}

    def _layered(self) -> Profile:
        refused: Json = {}
        if self._active_quirks & {"no_images", "text_only"}:
            refused["images"] = False
        if self._active_quirks & {"no_pdf", "text_only"}:
            refused["pdf"] = False
        if "no_cache" in self._active_quirks:
            refused["cache"] = "none"
        return layered([*self._catalogued, self._discovered, *self._overrides, Profile(**refused)])

    async def _learn(self, after: float) -> None:
        await asyncio.sleep(after)
        from ..discovery import describe

        self._discovered = layered([self._discovered, await describe(self.connection, self.model)])
        self.profile = self._layered()
        self._learned()


def _is_fixable(info: ErrorInfo) -> bool:
    # llama.cpp answers 500 to what a model's template or projector cannot do.
    return info.outcome in ("bad request", "not found", "too large") or (
        info.outcome == "server fault" and info.status == 500
    )


def cache_marker(lifetime: str) -> Json:
    return {"type": "ephemeral", "ttl": "1h"} if lifetime == "1h" else {"type": "ephemeral"}
