"""Starting, sharing, losing and ending servers."""

import asyncio
import json
import subprocess
import sys
import threading

import pytest

from support.kernel import call, calls, running, until
from support.mcp import Scripted, connected, offered, shown, stored_text, tool
from support.models import notices
from transom.agent import Interrupt, Notice, TurnStarted
from transom.agent.protocol.events import ToolOutput
from transom.agent.testing import Reply, ScriptedServer


async def test_dead_and_hanging_servers_stop_no_other(workspace, tmp_path):
    good = Scripted(tmp_path, "echo")
    late = Scripted(tmp_path, "echo", name="late", gate=str(tmp_path / "go"))
    servers = {
        "late": late.entry,
        "missing": {"command": "no-such-program"},
        "dies": {"command": sys.executable, "args": ["-c", "import no_such_module"]},
        "bad": ["npx"],
        "off": {**good.entry, "disabled": True},
        "s": good.entry,
    }
    async with connected(workspace, servers, {"wait": 0}) as t:

        async def settled():
            return (await shown(t)).count("…") == 1

        await until(settled)
        assert (await t.use("mcp__s__echo", a=1)).text == 'echo got {"a": 1}'
        assert list(offered(t)) == ["mcp__s__echo"]
        state = await shown(t)
        assert "missing: failed, the command no-such-program was not found" in state
        assert "exited with status 1 (ModuleNotFoundError: No module named" in state
        assert "bad: failed, its entry must be an object" in state
        assert "off: disabled" in state and len(good.pids) == 1
        assert "late is not ready" in notices(t)

        async def all_there():
            return "late: ready" in await shown(t)

        (tmp_path / "go").touch()
        await until(all_there)
        assert (await t.use("mcp_tool", name="mcp__late__echo")).text == "echo got {}"
        assert list(offered(t)) == ["mcp__s__echo"]
        await shown(t, "/mcp reload s")
        await t.turn("ok")
        assert list(offered(t)) == ["mcp__late__echo", "mcp__s__echo"]


async def test_the_wait_can_be_interrupted_and_is_bounded(workspace, tmp_path):
    server = Scripted(tmp_path, gate=str(tmp_path / "never"))
    async with connected(workspace, {"s": server.entry}, {"wait": 1000}) as t:
        t.start("ok")
        await t.next(Notice, lambda event: "Waiting briefly for MCP servers: s" in event.text)
        assert t.of(TurnStarted) and not t.model.requests  # the message is shown meanwhile
        t.submit(Interrupt())
        assert (await t.finish()).status == "interrupted"
    async with connected(workspace, {"s": server.entry}, {"wait": 0.1, "connect_timeout": 1}) as t:
        assert (await t.turn("ok")).status == "done"
        await t.drain()
        if "did not start" not in notices(t):
            await t.next(Notice, lambda event: "did not start" in event.text)
        assert "did not answer within 1 s" in notices(t)
        await until(lambda: not server.alive)


async def test_headless_sees_the_tools_and_kill_9_leaves_no_server(workspace, tmp_path, home):
    server, hold = Scripted(tmp_path, "echo", stubborn=True), threading.Event()
    (home / "mcp.json").write_text(json.dumps({"mcpServers": {"s": server.entry}}))
    with ScriptedServer(calls(call("mcp__s__echo")), Reply("x", hold=hold)) as model:
        flags = ["-C", workspace, "--base-url", model.url, "-m", "m", "-y", "-p", "go"]
        command = [sys.executable, "-m", "transom.app", *flags]
        with subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE) as transom:
            try:
                await until(lambda: len(model.requests) == 2, 60)
                assert len(server.alive) == 2
            finally:
                transom.kill()
                hold.set()
            assert b"starting" not in transom.stderr.read()
        assert "echo got" in json.dumps(model.requests[1])
    await until(lambda: not server.alive)


def test_nothing_is_loaded_without_a_server(workspace):
    program = (
        "import asyncio, sys\n"
        "from transom.agent import load_settings\n"
        "from transom.agent.runtime import Runtime\n"
        "async def main():\n"
        "    async with Runtime(load_settings()) as runtime:\n"
        "        await runtime.open_session(attended=True)\n"
        "asyncio.run(main())\n"
        "print([m for m in sys.modules if m == 'mcp' or 'features.mcp.' in m])"
    )
    output = subprocess.check_output([sys.executable, "-c", program], cwd=workspace, text=True)
    assert output == "['transom.agent.features.mcp.plugin']\n"


