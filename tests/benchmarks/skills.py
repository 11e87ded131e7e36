"""Skills: start-up and step cost with none and 10,000, save to use, dependencies, and leaks.

Run it: python tests/benchmarks/skills.py [--skills 10000] [--rounds 9] [--reloads 500]
The model is scripted and answers at once, so the figures are Transom's own time.
"""

import argparse
import asyncio
import gc
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.kernel import call, calls, running
from support.skills import declaring, returning, row, wheel, workers, write_skill, write_tools
from transom.agent.testing import ScriptedServer

DESCRIPTION = "Prepares report {} from the ledgers. Use when asked for totals, trends or a summary."
METADATA = "metadata:\n  author: example\n  version: '1.0'\n"
TICK, SETTLE = 0.002, 2.5


def new_home(root, count):
    home = root / f"home-{count}"
    for number in range(count):
        name, extra = f"report-{number}", METADATA * (number % 2)
        tools = returning("x") if number % 10 == 0 else None
        body = "Add up the column.\n" * 200
        description = DESCRIPTION.format(number)
        write_skill(home / "skills", name, body, description=description, extra=extra, tools=tools)
    return home


def ms(samples):
    return f"{statistics.median(samples) * 1000:.1f} ms (worst {max(samples) * 1000:.1f})"


async def timed(work):
    began = time.perf_counter()
    await work
    return time.perf_counter() - began


async def note_stalls(stalls):
    while True:
        stalls.append(await timed(asyncio.sleep(TICK)) - TICK)


async def start_up(workspace, home):
    """Seconds until the session takes input and until its first answer, and the longest stall."""
    gc.collect()  # of the round before
    began, stalls = time.perf_counter(), [0]
    async with running(workspace, home=home) as driver:
        opened = time.perf_counter() - began
        ticker = asyncio.create_task(note_stalls(stalls))
        await driver.turn("done")
        answered = time.perf_counter() - began
        await asyncio.sleep(SETTLE)  # the watcher starts meanwhile
        ticker.cancel()
        return opened, answered, max(stalls), len(driver.model.requests[0].system.encode())


async def steps_and_saves(workspace, home, rounds):
    async with running(workspace, home=home) as driver:
        await driver.turn("done")
        await asyncio.sleep(SETTLE)
        [hook] = driver.runtime._plugins["skills"].added.before_step
        print("  check before a step:", ms([await timed(hook(driver.ctx)) for _ in range(100)]))
        before = time.process_time()
        await asyncio.sleep(3)
        print(f"  idle CPU, all watchers: {(time.process_time() - before) / 3:.2%}")
        shown, text, code, new = [], [], [], []
        for number in range(rounds):
            name = f"fresh-{number}"
            write_skill(home / "skills", name)
            shown.append(await timed(driver.feature("skills", lambda d, n=name: row(d, n))))
            await asyncio.sleep(0.5)
            write_skill(home / "skills", name, "Changed.", description="Another description.")
            text.append(await timed(driver.use("use_skill", name=name)))
            assert "Changed." in driver.results[-1].text
            await asyncio.sleep(0.5)
            write_skill(home / "skills", f"new-{number}", "New.")
            new.append(await timed(driver.use("use_skill", name=f"new-{number}")))
            assert "New." in driver.results[-1].text
            await asyncio.sleep(0.5)
        folder = write_skill(home / "skills", "live", tools=returning(""))
        await driver.use("use_skill", name="live")
        for number in range(rounds):
            write_tools(folder, returning(str(number)))
            code.append(await timed(driver.use("answer")))
            assert driver.results[-1].text == str(number)
        print("  new skill to pane event:", ms(shown))
        print("  SKILL.md saved to a turn that used it:", ms(text))
        print("  new skill to a turn that used it:", ms(new))
        print("  tools.py saved to a turn that used it:", ms(code))


