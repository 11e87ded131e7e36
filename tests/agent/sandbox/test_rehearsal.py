"""A command runs first, and what it changed is reviewed, landed and undone."""

import os
import sys

import psutil
import pytest

from support.kernel import call, calls, running, until
from support.sandbox import (
    answer,
    git,
    picture,
    propose,
    repository,
    require,
    restore,
    run,
    sandboxed,
    write,
)
from transom.agent import Interrupt, Slash, StatusChanged, ToolOutput

LINES = "".join(f"line {n}\n" for n in range(40))
EVERY_KIND = (
    "sed -i 's/line 1$/one/' a.txt; rm gone.txt; mv old.txt new.txt; chmod +x run.sh; "
    "ln -s a.txt link; printf '\\0\\1\\2' > blob; mkdir -p empty d/e; echo x > d/e/f; "
    "rm was_file; mkdir was_file; echo y > was_file/in; rm was_folder/x; rmdir was_folder; "
    "echo z > was_folder; echo made"
)
FILES = {
    "a.txt": LINES,
    "gone.txt": "gone\n",
    "old.txt": "old\n",
    "run.sh": "true\n",
    "was_file": "file\n",
    "was_folder/x": "in\n",
}


def many(folder, count=300):
    return f"mkdir -p {folder}/p; for n in $(seq {count}); do echo $n > {folder}/p/$n.js; done"


async def test_a_command_that_changes_nothing_asks_nothing(workspace):
    write(workspace, {"a.txt": "same\n"})
    async with sandboxed(workspace) as agent:
        result = await run(agent, f"{sys.executable} -c 'print(6*7)'; touch a.txt; : > t; rm t")
        assert result.text == "42\n[Exit code 0]"
        assert agent.of(StatusChanged)[-1].sandbox == "rehearse"
        assert await agent.slash("/undo") == "There is nothing to undo."


async def test_every_kind_of_change_is_shown_landed_undone_and_redone(workspace):
    write(workspace, FILES)
    before = picture(workspace)
    async with sandboxed(workspace) as agent:
        question = await propose(agent, EVERY_KIND)
        assert picture(workspace) == before
        assert (question.kind, question.text, question.output) == ("changes", EVERY_KIND, "made\n")
        assert {file.path: (file.change, file.note) for file in question.files} == {
            "a.txt": ("modify", ""),
            "blob": ("create", "binary, 0 → 3 bytes"),
            "d/e/f": ("create", ""),
            "empty/": ("create", "a folder"),
            "gone.txt": ("delete", ""),
            "link": ("create", "a link to a.txt"),
            "new.txt": ("rename", ""),
            "run.sh": ("modify", "mode 644 → 755"),
            "was_file/": ("modify", "a file becomes a folder"),
            "was_file/in": ("create", ""),
            "was_folder": ("modify", "a folder becomes a file"),
            "was_folder/x": ("delete", ""),
        }
        result = await answer(agent, question)
        assert "old.txt → new.txt" in result.text and "Not landed" not in result.text
        after = picture(workspace)
        await restore(agent)
        assert picture(workspace) == before
        await restore(agent, "redo")
        assert picture(workspace) == after
        await restore(agent)
    assert os.system(f"cd {workspace}; ({EVERY_KIND}) > /dev/null") == 0
    assert picture(workspace) == after


async def test_a_refusal_lands_nothing_and_keeps_the_output(workspace):
    write(workspace, {**FILES, ".gitignore": "*.log\n"})
    before = picture(workspace)
    async with sandboxed(workspace) as agent:
        question = await propose(agent, f"{EVERY_KIND}; echo > x.log")
        result = await answer(agent, question, False, advice="use ruff")
    assert picture(workspace) == before
    assert result.status == "refused"
    assert all(each in result.text for each in ("made", "the user said no", "use ruff"))


async def test_hunks_and_files_are_left_out_and_the_model_is_told(workspace):
    write(workspace, {"a.txt": LINES.replace("\n", "\r\n").encode("utf-16"), "b.txt": "b\n"})
    script = (
        "p = open('a.txt', encoding='utf-16', newline='').read();"
        "open('a.txt', 'w', encoding='utf-16', newline='')"
        ".write(p.replace('line 2\\r', 'two\\r').replace('line 30', 'thirty'))"
    )
    async with sandboxed(workspace) as agent:
        question = await propose(agent, f'{sys.executable} -c "{script}"; rm b.txt')
        result = await answer(agent, question, skip_hunks=(1,), skip_files=("b.txt",))
    wanted = LINES.replace("line 2\n", "two\n").replace("\n", "\r\n")
    assert (workspace / "a.txt").read_bytes() == wanted.encode("utf-16")
    assert (workspace / "b.txt").exists()
    assert "-thirty" in result.text and "left it out: b.txt" in result.text


