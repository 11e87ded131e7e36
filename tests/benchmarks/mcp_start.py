"""A headless turn with MCP servers, as a ratio to the same turn without any."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from transom.agent.testing import ScriptedServer

ROUNDS = 5
PACKAGES = Path(__file__).parents[1] / "mcp_servers/node_modules/@modelcontextprotocol"
CASES = {
    "no server": None,
    "a missing command": {"command": "no-such-program"},
    "server-everything": {
        "command": "node",
        "args": [str(PACKAGES / "server-everything/dist/index.js")],
    },
    "a hanging server": {"command": "sleep", "args": ["100"]},
}


def turn(entry, count):
    """The seconds that it took, and the bytes of its request."""
    with tempfile.TemporaryDirectory() as home, ScriptedServer("ok") as model:
        if entry:
            servers = {f"s{number}": entry for number in range(count)}
            Path(home, "mcp.json").write_text(json.dumps({"mcpServers": servers}))
        Path(home, "project").mkdir()
        env = {"PATH": os.environ["PATH"], "HOME": home, "TRANSOM_HOME": home}
        flags = ["-C", f"{home}/project", "--base-url", model.url, "-m", "m", "-p", "go"]
        command = [sys.executable, "-m", "transom.app", *flags]
        start = time.perf_counter()
        subprocess.run(command, env=env, input=b"", capture_output=True, check=True)
        return time.perf_counter() - start, len(json.dumps(model.requests[0]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--servers", type=int, default=1)
    count = parser.parse_args().servers
    rounds = [[turn(entry, count) for entry in CASES.values()] for _ in range(ROUNDS)]
    for place, name in enumerate(CASES):
        ratio = statistics.median(each[place][0] / each[0][0] for each in rounds)
        seconds = statistics.median(each[place][0] for each in rounds)
        print(f"{name:<20} {ratio:.2f}×  {seconds:.2f} s  {rounds[0][place][1]:,} bytes")


if __name__ == "__main__":
    main()
