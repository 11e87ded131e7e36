"""`read_file`, `glob` and `grep` for a script: whole results as data, or an error."""

import asyncio
import re
from typing import Any

from ...files import listing
from ...files import text as texts
from ...files.lookalikes import missing_error
from ...protocol.approvals import split_lines
from ...protocol.errors import ToolError
from ...protocol.messages import Json
from ...protocol.text import counted, with_lf
from ...tools.reading import (
    Glob,
    GlobArguments,
    Grep,
    GrepArguments,
    ReadArguments,
    ReadFile,
    cleared_path,
)
from ...tools.tool import Call, Result

_MOST = 20_000
_MATCH = re.compile(r"(.+?):(\d+):(.*)", re.DOTALL)


class WholeFile(ReadFile):
    """`read_file` for a script: the text, without line numbers or pages."""

    async def run(self, args: ReadArguments, call: Call) -> Result:
        path = cleared_path(call)
        if (file := await asyncio.to_thread(texts.load, path, args.path)) is None:
            raise missing_error(path, args.path)
        lines = split_lines(with_lf(file.text))[max(1, args.offset) - 1 :]
        lines[:1] = [line[max(1, args.column) - 1 :] for line in lines[:1]]
        lines = lines[: args.limit] if "limit" in args.model_fields_set else lines
        call.ctx.reads.mark_seen(path, texts.digest(file.data))
        return Result("".join(lines), summary=counted(len(lines), "line"))


class AllPaths(Glob):
    """`glob` for a script: every path, or an error."""

    async def run(self, args: GlobArguments, call: Call) -> Result:
        where = args.pattern, cleared_path(call).resolve(), call.ctx.workspace, _MOST
        text = await asyncio.to_thread(
            listing.find, *where, ignored=args.include_ignored, rows_only=True
        )
        return Result(text)


class AllMatches(Grep):
    """`grep` for a script: every match, or an error."""

    max_matches = _MOST
    rows_only = True

    async def run(self, args: GrepArguments, call: Call) -> Result:
        if args.context:
            raise ToolError("In a script, grep gives no `context`; read the file for that.")
        return await super().run(args, call)


READERS = {tool.name: tool for tool in (WholeFile(), AllPaths(), AllMatches())}


def as_value(tool: str, arguments: Json, text: str) -> Any:
    if tool == Glob.name or (tool == Grep.name and arguments.get("files_only")):
        return text.split("\n") if text else []
    if tool == Grep.name:
        rows = map(_MATCH.match, text.split("\n"))
        return [{"path": row[1], "line": int(row[2]), "text": row[3]} for row in rows if row]
    return text
