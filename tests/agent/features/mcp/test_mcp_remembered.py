"""No server holds up a turn: its tools are remembered, and only a call waits for it."""

import json
import subprocess
import sys

import pytest

from support.kernel import call, calls, running, running_plugin, until
from support.mcp import Scripted, offered, tool
from transom.agent import CacheBroken
from transom.agent.protocol.events import ToolStarted
from transom.agent.testing import ScriptedServer

NUMBERED = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}


def session(workspace, server, entry=None, **settings):
    servers = {"s": server.entry | (entry or {})}
    settings = {"permission": "auto", "attended": False, **settings}
    return running(workspace, mcp={"servers": servers}, **settings)


async def remember(workspace, server, entry=None):
    async with session(workspace, server, entry) as t:
        assert "s is ready" in (await t.use("mcp_tool", name="s")).text


def kept_its_prefix(t):
    return len({repr(each.tools) for each in t.model.requests}) == 1 and not t.of(CacheBroken)


@pytest.mark.parametrize("mode", ["list", "fixed"])
async def test_a_server_never_seen_is_announced_and_awaited_on_request(workspace, tmp_path, mode):
    gate = tmp_path / "go"
    server = Scripted(tmp_path, tool("count", inputSchema=NUMBERED), gate=str(gate))
    async with session(workspace, server, skills={"tool_mode": mode}) as t:
        judged = []
        running_plugin(t.runtime).add_policy(lambda _, use: judged.append(use))
        counting = call("mcp_tool", name="mcp__s__count", arguments={"n": "3"})
        t.start(calls(call("mcp_tool", name="s")), calls(counting), "ok")
        await t.next(ToolStarted)
        assert not offered(t) and "still starting: s." in t.notes[-1]
        gate.touch()
        await t.finish()
        assert [each.text for each in t.results] == [
            *("s is ready, with mcp__s__count.", 'count got {"n": 3}')
        ]
        assert (judged[-1].tool, judged[-1].arguments) == ("mcp__s__count", {"n": 3})
        assert sum('"required":["n"]' in note for note in t.notes) == 1
        assert kept_its_prefix(t)


async def test_a_guessed_name_waits_for_its_server_and_passes_the_gate(workspace, tmp_path):
    server = Scripted(tmp_path, "echo", "a.b")
    async with session(workspace, server, rules={"deny": ["tool(mcp__s__a.b)"]}) as t:
        names = ("a_b", "echo", "none")
        again = call("mcp_tool", name="mcp__s__a_b")
        await t.turn(calls(*(call(f"mcp__s__{name}") for name in names)), calls(again), "ok")
        assert [each.status for each in t.results] == ["error", "ok", "error", "refused"]
        assert "s has no tool mcp__s__none" in t.results[2].text
    assert [each["params"]["name"] for each in server.heard("tools/call")] == ["echo"]


async def test_an_outdated_list_is_corrected_without_breaking_the_prefix(workspace, tmp_path):
    hinted, gate = {"annotations": {"readOnlyHint": True}}, tmp_path / "go"
    entry = {"trustReadOnlyHints": True}
    before = (tool("count", inputSchema=NUMBERED), "old", tool("look", **hinted), "same")
    await remember(workspace, Scripted(tmp_path, *before), entry)
    server = Scripted(tmp_path, "count", "look", "new", "same", gate=str(gate))
    async with session(workspace, server, entry) as t:
        first = calls(*(call(f"mcp__s__{name}") for name in ("look", "old", "count")))
        t.start(first, calls(call("mcp__s__new"), call("mcp__s__old")), "ok")
        await t.next(ToolStarted)
        assert list(offered(t)) == [f"mcp__s__{name}" for name in ("count", "old", "look", "same")]
        gate.touch()
        await t.finish()
        look, old, count, new, old_again = (each.text for each in t.results)
        assert "has just changed, so nothing was run" in look  # it was let through as a read
        assert "s no longer has the tool mcp__s__old" in old and old == old_again
        assert (count, new) == ("count got {}", "new got {}")
        changed, gone = t.notes[-2:]
        assert [json.loads(line)["name"] for line in changed.split("\n")[1:]] == [
            *("mcp__s__count", "mcp__s__new")
        ]
        assert gone == "These MCP tools no longer exist: mcp__s__old."
        assert kept_its_prefix(t)
    gate.unlink()
    async with session(workspace, server, entry, resume=t.session.id) as resumed:
        await resumed.turn("ok")
        assert resumed.model.requests[0].tools == t.model.requests[0].tools
        assert resumed.notes == t.notes
    async with session(workspace, server, entry) as fresh:
        await fresh.turn("ok")
        assert "mcp__s__new" in offered(fresh) and "mcp__s__old" not in offered(fresh)


