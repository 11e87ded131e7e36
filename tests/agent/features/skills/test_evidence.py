import shutil

from support.kernel import call, calls, running
from support.skills import write_skill
from transom.agent import Slash, load_settings
from transom.agent.features.skills import evidence, index, service, usage
from transom.agent.features.skills.document import Document
from transom.agent.features.skills.library import Skill
from transom.agent.store.copies import fork
from transom.agent.store.sessions import find_session


def counts(workspace, name):
    rows = service.stats(load_settings(workspace=workspace, trust=True))[1]
    found = next(row for row in rows if row["name"] == name)
    return [found[key] for key in ("offered", "opened", "undone", "refused")]


async def restore(driver, command):
    driver.submit(Slash(command))
    await driver.answer()
    await driver.session.idle()


async def test_the_counts_follow_the_logs(home, workspace):
    write_skill(home / "skills", "deploy")
    opening = calls(call("use_skill", name="deploy"))
    settings = {"permission": "auto-edit", "rules": {"deny": ["shell(rm *)"]}}
    async with running(workspace, **settings) as driver:
        await driver.turn(opening, calls(call("write_file", path="a", content="1")), "done")
        await driver.turn(calls(call("write_file", path="b", content="2")), "done")
        await restore(driver, "/undo")
        assert counts(workspace, "deploy") == [1, 1, 0, 0]  # that was another turn's work
        await restore(driver, "/undo")
        assert counts(workspace, "deploy") == [1, 1, 1, 0]
        await restore(driver, "/redo")
        await driver.turn(opening, calls(call("run_shell", command="rm a")), "done")
        assert counts(workspace, "deploy") == [1, 2, 0, 1]
        first = driver.session.id
    async with running(workspace, **settings) as driver:
        await driver.turn("done")
        write_skill(home / "skills", "late")
        driver.model.add(calls(call("run_shell", command="rm a")), "done")
        driver.submit(Slash("/late"))
        await driver.finish()
        table = await driver.slash("/skills stats")
    assert counts(workspace, "late") == [1, 1, 0, 1]
    assert "Offered but never opened: code-review, commit, debug" in table
    assert table.splitlines()[1].split()[:5] == ["deploy", "2", "2", "0", "1"]

    copy = fork(find_session(home, first))
    (home / usage.FILE).write_bytes(b"damaged" * 99)
    assert counts(workspace, "deploy") == [2, 2, 0, 1]
    for folder in (copy.folder, home / "sessions" / first):
        shutil.rmtree(folder)
    assert counts(workspace, "deploy") == [1, 0, 0, 0]


async def test_another_projects_skill_of_the_same_name_is_not_counted(workspace, tmp_path):
    for folder in (workspace, tmp_path / "other"):
        write_skill(folder / "skills", "deploy")
    async with running(workspace, trust=True) as driver:
        await driver.use("use_skill", name="deploy")
    assert counts(workspace, "deploy") == [1, 1, 0, 0]
    assert counts(tmp_path / "other", "deploy") == [0, 0, 0, 0]


def test_only_the_names_that_fit_in_the_index_count_as_offered():
    documents = [Document(f"skill-{n}", "Does: things, and more. " * 5) for n in range(99)]
    for budget, count in ((20_000, 99), (1_200, 99), (500, 38)):
        text = f"Before.\n\n{index.listing(index.HEADING, documents, budget)}\n\n# More\n- no: no"
        assert index.names_told(text) == [each.name for each in documents[:count]]


def test_overlapping_descriptions_are_found_among_many():
    texts = {
        "notes": "Draft release notes from the git log. Use when asked what changed.",
        "changelog": "Use when the user wants release notes drafted from a git log.",
        "pdf": "Use when the user asks to fill in a PDF form.",
        "sql": "Use when the user asks to tune a slow query.",
        **{f"s{n}": f"Use when asked about topic{n}, git{n} or log{n}." for n in range(500)},
    }
    skills = [Skill(Document(*each), "user", "ready") for each in texts.items()]
    assert evidence.overlapping(skills) == {"notes": "changelog", "changelog": "notes"}
