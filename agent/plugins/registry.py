"""What the plugins have registered, and the order in which it is called.

Hooks run plugin by plugin: the built-ins as `features/built_in.py` lists them, then outside
plugins by their priority. Within a plugin they run as they were added. When a hook was added
makes no difference, so one that is loaded late keeps its plugin's place.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..gate.actions import Objection, ToolUse
from ..models.provider import AddedProvider, Request
from ..protocol.errors import ModelError, SessionError, TransomError
from ..protocol.events import Event
from ..protocol.messages import Json
from ..state.context import SessionContext
from ..state.services import Services
from ..store.diagnostics import describe
from ..tools.outcome import CallOutcome
from ..tools.tool import Result, Tool, ToolGroup, ToolSet
from . import sections
from .extensions import AgentProfile, Gateway, MemoryBackend, Recaller, Retry
from .panes import PaneState


@dataclass(frozen=True)
class StartTurn:
    """A slash command's wish to start a turn: the model gets `text`, the screen `shown`."""

    text: str
    shown: str = ""


@dataclass(frozen=True)
class SlashCommand:
    """A command that the user types as `/name`."""

    name: str
    description: str
    run: Callable[[SessionContext, str], Awaitable[str | StartTurn | None]]
    """Gets the text after the name. A string is shown to the user; so is a `TransomError`."""
    hint: str = ""
    between_turns: bool = False
    """It waits until no turn runs, and the next turn waits for it."""
    switches: bool = False
    """With an argument, it changes where prompts go. It may run during a turn, but a prompt sent
    while it is the only work waits for it, and is handed back if it fails."""
    at_once: tuple[str, ...] = ()
    """The arguments with which a command for between turns only waits for what is queued."""


Hook = Callable[[SessionContext], Awaitable[object]]
Rank = tuple[int, ...]


class Registrations:
    """What one plugin has added, or all of them together. `Plugin` says what each list is for."""

    def __init__(self) -> None:
        self.tools: list[Tool[Any]] = []
        self.toolsets: list[ToolSet] = []
        self.commands: list[SlashCommand] = []
        self.providers: list[AddedProvider] = []
        self.recallers: list[Recaller] = []
        self.memory_backends: list[MemoryBackend] = []
        self.profiles: list[AgentProfile] = []
        self.gateways: list[Gateway] = []
        self.panes: list[PaneState] = []
        self.sections: list[sections.Section] = []
        self.fixed_sections: list[Callable[[SessionContext], Awaitable[str | None]]] = []

        self.tool_sources: list[Callable[[SessionContext], Iterable[Tool[Any]]]] = []
        self.tool_listings: list[Callable[[SessionContext], Iterable[ToolGroup]]] = []
        self.tool_filters: list[Callable[[SessionContext, str], bool]] = []
        self.toolset_sources: list[Callable[[], Iterable[ToolSet]]] = []
        self.command_sources: list[Callable[[], Iterable[SlashCommand]]] = []
        self.readable: list[Callable[[SessionContext], Iterable[Path]]] = []
        self.trust_claims: list[Callable[[], Iterable[str]]] = []
        self.plugin_listings: list[Callable[[], Iterable[Json]]] = []

        # In the order of a turn.
        self.on_session: list[Hook] = []
        self.on_work: list[Hook] = []
        self.on_prompt: list[Callable[[SessionContext, str], Awaitable[object]]] = []
        self.on_turn_start: list[Hook] = []
        self.before_step: list[Hook] = []
        self.context_processors: list[
            tuple[str, Callable[[SessionContext, Request], Awaitable[Request]]]
        ] = []
        self.recovery_policies: list[
            Callable[[SessionContext, ModelError], Awaitable[Retry | None]]
        ] = []
        self.policies: list[Callable[[SessionContext, ToolUse], Awaitable[Objection | None]]] = []
        self.result_processors: list[
            Callable[[SessionContext, ToolUse, Result], Awaitable[Result]]
        ] = []
        self.result_filters: list[object] = []
        """Those of the processors that may take out what the model must not get."""
        self.on_touch: list[Callable[[SessionContext, Path], Awaitable[object]]] = []
        self.after_step: list[Hook] = []
        self.loop_policies: list[Callable[[SessionContext, str], Awaitable[str | None]]] = []
        self.on_turn_end: list[Hook] = []
        self.on_session_end: list[Hook] = []

        self.on_event: list[Callable[[SessionContext, Event], object]] = []
        self.on_call_end: list[Callable[[SessionContext, CallOutcome], object]] = []
        self.on_interrupt: list[Callable[[SessionContext], object]] = []
        self.on_settings: list[Callable[[], object]] = []
        self.on_trust_claims: list[Hook] = []

    def names(self) -> Iterable[str]:
        """What no two plugins may both have, as an error names it."""
        in_sets = (tool for toolset in self.toolsets for tool in toolset.tools)
        yield from (f"tool set called {each.name}" for each in self.toolsets)
        yield from (f"tool called {each.name}" for each in (*self.tools, *in_sets))
        yield from (f"command called /{each.name}" for each in self.commands)
        yield from (f"provider called {each.name}" for each in self.providers)


