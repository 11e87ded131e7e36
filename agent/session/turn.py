"""One turn, from the user's message to `TurnFinished`: ask, stream, run tools, repeat."""

import asyncio
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from ..checkpoints.journal import ORIGIN, caused_by
from ..context.prompt import system_prompt
from ..models.attachments import NotTaken
from ..models.failures import OutputLimit, PolicyStop
from ..plugins.registry import Registry, run_hooks, run_hooks_safely
from ..protocol import events
from ..protocol.errors import Pause, SessionError
from ..protocol.events import StopReason, TurnStatus
from ..protocol.messages import AssistantMessage
from ..protocol.text import counted, one_line
from ..state.context import SessionContext
from ..store.diagnostics import describe
from ..system.uncancellable import finish
from ..tools.repeats import Repeats
from ..tools.runner import ToolRunner
from ..tools.tool import Tool
from .requests import Requests

Tools = Mapping[str, Tool[Any]]

_CUT_SHORT = "The answer stopped at the output limit; ask for more, or raise max_tokens."
_STOP_REASONS: dict[type[Exception], StopReason] = {
    OutputLimit: "max_tokens",
    PolicyStop: "refusal",
}


class Turn:
    """Runs one turn. `steering` holds what the user types meanwhile; the turn takes from it."""

    def __init__(
        self,
        ctx: SessionContext,
        registry: Registry,
        requests: Requests,
        runner: ToolRunner,
        steering: deque[str],
        steering_taken: Callable[[], None],
    ) -> None:
        self.running = False
        self.failed = False
        self._ctx, self._history, self._registry = ctx, ctx.history, registry
        self._requests, self._runner = requests, runner
        self._steering, self._steering_taken = steering, steering_taken
        self._answer = ""
        self._stop: StopReason | None = None
        self._streamed: list[str] = []

    async def run(self, text: str, shown: str = "") -> None:
        """Always ends with `TurnFinished`. `shown` stands for a text that the user did not type."""
        self.running, self._runner.refused = True, []
        self._requests.begin_turn()
        if self._ctx.parent is None:  # an earlier reply's sub-agent may have started this task
            ORIGIN.set(0)
        status: TurnStatus = "interrupted"
        reason = ""
        try:
            await self._begin(text, shown)
            status, reason = await self._loop()
        except Pause as pause:
            status, reason = "paused", str(pause)
        except Exception as error:
            status, reason = "failed", self._ctx.services.keys.redact(describe(error))
            self._stop = _STOP_REASONS.get(type(error))
        finally:
            self.running = False
            if not self._history.in_turn:
                self._ctx.emit(events.MessagesReturned((shown or text,)))
            await finish(self._end(status, reason))

    async def _begin(self, text: str, shown: str) -> None:
        ctx, history = self._ctx, self._history
        await run_hooks(self._registry.all.on_work, ctx)
        await ctx.secrets.begin(text)
        if ctx.route.provider() is None:
            ctx.route.pick("default")  # raises, with what is missing
        if history.system is None:
            sections = await self._registry.prompt_sections(ctx)
            history.record("system", text=system_prompt(ctx.workspace, sections))
        await self._registry.before_step(ctx)
        await self._on_prompt(text, is_typed=not shown)
        self._requests.introduce(ctx.route.pick().provider)
        stored = history.add_prompt("prompt", text=text, shown=shown).data
        prompt = stored["shown"] or stored["text"]
        ctx.journal.begin_turn(one_line(prompt, 60), history.prompt_id)
        ctx.emit(events.TurnStarted(history.turns, prompt))
        await run_hooks(self._registry.all.on_turn_start, ctx)

    async def _loop(self) -> tuple[TurnStatus, str]:
        """How the turn ended, and why if it is not done."""
        repeats, steps = Repeats(), self._ctx.settings.limits.steps
        for _ in range(steps):
            tools = await self._prepare()
            reply = await self._reply(tools)
            if not reply.calls:
                if reply.truncated:
                    self._ctx.notify(_CUT_SHORT, "warning")
                if await self._goes_on(reply.text):
                    continue
                self._stop = "max_tokens" if reply.truncated else None
                return "done", ""
            with caused_by(ORIGIN.get() if self._ctx.parent else self._history.log.head):
                results = await self._runner.run(reply.calls, tools, truncated=reply.truncated)
                await run_hooks(self._registry.all.after_step, self._ctx)
            read_only = {name for name, tool in tools.items() if tool.read_only}
            if advice := repeats.advice(reply.calls, results, read_only):
                self._history.note(advice)
        return "paused", f"The limit of {counted(steps, 'step')} in a turn was reached."

    async def _prepare(self) -> Tools:
        """Bring the history up to date for the next request, and give the tools."""
        if self._history.last_kind != "prompt":
            await self._registry.before_step(self._ctx)
        while self._steering:
            await self._steer(self._steering[0])
        await self._requests.fit_to_window()
        return self._registry.callable_by(self._ctx)

    async def _steer(self, text: str) -> None:
        refusal = ""
        try:
            await self._on_prompt(text)
        except NotTaken as error:
            refusal = str(error)
        if not self._steering or self._steering[0] is not text:
            return  # the user took it back meanwhile
        if refusal:
            self._ctx.notify(refusal, "error")
            self._ctx.emit(events.MessagesReturned((text,)))
        else:
            stored = self._history.add_prompt("steer", text=text).data
            self._ctx.emit(events.Steered(stored["text"]))
        self._steering.popleft()
        self._steering_taken()

    async def _on_prompt(self, text: str, *, is_typed: bool = True) -> None:
        self._history.is_typed = is_typed
        self._history.attaching.clear()  # of a message that was not sent after all
        await run_hooks(self._registry.all.on_prompt, self._ctx, text)

    async def _reply(self, tools: Tools) -> AssistantMessage:
        specs = [tool.spec() for tool in tools.values() if tool.is_offered(self._ctx)]
        self._streamed.clear()
        try:
            return self._keep(await self._requests.ask(specs, self._relay))
        except asyncio.CancelledError:
            # What the user has read stays in the conversation; half a tool call does not.
            if (text := "".join(self._streamed)).strip():
                self._keep(AssistantMessage(text))
            else:
                self._ctx.emit(events.ReplyDiscarded())
            raise

    def _relay(self, event: events.Event) -> None:
        """Pass on what the provider reports. Its complaints may quote the key."""
        redact = self._ctx.services.keys.redact
        match event:
            case events.TextDelta():
                self._streamed.append(event.text)
            case events.ReplyDiscarded():
                self._streamed.clear()
            case events.Retrying():
                event = replace(event, reason=redact(event.reason))
            case events.Notice():
                event = replace(event, text=redact(event.text))
            case _:
                pass
        self._ctx.emit(event)

    def _keep(self, reply: AssistantMessage) -> AssistantMessage:
        stored = self._history.add_reply(reply)
        self._answer = stored.text or self._answer
        self._ctx.emit(events.ReplyFinished())
        self._ctx.announce_usage()
        # The stored arguments are masked, and a mask must never be run or written.
        pairs = zip(stored.calls, reply.calls, strict=True)
        return replace(stored, calls=tuple(replace(a, arguments=b.arguments) for a, b in pairs))

    async def _goes_on(self, answer: str) -> bool:
        """Whether there is more for the model, although it has answered."""
        for policy in () if self._steering else self._registry.all.loop_policies:
            if note := await policy(self._ctx, answer):
                self._history.note(note)
                return True
        return bool(self._steering)

    async def _end(self, status: TurnStatus, reason: str) -> None:
        ctx, history = self._ctx, self._history
        try:
            if history.in_turn:
                await self._runner.end_turn()
                await run_hooks_safely(self._registry.all.on_turn_end, ctx)
                if status == "interrupted":
                    history.note("The user interrupted your last turn.")
                history.record("turn_end", status=status, reason=reason)
                await asyncio.to_thread(history.sync)
        except SessionError as error:
            status, reason, history.in_turn = "failed", str(error), False
        self.failed = status in ("failed", "paused")
        ctx.route.end_turn()
        refused = tuple(self._runner.refused)
        ctx.emit(events.TurnFinished(status, self._answer, reason, refused, self._stop))
