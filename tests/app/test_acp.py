import asyncio
import base64
import io
import json
import re
import signal
import threading
from pathlib import Path

import acp
import pytest
from acp import schema
from PIL import Image

from support.changes import install_asking_command
from support.editing import editing
from support.kernel import call, calls, until
from support.mcp import Scripted
from support.team import task
from transom.agent import TextDelta, ToolStarted
from transom.agent.testing import Raw, Reply
from transom.app.acp.updates import Updates

EDIT = calls(call("edit_file", path="a.py", edits=[{"old": "x = 1", "new": "x = 2"}]))


async def test_a_turn_streams_asks_with_a_diff_and_is_loaded_again(workspace):
    path = workspace / "a.py"
    path.write_text("x = 1\n")
    tasks = call("update_plan", items=[{"text": "Fix", "status": "done", "subtasks": ["Look"]}])
    steps = Reply(thinking="Hmm.", calls=[tasks]), EDIT, "Fixed."
    async with editing(workspace, *steps, process=True) as editor:
        assert await editor.say("Fix it", answer="allow_once") == "end_turn"
        assert (editor.text(schema.AgentThoughtChunk), editor.text()) == ("Hmm.", "Fixed.")
    ((asked, _),) = editor.questions
    diff = asked.content[0]
    assert (diff.path, diff.old_text, diff.new_text) == (str(path), "x = 1\n", "x = 2\n")
    assert asked.tool_call_id == editor.of(schema.ToolCallStart)[-1].tool_call_id
    assert editor.of(schema.ToolCallProgress)[-1].status == "completed"
    assert path.read_text() == "x = 2\n"
    plan = [(entry.content, entry.status) for entry in editor.of(schema.AgentPlanUpdate)[0].entries]
    assert plan == [("Fix", "completed"), ("↳ Look", "completed")]

    async with editing(workspace, "Again.") as later:
        listed = (await later.agent.list_sessions(cwd=str(workspace))).sessions
        assert [(each.session_id, each.title) for each in listed] == [(editor.id, "Fix it")]
        await later.agent.load_session(cwd=str(workspace), session_id=editor.id, mcp_servers=[])
        assert (later.text(schema.UserMessageChunk), later.text()) == ("Fix it", "Fixed.")
        assert later.of(schema.ToolCallProgress)[-1].content[0].new_text == "x = 2\n"
        later.id = editor.id
        await later.say("More")
    assert "Fixed." in json.dumps(later.model.requests[-1])


@pytest.mark.parametrize(
    ("answer", "taken"), [("allow_once", "whole"), ("reject_once", "left_out")]
)
async def test_a_commands_changes_are_one_question_with_diffs(workspace, home, answer, taken):
    install_asking_command(home)
    async with editing(workspace) as editor:
        await editor.say("/changes-test", answer=answer)
    assert " ".join([taken] * 6) in editor.text()
    ((asked, _),) = editor.questions
    *diffs, notes, run = asked.content
    assert asked.title == "$ ruff format . would change 6 files"
    assert [(Path(each.path).name, each.old_text, each.new_text) for each in diffs[1:]] == [
        ("moved.txt", "x\n", "y\n"),
        ("new.txt", None, "n\n"),
        ("gone.txt", "g\n", ""),
    ]
    assert notes.content.text.splitlines()[1:-1] == [
        "Changed: logo.png (binary)",
        "Renamed: was.txt → moved.txt",
        "Deleted: gone.txt",
        "New: node_modules/ (1,204 files)",
    ]
    assert "$ ruff format .\nstep 0\n" in run.content.text


ASK = calls(call("ask_user", questions=[{"question": "Which?", "options": ["tea", "milk"]}]))


async def test_a_question_is_a_choice_or_for_an_editor_with_forms_a_form(workspace):
    async with editing(workspace, ASK, "Fine.") as editor:
        await editor.say("go", answer="option-1")
    assert [option.name for option in editor.questions[0][1]][:2] == ["tea", "milk"]
    assert editor.model.requests[-1]["messages"][-1]["content"] == "Which?\n→ milk"

    forms = schema.ClientCapabilities.model_validate({"elicitation": {"form": {}}})
    async with editing(workspace, ASK, "Fine.", client_capabilities=forms) as editor:
        await editor.say("go", answer={"text": "water"})
    assert editor.questions[0][1].properties["choice"].enum == ["tea", "milk"]
    assert editor.model.requests[-1]["messages"][-1]["content"] == "Which?\n→ water"


