import pytest

from support.kernel import call, calls, running_plugin, until
from support.sandbox import git, picture, repository, require, write
from support.team import held, task, team
from support.worktrees import LINES, command, edited
from transom.agent import Interrupt, tool
from transom.agent.features.worktrees.service import open_worktree
from transom.agent.worktrees.worktree import Worktrees


def change(line, text):
    edit = call("edit_file", path="a.txt", edits=[{"old": f"line {line}\n", "new": f"{text}\n"}])
    return calls(call("read_file", path="a.txt")), calls(edit)


def copies(workspace):
    return git(workspace, "worktree", "list").count("\n")


async def test_copies_start_from_uncommitted_work_and_land_one_by_one(workspace):
    repository(workspace, {"a.txt": LINES, "gone.txt": "g\n", ".gitignore": "*.local\n"})
    write(workspace, {"a.txt": edited(_15="unsaved"), "new.txt": "n\n"})
    (workspace / "gone.txt").unlink()
    before, last = picture(workspace), held("Second.")
    async with team(workspace) as (agent, scripts):
        scripts.add("go", calls(task("one", isolated=True), task("two", isolated=True)), "Done.")
        more = calls(call("list_dir"), call("write_file", path="x.local", content="x"))
        scripts.add("one", *change(2, "first"), more, "First.")
        scripts.add("two", *change(29, "second"), last)
        agent.start()
        await scripts.asked("two", 3)
        await until(lambda: agent.session.waiting_approvals)
        assert picture(workspace) == before
        assert [file.path for file in (await agent.answer()).files] == ["a.txt", "x.local"]
        last.hold.set()
        await agent.answer()
        await agent.finish()
        read, _, listed, _ = scripts.results("one")
        assert "unsaved" in read.text and "new.txt" in listed.text and "gone" not in listed.text
        assert (workspace / "a.txt").read_text() == edited(_2="first", _15="unsaved", _29="second")
        assert scripts.results("go")[1].text == "Second.\n[Landed: a.txt.]"
        await command(agent, "/undo", True)
    assert picture(workspace) == before and not copies(workspace)


async def test_work_that_conflicts_or_is_stopped_is_kept(workspace):
    repository(workspace, {"a.txt": LINES})
    async with team(workspace, permission="auto", attended=False) as (agent, scripts):

        def finish(_):
            write(workspace, {"a.txt": edited(_2="mine")})
            return "First."

        scripts.add("go", calls(task("one", isolated=True)), calls(task("two", isolated=True)))
        scripts.add("one", *change(2, "first"), finish)
        scripts.add("two", *change(9, "second"), held())
        agent.start()
        await scripts.asked("two", 3)
        agent.submit(Interrupt())
        await agent.finish()
        assert "both sides changed the same lines" in scripts.results("go")[0].text
    assert (workspace / "a.txt").read_text() == edited(_2="mine")
    assert copies(workspace) == 2


async def test_its_commands_run_in_the_copy(workspace, monkeypatch):
    require("rehearse")
    monkeypatch.delenv("TRANSOM_SANDBOX__MODE")
    repository(workspace, {"a.txt": "a\n"})
    async with team(workspace) as (agent, scripts):
        scripts.add("go", calls(task("one", isolated=True)), "Done.")
        scripts.add("one", calls(call("run_shell", command="mv a.txt b.txt")), "Moved.")
        agent.start()
        question = await agent.answer(False)
        await agent.finish()
    assert (question.title, question.files[0].change) == ("The work of general #1", "rename")
    assert (workspace / "a.txt").exists() and not copies(workspace)


async def test_ignored_files_that_it_wrote_land_also_from_a_kept_copy(workspace):
    repository(workspace, {".gitignore": "*.local\n", ".worktreeinclude": "a.local\n"})
    write(workspace, {"a.local": "old\n"})
    async with team(workspace, permission="auto") as (agent, scripts):
        writes = (call("write_file", path=f"{n}.local", content="new\n") for n in "ab")
        scripts.add("go", calls(task("one", isolated=True)))
        scripts.add("one", calls(call("read_file", path="a.local")), calls(*writes), held())
        agent.start()
        await scripts.asked("one", 3)
        agent.submit(Interrupt())
        await agent.finish()
        [kept] = (workspace / ".git/worktrees").iterdir()
        await command(agent, f"/land {kept.name}", True)
    assert [(workspace / f"{n}.local").read_text() for n in "ab"] == ["new\n"] * 2


