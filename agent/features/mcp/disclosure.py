"""Which of the servers' tools each session's model is offered.

Schemas must fit a budget: descriptions shrink first, then the largest servers go on demand.
A session's list is bound at the model's first reply, so that no server breaks the prompt cache.
"""

import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import fields
from typing import Any

from ...context.history import AS_DATA
from ...context.tokens import size_of_tools
from ...plugins.api import Plugin
from ...protocol.messages import AssistantMessage, Json
from ...protocol.text import one_line
from ...state.context import SessionContext
from ...state.local import SessionLocal
from ...tools.tool import Tool, ToolGroup, ToolSet
from . import changes
from .pool import ServerPool
from .schemas import brief
from .server import Server
from .tools import ANY_TOOL, AnyTool, McpTool, tools_of

_TOLD = "mcp.told"
_BINDING = "mcp.binding"
"""What the session's list was bound for (`basis`), and whether it has `mcp_tool` (`any_tool`)."""
_LONGEST_INSTRUCTIONS, _LONGEST_INDEX_LINE = 2_000, 300
_SHARE_OF_WINDOW = 4
# The characters left to a tool's description, and to each parameter's.
_STEPS = ((2_000, 1_000), (600, 200), (200, 80), (100, 0))
# Hosted models take 128 tools in a request, and others need room too.
_MOST_OFFERED, _MOST_IN_A_SET = 64, 48
_SET_TOKENS = 8_000


