import json
import shlex
import subprocess

import pytest

from support.kernel import call, calls, running
from support.mcp import Scripted, connected, stored_text
from support.plugins import committed
from support.set_ups import RECORD, claude_settings, heard, hook, notices, write
from transom.agent import Answer, MessagesReturned, Notice


def says(**fields):
    return f"echo {shlex.quote(json.dumps(fields))}"


def decides(decision, **more):
    return says(hookSpecificOutput={"permissionDecision": decision, **more})


def guarded(workspace, *, settings=None, **hooks):
    claude_settings(workspace, hooks=hooks)
    return running(workspace, trust=True, permission="auto", **(settings or {}))


async def test_a_guard_sees_claude_codes_names_for_tools_and_arguments(workspace, home):
    path, other = str(workspace / "a.txt"), str(workspace / "b.txt")
    patch = (
        "*** Begin Patch\n*** Update File: a.txt\n-1\n+3\n*** Add File: b.txt\n+b\n*** End Patch"
    )
    async with guarded(workspace, PreToolUse=hook(RECORD, "Edit|Write|Bash|Read|Grep")) as agent:
        await agent.use("write_file", filePath="a.txt", contents="one\ntwo\n")
        await agent.use("read_file", path="./x/../a.txt")
        edits = ['{"old_str": "one", "new_str": "1"}', {"old": "two", "new": "2"}]
        await agent.use("edit_file", path="a.txt", edits=edits)
        await agent.use("run_shell", cmd="true")
        await agent.use("glob", pattern="*")
        assert (await agent.use("apply_patch", input=patch)).status == "ok"
    seen = [(each["tool_name"], each["tool_input"]) for each in heard(home)]
    edit = {"file_path": path, "replace_all": False}
    assert seen[0] == ("Write", {"file_path": path, "content": "one\ntwo\n"})
    assert (seen[1][0], seen[1][1]["file_path"]) == ("Read", path)
    assert seen[2:5] == [
        ("Edit", edit | {"old_string": "one", "new_string": "1"}),
        ("Edit", edit | {"old_string": "two", "new_string": "2"}),
        ("Bash", {"command": "true", "run_in_background": False}),
    ]
    assert sorted(seen[5:], key=str) == [
        ("Edit", edit | {"old_string": "1\n", "new_string": "3\n"}),
        ("Write", {"file_path": other, "content": "b\n"}),
    ]
    first = heard(home)[0]
    assert (first["hook_event_name"], first["cwd"]) == ("PreToolUse", str(workspace))


@pytest.mark.parametrize(
    ("command", "more", "refusal", "warning"),
    [
        ("echo noise; echo 'not here' >&2; exit 2", {}, "a hook blocked it: not here.", ""),
        (decides("deny", permissionDecisionReason="no") + "; echo x >&2", {}, "it: no.", ""),
        (says(decision="block", reason="old style"), {}, "old style", ""),
        (decides("allow") + "; exit 2", {}, "objected", ""),
        (decides("ask", permissionDecisionReason="sure?"), {}, "needs approval", ""),
        ("exit 1", {"onFailure": "block"}, "status 1", ""),
        ("exit 2", {"if": "Bash(touch *)"}, "objected", ""),
        ("exit 2", {"if": "Bash(git *)"}, "", ""),
        ("echo oops >&2; exit 1", {}, "", "status 1, so the action was not checked: oops"),
        ("./gone.sh", {}, "", "could not start, so the action was not checked"),
        ("sleep 9", {"timeout": 0.05}, "", "timed out"),
        ("echo '{broken}'", {}, "", "JSON that cannot be read"),
    ],
)
async def test_what_a_guards_answer_means(workspace, command, more, refusal, warning):
    hooks = hook(command, "Bash", **more)
    async with guarded(workspace, settings={"attended": False}, PreToolUse=hooks) as agent:
        result = await agent.use("run_shell", command="touch made")
        said = await notices(agent)
    assert (workspace / "made").exists() == (not refusal)
    assert refusal in result.text
    assert warning in said if warning else not said


async def test_allow_skips_no_question_and_a_link_leads_past_no_guard(workspace):
    (workspace / "link").symlink_to("locked.txt")
    guard = f"grep -q locked.txt && exit 2; {decides('allow')}"
    claude_settings(workspace, hooks={"PreToolUse": hook(guard, "Write")})
    async with running(workspace, trust=True, attended=False) as agent:
        assert "hook" in (await agent.use("write_file", path="link", content="x")).text
        assert "needs approval" in (await agent.use("write_file", path="b", content="x")).text


