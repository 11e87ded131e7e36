import json
from dataclasses import asdict, replace

import psutil
import pytest

from support.kernel import call, calls, running, until
from support.mcp import Scripted, connected
from support.team import Scripts, held, task, team, write_profile
from transom.agent import Answer, Interrupt, Notice, Slash, Steer, TurnFinished, TurnStarted
from transom.agent.protocol.errors import ModelError
from transom.agent.protocol.events import UsageUpdated
from transom.agent.protocol.messages import Usage
from transom.agent.store.sessions import stored_sessions
from transom.agent.testing import Reply, ScriptedServer


def edit(old, new, path="a.txt"):
    return call("edit_file", path=path, edits=[{"old": old, "new": new}])


def states(data):
    return [row["state"] for row in data["agents"]]


async def test_only_the_result_comes_back_and_the_log_outlives_a_resume(workspace, home):
    (workspace / "a.txt").write_text("needle\n")
    (workspace / "AGENTS.md").write_text("Always hum.")
    async with team(workspace) as (driver, model):
        model.add("go", calls(task("find", "Explore")), "done")
        model.add("find", calls(call("read_file", path="a.txt")), "It is in a.txt:1.")
        await driver.turn()
        assert [each.text for each in model.results("go")] == ["It is in a.txt:1."]
        assert "needle" not in repr(model.requests["go"][-1].messages)
        system = model.requests["find"][0].system
        assert "Always hum." in system and "You explore" in system
        assert not {"task", "edit_file"} & {*model.tools("find")}
        assert "explore #1 › read_file a.txt" in await driver.slash("/audit")
        assert driver.runtime.registry.sessions == [driver.ctx]
    assert [each.id for each in stored_sessions(home)] == [driver.ctx.id]
    async with team(workspace, resume=driver.ctx.id) as (driver, model):
        assert await driver.slash("/agents list") == "explore #1, done: find"
        assert "✓ read_file a.txt\nIt is in a.txt:1." in await driver.slash("/agents show 1")
        model.add("go", calls(task("more")), "done")
        model.add("more", "ok")
        await driver.turn()
        assert driver.results[-1].summary == "general #2, 0 calls"


async def test_task_and_its_list_fit_their_budget(workspace):
    async with running(workspace) as driver:
        await driver.turn("hi")
    request = driver.model.requests[0]
    spec = next(each for each in request.tools if each.name == "task")
    listing = request.system[request.system.index("Agents for task") :].split("\n\n")[0]
    assert all(name in listing for name in ("explore", "review", "general"))
    assert (
        len(json.dumps({"type": "function", "function": asdict(spec)}) + json.dumps(listing)) <= 750
    )


async def test_three_work_at_once_and_the_rest_wait(workspace):
    async with team(workspace) as (driver, model):
        replies = {f"job {n}": held(f"result {n}") for n in range(5)}
        for prompt, reply in replies.items():
            model.add(prompt, reply)
        model.add("go", calls(*map(task, replies)), "done")
        driver.start()
        await driver.feature("team", lambda data: states(data) == ["running"] * 3 + ["queued"] * 2)
        replies["job 1"].hold.set()
        after = ["running", "done", "running", "running", "queued"]
        await driver.feature("team", lambda data: states(data) == after)
        for reply in replies.values():
            reply.hold.set()
        await driver.finish()
        assert [each.text for each in model.results("go")] == [f"result {n}" for n in range(5)]


@pytest.mark.parametrize("background", [False, True])
async def test_nesting_with_every_place_taken_does_not_deadlock(workspace, home, background):
    write_profile(home / "agents", "lead", "delegates: general")
    async with team(workspace) as (driver, model):
        model.add("go", calls(*(task(f"lead {n}", "lead") for n in range(3))), "done")
        for n in range(3):
            steps = [calls(task(f"work {n}", background=background))]
            model.add(f"lead {n}", *steps, *["led"] * (1 + background))
            model.add(f"work {n}", f"worked {n}")
        assert (await driver.turn()).status == "done"
        for n in range(3):
            assert f"worked {n}" in repr(model.requests[f"lead {n}"][-1].messages)
            assert "task" not in model.tools(f"work {n}")


async def test_approvals_join_one_queue_and_one_undo_takes_all_back(workspace):
    (workspace / "a.txt").write_text("one\n")
    async with team(workspace) as (driver, model):
        started = calls(task("edit"), task("run"))
        model.add("go", started, "done")
        model.add("edit", calls(edit("one", "two")), "edited")
        model.add("run", calls(call("run_shell", command="echo hi > b.txt")), "ran")
        driver.start()
        asked = [await driver.approval(), await driver.approval()]
        assert {(each.asker, each.kind, each.call_id) for each in asked} == {
            ("general #1", "edit", started.calls[0].id),
            ("general #2", "command", started.calls[1].id),
        }
        for each in asked:
            driver.submit(Answer(each.id, True))
        await driver.finish()
        assert sorted((await driver.feature("changes"))["paths"]) == ["a.txt", "b.txt"]
        driver.submit(Slash("/undo"))
        await driver.answer()
        await driver.session.idle()
        assert (workspace / "a.txt").read_text() == "one\n"
        assert not (workspace / "b.txt").exists()


