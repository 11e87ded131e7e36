"""Sessions side by side: key echo, memory, switching, and opening a worktree against bare git."""

import argparse
import json
import multiprocessing
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import psutil

sys.path.insert(0, str(Path(__file__).parent.parent))

from diff import settle

from support.sandbox import repository
from support.terminal import Terminal
from transom.agent import load_settings
from transom.agent.features.worktrees.service import open_worktree

SESSIONS, KEYS, ROUNDS = 8, 300, 15
LETTERS = "αβγδεζηθικλμνξπρστυφ"


def serve(port, rate):
    """Streams without end after "go", and else answers in a word."""

    class Handler(BaseHTTPRequestHandler):
        disable_nagle_algorithm = True

        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(200)
            self.send_header("Content-Type", "text/event-stream")
            self.end_headers()
            with suppress(ConnectionError):
                sent, began = 0, time.monotonic()
                while str(body["messages"][-1]["content"]).endswith("go"):
                    self.chunk({"content": f"word{sent} " + "\n\n" * (sent % 60 == 59)})
                    sent += 1
                    time.sleep(max(0, began + sent / rate - time.monotonic()))
                self.chunk({"content": "Ready."}, "stop")
                self.wfile.write(b"data: [DONE]\n\n")

        def chunk(self, delta, ending=None):
            choice = {"index": 0, "delta": delta, "finish_reason": ending}
            self.wfile.write(f"data: {json.dumps({'choices': [choice]})}\n\n".encode())

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    port.put(server.server_port)
    server.serve_forever()


def drain(terminal, seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        terminal.raw = b""
        terminal.read(emulate=False)


def until_drawn(terminal, act, text):
    terminal.raw, began = b"", time.monotonic()
    act()
    while text.encode() not in terminal.raw:
        assert time.monotonic() < began + 30, f"never saw {text}"
        terminal.read(emulate=False)
    return 1000 * (time.monotonic() - began)


def echo(terminal):
    """The 95th percentile, in milliseconds."""
    took, chance = [], random.Random(1)
    for n in range(KEYS):
        letter = LETTERS[n % len(LETTERS)]
        took.append(until_drawn(terminal, lambda key=letter: terminal.send(key), letter))
        terminal.send("\x15" * (letter == LETTERS[-1]))
        drain(terminal, chance.uniform(0.02, 0.06))
    return statistics.quantiles(took, n=20)[-1]


def megabytes(terminal):
    app = psutil.Process(terminal.process.pid)
    return sum(p.memory_full_info().uss for p in (app, *app.children(recursive=True))) / 1e6


def in_the_app(folder, server):
    repository(folder, {"a.txt": "a\n"})
    with Terminal(folder, server=server, size=(160, 48)) as terminal:
        terminal.wait("test-model")
        terminal.send("hello\r")
        terminal.wait("Ready.")
        settle(terminal, 3)
        alone = megabytes(terminal)
        terminal.send("go\r")
        one = echo(terminal)
        terminal.send("\x1b")
        drain(terminal, 1)
        grown = megabytes(terminal) - alone
        for number in range(2, SESSIONS + 1):
            terminal.send(f"/worktree tree{number} hello\r")
            terminal.wait(f"✓ {number} tree{number}")
        for _ in range(SESSIONS):
            terminal.send("\x0e")
            settle(terminal, 0.5)
        added = (megabytes(terminal) - alone - grown) / (SESSIONS - 1)
        print(f"Each idle session adds {added:.1f} MB, with its child processes.")
        children = psutil.Process(terminal.process.pid).children()
        sandbox = sum(p.memory_full_info().uss for p in children if "launcher" in str(p.cmdline()))
        print(f"Once it has run a command, its sandbox adds {sandbox / 1e6:.1f} MB.")

        switches, resizes = [], []
        for n in range(ROUNDS):
            switches.append(until_drawn(terminal, lambda: terminal.send("\x0e"), "test-model"))
            drain(terminal, 0.4)
            size = 160 - (n + 1) % 2, 48
            resizes.append(until_drawn(terminal, lambda s=size: terminal.resize(*s), "test-model"))
            drain(terminal, 0.4)
            for _ in range(SESSIONS):  # so that the next switch is no resize as well
                terminal.send("\x0e")
                drain(terminal, 0.1)
        compare("Switching", "a resize", *map(statistics.median, (switches, resizes)))

        for _ in range(SESSIONS):
            terminal.send("go\r")
            drain(terminal, 0.5)
            terminal.send("\x0e")
            drain(terminal, 0.3)
        app = psutil.Process(terminal.process.pid)
        assert sum(each.status == "ESTABLISHED" for each in app.net_connections()) == SESSIONS
        compare(f"Key echo p95 with {SESSIONS} streams", "one", echo(terminal), one)


def opening(folder, files):
    repository(folder, {f"d{n // 50}/m{n}.py": f"value = {n}\n" * 200 for n in range(files)})
    settings, ours, bare = load_settings(workspace=folder), [], []
    for n in range(ROUNDS):
        began = time.monotonic()
        open_worktree(settings, f"ours{n}")
        ours.append(1000 * (time.monotonic() - began))
        began = time.monotonic()
        add = "git", "worktree", "add", "-q", "-b", f"bare{n}", f"{folder}-bare{n}"
        subprocess.run(add, cwd=folder, check=True)
        bare.append(1000 * (time.monotonic() - began))
    compare(f"Opening {files:,} files", "git worktree add", *map(statistics.median, (ours, bare)))


def compare(what, peer, ours, theirs):
    print(f"{what}: {ours:.1f} ms, against {theirs:.1f} for {peer}: {ours / theirs:.2f}×")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rate", type=int, default=100, help="tokens a second in each stream")
    parser.add_argument("--files", type=int, nargs="*", default=[100, 3_000])
    options, port = parser.parse_args(), multiprocessing.Queue()
    multiprocessing.Process(target=serve, args=(port, options.rate), daemon=True).start()
    with tempfile.TemporaryDirectory() as scratch:
        for name in ("home", "app", *map(str, options.files)):
            Path(scratch, name).mkdir()
        os.environ.update(HOME=f"{scratch}/home", TRANSOM_SESSIONS__MODEL_TITLES="false")
        os.environ.pop("TRANSOM_HOME", None)
        in_the_app(Path(scratch, "app"), SimpleNamespace(url=f"http://127.0.0.1:{port.get()}/v1"))
        for count in options.files:
            opening(Path(scratch, str(count)), count)
