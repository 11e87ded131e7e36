import os
import shutil

import pytest

from support.kernel import call, calls, running, until
from support.skills import returning, row, skill_text, write_skill, write_tools
from transom.agent import load_settings
from transom.agent.features.skills import cache, library, manager, scan
from transom.agent.features.skills.library import Library
from transom.agent.system.stamps import is_settled, stamp_of


@pytest.fixture
async def shelf(home, monkeypatch):
    """45 skills, which count as a large library."""
    monkeypatch.setattr(library, "_LARGE", 40)
    monkeypatch.setattr(library, "_SMALL", 0)
    monkeypatch.setattr(manager, "_WATCH_AFTER", 0)
    for n in range(45):
        tools, extra = returning("x") if n == 1 else None, "odd: key\n" * (n == 2)
        last = write_skill(home / "skills", f"s{n}", f"Body é {n}.", extra=extra, tools=tools)
    await until(lambda: is_settled(stamp_of(last / "SKILL.md")))
    return home / "skills"


@pytest.fixture
def parsed(monkeypatch):
    names, parse = [], scan.parse_skill
    monkeypatch.setattr(scan, "parse_skill", lambda *a: names.append(a[1]) or parse(*a))
    return names


def seen(workspace):
    skills = Library().update(load_settings(workspace=workspace)).skills
    return [(each.row, each.document.body, each.code) for each in skills]


async def test_the_cache_saves_parsing_and_never_changes_a_result(home, workspace, shelf, parsed):
    first = seen(workspace)
    [file] = (home / cache.FOLDER).iterdir()
    parsed.clear()
    assert seen(workspace) == first
    assert "s7" not in parsed

    good = file.read_bytes()
    newer = good.replace(b"skills 1", b"skills 2", 1)
    for damaged in (b"", good[:-9], good.replace(b"with s7", b"with s8"), newer):
        file.write_bytes(damaged)
        assert seen(workspace) == first
        assert "s7" in parsed
        parsed.clear()
        assert seen(workspace) == first and "s7" not in parsed

    before = (shelf / "s3/SKILL.md").stat()
    write_skill(shelf, "s3", "Body è 3.")  # of the same size, and with its old date
    os.utime(shelf / "s3/SKILL.md", ns=(before.st_atime_ns, before.st_mtime_ns))
    write_tools(shelf / "s4", returning("new"))
    shutil.rmtree(shelf / "s5")
    write_skill(shelf, "added")
    cached = seen(workspace)
    file.unlink()
    assert cached == seen(workspace) != first


async def test_saves_are_in_use_without_a_watcher_and_only_they_are_parsed(
    workspace, shelf, parsed
):
    seen(workspace)
    async with running(workspace, attended=False) as driver:
        await driver.use("use_skill", name="s1")
        parsed.clear()
        write_skill(shelf, "s2", description="Between turns.")

        def save(_request):
            write_tools(shelf / "s1", returning("saved"))
            write_tools(shelf / "s6", returning("six", "other"))
            write_skill(shelf, "added")
            (shelf / "s7/SKILL.md").write_text("---\nbroken")
            return calls(call("answer"), *(call("use_skill", name=n) for n in ("s6", "s7")))

        await driver.turn(save, calls(call("other")), "done")
        assert "- s2: Between turns." in repr(driver.model.requests[-3].messages)
        texts = "\n".join(result.text for result in driver.results)
        assert "saved" in texts and "six" in texts and "Body é 7." in texts
        assert any("- added:" in note for note in driver.notes)
        assert set(parsed) == {"s1", "s2", "s6", "s7", "added"}

        (shelf / "s8/SKILL.md").write_text(skill_text("s9", "Renamed."))
        assert "Renamed." in (await driver.use("use_skill", name="s9")).text
        assert any("no longer available: s8" in note for note in driver.notes)


async def test_the_pane_follows_each_skill_also_once_its_folder_is_made_again(workspace, shelf):
    async with running(workspace) as driver:
        await driver.feature("skills")
        for text in ("One.", "Two.", "Anew.", "Three."):
            if text == "Anew.":
                shutil.rmtree(shelf / "s3")
            write_skill(shelf, "s3", description=text)
            assert await driver.feature("skills", lambda d, t=text: t in row(d, "s3").values())
