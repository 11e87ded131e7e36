"""The `job` tool: types into a job, waits for it, reads it or stops it."""

import asyncio
import time
from typing import ClassVar

from pydantic import Field

from ...checkpoints.journal import ORIGIN
from ...gate.actions import Action, RunCommand, UseTool
from ...protocol.errors import ToolError
from ...protocol.messages import Json
from ...protocol.text import one_line, visible
from ...state.context import SessionContext
from ...state.jobs import LOOK_SECONDS, Job
from ...tools.shell import unread_output
from ...tools.tool import Arguments, Call, Result, TypedTool

_AFTER_INPUT, _LONGEST_WAIT = 30, 600
_PAUSE = 2
"""New output ends a wait once it has paused this long."""


class JobArguments(Arguments):
    """The arguments of `job`."""

    spellings: ClassVar = {"job": "id", "job_id": "id", "text": "input", "timeout": "wait"}
    id: int | None = None
    input: str = Field(default="", description="Keys; \\u0003 is ctrl+c")
    wait: float | None = None
    until: str = Field(default="", description="Text, or 'end'")
    stop: bool = False

    @classmethod
    def repair(cls, data: Json) -> Json:
        return {**data, "wait": _AFTER_INPUT * 4} if data.get("wait") is True else data


class JobTool(TypedTool[JobArguments]):
    """It is always offered, since a tool that came later would break the prompt cache."""

    name = "job"
    description = "Type into, wait for (seconds) or stop a job of run_shell."
    arguments = JobArguments

    def target(self, args: JobArguments) -> str:
        does = visible(args.input.rstrip("\n")) or ("stop" if args.stop else "")
        return one_line(f"#{args.id} {does}" if args.id else "list")

    def action(self, args: JobArguments, ctx: SessionContext) -> Action:
        if args.id is None and (args.input or args.stop):
            raise ToolError(f"Give the job's id.\n{ctx.jobs.describe()}")
        if args.id is None or not args.input:
            return UseTool(self.name, read_only=True)  # it only ends what this session began
        job = ctx.jobs.find(args.id)
        if job.terminal is None:
            raise ToolError(f"Job {job.number} has no terminal. Start it with terminal: true.")
        if not job.running:
            raise ToolError(f"Job {job.number} is over ({job.state}), so nothing was typed.")
        return RunCommand(args.input, where=job.where, typed_into=job.command)

    async def run(self, args: JobArguments, call: Call) -> Result:
        if args.id is None:
            return Result(call.ctx.jobs.describe())
        job, typed = call.ctx.jobs.find(args.id), ""
        seconds = args.wait or (_AFTER_INPUT if args.input or args.until else 0)
        job.is_attended, stale = True, 0
        try:
            if isinstance(call.action, RunCommand) and job.terminal:
                typed, job.origin = call.action.command, ORIGIN.get()
                job.danger = job.danger or call.terms.danger
                # Neither the echo nor the prompt that was there is what `until` waits for.
                stale = f"{job.capture.text(job.read_to)}\n{typed}".count(args.until)
                await job.terminal.type(typed)
            if typed or not args.stop:
                await _wait(job, min(seconds, _LONGEST_WAIT), args.until, stale, bool(typed))
            if args.stop:
                job.was_idle = await job.waits_for_keys()
                await job.stop()
            if not job.running:
                await job.settled.wait()
        finally:
            job.is_attended = False
        await call.ctx.secrets.after(may_write=not job.sync)
        state = "waiting for input" if await job.waits_for_keys() else job.state
        remark = f"[Job {job.number}: {state}]"
        output = unread_output(job, call, typed) or "(no new output)"
        text, code = f"{output}\n{remark}", job.exit_code
        return Result(text, summary=state, ongoing=job.running, exit_code=code, remarks=remark)


async def _wait(job: Job, seconds: float, until: str, stale: int, has_typed: bool) -> None:
    deadline, size, since = time.monotonic() + seconds, job.read_bytes, 0.0
    while job.running and (now := time.monotonic()) < deadline:
        if size != job.bytes:
            size, since = job.bytes, now
        if until and until != "end":
            if job.capture.text(job.read_to).count(until) > stale:
                return
        elif not until and since and not job.terminal and now - since >= _PAUSE:
            return
        # Who waits on a screen that only looks like a prompt has seen it, and knows better.
        if job.terminal and await job.terminal.waits_for_keys(may_guess=has_typed or since > 0):
            return
        await asyncio.wait([job.ending], timeout=LOOK_SECONDS)
