"""The streams that the SDK's client talks through."""

import json
from collections.abc import AsyncGenerator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
import anyio.to_thread
import httpx2
from mcp import types
from mcp.client import Transport
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage

from ...protocol.text import valid_unicode
from ...settings.hosts import is_loopback
from ...settings.keys import Keys
from .config import ServerConfig
from .process import MAX_MESSAGE, ServerProcess


@asynccontextmanager
async def over_pipes(
    process: ServerProcess, log: Callable[[str], None], ended: Callable[[], None]
) -> AsyncGenerator[Any]:
    deliver, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
    outgoing, collect = anyio.create_memory_object_stream[SessionMessage]()

    async def read() -> None:
        with deliver, suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
            while (line := await process.messages.get()) is not None:
                if message := _parsed(line):
                    await deliver.send(message)
                else:
                    log(line.decode(errors="replace"))
            ended()

    async def write() -> None:
        async for each in collect:
            process.send(each.message.model_dump_json(by_alias=True, exclude_unset=True).encode())

    with deliver, incoming, outgoing, collect:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(read)
            tasks.start_soon(write)
            yield incoming, outgoing
            tasks.cancel_scope.cancel()


def _parsed(line: bytes) -> SessionMessage | None:
    adapter = types.jsonrpc_message_adapter
    with suppress(ValueError):
        return SessionMessage(adapter.validate_json(line, by_name=False))
    # Stray bytes, or half an emoji where a server cut a text, must not lose the whole answer.
    with suppress(ValueError, RecursionError):
        text = json.dumps(json.loads(line.decode(errors="replace")), ensure_ascii=False)
        return SessionMessage(adapter.validate_json(valid_unicode(text), by_name=False))
    return None


class Http:
    def __init__(self, config: ServerConfig, keys: Keys, auth: httpx2.Auth | None) -> None:
        self.status = 0
        """Of the latest answer to a message; the SDK's errors leave it out."""
        self._config, self._keys, self._auth = config, keys, auth

    @asynccontextmanager
    async def transport(self) -> AsyncGenerator[Any]:
        url = self._config.url
        client = await anyio.to_thread.run_sync(self._client)  # it loads the certificates
        if self._config.kind == "sse":
            streams: Transport = sse_client(
                url,
                httpx_client_factory=lambda headers=None, timeout=None, auth=None: client,
                max_sse_event_size=MAX_MESSAGE,
            )
            async with streams as pair:
                yield pair
        else:
            streams = streamable_http_client(
                url, http_client=client, max_sse_event_size=MAX_MESSAGE
            )
            async with client, streams as pair:
                yield pair

    def _client(self) -> httpx2.AsyncClient:
        return httpx2.AsyncClient(
            headers=self._config.headers,
            auth=self._auth,
            trust_env=not is_loopback(self._config.url),
            timeout=httpx2.Timeout(30, read=None),  # each request has its own limit
            event_hooks={"request": [self._sending], "response": [self._answered]},
        )

    async def _sending(self, request: httpx2.Request) -> None:
        self._keys.hide([request.headers.get("Authorization", "").rpartition(" ")[2]])

    async def _answered(self, response: httpx2.Response) -> None:
        if response.request.method == "POST" or self._config.kind == "sse":
            self.status = response.status_code
