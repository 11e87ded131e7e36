"""Undo as the user meets it: the list of changed files, and a plan's preview and report."""

import asyncio
import os
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, aclosing, nullcontext, suppress
from dataclasses import dataclass, field
from typing import Literal, TypedDict

from ..checkpoints.preview import Plan
from ..protocol.approvals import Approval
from ..protocol.errors import ToolError
from ..protocol.panes import CHANGES
from ..protocol.text import counted, one_line
from ..state.context import SessionContext
from ..state.local import SessionLocal
from ..system.repository import Repository
from ..system.stamps import Stamp, stamp_of
from ..system.uncancellable import finish
from ..system.watch import changes

_HEAD = "git.head"


class Head(TypedDict):
    """Where git stood as a turn began."""

    branch: str
    commit: str


class _GitState:
    """What was last found out. Git is asked again only after its own files change."""

    def __init__(self, ctx: SessionContext) -> None:
        self.repository = Repository(ctx.workspace)
        self.announcing = asyncio.Lock()
        self.announced: object = None
        self.noted: object = None
        self._workspace = ctx.workspace
        self._committed: dict[str, Stamp] = {}

    async def uncommitted(self, paths: Sequence[str]) -> list[str]:
        root = self._workspace
        if (stamp := self.repository.stamp()) != self.announced:
            committed: dict[str, Stamp] = {}
            stamps = {path: stamp_of(root / path) for path in paths if not os.path.isabs(path)}
            if stamps and self.repository.exists:
                with suppress(ToolError):
                    dirty = await asyncio.to_thread(Repository(root).uncommitted, paths)
                    committed = {path: stamps[path] for path in stamps.keys() - dirty}
            self.announced, self._committed = stamp, committed
        done = {path for path, was in self._committed.items() if stamp_of(root / path) == was}
        return [path for path in paths if path not in done]


_GIT = SessionLocal(_GitState)


@dataclass
class Elsewhere:
    """Another folder that the session has changed."""

    entered: Callable[[], AbstractAsyncContextManager[SessionContext]]
    """Gives the session as it is there."""
    prompts: set[int] = field(default_factory=set[int])
    """After which it did."""
    undone: list[bool] = field(default_factory=list[bool])
    """Whether each undo was there, for redo to go the same way back."""

    def is_next(self, there: Plan, own: Plan | None) -> bool:
        if there.work.action == "redo":
            return not own or self.undone[-1:] != [False]
        return there.prompt in self.prompts and (not own or there.prompt >= own.prompt)


ELSEWHERE = SessionLocal(lambda ctx: Elsewhere(lambda: nullcontext(ctx)))


async def announce_changes(ctx: SessionContext) -> None:
    ctx = ctx.root  # a sub-agent's changes are shown with its session's
    if not ctx.attended:  # there is no pane to keep current
        return
    state = _GIT[ctx]
    async with state.announcing:  # or an older answer of git's could replace a newer one
        left = await state.uncommitted(await ctx.journal.changed_paths())
        ctx.emit(CHANGES.event({"paths": left, "branch": state.repository.branch()}))


async def follow_git(ctx: SessionContext) -> None:
    """The user may commit or switch in another terminal."""
    state = _GIT[ctx]
    async with aclosing(changes(state.repository.own_files)) as saves:
        async for _ in saves:
            if state.repository.stamp() != state.announced:
                with suppress(ToolError):
                    await announce_changes(ctx)


async def note_head(ctx: SessionContext, _prompt: str) -> None:
    state = _GIT[ctx]
    if ctx.parent is None and state.repository.exists:
        stamp = state.repository.stamp()
        if (stamp, ctx.history.get(_HEAD)) != state.noted:
            with suppress(ToolError):
                commit = await asyncio.to_thread(state.repository.commit)
                ctx.history.set(_HEAD, Head(branch=state.repository.branch(), commit=commit))
                state.noted = stamp, ctx.history.get(_HEAD)


def first_head(ctx: SessionContext) -> Head | None:
    """As the session began. It blocks."""
    return next(iter(_heads(ctx).values()), None)


