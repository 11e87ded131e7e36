"""A 5,000-message session beside a 50-message one, in the real app on a pseudo-terminal.

Run it: python tests/benchmarks/long_session.py [--rounds 7] [--messages 5000]
"""

import argparse
import asyncio
import os
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.kernel import call, running
from support.terminal import Terminal, transom
from transom.agent.store.sessions import last_session
from transom.agent.testing import Reply, ScriptedServer

ANSWER = "## Step {0}\n\nSome **bold** prose, with `code`.\n\n```python\nx = {0}\n```\n\nEND{0}."


async def store(workspace, messages):
    """Each turn is four messages: a prompt, a call, its result and an answer."""
    (workspace / "a.py").write_text("value = 1\n" * 40)
    async with running(workspace, attended=False) as agent:
        for turn in range(messages // 4):
            reading = Reply(thinking="I should look. " * 9, calls=[call("list_dir")])
            await agent.turn(reading, ANSWER.format(turn), prompt=f"Do step {turn}")
            agent.model.requests.clear()
            agent.seen.clear()
    return f"END{turn}.".encode()


def until_drawn(terminal, act):
    """Milliseconds from an action to the last byte that it causes."""
    began = last = time.perf_counter()
    act()
    while time.perf_counter() - last < (0.25 if last > began else 5):
        if terminal.read(emulate=False):
            last = time.perf_counter()
    return 1000 * (last - began)


def until_resumed(terminal, marker, began):
    while marker not in terminal.raw:
        assert time.perf_counter() - began < 30, "the last answer was never drawn"
        terminal.read(emulate=False)
    return 1000 * (time.perf_counter() - began)


def measure(workspace, marker, server, samples):
    snapshot = last_session(Path(os.environ["TRANSOM_HOME"]), workspace).folder / "snapshot"
    snapshot.unlink(missing_ok=True)
    began = time.perf_counter()
    with Terminal(workspace, "-c", server=server, size=(160, 48)) as terminal:
        samples["resume without a snapshot"].append(until_resumed(terminal, marker, began))
    with ScriptedServer(*[marker.decode()] * 9) as model:  # some may go to a compaction
        began = time.perf_counter()
        done = transom(workspace, "-c", "-p", "Again", server=model)
        samples["a turn with -c -p"].append(1000 * (time.perf_counter() - began))
    assert marker.decode() in done.stdout, done
    began = time.perf_counter()
    with Terminal(workspace, "-c", server=server, size=(160, 48)) as terminal:
        samples["resume"].append(until_resumed(terminal, marker, began))
        while time.perf_counter() - began < 4:  # background imports finish
            terminal.read(emulate=False)
        for key in "abc":
            samples["typing"].append(until_drawn(terminal, lambda key=key: terminal.send(key)))
            samples["scrolling"].append(until_drawn(terminal, lambda: terminal.send("\x1b[5~")))
        for width in (130, 160):
            samples["resize"].append(until_drawn(terminal, lambda w=width: terminal.resize(w, 48)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--messages", type=int, default=5_000)
    options = parser.parse_args()
    rounds, sizes = options.rounds, (50, options.messages)
    samples = {size: defaultdict(list) for size in sizes}
    with tempfile.TemporaryDirectory() as scratch, ScriptedServer() as server:
        os.environ.update(HOME=scratch, TRANSOM_HOME=f"{scratch}/home")
        folders = {size: Path(tempfile.mkdtemp(dir=scratch)) for size in sizes}
        markers = {size: asyncio.run(store(folders[size], size)) for size in sizes}
        for _ in range(rounds):
            for size in sizes:
                measure(folders[size], markers[size], server, samples[size])
    print(
        f"| Median, ms | 50 messages | {sizes[1]:,} messages | Ratio |\n| --- | --: | --: | --: |"
    )
    for name in samples[sizes[0]]:
        small, large = (statistics.median(samples[size][name]) for size in sizes)
        print(f"| {name} | {small:,.0f} | {large:,.0f} | {large / small:.2f} |")


if __name__ == "__main__":
    main()
