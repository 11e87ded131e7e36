import asyncio
import os
import random
import signal
import sqlite3
import subprocess
import sys
import time
import zlib
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from support import checkpoints
from support.checkpoints import KEY, Bench
from transom.agent.checkpoints.detect.detector import Detected
from transom.agent.protocol.errors import ToolError


def sql(bench, statement):
    with closing(sqlite3.connect(bench.folder / "checkpoints.db")) as db, db:
        return db.execute(statement).fetchall()


def stored(bench):
    return sorted(zlib.decompress(data) for (data,) in sql(bench, "SELECT data FROM blobs"))


def another_process(bench, *body, session="one"):
    script = "\n    ".join(
        [
            "import asyncio, os, resource, sys, pathlib\n"
            f"sys.path.insert(0, {str(Path(checkpoints.__file__).parents[1])!r})\n"
            "from support.checkpoints import Bench\n"
            "def die(*_): os.kill(os.getpid(), 9)\n"
            "async def main():",
            "bench = Bench(*map(pathlib.Path, sys.argv[1:3]), sys.argv[3])",
            *body,
        ]
    )
    arguments = [f"{script}\nasyncio.run(main())", bench.folder, bench.root, session]
    return subprocess.Popen([sys.executable, "-P", "-c", *arguments], stderr=subprocess.PIPE)


def crash(bench, *body):
    process = another_process(bench, *body)
    errors = process.communicate()[1].decode()
    assert process.returncode == -signal.SIGKILL, errors


async def test_reading_creates_no_store(bench):
    bench.journal.begin_turn("label")
    assert await bench.journal.changed_paths() == ()
    assert await bench.journal.changes() == ()
    assert await bench.journal.plan("undo") is None
    assert bench.store.latest_session("undo") is None
    await bench.store.close()
    assert not bench.folder.exists()


async def test_the_store_is_private_deduplicated_and_free_of_keys(bench):
    bench.user(f"echo same > a; echo same > b; echo key={KEY} > c")
    for encoding in ("utf-16-le", "utf-16-be"):
        (bench.root / encoding).write_text(KEY, encoding)
    assert await bench.store.warm() == ()
    bench.journal.begin_turn(f"use {KEY}")
    await bench.write("d", f"x{KEY}x")
    await bench.shell(f"echo {KEY} > e")
    assert stored(bench) == [b"same\n"]
    assert KEY.encode() not in (bench.folder / "checkpoints.db").read_bytes()
    assert bench.folder.stat().st_mode & 0o777 == 0o700
    assert {path.stat().st_mode & 0o777 for path in bench.folder.iterdir()} == {0o600}


async def test_warming_leaves_no_child_when_done_cancelled_or_overtaken(bench):
    others = set(psutil.Process().children())
    bench.user("echo a > a")
    for end in ("cancel", "command", "wait"):
        task = asyncio.create_task(bench.store.warm())
        while not task.done() and set(psutil.Process().children()) == others:
            await asyncio.sleep(0.001)
        if end == "cancel":
            task.cancel()
        elif end == "command":
            assert await bench.shell("rm a") == Detected(("a",))
        await asyncio.wait([task])
        assert task.cancelled() or task.result() == ()
        await bench.store.close()
        assert set(psutil.Process().children()) == others


async def test_undo_and_redo_work_after_a_restart_and_pick_the_latest_session(bench):
    await bench.write("a", "one")
    await Bench(bench.folder, bench.root, "two").write("b", "two")
    order = []
    for action in ("undo", "undo", "redo", "redo"):
        order.append(session := Bench(bench.folder, bench.root).store.latest_session(action))
        await Bench(bench.folder, bench.root, session).take(action)
    assert order == ["two", "one", "one", "two"]
    assert bench.store.latest_session("redo") is None
    assert sorted(bench.picture()) == ["a", "b"]


async def test_the_oldest_checkpoints_are_pruned_and_undo_says_so(home, workspace):
    bench = Bench(home / "checkpoints", workspace, max_store_bytes=100_000)
    versions = [random.Random(turn).randbytes(20_000) for turn in range(10)]
    for turn, data in enumerate(versions):
        bench.journal.begin_turn(f"turn {turn}")
        await bench.write("f", data)
        assert sum(map(len, stored(bench))) <= 100_000
    assert "older turns pruned" in (await bench.journal.plan("revert")).title
    await bench.take()
    await bench.take()
    assert (workspace / "f").read_bytes() == versions[-3]
    await bench.take("revert")
    with pytest.raises(ToolError, match=r"Cannot undo “turn \d”: its checkpoint was pruned"):
        await bench.journal.plan("undo")


async def test_a_workspace_larger_than_the_store_names_what_did_not_fit(home, workspace):
    bench = Bench(home / "checkpoints", workspace, max_store_bytes=100_000)
    bench.user("mkdir d; head -c 40000 /dev/urandom > a; head -c 40000 /dev/urandom > d/b")
    assert await bench.shell("rm a d/b") == Detected(("a",), ("d/b",))
    assert "no room" in (await bench.notes())["d/b"]


async def test_a_newer_format_is_refused_by_name(bench):
    await bench.write("a", "one")
    sql(bench, "PRAGMA user_version = 7")
    for work in (bench.journal.plan("undo"), bench.store.warm(), bench.write("a", "two")):
        with pytest.raises(ToolError, match="format version 7"):
            await work
    assert bench.read("a") == "one"