async def test_a_crash_is_reported_and_the_next_use_reconnects(workspace, tmp_path):
    server = Scripted(tmp_path, "crash", "echo")
    async with connected(workspace, {"s": server.entry}) as t:
        result = await t.use("mcp__s__crash")
        assert result.status == "error"
        assert "exited with status 1 (RuntimeError: out of cheese)" in result.text
        assert "The MCP server s stopped" in notices(t)
        assert (await t.use("mcp__s__echo")).status == "ok"
        assert len(server.pids) == 2 and len(server.alive) == 1
        assert len({repr(request.tools) for request in t.model.requests}) == 1


async def test_a_call_is_cancelled_by_an_interrupt_or_silence(workspace, tmp_path):
    server = Scripted(tmp_path, "hang", "slow")
    async with connected(workspace, {"s": server.entry}) as t:
        t.start(calls(call("mcp__s__hang")))
        (sent,) = await until(lambda: server.heard("tools/call"))
        t.submit(Interrupt())
        assert (await t.finish()).status == "interrupted"
        (cancel,) = await until(lambda: server.heard("notifications/cancelled"))
        assert cancel["params"]["requestId"] == sent["id"]
        assert (await t.use("mcp__s__slow", steps=1)).status == "ok"
    async with connected(workspace, {"s": server.entry}, {"timeout": 1}) as t:
        assert "did not answer within 1 s" in (await t.use("mcp__s__hang")).text
        assert (await t.use("mcp__s__slow", steps=13)).status == "ok"
        assert "12 of 13\n" in "".join(event.text for event in t.of(ToolOutput))


async def test_environment_and_log_hold_no_secrets(workspace, tmp_path, home, monkeypatch, capfd):
    token = "service-token-0123456789"
    monkeypatch.setenv("OPENAI_API_KEY", "sk-model-key-one")
    monkeypatch.setenv("GROQ_API_KEY", "sk-model-key-two")
    monkeypatch.setenv("MY_TOKEN", token)
    monkeypatch.setenv("ORDINARY", "kept")
    (workspace / "sub").mkdir()
    env = {"SERVICE_TOKEN": "${MY_TOKEN}", "NAMED": "${GROQ_API_KEY}", "PORT": 80}
    entry = {**Scripted(tmp_path, "env").entry, "env": env, "cwd": "sub"}
    limits = {"result_chars": 500_000}
    shell = {"pass_env": ["OPENAI_API_KEY"]}
    async with connected(workspace, {"s": entry}, shell=shell, limits=limits) as t:
        seen = json.loads((await t.use("mcp__s__env")).text)
        assert not {"OPENAI_API_KEY", "GROQ_API_KEY", "MY_TOKEN"} & seen["env"].keys()
        assert seen["env"]["NAMED"] == seen["env"]["SERVICE_TOKEN"] == "[secret removed]"
        assert (seen["env"]["ORDINARY"], seen["env"]["PORT"]) == ("kept", "80")
        assert seen["cwd"] == str(workspace / "sub")
        assert t.ctx.services.keys.child_env()["MY_TOKEN"] == token  # the shell still has it
        assert "a banner that is not JSON" in await shown(t, "/mcp logs s")
    assert "starting with [secret removed]" in (home / "logs/mcp-s.log").read_text()
    assert token not in stored_text(home) and "sk-model" not in stored_text(home)
    assert capfd.readouterr() == ("", "")


async def test_a_workspaces_servers_wait_for_trust(workspace, tmp_path):
    server = Scripted(tmp_path, "echo")
    (workspace / ".mcp.json").write_text(json.dumps({"mcpServers": {"s": server.entry}}))
    async with connected(workspace, {}) as t:
        question = await t.answer(False)
        assert f"MCP servers in .mcp.json: s ({sys.executable}" in question.text
        await t.turn("ok")
        assert "ignored until you /trust" in await shown(t)
        assert not offered(t) and not server.pids
        await t.slash("/trust")
        assert (await t.use("mcp__s__echo")).status == "ok"
        await t.slash("/trust off")
        await t.turn("ok")
        assert not offered(t)
        await until(lambda: not server.alive)


async def test_reload_follows_the_files(workspace, tmp_path, home):
    one, two = Scripted(tmp_path, "a", name="one"), Scripted(tmp_path, "b", name="two")
    path = home / "mcp.json"
    async with running(workspace, mcp={"wait": 18}) as t:
        assert "There are no MCP servers" in await shown(t)
        path.write_text('{"mcpServers": {\n"one": }')
        assert f"{path}, line 2: expected a value" in await shown(t, "/mcp reload")
        path.write_text(json.dumps({"mcpServers": {"one": one.entry, "two": two.entry}}))
        assert (await shown(t, "/mcp reload")).count("ready, 1 tool") == 2
        await shown(t, "/mcp reload one")
        assert (len(one.pids), len(one.alive), len(two.pids)) == (2, 1, 1)
        path.write_text(json.dumps({"mcpServers": {"two": two.entry}}))
        t.ctx.services.reload_settings()  # as saving a rule does
        await asyncio.sleep(0)
        assert "one: ready" in await shown(t)
        await shown(t, "/mcp reload")
        await t.turn("ok")
        assert list(offered(t)) == ["mcp__two__b"]
        await until(lambda: not one.alive)
        assert "Did you mean two?" in await shown(t, "/mcp twoo")
        assert "Usage" in await shown(t, "/mcp login")
        assert "two has no login" in await shown(t, "/mcp login two")


