"""Takes one file from a step's proposed edits, through review, to the disk."""

import asyncio
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol

from ..files import diff as diffs
from ..files import notebook
from ..files import text as texts
from ..files.edits import adopt_style
from ..files.lookalikes import ambiguity
from ..files.notebook import Notebook
from ..files.page import Mask, start_of
from ..files.text import TextFile
from ..files.write import ChangedError, check_writable, write_if_unchanged
from ..gate.actions import Decision, ReadPath, Verdict, WritePath
from ..gate.approvals import Place
from ..gate.gate import Refused, RefusedByUser
from ..protocol.approvals import Approval, FileDiff
from ..protocol.commands import Answer
from ..protocol.errors import ToolError
from ..protocol.messages import ChangedFile
from ..protocol.text import counted, with_lf
from ..state.context import SessionContext
from ..state.reads import Seen
from ..system.stamps import stamp_of
from ..system.uncancellable import finish
from .markers import refuse_markers
from .tool import Result
from .writing import Draft, WriteFile

_POLL_SECONDS = 0.25
_MOST_ROWS, _END_ROWS, _COLUMNS = 40, 8, 200
_VERBS = {
    "create": ("Create", "Created"),
    "modify": ("Edit", "Edited"),
    "delete": ("Delete", "Deleted"),
    "rename": ("Move", "Moved"),
}


class Proposer(Protocol):
    """A file tool, or what stands for one."""

    name: str

    def propose(self, args: Any, draft: Draft) -> None: ...


@dataclass(frozen=True, eq=False)
class Proposal:
    """One tool call's wish to change a file."""

    call_id: str
    tool: Proposer
    args: Any
    decision: Decision
    moved_to: str = ""
    needs_text: bool = True
    """False if the file only goes or moves, which a binary one can too."""


