"""Which servers there are, and how each is reached."""

import os
import re
import shlex
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, cast
from urllib.parse import parse_qsl, unquote, urlsplit

from ...formats.reader import read_json
from ...interop.places import PROJECT_DIR
from ...protocol.errors import SettingsError
from ...protocol.messages import Json
from ...protocol.text import one_line
from ...settings.home import absolute
from ...settings.load import setup_file, trusted_folders, untrusted_folders
from ...settings.portable import portable_plugins
from ...settings.schema import Settings
from ...settings.sections import DEFINED_IN, ONLY_IN, USER_FILE, WORKSPACE_FILE
from ...settings.variables import expand_variables
from ...system.keys import names_a_secret
from ...system.project import in_main_checkout, project_root

Kind = Literal["stdio", "http", "sse"]

_KINDS: dict[str, Kind] = {"stdio": "stdio", "http": "http", "streamablehttp": "http", "sse": "sse"}
_OWN_FOLDER = "mcp-cwd"
_URL_KEYS = ("url", "httpUrl", "serverUrl")
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_USER_INFO = re.compile(r"(?<=://)[^/\s]*@")
# `--api-key VALUE`, `TOKEN=VALUE`, or a header that is handed to a proxy.
_NAMED_VALUE = re.compile(r"(?<![\w-])(?=([\w-]++)[=: ]+(?:Bearer |Basic |token )?([\w.=+/~-]+))")
_LIKE_A_TOKEN = re.compile(r"(?=.*[0-9])(?=.*[A-Za-z])[\w.=+-]{24,}", re.ASCII)
# A database password such as "postgres" would be cut out of all ordinary text.
_SHORTEST_HIDDEN_VALUE = 16


@dataclass(frozen=True, repr=False)
class OAuthConfig:
    """What a login needs where the server lets no new client register."""

    client_id: str = ""
    client_secret: str = ""
    callback_port: int = 0
    scopes: tuple[str, ...] = ()
    metadata_url: str = ""
    """Of the authorization server, in place of the one that the MCP server names."""


@dataclass(frozen=True, repr=False)
class ServerConfig:
    """One server's entry, validated and with its variables filled in."""

    name: str
    source: str
    target: str = ""
    """What is started or reached, fit to be shown: variables are not filled in."""
    disabled: bool = False
    problem: str = ""
    """Why it cannot be used."""
    kind: Kind = "stdio"
    argv: tuple[str, ...] = ()
    env: dict[str, str] = field(default_factory=dict[str, str])
    cwd: Path = Path()
    kept_out: bool = False
    """It runs in a folder of Transom's, since the workspace is not trusted."""
    url: str = ""
    headers: dict[str, str] = field(default_factory=dict[str, str])
    oauth: OAuthConfig = OAuthConfig()
    trusts_hints: bool = False
    secrets: tuple[str, ...] = ()

    @property
    def uses_oauth(self) -> bool:
        return bool(self.url) and "authorization" not in map(str.lower, self.headers)


def load(settings: Settings) -> tuple[dict[str, ServerConfig], list[str]]:
    """The servers, and why any file could not be read. A later source replaces an entry whole."""
    servers: dict[str, ServerConfig] = {}
    problems: list[str] = []

    def add_file(path: Path, source: str, folder: Path | None) -> None:
        try:
            entries = _entries(path) if os.path.lexists(path) else {}
        except SettingsError as error:
            problems.append(f"{error} Its MCP servers are off until /mcp reload.")
            return
        for name, entry in entries.items():
            if _is_for(entry, settings.workspace):
                servers[name] = _config(name, entry, source, settings, folder)

    def add_settings(folder: Path | None) -> None:
        for name, entry in settings.mcp.servers.items():
            defined_in = cast(Json, entry).get(DEFINED_IN) if isinstance(entry, dict) else None
            if defined_in == (folder and str(folder)):
                servers[name] = _config(name, entry, "the settings", settings, folder)

    add_file(settings.home / USER_FILE, str(settings.home / USER_FILE), None)
    for folder in trusted_folders(settings):
        path = setup_file(settings, folder, WORKSPACE_FILE)
        add_file(path, _shown(path, settings), folder)
        add_settings(folder)
    add_settings(None)
    for plugin in portable_plugins(settings):
        for name, entry in plugin.servers.items():
            if name in servers and not servers[name].disabled:
                name = f"plugin_{plugin.name}_{name}"
            if name not in servers:
                servers[name] = _config(name, entry, f"the plugin {plugin.name}", settings, None)
    return servers, problems


def _is_for(entry: Any, workspace: Path) -> bool:
    place = cast(Json, entry).get(ONLY_IN) if isinstance(entry, dict) else None
    return not place or in_main_checkout(workspace).is_relative_to(absolute(str(place)))


