from support.kernel import call, calls, until
from support.sandbox import repository
from support.screen import User, opened
from support.team import Scripts, held, task
from support.terminal import Terminal
from support.worktrees import opened as made
from transom.agent.system.lock import locked
from transom.agent.system.project import linked_worktrees
from transom.agent.testing import ScriptedServer


def writes(name):
    return calls(call("write_file", path=name, content="new\n"))


async def test_a_switch_keeps_the_draft_and_the_scroll_and_answers_nothing(workspace):
    repository(workspace, {"a.txt": "a\n"})
    async with opened(workspace) as user:
        app, scripts = user.app, Scripts(user.model)
        scripts.add("first", "\n\n".join(f"Paragraph {n}." for n in range(80)))
        scripts.add("second", writes("b.txt"), "Written.")
        await user.enter("first")
        await user.sees("Paragraph 79.")
        await user.enter("/worktree fix second")
        await user.sees("2 fix · Approval needed")
        await user.sees("◆ 2 fix")
        await user.press("pageup", "pageup", *"my draft")
        top = user.text("conversation").splitlines()[:10]

        await user.press("ctrl+n")
        other = User(user.pilot)
        await other.review()
        await other.sees("1 waiting in 2 fix")
        await user.press("ctrl+n")
        await user.sees("my draft")
        assert user.text("conversation").splitlines()[:10] == top

        app.main.action_next_session(1)  # with the next key right behind it
        assert app.focused is other.main.composer and app.client.session.waiting_approvals
        await user.pilot.pause()
        await other.review()
        await other.press("y", "ctrl+s")
        await other.sees("+1 −0")
        row = next(row for row in user.text().splitlines() if "+1 −0" in row)
        assert all(word in row for word in ("2 fix", "second"))
    assert not (workspace / "b.txt").exists()


async def test_what_is_typed_while_a_worktree_opens_goes_there(workspace):
    repository(workspace, {"a.txt": "a\n"})
    async with opened(workspace) as user:
        user.model.add("Heard.")
        with locked(made(workspace, "other").parent / ".lock"):
            await user.enter("/worktree fix")
            await user.enter("first")
            await user.press(*"next")
        await until(lambda: user.app.main is not user.main)
        await User(user.pilot).sees("Heard.")
        assert [each.client.session.turns for each in user.app.sessions] == [0, 1]
        assert (user.main.composer.text, user.app.main.composer.text) == ("", "next")


async def test_a_session_works_while_its_sub_agent_does(workspace):
    async with opened(workspace) as user:
        scripts, slow = Scripts(user.model), held("Found.")
        scripts.add("go", calls(task("look", background=True)), "Waiting.", "Thanks.")
        scripts.add("look", slow)
        await user.enter("go")
        await user.sees("Waiting.")
        await until(lambda: not user.main.turn_runs)
        assert user.app.shown.state == "working"
        slow.hold.set()
        await user.sees("Thanks.")
        await until(lambda: user.app.shown.state == "done")


async def test_a_session_closes_and_its_worktree_is_removed_from_within(workspace):
    repository(workspace, {"a.txt": "a\n"})
    async with opened(workspace, argv=["--worktree", "fix"]) as user:
        tree = user.app.client.workspace
        await user.enter("/worktree ../x a long prompt")
        await user.sees("cannot name a worktree")
        assert not user.main.composer.is_empty
        user.main.composer.clear()
        await user.enter("/background")
        await until(lambda: user.app.main is not user.main)
        await User(user.pilot).enter("/close")
        await until(lambda: user.app.main is user.main and not user.main.bar.display)
        await user.enter("/worktrees remove fix")
        await user.sees("Removed the worktree fix.")
        assert (user.app.client.workspace, tree.exists()) == (workspace, False)


def test_quitting_names_what_runs_and_how_to_resume_each(workspace):
    repository(workspace, {"a.txt": "a\n"})
    slow = held("Thinking it over")
    with ScriptedServer("Hello.", slow) as server, Terminal(workspace, server=server) as terminal:
        terminal.wait("test-model")
        terminal.send("hi\r")
        terminal.wait("Hello.")
        terminal.send("/worktree fix mend the total\r")
        terminal.wait("● 2 fix")
        terminal.send("\x11")
        terminal.wait("working: mend the total")
        terminal.send("\r")
        assert terminal.exit_status() == 0
        slow.hold.set()
    said = terminal.raw.decode().rpartition("\x1b[?1049l")[2]
    assert "Stopped in session 2 fix: mend the total" in said
    assert said.count("transom --resume") == 2


def test_quitting_names_the_copy_that_a_stopped_sub_agent_leaves(workspace):
    repository(workspace, {"a.txt": "a\n"})
    write, slow = call("write_file", path="new", content="x"), held("Thinking it over")
    steps = calls(task("one", isolated=True)), calls(write), slow
    with ScriptedServer(*steps) as server, Terminal(workspace, server=server) as terminal:
        terminal.wait("test-model")
        terminal.send("go\r")
        terminal.wait(lambda: len(server.requests) == 3)
        terminal.send("\x11")
        assert terminal.exit_status() == 0
        slow.hold.set()
    (copy,) = linked_worktrees(workspace)
    assert (copy / "new").read_text() == "x"
    assert f"/land {copy.name} reviews it" in terminal.raw.decode().rpartition("\x1b[?1049l")[2]
