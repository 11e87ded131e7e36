"""`plugin.toml`: all that is known of a plugin before any of its code runs."""

import os
import re
import tomllib
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.version import InvalidVersion, Version

from ...formats.reader import read_text
from ...protocol.errors import SettingsError
from ...protocol.messages import Json
from ...protocol.text import one_line
from ...settings.portable import MANIFEST
from ...settings.sections import Names, Section
from ..checks import checked

API = 1
CODE = "plugin.py"


class _Written(Section):
    api: int
    version: str
    name: str = ""
    description: str = ""
    requires: Names = ()
    priority: int = 0


@dataclass(frozen=True)
class Manifest:
    """A plugin's validated `plugin.toml`."""

    name: str
    version: str
    description: str
    requires: tuple[Requirement, ...]
    priority: int


def read_manifest(folder: str | Path, usual_name: str) -> Manifest:
    data = read_toml(Path(folder, MANIFEST))
    if type(api := data.get("api", API)) is int and api != API:
        advice = "upgrade Transom" if api > API else "it needs an update"
        raise SettingsError(f"It is written for plugin API {api}, and this is API {API}; {advice}.")
    written = checked(_Written, data, f"{MANIFEST}: ")
    name = written.name or usual_name
    if not is_name(name):
        rule = "lower-case letters, digits, - and _, with a letter first"
        raise SettingsError(f"{MANIFEST}: `name` cannot be {one_line(name, 60)}: use {rule}.")
    try:
        Version(written.version)
        requires = tuple(map(Requirement, written.requires))
    except InvalidVersion:
        raise SettingsError(f'{MANIFEST}: `version` should look like "1.0.0".') from None
    except InvalidRequirement:
        raise SettingsError(f'{MANIFEST}: `requires` should look like ["other>=1.2"].') from None
    if not os.path.isfile(f"{folder}/{CODE}"):
        raise SettingsError(f"There is no {CODE} beside its {MANIFEST}.")
    about = one_line(written.description, 300)
    return Manifest(name, written.version, about, requires, written.priority)


def is_name(name: str) -> bool:
    return bool(re.fullmatch(r"[a-z][a-z0-9_-]{0,63}", name))


def read_toml(path: Path) -> Json:
    try:
        return tomllib.loads(read_text(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise SettingsError(f"{path.name} is not valid TOML: {one_line(str(error))}.") from None
