"""Taking back, editing and committing what `/diff` shows, and what undo knows of git."""

import asyncio
import threading
from types import SimpleNamespace

import pytest

from support.kernel import call, calls, running, until
from support.sandbox import git, repository, write
from transom.agent import Notice, Slash
from transom.agent.context.replay import replay
from transom.agent.features.diff.service import DiffService
from transom.agent.protocol.errors import ToolError
from transom.agent.system.repository import Repository
from transom.agent.tools.restoring import announce_changes

LINES = "".join(f"line {n}\n" for n in range(1, 31))


def changed(*numbers, text=LINES):
    for n in numbers:
        text = text.replace(f"line {n}\n", f"LINE {n}\n")
    return text


def edit(path, *numbers):
    edits = [{"old": f"line {n}\n", "new": f"LINE {n}\n"} for n in numbers]
    return [calls(call("read_file", path=path)), calls(call("edit_file", path=path, edits=edits))]


@pytest.fixture
async def agent(workspace):
    repository(workspace, {"a.txt": LINES, "b.txt": LINES})
    async with running(workspace, permission="auto") as agent:
        agent.diff = agent.session.service(DiffService)
        yield agent


async def shown(agent, scope=""):
    changes = await agent.diff.changes(scope)
    return changes, await changes.files(await changes.paths())


async def commit(agent, message="Shout", scope=""):
    changes, files = await shown(agent, scope)
    return await agent.diff.commit(changes, await agent.diff.uncommitted(files), message)


async def restore(agent, command):
    agent.submit(Slash(command))
    approval = await agent.answer()
    await agent.session.idle()
    return approval


@pytest.mark.parametrize("scope", ["session", "turn", "branch"])
async def test_one_hunk_is_taken_back_and_redone_and_undo_still_takes_the_rest(
    agent, workspace, scope
):
    await agent.turn(*edit("a.txt", 2, 20), "done")
    changes, (file,) = await shown(agent, scope)
    await agent.diff.take_back(changes, file, 0)
    assert (workspace / "a.txt").read_text() == changed(20)
    assert len((await shown(agent, scope))[1][0].hunks) == 1
    await restore(agent, "/redo")
    assert (workspace / "a.txt").read_text() == changed(2, 20)
    await agent.diff.take_back(changes, file, 1)
    await restore(agent, "/undo")
    assert (workspace / "a.txt").read_text() == LINES
    await agent.turn("ok")
    assert "The user took back the hunk at a.txt:20." in " ".join(agent.notes)


@pytest.mark.parametrize("scope", ["session", "branch"])
async def test_a_new_and_a_deleted_file_are_taken_back_whole(agent, workspace, scope):
    await agent.use("run_shell", command="mkdir d; echo 1 > d/new; rm b.txt")
    changes, files = await shown(agent, scope)
    assert [(f.path, f.change, f.note) for f in files] == [
        ("b.txt", "delete", ""),
        ("d/new", "create", ""),
    ]
    for file in files:
        await agent.diff.take_back(changes, file, 0)
    assert git(workspace, "status", "--porcelain") == ""
    assert (await shown(agent, scope))[1] == ()
    await agent.diff.redo()
    assert (workspace / "d/new").read_text() == "1\n"


@pytest.mark.parametrize("hunks", [(2,), (2, 20)])
@pytest.mark.parametrize("scope", ["session", "branch"])
async def test_a_hunk_that_no_longer_fits_is_a_named_conflict(agent, workspace, scope, hunks):
    await agent.turn(*edit("a.txt", *hunks), "done")
    changes, (file,) = await shown(agent, scope)
    (workspace / "a.txt").write_text(mine := changed(*hunks).replace("LINE 2\n", "mine\n"))
    with pytest.raises(ToolError, match=r"(?i)conflict.*a\.txt|a\.txt.*conflict"):
        await agent.diff.take_back(changes, file, 0)
    assert (workspace / "a.txt").read_text() == mine


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
async def test_taking_back_and_editing_keep_the_users_lines_and_the_encoding(
    agent, workspace, encoding
):
    def saved(text):
        return text.replace("\n", "\r\n").encode(encoding)

    (workspace / "a.txt").write_bytes(saved(LINES))
    await agent.turn(*edit("a.txt", 2, 20), "done")
    changes, (file,) = await shown(agent)
    (workspace / "a.txt").write_bytes(saved(changed(2, 10, 20)))
    await agent.diff.take_back(changes, file, 0)
    await agent.diff.save(file, changed(2, 20, 30))
    assert (workspace / "a.txt").read_bytes() == saved(changed(10, 20, 30))


