"""`apply_patch`. Each of its files is judged, reviewed and written as an edit would be."""

import os
import re
import shlex
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

from pydantic import Field

from ..files import patch
from ..files.edits import adopt_style
from ..files.patch import FilePatch
from ..gate.actions import Action, Decision, ToolUse, UseTool, WritePath
from ..gate.approvals import Place
from ..gate.gate import Refused
from ..protocol.errors import ToolError
from ..protocol.messages import Json
from ..protocol.text import one_line
from ..state.context import SessionContext
from ..system.uncancellable import together
from .change import FileChange, Proposal
from .outcome import as_result
from .tool import Arguments, Call, Result, TypedTool
from .writing import Draft, EditFile, WriteArguments, WriteFile, prefers_patches

IN_SHELL = re.compile(
    r"""\s*(?:cd +(?P<folder>'[^']+'|"[^"$`\\]+"|(?:[\w.,/~@+:=-]|\\.)+) *(?:&&|\|\| exit;)\s*)?"""
    r"""apply_?patch *<<-? *(['"]?)(?P<end>\w+)\2\s*\n"""
    r"\*\*\* Begin(?>.*?\n(?P=end)(?=\s|\Z))\s*",
    re.DOTALL,
)
"""How the same models call it where it is a program."""


class PatchArguments(Arguments):
    """The arguments of `apply_patch`."""

    spellings: ClassVar = dict.fromkeys(("patch", "patch_text", "patchText"), "input")
    input: str = Field(min_length=1)

    def folder(self) -> str:
        """What its paths start from, if it came after a shell's `cd`."""
        found = IN_SHELL.match(self.input)
        return shlex.split(found["folder"])[0] if found and found["folder"] else ""

    def files(self) -> list[FilePatch]:
        files, folder = patch.parse(self.input), self.folder()
        for file in files:
            file.path = os.path.join(folder, file.path)
            file.moved_to = file.moved_to and os.path.join(folder, file.moved_to)
        return files


class ApplyPatch(TypedTool[PatchArguments]):
    """Adds, changes, moves and deletes files. If any part does not fit, none is written."""

    name = "apply_patch"
    description = (
        "Change files, all or none. Between `*** Begin Patch` and `*** End Patch`: "
        "`*** Add File: PATH`, `*** Delete File: PATH`, or `*** Update File: PATH`, perhaps "
        "`*** Move to: PATH`, and hunks: `@@`, then lines that start with a space, - or +."
    )
    arguments = PatchArguments
    writes_text = True

    def is_offered(self, ctx: SessionContext) -> bool:
        return prefers_patches(ctx)

    def target(self, args: PatchArguments) -> str:
        return one_line(", ".join(dict.fromkeys(each.path for each in args.files())))

    def action(self, args: PatchArguments, ctx: SessionContext) -> Action:
        return UseTool(self.name, read_only=True)  # the gate judges each file by itself

    async def run(self, args: PatchArguments, call: Call) -> Result:
        if (folder := args.folder()) and not call.ctx.locate(folder).is_dir():
            raise ToolError(f"There is no folder {folder}, so nothing was changed.")
        changes = _changes(args.files(), call)
        try:
            await together(change.prepare() for change in changes)
            for outcome in (each for change in changes for each in change.outcomes.values()):
                if isinstance(outcome, Exception):
                    raise outcome
            await together(change.run() for change in changes)
        finally:
            results = [each for change in changes for each in change.outcomes.values()]
            written = (each for each in results if isinstance(each, Result))
            call.so_far.changed = tuple(file for each in written for file in each.changed)
            decisions = (each.decision for change in changes for each in change.proposals)
            call.decision.follow(max(decisions, key=lambda each: each.by == "user"))
        return _joined([await _reported(change, call) for change in changes])