async def test_a_commands_ignored_output_lands_without_a_sandbox(workspace):
    repository(workspace, {".gitignore": "out/\ndeps/\nset-up\n__pycache__\n"})
    line = "mkdir -p out/__pycache__ deps; touch out/report out/__pycache__/x $(seq -f deps/%g 201)"
    async with team(workspace, permission="full", worktrees={"setup": "touch set-up"}) as both:
        agent, scripts = both
        scripts.add("go", calls(task("one", isolated=True)), "Done.")
        scripts.add("one", calls(call("run_shell", command=line)), "Built.")
        await agent.turn()
    assert scripts.results("go")[0].text.endswith("whole: deps/.]\n[Landed: out/report (new).]")
    assert (workspace / "out/report").exists() and not copies(workspace)


async def test_work_that_is_refused_with_advice_is_kept(workspace):
    repository(workspace, {"a.txt": LINES})
    async with team(workspace) as (agent, scripts):
        scripts.add("go", calls(task("one", isolated=True)), "Done.")
        scripts.add("one", *change(2, "first"), "First.")
        agent.start()
        await agent.answer(False, advice="In capitals.")
        await agent.finish()
    assert "is kept in" in scripts.results("go")[0].text and copies(workspace) == 1


async def test_a_denied_file_cannot_be_read_from_the_copys_record(workspace, monkeypatch):
    require("rehearse")
    monkeypatch.delenv("TRANSOM_SANDBOX__MODE")
    repository(workspace, {"a.txt": "a\n"})
    write(workspace, {"private/x": "a merger\n"})
    options = {"permission": "auto", "attended": False, "rules": {"deny": ["read(private/**)"]}}
    async with team(workspace, **options) as (agent, scripts):
        kept = Worktrees(agent.session.settings).copy("task").record.folder
        line = "cat a.txt $(git rev-parse --git-common-dir)/worktrees/*/transom/file-*"
        read = call("read_file", path=str(next(kept.glob("file-*"))))
        scripts.add("go", calls(read, call("run_shell", command=line)))
        scripts.add("go", calls(task("one", isolated=True)), "Done.")
        scripts.add("one", calls(call("run_shell", command=line)), "Read.")
        await agent.turn()
    texts = [each.text for each in (*scripts.results("go"), *scripts.results("one"))]
    assert [text[:2] for text in texts[1::2]] == ["a\n"] * 2 and "merger" not in str(texts)


async def test_a_tool_that_acts_outside_the_copy_needs_approval(workspace):
    repository(workspace, {"a.txt": "a\n"})

    @tool
    def stamp() -> str:
        """Stamp the workspace."""
        return str((workspace / "stamp").write_text("x"))

    async with team(workspace, permission="auto", attended=False) as (agent, scripts):
        running_plugin(agent.runtime).add_tool(stamp)
        scripts.add("go", calls(task("one", isolated=True)), "Done.")
        scripts.add("one", calls(call("stamp")), "Refused.")
        await agent.turn()
    assert "outside the isolated" in scripts.results("one")[0].text
    assert not (workspace / "stamp").exists()


async def test_without_a_repository_it_says_so(workspace):
    async with team(workspace) as (agent, _):
        result = await agent.use("task", prompt="one", isolated=True)
    assert result.status == "error" and "needs a git repository" in result.text


@pytest.mark.parametrize("isolated", [False, True])
async def test_the_models_undo_leaves_what_a_background_agent_wrote_meanwhile(workspace, isolated):
    repository(workspace, {"a.txt": LINES})
    mine = held("", call("write_file", path="mine", content="x"))
    async with team(workspace, permission="auto", attended=False) as (agent, scripts):
        start = calls(task("one", background=True, isolated=isolated))
        scripts.add("go", start, mine, calls(call("undo")), "Done.", "Done.")
        scripts.add("one", calls(call("write_file", path="theirs", content="x")), "First.")
        agent.start()
        await until((workspace / "theirs").exists)
        mine.hold.set()
        await agent.finish()
        assert scripts.results("go")[2].text == "Took back your change to mine (deleted)."
    assert (workspace / "theirs").exists()


async def test_work_that_starts_in_a_folder_which_git_does_not_know_lands_there(workspace):
    repository(workspace, {"a.txt": LINES})
    (folder := workspace / "new/package").mkdir(parents=True)
    async with team(folder, permission="auto", attended=False) as (agent, scripts):
        scripts.add("go", calls(task("one", isolated=True)), "Done.")
        scripts.add("one", calls(call("write_file", path="made", content="x")), "First.")
        agent.start()
        await agent.finish()
        assert open_worktree(agent.ctx.settings, "fix").match("fix/new/package")
    assert [*workspace.rglob("made")] == [folder / "made"]
