"""The protocol's methods. Each session has its own runtime, for its own folder and MCP servers."""

import asyncio
import os
import signal
import sys
from argparse import Namespace
from collections.abc import Awaitable, Callable, Sequence
from datetime import UTC, datetime
from functools import wraps
from importlib.metadata import version
from pathlib import Path
from typing import Any, ParamSpec, TypeVar, cast

import acp
from acp import RequestError, schema
from acp.connection import StreamDirection, StreamEvent

from ...agent.protocol.errors import SettingsError, TransomError
from ...agent.protocol.messages import Json
from ...agent.store.sessions import StoredSession, stored_sessions
from ..launch import settings_from
from .prompts import INVALID_PARAMS
from .session import AcpSession

_LONGEST_MESSAGE = 50_000_000
_LISTED = 100
P = ParamSpec("P")
T = TypeVar("T")


async def serve(options: Namespace) -> None:
    """Until the editor closes the pipe, or a signal comes."""
    # From here on, whatever a plugin or a library prints goes to stderr.
    sys.stdout = wire = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    try:
        reader, writer = await acp.stdio_streams(limit=_LONGEST_MESSAGE)
    except ValueError:
        raise SettingsError(
            "An editor starts `transom acp`, with pipes for stdin and stdout."
        ) from None
    finally:
        sys.stdout = sys.stderr
    server = Server(options)
    listening = asyncio.create_task(server.listen(reader, writer))
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, listening.cancel)
    await asyncio.wait([listening])
    await server.stop()
    wire.close()


