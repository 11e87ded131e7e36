"""What a client needs of worktrees: opening one before a session, and a session's lines changed."""

import asyncio
from pathlib import Path

from ...files.diff import diff_file, line_counts
from ...files.text import decode
from ...plugins.service import Service
from ...protocol.errors import SettingsError, ToolError
from ...settings.schema import Settings
from ...worktrees.checkout import Version
from ...worktrees.landing import merging
from ...worktrees.worktree import Worktrees


def open_worktree(settings: Settings, name: str) -> Path:
    """The workspace in the project's worktree of this name, made if need be. It blocks."""
    worktrees = Worktrees(settings)
    try:
        return worktrees.make_workspace_in(worktrees.open(name))
    except ToolError as error:
        raise SettingsError(str(error)) from None


class WorktreeService(Service):
    """Facts about the worktree that a session is in."""

    feature = "worktrees"

    @property
    def name(self) -> str:
        """Empty in the main checkout."""
        own = Worktrees(self._ctx.settings).own()
        return own.name if own else ""

    def home(self) -> Path:
        """The workspace in the checkout where its work lands."""
        worktrees = Worktrees(self._ctx.settings)
        own = worktrees.own()
        return worktrees.workspace_in(own.home()) if own else self._ctx.workspace

    async def lines_changed(self) -> tuple[int, int]:
        """Added and removed: in a worktree by all of its work, elsewhere by this session."""
        if own := Worktrees(self._ctx.settings).own():
            async with merging(own, own.home()) as (merge, _):
                counts = await asyncio.to_thread(list, (_count(*p) for p in merge.own_changes()))
        else:
            counts = await asyncio.to_thread(
                list, map(line_counts, await self._ctx.journal.changes())
            )
        return sum(added for added, _ in counts), sum(removed for _, removed in counts)


def _count(old: Version | None, new: Version | None) -> tuple[int, int]:
    before, after = (decode(each.data if each else b"") for each in (old, new))
    return line_counts(diff_file("", before.text, after.text)) if before and after else (0, 0)