async def test_a_save_during_review_is_merged_or_wins(workspace):
    write(workspace, {"a.txt": LINES, "b.txt": LINES, "c.txt": "c\n"})
    async with sandboxed(workspace) as agent:
        question = await propose(agent, "sed -i 's/line 1$/one/' a.txt b.txt; rm c.txt; echo > d")
        saved = {"b.txt": LINES.replace("line 1\n", "mine\n"), "c.txt": "mine\n", "d": "mine\n"}
        write(workspace, {"a.txt": LINES + "mine\n", **saved})
        result = await answer(agent, question)
        assert (workspace / "a.txt").read_text() == LINES.replace("line 1\n", "one\n") + "mine\n"
        assert "the same lines were changed" in result.text
        await restore(agent)
    assert (workspace / "a.txt").read_text() == LINES + "mine\n"
    assert {name: (workspace / name).read_text() for name in saved} == saved


async def test_a_save_while_the_command_runs_is_kept(workspace):
    write(workspace, {"a.txt": LINES, "d/c.txt": "c\n"})
    wait = "until [ -e /tmp/go ]; do sleep 0.02; done"
    async with sandboxed(workspace, permission="auto") as agent:
        command = f"sed -i 's/line 1$/one/' a.txt; rm d/c.txt; {wait}"
        agent.start(calls(call("run_shell", command=command)), "done")
        [running] = await until(lambda: agent.ctx.sandbox.runs)
        await until(lambda: len(running.layer.originals) == 2)
        write(workspace, {"a.txt": LINES + "mine\n", "d/c.txt": "mine\n", "notes": "mine\n"})
        (running.layer.folder.parent / "tmp/go").touch()
        await agent.finish()
        assert (workspace / "a.txt").read_text() == LINES.replace("line 1\n", "one\n") + "mine\n"
        assert "Not deleted, because someone saved them meanwhile: d/c" in agent.results[-1].text
        assert [file.path for file in (await restore(agent)).files] == ["a.txt"]
    assert (workspace / "a.txt").read_text() == LINES + "mine\n"
    assert (workspace / "d/c.txt").read_text() == (workspace / "notes").read_text() == "mine\n"


@pytest.mark.parametrize("settings", [{"permission": "read-only"}, {"mode": "plan"}])
async def test_read_only_runs_commands_and_discards_their_changes(workspace, settings):
    async with sandboxed(workspace, **settings) as agent:
        result = await run(agent, "echo hi > f; mkdir __pycache__; : > __pycache__/x; cat f")
    assert result.text.startswith("hi\n") and "Not landed" in result.text
    assert picture(workspace) == {}


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        ("rm -r src", "deletes a folder"),
        ("sh -c 'echo A=1 | tee .env'", "may hold secrets"),
        ("echo x > .git/hooks/pre-commit", "protected"),
        ("git config core.pager evil", "protected"),
        ("mkdir .transom; echo > .transom/config.yaml", "protected"),
        (f"{many('skills')}; echo > skills/p/SKILL.md", "protected"),
        ("ln -s ~/.ssh keys", "leads outside"),
        ("git gc -q", "history"),
    ],
)
async def test_at_auto_what_is_dangerous_secret_or_protected_still_asks(workspace, command, reason):
    repository(workspace, {"src/a.py": "a\n", ".gitignore": ".env\n.transom\n"})
    before = picture(workspace), (workspace / ".git/config").read_text()
    async with sandboxed(workspace, permission="auto") as agent:
        question = await propose(agent, command)
        assert reason in question.reason and not question.rules
        await answer(agent, question, False)
    assert (picture(workspace), (workspace / ".git/config").read_text()) == before
    assert not (workspace / ".git/hooks/pre-commit").exists()


async def test_a_deny_rule_holds_for_what_a_script_writes(workspace):
    write(workspace, {"make.sh": f"echo > uv.lock; echo > ok; {many('big')}; echo > big/p/x.lock"})
    rules = {"deny": ["write(*.lock)"]}
    async with sandboxed(workspace, permission="auto-edit", rules=rules) as agent:
        result = await run(agent, "bash make.sh")
    assert sorted(os.listdir(workspace)) == ["make.sh", "ok"]
    assert "write(*.lock)" in result.text


