from contextlib import asynccontextmanager

from textual import events

from support.kernel import call, calls, until
from support.screen import make_app
from support.skills import DRAFT, skill_text, write_skill
from transom.agent.features.skills.scan import BUNDLED
from transom.agent.protocol.events import FeatureUpdated
from transom.agent.testing import ScriptedProvider


class User:
    def __init__(self, app):
        self.app = app

    def press(self, *keys):
        for key in keys:
            self.app.post_message(events.Key(key, key if len(key) == 1 else None))

    async def sees(self, text):
        def shown():
            return "\n".join(strip.text for strip in self.app.screen._compositor.render_strips())

        await until(lambda: text in shown())

    async def edit(self, name):
        self.app.main.send(f"/edit-skill {name}")
        await self.sees(f"{name}/SKILL.md")


@asynccontextmanager
async def using(workspace, size=(80, 24), steps=()):
    app = make_app(workspace, ScriptedProvider(*steps))
    async with app.run_test(size=size, notifications=True):
        await app.client.ready()
        yield User(app)


async def test_the_pane_shows_a_skill_as_text_and_switches_it_off(home, workspace):
    async with using(workspace) as user:
        user.press("f6")
        await user.sees("bundled · ~")
        write_skill(home / "skills", "added", description="Keeps [b]this[/x] as it is.")
        await until(lambda: user.app.focused.rows[0]["name"] == "added")
        user.press("home")
        await user.sees("Keeps [b]this[/x] as it is.")
        user.press("space")
        await user.sees("added disabled")
        assert "added" in (home / "config.yaml").read_text()


async def test_the_editor_checks_keeps_the_encoding_and_asks_about_a_conflict(home, workspace):
    file = write_skill(home / "skills", "cafe") / "SKILL.md"
    saved = skill_text("cafe", "Café.").replace("\n", "\r\n")
    file.write_bytes(saved.encode("utf-16"))
    async with using(workspace) as user:
        await user.edit("cafe")
        user.press("down", "end", "X")
        await user.sees("line 2: `name` should be")
        user.press("ctrl+s")
        await user.sees("Saved.")
        assert file.read_bytes() == saved.replace("name: cafe", "name: cafeX").encode("utf-16")

        user.press("Y")
        await user.sees("unsaved")
        file.write_text(skill_text("cafe", "Theirs."))
        user.press("ctrl+s", "o", "t", "ctrl+s")
        await user.sees("changed elsewhere while")
        assert "Theirs." in file.read_text()
        user.press("ctrl+g")
        await until(lambda: "cafeXY" in file.read_text())


async def test_unsaved_text_outlives_quitting_until_it_is_discarded(home, workspace):
    write_skill(home / "skills", "notes")
    async with using(workspace) as user:
        await user.edit("notes")
        user.press("pagedown", *"Precious", "escape")
        await user.sees("Unsaved: SKILL.md")
    async with using(workspace) as user:
        await user.edit("notes")
        await user.sees("Precious")
        user.press("escape", "ctrl+d")
        await until(lambda: user.app.screen is user.app.main)
    assert not list(home.glob("drafts/*"))
    assert "Precious" not in (home / "skills/notes/SKILL.md").read_text()


async def test_a_tool_is_tried_on_a_copy_of_a_bundled_skill(home, workspace):
    async with using(workspace, (120, 35)) as user:
        await user.edit("word-count")
        await user.sees('<skill name="word-count"')
        user.press("pagedown", *"Mine", "ctrl+t", "tab", *"hi", "enter")
        await user.sees('{"hi":1}')
        user.press("escape")
        await user.sees("You now have these tools")
    assert (home / "skills/word-count/SKILL.md").read_text().endswith("Mine")
    assert "Mine" not in (BUNDLED / "word-count/SKILL.md").read_text()


async def test_a_save_is_confirmed_while_the_pane_is_behind(home, workspace):
    write_skill(home / "skills", "mine")
    async with using(workspace) as user:
        await until(lambda: user.app.main.panes.panes["skills"].view.rows)
        write_skill(home / "skills", "mine", "Another text.")
        await user.sees("Skill mine was reloaded")


async def test_an_event_that_comes_while_quitting_reaches_no_pane(workspace):
    async with using(workspace) as user:
        pane = user.app.main.panes.panes["skills"].view
        await until(lambda: pane.rows)
    rows = pane.rows
    user.app.main.handle(FeatureUpdated("skills", {"skills": [], "trial": None}))
    assert pane.rows == rows


async def test_a_draft_opens_in_the_editor_where_one_key_tests_it(workspace):
    steps = "Rotated.", DRAFT, calls(call("use_skill", name="debug")), "No."
    async with using(workspace, steps=steps) as user:
        user.app.main.send("rotate the key")
        await user.sees("Rotated.")
        user.app.main.send("/skills draft --user")
        await user.sees("rotate-keys/SKILL.md ─")
        user.press("f5")
        await user.sees("Trigger tests · 1 of 2 passed, 1 missed")
        await user.sees("debug won instead")
        user.press("escape", "down", "down", "end", "X", "ctrl+p")
        await user.sees("The description has changed since")
        user.press("escape", "escape", "ctrl+d")
        await until(lambda: user.app.screen is user.app.main)
        user.press("f6", "end")
        await until(lambda: user.app.focused is user.app.main.panes.panes["skills"].view)
        user.press("home", "down")
        await user.sees("never opened")
