"""Registers the feature `undo`."""

import asyncio
from functools import partial
from typing import Literal

from ...plugins.api import Plugin
from ...protocol.errors import ToolError
from ...state.context import SessionContext
from ...state.local import SessionLocal
from ...tools.restoring import announce_changes, follow_git, note_head, restore_latest
from .tool import Undo

Action = Literal["undo", "redo", "revert"]

_COMMANDS: dict[Action, str] = {
    "undo": "Take back the last turn's changes",
    "redo": "Bring back what was just undone",
    "revert": "Take back all of this session's changes",
}


async def activate(plugin: Plugin, redo_command: str = "/redo") -> None:
    """`redo_command` is what messages tell the user to type in order to redo."""
    _follow_workspace(plugin)
    for action, description in _COMMANDS.items():
        run = partial(_restore, action, redo_command)
        plugin.add_command(action, description, run, between_turns=True)
    plugin.on_session(partial(_clean_up, redo_command))
    plugin.on_session(announce_changes)
    plugin.add_tool(Undo())
    plugin.after_step(announce_changes)
    plugin.on_turn_end(announce_changes)
    plugin.on_prompt(note_head)
    _follow_git(plugin)


def _follow_git(plugin: Plugin) -> None:
    tasks = SessionLocal[asyncio.Task[None]](lambda ctx: plugin.spawn(follow_git(ctx)))

    async def start(ctx: SessionContext) -> None:
        if ctx.attended and ctx.parent is None:
            _ = tasks[ctx]

    async def stop(ctx: SessionContext) -> None:
        if task := tasks.pop(ctx):
            task.cancel()

    plugin.on_session(start)
    plugin.on_session_end(stop)


def _follow_workspace(plugin: Plugin) -> None:
    """Stop work if the workspace is moved: checkpoints belong to the folder, not to its path."""
    services = plugin.services

    async def check(_: SessionContext) -> None:
        services.anchor.check()

    async def release() -> None:
        services.remember_place()  # an overlay file system may have dated it anew
        services.anchor.release()

    services.anchor.hold()
    services.remember_place()
    plugin.before_step(check)
    plugin.on_unload(release)


async def _clean_up(redo_command: str, ctx: SessionContext) -> None:
    if ctx.parent is None and (unfinished := await ctx.journal.clean_up(redo_command)):
        ctx.notify(unfinished, "warning")


async def _restore(action: Action, redo_command: str, ctx: SessionContext, rest: str) -> str:
    if rest:
        raise ToolError(f"/{action} takes no arguments.")
    return await restore_latest(ctx, action, redo_command)
