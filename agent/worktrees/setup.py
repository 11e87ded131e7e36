"""Runs `worktrees.setup` in a new worktree, once."""

import asyncio

from ..state.context import SessionContext
from ..system import lock
from ..tools.user_command import run_user_command
from .worktree import Worktree

_SECONDS = 1_800


async def set_up(ctx: SessionContext, worktree: Worktree) -> None:
    """One that fails, or is cut short, runs again for the worktree's next session."""
    if not (command := ctx.settings.worktrees.setup):
        return
    with lock.lock_file(worktree.record.folder / "setup") as descriptor:
        await lock.await_lock(descriptor, _SECONDS)  # another session may be at it
        if worktree.record.read().get("setup") != "due":
            return
        told = "To set this worktree up, the user ran"
        result = await run_user_command(ctx, command, timeout=_SECONDS, told=told)
        if result.status == "ok" and not result.exit_code:
            await asyncio.to_thread(_note_done, worktree)
        else:
            again = "It runs again when a session next opens in this worktree."
            ctx.root.notify(f"The set-up command of {worktree.name} failed. {again}", "warning")


def _note_done(worktree: Worktree) -> None:
    with worktree.record.changing() as facts:
        facts["setup"] = "done"
