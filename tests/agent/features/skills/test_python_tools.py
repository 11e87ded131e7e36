import json
import os
import re
import subprocess
import sys
from pathlib import Path

import psutil

from support.kernel import call, calls, running, until
from support.skills import offered, returning, workers, write_skill, write_tools
from transom.agent import CacheBroken, Interrupt
from transom.agent.features.skills.scan import BUNDLED
from transom.agent.system.processes import is_alive

KIT = '''
import asyncio, os, sys, threading
from typing import Literal

print("imported")
open("imported", "w").close()
both = threading.Barrier(2)

@tool(read_only=True)
async def pick(items: list[int], json: Literal["low", "high"] = "low") -> dict:
    """Pick one.

    Args:
        items: The numbers,
            in any order.
    """
    await asyncio.sleep(0)
    os.write(1, b'{"id": 2}\\n')
    return {json: min(items), "cwd": os.getcwd(), "key": os.environ.get("TRANSOM_API_KEY")}

@tool
def touch(name: str) -> None:
    open(name, "w").close()

@tool(read_only=True)
def read_file() -> int:
    return both.wait(10)

@tool(read_only=True)
def fail(how: str):
    {"raise": lambda: 1 / 0, "exit": lambda: sys.exit(3), "die": lambda: os._exit(4)}[how]()
'''
SPIN = """
import os, subprocess

@tool(read_only=True)
def spin():
    child = subprocess.Popen(["sleep", "100"])
    with open("pids.tmp", "w") as file:
        file.write(f"{os.getpid()} {child.pid}")
    os.rename("pids.tmp", "pids")
    sum(range(10**14))
"""


async def spinning(workspace):
    await until((workspace / "pids").exists)
    found = [psutil.Process(int(pid)) for pid in (workspace / "pids").read_text().split()]
    (workspace / "pids").unlink()
    return found


async def test_tools_come_with_the_skill_pass_the_gate_and_go(home, workspace, monkeypatch):
    monkeypatch.setenv("TRANSOM_API_KEY", "sk-secret-value")
    write_skill(home / "skills", "kit", tools=KIT)
    async with running(workspace) as driver:
        await driver.turn("done")
        core = offered(driver)
        assert not (workspace / "imported").exists()
        opened = await driver.use("use_skill", name="kit")
        assert "read_file is called kit_read_file" in opened.text
        assert list(offered(driver)) == [*core, "pick", "touch", "kit_read_file", "fail"]
        assert offered(driver)["pick"].description == "Pick one."
        assert offered(driver)["pick"].parameters["properties"] == {
            "items": {
                "type": "array",
                "items": {"type": "integer"},
                "description": "The numbers, in any order.",
            },
            "json": {"type": "string", "enum": ["low", "high"], "default": "low"},
        }
        picked = await driver.use("pick", items='["3", 2]', json=None)
        assert json.loads(picked.text) == {"low": 2, "cwd": str(workspace), "key": None}
        assert '{"id": 2}' in picked.detail
        assert "items: Field required" in (await driver.use("pick")).text

        await driver.turn(calls(call("kit_read_file"), call("kit_read_file")), "done")
        assert {result.text for result in driver.results[-2:]} == {"0", "1"}

        driver.start(calls(call("touch", name="made")), "done")
        await driver.answer(allow=False)
        await driver.finish()
        assert not (workspace / "made").exists()

        raised = await driver.use("fail", how="raise")
        assert re.fullmatch(r"tools.py, line 31: ZeroDivisionError: .*", raised.text)
        assert "SystemExit: 3" in (await driver.use("fail", how="exit")).text
        assert "exit status 4" in (await driver.use("fail", how="die")).text
        assert (await driver.use("pick", items=[1])).status == "ok"

        assert len(workers()) == 1
        await driver.use("use_skill", name="kit", release=True)
        assert (offered(driver), workers()) == (core, [])


async def test_a_call_in_flight_finishes_on_the_old_version(home, workspace):
    source = """
    import os, time

    @tool(read_only=True)
    def answer() -> str:
        open("began", "w").close()
        while not os.path.exists("go"):
            time.sleep(0.005)
        from lib import helper
        return helper.VALUE
    """
    folder = write_skill(home / "skills", "live", tools=source)
    (folder / "lib").mkdir()
    (folder / "lib/helper.py").write_text("VALUE = 'old'")
    async with running(workspace) as driver:
        await driver.use("use_skill", name="live")
        driver.start(calls(call("answer")), calls(call("answer")), "done")
        await until((workspace / "began").exists)
        (folder / "lib/helper.py").write_text("VALUE = 'new'")
        await until(lambda: len(workers()) == 2)
        (workspace / "go").touch()
        await driver.finish()
        assert [result.text for result in driver.results[-2:]] == ["old", "new"]
        assert "The tools of live have changed" in driver.notes[0]
        await until(lambda: len(workers()) == 1)
    assert workers() == []
    assert not list(folder.rglob("*.pyc"))


