"""Registers the feature `jobs`."""

from contextlib import suppress

from ...plugins.api import Plugin
from ...protocol.errors import SessionError, ToolError
from ...protocol.text import one_line
from ...state.context import SessionContext
from ...state.jobs import Job
from .tool import JobTool

_USAGE = "[N | stop N]"


async def activate(plugin: Plugin) -> None:
    plugin.add_tool(JobTool())
    plugin.add_command("jobs", "List background jobs; show or stop one", _jobs, _USAGE)
    plugin.on_session(_report_endings)


async def _jobs(ctx: SessionContext, rest: str) -> str:
    match rest.split():
        case []:
            return ctx.jobs.describe()
        case [number] if number.isdecimal():
            job = ctx.jobs.find(int(number))
            tail = job.capture.text().rstrip().split("\n")[-30:]
            return "\n".join([f"Job {job.number}, {job.state}: {job.command}", *tail])
        case ["stop" | "kill", number] if number.isdecimal():
            job = ctx.jobs.find(int(number))
            if job.running:
                job.was_idle = await job.waits_for_keys()
                await job.stop()
                ctx.history.note(f"The user stopped background job {job.number}.")
            return f"Job {job.number}: {job.state}."
        case _:
            raise ToolError(f"Usage: /jobs {_USAGE}")


async def _report_endings(ctx: SessionContext) -> None:
    def ended(job: Job) -> None:
        news = f"Background job {job.number} ended with {job.state}: {one_line(job.command, 80)}"
        ctx.notify(news)
        with suppress(SessionError):  # the next turn reports a log that cannot be written
            ctx.history.note(news)

    ctx.jobs.on_end = ended
