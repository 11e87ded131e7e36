"""MCP servers as plugins, Claude Code, Codex and OpenCode write them, as entries of `mcp.json`.

Each function raises `ValueError` with a clause that quotes no value, since any may be a token.
"""

import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, cast

from ..protocol.messages import Json
from .document import as_list

_OPEN_FIELDS = {
    "stdio": {"type", "command", "args", "env", "cwd"},
    "streamable-http": {"type", "url", "headers"},
    "sse": {"type", "url", "headers"},
}
_OPEN_VARIABLE = re.compile(r"\$\{(PLUGIN_ROOT|PLUGIN_DATA)\}")


def is_within(path: Path, folder: Path) -> bool:
    return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder))


def of_claude_plugin(entry: Json, variables: Mapping[str, str]) -> Json:
    def filled(text: str) -> str:
        if "${user_config." in text:
            raise ValueError("it needs a `userConfig` value; give it an entry in your own mcp.json")
        return re.sub(r"\$\{(\w+)\}", lambda v: _literal(variables.get(v[1], "")) or v[0], text)

    entry = _with_texts(of_claude(entry), filled)
    entry.pop("trustReadOnlyHints", None)  # that is for the user to say
    if entry.get("command"):
        entry["env"] = _table(entry, "env") | _with_texts(dict(variables), _literal)
    return entry


def of_open_plugin(entry: Json, root: Path, data: Path) -> Json:
    """Agent Plugins fills in two variables, in three fields, and leaves all other text alone."""
    if not (fields := _OPEN_FIELDS.get(str(entry.get("type")))):
        raise ValueError("`type` must be stdio, streamable-http or sse")
    if unknown := sorted(entry.keys() - fields):
        raise ValueError(f"a server of that type has no `{unknown[0][:40]}`")
    if entry["type"] != "stdio":
        return _with_texts(entry, _literal)
    variables = {"PLUGIN_ROOT": str(root), "PLUGIN_DATA": str(data)}

    def filled(text: str) -> str:
        return _OPEN_VARIABLE.sub(lambda found: variables[found[1]], text)

    command, cwd = entry.get("command"), str(entry.get("cwd") or "./")
    if not (isinstance(command, str) and command):
        raise ValueError("it needs `command`")
    if command.startswith("./"):
        if not is_within(root / command, root):
            raise ValueError("`command` leads out of the plugin's folder")
        command = os.path.normpath(root / command)
    if not is_within(root / filled(cwd), data if cwd.startswith("${PLUGIN_DATA}") else root):
        raise ValueError("`cwd` leads out of the plugin's folders")
    own = {
        "command": command,
        "args": _with_texts(as_list(entry.get("args")), filled),
        "env": _with_texts(_table(entry, "env"), filled) | variables,
        "cwd": os.path.normpath(root / filled(cwd)),
    }
    return _with_texts(own, _literal)


def of_claude(entry: Json) -> Json:
    if entry.get("headersHelper"):
        raise ValueError("Transom runs no `headersHelper`")
    if not (entry.get("command") or entry.get("url")):
        raise ValueError("it needs `command` or `url`")
    if entry.get("type") in ("ws", "sdk"):
        raise ValueError("Transom does not speak its `type`")
    return dict(entry)


def of_codex(entry: Json) -> Json:
    """Codex fills in no variables: it names them in keys of their own."""
    if entry.get("enabled_tools") is not None or entry.get("disabled_tools"):
        raise ValueError("it hides some of its tools; add it by hand, with deny rules for those")
    own: Json = {key: entry[key] for key in ("command", "args", "cwd", "url") if key in entry}
    own = _with_texts(
        own | {"env": _table(entry, "env"), "headers": _table(entry, "http_headers")}, _literal
    )
    named = (each for each in as_list(entry.get("env_vars")) if isinstance(each, str))
    own["env"] = {name: f"${{{name}:-}}" for name in named} | own["env"]
    own["headers"] |= {key: f"${{{v}}}" for key, v in _table(entry, "env_http_headers").items()}
    if variable := entry.get("bearer_token_env_var"):
        own["headers"]["Authorization"] = f"Bearer ${{{variable}}}"
    if client := _table(entry, "oauth").get("client_id"):
        own["oauth"] = {"clientId": client}
    return _finished(own, entry)


def of_opencode(entry: Json) -> Json:
    def filled(text: str) -> str:
        if "{file:" in text:
            raise ValueError("it reads a value from a file; add it by hand, with a ${VARIABLE}")
        return re.sub(r"\{env:(\w+)\}", r"${\1}", _literal(text))

    words = as_list(entry.get("command"))
    own: Json = {key: entry.get(key) for key in ("cwd", "url", "headers", "oauth")}
    own |= {
        "command": next(iter(words), ""),
        "args": words[1:],
        "env": _table(entry, "environment"),
    }
    return _finished(_with_texts(own, filled), entry)


def _finished(own: Json, entry: Json) -> Json:
    own["disabled"] = entry.get("enabled") is False or entry.get("disabled") is True
    return of_claude({key: value for key, value in own.items() if value})


def _table(entry: Json, key: str) -> Json:
    value: Any = entry.get(key) or {}
    if not isinstance(value, dict):
        raise ValueError(f"`{key}` must hold names and values")
    return cast(Json, value)


def _literal(text: str) -> str:
    return text.replace("${", "$${")


def _with_texts(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {key: _with_texts(each, change) for key, each in cast(Json, value).items()}
    if isinstance(value, list):
        return [_with_texts(each, change) for each in cast(list[Any], value)]
    return change(value) if isinstance(value, str) else value
