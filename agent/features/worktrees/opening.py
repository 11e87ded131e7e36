"""What happens as a session opens in a worktree: its news, and its set-up command."""

import asyncio

from ...plugins.api import Plugin
from ...state.context import SessionContext
from ...state.local import SessionLocal
from ...worktrees.setup import set_up
from ...worktrees.worktree import Worktrees


def attend(plugin: Plugin) -> None:
    if not (worktree := Worktrees(plugin.services.settings).own()):
        return
    plugin.on_unload(worktree.hold().close)
    setting_up = SessionLocal(
        lambda ctx: plugin.sessions.session_of(ctx).own(set_up(ctx, worktree))
    )

    def is_due(ctx: SessionContext) -> bool:
        wanted = ctx.settings.worktrees.setup and ctx.parent is None
        return bool(wanted) and worktree.record.read().get("setup") == "due"

    async def opened(ctx: SessionContext) -> None:
        if ctx.parent:
            return
        if worktree.record.read().get("news"):
            with worktree.record.changing() as facts:
                news = facts.pop("news", [])
            ctx.notify(" ".join(news))
        if worktree.record.read().get("landing"):
            from .commands import recover

            await recover(ctx, worktree)
        if ctx.attended and is_due(ctx):
            _ = setting_up[ctx]

    async def before_work(ctx: SessionContext) -> None:
        """Trust, and with it the command, may have come since the session opened."""
        if setting_up.get(ctx) or is_due(ctx):
            await asyncio.wait([setting_up[ctx]])

    plugin.on_session(opened)
    plugin.on_work(before_work)
