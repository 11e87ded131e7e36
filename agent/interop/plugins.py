"""A portable plugin: a folder in Claude Code's format, or in that of Agent Plugins."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

from ..protocol.errors import SettingsError
from ..protocol.messages import Json
from ..protocol.text import one_line
from . import hooks, servers
from .document import Document, Keys, Remark, as_list, quoted
from .places import OPEN_MANIFEST, manifest_in

NAME = re.compile(r"[a-z0-9][a-z0-9._-]{0,63}")
COMPONENTS = ("skills", "commands", "agents", "hooks", "mcpServers", "lspServers", "outputStyles")
_SCHEMA = re.compile(r"https://agent-plugins\.org/schemas/([^/]+)/\w+\.schema\.json")
_VERSIONS = ("1.0.0",)
_DESCRIBING = (
    *("$schema", "name", "displayName", "version", "description", "author", "homepage"),
    *("repository", "license", "keywords", "extensions", "metadata", "category", "tags"),
)
_UNUSED_FILES = {
    ".lsp.json": "language servers",
    "output-styles": "output styles",
    "monitors": "monitors",
    "settings.json": "settings",
    "hooks.json": "hooks outside `hooks/`",
}


@dataclass
class PortablePlugin:
    """What a portable plugin adds, in Transom's terms."""

    name: str
    folder: Path
    data: Path
    """A folder of its own, which outlasts an update."""
    version: str = ""
    description: str = ""
    skills: list[Path] = field(default_factory=list[Path])
    commands: list[Path] = field(default_factory=list[Path])
    """Files and folders, as are `agents`."""
    agents: list[Path] = field(default_factory=list[Path])
    hooks: dict[str, list[Json]] = field(default_factory=dict[str, list[Json]])
    servers: Json = field(default_factory=Json)
    remarks: list[Remark] = field(default_factory=list[Remark])

    @property
    def variables(self) -> dict[str, str]:
        return {"CLAUDE_PLUGIN_ROOT": str(self.folder), "CLAUDE_PLUGIN_DATA": str(self.data)}


def read_plugin(folder: Path, data_folders: Path) -> PortablePlugin:
    """Raises `SettingsError` if its manifest is unusable. Any other bad part is a remark."""
    remarks: list[Remark] = []
    manifest = Document(folder / manifest_in(folder), remarks)
    given = manifest.data
    is_open = manifest.path == folder / OPEN_MANIFEST and _is_open_format(manifest)
    name = given.get("name")
    if not (isinstance(name, str) and NAME.fullmatch(name.lower())):
        rule = "letters, digits, -, _ and dots, up to 64"
        problem = f"`name` cannot be {quoted(name)}: use {rule}" if name else "it needs a `name`"
        raise SettingsError(f"{manifest.place(('name',))}: {problem}.")
    name = name.lower()
    version, about = (
        one_line(str(given.get(key) or ""), 300) for key in ("version", "description")
    )
    plugin = PortablePlugin(name, folder, data_folders / name, version, about, remarks=remarks)
    _Parts(plugin, manifest, is_open).read()
    return plugin


def _is_open_format(file: Document) -> bool:
    """Without that `$schema`, the file is read as Claude Code's, as other agents do."""
    if not (found := _SCHEMA.fullmatch(str(file.data.get("$schema")))):
        return False
    if found[1] not in _VERSIONS:
        problem = f"it is for Agent Plugins {one_line(found[1], 20)}; Transom reads {_VERSIONS[-1]}"
        raise SettingsError(f"{file.place(('$schema',))}: {problem}.")
    return True


