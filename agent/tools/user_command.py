"""A command that the user typed: a `!command`, or a goal's check."""

import asyncio
import secrets
import time
from dataclasses import asdict, replace

from ..context.history import AS_DATA
from ..context.replay import finished
from ..context.replayed import result_from
from ..gate.actions import Decision, RunCommand
from ..gate.gate import Refused
from ..protocol.errors import ToolError
from ..protocol.events import ToolStarted
from ..protocol.messages import ToolMessage
from ..state.context import SessionContext
from ..system.keys import REDACTED
from ..system.user_shell import expansions
from .outcome import as_result, audit, interrupted
from .placing import placed
from .shell import RunShell, ShellArguments
from .tool import Call, Result

_START_SECONDS, _ALIAS_CHARS = 30, 1_000_000


async def run_user_command(
    ctx: SessionContext,
    command: str,
    *,
    timeout: float | None = None,
    told: str = "The user ran",
    shell: str | None = None,
    sandboxed: bool = False,
) -> Result:
    """It is the user's own work, so undo leaves it alone, unless it lands from the sandbox."""
    tool, action = RunShell(shell), RunCommand(command, by_user=True)
    if sandboxed:
        action = await placed(ctx, replace(action, where="sandbox"))
    call = Call(f"user-{secrets.token_hex(4)}", ctx, action)
    await ctx.secrets.begin()
    shown = ctx.services.keys.redact(command)
    ctx.emit(ToolStarted(call.id, tool.name, shown, ""))
    result, began = None, time.monotonic()
    decision = Decision()
    try:
        verdict = await ctx.gate.check(action, tool.name, decision)
        call = replace(call, terms=verdict.terms)
        if REDACTED in command:  # as one recalled from the input history does
            raise ToolError(f"`{REDACTED}` only stands for a secret; nothing was run.")
        if shell and ctx.settings.rules.deny:
            for meant in expansions(command, await _aliases(ctx, shell)):
                await ctx.gate.check(RunCommand(meant, by_user=True), tool.name, decision)
        await ctx.secrets.before(call.id, action, decision, may_write=True)
        result = await tool.run(ShellArguments(command=command, timeout=timeout), call)
    except Refused as refusal:
        result = Result(f"Refused: {refusal.why}.", "refused")
    except Exception as error:
        result = as_result(error)
    finally:
        result = result or interrupted(call.so_far)
        seconds = round(time.monotonic() - began, 4)
        message = ToolMessage(
            call.id,
            tool.name,
            result.text,
            result.status,
            shown,
            result.summary,
            seconds=seconds,
            exit_code=result.exit_code,
            remarks=result.remarks,
        )
        stored = ctx.history.record("user_command", **asdict(message))
        audit(ctx, message, action, decision)
        if result.status != "refused":
            ctx.history.note(f"{told} `{command}`. Its output{AS_DATA}{result.text}")
        ctx.emit(finished(result_from(stored.data)))
    return result


async def _aliases(ctx: SessionContext, shell: str) -> str:
    job = await ctx.jobs.start("alias", ctx.workspace, _ALIAS_CHARS, {}, shell=shell)
    try:
        async with asyncio.timeout(_START_SECONDS):
            await job.shell_exit()
    except TimeoutError:
        raise ToolError(f"{shell} did not get past its start-up files.") from None
    finally:
        await job.stop()
        ctx.jobs.refresh()
    return job.capture.text()
