"""Registers the feature `mcp`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from ...plugins.api import Plugin
from ...settings.load import setup_file, trusted_folders, untrusted_folders
from ...settings.portable import portable_plugins
from ...settings.schema import Settings
from ...settings.sections import USER_FILE, WORKSPACE_FILE
from ...state.context import SessionContext

if TYPE_CHECKING:
    from .pool import ServerPool

_USAGE = "[NAME | logs NAME | reload [NAME] | login NAME | logout NAME]"
_FIXED = "mcp.fixed"
"""A session's record of the tools that it began with, where that list must not change."""


class _Feature:
    def __init__(self, plugin: Plugin) -> None:
        self._plugin = plugin
        self._pool: ServerPool | None = None

    def pool(self) -> "ServerPool":
        if self._pool is None:
            from .disclosure import ToolDisclosure
            from .pool import ServerPool
            from .prompts import PromptCommands

            self._pool = ServerPool(self._plugin)
            ToolDisclosure(self._plugin, self._pool, _FIXED)
            PromptCommands(self._plugin, self._pool)
        return self._pool

    def follow_settings(self) -> None:
        if self._plugin.open_sessions and (
            self._pool or _names_servers(self._plugin.services.settings)
        ):
            self.pool().follow_settings()

    async def session_opened(self, ctx: SessionContext) -> None:
        if self._pool and ctx.parent is None:
            self._pool.notify_problems(ctx)
        if ctx.history.get(_FIXED):  # they stay listed, even if their servers are gone
            self.pool()
        self.follow_settings()

    def claims(self) -> list[str]:
        settings = self._plugin.services.settings
        if not _has_file(settings, untrusted_folders(settings)):
            return []
        from .config import claims, untrusted_files

        names = untrusted_files(settings)
        return [claim for name in names for claim in claims(settings.workspace / name, name)]

    async def command(self, ctx: SessionContext, rest: str) -> str:
        from .commands import run

        return await run(self._plugin, self.pool(), ctx, rest, _USAGE)


async def activate(plugin: Plugin) -> None:
    feature = _Feature(plugin)
    plugin.on_session(feature.session_opened)
    plugin.on_settings(feature.follow_settings)
    plugin.add_trust_claims(feature.claims)
    description = "Show MCP servers, their tools and logs; reload or log in"
    plugin.add_command("mcp", description, feature.command, _USAGE)


def _names_servers(settings: Settings) -> bool:
    return (
        bool(settings.mcp.servers)
        or any(each.servers for each in portable_plugins(settings))
        or os.path.lexists(settings.home / USER_FILE)
        or _has_file(settings, trusted_folders(settings))
    )


def _has_file(settings: Settings, folders: list[Path]) -> bool:
    return any(os.path.lexists(setup_file(settings, each, WORKSPACE_FILE)) for each in folders)
