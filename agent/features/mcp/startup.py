"""When servers start and the SDK loads: after the first request has left, or when wanted.

The SDK takes longer to import than all of Transom, and holds the interpreter while it does.
"""

import asyncio
import sys
import threading
from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING

from ...plugins.api import Plugin
from ...state.context import SessionContext

if TYPE_CHECKING:
    from .connection import Connection

_IDLE_SECONDS = 1.0
"""Without a turn for this long, someone is still writing the first prompt."""
_SENDING_SECONDS = 0.3
"""From a model's client being ready until its request has left."""
_SWITCH_SECONDS = 0.0005
"""During the import, the loop waits this long after each system call. The default is 5 ms."""


class Startup:
    """Holds back the servers' processes and the SDK, once for each runtime."""

    def __init__(self, plugin: Plugin) -> None:
        self.may_spawn, self._may_import = asyncio.Event(), asyncio.Event()
        self._plugin = plugin
        self._sdk: asyncio.Future[type[Connection]] | None = None
        self._is_following = False
        if plugin.services.resident or any(ctx.attended for ctx in plugin.open_sessions):
            plugin.spawn(self._when_idle())

    @property
    def has_sdk(self) -> bool:
        return bool(self._sdk and self._sdk.done())

    def hurry(self) -> None:
        """Someone waits for a server."""
        self.may_spawn.set()
        self._may_import.set()

    def follow(self, ctx: SessionContext) -> None:
        """A request is about to be sent."""
        if not (self._is_following or self._may_import.is_set()):
            self._is_following = True
            self._plugin.spawn(self._after_request(ctx))

    async def sdk(self) -> "type[Connection]":
        await self._may_import.wait()
        if self._sdk is None:
            self._sdk = asyncio.get_running_loop().create_future()
            # A daemon, so that a run which has ended does not wait for the import.
            threading.Thread(target=_import_sdk, args=(self._sdk,), daemon=True).start()
        return await asyncio.shield(self._sdk)

    async def _when_idle(self) -> None:
        await asyncio.sleep(_IDLE_SECONDS)
        if not self._is_following:
            self.hurry()

    async def _after_request(self, ctx: SessionContext) -> None:
        with suppress(Exception):  # the turn reports it
            if provider := ctx.route.provider():
                await provider.warm()
        self.may_spawn.set()
        await asyncio.sleep(_SENDING_SECONDS)
        self.hurry()


def _import_sdk(result: "asyncio.Future[type[Connection]]") -> None:
    settle = result.get_loop().call_soon_threadsafe
    usual = sys.getswitchinterval()
    sys.setswitchinterval(min(usual, _SWITCH_SECONDS))
    with suppress(RuntimeError):  # the loop has closed
        try:
            # The model's SDK may load in another thread. Where the two share a circular import,
            # Python may fail one of them, once.
            with suppress(ImportError, AttributeError, RuntimeError):
                import_module(".connection", __package__)
            from .connection import Connection
        except Exception as error:
            settle(result.set_exception, error)
        else:
            settle(result.set_result, Connection)
    if usual > _SWITCH_SECONDS:  # else another runtime's import restores it
        sys.setswitchinterval(usual)
