"""A server's tools and resources, as tools that pass the gate."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal

from ...gate.actions import Action, UseTool
from ...gate.rules import Rules
from ...protocol.errors import ToolError
from ...protocol.events import ToolOutput
from ...protocol.messages import Json
from ...protocol.text import counted, one_line, valid_unicode
from ...state.context import SessionContext
from ...tools.arguments import json_object, unpacked
from ...tools.tool import Call, Result, Tool
from . import schemas
from .catalog import RemoteTool, aliases
from .content import ContentReader, described
from .pool import ServerPool
from .server import Server

if TYPE_CHECKING:
    from .connection import Connection

Role = Literal["call", "list", "read"]

ANY_TOOL = "mcp_tool"
_NAMES_CHARS = 2_000
_URI = {"type": "object", "properties": {"uri": {"type": "string"}}, "required": ["uri"]}
_RESOURCE_TOOLS: dict[Role, RemoteTool] = {
    "list": RemoteTool(
        "list_resources",
        "List this server's resources and URI templates.",
        {"type": "object", "properties": {}},
        claims_read_only=True,
    ),
    "read": RemoteTool(
        "read_resource", "Read a resource by its URI, or a filled-in template.", _URI, True
    ),
}


@dataclass
class McpTool(Tool[Json]):
    """One of a server's tools, as the model calls it."""

    pool: ServerPool = field(repr=False)
    server: str
    """By name, since a reload may replace the server between a request and its calls."""
    role: Role
    remote_name: str
    name: str
    description: str
    schema: Json
    read_only: bool = False
    free_form: bool = False

    def parameters(self) -> Json:
        return self.schema

    def shortened(self, description: int, parameters: int) -> "McpTool":
        text = schemas.brief(self.description, description)
        return replace(self, description=text, schema=schemas.shortened(self.schema, parameters))

    def parse(self, given: Json) -> Json:
        """By the server's present schema, which may be newer than this one, or not known yet."""
        present, server = self._present(), self.pool.find(self.server)
        return present._mended(given) if server.has_listed else given

    def resolve(self, args: Json) -> tuple[Tool[Any], Any]:
        return self._present(), args

    def _present(self) -> "McpTool":
        server = self.pool.find(self.server)
        if tool := _named(self.pool, server, self.name):
            return tool
        if server.state == "ready" and server.settled.is_set():
            raise self._missing(server)
        return replace(self, read_only=False)

    async def _confirmed(self, server: Server) -> "McpTool":
        """Waits for the server. The gate has judged this tool, so no other may run for it."""
        await server.connected()
        if not (tool := _named(self.pool, server, self.name)):
            await server.relisted()
            tool = _named(self.pool, server, self.name)
        if not tool:
            raise self._missing(server)
        if tool.remote_name != self.remote_name or (self.read_only and not tool.read_only):
            raise ToolError(f"{self.name} has just changed, so nothing was run. Call it again.")
        return tool

    def _missing(self, server: Server) -> ToolError:
        lacks = "no longer has the tool" if self.description else "has no tool"
        fact = f"The MCP server {server.name} {lacks} {one_line(self.name, 80)}"
        return ToolError(f"{fact}, so nothing was run. It has {_names(self.pool, server)}.")

    def _mended(self, given: Json) -> Json:
        """The server validates. This mends what models get wrong: JSON as text, needless nulls."""
        required = self.schema.get("required", ())
        if missing := [name for name in required if name not in given]:
            raise ToolError(f"Invalid arguments for {self.name}: {', '.join(missing)} is required.")
        parsed: Json = json.loads(valid_unicode(json.dumps(given, ensure_ascii=False)))
        for name, value in list(parsed.items()):
            kind = self.schema["properties"].get(name, {}).get("type")
            if value is None and isinstance(kind, str) and kind != "null" and name not in required:
                del parsed[name]
        return unpacked(parsed, self.schema)

    def ignored(self, given: Json, args: Json) -> Iterable[str]:
        return () if self.free_form else super().ignored(given, args)

    def action(self, args: Json, ctx: SessionContext) -> Action:
        """An alias is judged under whichever of its two names the strictest rule covers."""
        full = f"mcp__{self.server}__{self.remote_name}"
        rules = ctx.settings.rules
        for texts in (rules.deny, rules.ask, rules.allow) if full != self.name else ():
            covering = Rules([t for t in texts if t.startswith("tool(")], str(ctx.workspace), ())
            if name := next(filter(covering.for_tool, (self.name, full)), None):
                return UseTool(name, self.read_only)
        return UseTool(self.name, self.read_only)

    async def run(self, args: Json, call: Call) -> Result:
        server = self.pool.find(self.server)
        tool = await self._confirmed(server)
        args, content = tool._mended(args), ContentReader(call.ctx, server.label)
        if tool.role == "list":
            return _listing(await server.request(lambda connection, _: connection.resources()))
        if tool.role == "read":
            answer = await server.request(lambda connection, _: connection.read(str(args["uri"])))
            blocks = [{"type": "resource", "resource": each} for each in answer["contents"]]
            return await content.result({"content": blocks})

        async def send(connection: "Connection", alive: Callable[[], None]) -> Json:
            async def report(progress: float, total: float | None, message: str | None) -> None:
                alive()
                count = f"{progress:g}" + (f" of {total:g}" if total else "")
                line = one_line(call.ctx.services.keys.redact(f"{count} {message or ''}"))
                call.ctx.emit(ToolOutput(call.id, line + "\n"))

            return await connection.call(self.remote_name, args, report)

        return await content.result(await server.request(send))


