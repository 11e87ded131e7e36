import os
import random
import shutil
import sys

import pytest

from support.kernel import call, calls, running
from support.sandbox import git, repository, write
from support.terminal import transom
from support.worktrees import LINES, command, edited, in_worktree, opened, picture
from transom.agent import Answer, ApprovalRequested, Notice, Slash


def crlf(text):
    return text.replace("\n", "\r\n")


async def test_every_kind_of_change_lands_as_one_undo(workspace):
    files = {"a.txt": LINES, "gone/deep/x": "x\n", "old.txt": "moved\n", "run.sh": "true\n"}
    repository(workspace, files | {"logo": b"\0\1", "file": "f\n", "folder/in": "i\n"})
    async with in_worktree(workspace) as (agent, tree):
        write(tree, {"a.txt": edited(_2="committed")})
        git(tree, "mv", "old.txt", "new.txt")
        git(tree, "commit", "-qam", "Work")
        for folder in ("gone", "folder"):
            shutil.rmtree(tree / folder)
        (tree / "file").unlink()
        write(tree, {"logo": b"\0\2", "fresh/é [1].txt": "", "file/in": "i2\n", "folder": "now\n"})
        (tree / "run.sh").chmod(0o755)
        (tree / "link").symlink_to("a.txt")
        write(workspace, {"a.txt": edited(_20="mine")})
        before = picture(workspace)

        question, said = await command(agent, "/land", True)
        assert {file.path: file.change for file in question.files}["new.txt"] == "rename"
        assert "Not landed" not in said
        write(tree, {"a.txt": edited(_2="committed", _20="mine")})
        assert picture(workspace) == picture(tree)
        assert git(workspace, "diff", "--cached") == ""

        await command(agent, "/undo", True)
        assert picture(workspace) == before
        await command(agent, "/redo", True)
        assert picture(workspace) == picture(tree)
    async with running(workspace) as agent:
        await command(agent, "/worktrees remove fix", True)
        await command(agent, "/land undo fix", True)
    assert picture(workspace) == before


async def test_undo_and_redo_take_landings_and_turns_in_their_order(workspace):
    repository(workspace, {"a.txt": "a\n"})
    async with in_worktree(workspace, permission="auto-edit") as (agent, tree):
        states = [(picture(tree), picture(workspace))]
        for name in ("one", "/land", "two", "/land", "three"):
            if name == "/land":
                await command(agent, name, True)
            else:
                await agent.use("write_file", path=name, content=name)
            states.append((picture(tree), picture(workspace)))
        for action, wanted in (("/undo", states[-2::-1]), ("/redo", states[1:])):
            for state in wanted:
                await command(agent, action, True)
                assert (picture(tree), picture(workspace)) == state


async def test_a_later_landing_offers_what_is_new_left_out_or_undone(workspace):
    repository(workspace, {"a.txt": LINES})
    async with in_worktree(workspace, permission="auto") as (agent, tree):
        write(tree, {"a.txt": edited(_2="one", _25="later")})
        await command(agent, "/land", {"skip_hunks": (1,)})
        assert (workspace / "a.txt").read_text() == edited(_2="one")

        write(tree, {"a.txt": edited(_2="two", _25="later")})
        for _ in range(2):
            await command(agent, "/land", True)
            assert (workspace / "a.txt").read_text() == edited(_2="two", _25="later")
            assert "nothing to land" in (await command(agent, "/land"))[0]
            await command(agent, "/land undo", True)
            assert (workspace / "a.txt").read_text() == edited(_2="one")

        await command(agent, "/land", True)
        write(workspace, {"a.txt": edited(_2="the user's", _25="later")})
        git(workspace, "commit", "-qam", "Take it")
        write(tree, {"a.txt": edited(_2="two", _12="more", _25="later")})
        await command(agent, "/land", True)
        assert (workspace / "a.txt").read_text() == edited(_2="the user's", _12="more", _25="later")


