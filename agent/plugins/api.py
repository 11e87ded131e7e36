"""`Plugin`: the one way in which built-in features and outside plugins add to Transom."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel

from ..gate.actions import Objection, ToolUse
from ..models.provider import AddedProvider, Request
from ..protocol.bus import Emit
from ..protocol.commands import Prompt
from ..protocol.errors import ModelError, ToolError, TransomError
from ..protocol.events import Event, FeatureUpdated
from ..protocol.messages import AssistantMessage, Json
from ..protocol.text import one_line, plain
from ..settings.schema import Profile
from ..state.context import SessionContext
from ..state.services import Services
from ..tools.outcome import CallOutcome
from ..tools.tool import Tool, ToolGroup, ToolSet
from . import adapters
from .checks import as_type, checked, checked_name, secrets_in
from .extensions import AgentProfile, Cue, Gateway, MemoryBackend, Recalled, Recaller, Retry
from .loaded import LoadedPlugin
from .panes import Pane, PaneState, publish_panes
from .registry import SlashCommand, StartTurn, run_hooks_safely
from .sections import Section
from .sessions import Sessions
from .view import SessionView, SessionViews, view_of

T = TypeVar("T")
M = TypeVar("M", bound=BaseModel)
Gives = T | Awaitable[T]
"""A function that a plugin hands in may be plain or async."""
Hook = Callable[[SessionView], Gives[object]]
Outcome = str | Prompt | StartTurn | None


class Plugin:
    """What a plugin's `activate` is given. All that it adds is taken back when it is unloaded."""

    def __init__(self, loaded: LoadedPlugin) -> None:
        self._loaded, self._added, self._registry = loaded, loaded.added, loaded.registry
        self._register = loaded.register

    # What it can use

    @property
    def name(self) -> str:
        return self._loaded.name

    @property
    def services(self) -> Services:
        """What all sessions share: the settings, the secrets, the models and the checkpoints."""
        return self._loaded.services

    @property
    def sessions(self) -> Sessions:
        """Opens, drives and closes sessions."""
        return self._loaded.sessions

    @property
    def open_sessions(self) -> Sequence[SessionView]:
        return SessionViews(self._registry.sessions, self._loaded)

    @property
    def workspace(self) -> Path:
        return self.services.settings.workspace

    @property
    def data(self) -> Path:
        """A folder of its own for all workspaces, which outlasts an update."""
        folder = self.services.settings.home / "plugin-data" / self.name
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        return folder

    def settings(self, model: type[M]) -> M:
        """Its part of the settings, validated. A `SecretStr` is guarded like a model's key."""
        self._loaded.reads_settings = True
        settings = checked(model, self._loaded.settings, prefix=f"plugins.{self.name}.")
        self.services.keys.add(secrets_in(settings))
        return settings

    def child_env(self) -> dict[str, str]:
        """The environment for a process that it starts: Transom's, without keys."""
        return self.services.keys.child_env()

    def dependency(self, name: str) -> Any:
        """What the `activate` of a plugin in its `requires` returned."""
        if name not in self._loaded.dependencies:
            raise TransomError(f"Add {name} to `requires` in plugin.toml.")
        return self._loaded.dependencies[name]

    def spawn(self, work: Coroutine[Any, Any, object]) -> asyncio.Task[Any]:
        """Background work that ends with the plugin. If it fails, the user is told."""
        return self._loaded.on_loop(lambda: self._loaded.spawn(work))

    def publish(self, session: SessionContext, data: Json) -> None:
        """Give the clients this plugin's whole present state, for its pane."""
        session.emit(FeatureUpdated(self.name, data))

    def part(self) -> "Plugin":
        """A handle whose registrations `unload` takes back alone."""
        return Plugin(self._loaded.part())

    async def unload(self) -> None:
        await self._loaded.close()

    # What all plugins have added

    @property
    def toolsets(self) -> Sequence[ToolSet]:
        added = self._registry.all
        return (*added.toolsets, *(each for source in added.toolset_sources for each in source()))

    @property
    def recallers(self) -> Sequence[Recaller]:
        return self._registry.all.recallers

    @property
    def memory_backends(self) -> Sequence[MemoryBackend]:
        return self._registry.all.memory_backends

    @property
    def profiles(self) -> Sequence[AgentProfile]:
        return self._registry.all.profiles

    def tool_names(self) -> set[str]:
        """The names of the tools that every request offers."""
        return {tool.name for tool in (*self._registry.core_tools, *self._registry.all.tools)}

    def tools_for(self, session: SessionContext) -> dict[str, Tool[Any]]:
        """What the session's next request would offer."""
        return self._registry.tools_for(session)

    def callable_by(self, session: SessionContext) -> dict[str, Tool[Any]]:
        """Those, and the tools that a model may call although they are not offered."""
        return self._registry.callable_by(session)

    def tool_groups(self, session: SessionContext) -> list[ToolGroup]:
        """Every tool by its source, whether it is offered now or not."""
        listed = (group for each in self._registry.all.tool_listings for group in each(session))
        return [ToolGroup("core", self._registry.core_tools), *listed]

    def trust_claims(self) -> list[str]:
        return [claim for source in self._registry.all.trust_claims for claim in source()]

    async def trust_claims_changed(self) -> None:
        for ctx in tuple(self._registry.sessions):
            await run_hooks_safely(self._registry.all.on_trust_claims, ctx)

    async def run_before_step(self, session: SessionContext) -> None:
        """Let every plugin bring the model up to date now."""
        await self._registry.before_step(session)

    # Tools and commands

    def add_tool(self, function: Callable[..., Any] | Tool[Any]) -> None:
        """A `@tool` function or a `Tool` that every request offers. Prefer `add_toolset`."""
        tool = adapters.as_tool(self._loaded, function)
        self._register(self._added.tools, tool, f"tool {tool.name}", named=True)
        self._register(self._added.tool_listings, lambda _: [ToolGroup(self.name, (tool,))])

    def add_toolset(
        self,
        name: str,
        description: str,
        tools: Iterable[Callable[..., Any] | Tool[Any]],
        instructions: str = "",
    ) -> None:
        """Tools that cost one line until the model opens them, as it does a skill."""
        name = checked_name(name, "A tool set")
        made = tuple(adapters.as_tool(self._loaded, each) for each in tools)
        toolset = ToolSet(name, one_line(description, 300), str(instructions), made)
        label = f"tool set {name} ({', '.join(tool.name for tool in made)})"
        self._register(self._added.toolsets, toolset, label, named=True)

    def add_command(
        self,
        name: str,
        description: str,
        run: Callable[[SessionView, str], Gives[Outcome]],
        hint: str = "",
        *,
        between_turns: bool = False,
        switches: bool = False,
        at_once: tuple[str, ...] = (),
    ) -> None:
        """`run` gets the text after `/name`. A string is shown; a `Prompt` goes to the model.

        `SlashCommand` explains the options.
        """

        async def call(ctx: SessionContext, rest: str) -> str | StartTurn | None:
            work = partial(run, self._view(ctx), rest)
            outcome: Outcome = await self._loaded.call(
                f"/{name}", work, Outcome, timed=False, threaded=True, passes=ToolError
            )
            if isinstance(outcome, Prompt):
                return self.sessions.session_of(ctx).submit(outcome)
            return plain(outcome) if isinstance(outcome, str) else outcome

        name, description = checked_name(name, "A command"), one_line(description)
        command = SlashCommand(
            name, description, call, one_line(hint), between_turns, switches, at_once
        )
        self._register(self._added.commands, command, f"command /{name}", named=True)

    def add_tool_source(self, source: Callable[[SessionView], Iterable[Tool[Any]]]) -> None:
        """Tools that come and go; asked before every step."""
        self._register(self._added.tool_sources, self._source("a tool source", source))

    def add_toolset_source(self, source: Callable[[], Iterable[ToolSet]]) -> None:
        """Tool sets that come and go."""
        self._register(self._added.toolset_sources, self._source("a tool set source", source))

    def add_command_source(self, source: Callable[[], Iterable[SlashCommand]]) -> None:
        """Commands that come and go. They never replace one from `add_command`."""
        self._register(self._added.command_sources, self._source("a command source", source))

    def add_tool_listing(self, listing: Callable[[SessionView], Iterable[ToolGroup]]) -> None:
        """Tells `/tools` where the tools of a source come from, and which are closed."""
        self._register(self._added.tool_listings, self._source("a tool listing", listing))

    def add_tool_filter(self, accepts: Callable[[SessionView, str], bool]) -> None:
        """A tool is offered and run only if every filter accepts its name."""
        self._register(self._added.tool_filters, self._now("a tool filter", accepts), "tool filter")

    # The prompt and the screen

    def add_prompt_section(
        self, section: str | Callable[[SessionView], Gives[str]], *, fixed: bool = False
    ) -> None:
        """Text for the system prompt. A session that is under way gets it as a note.

        A `fixed` one has no heading, is asked only at the first turn, and tells its own changes.
        """

        def text(session: SessionView) -> Gives[str]:
            return section(session) if callable(section) else section

        ask = self._asking("a prompt section", text, str | None)
        if fixed:
            self._register(self._added.fixed_sections, ask, "prompt section")
        else:
            self._register(self._added.sections, Section(self.name, ask), "prompt section")

    def add_pane(self, title: str, *, markdown: bool = True) -> Pane:
        def publish(_: object = None) -> None:
            self._loaded.on_loop(
                lambda: publish_panes(self._registry.all.panes, self._registry.sessions)
            )

        number = len(self._added.panes) + 1
        state = PaneState(f"{self.name}-{number}", one_line(title, 16), bool(markdown))
        self._register(self._added.panes, state, f"pane {state.title}")
        self._register(self._added.on_session, self._asking("a pane", publish))
        publish()
        return Pane(state, self.services.keys.redact, publish)

    # Policies and processors

    def add_policy(self, policy: Callable[[SessionView, ToolUse], Gives[Objection | None]]) -> None:
        """May have the gate ask or deny, and never allow. If it fails, the action is denied."""
        call = partial(adapters.objection_of, self._loaded, policy)
        self._register(self._added.policies, call, "gate policy")

    def add_result_processor(
        self,
        processor: Callable[[SessionView, ToolUse, str], Gives[str | None]],
        *,
        filters: bool = True,
    ) -> None:
        """Text in return takes the place of a call's result, before it is stored.

        Its job may be to take something out, so the result is withheld if it fails or is
        interrupted. One that only adds to the text says `filters=False`.
        """
        call = partial(adapters.processed_result, self._loaded, processor, filters)
        self._register(self._added.result_processors, call, "result processor")
        if filters:
            self._register(self._added.result_filters, call)

    def add_context_processor(
        self, processor: Callable[[SessionView, Request], Gives[Request | None]]
    ) -> None:
        """A request in return is sent in place of this one. What is stored does not change."""
        call = partial(adapters.processed_request, self._loaded, processor)
        self._register(self._added.context_processors, (self.name, call), "context processor")

    def add_loop_policy(self, policy: Callable[[SessionView, str], Gives[str | None]]) -> None:
        """Gets the answer that would end the turn. Text in return is a note, and it goes on."""
        ask = self._asking("a loop policy", policy, str | None, timed=False)
        self._register(self._added.loop_policies, ask, "loop policy")

    def add_recovery_policy(
        self, policy: Callable[[SessionView, ModelError], Gives[Retry | None]]
    ) -> None:
        """Asked when retries and fallbacks have all failed; it can save a turn three times."""
        ask = self._asking("a recovery policy", policy, Retry | None)
        self._register(self._added.recovery_policies, ask, "recovery policy")

    def add_readable(self, folders: Callable[[SessionView], Iterable[Path]]) -> None:
        """Folders outside the workspace that the model may read without asking."""
        source = self._source("its readable folders", folders)
        self._register(self._added.readable, source, "readable folders")

    # What other plugins take up

    def add_provider(
        self,
        name: str,
        complete: Callable[[str, Request, Emit], Gives[AssistantMessage | str]],
        *,
        models: Iterable[str] = (),
        context_window: int | None = None,
    ) -> None:
        """`complete(model, request, emit)` makes one try. The first of `models` is the usual."""
        provider = AddedProvider(
            checked_name(name, "A provider"),
            partial(adapters.reply_of, self._loaded, complete),
            as_type(tuple[str, ...], models, "`models`"),
            checked(Profile, {"context_window": context_window}).context_window,
        )
        self._register(self._added.providers, provider, f"provider {name}", named=True)

    def add_recaller(
        self,
        recaller: Callable[[SessionView, Cue], Gives[Iterable[Recalled] | None]],
        *,
        name: str = "",
    ) -> None:
        """Offers what it remembers for a cue; memory chooses what the model is given."""
        ask = self._asking("a recaller", recaller, list[Recalled] | None)

        async def recall(ctx: SessionContext, cue: Cue) -> Iterable[Recalled]:
            return await ask(ctx, cue) or ()

        added = Recaller(name or f"plugin {self.name}", recall)
        self._register(self._added.recallers, added, "recaller")

    def add_memory_backend(self, backend: MemoryBackend) -> None:
        guarded = adapters.GuardedBackend(self._loaded, backend)
        self._register(self._added.memory_backends, guarded, f"memory back end {guarded.name}")

    def add_profile(self, profile: AgentProfile) -> None:
        """A kind of sub-agent that `task` can start."""
        valid: AgentProfile = as_type(AgentProfile, profile, "the profile")
        label = f"agent profile {checked_name(valid.name, 'A profile')}"
        self._register(self._added.profiles, valid, label)

    def add_gateway(self, gateway: Gateway) -> None:
        guarded = adapters.GuardedGateway(self._loaded, gateway)
        self._register(self._added.gateways, guarded, f"gateway {guarded.name}")
        self.on_unload(guarded.stop)

    def add_trust_claims(self, claims: Callable[[], Iterable[str]]) -> None:
        """Names what the workspace holds that does nothing until the user trusts it."""
        self._register(self._added.trust_claims, self._source("its trust claims", claims))

    # Hooks, in the order of a turn

    def on_session(self, hook: Hook) -> None:
        """A session opened, or was open when the plugin started."""
        self._hook(self._added.on_session, "on_session", hook)

    def on_work(self, hook: Hook) -> None:
        """A turn, a slash command or a `!command` is about to begin, and has read nothing yet."""
        self._hook(self._added.on_work, "on_work", hook)

    def on_prompt(self, hook: Callable[[SessionView, str], Gives[object]]) -> None:
        """The user's message is about to be sent; a note made now goes with it."""
        self._hook(self._added.on_prompt, "on_prompt", hook)

    def on_turn_start(self, hook: Hook) -> None:
        """The message is stored and shown, and the first request is not built yet."""
        self._hook(self._added.on_turn_start, "on_turn_start", hook)

    def before_step(self, hook: Hook) -> None:
        """A request is about to be built; a note made now goes with it."""
        self._hook(self._added.before_step, "before_step", hook)

    def on_call_end(self, listener: Callable[[SessionView, CallOutcome], object]) -> None:
        """One of the model's calls has its result, or was refused. A plain function."""
        call = self._now("on_call_end", listener)
        self._register(self._added.on_call_end, call, "hook on_call_end")

    def on_touch(self, hook: Callable[[SessionView, Path], Gives[object]]) -> None:
        """A tool read or wrote this path."""
        self._hook(self._added.on_touch, "on_touch", hook)

    def after_step(self, hook: Hook) -> None:
        """A step's tool calls have all got their results."""
        self._hook(self._added.after_step, "after_step", hook)

    def on_turn_end(self, hook: Hook) -> None:
        self._hook(self._added.on_turn_end, "on_turn_end", hook)

    def on_session_end(self, hook: Hook) -> None:
        """A session has closed, and is no longer among `open_sessions`."""
        self._hook(self._added.on_session_end, "on_session_end", hook)

    # Hooks for any time

    def on_event(self, listener: Callable[[SessionView, Event], object]) -> None:
        """Every event of every session, except those that the listener causes itself."""
        if inspect.iscoroutinefunction(listener):
            raise TransomError("A listener must be a plain function; it can call plugin.spawn.")
        call, busy = self._now("on_event", listener), False

        def hear(ctx: SessionContext, event: Event) -> None:
            nonlocal busy
            if not busy:
                busy = True
                try:
                    call(ctx, event)
                finally:
                    busy = False

        self._register(self._added.on_event, hear, "hook on_event")

    def on_interrupt(self, listener: Callable[[SessionView], object]) -> None:
        """The user interrupts a session, also while nothing runs in it."""
        call = self._now("on_interrupt", listener)
        self._register(self._added.on_interrupt, call, "hook on_interrupt")

    def on_settings(self, listener: Callable[[], object]) -> None:
        """`services.settings` was replaced."""
        call = self._now("on_settings", listener)
        self._register(self._added.on_settings, call, "hook on_settings")

    def on_trust_claims(self, hook: Hook) -> None:
        self._hook(self._added.on_trust_claims, "on_trust_claims", hook)

    def on_unload(self, cleanup: Callable[[], Gives[object]]) -> None:
        """Runs newest first, also after an activation that failed."""
        self._loaded.cleanups.append(cleanup)

    def _view(self, ctx: SessionContext) -> SessionView:
        return view_of(ctx, self._loaded)

    def _bound(self, function: Callable[..., T], given: tuple[Any, ...]) -> Callable[[], T]:
        """The call, with the plugin's own view in place of a session that comes first."""
        if given and isinstance(given[0], SessionContext):
            return partial(function, self._view(given[0]), *given[1:])
        return partial(function, *given)

    def _asking(
        self, what: str, function: Callable[..., object], returns: Any = Any, *, timed: bool = True
    ) -> Callable[..., Awaitable[Any]]:
        attempt = self._loaded.attempt
        return lambda *given: attempt(what, self._bound(function, given), returns, timed=timed)

    def _now(self, what: str, function: Callable[..., object]) -> Callable[..., Any]:
        return lambda *given: self._loaded.attempt_now(what, self._bound(function, given))

    def _source(self, what: str, source: Callable[..., Iterable[T]]) -> Callable[..., list[T]]:
        def listed(*given: object) -> list[T]:
            return list(source(*given))

        call = self._now(what, listed)
        return lambda *given: call(*given) or []

    def _hook(self, hooks: list[Any], name: str, hook: Callable[..., object]) -> None:
        self._register(hooks, self._asking(name, hook), f"hook {name}")


Activate = Callable[[Plugin], Awaitable[object]]


def loaded_of(plugin: Plugin) -> LoadedPlugin:
    """For the loader of outside plugins, which is itself started as a plugin."""
    return plugin._loaded  # pyright: ignore[reportPrivateUsage]