class AnyTool(Tool[tuple[Tool[Any], Any]]):
    """Calls a tool that the session's list lacks, or waits for a server."""

    name = ANY_TOOL
    description = "Call an MCP tool that a note announced; or, by its name, wait for a server."

    def __init__(self, pool: ServerPool) -> None:
        self._pool = pool

    def parameters(self) -> Json:
        properties = {"name": {"type": "string"}, "arguments": {"type": "object"}}
        return {"type": "object", "properties": properties, "required": ["name"]}

    def parse(self, given: Json) -> tuple[Tool[Any], Any]:
        name = str(given.get("name", ""))
        if tool := self.stands_for(name):
            beside = {key: each for key, each in given.items() if key not in ("name", "arguments")}
            return tool.resolve(tool.parse(json_object(given.get("arguments") or beside)))
        if name.startswith("mcp__") or not name:
            servers = ", ".join(each.label for each in self._pool.servers.values())
            raise ToolError(f"Give a name such as mcp__SERVER__TOOL, or a server's: {servers}.")
        return _AwaitServer(self._pool, self._pool.find(name).config.name), {}

    def resolve(self, args: tuple[Tool[Any], Any]) -> tuple[Tool[Any], Any]:
        return args

    def stands_for(self, name: str) -> McpTool | None:
        """Of a server that has not listed its tools, any name may be one."""
        for server in self._pool.servers.values():
            if server.is_enabled and name.startswith(start := f"mcp__{server.label}__"):
                remote, schema = name.removeprefix(start), _RESOURCE_TOOLS["list"].schema
                return McpTool(
                    self._pool, server.config.name, "call", remote, name, "", schema, free_form=True
                )
        return None


@dataclass
class _AwaitServer(Tool[Json]):
    """What `mcp_tool` does with a server's name."""

    pool: ServerPool
    server: str
    name = ANY_TOOL
    description = ""
    read_only = True

    def parameters(self) -> Json:
        return {}

    def parse(self, given: Json) -> Json:
        return given

    async def run(self, args: Json, call: Call) -> Result:
        await (server := self.pool.find(self.server)).connected()
        return Result(f"{server.name} is ready, with {_names(self.pool, server)}.", summary="ready")


def _named(pool: ServerPool, server: Server, name: str) -> McpTool | None:
    return next((tool for tool in tools_of(pool, server) if tool.name == name), None)


def _names(pool: ServerPool, server: Server) -> str:
    names = ", ".join(tool.name for tool in tools_of(pool, server))
    return one_line(names, _NAMES_CHARS) or "no tools"


def tools_of(pool: ServerPool, server: Server) -> list[McpTool]:
    if (catalog := server.catalog) is None:
        return []
    offered: list[tuple[Role, RemoteTool]] = [("call", each) for each in catalog.tools]
    offered += _RESOURCE_TOOLS.items() if catalog.has_resources else ()
    names = aliases(server.label, [each.name for _, each in offered])
    return [
        McpTool(
            pool,
            server.config.name,
            role,
            each.name,
            name,
            each.description or each.name,
            each.schema,
            role == "list" or (each.claims_read_only and server.config.trusts_hints),
            each.free_form,
        )
        for name, (role, each) in zip(names, offered, strict=True)
    ]


def _listing(found: Json) -> Result:
    lines = [*map(described, found["resources"])]
    if found["templates"]:
        lines += ["Templates:", *map(described, found["templates"])]
    summary = counted(len(found["resources"]), "resource")
    return Result("\n".join(lines) or "It has no resources.", summary=summary)
