"""A project's first `.transom/config.yaml` and `AGENTS.md`."""

import os
from collections import Counter
from collections.abc import Callable
from itertools import islice
from pathlib import Path

from ..files.project_commands import project_commands
from ..files.walk import walk_files
from ..protocol.errors import ToolError
from ..protocol.text import one_line
from ..settings.home import CONFIG_NAME, absolute

_MOST_FILES = 20_000
_CONFIG = """\
# This project's settings. They outrank those in ~/.transom/config.yaml. Never put a key here.
# To use an example, take away its `#`. Anything that allows more waits until you /trust the folder.

# permission: auto-edit

# rules:
#   allow: ["shell({test} *)"]
#   ask: ["shell(git push *)"]
#   deny: ["read(secrets/**)"]

# shell:
#   timeout: 300

# limits:
#   steps: 100
"""
_LANGUAGES = {
    f".{ending}": language
    for language, endings in {
        "Python": "py",
        "TypeScript": "ts tsx",
        "JavaScript": "js jsx mjs cjs",
        "Go": "go",
        "Rust": "rs",
        "Java": "java",
        "Kotlin": "kt",
        "C": "c",
        "C++": "cc cpp cxx",
        "C#": "cs",
        "Ruby": "rb",
        "PHP": "php",
        "Swift": "swift",
        "Elixir": "ex exs",
        "Shell": "sh",
        "Dart": "dart",
        "Scala": "scala",
        "Haskell": "hs",
        "Lua": "lua",
        "Zig": "zig",
    }.items()
    for ending in endings.split()
}


def write_starters(workspace: Path, check: Callable[[Path], None] = lambda _: None) -> list[str]:
    """A sentence for each file. `check` may raise for a path, and nothing is written then."""
    files = list(islice(walk_files(workspace), _MOST_FILES))
    commands = project_commands(workspace, files)
    test = next((command for kind, command in commands if kind == "Test"), "make test")
    wanted = {
        f".transom/{CONFIG_NAME}": _CONFIG.format(test=test),
        "AGENTS.md": _instructions(workspace, files, commands),
    }
    kept = {
        name: f"Kept {name}, which exists." for name in wanted if os.path.lexists(workspace / name)
    }
    if os.path.lexists(workspace / "CLAUDE.md"):
        kept.setdefault("AGENTS.md", "Kept CLAUDE.md as the instructions.")
    for name in [name for name in wanted if name not in kept]:
        if not absolute(workspace / name).is_relative_to(absolute(workspace)):
            raise ToolError(f"{name} would lie outside the project, so nothing was written.")
        check(workspace / name)
    return [kept.get(name) or _create(workspace, name, text) for name, text in wanted.items()]


def _create(workspace: Path, name: str, text: str) -> str:
    try:
        (workspace / name).parent.mkdir(exist_ok=True)
        with (workspace / name).open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise ToolError(f"Cannot write {name}: {error.strerror}.") from None
    return f"Wrote {name}."


def _instructions(workspace: Path, files: list[str], commands: list[tuple[str, str]]) -> str:
    counts = Counter(filter(None, (_LANGUAGES.get(os.path.splitext(f)[1]) for f in files)))
    languages = [name for name, count in counts.most_common(4) if count * 20 >= counts.total()]
    tops = Counter(name.partition("/")[0] for name in files if "/" in name and name[0] != ".")
    folders = sorted(f"`{one_line(name, 40)}/`" for name, _ in tops.most_common(8))
    facts = [f"- Languages: {', '.join(languages)}"] if languages else []
    facts += [f"- Main folders: {', '.join(folders)}"] if folders else []
    listed = [f"- {kind}: `{command}`" for kind, command in commands]
    parts = [
        f"# {one_line(workspace.name)}",
        "\n".join(facts),
        "## Commands",
        "\n".join(listed) or "<!-- None was found. How are the tests and the linter run? -->",
        "## Conventions",
        "<!-- What the code does not say: style, what must not be touched, known pitfalls. -->",
    ]
    return "\n\n".join(filter(None, parts)) + "\n"
