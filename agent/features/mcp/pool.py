"""The servers of one runtime, which all its sessions and sub-agents share."""

import asyncio
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

from ...plugins.api import Plugin
from ...protocol.errors import ToolError
from ...protocol.events import Level
from ...protocol.text import did_you_mean, one_line
from ...settings.load import trusted_folders
from ...settings.portable import portable_plugins
from ...state.context import SessionContext
from . import config
from .catalog import label_for
from .process import Launcher
from .server import Server
from .startup import Startup

_UNNOTICED_SECONDS, _PATIENCE = 0.5, 5


class ServerPool:
    """Starts, finds and ends the configured servers."""

    def __init__(self, plugin: Plugin) -> None:
        self.plugin = plugin
        self.launcher = Launcher(plugin.services.keys.strict_env)
        self.startup = Startup(plugin)
        self.servers: dict[str, Server] = {}
        self.problems: list[str] = []
        """Why files of servers could not be read."""
        self.reloads = 0
        """How often the user has reloaded, logged in or logged out."""
        self._followed: object = None

    def follow_settings(self) -> None:
        """The files are not read again for just any change, such as a saved rule."""
        if self._followed != self._inputs():
            self.load(lambda server: False)

    def load(self, restarts: Callable[[Server], bool]) -> None:
        """Start what is new or changed, end what is gone, and restart what is asked for."""
        configs, self.problems = config.load(self.plugin.services.settings)
        self._followed, old = self._inputs(), self.servers
        self.plugin.services.keys.hide(
            secret for each in configs.values() for secret in each.secrets
        )
        labels = {name: old[name].label for name in configs if name in old}
        # A name that is fit to be a label keeps it.
        for name in sorted(configs.keys() - old, key=lambda n: (label_for(n, ()) != n, n)):
            labels[name] = label_for(name, labels.values())
        self.servers = {}
        for problem in self.problems:
            self.notify(problem, "warning")
        for name, each in configs.items():
            if (server := old.get(name)) and server.config == each:
                del old[name]
                if restarts(server):
                    server.start()
            else:
                before, server = server, Server(self, each, labels[name])
                server.start(after=before)
                self.notify(server.warning, "warning")
            self.servers[name] = server
        for server in old.values():
            server.retire()

    def find(self, name: str) -> Server:
        known = {each.label: each for each in self.servers.values()} | self.servers
        if name not in known:
            guess = did_you_mean(name, known) or " /mcp lists them."
            raise ToolError(f"There is no MCP server {one_line(name, 60)}.{guess}")
        return known[name]

    def would_wait(self, ctx: SessionContext, servers: Iterable[Server]) -> bool:
        wait, has_sdk = ctx.settings.mcp.wait, self.startup.has_sdk
        return wait > 0 and any(
            not (has_sdk and time.monotonic() > each.unsettled_at + wait)
            for each in servers
            if not each.settled.is_set()
        )

    async def settle(self, ctx: SessionContext, servers: Iterable[Server], wait: float = 0) -> None:
        """Wait for catalogs that are on their way, up to `wait` seconds from each start."""
        wait = wait or max(ctx.settings.mcp.wait, _PATIENCE)
        if not (awaited := [each for each in servers if not each.settled.is_set()]):
            return
        self.startup.hurry()

        def say_why() -> None:
            if names := ", ".join(each.name for each in awaited if not each.settled.is_set()):
                ctx.notify(f"Waiting briefly for MCP servers: {names}.")

        saying = asyncio.get_running_loop().call_later(_UNNOTICED_SECONDS, say_why)
        try:
            if not self.startup.has_sdk:
                with suppress(Exception):  # each server reports it
                    await self.startup.sdk()
                await asyncio.sleep(0)  # their clocks start now
            for server in awaited:
                with suppress(TimeoutError):
                    async with asyncio.timeout(server.unsettled_at + wait - time.monotonic()):
                        await server.settled.wait()
        finally:
            saying.cancel()

    def notify(self, text: str, level: Level = "info") -> None:
        for ctx in self.plugin.open_sessions if text else ():
            if ctx.parent is None:
                ctx.notify(text, level)

    def notify_problems(self, ctx: SessionContext) -> None:
        complaints = (server.warning for server in self.servers.values())
        for text in filter(None, (*self.problems, *complaints)):
            ctx.notify(text, "warning")

    def _inputs(self) -> object:
        settings = self.plugin.services.settings
        plugged = [each.servers for each in portable_plugins(settings)]
        return settings.mcp.servers, trusted_folders(settings), plugged
