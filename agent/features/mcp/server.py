"""One configured server: its state, its log, and the task that owns its connection."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Protocol, TypeVar

from ...plugins.api import Plugin
from ...protocol.errors import ToolError
from ...protocol.events import Level
from ...protocol.text import one_line, plain
from ...system.uncancellable import finish
from .cache import CatalogCache
from .catalog import Catalog
from .config import ServerConfig
from .errors import Disconnected, LoginNeeded, ServerError, SessionLost
from .process import Launcher, ServerProcess
from .startup import Startup

if TYPE_CHECKING:
    from mcp.client.oauth import Challenge

    from .connection import Connection

State = Literal["disabled", "connecting", "ready", "failed", "needs login"]
T = TypeVar("T")

_PROGRESS_EXTENDS = 10
"""However much progress it reports, a call ends after this many timeouts."""
_RELIST_PAUSE, _RELIST_PATIENCE = 0.05, 5
_MAX_BYTES, _KEPT_LINES, _LONGEST_LINE = 1_000_000, 200, 2_000


class Owner(Protocol):
    """What a server needs of its pool."""

    plugin: Plugin
    launcher: Launcher
    startup: Startup

    def notify(self, text: str, level: Level) -> None: ...


class Server:
    """One configured server, which connects in the background and reconnects on use."""

    def __init__(self, owner: Owner, config: ServerConfig, label: str) -> None:
        self.config, self.label = config, label
        self.name = one_line(config.name, 60)
        self.state: State = "disabled" if config.disabled else "failed"
        self.problem = config.problem
        self._owner, self._services = owner, owner.plugin.services
        self.cache = CatalogCache(self._services.settings.home, config, self._services.keys)
        self.catalog = self.cache.load() if self.is_enabled else None
        """It outlasts a crash, so that the tools stay and their next use reconnects."""
        self.has_listed = False
        """The catalog is the server's own word, and not remembered from an earlier run."""
        self.settled = asyncio.Event()
        """Set unless a catalog is on its way."""
        self.settled.set()
        self.unsettled_at = 0.0
        self.challenge: Challenge | None = None
        path = self._services.settings.home / "logs" / f"mcp-{label}.log"
        self.log = ServerLog(path, self._services.keys.redact)
        self._task: asyncio.Task[None] | None = None
        self._connection: Connection | None = None
        self._stale = asyncio.Event()
        self._retired = False

    @property
    def is_enabled(self) -> bool:
        return not (self.config.disabled or self.config.problem)

    @property
    def is_unknown(self) -> bool:
        """It is starting, and nothing is remembered of it."""
        return self.state == "connecting" and self.catalog is None

    @property
    def warning(self) -> str:
        """The sentence that says what is wrong, and what to do; "" if nothing is."""
        start = f"The MCP server {self.name}"
        if self.state == "needs login":
            return f"{start} needs a login: /mcp login {self.label}"
        if self.state != "failed":
            return ""
        if self.config.problem:
            return f"{start} is off: {self.problem}. Correct that, then /mcp reload."
        if self.has_listed:
            return f"{start} stopped: {self.problem}. Its next use reconnects."
        cure = f"See /mcp logs {self.label}, then /mcp reload."
        return f"{start} did not start: {self.problem}. {cure}"

    def start(self, after: "Server | None" = None) -> None:
        """Connect afresh, once the connection before, or that of `after`, has ended."""
        if self._retired or not self.is_enabled:
            return
        earlier = (after or self)._cancel()
        self.state, self.problem, self._connection = "connecting", "", None
        self._unsettle()
        self._task = self._owner.plugin.spawn(self._run(earlier))

    def retire(self) -> None:
        self._retired, self._connection = True, None
        self.state, self.problem = "failed", "it was reloaded or removed"
        self._cancel()
        self.settled.set()

    def forget(self) -> None:
        """What it offered, such as to a user who has logged out."""
        self.catalog, self.has_listed = None, False
        self.cache.forget()

    async def relisted(self) -> None:
        """Wait a little for a list that it has announced."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self.settled.wait(), _RELIST_PATIENCE)

    async def request(
        self,
        send: "Callable[[Connection, Callable[[], None]], Awaitable[T]]",
        again: bool = True,
    ) -> T:
        """`send` also gets a function to call at each sign of progress."""
        connection, limit = await self.connected(), self._services.settings.mcp.timeout
        loop = asyncio.get_running_loop()
        latest = loop.time() + limit * _PROGRESS_EXTENDS
        timer = asyncio.timeout(limit)

        def extend() -> None:
            if not (timer.expired() or is_over):
                timer.reschedule(min(loop.time() + limit, latest))

        is_over = False
        try:
            async with timer:
                return await send(connection, extend)
        except TimeoutError:
            late = f"did not answer within {limit:g} s (mcp.timeout), so the call was cancelled"
            raise ToolError(f"The MCP server {self.name} {late}; its outcome is unknown.") from None
        except SessionLost as failure:
            if not again:
                raise self._error(failure) from None
            await connection.drained()
            if self._connection is connection:
                self.start()
        except LoginNeeded as failure:
            self.challenge = connection.challenge
            if self._connection is connection:
                self._cancel()
                self._fail(failure)
            raise ToolError(self.warning or f"{self.name} needs a login.") from None
        except Disconnected as failure:
            why = await self._why_disconnected(connection) or str(failure)
            unknown = "The call's outcome is unknown; the next one reconnects."
            raise ToolError(f"The MCP server {self.name} stopped: {why}. {unknown}") from None
        except ServerError as failure:
            raise self._error(failure) from None
        finally:
            is_over = True
        return await self.request(send, again=False)

    def _error(self, failure: ServerError) -> ToolError:
        return ToolError(f"The MCP server {self.name} answered with an error: {failure}")

    async def _why_disconnected(self, connection: "Connection") -> str:
        if self._connection is connection and self._task:
            connection.ended.set()
            await asyncio.wait([self._task])
        return self.problem

    async def connected(self) -> "Connection":
        """Raises `ToolError` with the reason if it cannot be."""
        self._owner.startup.hurry()
        if self.state in ("failed", "needs login"):
            self.start()
        while self.state == "connecting":
            await self.settled.wait()
        if self._connection is None:
            raise ToolError(self.warning or f"The MCP server {self.name} is disabled.")
        return self._connection

    def _cancel(self) -> asyncio.Task[None] | None:
        if self._task and not self._task.cancelling():
            self._task.cancel()
        return self._task

    def _unsettle(self) -> None:
        self.settled.clear()
        self.unsettled_at = time.monotonic()

    def _changed(self) -> None:
        self._stale.set()
        if self.state == "ready" and self.settled.is_set():
            self._unsettle()

    async def _run(self, earlier: asyncio.Task[None] | None) -> None:
        if earlier:  # a server may hold a port or a lock
            await finish(asyncio.wait([earlier]))
        await self._owner.startup.may_spawn.wait()
        if not await self._attempt(probes=self.config.kind != "sse"):
            self.log.add("[client] It ended when asked for the newest protocol; trying the older.")
            await self._attempt(probes=False)

    async def _attempt(self, *, probes: bool) -> bool:
        """False if the probe may have killed it: some older servers die of an unknown request."""
        task = asyncio.current_task()
        assert task
        outside = f"; it runs in {self.config.cwd} until you /trust the workspace"
        self.log.add(f"[client] Connecting{outside if self.config.kept_out else ''}")
        async with AsyncExitStack() as owned:
            process, was_probed = None, False
            try:
                if self.config.kind == "stdio":
                    running = self._owner.launcher.running(self.config, self.log.add)
                    process = await owned.enter_async_context(running)
                connect = await self._sdk(process)
                was_probed = probes and bool(process and not process.exited.is_set())
                log, changed = self.log.add, self._changed
                opened = connect(self.config, self._services, process, log, changed, probes=probes)
                await self._serve(opened, process)
                failure = Disconnected("the connection closed")
            except ServerError as error:
                failure = error
            except Exception as error:
                failure = ServerError(f"{type(error).__name__}: {error}")
            if task.cancelling():
                return True
            if process and isinstance(failure, Disconnected):
                if was_probed and self.state == "connecting":
                    return False
                failure = Disconnected(await process.ending(self._services.keys.redact))
            self._fail(failure)
            return True

    async def _sdk(self, process: ServerProcess | None) -> "type[Connection]":
        """A server that dies at once is reported without it."""
        loading = asyncio.ensure_future(self._owner.startup.sdk())
        waits = [loading, *([asyncio.ensure_future(process.exited.wait())] if process else [])]
        try:
            await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
            if not loading.done():
                raise Disconnected("it ended")
            return loading.result()
        finally:
            for each in waits:
                each.cancel()

    async def _serve(self, connection: "Connection", process: ServerProcess | None) -> None:
        limit = self._services.settings.mcp.connect_timeout
        self._unsettle()  # loading the SDK is not held against the server
        self._stale.clear()
        try:
            async with asyncio.timeout(limit) as timer, connection.opened():
                self._set_catalog(await connection.catalog())
                timer.reschedule(None)
                self.state, self._connection = "ready", connection
                if process:
                    process.was_ready = True
                self.settled.set()
                self.log.add(f"[client] Connected: {self.catalog and self.catalog.about}")
                following = asyncio.create_task(self._follow(connection, limit))
                try:
                    await connection.ended.wait()
                finally:
                    following.cancel()
        except TimeoutError:
            raise ServerError(
                f"it did not answer within {limit:g} s (mcp.connect_timeout)"
            ) from None
        finally:
            self.challenge = connection.challenge

    async def _follow(self, connection: "Connection", limit: float) -> None:
        while await self._stale.wait():
            self._stale.clear()
            try:
                self._set_catalog(await asyncio.wait_for(connection.catalog(), limit))
            except Disconnected:
                return connection.ended.set()
            except (ServerError, TimeoutError) as error:
                why = one_line(str(error)) or "it did not answer"
                self._owner.notify(
                    f"The MCP server {self.name} keeps its old tools: {why}.", "warning"
                )
            # After a restart, `settled` belongs to the next connection.
            if self._connection is connection and not self._stale.is_set():
                self.settled.set()
            await asyncio.sleep(_RELIST_PAUSE)  # a server may announce a change at each listing
        return None

    def _set_catalog(self, catalog: Catalog) -> None:
        known = self.catalog.left_out if self.catalog else ()
        if new := [each for each in catalog.left_out if each not in known]:
            self.log.add("\n".join(f"[client] {each}" for each in new))
            more = f" /mcp {self.label} names the rest." if len(new) > 3 else ""
            self._owner.notify(f"MCP server {self.name}: {' '.join(new[:3])}{more}", "warning")
        if catalog != self.catalog:
            self.catalog = catalog
            self.cache.save(catalog)
        self.has_listed = True

    def _fail(self, failure: ServerError) -> None:
        self.state = "needs login" if isinstance(failure, LoginNeeded) else "failed"
        self.problem = one_line(self._services.keys.redact(str(failure)), 300).rstrip(".")
        self._connection = None
        self.settled.set()
        self.log.add(f"[client] Not connected: {self.problem}")
        self._owner.notify(self.warning, "warning")


class ServerLog:
    """A server's stderr and log messages, and what became of its connection."""

    def __init__(self, path: Path, redact: Callable[[str], str]) -> None:
        self.path, self._redact = path, redact
        self.lines: deque[str] = deque(maxlen=_KEPT_LINES)
        self.unwritable = ""
        """Why the file lacks the latest lines."""

    def add(self, text: str) -> None:
        now = time.strftime("%Y-%m-%d %H:%M:%S")
        said = (line for line in self._redact(plain(text)).split("\n") if line.strip())
        lines = [f"{now} {line[:_LONGEST_LINE]}" for line in said]
        self.lines.extend(lines)
        try:
            if self.path.exists() and self.path.stat().st_size > _MAX_BYTES:
                self.path.replace(self.path.with_suffix(".log.1"))
            self.path.touch(0o600)
            with self.path.open("a", encoding="utf-8") as file:
                file.writelines(f"{line}\n" for line in lines)
            self.unwritable = ""
        except OSError as error:
            self.unwritable = str(error.strerror)
