import os

import pytest

from support.kernel import call, calls, running, running_plugin
from transom.agent import Answer, Objection, Slash
from transom.agent.files.patch import apply_hunks, parse
from transom.agent.protocol.errors import ToolError


def patch(body):
    return f"*** Begin Patch\n{body}\n*** End Patch\n"


def patched(text, hunks):
    return apply_hunks(text, parse(patch(f"*** Update File: f\n{hunks}"))[0].hunks, "f")


def tree(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


TWO = "def a():\n    return 1\n\ndef b():\n    return 1\n"
EVERY_KIND = patch(
    "*** Add File: new/made.txt\n+one\n+\n+two\n\n*** Delete File: gone.txt\n"
    "*** Update File: old.sh\n*** Move to: bin/new.sh\n@@\n-caf\xe9\n+th\xe9\n"
    "*** Update File: kept.txt\n@@\n a\n-b\n+B"
)


@pytest.fixture
def files(workspace):
    (workspace / "gone.txt").write_text("bye\n")
    (workspace / "old.sh").write_bytes(b"# coding: latin-1\r\ncaf\xe9\r\n")
    (workspace / "old.sh").chmod(0o755)
    (workspace / "kept.txt").write_bytes(b"\xef\xbb\xbfa\r\nb\r\nc")
    return tree(workspace)


@pytest.mark.parametrize(
    ("text", "hunks", "wanted"),
    [
        (TWO, "@@ def b():\n-    return 1\n+    return 2", TWO[:-2] + "2\n"),
        (TWO, "@@ def b\n def b():\n-    return 1\n+    return 2", TWO[:-2] + "2\n"),
        (TWO, "@@\n-    return 1\n+    return 2\n@@\n-    return 1\n+    return 3",
         "def a():\n    return 2\n\ndef b():\n    return 3\n"),
        (TWO, "-    return 1\n+    return 2\n*** End of File", TWO[:-2] + "2\n"),
        (TWO, "@@ -2,3 +2,3 @@\n     return 1\n\n-def b():\n+def c():\n", TWO.replace("b(", "c(")),
        ("class A:\n  x\nclass B:\n def f():\n  x\n", "@@ class B:\n@@  def f():\n-  x\n+  y",
         "class A:\n  x\nclass B:\n def f():\n  y\n"),
        ("f():\n a\n b\n", "@@ f():\n- a\n+ A\n@@ f():\n- b\n+ B", "f():\n A\n B\n"),
        ("a\nb\n", "@@\n+c", "a\nb\nc\n"),
        ("a\r\nb", "@@\n+c", "a\r\nb\r\nc"),
        ("a\nb\n", "@@ a\n+c", "a\nc\nb\n"),
        ("", "@@\n+c", "c\n"),
        ("a\nb", " a\n-b\n+c", "a\nc"),
        ("a\r\nb\nc\r\n", "-a\n+A\n b\n c", "A\r\nb\nc\r\n"),
        ("if x:\n\tgo()\n", " if x:\n-    go()\n+    no()\n+    go()", "if x:\n\tno()\n\tgo()\n"),
        ("say(“hi”)  \nx\n", ' say("hi")\n-x\n+y', "say(“hi”)  \ny\n"),
        ("ax\nx\n", "-x", "ax\n"),
        ("a\n    b  ", " b\n+c", "a\n    b  \n    c"),
        ("a\nb\n", "-a\n+A\n@@ a\n+c", "A\nc\nb\n"),
    ],
)  # fmt: skip
def test_hunks_change_only_their_own_lines(text, hunks, wanted):
    assert patched(text, hunks) == wanted


@pytest.mark.parametrize(
    ("hunks", "cause"),
    [
        ("-    return 1\n+    return 2", "Hunk 1 of 1 in f .* at line 2 and at line 5"),
        ("-def a():\n+def c():\n@@\n-def bb():\n+x", "(?s)Hunk 2 of 2 .*line 4 you wrote: def bb"),
        ("-def b():\n+x\n@@\n-def a():\n+y", "Hunk 2 of 2 .* at line 1, above"),
        ("-def b():\n+x\n@@ def a():\n+    y", "Hunk 2 of 2 .* above the hunk before"),
        ("@@ class Z\n-def a():\n+y", "Hunk 1 of 1 .*class Z"),
        ("-def a():\n+x\n@@\nreturn 1\n+y", r"line 6 \(hunk 2 of f\), `return 1`"),
        (" def a():", "no hunk of f has a line"),
    ],
)  # fmt: skip
def test_a_hunk_that_does_not_fit_is_named(hunks, cause):
    with pytest.raises(ToolError, match=cause):
        patched(TWO, hunks)


async def test_a_patch_keeps_bytes_and_modes_and_is_undone_whole(workspace, files):
    async with running(workspace, permission="auto-edit") as agent:
        result = await agent.use("apply_patch", input=EVERY_KIND)
        assert tree(workspace) == {
            "new/made.txt": b"one\n\ntwo\n",
            "bin/new.sh": b"# coding: latin-1\r\nth\xe9\r\n",
            "kept.txt": b"\xef\xbb\xbfa\r\nB\r\nc",
        }
        assert os.access(workspace / "bin/new.sh", os.X_OK)
        assert [each.change for each in result.changed] == ["create", "delete", "rename", "modify"]
        assert "Edited kept.txt (+1 -1).\n1\ta\n2\tB\n3\tc" in result.text
        agent.submit(Slash("/undo"))
        await agent.answer()
        await agent.session.idle()
    assert tree(workspace) == files and os.access(workspace / "old.sh", os.X_OK)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (EVERY_KIND.replace("\n-b\n", "\n-zzz\n"), "Hunk 1 of 1 in kept.txt"),
        (EVERY_KIND.replace("+th\xe9", "+你"), "cannot hold"),
        (EVERY_KIND.replace("bin/new.sh", "../out.sh"), "outside the workspace"),
        (EVERY_KIND.replace("bin/new.sh", "kept.txt"), "names one of them again"),
        (EVERY_KIND.replace("new/made.txt", "other.txt"), "You have not read other.txt"),
        (EVERY_KIND.replace("bin/new.sh", "other.txt"), "other.txt exists"),
        (EVERY_KIND.replace("gone.txt", "link"), "is a link"),
        (EVERY_KIND.replace("gone.txt", "nowhere"), "nowhere does not exist"),
        (EVERY_KIND.removesuffix("*** End Patch\n"), "no line `*** End Patch`"),
    ],
    ids=range(9),
)
async def test_a_patch_with_one_bad_part_changes_nothing(workspace, files, text, cause):
    (workspace / "other.txt").write_text("mine")
    (workspace / "link").symlink_to("other.txt")
    before = tree(workspace)
    async with running(workspace, permission="auto-edit") as agent:
        result = await agent.use("apply_patch", input=text)
    assert result.status != "ok" and cause in result.text
    assert tree(workspace) == before