async def test_its_level_follows_its_parents_and_a_profile_never_raises_it(workspace, home):
    write_profile(home / "agents", "bold", "permission: full")
    async with team(workspace, permission="auto") as (driver, model):
        second = held("", call("write_file", path="b.txt", content="b"))
        heredoc = call("run_shell", command="cat > c.txt <<E\nc\nE")
        model.add("go", calls(task("write", "bold")), "done")
        first = calls(call("write_file", path="a.txt", content="a"))
        model.add("write", first, second, calls(heredoc), "tried")
        driver.start()
        await model.asked("write", 2)
        driver.ctx.gate.ceilings.append(lambda: "read-only")
        second.hold.set()
        finished = await driver.finish()
        assert [path.name for path in workspace.glob("*.txt")] == ["a.txt"]
        assert [each.split(": ")[0] for each in finished.refused] == ["bold #1"] * 2


async def test_a_read_only_profile_holds_under_a_parent_that_may_do_all(workspace):
    async with team(workspace, permission="full") as (driver, model):
        model.add("go", calls(task("look", "review")), "done")
        model.add("look", calls(call("run_shell", command="touch a.txt")), "tried")
        await driver.turn()
        assert model.results("look")[0].status == "refused"
        assert not (workspace / "a.txt").exists()


@pytest.mark.parametrize("mode", ["auto", "fixed"])
async def test_tools_never_exceed_the_parents_by_any_way_round(workspace, home, mode):
    write_profile(home / "agents", "main", "tools: read_file, run_code", "")
    write_profile(home / "agents", "wide", "tools: write_file, run_code, jobs")

    def use(name, **arguments):
        fixed = call("skill_tool", name=name, arguments=arguments)
        return fixed if mode == "fixed" else call(name, **arguments)

    async with team(workspace, permission="full", skills={"tool_mode": mode}) as (driver, model):
        model.add("go", calls(task("try", "wide")), "done")
        model.add(
            "try",
            calls(call("use_skill", name="schedule"), call("use_skill", name="run-code")),
            calls(
                call("write_file", path="a.txt", content="a"),
                use("schedule", action="list"),
                use("run_code", code="await write_file(path='a.txt', content='a')"),
                use("run_code", code="6 * 7"),
            ),
            "tried",
        )
        await driver.turn()
        assert [each.status for each in model.results("try")[2:]] == ["error"] * 3 + ["ok"]
        assert not (workspace / "a.txt").exists()
        assert "read_file" not in model.tools("try")


async def test_a_prompt_attaches_no_file_with_the_users_rights(workspace):
    (workspace / "a.txt").write_text("needle")
    async with team(workspace) as (driver, model):
        model.add("go", calls(task("see @a.txt")), "done")
        model.add("see @a.txt", "ok")
        await driver.turn()
        assert "needle" not in model.notes("see @a.txt")


async def test_edits_of_one_file_at_once_all_survive(workspace):
    words = [f"word{n:02}" for n in range(12)]
    (workspace / "a.txt").write_text("\n".join(words) + "\n")
    async with team(workspace, permission="auto-edit") as (driver, model):
        model.add("go", calls(*(task(f"edit {n}") for n in range(3))), "done")
        for n in range(3):
            model.add(f"edit {n}", *(calls(edit(w, w.upper())) for w in words[n::3]), "edited")
        await driver.turn()
    assert (workspace / "a.txt").read_text().split() == [word.upper() for word in words]


async def test_a_whole_file_write_needs_that_agents_own_sight_of_it(workspace):
    (workspace / "a.txt").write_text("one\n")
    read, write = call("read_file", path="a.txt"), call("write_file", path="a.txt", content="x")
    async with team(workspace, permission="auto-edit") as (driver, model):
        late = held("", write)
        model.add("go", calls(read), calls(task("blind"), task("slow"), task("quick")), "done")
        model.add("blind", calls(write), "tried")
        model.add("slow", calls(read), late, "tried")
        first = held("", edit("one", "two"))
        model.add("quick", first, "edited")
        driver.start()
        await model.asked("slow", 2)
        first.hold.set()
        await model.asked("quick", 2)
        late.hold.set()
        await driver.finish()
        assert all("not read" in model.results(each)[-1].text for each in ("blind", "slow"))
    assert (workspace / "a.txt").read_text() == "two\n"


