"""Where Transom keeps its files, and how small state files are read and written."""

import json
import os
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import cast

from ..formats.reader import read_text
from ..protocol.errors import SettingsError
from ..protocol.messages import Json
from ..system.atomic import write_atomically
from ..system.identity import require_workspace
from ..system.lock import editing

CONFIG_NAME = "config.yaml"
SKILL_FOLDERS = (".transom/skills", "skills", ".agents/skills", ".claude/skills")
"""Where a workspace's skills are looked for, and so what the gate protects."""
WORKTREES = "worktrees"
"""In the home, the folder of the worktrees that Transom makes."""
STATE_BYTES = 500_000_000
"""Transom writes these files itself, and must be able to read them again."""


def default_home() -> Path:
    return absolute(os.environ.get("TRANSOM_HOME") or "~/.transom")


def config_in(folder: Path) -> Path:
    return folder / ".transom" / CONFIG_NAME


def absolute(path: str | Path, base: Path | None = None) -> Path:
    """`path` with `~` and links resolved, relative to `base` or the current folder."""
    return Path(os.path.realpath((base or Path()) / os.path.expanduser(path)))


def read_state(path: Path, version: int) -> Json:
    """A versioned JSON file; one that does not exist is empty."""
    if not path.exists():
        return {}
    try:
        data = cast(Json, json.loads(read_text(path, STATE_BYTES)))
        newer = data["version"] > version
    except (ValueError, TypeError, KeyError, RecursionError):
        raise SettingsError(f"{path} is damaged; repair or delete it.") from None
    if newer:
        raise SettingsError(f"{path} has format version {data['version']}; upgrade Transom.")
    return data


def write_state(path: Path, version: int, data: Json, *, durable: bool = False) -> None:
    text = json.dumps({**data, "version": version}, indent=2) + "\n"
    replace_file(path, text.encode(), durable=durable)


def changing(path: Path) -> AbstractContextManager[None]:
    """Hold it from reading a file until it is replaced, so that no process's change is lost."""
    require_workspace(absolute(path))
    with suppress(OSError):  # the write then says what is wrong
        absolute(path).parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    return editing(path, SettingsError)


def replace_file(path: Path, data: bytes, *, durable: bool = False) -> None:
    """Write a file in its place, through a link, making its folder."""
    path = absolute(path)
    require_workspace(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        write_atomically(path, data, durable=durable)
    except OSError as error:
        raise SettingsError(f"Cannot write {path}: {error.strerror}.") from error
