"""The `undo` tool, with which the model takes back its own last change."""

from dataclasses import replace

from ...files.diff import line_counts
from ...gate.actions import Action, UseTool, WritePath
from ...gate.gate import RefusedByUser
from ...protocol.approvals import Approval
from ...protocol.errors import ToolError
from ...protocol.messages import AssistantMessage, ChangedFile, ToolMessage
from ...protocol.text import counted, listed
from ...state.context import SessionContext
from ...system.uncancellable import finish
from ...tools.tool import Arguments, Call, Result, TypedTool

_SPANS = "undo.spans"
"""The state key for the stretches of the journal that the model's last steps wrote.

One that it took back has two more numbers: the stretch that did so, which the user may undo.
"""
_MOST_SPANS = 10


async def note_change(ctx: SessionContext) -> None:
    """Call after a step. What a sub-agent changed belongs to the step that started it."""
    for message in reversed(ctx.history.messages if ctx.parent is None else ()):
        if isinstance(message, AssistantMessage):
            break
        if isinstance(message, ToolMessage) and (
            message.changed or message.name in ("task", "job")
        ):
            return await _close_span(ctx)
    return None


async def _close_span(ctx: SessionContext) -> None:
    """The last number is where the next stretch begins."""
    *spans, since = ctx.history.get(_SPANS, [0])
    first, last = await ctx.journal.span_after(since)
    if last:
        ctx.history.set(_SPANS, [*[*spans, [first, last]][-_MOST_SPANS:], last])


class Undo(TypedTool[Arguments]):
    """Taking back is itself a change of this turn: it is judged as one, and `/undo` covers it."""

    name = "undo"
    description = "Take back your last change to files."
    arguments = Arguments

    def is_offered(self, ctx: SessionContext) -> bool:
        return ctx.parent is None

    def action(self, args: Arguments, ctx: SessionContext) -> Action:
        if ctx.parent:  # it shares its journal with other agents
            raise ToolError("A sub-agent cannot undo; edit the files instead.")
        return UseTool(self.name, read_only=True)  # the gate judges each file by itself

    async def run(self, args: Arguments, call: Call) -> Result:
        ctx, plan = call.ctx, None
        await _close_span(ctx)
        *spans, since = ctx.history.get(_SPANS, [0])
        at = len(spans)
        while at and plan is None:  # the user may have undone the newest
            first, last, *taken_back = spans[at := at - 1]
            if not (taken_back and await ctx.journal.plan_span(*taken_back)):
                plan = await ctx.journal.plan_span(first, last)
        if plan is None:
            raise ToolError("There is no recent change of yours to take back.")
        files = [file for file in plan.files if not (file.locked or file.optional)]
        verdicts = [
            await ctx.gate.check(WritePath(ctx.workspace / file.path), self.name, call.decision)
            for file in files
        ]
        skip, include = (), ()
        if asking := [each for each in verdicts if each.decision == "ask"]:
            title = "The model would take back its last change"
            question = Approval("", "restore", title, files=plan.files, call_id=call.id)
            verdict = max(asking, key=lambda each: each.reason)
            try:
                answer = await ctx.gate.ask(replace(verdict, rules=()), question, call.decision)
            except RefusedByUser as refusal:
                return Result(str(refusal), "refused", refusal=refusal)
            skip, include = answer.skip_files, answer.include_files

        async def apply() -> Result:
            outcome = await ctx.journal.apply(plan, skip, include, as_change=True)
            begin, end = await ctx.journal.span_after(since)
            marked = [[*spans[at][:2], begin, end]] if end else []
            ctx.history.set(_SPANS, [*spans[:at], *marked, *spans[at + 1 :], end or since])
            done = [file for file in plan.files if file.path in outcome.restored]
            changed = tuple(ChangedFile(f.path, *line_counts(f), f.change) for f in done)
            call.so_far.changed = changed
            told = (
                [f"Took back your change to {listed([file.named for file in changed])}."]
                if done
                else []
            )
            told += (f"Left {path} alone: {why}." for path, why in outcome.left)
            text, summary = "\n".join(told) or "No file needs a change.", counted(len(done), "file")
            return Result(text, "ok" if done else "error", summary, changed=changed)

        return await finish(apply())
