"""Registers the feature `orientation`."""

import asyncio
from contextlib import suppress

from ...plugins.api import Plugin
from ...protocol.errors import SettingsError
from ...settings.home import read_state, write_state
from ...state.context import SessionContext
from ...state.local import SessionLocal
from . import facts
from .reminder import remind_to_check

_TOLD = "orientation"
"""The state key for the lines that the model has, by topic."""
_VERSION = 1
_FIRST_PATIENCE, _LATER_PATIENCE = 0.5, 0.1
"""Seconds that a prompt waits for git. What comes later goes with the next step."""


class _Orientation:
    """One session's. The system prompt has the first facts, and notes have what changes."""

    def __init__(self, ctx: SessionContext) -> None:
        self._ctx = ctx
        self._git: asyncio.Future[str] | None = None
        self._remembered: dict[str, str] | None = None

    async def section(self) -> str:
        ctx, git = self._ctx, self._ask_git()
        listing, checks = await asyncio.to_thread(
            lambda: (facts.top_level(ctx.workspace), facts.quoted(facts.checks(ctx.workspace)))
        )
        told = {"rights": await self._rights()}
        await asyncio.wait([git], timeout=_FIRST_PATIENCE)
        told["git"] = git.result() if git.done() else f"{facts.branch(ctx.workspace)}."
        ctx.history.set(_TOLD, told)
        lines = [told["git"], listing, checks and f"Likely checks: {checks}.", told["rights"]]
        return "\n".join(["# At the start", *filter(None, lines)])

    async def prompted(self) -> None:
        if self._ctx.history.turns:
            await asyncio.wait([self._ask_git()], timeout=_LATER_PATIENCE)
            await self.tell_changes()

    async def tell_changes(self) -> None:
        history, now = self._ctx.history, {"rights": await self._rights()}
        if self._git and self._git.done():
            now["git"], self._git = self._git.result(), None
        told: dict[str, str] = history.get(_TOLD, {})
        for topic in (topic for topic in now if now[topic] != told.get(topic)):
            history.note(f"Now: {now[topic]}", lasting=f"orientation {topic}")
        history.set(_TOLD, told | now)

    def _ask_git(self) -> asyncio.Future[str]:
        if self._git is None or self._git.done():
            loop = asyncio.get_running_loop()
            self._git = loop.run_in_executor(None, facts.git_state, self._ctx.workspace)
        return self._git

    async def _rights(self) -> str:
        level = self._ctx.gate.level
        sandbox = "off" if level == "full" else await self._sandbox()
        return facts.rights(level, sandbox, attended=self._ctx.attended)

    async def _sandbox(self) -> str:
        """What the probe last found on this machine stands, until it finds something else."""
        ctx, wanted = self._ctx, self._ctx.settings.sandbox.mode
        if wanted == "off":
            return wanted
        file = ctx.settings.home / "cache" / "sandbox.json"
        if self._remembered is None:
            self._remembered = {}
            with suppress(SettingsError):
                self._remembered = read_state(file, _VERSION)
        known, status = self._remembered.get(wanted), ctx.sandbox.status
        if known in ("rehearse", "confine", "off") and (not status or status.mode == known):
            return known
        if (found := (await ctx.sandbox_status()).mode) != known:
            self._remembered[wanted] = found
            with suppress(SettingsError):
                write_state(file, _VERSION, self._remembered)
        return found


async def activate(plugin: Plugin) -> None:
    sessions = SessionLocal(_Orientation)

    async def section(ctx: SessionContext) -> str:
        return await sessions[ctx].section()

    async def prompted(ctx: SessionContext, _text: str) -> None:
        await sessions[ctx].prompted()

    async def before_step(ctx: SessionContext) -> None:
        await sessions[ctx].tell_changes()

    plugin.add_prompt_section(section, fixed=True)
    plugin.on_prompt(prompted)
    plugin.before_step(before_step)
    plugin.add_loop_policy(remind_to_check)