class _Parts:
    """Finds the parts of one plugin. Nothing outside its folder is read."""

    def __init__(self, plugin: PortablePlugin, manifest: Document, is_open: bool) -> None:
        self._plugin, self._manifest = plugin, manifest
        self._keys = () if is_open else COMPONENTS[:5]
        self._given = {key: manifest.data.get(key) for key in self._keys}

    def read(self) -> None:
        plugin = self._plugin
        listed = self._listed("skills")
        # Several plugins of a marketplace may share one `skills`, and each picks its own from it.
        picks = any(path.parent == plugin.folder / "skills" for path in listed)
        plugin.skills = [*dict.fromkeys([*(() if picks else self._usual("skills")), *listed])]
        if not plugin.skills and self._usual("SKILL.md"):
            plugin.skills = [plugin.folder]
        plugin.commands, plugin.agents = (
            self._listed(key) if self._given.get(key) else self._usual(key)
            for key in ("commands", "agents")
        )
        for file, value in self._configurations("hooks", self._usual("hooks/hooks.json")):
            hooks.translate(file, value.get("hooks", value), plugin.variables, plugin.hooks)
        usual = self._usual(".mcp.json", "mcp.json")
        for file, value in self._configurations(
            "mcpServers", usual[:1] if self._keys else usual[-1:]
        ):
            self._add_servers(file, value)
        self._name_the_rest()

    def _add_servers(self, file: Document, value: Json) -> None:
        plugin = self._plugin
        try:
            is_open = file is not self._manifest and _is_open_format(file)
        except SettingsError as error:
            plugin.remarks.append(Remark(f"{error} Its servers are off.", is_mistake=True))
            return
        is_open |= not self._keys and file.path.name == "mcp.json"
        for name, entry in file.mapping(value.get("mcpServers", value), ("mcpServers",)).items():
            try:
                if not isinstance(entry, dict):
                    raise ValueError("its entry must be an object")
                plugin.servers[name] = (
                    servers.of_open_plugin(cast(Json, entry), plugin.folder, plugin.data)
                    if is_open
                    else servers.of_claude_plugin(cast(Json, entry), plugin.variables)
                )
            except ValueError as error:
                if name != "$schema":
                    file.mistake(
                        ("mcpServers", name), f"The server {quoted(name)} is off: {error}."
                    )

    def _configurations(self, key: str, usual: list[Path]) -> list[tuple[Document, Json]]:
        """Those in files, then those that stand in the manifest."""
        found: list[tuple[Document, Json]] = []
        for path in dict.fromkeys([*usual, *self._listed(key, inline=True)]):
            try:
                found.append((file := Document(path, self._plugin.remarks), file.data))
            except SettingsError as error:
                what = "hooks" if key == "hooks" else "servers"
                self._plugin.remarks.append(Remark(f"{error} Its {what} are off.", is_mistake=True))
        given = as_list(self._given.get(key))
        return [*found, *((self._manifest, cast(Json, e)) for e in given if isinstance(e, dict))]

    def _usual(self, *names: str) -> list[Path]:
        present = (name for name in names if os.path.lexists(self._plugin.folder / name))
        return [path for name in present if (path := self._inside(name, ()))]

    def _listed(self, key: str, *, inline: bool = False) -> list[Path]:
        items = as_list(self._given.get(key))
        names = (each for each in items if not (inline and isinstance(each, dict)))
        return [path for name in names if (path := self._inside(name, (key, str(name))))]

    def _inside(self, name: Any, keys: Keys) -> Path | None:
        folder = self._plugin.folder
        if not (isinstance(name, str) and name.isprintable()):
            problem = "it must be a path, such as ./commands"
        elif not servers.is_within(path := Path(os.path.normpath(folder / name)), folder):
            problem = "it leads out of the plugin's folder"
        elif not os.path.exists(path):
            problem = "it does not exist"
        else:
            return path
        self._manifest.mistake(keys, f"{quoted(name)} is left out: {problem}.")
        return None

    def _name_the_rest(self) -> None:
        manifest, folder = self._manifest, self._plugin.folder
        if rest := [key for key in manifest.data if key not in (*_DESCRIBING, *self._keys)]:
            manifest.unsupported((rest[0],), f"Not used: {', '.join(map(quoted, rest))}.")
        read = [Path(hook["claude"]["source"]) for e in self._plugin.hooks.values() for hook in e]
        for name, what in _UNUSED_FILES.items():
            if os.path.lexists(folder / name) and folder / name not in read:
                self._plugin.remarks.append(
                    Remark(f"A plugin's {what} are not used.", str(folder / name))
                )