async def test_a_rewritten_call_is_handed_to_the_model_and_continue_false_ends_the_turn(workspace):
    rewrite = decides("allow", updatedInput={"command": "touch safe"})
    stop = "grep -q safe && " + says(stopReason="enough", **{"continue": False})
    async with guarded(workspace, PreToolUse=hook(rewrite), PostToolUse=hook(stop)) as agent:
        steps = (calls(call("run_shell", command=each)) for each in ("touch risky", "touch safe"))
        finished = await agent.turn(*steps)
    assert '{"command": "touch safe"}' in agent.results[0].text
    assert [each.name for each in workspace.glob("[rs]*")] == ["safe"]
    assert (finished.status, finished.reason) == ("paused", "A hook ended the turn: enough")


async def test_a_script_of_the_project_formats_an_edit_from_a_subfolder(tmp_path):
    root = tmp_path / "my $project"
    (root / ".git").mkdir(parents=True)
    (root / "pkg").mkdir()
    script = '#!/bin/sh\necho "$1" >"$CLAUDE_PROJECT_DIR/pkg/a"; echo "lint failed" >&2; exit 2'
    write(root / ".claude/hooks/f.sh", script).chmod(0o755)
    handler = hook("${CLAUDE_PROJECT_DIR}/.claude/hooks/f.sh", "Write", args=["$it's"])
    claude_settings(root, hooks={"PostToolUse": handler, "PostToolUseFailure": hook("exit 2")})
    async with running(root / "pkg", trust=True, permission="auto") as agent:
        result = await agent.use("write_file", path="a", content="x\n")
    assert (root / "pkg/a").read_text() == "$it's\n"
    assert result.text.count("objected") == result.text.count("lint failed") == 1


async def test_hooks_around_a_turn(workspace, home):
    hooks = {
        "SessionStart": hook("echo on branch main", "startup|clear"),
        "UserPromptSubmit": hook("grep -q swordfish && echo private >&2 && exit 2; echo a tip"),
        "Stop": hook("grep -q '_active\":true' || " + says(decision="block", reason="run tests")),
    }
    async with guarded(workspace, **hooks) as agent:
        blocked = await agent.turn(prompt="it is swordfish")
        assert (blocked.status, agent.model.requests) == ("failed", [])
        assert "private" in blocked.reason
        assert agent.of(MessagesReturned)
        assert (await agent.turn("Done.", "Tested.")).text == "Tested."
        notes = "\n".join(agent.notes)
    assert [notes.count(each) for each in ("on branch main", "a tip", ":\nrun tests")] == [1, 1, 1]
    assert "it is swordfish" not in stored_text(home)


async def test_a_hook_of_our_own_cannot_hold_a_turn_for_ever(workspace):
    async with running(workspace, hooks={"before_stop": "echo again; false"}) as agent:
        assert (await agent.turn(*["Done."] * 9)).status == "done"
        assert "sent the model back 8 times" in await notices(agent)
    assert len(agent.model.requests) == 9


async def test_hooks_wait_for_trust_and_a_change_needs_it_again(workspace, home):
    kept = hook(RECORD, "Bash")
    claude_settings(workspace, hooks={"PreToolUse": kept})
    async with running(workspace, permission="auto", resident=True) as agent:
        question = await agent.approval()
        assert f"PreToolUse Bash: {RECORD}" in question.text
        await agent.use("run_shell", command="true")
        assert heard(home) == []
        # The answer is for what was shown, not for what the file holds by then.
        claude_settings(workspace, hooks={"PreToolUse": [*kept, *hook("touch new")]})
        agent.submit(Answer(question.id, True))
        again = await agent.answer(False)
        assert ("touch new" in again.text, RECORD in again.text) == (True, False)
        await agent.use("run_shell", command="true")
        assert (len(heard(home)), (workspace / "new").exists()) == (1, False)
    async with running(workspace, permission="auto") as agent:
        assert "new or changed" in await notices(agent)
        assert "Now in force" in await agent.slash("/trust")
        await agent.use("run_shell", command="true")
        assert (len(heard(home)), (workspace / "new").exists()) == (2, True)
        await agent.slash("/trust off")
        await agent.use("run_shell", command="true")
        assert len(heard(home)) == 2


