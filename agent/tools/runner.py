"""Runs the tool calls of one step. Every call gets a result, whatever happens."""

import asyncio
import json
import os
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any, cast

from ..checkpoints.journal import Unrecordable, Watch
from ..context.replay import finished
from ..context.text import middle_cut
from ..gate.actions import (
    Action,
    Decision,
    ReachHost,
    ReadPath,
    RunCommand,
    ToolUse,
    UseTool,
    WritePath,
)
from ..gate.approvals import Place
from ..gate.gate import Refused, RefusedByUser
from ..protocol.approvals import Approval
from ..protocol.errors import SessionError, ToolError
from ..protocol.events import ToolStarted
from ..protocol.messages import HELD, MOST_CHANGED, Json, ToolCall, ToolMessage
from ..protocol.text import counted, did_you_mean, listed, one_line, valid_unicode
from ..state.context import SessionContext
from ..store.diagnostics import log
from ..system.keys import without_keys
from ..system.uncancellable import finish, together
from .arguments import json_object
from .change import FileChange, Proposal
from .markers import refuse_markers
from .outcome import CallOutcome, as_result, audit, call_outcome, interrupted, withheld
from .placing import placed
from .tool import Call, Result, SoFar, Tool, target_of
from .watching import command_facts, noting_quiet
from .writing import FileTool

_NOT_RUN = "Interrupted by the user before it ran; nothing was done."
_CUT_SHORT = (
    "Your reply reached the output limit, so this call may be incomplete and was not run. "
    "Work in smaller pieces: create a long file with its first part, then add to it with edit_file."
)
_HELD_KEY = "This call holds a model key, so nothing was done. Refer to the key by its variable."
_TOLD_OF_ADDED = "undo.told_of_added_folders"
_MAX_DETAIL = 200_000
_MAX_NESTED_SHOWN = 4_000
_NESTED_READS = 16
_AT_ONCE = ("read", "concurrent")


@dataclass
class _Pending:
    call: ToolCall
    ctx: SessionContext
    nested: bool = False
    decision: Decision = field(default_factory=Decision)
    target: str = ""
    given: Json = field(default_factory=Json)
    tool: Tool[Any] | None = None
    args: Any = None
    action: Action | None = None
    problem: str = ""
    ignored: str = ""
    """A remark on the arguments that the tool does not have."""
    held_key: bool = False
    """A model key in its arguments was masked, so they must not be written anywhere."""
    announced: bool = False
    began: float | None = None
    so_far: SoFar = field(default_factory=SoFar)
    result: ToolMessage | None = None
    was_declined: bool = False
    """The user said no to its changes."""
    place: Place = field(default_factory=Place)

    @property
    def kind(self) -> str:
        if isinstance(self.tool, FileTool) and not self.problem:
            return "edit"
        if self.tool and self.tool.concurrent:
            return "concurrent"
        return "read" if self.problem or (self.tool and self.tool.read_only) else "other"


