"""One session's sandbox: finds the best way to contain a command, and runs commands that way."""

import asyncio
import os
import shutil
import socket
import sys
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import ip_address
from pathlib import Path
from typing import Literal

from ..settings.home import WORKTREES
from ..settings.schema import Settings
from ..system.hosts import Exemption
from ..system.paths import within
from ..system.processes import Tree
from ..system.project import project_root, record_folders
from . import rehearse
from .backend import Backend, Command
from .confine import Landlock, Seatbelt
from .environment import UserSetup, furnish, variables
from .layer import Layer
from .ports import Ports
from .process import SandboxedProcess
from .rehearse import Rehearse
from .scratch import Scratch, places, remove, remove_later, size_of
from .view import SYSTEM_SECRETS, View, roots_of, system_and_toolchains

_POLL_SECONDS, _PORT_SECONDS = 0.05, 0.25
_LEAST_FREE_BYTES = 100_000_000
_TRIAL_SECONDS = 20
_MEANINGS = {
    "rehearse": "Commands are rehearsed: they run at once, and their changes land afterwards.",
    "confine": "Commands are confined, not rehearsed: you approve a write before you see it.",
    "off": "Commands run with no sandbox, with all of your rights.",
}


@dataclass(frozen=True, slots=True)
class Status:
    """What is in force, as a trial command has shown."""

    mode: Literal["rehearse", "confine", "off"]
    why: str = ""
    """Why it is not `rehearse`."""
    cure: str = ""
    is_lacking: bool = False
    """The settings demand a sandbox, and there is none."""

    @property
    def text(self) -> str:
        why = f" Why: {self.why}." if self.why else ""
        return f"{_MEANINGS[self.mode]}{why} {self.cure}".strip()


