"""What a client may ask about outside plugins. It needs no session, and runs no plugin's code."""

import os
from collections.abc import Generator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from ...files import fetch
from ...interop.marketplace import CLAUDE_INDEX, Offer
from ...models.registry import child_env
from ...protocol.errors import SettingsError, TransomError
from ...protocol.messages import Json
from ...settings.portable import MANIFEST, is_plugin, read_portable
from ...settings.schema import Settings
from . import install, marketplace, portable
from .catalogue import listing, read_catalogue
from .discovery import plugins_folder
from .install import code_of, remove
from .manifest import read_manifest

__all__ = ["code_of", "listing", "plugins_folder", "remove"]  # offered as they are
_MOST_FETCHED = 10


def installed(settings: Settings) -> tuple[list[Json], list[str]]:
    """A row for each plugin, and remarks on settings that name none."""
    catalogue = read_catalogue(settings)
    return [entry.row() for entry in catalogue.entries], catalogue.remarks


def broken_dependents(settings: Settings, name: str) -> list[str]:
    """The plugins that need this one, and cannot start."""
    return [e.name for e in read_catalogue(settings).entries if name in e.needs and e.problem]


def marketplaces(settings: Settings) -> list[str]:
    if not settings.marketplaces:
        raise SettingsError(install.NO_MARKETPLACE)
    return list(settings.marketplaces)


def search(settings: Settings, source: str, words: list[str]) -> list[Offer]:
    """One marketplace's plugins that match every word. Their `source` is safe to show."""
    return [
        replace(offer, source=marketplace.shown(offer.source))
        for offer in marketplace.offers_of(source, child_env(settings))
        if all(word.casefold() in f"{offer.name} {offer.description}".casefold() for word in words)
    ]


@dataclass(frozen=True)
class Candidate:
    """A plugin that was fetched, or could not be."""

    name: str
    folder: Path | None = None
    """None if it cannot be installed."""
    text: str = ""
    """What it will run and add, or why it cannot be installed."""
    is_name_known: bool = True
    """If not, `name` is that of its folder, and it may be any plugin."""


class Download:
    """The plugins that a URL, a folder or a marketplace's name led to."""

    def __init__(self, settings: Settings, given: str, kept: ExitStack) -> None:
        self._settings, self._kept, self._env = settings, kept, child_env(settings)
        self._given, self._offer = given, install.resolve(settings, given)
        self.source = marketplace.shown(self._offer.source if self._offer else given)
        """Safe to show."""
        self.wanted = self._offer.name if self._offer else ""
        """The plugin's name, if it was asked for by name."""

    def candidates(self, only: Sequence[str]) -> list[Candidate]:
        """Raises `TransomError` if it holds no plugin. Of a marketplace, `only` are fetched."""
        if offer := self._offer:
            root = self._kept.enter_context(marketplace.fetched(offer, self._env))
            if offer.manifest:
                return [self._candidate(root, offer.manifest)]
        else:
            root = self._kept.enter_context(fetch.fetched(self._given, self._env))
        is_marketplace = (root / CLAUDE_INDEX).is_file() and not (root / MANIFEST).exists()
        if not is_marketplace or (is_plugin(root) and not only):
            return [self._candidate(folder, {}) for folder in install.found_in(root)]
        offers = marketplace.claude_offers(root)
        fetches_all = only or sum(bool(each.source) for each in offers) <= _MOST_FETCHED
        return [
            Candidate(each.name, text=f"it lies elsewhere; --only {each.name} fetches it.")
            if (only and each.name not in only) or (each.source and not fetches_all)
            else self._offered(replace(each, source=each.source or str(root)), bool(each.source))
            for each in offers
        ]

    def _offered(self, offer: Offer, is_elsewhere: bool) -> Candidate:
        try:
            folder = self._kept.enter_context(marketplace.fetched(offer, self._env))
        except TransomError as error:
            return Candidate(offer.name, text=str(error))
        found = self._candidate(folder, offer.manifest)
        where = f"\n  From {marketplace.shown(offer.source)}" if is_elsewhere else ""
        return replace(found, text=found.text + where)

    def _candidate(self, folder: Path, listed: Json) -> Candidate:
        name, copy = str(listed.get("name", "")).lower(), folder
        try:
            if os.path.lexists(folder / MANIFEST):
                manifest = read_manifest(folder, folder.name)
                name = manifest.name
                return Candidate(name, folder, install.describe(folder, manifest))
            scratch = self._kept.enter_context(TemporaryDirectory(prefix="transom-"))
            portable.stage(folder, copy := Path(scratch, "plugins", folder.name), listed)
            plugin = read_portable(self._settings, copy)
            return Candidate(plugin.name, copy, portable.describe(plugin, folder))
        except TransomError as error:
            why = str(error).replace(f"{copy}/", "").replace(f"{folder}/", "")
            return Candidate(name or folder.name, text=why, is_name_known=bool(name))


@contextmanager
def fetched(settings: Settings, given: str) -> Generator[Download]:
    """The files last as long as the context."""
    with ExitStack() as kept:
        yield Download(settings, given, kept)


def install_at(folder: Path, target: Path) -> None:
    fetch.copy_folder(folder, target)
