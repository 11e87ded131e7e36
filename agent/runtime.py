"""Assembles Transom, and owns what its sessions share."""

import asyncio
import time
from collections.abc import Callable, Iterable
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Self

from .features.built_in import BUILT_IN
from .models.provider import Provider
from .plugins.api import Plugin
from .plugins.extensions import Gateway
from .plugins.gateways import GatewayRunner, Reply
from .plugins.loaded import LoadedPlugin
from .plugins.order import BuiltIn, in_order
from .plugins.registry import Registry
from .plugins.sessions import SessionHandle
from .protocol.bus import Emit
from .protocol.errors import SettingsError
from .protocol.messages import Json
from .session.assembly import build_context
from .session.session import Session
from .settings.schema import Settings
from .state.context import Delegation, SessionContext
from .state.services import Services
from .store.diagnostics import logging_to
from .store.log import Entry, Held, SessionLog, ask_to_yield, is_asked_to_yield, withdraw_request
from .store.sessions import StoredSession
from .system.keys import Keys
from .system.uncancellable import finish
from .tools.core import CORE_TOOLS

_POLL_SECONDS, _YIELD_SECONDS = 0.2, 15
_YIELDED = "A person opened this session, so this background run has stopped and let go of it."


class Runtime:
    """Starts the plugins and opens sessions. Use it with `async with`; closing it ends them all.

    `services` and `registry` are for the kernel; a client uses the properties and methods.
    """

    def __init__(
        self,
        settings: Settings,
        provider: Provider | None = None,
        plugins: Iterable[BuiltIn] = BUILT_IN,
        *,
        resident: bool = False,
    ) -> None:
        self.services = Services(settings, resident=resident)
        self.registry = Registry(
            self.services,
            CORE_TOOLS,
        )
        self._given, self._built_in = provider, in_order(plugins)
        self._plugins: dict[str, LoadedPlugin] = {}
        self._sessions: list[Session] = []
        self._yielding: dict[Session, asyncio.Task[None]] = {}
        self._owned = AsyncExitStack()

    async def __aenter__(self) -> Self:
        self.services.closing = False  # a start that failed may be tried again
        try:
            self._owned.enter_context(logging_to(self.settings.home, self.keys.redact))
            self._owned.push_async_callback(self.services.checkpoints.close)
            self._owned.callback(self.services.secret_files.stop)
            self._owned.push_async_callback(self.services.models.close)
            self.services.on_settings.append(self._settings_changed)
            self.services.models.on_learned.append(self._announce_status)
            for place, built_in in enumerate(self._built_in):
                loaded = LoadedPlugin(built_in.name, self.services, self.registry, self)
                self._plugins[loaded.name] = loaded
                self._owned.push_async_callback(loaded.close)
                self.registry.attach(loaded.added, (0, place))
                loaded.offer = await built_in.activate(Plugin(loaded))
            if not self._given:  # only now, since a plugin may bring the provider
                self._check_model()
            self._owned.push_async_callback(self._close_sessions)
        except BaseException:
            await self._owned.aclose()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        self.refuse_new_work()
        await self._owned.aclose()

    @property
    def settings(self) -> Settings:
        return self.services.settings

    @property
    def keys(self) -> Keys:
        """The secrets that must stay out of stored text and of child processes."""
        return self.services.keys

    @property
    def state_folder(self) -> Path:
        """Where the home keeps this workspace's state."""
        return self.services.state.folder

    @property
    def closing(self) -> bool:
        return self.services.closing

    def refuse_new_work(self) -> None:
        """The process is about to end: no scheduled run or chat turn may begin."""
        self.services.closing = True

    def on_settings(self, listener: Callable[[], None]) -> None:
        """Call `listener` whenever `settings` has changed."""
        self.services.on_settings.append(listener)

    def on_trouble(self, listener: Callable[[str], None]) -> None:
        """Tell `listener` of each failure that belongs to no session."""
        self.services.on_trouble.append(listener)

    def list_plugins(self) -> list[Json]:
        """One row for each outside plugin."""
        return [row for rows in self.registry.all.plugin_listings for row in rows()]

    def run_gateways(self, own: Gateway, reply: Reply, report: Callable[[str], None]) -> None:
        """Run `own` and the plugins' gateways. They stop first when the runtime closes."""
        runner = GatewayRunner(self.registry, self.services.senders, own, reply, report)
        self._owned.push_async_callback(runner.stop)
        self.registry.on_gateways.append(runner.update)
        runner.update()

    async def warm_checkpoints(self) -> None:
        """Prepare the checkpoint store now, so that the first command need not wait for it."""
        await self.services.checkpoints.warm()

    def provider(self) -> Provider | None:
        """The present model: the newest session's, else the one that the settings name."""
        if self._given:
            return self._given
        for session in reversed(self._sessions):
            if session.ctx.parent is None:
                return session.ctx.route.provider()
        models = self.services.models
        try:
            return models.resolve(models.tier(self.services.settings.tier))
        except SettingsError:
            return None

    async def open_session(
        self,
        stored: StoredSession | None = None,
        *,
        attended: bool,
        name: str | None = None,
        following: Session | None = None,
        checkpoints_of: str = "",
    ) -> Session:
        """A new session, or a stored one. `attended`: somebody is there to answer approvals.

        It takes over the permission level and the choice of model of the one it is `following`.
        """
        settings = self.services.settings
        if stored:
            log, entries = await _open_log(stored.folder, attended=attended)
        else:
            log, entries = (
                SessionLog.create(settings.home, settings.workspace, attended=attended),
                [],
            )
        session = self._new_session(log, entries, attended=attended, checkpoints_of=checkpoints_of)
        history, route = session.ctx.history, session.ctx.route
        route.resume()
        if following:
            session.ctx.gate.chosen = following.ctx.gate.chosen
            if chosen := following.ctx.route.chosen:
                route.choose(**{**dict.fromkeys(route.chosen), **chosen})
        if name and name != history.name:
            history.record("name", name=name)
        if not attended:
            self._yielding[session] = asyncio.create_task(_yield_when_asked(session))
        await session.start()
        if stored and history.get("workspace", str(stored.workspace)) != str(settings.workspace):
            history.set("workspace", str(settings.workspace))
            history.note(f"The workspace is now {settings.workspace}.")
        return session

    async def open_sub_session(self, delegation: Delegation, log: SessionLog) -> Session:
        """A sub-agent's session, on its parent's present model. Whoever opens it closes it."""
        parent = delegation.parent
        session = self._new_session(log, [], attended=parent.attended, delegation=delegation)
        history, route = session.ctx.history, session.ctx.route
        try:
            history.record("name", name=delegation.label)
            route.choose(**{**parent.route.chosen, "tier": parent.route.tier})
            await session.start()
        except BaseException:
            await finish(self.close_session(session))
            raise
        return session

    def session_of(self, ctx: SessionContext) -> Session:
        return next(each for each in reversed(self._sessions) if each.ctx.history is ctx.history)

    async def close_session(self, session: SessionHandle) -> None:
        for each in [each for each in self._sessions if each is session]:
            self._sessions.remove(each)
            await self._close(each)

    def _new_session(
        self,
        log: SessionLog,
        entries: list[Entry],
        *,
        attended: bool,
        delegation: Delegation | None = None,
        checkpoints_of: str = "",
    ) -> Session:
        def build(to_clients: Emit) -> SessionContext:
            return build_context(
                delegation.services if delegation else self.services,
                self.registry,
                log,
                entries,
                to_clients=to_clients,
                attended=attended,
                provider=self._given,
                delegation=delegation,
                checkpoints_of=checkpoints_of,
            )

        try:
            session = Session(self.registry, build, self._plugins)
        except BaseException:
            log.close()
            raise
        self._sessions.append(session)
        return session

    async def _close(self, session: Session) -> None:
        if watch := self._yielding.pop(session, None):
            watch.cancel()
            await asyncio.wait([watch])
        await session.close()

    def _check_model(self) -> None:
        """A misspelt provider is a mistake in the settings; having no model at all is not."""
        models = self.services.models
        if name := models.tier("default").provider or self.services.settings.provider:
            models.check(name)

    def _settings_changed(self) -> None:
        self._announce_status()
        for listener in self.registry.all.on_settings:
            listener()

    def _announce_status(self) -> None:
        for session in self._sessions:
            session.ctx.announce_status()

    async def _close_sessions(self) -> None:
        # A sub-agent ends with the session that it works for.
        await asyncio.gather(*(self._close(each) for each in self._sessions if not each.ctx.parent))


async def _open_log(folder: Path, *, attended: bool) -> tuple[SessionLog, list[Entry]]:
    """A person may ask a background holder to let go, and then waits for that."""
    deadline, asked = time.monotonic() + _YIELD_SECONDS, False
    try:
        while True:
            try:
                return await asyncio.to_thread(SessionLog.open, folder, attended=attended)
            except Held as held:
                if not (attended and held.yields) or time.monotonic() > deadline:
                    raise
                ask_to_yield(folder)
                asked = True
                await asyncio.sleep(_POLL_SECONDS / 4)
    finally:
        if asked:
            withdraw_request(folder)


async def _yield_when_asked(session: Session) -> None:
    while not is_asked_to_yield(session.ctx.history.log.folder):
        await asyncio.sleep(_POLL_SECONDS)
    session.ctx.notify(_YIELDED, "warning")
    await finish(session.close(_YIELDED))
