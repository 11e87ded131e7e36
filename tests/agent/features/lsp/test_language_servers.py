import asyncio
import json
import os
import subprocess
import sys
import venv
from pathlib import Path

import psutil
import pytest

from support.kernel import call, calls, running, until
from support.processes import lives
from transom.agent import Interrupt, Notice
from transom.agent.features.lsp import feedback
from transom.agent.features.lsp.catalog import WELL_KNOWN, specs_of
from transom.agent.settings.load import load_settings
from transom.agent.system.processes import is_alive

FAKE = str(Path(__file__).with_name("fake_server.py"))


@pytest.fixture
def workspace(tmp_path):
    folder = tmp_path.resolve() / "my café #1"
    folder.mkdir()
    return folder


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    """On a busy machine an answer would be late, and so in a note rather than the result."""
    monkeypatch.setattr(feedback, "STEP_SECONDS", 18)
    monkeypatch.setattr(feedback, "_STALLED_SECONDS", 18)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")


def only(workspace, servers, *, trust=True, lsp=None, **settings):
    servers = {spec.name: False for spec in WELL_KNOWN} | servers
    lsp = {"enabled": True, "servers": servers, **(lsp or {})}
    return running(workspace, permission="auto", trust=trust, lsp=lsp, **settings)


def fake(workspace, *ways, **settings):
    server = {"command": [sys.executable, FAKE, *ways], "extensions": "txt"}
    return only(workspace, {"fake": server | {"settings": {"fake": {"level": 3}}}}, **settings)


def heard(home):
    path = home.parent / "heard"
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return [json.loads(line) for line in lines]


def alive(home):
    return [pid for entry in heard(home) for pid in entry.get("pids", ()) if lives(pid)]


async def write(agent, content, path="a.txt"):
    return await agent.use("write_file", path=path, content=content)


@pytest.mark.parametrize(("name", "code"), [("ruff", "F821"), ("pyright", "reportUndefined")])
async def test_a_real_server_tells_only_what_an_edit_brought(workspace, name, code):
    (workspace / "my é.py").write_text("print(old_mistake)\n")
    async with only(workspace, {name: True}) as agent:
        new = "x = 1\nprint(new_mistake)\nprint("
        first = await agent.use("edit_file", path="my é.py", old="print(", new=new)
        assert "1 new problem:\nmy é.py:2:7 " in first.text and f"[{name} {code}" in first.text
        problems = first.text.partition("1 new problem:")[2]
        assert "new_mistake" in problems and "old_mistake" not in problems
        shift = await agent.use("edit_file", path="my é.py", old="x = 1", new="y = 2\nx = y")
        assert shift.text.startswith("Edited my é.py (+2 -1).") and "problem" not in shift.text
        assert "running · 2 problems in 1 edited file" in await agent.slash("/lsp")
        started = psutil.Process().children(recursive=True)
        started = [each for each in started if name in " ".join(each.cmdline())]
    assert started and not any(map(is_alive, started))


async def test_pyright_knows_what_commands_did_to_other_files(workspace):
    async with only(workspace, {"pyright": True}) as agent:
        await write(agent, "def one(): ...\n", "first.py")
        await write(agent, "import first\n", "main.py")
        command = "echo 'def two(): ...' >first.py; echo 'def three(): ...' >second.py"
        await agent.use("run_shell", command=command)
        text = "import first, second\nfirst.two()\nsecond.three()\nfirst.one()\n"
        result = await write(agent, text, "main.py")
    assert '1 new problem:\nmain.py:4:7 error: "one"' in result.text


async def test_the_server_sees_what_a_formatter_left(workspace):
    hooks = {"after_edit": 'ruff format "$TRANSOM_FILE"'}
    async with only(workspace, {"ruff": True}, hooks=hooks) as agent:
        result = await write(agent, "a=1;b=2;print(c)\n", "a.py")
    assert "a.py:3:7" in result.text
    assert agent.of(Notice)[0].text == "1 new problem in a.py; line 3: Undefined name `c`"


@pytest.mark.parametrize("ways", [(), ("unversioned",), ("pull",), ("pull", "busy")])
async def test_pushed_and_pulled_diagnostics_are_told_as_plain_text(workspace, ways):
    (workspace / "a.txt").write_text("BAD old\n")
    async with fake(workspace, *ways) as agent:
        result = await agent.use("edit_file", path="a.txt", old="BAD", new="BAD new\nBAD hint\nBAD")
        assert result.text.split("\n")[-2:] == ["1 new problem:", "a.txt:1:1 error: BAD new [fake]"]
    assert agent.notes == []