async def test_each_file_is_reviewed_and_a_refusal_holds_what_follows(workspace, files):
    async with running(workspace, permission="ask") as agent:
        after = call("run_shell", command="touch ran")
        agent.start(calls(call("apply_patch", input=EVERY_KIND), after), "done")
        asked = [await agent.approval() for _ in range(4)]
        for approval in asked:
            agent.submit(Answer(approval.id, not approval.title.startswith(("Move", "Delete"))))
        await agent.finish()
    titles = [
        "Create new/made.txt",
        "Delete gone.txt",
        "Move old.sh to bin/new.sh",
        "Edit kept.txt",
    ]
    assert [approval.title for approval in asked] == titles
    assert sorted(tree(workspace)) == ["gone.txt", "kept.txt", "new/made.txt", "old.sh"]
    assert "old.sh: Refused" in agent.results[0].text


async def test_rules_and_policies_for_the_file_tools_hold_for_a_patch(workspace, files):
    seen = []

    def policy(_session, use):
        seen.append((use.tool, use.arguments.get("path")))
        return Objection("deny", "frozen") if use.arguments.get("path") == "kept.txt" else None

    async with running(workspace, permission="auto-edit") as agent:
        running_plugin(agent.runtime).add_policy(policy)
        assert "frozen" in (await agent.use("apply_patch", input=EVERY_KIND)).text
    assert {("write_file", "gone.txt"), ("edit_file", "kept.txt")} <= set(seen)
    for rule in ("tool(edit_file)", "read(old.sh)", "write(bin/**)"):
        async with running(workspace, permission="auto-edit", rules={"deny": [rule]}) as agent:
            assert rule in (await agent.use("apply_patch", input=EVERY_KIND)).text
    assert tree(workspace) == files


