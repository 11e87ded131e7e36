"""`/save`: writes an export of the open session to a file."""

import asyncio
import os

from ...files.write import write_bytes
from ...protocol.errors import ToolError
from ...state.context import SessionContext
from .stored import confirm

_FORMATS = {".atif.json": "atif", ".json": "json", ".html": "html", ".htm": "html"}


async def save(ctx: SessionContext, name: str) -> str:
    from .export.document import document

    if not ctx.history.turns:
        raise ToolError("There is nothing to save yet.")
    path = ctx.locate(name)
    if os.path.isdir(path):
        path /= f"transom-{ctx.id}.md"
    shown = ctx.shown(path)
    if os.path.lexists(path) and not await confirm(ctx, f"Overwrite {shown}?", str(path)):
        return "Nothing was saved."
    ending = next(filter(path.name.lower().endswith, _FORMATS), "")
    form, services = _FORMATS.get(ending, "markdown"), ctx.services
    await services.secret_files.search()
    text = await asyncio.to_thread(document, ctx.history.log.folder, form, services.keys.redact)
    await asyncio.to_thread(write_bytes, path, text.encode(), shown)
    return f"Saved to {shown}."