async def test_a_store_of_version_2_is_upgraded_with_its_steps(bench):
    await bench.write("a", "one")
    sql(bench, "ALTER TABLE steps DROP COLUMN origin")
    sql(bench, "PRAGMA user_version = 2")
    await bench.write("b", "two")
    assert await bench.journal.changed_paths() == ("a", "b")


async def test_damage_is_reported_and_never_restored(bench):
    bench.user("echo old > a")
    await bench.write("a", "new")
    sql(bench, f"UPDATE blobs SET data = x'{zlib.compress(b'wrong').hex()}'")
    assert (await bench.take()).left == (("a", "conflict: its stored copy is damaged or gone"),)
    (bench.folder / "checkpoints.db").write_bytes(b"rubbish" * 1000)
    with pytest.raises(ToolError, match=f"damaged.*remove {bench.folder}"):
        await bench.journal.watch("cmd")


async def test_no_room_for_the_record_stops_the_write_and_keeps_the_store(bench):
    await bench.write("a", "one")
    limit = (bench.folder / "checkpoints.db").stat().st_size
    process = another_process(
        bench,
        f"resource.setrlimit(resource.RLIMIT_FSIZE, ({limit}, {limit}))",
        "await bench.write('a', os.urandom(50_000))",
    )
    assert b"ToolError: The checkpoint store" in process.communicate()[1]
    assert bench.read("a") == "one"
    assert (await bench.take()).restored == ("a",)


async def test_a_write_is_recorded_before_it_happens(bench):
    bench.user("echo old > a")
    crash(
        bench,
        "async with bench.journal.writing(bench.root / 'a', b'old\\n', b'new\\n'):",
        "    bench.user('echo new > a'); die()",
    )
    await bench.take()
    assert bench.read("a") == "old\n"


async def test_a_command_cut_short_is_undone_without_the_users_later_work(bench):
    bench.user("echo old > a; echo old > b; echo old > c")
    crash(bench, "w = await bench.journal.watch('cmd')", "bench.user('echo new > a; rm b'); die()")
    [heartbeat] = bench.folder.glob("*.owner")
    while time.time() < heartbeat.stat().st_mtime + 0.35:
        await asyncio.sleep(0.01)
    bench.user("echo mine > c; echo mine > d")
    assert bench.store.latest_session("undo") == "one"
    assert "after Transom stopped during `cmd`" in (await bench.notes())["a"]
    assert (await bench.take()).restored == ()
    assert (await bench.take("revert", include="abcd")).restored == ("a", "b")
    assert [bench.read(name) for name in "abcd"] == ["old\n", "old\n", "mine\n", "mine\n"]


@pytest.mark.parametrize("then", ["undo", "redo"])
async def test_a_crash_in_the_middle_of_an_undo_can_go_either_way(bench, then):
    bench.user("echo 1 > a; echo 2 > b")
    start = bench.picture()
    await bench.shell("echo 3 > a; echo 4 > b")
    end = bench.picture()
    crash(
        bench,
        "from transom.agent.checkpoints import restore",
        "write = restore.write_bytes",
        "restore.write_bytes = lambda *args, **more: die(write(*args, **more))",
        "await bench.take()",
    )
    assert bench.picture() not in (start, end)
    await bench.take(then)
    assert bench.picture() == (start if then == "undo" else end)


async def test_a_crash_in_the_middle_of_a_snapshot_leaves_the_store_usable(bench):
    for number in range(30):
        (bench.root / f"d{number}").mkdir()
        (bench.root / f"d{number}/f").write_text(str(number))
    start = bench.picture()
    crash(
        bench,
        "from transom.agent.checkpoints.detect import scan",
        "scan._BATCH_ROWS, save, calls = 10, scan.Scan.save, []",
        "scan.Scan.save = lambda self: calls.append(save(self)) or (len(calls) == 3 and die())",
        "await bench.shell('true')",
    )
    assert 0 < len(stored(bench)) < 30
    await bench.shell("rm -r d*")
    await bench.take()
    assert bench.picture() == start


async def test_several_processes_share_one_store(bench):
    names = ["p", "q", "r"]
    body = [
        "for n in range(8):",
        "    await bench.write(f'{sys.argv[3]}-tool{n}', 'text')",
        "    await bench.shell(f': > {sys.argv[3]}-shell{n}')",
    ]
    processes = [another_process(bench, *body, session=name) for name in names]
    assert [process.communicate()[1] for process in processes] == [b""] * 3
    assert len(os.listdir(bench.root)) == 48
    for name in names:
        session = Bench(bench.folder, bench.root, name)
        tool_writes = [path for path in await session.journal.changed_paths() if "tool" in path]
        assert tool_writes == [f"{name}-tool{n}" for n in range(8)]
        await session.take("revert")
    assert bench.picture() == {}


async def test_after_a_kill_amid_an_undo_the_draft_is_cleared_and_that_is_said(bench):
    bench.user("mkdir d; echo one > d/a")
    start = bench.picture()
    await bench.shell("echo two > d/a")
    crash(bench, "os.replace = die", "await bench.take()")
    assert len(bench.picture()) == 3
    warning = await bench.journal.clean_up()
    assert "was cut short" in warning and "changed. Run it again to finish it; /redo" in warning
    assert sorted(bench.picture()) == ["d", "d/a"]
    await bench.take()
    assert (bench.picture(), await bench.journal.clean_up()) == (start, "")
