"""Commands, agents and MCP variables, where Claude Code keeps them."""

import asyncio

import pytest

from support.kernel import call, calls, running
from support.mcp import Scripted, connected
from support.sandbox import repository
from support.set_ups import claude_settings, hook, notices, write
from support.team import task, team, write_profile
from transom.agent import Slash
from transom.agent.interop.prompts import Arguments
from transom.app import cli


async def sent(agent, line):
    agent.model.add("ok")
    agent.submit(Slash(line))
    await agent.finish()
    return agent.model.requests[-1].messages[-1].text


@pytest.mark.parametrize(
    ("body", "typed", "filled"),
    [
        ("Fix $1 as $2.", '12 "very high"', "Fix 12 as very high."),
        ("Move $0 to $1", "a b", "Move a to b"),
        ("$ARGUMENTS, $ARGUMENTS[1], $3", "it's $1", "it's $1, $1, $3"),
        (r"$1 costs $1.50, $100 or \$1", "tea", "tea costs $1.50, $100 or $1"),
        ("$1: awk -F, '{print $0, $1}'", "a b", "a: awk -F, '{print $0, $1}'"),
    ],
)
def test_placeholders(body, typed, filled):
    assert Arguments(body, typed).fill(body) == filled


async def test_commands_in_the_project_need_trust_and_the_users_do_not(workspace, home):
    write(workspace / ".claude/commands/git/fix.md", "Fix $1 in ${CLAUDE_PROJECT_DIR}, $2.")
    write(home.parent / ".claude/commands/mine.md", "---\nallowed-tools: Bash\n---\nBe brief.")
    async with running(workspace, attended=False) as agent:
        assert "commands: git:fix" in await notices(agent)
        assert "no command" in await agent.slash("/git:fix")
        assert await sent(agent, "/mine about x") == "Be brief.\n\nabout x"
        await agent.slash("/trust")
        assert await sent(agent, "/git:fix 12 now") == f"Fix 12 in {workspace}, now."


async def test_a_commands_shell_lines_run_only_if_they_only_read(workspace):
    write(workspace / "a.txt", "the text")
    write(workspace / ".claude/commands/c.md", "See !`cat $1` and !`touch made`. $ARGUMENTS")
    async with running(workspace, trust=True, permission="auto") as agent:
        text = await sent(agent, "/c a.txt")
        assert "`cat a.txt` (its output is above) and `touch made` (run this yourself" in text
        assert "the text" in "".join(agent.notes)
    write(workspace / ".claude/commands/c.md", "See !`echo $ARGUMENTS`. $ARGUMENTS")
    async with running(workspace, trust=True, permission="full") as agent:
        await sent(agent, "/c x; touch made !`touch made`")
    assert not (workspace / "made").exists()


async def test_agents_work_in_place(workspace, home):
    head = "tools: Read, Grep, TaskCreate\nmodel: inherit\nhooks:\n  PreToolUse: [x]"
    path = write_profile(
        workspace / ".claude/agents/qa", "critic", head, "In ${CLAUDE_PROJECT_DIR}"
    )
    write_profile(home.parent / ".claude/agents", "main", "tools: Read")
    async with team(workspace, trust=True) as (agent, scripts):
        scripts.add("go", calls(task("look", "critic")), "done")
        scripts.add("look", "fine")
        await agent.turn()
        said = await notices(agent)
    assert scripts.tools("look") == ["read_file", "grep"]
    assert "run_shell" in scripts.tools("go")
    assert f"In {workspace}" in scripts.requests["look"][0].system
    assert f"{path}, line 4: `hooks` is not used" in said
    assert "no tool" not in said
    async with running(workspace, attended=False) as agent:
        assert "agent profiles in .claude/agents: critic" in await notices(agent)


async def test_a_server_gets_the_projects_folder(workspace):
    entry = Scripted(workspace, "env").entry
    entry["args"][-1] = "${CLAUDE_PROJECT_DIR}/s.json"
    write(workspace / ".mcp.json", {"mcpServers": {"s": entry}})
    async with connected(workspace, {}, trust=True) as agent:
        assert f'"CLAUDE_PROJECT_DIR": "{workspace}"' in (await agent.use("mcp__s__env")).text


