import json
import shutil

import pytest

from support.kernel import call, calls, running
from support.sandbox import git, repository, require, write
from support.terminal import transom
from support.worktrees import command, in_worktree, opened
from transom.agent import load_settings
from transom.agent.protocol.errors import SettingsError
from transom.agent.settings.workspace_state import WorkspaceState, moves
from transom.agent.store.index import listing
from transom.agent.testing import ScriptedServer

CONFIG = ".transom/config.yaml"


async def test_it_is_made_outside_set_up_once_and_reopened(workspace, home):
    files = {".gitignore": ".env\nbig/\nruns\n", ".worktreeinclude": "\ufeff.env\r\nloose\r\n"}
    repository(
        workspace, files | {"web/a.txt": "a\n", CONFIG: "worktrees: {setup: echo x >> runs}"}
    )
    write(workspace, {"web/.env": "A=1\n", "big/x": "x", "loose": "not ignored"})
    tree = opened(workspace / "web").parent
    assert tree.is_relative_to(home) and git(tree, "branch", "--show-current") == "fix"
    assert git(workspace, "status", "--porcelain") == "?? loose"
    assert [(tree / name).exists() for name in ("web/.env", "big", "loose")] == [True, False, False]

    write(tree, {"draft": "mine"})
    for trusted in (False, True, True):
        WorkspaceState(home, workspace).update(trusted=trusted)
        async with in_worktree(workspace, attended=False) as (agent, again):
            await agent.turn("Hello.")
        assert again == tree and (tree / "runs").exists() == trusted
    assert ((tree / "runs").read_text(), (tree / "draft").read_text()) == ("x\n", "mine")


@pytest.mark.parametrize("name", ["../x", "a/b", "/tmp/x", "--force", "-b", "", ".", "HEAD", "a b"])
def test_a_name_is_no_path_and_no_option(workspace, name):
    with pytest.raises(SettingsError, match="cannot name a worktree"):
        opened(workspace, name)


def test_each_obstacle_is_named(workspace, tmp_path, monkeypatch):
    with pytest.raises(SettingsError, match="needs a git repository"):
        opened(workspace)
    git(workspace, "init", "-q")
    with pytest.raises(SettingsError, match="has none yet"):
        opened(workspace)
    repository(workspace, {"a.txt": "a\n"})
    git(workspace, "worktree", "add", "-q", "-b", "fix", str(tmp_path / "mine"))
    with pytest.raises(SettingsError, match=f"fix is checked out in {tmp_path}/mine"):
        opened(workspace)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SettingsError, match="git is not installed"):
        opened(workspace, "other")


def test_a_deleted_folder_or_a_moved_project_loses_nothing_that_git_has(workspace, home):
    repository(workspace, {"a.txt": "a\n"})
    write(tree := opened(workspace), {"a.txt": "staged\n"})
    git(tree, "add", "a.txt")
    WorkspaceState(home, tree).remember_place()
    shutil.rmtree(tree)
    assert (opened(workspace) / "a.txt").read_text() == "staged\n"
    assert WorkspaceState(home, tree).folder.exists() and not moves(home)  # its sessions stay
    assert opened(workspace.rename(workspace.with_name("moved"))) == tree
    assert git(tree, "status", "--porcelain") == "M  a.txt"


def test_a_checkout_of_a_bare_repository_shares_its_rules(workspace, home, tmp_path):
    repository(workspace, {"a.txt": "a\n"})
    git(tmp_path, "clone", "-q", "--bare", str(workspace), "bare.git")
    git(tmp_path / "bare.git", "worktree", "add", "-q", str(own := tmp_path.resolve() / "own"))
    WorkspaceState(home, own).update(rules={"deny": ["shell(rm *)"]})
    assert load_settings(workspace=opened(own)).rules.deny == ("shell(rm *)",)


def test_one_whose_making_was_killed_is_finished(workspace):
    repository(workspace, {"a.txt": "a\n"})
    ((tree := opened(workspace)) / "a.txt").unlink()
    shutil.rmtree((own := workspace / ".git/worktrees/fix") / "transom")
    (own / "index").unlink()
    (own / "locked").write_text("initializing")
    assert git(opened(workspace), "status", "--porcelain") == ""
    assert (tree / "a.txt").exists() and not (own / "locked").exists()


def test_an_untrusted_repository_runs_no_program(workspace, tmp_path):
    repository(workspace, {"a.txt": "a\n", ".gitattributes": "* filter=own\n"})
    write(workspace, {".git/hooks/post-checkout": f"#!/bin/sh\ntouch {tmp_path}/hook\n"})
    (workspace / ".git/hooks/post-checkout").chmod(0o755)
    git(workspace, "config", "filter.own.smudge", "tr a A")
    assert (opened(workspace) / "a.txt").read_text() == "a\n"
    assert (opened(workspace, "trusted", trust=True) / "a.txt").read_text() == "A\n"
    assert not (tmp_path / "hook").exists()


def test_trust_is_shared_unless_the_branch_brings_setup(workspace, home, tmp_path):
    repository(workspace, {CONFIG: "permission: auto", "skills/plain.py": "1", "a.txt": "a"})
    git(workspace, "worktree", "add", "-q", str(tree := tmp_path.resolve() / "by-hand"))
    assert not load_settings(workspace=tree).trust
    WorkspaceState(home, workspace).update(trusted=True)
    write(tree, {"skills/plain.py": "2"})
    write(workspace, {CONFIG: "permission: auto-edit\nadd_dirs: [..]"})
    settings = load_settings(workspace=tree)
    assert (settings.trust, settings.permission) == (True, "auto-edit")

    server = json.dumps({"mcpServers": {"new": {"command": "true"}}})
    for name, text in ((".mcp.json", server), (CONFIG, "permission: full")):
        write(tree, {name: text})
        git(tree, "add", name)
        git(tree, "commit", "-qm", "Bring it")
        settings = load_settings(workspace=tree)
        assert (settings.trust, settings.permission) == (False, "auto-edit")
        git(tree, "reset", "-q", "--hard", "HEAD~")
    write(tree, {CONFIG: "permission: full"})
    WorkspaceState(home, tree).update(trusted=False)
    assert load_settings(workspace=workspace).trust


