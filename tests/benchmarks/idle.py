"""Idle CPU of the app with peers and the schedule, beside the app without them.

Run it, on Linux: python tests/benchmarks/idle.py [--seconds 60]
Both run side by side, each with a job that is not due. The figures are the kernel's, from /proc.
"""

import argparse
import os
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from support import terminal
from transom.agent.testing import ScriptedServer

APP = """
import sys
from transom.agent.features import built_in
built_in.BUILT_IN = [each for each in built_in.BUILT_IN if each.name not in {}]
from transom.app.cli import main
sys.exit(main(sys.argv[1:]))
"""
LEFT_OUT = {"without": ["peers", "schedule"], "with": []}
SETTLE_SECONDS = 15


def cpu_seconds(app):
    threads = Path(f"/proc/{app.process.pid}/task").glob("*/schedstat")
    return sum(int(path.read_text().split()[0]) for path in threads) / 1e9


def drain(apps, seconds):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        for app in apps.values():
            app.read()


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--seconds", type=float, default=60)
    seconds = parser.parse_args().seconds
    with ExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        server, apps = stack.enter_context(ScriptedServer()), {}
        for label, left_out in LEFT_OUT.items():
            (workspace := root / label / "project").mkdir(parents=True)
            home = {"HOME": str(root / label), "TRANSOM_HOME": str(root / label / ".transom")}
            os.environ.update(home, TRANSOM_NO_PROBE="1")
            added = terminal.transom(workspace, "-p", "/schedule every 9h UTC check", server=server)
            assert added.returncode == 0, added.stderr
            terminal.TRANSOM = (sys.executable, "-P", "-c", APP.format(left_out))
            apps[label] = stack.enter_context(terminal.Terminal(workspace, server=server))
            apps[label].wait("test-model")
        drain(apps, SETTLE_SECONDS)
        before = {label: cpu_seconds(app) for label, app in apps.items()}
        drain(apps, seconds)
        used = {label: cpu_seconds(app) - before[label] for label, app in apps.items()}
    for label, spent in used.items():
        print(f"{label:<8} {spent / seconds:.3%} of a core")


if __name__ == "__main__":
    main()
