"""Starts every child process, and ends it with all that it started.

No child inherits Transom's environment: `env` must be given, usually from `Keys.child_env`.
`asyncio` and `psutil` are imported late, so that the checkpoint process starts without them.
"""

import os
import signal
import subprocess
import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE
from typing import IO, TYPE_CHECKING, Any, Literal, Protocol, Required, TypedDict, TypeVar, Unpack

if TYPE_CHECKING:
    from asyncio import SubprocessProtocol, SubprocessTransport
    from asyncio.subprocess import Process as AsyncProcess

    from psutil import Process

MARK = "TRANSOM_JOB"
"""An environment variable, inherited even by a daemon that leaves its process group."""

_GRACE_SECONDS = 1.0

Argv = Sequence[str | Path]
Stream = int | IO[bytes] | None
"""`PIPE`, `DEVNULL`, a file or a descriptor; None shares Transom's own."""
P = TypeVar("P", bound="SubprocessProtocol")


class Options(TypedDict, total=False):
    """How to start a child. A stream that is left out is `DEVNULL`."""

    env: Required[Mapping[str, str]]
    cwd: str | Path | None
    stdin: Stream
    stdout: Stream
    stderr: Stream
    pass_fds: Collection[int]
    detach: Literal["session", "group", "no"]
    """`session`, the default, keeps it from the terminal and from ctrl+c. `group` only keeps it
    from ctrl+c, and lets a lower priority count against Transom's. `no` is for an editor."""
    mark: str
    """For a child that may live long. `terminate` finds its descendants by this, and its group is
    killed if Transom dies before it calls `terminate`, `kill_group` or `release`."""


async def spawn(argv: Argv, *, limit: int = 1 << 16, **options: Unpack[Options]) -> "AsyncProcess":
    """Start a child whose pipes are asyncio streams, with lines of up to `limit` bytes."""
    import asyncio

    child = await asyncio.create_subprocess_exec(*argv, limit=limit, **_arguments(options))
    _guard(child.pid, options)
    return child


async def spawn_with_protocol(
    protocol: Callable[[], P], argv: Argv, **options: Unpack[Options]
) -> "tuple[SubprocessTransport, P]":
    """Start a child whose output and exit are reported to an asyncio protocol."""
    import asyncio

    loop = asyncio.get_running_loop()
    transport, made = await loop.subprocess_exec(protocol, *argv, **_arguments(options))
    _guard(transport.get_pid(), options)
    return transport, made


def popen(argv: Argv, **options: Unpack[Options]) -> subprocess.Popen[bytes]:
    """Start a child whose pipes block."""
    child = subprocess.Popen[bytes](argv, **_arguments(options))
    _guard(child.pid, options)
    return child


def run(
    argv: Argv, given: bytes = b"", *, timeout: float | None, **options: Unpack[Options]
) -> subprocess.CompletedProcess[bytes]:
    """Run a child to its end, with `given` as its input. Its output is collected by default.

    After `timeout` seconds its group is killed, and `TimeoutError` is raised.
    """
    piped: Options = {"stdin": PIPE, "stdout": PIPE, "stderr": PIPE, **options}
    with popen(argv, **piped) as child:
        try:
            output, errors = child.communicate(given, timeout)
        except BaseException as error:
            kill_group(child.pid)
            child.kill()  # one that is not detached leads no group
            if isinstance(error, subprocess.TimeoutExpired):
                raise TimeoutError(f"{argv[0]} took more than {timeout:g} s") from None
            raise
    release(child.pid)
    return subprocess.CompletedProcess(argv, child.returncode, output or b"", errors or b"")


class Tree(Protocol):
    """A command's first process, and all that it starts."""

    @property
    def pid(self) -> int: ...

    @property
    def returncode(self) -> int | None: ...

    async def wait(self) -> None:
        """Wait for the first process."""

    async def has_survivors(self, output_ended: bool) -> bool:
        """After `wait`, whether others are left."""
        ...

    async def outlast(self) -> None:
        """Wait for those that are left."""

    async def terminate(self) -> None: ...

    def release(self) -> None:
        """Call when it has ended."""


