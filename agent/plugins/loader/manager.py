"""Starts and stops outside plugins as the disk, the settings and trust change."""

import asyncio
from collections.abc import Collection

from ...protocol.errors import TransomError
from ...protocol.messages import Json
from ...state.context import SessionContext
from ...system.uncancellable import finish
from ..api import Plugin, loaded_of
from ..loaded import PluginFailed, settings_of
from ..panes import publish_panes
from ..registry import run_hooks
from .catalogue import Catalogue, Entry, read_catalogue
from .manifest import CODE
from .outside import OutsidePlugin

_OUTSIDE = 1
"""Comes first in their ranks, which puts them behind every built-in."""


class PluginManager:
    """Starts, reloads and stops outside plugins."""

    def __init__(self, plugin: Plugin) -> None:
        self.catalogue = Catalogue()
        self.running: dict[str, OutsidePlugin] = {}
        """In the order in which their hooks are called."""
        self._plugin, self._loaded = plugin, loaded_of(plugin)
        self._registry = self._loaded.registry
        self._missed_sessions: dict[OutsidePlugin, list[SessionContext]] = {}
        """The sessions that were open before each started, whose `on_session` it is still owed."""
        self._failures: dict[str, str] = {}
        self._tried: dict[str, object] = {}
        """What each was last started from, so that one that failed is not tried over and over."""
        self._announced: set[str] = set()
        self._lock = asyncio.Lock()
        self._pending: asyncio.Task[None] | None = None
        plugin.services.models.why_missing.append(self._why_missing)
        self._loaded.register(self._loaded.added.plugin_listings, self.rows)
        plugin.add_trust_claims(self._claims)
        plugin.on_work(self._wait_for_update)
        plugin.before_step(self._wait_for_update)
        plugin.on_session(self._opened)
        plugin.on_unload(self._stop_all)

    def update_soon(self) -> None:
        self._pending = self._plugin.spawn(self.update())

    async def update(self, reload: Collection[str] = (), *, quietly: bool = False) -> None:
        """`quietly`: the caller reports the problems."""
        async with self._lock:
            self.catalogue = read_catalogue(self._plugin.services.settings)
            ready = [entry.name for entry in self.catalogue.order]
            self._tried = {k: v for k, v in self._tried.items() if k in ready and k not in reload}
            self._failures = {k: v for k, v in self._failures.items() if k in ready}
            await self._stop_unwanted()
            for entry in self.catalogue.order:
                await self._ensure_running(entry)
            await self._put_in_order(ready)
            problems = self._problems()
            news = [] if quietly else [each for each in problems if each not in self._announced]
            self._announced = set(problems)
            for ctx in self._plugin.open_sessions:
                _warn(ctx, news)
                ctx.announce_status()  # its provider may have come or gone
            await self._run_missed_session_hooks()
            publish_panes(self._registry.all.panes, self._registry.sessions)

    def rows(self) -> list[Json]:
        return [self.row(entry) for entry in self.catalogue.entries]

    def row(self, entry: Entry) -> Json:
        row, problems = entry.row(), [*filter(None, [self.problem_of(entry)])]
        if instance := self.instance_of(entry):
            row |= {"state": "running", "version": instance.manifest.version}
            problems += instance.problems()
        elif entry.state == "ready":
            row["state"] = "running" if entry.is_portable else "failed"
        return row | {"problems": [*problems, *entry.remarks]}

    def instance_of(self, entry: Entry) -> OutsidePlugin | None:
        return next((i for i in self.running.values() if i.location == entry.location), None)

    def problem_of(self, entry: Entry) -> str:
        """Why it does not run, or why an earlier version of it does."""
        failure = self._failures.get(entry.name, "") if entry.state == "ready" else ""
        problem = entry.problem or failure
        if problem and self.instance_of(entry):
            return f"{problem} The last good version runs on."
        return problem

    async def _stop_unwanted(self) -> None:
        """One whose files are broken now stays, as the last good version."""
        configured = self._plugin.services.settings.plugins
        staying: dict[str, OutsidePlugin] = {}
        for entry in self.catalogue.entries:
            instance = self.instance_of(entry)
            if instance and entry.state in ("ready", "broken") and not entry.is_portable:
                disabled = configured.get(instance.name, {}).get("enabled") is False
                if instance.name == entry.name or not (entry.manifest or disabled):
                    staying[instance.name] = instance
        while orphans := [n for n, i in staying.items() if i.dependencies.keys() - staying.keys()]:
            del staying[orphans[0]]
        for name in [name for name in reversed(self.running) if name not in staying]:
            self._tried.pop(name, None)
            await finish(self.running.pop(name).close())

    async def _ensure_running(self, entry: Entry) -> None:
        name = entry.name
        settings = settings_of(name, self._plugin.services.settings)
        needed = {each: self.running.get(each) for each in entry.needs}
        if self._tried.get(name) == (basis := (entry.location, settings, needed)):
            return
        try:
            if absent := [each for each, instance in needed.items() if not instance]:
                raise TransomError(f"It needs the plugin {absent[0]}, which did not start.")
            assert entry.manifest
            offers = {each: self.running[each].offer for each in needed}
            await self._start(OutsidePlugin(self._loaded, entry.location, entry.manifest, offers))
            self._failures.pop(name, None)
        except TransomError as error:
            self._failures[name] = error.why if isinstance(error, PluginFailed) else str(error)
        self._tried[name] = basis

    async def _start(self, new: OutsidePlugin) -> None:
        """The version that runs gives way only once the new one has activated."""
        old = self.running.get(new.name)
        try:
            module = await new.call("its import", new.modules.load, threaded=True)
            if not callable(activate := getattr(module, "activate", None)):
                raise TransomError(f"{CODE} has no function activate(plugin).")
            new.offer = await new.call("activate", lambda: activate(Plugin(new)))
            rank = (old and self._registry.rank_of(old.added)) or (_OUTSIDE, len(self.running))
            self._registry.attach(new.added, rank, replacing=old.added if old else None)
        except BaseException:
            new.has_other_version = bool(old)
            await finish(new.close())
            raise
        self.running[new.name], self._missed_sessions[new] = new, list(self._registry.sessions)
        if old:
            old.has_other_version = True
            await finish(old.close())

    async def _put_in_order(self, ready: list[str]) -> None:
        names = dict.fromkeys([*ready, *self.running])
        self.running = {name: self.running[name] for name in names if name in self.running}
        for position, instance in enumerate(list(self.running.values())):
            try:
                self._registry.attach(instance.added, (_OUTSIDE, position))
            except TransomError as error:  # the settings now give a provider its name
                self._failures[instance.name] = str(error)
                await finish(self.running.pop(instance.name).close())

    async def _run_missed_session_hooks(self) -> None:
        waiting, self._missed_sessions = self._missed_sessions, {}
        for instance in list(self.running.values()):
            for ctx in waiting.get(instance, ()):
                await run_hooks(instance.added.on_session, ctx)

    async def _stop_all(self) -> None:
        while self.running:
            await self.running.popitem()[1].close()

    async def _wait_for_update(self, _: SessionContext) -> None:
        while self._pending and not self._pending.done():
            await asyncio.wait([self._pending])

    async def _opened(self, ctx: SessionContext) -> None:
        errors = (text for each in self.running.values() for text in each.take_unreported())
        _warn(ctx, [*self._problems(), *errors])

    def _problems(self) -> list[str]:
        counting = (each for each in self.catalogue.entries if each.state in ("ready", "broken"))
        return [
            f"The plugin {entry.name} did not {'reload' if self.instance_of(entry) else 'start'}. "
            + problem
            for entry in counting
            if (problem := self.problem_of(entry))
        ]

    def _why_missing(self) -> str:
        idle = (each for each in self.catalogue.entries if each.state in ("disabled", "untrusted"))
        return " ".join([*self._problems(), *(f"The plugin {e.name} is {e.state}." for e in idle)])

    def _claims(self) -> list[str]:
        names = [each.name for each in self.catalogue.entries if each.location.untrusted]
        return [f"plugins: {', '.join(names)}"] if names else []


def _warn(ctx: SessionContext, problems: list[str]) -> None:
    if ctx.parent is None:
        for problem in problems:
            ctx.notify(problem, "warning")
