import json
import re
import threading
from pathlib import Path

from support.kernel import call, calls, running, until
from support.terminal import transom
from transom.agent import MessagesReturned, Notice, Prompt, SessionChangeRequested, Slash, Usage
from transom.agent.store.index import listing
from transom.agent.testing import Raw, Reply, ScriptedServer

TITLING = {"sessions": {"model_titles": True}}


async def test_a_fork_outlives_its_source_with_its_stored_output(home, workspace):
    async with running(workspace, permission="auto") as agent:
        await agent.use("run_shell", command="seq 50000")
        (agent.ctx.history.log.folder / "attachments").mkdir()
        (agent.ctx.history.log.folder / "attachments/a.png").write_bytes(b"picture")
        await agent.slash("/fork copy")
        copy = agent.of(SessionChangeRequested)[0].session
    async with running(workspace, resume=copy) as fork:
        assert "this one" in await fork.slash("/delete copy")
        for allow in (False, True):
            assert len(listing(home)) == 2
            fork.submit(Slash(f"/delete {agent.session.id}"))
            await fork.answer(allow)
            await fork.next(Notice)
        assert [(each.id, each.title) for each in listing(home)] == [(copy, "copy")]
        output = re.search(r"output: (\S+)", fork.results[0].text)[1]
        assert "\n25000\n" in Path(output).read_text()
        assert (fork.ctx.history.log.folder / "attachments/a.png").read_bytes() == b"picture"


async def test_a_held_session_is_not_deleted_and_resuming_it_offers_a_fork(workspace):
    async with running(workspace) as first, running(workspace) as second:
        await first.turn("A", prompt="one")
        assert "not deleted" in await second.slash(f"/delete {first.session.id}")
        second.submit(Slash(f"/resume {first.session.id}"))
        assert "interactive, since" in (await second.answer()).text
        await second.next(SessionChangeRequested)
        assert "one (fork)" in await second.slash("/sessions")


async def test_what_was_queued_behind_a_change_of_session_comes_back(workspace):
    async with running(workspace) as agent:
        agent.submit(Slash("/new"))
        agent.submit(Prompt("for the next one"))
        assert (await agent.next(MessagesReturned)).texts == ("for the next one",)
        await agent.session.idle()
        assert agent.model.requests == []


async def test_save_writes_markdown_or_json_and_asks_before_overwriting(workspace):
    (workspace / "a.md").write_text("```\ncode\n```\n")
    async with running(workspace) as agent:
        await agent.turn(calls(call("read_file", path="a.md")), "It is code.", prompt="look")
        await agent.slash("/save")
        text = (workspace / f"transom-{agent.session.id}.md").read_text()
        assert text.startswith("# look\n\n## You\n\nlook\n\n")
        assert "**read_file** `a.md` (3 lines)\n\n````\n1\t```" in text
        await agent.slash("/save out/s.json")
        saved = json.loads((workspace / "out/s.json").read_text())
        assert (saved["version"], saved["entries"][-1]["kind"]) == (1, "turn_end")
        for allow, kept in ((False, "```\ncode\n```\n"), (True, text)):
            agent.submit(Slash("/save a.md"))
            await agent.answer(allow)
            await agent.next(Notice)
            assert (workspace / "a.md").read_text() == kept


async def test_the_model_titles_a_session_once_without_holding_up_the_turn(home, workspace):
    hold = threading.Event()
    with ScriptedServer("A", Reply('"Fix the parser"', hold=hold), "B") as server:
        async with running(workspace, server=server, **TITLING) as agent:
            await agent.turn(prompt="it crashes")
            assert listing(home)[0].title == "it crashes"
            hold.set()
            await until(lambda: agent.ctx.history.name)
            assert (await agent.turn()).text == "B"
    assert (listing(home)[0].title, len(server.requests)) == ("Fix the parser", 3)


async def test_a_title_never_replaces_the_users_name(workspace):
    hold = threading.Event()
    with ScriptedServer("A", Reply("Late", usage=Usage(5, 1), hold=hold)) as server:
        async with running(workspace, server=server, **TITLING) as agent:
            await agent.turn()
            await until(lambda: len(server.requests) == 2)
            await agent.slash("/rename mine")
            hold.set()
            await until(lambda: "side_request" in agent.ctx.history.log.path.read_text())
            assert agent.ctx.history.name == "mine"


async def test_a_reply_without_a_word_is_no_title(workspace):
    with ScriptedServer("A", Reply("[]", usage=Usage(5, 1))) as server:
        async with running(workspace, server=server, **TITLING) as agent:
            await agent.turn()
            await until(lambda: "side_request" in agent.ctx.history.log.path.read_text())
            await agent.drain()
            assert not agent.ctx.history.name


async def test_a_failed_title_is_only_logged(home, workspace):
    with ScriptedServer("A", Raw("{}", status=400), "B") as server:
        async with running(workspace, server=server, **TITLING) as agent:
            await agent.turn()
            await until(lambda: "no title" in (home / "logs/transom.log").read_text())
            assert ((await agent.turn()).text, agent.of(Notice)) == ("B", [])


async def test_a_provider_that_was_handed_in_is_never_asked_for_a_title(workspace):
    async with running(workspace, **TITLING) as agent:
        await agent.turn("A")
        assert ((await agent.turn("B")).text, len(agent.model.requests)) == ("B", 2)


async def test_undo_outlives_a_deleted_session_and_says_who_holds_an_open_one(home, workspace):
    async with running(workspace, permission="auto") as agent:
        await agent.use("write_file", path="a", content="1")
        assert "use /undo or /redo there" in transom(workspace, "undo", "-y").stderr
    assert "add -y" in transom(workspace, "sessions", "delete", agent.session.id).stderr
    assert transom(workspace, "sessions", "delete", agent.session.id, "-y").returncode == 0
    said = transom(workspace, "undo", "-y").stdout
    assert "Restored a (removed). `transom redo` takes this back." in said
    assert [*workspace.iterdir(), *home.glob("sessions/*")] == []