class Group:
    """A `Tree` that is known by its process group, and by the `MARK` in its environment."""

    def __init__(self, first: "AsyncProcess", mark: str) -> None:
        self.pid, self._first, self._mark = first.pid, first, mark

    @classmethod
    async def start(
        cls, argv: Argv, env: dict[str, str], cwd: str | Path, output: int, stdin: Stream = DEVNULL
    ) -> "Group":
        mark = env.get(MARK) or os.urandom(8).hex()
        stdin = output if os.isatty(output) else stdin  # bash then makes it the controlling one
        first = await spawn(
            argv, cwd=cwd, env=env, stdin=stdin, stdout=output, stderr=output, mark=mark
        )
        return cls(first, mark)

    @property
    def returncode(self) -> int | None:
        return self._first.returncode

    async def wait(self) -> None:
        await self._first.wait()

    async def has_survivors(self, output_ended: bool) -> bool:
        import asyncio

        if output_ended and not group_exists(self.pid):
            return False
        return bool(await asyncio.to_thread(members, self._mark, self.pid))

    async def outlast(self) -> None:
        import asyncio

        alive = await asyncio.to_thread(members, self._mark, self.pid)
        while any(map(is_alive, alive)):
            await asyncio.sleep(1)

    async def terminate(self) -> None:
        await terminate(self._mark, self.pid)

    def release(self) -> None:
        release(self.pid)


def _arguments(options: Options) -> dict[str, Any]:
    given: dict[str, Any] = {"stdin": DEVNULL, "stdout": DEVNULL, "stderr": DEVNULL, **options}
    if mark := given.pop("mark", ""):
        given["env"] = {**options["env"], MARK: mark}
    detach = given.pop("detach", "session")
    given["start_new_session"] = detach == "session"
    if detach == "group":
        given["process_group"] = 0
    return given


def _guard(group: int, options: Options) -> None:
    if options.get("mark"):
        _reaper.add(group)


def release(group: int) -> None:
    """Call when a marked child has ended, since its number can then be given to another."""
    _reaper.discard(group)


def kill_group(group: int) -> None:
    """Kill a child and all that is still in its process group, at once."""
    _signal(signal.SIGKILL, group, [])
    release(group)


async def terminate(mark: str, group: int | None = None) -> None:
    """TERM, a moment to clean up, then KILL. Cancelling skips straight to KILL."""
    import asyncio

    found: list[Process] = []
    try:
        _signal(signal.SIGTERM, group, found)
        found = await asyncio.to_thread(members, mark, group)
        _signal(signal.SIGTERM, None, [each for each in found if _group_of(each) != group])
        with suppress(TimeoutError):
            async with asyncio.timeout(_GRACE_SECONDS):
                while any(map(is_alive, found)):
                    await asyncio.sleep(0.01)
    finally:
        if group:
            kill_group(group)
        _signal(signal.SIGKILL, None, found)


def group_exists(group: int) -> bool:
    try:
        os.killpg(group, 0)
    except OSError:
        return False
    return True


def members(mark: str, group: int | None = None) -> "list[Process]":
    """Live processes in the group, or whose mark starts with `mark`."""
    import psutil

    found: list[Process] = []
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            ours = os.getpgid(pid) == group or process.environ().get(MARK, "").startswith(mark)
            if ours and is_alive(process):
                found.append(process)
    return found


def is_alive(process: "Process") -> bool:
    import psutil

    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def _group_of(process: "Process") -> int:
    try:
        return os.getpgid(process.pid)
    except OSError:
        return 0


def _signal(number: int, group: int | None, processes: "list[Process]") -> None:
    if group:
        with suppress(OSError):
            os.killpg(group, number)
    for process in filter(is_alive, processes):
        with suppress(OSError):
            os.kill(process.pid, number)


class _Reaper:
    """A tiny shell that kills the groups last written to it once its pipe closes.

    That happens however Transom ends, `kill -9` included.
    """

    # It goes to the background, so that nobody has to wait for it.
    _SCRIPT = """exec 3<&0
    (while read -r line; do last=$line; done
    for group in $last; do kill -s KILL -- "-$group"; done) <&3 &"""

    def __init__(self) -> None:
        self._groups: set[int] = set()
        self._pipe: int | None = None
        self._lock = threading.Lock()

    def add(self, group: int) -> None:
        with self._lock:
            self._groups.add(group)
            self._send()

    def discard(self, group: int) -> None:
        with self._lock:
            if group in self._groups:
                self._groups.remove(group)
                self._send()

    def _send(self) -> None:
        try:
            if self._pipe is None:
                theirs, self._pipe = os.pipe()
                with open(theirs, "rb") as stdin:
                    popen(["/bin/sh", "-c", self._SCRIPT], stdin=stdin, cwd="/", env={}).wait()
            os.write(self._pipe, " ".join(map(str, self._groups)).encode() + b"\n")
        except OSError:  # the shell was killed or did not start; the next change starts another
            if self._pipe is not None:
                os.close(self._pipe)
            self._pipe = None


_reaper = _Reaper()