async def test_refusing_and_always_allowing(workspace):
    touch = calls(call("run_shell", command="touch b.txt"))
    async with editing(workspace, touch, "No.", touch, touch, "Yes.") as editor:
        await editor.say("go", answer="reject_once")
        assert not (workspace / "b.txt").exists()
        assert editor.of(schema.ToolCallProgress)[-1].status == "failed"
        await editor.say("go", answer="allow_always")
    assert (len(editor.questions), (workspace / "b.txt").exists()) == (2, True)


async def test_cancel_during_a_reply_and_during_a_question(workspace):
    (workspace / "a.py").write_text("x = 1\n")
    hold = threading.Event()
    async with editing(workspace, Reply("Begun", hold=hold), EDIT, "Still here.") as editor:
        for begun in (editor.text, lambda: editor.questions):
            turn = asyncio.create_task(editor.say("go"))
            await until(begun)
            await editor.agent.cancel(session_id=editor.id)
            editor.answers.put_nowait(None) if editor.questions else hold.set()
            assert await turn == "cancelled"
        assert await editor.say("go") == "end_turn"
    assert (workspace / "a.py").read_text() == "x = 1\n"


async def test_modes_permission_and_slash_commands(workspace):
    (workspace / "a.py").write_text("x = 1\n")
    async with editing(workspace, EDIT, "# Plan\n- Edit", EDIT, "Done.") as editor:
        agent, session = editor.agent, editor.id
        await agent.set_session_mode(session_id=session, mode_id="plan")
        await agent.set_config_option(session_id=session, config_id="permission", value="auto")
        await editor.say("go", answer="allow_once")
        assert [asked.content[0].new_text for asked, _ in editor.questions] == ["# Plan\n- Edit\n"]
        assert [each.current_mode_id for each in editor.of(schema.CurrentModeUpdate)] == [
            "plan",
            "default",
        ]
        assert (workspace / "a.py").read_text() == "x = 2\n"
        offered = {
            each.name for each in editor.of(schema.AvailableCommandsUpdate)[0].available_commands
        }
        assert "undo" in offered and "new" not in offered
        await editor.say("/undo", answer="allow_once")
        assert (workspace / "a.py").read_text() == "x = 1\n"


async def test_files_unsaved_text_and_images_reach_the_model(workspace):
    (workspace / "my notes.txt").write_text("on disk")
    picture = io.BytesIO()
    Image.new("RGB", (8, 8)).save(picture, "PNG")
    unsaved = schema.TextResourceContents(uri=(workspace / "a.py").as_uri(), text="unsaved")
    async with editing(workspace, "Seen.") as editor:
        await editor.say(
            "Look at",
            schema.ResourceContentBlock(name="notes", uri=(workspace / "my notes.txt").as_uri()),
            schema.EmbeddedResourceContentBlock(resource=unsaved),
            schema.ImageContentBlock(
                data=base64.b64encode(picture.getvalue()).decode(), mime_type="image/png"
            ),
        )
    sent = json.dumps(editor.model.requests[-1])
    assert all(part in sent for part in ("on disk", "unsaved", "data:image/"))


async def test_mistakes_are_errors_that_say_what_is_wrong(workspace):
    async with editing(workspace, Raw('{"error": "no"}', status=401), "Fine.") as editor:
        agent = editor.agent
        for mistake, words in [
            (lambda: editor.say("go"), "key"),
            (lambda: editor.say(" "), "empty"),
            (
                lambda: agent.new_session(cwd=str(workspace / "gone"), mcp_servers=[]),
                "not a folder",
            ),
            (lambda: agent.load_session(cwd="/", session_id="../x", mcp_servers=[]), "no session"),
            (lambda: agent.set_session_mode(session_id=editor.id, mode_id="wild"), "cannot be"),
        ]:
            with pytest.raises(acp.RequestError, match=words):
                await mistake()
        assert await editor.say("go") == "end_turn"


