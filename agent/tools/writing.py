"""`write_file` and `edit_file`. They only propose text; `change.py` reviews and writes it."""

import re
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Self, TypeVar

from pydantic import Field, model_validator

from ..files.diff import merge
from ..files.edits import Replace, ReplaceLines, adopt_style, apply_edits
from ..files.page import MAX_LINE_CHARS
from ..gate.actions import Action, WritePath
from ..protocol.approvals import split_lines
from ..protocol.errors import ToolError
from ..protocol.messages import Json
from ..state.context import SessionContext
from ..state.reads import Seen
from .markers import MARKER, way_round
from .tool import Arguments, TypedTool, as_list

_TRAINED_ON_PATCHES = re.compile(r"gpt-(4\.1|[5-9]|oss)|codex|(^|/)o[34]\b", re.IGNORECASE)


def prefers_patches(ctx: SessionContext) -> bool:
    """Whether `apply_patch` is offered in place of `edit_file`."""
    provider = ctx.route.provider()
    is_trained = provider is not None and _TRAINED_ON_PATCHES.search(provider.model) is not None
    return is_trained and ctx.may_use("apply_patch") and ctx.may_use(EditFile.name)


@dataclass
class Draft:
    """A file as the calls of one step change it, one after another."""

    base: str | None
    """The text that the model's line numbers refer to; None when there is no such file."""
    text: str | None
    seen: Seen
    """How much of `base` the model has seen."""
    may_quote: bool = False
    """Whether the model may read the file, and so be shown its lines."""
    deleted: str = ""
    """Its text before a patch deleted it. If the patch adds it again, it keeps its line endings."""

    def require_seen(self, name: str, what: str) -> None:
        if self.base is not None and self.seen == "none":
            raise ToolError(
                f"You have not read {name} in its current state, so it cannot be {what}. "
                "Nothing was written; read it first."
            )


class FileArguments(Arguments):
    """The arguments that every file tool has."""

    path: str = Field(min_length=1)


class WriteArguments(FileArguments):
    """The arguments of `write_file`."""

    spellings: ClassVar = dict.fromkeys(("contents", "file_text", "text"), "content")
    content: str

    @classmethod
    def repair(cls, data: Json) -> Json:
        return {key: value for key, value in data.items() if (key, value) != ("append", False)}


class Edit(Arguments):
    """One replacement, placed by its old text or by line numbers."""

    spellings: ClassVar = {
        **dict.fromkeys(("old_string", "old_str", "old_text", "oldText", "oldString"), "old"),
        **dict.fromkeys(("new_string", "new_str", "new_text", "newText", "newString"), "new"),
        **dict.fromkeys(("replace_all", "replaceAll"), "all"),
    }
    old: str | None = None
    new: str
    all: bool = False
    start_line: int | None = None
    end_line: int | None = None

    @model_validator(mode="after")
    def _has_a_place(self) -> Self:
        if self.old is None and self.start_line is None:
            raise ValueError("give `old`, or `start_line` and `end_line`")
        return self

    def require_known(self, text: str, partly_seen: str) -> None:
        """Refuses an edit of what was masked or cut."""
        change = self.change()
        if isinstance(change, Replace):
            for marker in MARKER.findall(change.old):
                if marker not in text:
                    raise ToolError(
                        f"`old` holds `{marker}`, which is not in the file: it stands for text "
                        f"that you were not shown. Nothing was written. {way_round(marker)}"
                    )
        elif change.new:
            lines = split_lines(partly_seen)[max(0, change.start - 1) : change.end]
            if any(len(line.rstrip("\r\n")) > MAX_LINE_CHARS for line in lines):
                raise ToolError(
                    "These lines hold one that read_file cuts, so replacing them could lose its "
                    "end. Nothing was written; change it with `old` and `new`."
                )

    def change(self) -> Replace | ReplaceLines:
        if self.old or self.start_line is None:
            return Replace(self.old or "", self.new, self.all)
        end = self.start_line if self.end_line is None else self.end_line
        return ReplaceLines(self.start_line, end, self.new)


class EditArguments(FileArguments):
    """The arguments of `edit_file`."""

    edits: list[Edit] = Field(min_length=1)

    @classmethod
    def repair(cls, data: Json) -> Json:
        if "edits" not in data:
            keys = [key for key in data if key in Edit.spellings or key in Edit.model_fields]
            return {"edits": [{key: data.pop(key) for key in keys}], **data} if keys else data
        return {**data, "edits": as_list(data["edits"])}


F = TypeVar("F", bound=FileArguments)


class FileTool(TypedTool[F]):
    """A tool that proposes a file's new text, and leaves review and writing to `FileChange`."""

    writes_text = True

    def action(self, args: F, ctx: SessionContext) -> Action:
        return WritePath(ctx.locate(args.path))

    @abstractmethod
    def propose(self, args: F, draft: Draft) -> None:
        """Change the draft, or raise `ToolError` and leave it alone."""


class WriteFile(FileTool[WriteArguments]):
    """Creates a file, or replaces all of it."""

    name = "write_file"
    description = "Create a file, or replace one that you have read."
    arguments = WriteArguments

    def propose(self, args: WriteArguments, draft: Draft) -> None:
        if draft.text and "append" in args.unknown():  # ignoring it would drop the file's text
            raise ToolError("write_file cannot append, so nothing was written. Edit the file.")
        if draft.base:
            draft.require_seen(args.path, "overwritten")
            if draft.seen == "part":
                raise ToolError(
                    f"You have read only part of {args.path}, so overwriting it could lose the "
                    "rest. Nothing was written; use edit_file, or first read the rest, also of "
                    "each line that was cut."
                )
        draft.text = draft.base = adopt_style(draft.text or "", args.content)
        draft.seen = "whole"


class EditFile(FileTool[EditArguments]):
    """Replaces parts of a file."""

    name = "edit_file"
    description = (
        "Change a file; edits apply all or none. Each is {old, new}: old is exact text, unique "
        "unless all. Or {start_line, end_line, new}, inclusive, in a file you have just read."
    )
    arguments = EditArguments

    def is_offered(self, ctx: SessionContext) -> bool:
        return not prefers_patches(ctx)

    def propose(self, args: EditArguments, draft: Draft) -> None:
        if draft.text is None or draft.base is None:
            raise ToolError(f"{args.path} does not exist; create it with write_file.")
        for edit in args.edits:
            edit.require_known(draft.text, draft.base if draft.seen == "part" else "")
        changes: list[Any] = [edit.change() for edit in args.edits]
        if not any(isinstance(change, ReplaceLines) for change in changes):
            draft.text = apply_edits(draft.text, changes, may_quote=draft.may_quote)
            return
        draft.require_seen(args.path, "edited by line number")
        # The model wrote these numbers before it saw what this step's earlier edits did.
        edited = apply_edits(draft.base, changes, may_quote=draft.may_quote)
        merged = merge(draft.base, draft.text, edited)
        if merged is None:
            raise ToolError(
                "These lines overlap an earlier edit of this step; nothing was written."
            )
        draft.text = merged
