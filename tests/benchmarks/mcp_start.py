"""A headless turn with MCP servers, as a ratio to the same turn without any.

Run it: python tests/benchmarks/mcp_start.py [--servers 10] [--model-seconds 2]
The model answers at once, or after those seconds, in which the servers and the SDK start.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from transom.agent.testing import Call, Reply, ScriptedServer

PACKAGES = Path(__file__).parents[1] / "mcp_servers/node_modules/@modelcontextprotocol"
EVERYTHING = {"command": "node", "args": [str(PACKAGES / "server-everything/dist/index.js")]}
CASES = {
    "no server": None,
    "a missing command": {"command": "no-such-program"},
    "server-everything, new": EVERYTHING,
    "server-everything, remembered": EVERYTHING,
    "a hanging server": {"command": "sleep", "args": ["100"]},
    "one that also ignores TERM": {"command": "sh", "args": ["-c", "trap '' TERM; sleep 100"]},
}


def turn(home, *steps, model_seconds=0):
    """The seconds to its first request and to its exit, and that request."""
    arrivals = []

    def answer(_body):
        arrivals.append(time.perf_counter())
        time.sleep(model_seconds)
        return "ok"

    with ScriptedServer(*steps, answer) as model:
        env = {"PATH": os.environ["PATH"], "HOME": home, "TRANSOM_HOME": home}
        flags = ["-C", f"{home}/project", "--base-url", model.url, "-m", "m", "-p", "go"]
        start = time.perf_counter()
        command = [sys.executable, "-m", "transom.app", *flags]
        subprocess.run(command, env=env, input=b"", capture_output=True, check=True)
        return arrivals[0] - start, time.perf_counter() - start, json.dumps(model.requests[0])


def measure(name, options):
    with tempfile.TemporaryDirectory() as home:
        Path(home, "project").mkdir()
        turn(home)  # so that every case has what a first run stores
        if entry := CASES[name]:
            servers = {f"s{number}": entry for number in range(options.servers)}
            Path(home, "mcp.json").write_text(json.dumps({"mcpServers": servers}))
        if is_remembered := name.endswith("remembered"):
            turn(home, Reply(calls=[Call("mcp_tool", {"name": each}) for each in servers]))
        first, whole, request = turn(home, model_seconds=options.model_seconds)
        assert ("mcp__s0__echo" in request) == is_remembered, name
        return first, whole, len(request)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--servers", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--model-seconds", type=float, default=0)
    options = parser.parse_args()
    rounds = [[measure(name, options) for name in CASES] for _ in range(options.rounds)]
    print(f"{'':<30} {'first request':<15} {'exit':<15} bytes")
    for place, name in enumerate(CASES):
        cells = []
        for figure in (0, 1):
            ratio = statistics.median(each[place][figure] / each[0][figure] for each in rounds)
            seconds = statistics.median(each[place][figure] for each in rounds)
            cells.append(f"{ratio:.2f}×  {seconds:.2f} s")
        print(f"{name:<30} {cells[0]:<15} {cells[1]:<15} {rounds[0][place][2]:,}")


if __name__ == "__main__":
    main()
