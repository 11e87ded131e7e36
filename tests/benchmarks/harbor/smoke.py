"""Runs the adapter under the real `harbor run`, with a scripted model and without Docker.

Run it: python tests/benchmarks/harbor/smoke.py PATH_OF_HARBOR
It needs bubblewrap, uv and a package index. One task is solved, and the other runs out of time.
"""

import json
import os
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

from transom.agent.protocol.messages import Usage
from transom.agent.testing import Call, Reply, ScriptedServer

KEY = "key-of-the-smoke-test"
PICTURE = "from PIL import Image; Image.new('RGB', (8, 8)).save('dot.png')"
SOLVE = f'echo hello > hello.txt; /installed-agent/venv/bin/python -c "{PICTURE}"; env'
JOB = {"command": "echo $$ > job.pid; exec sleep 600", "background": True}
VERIFIER = "kill -0 $(cat job.pid) && grep -c hello hello.txt > /logs/verifier/reward.txt\n"


def write_task(folder, instruction, seconds):
    for name in ("environment", "tests"):
        (folder / name).mkdir(parents=True)
    (folder / "environment/Dockerfile").write_text("FROM scratch\n")
    (folder / "instruction.md").write_text(instruction)
    (folder / "task.toml").write_text(f"[agent]\ntimeout_sec = {seconds}\n")
    (folder / "tests/test.sh").write_text(f"#!/bin/bash\n{VERIFIER}")


def answer(body):
    messages, usage = body["messages"], Usage(1000, 10, 400)
    if len(messages) == 1:
        calls = [Call("run_shell", {"command": SOLVE}), Call("read_file", {"path": "dot.png"})]
        return Reply(calls=[Call("run_shell", JOB), *calls], usage=usage)
    return Reply(
        "Done.", usage=usage, hold=threading.Event() if "stall" in str(messages[0]) else None
    )


def main(harbor, root):
    write_task(root / "tasks/solved", "/app/hello.txt must say 'hello', not $(whoami).", 120)
    write_task(root / "tasks/late", "Write hello.txt, then stall.", 20)
    env = {"PYTHONPATH": str(Path(__file__).parent), "ANTHROPIC_API_KEY": KEY}
    env |= {"HARBOR_TELEMETRY": "0", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
    with ScriptedServer(*[answer] * 4) as server:
        command = [harbor, "run", "--path", root / "tasks", "--jobs-dir", root / "jobs", "--yes"]
        command += ["--agent", "transom_agent:Transom", "--model", "anthropic/claude-sonnet-4-5"]
        command += ["--base-url", server.url, "--env", "bubblewrap_environment:Bubblewrap"]
        subprocess.run(command, env=os.environ | env, check=True)
    assert {each["x-api-key"] for each in server.headers} == {KEY}
    for name, error, replies in (("solved", None, 2), ("late", "AgentTimeoutError", 1)):
        [trial] = root.glob(f"jobs/*/{name}__*")
        result = json.loads((trial / "result.json").read_text())
        assert (result["exception_info"] or {}).get("exception_type") == error, result
        assert result["verifier_result"]["rewards"] == {"reward": 1}, result
        assert result["agent_result"]["n_cache_tokens"] == 400 * replies, result
        trajectory = trial / "agent/trajectory.json"
        assert '"type": "image"' in trajectory.read_text()
        assert ("was interrupted" in trajectory.read_text()) == bool(error)
        validator = [Path(harbor).with_name("python"), "-m", "harbor.utils.trajectory_validator"]
        subprocess.run([*validator, trajectory], check=True)
    files = (path for path in (root / "jobs").rglob("*") if path.is_file())
    assert not any(KEY.encode() in path.read_bytes() for path in files)
    print("The adapter works with this Harbor.")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1], Path(scratch))