async def test_noise_is_kept_named_and_undone_but_an_ignored_files_change_asks(workspace):
    repository(workspace, {".gitignore": "dist/\n", "m.py": "x = 1\n"})
    before = picture(workspace)
    importing = f"env -u PYTHONDONTWRITEBYTECODE {sys.executable} -c 'import m'"
    async with sandboxed(workspace) as agent:
        result = await run(agent, f"{importing}; mkdir dist; echo 1 > dist/a.js")
        assert "[Kept caches and ignored files: __pycache__, dist.]" in result.text
        assert (workspace / "__pycache__").is_dir()
        question = await propose(agent, "echo 2 > dist/a.js")
        await answer(agent, question, False)
        assert [file.path for file in (await restore(agent)).files] == ["dist/a.js"]
        assert picture(workspace) == before
        await run(agent, importing)  # which neither ends the redo nor is a turn to undo
        await restore(agent, "redo")
        assert (workspace / "dist/a.js").read_text() == "1\n"


async def test_a_command_cannot_make_its_own_changes_noise(workspace):
    repository(workspace, {"src/a.py": "a\n"})
    async with sandboxed(workspace) as agent:
        command = "echo '*' > .gitignore; touch src/CACHEDIR.TAG; echo b > src/b.py"
        assert "src/b.py" in [file.path for file in (await propose(agent, command)).files]


async def test_packages_are_one_line_and_are_undone_exactly(workspace):
    async with sandboxed(workspace) as agent:
        question = await propose(agent, many("web/node_modules"))
        assert [(f.path, f.note) for f in question.files] == [
            ("web/node_modules/", "300 files new")
        ]
        await answer(agent, question)
        first = picture(workspace)
        change = "cd web/node_modules/p; echo changed > 1.js; rm 2.js; ln -s 1.js link"
        await answer(agent, await propose(agent, change))
        second = picture(workspace)
        assert second != first
        await restore(agent)
        assert picture(workspace) == first
        await restore(agent)
        assert picture(workspace) == {}
        await restore(agent, "redo")
        await restore(agent, "redo")
        assert picture(workspace) == second
        write(workspace, {"web/node_modules/p/7.js": "my patch\n"})
        await restore(agent, "revert")
    assert [name for name in picture(workspace) if "." in name] == ["web/node_modules/p/7.js"]


async def test_large_files_and_added_folders_are_undone_too(workspace, tmp_path):
    extra = tmp_path.resolve() / "extra"
    write(extra, {"x.txt": "x\n"})
    write(workspace, {"big.bin": os.urandom(5_000)})
    before = picture(workspace), picture(extra)
    settings = {"add_dirs": [extra], "checkpoints": {"max_file_mb": 0.001}}
    async with sandboxed(workspace, permission="auto", **settings) as agent:
        await run(agent, f"echo more >> big.bin; echo y > {extra}/x.txt; echo > {extra}/new")
        assert (extra / "x.txt").read_text() == "y\n"
        assert (workspace / "big.bin").stat().st_size == 5_005
        await restore(agent)
    assert (picture(workspace), picture(extra)) == before


async def test_a_hard_link_stays_one(workspace):
    write(workspace, {"a": "a\n"})
    os.link(workspace / "a", workspace / "b")
    async with sandboxed(workspace, permission="auto") as agent:
        await run(agent, "echo more >> a")
    assert (workspace / "b").read_text() == "a\nmore\n"


async def test_a_saved_rule_lands_changes_and_never_grants_leaving(workspace):
    async with sandboxed(workspace) as agent:
        question = await propose(agent, "touch a")
        assert question.rules == ("changes(touch *)",)
        await answer(agent, question, remember=True)
        await run(agent, "touch b")
        assert (workspace / "b").exists()
        await answer(agent, await propose(agent, "touch c; echo x > d"), False)
        leaving = await propose(agent, "touch e", sandbox=False)
        assert leaving.title == "Run outside the sandbox"


async def test_a_shell_rule_keeps_its_meaning(workspace):
    async with sandboxed(workspace, rules={"allow": ["shell(touch *)"]}) as agent:
        await run(agent, "touch a")
        await run(agent, "touch b", sandbox=False)
    assert sorted(os.listdir(workspace)) == ["a", "b"]


@pytest.mark.parametrize("how", ["interrupt", "timeout", "signal"])
async def test_a_run_that_is_cut_short_lands_nothing(workspace, how):
    command = f"echo half > f; echo going; {'kill -9 $$' if how == 'signal' else 'sleep 60'}"
    async with sandboxed(workspace, permission="auto") as agent:
        timeout = 0.3 if how == "timeout" else 60
        agent.start(calls(call("run_shell", command=command, timeout=timeout)), "done")
        if how == "interrupt":
            await agent.next(ToolOutput)
            agent.submit(Interrupt())
        await agent.finish()
    assert "one of its changes landed" in agent.results[-1].text
    assert picture(workspace) == {}


