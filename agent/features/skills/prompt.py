"""The text that the model gets when a skill is opened. The editor's preview shows the same."""

import json
import os
import zlib
from collections.abc import Sequence
from html import escape
from pathlib import Path

from ...interop.places import PROJECT, PROJECT_DIR
from ...interop.prompts import Arguments, numbers_its_arguments, with_commands_left, with_variables
from ...protocol.messages import Json
from ...protocol.text import one_line
from ...settings.portable import portable_plugins
from ...settings.schema import Settings
from ...system.project import project_folders
from . import code
from .document import CASES, Document
from .scan import files_in

FIXED_TOOL = "skill_tool"
_MAX_FILES = 50


def opening(tag: str, name: str) -> str:
    return f'<{tag} name="{escape(name)}" '


def variables(settings: Settings, path: str) -> dict[str, str]:
    """What Claude Code would fill in, in the skill or the command at this path."""
    folders = project_folders(settings.workspace)
    holder = next((f for f in folders if path.startswith(f"{f}/{PROJECT}/")), folders[0])
    found = {PROJECT_DIR: str(holder)}
    for plugin in portable_plugins(settings):
        found |= plugin.variables if Path(path).is_relative_to(plugin.folder) else {}
    return found


def instructions(
    settings: Settings, document: Document, folder: str, arguments: str | None = None
) -> str:
    """The first line is the same for as long as the skill is."""
    where = f'folder="{escape(one_line(folder, 1_000))}" ' if folder else ""
    body = document.body or document.description
    head = f'{opening("skill", document.name)}{where}version="{_version(body)}">'
    if "CLAUDE_" in body:
        body = with_variables(body, {"CLAUDE_SKILL_DIR": folder, **variables(settings, folder)})
    body = with_commands_left(body)
    if arguments is not None:
        numbered = bool(document.hint) or numbers_its_arguments(body)
        body = Arguments(body, arguments, numbered=numbered).fill(body)
    return f"{head}\n{body}\n</skill>"


def bundled_files(path: str) -> str:
    folder, own = os.path.split(path)
    names = (
        [name for name in files_in(folder) if name not in (own, code.FILE, CASES)] if path else []
    )
    if not names:
        return ""
    more = f" and {len(names) - _MAX_FILES:,} more" if len(names) > _MAX_FILES else ""
    listed = ", ".join(map(one_line, names[:_MAX_FILES]))
    return f"Files in that folder, to read by their full path when needed: {listed}{more}"


def tools(
    name: str, specs: Sequence[Json], remarks: Sequence[str], version: str, *, fixed: bool
) -> str:
    """With `fixed`, they are called through the fixed tool, so their schemas are given here."""
    if fixed and specs:
        lines = [f"Call these through {FIXED_TOOL}, with their name and arguments:"]
        lines += map(describe_tool, specs)
    else:
        names = ", ".join(each["name"] for each in specs)
        lines = [f"You now have these tools: {names}." if specs else "It has no tools now."]
    text = "\n".join([*lines, *remarks])
    head = f'{opening("skill_tools", name)}version="{_version(version + text)}">'
    return f"{head}\n{text}\n</skill_tools>"


def describe_tool(spec: Json) -> str:
    schema = json.dumps(spec["parameters"], ensure_ascii=False)
    return f"- {spec['name']}: {spec['description']}\n  {schema}"


def _version(text: str) -> str:
    return f"{zlib.crc32(text.encode(errors='replace')):08x}"
