"""What hooks and language servers add to a turn of edits, against the same turn without them.

Run it: python tests/benchmarks/edit_feedback.py [--turns 9] [--files 3]
The model is scripted and answers at once. Each turn is one step that writes some files.
"""

import argparse
import asyncio
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

TESTS = Path(__file__).parents[1]
sys.path.insert(0, str(TESTS))

from support.kernel import call, calls, running  # noqa: E402
from transom.agent.features.lsp.catalog import WELL_KNOWN  # noqa: E402


def only(**servers):
    return {"lsp": {"servers": {spec.name: False for spec in WELL_KNOWN} | servers}}


HANGING = [sys.executable, str(TESTS / "agent/features/lsp/fake_server.py"), "hang"]
CASES = {
    "nothing": only(),
    "a formatter hook": only() | {"hooks": {"after_edit": 'ruff format "$TRANSOM_FILE"'}},
    "ruff server": only(ruff=True),
    "pyright": only(pyright=True),
    "a server that hangs": only(fake={"command": HANGING, "extensions": "py"}),
}


async def seconds_of_turns(root, settings, turns, files):
    os.environ |= {"HOME": str(root), "TRANSOM_HOME": str(root / "home")}
    (workspace := root / "project").mkdir()
    taken, sessions = [], {"model_titles": False}
    async with running(
        workspace, trust=True, permission="auto", sessions=sessions, **settings
    ) as agent:
        for turn in range(turns):
            content = f"print(x{turn})\n"
            step = [call("write_file", path=f"m{n}.py", content=content) for n in range(files)]
            began = time.perf_counter()
            await agent.turn(calls(*step), "done")
            taken.append(time.perf_counter() - began)
    return taken


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--turns", type=int, default=9)
    parser.add_argument("--files", type=int, default=3)
    sizes, baseline = vars(parser.parse_args()), None
    print(f"{'with':<22}{'first turn':>12}{'later, median':>16}{'ratio':>8}")
    for name, settings in CASES.items():
        with tempfile.TemporaryDirectory() as root:
            first, *later = asyncio.run(seconds_of_turns(Path(root).resolve(), settings, **sizes))
        median = statistics.median(later)
        baseline = baseline or median
        print(
            f"{name:<22}{first * 1000:>9.0f} ms{median * 1000:>13.0f} ms{median / baseline:>8.1f}"
        )


if __name__ == "__main__":
    main()