async def test_the_cache_holds_no_secret_and_counts_only_while_it_fits(workspace, tmp_path, home):
    token, gate = "service-token-0123456789", tmp_path / "go"
    server = Scripted(tmp_path, tool("echo", f"Uses {token}."), gate=str(gate))

    async def first_tools(**env):
        async with session(workspace, server, {"env": env}) as t:
            await t.turn("ok")
            assert all(each.level == "info" for each in t.seen if hasattr(each, "level"))
            return list(offered(t))

    gate.touch()
    await remember(workspace, server, {"env": {"SERVICE_TOKEN": token}})
    gate.unlink()
    [path] = (home / "cache/mcp").iterdir()
    whole = path.read_bytes()
    assert b"Uses" in whole and token.encode() not in whole
    assert await first_tools(SERVICE_TOKEN="renewed") == ["mcp__s__echo"]
    assert await first_tools(SERVICE_TOKEN=token, TOOLSETS="other") == []
    for damaged in (whole[:-9], whole.replace(b"echo", b"ecko"), whole.replace(b" 1 ", b" 2 ", 1)):
        path.write_bytes(damaged)
        assert await first_tools(SERVICE_TOKEN=token) == []
    gate.touch()
    await remember(workspace, server, {"env": {"SERVICE_TOKEN": token}})
    assert path.read_bytes() == whole


async def test_a_server_starts_beside_a_turn_that_does_not_call_it(workspace, tmp_path, home):
    async with session(workspace, Scripted(tmp_path, "echo")) as t:
        await t.turn("ok")
        await until(lambda: list(home.glob("cache/mcp/[0-9a-f]*")))
        await t.turn("ok")
        assert '"name":"mcp__s__echo"' in t.notes[-1] and kept_its_prefix(t)


async def test_an_agent_kept_to_one_server_gets_its_tools(workspace, tmp_path, home):
    (home / "agents").mkdir()
    (home / "agents/narrow.md").write_text("---\ndescription: N\ntools: [mcp__s]\n---\nDo it.\n")
    async with session(workspace, Scripted(tmp_path, "echo")) as t:
        await t.turn(calls(call("task", prompt="echo", agent="narrow")), "did", "ok")
        assert "mcp__s__echo" in [each.name for each in t.model.requests[1].tools]


def test_the_first_request_leaves_before_the_sdk_loads_and_the_exit_ends_a_hanging_server(
    workspace, tmp_path, home
):
    server = Scripted(tmp_path, gate=str(tmp_path / "never"), stubborn=True)
    (home / "mcp.json").write_text(json.dumps({"mcpServers": {"s": server.entry}}))
    program = (
        "import sys\n"
        "from transom.agent.models.connection import Connection\n"
        "from transom.app.cli import main\n"
        "post = Connection.post\n"
        "Connection.post = lambda *given: print('mcp' in sys.modules) or post(*given)\n"
        "sys.exit(main())"
    )
    waiting = f"until [ -s {tmp_path}/s.heard ]; do sleep 0.05; done"
    with ScriptedServer(calls(call("run_shell", command=waiting)), "ok") as model:
        flags = ["--base-url", model.url, "-m", "m", "--permission", "full", "-p", "go"]
        command = [sys.executable, "-c", program, *flags]
        printed = subprocess.check_output(command, cwd=workspace, input="", text=True)
    assert printed.split() == ["False", "True", "ok"]
    assert server.pids and not server.alive