async def test_rules_skills_memory_and_sessions_are_the_projects(workspace, home):
    repository(workspace, {"private/x": "hidden\n"})
    skill = "---\nname: local\ndescription: Not committed.\n---\nDo the local thing.\n"
    write(workspace, {".transom/skills/local/SKILL.md": skill, "TRANSOM.md": "- Tabs, always.\n"})
    rules = {"deny": [f"read({workspace}/private/**)"]}
    WorkspaceState(home, workspace).update(trusted=True, rules=rules)
    async with in_worktree(workspace) as (agent, tree):
        assert (await agent.use("read_file", path="private/x")).status == "refused"
        assert "Tabs, always." in agent.model.requests[0].system
        assert "Do the local thing." in (await agent.use("use_skill", name="local")).text
        assert (await agent.use("memory_append", text="Ship on Fridays.")).status == "ok"
        await agent.slash("/rules allow shell(make *)")
    assert "Ship on Fridays." in (workspace / "TRANSOM.md").read_text()
    assert "shell(make *)" in load_settings(workspace=workspace).rules.allow
    assert git(tree, "status", "--porcelain") == ""
    for _ in ("there", "removed"):
        assert [each.id for each in listing(home, "", workspace)] == [agent.session.id]
        assert not listing(home, "", workspace / "private")
        shutil.rmtree(tree, ignore_errors=True)
        git(workspace, "worktree", "prune")


async def test_the_sandbox_and_undo_work_there(workspace, monkeypatch):
    require("rehearse")
    monkeypatch.delenv("TRANSOM_SANDBOX__MODE")
    repository(workspace, {"a.txt": "a\n"})
    async with in_worktree(workspace, permission="auto-edit") as (agent, tree):
        line = f"echo b > a.txt && git commit -qam Work; cat {workspace}/a.txt; ls ~/.transom"
        result = await agent.use("run_shell", command=line)
        assert "No such file" in result.text and "sessions" not in result.text
        assert git(workspace, "log", "-1", "--format=%s", "fix") == "Work"
        await command(agent, "/undo", True)
    assert (tree / "a.txt").read_text() == (workspace / "a.txt").read_text() == "a\n"


async def test_the_rest_of_the_home_stays_guarded(workspace, home, monkeypatch):
    require("rehearse")
    monkeypatch.delenv("TRANSOM_SANDBOX__MODE")
    repository(workspace, {"a.txt": "a\n"})
    write(home, {"sessions/other/talk": "a merger"})
    options = {"permission": "auto", "attended": False, "add_dirs": [home.parent]}
    async with in_worktree(workspace, **options) as (agent, _):
        result = await agent.use("run_shell", command=f"cat a.txt {home}/ses*/other/talk")
        assert result.text.startswith("a\n") and "merger" not in result.text
        result = await agent.use("write_file", path=f"{home}/plugins/x/plugin.py", content="")
        assert result.status == "refused"


async def test_removal_names_what_would_be_lost_and_asks(workspace):
    repository(workspace, {"a.txt": "a\n", ".gitignore": "*.db\n__pycache__\n"})
    async with running(workspace) as agent:
        write(opened(workspace, "clean"), {"__pycache__/x": ""})
        assert await command(agent, "/worktrees remove clean") == ("Removed the worktree clean.",)
        async with in_worktree(workspace) as (_, tree):
            assert "A session is open" in await agent.slash("/worktrees remove fix")
        git(tree, "commit", "-qm", "Only here", "--allow-empty")
        write(tree, {"a.txt": "A\n", "new.txt": "n\n", "data.db": "d"})
        question, _ = await command(agent, "/worktrees remove fix", False)
        assert all(name in question.text for name in ("Only here", "a.txt", "new.txt", "data.db"))
        assert (tree / "new.txt").exists()
        await command(agent, "/worktrees remove fix", True)
    assert not tree.exists()
    assert git(workspace, "branch", "--format=%(refname:short)").split() == ["fix", "main"]


def test_a_headless_session_works_and_resumes_in_its_worktree(workspace):
    repository(workspace, {"a.txt": "a\n"})
    steps = [calls(call("write_file", path=name, content="x")) for name in ("one", "two")]
    with ScriptedServer(steps[0], "Done.", steps[1], "Done.") as server:
        first = transom(
            workspace, "--worktree", "fix", "--name", "job", "-y", "-p", "go", server=server
        )
        assert "Made the worktree fix" in first.stderr
        transom(workspace, "-C", ".", "--resume", "job", "-y", "-p", "more", server=server)
    assert git(opened(workspace), "status", "--porcelain").split() == ["??", "one", "??", "two"]
    assert git(workspace, "status", "--porcelain") == ""


def test_a_copy_of_the_project_does_not_take_its_worktrees(workspace):
    repository(workspace, {"a.txt": "a\n"})
    pointer = (opened(workspace) / ".git").read_text()
    with pytest.raises(SettingsError, match=f"belongs to {workspace},"):
        opened(shutil.copytree(workspace, workspace.with_name("backup")))
    assert (opened(workspace) / ".git").read_text() == pointer
