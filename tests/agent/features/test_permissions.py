import subprocess

from support.kernel import call, calls, running
from transom.agent import ApprovalRequested, Notice, Slash, StatusChanged
from transom.agent.formats.reader import read_mapping
from transom.agent.testing import ScriptedServer


async def test_the_level_is_switched_live_and_the_model_hears_of_read_only(workspace):
    async with running(workspace) as agent:
        assert "Did you mean auto-edit?" in await agent.slash("/permission autoedit")
        for level, status in (("read-only", "refused"), ("auto-edit", "ok")):
            agent.submit(Slash(f"/permission {level}"))
            await agent.next(StatusChanged, lambda event, level=level: event.permission == level)
            assert (await agent.use("write_file", path="a", content="x")).status == status
    assert "Permission read-only: change nothing" in agent.model.requests[0].system
    assert [note.split(":")[1] for note in agent.notes] == [" Permission auto-edit"]


async def test_always_saves_a_narrow_rule_that_lasts_until_it_is_removed(workspace):
    async with running(workspace) as agent:
        agent.start(calls(call("write_file", path="src/a", content="x")), "ok")
        assert (await agent.answer(remember=True)).rules == ("write(src/**)",)
        await agent.finish()
    async with running(workspace, attended=False) as agent:
        assert (await agent.use("write_file", path="src/b", content="x")).status == "ok"
        assert (await agent.use("write_file", path="c", content="x")).status == "refused"
        assert "1  allow  write(src/**)" in await agent.slash("/rules")
        assert "Removed" in await agent.slash("/rules remove 1")
        assert (await agent.use("write_file", path="src/d", content="x")).status == "refused"
    assert not (workspace / ".transom").exists()


async def test_rules_are_added_and_removed_from_the_settings_file(home, workspace):
    (home / "config.yaml").write_text("rules:\n  deny:\n    - shell(touch *)\n")
    async with running(workspace, permission="full") as agent:
        assert (await agent.use("run_shell", command="touch a")).status == "refused"
        await agent.slash("/rules remove shell(touch *)")
        assert "Not added" in await agent.slash("/rules deny list_dir")
        await agent.slash("/rules deny tool(list_dir)")
        assert (await agent.use("run_shell", command="touch a")).status == "ok"
        assert (await agent.use("list_dir")).status == "refused"
    assert read_mapping(home / "config.yaml") == {"rules": {"deny": []}}


async def test_a_dangerous_command_asks_at_auto_with_its_reason(workspace):
    (workspace / "build").mkdir()
    async with running(workspace, permission="auto") as agent:
        agent.start(calls(call("run_shell", command="rm -rf build")), "ok")
        approval = await agent.answer(False)
        await agent.finish()
    assert (bool(approval.reason), approval.rules) == (True, ())
    assert (workspace / "build").exists()


async def test_a_folder_with_nothing_to_trust_asks_nothing(workspace):
    (workspace / ".transom").mkdir()
    (workspace / ".transom/config.yaml").write_text("temperature: 0.2")
    async with running(workspace) as agent:
        await agent.turn("ok")
    assert agent.of(ApprovalRequested) == agent.of(Notice) == []


async def test_a_workspaces_base_url_gets_no_key_until_the_user_trusts_it_once(home, workspace):
    with ScriptedServer("mine") as mine, ScriptedServer("theirs", "theirs") as theirs:
        (home / "config.yaml").write_text(f"base_url: {mine.url}\nmodel: m")
        (workspace / ".transom").mkdir()
        (workspace / ".transom/config.yaml").write_text(f"base_url: {theirs.url}")
        async with running(workspace, server=mine, base_url=None) as agent:
            question = await agent.approval()
            assert "base_url" in question.text
            assert (await agent.turn()).text == "mine"
            assert "is trusted" in await agent.slash("/trust")
            assert (await agent.turn()).text == "theirs"
        async with running(workspace, server=mine, base_url=None) as again:
            assert (await again.turn()).text == "theirs"
    assert again.of(ApprovalRequested) == []


async def test_a_no_to_trust_is_remembered_and_said(workspace):
    (workspace / ".transom").mkdir()
    (workspace / ".transom/config.yaml").write_text("permission: full")
    async with running(workspace) as agent:
        await agent.answer(False)
        await agent.next(Notice)
    async with running(workspace) as again:
        assert "not trusted" in (await again.next(Notice)).text
        assert again.ctx.gate.level == "ask"


async def test_a_nested_skills_code_is_protected_like_any_other(workspace):
    (workspace / "skills/group/one").mkdir(parents=True)
    (workspace / "skills/group/one/skill.md").write_text("x")
    async with running(workspace, permission="auto", attended=False) as agent:
        code = await agent.use("write_file", path="skills/group/one/tools.py", content="x")
        other = await agent.use("write_file", path="skills/group/notes.txt", content="x")
    assert (code.status, other.status) == ("refused", "ok")


async def test_a_harmless_git_command_runs_no_code_of_the_repositorys(workspace):
    setup = (
        "git init -q && git config core.fsmonitor 'touch ran #' && touch a && git add a; rm -f ran"
    )
    subprocess.run(setup, shell=True, cwd=workspace, check=True)
    async with running(workspace, attended=False) as agent:
        assert (await agent.use("run_shell", command="git status")).status == "ok"
    assert not (workspace / "ran").exists()
    subprocess.run(["git", "status"], cwd=workspace, check=True)
    assert (workspace / "ran").exists()
