"""The app's side of the kernel: opens a session after the first paint, and relays both ways."""

import asyncio
from argparse import Namespace
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from ...agent.protocol.commands import Command, Slash
from ...agent.protocol.errors import TransomError
from ...agent.protocol.events import (
    Event,
    Notice,
    SessionChangeRequested,
    TextDelta,
    ThinkingDelta,
    ToolCallDelta,
    ToolOutput,
)
from ...agent.system.project import in_main_checkout
from ...widgets.markdown import warm_up
from .. import settle_memory
from ..launch import Launch, own_workspace, prepare

if TYPE_CHECKING:
    from ...agent.runtime import Runtime
    from ...agent.session.session import Session

_STREAMED = (TextDelta, ThinkingDelta, ToolCallDelta, ToolOutput)
_HIDDEN_SECONDS = 0.25


class Listener(Protocol):
    """The interface of whatever shows the open session."""

    def opened(self, runtime: "Runtime", session: "Session") -> None:
        """Show this session's past, in place of whatever was shown of another."""

    def handle(self, event: Event) -> None: ...


class SessionClient:
    """Holds the open session: sends it commands, and gives its events to a listener."""

    def __init__(
        self, options: Namespace, prepare: Callable[[Namespace], Launch] = prepare
    ) -> None:
        self.options = options
        self.session: Session | None = None
        self.runtime: Runtime | None = None
        self.switched = False
        """The session took the place of another in the same runtime."""
        self.workspace: Path | None = None
        """Known before the session is."""
        self.is_shown = asyncio.Event()
        self.is_shown.set()
        self._following: Session | None = None
        """The session beside which this one starts, until it has taken its level and model."""
        self._prepare = prepare
        self._ready = asyncio.Event()
        self._queued: list[Command] = []
        self._carried: list[Notice] = []
        """Said by a session as it closed, and shown once the next one is."""
        self.last_words: list[str] = []
        """What the session warned of as it was closed, when no screen was left to show it."""
        self._owned = AsyncExitStack()
        self._next: tuple[Namespace, Launch] | None = None

    def submit(self, command: Command) -> None:
        """What is sent before the kernel has loaded waits for it."""
        if self.session and self._ready.is_set():
            self.session.submit(command)
        else:
            self._queued.append(command)

    async def ready(self) -> "Session":
        await self._ready.wait()
        assert self.session
        return self.session

    async def run(self, listener: Listener) -> None:
        """The app's one agent worker for this session."""
        self._next = self._next or (self.options, await asyncio.to_thread(self._load, self.options))
        while self._next:
            (self.options, launch), self._next = self._next, None
            self.switched, self.workspace = False, launch.settings.workspace
            session: Session | None = await self._open(launch)
            while session:
                session = await self._relay(session, listener)
            await self.close()

    async def reopen(self, **changes: object) -> None:
        """Start over with other options. If those are wrong, this raises and nothing changes."""
        session = await self.ready()
        self._next = await self._plan(**changes)
        self._ready.clear()
        await session.close()
        await self.ready()

    async def beside(self, worktree: str | None) -> "tuple[SessionClient, Path]":
        """A client for a new session in this workspace, or in a worktree; and its workspace."""
        session = await self.ready()
        plan = await self._plan(workspace=self.workspace, worktree=worktree, subcommand=None)
        other = SessionClient(plan[0], self._prepare)
        other._next, other._following = plan, session
        other.workspace = plan[1].settings.workspace
        return other, other.workspace

    async def close(self) -> None:
        self._ready.clear()
        stream = self.session.events() if self.session else None
        await self._owned.aclose()
        if stream:
            stream.close()
            notices = [each async for each in stream if isinstance(each, Notice)]
            self.last_words += (each.text for each in notices if each.level != "info")

    async def _relay(self, session: "Session", listener: Listener) -> "Session | None":
        """Until the session closes; gives the one that follows it in this runtime, if any."""
        assert self.runtime
        listener.opened(self.runtime, session)
        stream = session.events()
        while self._carried:
            listener.handle(self._carried.pop(0))
        self._resume_sending(session)
        following = None
        async for event in stream:
            if isinstance(event, SessionChangeRequested):
                self._ready.clear()
                try:
                    following = await self._switch(session, event.session)
                except TransomError as error:
                    listener.handle(Notice(str(error), "error"))
                    self._resume_sending(session)
            elif following and isinstance(event, Notice):
                self._carried.append(event)  # the panes are about to be cleared
            else:
                listener.handle(event)
            if not (self.is_shown.is_set() or stream.waiting) and isinstance(event, _STREAMED):
                with suppress(TimeoutError):  # meanwhile the pieces merge
                    await asyncio.wait_for(self.is_shown.wait(), _HIDDEN_SECONDS)
        return following

    def _resume_sending(self, session: "Session") -> None:
        self._ready.set()
        while self._queued:
            session.submit(self._queued.pop(0))

    async def _switch(self, old: "Session", wanted: str) -> "Session | None":
        """If this raises, the old session is still open."""
        from ...agent.store.sessions import find_session

        assert self.runtime
        home = old.settings.home
        stored = await asyncio.to_thread(find_session, home, wanted) if wanted else None
        if own_workspace(self.options, old.settings, stored) if stored else self.options.demo:
            # Another workspace has other settings, and the demo's model is fixed.
            self._next = await self._plan(resume=wanted or None)
            await old.close()
            return None
        new = await self.runtime.open_session(stored, attended=True, following=old)
        await self.runtime.close_session(old)
        self.session, self.switched = new, True
        return new

    async def _plan(self, **changes: object) -> tuple[Namespace, Launch]:
        fresh = {"demo": False, "last": False, "resume": None, "name": None, "fork": False}
        if changes.get("resume") or changes.get("demo"):  # which say where they are themselves
            fresh["worktree"] = None
        options = Namespace(**{**vars(self.options), **fresh, **changes})
        launch = await asyncio.to_thread(self._load, options)
        here = self.workspace and in_main_checkout(self.workspace)
        if in_main_checkout(launch.settings.workspace) != here and vars(options).pop("trust", 0):
            launch = await asyncio.to_thread(self._load, options)  # it was given for one project
        return options, launch

    def _load(self, options: Namespace) -> Launch:
        launch = self._prepare(options)
        import_module("...agent.runtime", __package__)
        return launch

    async def _open(self, launch: Launch) -> "Session":
        from ...agent.runtime import Runtime
        from ...agent.store.log import Held

        runtime = Runtime(launch.settings, launch.provider, resident=True)
        await self._owned.enter_async_context(runtime)
        stored, following, self._following = launch.stored, self._following, None
        try:
            session = await runtime.open_session(
                stored, attended=True, name=self.options.name, following=following
            )
        except Held as held:
            if held.yields or not stored:  # it was asked to, and has not
                raise
            session = await runtime.open_session(attended=True)
            self._queued.insert(0, Slash(f"/resume {stored.id}"))  # which offers a fork
        self.runtime, self.session = runtime, session
        if not following:  # else most of it is done, and a sandbox is too much for one that idles
            self._owned.callback(asyncio.create_task(_warm(runtime, session)).cancel)
        return session


async def _warm(runtime: "Runtime", session: "Session") -> None:
    """Get ahead on what the first request and the status line need.

    A failure here comes again, and is reported, when that work is really needed.
    """
    provider = runtime.provider()
    await asyncio.gather(*([provider.warm()] if provider else []), return_exceptions=True)
    await asyncio.sleep(0.2)  # lets a prompt that was waiting go out first
    await asyncio.to_thread(warm_up)
    settle_memory()
    # A rehearsed command needs no snapshot of the tree.
    if await session.probe_sandbox() != "rehearse" and provider:
        await asyncio.gather(runtime.warm_checkpoints(), return_exceptions=True)
