import asyncio
import json
import os
import subprocess
import sys
from html.parser import HTMLParser

import pytest
from markdown_it import MarkdownIt
from PIL import Image

from support.kernel import call, calls, running
from support.team import task, team
from transom.agent.protocol.commands import Shell
from transom.agent.protocol.events import ToolFinished
from transom.agent.protocol.messages import Usage
from transom.agent.store import copies
from transom.agent.store.sessions import find_session
from transom.agent.system.keys import REDACTED
from transom.agent.testing import Call, Reply
from transom.app.cli import main

HOSTILE = (
    "</pre></title><script>alert(1)</script><img src=//x.test/a onerror=alert(1)> "
    "![i](http://x.test/i.png) [l](javascript:alert(1)) \x1b]0;title\x07"
)


@pytest.fixture
def export(capfd):
    async def run(*words, status=0):
        assert await asyncio.to_thread(main, ["sessions", "export", *words]) == status
        out, err = capfd.readouterr()
        return err if status else out

    return run


def tags(page):
    found = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.append((tag, dict(attributes)))
    parser.feed(page)
    return found


async def a_session_with_everything(workspace):
    (workspace / "cart.py").write_text("def total(net):\n    return net * 1.7\n")
    Image.new("RGB", (240, 60), "teal").save(workspace / "shot.png")
    edit = call("edit_file", path="cart.py", old="1.7", new="1.07")
    async with team(workspace) as (agent, scripts):
        scripts.add(
            "Fix the total in @shot.png",
            Reply(
                "I will look.",
                thinking="The rate is suspect.",
                calls=[call("read_file", path="cart.py"), Call("grep", "{oops")],
                usage=Usage(1000, 20, 600),
            ),
            Reply(calls=[edit], usage=Usage(1100, 30, 1000)),
            calls(call("run_shell", command="rm cart.py")),
            calls(task("Find other rates")),
            "The rate was **70%**; it is now `1.07`.",
            "An answer that is taken back.",
        )
        scripts.add("Find other rates", calls(call("grep", pattern="net")), "There is no other.")
        agent.start(prompt="Fix the total in @shot.png")
        await agent.answer()
        await agent.answer(False, advice="Keep it")
        await agent.finish()
        await agent.turn(prompt="A prompt that is taken back")
        await agent.slash("/rewind 2 conversation")
        agent.submit(Shell("echo typed"))
        await agent.next(ToolFinished)
        await agent.session.idle()
        agent.ctx.history.record("compact", notes=["The total is fixed."], keep=[])
        await agent.slash("/save s.html")
        await agent.slash("/save s.atif.json")
    return agent.session.id


async def test_every_format_has_the_live_branch_with_all_its_parts(workspace, home, export):
    session = await a_session_with_everything(workspace)
    markdown, page = await export(session), await export(session, "--format", "html")
    for text in (markdown, page):
        for part in (
            *("The rate is suspect.", "{oops", "+    return net * 1.07", "Allowed by the user"),
            *("Refused by the user", "Sub-agent general #1", "There is no other.", "echo typed"),
            *("The total is fixed.", "shot.png", "(1,600 cached)"),
        ):
            assert part in text
        assert "taken back" not in text
    assert [a["src"][:22] for tag, a in tags(page) if tag == "img"] == ["data:image/png;base64,"]
    assert (workspace / "s.html").read_text() == page

    trajectory = json.loads(await export("--format", "atif", session))
    assert json.loads((workspace / "s.atif.json").read_text()) == trajectory
    steps = trajectory["steps"]
    assert [step["step_id"] for step in steps] == list(range(1, len(steps) + 1))
    prompt = next(step for step in steps if step["source"] == "user")
    assert os.path.isfile(prompt["message"][1]["source"]["path"])
    look, edit, refused, delegated, _ = (step for step in steps if step["source"] == "agent")
    assert look["metrics"] == {"prompt_tokens": 1000, "completion_tokens": 20, "cached_tokens": 600}
    assert [each["arguments"] for each in look["tool_calls"]] == [{"path": "cart.py"}, {}]
    assert [each["source_call_id"] for each in look["observation"]["results"]] == [
        each["tool_call_id"] for each in look["tool_calls"]
    ]
    for step, allowed in ((edit, True), (refused, False)):
        approval = step["observation"]["results"][0]["extra"]["approval"]
        assert (approval["allowed"], approval["by"]) == (allowed, "user")
    [child] = trajectory["subagent_trajectories"]
    [reference] = delegated["observation"]["results"][0]["subagent_trajectory_ref"]
    assert reference["trajectory_id"] == child["trajectory_id"]
    assert child["steps"][-1]["message"] == "There is no other."

    fork = await export(copies.fork(find_session(home, session)).id)
    assert "Allowed by the user" in fork
    assert "There is no other." in fork

    next((home / "sessions" / session).glob("agents/*/log.jsonl")).write_text("torn\n")
    assert "is damaged or too new" in await export(session)