async def test_what_a_command_brought_is_not_blamed_on_the_next_edit(workspace):
    async with fake(workspace, "pull") as agent:
        await write(agent, "one\n")
        await agent.use("run_shell", command="echo BAD >>a.txt")
        result = await agent.use("edit_file", path="a.txt", old="one", new="two")
    assert "problem" not in result.text + "".join(agent.notes)


async def test_a_server_is_answered_logged_kept_from_keys_and_ended(home, workspace, monkeypatch):
    monkeypatch.setenv("TRANSOM_API_KEY", "sk-test-0123456789abcdef")
    async with fake(workspace) as agent:
        await write(agent, "BAD", "other.md")
        assert "starts at the first edit of .txt" in await agent.slash("/lsp")
        assert heard(home) == []
        await write(agent, "BAD")
        await until(lambda: any(each.get("id") == "odd" for each in heard(home)))
        assert len(alive(home)) == 2
    answers = {each.get("id"): each for each in heard(home)}
    assert answers["settings"]["result"] == [3, None]
    assert answers["edit"]["result"] == {"applied": False}
    assert answers["odd"]["error"]["code"] == -32601
    assert "sk-test" not in json.dumps(heard(home))
    assert "lsp fake: hello from stderr" in (home / "logs/transom.log").read_text()
    assert alive(home) == []


async def test_late_problems_come_once_in_a_note_even_after_a_second_edit(
    home, workspace, monkeypatch
):
    monkeypatch.setattr(feedback, "STEP_SECONDS", 0.05)
    async with fake(workspace, "slow") as agent:
        assert "problem" not in (await write(agent, "BAD one\n")).text
        assert "problem" not in (await write(agent, "fine\nBAD one\n")).text
        (home.parent / "go").touch()

        async def noted():
            await agent.turn("ok")
            return agent.notes

        await until(noted)
        (note,) = await noted()
    assert note.startswith("1 new problem since your edit of a.txt") and "a.txt:2:1" in note


async def test_a_server_that_is_still_silent_is_not_waited_for_again(home, workspace, monkeypatch):
    monkeypatch.setattr(feedback, "STEP_SECONDS", 0.05)
    async with fake(workspace, "hang", "pull") as agent:
        await write(agent, "one")
        await until(lambda: "textDocument/diagnostic" in str(heard(home)))
        monkeypatch.setattr(feedback, "STEP_SECONDS", 600)
        monkeypatch.setattr(feedback, "_STALLED_SECONDS", 0)
        assert (await write(agent, "two")).status == "ok"
        assert len(alive(home)) == 2


async def test_the_waits_of_a_step_share_one_budget(monkeypatch):
    now, waits = [0.0], []

    async def wait(tasks, timeout):
        waits.append(timeout)
        now[0] += min(timeout, 12)

    monkeypatch.setattr(feedback, "time", type("Clock", (), {"monotonic": lambda: now[0]}))
    monkeypatch.setattr(asyncio, "wait", wait)
    budget = feedback.WaitBudget()
    for _ in range(3):
        await budget.wait(["a check"])
        now[0] += 100  # a command in between
    assert waits == [18, 6]


@pytest.mark.parametrize(
    ("ways", "why"),
    [
        (("crash",), "exited with status 1 (out of cheese)"),
        (("garbage",), "sent something that is not the language server protocol"),
        (("hang",), "gave no answer for 1 s"),
        (("hang", "pull"), "gave no answer for 1 s"),
    ],
)
async def test_a_failing_server_is_reported_once_and_ended(home, workspace, ways, why):
    async with fake(workspace, *ways, lsp={"timeout": 1 if "hang" in ways else 60}) as agent:
        for text in ("one", "two"):
            assert (await write(agent, text)).status == "ok"
        (notice,) = agent.of(Notice)
        assert why in notice.text and notice.level == "warning"
        assert f"stopped: {why}" in await agent.slash("/lsp")
        await until(lambda: not alive(home))
        await agent.slash("/lsp restart")
        assert "starts at the first edit" in await agent.slash("/lsp")


async def test_a_named_server_that_is_missing_is_reported_once(workspace):
    async with only(workspace, {"mine": {"command": "no-such x", "extensions": ".txt"}}) as agent:
        await write(agent, "one")
        await write(agent, "two")
    (notice,) = agent.of(Notice)
    assert "no-such is not installed" in notice.text


