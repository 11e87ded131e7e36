"""Keeps the library, the workers and the Skills pane up to date with the disk."""

import asyncio
import time
from collections.abc import AsyncGenerator, Collection, Sequence
from contextlib import aclosing
from pathlib import Path

from ...plugins.api import Plugin
from ...protocol.panes import SKILLS, SkillRow, SkillsState, SkillTrial
from ...protocol.text import counted
from ...state.context import SessionContext
from ...state.local import SessionLocal
from ...system.watch import changes, changes_in
from .library import Catalogue, Library, Skill
from .scan import has_untrusted_root
from .worker_pool import WorkerPool

OPEN = "skills.open"
"""The session's record of its open skills' names, in the order they were opened."""
TOOLS_HIDDEN = "skills.away"
"""The open skills whose tools were taken out of the request at a compaction."""
_RECHECK_SECONDS = 3
_WATCH_AFTER, _SHOW_AFTER = 1, 0.1
"""In a large library, watching and filling the pane are slow, so a request goes first."""


class SkillManager:
    """Owns the library and the workers, and tells each session when they change."""

    def __init__(self, plugin: Plugin) -> None:
        self.plugin = plugin
        self.workers = WorkerPool(plugin.services, self._install_went_on)
        self.trial: SkillTrial | None = None
        """The outcome of the last `/skills try`, for the editor."""
        self._library = Library()
        self._claims: Sequence[str] = ()
        self._watcher: asyncio.Task[None] | None = None
        self._work_began = 0.0
        self._touched: set[str] = set()
        self._users: dict[SessionContext, None] = {}
        """The sessions that have had a skill open. A step must not visit all of a server's."""
        self._shared: object = None
        """What all sessions were last shown."""
        self._shown = SessionLocal[object](lambda _: None)
        self._drafted = SessionLocal[str](lambda _: "")
        self._warned = SessionLocal[set[str]](lambda _: set())

    @property
    def catalogue(self) -> Catalogue:
        return self._library.catalogue

    def catalogue_for(self, ctx: SessionContext) -> Catalogue:
        """What this session's model may know of."""
        return self.catalogue if ctx.root.gate.attended else self.catalogue.unattended

    def opened(self, ctx: SessionContext) -> list[Skill]:
        ready = self.catalogue_for(ctx).ready
        return [ready[name] for name in ctx.history.get(OPEN, ()) if name in ready]

    def _in_use(self) -> dict[str, Skill]:
        """The open skills of all sessions, by path."""
        sessions = self.plugin.open_sessions
        self._users = {ctx: None for ctx in self._users if ctx in sessions}
        return {skill.path: skill for ctx in self._users for skill in self.opened(ctx)}

    def notice_open(self, ctx: SessionContext | None) -> None:
        """Call it when a session may have come to have a skill open."""
        if ctx and ctx.history.get(OPEN):
            self._users.setdefault(ctx)

    async def refresh(
        self, since: float | None = None, suspects: Collection[str] = ()
    ) -> Catalogue:
        """Whatever was saved before this call is in the catalogue after it.

        `since` and `suspects` narrow that for a large library, as in `Library.update`.
        """
        library, plugin = self._library, self.plugin
        inputs = plugin.services.settings, plugin.toolsets
        if not (library.is_small and library.is_current(*inputs)):
            await asyncio.to_thread(library.update, *inputs, since=since, suspects=suspects)
        if self.catalogue.claims != self._claims:
            self._claims = self.catalogue.claims
            await plugin.trust_claims_changed()
        self.publish()
        return self.catalogue

    async def refresh_for_step(self, *also: Skill) -> Catalogue:
        """A large library is checked whole once a turn, and after that only where it matters."""
        library, touched, self._touched = self._library, self._touched, set()
        suspects = {*touched, *self._in_use(), *(each.path for each in also)}
        await self.refresh(self._work_began, suspects)
        due = time.monotonic() - _RECHECK_SECONDS
        if library.is_large and library.checked_at < due and not self._watcher:
            self.plugin.spawn(self.refresh(due))  # while the model thinks
        return self.catalogue

    def work_begins(self, ctx: SessionContext) -> None:
        self._work_began = time.monotonic()

    def touched(self, ctx: SessionContext, path: Path) -> None:
        self._touched.add(str(path))

    def current(self, *, whole: bool = False) -> Catalogue:
        """For callers that cannot await. A large library is read only if `whole`."""
        library, plugin = self._library, self.plugin
        if whole or library.is_small or not library.is_read:
            library.update(plugin.services.settings, plugin.toolsets)
        return self.catalogue

    def claims(self) -> Sequence[str]:
        """The question about trust may come before the first scan, and must name the skills."""
        settings = self.plugin.services.settings
        if not self._library.is_read and has_untrusted_root(settings):
            self.current()
        return self.catalogue.claims

    async def sync_workers(self) -> None:
        """Give each open skill a worker on its newest code, and end every other worker."""
        for skill in self._in_use().values():
            await self.workers.load(skill, wait=0)
        await self.workers.keep(self._in_use(), self.catalogue.paths)
        self.publish()

    async def sync(self, ctx: SessionContext | None = None) -> None:
        """Bring the catalogue up to date, and then the workers. `ctx` is who asks."""
        self.notice_open(ctx)
        await self.refresh_for_step()
        self.publish(ctx)
        await self.sync_workers()

    async def session_opened(self, ctx: SessionContext) -> None:
        self._shown[ctx], self._warned[ctx] = None, set()
        self.plugin.spawn(self.sync(ctx))
        if ctx.attended and not self._watcher:  # otherwise there is no pane to keep current
            self._watcher = self.plugin.spawn(self._watch())

    def settings_changed(self) -> None:
        self.plugin.spawn(self.sync())
        if self._watcher:  # there may be other folders to watch
            self._watcher.cancel()
            self._watcher = self.plugin.spawn(self._watch())

    def code_errors(self, skill: Skill) -> list[str]:
        """Why its Python, as it is on disk, does not load."""
        found = (*skill.problems, self.workers.problem(skill))
        return [str(each) for each in found if each and each.file.endswith(".py")]

    def publish(self, changed: SessionContext | None = None) -> None:
        """Tell each session what is new for it. Name one whose own state has `changed`."""
        if not self._library.is_read:
            return
        sessions, shared = (
            self.plugin.open_sessions,
            (self.catalogue, self.workers.loads, self.trial),
        )
        concerned = [ctx for ctx in (*self._users, changed) if ctx and ctx in sessions]
        is_news, self._shared = shared != self._shared, shared
        for ctx in sessions if is_news else concerned:
            state = (shared, tuple(ctx.history.get(OPEN, ())), self._drafted[ctx])
            if self._shown[ctx] != state:
                is_first, self._shown[ctx] = self._shown[ctx] is None, state
                self._warn(ctx)
                if ctx.attended and self._library.is_large:
                    self.plugin.spawn(self._show_soon(ctx, state, is_first=is_first))
                elif ctx.attended:
                    ctx.emit(SKILLS.event(self.state(ctx)))

    async def _show_soon(self, ctx: SessionContext, state: object, *, is_first: bool) -> None:
        await asyncio.sleep(_WATCH_AFTER / 2 if is_first else _SHOW_AFTER)
        if self._shown[ctx] is state:
            ctx.emit(SKILLS.event(self.state(ctx)))

    def state(self, ctx: SessionContext) -> SkillsState:
        opened = {skill.path or skill.name for skill in self.opened(ctx)}
        rows: list[SkillRow] = []
        for skill in self.catalogue.skills:
            if not (skill.code or (skill.path or skill.name) in opened):
                rows.append(skill.row)
                continue
            row = skill.row.copy()
            if tools := self.workers.tools(skill):
                row["tools"], row["schemas"] = list(tools), list(tools.values())
            if progress := self.workers.installing(skill):
                row["installing"] = progress
            if problem := self.workers.problem(skill):
                row["problems"] = [str(problem), *row["problems"]]
                row["errors"] += 1
            if (skill.path or skill.name) in opened:
                row["open"] = True
            rows.append(row)
        state: SkillsState = {"skills": rows, "trial": self.trial}
        if self._drafted[ctx]:
            state["drafted"] = self._drafted[ctx]
        return state

    def show_draft(self, ctx: SessionContext, path: str) -> None:
        self._drafted[ctx] = path
        self.publish(ctx)

    def _install_went_on(self, news: str, is_over: bool) -> None:
        for ctx in self.plugin.open_sessions if news else ():
            if ctx.parent is None:
                ctx.notify(news)
        self.publish()
        if is_over and self.plugin.open_sessions:
            self.plugin.spawn(self.sync_workers())

    def _warn(self, ctx: SessionContext) -> None:
        """Warn of each error once, since the pane may be out of sight."""
        catalogue = self.catalogue
        errors = list(catalogue.problems)
        for kind, skills in (("Skill ", catalogue.skills), ("Command /", catalogue.commands)):
            for skill in (each for each in skills if each.problems or each.code):
                guards = (each for each in skill.problems if each.is_lapsed_guard)
                found = [*(skill.errors or self.code_errors(skill))[:1], *guards]
                if skill.state in ("ready", "broken"):
                    errors += (f"{kind}{skill.name}: {each}" for each in found)
        new = [error for error in errors if error not in self._warned[ctx]]
        self._warned[ctx] = set(errors)
        if new:
            if len(new) > 3:
                new[3:] = [f"`transom skills` shows {counted(len(new) - 3, 'more problem')}."]
            ctx.notify("\n".join(new), "warning")

    async def _watch(self) -> None:
        """Planning a watch looks at each folder, so a large library's skills are watched apart."""
        library = self._library
        await self.refresh_for_step()
        apart: set[str] = set()
        if library.is_large:
            await asyncio.sleep(_WATCH_AFTER)
            apart.update(library.folders)

        def others() -> list[Path]:
            return [Path(path) for path in library.watched() if path not in apart]

        async def follow(watching: AsyncGenerator[set[Path], None], *, is_apart: bool) -> None:
            async with aclosing(watching) as saves:
                async for paths in saves:
                    changed = {str(path) for path in paths}
                    if lost := apart & changed:  # it may be another folder now
                        apart.difference_update(lost)
                        replan.set()
                    is_placed = all(map(library.holds, changed)) if changed else not is_apart
                    if is_placed and not changed:  # watching began anew, as after each new skill
                        changed = {str(path) for path in others()}
                    await self.refresh(0 if is_placed else None, changed)
                    self.plugin.spawn(self.sync_workers())  # an import must not hold up the pane

        replan = asyncio.Event()
        async with asyncio.TaskGroup() as tasks:
            if apart:
                tasks.create_task(follow(changes_in(tuple(apart)), is_apart=True))
            while True:
                following = tasks.create_task(follow(changes(others), is_apart=False))
                await replan.wait()
                replan.clear()
                following.cancel()