class Registry:
    """Joins the registrations of the running plugins, and calls them for the kernel."""

    def __init__(self, services: Services, core_tools: Iterable[Tool[Any]]) -> None:
        self.core_tools = tuple(core_tools)
        self.sessions: list[SessionContext] = []
        """The open ones."""
        self.on_gateways: list[Callable[[], None]] = []
        """Called soon after the gateways have changed."""
        self._services = services
        self._ranks: dict[Registrations, Rank] = {}
        self._names: dict[Registrations, set[str]] = {}
        self._joined: Registrations | None = None

    @property
    def all(self) -> Registrations:
        """Every plugin's, in order. It is made anew after a change, so it is safe to loop over."""
        if self._joined is None:
            self._joined = Registrations()
            for each in sorted(self._ranks, key=self._ranks.__getitem__):
                for kind, items in vars(each).items():
                    vars(self._joined)[kind] += items
        return self._joined

    def attach(
        self, added: Registrations, rank: Rank, replacing: Registrations | None = None
    ) -> None:
        """Put them in force, all at once. Raises `TransomError` if a name is taken."""
        self.check_names(added, replacing)
        self._ranks[added] = rank
        if replacing:
            self.detach(replacing)
        self.changed(added)

    def detach(self, added: Registrations) -> None:
        if self._ranks.pop(added, None):
            self.changed(added)

    def rank_of(self, added: Registrations) -> Rank | None:
        """None while they are not in force."""
        return self._ranks.get(added)

    def check_names(self, added: Registrations, replacing: Registrations | None = None) -> None:
        own, known = list(added.names()), self._services.models.is_configured
        taken = {f"tool called {tool.name}" for tool in self.core_tools}
        taken |= {f"provider called {each.name}" for each in added.providers if known(each.name)}
        taken.update(*(self._names[each] for each in self._ranks if each not in (added, replacing)))
        if name := next((name for name in own if name in taken or own.count(name) > 1), None):
            raise TransomError(f"There is already a {name}.")

    def changed(self, added: Registrations) -> None:
        self._joined, self._names[added] = None, set(added.names())
        if added not in self._ranks:
            del self._names[added]
        if added.providers:
            self._services.models.use_added(self.all.providers)
        for listener in self.on_gateways if added.gateways else ():
            asyncio.get_running_loop().call_soon(listener)

    def tools_for(self, ctx: SessionContext) -> dict[str, Tool[Any]]:
        """Those that a request lists, in a stable order, with on-demand tools last."""
        return {name: tool for name, tool in self.callable_by(ctx).items() if tool.is_offered(ctx)}

    def callable_by(self, ctx: SessionContext) -> dict[str, Tool[Any]]:
        """The first of a name wins."""
        found: dict[str, Tool[Any]] = {}
        on_demand = (source(ctx) for source in self.all.tool_sources)
        for group in (self.core_tools, self.all.tools, *on_demand):
            for tool in group:
                found.setdefault(tool.name, tool)
        return {name: tool for name, tool in found.items() if ctx.may_use(name)}

    def allows_tool(self, ctx: SessionContext, name: str) -> bool:
        return all(accepts(ctx, name) for accepts in self.all.tool_filters)

    def all_commands(self) -> dict[str, SlashCommand]:
        found: dict[str, SlashCommand] = {}
        for group in (self.all.commands, *(source() for source in self.all.command_sources)):
            for command in group:
                found.setdefault(command.name, command)
        return found

    def readable_for(self, ctx: SessionContext) -> list[Path]:
        return [path for source in self.all.readable for path in source(ctx)]

    async def prompt_sections(self, ctx: SessionContext) -> list[str]:
        fixed = [await section(ctx) or "" for section in self.all.fixed_sections]
        return [*fixed, await sections.for_system_prompt(self.all.sections, ctx)]

    async def before_step(self, ctx: SessionContext) -> None:
        """Let every plugin bring the model up to date."""
        await run_hooks(self.all.before_step, ctx)
        await sections.tell_changes(self.all.sections, ctx)

    async def process_request(
        self, ctx: SessionContext, request: Request
    ) -> tuple[Request, list[str]]:
        """The request as the context processors leave it, and the plugins that changed it."""
        changed_by: list[str] = []
        for name, processor in self.all.context_processors:
            if (changed := await processor(ctx, request)) != request:
                request = changed
                changed_by.append(name)
        return request, changed_by

    async def objections(self, ctx: SessionContext, use: ToolUse) -> list[Objection]:
        """A policy that fails denies, or a broken guard would guard nothing."""
        found: list[Objection | None] = []
        for policy in self.all.policies:
            try:
                found.append(await policy(ctx, use))
            except SessionError:
                raise
            except Exception as error:
                found.append(Objection("deny", f"a policy failed ({describe(error)})"))
        return [each for each in found if each]

    async def process_result(self, ctx: SessionContext, use: ToolUse, result: Result) -> Result:
        use = replace(
            use,
            failed=result.status != "ok",
            status=result.status,
            summary=result.summary,
            changed=result.changed,
        )
        for processor in self.all.result_processors:
            try:
                result = await processor(ctx, use, result)
            except SessionError:
                raise
            except Exception as error:
                ctx.notify(describe(error), "error")
        return result

    def call_ended(self, ctx: SessionContext, outcome: CallOutcome) -> None:
        for listener in self.all.on_call_end:
            listener(ctx, outcome)

    def heard(self, ctx: SessionContext, event: Event) -> None:
        for listener in self.all.on_event:
            listener(ctx, event)


async def run_hooks(
    hooks: Iterable[Callable[..., Awaitable[object]]], ctx: SessionContext, *args: Any
) -> None:
    for hook in hooks:
        await hook(ctx, *args)


async def run_hooks_safely(hooks: Iterable[Hook], ctx: SessionContext) -> None:
    """For moments with no turn to fail: a hook's error is shown, and the rest still run."""
    for hook in hooks:
        try:
            await hook(ctx)
        except SessionError:
            raise
        except Exception as error:
            ctx.notify(describe(error), "error")
