"""Makes every HTTP client, so that all agree on proxies and certificates."""

import asyncio
import socket
import ssl
import time
from collections.abc import Callable
from typing import Any

import httpx2

from ..protocol.errors import SettingsError
from ..protocol.text import one_line
from .hosts import Proxy, proxy_for

# Another kind of server at a SOCKS proxy's address would wait for the rest of the greeting.
_GREETING_SECONDS = 15
_STALE_SECONDS = 2
"""A connection that breaks later than this was not yet closed when the request went out."""
BREAKS = (httpx2.RemoteProtocolError, httpx2.ReadError, httpx2.WriteError)
# A router drops a connection that stays silent, as one does while a model thinks.
_KEEP_ALIVE = [(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)] + [
    (socket.IPPROTO_TCP, getattr(socket, name), 60)
    for name in ("TCP_KEEPIDLE", "TCP_KEEPALIVE", "TCP_KEEPINTVL")
    if hasattr(socket, name)
]


class EnvironmentFailure(httpx2.ProxyError):
    """A proxy or certificate variable is at fault. The text names it, and is safe to show."""

    def __init__(self, text: str, *, may_pass: bool = False) -> None:
        super().__init__(text)
        self.may_pass = may_pass


def http_client(*, resends: bool = False, **options: Any) -> httpx2.AsyncClient:
    """`options` are those of `httpx2.AsyncClient`. Its requests can raise `EnvironmentFailure`."""
    transport = _ResendingTransport() if resends else Transport()
    return httpx2.AsyncClient(transport=transport, trust_env=False, **options)


class Transport(httpx2.AsyncBaseTransport):
    """Chooses the proxy for each request anew: a redirect or a login leads to other hosts."""

    def __init__(self, choose: Callable[[str], Proxy | None] = proxy_for) -> None:
        self._choose = choose
        self._pools: dict[tuple[Proxy | None, bool], httpx2.AsyncHTTPTransport] = {}

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        try:
            proxy = self._choose(str(request.url))
        except SettingsError as error:
            raise EnvironmentFailure(str(error).removesuffix(".")) from None
        key = proxy, request.url.scheme == "https"
        if key not in self._pools:
            self._pools.setdefault(key, await asyncio.to_thread(_pool, *key))
        pool = self._pools[key]
        return await (
            _send_through(proxy, pool, request) if proxy else pool.handle_async_request(request)
        )

    async def aclose(self) -> None:
        while self._pools:
            await self._pools.popitem()[1].aclose()


class _ResendingTransport(Transport):
    """Sends a request again if it met a kept connection that the server was just closing."""

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        is_new = False

        async def notice_connecting(event: str, _: object) -> None:
            nonlocal is_new
            is_new |= "connect_tcp" in event

        request.extensions["trace"] = notice_connecting
        while True:  # each failure takes one connection out of the pool
            began = time.monotonic()
            try:
                return await super().handle_async_request(request)
            except BREAKS:
                if is_new or time.monotonic() - began > _STALE_SECONDS:
                    raise


def cause_of(error: BaseException | None, kind: type[Exception]) -> Exception | None:
    while error and not isinstance(error, kind):
        error = error.__cause__ or error.__context__
    return error


def _pool(proxy: Proxy | None, is_secure: bool) -> httpx2.AsyncHTTPTransport:
    try:
        # Loading the trusted certificates is slow, and plain HTTP will see none.
        tls = httpx2.create_ssl_context() if is_secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    except OSError:
        raise EnvironmentFailure("SSL_CERT_FILE names no readable file of certificates") from None
    return httpx2.AsyncHTTPTransport(tls, proxy=proxy and proxy.url, socket_options=_KEEP_ALIVE)


async def _send_through(
    proxy: Proxy, pool: httpx2.AsyncHTTPTransport, request: httpx2.Request
) -> httpx2.Response:
    async def time_greeting(event: str, details: object) -> None:
        if trace := request.extensions.get("trace"):
            await trace(event, details)
        if "setup_socks5" in event and not clock.expired():
            end = asyncio.get_running_loop().time() + _GREETING_SECONDS
            clock.reschedule(end if event.endswith(".started") else None)

    # A copy, because a redirect hands the request's extensions on.
    traced = httpx2.Request(
        request.method,
        request.url,
        headers=request.headers,
        stream=request.stream,
        extensions={**request.extensions, "trace": time_greeting},
    )
    try:
        async with asyncio.timeout(None) as clock:
            response = await pool.handle_async_request(traced)
    except TimeoutError:
        raise EnvironmentFailure(f"{proxy} gave no SOCKS5 answer") from None
    except httpx2.ProxyError as error:
        said = one_line(str(error), 120).rstrip(".")
        may_pass = said.startswith(("5", "Proxy Server could not connect"))
        raise EnvironmentFailure(f"{proxy} refused ({said})", may_pass=may_pass) from None
    except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
        if cause_of(error, ssl.SSLError) and proxy.scheme != "https":
            raise  # the server's own certificate or handshake
        how = "secure connection" if cause_of(error, ssl.SSLError) else "connection"
        raise EnvironmentFailure(f"no {how} could be made through {proxy}", may_pass=True) from None
    if response.status_code == 407:
        await response.aclose()
        raise EnvironmentFailure(f"{proxy} wants a valid user name and password")
    return response