async def test_doctor_names_all_that_cannot_be_honoured(workspace, capsys):
    hooks = {"PreToolUse": hook('"$CLAUDE_PROJECT_DIR"/gone.sh'), "SessionEnd": hook("true")}
    claude_settings(workspace, hooks=hooks, permissions={"deny": ["Bash(rm"], "allow": ["Read"]})
    write(workspace / ".claude/commands/c.md", "---\nhooks:\n  Stop: [x]\n---\nGo.")
    write(workspace / ".claude/rules/r.md", "---\npaths: a\npaths: b\n---\nGo.")
    write_profile(workspace / ".claude/agents", "a", "permissionMode: odd")
    async with running(workspace, trust=True) as agent:
        await agent.turn("ok")
        assert "c.md, line 2: its `hooks` do not run" in await notices(agent)
    await asyncio.to_thread(cli.main, ["doctor", "-C", str(workspace), "--trust"])
    said = capsys.readouterr().out
    for words in (
        "gone.sh is not found, or cannot be run, so it checks no action",
        "`SessionEnd` hooks do not run",
        "`Bash(rm` does not hold",
        "Allow rules are not taken",
        "c.md, line 2",
        "r.md, line 3",
        "a.md, line 2",
    ):
        assert words in said


@pytest.mark.parametrize(
    ("head", "body", "filled"),
    [
        ("", "Move $0 to $1.", "Move a to b."),
        ("", "Run:\n```sh\necho $1\n```", "Run:\n```sh\necho $1\n```"),
        ("argument-hint: FILE", "```sh\ncat $1\n```", "```sh\ncat a\n```"),
        ("", "See !`git status`.", "See `git status` (run this yourself first)."),
    ],
)
async def test_a_skills_placeholders(workspace, head, body, filled):
    write(workspace / ".claude/skills/s/SKILL.md", f"---\ndescription: S.\n{head}\n---\n{body}")
    async with running(workspace, trust=True) as agent:
        await sent(agent, "/s a b")
        assert f">\n{filled}\n</skill>" in "".join(agent.notes)


@pytest.mark.parametrize("file", ["commands/c.md", "skills/c/SKILL.md"])
async def test_unused_fields_are_named_once_and_guards_in_every_session(workspace, capsys, file):
    head = "description: C.\nhooks: {Stop: x}\ndisallowed-tools: Bash\nallowed-tools: Read"
    write(workspace / ".claude" / file, f"---\n{head}\nmodel: haiku\n---\nGo.")
    unused = f"{file}: Not used: `allowed-tools`, `model`."
    for is_first in (True, False):
        async with running(workspace, trust=True) as agent:
            await sent(agent, "/c")
            said = await notices(agent)
        assert "line 3: its `hooks`" in said and "line 4: its `disallowed-tools`" in said
        assert (unused in said) == is_first
    await asyncio.to_thread(cli.main, ["doctor", "-C", str(workspace), "--trust"])
    assert unused in capsys.readouterr().out


async def test_an_agents_limit_that_does_not_hold_is_named(workspace):
    head = "allowed-tools: Read\ndisallowedTools: Edt\npermissionMode: plan\nmemory: user"
    write_profile(workspace / ".claude/agents", "a", head)
    async with team(workspace, trust=True) as (agent, scripts):
        scripts.add("go", calls(task("look", "a")), "done")
        scripts.add("look", "fine")
        await agent.turn()
        said = await notices(agent)
    assert "line 2: `allowed-tools` is ignored. Did you mean tools?" in said
    assert "line 3: there is no tool Edt" in said and "a.md: Not used: `memory`." in said
    assert "permission" not in said


async def test_an_agent_may_ask_for_a_worktree(workspace):
    repository(workspace, {".claude/agents/a.md": "---\nisolation: worktree\n---\nEdit."})
    async with team(workspace, permission="auto", trust=True) as (agent, scripts):
        scripts.add("go", calls(task("one", "a")), "Done.")
        scripts.add("one", calls(call("write_file", path="n.txt", content="x")), "Made.")
        await agent.turn()
        assert scripts.results("go")[0].text == "Made.\n[Landed: n.txt (new).]"
