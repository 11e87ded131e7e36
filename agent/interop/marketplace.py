"""Claude Code's `marketplace.json`."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

from ..protocol.errors import SettingsError
from ..protocol.messages import Json
from ..protocol.text import one_line
from .document import Document, quoted
from .plugins import COMPONENTS, NAME

CLAUDE_INDEX = ".claude-plugin/marketplace.json"
_ON_GITHUB = re.compile(r"\w[\w.-]*/[\w.-]+")


@dataclass(frozen=True)
class Offer:
    """A plugin that a marketplace lists."""

    name: str
    description: str = ""
    source: str = ""
    """The repository that holds it; empty for the marketplace itself."""
    ref: str = ""
    path: str = ""
    manifest: Json = field(default_factory=Json)
    """What the entry says in place of a `plugin.json`, or on top of it."""
    problem: str = ""
    """Why it cannot be fetched."""


def read_marketplace(folder: Path) -> list[Offer]:
    """Raises `SettingsError` if the file is unusable. A bad entry has its `problem`."""
    file = Document(folder / CLAUDE_INDEX, [])
    if not isinstance(entries := file.data.get("plugins"), list):
        raise SettingsError(f"{file.place(('plugins',))}: `plugins` must be a list.")
    root = str(file.mapping(file.data.get("metadata"), ("metadata",)).get("pluginRoot") or "")
    found: list[Offer] = []
    for each in cast(list[Any], entries):
        entry = cast(Json, each) if isinstance(each, dict) else {}
        name, about = (
            str(entry.get("name") or ""),
            one_line(str(entry.get("description") or ""), 300),
        )
        keys = ("name", "version", "description", *COMPONENTS)
        manifest = {key: entry[key] for key in keys if key in entry}
        try:
            if not NAME.fullmatch(name.lower()):
                raise ValueError("an entry needs a `name` of letters, digits, -, _ and dots")
            found.append(Offer(name.lower(), about, *_source(entry.get("source"), root), manifest))
        except ValueError as error:
            problem = f"{file.place(('plugins', name))}: {error}.".removeprefix(f"{folder}/")
            found.append(Offer(one_line(name.lower(), 64) or "?", about, problem=problem))
    return found


def _source(source: Any, root: str) -> tuple[str, str, str]:
    if isinstance(source, str) and source:
        return "", "", f"{root}/{source}" if root and not source.startswith(".") else source
    if not isinstance(source, dict):
        raise ValueError("it needs a `source`")
    given = {key: str(value or "") for key, value in cast(Json, source).items()}
    if (kind := given.get("source", "")) not in ("github", "url", "git-subdir"):
        raise ValueError(f"its source is {quoted(kind)}, and Transom fetches only with git")
    if not (url := given.get("repo") or given.get("url")):
        raise ValueError("its source needs `repo` or `url`")
    if _ON_GITHUB.fullmatch(url):
        url = f"https://github.com/{url.removesuffix('.git')}.git"
    return url, given.get("sha") or given.get("ref", ""), given.get("path", "")
