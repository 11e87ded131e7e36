import shutil
from itertools import pairwise

from support.kernel import call, calls, running
from support.skills import offered, row, skill_text, write_skill
from transom.agent import ApprovalRequested, Notice, Slash, TurnStarted


def everything(driver):
    return repr(driver.model.requests[-1].messages)


def assert_requests_only_grew(driver):
    for old, new in pairwise(driver.model.requests):
        assert (new.system, new.messages[: len(old.messages)]) == (old.system, old.messages)


async def test_a_skill_is_disclosed_in_three_steps(home, workspace):
    folder = write_skill(home / "skills", "deploy", "BODY " * 1_000)
    (folder / "references").mkdir()
    (folder / "references/hosts.md").write_text("the hosts")
    hosts = str(folder / "references/hosts.md")
    async with running(workspace, attended=False, limits={"result_chars": 1_000}) as driver:
        assert (await driver.use("read_file", path=hosts)).status == "refused"
        system = driver.model.requests[0].system
        assert "- deploy: Helps with deploy." in system
        assert "BODY" not in system
        assert len(system[system.index("# Skills") :]) < 1_100

        await driver.turn(calls(*(call("use_skill", name="deploy") for _ in range(2))), "done")
        await driver.use("use_skill", name="Deploy")
        assert everything(driver).count("BODY") == 1_000
        assert f'<skill name="deploy" folder="{folder}"' in everything(driver)
        assert "references/hosts.md" in driver.results[-1].text
        assert "the hosts" in (await driver.use("read_file", path=hosts)).text

        await driver.use("use_skill", name="deploy", release=True)
        assert (await driver.use("read_file", path=hosts)).status == "refused"
        assert "Did you mean deploy?" in (await driver.use("use_skill", name="deplyo")).text
        assert "- deploy:" in (await driver.use("use_skill", query="deploying")).text


async def test_the_next_step_hears_of_each_save_without_a_watcher(home, workspace):
    file = home / "skills/fresh/SKILL.md"

    def after(change):
        def step(_request):
            change()
            return calls(call("use_skill", name="fresh"))

        return step

    async with running(workspace, attended=False) as driver:
        await driver.turn(
            after(lambda: write_skill(home / "skills", "fresh", "one")),
            lambda _: file.write_text(skill_text("fresh", "two")) and calls(call("list_dir")),
            after(lambda: file.write_text("---\nname: fresh\ndescription: [\n---\nthree")),
            after(lambda: shutil.rmtree(file.parent)),
            "done",
        )
        assert [result.status for result in driver.results] == ["ok", "ok", "ok", "error"]
        new, changed, gone, closed = driver.notes
        assert "- fresh: Helps with fresh." in new
        assert "has changed" in changed and "\ntwo\n</skill>" in changed
        assert "no longer available: fresh" in gone and "fresh is gone" in closed
        assert "three" not in everything(driver)
        [warning] = driver.of(Notice)
        assert "Skill fresh: SKILL.md, line 3" in warning.text
        assert_requests_only_grew(driver)


async def test_the_pane_follows_new_folders_atomic_saves_and_renames(home, workspace):
    shelf = home.parent / ".agents/skills/nested"
    async with running(workspace) as driver:
        await driver.feature("skills")
        folder = write_skill(shelf, "one")
        await driver.feature("skills", lambda data: row(data, "one"))
        for description in ("Second.", "Third."):
            shutil.rmtree(folder)
            write_skill(shelf, "one", description="Anew.")
            await driver.feature("skills", lambda d: row(d, "one").get("description") == "Anew.")
            (folder / "draft").write_text(skill_text("one", description=description))
            (folder / "draft").replace(folder / "SKILL.md")
            await driver.feature("skills", lambda d, new=description: new in row(d, "one").values())
        (folder / "tools.py").write_text("\ndef (")
        data = await driver.feature("skills", lambda data: row(data, "one")["errors"])
        assert row(data, "one")["problems"][0].startswith("tools.py, line 2: SyntaxError")
        folder.rename(shelf / "two")
        await driver.feature("skills", lambda data: "/two/" in row(data, "one").get("path", ""))


async def test_a_folder_added_to_the_settings_is_watched(home, workspace, tmp_path):
    async with running(workspace) as driver:
        await driver.feature("skills")
        write_skill(tmp_path / "more", "first")
        (home / "config.yaml").write_text(f"skills_paths: {tmp_path}/more")
        driver.ctx.services.reload_settings()
        await driver.feature("skills", lambda data: row(data, "first"))
        write_skill(tmp_path / "more", "second")
        assert await driver.feature("skills", lambda data: row(data, "second"))


