"""A marketplace: a git repository, or a folder, with our index of plugins or Claude Code's."""

import re
from collections.abc import Generator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from ...files import fetch
from ...interop.marketplace import CLAUDE_INDEX, Offer, read_marketplace
from ...protocol.errors import SettingsError, TransomError
from ...protocol.text import one_line
from ...settings.sections import Section
from .manifest import checked, is_name, read_toml

INDEX = "marketplace.toml"
_VERSION = 1


class _Listed(Section):
    description: str = ""
    git: str = ""
    ref: str = ""
    path: str = ""


class _Index(Section):
    version: int
    plugins: dict[str, _Listed] = {}  # noqa: RUF012 (pydantic copies it)


def offers_of(marketplace: str, env: dict[str, str]) -> list[Offer]:
    """Each with the repository that holds it: another one, or the marketplace itself."""
    try:
        with fetch.fetched(marketplace, env) as folder:
            offers = _own_offers(folder) if (folder / INDEX).is_file() else claude_offers(folder)
    except TransomError as error:
        raise TransomError(
            f"The marketplace {shown(marketplace)} cannot be used. {error}"
        ) from None
    return [replace(each, source=each.source or marketplace) for each in offers]


def claude_offers(folder: Path) -> list[Offer]:
    """The `source` of one that lies in `folder` is empty."""
    if not (folder / CLAUDE_INDEX).is_file():
        raise SettingsError(f"It holds no {INDEX} or {CLAUDE_INDEX}.")
    offers = read_marketplace(folder)
    no_url = f"{CLAUDE_INDEX}: its source is no git URL."
    return [
        replace(each, problem=no_url) if each.source and not fetch.is_url(each.source) else each
        for each in offers
    ]


def _own_offers(folder: Path) -> list[Offer]:
    data = read_toml(folder / INDEX)
    if type(version := data.get("version")) is int and version > _VERSION:
        raise SettingsError(f"Its index has format version {version}; upgrade Transom.")
    listed = checked(_Index, data, f"{INDEX}: ").plugins
    for name, each in listed.items():
        if not is_name(name) or (each.git and not fetch.is_url(each.git)):
            raise SettingsError(f"{INDEX}: {one_line(name)} has a wrong name or `git` URL.")
    return [
        Offer(name, one_line(each.description, 300), each.git, each.ref, each.path)
        for name, each in listed.items()
    ]


@contextmanager
def fetched(offer: Offer, env: dict[str, str]) -> Generator[Path]:
    if offer.problem:
        raise TransomError(offer.problem)
    with fetch.fetched(offer.source, env, offer.ref) as root:
        if not (folder := (root / offer.path).resolve()).is_relative_to(root):
            raise TransomError(f"The `path` of {offer.name} leads out of its repository.")
        if not folder.is_dir():
            raise TransomError(f"The folder of {offer.name}, {one_line(offer.path)}, is missing.")
        yield folder


def shown(source: str) -> str:
    """Without the token that a URL may hold."""
    return one_line(re.sub(r"(?<=://)[^/@]*@", "", source), 300)
