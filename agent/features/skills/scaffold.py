"""A new skill's first files."""

import os
from pathlib import Path

from ...files.write import write_bytes
from ...protocol.errors import SettingsError
from ...protocol.text import slug
from ...settings.schema import Settings
from ...settings.workspace_state import WorkspaceState
from . import code
from .document import FILE, NAME_RULE, is_valid_name

_SKILL = """\
---
name: {name}
description: Say what {name} does, and when to use it.
---

Write the steps here, for a capable reader who is new to this project.
"""
TOOLS = '''\
from transom.agent import tool


@tool(read_only=True)
def greet(name: str) -> str:
    """Greet someone by name."""
    return f"Hello, {name}!"
'''


def shelf_for(settings: Settings, *, for_user: bool) -> Path:
    return settings.home / "skills" if for_user else settings.workspace / ".transom/skills"


def scaffold(settings: Settings, name: str, *, tools: bool, for_user: bool) -> Path:
    """Gives its `SKILL.md`. It is the user's own if they have refused to trust the workspace."""
    if not is_valid_name(name):
        example = f", such as {slug(name)}" if is_valid_name(slug(name)) else ""
        raise SettingsError(f"A skill's name is {NAME_RULE}{example}.")
    trusted = settings.trust or WorkspaceState(settings.home, settings.workspace).trusted
    folder = shelf_for(settings, for_user=for_user or trusted is False) / name
    if os.path.lexists(folder):
        raise SettingsError(f"{folder} already exists.")
    if tools:
        write_bytes(folder / code.FILE, TOOLS.encode())
    write_bytes(folder / FILE, _SKILL.format(name=name).encode())
    return folder / FILE
