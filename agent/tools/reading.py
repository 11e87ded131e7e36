"""The tools that only look: `read_file`, `list_dir`, `glob` and `grep`."""

import asyncio
import os
from pathlib import Path
from typing import ClassVar, TypeVar

from pydantic import Field

from ..files import listing, search
from ..files.page import Page, read_page
from ..gate.actions import Action, ReadPath
from ..models import attachments
from ..protocol.errors import ToolError
from ..protocol.messages import Json, ToolMessage
from ..protocol.text import counted
from ..state.context import SessionContext
from .tool import Arguments, Call, Result, TypedTool


class PathArguments(Arguments):
    """The arguments of `list_dir`, and the base of the other reading tools' arguments."""

    spellings: ClassVar = dict.fromkeys(("dir", "directory", "folder"), "path")
    path: str = "."


class ReadArguments(PathArguments):
    """The arguments of `read_file`."""

    spellings: ClassVar = {"start_line": "offset"}
    path: str = Field(min_length=1)  # pyright: ignore[reportGeneralTypeIssues]
    offset: int = 1
    limit: int = Field(default=2000, gt=0)
    column: int = 1

    @classmethod
    def repair(cls, data: Json) -> Json:
        first, last = str(data.get("offset", 1)), str(data.get("end_line"))
        if first.isdecimal() and last.isdecimal():
            data.setdefault("limit", int(last) - int(first) + 1)
            del data["end_line"]
        return data


class GlobArguments(PathArguments):
    """The arguments of `glob`."""

    pattern: str = Field(min_length=1)
    include_ignored: bool = False


class GrepArguments(PathArguments):
    """The arguments of `grep`."""

    spellings: ClassVar = {
        **dict.fromkeys(("-C", "context_lines"), "context"),
        "include": "glob",
        "-i": "ignore_case",
        "query": "pattern",
        "-l": "files_only",
    }
    pattern: str = Field(min_length=1)
    glob: str | None = None
    context: int = Field(default=0, ge=0)
    ignore_case: bool = False
    files_only: bool = False
    include_ignored: bool = False

    @classmethod
    def repair(cls, data: Json) -> Json:
        if data.get("output_mode") in ("content", "files_with_matches"):
            data.setdefault("files_only", data.pop("output_mode") != "content")
        if sides := [data.pop(key) for key in ("-A", "-B") if isinstance(data.get(key), int)]:
            data.setdefault("context", max(sides))
        return data


P = TypeVar("P", bound=PathArguments)


def cleared_path(call: Call) -> Path:
    """The very path that the gate judged: a name may lead to another look-alike by now."""
    assert isinstance(call.action, ReadPath)
    return call.action.path


class _Reader(TypedTool[P]):
    read_only = True

    def action(self, args: P, ctx: SessionContext) -> Action:
        return ReadPath(ctx.locate(args.path))


class ReadFile(_Reader[ReadArguments]):
    """The `read_file` tool: one page of a text file, or an image or PDF."""

    name = "read_file"
    description = (
        "Read numbered lines, an image or a PDF. A long file is outlined unless offset or limit."
    )
    arguments = ReadArguments

    async def run(self, args: ReadArguments, call: Call) -> Result:
        ctx, path = call.ctx, cleared_path(call)
        respelling = ctx.respelling(args.path)
        if kind := attachments.media_type(path):
            if refusal := await ctx.route.refusal(pdf=kind == attachments.PDF):
                raise ToolError(f"{args.path} was not read: the model {refusal}.")
            folder = ctx.history.log.folder
            stored, about = await asyncio.to_thread(attachments.store, path, args.path, folder)
            return Result(
                f"{args.path}: {about}.{respelling}", summary=about, attachments=(stored,)
            )
        # As characters, a window's tokens are about a quarter of it.
        room = min(ctx.settings.limits.result_chars, max(2_000, ctx.route.window() or 10**9))
        where = args.offset, args.limit, room - 300, args.column
        mask, is_aimed = ctx.services.keys.redact, bool(args.model_fields_set - {"path"})
        page = await asyncio.to_thread(
            read_page, path, args.path, *where, mask, may_outline=not is_aimed
        )
        lines, shows = max(0, page.last - page.first + 1), {"path": os.path.realpath(path)}
        ctx.reads.mark_read(path, page)
        if ctx.settings.context.skip_rereads and (note := _reread_note(ctx, shows["path"], page)):
            return Result(note, summary="unchanged", shows={**shows, "again": True})
        return Result(page.text + respelling, summary=counted(lines, "line"), shows=shows)


def _reread_note(ctx: SessionContext, path: str, page: Page) -> str:
    """A note in place of the page, if earlier reads that are still in context hold all of it."""
    rows = page.text.split("\n")
    count = max(0, page.last - page.first + 1)
    note = f"[Lines {page.first}-{page.last} are unchanged since you read them above.]"
    note = "\n".join([note, *rows[count:]])
    if len(note) >= len(page.text) or "\nout:\t" in page.text:
        return ""
    wanted = {row.partition("\t")[0]: row for row in rows[:count]}
    for message in reversed(ctx.history.messages):
        if isinstance(message, ToolMessage) and message.shows == {"path": path}:
            for row in message.text.split("\n"):
                # The newest copy of a line is the one that the model believes.
                if wanted.pop(row.partition("\t")[0], row) != row:
                    return ""
            if not wanted:
                return note
    return ""


class ListDir(_Reader[PathArguments]):
    """The `list_dir` tool: the entries of one folder."""

    name = "list_dir"
    description = "List a folder."
    arguments = PathArguments

    async def run(self, args: PathArguments, call: Call) -> Result:
        path, root = cleared_path(call).resolve(), call.ctx.workspace
        return Result(await asyncio.to_thread(listing.list_folder, path, root, args.path))


class Glob(_Reader[GlobArguments]):
    """The `glob` tool: the files whose paths match a pattern."""

    name = "glob"
    description = "Find files, as by src/**/*.py."
    arguments = GlobArguments
    max_files = listing.MAX_FILES

    async def run(self, args: GlobArguments, call: Call) -> Result:
        start, root = cleared_path(call).resolve(), call.ctx.workspace
        where = args.pattern, start, root, self.max_files
        return Result(await asyncio.to_thread(listing.find, *where, ignored=args.include_ignored))


class Grep(_Reader[GrepArguments]):
    """The `grep` tool: the lines that match a regular expression."""

    name = "grep"
    description = "Search by regex; context is in lines."
    arguments = GrepArguments
    max_matches = search.MAX_MATCHES
    rows_only = False

    async def run(self, args: GrepArguments, call: Call) -> Result:
        ctx = call.ctx
        text = await search.grep(
            args.pattern,
            cleared_path(call).resolve(),
            ctx.workspace,
            glob=args.glob,
            ignore_case=args.ignore_case,
            context=args.context,
            files_only=args.files_only,
            hidden=ctx.gate.policy().hides_real,
            env=ctx.services.keys.child_env(),
            max_matches=self.max_matches,
            ignored=args.include_ignored,
            mask=ctx.services.keys.redact,
            rows_only=self.rows_only,
        )
        return Result(text)
