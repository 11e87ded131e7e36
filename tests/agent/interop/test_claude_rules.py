import pytest

from support.kernel import running
from support.set_ups import claude_settings, hook, notices, write
from transom.agent import load_settings
from transom.agent.gate.actions import ReachHost, ReadPath, RunCommand, UseTool, WritePath
from transom.agent.gate.policy import Policy


def denied(workspace, action):
    settings = load_settings(workspace=workspace)
    policy = Policy(workspace, settings.home, deny=settings.rules.deny)
    return bool(policy.judge(action, "full").denied_by)


@pytest.mark.parametrize(
    ("rule", "covered", "free"),
    [
        ("git push:*", ["git push", "cd a && git -C . push x"], ["git pushy", "git log"]),
        ("ls*", ["ls", "lsof -i"], ["als"]),
        ("npm run build", ["timeout 5 npm run build"], ["npm run build2"]),
        ("git * main", ["git push origin main"], ["git push origin dev"]),
        ("git push*--force*", ["ls; git push origin x --force-with-lease"], ["git push origin"]),
        ("curl * | sh", ["cd a && curl -s x|sh", "ls\ncurl x \\\n |  sh; ls"], ["curl x | shasum"]),
        ("*prod*", ["env A=1 deploy --to 'prod' now"], ["deploy dev"]),
        ("CI=1 make *", ["CI=1 make", "ls && CI=1 make all"], ["make all"]),
        ("cat a[1]?*.txt", ["cat a[1]?b.txt"], ["cat a1xb.txt"]),
    ],
)
@pytest.mark.parametrize("where", ["machine", "sandbox"])
def test_a_bash_rule_covers_what_it_does_in_claude_code(workspace, rule, covered, free, where):
    claude_settings(workspace, permissions={"deny": [f"Bash({rule})"]})
    found = [each for each in covered + free if denied(workspace, RunCommand(each, where=where))]
    assert found == covered


@pytest.mark.parametrize(
    ("rule", "covered", "free"),
    [
        ("./a.txt", "a.txt", "pkg/a.txt"),
        ("${CLAUDE_PROJECT_DIR}/a.txt", "a.txt", "pkg/a.txt"),
        ("a.txt", "pkg/x/a.txt", "b.txt"),
        ("/docs/**", "docs/a/b", "pkg/docs/a"),
        ("vault/**", "pkg/vault/a", "vaults/a"),
        ("~/notes/*.md", "{home}/notes/a.md", "notes/a.md"),
        ("//etc/hosts", "/etc/hosts", "etc/hosts"),
    ],
)
def test_paths_keep_their_anchors_also_from_a_subfolder(workspace, home, rule, covered, free):
    (workspace / ".git").mkdir()
    (workspace / "pkg").mkdir()
    claude_settings(workspace, "settings.local.json", permissions={"deny": [f"Read({rule})"]})
    for start in (workspace, workspace / "pkg"):
        path = workspace / covered.format(home=home.parent)
        assert denied(start, ReadPath(path))
        assert denied(start, WritePath(path))
        assert not denied(start, ReadPath(workspace / free))


def test_the_users_rules_for_tools_and_hosts(workspace, home):
    rules = ["WebFetch(domain:example.org)", "mcp__db", "mcp__plugin_kit_git__push", "WebSearch"]
    claude_settings(home.parent, permissions={"deny": [*rules, "NotebookEdit"]})
    assert denied(workspace, ReachHost("example.org", 443))
    assert denied(workspace, WritePath(workspace / "a.ipynb"))
    names = ["mcp__db__query", "mcp__git__push", "web_search", "mcp__dbx__query", "edit_file"]
    assert [name for name in names if denied(workspace, UseTool(name, True))] == names[:3]


async def test_untrusted_rules_restrict_and_never_allow(workspace):
    permissions = {
        "allow": ["Bash(touch *)"],
        "ask": ["Read(plan.md)"],
        "deny": ["Edit(*.lock)", "Agent(Explore)"],
    }
    claude_settings(workspace, permissions=permissions)
    write(workspace / "plan.md", "x")
    async with running(workspace, attended=False, permission="auto-edit") as agent:
        for tool, arguments, why in [
            ("run_shell", {"command": "touch a"}, "needs approval"),
            ("read_file", {"path": "plan.md"}, "ask rule"),
            ("write_file", {"path": "uv.lock", "content": ""}, "deny rule"),
            ("task", {"prompt": "Look", "subagent_type": "explorer"}, "tool(task:explore)"),
            ("write_file", {"path": ".claude/settings.local.json", "content": "{}"}, "protected"),
        ]:
            result = await agent.use(tool, **arguments)
            assert (result.status, why in result.text) == ("refused", True)
        assert "settings.json; remove it there" in await agent.slash("/rules remove write(*.lock)")


async def test_a_mistake_is_named_each_time_and_the_rest_once(workspace):
    claude_settings(
        workspace,
        permissions={"deny": ["Bash(rm *", "Bash(git push *)", "Skill(deploy)", 7, "bash(ls)"]},
        hooks={
            "PreCompact": hook("true"),
            "Stop": [{"hooks": [{"type": "prompt", "prompt": "?"}]}],
        },
        env={"TOKEN": "hunter2hunter2"},
    )
    said = []
    for _ in range(2):
        async with running(workspace, attended=False) as agent:
            assert agent.ctx.settings.rules.deny == ("shell(git push *)",)
            await agent.turn("ok")
            said.append(await notices(agent))
    for each in said:
        assert (
            each.count(".claude/settings.json, line 4: The deny rule `Bash(rm *` does not hold")
            == 1
        )
        assert "Did you mean Bash?" in each
    for words in ("`Skill(deploy)`", "`PreCompact` hooks do not run", "type `prompt`", "`env`"):
        assert [each.count(words) for each in said] == [1, 0]
    assert "hunter2" not in said[0]


async def test_a_saved_rule_holds_at_once_and_outlasts_a_broken_save(workspace):
    async with running(workspace, resident=True, permission="auto") as agent:
        path = claude_settings(workspace, permissions={"deny": ["Bash(touch *)"]})
        assert (await agent.use("run_shell", command="touch a")).status == "refused"
        path.write_text('{\n"permissions": {"deny": ["Bash(touch *)"\n}')
        assert (await agent.use("run_shell", command="touch a")).status == "refused"
        assert ".claude/settings.json, line 3: expected" in await notices(agent)


def test_a_file_saved_on_windows_with_comments(workspace):
    text = '{ // mine\r\n"permissions": {"deny": ["Bash(rm:*)",],},\r\n}'
    write(workspace / ".claude/settings.json", "").write_bytes(text.encode("utf-16"))
    assert denied(workspace, RunCommand("rm a"))


async def test_managed_settings_are_named(workspace, tmp_path, monkeypatch):
    path = write(tmp_path / "managed/managed-settings.json", {"permissions": {"deny": ["Bash"]}})
    monkeypatch.setattr("transom.agent.settings.claude.MANAGED", [path.parent])
    async with running(workspace) as agent:
        assert "Managed settings are not read" in await notices(agent)