def _heads(ctx: SessionContext) -> dict[int, Head]:
    entries = ctx.history.log.entries().values() if ctx.history.log.stored else ()
    return {e.id: e.data["value"] for e in entries if e.kind == "state" and e.data["key"] == _HEAD}


def _git_warnings(ctx: SessionContext, plan: Plan) -> list[str]:
    """What has happened in git since the changes were made. It blocks."""
    repository = Repository(ctx.workspace)
    if not (plan.prompt and repository.exists):
        return []
    if not (earlier := [head for entry, head in _heads(ctx).items() if entry < plan.prompt]):
        return []
    then, now, warnings = earlier[-1], repository.branch(), list[str]()
    if then["branch"] != now:
        warnings.append(f"That turn began on {then['branch']}, and you are on {now} now.")
    paths = [file.path for file in plan.files if not os.path.isabs(file.path)]
    with suppress(ToolError):
        if paths and (commits := repository.commits_since(then["commit"], paths)):
            more = f", with {len(commits) - 1} more" if commits[1:] else ""
            warnings.append(
                f"The commit “{one_line(commits[0], 60)}” stays{more}: undo changes only files."
            )
    return warnings


async def restore_latest(
    ctx: SessionContext, action: Literal["undo", "redo", "revert"], redo_command: str = "/redo"
) -> str:
    """What was landed in another folder takes its place among the session's own turns."""
    plan, elsewhere, where = await ctx.journal.plan(action), ELSEWHERE.get(ctx), ctx
    async with AsyncExitStack() as held:
        if elsewhere and action != "revert":
            held.push_async_callback(announce_changes, ctx)
            there = await held.enter_async_context(elsewhere.entered())
            if (other := await there.journal.plan(action)) and elsewhere.is_next(other, plan):
                plan, where = other, there
        if plan is None:
            return f"There is nothing to {action}."
        if (report := await restore(where, plan, redo_command)) and elsewhere:
            undone = elsewhere.undone
            undone[:] = undone[:-1] if action == "redo" else [*undone, where is not ctx]
    return report or "Nothing was changed."


async def restore(ctx: SessionContext, plan: Plan, redo_command: str = "/redo") -> str | None:
    """Returns a report of what was done; None if the user said no."""
    if not ctx.attended:
        raise ToolError("Restoring files needs your word: use the app, or `transom undo`.")
    warnings = await asyncio.to_thread(_git_warnings, ctx, plan)
    question = Approval("", "restore", plan.title, " ".join(warnings), files=plan.files)
    answer = await ctx.gate.approvals.ask(question)
    action = plan.work.action
    redo = action == "redo"

    async def apply() -> str:
        try:
            outcome = await ctx.journal.apply(plan, answer.skip_files, answer.include_files)
        finally:
            ctx.services.remember_place()  # a deleted workspace may have been made again
            await announce_changes(ctx)
        left = [f"Left {path} alone: {why}" for path, why in outcome.left]
        lines = ["Restored 0 files.", *left]
        if outcome.restored:
            named = [
                path if os.path.lexists(ctx.locate(path)) else f"{path} (removed)"
                for path in outcome.restored
            ]
            hint = "" if redo else f" {redo_command} takes this back."
            lines = [f"Restored {_some(named, 5)}.{hint}", *left, *warnings]
            did = "brought back your undone" if redo else "took back your"
            told = (
                f"The user {did} changes of {plan.work.subject} to: {_some(named, 30)}. "
                "Read before you edit these."
            )
            text, which = " ".join([told, *warnings]), {"action": action, "prompt": plan.prompt}
            ctx.history.record("note", text=text, shown="\n".join(lines), restore=which)
        if outcome.failed:
            again = f"The {plan.work.action} is not finished. Put that right, and run it again."
            raise ToolError("\n".join([*lines, again]))
        return "\n".join(lines)

    return await finish(apply()) if answer.allow else None


def _some(names: list[str], most: int) -> str:
    rest = f" and {counted(len(names) - most, 'more file')}" if names[most:] else ""
    return ", ".join(names[:most]) + rest