class Sandbox:
    """A session and its sub-agents share one. It starts nothing until `ready` is called."""

    def __init__(self, settings: Callable[[], Settings], project: str) -> None:
        """`project` names the folder for this project's package caches."""
        self.status: Status | None = None
        self.setup = UserSetup((), ())
        self.runs: list[Run] = []
        self.ports: Ports | None = None
        self._settings, self._project = settings, project
        self._backend: Backend | None = None
        self._retired: list[Backend] = []
        self._chosen_for: object = None
        self._choosing = asyncio.Lock()
        self._times_readied = 0
        self._forwarding: asyncio.Task[None] | None = None

    async def ready(self) -> Status:
        self._times_readied += 1
        async with self._choosing:
            settings = self._settings()
            wanted = settings.sandbox.mode, settings.add_dirs
            is_dead = self._backend is not None and not self._backend.is_alive
            if self.status is None or wanted != self._chosen_for or is_dead:
                self._retire()
                self.status = await self._choose(settings)
                self._chosen_for = wanted
            return self.status

    async def rest(self) -> None:
        """If only a probe has wanted it so far, end its process until the next `ready`."""
        async with self._choosing:
            if self._times_readied == 1 and self._backend:
                self._retire()
                await self._close_retired()

    def view(self, hidden: list[str], granted: list[str]) -> View:
        settings = self._settings()
        readable = (*system_and_toolchains(os.environ, settings.workspace), *self.setup.files)
        roots, own = (
            roots_of(settings.workspace, settings.add_dirs),
            os.path.realpath(settings.home),
        )
        # A workspace that lies in Transom's home is the user's to work in.
        own_home = [] if any(within(root, own) for root in roots) else [own]
        if within(str(settings.workspace), f"{own}/{WORKTREES}") and any(
            within(own, at) for at in (*roots, *readable)
        ):
            own_home = [f"{own}/{name}" for name in os.listdir(own) if name != WORKTREES]
        # They hold copies of files, which no rule would know by their names.
        kept = map(os.path.realpath, record_folders(project_root(settings.workspace)))
        hidden = [*hidden, *own_home, *kept, *SYSTEM_SECRETS]
        cwd = os.path.realpath(settings.workspace)
        return View(cwd, roots, readable, tuple(hidden), tuple(granted))

    async def prepare(self, view: View, *, writes: bool = False) -> "Run":
        """Call after `ready` has found a sandbox. `writes` is for a confined command."""
        assert self._backend
        backend, layer = self._backend, None
        if backend.mode == "rehearse":
            layer = await asyncio.to_thread(Layer, backend.scratch.new_folder(), view)
        if self.ports:
            await self.ports.let_in(self.machine_ports())
            if self._forwarding:
                await self._let_out()
        return Run(self, backend, view, self._settings(), layer, writes)

    def machine_ports(self) -> set[int]:
        """Those of the machine's loopback that `web.allow_private` names."""
        entries = map(Exemption.parse, self._settings().web.allow_private)
        here = [("localhost", ip_address(each)) for each in ("127.0.0.1", "::1")]
        return {e.port for e in entries if e.port and any(e.admits(*h, e.port) for h in here)}

    async def forward_ports(self) -> None:
        """From now on, and while a job runs, the user can reach what listens in the sandbox."""
        if self.ports:
            await self._let_out()
            self._forwarding = self._forwarding or asyncio.create_task(self._keep_forwarding())

    async def close(self) -> None:
        async with self._choosing:
            for run in list(self.runs):
                run.close()
            self._retire()
            await self._close_retired()

    async def _close_retired(self) -> None:
        while self._retired:
            backend = self._retired.pop()
            await asyncio.to_thread(backend.close)
            await asyncio.to_thread(backend.scratch.close)

    def _retire(self) -> None:
        """Jobs may still be using it."""
        if self._forwarding:
            self._forwarding.cancel()
        if self.ports:
            self.ports.close()
        self._retired += filter(None, [self._backend])
        self._backend = self.ports = self._forwarding = self._chosen_for = None

    async def _let_out(self) -> None:
        if self.ports:
            await self.ports.let_out(lambda: [run.proxy_port for run in self.runs])

    async def _keep_forwarding(self) -> None:
        while any(run.is_job for run in self.runs):
            await self._let_out()
            await asyncio.sleep(_PORT_SECONDS)
        self._forwarding = None
        if self.ports:
            self.ports.close_outward()

    async def _admit_port(self, port: int) -> bool:
        """A connection does not say whose it is, so the newest command answers for it."""
        admit = self.runs[-1].admit_port if self.runs else None
        return admit is not None and await admit(port)

    async def _choose(self, settings: Settings) -> Status:
        wanted = settings.sandbox.mode
        if wanted == "off":
            return Status("off", "sandbox.mode is off", "Set sandbox.mode to auto.")
        reasons, cure = list[str](), ""
        if wanted == "confine":
            reasons, cure = ["sandbox.mode is confine"], "Set sandbox.mode to auto."
        elif sys.platform != "linux":
            reasons = ["rehearsal needs Linux"]
        for kind in _kinds(may_rehearse=not reasons):
            if not (reason := await self._try_everywhere(kind, settings)):
                if isinstance(self._backend, Rehearse):
                    self.ports = Ports(self._backend.launcher, self._admit_port)
                return Status(kind.mode, "; ".join(reasons), cure)
            reasons.append(f"cannot {kind.mode} ({reason})")
            cure = rehearse.cure() if kind is Rehearse else cure
        return Status("off", "; ".join(reasons), cure, is_lacking=wanted != "auto")

    async def _try_everywhere(self, kind: type[Backend], settings: Settings) -> str:
        """Why it does not work. Not every file system can hold a layer."""
        reasons: list[str] = []
        for place in places(settings.home, roots_of(settings.workspace, settings.add_dirs)):
            try:
                building = asyncio.to_thread(self._build, kind, place, settings.workspace)
                await asyncio.shield(building)
            except OSError as error:
                return error.strerror or str(error)
            try:
                await self._trial()
                return ""
            except OSError as error:
                reasons.append(error.strerror or str(error) or "it did not answer")
                self._retire()
                failed = self._retired.pop()
                failed.close()
                await asyncio.to_thread(failed.scratch.close)
        return next(iter(reasons), "no folder outside the project can hold its files")

    def _build(self, kind: type[Backend], place: Path, workspace: Path) -> None:
        scratch = Scratch(place)
        try:
            self.setup = furnish(scratch.home, workspace)
            self._backend = kind(scratch, scratch.claim(place / "caches" / self._project))
        except BaseException:
            scratch.close()
            raise

    async def _trial(self) -> None:
        run = await self.prepare(await asyncio.to_thread(self.view, [], []))
        try:
            async with asyncio.timeout(_TRIAL_SECONDS):
                with open(os.devnull, "wb") as nothing:
                    process = await run.start(["/bin/sh", "-c", "cd ."], {}, nothing.fileno())
                await process.wait()
                process.release()
            if process.returncode:
                raise OSError(f"a trial command ended with {process.returncode}")
        finally:
            run.close()


