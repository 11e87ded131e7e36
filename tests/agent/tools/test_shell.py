import re
import subprocess
import sys
import tracemalloc

import pytest

from support.kernel import call, calls, running, until
from support.processes import lives
from transom.agent import Interrupt, Notice, Shell, ToolFinished, ToolOutput


@pytest.fixture
async def agent(workspace):
    async with running(workspace, permission="full") as agent:
        yield agent


async def test_output_of_both_streams_and_the_exit_code_come_back(agent, workspace):
    result = await agent.use("run_shell", command="cd /; echo out; echo err >&2; exit 3")
    assert (result.status, result.text) == ("error", "out\nerr\n[Exit code 3]")
    assert (await agent.use("run_shell", command="pwd")).text.startswith(f"{workspace}\n")


async def test_output_is_live_and_an_interrupt_ends_the_command(agent):
    agent.start(calls(call("run_shell", command="sleep 300 & echo $!; wait")))
    pid = int((await agent.next(ToolOutput)).text)
    agent.submit(Interrupt())
    await agent.finish()
    assert "outcome is unknown" in agent.results[0].text
    assert not lives(pid)


async def test_a_timeout_kills_a_group_that_ignores_term_and_keeps_partial_output(agent):
    command = "trap '' TERM; (echo $BASHPID; sleep 300) | cat"
    result = await agent.use("run_shell", command=command, timeout=0.5)
    assert "Timed out after 0.5 s" in result.text
    assert not lives(int(result.text.split()[0]))


async def test_a_command_that_wants_a_terminal_ends_at_once(agent):
    result = await agent.use("run_shell", command="read -r a || read -r a </dev/tty || echo $PAGER")
    assert "cat\n" in result.text


async def test_survivors_become_jobs_and_nothing_outlives_the_session(workspace):
    daemon = "import os, time; os.setsid(); print(os.getpid()); os.closerange(1, 3); time.sleep(99)"
    async with running(workspace, permission="full") as agent:
        first = await agent.use("run_shell", command="sleep 300 & echo $!")
        second = await agent.use(
            "run_shell", command=f"({sys.executable} -c '{daemon}' &) | head -1 2>&1"
        )
        pids = [int(result.text.split()[0]) for result in (first, second)]
        assert all(map(lives, pids))
        assert re.search(r"1 +running +sleep 300", await agent.slash("/jobs"))
    assert not any(map(lives, pids))


async def test_a_killed_transom_takes_its_jobs_along(workspace):
    script = """
import asyncio, sys
from transom.agent import Settings, create_agent
from transom.agent.testing import Call, Reply, ScriptedProvider

async def main():
    job = Call("run_shell", {"command": "sleep 300 & echo $!"})
    model = ScriptedProvider(Reply(calls=[job]), "ok")
    async with create_agent(Settings(permission="full"), provider=model) as agent:
        await agent.send("go")
        print(model.requests[1].messages[-1].text.split()[0], flush=True)
        await asyncio.Event().wait()

asyncio.run(main())
"""
    with subprocess.Popen(
        [sys.executable, "-c", script], cwd=workspace, stdout=subprocess.PIPE
    ) as host:
        pid = int(host.stdout.readline())
        assert lives(pid)
        host.kill()
    await until(lambda: not lives(pid))


async def test_the_end_of_a_job_is_told_to_user_and_model(agent, workspace):
    command = "until [ -e go ]; do sleep 0.02; done; exit 4"
    await agent.use("run_shell", command=command, background=True)
    (workspace / "go").touch()
    await agent.next(Notice, lambda notice: "job 1 ended with exit code 4" in notice.text)
    await agent.turn("ok")
    assert any("exit code 4" in note for note in agent.notes)


async def test_a_flood_keeps_memory_flat_and_leaves_a_capped_file_to_search(workspace):
    flood = "echo first; seq 20000; echo needle; yes filler-fill | head -c 100000000; echo last"
    async with running(workspace, permission="auto") as agent:
        await agent.use("run_shell", command="true")
        tracemalloc.start()
        result = await agent.use("run_shell", command=flood)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        stored = re.search(r"output: (\S+)", result.text)[1]
        found = await agent.use("grep", pattern="needle", path=stored)
    assert result.text.startswith("first\n")
    assert result.text.endswith("last\n[Exit code 0]")
    assert "needle" not in result.text
    assert len(result.text) <= 30_000
    assert peak < 25_000_000
    assert agent.ctx.outputs.folder.joinpath("1.txt").stat().st_size == 20_000_000
    assert ":20002:needle" in found.text


@pytest.mark.parametrize("passed", [False, True])
async def test_model_keys_reach_a_child_only_when_a_setting_says_so(workspace, monkeypatch, passed):
    monkeypatch.setenv("TRANSOM_API_KEY", "sk-test-0123456789")
    monkeypatch.setenv("COPY", "Bearer sk-test-0123456789")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "short")
    monkeypatch.setenv("UNRELATED_API_KEY", "kept")
    shell = {"pass_env": ["ANTHROPIC_API_KEY"] * passed}
    async with running(workspace, permission="auto", shell=shell) as agent:
        await agent.use("run_shell", command="env > env.txt")
    text = (workspace / "env.txt").read_text()
    assert "sk-test" not in text
    assert "UNRELATED_API_KEY=kept" in text
    assert ("ANTHROPIC_API_KEY=short" in text) == passed


async def test_an_edited_command_runs_instead_but_deny_rules_still_hold(workspace):
    async with running(workspace, rules={"deny": ["shell(mkdir *)"]}) as agent:
        for edited in ("touch mine", "mkdir denied"):
            agent.start(calls(call("run_shell", command="touch theirs")), "ok")
            assert (await agent.answer(edited=edited)).text == "touch theirs"
            await agent.finish()
    assert [path.name for path in workspace.iterdir()] == ["mine"]
    assert "this ran instead: touch mine" in agent.results[0].text


async def test_a_typed_command_asks_nothing_but_obeys_deny_rules_and_read_only(workspace):
    async def typed(command):
        agent.submit(Shell(command))
        return (await agent.next(ToolFinished)).status

    async with running(workspace, rules={"deny": ["shell(mkdir *)"]}) as agent:
        assert await typed("touch a; echo marker") == "ok"
        assert await typed("mkdir b") == "refused"
        agent.ctx.gate.chosen = "read-only"
        assert (await typed("touch c"), await typed("ls")) == ("refused", "ok")
        await agent.turn("ok")
    assert [path.name for path in workspace.iterdir()] == ["a"]
    assert any("marker\n" in note for note in agent.notes)