@pytest.mark.parametrize(
    ("model", "tool"), [("gpt-5.2-codex", "apply_patch"), ("qwen3", "edit_file")]
)
async def test_a_model_is_offered_the_tool_it_knows_and_may_call_both(workspace, model, tool):
    async with running(workspace, permission="auto-edit") as agent:
        agent.model.model = model
        added = patch("*** Add File: a\n+1")
        await agent.use("run_shell", command=f"apply_patch <<'EOF'\n{added}EOF")
        await agent.use("edit_file", path="a", old="1", new="2")
    offered = {spec.name for spec in agent.model.requests[-1].tools}
    assert offered & {"apply_patch", "edit_file"} == {tool}
    assert (workspace / "a").read_text() == "2\n"


async def test_a_file_that_is_deleted_and_added_again_keeps_its_form(workspace, files):
    async with running(workspace, permission="auto") as agent:
        again = patch("*** Delete File: kept.txt\n*** Add File: kept.txt\n+a\n+z")
        await agent.use("apply_patch", input=again)
    assert (workspace / "kept.txt").read_bytes() == b"\xef\xbb\xbfa\r\nz\r\n"


async def test_commands_after_a_patch_in_the_shell_are_not_dropped(workspace):
    first = f"apply_patch <<EOF\n{patch('*** Add File: a')}EOF\n"
    async with running(workspace, permission="auto") as agent:
        result = await agent.use("run_shell", command=f"{first}cat > b <<EOF\nb\nEOF")
    assert "apply_patch: command not found" in result.text and (workspace / "b").exists()


async def test_what_the_user_keeps_of_an_unreadable_file_is_not_quoted(workspace, files):
    async with running(workspace, permission="ask", rules={"deny": ["read(gone.txt)"]}) as agent:
        agent.start(calls(call("apply_patch", input=patch("*** Delete File: gone.txt"))), "done")
        await agent.answer(edited="bye\nmore\n")
        await agent.finish()
    assert agent.results[-1].text.startswith("Edited") and "bye" not in agent.results[-1].text


@pytest.mark.parametrize(
    "body",
    [
        "*** Add File: d\n+x\n*** Add File: d/x\n+y",
        "*** Update File: gone.txt\n*** Move to: z\n*** Add File: ./z\n+y",
    ],
)
async def test_files_that_are_in_each_others_way_change_nothing(workspace, files, body):
    async with running(workspace, permission="auto") as agent:
        assert "twice" in (await agent.use("apply_patch", input=patch(body))).text
    assert tree(workspace) == files


def test_empty_lines_after_a_new_file_are_no_part_of_it():
    assert parse(patch("*** Add File: a\n+x\n+\n\n"))[0].hunks[0].new == ["x", ""]


@pytest.mark.parametrize("folder", ["'a b'", '"a b/"', "./a\\ b"])
async def test_a_patch_after_cd_starts_from_that_folder(workspace, folder):
    (workspace / "a b").mkdir()
    for place in (workspace, workspace / "a b"):
        (place / "f").write_text("1\n")
    script = "apply_patch <<'EOF'\n" + patch("*** Update File: f\n*** Move to: g\n-1\n+2") + "EOF"
    async with running(workspace, permission="auto-edit") as agent:
        missing = await agent.use("run_shell", command=f"cd typo && {script}")
        await agent.use("run_shell", command=f"cd {folder} && {script}")
    assert missing.text == "There is no folder typo, so nothing was changed."
    assert tree(workspace) == {"f": b"1\n", "a b/g": b"2\n"}


async def test_binary_files_are_moved_and_deleted_but_not_edited(workspace):
    for name in "ab":
        (workspace / name).write_bytes(b"\x89PNG\0\xff\r\n" + name.encode())
    before, both = tree(workspace), "*** Delete File: a\n*** Update File: b\n*** Move to: img/c"
    async with running(workspace, permission="ask") as agent:
        edited = await agent.use("apply_patch", input=patch(f"{both}\n+text"))
        assert "b is a binary file" in edited.text and tree(workspace) == before
        agent.start(calls(call("apply_patch", input=patch(both))), "done")
        shown = [(await agent.answer()).files[0] for _ in "ab"]
        await agent.finish()
        assert [(each.change, each.note) for each in shown] == [
            ("delete", "binary, 9 bytes"),
            ("rename", "binary, 9 bytes"),
        ]
        assert tree(workspace) == {"img/c": before["b"]}
        agent.submit(Slash("/undo"))
        await agent.answer()
        await agent.session.idle()
    assert tree(workspace) == before
