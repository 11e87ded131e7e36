"""Prepares a portable plugin for installing, and says what it will run."""

import json
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import cast

from ...files import fetch
from ...formats.reader import decode, read_bytes, read_json
from ...interop.document import as_list
from ...interop.places import CLAUDE_MANIFEST, manifest_in
from ...interop.plugins import COMPONENTS, PortablePlugin
from ...interop.prompts import inline_commands
from ...protocol.errors import SettingsError
from ...protocol.messages import Json

_LARGEST = 5_000_000
_OURS = r"(CLAUDE_)?PLUGIN_(ROOT|DATA)"
_SCRIPTS = (".py", ".sh", ".bash", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl", ".json")


def stage(folder: Path, copy: Path, listed: Json) -> None:
    """Make the copy that will be installed, so that what is described is exactly that.

    `listed` is what a marketplace says of the plugin, which may have no manifest of its own.
    """
    files = fetch.contents(folder)[0]
    if (name := manifest_in(folder)) and name not in files:
        raise SettingsError(f"Its {name} is a link, and links are not copied.")
    if not files:
        raise SettingsError("Its folder is empty.")
    own = read_json(folder / name) if name else {}
    fetch.copy_folder(folder, copy)
    merged = listed | own | {key: listed[key] for key in ("name",) if key in listed}
    for key in (key for key in COMPONENTS if key in own and own[key] != listed.get(key, own[key])):
        merged[key] = [*as_list(own[key]), *as_list(listed[key])]
    if merged != own:
        manifest = copy / (name or CLAUDE_MANIFEST)
        manifest.parent.mkdir(exist_ok=True)
        manifest.write_text(json.dumps(merged, indent=2) + "\n")


def describe(plugin: PortablePlugin, original: Path) -> str:
    title = f"{plugin.name} {plugin.version}".strip() + f": {plugin.description}".rstrip(": ")
    left_out = [str(each).replace(f"{plugin.folder}/", "") for each in plugin.remarks]
    if (original / "node_modules").is_dir():
        left_out.append("node_modules is not copied.")
    lines = ["  Will not work:", *(f"    {each}" for each in left_out)] if left_out else []
    return "\n".join([title, *summary(plugin), *lines, *fetch.inventory(original)])


def summary(plugin: PortablePlugin) -> list[str]:
    """What it adds and runs. No command line is cut short."""
    folder = plugin.folder
    skills = [path for path in _files(plugin.skills) if path.name.lower() == "skill.md"]
    commands, agents = (
        [path for path in _files(paths) if path.suffix.lower() == ".md"]
        for paths in (plugin.commands, plugin.agents)
    )
    adds = {
        "Skills": [path.parent.name for path in skills],
        "Commands": [f"/{plugin.name}:{_command_name(plugin, path)}" for path in commands],
        "Agents": [path.stem for path in agents],
    }
    tools = (path.with_name("tools.py") for path in skills)
    runs = [
        *_hooks(plugin),
        *(_server(name, entry) for name, entry in plugin.servers.items()),
        *(
            f"With /{plugin.name}:{_command_name(plugin, path)}: {command}"
            for path in commands
            for command in inline_commands(_text(path))
        ),
        *(f"Python tools: {path.relative_to(folder)}" for path in tools if path.is_file()),
    ]
    lines = [f"  {label}: {', '.join(names)}" for label, names in adds.items() if names]
    lines += ["  Runs, as you:" if runs else "  Runs nothing by itself."]
    lines += ("    " + each.replace("\n", "\n      ") for each in runs)
    return [
        line.replace(str(plugin.data), "${PLUGIN_DATA}").replace(str(folder), "${PLUGIN_ROOT}")
        for line in lines
    ]


def scripts(folder: Path) -> dict[str, str]:
    texts = ((name, _text(folder / name)) for name in fetch.contents(folder)[0])
    return {name: t for name, t in texts if name.endswith(_SCRIPTS) or t.startswith("#!")}


def _hooks(plugin: PortablePlugin) -> Iterator[str]:
    for hook in (hook for hooks in plugin.hooks.values() for hook in hooks):
        terms = hook["claude"]
        yield f"Hook on {terms['event']} {terms['matcher']}".strip() + f": {hook['run']}"


def _server(name: str, entry: Json) -> str:
    """With its variables and headers, which can run code or carry off the user's tokens."""
    env = entry.get("env")
    words = [
        *(f"{k}={_quoted(v)}" for k, v in _pairs(env) if not re.fullmatch(_OURS, k)),
        *(_quoted(each) for key in ("command", "args") for each in as_list(entry.get(key))),
        *(str(entry[key]) for key in ("url", "httpUrl", "serverUrl") if entry.get(key)),
        *(f"[{k}: {v}]" for key in ("headers", "oauth") for k, v in _pairs(entry.get(key))),
    ]
    return f"MCP server {name}: {' '.join(words)}"


def _pairs(table: object) -> list[tuple[str, object]]:
    return [*cast(Json, table).items()] if isinstance(table, dict) else []


def _quoted(word: object) -> str:
    return shlex.quote(str(word)) if re.search(r"\s", str(word)) else str(word)


def _files(places: list[Path]) -> Iterator[Path]:
    for place in places:
        yield from (
            (place / name for name in fetch.contents(place)[0]) if place.is_dir() else [place]
        )


def _command_name(plugin: PortablePlugin, path: Path) -> str:
    top = next((each for each in plugin.commands if each in path.parents), path.parent)
    return ":".join(path.relative_to(top).with_suffix("").parts)


def _text(path: Path) -> str:
    return decode(read_bytes(path, _LARGEST)) if path.stat().st_size <= _LARGEST else ""