class Run:
    """One command in the sandbox, from before it starts until its changes are settled."""

    def __init__(
        self,
        sandbox: Sandbox,
        backend: Backend,
        view: View,
        settings: Settings,
        layer: Layer | None,
        writes: bool,
    ) -> None:
        self.view, self.layer, self.writes = view, layer, writes
        self.process: Tree | None = None
        self.is_job = False
        self.admit_port: Callable[[int], Awaitable[bool]] | None = None
        self.listener: socket.socket = backend.socket()
        """Where the command's proxy is to listen."""
        self.listener.bind(("127.0.0.1", 0))
        self.listener.listen(128)
        self.proxy_port: int = self.listener.getsockname()[1]
        self.most_bytes = int(settings.sandbox.max_write_mb * 1e6)
        self._sandbox, self._backend, self._limits = sandbox, backend, settings.sandbox
        self._watching: asyncio.Task[None] | None = None
        sandbox.runs.append(self)

    @property
    def killed_because(self) -> str:
        """The limit that stopped it."""
        return self.process.killed_because if isinstance(self.process, SandboxedProcess) else ""

    async def start(self, argv: list[str], env: dict[str, str], output: int) -> Tree:
        env = variables(env, self.proxy_port)
        command = Command(
            argv, env, self.view, self._limits, self.proxy_port, self.layer, self.writes
        )
        self.process = await self._backend.start(command, output)
        self._watching = asyncio.create_task(self._watch())
        return self.process

    def new_folder(self) -> Path:
        return self._backend.scratch.new_folder()

    def stop_watching(self) -> None:
        if self._watching:
            self._watching.cancel()

    def stop_for_size(self) -> None:
        if isinstance(self.process, SandboxedProcess):
            most = f"{self._limits.max_write_mb:,g} MB (sandbox.max_write_mb)"
            self.process.kill(f"it wrote more than {most}, or than the disk has room for")

    def close(self) -> None:
        if self in self._sandbox.runs:
            self._sandbox.runs.remove(self)
            self.stop_watching()
            self.listener.close()
            if self.layer:
                self.layer.close()
                remove_later(self.layer.folder)

    async def _watch(self) -> None:
        scratch = self._backend.scratch
        free = shutil.disk_usage(scratch.folder).free
        floor, pause = min(_LEAST_FREE_BYTES, free // 2), _POLL_SECONDS

        def is_too_large() -> bool:
            if self.layer:
                self.layer.keep_originals()
            own = [scratch.tmp, scratch.home, *([self.layer.folder] if self.layer else [])]
            is_full = shutil.disk_usage(scratch.folder).free < floor
            return is_full or sum(map(size_of, own)) >= self.most_bytes

        while True:
            await asyncio.sleep(pause)
            began = time.monotonic()
            with suppress(OSError):
                if await asyncio.to_thread(is_too_large):
                    break
            pause = max(
                _PORT_SECONDS if self.is_job else _POLL_SECONDS, 20 * (time.monotonic() - began)
            )
        self.stop_for_size()
        for folder in (scratch.tmp, scratch.home):  # or they would stop the next command too
            for each in folder.iterdir():
                if size_of(each) > self.most_bytes // 100:
                    remove(each)


def _kinds(*, may_rehearse: bool) -> Iterator[type[Backend]]:
    if may_rehearse:
        yield Rehearse
    yield {"darwin": Seatbelt}.get(sys.platform, Landlock)