class FileChange:
    """Reviews and writes the edits that one step makes to one file. Call `prepare`, then `run`.

    `outcomes` gets a result or an error for each proposal, also when this is cancelled late.
    """

    def __init__(
        self, ctx: SessionContext, path: Path, proposals: Sequence[Proposal], place: Place
    ) -> None:
        self.outcomes: dict[Proposal, Result | Exception] = {}
        self.proposals, self._ctx, self._path = proposals, ctx, path
        moves = (ctx.locate(each.moved_to) for each in proposals if each.moved_to)
        self.target = Path(os.path.realpath(next(moves, path)))
        """Where the file is to be afterwards."""
        self._name = ctx.shown(path)
        self._place, self._comments = place, list[str]()
        self._verdict = Verdict("ask")
        self._seen: Seen = "none"
        self._may_quote = False
        self._current: TextFile | None = None
        self._proposed: str | None = None
        """None deletes the file."""
        self._notebook: Notebook | None = None
        """Given whole, so that the proposed cells have its outputs and metadata."""
        self._moved = False
        """Whether the file changed on disk during its review."""

    async def prepare(self) -> None:
        """Find what would keep the edits from being offered. It writes and asks nothing."""
        try:
            await self._ctx.secrets.notice(self._path)
            self._verdict = await self._judge()
            current = self._current = await self._load()
            digest = texts.digest(current.data) if current else ""
            self._seen = self._ctx.reads.seen(self._path, digest) if current else "whole"
            self._may_quote = await self._is_readable()
            await asyncio.to_thread(self._propose)
        except ToolError as error:
            self._settle(error)

    async def run(self) -> None:
        try:
            await self._review_and_write()
        except ToolError as error:
            self._settle(error)
        finally:
            self._place.leave()
        await self._ctx.secrets.notice(self.target)

    @property
    def _open(self) -> list[Proposal]:
        return [each for each in self.proposals if each not in self.outcomes]

    def _settle(self, outcome: Result | ToolError) -> None:
        together = f"Reviewed together with the earlier edit of {self._name}; see its result."
        for place, each in enumerate(self._open):
            is_shared = not place or isinstance(outcome, ToolError)
            self.outcomes[each] = outcome if is_shared else Result(together)

    async def _judge(self) -> Verdict:
        """The strictest verdict over every name and tool by which the calls reach the file."""
        verdicts: list[Verdict] = []
        for each in self._open:
            for name, meant in ((each.args.path, self._path), (each.moved_to, self.target)):
                if name:
                    named, gate = self._ctx.locate(name), self._ctx.gate
                    verdicts.append(
                        await gate.check(WritePath(named), each.tool.name, each.decision)
                    )
                    if Path(os.path.realpath(named)) != meant:
                        raise ToolError(f"{name} now leads to another file; nothing was written.")
        if self.target != self._path:  # under its new name it could be read
            source = ReadPath(self._path)
            verdicts.append(await self._ctx.gate.check(source, "read_file", Decision()))
        return max(verdicts, key=lambda verdict: (verdict.decision == "ask", verdict.reason))

    async def _review_and_write(self) -> None:
        while self._open:
            current, form = self._current, self._notebook or self._current
            is_same = _bytes(form) == _bytes(current) and self._proposed == (form and form.text)
            if is_same and self.target == self._path:
                return self._settle(Result(f"{self._name} already has that text.", summary="same"))
            diff = await asyncio.to_thread(self._diff)
            answer = Answer("", allow=True)
            if self._verdict.decision == "ask":
                answer = await self._ask(diff)
                self._comments += [answer.advice.strip()] if answer else []
                await self._judge()  # the level or the rules may have changed meanwhile
            async with self._ctx.services.write_lock(self._path):
                now = await self._load()
                if answer and _bytes(now) == _bytes(current):
                    with suppress(ChangedError):
                        return await finish(self._apply(diff, answer))
                    now = await self._load()
            if answer and answer.edited is not None:
                self._proposed = answer.edited
            await asyncio.to_thread(self._rebase, now)
        return None

    async def _load(self) -> TextFile | None:
        def load() -> TextFile | None:
            needs_text = any(each.needs_text for each in self.proposals)
            file = texts.load(self._path, self._name, binary=not needs_text)
            return file and notebook.as_cells(self._path, file)

        return await asyncio.to_thread(load)

    def _propose(self) -> None:
        text = self._current.text if self._current else None
        draft = Draft(text, text, self._seen, self._may_quote)
        for each in self._open:
            try:
                each.tool.propose(each.args, draft)
            except ToolError as error:
                respelling = self._ctx.respelling(each.args.path)
                self.outcomes[each] = ToolError(f"{error}{respelling}")
        self._proposed, self._seen = draft.text, draft.seen
        book = self._current if isinstance(self._current, Notebook) else None
        if draft.text and (book or not (text or "").strip()):  # editors create it empty
            self._notebook = notebook.given_whole(self._path, draft.text, book)
            if self._notebook and draft.text.lstrip().startswith("{"):
                self._proposed = self._notebook.text
        if self._open:
            self._check()

    def _rebase(self, now: TextFile | None) -> None:
        old, proposed, merged = self._current, self._proposed, None
        if old and now and proposed is not None and not self._notebook:
            merged = diffs.merge(old.text, proposed, now.text)
            if merged is None:
                draft = Draft(now.text, now.text, seen="none")
                with suppress(ToolError):
                    for each in self._open:
                        each.tool.propose(each.args, draft)
                    merged = draft.text
        if merged is None:
            raise ToolError(
                f"Conflict: {self._name} changed on disk while your edit was under review, and "
                "the edit no longer fits. Nothing was written; read the file again."
            )
        self._current, self._proposed, self._seen, self._moved = now, merged, "none", True
        self._check()

    def _check(self) -> None:
        current, name = self._current, self._name
        refuse_markers(self._ctx, current.text if current else "", self._proposed or "")
        if not current and (alike := ambiguity(self._path)):
            raise ToolError(f"{name} was not created. {alike}")
        if self.target != self._path and os.path.lexists(self.target):
            raise ToolError(f"{name} was not moved: {self._ctx.shown(self.target)} exists.")
        for path in {self._path, self.target}:
            check_writable(path, self._ctx.shown(path))
        self._encoded(self._proposed)

    def _encoded(self, text: str | None) -> bytes | None:
        return (
            None if text is None else (self._notebook or self._current or texts.EMPTY).encode(text)
        )

    def _diff(self) -> FileDiff:
        current, proposed = self._current, self._proposed
        before = current.text if current else ""
        note = "changed on disk, so diffed again" if self._moved else ""
        if self._notebook and isinstance(current, Notebook):
            note = "the whole notebook is replaced, with its outputs and metadata"
        if isinstance(current, texts.BinaryFile):
            note = f"binary, {len(current.data):,} bytes"
        if self._holds_key():
            note = "it holds a model key, so undo cannot take this back"
        change = "delete" if proposed is None else "modify" if current else "create"
        diff = diffs.diff_file(self._name, before, proposed or "", change=change, note=note)
        if self.target == self._path:
            return diff
        return replace(diff, path=self._ctx.shown(self.target), old_path=diff.path, change="rename")

    async def _is_readable(self) -> bool:
        """Of a file that it has not read, hooks and plugins are asked as for `read_file`."""
        gate, read = self._ctx.gate, ReadPath(self._path)
        if not (allowed := gate.allows(read)) or self._seen != "none" or self._is_rewrite:
            return allowed
        decision = Decision()
        decision.arguments = {"path": self._name}
        try:
            return (await gate.check(read, "read_file", decision)).decision == "allow"
        except Refused:
            return False

    @property
    def _is_rewrite(self) -> bool:
        """The model wrote every line, or none is left."""
        return all(each.tool.name == WriteFile.name for each in self._open)

    def _holds_key(self) -> bool:
        file, keys = self._current or texts.EMPTY, self._ctx.services.keys.values()
        return any(key in file.text or os.fsencode(key) in file.data for key in keys)

    async def _ask(self, diff: FileDiff) -> Answer | None:
        """None when the file changed first: the question is then withdrawn."""
        title = f"{_VERBS[diff.change][0]} {_named(diff)}"
        asker, call_id = self._ctx.asker, self._open[0].call_id
        question = Approval("", "edit", title, files=(diff,), asker=asker, call_id=call_id)
        decisions = [each.decision for each in self._open]

        async def ask() -> Answer:
            await self._place.reach_front()
            return await self._ctx.gate.ask(self._verdict, question, *decisions)

        asking = asyncio.create_task(ask())
        try:
            stamp = None
            while not (await asyncio.wait([asking], timeout=_POLL_SECONDS))[0]:
                stamp, earlier = stamp_of(self._path), stamp
                if stamp != earlier and _bytes(await self._load()) != _bytes(self._current):
                    break
            return asking.result() if asking.done() else None
        finally:
            asking.cancel()
            await asyncio.wait([asking])

    async def _apply(self, diff: FileDiff, answer: Answer) -> None:
        skipped = sorted(set(answer.skip_hunks))
        if not all(0 <= index < len(diff.hunks) for index in skipped):
            raise ToolError("The answer named a hunk that does not exist; nothing was written.")
        if answer.edited and isinstance(self._current, texts.BinaryFile):
            raise texts.binary_error(self._name, len(self._current.data))
        if answer.edited is not None:
            text = adopt_style(diff.after, answer.edited)
            await asyncio.to_thread(refuse_markers, self._ctx, diff.before, text)
        else:
            text = diffs.apply_hunks(diff, skipped)
        nothing = text == diff.before != diff.after and diff.change != "rename"
        for each in self._open if text != diff.after else ():
            left_out = f"left out {len(skipped)} of {counted(len(diff.hunks), 'hunk')}"
            each.decision.change = left_out if answer.edited is None else "rewrote the text"
            each.decision.settle(not nothing, "user")
        if nothing:
            raise RefusedByUser("the user left out every hunk", answer.advice.strip())
        is_deleted = diff.change == "delete" and not text
        old = _bytes(self._current)
        data = await asyncio.to_thread(self._encoded, None if is_deleted else text)
        async with self._ctx.journal.writing(self._path, old, data, self.target):
            await asyncio.to_thread(
                write_if_unchanged, self._path, old, data, self._name, self.target
            )
        # After a partial or rewritten edit the model's picture of the file is no longer exact.
        seen = self._seen if text == diff.after and not is_deleted else "none"
        self._ctx.reads.mark_seen(self.target, texts.digest(data or b""), seen)
        if self._holds_key():
            self._ctx.notify(f"Undo does not cover {self._name}: it held a model key.", "warning")
        edited = answer.edited is not None
        self._settle(await asyncio.to_thread(self._report, diff, text, edited, skipped))

    def _report(self, offered: FileDiff, text: str, edited: bool, skipped: list[int]) -> Result:
        whole = text == offered.after
        applied = offered if whole else diffs.diff_file(self._name, offered.before, text)
        change = "modify" if offered.change == "delete" and text else offered.change
        changed = ChangedFile(offered.path, *diffs.line_counts(applied), change)
        summary = f"+{changed.added} -{changed.removed}"
        report = f"{_VERBS[change][1]} {_named(offered)} ({summary})."
        if not (whole or self._may_quote):
            report += " The user changed your edit, or took only a part of it."
            summary += ", edited"
        elif edited and not whole:
            theirs = diffs.unified(diffs.diff_file(self._name, offered.after, text), context=1)
            report += f" The user changed your text first. From yours to what is on disk:\n{theirs}"
            summary += ", edited"
        elif not whole:
            taken = [index for index in range(len(offered.hunks)) if index not in skipped]
            share = f"{len(taken)} of {counted(len(offered.hunks), 'hunk')}"
            report += (
                f" The user took {share}.\nApplied:\n{diffs.unified(offered, taken, context=0)}\n"
                f"Left out, not in the file:\n{diffs.unified(offered, skipped, context=0)}"
            )
            summary += f", {share}"
        elif self._may_quote and not (self._ctx.in_script or self._is_rewrite):
            report += _new_lines(offered, self._ctx.services.keys.redact)
        is_book = isinstance(self._notebook or self._current, Notebook)
        if text and not is_book and (flaw := notebook.flaw(self.target, text)):
            report += f"\nJupyter cannot open it, because {flaw}."
        if self._moved:
            report += "\nSomeone else also changed this file meanwhile; their change was kept."
        report += self._ctx.respelling(self._open[0].args.path)
        report += "".join(f"\nThe user says: {each}" for each in self._comments if each)
        return Result(report, summary=summary, detail=diffs.unified(applied), changed=(changed,))


def _named(diff: FileDiff) -> str:
    return f"{diff.old_path} to {diff.path}" if diff.old_path else diff.path


def _new_lines(diff: FileDiff, mask: Mask) -> str:
    """As `read_file` would now number them. Of a long stretch, its two ends."""
    lines, rows = with_lf(diff.after).split("\n"), list[str]()
    for span in diffs.changed_lines(diff, context=1):
        if len(rows) >= _MOST_ROWS:
            rows.append(f"[Lines {span.start + 1} and on, with more changes, are left out.]")
            break
        numbers = (
            [*span]
            if len(span) <= 2 * _END_ROWS + 1
            else [*span[:_END_ROWS], -1, *span[-_END_ROWS:]]
        )
        rows += (
            "…" if n < 0 else f"{n + 1}\t{start_of(lines[n], _COLUMNS, mask)}" for n in numbers
        )
    return "".join(f"\n{row}" for row in rows)


def _bytes(file: TextFile | None) -> bytes | None:
    return file.data if file else None