async def test_the_branch_is_compared_with_where_it_left_main_and_runs_no_filter(agent, workspace):
    git(workspace, "switch", "-qc", "topic")
    write(workspace, {"a.txt": changed(1)})
    git(workspace, "commit", "-qam", "One")
    write(
        workspace, {"b.txt": changed(2), "ü [x].txt": "new\n", ".git/info/attributes": "* filter=f"}
    )
    for kind in ("clean", "smudge"):
        git(workspace, "config", f"filter.f.{kind}", "touch ran; cat")
    changes, files = await shown(agent, "branch")
    await agent.diff.uncommitted(files)
    assert changes.title == "topic against main"
    assert [file.path for file in files] == ["a.txt", "b.txt", "ü [x].txt"]
    assert not (workspace / "ran").exists()
    with pytest.raises(ToolError, match="no nowhere"):
        await agent.diff.changes("branch nowhere")


async def test_a_commit_holds_only_what_was_reviewed(agent, workspace):
    write(workspace, {"b.txt": changed(1), "a.txt": changed(10)})
    git(workspace, "add", "-A")
    write(workspace, {"a.txt": changed(10, 30), "mine": "untracked\n"})
    await agent.turn(*edit("a.txt", 2), calls(call("write_file", path="n", content="1\n")), "done")
    assert "Committed 2 files" in await commit(agent, "Shout\n\n#12 is why")
    assert git(workspace, "log", "-1", "--format=%B") == "Shout\n\n#12 is why"
    assert git(workspace, "show", "HEAD:a.txt") == changed(2).strip()
    assert git(workspace, "show", ":a.txt") == changed(2, 10).strip()
    assert (workspace / "a.txt").read_text() == changed(2, 10, 30)
    assert git(workspace, "status", "--porcelain").split("\n") == [
        "MM a.txt",
        "M  b.txt",
        "?? mine",
    ]


async def test_the_same_line_can_be_committed_twice_from_a_subfolder(tmp_path):
    repository(tmp_path, {"sub/a.txt": LINES})
    async with running(tmp_path / "sub", permission="auto") as agent:
        agent.diff = agent.session.service(DiffService)
        for word in ("first", "second"):
            await agent.use("run_shell", command=f"sed -i '2c {word}' a.txt")
            assert (await agent.feature("changes"))["paths"] == ["a.txt"]
            await commit(agent, word)
            assert (await agent.feature("changes"))["paths"] == []
            assert git(tmp_path, "status", "--porcelain", "sub") == ""
        with pytest.raises(ToolError, match="nothing to commit"):
            await commit(agent)