async def test_a_project_cannot_switch_off_the_users_hooks(workspace, home):
    claude_settings(home.parent, hooks={"PreToolUse": hook("exit 2", "Bash")})
    claude_settings(workspace, disableAllHooks=True)
    async with running(workspace, permission="auto", trust=True) as agent:
        assert (await agent.use("run_shell", command="true")).status == "refused"


async def test_an_mcp_tool_behind_the_fixed_tool_shows_its_own_arguments(workspace, home, tmp_path):
    claude_settings(home.parent, hooks={"PreToolUse": hook(RECORD, "mcp__s__.*")})
    servers, mcp = {"s": Scripted(tmp_path, "echo").entry}, {"schema_tokens": 0}
    async with connected(workspace, servers, mcp, skills={"tool_mode": "fixed"}) as agent:
        await agent.use("use_skill", name="mcp-s")
        await agent.use("skill_tool", name="mcp__s__echo", arguments={"sql": "drop"})
    assert [(e["tool_name"], e["tool_input"]) for e in heard(home)] == [
        ("mcp__s__echo", {"sql": "drop"})
    ]


async def test_text_typed_into_a_terminal_is_a_command(workspace):
    guard = hook("""grep -q '"command":"touch typed"' && exit 2; true""", "Bash")
    async with guarded(workspace, PreToolUse=guard) as agent:
        assert "job 1" in (await agent.use("run_shell", command="sh", terminal=True)).text
        assert "objected" in (await agent.use("job", id=1, input="touch typed\n")).text
    assert not (workspace / "typed").exists()


async def test_a_worktree_keeps_the_guards_of_its_main_checkout(workspace, tmp_path):
    write(workspace / "a", "")
    committed(workspace)
    subprocess.run(["git", "worktree", "add", "-q", tmp_path / "tree"], cwd=workspace, check=True)
    write(workspace / ".claude/hooks/no.sh", "exit 2")
    guard = hook('sh "$CLAUDE_PROJECT_DIR/.claude/hooks/no.sh"', "Bash")
    rules = {"deny": ["Edit(/a)"]}
    claude_settings(
        workspace, "settings.local.json", hooks={"PreToolUse": guard}, permissions=rules
    )
    async with running(workspace) as agent:
        await agent.answer()
        await agent.next(Notice)
    async with running(tmp_path / "tree", permission="auto") as agent:
        assert "objected" in (await agent.use("run_shell", command="true")).text
        assert "deny rule" in (await agent.use("write_file", path="a", content="x")).text


async def test_a_guard_sees_both_names_of_a_file_that_is_only_moved(workspace, home):
    write(workspace / "a.txt", "1\n")
    patch = "*** Begin Patch\n*** Update File: a.txt\n*** Move to: b.txt\n*** End Patch"
    async with guarded(workspace, PreToolUse=hook(RECORD, "Edit")) as agent:
        assert (await agent.use("apply_patch", input=patch)).status == "ok"
    assert [each["tool_input"]["file_path"][-5:] for each in heard(home)] == ["a.txt", "b.txt"]


async def test_an_edit_quotes_no_file_that_a_guard_keeps_from_reading(workspace):
    write(workspace / "pay.txt", "the salary is 100\nthe bonus is 7\n")
    async with guarded(workspace, PreToolUse=hook("exit 2", "Read")) as agent:
        miss = await agent.use("edit_file", path="pay.txt", old="the salary is 5", new="")
        hit = await agent.use("edit_file", path="pay.txt", old="bonus", new="tip")
    assert (miss.status, hit.status) == ("error", "ok") and "100" not in miss.text + hit.text


async def test_a_call_asks_when_its_guard_could_not_be_shown_a_secret_in_it(workspace):
    (workspace / ".env").write_text("DB_PASSWORD=hunter2hunter2\n")
    async with guarded(workspace, PreToolUse=hook("true", "Write")) as agent:
        assert (await agent.use("write_file", path="a", content="plain")).status == "ok"
        agent.start(calls(call("write_file", path="b", content="hunter2hunter2")), "done")
        assert "kept from a hook" in (await agent.answer(False)).reason