async def test_a_run_that_nobody_attends_lists_what_did_not_land(workspace):
    async with sandboxed(workspace, attended=False) as agent:
        ended = await agent.turn(calls(call("run_shell", command="touch a b")), "done")
    [refused] = ended.refused
    assert "a (new), b (new) did not land" in refused and "--edit" in refused
    assert picture(workspace) == {}


async def test_a_goals_check_and_a_script_run_in_the_sandbox(workspace, home):
    (home.parent / "private").write_text("x")
    async with sandboxed(workspace) as agent:
        agent.model.add("done")
        agent.submit(Slash("/goal hide it --check test ! -e ~/private"))
        assert (await agent.finish()).status == "done"


# Git


async def test_a_commit_is_one_line_and_a_status_is_none(workspace):
    repository(workspace, {"a.txt": "a\n"})
    write(workspace, {"a.txt": "b\n"})
    async with sandboxed(workspace) as agent:
        await run(agent, "git status; git diff; git update-index --refresh; git log -1")
        question = await propose(agent, "git commit -qam 'Fix the total'")
        assert git(workspace, "log", "--format=%s") == "Start"
        git(workspace, "update-index", "--force-write-index")  # as an editor does
        await answer(agent, question)
    [line] = question.files
    commit = git(workspace, "rev-parse", "--short=7", "HEAD")
    assert line.note == f"commit {commit} on main: Fix the total"
    assert git(workspace, "status", "--short") == git(workspace, "fsck") == ""


async def test_git_work_waits_for_its_files_and_yields_to_the_users(workspace):
    repository(workspace, {"a.txt": "a\n"})
    async with sandboxed(workspace) as agent:
        command = "echo b > a.txt; git commit -qam Theirs"
        await answer(agent, await propose(agent, command), skip_files=("a.txt",))
        question = await propose(agent, command)
        git(workspace, "commit", "-qm", "Mine", "--allow-empty")
        result = await answer(agent, question)
    assert "the repository was changed meanwhile" in result.text
    assert git(workspace, "log", "--format=%s") == "Mine\nStart"


async def test_everyday_git_needs_no_question_at_auto_edit(workspace):
    repository(workspace, {"src/deep/a.py": "a\n", "b.txt": "b\n", ".env": "TOKEN=abcdef123456\n"})
    write(workspace, {".env": "TOKEN=changed0123456\n"})
    async with sandboxed(workspace, permission="auto-edit") as agent:
        for command in (
            "git switch -qc topic && git mv src lib && git commit -qam Move",
            "echo c > b.txt && git stash -q",
            "git switch -q main && echo n > n.txt && git add -A && git commit -qm New",
            "git switch -q topic && git rebase -q main && git stash pop -q",
            "mkdir sub && cd sub && git init -q",
        ):
            result = await run(agent, command)
            assert result.status == "ok" and "Not landed" not in result.text, result.text
    assert git(workspace, "log", "--format=%s") == "Move\nNew\nStart"
    assert git(workspace, "status", "--short").split() == ["M", ".env", "M", "b.txt", "??", "sub/"]
    assert git(workspace, "ls-files", "-t", ".env") == "H .env"
    assert git(workspace, "stash", "list") == "" and (workspace / "lib/deep/a.py").exists()
    assert not (workspace / "src").exists()


async def test_git_works_in_a_subfolder_of_a_linked_worktree(workspace, tmp_path):
    repository(workspace, {"pkg/a.txt": "a\n", "top.txt": "t\n"})
    linked = tmp_path.resolve() / "linked"
    git(workspace, "worktree", "add", "-q", str(linked), "-b", "topic")
    async with sandboxed(linked / "pkg", permission="auto") as agent:
        result = await run(agent, "echo b > a.txt && git commit -qam Linked")
        assert "on topic: Linked" in result.text
        assert "outside the workspace" in (await propose(agent, "echo > ../top.txt")).reason
    assert git(workspace, "log", "-1", "--format=%s", "topic") == "Linked"
    assert git(linked, "status", "--short") == ""


async def test_a_probe_leaves_no_process_and_spares_a_sandbox_in_use(workspace):
    require("rehearse")
    async with running(workspace, sandbox={"mode": "rehearse"}) as agent:
        before = set(psutil.Process().children())
        assert await agent.session.probe_sandbox() == "rehearse"
        assert set(psutil.Process().children()) <= before
        await run(agent, "echo kept > /tmp/note")
        assert await agent.session.probe_sandbox() == "rehearse"
        assert "kept" in (await run(agent, "cat /tmp/note")).text
