"""One live connection, through the SDK. Importing this is slow, so it is done in a thread."""

import asyncio
import json
import logging
import time
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import asynccontextmanager
from contextvars import ContextVar
from importlib.metadata import version
from typing import Any, cast

import httpx2
from mcp import Client, types
from mcp.client.oauth import AuthorizationRequiredError, Challenge, OAuthError
from mcp.client.subscriptions import ListenNotSupportedError, SubscriptionLost
from mcp.shared.dispatcher import ProgressFnT
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from mcp_types.methods import validate_server_result
from pydantic import BaseModel, ValidationError

from ...protocol.messages import Json
from ...protocol.text import one_line
from ...state.services import Services
from . import oauth, schemas
from .catalog import Catalog, RemotePrompt, RemoteTool
from .config import ServerConfig
from .errors import Disconnected, LoginNeeded, ServerError, SessionLost
from .process import ServerProcess
from .transports import HttpTransport, over_pipes

_CLIENT = types.Implementation(name="transom", version=version("transom"))
_MAX_PAGES = 100
_LONGEST_PAUSE = 300
_DRAIN_SECONDS, _PROBE_SECONDS = 5, 3
_SHOWN_OF_A_BAD_BLOCK = 1_000
_Next = Callable[[Any], Awaitable[Json]]
_current_log: ContextVar[Callable[[str], None] | None] = ContextVar("mcp_log", default=None)


