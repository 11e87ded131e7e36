"""Registers the feature `worktrees`."""

import os
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING

from ...plugins.api import Outcome, Plugin
from ...state.context import SessionContext
from ...system.project import project_root

if TYPE_CHECKING:
    from .commands import Commands


async def activate(plugin: Plugin) -> Callable[[], "Commands"]:
    @cache
    def commands() -> "Commands":
        from .commands import Commands  # on first use, to keep it off the start-up path

        return Commands(plugin)

    async def land(ctx: SessionContext, rest: str) -> Outcome:
        return await commands().land(ctx, rest)

    async def worktrees(ctx: SessionContext, rest: str) -> str:
        return await commands().worktrees(ctx, rest)

    about = "Review a worktree's work, and land it in the checkout"
    hint = "[NAME | resolve | branch MESSAGE | undo | redo]"
    plugin.add_command("land", about, land, hint, between_turns=True)
    plugin.add_command(
        "worktrees", "List this project's worktrees, or remove one", worktrees, "[remove NAME]"
    )
    if os.path.isfile(project_root(plugin.workspace) / ".git"):
        from .opening import attend

        attend(plugin)
    return commands
