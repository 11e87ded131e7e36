"""A long log resumes from its snapshot, and nothing shows that but the time it takes."""

import random
from dataclasses import asdict
from itertools import chain

import pytest

from support.kernel import call, calls, running
from transom.agent import Usage
from transom.agent.context import replay
from transom.agent.context.history import History
from transom.agent.context.replayed import Replayed
from transom.agent.protocol.messages import (
    AssistantMessage,
    Attachment,
    ChangedFile,
    ToolCall,
    ToolMessage,
)
from transom.agent.store import log as logs
from transom.agent.store import reading, snapshot
from transom.agent.store.entries import Damaged
from transom.agent.store.log import SessionLog
from transom.agent.store.snapshot import Snapshot

IMAGE = Attachment("a.png", "image/png", "attachments/a.png")


@pytest.fixture(autouse=True)
def small(monkeypatch):
    monkeypatch.setattr(logs, "SNAPSHOT_BYTES", 1_500)
    monkeypatch.setattr(reading, "_BLOCK_BYTES", 200)
    monkeypatch.setattr(replay, "_PAGE_ENTRIES", 5)
    monkeypatch.setattr(replay, "_MOST_PAGE_ENTRIES", 9)


def act(history, chance):
    """One of all that can happen in a session."""
    n = chance.randrange(1_000)
    if waiting := history.unanswered():
        more = {"attachments": (IMAGE,), "changed": (ChangedFile("a", 1),), "shows": {"path": "a"}}
        return history.add_result(ToolMessage(chance.choice(waiting).id, "read", f"r{n}", **more))
    spent = {"usage": asdict(Usage(n, 1)), "cost": n / 7}
    match chance.randrange(12):
        case 0 | 1:
            history.record("turn_end", status=chance.choice(["done", "paused"]), reason="")
            history.record("note", text="first", shown="Opens.", opens_turn=True)
            history.attaching.append(IMAGE)
            history.add_prompt("prompt", text=f"缓 {n}")
        case 2 | 3 | 4:
            made = tuple(ToolCall(f"c{i}", "read", "{}", {"x": n}) for i in range(n % 3))
            history.add_reply(AssistantMessage("a", "b", made, "o", {"k": [n]}, Usage(n), cost=0.1))
        case 5:
            history.note(f"n{n}", lasting=f"topic {n % 3}")
        case 6:
            history.set(f"key {n % 4}", [n / 3, {"big": 10**30, "far": float("inf")}, None])
        case 7 if history.ids:
            history.shorten({chance.choice(history.ids): "less"}, "room")
        case 8:
            history.withdraw()
            history.record("side_request", **spent)
        case 9:
            native = {"origin": "o", "items": [{"a": n}]}
            history.record("compact", notes=["Summary."], keep=history.ids[-4:], native=native)
        case 10 if ends := [e.id for e in history.log.entries().values() if e.kind == "turn_end"]:
            history.log.append_to(chance.choice(ends), "rewind", {"name": "", "state": {}, **spent})
            history.switch(history.log.branch())
        case _:
            history.record("name", name=f"name {n}")
    return None


def reopened(history):
    history.log.close()
    log, entries = SessionLog.open(history.log.folder)
    return History(log, entries, lambda *_: str), isinstance(entries[0], Snapshot)


def assert_as_replayed_in_full(history):
    whole = vars(Replayed(history.log.branch(), history.log.path))
    assert {name: getattr(history, name) for name in whole} == whole


@pytest.fixture
def history(home, workspace):
    history = History(SessionLog.create(home, workspace), [], lambda *_: str)
    history.record("system", text="Be brief. " * 200)
    history.add_prompt("prompt", text="Hello")
    history.sync()
    yield history
    history.log.close()


@pytest.mark.parametrize("seed", range(4))
def test_state_and_pages_are_those_of_a_full_replay(history, seed):
    chance, spared = random.Random(seed), 0
    for _ in range(40):
        for _ in range(chance.randrange(8)):
            act(history, chance)
        if chance.random() < 0.3:
            history.sync()
        history, used = reopened(history)
        spared += used

        assert_as_replayed_in_full(history)
        pages = list(replay.pages(history.log.branch_backwards(), history.turns))
        assert [*chain(*pages[::-1])] == [*replay.replay(history.log.branch())]
    history.log.close()
    assert spared > 20


@pytest.mark.parametrize(
    "spoil",
    [
        lambda data: b"",
        lambda data: data[:-9],
        lambda data: data.replace(b"Hello", b"Jello"),
        lambda data: data.replace(b"snapshot 1", b"snapshot 2"),
        lambda data: data.replace(b"%d" % snapshot._readers(), b"7"),
    ],
    ids=["empty", "cut", "changed", "newer", "of other code"],
)
def test_a_spoilt_snapshot_is_made_again(history, spoil):
    file = history.log.folder / "snapshot"
    file.write_bytes(spoil(sound := file.read_bytes()))

    history, used = reopened(history)
    history.log.close()

    assert (used, history.messages[0].text, file.read_bytes()) == (False, "Hello", sound)


def test_an_edit_of_the_log_beats_the_snapshot(history):
    path = history.log.path
    path.write_bytes(path.read_bytes().replace(b"Hello", b"Jello"))

    history, _ = reopened(history)
    history.log.close()

    assert history.messages[0].text == "Jello"


@pytest.mark.parametrize(
    ("old", "new", "line"),
    [
        (b'"text":"Hello"', b'"text":1234567', 3),
        (b'"name":"Late"', b'"name":5', 5),
        (b'{"id":4,"parent":3', b'{"id":1,"parent":3', 5),
        (b'"name","data":{"name":"Late"}', b'"shorten","data":{"texts":{"3":["a"]}}', 5),
    ],
)
def test_damage_before_or_after_the_snapshot_is_reported_by_line(history, old, new, line):
    history.add_reply(AssistantMessage("Hi. " * 500))
    history.sync()
    history.record("name", name="Late")
    history.log.path.write_bytes(history.log.path.read_bytes().replace(old, new))

    with pytest.raises(Damaged, match=f"damaged at line {line}"):
        reopened(history)


def test_damage_while_the_session_is_open_is_reported_when_that_part_is_read(history):
    history.record("name", name="Late")
    history.log.path.write_bytes(history.log.path.read_bytes().replace(b'"Hello"', b"1234567"))

    with pytest.raises(Damaged, match="damaged at line 3"):
        list(history.log.branch_backwards())


async def test_the_end_of_a_turn_takes_a_snapshot_and_the_model_gets_the_same(workspace):
    async with running(workspace) as agent:
        await agent.turn(calls(call("list_dir")), "Empty.")
        before, folder = list(agent.ctx.history.messages), agent.ctx.history.log.folder
    assert (folder / "snapshot").exists()

    async with running(workspace, resume=folder.name) as agent:
        await agent.turn("Again.")

        assert list(agent.model.requests[0].messages[:-1]) == before
