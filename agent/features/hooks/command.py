"""Runs one hook."""

import asyncio
import json
import shlex
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, cast

from ...formats.reader import decode
from ...protocol.errors import ToolError
from ...protocol.messages import Json
from ...protocol.text import one_line, plain, valid_unicode
from ...settings.sections import ShellHook
from ...state.context import SessionContext
from ...store.diagnostics import log

OUTPUT_CHARS = 4_000
_STDOUT_BYTES = 1_000_000
# The shell's own statuses for a command that it cannot run.
_NOT_STARTED = (126, 127)


@dataclass(frozen=True)
class HookFailure:
    """How a hook failed, and what it printed."""

    hook: ShellHook
    how: str
    output: str = ""
    deliberate: bool = False
    """The hook ran and chose its exit status."""

    def __str__(self) -> str:
        said = f":\n{self.output}" if self.output else "."
        return f"{self.brief}{said}"

    @property
    def brief(self) -> str:
        return f"`{one_line(self.hook.run, 80)}` {self.how}"


@dataclass(frozen=True)
class Finished:
    """A hook's process, once it has ended."""

    failure: HookFailure | None
    status: int | None = None
    """None if it did not end by itself."""
    output: str = ""
    stdout: str = ""
    """If it was kept apart from `output`."""


@dataclass(frozen=True)
class HookResult:
    """What a hook's run means, whichever agent it was written for."""

    failure: HookFailure | None = None
    output: str = ""
    """What it has to tell the model."""
    question: str = ""
    """Why the user should be asked."""
    stop: str = ""
    """Why the turn should end."""
    wanted: Json | None = None
    """The arguments that the call should have."""


async def execute(
    ctx: SessionContext, hook: ShellHook, given: Json, env: Mapping[str, str]
) -> Finished:
    """`given` goes to its stdin. A hook for Claude Code has its stdout kept apart."""
    try:
        # A file, unlike a pipe, holds nobody up when the hook never reads it.
        with tempfile.TemporaryFile() as stdin, tempfile.NamedTemporaryFile() as stdout:
            # Scripts for Claude Code often search its compact JSON as text.
            separators = (",", ":") if hook.claude else None
            masked = cleaned(given, ctx.services.keys.redact)
            line = json.dumps(masked, ensure_ascii=False, separators=separators)
            stdin.write(f"{line}\n".encode())
            stdin.seek(0)
            command = f"exec >{shlex.quote(stdout.name)}; {hook.run}" if hook.claude else hook.run
            folder = hook.folder(ctx.workspace)
            job = await ctx.jobs.start(command, folder, OUTPUT_CHARS, dict(env), stdin)
            in_time = False
            try:
                async with asyncio.timeout(hook.timeout):
                    await job.process.wait()
                await job.shell_exit()
                in_time = True
            except TimeoutError:
                pass
            finally:
                if not in_time:
                    await job.stop()
                job.release()
                ctx.jobs.refresh()
            printed = decode(stdout.read(_STDOUT_BYTES))
    except (ToolError, OSError) as error:
        return Finished(HookFailure(hook, "could not start", str(error)))
    status, output = job.process.returncode, plain(job.capture.text()).strip()
    log.info("hook status=%s %s", status, one_line(hook.run))
    if not in_time:
        return Finished(HookFailure(hook, f"timed out after {hook.timeout:g} s", output))
    failure = HookFailure(hook, f"exited with status {status}", output, True) if status else None
    if status in _NOT_STARTED:
        failure = HookFailure(hook, "could not start", output)
    return Finished(failure, status, output, printed)


def cleaned(value: Any, redact: Callable[[str], str]) -> Any:
    if isinstance(value, str):
        return valid_unicode(redact(value))
    if isinstance(value, dict):
        pairs = cast(Json, value).items()
        return {cleaned(key, redact): cleaned(each, redact) for key, each in pairs}
    if isinstance(value, list):
        return [cleaned(each, redact) for each in cast(list[Any], value)]
    return value
