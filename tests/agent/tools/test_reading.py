from support.kernel import call, calls, running


async def test_reading_outside_or_a_secret_asks_and_grep_does_not_leak(workspace, tmp_path):
    (tmp_path / "outside.txt").write_text("far away")
    (workspace / "link").symlink_to(tmp_path / "outside.txt")
    (workspace / ".env").write_text("TOKEN=hunter2")
    (workspace / "app.py").write_text("TOKEN = load()")
    async with running(workspace) as agent:
        for path in ("link", ".env"):
            agent.start(calls(call("read_file", path=path)), "ok")
            assert (await agent.answer(False)).reason
            await agent.finish()
        found = await agent.use("grep", pattern="TOKEN")
        agent.start(calls(call("read_file", path="../outside.txt")), "ok")
        await agent.answer()
        await agent.finish()
    assert "app.py:1:" in found.text
    assert "hunter2" not in str(agent.model.requests[-1])
    assert "far away" in agent.results[-1].text


async def test_an_added_folder_counts_as_inside(workspace, tmp_path):
    (extra := tmp_path / "extra").mkdir()
    async with running(workspace, permission="auto-edit", add_dirs=[extra]) as agent:
        await agent.use("write_file", path=str(extra / "a.py"), content="x = 1")
        assert "a.py" in (await agent.use("glob", pattern="*.py", path=str(extra))).text


async def test_no_result_is_larger_than_the_limit(workspace):
    (workspace / "a.txt").write_text("some words on a line\n" * 1000)
    async with running(workspace, limits={"result_chars": 2000}) as agent:
        page = await agent.use("read_file", path="a.txt", offset=1)
        found = await agent.use("grep", pattern="words")
    assert 1000 < len(page.text) <= 2000
    assert 1000 < len(found.text) <= 2000
    assert ("offset" in page.text, "left out" in found.text) == (True, True)


async def test_a_mentioned_file_goes_with_the_prompt_unless_it_is_a_secret(workspace):
    (workspace / "my notes.txt").write_text("attached words")
    (workspace / ".env").write_text("hunter2")
    async with running(workspace) as agent:
        await agent.turn("ok", prompt='see @"my notes.txt", @.env and mail me@example.org')
    assert len(agent.notes) == 1
    assert "attached words" in agent.notes[0]
