"""What the model is told of its place, a line for each topic. Each line has a fixed budget."""

import os
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from ...files.ignore import IgnoreRules
from ...files.project_commands import project_commands
from ...protocol.errors import ToolError
from ...protocol.messages import Permission
from ...protocol.text import one_line
from ...system.repository import Repository

_LISTING_BYTES, _UNCOMMITTED_BYTES, _CHECKS_BYTES = 250, 110, 90
_MOST_ENTRIES = 2_000

_UNFINISHED = {
    **dict.fromkeys(("rebase-merge", "rebase-apply"), "rebase"),
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
}
_EDITS: dict[Permission, str] = {
    "read-only": "change nothing",
    "ask": "changes need approval",
    "auto-edit": "edits apply at once",
    "auto": "only dangerous actions need approval",
    "full": "nothing needs approval",
}
_COMMANDS = {
    "rehearse": "Commands run at once in a sandbox without home or secrets",
    "confine": "Commands run in a sandbox without home",
    "off": "Commands have no sandbox",
}


def rights(level: Permission, sandbox: str, *, attended: bool) -> str:
    commands = _COMMANDS[sandbox]
    if sandbox == "rehearse" and level == "read-only":
        commands += "; their changes are discarded"
    if level not in ("auto", "full"):
        needs = "most need approval" if level != "read-only" else "only reading ones run"
        commands += f"; {needs if sandbox == 'off' else 'new domains need approval'}"
    alone = "" if attended or level == "full" else " Nobody is here to approve."
    return f"Permission {level}: {_EDITS[level]}. {commands}.{alone}"


def git_state(workspace: Path) -> str:
    """It blocks, for as long as `git status` takes."""
    if not (repository := Repository(workspace)).exists:
        return "Not a git repository."
    state = ""
    with suppress(ToolError):
        names = repository.status()
        state = f"; uncommitted: {_fitted(names, _UNCOMMITTED_BYTES)}" if names else "; clean"
    begun = (what for name, what in _UNFINISHED.items() if (repository.folder / name).exists())
    return f"{branch(workspace)}{next((f', amid a {what}' for what in begun), '')}{state}."


def branch(workspace: Path) -> str:
    return f"Git branch {one_line(Repository(workspace).branch(), 60)}"


def top_level(workspace: Path) -> str:
    """Folders first, and hidden names last."""
    rules, names = IgnoreRules.above(workspace).inside(workspace, ""), list[str]()
    goes_on = False
    with suppress(OSError), os.scandir(workspace) as entries:
        for entry in islice(entries, _MOST_ENTRIES):
            is_folder = entry.is_dir(follow_symlinks=False)
            if entry.name != ".git" and not rules.ignores("", entry.name, folder=is_folder):
                names.append(f"{entry.name}/" if is_folder else entry.name)
        goes_on = next(entries, None) is not None
    names.sort(key=lambda name: (name[0] == ".", name[-1] != "/", name.casefold()))
    return f"Top level: {_fitted(names, _LISTING_BYTES, goes_on) or 'empty'}."


def checks(workspace: Path) -> list[str]:
    return [command for kind, command in project_commands(workspace) if kind != "Build"]


def quoted(commands: list[str]) -> str:
    return _fitted([f"`{each}`" for each in commands], _CHECKS_BYTES)


def _fitted(names: Sequence[str], budget: int, goes_on: bool = False) -> str:
    shown: list[str] = []
    for name in (one_line(each, 50) for each in names):
        if (budget := budget - len(name.encode(errors="replace")) - 2) < 0:
            break
        shown.append(name)
    more = len(names) - len(shown)
    return ", ".join(shown) + (f" and {more:,}{'+' if goes_on else ''} more" if more else "")
