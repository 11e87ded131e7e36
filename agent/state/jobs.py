"""Shell commands as they run. One that outlives its call is a job, and ends with the session."""

import asyncio
import os
import secrets
import shutil
import subprocess
from collections.abc import Awaitable, Callable, Container, Sequence
from pathlib import Path
from typing import IO, TYPE_CHECKING

from ..checkpoints.journal import ORIGIN
from ..gate.actions import Where
from ..protocol.errors import ToolError
from ..system import processes
from ..system.keys import Keys
from ..system.user_shell import END_OF_ENVIRONMENT, launcher, variables
from .git_output import GitOutput
from .output import Capture, OutputStore

if TYPE_CHECKING:
    from ..system.pseudo_terminal import Terminal

_EDITORS = ("EDITOR", "VISUAL", "GIT_EDITOR", "GIT_SEQUENCE_EDITOR")
_ALWAYS = {
    **dict.fromkeys(("PAGER", "GIT_PAGER", "GH_PAGER", "MANPAGER", "SYSTEMD_PAGER"), "cat"),
    "GIT_OPTIONAL_LOCKS": "0",
    "GCM_INTERACTIVE": "never",
    "SSH_ASKPASS_REQUIRE": "never",
}
_IN_A_TERMINAL = {**_ALWAYS, **dict.fromkeys(_EDITORS, "vi"), "TERM": "xterm-256color"}
# Nobody can type an answer, so nothing may wait for one.
_UNATTENDED = {
    **_ALWAYS,
    **dict.fromkeys(_EDITORS, "false"),
    "GIT_TERMINAL_PROMPT": "0",
    "DEBIAN_FRONTEND": "noninteractive",
    "PIP_NO_INPUT": "1",
    "PYTHONUNBUFFERED": "1",
    "NO_COLOR": "1",
    "TERM": "dumb",
}
_READ_BYTES = 1 << 16
LIVE_CHARS = 8_000
LOOK_SECONDS = 0.05
"""How often a call that waits for a job looks at it."""

Contain = Callable[[list[str], dict[str, str], int], Awaitable[processes.Tree]]
"""Starts a program in a sandbox, given its arguments, its environment and its output."""


class Job:
    """One command, with stdout and stderr in one stream, in the order they were written."""

    process: processes.Tree

    def __init__(
        self, command: str, mark: str, capture: Capture, keys: Keys, on_read: Callable[[], object]
    ) -> None:
        self.command, self.capture = command, capture
        self.number = 0
        """Its number in `/jobs`; 0 while it is only a command in the foreground."""
        self.on_output: Callable[[str], None] | None = None
        self.sync: Callable[[Sequence[str]], Awaitable[None]] | None = None
        """For a job in a layer: shows it these changed files, and lands what it has written."""
        self.finish: Callable[[], Awaitable[None]] | None = None
        """Settles what it leaves in a sandbox, once it has ended."""
        self.terminal: Terminal | None = None
        self.where: Where = "machine"
        self.danger = ""
        """What the gate had against something that was typed into it."""
        self.bytes = self.read_bytes = self.read_to = 0
        """Of its output; how many of them the model has had; and the capture's bookmark there."""
        self.stopped = False
        self.was_idle = False
        """It was stopped as it waited for keys, so in the middle of nothing."""
        self.origin = ORIGIN.get()
        """The reply that its changes count for: the one that started it, or last typed into it."""
        self.is_attended = False
        """A call waits for it, and will tell of its end."""
        self.ending: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.settled = asyncio.Event()
        """Set once a job has ended, and its changes have landed or not."""
        self._mark, self._keys, self._on_read = mark, keys, on_read
        self._report: bytes | None = None
        """What the user's shell has written of its environment, until that is complete."""
        self._output_ended = asyncio.Event()

    async def start(
        self,
        folder: Path,
        env: dict[str, str],
        stdin: IO[bytes] | None,
        shell: str | None,
        contain: Contain | None,
        terminal: bool,
    ) -> None:
        """In bash, or in the user's own `shell`."""
        fixed = {**(_IN_A_TERMINAL if terminal else _UNATTENDED), processes.MARK: self._mark}
        if shell:
            words = launcher(shell, folder, self._keys.withheld_names(), fixed | env)
            env, self._report = self._keys.child_env() | {"TRANSOM_COMMAND": self.command}, b""
        else:
            words = [shutil.which("bash") or "/bin/sh", "-c", self.command]
            env = self._keys.child_env() | env | fixed
        if terminal:
            from ..system.pseudo_terminal import Terminal

            self.terminal = Terminal()
            self._pipe, write_end = self.terminal.master, self.terminal.slave
            env = {name: env[name] for name in env if name not in ("COLUMNS", "LINES")}
        else:
            self._pipe, write_end = os.pipe()
        try:
            if contain:
                self.process = await contain(words, env, write_end)
            else:
                given = stdin or subprocess.DEVNULL
                self.process = await processes.Group.start(words, env, folder, write_end, given)
        except BaseException:
            os.close(self._pipe)
            raise
        finally:
            os.close(write_end)
        os.set_blocking(self._pipe, False)
        asyncio.get_running_loop().add_reader(self._pipe, self._read)

    @property
    def running(self) -> bool:
        return not self.ending.done()

    @property
    def began(self) -> bool:
        """False when the user's shell never got from its start-up files to the command."""
        return self._report is None

    @property
    def state(self) -> str:
        if self.running:
            return "running"
        return "stopped" if self.stopped else f"exit code {self.process.returncode}"

    @property
    def exit_code(self) -> int | None:
        """Of one that ran to its end."""
        return None if self.running or self.stopped else self.process.returncode

    async def waits_for_keys(self) -> bool:
        return self.terminal is not None and await self.terminal.waits_for_keys()

    def unread(self) -> str:
        """The output that the model has not had yet. That of a terminal is not yet masked."""
        mask = self._keys.redact
        text = self.terminal.news(mask) if self.terminal else self.capture.text(self.read_to)
        self.read_bytes, self.read_to = self.bytes, self.capture.bookmark()
        return text.rstrip()

    async def shell_exit(self) -> bool:
        """Wait for the shell itself. True when it left processes behind."""
        await self.process.wait()
        for _ in range(16):  # what the pipe can hold; a survivor may write for ever
            if not self._read():
                break
        return await self.process.has_survivors(self._output_ended.is_set())

    async def outlast(self) -> None:
        """Wait until the shell and all that it started have ended."""
        while await self.shell_exit():
            await self._output_ended.wait()
            await self.process.outlast()
        self.release()

    async def stop(self) -> None:
        if self.running:
            self.stopped = True
            try:
                if self.was_idle:  # an interactive shell ignores TERM, but not a hang-up
                    self._close_pipe()
                await self.process.terminate()
                await self.shell_exit()
            finally:
                self.release()

    def release(self) -> None:
        self.process.release()
        self._close_pipe()
        self._show(self.capture.close())
        if self.running:
            self.ending.set_result(None)

    def _read(self) -> bool:
        if self._output_ended.is_set():
            return False
        try:
            data = os.read(self._pipe, _READ_BYTES)
        except BlockingIOError:
            return False
        except OSError:  # how Linux tells the end of a terminal
            data = b""
        if not data:
            self._close_pipe()
            return False
        if self._report is not None:
            report, ended, data = (self._report + data).partition(END_OF_ENVIRONMENT)
            self._report = None if ended else report
            if ended:
                data = data.removeprefix(b"\0")  # the last variable's own
                self._keys.learn_environment(variables(report))
        self._on_read()
        self.bytes += len(data)
        if self.terminal:
            self.terminal.feed(data)
        self._show(self.capture.add(data))
        return True

    def _show(self, text: str) -> None:
        if text and self.on_output:
            self.on_output(text[-LIVE_CHARS:])

    def _close_pipe(self) -> None:
        if not self._output_ended.is_set():
            self._output_ended.set()
            asyncio.get_running_loop().remove_reader(self._pipe)
            if self.terminal:
                self.terminal.close()
            else:
                os.close(self._pipe)