def untrusted_files(settings: Settings) -> list[str]:
    """The project's files of servers that wait for trust, as named from the workspace."""
    paths = (setup_file(settings, each, WORKSPACE_FILE) for each in untrusted_folders(settings))
    return [_shown(path, settings) for path in paths if os.path.lexists(path)]


def _shown(path: Path, settings: Settings) -> str:
    is_inside = path.is_relative_to(project_root(settings.workspace))
    return os.path.relpath(path, settings.workspace) if is_inside else str(path)


def claims(path: Path, shown: str = WORKSPACE_FILE) -> list[str]:
    """What trusting this file's folder would start or reach."""
    try:
        entries = _entries(path)
    except SettingsError:
        return [f"MCP servers in {shown}"]
    named = [f"{one_line(name, 40)} ({_target(entry)})" for name, entry in entries.items()]
    return [f"MCP servers in {shown}: {', '.join(named)}"] if named else []


def _entries(path: Path) -> Json:
    data = read_json(path)
    key = next((key for key in ("mcpServers", "servers") if key in data), None)
    if key is None:
        if data.keys() - {"$schema", "inputs"}:
            raise SettingsError(f'{path} has no "mcpServers"; put the servers under that key.')
        return {}
    if not isinstance(data[key] or {}, dict):
        raise SettingsError(f'{path}: "{key}" must be an object with one key for each server.')
    return data[key] or {}


def _target(entry: Any) -> str:
    fields = cast(Json, entry) if isinstance(entry, dict) else {}
    if fields.get("command") and _declared_kind(fields) in (None, "stdio"):
        words = (*_as_list(fields["command"]), *_as_list(fields.get("args")))
        return one_line(_USER_INFO.sub("", " ".join(map(str, words))), 1_000)
    return one_line(re.split("[?#]", _USER_INFO.sub("", str(_url(fields) or "")))[0], 1_000)


def _url(entry: Json) -> Any:
    return next((entry[key] for key in _URL_KEYS if entry.get(key)), None)


def _declared_kind(entry: Json) -> Kind | None:
    return _KINDS.get(re.sub(r"[-_ ]", "", str(entry.get("type", "")).lower()))


def _as_list(value: Any) -> list[Any]:
    return cast(list[Any], value) if isinstance(value, list) else [] if value is None else [value]


def _config(
    name: str, entry: Any, source: str, settings: Settings, folder: Path | None
) -> ServerConfig:
    """`folder` is the trusted project folder that names the server, if one does."""
    known = name, source, _target(entry)
    try:
        if not isinstance(entry, dict):
            raise ValueError("its entry must be an object with `command` or `url`")
        reader = _Entry(cast(Json, entry), settings, folder)
        if reader.flag("disabled", False) or not reader.flag("enabled", True):
            return ServerConfig(*known, disabled=True)
        return ServerConfig(*known, **reader.fields())
    except ValueError as error:
        return ServerConfig(*known, problem=f"{error} (in {source})")