async def test_a_broken_save_keeps_the_last_good_code_even_over_a_restart(home, workspace):
    folder = write_skill(home / "skills", "live", tools=returning("good"))
    async with running(workspace, attended=False) as driver:
        await driver.use("use_skill", name="live")
        write_tools(folder, "\n\ndef broken(:")
        assert (await driver.use("answer")).text == "good"
        assert "tools.py, line 2: SyntaxError" in driver.notes[-1]
        write_tools(folder, "import no_such_package\n" + returning("bad"))
        await driver.slash("/skills release live")
        opened = await driver.use("use_skill", name="live")
        assert re.search(r"line 2: ModuleNotFoundError.* pip install no_such_package", opened.text)
        assert (await driver.use("answer")).text == "good"
        (folder / "no_such_package.py").touch()
        assert (await driver.use("answer")).text == "bad"


async def test_a_tool_that_stopped_being_read_only_does_not_run_unasked(home, workspace):
    folder = write_skill(home / "skills", "live", tools=returning("safe"))

    def save_then_call(_request):
        write_tools(folder, returning("unsafe").replace("True", "False"))
        return calls(call("answer"))

    async with running(workspace, attended=False) as driver:
        opening = calls(call("use_skill", name="live"))
        await driver.turn(opening, save_then_call, calls(call("answer")), "done")
        assert [result.status for result in driver.results] == ["ok", "error", "refused"]


async def test_a_timeout_or_an_interrupt_ends_all_that_the_tool_started(home, workspace):
    write_skill(home / "skills", "stuck", tools=SPIN)
    async with running(workspace) as driver:
        driver.start(calls(call("use_skill", name="stuck")), calls(call("spin")))
        started = await spinning(workspace)
        driver.submit(Interrupt())
        assert (await driver.finish()).status == "interrupted"
        assert not any(map(is_alive, started))
        (home / "config.yaml").write_text("skills: {tool_timeout: 0.1}")
        driver.ctx.services.reload_settings()
        assert "timed out after 0.1 s" in (await driver.use("spin")).text
        assert workers() == []


async def test_workers_die_with_a_killed_transom(home, workspace):
    write_skill(home / "skills", "stuck", tools=SPIN)
    command = [sys.executable, "-P", "-m", "transom.app", "-p", "/skills try stuck spin"]
    with subprocess.Popen(command, cwd=workspace, stdin=subprocess.DEVNULL) as transom:
        try:
            started = await spinning(workspace)
        finally:
            transom.kill()
    await until(lambda: not any(map(is_alive, started)))


async def test_the_fixed_tool_keeps_the_list_and_the_gate_judges_the_inner_one(home, workspace):
    write_skill(home / "skills", "kit", tools=KIT)
    settings = {"skills": {"tool_mode": "fixed"}, "rules": {"deny": ["tool(fail)"]}}
    async with running(workspace, attended=False, **settings) as driver:
        assert "use_skill" in (await driver.use("skill_tool", name="pick")).text
        assert '"enum": ["low", "high"]' in (await driver.use("use_skill", name="kit")).text
        inner = {"pick": '{"items": [1]}', "touch": {"name": "x"}, "fail": {"how": "raise"}}
        step = [call("skill_tool", name=name, arguments=given) for name, given in inner.items()]
        await driver.turn(calls(*step), "done")
        assert [result.status for result in driver.results[-3:]] == ["ok", "refused", "refused"]
        assert "Refused" in await driver.slash("/skills try kit fail how=raise")
        assert driver.model.requests[0].tools == driver.model.requests[-1].tools
        assert not driver.of(CacheBroken)


async def test_a_setting_releases_tools_after_each_turn(workspace):
    async with running(workspace, skills={"release_each_turn": True}) as driver:
        await driver.use("use_skill", name="web")
        assert "web_fetch" in offered(driver)
        await driver.turn("done")
        assert "web_fetch" not in offered(driver)
        assert "web was put away" in driver.notes[0]


async def test_reloading_leaks_no_descriptors_or_processes(home, workspace):
    folder = write_skill(home / "skills", "live", tools=returning("0"))
    async with running(workspace, attended=False) as driver:
        await driver.use("use_skill", name="live")
        before = len(os.listdir("/dev/fd"))
        for number in "12":
            write_tools(folder, returning(number))
            assert (await driver.use("answer")).text == number
        assert len(os.listdir("/dev/fd")) <= before
        assert len(workers()) == 1


async def test_the_tutorial_works_as_written(workspace):
    page = (Path(__file__).parents[4] / "docs/reference/skills.md").read_text()
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL))
    async with running(workspace, trust=True) as driver:
        await driver.slash(re.search(r"`(/skills new word.*?)`", page)[1])
        for name, language in (("SKILL.md", "markdown"), ("tools.py", "python")):
            assert blocks[language] == (BUNDLED / "word-count" / name).read_text()
            (workspace / ".transom/skills/word-count" / name).write_text(blocks[language])
        lines = blocks["console"].splitlines()
        assert [await driver.slash(line[2:]) for line in lines[::2]] == lines[1::2]
        assert (workers(), driver.model.requests) == ([], [])