async def test_a_hook_can_stop_the_commit_and_gets_no_model_key(workspace, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-" + "k" * 40)
    repository(workspace, {"a.txt": LINES})
    write(workspace, {".git/hooks/pre-commit": '#!/bin/sh\necho "lint <$OPENAI_API_KEY>"; exit 1'})
    (workspace / ".git/hooks/pre-commit").chmod(0o755)
    async with running(workspace, permission="auto") as agent:
        agent.diff = agent.session.service(DiffService)
        await agent.turn(*edit("a.txt", 2), "done")
        with pytest.raises(ToolError, match=r"(?s)Nothing was committed.*lint <>"):
            await commit(agent)
    assert git(workspace, "status", "--porcelain") == "M a.txt"
    assert git(workspace, "rev-list", "--count", "HEAD") == "1"


async def test_the_draft_is_the_models_and_holds_no_secret_file(agent, workspace):
    git(workspace, "switch", "-qc", "topic")
    write(workspace, {".env": "NAME=plainword\n", "a.txt": changed(2)})
    agent.model.add("```\nShout line 2\n```")
    assert await agent.diff.draft_message((await shown(agent, "branch"))[1]) == "Shout line 2"
    sent = agent.model.requests[-1].messages[0].text
    assert "+LINE 2" in sent and "plainword" not in sent


async def test_a_commit_or_switch_in_another_terminal_is_noticed(agent, workspace, monkeypatch):
    await agent.turn(*edit("a.txt", 2), "done")
    assert await agent.feature("changes") == {"paths": ["a.txt"], "branch": "main"}
    git(workspace, "switch", "-qc", "topic")
    git(workspace, "commit", "-qam", "Shout")
    await agent.feature("changes", lambda state: state == {"paths": [], "branch": "topic"})
    reason = (await restore(agent, "/undo")).reason
    assert "began on main, and you are on topic now" in reason and "Shout” stays" in reason
    past = [e.text for e in replay(agent.ctx.history.log.branch()) if isinstance(e, Notice)]
    assert past[-1].startswith("Restored a.txt.") and "stays" in past[-1]


@pytest.fixture
async def slow_git(agent, workspace, monkeypatch):
    """After a change to a.txt, git's first answer about what is uncommitted is held back."""

    async def never(_ctx):
        pass

    def uncommitted(self, paths):
        found = real(self, paths)
        if not held.asked:
            held.asked = True
            held.release.wait(20)
        return found

    await agent.turn(*edit("a.txt", 2), "done")
    held, real = SimpleNamespace(asked=False, release=threading.Event()), Repository.uncommitted
    monkeypatch.setattr(Repository, "uncommitted", uncommitted)
    # The watcher stays out of it, so that the test says who asks and when.
    monkeypatch.setattr("transom.agent.tools.restoring.announce_changes", never)
    yield held
    held.release.set()


async def announced(agent):
    await announce_changes(agent.ctx)
    return (await agent.feature("changes"))["paths"]


@pytest.mark.parametrize("first", [("commit", "-qam", "Shout"), ("add", "a.txt")])
async def test_a_committed_file_is_not_listed_again_when_git_is_slow(
    agent, workspace, slow_git, first
):
    git(workspace, *first)
    earlier = asyncio.create_task(announce_changes(agent.ctx))
    await until(lambda: slow_git.asked)
    if first[0] == "add":
        git(workspace, "commit", "-qm", "Shout")
    later = asyncio.create_task(announced(agent))
    await asyncio.wait([later], timeout=0.3)  # its chance to overtake
    slow_git.release.set()
    assert await later == []
    await earlier
    assert await announced(agent) == []


async def test_git_is_asked_again_after_an_interruption(agent, workspace, slow_git):
    git(workspace, "commit", "-qam", "Shout")
    interrupted = asyncio.create_task(announce_changes(agent.ctx))
    await until(lambda: slow_git.asked)
    interrupted.cancel()
    assert await announced(agent) == []


async def test_undo_says_nothing_of_a_commit_from_before_the_turn(agent, workspace):
    await agent.turn(*edit("a.txt", 2), "done")
    await commit(agent)
    await agent.turn(*edit("a.txt", 20), "done")
    assert (await restore(agent, "/undo")).reason == ""


async def test_the_users_file_can_be_brought_back_after_later_changes(agent, workspace):
    write(workspace, {"notes": "mine\n"})
    changes, (file,) = await shown(agent, "branch")
    await agent.diff.take_back(changes, file, 0)
    await agent.turn(*edit("a.txt", 2), "done")
    await agent.diff.redo()
    assert (workspace / "notes").read_text() == "mine\n"


@pytest.mark.parametrize("scope", ["session", "turn", "branch"])
async def test_only_what_was_shown_is_taken_back(agent, workspace, scope):
    await agent.turn(*edit("a.txt", 2), "done")
    changes, (file,) = await shown(agent, scope)
    await agent.turn(*edit("a.txt", 20), "done")
    with pytest.raises(ToolError, match="Conflict"):
        await agent.diff.take_back(changes, file, None)
    await agent.diff.take_back(changes, file, 0)
    assert (workspace / "a.txt").read_text() == changed(20)


async def test_the_branchs_view_leaves_alone_what_it_cannot_show(agent, workspace):
    git(workspace, "config", "filter.rot.clean", "tr a-z n-za-m")
    git(workspace, "config", "filter.rot.smudge", "tr a-z n-za-m")
    write(workspace, {".gitattributes": "c filter=rot\n", "c": LINES})
    git(workspace, "add", "-A")
    git(workspace, "commit", "-qm", "Filter")
    await agent.turn(*edit("c", 2), "done")
    write(workspace, {"caf\udce9": "x\n", "blob": b"\0\1"})
    changes, files = await shown(agent, "branch")
    write(workspace, {"blob": b"\0\2"})
    assert len(files) == 3
    for file in files:
        with pytest.raises(ToolError, match=r"Conflict|alone"):
            await agent.diff.take_back(changes, file, None)
    await commit(agent)
    assert git(workspace, "cat-file", "--filters", "HEAD:c") == changed(2).strip()


@pytest.mark.parametrize(("setting", "ending"), [("input", "\r\n"), ("true", "\n"), ("", "\r\n")])
async def test_line_endings_that_git_converts_are_no_change(agent, workspace, setting, ending):
    git(workspace, "config", "core.autocrlf", setting or "false")
    write(workspace, {".git/info/attributes": "" if setting else "* text=auto\n"})
    write(workspace, {"a.txt": LINES.replace("\n", ending)})
    await agent.turn(*edit("a.txt", 2), "done")
    (file,) = (await shown(agent, "branch"))[1]
    assert [(hunk.old_start, hunk.old_end) for hunk in file.hunks] == [(1, 2)]
    await commit(agent)
    assert git(workspace, "show", "--format=", "--numstat") == "1\t1\ta.txt"


async def test_a_mode_a_deletion_and_a_folder_bring_nothing_of_the_users_along(agent, workspace):
    write(workspace, {"a.txt": changed(1)})
    git(workspace, "add", "a.txt")
    write(workspace, {"a.txt": changed(30)})
    await agent.use("run_shell", command="chmod +x a.txt; rm b.txt; mkdir out")
    write(workspace, {"b.txt": "mine\n", "out/mine": "mine\n"})
    await commit(agent)
    assert git(workspace, "show", "--format=", "--numstat") == "0\t0\ta.txt\n0\t30\tb.txt"
    assert git(workspace, "show", ":a.txt") == changed(1).strip()


async def test_a_commit_does_not_revert_an_earlier_one_unseen(agent, workspace):
    await agent.turn(*edit("a.txt", 2), "done")
    await commit(agent)
    write(workspace, {"a.txt": LINES})
    await agent.turn(*edit("a.txt", 20), "done")
    await commit(agent, scope="turn")
    assert git(workspace, "show", "HEAD:a.txt") == changed(2, 20).strip()


async def test_a_new_file_whose_text_was_not_shown_is_not_committed_empty(
    agent, workspace, monkeypatch
):
    monkeypatch.setattr("transom.agent.checkpoints.diffs._MAX_TEXT_BYTES", 1)
    await agent.use("run_shell", command="echo one > m; echo two > n")
    with pytest.raises(ToolError, match="text of n was not shown"):
        await commit(agent)
    assert git(workspace, "rev-list", "--count", "HEAD") == "1"
