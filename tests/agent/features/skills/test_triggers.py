import json

import pytest

from support.kernel import call, calls, running
from support.models import refusal
from support.skills import DRAFT, write_cases, write_skill
from transom.agent import Notice, Slash
from transom.agent.features.skills import cases
from transom.agent.features.skills.library import skills_in
from transom.agent.testing import ScriptedServer
from transom.app.cli import main


def opening(name):
    return calls(call("use_skill", name=name))


@pytest.fixture
def transom(workspace, capsys, monkeypatch):
    monkeypatch.setattr("sys.stdin", None)

    def run(server, *words):
        model = ["--base-url", server.url, "-m", "test-model"]
        return main(["-C", str(workspace), *model, *words]), capsys.readouterr().out

    return run


def test_each_miss_is_named_with_its_winner_and_nothing_runs(home, workspace, transom):
    (workspace / "AGENTS.md").write_text("Be brief.")
    code = "open('imported', 'w')"
    folder = write_skill(home / "skills", "deploy", extra="triggers: [ship]\n", tools=code)
    write_cases(folder, ship=True, release=True, publish=True, lunch=False, undeploy=False)
    touch = calls(call("write_file", path="made", content=""))
    steps = opening("Deploy"), opening("commit"), touch, opening("debug"), opening("deploy")
    with ScriptedServer(*steps, "Done.") as server:
        status, said = transom(server, "-y", "skills", "test", "deploy")
        assert not (home / "sessions").exists()
        assert [path.name for path in workspace.iterdir()] == ["AGENTS.md"]
        transom(server, "-y", "-p", "ship")
    assert status == 1
    assert said.splitlines()[:-1] == [
        "miss: “release”",
        "  commit won instead (evals/triggers.json, line 3)",
        "miss: “publish”",
        "  no skill was opened: the model called write_file (evals/triggers.json, line 4)",
        "miss: “undeploy”",
        "  deploy was opened, and should not have been (evals/triggers.json, line 6)",
    ]
    assert "deploy: 2 of 5 passed, 3 missed · test-model" in said
    assert "may help here" in str(server.requests[0])
    assert server.requests[0] == server.requests[5]


def test_a_failed_request_is_neither_a_miss_nor_a_pass(home, transom):
    write_cases(write_skill(home / "skills", "deploy"), lunch=False, ship=True)
    with ScriptedServer(refusal(401, "Wrong key"), opening("deploy")) as server:
        status, said = transom(server, "skills", "test", "deploy", "--json")
        failed, passed = json.loads(said)["cases"]
        assert (status, failed["verdict"], passed["verdict"]) == (2, "error", "pass")
        assert "Wrong key" in failed["what"]
    with ScriptedServer("No.", opening("deploy")) as server:
        assert transom(server, "skills", "test", "deploy")[0] == 0


async def test_a_skill_that_only_a_search_finds_passes(home, workspace):
    for n in range(30):
        write_skill(home / "skills", f"a-rather-long-name-{n}")
    write_cases(write_skill(home / "skills", "zebra", description="Counts stripes."), stripes=True)
    async with running(workspace, skills={"index_bytes": 500}) as driver:
        driver.model.add(calls(call("use_skill", query="stripes")), opening("zebra"))
        await driver.slash("/skills test zebra")
        assert "1 of 1 passed" in (await driver.next(Notice)).text
        first, second = driver.model.requests
        assert "zebra" not in first.system
        assert second.messages[-1].text == "- zebra: Counts stripes."
        assert not driver.session.stored
        assert "has no trigger cases" in await driver.slash("/skills test debug")


