"""A local server's process.

The SDK's own launcher gives no process id, so nothing could end the server after a kill -9 of
Transom; nor could the server start while the SDK is still loading.
"""

import asyncio
import os
import re
import secrets
import signal
from collections.abc import AsyncGenerator, Callable
from contextlib import asynccontextmanager, suppress
from subprocess import PIPE
from typing import cast

from ...protocol.text import one_line
from ...system.processes import kill_group, spawn_with_protocol, terminate
from ...system.uncancellable import finish
from .config import ServerConfig
from .errors import ServerError

MAX_MESSAGE = 64_000_000
_LONGEST_STDERR_LINE = 100_000
_GRACE_SECONDS, _UNREADY_GRACE_SECONDS = 0.3, 0.05


class ServerProcess(asyncio.SubprocessProtocol):
    """A local server's pipes: JSON-RPC lines go to `messages`, and the rest to its log."""

    def __init__(self, log: Callable[[str], None]) -> None:
        self.exited, self.silent = asyncio.Event(), asyncio.Event()
        """It has ended; its stdout and stderr have."""
        self.messages: asyncio.Queue[bytes | None] = asyncio.Queue()
        """The lines that may be JSON-RPC, then None."""
        self.was_ready = False
        """It has listed its tools, so it may have work to finish when it is ended."""
        self._log = log
        self._unfinished = {1: bytearray(), 2: bytearray()}
        self._last_error = self._fault = ""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.SubprocessTransport, transport)
        self.stdin = cast(asyncio.WriteTransport, self.transport.get_pipe_transport(0))

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        buffer = self._unfinished[fd]
        whole, newline, rest = data.rpartition(b"\n")
        if newline:
            self._received(fd, bytes(buffer + whole))
            buffer.clear()
        buffer += rest
        if len(buffer) > (MAX_MESSAGE if fd == 1 else _LONGEST_STDERR_LINE):
            if fd == 1:
                self._fault = f"it sent a message of more than {MAX_MESSAGE // 1_000_000} MB"
                self.messages.put_nowait(None)
            else:
                self._received(fd, bytes(buffer))
            buffer.clear()

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if rest := self._unfinished.pop(fd, None):
            self._received(fd, bytes(rest))
        if fd == 1:
            self.messages.put_nowait(None)
        if not self._unfinished:
            self.silent.set()

    def process_exited(self) -> None:
        self.exited.set()
        # Its last lines may still be in the pipe, which a child of its own may also hold open.
        asyncio.get_running_loop().call_later(_GRACE_SECONDS, self.messages.put_nowait, None)

    def send(self, line: bytes) -> None:
        if not self.stdin.is_closing():
            self.stdin.write(line + b"\n")

    async def ending(self, redact: Callable[[str], str]) -> str:
        """Why its messages have ended, as a clause."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_GRACE_SECONDS):
                await self.exited.wait()
                await self.silent.wait()
        if (status := self.transport.get_returncode()) is None:
            return self._fault or "it closed its output"
        how = f"exited with status {status}" if status >= 0 else f"was killed by signal {-status}"
        said = one_line(redact(self._last_error), 200) if status >= 0 else ""
        return f"it {how} ({said})" if said else f"it {how}"

    def _received(self, fd: int, data: bytes) -> None:
        if fd == 1:
            lines = data.removeprefix(b"\xef\xbb\xbf").split(b"\n")
            for line in (line for line in lines if line.lstrip().startswith(b"{")):
                self.messages.put_nowait(line)
            data = b"\n".join(line for line in lines if not line.lstrip().startswith(b"{"))
        if text := data.decode(errors="replace").strip():
            self._log(text)
            # A crash report seldom ends with its cause.
            last = text.split("\n")[-40:]
            errors = [line for line in last if re.match(r"[\w.]*(Error|Exception)\b.*:", line)]
            self._last_error = (errors or last)[-1]


class Launcher:
    """Starts local servers, and ends all that they started."""

    def __init__(self, environment: Callable[[], dict[str, str]]) -> None:
        self._environment = environment

    @asynccontextmanager
    async def running(
        self, config: ServerConfig, log: Callable[[str], None]
    ) -> AsyncGenerator[ServerProcess]:
        """Afterwards neither the server nor anything that it started is left."""
        mark = f"mcp-{secrets.token_hex(8)}"
        if config.kept_out:
            with suppress(OSError):
                config.cwd.mkdir(0o700, exist_ok=True)
        if not os.path.isdir(config.cwd):
            raise ServerError(f"its folder {config.cwd} does not exist")
        try:
            _, process = await spawn_with_protocol(
                lambda: ServerProcess(log),
                config.argv,
                stdin=PIPE,
                stdout=PIPE,
                stderr=PIPE,
                cwd=config.cwd,
                env={**self._environment(), **config.env},
                mark=mark,
            )
        except FileNotFoundError:
            raise ServerError(f"the command {config.argv[0]} was not found") from None
        except OSError as error:
            raise ServerError(f"{config.argv[0]} cannot be run ({error.strerror})") from None
        try:
            yield process
        finally:
            await finish(self._end(process, mark))

    async def _end(self, process: ServerProcess, mark: str) -> None:
        group = process.transport.get_pid()
        process.stdin.close()
        with suppress(TimeoutError):
            if process.was_ready:
                await asyncio.wait_for(process.exited.wait(), _GRACE_SECONDS)
            else:  # one that hangs must not hold up the exit
                with suppress(OSError):
                    os.killpg(group, signal.SIGTERM)
                await asyncio.wait_for(process.exited.wait(), _UNREADY_GRACE_SECONDS)
        if not process.was_ready:
            kill_group(group)
        await terminate(mark, group)
        with suppress(TimeoutError):
            await asyncio.wait_for(process.exited.wait(), 1)
        process.transport.close()
