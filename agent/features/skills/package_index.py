"""Tells uv where the user's pip would look for packages, since uv reads only its own settings."""

import configparser
import os
import sys
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...formats.reader import read_text
from ...protocol.errors import SettingsError

_INDEX_KEYS = ("index", "default-index", "index-url", "extra-index-url", "no-index")
_VARIABLES = {
    "index-url": "UV_DEFAULT_INDEX",
    "extra-index-url": "UV_EXTRA_INDEX_URL",
    "trusted-host": "UV_INSECURE_HOST",
    "cert": "SSL_CERT_FILE",
    "client-cert": "SSL_CLIENT_CERT",
    "proxy": "ALL_PROXY",
}
"""As variables, because `ps` would show a URL's password in an option."""


def for_uv(env: Mapping[str, str]) -> tuple[list[str], dict[str, str]]:
    """Options and variables. Where uv has an index of its own, pip's is not used."""
    pip = _pip_settings(env)
    if _uv_has_index(env):
        pip = {key: value for key, value in pip.items() if key not in _INDEX_KEYS}
    given = {name: " ".join(pip[key].split()) for key, name in _VARIABLES.items() if key in pip}
    if "extra-index-url" in pip:  # uv would stop at the first index that has any version
        given["UV_INDEX_STRATEGY"] = "unsafe-best-match"
    variables = {name: value for name, value in given.items() if not env.get(name)}
    # uv runs in another folder; and unlike pip, it fails on a place that does not exist.
    places = [*env.get("UV_FIND_LINKS", "").split(","), *pip.get("find-links", "").split()]
    places = [p if "://" in p else os.path.abspath(os.path.expanduser(p)) for p in places if p]
    if places := [each for each in places if "://" in each or os.path.exists(each)]:
        variables["UV_FIND_LINKS"] = ",".join(places)
    no_index = pip.get("no-index", "").lower() in ("1", "y", "yes", "t", "true", "on")
    return ["--no-index"] if no_index else [], variables


def _pip_settings(env: Mapping[str, str]) -> dict[str, str]:
    parser = configparser.RawConfigParser(strict=False)
    parser.optionxform = _key  # pyright: ignore[reportAttributeAccessIssue]
    for path in filter(os.path.isfile, _pip_files(env)):
        try:
            parser.read_string(read_text(Path(path)), path)
        except configparser.Error as error:  # its text would quote the line, and so a password
            line = getattr(error, "lineno", 0) or getattr(error, "errors", [(1,)])[0][0]
            raise SettingsError(f"{path}, line {line}: pip's settings cannot be read") from None
    found: dict[str, str] = {}
    for section in filter(parser.has_section, ("global", "install")):
        found.update(parser.items(section))
    found |= {_key(name[4:]): value for name, value in env.items() if name.startswith("PIP_")}
    return {key: value for key, value in found.items() if value}


def _pip_files(env: Mapping[str, str]) -> list[str]:
    """The weakest first, as pip reads them."""
    if (named := env.get("PIP_CONFIG_FILE", "")) == os.devnull:
        return []
    system, user = _config_folders(env)
    if sys.platform == "darwin":
        system = ["/Library/Application Support"]
        own = os.path.expanduser("~/Library/Application Support")
        user = own if os.path.isdir(f"{own}/pip") else user
    users = [os.path.expanduser("~/.pip/pip.conf"), f"{user}/pip/pip.conf"]
    return [
        *(f"{folder}/pip/pip.conf" for folder in system),
        "/etc/pip.conf",
        *([] if os.path.exists(named) else users),
        f"{sys.prefix}/pip.conf",
        named,
    ]


def _uv_has_index(env: Mapping[str, str]) -> bool:
    if any(env.get(f"UV_{key.upper().replace('-', '_')}") for key in _INDEX_KEYS[:-1]):
        return True
    system, user = _config_folders(env)
    files = [f"{folder}/uv/uv.toml" for folder in (user, *system, "/etc")]
    if named := env.get("UV_CONFIG_FILE"):
        files = [named]
    elif env.get("UV_NO_CONFIG", "").lower() in ("1", "true", "yes", "on"):
        files = []
    for path in filter(os.path.isfile, files):
        try:
            table: dict[str, Any] = tomllib.loads(read_text(Path(path)))
        except tomllib.TOMLDecodeError:
            return True  # uv names the mistake
        if any(key in table or key in table.get("pip", ()) for key in _INDEX_KEYS):
            return True
    return False


def _config_folders(env: Mapping[str, str]) -> tuple[list[str], str]:
    user = env.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    return (env.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":"), user


def _key(name: str) -> str:
    return name.lower().replace("_", "-").removeprefix("--")
