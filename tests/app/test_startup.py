import json
import os
import subprocess
import sys
import termios

from support.terminal import TRANSOM, Terminal, environment, transom
from transom.agent.testing import ScriptedServer

FIRST_PAINT = """
import asyncio, json, sys
from transom.app.cli import options
from transom.app.tui import app as tui
from transom.app.tui.client import SessionClient

class App(tui.TransomApp):
    def run_worker(self, work, **options):
        work.close()
        self.exit(sorted(sys.modules))

print(json.dumps(App(SessionClient(options.parse([]))).run(headless=True)))
"""
HEAVY = {
    *("openai", "anthropic", "httpx2", "pydantic", "pydantic_settings", "watchfiles", "sqlite3"),
    *(
        "tree_sitter",
        "markdown_it",
        "psutil",
        "rapidfuzz",
        "regex",
        "wcmatch",
        "PIL",
        "keyring",
        "ruamel",
        "chardet",
        "chardetng_py",
    ),
}


def loaded(script):
    done = subprocess.run([sys.executable, "-P", "-c", script], capture_output=True, check=True)
    return set(json.loads(done.stdout))


def test_heavy_imports_wait_until_after_the_first_paint():
    modules = loaded(FIRST_PAINT)
    assert "transom.widgets.conversation" in modules
    assert modules & HEAVY == set()


def test_the_kernel_loads_without_a_screen_or_an_sdk():
    modules = loaded(
        "import json, sys; from transom.agent import create_agent;print(json.dumps([*sys.modules]))"
    )
    assert "transom.agent.session.turn" in modules
    assert modules & {"textual", "rich", "openai", "anthropic", "tree_sitter", "PIL"} == set()


def test_the_snapshots_process_loads_no_event_loop():
    modules = loaded(
        "import json, sys, transom.agent.checkpoints.detect.detector;"
        "print(json.dumps([*sys.modules]))"
    )
    assert "sqlite3" in modules
    assert modules & {"asyncio", "pydantic"} == set()


def test_a_headless_run_builds_few_of_the_sdks_types(workspace):
    script = (
        "import sys; from transom.app.cli import main; main(['-p', 'hi']);"
        "print(sum(name.startswith('openai.types.') for name in sys.modules));"
        "print('textual' in sys.modules)"
    )
    with ScriptedServer("hello") as server:
        done = transom(workspace, server=server, program=(sys.executable, "-P", "-c", script))
    answer, count, has_screen = done.stdout.split()
    assert (answer, has_screen) == ("hello", "False")
    assert int(count) < 200


HELD = """
import os, sys, time
from transom.app import cli
def hold(load=cli._import_textual):
    while not os.path.exists("go"):
        time.sleep(0.01)
    load() if open("go").read() else 1 / 0
cli._import_textual = hold
cli.program()
"""


def held_before_textual(workspace, monkeypatch, server):
    monkeypatch.setattr("support.terminal.TRANSOM", (sys.executable, "-P", "-c", HELD))
    terminal = Terminal(workspace, server=server)
    terminal.wait("starting")
    return terminal


def is_cooked(terminal):
    return bool(termios.tcgetattr(terminal._master)[3] & termios.ICANON)


def test_what_is_typed_while_it_loads_is_shown_and_then_sent(workspace, monkeypatch):
    with (
        ScriptedServer("Got it.") as server,
        held_before_textual(workspace, monkeypatch, server) as terminal,
    ):
        terminal.send("héx\x7fllo \x1b[200~a\rb\x1b[201~")
        terminal.wait("> héllo a⏎b")
        terminal.send("\rnext")
        (workspace / "go~").write_text("on")
        (workspace / "go~").rename(workspace / "go")
        terminal.wait(lambda: "Got it." in terminal.text and "> next" in terminal.text)
        terminal.send("\x11")
        assert terminal.exit_status() == 0 and is_cooked(terminal)
    assert server.requests[0]["messages"][-1]["content"] == "héllo a\nb"
    assert terminal.raw.count(b"\x1b[?1049h") == terminal.raw.count(b"\x1b[?1049l") == 1


def test_a_start_that_fails_gives_the_terminal_back(workspace, monkeypatch):
    with held_before_textual(workspace, monkeypatch, None) as terminal:
        (workspace / "go").touch()
        assert terminal.exit_status() == 1 and is_cooked(terminal)
    assert b"ZeroDivisionError" in terminal.raw.partition(b"\x1b[?1049l")[2]


def typed_early(workspace, terminal, keys, shown):
    terminal.send(keys)
    terminal.wait(shown)
    (workspace / "go~").write_text("on")
    (workspace / "go~").rename(workspace / "go")


def test_a_prompt_entered_early_without_a_model_comes_back(workspace, monkeypatch):
    with held_before_textual(workspace, monkeypatch, None) as terminal:
        typed_early(workspace, terminal, "hello\r", "hello⏎")
        terminal.wait(lambda: "/setup chooses" in terminal.text and "> hello" in terminal.text)
        assert "still running" not in terminal.text


def test_output_that_cannot_be_written_is_a_failure(workspace):
    env = environment(PYTHONUNBUFFERED="")
    with open(os.devnull) as unwritable:
        done = subprocess.run([*TRANSOM, "sessions"], cwd=workspace, env=env, stdout=unwritable)
    assert done.returncode == 1


def test_an_early_draft_that_was_cleared_is_not_sent(workspace, monkeypatch):
    with (
        ScriptedServer("Got it.") as server,
        held_before_textual(workspace, monkeypatch, server) as terminal,
    ):
        typed_early(workspace, terminal, "wrong\x03the bad\x17right\r", "> the right⏎")
        terminal.wait("Got it.")
    assert server.requests[0]["messages"][-1]["content"] == "the right"
