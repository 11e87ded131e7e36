"""Sessions streaming at once through one `transom serve`, beside fewer; and its API fuzzed.

Run it: python tests/benchmarks/serve.py [--sessions 50]
Each session gets a reply of its own, of 4 KB, in 6-character deltas as fast as they can be sent.
With --schemathesis (which needs uv) it runs that against the OpenAPI document instead.
"""

import argparse
import asyncio
import os
import sys
import tempfile
import time
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).parent.parent))

from support.serving import TOKEN, serving
from transom.agent.testing import ScriptedServer


def reply_to(name):
    return " ".join(f"{name}-{n}" for n in range(1_000))[:4_000]


async def converse(client, session, name):
    mark = await client.say(session, name)
    events = await client.events(session, after=mark)
    assert [each["id"] for each in events] == [*range(mark + 1, mark + 1 + len(events))]
    assert "".join(e["text"] for e in events if e["type"] == "text_delta") == reply_to(name)


async def measure(client, count):
    server = psutil.Process(client.process.pid)

    async def at_once(what, work):
        began, cpu = time.monotonic(), sum(server.cpu_times()[:2])
        results = await asyncio.gather(*work)
        took, cpu = time.monotonic() - began, sum(server.cpu_times()[:2]) - cpu
        each, memory = 1000 * cpu / len(results), server.memory_info().rss / 1e6
        spent = f"{took:.2f} s, {each:.1f} ms of the server's CPU each, {memory:.0f} MB"
        print(f"{len(results):>4} {what}: {spent}")
        return results

    await converse(client, await client.session(), "warm")
    for many in sorted({1, max(1, count // 10), count}):
        sessions = await at_once("opened", [client.session() for _ in range(many)])
        await at_once("answered", [converse(client, s, f"s{n}") for n, s in enumerate(sessions)])
    print("Every event arrived, in order, in its own session.")
    return 0


async def fuzz(client, folder):
    # A stream that is open never ends, so that route gets only ids that lead nowhere.
    common = ("uvx", "schemathesis>=4,<5", "run", f"{client.base_url}/openapi.json", "--seed=1")
    common += ("-H", f"Authorization: Bearer {TOKEN}", "--checks", "not_a_server_error")
    failed = 0
    for selection in (
        ("--exclude-path-regex", "/events$"),
        ("--include-path-regex", "/events$", "--phases", "coverage,fuzzing"),
    ):
        process = await asyncio.create_subprocess_exec(*common, *selection, cwd=folder)
        failed |= await process.wait()
    return failed


async def main(options):
    def answer(request):
        return "ok" if options.schemathesis else reply_to(request["messages"][-1]["content"])

    with tempfile.TemporaryDirectory() as scratch, ScriptedServer(*[answer] * 50_000) as model:
        os.environ.update(TRANSOM_HOME=f"{scratch}/home", TRANSOM_SESSIONS__MODEL_TITLES="false")
        (workspace := Path(scratch, "project")).mkdir()
        limits = {
            "TRANSOM_SERVE__REQUESTS_PER_MINUTE": "1000000",
            "TRANSOM_SERVE__MAX_SESSIONS": "2000",
        }
        async with serving(workspace, model, HOME=scratch, **limits) as client:
            if options.schemathesis:
                return await fuzz(client, Path(scratch))
            return await measure(client, options.sessions)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--sessions", type=int, default=50)
    parser.add_argument("--schemathesis", action="store_true")
    sys.exit(asyncio.run(main(parser.parse_args())))
