import json
import subprocess
from dataclasses import asdict

import pytest

from support.kernel import call, calls, running
from support.sandbox import require

EDIT = calls(call("write_file", path="new.py", content="x = 1\n"))


def git(folder, *words):
    who = ["-c", "user.name=t", "-c", "user.email=t@example.org"]
    subprocess.run(["git", *who, *words], cwd=folder, check=True, capture_output=True)


@pytest.fixture
def project(workspace):
    (workspace / "src").mkdir()
    files = {"src/a.py": "", ".gitignore": "out", "out": "", "pyproject.toml": "pytest ruff"}
    for name, text in files.items():
        (workspace / name).write_text(text)
    git(workspace, "init", "-b", "fix-total")
    git(workspace, "add", ".")
    git(workspace, "commit", "-m", "Start")
    return workspace


async def test_the_first_request_says_where_it_is_and_notes_tell_what_changes(project):
    (project / "src/a.py").write_text("changed")
    async with running(project, permission="ask") as agent:
        await agent.turn("ok")
        await agent.turn("ok")
        assert agent.notes == []
        git(project, "commit", "-am", "More")
        git(project, "switch", "-c", "other")
        agent.ctx.gate.chosen = "read-only"
        await agent.turn(calls(call("list_dir")), "ok")
    assert (
        "Git branch fix-total; uncommitted: src/a.py.\n"
        "Top level: src/, pyproject.toml, .gitignore.\n"
        "Likely checks: `pytest`, `ruff check`.\n"
        "Permission ask: changes need approval. Commands have no sandbox; most need approval."
    ) in agent.model.requests[0].system
    assert len({request.system for request in agent.model.requests}) == 1
    rights, branch = agent.notes
    assert "read-only: change nothing" in rights and branch == "Now: Git branch other; clean."


async def test_the_prompt_keeps_its_budget_in_a_crowded_project(project):
    for number in range(3_000):
        (project / f"{'文' * 40}{number}").touch()
    (project / "Makefile").write_text("test:\nlint:\ntypecheck:\n")
    (project / "package.json").write_text('{"scripts": {"test": "a", "lint": "b"}}')
    async with running(project, sandbox={"mode": "auto"}) as agent:
        await agent.turn("ok")
    request = agent.model.requests[0]
    tools = [{"type": "function", "function": asdict(tool)} for tool in request.tools]
    assert "+ more" in request.system
    assert len(request.system.encode()) + len(json.dumps(tools, separators=(",", ":"))) < 8_000


async def test_the_sandbox_is_remembered_and_a_wrong_memory_is_put_right(workspace, home):
    require("rehearse")
    file = home / "cache/sandbox.json"
    file.parent.mkdir()
    for stored, is_probed in (("{damaged", True), (None, False)):
        file.write_text(stored) if stored else None
        async with running(workspace, sandbox={"mode": "auto"}) as agent:
            await agent.turn("ok")
            assert bool(agent.ctx.sandbox.status) == is_probed
        assert "run at once in a sandbox" in agent.model.requests[0].system
    file.write_text('{"version": 1, "auto": "off"}')
    async with running(workspace, sandbox={"mode": "auto"}) as agent:
        await agent.use("run_shell", command="true")
    assert "run at once in a sandbox" in agent.notes[0]


async def test_it_is_reminded_once_when_it_ran_nothing_after_a_change(project):
    async with running(project, permission="auto") as agent:
        ended = await agent.turn(calls(call("run_shell", command="true")), EDIT, "done", "sure")
    assert ended.text == "sure"
    [note] = agent.notes
    assert "You changed new.py" in note and "`pytest`, `ruff check`" in note


@pytest.mark.parametrize(
    ("steps", "settings"),
    [
        ([EDIT, calls(call("run_shell", command="true"))], {}),
        ([calls(call("write_file", path="NOTES.md", content="x"))], {}),
        ([calls(call("run_shell", command="touch b.py # && python -m pytest"))], {}),
        ([EDIT], {"permission": "auto-edit", "attended": False}),
    ],
    ids=["ran", "prose", "same command", "could not run"],
)
async def test_no_reminder_where_it_would_not_help(project, steps, settings):
    async with running(project, **{"permission": "auto", **settings}) as agent:
        assert (await agent.turn(*steps, "done")).status == "done"
    assert agent.notes == [] and agent.results[0].changed


def swap(old, new):
    return calls(call("edit_file", path="a", old=old, new=new))


def run(command):
    return calls(call("run_shell", command=command))


@pytest.mark.parametrize(
    ("steps", "told"),
    [
        ([swap("1", "2"), swap("2", "1")] * 3, "edit_file a has made the same change 3 times"),
        ([calls(call("read_file", path="a"))] * 3, "read_file a has given the same result"),
        ([x for n in range(1, 5) for x in (swap(str(n), str(n + 1)), run("false"))], "failed in"),
        ([x for n in range(1, 5) for x in (swap(str(n), str(n + 1)), run("true"))], None),
        ([x for n in range(1, 5) for x in (swap(str(n), str(n + 1)), run("cat a; false"))], None),
    ],
    ids=["back and forth", "rereading", "same failure", "passing", "new failures"],
)
async def test_it_is_told_when_it_goes_in_circles(workspace, steps, told):
    (workspace / "a").write_text("1")
    async with running(workspace, permission="auto") as agent:
        await agent.turn(*steps, "done")
    assert told in agent.notes[0] if told else agent.notes == []