@pytest.mark.parametrize("how", ["signal", "pipe"])
async def test_it_ends_cleanly_with_a_question_open(workspace, home, how):
    (workspace / "a.py").write_text("x = 1\n")
    async with editing(workspace, EDIT, process=True) as editor:
        turn = asyncio.create_task(editor.say("go"))
        await until(lambda: editor.questions)
        process = editor.process
        process.send_signal(signal.SIGTERM) if how == "signal" else process.stdin.close()
        assert (await process.wait(), await process.stderr.read()) == (0, b"")
        turn.cancel()
    last = (home / "sessions" / editor.id / "log.jsonl").read_text().splitlines()[-1]
    assert json.loads(last)["data"]["status"] == "interrupted"


async def test_a_sub_agents_question_is_a_call_of_its_own(workspace):
    (workspace / "a.py").write_text("x = 1\n")
    async with editing(workspace, calls(task("Edit")), EDIT, EDIT, "Edited.", "Done.") as editor:
        editor.answers.put_nowait("reject_once")
        await editor.say("go", answer="allow_once")
    delegation, *own = editor.of(schema.ToolCallStart)
    asked = [each.tool_call_id for each, _ in editor.questions]
    assert [each.tool_call_id for each in own] == asked and own[0].title.startswith("general #1: ")
    last = {each.tool_call_id: each for each in editor.of(schema.ToolCallProgress)}
    assert [last[each].status for each in asked] == ["failed", "completed"]
    assert "Edited." in last[delegation.tool_call_id].content[0].content.text


async def test_trust_is_settled_before_the_first_turn_and_a_cancel_does_not_settle_it(workspace):
    (workspace / "a.py").write_text("x = 1\n")
    (workspace / ".transom").mkdir()
    (workspace / ".transom/config.yaml").write_text("permission: auto-edit")
    async with editing(workspace, EDIT, "Done.") as editor:
        turn = asyncio.create_task(editor.say("go"))
        await until(lambda: editor.questions)
        await editor.agent.cancel(session_id=editor.id)
        editor.answers.put_nowait(None)
        assert (await turn, editor.model.requests) == ("cancelled", [])
        await asyncio.wait_for(editor.say("go", answer="allow_once"), 20)
    assert [asked.title for asked, _ in editor.questions] == ["Trust this folder?"] * 2
    assert (workspace / "a.py").read_text() == "x = 2\n"


async def test_the_editors_mcp_servers_join_the_users_and_end_with_the_session(
    workspace, home, tmp_path
):
    mine, theirs = Scripted(tmp_path, "env", name="a"), Scripted(tmp_path, "env", name="b")
    (home / "config.yaml").write_text(json.dumps({"mcp": {"servers": {"mine": mine.entry}}}))
    env = [schema.EnvVariable(name="FROM_EDITOR", value="yes")]
    async with editing(workspace, calls(call("mcp__theirs__env")), "Done.") as editor:
        brought = schema.McpServerStdio(name="theirs", env=env, **theirs.entry)
        await editor.new(workspace, mcp_servers=[brought])
        await until(lambda: theirs.heard("tools/list") and len(mine.heard("tools/list")) == 2)
        await editor.say("go", answer="allow_once")
        assert '"FROM_EDITOR": "yes"' in editor.of(schema.ToolCallProgress)[-1].raw_output
        offered = json.dumps(editor.model.requests[-1]["tools"])
        assert "mcp__mine__env" in offered
        await editor.agent.close_session(session_id=editor.id)
        assert not theirs.alive


def test_half_a_character_never_reaches_the_editor(workspace):
    arguments = '{"path": "\\ud800"}'
    happened = TextDelta("\ud800"), ToolStarted("1", "read_file", "\ud800", arguments)
    text, started = (each for event in happened for each in Updates(workspace).of(event))
    assert (text.content.text, started.raw_input) == ("\ufffd", {"path": "\ufffd"})
    assert "\ud800" not in started.title + started.locations[0].path


