"""What the review screen does to the changes that it shows."""

import asyncio
import os
from collections.abc import Sequence

from ...checkpoints.preview import Plan
from ...files import text as texts
from ...files.diff import apply_hunks, merge
from ...files.edits import adopt_style
from ...files.notebook import stored_text
from ...files.write import write_if_unchanged
from ...plugins.service import Service
from ...protocol.approvals import FileDiff
from ...protocol.errors import ToolError
from ...system.uncancellable import finish
from ...tools.restoring import announce_changes
from . import commit
from .changes import Changes, as_stored, changes_in

__all__ = ["Changes", "DiffService"]


class DiffService(Service):
    """Lists changes, takes them back, edits them and commits them, for the user."""

    feature = "diff"

    async def changes(self, words: str) -> Changes:
        """`words` are what follows `/diff`."""
        return await changes_in(self._ctx, words)

    async def take_back(self, changes: Changes, file: FileDiff, hunk: int | None) -> str:
        """One hunk, or the file for None. It is an undo, so `redo` and `/redo` bring it back."""
        what, plan = file.path, None
        if hunk is None or len(file.hunks) < 2:
            plan = await changes.plan_take_back(file)
        if plan is None:
            if hunk is None or file.change != "modify" or not file.hunks:
                raise ToolError(f"Conflict: {what} has changed since it was shown, and stays.")
            what = f"the hunk at {file.path}:{file.hunks[hunk].new_start + 1}"
            without = apply_hunks(file, [hunk])
            plan = await self._ctx.journal.plan_rewrite(
                what, file.path, lambda now: _merged(file, without, now, what)
            )
        await self._apply(plan, f"took back {what}", include=file.path)
        return f"Took back {what}."

    async def redo(self) -> str:
        if (plan := await self._ctx.journal.plan("redo")) is None:
            raise ToolError("There is nothing to bring back.")
        await self._apply(plan, f"brought back {plan.work.subject}")
        return f"Brought back {plan.work.subject}."

    async def save(self, file: FileDiff, text: str) -> str:
        """Write the user's version of `file.after`, around whatever else changed meanwhile."""
        ctx = self._ctx
        path = ctx.workspace.resolve() / file.path
        if os.path.realpath(path) != str(path):
            raise ToolError(f"{file.path} is reached through a link, so it was not written.")

        async def write() -> None:
            async with ctx.services.write_lock(path):
                current = await asyncio.to_thread(texts.load, path, file.path)
                now = current.data if current else None
                wanted = adopt_style(file.after, text)
                data = await asyncio.to_thread(_merged, file, wanted, now, "your edit")
                async with ctx.journal.writing(path, now, data):
                    await asyncio.to_thread(write_if_unchanged, path, now, data, file.path)
            await self._tell(f"edited {file.path}")

        await finish(write())
        return f"Saved {file.path}."

    async def uncommitted(self, files: Sequence[FileDiff]) -> list[FileDiff]:
        """Those that a commit could hold. An error says why there are none."""
        return await asyncio.to_thread(commit.uncommitted, self._ctx, files)

    async def draft_message(self, files: Sequence[FileDiff]) -> str:
        return await commit.draft_message(self._ctx, files)

    async def commit(self, changes: Changes, files: Sequence[FileDiff], message: str) -> str:
        stored = [*map(as_stored, files)]
        made = await commit.commit(self._ctx, stored, message, whole=changes.scope == "branch")
        told = f"Committed {made}"
        self._ctx.history.note(f"The user committed {made}", shown=told)
        self._ctx.notify(told)
        await announce_changes(self._ctx)
        return told

    async def _apply(self, plan: Plan, did: str, include: str = "") -> None:
        async def apply() -> None:
            outcome = await self._ctx.journal.apply(plan, include=[include])
            if outcome.restored:
                await self._tell(did)
            if outcome.left:
                raise ToolError(
                    " ".join(f"Left {path} alone: {why}." for path, why in outcome.left)
                )
            if not outcome.restored:
                raise ToolError("That change is no longer there.")

        await finish(apply())

    async def _tell(self, did: str) -> None:
        shown = f"You {did}."
        self._ctx.history.note(f"The user {did}. Read before you edit there.", shown=shown)
        self._ctx.notify(shown)
        await announce_changes(self._ctx)


def _merged(file: FileDiff, wanted: str, now: bytes | None, what: str) -> bytes:
    """The file on disk, with the change from what was shown to `wanted`."""
    current = None if now is None else texts.decode(now)
    if (stored := as_stored(file)) is not file:
        wanted = stored_text(stored, wanted)
    if current is None or (text := merge(stored.after, wanted, current.text)) is None:
        raise ToolError(f"Conflict: {what} no longer fits {file.path}, which was left as it is.")
    return current.encode(text)
