"""`/land` and `/worktrees`."""

import asyncio
import shlex
from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from typing import Literal
from weakref import WeakKeyDictionary

from ...gate.gate import RefusedByUser
from ...plugins.api import Plugin
from ...plugins.registry import StartTurn
from ...protocol.approvals import Approval
from ...protocol.errors import ToolError
from ...protocol.events import Event, TurnFinished
from ...protocol.text import counted, did_you_mean, one_line
from ...settings.schema import Settings
from ...state.context import SessionContext
from ...state.local import SessionLocal
from ...system.uncancellable import finish
from ...tools.restoring import ELSEWHERE, announce_changes, restore
from ...tools.user_command import run_user_command
from ...worktrees.checkout import Checkout
from ...worktrees.landing import Homecoming, bring_home, copy_conflicts
from ...worktrees.merge import Merged, accept_resolutions, has_markers
from ...worktrees.worktree import Worktree, Worktrees, listed

_NOT_IN_ONE = "This session is in no worktree. /worktrees lists them, and /land NAME lands one."


class Commands:
    """Lands, lists and removes the worktrees of the runtime's project."""

    def __init__(self, plugin: Plugin) -> None:
        self._resolving = SessionLocal[list[str]](lambda _: [])
        """The files with markers, while the turn that resolves them runs."""
        plugin.on_event(self._on_event)

    async def land(self, ctx: SessionContext, rest: str) -> str | StartTurn:
        trees, (word, _, more) = Worktrees(ctx.settings), rest.partition(" ")
        own, more = trees.own(), more.strip()
        if word in ("undo", "redo"):
            if not (name := more or (own and own.name)):
                raise ToolError(f"Name the worktree whose landing you mean: /land {word} NAME.")
            return await _restore(ctx, name, own.home() if own else trees.here, word)
        if word not in ("", "resolve", "branch") and (named := _named(trees, rest)) != own:
            return await _land_here(ctx, named, trees.here)
        if own is None:
            raise ToolError(_NOT_IN_ONE)
        if word == "branch":
            return await _keep_branch(ctx, own, more)
        if word != "resolve":
            done = await _land_at_home(ctx, own)
            if not (done.conflicts and ctx.attended and await _hands_over(ctx, own, done)):
                return _concluded(ctx, own, done)
        return await self._resolve(ctx, own)

    async def worktrees(self, ctx: SessionContext, rest: str) -> str:
        trees, (word, _, name) = Worktrees(ctx.settings), rest.partition(" ")
        if word == "remove" and name.strip():
            return await _remove(ctx, trees, _named(trees, name.strip()))
        if rest:
            raise ToolError("Usage: /worktrees [remove NAME]")
        rows = [_row(each, is_own=each == trees.own()) for each in trees.all()]
        return "\n".join(rows) or "This project has no worktree. --worktree NAME makes one."

    async def _resolve(self, ctx: SessionContext, worktree: Worktree) -> str | StartTurn:
        home = worktree.home()
        if not (conflicts := await copy_conflicts(ctx, worktree, home)):
            return f"Nothing conflicts with {home.root}."
        self._resolving[ctx] = [each.path for each in conflicts if has_markers(each.result)]
        lines = (f"- {ctx.shown(worktree.root / each.path)}: {_task(each)}" for each in conflicts)
        text = "\n".join(
            [
                "This worktree's work conflicts with the checkout that it is to land in:",
                *lines,
                "Resolve each here so that both sides' intent is kept, remove the markers, and "
                "check the result. Say what you could not settle; I will land it afterwards.",
            ]
        )
        return StartTurn(text, f"Resolve {counted(len(conflicts), 'conflict')} with the checkout")

    def _on_event(self, ctx: SessionContext, event: Event) -> None:
        if isinstance(event, TurnFinished) and (paths := self._resolving.pop(ctx)):
            if worktree := Worktrees(ctx.settings).own():
                accept_resolutions(worktree, paths)
            ctx.notify("/land reviews the result.")


@asynccontextmanager
async def _at_home(
    ctx: SessionContext, name: str, home: Checkout
) -> AsyncGenerator[SessionContext]:
    """The session as it would be in a worktree's checkout, with that folder's checkpoints.

    They are filed under its name, so `transom undo` there works while this session is open.
    """
    workspace = Worktrees(ctx.settings).workspace_in(home)

    def adapt(settings: Settings) -> Settings:
        return settings.model_copy(update={"workspace": workspace})

    async with ctx.services.in_folder(adapt) as services:
        journal = services.checkpoints.journal(f"land-{name}")
        gate = ctx.gate.with_settings(lambda: services.settings)
        yield replace(
            ctx, services=services, journal=journal, gate=gate, locals=WeakKeyDictionary()
        )


async def recover(ctx: SessionContext, worktree: Worktree) -> None:
    """After a kill during `/land`, which may only have been waiting in Review."""
    async with _at_home(ctx, worktree.name, worktree.home()) as there:
        if await there.journal.clean_up():
            ctx.notify(
                f"Transom stopped while {worktree.name} was landing, so only some files may be in "
                "the checkout. /land offers the rest, and /land undo takes back what is there.",
                "warning",
            )
    _note_landing(worktree, under_way=False)


def _note_landing(worktree: Worktree, *, under_way: bool) -> None:
    with worktree.record.changing() as facts:
        facts["landing"] = under_way


async def _land_at_home(ctx: SessionContext, worktree: Worktree) -> Homecoming:
    async with _at_home(ctx, worktree.name, worktree.home()) as there:
        _note_landing(worktree, under_way=True)
        try:
            done = await _land(there, worktree, worktree.home())
        finally:
            _note_landing(worktree, under_way=False)
    if done.outcome.landed:
        ELSEWHERE[ctx].entered = partial(_at_home, ctx, worktree.name, worktree.home())
        ELSEWHERE[ctx].prompts.add(ctx.history.prompt_id)
    return done