class ToolDisclosure:
    """Offers each server's tools directly or on demand, and passes on its instructions."""

    def __init__(self, plugin: Plugin, pool: ServerPool, fixed_key: str) -> None:
        self._plugin, self._pool, self._fixed_key = plugin, pool, fixed_key
        self._inputs: object = None
        self._tokens = 0
        self._any_tool = AnyTool(pool)
        self._compared = SessionLocal[object](lambda _: None)
        self._tools: dict[str, list[McpTool]] = {}
        self._offered: list[McpTool] = []
        self._on_demand: dict[str, list[ToolSet]] = {}
        self._sets: list[ToolSet] = []
        self._late: set[Server] = set()
        self._put_off = SessionLocal(lambda _: False)
        plugin.add_toolset_source(lambda: self._sets)
        plugin.add_tool_source(self._tools_for)
        plugin.add_tool_listing(self._groups)
        plugin.before_step(self._before_step)
        plugin.on_turn_start(self._turn_started)

    async def _turn_started(self, ctx: SessionContext) -> None:
        self._pool.startup.follow(ctx)
        if self._put_off[ctx]:
            await self._plugin.run_before_step(ctx)

    async def _before_step(self, ctx: SessionContext) -> None:
        if ctx.history.in_turn:
            self._pool.startup.follow(ctx)
        # One that is only reconnecting still has its tools.
        due = [s for s in self._pool.servers.values() if s.state == "ready" or not s.has_listed]
        is_watched = ctx.attended and not (ctx.parent or ctx.history.in_turn)
        if is_watched and self._pool.would_wait(ctx, due):
            self._put_off[ctx] = True  # the user sees their message first
            return
        self._put_off[ctx] = False
        if ctx.settings.mcp.wait:
            await self._pool.settle(ctx, due, ctx.settings.mcp.wait)
        elif not ctx.may_use(ANY_TOOL):  # an agent kept to certain servers cannot ask for them
            await self._pool.settle(ctx, [each for each in self._usable(ctx) if each.is_unknown])
        self._tell_of_late()
        self._plan()
        self._bind(ctx)
        self._tell_changes(ctx)
        self._tell_instructions(ctx)
        if self._update_sets():
            await self._plugin.run_before_step(ctx)  # the index of skills was made before this

    def _usable(self, ctx: SessionContext) -> list[Server]:
        servers = (each for each in self._pool.servers.values() if each.is_enabled)
        return [each for each in servers if ctx.may_use(f"mcp__{each.label}__*")]

    def _bind(self, ctx: SessionContext) -> None:
        """Only a reply binds the list, so a tool that the provider refuses is never kept.

        Most models get a new list when the user changes the servers, or the cache is lost anyway.
        """
        history, is_fixed, servers = ctx.history, ctx.has_fixed_tools(), self._usable(ctx)
        keys = (each.cache.key[:8] for each in servers)
        basis = [history.compaction_id, self._tokens, self._pool.reloads, *keys]
        has_replied = any(isinstance(each, AssistantMessage) for each in history.messages)
        if has_replied and is_fixed:
            if history.get(self._fixed_key) is None:
                history.set(self._fixed_key, [])
        elif not has_replied or history.get(_BINDING, {}).get("basis") != basis:
            # A model with fixed tools has `skill_tool` for all but the wait for a server.
            is_needed = any(each.is_unknown or not is_fixed for each in servers)
            any_tool = is_needed and ctx.may_use(ANY_TOOL)
            records = [*map(_record, self._offered)] if is_fixed or any_tool else None
            history.set(self._fixed_key, records)
            history.set(_BINDING, {"basis": basis, "any_tool": any_tool})
            changes.forget(ctx)
            self._compared[ctx] = None

    def _tell_changes(self, ctx: SessionContext) -> None:
        if not _has_any_tool(ctx):
            return
        starting = [each for each in self._usable(ctx) if each.is_unknown]
        # Comparing every schema at every step would be slow. A rewind begins another turn.
        inputs = self._inputs, starting, ctx.history.compaction_id, ctx.history.prompt_id
        if inputs != self._compared[ctx] or not ctx.history.in_turn:
            self._compared[ctx] = inputs
            existing = {tool.name for tools in self._tools.values() for tool in tools}
            changes.tell(ctx, self._offered_to(ctx), self._offered, existing, starting)

    def _plan(self) -> None:
        servers = self._pool.servers
        settings = self._plugin.services.settings.mcp
        main = next((ctx for ctx in self._plugin.open_sessions if ctx.parent is None), None)
        window = main and main.route.window()
        tokens = min(settings.schema_tokens, window // _SHARE_OF_WINDOW if window else 10**9)
        inputs = tokens, [(server, server.catalog) for server in servers.values()]
        if inputs != self._inputs:
            self._inputs, self._tokens, self._on_demand = inputs, tokens, {}
            self._tools = {name: tools_of(self._pool, each) for name, each in servers.items()}
            self._offered = _within_budget(self._tools, tokens)

    def _tools_for(self, ctx: SessionContext) -> list[Tool[Any]]:
        return [*self._offered_to(ctx), *[self._any_tool] * _has_any_tool(ctx)]

    def _known_to(self, ctx: SessionContext) -> list[McpTool]:
        """Those that the model can call without opening a set."""
        return self._offered if _has_any_tool(ctx) else self._offered_to(ctx)

    def _offered_to(self, ctx: SessionContext) -> list[McpTool]:
        if (records := ctx.history.get(self._fixed_key)) is None:
            return self._offered
        return [self._revived(record) for record in records]

    def _revived(self, record: Json) -> McpTool:
        """Whether it only reads is for today's settings to say, not for a stored session."""
        tool = McpTool(self._pool, **record)
        live = self._tools.get(tool.server, ())
        tool.read_only = any(each.read_only for each in live if each.name == tool.name)
        return tool

    def _sets_for(self, name: str) -> list[ToolSet]:
        """Of the server's tools, unless every session is offered them as they are now."""
        present = {tool.name: _shape(tool) for tool in self._tools[name]}
        for ctx in self._plugin.open_sessions:
            offered = {t.name: _shape(t) for t in self._known_to(ctx) if t.server == name}
            if not present.items() <= offered.items():
                if name not in self._on_demand:
                    self._on_demand[name] = _toolsets(self._pool.servers[name], self._tools[name])
                return self._on_demand[name]
        return []

    def _update_sets(self) -> bool:
        """Whether they have changed."""
        self._plan()
        before, self._sets = (
            self._sets,
            [each for name in self._tools for each in self._sets_for(name)],
        )
        return self._sets != before

    def _tell_of_late(self) -> None:
        for server in self._pool.servers.values():
            if server.is_unknown and server not in self._late:
                self._late.add(server)
                self._pool.notify(
                    f"The MCP server {server.name} is not ready; its tools join later."
                )

    def _tell_instructions(self, ctx: SessionContext) -> None:
        told: dict[str, int] = dict(ctx.history.get(_TOLD, {}))
        direct = {tool.server for tool in self._known_to(ctx) if ctx.may_use(tool.name)}
        for name, server in self._pool.servers.items():
            if name in direct and (text := _instructions(server)):
                digest = zlib.crc32(text.encode(errors="replace"))
                if told.get(name) != digest:
                    told[name] = digest
                    ctx.history.note(text, lasting=f"mcp {name}")
                    ctx.history.set(_TOLD, told)

    def _groups(self, ctx: SessionContext) -> Iterator[ToolGroup]:
        self._plan()
        offered = self._plugin.tools_for(ctx)
        for name, tools in self._tools.items():
            server = self._pool.servers[name].name
            if present := tuple(offered[each.name] for each in tools if each.name in offered):
                yield ToolGroup(f"mcp {server}", present, name=server)
            held = [tool for each in self._sets_for(name) for tool in each.tools] or tools
            if rest := tuple(each for each in held if each.name not in offered):
                yield ToolGroup(f"mcp {server}, on demand", rest, open=False, name=server)
        if ANY_TOOL in offered:
            yield ToolGroup("mcp", (offered[ANY_TOOL],))


def _has_any_tool(ctx: SessionContext) -> bool:
    return ctx.history.get(_BINDING, {}).get("any_tool", False)


def _record(tool: McpTool) -> Json:
    kept = (each.name for each in fields(tool) if each.name not in ("pool", "read_only"))
    return {name: getattr(tool, name) for name in kept}


def _shape(tool: McpTool) -> tuple[str, ...]:
    """What a call depends on; descriptions vary with the budget."""
    return (*tool.schema["properties"], "", *tool.schema.get("required", ()))


def _instructions(server: Server) -> str:
    text = brief(server.catalog.instructions, _LONGEST_INSTRUCTIONS) if server.catalog else ""
    return text and f"What the MCP server {server.name} says about its tools{AS_DATA}{text}"


def _toolsets(server: Server, tools: Sequence[McpTool]) -> list[ToolSet]:
    groups = _in_sets(tools)
    first = f"mcp-{server.label}"
    names = [f"{first}.{n + 1}" if n else first for n in range(len(groups))]
    held = [", ".join(one_line(tool.remote_name, 80) for tool in each) for each in groups]
    sets: list[ToolSet] = []
    for name, group, inside in zip(names, groups, held, strict=True):
        others = (f"{n} holds: {h}." for n, h in zip(names, held, strict=True) if n != name)
        text = [f"These are tools of the MCP server {server.name}.", *others, _instructions(server)]
        line = one_line(f"MCP tools of {server.name}: {inside}", _LONGEST_INDEX_LINE)
        sets.append(ToolSet(name, line, "\n".join(filter(None, text)), tuple(group)))
    return sets


def _within_budget(servers: Mapping[str, Sequence[McpTool]], tokens: int) -> list[McpTool]:
    """The tools that every request carries: of each server, all or none."""
    least = {name: _size(_at(tools, _STEPS[-1])) for name, tools in servers.items()}
    kept = sorted(servers, key=least.__getitem__)
    while (
        sum(least[name] for name in kept) > tokens
        or sum(len(servers[name]) for name in kept) > _MOST_OFFERED
    ):
        kept.pop()
    return _fitted([tool for name in servers if name in kept for tool in servers[name]], tokens)


def _in_sets(tools: Sequence[McpTool]) -> list[list[McpTool]]:
    """One server's tools in as few sets as can each be opened without flooding a request."""
    sets: list[list[McpTool]] = []
    room = 0
    for tool in tools:
        size = _size(_at([tool], _STEPS[-1]))
        if not sets or size > room or len(sets[-1]) == _MOST_IN_A_SET:
            sets.append([])
            room = _SET_TOKENS * 2
        sets[-1].append(tool)
        room -= size
    return [_fitted(each, _SET_TOKENS) for each in sets]


def _fitted(tools: Sequence[McpTool], tokens: int) -> list[McpTool]:
    versions = (_at(tools, step) for step in _STEPS[:-1])
    return next((each for each in versions if _size(each) <= tokens), _at(tools, _STEPS[-1]))


def _at(tools: Iterable[McpTool], step: tuple[int, int]) -> list[McpTool]:
    return [tool.shortened(*step) for tool in tools]


def _size(tools: Iterable[McpTool]) -> int:
    return size_of_tools(tool.spec() for tool in tools)
