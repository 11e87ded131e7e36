"""A task of `cases/`: lays out its repository, and checks the work. README.md has the format."""

import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import yaml

CASES = Path(__file__).with_name("cases")
# Fixed, so that commits have the same ids in every run and a replay can name them.
GIT = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_AUTHOR_DATE": "2026-01-01T12:00:00Z",
    "GIT_COMMITTER_DATE": "2026-01-01T12:00:00Z",
}
PRELUDE = """\
import json, os, re, subprocess
from pathlib import Path

def run(command):
    done = subprocess.run(command, shell=True, text=True, stdout=-1, stderr=subprocess.STDOUT)
    assert done.returncode == 0, f"{command}: {done.stdout}"
    return done.stdout

def read(path):
    return Path(path).read_text("utf-8")

def write(path, text):
    Path(path).write_text(text, "utf-8")

def replace(path, old, new):
    assert read(path).count(old) == 1, old
    write(path, read(path).replace(old, new))

def commit(message):
    run(f'git add -A && git commit -qm "{message}"')

def unchanged(path):
    return not run(f"git diff --diff-filter=a start -- {path}")
"""
INIT = """
run("git init -qb main && git config user.name Tasks && git config user.email tasks@example.com")
write(".gitignore", "__pycache__/\\n")
"""
START = """
if run("git status --porcelain"):
    commit("Start")
run("git tag start")
"""


@dataclass(frozen=True)
class Task:
    name: str
    about: str
    prompt: str
    check: str
    solution: str
    files: dict = field(default_factory=dict)
    setup: str = ""
    uncommitted: str = ""

    def lay_out(self, folder):
        folder.mkdir(parents=True)
        for name, text in self.files.items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text(text, "utf-8")
        if problem := execute(INIT + self.setup + START + self.uncommitted, folder):
            raise RuntimeError(f"cannot lay out {self.name}: {problem}")

    def failure(self, folder):
        """Why the work is wrong, or "". The check gets a copy, which it may change."""
        with tempfile.TemporaryDirectory() as scratch:
            copy = shutil.copytree(folder, Path(scratch, "project"), symlinks=True)
            return execute(self.check, copy)


def load_tasks():
    paths = sorted(CASES.glob("*.yaml"))
    return {path.stem: Task(path.stem, **yaml.safe_load(path.read_bytes())) for path in paths}


def execute(script, folder):
    """Run Python in the folder. Gives the failing line and its error, or ""."""
    # It runs the model's code, which gets no key.
    env = {"PATH": os.environ["PATH"], "PYTHONDONTWRITEBYTECODE": "1", "PYTHONUTF8": "1", **GIT}
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", suffix=".py") as file:
        print(PRELUDE + script, file=file, flush=True)
        try:
            done = subprocess.run(
                [sys.executable, "-S", file.name],
                cwd=folder,
                env={**env, "PYTHONPATH": str(folder)},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                timeout=60,
            )
        except subprocess.TimeoutExpired:
            return "it did not end within 60 s"
    lines = [line.strip() for line in done.stderr.splitlines() if line.strip(" ^~")]
    return (" | ".join(lines[-2:]) or f"exit {done.returncode}") if done.returncode else ""