async def test_an_interrupt_ends_the_wait_and_keeps_the_edits_result(home, workspace):
    async with fake(workspace, "hang") as agent:
        agent.start(calls(call("write_file", path="a.txt", content="one")), "done")
        await until(lambda: "didOpen" in str(heard(home)))
        agent.submit(Interrupt())
        assert (await agent.finish()).status == "interrupted"
    assert agent.results[0].status == "ok" and alive(home) == []


async def test_servers_run_only_while_the_folder_is_trusted(home, workspace):
    async with fake(workspace, "pull", trust=False) as agent:
        await write(agent, "BAD one")
        await write(agent, "BAD two")
        (notice,) = agent.of(Notice)
        assert notice.text.startswith("/trust lets fake check") and heard(home) == []
        await agent.slash("/trust")
        assert "1 new problem" in (await write(agent, "BAD three")).text
        await agent.slash("/trust off")
        await until(lambda: not alive(home))
        assert "problem" not in (await write(agent, "BAD four")).text


async def test_the_off_switch_starts_nothing(home, workspace):
    async with fake(workspace, lsp={"enabled": False}) as agent:
        await write(agent, "BAD")
        assert "lsp.enabled" in await agent.slash("/lsp")
    assert heard(home) == []


async def test_a_column_counts_characters(workspace):
    async with only(workspace, {"ruff": True}) as agent:
        result = await write(agent, 'print("😀😀é", missing)\n', "a.py")
    assert "a.py:1:14 " in result.text


async def test_pyright_in_a_monorepo_has_the_roots_settings_and_packages(workspace):
    subprocess.run(["git", "init", "-q", workspace], check=True)
    for folder in ("libs", "packages/web"):
        (workspace / folder).mkdir(parents=True)
    (workspace / "pyproject.toml").write_text("[tool.pyright]\nextraPaths = ['libs']\n")
    (workspace / "packages/web/pyproject.toml").write_text("[project]\nname = 'web'\n")
    (workspace / "libs/shared.py").touch()
    (workspace / ".gitignore").write_text(".venv")
    venv.create(workspace / ".venv", symlinks=True)
    (packages,) = workspace.glob(".venv/lib/python*/site-packages")
    async with only(workspace / "packages/web", {"pyright": True}) as agent:
        first = await write(agent, "import shared, later\n", "a.py")
        assert '1 new problem:\na.py:1:16 error: Import "later"' in first.text
        (packages / "later.py").write_text("one = 1\n")
        second = await write(agent, "import later\nprint(later.one, later.two)\n", "b.py")
        assert '1 new problem:\nb.py:2:24 error: "two"' in second.text


@pytest.mark.parametrize("has_tsserver", [False, True])
def test_typescript_7_is_its_own_server(workspace, has_tsserver):
    package = workspace / "node_modules/typescript"
    (package / "lib").mkdir(parents=True)
    for name in ("tsc.js", "tsserver.js")[: 1 + has_tsserver]:
        (package / "lib" / name).touch()
    command = specs_of(load_settings(workspace=workspace))["typescript"].command
    native = (str(package / "bin/tsc"), "--lsp", "--stdio")
    assert command == (("typescript-language-server", "--stdio") if has_tsserver else native)


async def test_slow_type_errors_are_in_the_baseline(workspace):
    (workspace / "a.txt").write_text("BAD old\n")
    async with fake(workspace, "tsserver") as agent:
        result = await agent.use("edit_file", path="a.txt", old="old\n", new="old\nBAD new\n")
    assert result.text.split("\n")[-2:] == ["1 new problem:", "a.txt:2:1 error: BAD new [fake]"]


async def test_what_only_a_saved_file_shows_is_not_surely_blamed_on_the_first_edit(workspace):
    (workspace / "a.txt").write_text("BAD old\n")
    async with fake(workspace, "pull", "on-save") as agent:
        result = await agent.use("edit_file", path="a.txt", old="old\n", new="old\nBAD new\n")
    assert result.text.split("\n")[-2:] == [
        "a.txt:1:1 error: BAD old (may predate the edit) [fake]",
        "a.txt:2:1 error: BAD new [fake]",
    ]


async def test_one_file_that_a_server_declines_stops_no_other(workspace):
    async with fake(workspace, "pull") as agent:
        assert "problem" not in (await write(agent, "BAD", "odd.txt")).text
        assert "1 new problem" in (await write(agent, "BAD")).text
        for number in range(3):
            await write(agent, f"BAD {number}", "odd.txt")
        assert "stopped: would not check odd.txt" in await agent.slash("/lsp")