@pytest.mark.parametrize("renamer", ["worktree", "checkout"])
async def test_an_edit_follows_the_other_sides_rename(workspace, renamer):
    repository(workspace, {"a.txt": LINES})
    async with in_worktree(workspace) as (agent, tree):
        moved, other = (tree, workspace) if renamer == "worktree" else (workspace, tree)
        (moved / "a.txt").unlink()
        write(moved, {"b.txt": edited(_1="moved")})
        write(other, {"a.txt": edited(_30="edited")})
        await command(agent, "/land", True)
        assert (workspace / "b.txt").read_text() == edited(_1="moved", _30="edited")
        assert not (workspace / "a.txt").exists()
        assert "nothing to land" in (await command(agent, "/land"))[0]


@pytest.mark.parametrize("setting", ["true", "input"])
async def test_the_checkouts_line_endings_stay(workspace, setting):
    git(workspace, "config", "--global", "core.autocrlf", setting)
    repository(workspace, {"a.txt": crlf(LINES)})
    async with in_worktree(workspace) as (agent, tree):
        (tree / "a.txt").write_bytes((tree / "a.txt").read_bytes().replace(b"line 9", b"nine"))
        await command(agent, "/land", True)
    assert (workspace / "a.txt").read_bytes().decode() == crlf(edited(_9="nine"))


async def test_conflicts_are_shown_unticked_and_the_agent_can_resolve_them(workspace):
    repository(workspace, {"a.txt": LINES, "b.txt": "b\n", "c.txt": "c\n", "logo": b"\0\1"})
    async with in_worktree(workspace, permission="auto-edit") as (agent, tree):
        write(tree, {"a.txt": edited(_5="theirs"), "b.txt": "B\n", "logo": b"\0\2"})
        (tree / "c.txt").unlink()
        write(workspace, {"a.txt": edited(_5="ours"), "c.txt": "C\n", "logo": b"\0\3"})
        before = picture(workspace)
        question, _, _ = await command(agent, "/land", True, False)
        files = {file.path: file for file in question.files}
        assert [name for name in files if files[name].optional] == ["a.txt", "c.txt", "logo"]
        assert "<<<<<<< checkout\nours\n=======\ntheirs\n>>>>>>> fix\n" in files["a.txt"].after
        assert {n for n, was in before.items() if picture(workspace)[n] != was} == {"b.txt"}

        # It keeps its own side, which makes the file just what it was before the markers.
        agent.model.add(calls(call("read_file", path="a.txt")))
        agent.model.add(
            calls(call("write_file", path="a.txt", content=edited(_5="theirs"))), "Done."
        )
        agent.submit(Slash("/land resolve"))
        await agent.finish()
        assert "<<<<<<< checkout" in agent.results[0].text
        assert "c.txt: the checkout changed what" in agent.model.requests[0].messages[0].text
        question, _ = await command(agent, "/land", {"include_files": ("c.txt", "logo")})
        assert [file.path for file in question.files if not file.optional] == ["a.txt"]
        assert picture(workspace) == picture(tree)


async def test_a_conflict_stays_when_only_the_files_other_hunk_is_taken(workspace):
    repository(workspace, {"a.txt": LINES})
    async with in_worktree(workspace) as (agent, tree):
        write(tree, {"a.txt": edited(_5="theirs", _25="clean")})
        write(workspace, {"a.txt": edited(_5="ours")})
        await command(agent, "/land", {"include_files": ("a.txt",), "skip_hunks": (0,)})
        assert (workspace / "a.txt").read_text() == edited(_5="ours", _25="clean")
        question, _, _ = await command(agent, "/land", False, False)
        assert "theirs" in question.files[0].after