async def _land_here(ctx: SessionContext, worktree: Worktree, here: Checkout) -> str:
    done = await _land(ctx, worktree, here)
    await announce_changes(ctx)
    if done.outcome.landed:
        ctx.history.note(f"The user brought in work from a worktree. {done.report()[0]}")
    return _concluded(ctx, worktree, done)


async def _land(ctx: SessionContext, worktree: Worktree, target: Checkout) -> Homecoming:
    if not worktree.exists:
        raise ToolError(f"{worktree.root} is gone. --worktree {worktree.name} brings it back.")
    title = f"Landing {worktree.name} in {target.root.name}"
    ctx.journal.begin_turn(title, ctx.history.prompt_id)
    return await bring_home(ctx, worktree, target, title, reviews_all=ctx.attended)


def _concluded(ctx: SessionContext, worktree: Worktree, done: Homecoming) -> str:
    lines = done.report() or [f"There is nothing to land: the checkout has all of {worktree.name}."]
    if done.outcome.landed:
        lines.append(f"{'/undo' if ctx.attended else '`transom undo`'} takes the landing back.")
    if done.conflicts:
        lines.append(f"In {worktree.name}, /land resolve hands the conflicts to the agent.")
    if done.outcome.left and not ctx.attended:
        raise ToolError("\n".join(lines))
    return "\n".join(lines)


async def _hands_over(ctx: SessionContext, worktree: Worktree, done: Homecoming) -> bool:
    refused = done.outcome.left.values() if isinstance(done.outcome.refusal, RefusedByUser) else ()
    if len(done.conflicts) < sum(map(len, refused)):
        return False  # the user said no to more than the conflicts
    text = listed("Not landed", [f"{each.path}: {each.conflict}" for each in done.conflicts])
    title = f"Hand {counted(len(done.conflicts), 'conflict')} to the agent?"
    how = f"It resolves them in {worktree.name}, and you land the result."
    answer = await ctx.gate.approvals.ask(Approval("", "confirm", title, text=f"{text}\n{how}"))
    if answer.allow and done.outcome.landed:
        ctx.notify(f"{done.report()[0]} /land undo takes that back.")
    return answer.allow


def _task(conflict: Merged) -> str:
    if conflict.source:
        return f"the checkout renamed {conflict.source} to this, and changed the same lines"
    return conflict.conflict + "; both versions are between markers" * has_markers(conflict.result)


async def _restore(
    ctx: SessionContext, name: str, home: Checkout, action: Literal["undo", "redo"]
) -> str:
    try:
        async with _at_home(ctx, name, home) as there:
            if (plan := await there.journal.plan(action)) is None:
                return f"There is no landing of {one_line(name)} to {action}."
            return await restore(there, plan, "/land redo") or "Nothing was changed."
    finally:
        await announce_changes(ctx)


async def _keep_branch(ctx: SessionContext, worktree: Worktree, message: str) -> str:
    if not (branch := worktree.branch):
        raise ToolError("This worktree is on no branch; `!git switch -c NAME` makes one.")
    files, _ = await asyncio.to_thread(worktree.differing, "HEAD")
    if files:
        text = listed(f"Uncommitted on {branch}", files)
        if not message:
            raise ToolError(f"{text}\n/land branch MESSAGE commits them.")
        question = Approval("", "confirm", f"Commit these as “{one_line(message)}”?", text=text)
        if ctx.attended and not (await ctx.gate.approvals.ask(question)).allow:
            return "Nothing was committed."
        result = await run_user_command(ctx, f"git add -A && git commit -qm {shlex.quote(message)}")
        if result.status != "ok" or result.exit_code:
            raise ToolError("The commit failed; the work is still in the worktree.")
    push = f"git push -u origin {shlex.quote(branch)}"
    return f"All of the work is committed on the branch {branch}. For a pull request: !{push}"


async def _remove(ctx: SessionContext, trees: Worktrees, worktree: Worktree) -> str:
    with trees.unused(worktree):
        shown: list[str] = []
        # More may have been saved there while the question waited.
        while (at_stake := await asyncio.to_thread(trees.at_stake, worktree)) and at_stake != shown:
            shown, text = at_stake, "\n".join(at_stake)
            if not ctx.attended:
                raise ToolError(
                    f"{worktree.name} was kept: this needs your word, in the app.\n{text}"
                )
            title, reason = f"Remove the worktree {worktree.name}?", "This cannot be undone."
            if not (
                await ctx.gate.approvals.ask(Approval("", "confirm", title, reason, text))
            ).allow:
                return f"Kept {worktree.name}."
        branch = await finish(asyncio.to_thread(trees.remove, worktree))
    return f"Removed the worktree {worktree.name}." + f" Its branch {branch} stays." * bool(branch)


def _named(trees: Worktrees, name: str) -> Worktree:
    found = [each for each in trees.all() if name in (each.name, str(each.root))]
    if worktree := trees.find(name) or (found[0] if len(found) == 1 else None):
        return worktree
    if found:
        raise ToolError(f"Several worktrees are called {name}; give its whole path.")
    guess = did_you_mean(name, [each.name for each in trees.all()]) or " /worktrees lists them."
    raise ToolError(f"There is no worktree `{one_line(name)}`.{guess}")


def _row(worktree: Worktree, *, is_own: bool) -> str:
    facts = [worktree.branch or "no branch", str(worktree.root)]
    facts += ["this session's"] * is_own + ["its folder was deleted"] * (not worktree.exists)
    return f"{worktree.name}  {' · '.join(facts)}"