async def test_a_prompt_lasts_while_a_background_sub_agent_asks(workspace):
    (workspace / "a.py").write_text("x = 1\n")
    steps = {
        "go": [calls(task("Edit", background=True)), "Waiting.", "Done."],
        "Edit": [EDIT, "Ok."],
    }

    def step(request):
        return steps["go" if request["messages"][1]["content"] == "go" else "Edit"].pop(0)

    async with editing(workspace, *[step] * 5) as editor:
        turn = asyncio.create_task(editor.say("go"))
        await until(lambda: editor.questions and "Waiting." in editor.text())
        editor.answers.put_nowait("allow_once")
        assert (await turn, editor.text()[-5:]) == ("end_turn", "Done.")
    assert (workspace / "a.py").read_text() == "x = 2\n"


async def test_commands_follow_the_response_that_opens_a_session(workspace):
    def order(editor, method):
        start = max(n for n, each in enumerate(editor.wire) if each.get("method") == method)
        return [
            each["params"]["update"]["sessionUpdate"] if "method" in each else "response"
            for each in editor.wire[start + 1 :]
        ]

    async with editing(workspace, "Hello.", process=True) as editor:
        await until(lambda: editor.of(schema.AvailableCommandsUpdate))
        assert order(editor, "session/new") == ["response", "available_commands_update"]
        await editor.say("Hi")
        for is_closed in (False, True):
            if is_closed:
                await editor.agent.close_session(session_id=editor.id)
            editor.updates.clear()
            await editor.agent.load_session(
                cwd=str(workspace), session_id=editor.id, mcp_servers=[]
            )
            await until(lambda: editor.of(schema.AvailableCommandsUpdate))
            told = order(editor, "session/load")
            assert told[:3] == ["user_message_chunk", "agent_message_chunk", "response"]
            assert told[-1] == "available_commands_update"


