"""`run_shell`."""

import asyncio
import os
import shlex
import signal
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, cast

from pydantic import Field

from ..gate.actions import Action, RunCommand
from ..protocol.messages import Json, ToolStatus
from ..state.context import SessionContext
from ..state.jobs import LOOK_SECONDS, Job
from ..system.git import without_hooks
from ..system.uncancellable import finish
from . import prompts
from .live_output import LiveOutput
from .passes import without_passes
from .patching import IN_SHELL, ApplyPatch, PatchArguments
from .tool import Arguments, Call, Result, Tool, TypedTool

if TYPE_CHECKING:
    from .sandboxed import SandboxedCall

# Long enough to catch a command that fails at once, so the model need not come back to look.
_FIRST_LOOK = 0.3
_FLOOD_BYTES = 100_000
_PATIENCE = 3
"""Seconds until a program that only seems to ask is taken to."""


class ShellArguments(Arguments):
    """The arguments of `run_shell`."""

    spellings: ClassVar = {"cmd": "command", "run_in_background": "background", "tty": "terminal"}
    command: str = Field(min_length=1)
    timeout: float | None = Field(default=None, gt=0, description="Seconds; default 120")
    background: bool = False
    terminal: bool = False
    sandbox: bool = Field(default=True, description="false only if a result says so")

    @classmethod
    def repair(cls, data: Json) -> Json:
        """Codex's models give a list of words, and a `workdir` that must not be passed over."""
        if isinstance(words := data.get("command"), list):
            data["command"] = _command_line([*map(str, cast(list[Any], words))])
        folder = str(data.pop("workdir", "") or data.pop("cwd", "") or ".")
        if folder != "." and isinstance(command := data.get("command"), str):
            data["command"] = f"cd {shlex.quote(folder)} || exit; {command}"
        return data


def _command_line(words: list[str]) -> str:
    match words:
        case ["bash" | "sh", "-c" | "-lc", script]:
            return script
        case ["apply_patch" | "applypatch", text]:
            return f"apply_patch <<'END_OF_PATCH'\n{text.strip()}\nEND_OF_PATCH"
        case _:
            return shlex.join(words)