async def test_markers_that_are_left_or_undone_stay_a_conflict(workspace):
    repository(workspace, {"a.txt": LINES})
    async with in_worktree(workspace) as (agent, tree):
        write(tree, {"a.txt": edited(_5="theirs")})
        write(workspace, {"a.txt": edited(_5="ours")})
        agent.model.add("I give up.")
        agent.submit(Slash("/land resolve"))
        await agent.finish()
        question, _, _ = await command(agent, "/land", False, False)
        assert "still has conflict markers" in question.files[0].note
        await command(agent, "/undo", True)
        question, _, _ = await command(agent, "/land", False, False)
        assert "both sides changed the same lines" in question.files[0].note


async def test_a_save_during_the_review_is_kept_and_rules_hold(workspace, tmp_path):
    repository(workspace, {"a.txt": LINES, "lock": "1\n"})
    (outside := tmp_path / "outside").mkdir()
    async with in_worktree(workspace, rules={"deny": ["write(lock)"]}) as (agent, tree):
        write(tree, {"a.txt": edited(_2="theirs"), "lock": "2\n", "out/x": "x\n"})
        (workspace / "out").symlink_to(outside)
        agent.submit(Slash("/land"))
        question = await agent.approval()
        write(workspace, {"a.txt": edited(_28="saved")})
        agent.submit(Answer(question.id, True, include_files=("out/x",)))
        await agent.answer(False)
        await agent.session.idle()
    assert (workspace / "a.txt").read_text() == edited(_2="theirs", _28="saved")
    assert (workspace / "lock").read_text() == "1\n"
    assert not os.listdir(outside)


def shuffle(tree, chance):
    path = tree / chance.choice(["a", "b", "a/x", "a/y/z", "b/x"])
    for folder in reversed(path.relative_to(tree).parents[:-1]):
        if (tree / folder).is_symlink() or (tree / folder).is_file():
            (tree / folder).unlink()
    path.parent.mkdir(parents=True, exist_ok=True)
    kind = chance.choice(["edit", "edit", "edit", "link", "delete", "binary"])
    old = path.read_bytes() if path.is_file() and kind == "edit" else LINES.encode()
    shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
    if kind == "link":
        path.symlink_to(f"nowhere{chance.randrange(2)}")
    elif kind != "delete":
        new = old.replace(b"line %d" % chance.randrange(1, 4), b"line %d" % chance.randrange(1, 4))
        path.write_bytes(new + b"\0" * (kind == "binary"))
        path.chmod(chance.choice([0o644, 0o755]))


@pytest.mark.parametrize("seed", range(2 * int(os.environ.get("FUZZ_SCALE", "1"))))
async def test_landings_and_undos_in_any_order_end_with_the_worktrees_files(workspace, seed):
    def files(folder):
        return {name: each for name, each in picture(folder).items() if each[1] is not False}

    chance = random.Random(seed)
    repository(workspace, {"a/x": LINES, "b": LINES})
    async with in_worktree(workspace) as (agent, tree):
        earlier = []
        for _ in range(6):
            for _ in range(3):
                shuffle(tree, chance)
            if chance.random() < 0.3:
                git(tree, "add", "-A")
                git(tree, "commit", "-qm", "Work", "--allow-empty")
            if (before := files(workspace)) != files(tree):
                agent.submit(Slash("/land"))
                question = await agent.next(
                    ApprovalRequested | Notice, lambda e: "Made" not in str(e)
                )
                assert [file.note for file in question.approval.files if file.optional] == []
                agent.submit(Answer(question.approval.id, True))
                await agent.next(Notice)
                assert files(workspace) == files(tree)
                earlier.append(before)
            while earlier and chance.random() < 0.4:
                await command(agent, "/undo", True)
                assert files(workspace) == earlier.pop()


KILLED = """
import os, sys
from transom.agent.checkpoints import landing
from transom.app.cli import main
put, count = landing._put, iter(range(9))
landing._put = lambda *given: os.kill(os.getpid(), 9) if next(count) == 2 else put(*given)
main(sys.argv[1:])
"""