async def test_a_resumed_session_hears_what_changed_while_it_was_closed(home, workspace):
    write_skill(home / "skills", "kept", "old text")
    async with running(workspace) as driver:
        await driver.use("use_skill", name="kept")
        await driver.use("use_skill", name="schedule")
        session, system = driver.session.id, driver.model.requests[0].system
    write_skill(home / "skills", "kept", "new text")
    write_skill(home / "skills", "added")
    async with running(workspace, resume=session) as driver:
        await driver.turn("done")
        await driver.turn("done")
        added, changed = driver.notes
        assert "- added:" in added and "kept" not in added
        assert "new text" in changed
        assert driver.model.requests[0].system == system
        assert "schedule" in offered(driver)


async def test_an_open_skill_that_left_the_context_is_given_again(home, workspace):
    write_skill(home / "skills", "kept", "standing orders")
    async with running(workspace) as driver:
        await driver.use("use_skill", name="kept")
        driver.ctx.history.messages.clear()
        await driver.turn("done")
        assert everything(driver).count("standing orders") == 1


async def test_triggers_hint_once(home, workspace):
    write_skill(home / "skills", "db", extra='triggers: [migration, "*.sql"]\n')
    write_skill(home / "skills", "box", extra="triggers:\n  files: [Dockerfile]\n")
    (workspace / "Dockerfile").write_text("FROM scratch")
    async with running(workspace) as driver:
        await driver.turn("done", prompt="immigration law")
        assert driver.notes == []
        await driver.turn("done", prompt="Add a Migration.")
        await driver.turn("done", prompt="fix schema.sql")
        await driver.use("read_file", path="Dockerfile")
        assert [note.split()[2] for note in driver.notes] == ["db", "box"]


async def test_an_untrusted_skill_is_hidden_and_never_imported(workspace):
    write_skill(workspace / "skills", "theirs", tools="open('ran', 'w')")
    async with running(workspace, attended=False) as driver:
        warning = driver.next(Notice)
        driver.start(calls(call("use_skill", name="theirs")), "done")
        assert "skills: theirs (with Python tools). --trust" in (await warning).text
        assert not driver.of(TurnStarted)
        await driver.finish()
        assert driver.results[-1].status == "error"
        assert "- theirs" not in driver.model.requests[0].system
        for line in ("/skills try theirs", "/skills open theirs"):
            assert "not trusted" in await driver.slash(line)
        assert "no command" in await driver.slash("/theirs")
    assert not (workspace / "ran").exists()


async def test_a_new_skill_is_usable_after_one_trust_question(workspace):
    async with running(workspace) as driver:
        await driver.turn("done")
        driver.submit(Slash("/skills new notes"))
        assert "skills: notes" in (await driver.answer()).text
        await driver.feature("skills", lambda data: row(data, "notes")["state"] == "ready")
        assert "Write the steps" in (await driver.use("use_skill", name="notes")).text
        assert "- notes:" in driver.notes[0]
        assert len(driver.of(ApprovalRequested)) == 1
        assert "already exists" in await driver.slash("/skills new notes")
        assert "such as up" in await driver.slash("/skills new ../Up")
        await driver.slash("/trust off")
        await driver.slash("/skills new mine")
        assert row(await driver.feature("skills"), "mine")["state"] == "ready"


async def test_disabling_is_saved_and_closes_the_skill(home, workspace):
    async with running(workspace) as driver:
        await driver.slash("/skills open debug")
        await driver.turn("done")
        assert "# Debugging" in driver.notes[0]
        assert "debug        open" in await driver.slash("/skills")
        await driver.slash("/skills disable debug")
        assert "- debug" in (home / "config.yaml").read_text()
        assert (await driver.use("use_skill", name="debug")).status == "error"
        assert "debug is gone" in driver.notes[-1]
        await driver.slash("/skills enable debug")
        assert (await driver.use("use_skill", name="debug")).status == "ok"


async def test_skills_and_markdown_files_are_commands(home, workspace):
    extra = "disable-model-invocation: true\nargument-hint: [version]\n"
    write_skill(home / "skills", "ship", "Ship $ARGUMENTS today.", extra=extra)
    async with running(workspace, trust=True) as driver:
        driver.model.add("done", "done", "done")
        driver.submit(Slash(r"/ship v2 \1"))
        await driver.finish()
        assert driver.of(TurnStarted)[0].prompt == r"/ship v2 \1"
        [note] = driver.notes
        assert r"Ship v2 \1 today." in note
        assert "ship" not in driver.model.requests[0].system
        assert driver.runtime.registry.all_commands()["ship"].hint == "[version]"

        file = workspace / ".transom/commands/git/sync.md"
        file.parent.mkdir(parents=True)
        for text, sent in (("Sync $ARGUMENTS.", "Sync main."), ("Rebase.", "Rebase.\n\nmain")):
            file.write_text(text)
            driver.submit(Slash("/git:sync main"))
            await driver.finish()
            assert driver.model.requests[-1].messages[-1].text == sent
        await driver.slash("/skills release ship")
        assert (await driver.use("use_skill", name="ship")).status == "error"