class ToolRunner:
    """Takes tool calls through the gate, runs them, and stores their results."""

    def __init__(
        self,
        ctx: SessionContext,
        touched: Callable[[Path], Awaitable[None]],
        process: Callable[[SessionContext, ToolUse, Result], Awaitable[Result]],
        is_filtered: Callable[[], bool] = lambda: False,
        ended: Callable[[SessionContext, CallOutcome], None] = lambda _ctx, _outcome: None,
    ) -> None:
        self.refused: list[str] = []
        """What was refused during this turn, for its summary."""
        self._ctx, self._touched, self._process = ctx, touched, process
        self._is_filtered, self._ended = is_filtered, ended
        self._ongoing: list[Watch] = []
        self._nested_reads, self._nested_change = asyncio.Semaphore(_NESTED_READS), asyncio.Lock()

    async def run(
        self, calls: Sequence[ToolCall], tools: Mapping[str, Tool[Any]], *, truncated: bool = False
    ) -> list[ToolMessage]:
        """Neighbouring reads run in parallel, neighbouring edits are reviewed together."""
        step = [self._prepare(_Pending(call, self._ctx), tools, truncated) for call in calls]
        await self._run_step(step)
        return [pending.result for pending in step if pending.result]

    async def run_nested(
        self, call: ToolCall, tools: Mapping[str, Tool[Any]], ctx: SessionContext
    ) -> ToolMessage:
        """A script's call. Its result is whole and not stored; all but reads take turns."""
        pending = self._prepare(_Pending(call, ctx, nested=True), tools, False)
        async with self._nested_reads if pending.kind in _AT_ONCE else self._nested_change:
            await self._run_step([pending])
        assert pending.result
        return pending.result

    async def report_part(self, ctx: SessionContext, use: ToolUse, result: Result) -> Result:
        if not (use.writes and use.writes.exists()):
            return result
        result = await self._process(ctx, use, result)
        await self._touched(use.writes)
        return result

    async def _run_step(self, step: list[_Pending]) -> None:
        try:
            await self._ctx.jobs.sync()
            for kind, group in groupby(step, lambda pending: pending.kind):
                batch = list(group)
                for part in ([each] for each in batch) if kind == "other" else [batch]:
                    declined = next((each for each in step if each.was_declined), None)
                    if declined and kind != "read":
                        self._hold(part, declined)
                    elif kind == "edit":
                        files = _by_file(part)
                        _line_up([edits[0] for edits in files.values()])
                        await together(self._change(*each) for each in files.items())
                    else:
                        _line_up(part)
                        await together(map(self._run_one, part))
                    await self._show_jobs(part)
        except asyncio.CancelledError:
            for pending in step:
                if pending.result is None:
                    self._conclude(pending, self._interrupted(pending))
            raise

    def _hold(self, later: list[_Pending], declined: _Pending) -> None:
        """They were written for a change that did not happen, so the model must think again."""
        told = (
            f"Not run, because the user refused the changes of {declined.call.name} "
            f"{declined.target} before it. Call it again if it still makes sense."
        )
        for pending in later:
            self._conclude(pending, Result(told, "refused", summary=HELD, remarks=told))

    async def _show_jobs(self, done: list[_Pending]) -> None:
        results = (pending.result for pending in done if pending.result)
        await self._ctx.jobs.sync([file.path for result in results for file in result.changed])

    def _interrupted(self, pending: _Pending) -> Result:
        if pending.began is None:
            return Result(_NOT_RUN, "interrupted", remarks=_NOT_RUN)
        if self._is_filtered():  # there is no time left for the plugins that would censor it
            pending.so_far.output = ""
        return interrupted(pending.so_far)

    async def end_turn(self) -> None:
        """Add to the checkpoint what background jobs have changed since their calls returned."""
        watches, self._ongoing = self._ongoing, []
        for watch in watches:
            await self._collect(watch, SoFar())

    def _prepare(
        self, pending: _Pending, tools: Mapping[str, Tool[Any]], truncated: bool
    ) -> _Pending:
        stand_ins = (tool.stands_for(pending.call.name) for tool in tools.values())
        pending.tool = tools.get(pending.call.name) or next(filter(None, stand_ins), None)
        # A file gets what the model wrote; no process or server gets a model key.
        writes_text = pending.tool and pending.tool.writes_text
        withheld = () if writes_text else self._ctx.services.keys.values()
        arguments = without_keys(pending.call.arguments, withheld)
        pending.held_key = arguments != pending.call.arguments
        call = pending.call = replace(pending.call, arguments=valid_unicode(arguments))
        try:
            if truncated:
                raise ToolError(_CUT_SHORT)
            pending.given = pending.decision.arguments = json_object(call.arguments)
            pending.target = target_of(pending.given)
            if pending.tool is None:
                guess = did_you_mean(call.name, tools)
                raise ToolError(
                    f"There is no tool {call.name}.{guess} You have: {', '.join(tools)}."
                )
            pending.tool, pending.args = pending.tool.resolve(pending.tool.parse(pending.given))
            inner = pending.args
            if pending.tool.name != call.name and isinstance(inner, dict):
                # Policies and hooks must see what the real tool gets, not its envelope.
                pending.given = pending.decision.arguments = cast(Json, inner)
            if not self._ctx.may_use(pending.tool.name):
                raise ToolError(f"{pending.tool.name} is not among this agent's tools.")
            pending.target = pending.tool.target(pending.args) or pending.target
            pending.ignored = _ignored(pending.tool, pending.given, pending.args)
            if pending.ignored and pending.nested:  # a script would take the remark for data
                raise ToolError(f"{pending.ignored}; nothing was run.")
            if pending.held_key and pending.tool.writes_text:
                raise ToolError(_HELD_KEY)
            pending.action = pending.tool.action(pending.args, self._ctx)
        except ToolError as error:
            pending.problem = str(error)
        return pending

    async def _run_one(self, pending: _Pending) -> None:
        self._announce(pending)
        try:
            if pending.problem:
                raise ToolError(pending.problem)
            outcome = await self._cleared_and_run(pending)
        except SessionError:
            raise
        except Exception as error:
            outcome = error
        try:
            outcome = await self._processed(pending, outcome)
        except asyncio.CancelledError:
            if self._is_filtered():
                outcome = withheld(as_result(outcome), "it was interrupted as plugins read it")
            raise
        finally:
            self._conclude(pending, outcome)
        await self._after(pending)

    async def _processed(
        self, pending: _Pending, outcome: Result | Exception
    ) -> Result | Exception:
        if isinstance(outcome, Unrecordable):
            self.refused.append(f"{pending.call.name} {pending.target}: undo could not record it")
            self._ctx.root.notify(str(outcome), "warning")
        if isinstance(outcome, Refused | Unrecordable) or not (pending.tool and pending.action):
            return outcome
        use = ToolUse.of(pending.tool.name, pending.given, pending.action)
        return await self._process(pending.ctx, use, as_result(outcome))

    async def _cleared_and_run(self, pending: _Pending) -> Result:
        tool, action, ctx = pending.tool, pending.action, pending.ctx
        assert tool and action
        if isinstance(action, RunCommand):
            action = pending.action = await placed(ctx, action)
        decision = pending.decision
        verdict = await ctx.gate.check(action, tool.name, decision, routine=tool.routine)
        if verdict.may_write and not tool.concurrent:
            if pending.held_key and not tool.routine:
                raise ToolError(_HELD_KEY)
            refuse_markers(ctx, "", json.dumps(pending.given, ensure_ascii=False))
        preface = ""
        if verdict.decision == "ask":
            question = replace(_question(pending, ctx), asker=ctx.asker)
            await pending.place.reach_front()
            answer = await ctx.gate.ask(verdict, question, decision)
            if isinstance(action, RunCommand) and answer.edited not in (None, action.command):
                refuse_markers(ctx, action.command, answer.edited or "")
                decision.change = f"changed the command from: {action.command}"
                action = pending.action = replace(action, command=answer.edited or "", by_user=True)
                pending.target = one_line(action.command)
                preface = f"The user changed the command; this ran instead: {action.command}\n"
            if advice := answer.advice.strip():
                preface += f"The user says: {advice}\n"
            # The level, the rules or the command itself may have changed meanwhile.
            verdict = await ctx.gate.check(action, tool.name, decision, routine=tool.routine)
        ctx.services.anchor.check()
        await ctx.secrets.before(pending.call.id, action, decision, verdict.may_write)
        watch = facts = None
        is_contained = isinstance(action, RunCommand) and action.where == "sandbox"
        if verdict.may_write and not (
            tool.read_only or is_contained or isinstance(action, WritePath)
        ):
            command = action.command if isinstance(action, RunCommand) else tool.name
            if isinstance(action, RunCommand):
                places = ctx.workspace, ctx.settings.home
                facts = await asyncio.to_thread(command_facts, command, *places)
            watch = await ctx.journal.watch(ctx.services.keys.redact(command), facts)
            if ctx.settings.add_dirs and not ctx.history.get(_TOLD_OF_ADDED):
                ctx.history.set(_TOLD_OF_ADDED, True)
                folders = ", ".join(map(str, ctx.settings.add_dirs))
                ctx.notify(f"Undo does not cover what commands change in {folders}.", "warning")
        pending.place.leave()
        pending.began = time.monotonic()
        so_far = pending.so_far
        call = Call(
            pending.call.id,
            ctx,
            action,
            verdict.may_write,
            pending.nested,
            self,
            decision,
            so_far,
            verdict.terms,
        )
        try:
            with noting_quiet(facts.quiet) if facts else nullcontext():
                result = await tool.run(pending.args, call)
        finally:
            if watch:
                await finish(self._collect(watch, so_far))
        if not isinstance(action, RunCommand):  # which looks for itself, before it is cut
            await ctx.secrets.after(verdict.may_write)
        if watch and result.ongoing:
            self._ongoing.append(watch)
        result = replace(
            result, text=preface + result.text, changed=result.changed or so_far.changed
        )
        if facts and so_far.changed:
            result = _naming_changes(result)
        if not (result.wants_writes and isinstance(action, RunCommand)):
            return result
        pending.action = replace(action, where="writing")
        try:
            return await self._cleared_and_run(pending)
        except Refused as refusal:
            told = f"[It was not run again with writes: {refusal.why}. {refusal.guidance}]"
            return replace(result, text=f"{result.text}\n{told}", status="refused", refusal=refusal)

    async def _collect(self, watch: Watch, so_far: SoFar) -> None:
        try:
            detected = await watch.collect()
        except ToolError as error:
            missed = "What this command did is not recorded for undo yet"
            return self._ctx.notify(f"{missed}. {error}", "warning")
        so_far.changed = detected.files
        if uncovered := detected.uncovered:
            more = f" and {counted(len(uncovered) - 5, 'other')}" if len(uncovered) > 5 else ""
            self._ctx.notify(f"Undo does not cover {', '.join(uncovered[:5])}{more}.", "warning")
        return None

    async def _change(self, path: Path, batch: list[_Pending]) -> None:
        for pending in batch:
            self._announce(pending)
        proposals = [
            Proposal(p.call.id, cast(FileTool[Any], p.tool), p.args, p.decision) for p in batch
        ]
        change = FileChange(batch[0].ctx, path, proposals, batch[0].place)
        failure: Exception | None = None
        try:
            await change.prepare()
            await change.run()
            # Calls that were reviewed together made one change, which the first of them reports.
            done = [each for each in proposals if isinstance(change.outcomes[each], Result)]
            for pending, each in zip(batch, proposals, strict=True):
                if each not in done[1:]:
                    change.outcomes[each] = await self._processed(pending, change.outcomes[each])
        except SessionError:
            raise
        except Exception as error:
            failure = error
        finally:
            for pending, each in zip(batch, proposals, strict=True):
                if outcome := change.outcomes.get(each, failure):
                    self._conclude(pending, outcome)
            batch[0].place.leave()
        await self._after(batch[0])

    async def _after(self, pending: _Pending) -> None:
        done = pending.result and pending.result.status == "ok"
        if pending.nested and isinstance(pending.action, ReadPath):
            return  # a sweep over the tree must not pull every folder's instructions in
        if done and isinstance(pending.action, ReadPath | WritePath):
            await self._touched(Path(os.path.realpath(pending.action.path)))

    def _announce(self, pending: _Pending) -> None:
        if not pending.announced:
            pending.announced, call = True, pending.call
            self._ctx.emit(ToolStarted(call.id, call.name, pending.target, call.arguments))

    def _conclude(self, pending: _Pending, outcome: Result | Exception) -> None:
        self._announce(pending)
        ctx, call = self._ctx, pending.call
        result = as_result(outcome)
        pending.place.leave()
        cause = outcome if pending.kind == "edit" else result.refusal
        pending.was_declined = isinstance(cause, RefusedByUser)
        if refusal := outcome if isinstance(outcome, Refused) else result.refusal:
            self.refused.append(f"{call.name} {pending.target}: {refusal.why}")
        limit = ctx.settings.limits.result_chars
        seconds = 0 if pending.began is None else round(time.monotonic() - pending.began, 4)
        whole, revealed = result.whole or pending.nested, ctx.secrets.revealed(call.id)
        text = result.text if whole else ctx.outputs.clip(result.text, limit, revealed)
        if pending.ignored and pending.action and result.status in ("ok", "error"):
            text = f"{text}\n[{pending.ignored}, so that was ignored.]".lstrip("\n")
        message = ToolMessage(
            call.id,
            call.name,
            text if pending.nested else text or "(no output)",
            result.status,
            pending.target,
            result.summary,
            result.detail[:_MAX_DETAIL],
            seconds,
            result.attachments,
            result.shows,
            result.exit_code,
            result.remarks,
            result.changed[:MOST_CHANGED],
            len(result.changed[MOST_CHANGED:]),
        )
        if pending.nested:
            pending.result = message = _without_keys(message, ctx)
            ctx.history.record("nested_call", name=call.name, status=result.status)
            message = replace(message, text=middle_cut(message.text, _MAX_NESTED_SHOWN))
        else:
            pending.result = message = ctx.history.add_result(message)
        audit(pending.ctx, message, pending.action, pending.decision)
        log.info("tool %s %s %.3fs %s", call.name, result.status, seconds, message.target)
        ctx.emit(finished(message))
        self._ended(ctx, call_outcome(message, outcome))