@pytest.mark.skipif("HARBOR_PYTHON" not in os.environ, reason="needs a Python that has Harbor")
async def test_harbor_validates_the_trajectory(workspace):
    await a_session_with_everything(workspace)
    validator = [os.environ["HARBOR_PYTHON"], "-m", "harbor.utils.trajectory_validator"]
    done = subprocess.run([*validator, workspace / "s.atif.json"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


async def test_a_rewind_leaves_out_its_sub_agents(workspace, export):
    async with team(workspace) as (agent, scripts):
        scripts.add("first", "One.", calls(task("Dig")), "Two.", "Three.")
        scripts.add("Dig", "A bone.")
        await agent.turn(prompt="first")
        await agent.turn(prompt="second")
        assert "A bone." in await export(agent.session.id)  # while it is open
        await agent.slash("/rewind 2 conversation")
        await agent.turn(prompt="third")
    assert "A bone." not in await export(agent.session.id)


async def test_outside_text_stays_text(workspace, export):
    (workspace / "<b>.txt").write_text(HOSTILE)
    looking = [call("read_file", path="<b>.txt"), call("<i>x</i>", text=HOSTILE)]
    async with running(workspace) as agent:
        await agent.turn(Reply(HOSTILE, thinking=HOSTILE, calls=looking), "```\nx", prompt=HOSTILE)
        await agent.turn("[ref]: http://x.test/r.png", prompt="![a][ref]")
    page, markdown = [await export(agent.session.id, "--format", f) for f in ("html", "markdown")]
    viewed = MarkdownIt().render(markdown)
    for text in (page, viewed):
        assert not {tag for tag, _ in tags(text)} & {"script", "img", "a", "link", "i"}
        assert text.count("&lt;script&gt;alert(1)") >= 5
        assert "\x1b" not in text
    assert viewed.count("<h2>You</h2>") == 2  # the open fence took nothing after it


@pytest.mark.parametrize("since", ["kept", "deleted"])
@pytest.mark.parametrize(
    "how", [call("read_file", path=".env"), call("run_shell", command="cat .env")]
)
async def test_a_secret_that_the_user_let_through_is_masked(workspace, export, since, how):
    secret = "zq81-Hx7v-k2Pw-94mT"
    (workspace / ".env").write_text(f"TOKEN={secret}\n")
    async with running(workspace) as agent:
        agent.start(calls(how), f"It is {secret}")
        await agent.answer()
        assert secret in (await agent.finish()).text
    if since == "deleted":
        (workspace / ".env").unlink()
    text = await export(agent.session.id, "--format", "atif")
    assert secret not in text
    assert f"It is {REDACTED}" in text


async def test_bad_input_is_named_and_the_output_is_utf_8_in_any_locale(workspace, home, export):
    async with running(workspace) as agent:
        await agent.turn("Grüße", prompt="hi")
    session = agent.session.id
    assert "There is no session `nope`" in await export("nope", status=1)
    assert "Usage:" in await export(status=2)
    log = home / "sessions" / session / "log.jsonl"
    log.write_bytes(log.read_bytes() + b'{"id":99,"par')  # still being written
    command = [sys.executable, "-m", "transom.app", "sessions", "export", session]
    printed = subprocess.run(command, env=os.environ | {"PYTHONIOENCODING": "ascii"}, stdout=-1)
    assert "Grüße" in printed.stdout.decode()
    log.write_bytes(log.read_bytes() + b"\n")
    assert "transom sessions recover" in await export(session, status=1)
