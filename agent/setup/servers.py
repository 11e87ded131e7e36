"""Brings over the MCP servers that the user has set up for Claude Code, Codex or OpenCode."""

import json
import os
import re
import tomllib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

from ..formats.errors import ParseError
from ..formats.json_reader import parse_json
from ..formats.reader import read_json, read_text
from ..interop import servers as formats
from ..interop.places import claude_home, codex_home
from ..protocol.errors import SettingsError
from ..protocol.messages import Json
from ..protocol.text import counted, one_line
from ..settings.home import changing, replace_file
from ..settings.schema import Settings
from ..settings.sections import ONLY_IN, USER_FILE
from ..system.project import project_folders

_CLAUDE_BYTES = 200_000_000
"""Claude Code also keeps its history in that file."""
_SERVERS_KEY = re.compile(r'"(?:mcpServers|servers)"\s*:\s*\{')


@dataclass(frozen=True)
class FoundServer:
    """A server of another agent's that Transom does not have."""

    name: str
    agent: str
    entry: Json = field(repr=False)

    @property
    def target(self) -> str:
        """Only the program or the host, since any argument may be a token."""
        program = os.path.basename(next(iter(str(self.entry.get("command", "")).split()), ""))
        host = re.sub(r"^\w+://([^/]*@)?|[/?#].*", "", str(self.entry.get("url", "")))
        return program or host

    @property
    def note(self) -> str:
        states = {"this project only": ONLY_IN, "switched off": "disabled"}
        words = (state for state, key in states.items() if self.entry.get(key))
        return one_line(", ".join([self.target, f"from {self.agent}", *words]))


def find_servers(settings: Settings) -> tuple[list[FoundServer], list[str]]:
    """Also why any cannot come over. A project's own files are not read: they are a stranger's."""
    found: dict[str, FoundServer] = {}
    problems: list[str] = []
    try:
        own = {*_servers_in(settings.home / USER_FILE), *settings.mcp.servers}
    except SettingsError as error:
        return [], [str(error)]
    for agent, path, entries, translate in _sources(settings):
        try:
            listed = entries(path) if os.path.lexists(path) else {}
        except SettingsError as error:
            problems.append(str(error))
            continue
        for name, entry in ((n, entry) for n, entry in listed.items() if n not in own):
            try:
                server = FoundServer(name, agent, translate(_table(entry)))
                if (first := found.setdefault(name, server)).target != server.target:
                    raise ValueError(f"{first.agent} has another server of that name")
            except ValueError as error:
                problems.append(f"{one_line(name, 60)} in {path} is left out: {error}.")
    return list(found.values()), problems


def bring_over(settings: Settings, chosen: Sequence[FoundServer]) -> str:
    """Adds them to the user's own file, which only the user can read; the rest of it stays."""
    path = settings.home / USER_FILE
    with changing(path):
        known = _servers_in(path)
        new = {each.name: each.entry for each in chosen if each.name not in known}
        text = _with_servers(path, known, new)
        if path.exists():
            path.chmod(0o600)
        replace_file(path, text.encode())
    names = one_line(", ".join(new), 600)
    return f"Added {counted(len(new), 'MCP server')} to {path}: {names}."


def _with_servers(path: Path, known: Json, new: Json) -> str:
    if not (path.exists() and read_json(path)):
        return json.dumps({"mcpServers": new}, indent=2, default=str) + "\n"
    # Put into the text, so that comments stay.
    text, added = (
        read_text(path),
        json.dumps(new, indent=2, default=str)[1:-2].replace("\n", "\n  "),
    )
    for key in _SERVERS_KEY.finditer(text):
        changed = text[: key.end()] + added + ("," if known and new else "") + text[key.end() :]
        try:
            if _servers_of(parse_json(changed)).keys() == known.keys() | new.keys():
                return changed
        except ParseError:
            continue
    raise SettingsError(f'{path} has no "mcpServers" to add them to.')


def _servers_in(path: Path) -> Json:
    return _servers_of(read_json(path)) if path.exists() else {}


def _servers_of(data: Json) -> Json:
    return _table(data.get("mcpServers", data.get("servers")))


def _sources(
    settings: Settings,
) -> Iterator[tuple[str, Path, Callable[[Path], Json], Callable[[Json], Json]]]:
    folder = claude_home() if os.environ.get("CLAUDE_CONFIG_DIR") else Path.home()
    path = folder / ".claude.json"
    yield "Claude Code", path, lambda path: _of_claude(path, settings.workspace), formats.of_claude
    yield "Codex", codex_home() / "config.toml", _of_codex, formats.of_codex
    folder = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "opencode")
    paths = [folder / name for name in ("opencode.jsonc", "opencode.json", "config.json")]
    for path in (*map(Path, filter(None, [os.environ.get("OPENCODE_CONFIG")])), *paths):
        yield "OpenCode", path, _of_opencode, formats.of_opencode


def _of_claude(path: Path, workspace: Path) -> Json:
    try:
        data = _table(json.loads(read_text(path, _CLAUDE_BYTES).strip() or "{}"))
    except json.JSONDecodeError as error:
        raise SettingsError(f"{path}, line {error.lineno}: it is not valid JSON.") from None
    found = _table(data.get("mcpServers"))
    for folder in map(str, project_folders(workspace)):
        local = _table(_table(_table(data.get("projects")).get(folder)).get("mcpServers"))
        found |= {name: _table(entry) | {ONLY_IN: folder} for name, entry in local.items()}
    return found


def _of_codex(path: Path) -> Json:
    try:
        return _table(tomllib.loads(read_text(path)).get("mcp_servers"))
    except tomllib.TOMLDecodeError as error:
        raise SettingsError(f"{path} is not valid TOML: {one_line(str(error))}.") from None


def _of_opencode(path: Path) -> Json:
    """Newer versions nest them under `servers`."""
    servers = _table(read_json(path).get("mcp"))
    nested = _table(servers.get("servers"))
    return nested if nested and "type" not in nested else servers


def _table(value: Any) -> Json:
    return cast(Json, value) if isinstance(value, dict) else {}