def _naming_changes(result: Result) -> Result:
    remark = f"\n[Changed: {listed([each.named for each in result.changed])}.]"
    detail = result.detail and result.detail + remark
    return replace(
        result, text=result.text + remark, remarks=result.remarks + remark, detail=detail
    )


def _without_keys(result: ToolMessage, ctx: SessionContext) -> ToolMessage:
    texts = (result.text, result.target, result.detail)
    text, target, detail = (valid_unicode(ctx.services.keys.redact(each)) for each in texts)
    return replace(result, text=text, target=target, detail=detail)


def _ignored(tool: Tool[Any], given: Json, args: Any) -> str:
    if not (names := one_line(", ".join(dict.fromkeys(tool.ignored(given, args))))):
        return ""
    known = ", ".join(tool.parameters().get("properties", ())) or "none"
    return f"{tool.name} has no argument {names} (it takes {known})"


def _line_up(batch: list[_Pending]) -> None:
    for earlier, later in pairwise(batch):
        later.place.ahead = earlier.place


def _by_file(batch: list[_Pending]) -> dict[Path, list[_Pending]]:
    files: dict[Path, list[_Pending]] = {}
    for pending in batch:
        assert isinstance(pending.action, WritePath)
        files.setdefault(Path(os.path.realpath(pending.action.path)), []).append(pending)
    return files


def _question(pending: _Pending, ctx: SessionContext) -> Approval:
    action, call = pending.action, pending.call
    if isinstance(action, RunCommand):
        titles = {"outside": "Run outside the sandbox", "writing": "Run it with writes allowed"}
        title = titles.get(action.where, "Run a command")
        title = f"Type into {one_line(action.typed_into, 60)}" if action.typed_into else title
        return Approval("", "command", title, text=action.command, call_id=call.id)
    title = f"Use {action.name if isinstance(action, UseTool) else call.name}"
    if isinstance(action, ReachHost):
        title = f"Reach {action.host}" if action.port else "Search the web"
    if isinstance(action, ReadPath | WritePath):
        verb = "Read" if isinstance(action, ReadPath) else "Write"
        title = f"{verb} {ctx.shown(Path(os.path.realpath(action.path)))}"
    text = (
        f"{(pending.tool or call).name} {json.dumps(pending.given, indent=2, ensure_ascii=False)}"
    )
    return Approval("", "confirm", title, text=text, call_id=call.id)