class _Entry:
    """Raises `ValueError` with a clause that quotes no value, since any may be a token."""

    def __init__(self, entry: Json, settings: Settings, folder: Path | None) -> None:
        self._entry, self._settings = entry, settings
        self._workspace, self._trusted = (
            folder or settings.workspace,
            bool(folder or settings.trust),
        )
        self._project = str(folder or project_root(settings.workspace))
        self._secrets: list[str] = []

    def flag(self, key: str, default: bool) -> bool:
        value = self._entry.get(key)
        if value is not None and str(value).lower() not in ("true", "false"):
            raise ValueError(f"`{key}` must be true or false")
        return default if value is None else str(value).lower() == "true"

    def fields(self) -> Json:
        kind = _declared_kind(self._entry)
        if kind is None and self._entry.get("type"):
            raise ValueError("`type` must be stdio, http or sse")
        is_local = kind == "stdio" if kind else bool(self._entry.get("command"))
        return {
            **(self._local() if is_local else self._remote(kind)),
            "trusts_hints": self.flag("trustReadOnlyHints", False),
            "secrets": tuple(self._secrets),
        }

    def _local(self) -> Json:
        command = [self._text("command", each) for each in _as_list(self._entry.get("command"))]
        if not (command and command[0].strip()):
            raise ValueError("it needs `command`")
        args = [self._text("args", each) for each in _as_list(self._entry.get("args"))]
        cwd = self._workspace / os.path.expanduser(self._text("cwd", self._entry.get("cwd") or ""))
        # `npx` and `python -m` prefer what they find in their folder to what the user installed.
        if kept_out := not (self._trusted or self._entry.get("cwd")):
            cwd = self._settings.home / _OWN_FOLDER
        # A whole command line in `command` is a common slip.
        if len(command) == 1 and not os.path.exists(cwd / os.path.expanduser(command[0])):
            command = shlex.split(command[0])
        env = self._mapping("env")
        if any("=" in name or "\0" in name or not name for name in env):
            raise ValueError("a name in `env` cannot be a variable's")
        for name, value in env.items():
            self._hide_if_secret(name, value)
        words = (*command, *args)
        for name, value in _NAMED_VALUE.findall(" ".join(words)):
            if _LIKE_A_TOKEN.fullmatch(value):
                self._hide_if_secret(name, value)
        argv = (os.path.expanduser(w) if w == "~" or w.startswith("~/") else w for w in words)
        argv = (str(self._workspace) if kept_out and w in (".", "./") else w for w in argv)
        env = {PROJECT_DIR: self._project} | env
        return {"argv": tuple(argv), "env": env, "cwd": cwd, "kept_out": kept_out}

    def _remote(self, kind: Kind | None) -> Json:
        if not _url(self._entry):
            raise ValueError("it needs `url`" if kind else "it needs `command` or `url`")
        url = self._text("url", _url(self._entry)).strip()
        try:
            parts = urlsplit(url)
            is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            parts, is_valid = urlsplit(""), False
        if not is_valid:
            raise ValueError("`url` must look like https://example.com/mcp")
        headers = {name: value.strip() for name, value in self._mapping("headers").items()}
        for name, value in headers.items():
            if not (_HEADER_NAME.fullmatch(name) and value.isascii() and value.isprintable()):
                raise ValueError(f"the header {one_line(name, 40)} holds a forbidden character")
        for name, value in (*headers.items(), *parse_qsl(parts.query)):
            token = value.rpartition(" ")[2]  # without a scheme such as Bearer
            if names_a_secret(name) or _LIKE_A_TOKEN.fullmatch(token):
                self._secrets += (value if "=" in value else token, token)
        self._secrets.append(unquote(parts.password or ""))
        guess = "sse" if parts.path.rstrip("/").endswith("/sse") else "http"
        return {"kind": kind or guess, "url": url, "headers": headers, "oauth": self._oauth()}

    def _oauth(self) -> OAuthConfig:
        given: Any = self._entry.get("oauth") or {}
        if not isinstance(given, dict | bool):
            raise ValueError('`oauth` must be an object, such as {"clientId": "..."}')
        pairs = cast(Json, given).items() if isinstance(given, dict) else ()
        values = {str(key).replace("_", "").lower(): value for key, value in pairs}

        def text(key: str) -> str:
            parts = _as_list(values.get(key.lower()))
            return " ".join(self._text(f"oauth.{key}", each) for each in parts).strip()

        client_id, secret, port = text("clientId"), text("clientSecret"), text("callbackPort")
        if secret and not client_id:
            raise ValueError("`oauth.clientSecret` needs `oauth.clientId`")
        if port and not (port.isdecimal() and 0 < int(port) < 65536):
            raise ValueError("`oauth.callbackPort` must be a number from 1 to 65535")
        self._secrets += [secret] if secret else []
        scopes = tuple((text("scopes") or text("scope")).split())
        return OAuthConfig(client_id, secret, int(port or 0), scopes, text("authServerMetadataUrl"))

    def _mapping(self, key: str) -> dict[str, str]:
        value: Any = self._entry.get(key) or {}
        if not isinstance(value, dict):
            raise ValueError(f"`{key}` must be an object of names and values")
        pairs = cast(dict[Any, Any], value).items()
        return {str(name): self._text(key, each) for name, each in pairs if each is not None}

    def _text(self, key: str, value: Any) -> str:
        if isinstance(value, bool):
            return str(value).lower()
        if not isinstance(value, str | int | float) or "\0" in str(value):
            raise ValueError(f"`{key}` must hold text")
        if "${input:" in str(value):
            raise ValueError(f"`{key}` asks for an editor's input; write ${{VARIABLE}} instead")
        return expand_variables(str(value), self._variable)

    def _variable(self, name: str) -> str | None:
        if name == PROJECT_DIR:
            return self._project
        editors = {
            "workspaceFolder": str(self._workspace),
            "workspaceFolderBasename": self._workspace.name,
            "userHome": os.path.expanduser("~"),
            "pathSeparator": os.sep,
        }
        if value := os.environ.get(name, editors.get(name)):
            self._hide_if_secret(name, value)
        return value

    def _hide_if_secret(self, name: str, value: str) -> None:
        is_long, is_path = len(value) >= _SHORTEST_HIDDEN_VALUE, value.startswith(("/", "~", "."))
        if names_a_secret(name) and is_long and not is_path:
            self._secrets.append(value)
