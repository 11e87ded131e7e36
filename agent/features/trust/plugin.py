"""Registers the feature `trust`."""

import asyncio
import os
from dataclasses import replace
from pathlib import Path

from ...plugins.api import Plugin
from ...protocol.approvals import Approval
from ...protocol.errors import ToolError
from ...protocol.text import visible
from ...settings.claude import WaitingHook
from ...settings.load import origin_of, trusted_folders, untrusted_folders
from ...settings.schema import Settings
from ...settings.workspace_state import WorkspaceState
from ...state.context import SessionContext
from ...state.local import SessionLocal
from ...system.project import SETUP_PATHS, project_folders

_RISK = "Trusted, its code runs on this machine and its settings can redirect your key."
_HOOKS = "Hooks run on this machine, with your rights. Until you agree, these guard nothing."
_NEW_HOOKS = "These hooks are new or changed since you trusted this project, so they do not run."


class Trust:
    """Asks whether to trust a folder's own code and settings, and runs `/trust`."""

    def __init__(self, plugin: Plugin, asks: bool) -> None:
        self._plugin, self._asks = plugin, asks
        self._asking: dict[str, asyncio.Task[None]] = {}
        self._told: set[str] = set()
        self._told_hooks = SessionLocal[set[WaitingHook]](lambda _: set())

    def withheld_settings(self) -> list[str]:
        settings = self._plugin.services.settings
        return [
            f"settings in {os.path.relpath(file, settings.workspace)}: {', '.join(keys)}"
            for file, keys in origin_of(settings).withheld_in.items()
            if keys
        ]

    async def consider(self, ctx: SessionContext) -> None:
        if not ctx.parent:
            self._consider_folders(ctx)
            self._consider_hooks(ctx)

    def settings_changed(self) -> None:
        for ctx in self._plugin.open_sessions:
            if _waiting_hooks(ctx.settings):
                self._plugin.spawn(self.consider(ctx))

    def withheld_hooks(self) -> list[str]:
        settings = self._plugin.services.settings
        folders = untrusted_folders(settings)
        return [_claim(settings, h) for h in _waiting_hooks(settings) if h.folder in folders]

    def _consider_hooks(self, ctx: SessionContext) -> None:
        """Those that a folder has gained or changed since it was trusted."""
        folders, told = trusted_folders(ctx.settings), self._told_hooks[ctx]
        hooks = [h for h in _waiting_hooks(ctx.settings) if h.folder in folders]
        if ctx.id in self._asking or told.issuperset(hooks):
            return
        told.update(hooks)
        claims = [_claim(ctx.settings, each) for each in hooks]
        if self._asks and ctx.attended and not all(each.is_refused for each in hooks):
            self._asking[ctx.id] = self._plugin.spawn(self._ask_about_hooks(ctx, hooks, claims))
        else:
            cure = "/trust" if ctx.attended else "--trust, or /trust in the app,"
            ctx.notify("\n".join([f"{_NEW_HOOKS} {cure} starts them:", *claims]), "warning")

    async def _ask_about_hooks(
        self, ctx: SessionContext, hooks: list[WaitingHook], claims: list[str]
    ) -> None:
        text = "\n".join(["New or changed since you trusted it:", *(f"  • {c}" for c in claims)])
        question = Approval("", "confirm", "Run this project's hooks?", reason=_HOOKS, text=text)
        answer = await ctx.gate.approvals.ask(question)
        self._withdraw_questions()
        _answer_for(ctx.settings, hooks, trusted=answer.allow)
        self._told_hooks[ctx].update(replace(each, is_refused=True) for each in hooks)
        if mistake := ctx.services.follow_saved_answers():
            ctx.notify(mistake, "warning")
        ctx.notify("Those hooks now run." if answer.allow else "They stay off; /trust starts them.")

    def _withdraw_questions(self) -> None:
        """One answer settles it for every session."""
        while self._asking:
            if (asking := self._asking.popitem()[1]) is not asyncio.current_task():
                asking.cancel()

    def _consider_folders(self, ctx: SessionContext) -> None:
        """Ask or tell, once for each session, and only if an untrusted folder holds anything."""
        if ctx.id in self._told or not (folders := _waiting(ctx.settings)):
            return
        if not (claims := self._plugin.trust_claims()):
            return
        self._told.add(ctx.id)
        hooks = [each for each in _waiting_hooks(ctx.settings) if each.folder in folders]
        answers = [WorkspaceState(ctx.settings.home, each).trusted for each in folders]
        is_open = None in answers and ctx.services.state.trusted is not False
        if self._asks and ctx.attended and is_open:
            self._asking[ctx.id] = self._plugin.spawn(self._ask(ctx, folders, claims, hooks))
        else:
            cure = "/trust" if ctx.attended else "--trust"
            subject = "This folder" if folders == [ctx.workspace] else "This project"
            ignored = f"{subject} is not trusted, so Transom ignores its {'; '.join(claims)}."
            ctx.notify(f"{ignored} {cure} changes that.", "warning")

    async def closed(self, ctx: SessionContext) -> None:
        self._told.discard(ctx.id)
        if asking := self._asking.pop(ctx.id, None):
            asking.cancel()

    async def command(self, ctx: SessionContext, rest: str) -> str:
        if rest not in ("", "off"):
            raise ToolError("Usage: /trust [off]")
        above = project_folders(ctx.workspace)[:-1]
        hooks = [] if rest else _waiting_hooks(ctx.settings)
        _answer_for(ctx.settings, hooks, trusted=True)
        said = self._decide(ctx, [*filter(_has_setup, above), ctx.workspace], trusted=not rest)
        return "\n".join([said, *(f"Now in force: {_claim(ctx.settings, h)}" for h in hooks)])

    async def _ask(
        self, ctx: SessionContext, folders: list[Path], claims: list[str], hooks: list[WaitingHook]
    ) -> None:
        holds, these = ("holds", "this folder") if len(folders) == 1 else ("hold", "these folders")
        text = "\n".join([f"{_named(folders)} {holds}:", *(f"  • {claim}" for claim in claims)])
        question = Approval("", "confirm", f"Trust {these}?", reason=_RISK, text=text)
        answer = await ctx.gate.approvals.ask(question)
        _answer_for(ctx.settings, hooks if answer.allow else [], trusted=True)
        ctx.notify(self._decide(ctx, folders, trusted=answer.allow))

    def _decide(self, ctx: SessionContext, folders: list[Path], *, trusted: bool) -> str:
        """Each folder keeps its own answer, so trust never reaches one that was not named."""
        self._withdraw_questions()
        above = [folder for folder in folders if folder != ctx.workspace]
        for folder in above:
            WorkspaceState(ctx.settings.home, folder).update(trusted=trusted)
        own = trusted if ctx.workspace in folders else bool(ctx.services.state.trusted)
        if mistake := ctx.services.trust(trusted=own):
            ctx.notify(mistake, "warning")
        if ctx.settings.trust and not own:
            return "This folder is trusted until you quit, because of --trust."
        state, cure = ("apply", "/trust off ends") if trusted else ("are ignored", "/trust changes")
        if above:
            return f"The skills and settings in {_named(folders)} {state}. {cure} that."
        if trusted:
            return f"This folder is trusted; its own skills and settings {state}. {cure} that."
        return f"This folder's own skills and settings {state}. {cure} that."


