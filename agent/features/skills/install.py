"""Adds skills: a new one from a template, or copies from a folder or a git repository."""

import os
from pathlib import Path

from ...files import fetch
from ...files.write import write_bytes
from ...protocol.errors import SettingsError
from ...protocol.text import one_line, slug
from ...settings.schema import Settings
from ...settings.workspace_state import WorkspaceState, keeping_trust
from . import code
from .document import FILE, NAME_RULE, is_valid_name
from .library import Skill

_SKILL_TEMPLATE = """\
---
name: {name}
description: Say what {name} does, and when to use it.
---

Write the steps here, for a capable reader who is new to this project.
"""
TOOLS_TEMPLATE = '''\
from transom.agent import tool


@tool(read_only=True)
def greet(name: str) -> str:
    """Greet someone by name."""
    return f"Hello, {name}!"
'''


def skills_folder(settings: Settings, *, for_user: bool) -> Path:
    return settings.home / "skills" if for_user else settings.workspace / ".transom/skills"


def new_skills_folder(settings: Settings, *, for_user: bool) -> Path:
    """It is the user's own if they have refused to trust the workspace."""
    trusted = settings.trust or WorkspaceState(settings.home, settings.workspace).trusted
    return skills_folder(settings, for_user=for_user or trusted is False)


def new_folder(settings: Settings, name: str, *, for_user: bool) -> Path:
    """Where a skill of this name would go. It is not made."""
    if not is_valid_name(name):
        example = f", such as {slug(name)}" if is_valid_name(slug(name)) else ""
        raise SettingsError(f"A skill's name is {NAME_RULE}{example}.")
    if os.path.lexists(folder := new_skills_folder(settings, for_user=for_user) / name):
        raise SettingsError(f"{folder} already exists.")
    return folder


def write_files(home: Path, folder: Path, files: dict[str, str]) -> Path:
    """Gives its `SKILL.md`, which should come last, so that the skill appears whole."""
    with keeping_trust(home, folder):
        for name, text in files.items():
            write_bytes(folder / name, text.encode())
    return folder / FILE


def create(settings: Settings, name: str, *, tools: bool, for_user: bool) -> Path:
    files = {code.FILE: TOOLS_TEMPLATE} if tools else {}
    files[FILE] = _SKILL_TEMPLATE.format(name=name)
    return write_files(settings.home, new_folder(settings, name, for_user=for_user), files)


def describe(skill: Skill) -> str:
    lines = [f"{skill.name}: {one_line(skill.document.description, 300)}"]
    if skill.code:
        lines.append(f"  Python tools, run on this machine: {', '.join(skill.code.tools) or '?'}")
    if skill.code and skill.code.dependencies:
        lines.append(f"  They install: {', '.join(skill.code.dependencies)}")
    lines += fetch.inventory(skill.folder)
    return "\n".join([*lines, *(f"  {each.level}: {each}" for each in skill.problems)])


def folder_name(skill: Skill) -> str:
    return slug(skill.name)[:64] or "skill"
