"""Keeps a worker for each skill in use, on the newest version of its code that loads."""

import asyncio
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace

from ...protocol.errors import ToolError
from ...protocol.messages import Json
from ...protocol.text import one_line
from ...state.services import Services
from ...system.uncancellable import finish
from ...tools.tool import Result
from .code import FILE, Code
from .document import Problem
from .environments import Environment
from .library import Skill
from .worker import Worker

_IMPORT_SECONDS = 30
_DECLARE = "Add its package to `dependencies` in tools.py."


@dataclass
class _Install:
    """The building of one environment. It goes on beside the turns, whoever waits for it."""

    environment: Environment
    task: asyncio.Task[None] = field(init=False)
    progress: str = "Resolving"
    waiters: int = 0


@dataclass
class _LoadedCode:
    """One skill's imported code, and its worker."""

    good: Code | None = None
    tools: dict[str, Json] = field(default_factory=dict[str, Json])
    """Of `good`: each tool's `name`, `description`, `parameters` and `read_only`."""
    worker: Worker | None = None
    tried: Code | None = None
    problem: Problem | None = None
    """Why `tried` did not load."""
    install: _Install | None = None
    """While it runs."""
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)


class WorkerPool:
    """Starts, replaces and stops the skills' worker processes, and calls tools in them."""

    def __init__(self, services: Services, on_install: Callable[[str, bool], None]) -> None:
        """`on_install` is called as an install goes on, with any news, and whether it is over."""
        self._on_install = on_install
        self._installs: set[asyncio.Task[None]] = set()
        self.loads = 0
        """Grows whenever `tools`, `problem` or `installing` may give another answer."""
        self._services = services
        self._loaded: dict[str, _LoadedCode] = {}
        self._workers: set[Worker] = set()

    def tools(self, skill: Skill) -> dict[str, Json]:
        loaded = self._loaded.get(skill.path)
        return loaded.tools if loaded and skill.code else {}

    def problem(self, skill: Skill) -> Problem | None:
        """Why the skill's present code does not import, if that has been tried."""
        loaded = self._loaded.get(skill.path)
        return loaded.problem if loaded and loaded.tried == skill.code else None

    def installing(self, skill: Skill) -> str:
        """How far the install of its dependencies is; empty if none runs."""
        loaded = self._loaded.get(skill.path)
        return loaded.install.progress if loaded and loaded.install else ""

    async def load(self, skill: Skill, *, retry: bool = False, wait: float | None = None) -> None:
        """Import its code if that is new. With `retry`, also if it failed before.

        If its dependencies take more than `wait` seconds to install, it is not imported yet.
        """
        if not (code := skill.code) or code.problem or skill.state == "untrusted":
            return
        loaded = self._loaded.setdefault(skill.path, _LoadedCode())
        is_due = self._is_due(code, loaded, retry=retry)
        if is_due and (install := self._begin_install(skill, code, loaded)):
            if wait != 0:
                install.waiters += 1
                try:
                    await asyncio.wait([install.task], timeout=wait)
                finally:
                    install.waiters -= 1
            if not (install.task.done() and install.environment.exists):
                return
        async with loaded.lock:
            if self._is_due(code, loaded, retry=retry):
                loaded.problem = await self._start(skill, code, loaded)
                loaded.tried = code
                self.loads += 1
        await self._retire()

    async def call(self, skill: Skill, tool: str, arguments: Json) -> Result:
        loaded = self._loaded[skill.path]
        async with loaded.lock:
            stopped = not (loaded.worker and loaded.worker.alive)
            if (
                stopped
                and loaded.good
                and (problem := await self._start(skill, loaded.good, loaded))
            ):
                raise ToolError(str(problem))
        assert loaded.worker
        request = {"tool": tool, "arguments": arguments}
        reply = await loaded.worker.ask(request, self._services.settings.skills.tool_timeout)
        await self._retire()
        text: str = reply["error"] if "error" in reply else reply["text"]
        if "file" in reply:
            text = str(Problem("error", reply["file"], reply["line"], text))
        detail = f"{text}\n\nIt printed:\n{reply['printed']}" if reply["printed"] else ""
        return Result(text, "error" if "error" in reply else "ok", detail=detail)

    async def keep(self, in_use: Collection[str], existing: Collection[str]) -> None:
        """End the workers of all other skills, and forget those that are gone. Both by path."""
        for path, loaded in list(self._loaded.items()):
            is_awaited = loaded.install and loaded.install.waiters
            if path not in in_use and not (loaded.lock.locked() or is_awaited):
                self._cancel_install(loaded)
                loaded.worker = None
                if path not in existing:
                    del self._loaded[path]
        await self._retire()

    async def close(self) -> None:
        for loaded in self._loaded.values():
            self._cancel_install(loaded)
        await asyncio.gather(*self._installs, return_exceptions=True)
        await asyncio.gather(*(worker.stop() for worker in list(self._workers)))

    def _environment(self, code: Code) -> Environment | None:
        return Environment(self._services.settings.home, code) if code.needs_environment else None

    def _is_due(self, code: Code, loaded: _LoadedCode, *, retry: bool) -> bool:
        """Also if its environment was deleted, and its worker has ended."""
        if loaded.tried != code:
            return True
        if loaded.problem:
            return retry
        stopped = not (loaded.worker and loaded.worker.alive)
        return stopped and bool((found := self._environment(code)) and not found.exists)

    def _begin_install(self, skill: Skill, code: Code, loaded: _LoadedCode) -> _Install | None:
        """None if there is nothing to install."""
        environment = self._environment(code)
        if (
            loaded.install
            and environment
            and loaded.install.environment.folder == environment.folder
        ):
            return loaded.install
        self._cancel_install(loaded)
        if not environment or environment.exists:
            return None
        install = loaded.install = _Install(environment)
        install.task = asyncio.create_task(self._install(skill.name, code, loaded, install))
        self._installs.add(install.task)
        install.task.add_done_callback(self._installs.discard)
        loaded.tried = None
        listed = one_line(", ".join(code.dependencies) or "another Python", 200)
        self._tell(f"Skill {skill.name}: installing {listed} into its own environment.")
        return install

    async def _install(self, name: str, code: Code, loaded: _LoadedCode, install: _Install) -> None:
        keys = self._services.keys

        def report(line: str) -> None:
            install.progress = keys.redact(line)
            self._tell("")

        problem = await install.environment.build(keys.child_env(), report)
        loaded.install = None
        if problem:
            loaded.tried, loaded.problem = code, replace(problem, text=keys.redact(problem.text))
        self._tell("" if problem else f"Skill {name}: its dependencies are installed.", over=True)

    def _cancel_install(self, loaded: _LoadedCode) -> None:
        if loaded.install:
            loaded.install.task.cancel()
            loaded.install = None
            self.loads += 1

    def _tell(self, news: str, *, over: bool = False) -> None:
        self.loads += 1
        self._on_install(news, over)

    async def _start(self, skill: Skill, code: Code, loaded: _LoadedCode) -> Problem | None:
        worker, timeout = Worker(), self._services.settings.skills.tool_timeout
        advice = code.ignored or (_DECLARE if code.needs_environment else "")
        request = {"folder": skill.folder, "sources": code.sources, "advice": advice}
        reply: Json
        try:
            await finish(self._spawn(worker, code))
            reply = await worker.ask(request, min(_IMPORT_SECONDS, max(timeout, 5)))
        except (ToolError, OSError) as error:
            reply = Json(error=f"importing it failed: {error}")
        except BaseException:
            await finish(worker.stop())
            raise
        if "error" in reply:
            await worker.stop()
            text = one_line(self._services.keys.redact(reply["error"]), 1_000)
            return Problem("error", reply.get("file", FILE), reply.get("line", 0), text)
        loaded.good, loaded.worker = code, worker
        loaded.tools = {spec["name"]: spec for spec in reply["tools"]}
        return None

    async def _spawn(self, worker: Worker, code: Code) -> None:
        def ended() -> None:
            self._workers.remove(worker)

        if environment := self._environment(code):
            environment.mark_used()
        await worker.start(
            self._services.settings.workspace,
            self._services.keys.child_env(),
            ended,
            environment.folder if environment else None,
            same_python=not code.other_python,
        )
        self._workers.add(worker)

    async def _retire(self) -> None:
        """A replaced or released worker first finishes the calls that it has."""
        spare = self._workers - {loaded.worker for loaded in self._loaded.values()}
        for worker in spare:
            if worker.idle:
                await worker.stop()