def _waiting(settings: Settings) -> list[Path]:
    """The untrusted folders that a question is about."""
    folders = untrusted_folders(settings)
    return [folder for folder in folders if folder == settings.workspace or _has_setup(folder)]


def _waiting_hooks(settings: Settings) -> list[WaitingHook]:
    return origin_of(settings).claude.waiting


def _claim(settings: Settings, hook: WaitingHook) -> str:
    return visible(f"hook in {os.path.relpath(hook.file, settings.workspace)}, on {hook.label}")


def _answer_for(settings: Settings, hooks: list[WaitingHook], *, trusted: bool) -> None:
    """For the hooks that the user was shown, whatever their files hold by now."""
    for folder in {each.folder for each in hooks}:
        answers = {each.digest: trusted for each in hooks if each.folder == folder}
        WorkspaceState(settings.home, folder).answer_for_hooks(answers)


def _has_setup(folder: Path) -> bool:
    return any(os.path.lexists(folder / name) for name in (*SETUP_PATHS, "skills"))


def _named(folders: list[Path]) -> str:
    return " and ".join(map(str, folders))


async def activate(plugin: Plugin, *, asks: bool = True) -> None:
    trust = Trust(plugin, asks)
    plugin.add_trust_claims(trust.withheld_settings)
    plugin.add_trust_claims(trust.withheld_hooks)
    plugin.on_settings(trust.settings_changed)
    plugin.on_session(trust.consider)
    plugin.on_session_end(trust.closed)
    plugin.on_trust_claims(trust.consider)
    description = "Trust this folder's own skills and settings, or stop"
    plugin.add_command("trust", description, trust.command, "[off]")