def _with_error_message(method: Callable[P, Awaitable[T]]) -> Callable[P, Awaitable[T]]:
    """An editor shows only an error's message, which the SDK would make "Internal error"."""

    @wraps(method)
    async def run(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return await method(*args, **kwargs)
        except TransomError as error:
            raise RequestError(-32603, str(error)) from None

    return run


class Server:
    """Answers an editor's requests. The SDK calls the public methods by name."""

    def __init__(self, options: Namespace) -> None:
        self._options = options
        self._shows_forms = False
        self._sessions: dict[str, AcpSession] = {}
        self._opening: dict[str, Json] = {}
        """The parameters of each request that opens a session, by the request's id."""

    async def listen(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        await acp.run_agent(cast(acp.Agent, self), writer, reader, observers=[self._observe])

    def _observe(self, event: StreamEvent) -> None:
        """Updates start after the response: an editor drops those of a session unknown to it."""
        message, request = event.message, repr(event.message.get("id"))
        if event.direction is StreamDirection.INCOMING:
            if message.get("method") in ("session/new", "session/load"):
                self._opening[request] = message.get("params", {})
        elif "method" not in message and request in self._opening:
            asked, answer = self._opening.pop(request), message.get("result")
            if answer and (session := self._sessions.get((asked | answer)["sessionId"])):
                session.follow()

    def on_connect(self, conn: acp.Client) -> None:
        self._editor = conn

    async def stop(self) -> None:
        sessions, self._sessions = self._sessions, {}
        await asyncio.gather(*(session.stop() for session in sessions.values()))

    async def initialize(
        self, client_capabilities: schema.ClientCapabilities | None = None, **_: Any
    ) -> schema.InitializeResponse:
        elicitation = client_capabilities and client_capabilities.elicitation
        self._shows_forms = bool(elicitation and elicitation.form is not None)
        capabilities = {
            "loadSession": True,
            "promptCapabilities": {"image": True, "embeddedContext": True},
            "mcpCapabilities": {"http": True, "sse": True},
            "sessionCapabilities": {"list": Json(), "close": Json()},
        }
        return schema.InitializeResponse(
            protocol_version=acp.PROTOCOL_VERSION,
            agent_capabilities=schema.AgentCapabilities.model_validate(capabilities),
            agent_info=schema.Implementation(name="transom", version=version("transom")),
        )

    @_with_error_message
    async def new_session(
        self, cwd: str, mcp_servers: Sequence[Any] | None = None, **_: Any
    ) -> schema.NewSessionResponse:
        session = await self._open(cwd, mcp_servers, None)
        return schema.NewSessionResponse(session_id=session.id, **session.choices())

    @_with_error_message
    async def load_session(
        self, cwd: str, session_id: str, mcp_servers: Sequence[Any] | None = None, **_: Any
    ) -> schema.LoadSessionResponse:
        if not (session := self._sessions.get(session_id)):
            stored = await asyncio.to_thread(self._stored, None)
            if not (found := next((each for each in stored if each.id == session_id), None)):
                raise _unknown(session_id)
            session = await self._open(cwd, mcp_servers, found)
        await session.replay()
        return schema.LoadSessionResponse(**session.choices())

    @_with_error_message
    async def list_sessions(
        self, cwd: str | None = None, cursor: str | None = None, **_: Any
    ) -> schema.ListSessionsResponse:
        if cursor and not cursor.isdecimal():
            raise RequestError(INVALID_PARAMS, "That cursor is not one of Transom's.")
        stored, start = await asyncio.to_thread(self._stored, cwd), int(cursor or 0)
        page, more = stored[start : start + _LISTED], len(stored) > start + _LISTED
        return schema.ListSessionsResponse(
            sessions=await asyncio.to_thread(lambda: [*map(_listed, page)]),
            next_cursor=str(start + _LISTED) if more else None,
        )

    async def close_session(self, session_id: str, **_: Any) -> None:
        session = self._session(session_id)
        del self._sessions[session_id]
        await session.stop()

    @_with_error_message
    async def prompt(
        self, session_id: str, prompt: Sequence[Any], **_: Any
    ) -> schema.PromptResponse:
        return await self._session(session_id).prompt(prompt)

    async def cancel(self, session_id: str, **_: Any) -> None:
        if session := self._sessions.get(session_id):
            session.cancel()

    @_with_error_message
    async def set_session_mode(self, session_id: str, mode_id: str, **_: Any) -> None:
        self._session(session_id).choose("mode", mode_id)

    @_with_error_message
    async def set_config_option(
        self, config_id: str, session_id: str, value: str | bool, **_: Any
    ) -> schema.SetSessionConfigOptionResponse:
        session = self._session(session_id)
        session.choose(config_id, str(value))
        options = session.choices()["config_options"]
        return schema.SetSessionConfigOptionResponse(config_options=options)

    def _session(self, session_id: str) -> AcpSession:
        if session_id not in self._sessions:
            raise _unknown(session_id)
        return self._sessions[session_id]

    def _stored(self, cwd: str | None) -> list[StoredSession]:
        home = settings_from(self._options).home
        return list(stored_sessions(home, Path(cwd).resolve() if cwd else None))

    async def _open(
        self, cwd: str, mcp_servers: Sequence[Any] | None, stored: StoredSession | None
    ) -> AcpSession:
        if not os.path.isabs(cwd):
            raise RequestError(INVALID_PARAMS, f"`cwd` must be an absolute path, not `{cwd}`.")
        servers = {server.name: _mcp_entry(server) for server in mcp_servers or ()}
        more = {"mcp": {"servers": servers}} if servers else {}
        settings = await asyncio.to_thread(settings_from, self._options, workspace=cwd, **more)
        session = await AcpSession.open(self._editor, settings, stored)
        session.shows_forms = self._shows_forms
        self._sessions[session.id] = session
        return session


def _unknown(session_id: str) -> RequestError:
    return RequestError(-32002, f"There is no session {session_id}.", {"sessionId": session_id})


def _listed(stored: StoredSession) -> schema.SessionInfo:
    return schema.SessionInfo(
        session_id=stored.id,
        cwd=str(stored.workspace or ""),
        title=stored.title(),
        updated_at=datetime.fromtimestamp(stored.updated, UTC).isoformat(),
    )


def _mcp_entry(server: Any) -> Json:
    entry: Json = server.model_dump(include={"type", "command", "args", "url"})
    for key in ("env", "headers"):
        if pairs := getattr(server, key, None):
            entry[key] = {pair.name: pair.value for pair in pairs}
    return entry