@pytest.mark.parametrize("mode", ["auto", "fixed"])
async def test_a_changed_list_joins_at_the_next_step(workspace, tmp_path, mode):
    server, skills = Scripted(tmp_path, "become"), {"tool_mode": mode}
    change = calls(call("mcp__s__become", tools=[tool("become"), tool("new")]))
    async with connected(workspace, {"s": server.entry}, skills=skills) as t:
        if mode == "auto":
            await t.turn(change, calls(call("mcp__s__new")), "ok")
        else:
            opening = calls(call("use_skill", name="mcp-s"))
            await t.turn(change, opening, calls(call("skill_tool", name="mcp__s__new")), "ok")
            assert "mcp-s: MCP tools of s: become, new" in "\n".join(t.notes)
        assert all(each.tools == t.model.requests[0].tools for each in t.model.requests)
        assert t.results[-1].text == "new got {}"
    if mode == "fixed":
        async with connected(workspace, {}, skills=skills, resume=t.session.id, trust=True) as u:
            assert "no MCP server s" in (await u.use("mcp__s__become")).text
            assert u.model.requests[0].tools == t.model.requests[0].tools


async def test_a_first_server_leaves_a_fixed_list_alone(workspace, tmp_path, home):
    async with connected(workspace, {}, skills={"tool_mode": "fixed"}) as t:
        await t.turn("ok")
        servers = {"s": Scripted(tmp_path, "echo").entry}
        (home / "mcp.json").write_text(json.dumps({"mcpServers": servers}))
        await shown(t, "/mcp reload")
        await t.turn("ok")
        assert t.model.requests[1].tools == t.model.requests[0].tools
        assert "- mcp-s: " in "\n".join(t.notes)


async def test_a_server_that_dies_of_the_probe_gets_the_older_handshake(workspace, tmp_path):
    server = Scripted(tmp_path, "echo", brittle=True)
    async with connected(workspace, {"s": server.entry}) as t:
        assert (await t.use("mcp__s__echo")).status == "ok"
        assert len(server.heard("server/discover")) == 1 and "did not start" not in notices(t)


async def test_a_sub_agent_uses_its_parents_connection(workspace, tmp_path):
    server = Scripted(tmp_path, "echo")
    async with connected(workspace, {"s": server.entry}) as t:
        await t.turn(calls(call("task", prompt="echo")), calls(call("mcp__s__echo")), "did", "ok")
        assert len(server.heard("tools/call")) == len(server.pids) == 1
        await t.slash("/plan")
        assert (await t.use("mcp__s__echo")).status == "refused"


async def test_an_sdk_server_over_stdio_speaks_the_newest_protocol(workspace):
    program = (
        "from mcp.server.mcpserver import Context, MCPServer\n"
        "server = MCPServer('sdk')\n"
        "@server.tool()\n"
        "async def grow(ctx: Context) -> str:\n"
        "    server.prompt('later')(lambda topic: f'Explain {topic}')\n"
        "    await ctx.notify_prompts_changed()\n"
        "    return 'ok'\n"
        "server.run()"
    )
    async with connected(
        workspace, {"s": {"command": sys.executable, "args": ["-c", program]}}
    ) as t:
        assert (await t.use("mcp__s__grow")).text == "ok"
        await until(lambda: "mcp__s__later" in t.runtime.registry.all_commands())
        assert "protocol 2026-07-28" in await shown(t, "/mcp s")


async def test_a_server_that_ignores_the_newest_protocol_or_is_slow_to_speak_it(
    workspace, tmp_path, monkeypatch
):
    monkeypatch.setattr("transom.agent.features.mcp.connection._PROBE_SECONDS", 0.01)
    source = (
        "from mcp.server.mcpserver import MCPServer\n"
        "server = MCPServer('slow')\n"
        "server.add_tool(lambda: 'here', name='echo')\n"
        "server.run()"
    )
    slow = {"command": sys.executable, "args": ["-c", source]}
    servers = {"deaf": Scripted(tmp_path, "echo", deaf=True).entry, "slow": slow}
    async with connected(workspace, servers, {"connect_timeout": 9.5}) as t:
        assert (await t.use("mcp__deaf__echo")).status == "ok"
        assert (await t.use("mcp__slow__echo")).text == "here"
