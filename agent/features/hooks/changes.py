"""What hooks change on disk: it joins the turn's checkpoint, and the model is told."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from ...checkpoints.journal import Watch
from ...files import diff as diffs
from ...files import text as texts
from ...files.text import TextFile
from ...gate.actions import ReadPath
from ...protocol.errors import ToolError
from ...protocol.text import counted
from ...state.context import SessionContext
from ...system.uncancellable import finish

_DIFF_CHARS = 4_000
_NAMED = 10


@dataclass
class HookChanges:
    """The files that hooks changed."""

    rewrite: str = ""
    """For the model: what became of the edited file."""
    others: tuple[str, ...] = ()

    def for_model(self) -> list[str]:
        names = ", ".join(self.others[:_NAMED])
        if (more := len(self.others) - _NAMED) > 0:
            names += f" and {counted(more, 'other')}"
        return list(filter(None, (self.rewrite, names and f"A hook changed {names}.")))


@asynccontextmanager
async def recorded(
    ctx: SessionContext, label: str, edited: Path | None = None
) -> AsyncGenerator[HookChanges]:
    """The changes are filled in when the block ends, however it ends."""
    changes = HookChanges()
    before = await _load(edited) if edited else None
    watch = await ctx.journal.watch(ctx.services.keys.redact(label))
    try:
        yield changes
    finally:
        await finish(_collect(ctx, watch, changes, edited, before))


async def _collect(
    ctx: SessionContext,
    watch: Watch,
    changes: HookChanges,
    edited: Path | None,
    before: TextFile | None,
) -> None:
    try:
        if edited and before and (after := await _load(edited)) and after.data != before.data:
            # As the file tools record it: a watch passes over ignored files and added folders.
            async with ctx.journal.writing(edited, before.data, after.data):
                pass
            changes.rewrite = await _tell_of_rewrite(ctx, edited, before, after)
        changed = (await watch.collect()).changed
        changes.others = tuple(name for name in changed if not name.endswith("/"))
    except ToolError as error:
        watch.close()
        ctx.notify(f"Undo may miss what a hook did. {error}", "warning")


async def _tell_of_rewrite(
    ctx: SessionContext, path: Path, before: TextFile, after: TextFile
) -> str:
    name = ctx.shown(path)
    diff = await asyncio.to_thread(diffs.diff_file, name, before.text, after.text)
    patch = diffs.unified(diff, context=1).rstrip("\n")
    if len(patch) > _DIFF_CHARS or not ctx.gate.allows(ReadPath(path)):
        return f"A hook then reformatted {name}; read it again before you edit it."
    ctx.reads.mark_seen(
        path, texts.digest(after.data), ctx.reads.seen(path, texts.digest(before.data))
    )
    return f"A hook then reformatted {name}. From your text to what is on disk:\n{patch}"


async def _load(path: Path) -> TextFile | None:
    try:
        return await asyncio.to_thread(texts.load, path, path.name)
    except ToolError:
        return None
