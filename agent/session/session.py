"""One conversation: takes commands, runs one turn at a time, and announces what happens."""

import asyncio
from collections import deque
from collections.abc import Callable, Coroutine, Iterator, Mapping
from typing import Any, TypeVar

from ..context.replay import pages, replay
from ..plugins.api import Plugin
from ..plugins.loaded import LoadedPlugin
from ..plugins.registry import Registry, SlashCommand, StartTurn, run_hooks, run_hooks_safely
from ..plugins.service import Service
from ..protocol import commands, events
from ..protocol.approvals import Approval
from ..protocol.bus import Emit, EventBus, Subscription
from ..protocol.commands import Command, CommandHelp, parse_slash
from ..protocol.errors import TransomError
from ..protocol.events import Event
from ..protocol.messages import Permission, ToolMessage, Usage
from ..protocol.text import did_you_mean, one_line
from ..settings.schema import Settings
from ..state.context import SessionContext
from ..store.diagnostics import describe
from ..system.uncancellable import finish
from ..system.user_shell import user_shell
from ..tools.outcome import OUTCOME_UNKNOWN
from ..tools.runner import ToolRunner
from ..tools.user_command import run_user_command
from .requests import Requests
from .turn import Turn

S = TypeVar("S", bound=Service)


class Session:
    """One conversation as its clients hold it: commands go in, and events come out.

    A client may also read its properties, and ask a feature's `service`. `ctx` is for the kernel.
    """

    def __init__(
        self,
        registry: Registry,
        build_context: Callable[[Emit], SessionContext],
        plugins: Mapping[str, LoadedPlugin],
    ) -> None:
        self._bus = EventBus()
        self.streamed: list[str] = []
        """The text of the reply that is under way, for a reader that joins in its middle."""
        self.ctx = build_context(self._emit)
        self._plugins = plugins
        self._registry = registry
        self._steering: deque[str] = deque()
        self._follow_ups: deque[commands.Prompt | commands.Slash] = deque()
        self._requests = Requests(self.ctx, registry)
        self._runner = ToolRunner(
            self.ctx,
            lambda path: run_hooks(registry.all.on_touch, self.ctx, path),
            registry.process_result,
            lambda: bool(registry.all.result_filters),
            registry.call_ended,
        )
        self._turn: Turn | None = None
        self._main: asyncio.Task[None] | None = None
        """The turn, or a command that must not overlap one."""
        self._tasks: set[asyncio.Task[None]] = set()
        self._closed = ""
        """Why it takes no more commands."""

    # What a client may read

    @property
    def id(self) -> str:
        return self.ctx.id

    @property
    def busy(self) -> bool:
        return bool(self._tasks)

    @property
    def name(self) -> str:
        return self.ctx.history.name

    @property
    def settings(self) -> Settings:
        return self.ctx.settings

    @property
    def permission(self) -> Permission:
        """The level in force, which plan mode lowers to `read-only`."""
        return self.ctx.gate.level

    @property
    def mode(self) -> str:
        return self.ctx.mode

    @property
    def turns(self) -> int:
        return self.ctx.history.turns

    @property
    def usage(self) -> Usage:
        return self.ctx.history.total_usage

    @property
    def cost(self) -> float | None:
        """In dollars; None when a reply's price is unknown."""
        return self.ctx.history.cost

    @property
    def stored(self) -> bool:
        """Whether it is on disk yet, and so can be resumed."""
        return self.ctx.history.log.stored

    @property
    def waiting_approvals(self) -> tuple[Approval, ...]:
        return tuple(self.ctx.gate.approvals.waiting)

    @property
    def running_jobs(self) -> list[str]:
        """The command line of each background job that still runs."""
        return [job.command for job in self.ctx.jobs.listed if job.running]

    @property
    def slash_commands(self) -> dict[str, CommandHelp]:
        """The slash commands by name. Those of skills, plugins and MCP servers come and go."""
        known = self._registry.all_commands().items()
        return {name: CommandHelp(name, each.hint, each.description) for name, each in known}

    def mask_event(self, event: Event) -> Event:
        """The event for a client outside this process: secrets in its diffs are masked too."""
        return self.ctx.secrets.for_remote(event)

    def mask_approval(self, approval: Approval) -> Approval:
        """The same as `mask_event`, for an approval."""
        return self.ctx.secrets.remote_approval(approval)

    def service(self, kind: type[S]) -> S:
        """What a client may ask of a feature, in this session."""
        loaded = self._plugins[kind.feature]
        return kind(self.ctx, Plugin(loaded), loaded.offer)

    # Commands and events

    async def start(self) -> None:
        self._repair()
        self._registry.sessions.append(self.ctx)
        self.ctx.announce_status()
        self.ctx.announce_usage()
        await run_hooks_safely(self._registry.all.on_session, self.ctx)

    async def probe_sandbox(self) -> str:
        """Find out now how commands will be contained: `rehearse`, `confine` or `off`."""
        status = await self.ctx.sandbox_status()
        await finish(self.ctx.sandbox.rest())
        return status.mode

    def past(self, head: int | None = None) -> Iterator[Event]:
        """The stored conversation, or that up to an entry, as the events that once showed it."""
        return replay(self.ctx.history.log.branch(head))

    def past_pages(self) -> Iterator[list[Event]]:
        """`past` a page at a time, from its end. A page is read from disk when it is asked for."""
        return pages(self.ctx.history.log.branch_backwards(), self.turns)

    def events(self) -> Subscription:
        """The present state, then every event from now on."""
        return self._bus.subscribe(map(events.ApprovalRequested, self.waiting_approvals))

    def submit(self, command: Command) -> None:
        """Never waits, and never raises for a command that cannot be done: events tell."""
        if self._closed:
            raise TransomError(self._closed)
        match command:
            case commands.Steer(text) if self._turn and self._turn.running:
                self._steering.append(text)
                self._announce_queue()
            case commands.Prompt(text) | commands.Steer(text):
                self._enqueue(commands.Prompt(text))
            case commands.Slash():
                self._slash(command)
            case commands.Shell(line):
                self._spawn(self._run_shell(line))
            case commands.Answer():
                self.ctx.gate.approvals.answer(command)
            case commands.TakeBack():
                self._take_back()
            case commands.Interrupt():
                for listener in self._registry.all.on_interrupt:
                    listener(self.ctx)
                self._interrupt()

    def wake(self, text: str, shown: str = "") -> bool:
        """Start a turn that the user did not type, unless one runs or the session is closed."""
        if self._main or self._closed:
            return False
        self._main = self._spawn(self._run_turn(text, shown))
        return True

    def own(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Run work beside the turns. `idle` waits for it; an interrupt or closing cancels it."""
        return self._spawn(work)

    async def between_turns(self) -> None:
        """Wait until `wake` could start a turn."""
        while self._main:
            await asyncio.wait([self._main])

    async def idle(self) -> None:
        """Wait until no turn or command runs or is queued."""
        while self._tasks:
            await asyncio.wait(self._tasks)

    async def close(self, why: str = "This session is closed.") -> None:
        if self._closed:
            return
        self._closed = why
        try:
            self._interrupt()
            await self.idle()
            if jobs := [one_line(command, 60) for command in self.running_jobs]:
                self.ctx.notify(f"Stopped background jobs: {', '.join(jobs)}", "warning")
            await self.ctx.jobs.close()
            if not (self.ctx.parent and self.ctx.parent.sandbox is self.ctx.sandbox):
                await self.ctx.sandbox.close()
        finally:
            if self.ctx in self._registry.sessions:
                self._registry.sessions.remove(self.ctx)
            self.ctx.history.log.close()
            self._bus.close()
        await run_hooks_safely(self._registry.all.on_session_end, self.ctx)

    def _emit(self, event: Event) -> None:
        if isinstance(event, events.TextDelta):
            self.streamed.append(event.text)
        elif isinstance(event, events.ReplyFinished | events.ReplyDiscarded | events.TurnFinished):
            self.streamed.clear()
        elif isinstance(event, events.SessionChangeRequested):
            self._return_queue()  # it was not meant for the session that is being left
        self._bus.emit(event)

    def _repair(self) -> None:
        """Close what a crash left open, so that the next request is valid."""
        history = self.ctx.history
        if aside := history.log.set_aside:
            self.ctx.notify(f"A half-written last entry was set aside in {aside}.", "warning")
        for call in history.unanswered():
            history.add_result(ToolMessage(call.id, call.name, OUTCOME_UNKNOWN, "interrupted"))
        if history.in_turn:
            history.record("turn_end", status="interrupted", reason="Transom was stopped.")

    def _slash(self, slash: commands.Slash) -> None:
        name, rest = parse_slash(slash.line) or (slash.line, "")
        known = self._registry.all_commands()
        if (command := known.get(name)) is None:
            guess = did_you_mean(name, known, "/")
            self.ctx.notify(f"There is no command /{name}.{guess}", "error")
            if rest:
                self.ctx.emit(events.MessagesReturned((slash.line,)))
        elif command.switches and rest and not self._main:
            self._main = self._spawn(self._switch(command, rest))
        elif not command.between_turns or (rest in command.at_once and not self._follow_ups):
            self._spawn(self._run_command(command, rest))
        elif self._main:
            self._enqueue(slash)
        else:
            self._main = self._spawn(self._run_command(command, rest))

    async def _run_turn(self, text: str, shown: str = "") -> None:
        self._turn = Turn(
            self.ctx,
            self._registry,
            self._requests,
            self._runner,
            self._steering,
            self._announce_queue,
        )
        await self._turn.run(text, shown)

    async def _run_shell(self, line: str) -> None:
        await run_hooks_safely(self._registry.all.on_work, self.ctx)
        with self.ctx.journal.users_command():
            await run_user_command(self.ctx, line, shell=user_shell())

    async def _switch(self, command: SlashCommand, rest: str) -> None:
        try:
            await self._run_command(command, rest)
        except Exception:
            self._return_queue()  # it was not meant for the model that stays
            raise

    async def _run_command(self, command: SlashCommand, rest: str) -> None:
        try:
            await run_hooks_safely(self._registry.all.on_work, self.ctx)
            outcome = await command.run(self.ctx, rest)
        except asyncio.CancelledError:
            if not self._closed:
                self.ctx.notify(f"/{command.name} was interrupted.")
            raise
        self.ctx.announce_status()
        if isinstance(outcome, StartTurn):
            assert command.between_turns, "only such a command may start a turn"
            await self._run_turn(outcome.text, outcome.shown)
        elif outcome:
            self.ctx.notify(outcome)

    def _enqueue(self, item: commands.Prompt | commands.Slash) -> None:
        self._follow_ups.append(item)
        if self._main:
            self._announce_queue()
        else:
            self._next()

    def _next(self) -> None:
        while self._follow_ups and not self._main:
            item = self._follow_ups.popleft()
            if isinstance(item, commands.Slash):
                self._slash(item)
            else:
                self._main = self._spawn(self._run_turn(item.text))
        self._announce_queue()

    def _spawn(self, work: Coroutine[Any, Any, object]) -> asyncio.Task[None]:
        async def run() -> None:
            try:
                await work
            except Exception as error:
                self.ctx.notify(describe(error), "error")

        task = asyncio.create_task(run())
        self._tasks.add(task)
        task.add_done_callback(self._ended)
        return task

    def _ended(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if task is self._main:
            self._main = None
            if not task.cancelled() and self._turn and self._turn.failed:
                self._return_queue()  # the next message was written for a turn that went well
            self._turn = None
            self._follow_ups.extendleft(map(commands.Prompt, reversed(self._steering)))
            self._steering.clear()
            self._next()

    def _interrupt(self) -> None:
        self._return_queue()
        # Next time round the loop, so that a turn submitted just now has begun and can end.
        for task in self._tasks:
            asyncio.get_running_loop().call_soon(_cancel_once, task)

    def _take_back(self) -> None:
        if self._follow_ups or self._steering:
            text = _text(self._follow_ups.pop()) if self._follow_ups else self._steering.pop()
            self.ctx.emit(events.MessagesReturned((text,)))
            self._announce_queue()

    def _return_queue(self) -> None:
        if texts := (*self._steering, *map(_text, self._follow_ups)):
            self._steering.clear()
            self._follow_ups.clear()
            self.ctx.emit(events.MessagesReturned(texts))
            self._announce_queue()

    def _announce_queue(self) -> None:
        self.ctx.emit(events.QueueChanged(tuple(self._steering), (*map(_text, self._follow_ups),)))


def _cancel_once(task: asyncio.Task[None]) -> None:
    if not task.cancelling():
        task.cancel()


def _text(item: commands.Prompt | commands.Slash) -> str:
    return item.text if isinstance(item, commands.Prompt) else item.line