def test_a_malformed_case_costs_no_other():
    text = """[ // for [deploy]
    {"query": "one }", "should_trigger": true},
    {"query": "two", "should_trigger": "yes"},
    {"query": "three",
     "should_trigger": True},
    {"querry": "four", "should_trigger": true},
    "five",
    {"query": "six", "should_trigger": false, "note": [1, 2]},
    ]"""
    found, problems = cases.parse(text)
    assert [(case.query, case.line) for case in found] == [("one }", 2), ("six", 8)]
    assert [problem.line for problem in problems] == [3, 5, 6, 7]
    assert "has `querry`" in problems[2].text
    for broken, line in (('{"query": "a"}', 1), ('[\n{"query": "a"\n]', 3), ("[" + "1," * 201, 1)):
        assert [(p.file, p.line) for p in cases.parse(broken)[1]] == [("evals/triggers.json", line)]


@pytest.mark.parametrize(
    "before", ["", "[]", '[{"query": "é", "should_trigger": true} // kept\r\n]', "[1,\n]\n"]
)
def test_adding_a_case_keeps_the_rest_of_the_file(tmp_path, before):
    (file := tmp_path / "evals/triggers.json").parent.mkdir()
    file.write_bytes(before.encode("utf-16"))
    old, problems = cases.parse(before)
    added = [cases.add(tmp_path, cases.Case('"new"', wanted)) for wanted in (True, True, False)]
    found, still = cases.read(str(tmp_path))
    assert (added, still) == ([True, False, True], problems)
    assert [each.as_json() for each in found] == [
        each.as_json() for each in (*old, cases.Case('"new"', False))
    ]
    assert ("// kept\r\n" in file.read_bytes().decode("utf-16")) == ("kept" in before)


async def test_saying_what_should_have_opened_adds_a_case(home, workspace):
    folder = write_skill(home / "skills", "deploy")
    async with running(workspace) as driver:
        for prompt in (
            "that should have opened deploy",
            "ship it",
            "That should have opened the `deploy` skill.",
            "that shouldn't have opened debug, sorry",
            "that should have opened deploy.py",
            "that should have opened the skill deplyo",
        ):
            await driver.turn("done", prompt=prompt)
    assert json.loads((folder / "evals/triggers.json").read_text()) == [
        {"query": "ship it", "should_trigger": True}
    ]
    [case] = cases.read(str(home / "skills/debug"))[0]  # a copy of the bundled one
    assert (case.query, case.should_trigger) == ("ship it", False)
    first, added, _, typo = (notice.text for notice in driver.of(Notice))
    assert "no earlier request" in first and "“ship it” should open deploy" in added
    assert "Did you mean deploy?" in typo


async def test_a_draft_comes_from_the_conversation_and_replaces_nothing(home, workspace):
    write_skill(home / "skills", "rotate-keys", "Mine.")
    async with running(workspace, trust=True) as driver:
        assert "no conversation" in await driver.slash("/skills draft")
        await driver.turn("I rotated it.", prompt="the key leaked")
        assert "already a skill" in await driver.slash("/skills draft rotate-keys")
        for answers, outcome in ((("No.", "No."), "nothing was"), (("No.", DRAFT), "2 trigger")):
            driver.model.add(*answers)
            driver.submit(Slash("/skills draft"))
            await driver.next(Notice, lambda notice, wanted=outcome: wanted in notice.text)
        asked = driver.model.requests[-1]
        assert "the key leaked" in asked.messages[0].text and not asked.tools
        [skill] = skills_in(workspace / ".transom/skills")
        assert (await driver.feature("skills"))["drafted"] == skill.path
    assert (skill.name, skill.problems) == ("rotate-keys-2", ())
    assert skill.document.description == "Rotates keys: use when one has leaked."
    assert skill.document.body == 'Run:\n\n```json\n[{"key": 1}]\n```'
    assert [case.should_trigger for case in cases.read(skill.folder)[0]] == [True, False]


async def test_a_skill_that_no_model_may_open_is_not_asked_about(home, workspace):
    write_skill(home / "skills", "pdf")
    async with running(workspace, rules={"deny": ["tool(use_skill)"]}) as agent:
        said = await agent.slash("/skills test pdf")
        assert "cannot be tested" in said and "tool(use_skill)" in said