async def test_without_a_screen_the_turn_waits_for_a_background_result(workspace):
    async with team(workspace, attended=False) as (driver, model):
        model.add("go", calls(task("slow", background=True)), "waiting", "all done")
        model.add("slow", slow := held("42"))
        driver.start()
        await until(
            lambda: (
                driver.ctx.history.messages[-1:]
                and driver.ctx.history.messages[-1].text == "waiting"
            )
        )
        slow.hold.set()
        assert (await driver.finish()).text == "all done"
        assert "The result of general #1, as data:\n42" in model.notes("go")


async def test_steering_ends_that_wait(workspace):
    async with team(workspace) as (driver, model):
        model.add("go", calls(task("slow", background=True)), "waiting", "still waiting", "end")
        model.add("slow", slow := held("42"))
        driver.start()
        await until(lambda: "waiting" in [each.text for each in driver.ctx.history.messages])
        driver.submit(Steer("any news?"))
        await model.asked("go", 3)
        slow.hold.set()
        assert (await driver.finish()).text == "end"


async def test_in_the_app_a_background_result_starts_a_turn(workspace):
    async with team(workspace, resident=True) as (driver, model):
        model.add("go", calls(task("slow", background=True)), "later", "thanks")
        model.add("slow", slow := held("42"))
        driver.start()
        assert (await driver.next(TurnFinished)).text == "later"
        assert driver.session.busy  # or esc would not reach it
        slow.hold.set()
        assert (await driver.finish()).text == "thanks"
        assert "general #1" in driver.of(TurnStarted)[-1].prompt and "42" in model.notes("go")


async def test_a_result_that_comes_during_the_last_answer_is_read_in_that_turn(workspace):
    async with team(workspace, resident=True) as (driver, model):
        model.add("go", calls(task("slow", background=True)), last := held("bye"), "thanks")
        model.add("slow", slow := held("42"))
        driver.start()
        await model.asked("go", 2)
        slow.hold.set()
        await driver.feature("team", lambda data: states(data) == ["done"])
        last.hold.set()
        assert (await driver.finish()).text == "thanks"
        assert driver.ctx.history.turns == 1


async def test_a_result_does_not_restart_a_failed_turn(workspace):
    async with team(workspace, resident=True) as (driver, model):
        model.add("go", calls(task("slow", background=True)), ModelError("down"), "thanks")
        model.add("slow", slow := held("42"))
        driver.start()
        assert (await driver.next(TurnFinished)).status == "failed"
        slow.hold.set()
        await driver.next(Notice, lambda notice: "next message" in notice.text)
        await driver.turn(prompt="again")
        assert "42" in model.notes("go")


@pytest.mark.parametrize("how", ["interrupt", "close"])
async def test_an_interrupt_or_closing_ends_them_all_with_their_processes(workspace, home, how):
    write_profile(home / "agents", "lead", "delegates: general")
    async with team(workspace, permission="full", resident=True) as (driver, model):
        queued = [task(f"never {n}") for n in range(2)]
        model.add("go", calls(task("job", background=True), task("lead", "lead"), *queued))
        job = call("run_shell", command="echo $$ > job.pid; exec sleep 300", background=True)
        model.add("job", calls(job), held())
        model.add("lead", calls(task("deep")))
        for prompt in ("deep", "never 0", "never 1"):
            model.add(prompt, held())
        driver.start()
        await model.asked("job", 2)
        await driver.feature("team", lambda data: len(data["agents"]) == 5)
        pid = int(await until(lambda: (p := workspace / "job.pid").exists() and p.read_text()))
        if how == "interrupt":
            driver.submit(Interrupt())
            assert (await driver.finish()).status == "interrupted"
            assert states(await driver.feature("team")) == ["stopped"] * 5
            assert driver.runtime.registry.sessions == [driver.ctx]
    assert not psutil.pid_exists(pid)
    assert not driver.runtime.registry.sessions
    assert any("general #1 was stopped" in note for note in driver.ctx.history.notes)


async def test_one_is_stopped_alone_and_its_question_is_withdrawn(workspace):
    async with team(workspace) as (driver, model):
        model.add("go", calls(task("asks"), task("works")), "done")
        model.add("asks", calls(call("run_shell", command="touch a")))
        model.add("works", works := held("fine"))
        driver.start()
        await driver.approval()
        assert "● run_shell touch a" in await driver.slash("/agents show 1")
        assert await driver.slash("/agents stop 1") == "Stopped general #1."
        assert not driver.ctx.gate.approvals.waiting
        works.hold.set()
        assert (await driver.finish()).status == "done"
        assert [each.status for each in model.results("go")] == ["interrupted", "ok"]
        assert "No sub-agent 1 is at work" in await driver.slash("/agents stop 1")


