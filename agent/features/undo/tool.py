"""The `undo` tool, with which the model takes back its own last change."""

from dataclasses import replace

from ...files.diff import line_counts
from ...gate.actions import Action, UseTool, WritePath
from ...gate.gate import RefusedByUser
from ...protocol.approvals import Approval
from ...protocol.errors import ToolError
from ...protocol.messages import ChangedFile
from ...protocol.text import counted, listed
from ...state.context import SessionContext
from ...system.uncancellable import finish
from ...tools.tool import Arguments, Call, Result, TypedTool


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
        ctx = call.ctx
        if (plan := await ctx.journal.plan_last_change()) is None:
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
            outcome = await ctx.journal.apply(plan, skip, include)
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