async def tool_starts(workspace, root, rounds):
    """A worker's start and first call, with and without a cached environment."""
    wheel(root / "wheels", "gadget", "1.0")
    os.environ.update(PIP_NO_INDEX="1", PIP_FIND_LINKS=str(root / "wheels"))
    shelf, times = root / "home-tools/skills", {"without": [], "cached": []}
    declaring(shelf, "cached", "gadget")
    declaring(shelf, "without")
    (shelf / "without/gadget.py").write_text("VERSION = '1.0'")
    async with running(workspace, home=shelf.parent) as driver:
        for _ in range(rounds + 1):
            for name, taken in times.items():
                opening = calls(call("use_skill", name=name))
                taken.append(await timed(driver.turn(opening, calls(call(name)), "done")))
                assert driver.results[-1].text == '["1.0"]'
                await driver.slash(f"/skills release {name}")
    without, cached = (statistics.median(each[1:]) for each in times.values())
    print("a tool opened and called, without dependencies:", ms(times["without"][1:]))
    print(f"  with cached ones: {ms(times['cached'][1:])}, {cached / without:.2f}×")
    print("  with their install from a local wheel:", ms(times["cached"][:1]))


def command_line(workspace, homes, rounds):
    """`transom -p` in a new process each time, against a local server."""
    times = {count: [] for count in homes}
    for _ in range(rounds):
        for count, home in homes.items():
            with ScriptedServer("done") as server:
                command = [sys.executable, "-P", "-m", "transom.app", "-C", workspace, "-p", "go"]
                command += ["--base-url", server.url, "-m", "test-model"]
                env, began = {**os.environ, "TRANSOM_HOME": str(home)}, time.perf_counter()
                subprocess.run(command, env=env, input=b"", capture_output=True, check=True)
                times[count].append(time.perf_counter() - began)
    for count, taken in times.items():
        print(f"transom -p with {count:,} skills:", ms(taken))


async def leaks(workspace, home, reloads):
    def held():
        gc.collect()
        me = psutil.Process()
        return (
            f"{me.memory_info().rss / 1e6:.1f} MB, {len(gc.get_objects()):,} objects, "
            f"{me.num_fds()} descriptors, {me.num_threads()} threads, {len(workers())} worker"
        )

    folder = write_skill(home / "skills", "live", tools=returning(""))
    async with running(workspace, home=home) as driver:
        await driver.turn(calls(call("use_skill", name="live")), "done")
        for number in range(-20, reloads + 1):
            write_tools(folder, returning(str(number)))
            # Not a turn, since a conversation is meant to grow.
            assert await driver.slash("/skills try live answer") == str(number)
            driver.seen.clear()
            if number in (0, reloads):
                await asyncio.sleep(0.5)
                print(f"after {number} reloads: {held()}")


async def main(root, options):
    os.environ.update(HOME=str(root), TRANSOM_SESSIONS__MODEL_TITLES="false")
    workspace = root / "project"
    workspace.mkdir()
    homes = {count: new_home(root, count) for count in (0, options.skills)}
    starts = {count: [] for count in homes}
    for _ in range(options.rounds + 1):
        for count, home in homes.items():
            starts[count].append(await start_up(workspace, home))
    command_line(workspace, homes, options.rounds)
    for count, home in homes.items():
        opened, answered, stalls, sizes = zip(*starts[count][1:], strict=True)
        print(f"{count:,} skills besides the bundled ones; system prompt {sizes[0]:,} bytes")
        print("  session open:", ms(opened))
        print("  first answer:", ms(answered))
        print("  first answer before they are indexed:", ms([starts[count][0][1]]))
        print("  longest stall of the event loop:", ms(stalls))
        await steps_and_saves(workspace, home, options.rounds)
    peer = [sys.executable, "-P", "-c", "from pydantic import BaseModel, create_model"]
    bare = [await timed(asyncio.to_thread(subprocess.check_call, peer)) for _ in range(9)]
    print("peer, a bare Python that imports pydantic:", ms(bare))
    await tool_starts(workspace, root, options.rounds)
    await leaks(workspace, root / "home-leaks", options.reloads)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--skills", type=int, default=10_000)
    parser.add_argument("--reloads", type=int, default=500)
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(main(Path(scratch).resolve(), parser.parse_args()))