async def test_a_killed_landing_is_told_and_can_be_finished_or_undone(workspace):
    repository(workspace, {f"{n}.txt": "old\n" for n in range(4)})
    before = picture(workspace)
    write(tree := opened(workspace), {f"{n}.txt": "new\n" for n in range(4)})
    program = sys.executable, "-c", KILLED
    assert (
        transom(workspace, "--worktree", "fix", "-y", "-p", "/land", program=program).returncode
        == -9
    )
    async with running(tree) as agent:
        await agent.next(Notice, lambda notice: "stopped while fix was landing" in notice.text)
        await command(agent, "/land undo", True)
        assert picture(workspace) == before
        await command(agent, "/land", True)
        assert picture(workspace) == picture(tree)
        assert transom(workspace, "undo", "-y").returncode == 0
        assert picture(workspace) == before


async def test_work_in_a_submodule_is_named_and_guarded(workspace, tmp_path):
    (library := tmp_path / "library").mkdir()
    repository(library, {"lib.txt": "1\n"})
    repository(workspace, {"a.txt": "a\n"})
    git(workspace, "config", "--global", "protocol.file.allow", "always")
    git(workspace, "submodule", "add", "-q", str(library), "lib")
    git(workspace, "commit", "-qm", "Add it")
    async with in_worktree(workspace) as (agent, tree):
        assert "submodules are empty (lib)" in (await agent.next(Notice)).text
        assert "nothing to land" in (await command(agent, "/land"))[0]
        git(tree, "submodule", "update", "--init")
        write(tree, {"lib/lib.txt": "2\n"})
        assert "submodule or a repository: lib" in (await command(agent, "/land"))[0]
    async with running(workspace) as agent:
        question, _ = await command(agent, "/worktrees remove fix", False)
    assert "• lib" in question.text
    assert (workspace / "lib/lib.txt").read_text() == "1\n"


async def test_the_branch_is_kept_for_a_pull_request(workspace):
    repository(workspace, {"a.txt": "a\n"})
    async with in_worktree(workspace) as (agent, tree):
        write(tree, {"b.txt": "b\n"})
        question, said = await command(agent, "/land branch It's $done", True)
    assert "b.txt" in question.text and "git push -u origin fix" in said
    assert git(workspace, "log", "-1", "--format=%s", "fix") == "It's $done"
    assert git(workspace, "status", "--porcelain") == ""


async def test_an_edit_follows_its_own_file_among_many_moved_ones(workspace, monkeypatch):
    monkeypatch.setattr("transom.agent.worktrees.merge._MOST_RENAME_CANDIDATES", 3)
    names = [f"{folder}/{name}" for folder in "abcd" for name in ("index.js", "x.js")]
    repository(workspace, {f"old/{name}": LINES for name in names})
    async with in_worktree(workspace) as (agent, tree):
        git(tree, "mv", "old", "new")
        write(workspace, {"old/d/index.js": edited(_2="mine")})
        await command(agent, "/land", True)
    assert [n for n in names if (workspace / "new" / n).read_text() != LINES] == ["d/index.js"]
    assert not (workspace / "old").exists()


async def test_a_conflict_in_utf_16_gets_markers(workspace):
    def wide(text):
        return crlf(text).encode("utf-16")

    repository(workspace, {"a.rc": wide("1\n2\n")})
    async with in_worktree(workspace) as (agent, tree):
        write(tree, {"a.rc": wide("1\nthé\n")})
        write(workspace, {"a.rc": wide("1\nours\n")})
        agent.model.add("I give up.")
        agent.submit(Slash("/land resolve"))
        await agent.finish()
        marked = "1\n<<<<<<< checkout\nours\n=======\nthé\n>>>>>>> fix\n"
        assert (tree / "a.rc").read_bytes() == wide(marked)
        question, _, _ = await command(agent, "/land", False, False)
        assert "still has conflict markers" in question.files[0].note
