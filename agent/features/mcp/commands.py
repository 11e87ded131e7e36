"""`/mcp`."""

from ...plugins.api import Plugin
from ...protocol.errors import ToolError
from ...protocol.text import counted, one_line
from ...settings.sections import USER_FILE, WORKSPACE_FILE
from ...state.context import SessionContext
from .config import untrusted_files
from .pool import ServerPool
from .prompts import commands_of, hint
from .server import Server
from .tools import tools_of

_LOG_LINES = 40
_MARKS = {"ready": "✓", "connecting": "…", "disabled": "–", "failed": "✗", "needs login": "!"}


async def run(plugin: Plugin, pool: ServerPool, ctx: SessionContext, rest: str, usage: str) -> str:
    pool.follow_settings()
    pool.startup.hurry()
    if not ctx.attended:  # nobody will ask a second time
        await pool.settle(ctx, pool.servers.values())
    match rest.split(maxsplit=1):
        case []:
            return _overview(plugin, pool, ctx)
        case ["reload", *named]:
            plugin.services.reload_settings()
            await plugin.trust_claims_changed()
            pool.reloads += 1
            pool.load(lambda each: not named or named[0] in (each.config.name, each.label))
            await pool.settle(ctx, [pool.find(named[0])] if named else pool.servers.values())
            return _overview(plugin, pool, ctx)
        case ["logs" | "log", name]:
            return _logs(pool.find(name))
        case ["login", name]:
            return await _login(plugin, pool, ctx, _with_oauth(pool.find(name)))
        case ["logout", name]:
            return await _logout(pool, _with_oauth(pool.find(name)))
        case ["logs" | "log" | "login" | "logout"] if rest not in pool.servers:
            raise ToolError(f"Usage: /mcp {usage}")
        case _:
            return _details(plugin, pool, ctx, pool.find(rest))


def _overview(plugin: Plugin, pool: ServerPool, ctx: SessionContext) -> str:
    settings, servers = ctx.settings, pool.servers.values()
    lines = [f"{_MARKS[each.state]} {each.name}: {_state(plugin, ctx, each)}" for each in servers]
    lines += pool.problems
    lines += (
        f"{name} is ignored until you /trust this folder." for name in untrusted_files(settings)
    )
    if any(each.config.kept_out for each in servers):
        lines.append("Local servers run outside this folder until you /trust it.")
    if servers:
        return "\n".join(["MCP servers (/mcp NAME shows one):", *lines])
    places = f"{settings.home / USER_FILE} or {WORKSPACE_FILE}"
    return "\n".join(
        lines or [f"There are no MCP servers. Name one in {places}, then /mcp reload."]
    )


def _state(plugin: Plugin, ctx: SessionContext, server: Server) -> str:
    if server.state == "failed":
        return f"failed, {server.problem}"
    if server.state == "needs login":
        return f"needs a login, /mcp login {server.label}"
    if not (server.state == "ready" and (catalog := server.catalog)):
        return server.state
    on_demand = any(g.name == server.name and not g.open for g in plugin.tool_groups(ctx))
    tools = counted(len(catalog.tools), "tool")
    facts = ["ready", f"{tools} on demand" if on_demand else tools]
    if catalog.prompts:
        facts.append(counted(len(catalog.prompts), "prompt"))
    if catalog.has_resources:
        facts.append("resources")
    if catalog.left_out:
        facts.append(f"{len(catalog.left_out):,} off")
    return ", ".join(facts)


def _details(plugin: Plugin, pool: ServerPool, ctx: SessionContext, server: Server) -> str:
    config, catalog = server.config, server.catalog
    lines = [f"{server.name}: {_state(plugin, ctx, server)}"]
    lines.append(": ".join(filter(None, (f"From {config.source}", config.target))))
    if catalog:
        lines.append(one_line(catalog.about) if server.has_listed else "As it last was:")
        hinted = {each.name for each in catalog.tools if each.claims_read_only}
        if tools := tools_of(pool, server):
            lines.append("Tools:")
        for tool in tools:
            is_alias = tool.name != f"mcp__{server.label}__{tool.remote_name}"
            remarks = (
                is_alias and f"for {one_line(tool.remote_name, 120)}",
                "read-only"
                if tool.read_only
                else tool.remote_name in hinted and "claims to only read",
            )
            remark = "; ".join(each for each in remarks if each)
            lines.append(f"  {tool.name} ({remark})" if remark else f"  {tool.name}")
        if prompts := commands_of(server):
            lines += ["Prompts:", *(f"  /{name} {hint(each)}" for name, each in prompts.items())]
        lines += (one_line(each, 400) for each in catalog.left_out)
    return "\n".join(lines)


def _logs(server: Server) -> str:
    log = server.log
    if not log.lines:
        return f"{server.name} has logged nothing."
    lines = (line.partition(" ")[2] for line in list(log.lines)[-_LOG_LINES:])
    where = (
        f"Cannot write {log.path}: {log.unwritable}."
        if log.unwritable
        else f"All of it: {log.path}"
    )
    return "\n".join([*lines, where])


def _with_oauth(server: Server) -> Server:
    if server.config.problem or server.config.disabled:
        raise ToolError(server.warning or f"The MCP server {server.name} is disabled.")
    if not server.config.uses_oauth:
        how = "its Authorization header" if server.config.url else "`env`, as a local server"
        raise ToolError(f"{server.name} has no login; it gets its credentials from {how}.")
    return server


async def _login(plugin: Plugin, pool: ServerPool, ctx: SessionContext, server: Server) -> str:
    await pool.startup.sdk()
    from . import oauth

    def show(address: str) -> None:
        ctx.notify(f"Log in to {server.name} in your browser. If none opens, go to:\n{address}")

    await pool.settle(ctx, [server])
    await oauth.login(plugin.services, server.config, server.challenge, show)
    pool.reloads += 1
    server.start()
    await pool.settle(ctx, [server])
    return f"Logged in. {server.name}: {_state(plugin, ctx, server)}."


async def _logout(pool: ServerPool, server: Server) -> str:
    await pool.startup.sdk()
    from . import oauth

    if not await oauth.logout(pool.plugin.services, server.config):
        return f"You were not logged in to {server.name}."
    pool.reloads += 1
    server.forget()
    server.start()
    return f"Logged out of {server.name}."
