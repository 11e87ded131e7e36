"""One server, reached through its protocol's SDK, which is imported only when it is needed."""

import asyncio
import json
import os
from collections.abc import Callable, Generator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from ..protocol.errors import ModelError, SettingsError
from ..protocol.messages import Json
from ..settings.schema import ProtocolName
from . import failures

if TYPE_CHECKING:
    from httpx2 import Response

_CONNECT_SECONDS = 5


@dataclass(frozen=True)
class Endpoint:
    """Where a server is, its protocol, and the credentials for it."""

    name: str
    """The provider's; empty for a bare base URL."""
    base_url: str = field(repr=False)
    protocol: ProtocolName
    key: str = field(default="", repr=False)
    headers: Mapping[str, str] = field(default_factory=dict[str, str], repr=False)
    needs_key: bool = False
    key_advice: str = failures.KEY_ADVICE

    @property
    def shown_url(self) -> str:
        """Without any user:password or query, since this is shown and stored."""
        parts = urlsplit(self.base_url)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


class BadEnvironment(failures.Unreachable):
    """A proxy or certificate variable is at fault, not the server."""


class Rejected(Exception):
    """An HTTP status that is no success. `error` says it for the user."""

    def __init__(self, status: int, body: str, error: ModelError) -> None:
        self.status, self.body, self.error = status, body, error


class Connection:
    """An HTTP client for one endpoint, built on first use."""

    def __init__(self, endpoint: Endpoint, stored_key: Callable[[str], str]) -> None:
        self.endpoint = endpoint
        self._stored_key = stored_key
        self._client: asyncio.Future[Any] | None = None
        self._sdk: Any = None
        self.is_reused: bool | None = True if endpoint.base_url.startswith("https:") else None
        """Whether a connection is kept for the next request. Without TLS, a first reply decides."""

    async def open(self) -> Any:
        """The SDK's client. Raises `ModelError` if a key is needed and none is found."""
        if self._client is None or (self._client.done() and not self._is_open()):
            self._client = asyncio.ensure_future(asyncio.to_thread(self._build_client))
        return await asyncio.shield(self._client)

    async def close(self) -> None:
        if self._client and self._is_open():
            await self._client.result().close()

    async def post(self, path: str, body: bytes, headers: dict[str, str]) -> "Response":
        """The response, still unread; the caller closes it. Raises `Rejected` or `ModelError`."""
        client = await self.open()
        import httpx2

        # Bytes in and bytes out skip the SDK's typed layers, whose cost grows with the history.
        with self._failures():
            response: Response = await client.post(
                self.endpoint.base_url + path,
                cast_to=httpx2.Response,
                content=body,
                stream=True,
                options={"headers": headers | self._closing()},
            )
        if self.is_reused is None:  # llama.cpp drops a connection that is used again
            self.is_reused = response.headers.get("Server") != "llama.cpp"
        return response

    async def get(self, url: str, seconds: float, body: Json | None = None) -> Any:
        """A JSON document; with `body`, it is asked for by POST. Raises `ModelError`."""
        client = await self.open()
        import httpx2

        ask = client.get if body is None else partial(client.post, body=body)
        # Outside its OpenAI-compatible paths, Gemini takes a key only in a header of its own.
        is_native = self.endpoint.name == "gemini" and not url.startswith(self.endpoint.base_url)
        headers = {"Authorization": self._sdk.Omit(), "x-goog-api-key": client.api_key}
        options = {"headers": (headers if is_native else {}) | self._closing()}
        try:
            with self._failures():
                async with asyncio.timeout(seconds):
                    response = await ask(url, cast_to=httpx2.Response, options=options)
                    return json.loads(response.content)
        except Rejected as rejected:
            raise rejected.error from None
        except self.breaks:
            raise failures.unreachable(self.endpoint.shown_url) from None
        except (ValueError, RecursionError):
            raise ModelError(*failures.GARBLED) from None

    @property
    def breaks(self) -> tuple[type[Exception], ...]:
        """What reading a response raises when the connection breaks. Only once it is open."""
        import httpx2

        return httpx2.HTTPError, OSError, self._sdk.APIConnectionError

    def _closing(self) -> dict[str, str]:
        return {} if self.is_reused else {"Connection": "close"}

    def _is_open(self) -> bool:
        client = self._client
        return bool(client and client.done() and not client.cancelled() and not client.exception())

    @contextmanager
    def _failures(self) -> Generator[None]:
        from ..system.http_client import BREAKS, EnvironmentFailure

        try:
            yield
        except self._sdk.APIStatusError as caught:
            response: Response = caught.response
            status, body = response.status_code, response.text
            error = failures.http_error(status, body, response.headers, self.endpoint.key_advice)
            raise Rejected(status, body, error) from None
        except self._sdk.APIConnectionError as caught:
            cause: BaseException | None = caught.__cause__
            if isinstance(cause, EnvironmentFailure):
                problem = f"Cannot connect to the model server at {self.endpoint.shown_url}"
                raise BadEnvironment(problem, str(cause), retry=cause.may_pass) from None
            if isinstance(cause, BREAKS):
                raise ModelError(*failures.CUT_OFF, retry=True) from None
            raise failures.unreachable(self.endpoint.shown_url, str(cause)) from None

    def _build_client(self) -> Any:
        endpoint = self.endpoint
        try:
            key = endpoint.key or self._stored_key(endpoint.base_url)
        except SettingsError as error:
            raise ModelError(str(error).rstrip(".")) from None
        if endpoint.needs_key and not key:
            whose = endpoint.name or endpoint.shown_url
            raise failures.BadKey(f"There is no key for {whose}", endpoint.key_advice)
        if not (key.isascii() and key.isprintable()):
            raise failures.BadKey(
                "The API key holds a character that no key has", endpoint.key_advice
            )
        anthropic = endpoint.protocol == "messages"
        sdk: Any = import_module("anthropic" if anthropic else "openai")
        self._sdk = sdk
        from ..system.http_client import http_client

        options: dict[str, Any] = {
            "base_url": endpoint.base_url,
            "api_key": key or "none",
            "max_retries": 0,
            "timeout": sdk.Timeout(None, connect=_CONNECT_SECONDS),
            "default_headers": self._headers(key or "none", sdk.Omit()),
            "http_client": http_client(resends=True),
        }
        if anthropic:
            return sdk.AsyncAnthropic(**options, open_telemetry=False)
        return sdk.AsyncOpenAI(**options)

    def _headers(self, key: str, omit: object) -> dict[str, object]:
        endpoint = self.endpoint
        vendor = "ANTHROPIC" if endpoint.protocol == "messages" else "OPENAI"
        # The SDK would send its vendor's headers from the environment to any server.
        ambient = os.environ.get(f"{vendor}_CUSTOM_HEADERS", "").split("\n")
        names = [line.partition(":")[0].strip() for line in ambient if ":" in line]
        pairs: list[tuple[str, object]] = [(name, omit) for name in names]
        pairs += [("OpenAI-Organization", omit), ("OpenAI-Project", omit)]
        pairs.append(("Authorization", f"Bearer {key}"))
        if vendor == "ANTHROPIC":
            pairs.append(("X-Api-Key", key))  # other servers of this protocol read only this
        pairs += endpoint.headers.items()
        last = {name.lower(): value for name, value in pairs}
        return {name: last[name.lower()] for name, _ in pairs}
