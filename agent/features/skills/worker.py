"""Runs one version of a skill's code in a process of its own."""

import asyncio
import json
import os
import secrets
import signal
import site
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from ...protocol.errors import ToolError
from ...protocol.messages import Json
from ...protocol.text import plain
from ...system import processes
from ...system.uncancellable import finish

# By path, since importing its package would load the whole kernel.
_START = """\
import sys, contextlib, importlib.util as u
def load(name):
    spec = u.spec_from_file_location(sys.argv[1], f"{sys.argv[2]}/{name}.py")
    spec.loader.exec_module(module := u.module_from_spec(spec))
    return module
own = load("child_paths").arrange(*sys.argv[4:]) if sys.argv[4:] else contextlib.nullcontext
with own():
    child = load("child")
child.Server(int(sys.argv[3]), own).serve()"""
_HERE = Path(__file__).parent
_MAX_LINE = 64_000_000
_KEPT_OUTPUT = 4_000


class Worker:
    """One skill's process, from `start` until it ends for any reason."""

    def __init__(self) -> None:
        self.alive = False
        self.pid = 0
        self._mark = f"skill-{secrets.token_hex(8)}."
        self._asked = 0
        self._waiting: dict[int, asyncio.Future[Json]] = {}
        self._output = b""
        self._why = ""
        self._supervisor: asyncio.Task[None] | None = None

    @property
    def idle(self) -> bool:
        """It has had work, and has none now."""
        return self._asked > 0 and not self._waiting

    async def start(
        self,
        cwd: Path,
        env: dict[str, str],
        ended: Callable[[], None],
        environment: Path | None = None,
        *,
        same_python: bool = True,
    ) -> None:
        """In an `environment`, Transom's packages come last, and only for the `same_python`."""
        python, paths = sys.executable, list[str]()
        if environment:
            python, env = f"{environment}/bin/python", dict(env)
            env["PATH"] = f"{environment}/bin:{env.get('PATH', os.defpath)}"
            later = [*filter(None, env.pop("PYTHONPATH", "").split(":"))]
            paths = [str(_HERE.parents[2]), *later, *(_own_packages() if same_python else ())]
        ours, theirs = socket.socketpair()
        child = (f"{__package__}.child", _HERE, str(theirs.fileno()), *paths)
        self._output_pipe, printing = os.pipe()
        try:
            process = await processes.spawn(
                (python, "-P", "-u", "-c", _START, *child),
                stdout=printing,
                stderr=printing,
                pass_fds=[theirs.fileno()],
                cwd=cwd,
                env=env,
                mark=self._mark,
            )
        except BaseException:
            ours.close()
            os.close(self._output_pipe)
            raise
        finally:
            theirs.close()
            os.close(printing)
        self.pid, self.alive = process.pid, True
        os.set_blocking(self._output_pipe, False)
        asyncio.get_running_loop().add_reader(self._output_pipe, self._read_output)
        replies, self._requests = await asyncio.open_connection(sock=ours, limit=_MAX_LINE)
        self._supervisor = asyncio.create_task(self._supervise(process, replies, ended))

    async def ask(self, request: Json, seconds: float) -> Json:
        """The reply, with what was `printed`. A timeout or an interrupt ends the process."""
        if not self.alive:
            raise ToolError(self._why or "The skill's process has ended.")
        number = self._asked = self._asked + 1
        reply = self._waiting[number] = asyncio.get_running_loop().create_future()
        self._requests.write(json.dumps({"id": number, **request}).encode() + b"\n")
        try:
            async with asyncio.timeout(seconds):
                return await reply
        except TimeoutError:
            await finish(self.stop("Stopped, because another call to this skill timed out."))
            late = f"It timed out after {seconds:g} s and was stopped (skills.tool_timeout)."
            raise ToolError(late) from None
        except asyncio.CancelledError:
            await finish(self.stop("Stopped, because another call to this skill was interrupted."))
            raise
        finally:
            del self._waiting[number]

    async def stop(self, why: str = "The skill's process was stopped.") -> None:
        if self.alive:
            self.alive, self._why = False, why
            with suppress(OSError):
                os.kill(self.pid, signal.SIGKILL)
        if self._supervisor:
            await asyncio.shield(self._supervisor)

    async def _supervise(
        self,
        process: asyncio.subprocess.Process,
        replies: asyncio.StreamReader,
        ended: Callable[[], None],
    ) -> None:
        listening = asyncio.create_task(self._listen(replies))
        try:
            status = await process.wait()
            self.alive = False
            await processes.terminate(self._mark, self.pid)
            how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
            why = self._why or f"The skill's process ended ({how}).\n{self._printed()}".strip()
            for reply in self._waiting.values():
                if not reply.done():
                    reply.set_exception(ToolError(why))
        finally:
            listening.cancel()
            self._requests.transport.abort()
            asyncio.get_running_loop().remove_reader(self._output_pipe)
            os.close(self._output_pipe)
            ended()

    async def _listen(self, replies: asyncio.StreamReader) -> None:
        with suppress(OSError, ValueError):
            async for line in replies:
                answer = json.loads(line)
                if (reply := self._waiting.get(answer["id"])) and not reply.done():
                    reply.set_result({**answer, "printed": self._printed()})

    def _read_output(self) -> None:
        with suppress(BlockingIOError):
            if data := os.read(self._output_pipe, 1 << 20):
                self._output = (self._output + data)[-_KEPT_OUTPUT:]
            else:
                asyncio.get_running_loop().remove_reader(self._output_pipe)

    def _printed(self) -> str:
        self._read_output()
        output, self._output = self._output, b""
        return plain(output.decode(errors="replace")).strip()


def _own_packages() -> list[str]:
    """Not all of `sys.path`, which may begin with the workspace."""
    spec, sites = find_spec("pydantic"), {*site.getsitepackages(), site.getusersitepackages()}
    sites.update(os.path.dirname(each) for each in (spec and spec.submodule_search_locations) or ())
    return [path for path in sys.path if path in sites]
