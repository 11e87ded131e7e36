import pytest

from support.kernel import running

TODO = [{"text": "a", "status": "done"}]


@pytest.mark.parametrize(
    ("tool", "given", "name"),
    [
        ("grep", {"pattern": "x", "exclude": "*.md"}, "exclude"),
        ("run_shell", {"command": "seq 100000", "login": True}, "login"),
        ("read_file", {"path": "missing", "encoding": "latin-1"}, "encoding"),
        ("read_file", {"path": "a", "file_path": "b"}, "file_path"),
        ("write_file", {"path": "new", "content": "", "append": True}, "append"),
        ("edit_file", {"path": "a", "edits": [{"old": "x", "new": "y", "nth": 2}]}, "edits[].nth"),
        ("update_plan", {"items": TODO, "merge": True}, "merge"),
    ],
)
async def test_the_result_names_an_ignored_argument(workspace, tool, given, name):
    (workspace / "a").write_text("x\n")
    async with running(workspace, permission="auto") as driver:
        last_line = (await driver.use(tool, **given)).text.split("\n")[-1]
    assert last_line.startswith(f"[{tool} has no argument {name} (it takes ")
    assert last_line.endswith("so that was ignored.]")


@pytest.mark.parametrize(("append", "left"), [(True, "old\n"), (False, "new\n")])
async def test_a_wish_to_append_never_overwrites(workspace, append, left):
    (workspace / "a").write_text("old\n")
    async with running(workspace, permission="auto") as driver:
        await driver.use("read_file", path="a")
        result = await driver.use("write_file", path="a", content="new\n", append=append)
    assert ("cannot append" in result.text, (workspace / "a").read_text()) == (append, left)


@pytest.mark.parametrize(
    ("tool", "given"),
    [
        ("grep", {"query": "x", "include": "a", "path": None}),
        ("read_file", {"file_path": "a", "start_line": 1, "end_line": 1}),
        ("edit_file", {"file_path": "a", "old_string": "x", "new_string": "y"}),
        ("update_plan", {"todos": TODO}),
    ],
)
async def test_another_agents_spelling_is_not_called_ignored(workspace, tool, given):
    (workspace / "a").write_text("x\n")
    async with running(workspace, permission="auto") as driver:
        result = await driver.use(tool, **given)
    assert (result.status, "ignored" in result.text) == ("ok", False)


@pytest.mark.parametrize(
    "command",
    [
        "true; rm a",
        ["rm", "a"],
        ["bash", "-lc", "true; rm a"],
        ["apply_patch", "*** Begin Patch\n*** Delete File: a\n*** End Patch\n"],
    ],
)
async def test_a_command_runs_in_its_workdir_or_not_at_all(workspace, command):
    (folder := workspace / "my sub").mkdir()
    for place in (workspace, folder):
        (place / "a").touch()
    async with running(workspace, permission="auto") as driver:
        assert "typo" in (await driver.use("run_shell", command=command, workdir="typo")).text
        await driver.use("run_shell", command=command, workdir="my sub")
    assert [*workspace.rglob("a")] == [workspace / "a"]


async def test_rules_see_a_path_from_the_workdir(workspace):
    (workspace / "sub").mkdir()
    (workspace / "sub/a").write_text("private")
    async with running(workspace, permission="ask", rules={"deny": ["read(sub/a)"]}) as driver:
        listed = await driver.use("run_shell", command="ls", workdir="sub")
        read = await driver.use("run_shell", command="cat a", workdir="sub")
    assert (listed.text.split("\n")[0], read.status) == ("a", "refused")
