"""The commands that probably test, lint and build a project, going by its files."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

from ..formats.reader import read_text
from ..protocol.errors import SettingsError

# By the file that gives a tool away: its commands to test and to lint.
_BUILD_TOOLS = {
    "Cargo.toml": ("cargo test", "cargo clippy"),
    "go.mod": ("go test ./...", "go vet ./..."),
    "pom.xml": ("mvn test", ""),
    "gradlew": ("./gradlew test", ""),
    "mix.exs": ("mix test", ""),
    "Package.swift": ("swift test", ""),
    ".rspec": ("bundle exec rspec", ""),
    ".rubocop.yml": ("", "bundle exec rubocop"),
}
_NODE_LOCKS = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "bun.lock": "bun"}
_PYTHON_LOCKS = {"uv.lock": "uv run ", "poetry.lock": "poetry run "}
_PYTHON_FILES = ("pyproject.toml", "setup.cfg", "tox.ini", "requirements-dev.txt")
_PYTHON_TOOLS = (
    ("Test", "pytest", ("pytest.ini", "conftest.py", "tests/conftest.py")),
    ("Lint", "ruff check", ("ruff.toml", ".ruff.toml")),
    ("Lint", "flake8", (".flake8",)),
    ("Types", "mypy .", ("mypy.ini",)),
    ("Types", "pyright", ("pyrightconfig.json",)),
)
_TASKS = {"test": "Test", "lint": "Lint", "typecheck": "Types", "build": "Build"}


def project_commands(workspace: Path, files: Iterable[str] | None = None) -> list[tuple[str, str]]:
    """Each with its kind. Without the project's `files`, tests are sought in the usual places."""
    if files is None:
        found = (workspace.glob(f"{folder}test_*.py") for folder in ("", "tests/", "test/"))
        files = (path.relative_to(workspace).as_posix() for path in chain.from_iterable(found))
    return list(dict.fromkeys(_commands(workspace, files)))


def _commands(workspace: Path, files: Iterable[str]) -> Iterator[tuple[str, str]]:
    def has(name: str) -> bool:
        return os.path.isfile(workspace / name)

    def text(name: str) -> str:
        try:
            return read_text(workspace / name) if has(name) else ""
        except SettingsError:
            return ""

    for name, program in (("Makefile", "make"), ("justfile", "just")):
        targets = re.findall(r"^(\w+) *:(?!=)", text(name), re.MULTILINE)
        yield from ((kind, f"{program} {task}") for task, kind in _TASKS.items() if task in targets)
    manager = next((tool for lock, tool in _NODE_LOCKS.items() if has(lock)), "npm")
    for task in _scripts(text("package.json")):
        yield _TASKS[task], f"{manager} run {task}"
    for name, pair in _BUILD_TOOLS.items():
        if has(name):
            yield from (each for each in zip(("Test", "Lint"), pair, strict=True) if each[1])
    runner = next((prefix for lock, prefix in _PYTHON_LOCKS.items() if has(lock)), "")
    mentioned = set(re.findall(r"[\w-]+", " ".join(map(text, _PYTHON_FILES))))
    test = next((name for name in files if re.search(r"(^|/)test_\w+\.py$", name)), "")
    python = [
        (kind, runner + command)
        for kind, command, own_files in _PYTHON_TOOLS
        if command.split()[0] in mentioned or any(map(has, own_files))
    ]
    if test and not any(kind == "Test" for kind, _ in python):
        command = "python3 -m unittest" if "unittest" in text(test) else "pytest"
        yield "Test", runner + command
    yield from python


def _scripts(package: str) -> list[str]:
    try:
        scripts = json.loads(package)["scripts"]
        # npm's own placeholder is a script that only fails.
        return [task for task in _TASKS if "no test" not in scripts.get(task, "no test")]
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
        return []
