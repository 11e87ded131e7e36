"""A first turn that only asks the model: no tool is run, and nothing is stored."""

import time
from collections.abc import Awaitable, Callable
from typing import Self

from ..context.prompt import system_prompt
from ..plugins.registry import Registry
from ..protocol.messages import AssistantMessage, Json, ToolCall, ToolMessage
from ..state.context import SessionContext
from ..store.entries import Entry
from ..store.log import SessionLog
from .assembly import build_context
from .requests import Requests


class _Unstored(SessionLog):
    def append_to(self, parent: int | None, kind: str, data: Json) -> Entry:
        self._next_id += 1
        return Entry(self._next_id - 1, parent, time.time(), kind, data)


class DryRun:
    """A new unattended session on the model of the one that it is `like`. Use it with `with`.

    Its requests have the system prompt, the notes and the tools that `transom -p` would send.
    The hooks that act on a session or a prompt, such as recall and the user's own, are not run.
    """

    def __init__(self, like: SessionContext, registry: Registry) -> None:
        log = _Unstored.create(like.settings.home, like.workspace)
        self.ctx = build_context(
            like.services,
            registry,
            log,
            [],
            to_clients=lambda _: None,
            attended=False,
            provider=like.route.given,
        )
        self.ctx.route.choose(**like.route.chosen)
        self._registry, self._requests = registry, Requests(self.ctx, registry)

    def __enter__(self) -> Self:
        self._registry.sessions.append(self.ctx)
        return self

    def __exit__(self, *_: object) -> None:
        self._registry.sessions.remove(self.ctx)

    async def begin(
        self, text: str, on_prompt: Callable[[SessionContext, str], Awaitable[object]]
    ) -> None:
        ctx = self.ctx
        await ctx.secrets.begin(text)
        sections = await self._registry.prompt_sections(ctx)
        ctx.history.record("system", text=system_prompt(ctx.workspace, sections))
        await self._registry.before_step(ctx)
        await on_prompt(ctx, text)
        ctx.history.add_prompt("prompt", text=text, shown="")

    async def ask(self) -> AssistantMessage:
        """Raises `ModelError`."""
        specs = [tool.spec() for tool in self._registry.tools_for(self.ctx).values()]
        return self.ctx.history.add_reply(await self._requests.ask(specs, lambda _: None))

    def answer(self, call: ToolCall, text: str) -> None:
        self.ctx.history.add_result(ToolMessage(call.id, call.name, text, "ok"))