def ending(reason, **delta):
    chunk = {"choices": [{"index": 0, "delta": delta, "finish_reason": reason}]}
    return Raw(f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n")


async def test_each_way_to_end_has_its_stop_reason(workspace, home):
    (home / "config.yaml").write_text("limits: {steps: 1}")
    steps = (
        ending("length", content="Half a"),
        ending("content_filter", content="Some"),
        calls(call("list_dir")),
        "Done.",
    )
    async with editing(workspace, *steps, process=True) as editor:
        reasons = [await editor.say(f"Prompt {n}") for n in range(4)]
    assert reasons == ["max_tokens", "refusal", "max_turn_requests", "end_turn"]
    assert re.findall(r"Prompt (\d)", json.dumps(editor.model.requests[-1])) == ["0", "2", "3"]


async def test_cancelling_the_request_stops_the_turn(workspace):
    hold = threading.Event()
    async with editing(workspace, Reply("Begun", hold=hold), "Next.", process=True) as editor:
        turn = asyncio.create_task(editor.say("go"))
        await until(editor.text)
        turn.cancel()
        await until(lambda: any(m.get("error", {}).get("code") == -32800 for m in editor.wire))
        assert (await editor.say("again"), editor.text()[-5:]) == ("end_turn", "Next.")
        hold.set()


@pytest.mark.parametrize("ending", ["#L2500:2501", "?symbol=f#L2500:2501", "#L2500-L2501"])
async def test_a_selection_reaches_the_model_with_its_range(workspace, ending):
    path = workspace / "my #1.py"
    path.write_text("".join(f"row_{n} = 0\n" for n in range(1, 3001)))
    uri = path.as_uri() + ending
    selected = schema.TextResourceContents(uri=uri, text="unsaved = 1")
    async with editing(workspace, "Seen.", "Seen.") as editor:
        await editor.say("Fix", schema.ResourceContentBlock(name="x", uri=uri))
        await editor.say("Fix", schema.EmbeddedResourceContentBlock(resource=selected))
    linked, embedded = (each["messages"][-1]["content"] for each in editor.model.requests)
    assert re.findall(r"row_(\d+)", linked) == ["2500", "2501"]
    assert "Fix `my #1.py` (lines 2500-2501)" in linked
    assert "my #1.py (lines 2500-2501), from the editor" in embedded and "unsaved" in embedded


async def test_a_secret_file_that_the_editor_attaches_is_withheld(workspace, tmp_path):
    (workspace / ".env").write_text("PIN=on-disk\n")
    uri = (workspace / ".env").as_uri()
    async with editing(workspace, "Seen.") as editor:
        await editor.say(
            "Look",
            schema.ResourceContentBlock(name=".env", uri=f"{uri}#L1:1"),
            *(
                schema.EmbeddedResourceContentBlock(
                    resource=schema.TextResourceContents(uri=where, text=text)
                )
                for where, text in [(uri, "PIN=unsaved"), ((tmp_path / "far.py").as_uri(), "afar")]
            ),
        )
    sent = json.dumps(editor.model.requests[-1])
    assert "PIN=" not in sent and "afar" in sent
    assert editor.text().count("was not attached") == 2


async def test_errors_have_the_protocols_codes(workspace):
    async with editing(workspace) as editor:
        agent, sound = editor.agent, schema.AudioContentBlock(data="AAAA", mime_type="audio/wav")
        for mistake, code, data in [
            (lambda: editor.say("Listen", sound), -32602, None),
            (lambda: agent.new_session(cwd=".", mcp_servers=[]), -32602, None),
            (lambda: agent.list_sessions(cursor="next"), -32602, None),
            (lambda: agent.prompt(session_id="x", prompt=[]), -32002, {"sessionId": "x"}),
        ]:
            with pytest.raises(acp.RequestError) as caught:
                await mistake()
            assert (caught.value.code, caught.value.data) == (code, data)


@pytest.mark.parametrize(
    ("tool", "arguments", "located"),
    [
        ("read_file", {"path": "src/../a.py", "offset": 7}, [("/project/a.py", 7)]),
        ("edit_file", {"path": "/else/b.py"}, [("/else/b.py", None)]),
        ("mcp__drive__read", {"path": "docs/a"}, []),
    ],
)
def test_a_calls_location_is_a_place_on_this_disk(tool, arguments, located):
    (started,) = Updates(Path("/project")).of(ToolStarted("1", tool, "", json.dumps(arguments)))
    assert [(each.path, each.line) for each in started.locations or ()] == located


@pytest.mark.parametrize(("answer", "text"), [("allow", "mine"), ("include", "old")])
async def test_undo_leaves_the_users_save_alone_unless_it_is_included(workspace, answer, text):
    notes, ready, go = workspace / "notes", workspace.parent / "ready", workspace.parent / "go"
    notes.write_text("old")
    waits = f"touch {ready}; until test -e {go}; do sleep 0.01; done; echo made > made"
    step = calls(
        call("run_shell", command="sleep 60", background=True), call("run_shell", command=waits)
    )
    async with editing(workspace, step, "Done.") as editor:
        await editor.agent.set_config_option(
            session_id=editor.id, config_id="permission", value="full"
        )
        turn = asyncio.create_task(editor.say("go"))
        await until(ready.exists)
        notes.write_text("mine")
        go.touch()
        await turn
        await editor.say("/undo", answer=answer)
    asked, _ = editor.questions[-1]
    assert [each.path for each in asked.locations] == [str(workspace / "made")]
    assert "Left alone: notes" in asked.content[-1].content.text
    assert (notes.read_text(), (workspace / "made").exists()) == (text, False)


async def test_a_diff_reaches_the_editor_masked_and_the_file_stays_whole(workspace):
    secret = "hunter2-0a1b2c3d4e5f"
    (workspace / ".env").write_text(f"DB_PASSWORD={secret}\n")
    (workspace / "a.py").write_text(f"x = 1\npassword = '{secret}'\n")
    async with editing(workspace, EDIT, "Done.") as editor:
        await editor.say("go", answer="allow_once")
    assert "x = 2" in repr(editor.questions)
    assert secret not in repr((editor.questions, editor.updates))
    assert (workspace / "a.py").read_text() == f"x = 2\npassword = '{secret}'\n"
