import asyncio
import shutil
import sys
import threading
from contextlib import aclosing
from pathlib import Path

import pytest

from transom.agent.system.watch import changes


async def starts_afresh(watch, change):
    asyncio.get_running_loop().call_later(0.05, change)  # while the watch is waiting
    async with asyncio.timeout(20):
        while await anext(watch):
            pass


@pytest.mark.parametrize("polls", ["", "1"])
async def test_a_folder_is_followed_from_before_it_exists_until_it_is_made_again(
    tmp_path, monkeypatch, polls
):
    monkeypatch.setenv("WATCHFILES_FORCE_POLLING", polls)
    folder = tmp_path.resolve() / "themes"
    async with aclosing(changes(lambda: [folder])) as watch:
        assert await anext(watch) == set()
        for _ in range(2):
            await starts_afresh(watch, folder.mkdir)
            (folder / "a").write_text("x")
            assert folder / "a" in await anext(watch)
            await starts_afresh(watch, lambda: shutil.rmtree(folder))


async def test_two_watchers_of_a_folder_need_no_thread_and_outlast_each_other(tmp_path):
    folder = tmp_path.resolve()
    first, second = changes(lambda: [folder]), changes(lambda: [folder])
    await anext(first), await anext(second)
    assert not [each for each in threading.enumerate() if "_run" in each.name]
    await first.aclose()
    (folder / "a").touch()
    assert await anext(second) == {folder / "a"}
    await second.aclose()


@pytest.mark.skipif(sys.platform != "linux", reason="inotify")
async def test_a_folder_made_again_while_the_queue_was_full_is_still_followed(tmp_path):
    (folder := tmp_path.resolve() / "skills").mkdir()
    async with aclosing(changes(lambda: [folder])) as watch, asyncio.timeout(20):
        await anext(watch)
        for n in range(int(Path("/proc/sys/fs/inotify/max_queued_events").read_text()) + 1):
            (folder / str(n % 2)).touch()
        shutil.rmtree(folder)
        folder.mkdir()
        assert [await anext(watch), await anext(watch)] == [set(), set()]
        (folder / "a").touch()
        assert await anext(watch) == {folder / "a"}