class _ToServerLog(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if log := _current_log.get():
            log(f"[client] {record.getMessage()}")


# Without a handler, the SDK's warnings would be printed over the screen.
for _logger in map(logging.getLogger, ("mcp.client", "mcp.shared", "client")):
    _logger.addHandler(_ToServerLog(logging.WARNING))
    _logger.propagate = False


class Connection:
    """An open session with a server."""

    def __init__(
        self,
        config: ServerConfig,
        services: Services,
        process: ServerProcess | None,
        log: Callable[[str], None],
        changed: Callable[[], None],
        *,
        probes: bool,
    ) -> None:
        """`probes`: it asks for the newest protocol before it falls back to the handshake."""
        self.ended = asyncio.Event()
        self.challenge: Challenge | None = None
        """What the server said when it last asked for a login."""
        self._config, self._log, self._changed = config, log, changed
        self._left_out: list[str] = []
        self._free_form: set[str] = set()
        self._probed = False
        self._requests: set[asyncio.Future[None]] = set()
        auth = oauth.auth_for(services.settings.home, config) if config.uses_oauth else None
        self._http = HttpTransport(config, services.keys, auth)
        self._client = Client(
            over_pipes(process, log, self.ended.set) if process else self._http.transport(),
            client_info=_CLIENT,
            message_handler=self._received,
            log_level="info",
            middleware=[self._check_stream, self._limit_probe, self._mend_tools, self._mend_result],
            validate_tool_results=False,
            mode="auto" if probes else "legacy",
            cache=None,
        )

    @asynccontextmanager
    async def opened(self) -> AsyncGenerator[None]:
        """The same task must enter and leave. Whatever goes wrong is raised as a `ServerError`."""
        _current_log.set(self._log)
        try:
            async with self._client:
                listening = asyncio.create_task(self._listen())
                try:
                    yield
                finally:
                    listening.cancel()
        except Exception as error:
            raise self._failure(error) from None

    async def catalog(self) -> Catalog:
        client, can = self._client, self._client.server_capabilities
        self._left_out, self._free_form = [], set()
        tools = await self._all(client.list_tools, "tools") if can.tools else []
        try:
            prompts = await self._all(client.list_prompts, "prompts") if can.prompts else []
        except (Disconnected, LoginNeeded):
            raise
        except ServerError as failure:
            prompts = []
            self._left_out.append(f"Its prompts are off: {failure}.")
        info = client.server_info
        return Catalog(
            f"{f'{info.name} {info.version}, ' if info else ''}protocol {client.protocol_version}",
            client.instructions or "",
            tuple({each["name"]: _tool(each, self._free_form) for each in tools}.values()),
            tuple({each["name"]: _prompt(each) for each in prompts}.values()),
            can.resources is not None,
            tuple(self._left_out),
        )

    async def call(self, name: str, arguments: Json, progress: ProgressFnT) -> Json:
        return await self._ask(self._client.call_tool(name, arguments, progress_callback=progress))

    async def resources(self) -> Json:
        resources = await self._all(self._client.list_resources, "resources")
        templates = await self._all(self._client.list_resource_templates, "resourceTemplates")
        return {"resources": resources, "templates": templates}

    async def read(self, uri: str) -> Json:
        return await self._ask(self._client.read_resource(uri))

    async def prompt(self, name: str, arguments: dict[str, str]) -> Json:
        return await self._ask(self._client.get_prompt(name, arguments))

    async def drained(self) -> None:
        """Wait a little for the requests under way, whose outcome closing would leave unknown."""
        if self._requests:
            await asyncio.wait(set(self._requests), timeout=_DRAIN_SECONDS)

    async def _ask(self, request: Awaitable[BaseModel]) -> Json:
        self._requests.add(answered := asyncio.get_running_loop().create_future())
        try:
            return (await request).model_dump(mode="json", by_alias=True, exclude_none=True)
        except Exception as error:
            raise self._failure(error) from error
        finally:
            self._requests.remove(answered)
            answered.set_result(None)

    async def _all(self, fetch: Callable[..., Awaitable[BaseModel]], key: str) -> list[Json]:
        found: list[Json] = []
        cursors: list[str | None] = [None]
        while len(cursors) <= _MAX_PAGES:
            try:
                page = await self._ask(fetch(cursor=cursors[-1]))
            except ServerError as failure:
                cause = failure.__cause__
                if isinstance(cause, MCPError) and cause.code == types.METHOD_NOT_FOUND:
                    return found
                raise
            found += page[key]
            if (cursor := page.get("nextCursor") or None) in cursors:
                return found
            cursors.append(cursor)
        self._left_out.append(f"Only the first {_MAX_PAGES} pages of its {key} were read.")
        return found

    async def _check_stream(self, message: Any, call_next: _Next) -> Json:
        if self._http.hung_up:
            raise SessionLost("it has closed the session's stream")
        return await call_next(message)

    async def _limit_probe(self, message: Any, call_next: _Next) -> Json:
        """Some older servers ignore it, and the SDK would wait ten seconds."""
        if message.method != "server/discover" or self._config.kind != "stdio" or self._probed:
            return await call_next(message)
        self._probed = True
        try:
            return await asyncio.wait_for(call_next(message), _PROBE_SECONDS)
        except TimeoutError:
            raise MCPError(types.REQUEST_TIMEOUT, "it ignored server/discover") from None

    async def _mend_tools(self, message: Any, call_next: _Next) -> Json:
        """The SDK would refuse a whole list for one bad tool."""
        page = await call_next(message)
        if message.method != "tools/list" or not isinstance(page.get("tools"), list):
            return page
        kept: list[Json] = []
        for each in page["tools"]:
            given = cast(Json, each) if isinstance(each, dict) else {}
            tool = {
                key: given[key] for key in ("name", "description", "annotations") if given.get(key)
            }
            try:
                tool["inputSchema"] = schemas.adapted(given.get("inputSchema"))
                alone = {**page, "tools": [tool]}
                validate_server_result(message.method, self._client.protocol_version, alone)
                kept.append(tool)
                if schemas.is_free_form(given.get("inputSchema")):
                    self._free_form.add(tool["name"])
            except ValueError as error:
                why = _invalid(error) if isinstance(error, ValidationError) else error
                name = one_line(str(given.get("name", "without a name")), 80)
                self._left_out.append(f"The tool {name} is off: {why}.")
        return {**page, "tools": kept}

    async def _mend_result(self, message: Any, call_next: _Next) -> Json:
        """The SDK would refuse, for one bad block, the whole result of a call that has run."""
        result = await call_next(message)

        def flaw(candidate: Json) -> str:
            try:
                validate_server_result(message.method, self._client.protocol_version, candidate)
            except ValidationError as error:
                return _invalid(error)
            return ""

        if message.method != "tools/call" or not flaw(result):
            return result
        given: Any = result.get("content") or []
        rest = {key: result[key] for key in ("resultType", "isError") if result.get(key)}
        blocks: list[Any] = []
        for each in cast(list[Any], given) if isinstance(given, list) else [given]:
            if isinstance(each, str):
                each = {"type": "text", "text": each}
            elif flaw({**rest, "content": [each]}):
                shown = one_line(json.dumps(each, ensure_ascii=False), _SHOWN_OF_A_BAD_BLOCK)
                each = {"type": "text", "text": f"[A block that breaks the protocol: {shown}]"}
            blocks.append(each)
        if (data := result.get("structuredContent")) is not None:
            rest["structuredContent"] = data if isinstance(data, dict) else {"result": data}
        return {**rest, "content": blocks} if blocks or data is not None else result

    async def _received(self, message: Any) -> None:
        if isinstance(
            message, types.ToolListChangedNotification | types.PromptListChangedNotification
        ):
            self._changed()
        elif isinstance(message, types.LoggingMessageNotification):
            data = message.params.data
            self._log(
                f"[{message.params.level}] {data if isinstance(data, str) else json.dumps(data)}"
            )

    async def _listen(self) -> None:
        """Newer servers notify of changes only on a stream that the client asks for."""
        can, pause = self._client.server_capabilities, 1
        tools, prompts = (bool(each and each.list_changed) for each in (can.tools, can.prompts))
        while tools or prompts:
            opened = time.monotonic()
            try:
                async with self._client.listen(
                    tools_list_changed=tools, prompts_list_changed=prompts
                ) as changes:
                    self._changed()  # what changed before it was open is not repeated
                    async for _ in changes:
                        self._changed()
            except ListenNotSupportedError:
                return
            except (SubscriptionLost, ConnectionClosedError):
                pass
            except Exception as error:
                self._log(f"[client] Changes to its lists are not followed: {self._failure(error)}")
                return
            pause = 1 if time.monotonic() - opened > pause else min(pause * 2, _LONGEST_PAUSE)
            await asyncio.sleep(pause)

    def _failure(self, error: BaseException) -> ServerError:
        while isinstance(error, BaseExceptionGroup):
            error = cast(BaseException, error.exceptions[0])
        status = self._http.status
        match error:
            case ServerError():
                return error
            case AuthorizationRequiredError():
                self.challenge = error.challenge
                return LoginNeeded("it needs a login")
            case SessionNotFoundError():
                return SessionLost("it has forgotten the session")
            case ConnectionClosedError():
                return Disconnected("the connection closed")
            case httpx2.RequestError():
                return Disconnected(f"it cannot be reached ({str(error) or type(error).__name__})")
            case ValidationError():
                return ServerError(_invalid(error))
            case MCPError() | httpx2.HTTPStatusError() if status in (401, 403):
                return ServerError(f"it refused the credentials (HTTP {status}); check `headers`")
            case httpx2.HTTPStatusError():  # its text holds the whole URL
                return ServerError(f"it answered with HTTP {status}")
            case MCPError():
                return ServerError(
                    f"{error.message} (HTTP {status})" if status >= 400 else error.message
                )
            case OAuthError():
                return ServerError(str(error))
            case _:
                return ServerError(f"{type(error).__name__}: {error}")


def _invalid(error: ValidationError) -> str:
    first = error.errors()[0]
    return f"it broke the protocol at `{'.'.join(map(str, first['loc'][-3:]))}` ({first['msg']})"


def _tool(tool: Json, free_form: set[str]) -> RemoteTool:
    hint = tool.get("annotations", {}).get("readOnlyHint", False)
    name, description = tool["name"], tool.get("description", "")
    return RemoteTool(name, description, tool["inputSchema"], hint, name in free_form)


def _prompt(prompt: Json) -> RemotePrompt:
    arguments: list[Json] = prompt.get("arguments", [])
    return RemotePrompt(
        prompt["name"],
        prompt.get("description") or prompt.get("title", ""),
        tuple(each["name"] for each in arguments),
        frozenset(each["name"] for each in arguments if each.get("required")),
    )