class _Part:
    """One file of a patch. Rules, hooks and plugins know it by the name of the tool it is like."""

    def __init__(self, file: FilePatch) -> None:
        self.name = EditFile.name if file.kind == "update" else WriteFile.name

    def propose(self, args: FilePatch, draft: Draft) -> None:
        if args.kind == "add":
            content = adopt_style(draft.deleted, _text(args.hunks[0].new))
            return WriteFile().propose(WriteArguments(path=args.path, content=content), draft)
        if draft.text is None:
            raise ToolError(f"{args.path} does not exist, so nothing was changed.")
        if args.kind == "delete":
            draft.deleted, draft.text, draft.base = draft.text, None, None
        else:
            draft.text = patch.apply_hunks(
                draft.text, args.hunks, args.path, may_quote=draft.may_quote
            )
        return None


def _changes(files: list[FilePatch], call: Call) -> list[FileChange]:
    ctx, proposals = call.ctx, dict[Path, list[Proposal]]()
    for file in files:
        part, decision, named = _Part(file), Decision(), ctx.locate(file.path)
        if not ctx.may_use(part.name):
            raise ToolError(
                f"{file.path} needs {part.name}, which is not among this agent's tools."
            )
        if (file.kind == "delete" or file.moved_to) and named.is_symlink():
            raise ToolError(f"{file.path} is a link, so nothing was changed. Use the shell for it.")
        decision.arguments = _as_arguments(file)
        proposal = Proposal(
            call.id, part, file, decision, file.moved_to, needs_text=bool(file.hunks)
        )
        proposals.setdefault(Path(os.path.realpath(named)), []).append(proposal)
    changes: list[FileChange] = []
    place = None
    for path, each in proposals.items():
        place = Place(ahead=place)
        changes.append(FileChange(ctx, path, each, place))
    # Each file is checked against the disk alone, so these would fail only after some writing.
    ends = [each.target for each in changes]
    taken = Counter([*proposals, *(to for at, to in zip(proposals, ends, strict=True) if to != at)])
    for path in taken:
        if clash := path if taken[path] > 1 else next(filter(taken.get, path.parents), None):
            raise ToolError(f"The patch uses {ctx.shown(clash)} twice, so nothing was changed.")
    return changes


def _as_arguments(file: FilePatch) -> Json:
    if file.kind == "update":
        edits = [{"old": _text(hunk.old), "new": _text(hunk.new)} for hunk in file.hunks]
        return {"path": file.path, "edits": edits or [{"old": "", "new": ""}]}  # only a move
    return {"path": file.path, "content": "".join(_text(hunk.new) for hunk in file.hunks)}


def _text(lines: list[str]) -> str:
    return "".join(f"{line}\n" for line in lines)


async def _reported(change: FileChange, call: Call) -> Result:
    first, last = change.proposals[0], change.proposals[-1]
    outcome = change.outcomes[first]
    if isinstance(outcome, Exception):
        failed, refusal = as_result(outcome), outcome if isinstance(outcome, Refused) else None
        return replace(failed, text=f"{first.args.path}: {failed.text}", refusal=refusal)
    assert call.runner
    arguments = {**last.decision.arguments, "path": last.moved_to or last.args.path}
    use = ToolUse.of(last.tool.name, arguments, WritePath(change.target))
    return await call.runner.report_part(call.ctx, use, outcome)


def _joined(results: list[Result]) -> Result:
    changed = tuple(file for each in results for file in each.changed)
    added, removed = sum(f.added for f in changed), sum(f.removed for f in changed)
    failed = [each for each in results if each.status != "ok"]
    summary = f"+{added} -{removed}" + (", not all applied" if failed else "")
    patches = (
        f"--- {file.path}\n+++ {file.path}\n{each.detail}"
        for each in results
        for file in each.changed
    )
    return Result(
        "\n".join(each.text for each in results),
        failed[0].status if failed and not changed else "ok",
        summary if changed or not failed else "",
        "".join(patches),
        changed=changed,
        refusal=next(filter(None, (each.refusal for each in results)), None),
    )
