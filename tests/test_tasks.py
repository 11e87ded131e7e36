"""The benchmark of ten tasks: its checks tell right from wrong, and its runner counts."""

import json
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from support.kernel import call, calls
from transom.agent.protocol.messages import Usage
from transom.agent.testing import Reply, ScriptedServer

FOLDER = Path(__file__).parent / "benchmarks" / "tasks"
TASK = runpy.run_path(str(FOLDER / "task.py"))
TASKS = TASK["load_tasks"]()


@pytest.mark.parametrize("name", TASKS)
def test_a_check_fails_before_the_solution_and_passes_after(name, tmp_path):
    task, folder = TASKS[name], tmp_path / "project"
    task.lay_out(folder)
    assert task.failure(folder)
    assert TASK["execute"](task.solution, folder) == ""
    assert task.failure(folder) == ""


def test_a_run_is_measured_recorded_and_replayed_with_other_settings(tmp_path, monkeypatch):
    def run(*words):
        command = [sys.executable, FOLDER / "run.py", "--json", "--set", "sandbox.mode=off", *words]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.stdout, done.stderr
        [row] = json.loads(done.stdout)
        assert done.returncode == (not row["success"])
        return row

    monkeypatch.setenv("TRANSOM_API_KEY", "key-of-this-test")
    revert = call("run_shell", command="git revert --no-edit ':/Use the figures'")
    with ScriptedServer(calls(revert), Reply("Reverted.", usage=Usage(900, 5, 800))) as server:
        live = run("regression", "--base-url", server.url, "--model", "m", "--record", tmp_path)
    assert server.headers[-1]["authorization"] == "Bearer key-of-this-test"
    assert (live["success"], live["steps"], live["calls"], live["prefix_reuse"]) == (True, 2, 1, 1)
    assert live["cached"] == live["first_request_bytes"] // 4 < live["uncached"]
    assert live["server_usage"]["cached_tokens"] == 800

    replayed = run("--replay", tmp_path, "--set", "permission=read-only")
    assert (replayed["success"], replayed["steps"], replayed["calls"]) == (False, 2, 1)
    assert "15840" in replayed["failure"]