class Jobs:
    """Starts one session's shell commands, and keeps those that run on in the background."""

    def __init__(self, outputs: OutputStore, keys: Keys, on_read: Callable[[], object]) -> None:
        """`on_read` is called before output is masked: its command may have written a secret."""
        self._on_read = on_read
        self.listed: list[Job] = []
        self.on_end: Callable[[Job], None] | None = None
        self._outputs, self._keys = outputs, keys
        self._mark = secrets.token_hex(8)
        self._count = 0
        self._live: list[Job] = []
        self._watchers: list[asyncio.Task[None]] = []

    async def start(
        self,
        command: str,
        folder: Path,
        limit: int,
        env: dict[str, str],
        stdin: IO[bytes] | None = None,
        *,
        shell: str | None = None,
        revealed: Container[str] = (),
        git: GitOutput | None = None,
        contain: Contain | None = None,
        terminal: bool = False,
    ) -> Job:
        self._count += 1
        capture = Capture(self._outputs, limit, revealed, git)
        job = Job(command, f"{self._mark}-{self._count}.", capture, self._keys, self._on_read)
        try:
            await job.start(folder, env, stdin, shell, contain, terminal)
        except (OSError, ValueError) as error:
            raise ToolError(f"Cannot start the command: {error}.") from error
        self._live.append(job)
        self.refresh()
        return job

    @property
    def running(self) -> list[Job]:
        """In the foreground too."""
        return [job for job in self._live if job.running]

    def refresh(self) -> None:
        """Forget the commands that have ended."""
        self._live = self.running

    def keep(self, job: Job) -> None:
        """Let a command go on in the background."""
        self.listed.append(job)
        job.number, job.on_output = len(self.listed), None
        job.capture.spill()
        self._watchers.append(asyncio.create_task(self._watch(job)))

    async def sync(self, changed: Sequence[str] = ()) -> None:
        """Call around a step, so that it and the jobs see each other's files."""
        for job in self.listed:
            if job.sync:
                await job.sync(changed)

    def find(self, number: int) -> Job:
        if not 1 <= number <= len(self.listed):
            raise ToolError(f"There is no job {number}.\n{self.describe()}")
        return self.listed[number - 1]

    def describe(self) -> str:
        rows = [f"{job.number:>2}  {job.state:<13} {job.command}" for job in self.listed]
        return "\n".join(rows) or "No background jobs."

    async def close(self) -> None:
        for watcher in self._watchers:
            watcher.cancel()
        await asyncio.gather(*(job.stop() for job in self._live))
        await asyncio.gather(*self._watchers, return_exceptions=True)
        if self._count:
            await processes.terminate(self._mark)
            self.refresh()

    async def _watch(self, job: Job) -> None:
        try:
            await job.outlast()
            self.refresh()
            if job.finish:
                await job.finish()
            if self.on_end and not (job.stopped or job.is_attended):
                self.on_end(job)
        finally:
            job.settled.set()
