"""The app on a real pseudo-terminal."""

import re
import signal
import subprocess
import sys
import threading
from pathlib import Path

import psutil

from support.kernel import call, calls
from support.terminal import Terminal
from transom.agent.testing import Reply, ScriptedServer

QUIT, ESCAPE = "\x11", "\x1b"


def test_the_main_job_from_asking_to_continuing(home, workspace):
    (workspace / "a.txt").write_text("one\n")
    first = call("edit_file", path="a.txt", edits=[{"old": "one", "new": "two"}])
    second = call("edit_file", path="a.txt", edits=[{"old": "two", "new": "three"}])
    release = threading.Event()
    steps = [
        Reply("An-answer\x1b]0;title\x07", thinking="A-thought", calls=[first], hold=release),
        calls(second),
        calls(call("use_skill", name="fresh")),
        "All-done",
        Reply("Never-ending", hold=threading.Event()),
    ]
    with ScriptedServer(*steps) as server:
        with Terminal(workspace, server=server) as terminal:
            terminal.wait("without a sandbox")
            terminal.send("change it\r")
            terminal.wait(lambda: "An-answer" in terminal.pane(left=True))
            terminal.wait(lambda: "A-thought" in terminal.pane(left=False))
            assert "A-thought" not in terminal.pane(left=True)
            release.set()
            terminal.review("+ two")
            assert (workspace / "a.txt").read_text() == "one\n"
            terminal.send("y")
            terminal.review("+ three")
            (home / "skills/fresh").mkdir(parents=True)
            skill = "---\nname: fresh\ndescription: Just saved.\n---\nThe-body"
            (home / "skills/fresh/SKILL.md").write_text(skill)
            terminal.send("n")
            terminal.wait("All-done")
            terminal.send("again\r")
            terminal.wait("Never-ending")
            terminal.send(ESCAPE)
            terminal.wait("Interrupted")
            terminal.send(QUIT)
            assert terminal.exit_status() == 0
        assert (workspace / "a.txt").read_text() == "two\n"
        assert "The-body" in str(server.requests[3])
        assert b"\x1b]0;title" not in terminal.raw
        assert re.search(rb"transom --resume [\w-]+", terminal.raw)
        with Terminal(workspace, "-c", server=server) as terminal:
            terminal.wait("All-done")
            terminal.wait("change it")
            terminal.send("\x03")
            terminal.wait("again to quit")
            terminal.send("\x03")
            assert terminal.exit_status() == 0


def test_the_demo_ends_with_the_samples_test_passing(workspace, tmp_path):
    with Terminal(workspace, "--demo", size=(160, 45), TMPDIR=str(tmp_path)) as terminal:
        terminal.review("hunk 1/2")
        (copy,) = tmp_path.glob("transom-demo-*/shop")
        tests = [sys.executable, "-B", "-m", "unittest"]
        assert subprocess.run(tests, cwd=copy, capture_output=True).returncode == 1
        assert "scripted" in terminal.text
        terminal.send("y")
        terminal.review("-m unittest")
        terminal.send("y")
        terminal.wait("end of the script")
        terminal.send("/exit\r")
        assert terminal.exit_status() == 0
    assert subprocess.run(tests, cwd=copy, capture_output=True).returncode == 0
    assert list(workspace.iterdir()) == []


def test_a_mistake_in_the_settings_exits_2(home, workspace):
    (home / "config.yaml").write_text("modle: x")
    with Terminal(workspace) as terminal:
        assert terminal.exit_status() == 2
    assert b"The nearest is `model`" in terminal.raw
    assert b"Traceback" not in terminal.raw


def test_the_shell_and_the_editor_get_the_terminal_without_the_key(workspace, tmp_path):
    editor = tmp_path / "editor"
    editor.write_text('#!/bin/sh\necho " edited${TRANSOM_API_KEY}" >> "$1"\n')
    editor.chmod(0o755)
    env = {"SHELL": "/bin/sh", "EDITOR": str(editor), "TRANSOM_API_KEY": "sk-test-0123456789"}
    with ScriptedServer("A-reply") as server, Terminal(workspace, server=server, **env) as terminal:
        terminal.wait("without a sandbox")
        terminal.send("/shell\r")
        terminal.wait("This is your shell")
        before = terminal.raw.count(b"Conversation")
        terminal.send("env > env.txt; exit\r")
        terminal.wait(lambda: terminal.raw.count(b"Conversation") > before)
        terminal.send("draft\x18")
        terminal.wait("draft edited")
        terminal.send("\r")
        terminal.wait("A-reply")
    assert "sk-test" not in (workspace / "env.txt").read_text()
    assert server.requests[0]["messages"][-1]["content"] == "draft edited"


def test_a_closed_terminal_ends_the_jobs_and_no_color_means_no_colour(workspace):
    with ScriptedServer() as server, Terminal(workspace, server=server, NO_COLOR="1") as terminal:
        terminal.wait("without a sandbox")
        terminal.send("!sleep 300 & echo $! > pid\r")
        terminal.wait("job 1")
        job = psutil.Process(int(Path(workspace / "pid").read_text()))
        terminal.process.send_signal(signal.SIGHUP)
        assert terminal.exit_status() == 0
        assert not job.is_running() or job.status() == psutil.STATUS_ZOMBIE
    assert not re.search(rb"\x1b\[(?:\d+;)*(?:[34][0-8]|9[0-7])(?:;\d+)*m", terminal.raw)


def test_the_app_draws_when_stderr_is_redirected(workspace):
    with (
        ScriptedServer() as server,
        Terminal(workspace, server=server, stderr=subprocess.DEVNULL) as terminal,
    ):
        terminal.wait("test-model")
        terminal.send(QUIT)
        assert terminal.exit_status() == 0


def test_the_kernels_tasks_do_not_start_eagerly(home, workspace):
    """Textual's would on Python 3.12 and later, and this failure would be told twice."""
    home.mkdir(parents=True, exist_ok=True)
    (home / "mcp.json").write_text('{"mcpServers": {"gone": {"command": "no-such-program"}}}')
    with ScriptedServer("An-answer") as server, Terminal(workspace, server=server) as terminal:
        terminal.wait("gone did not start")
        terminal.send("go\r")
        terminal.wait("An-answer")
        assert terminal.text.count("gone did not start") == 1


def test_a_terminal_that_closes_while_the_app_quits_leaves_no_process(workspace):
    with ScriptedServer() as server, Terminal(workspace, server=server) as terminal:
        terminal.wait("test-model")
        terminal.send("!trap '' TERM; sleep 300 &\r")  # slow to end, so quitting takes a while
        terminal.wait("job 1")
        terminal.send(QUIT)
        terminal.wait(lambda: b"\x1b[?1049l" in terminal.raw)
        for number in (signal.SIGHUP, signal.SIGCONT):  # what a hang-up sends
            terminal.process.send_signal(number)
        assert terminal.exit_status() == 0
        assert terminal.raw.count(b"\x1b[?1049h") == 1


def test_a_byte_that_is_not_utf8_costs_one_character_of_the_draft(workspace):
    with ScriptedServer("An-answer") as server, Terminal(workspace, server=server) as terminal:
        terminal.wait("test-model")
        terminal.send("caf\udce9 \udce4\udcb8")  # Latin-1's é, then two of the three bytes of 中
        terminal.wait("caf\ufffd")
        terminal.send("\udcad\r")
        terminal.wait("An-answer")
    assert server.requests[0]["messages"][-1]["content"] == "caf\ufffd 中"
