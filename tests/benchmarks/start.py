"""How long a start takes, beside the least that Python and the libraries allow.

Each row is a new process, timed until its request reaches a server on loopback, or until the
full screen is drawn. The rows take turns.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
from support.terminal import Terminal
from transom.agent.testing import ScriptedServer

REQUEST = """
import gc, os
gc.disable()
import openai
client = openai.OpenAI(base_url=os.environ["TRANSOM_BASE_URL"], api_key="none")
list(client.chat.completions.create(model="m", messages=[], stream=True))
"""
HOOK = "from transom.app.compat import lazy_dataclasses as late, lazy_sdk_types as hook\n"
LEAST = """
import asyncio, os
import httpx2, openai, pydantic_settings, yaml
client = openai.AsyncOpenAI(base_url=os.environ["TRANSOM_BASE_URL"], api_key="none")
asyncio.run(client.post("/chat/completions", cast_to=httpx2.Response, body={"messages": []}))
"""
QUICK = f"import gc; gc.disable()\n{HOOK}late.install(); hook.install()\n"
TRANSOM = "from transom.app.cli import main\nmain(['-p', 'hi'])"
SCRIPTS = {
    "A bare script with `openai`": REQUEST,
    "`transom -p`": TRANSOM,
    "`transom -p` without the import hook": f"{HOOK}hook.install = lambda: None\n{TRANSOM}",
    "`transom -p` without late dataclasses": f"{HOOK}late.install = lambda: None\n{TRANSOM}",
    "Only the libraries of `transom -p`, with both": QUICK + LEAST,
    "Only those and Textual": f"{QUICK}import textual.app\n{LEAST}",
}


def until_request(script, folder):
    with ScriptedServer("hello") as server:
        env = {**os.environ, "TRANSOM_BASE_URL": server.url, "TRANSOM_MODEL": "m"}
        quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        began = time.monotonic()
        with subprocess.Popen([sys.executable, "-c", script], cwd=folder, env=env, **quiet) as run:
            while not server.requests:
                assert run.poll() is None, script
                time.sleep(0.002)
            return time.monotonic() - began


def until_drawn(words, folder):
    began = time.monotonic()
    with ScriptedServer() as server, Terminal(folder, server=server) as terminal:
        while words not in terminal.raw:
            terminal.read(emulate=False)
        return time.monotonic() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=11)
    runs = parser.parse_args().runs
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryDirectory() as folder:
        os.environ.update(HOME=home, TRANSOM_HOME=f"{home}/.transom")
        os.environ["TRANSOM_SESSIONS__MODEL_TITLES"] = "false"
        rows = {name: (until_request, script) for name, script in SCRIPTS.items()}
        rows["The app takes keys"] = until_drawn, b"starting"
        rows["The app's panes are drawn"] = until_drawn, b"Conversation"
        times = {name: [] for name in rows}
        for _ in range(runs + 1):
            for name, (measure, given) in rows.items():
                times[name].append(measure(given, folder))
    medians = {name: statistics.median(each[1:]) for name, each in times.items()}
    bare = next(iter(medians.values()))
    for name, median in medians.items():
        print(f"| {name} | {median * 1000:,.0f} ms | {median / bare:.2f}× |")


if __name__ == "__main__":
    main()