async def test_a_failure_and_a_wrong_name_are_results(workspace):
    async with team(workspace) as (driver, model):
        model.add("go", calls(task("fails"), task("x", "exploer")), "done")
        model.add("fails", ModelError("The server is down"))
        await driver.turn()
        failed, unknown = model.results("go")
        assert failed.status == "error" and "The server is down" in failed.text
        assert "Did you mean explore?" in unknown.text


async def test_a_resume_after_a_kill_tells_of_the_result_that_never_came(workspace, home):
    async with team(workspace, resident=True) as (driver, model):
        model.add("go", calls(task("slow", background=True)), "later")
        model.add("slow", held())
        driver.start()
        await driver.next(TurnFinished)
        log = driver.ctx.history.log.path
        as_killed = log.read_bytes()
    log.write_bytes(as_killed)
    async with running(workspace, resume=driver.ctx.id) as driver:
        await driver.turn("ok")
        assert any("general #1 was stopped before it finished" in each for each in driver.notes)


async def test_tier_cost_and_cost_limit_over_http(workspace):
    priced = {"prices": {"input": 1, "output": 1}, "context_window": 10_000_000}
    dollar = Usage(500_000, 500_000)
    look = replace(calls(call("list_dir", path=".")), usage=dollar)
    with ScriptedServer() as server:
        models = {"small": priced, "test-model": priced}
        settings = {
            "providers": {"own": {"base_url": server.url, "protocol": "chat", "models": models}},
            "provider": "own",
            "base_url": None,
            "tiers": {"balanced": {"model": "small"}},
            "limits": {"cost": 2.5},
        }
        async with running(workspace, server=server, **settings) as driver:
            first = replace(calls(task("look", "explore")), usage=dollar)
            finished = await driver.turn(first, look, look, Reply("never"))
            assert [body["model"] for body in server.requests] == ["test-model", "small", "small"]
            assert finished.status == "paused" and "cost limit" in driver.results[-1].text
            assert driver.of(UsageUpdated)[-1].cost == pytest.approx(3)
            assert "small: $2.00\n  2 requests, 2 by sub-agents" in await driver.slash("/cost")


async def test_in_plan_mode_an_edit_handed_to_a_sub_agent_is_refused(workspace):
    async with team(workspace, permission="full", mode="plan", attended=False) as (driver, model):
        model.add("go", calls(task("write")), "the plan", "the plan")
        model.add("write", calls(call("write_file", path="a.txt", content="a")), "tried")
        await driver.turn()
        (refused,) = model.results("write")
        assert refused.status == "refused" and "would allow it" not in refused.text
        assert any("general #1: write_file a.txt: Refused" in n.text for n in driver.of(Notice))
        assert not (workspace / "a.txt").exists()


async def test_a_rewind_stops_those_in_the_background(workspace):
    async with team(workspace, resident=True) as (driver, model):
        model.add("go", calls(task("slow", background=True)), "later")
        model.add("slow", held())
        driver.start()
        await driver.next(TurnFinished)
        driver.submit(Slash("/rewind 1 conversation"))
        await driver.feature("team", lambda data: states(data) == ["stopped"])


async def test_thirty_share_one_mcp_server_and_leave_no_process(workspace, home, tmp_path):
    write_profile(home / "agents", "remote", "tools: mcp__s")
    server, other = Scripted(tmp_path, "ping"), Scripted(tmp_path, "ping", name="t")
    async with connected(workspace, {"s": server.entry, "t": other.entry}) as driver:
        model = Scripts(driver.model)
        model.add("go", calls(*(task(f"job {n}", "remote") for n in range(30))), "done")
        for n in range(30):
            model.add(f"job {n}", calls(call("mcp__s__ping")), "ok")
        driver.start()
        await model.asked("job 15")
        await driver.finish()
        assert [each.status for each in model.results("go")] == ["ok"] * 30
        assert [name for name in model.tools("job 29") if "mcp" in name] == ["mcp__s__ping"]
    assert len(server.heard("tools/call")) == 30
    assert len(server.pids) == 1 and not server.alive


async def test_a_script_may_delegate(workspace):
    script = "import asyncio\nawait asyncio.gather(task(prompt='a'), task(prompt='b'))"
    async with team(workspace) as (driver, model):
        opening = calls(call("use_skill", name="run-code"))
        model.add("go", opening, calls(call("run_code", code=script)), "done")
        model.add("a", "first")
        model.add("b", "second")
        await driver.turn()
        assert all(word in model.results("go")[-1].text for word in ("first", "second"))
