"""Tells a model of tools that came, changed or went after its list was bound.

A changed list would break the prompt cache, so the news is a note, and calls go through `mcp_tool`.
"""

import json
import zlib
from collections.abc import Collection, Sequence

from ...state.context import SessionContext
from . import schemas
from .server import Server
from .tools import ANY_TOOL, McpTool

_TOLD = "mcp.changes"
"""Since the list was bound: by name, the digest of each tool told of, or 0 if it went."""
_COMPARED_CHARS = 60
"""Of a description, whose length varies with the budget."""


def forget(ctx: SessionContext) -> None:
    ctx.history.set(_TOLD, None)


def tell(
    ctx: SessionContext,
    listed: Sequence[McpTool],
    offered: Sequence[McpTool],
    existing: Collection[str],
    starting: Sequence[Server],
) -> None:
    """`listed` is the session's list, and `offered` what a new session would get."""
    history = ctx.history
    stored = history.get(_TOLD)
    is_current = stored and stored["compaction"] == history.compaction_id
    told: dict[str, int] = dict(stored["tools"]) if is_current else {}
    known = {tool.name: _digest(tool) for tool in listed} | told
    if unknown := [each for each in starting if each.label not in told]:
        names = ", ".join(each.label for each in unknown)
        history.note(
            f"MCP servers that are still starting: {names}. If one may help, call {ANY_TOOL} with "
            "its name, which waits for its tools."
        )
        told |= {each.label: 0 for each in unknown}
    if new := [t for t in offered if known.get(t.name) != _digest(t) and ctx.may_use(t.name)]:
        lines = (
            json.dumps(
                {"name": tool.name, "description": tool.description, "arguments": tool.schema},
                ensure_ascii=False,
                separators=(",", ":"),
            )
            for tool in new
        )
        # Not marked as data, which eviction would clear: it is the model's only copy.
        heading = f"New or changed MCP tools, in their servers' words. Call them with {ANY_TOOL}:\n"
        history.note(heading + "\n".join(lines))
        told |= {tool.name: _digest(tool) for tool in new}
    waiting = tuple(f"mcp__{each.label}__" for each in starting)
    missing = (name for name, digest in known.items() if digest and name not in existing)
    if gone := [name for name in missing if not name.startswith(waiting) and ctx.may_use(name)]:
        history.note(f"These MCP tools no longer exist: {', '.join(gone)}.")
        told |= dict.fromkeys(gone, 0)
    if told:
        history.set(_TOLD, {"compaction": history.compaction_id, "tools": told})


def _digest(tool: McpTool) -> int:
    start = " ".join(tool.description.split())[:_COMPARED_CHARS].partition(". ")[0].rstrip(".")
    return 1 + zlib.crc32(json.dumps([start, schemas.shortened(tool.schema, 0)]).encode())