class RunShell(TypedTool[ShellArguments]):
    """Runs a shell command, in the foreground or as a job."""

    name = "run_shell"
    description = (
        "Run bash in the workspace root; no state carries over. Use background for servers, "
        "terminal for REPLs and prompts."
    )
    arguments = ShellArguments

    def __init__(self, shell: str | None = None) -> None:
        """`shell`: the user's own, for a command that they typed."""
        self._shell = shell

    def resolve(self, args: ShellArguments) -> tuple[Tool[Any], Any]:
        if self._shell is None and IN_SHELL.fullmatch(args.command):
            return ApplyPatch(), PatchArguments(input=args.command)
        return self, args

    def action(self, args: ShellArguments, ctx: SessionContext) -> Action:
        return RunCommand(args.command, where="sandbox" if args.sandbox else "outside")

    async def run(self, args: ShellArguments, call: Call) -> Result:
        assert isinstance(call.action, RunCommand)
        if call.action.where not in ("sandbox", "writing"):
            return await self._run(args, call, call.action.command, None)
        from .sandboxed import SandboxedCall

        sandboxed = await SandboxedCall.open(call, call.action)
        try:
            return await self._run(args, call, call.action.command, sandboxed)
        except asyncio.CancelledError:
            sandboxed.note_interruption()
            raise
        finally:
            await finish(sandboxed.close())

    async def _run(
        self, args: ShellArguments, call: Call, command: str, sandboxed: "SandboxedCall | None"
    ) -> Result:
        assert isinstance(call.action, RunCommand)
        ctx = call.ctx
        # The rest of the limit is for the lines that are added to the output.
        limit = ctx.settings.limits.result_chars - 400
        timeout = args.timeout or ctx.settings.shell.timeout
        job = await ctx.jobs.start(
            command,
            ctx.workspace,
            limit,
            {} if call.may_write else without_hooks(os.environ),
            shell=self._shell,
            revealed=ctx.secrets.revealed(call.id),
            git=ctx.secrets.git_output(call.id, command),
            contain=sandboxed.start if sandboxed else None,
            terminal=args.terminal,
        )
        job.where = call.action.where
        live = LiveOutput(call, writes_files=_writes_files(call, sandboxed))
        job.on_output = live.show
        try:
            try:
                async with asyncio.timeout(_FIRST_LOOK if args.background else timeout) as clock:
                    if sandboxed and not args.background:
                        sandboxed.network.clock = clock
                    asks = await _asks_before_exit(job)
            except TimeoutError:
                if args.background or job.terminal:
                    return await _kept(
                        job, call, "Started" if args.background else "It runs on", sandboxed
                    )
                ending = f"Timed out after {timeout:g} s and was stopped."
                ending += "" if job.began else f" {self._shell} was still in its start-up files."
                return await _stopped(job, call, ending, "timed out", sandboxed)
            if asks and job.terminal:
                return await _kept(job, call, "It waits for input", sandboxed)
            if asks and job.bytes > _FLOOD_BYTES and prompts.keeps_asking(job.capture.text()):
                ending = "It keeps asking for input, but has no terminal, so it was stopped."
                return await _stopped(job, call, ending, "wants input", sandboxed)
            if asks:
                start = f"It seems to wait for input, but has no terminal. {prompts.USE_A_TERMINAL}"
                return await _kept(job, call, f"{start} For now it runs on", sandboxed)
            survivors = await job.shell_exit()
            code = job.process.returncode or 0
            if not job.began:
                await job.stop()
                why = f"The start-up files of {self._shell} end or replace it"
                ctx.notify(f"{why}, so the command runs in plain bash.", "warning")
                return await RunShell().run(args, call)
            if survivors:
                start = f"Exit code {code}. What it left running is listed"
                return await _kept(job, call, start, sandboxed)
            job.release()
            await _learn_secrets(job, call, sandboxed)
            live.flush()
            ending = f"Exit code {code}"
            if code < 0:
                ending += f", ended by a signal: {signal.strsignal(-code)}"
            result = _result(
                job, call, ending, "error" if code else "ok", f"exit {code}" * bool(code)
            )
            result = replace(result, exit_code=code)
            result = (
                result if call.nested or job.terminal else await _folded(result, job, ctx, limit)
            )
            return (
                await sandboxed.settle(job, result, has_finished=code >= 0) if sandboxed else result
            )
        except asyncio.CancelledError:
            await finish(_stop_and_keep(job, call, sandboxed))
            raise
        finally:
            live.stop()
            ctx.jobs.refresh()


async def _asks_before_exit(job: Job) -> bool:
    """Wait for the shell's end, or until the program wants an answer."""
    exited, size, times = asyncio.ensure_future(job.process.wait()), 0, 0
    try:
        while not (await asyncio.wait([exited], timeout=LOOK_SECONDS if job.terminal else 1))[0]:
            if job.terminal:
                # One that redraws all the time, such as `top`, is never quiet.
                times = times + 1 if job.terminal.is_full_screen else 0
                if await job.waits_for_keys() or times * LOOK_SECONDS >= _PATIENCE:
                    return not exited.done()
            else:
                output, was_quiet, size = job.capture.text(), job.bytes == size, job.bytes
                asks = was_quiet and prompts.ends_in_question(output)
                times = times + 1 if asks or prompts.keeps_asking(output) else 0
                if times >= _PATIENCE:
                    return True
        return False
    finally:
        exited.cancel()


async def _stopped(
    job: Job, call: Call, ending: str, summary: str, sandboxed: "SandboxedCall | None"
) -> Result:
    await job.stop()
    await _learn_secrets(job, call, sandboxed)
    result = _result(job, call, ending, "error", summary)
    return await sandboxed.settle(job, result, has_finished=False) if sandboxed else result


