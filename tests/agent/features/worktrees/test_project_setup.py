"""What a worktree has of its project's set-up, and under whose trust."""

import json

import pytest

from support.kernel import running
from support.sandbox import git, repository, write
from support.worktrees import in_worktree, opened
from transom.agent import load_settings
from transom.agent.features.mcp import config
from transom.agent.features.skills import usage
from transom.agent.features.skills.library import Library
from transom.agent.features.team.folders import shelves, untrusted_profiles
from transom.agent.settings.learned import learning_folders
from transom.agent.settings.load import origin_of
from transom.agent.settings.portable import plugin_folders
from transom.agent.settings.workspace_state import WorkspaceState

SKILL = "---\nname: {0}\ndescription: The {0} one.\n---\nDo it.\n"
UNCOMMITTED = {
    ".mcp.json": json.dumps({"mcpServers": {"local": {"command": "true"}}}),
    ".transom/agents/local.md": SKILL.format("local"),
    ".transom/commands/local.md": "Do it.",
    ".transom/plugins/local/plugin.toml": "",
    ".transom/skills/local/SKILL.md": SKILL.format("local"),
}


def in_use(tree):
    settings = load_settings(workspace=tree)
    catalogue = Library().update(settings)
    own = [each for each in (*catalogue.skills, *catalogue.commands) if each.source != "bundled"]
    return [
        *(each.name for each in own if each.path and each.state != "untrusted"),
        *config.load(settings)[0],
        *(path.stem for shelf in shelves(settings) for path in shelf.files()),
        *(folder.rpartition("/")[2] for folder, _, waits in plugin_folders(settings) if not waits),
    ]


def test_the_checkouts_uncommitted_setup_is_there_once_and_under_its_trust(workspace, home):
    both = {".transom/commands/both.md": "Do.", ".transom/plugins/both/plugin.toml": ""}
    repository(workspace, both | {".transom/skills/both/SKILL.md": SKILL.format("both")})
    write(workspace, UNCOMMITTED)
    settings = load_settings(workspace=(tree := opened(workspace)))
    assert not in_use(tree)
    assert config.untrusted_files(settings) == [f"{workspace}/.mcp.json"]
    assert [*untrusted_profiles(settings).values()] == [["local"]]

    WorkspaceState(home, workspace).update(trusted=True)
    assert sorted(in_use(tree)) == ["both"] * 3 + ["local"] * 5

    write(tree, {".transom/commands/own.md": "Do."})
    WorkspaceState(home, tree).update(trusted=True)
    WorkspaceState(home, workspace).update(trusted=False)
    assert not in_use(tree)
    WorkspaceState(home, tree).update(trusted=True)
    assert sorted(in_use(tree)) == ["both"] * 3 + ["own"]


@pytest.mark.parametrize(
    ("key", "file"), [("plugins_paths", "plugin.toml"), ("skills_paths", "SKILL.md")]
)
def test_a_branchs_code_in_a_folder_that_the_settings_name_waits(workspace, home, key, file):
    text = SKILL.format("any") * (file == "SKILL.md")
    repository(workspace, {".transom/config.yaml": f"{key}: [./more]", f"more/old/{file}": text})
    WorkspaceState(home, workspace).update(trusted=True)
    assert in_use(opened(workspace))
    write(tree := opened(workspace), {f"more/new/{file}": text})
    assert not in_use(tree)


async def test_use_in_a_removed_worktree_still_counts(workspace, home):
    repository(workspace, {".transom/skills/ship/SKILL.md": SKILL.format("ship")})
    async with in_worktree(workspace, trust=True) as (agent, tree):
        await agent.use("use_skill", name="ship")
    git(workspace, "worktree", "remove", str(tree))
    assert usage.read(home, workspace, {"ship"})["ship"].opened == 1
    assert usage.read(home, workspace.parent, {"ship"})["ship"].opened == 0


async def test_instructions_that_it_lacks_are_the_checkouts(home):
    (workspace := home.parent.resolve() / "work/shop").mkdir(parents=True)
    repository(workspace, {"CLAUDE.md": "Committed.", "web/a.txt": "a\n"})
    local = {"AGENTS.md": "Ignored. @more.md", "more.md": "Imported.", "../CLAUDE.md": "Above."}
    more = {".claude/rules/r.md": "A rule.", "web/AGENTS.md": "Nested.", "CLAUDE.md": "Unsaved."}
    write(workspace, local | more)
    async with in_worktree(workspace, attended=False) as (agent, _):
        await agent.use("read_file", path="web/a.txt")
        system = agent.model.requests[0].system
        for text in ("Committed.", "Ignored.", "Imported.", "Above.", "A rule."):
            assert system.count(text) == 1
        assert "Unsaved." not in system and "Nested." in str(agent.model.requests[1].messages)


def test_a_worktree_keeps_what_it_had_learned_by_itself(workspace, home, tmp_path):
    repository(workspace, {"a.txt": "a\n"})
    git(workspace, "worktree", "add", "-q", str(tree := tmp_path.resolve() / "by-hand"))
    for keeper in (workspace, tree):
        write(folder := WorkspaceState(home, keeper).folder / "learning", {"ledger.json": "{}"})
        assert learning_folders(load_settings(workspace=tree))["workspace"] == folder


def test_a_worktree_that_0_1_trusted_by_itself_keeps_its_hooks(workspace, home, tmp_path):
    repository(workspace, {".transom/config.yaml": "hooks: {before_tool: [{run: guard}]}"})
    git(workspace, "worktree", "add", "-q", str(tree := tmp_path.resolve() / "by-hand"))
    write(workspace, {".transom/config.yaml": "hooks: {before_tool: [{run: never-trusted}]}"})
    saved = {"version": 1, "trusted": True, "rules": {"deny": ["read(a)"]}}
    write(WorkspaceState(home, tree).folder, {"state.json": json.dumps(saved)})
    settings = load_settings(workspace=tree)
    assert [each.run for each in settings.hooks.before_tool] == ["guard"]
    assert settings.rules.deny == ("read(a)",) and not origin_of(settings).withheld


@pytest.mark.parametrize("trusted", [True, None])
async def test_the_users_new_skill_leaves_trust_as_it_was(workspace, home, trusted):
    repository(workspace, {"a.txt": "a\n"})
    WorkspaceState(home, workspace).update(trusted=trusted)
    async with in_worktree(workspace, attended=False) as (agent, tree):
        await agent.slash("/skills new mine")
    assert WorkspaceState(home, tree).trusted is trusted
    assert in_use(tree) == (["mine"] if trusted else [])


async def test_a_worktrees_own_notes_hold_in_its_subfolders(workspace, tmp_path):
    repository(workspace, {"web/a.txt": "a\n"})
    git(workspace, "worktree", "add", "-q", str(tree := tmp_path.resolve() / "by-hand"))
    write(tree, {"TRANSOM.md": "- Indent with tabs.\n"})
    async with running(tree / "web") as agent:
        await agent.turn("ok")
        assert "Indent with tabs." in str(agent.model.requests[0])