def unread_output(job: Job, call: Call, typed: str = "") -> str:
    """What a command has printed or drawn since the model last saw it."""
    text, ctx = job.unread(), call.ctx
    if job.terminal is None:
        return text
    text = ctx.secrets.git_output(call.id, f"{job.command}\n{typed}").feed(text, final=True)
    revealed = ctx.secrets.revealed(call.id)
    room = ctx.settings.limits.result_chars - 400
    return ctx.outputs.clip(ctx.services.keys.redact(text, revealed), room, revealed)


def _writes_files(call: Call, sandboxed: "SandboxedCall | None") -> bool:
    return call.may_write and not (sandboxed and sandboxed.is_rehearsal)


async def _stop_and_keep(job: Job, call: Call, sandboxed: "SandboxedCall | None") -> None:
    await job.stop()
    if job.capture.text():
        if not job.number:
            await _learn_secrets(job, call, sandboxed)
        call.so_far.output = job.capture.text().rstrip()


async def _learn_secrets(job: Job, call: Call, sandboxed: "SandboxedCall | None") -> None:
    if sandboxed:
        await sandboxed.collect()
    await call.ctx.secrets.after(_writes_files(call, sandboxed))
    if job.capture.path:
        await asyncio.to_thread(job.capture.mask_again)


async def _folded(result: Result, job: Job, ctx: SessionContext, limit: int) -> Result:
    """The screen keeps every line. So does a command that reads what was stored."""
    if not ctx.settings.context.fold_passes or str(ctx.outputs.folder) in job.command:
        return result
    if (text := without_passes(result.text)) == result.text:
        return result
    output, ending = text.removesuffix(result.remarks).removesuffix("\n"), result.remarks
    # Folded before it is cut, so that a failure among thousands of passes is still seen.
    if whole := await asyncio.to_thread(job.capture.whole):
        output = ctx.outputs.clip((await asyncio.to_thread(without_passes, whole)).rstrip(), limit)
    job.capture.spill()
    job.capture.close()
    if job.capture.path is None:
        return result
    text = f"{output}\n[Every line is in {job.capture.path}]\n{ending}"
    return replace(result, text=text, detail=result.text)


async def _kept(job: Job, call: Call, start: str, sandboxed: "SandboxedCall | None") -> Result:
    await call.ctx.secrets.after(_writes_files(call, sandboxed))
    call.ctx.jobs.keep(job)
    group = f" (process group {job.process.pid})" if job.process.pid else ""
    ending = (
        f"{start} as background job {job.number}{group}. Its output goes to {job.capture.path}."
    )
    if job.terminal:
        ending = f"{start}, as job {job.number}. Use `job` to type, wait or stop."
    status = "error" if job.process.returncode else "ok"
    summary = f"job {job.number}{', /terminal' if job.terminal else ''}"
    result = replace(_result(job, call, ending, status, summary), ongoing=True)
    return await sandboxed.keep(job, result) if sandboxed else result


def _result(job: Job, call: Call, ending: str, status: ToolStatus, summary: str) -> Result:
    printed, output = job.capture.text(), unread_output(job, call)
    remark = f"[{ending}]" if output else f"[No output. {ending}]"
    is_over, code = not (job.terminal or job.running), job.process.returncode
    if is_over and prompts.wanted_input(job.command, printed, failed=status == "error"):
        remark += f"\n[It wanted input, and had no terminal. {prompts.USE_A_TERMINAL}]"
    elif is_over and code == 1 and prompts.runs_a_script_that_asks(job.command, call.ctx.workspace):
        remark += f"\n[Its script can ask for input, but had no terminal. {prompts.USE_A_TERMINAL}]"
    return Result(f"{output}\n{remark}" if output else remark, status, summary, remarks=remark)
