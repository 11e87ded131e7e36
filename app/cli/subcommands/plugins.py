"""`transom plugins`. It runs no plugin's code."""

import json
import os
from argparse import SUPPRESS, ArgumentParser, Namespace
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from ....agent.plugins.loader import service
from ....agent.protocol.errors import TransomError
from ....agent.protocol.text import counted, did_you_mean, plain, visible
from ....agent.settings.schema import Settings
from ... import FAILED, complain
from ...launch import settings_from
from ..confirm import confirmed
from ..shared_options import add_actions

_RELOAD = "Where Transom is running, /plugins reload applies the change."


def configure(parser: ArgumentParser) -> None:
    action = add_actions(parser, "plugin")
    add = action("add", "show what a plugin will run, and install it").add_argument
    add("source", metavar="URL|FOLDER|NAME", help="NAME is looked up in the marketplaces")
    add("--only", action="append", default=[], metavar="NAME", help="just this plugin of several")
    add("--project", action="store_true", help="for this workspace alone")
    add("--replace", action="store_true", help="replace an installed plugin of the same name")
    add("-y", "--yes", action="store_true", default=SUPPRESS, help="do not ask first")
    add = action("remove", "remove an installed plugin").add_argument
    add("plugin", metavar="NAME")
    add("--project", action="store_true", help="this workspace's, if you have one too")
    add = action("search", "search the marketplaces").add_argument
    add("words", nargs="*", metavar="WORD", help="default: list all")


def run(options: Namespace) -> int:
    actions = {"add": _add, "remove": _remove, "search": _search}
    return actions.get(options.action, _list)(settings_from(options), options)


def _list(settings: Settings, options: Namespace) -> int:
    rows, remarks = service.installed(settings)
    print(json.dumps(rows, indent=2) if options.json else service.listing(rows, remarks))
    return 0


def _search(settings: Settings, options: Namespace) -> int:
    installed = {row["name"] for row in service.installed(settings)[0]}
    status = hits = 0
    for marketplace in service.marketplaces(settings):
        try:
            offers = service.search(settings, marketplace, options.words)
        except TransomError as error:
            complain(str(error))
            status = FAILED
            continue
        hits += len(offers)
        for offer in offers:
            mark = " · installed" if offer.name in installed else ""
            print(f"{offer.name}{mark} · {offer.source}")
            for line in filter(None, (offer.description, offer.problem)):
                print(plain(f"  {line}"))
    print("\nInstall one with: transom plugins add NAME" if hits else "No plugin matches.")
    return status


def _add(settings: Settings, options: Namespace) -> int:
    folder = service.plugins_folder(settings, for_user=not options.project)
    with service.fetched(settings, options.source) as download:
        print(f"From {download.source}\n")
        only = [download.wanted] if download.wanted else options.only
        chosen = _choose(download.candidates(only), folder, only, replace=options.replace)
        what = plain(f"{counted(len(chosen), 'plugin')} in {folder}")
        print()
        code = partial(_code_of, chosen.values())
        if not (options.yes or confirmed(f"Install {what}?", f"install {what}", code=code)):
            print("Nothing was installed.")
            return 0
        for name, files in chosen.items():
            service.install_at(files, folder / name)
    print(f"Installed {what}. {_RELOAD}")
    paths = {str(folder / name) for name in chosen}
    rows = service.installed(settings)[0]
    if idle := [row for row in rows if row["path"] in paths and row["state"] != "ready"]:
        print(f"\nThis will not start yet:\n{service.listing(idle)}")
    return 0


def _choose(
    candidates: list[service.Candidate], folder: Path, only: list[str], *, replace: bool
) -> dict[str, Path]:
    """Shows each plugin, and gives the folders of those that can be installed."""
    chosen: dict[str, Path] = {}
    names = [candidate.name for candidate in candidates if candidate.is_name_known]
    for candidate in candidates:
        if only and candidate.name not in only and candidate.is_name_known:
            continue
        if not candidate.folder:
            print(visible(f"{candidate.name}\n  Skipped: {candidate.text}"))
            continue
        print(visible(candidate.text))
        if (name := candidate.name) in chosen:
            print("  Skipped: it repeats a name.")
        elif os.path.lexists(folder / name) and not replace:
            print(plain(f"  Skipped: {folder / name} exists; --replace replaces it."))
        else:
            chosen[name] = candidate.folder
    for name in set(only).difference(names):
        raise TransomError(f"It holds no usable plugin {name}.{did_you_mean(name, names)}")
    if not chosen:
        raise TransomError("Nothing to install.")
    return chosen


def _code_of(folders: Iterable[Path]) -> str:
    return "\n".join(visible(service.code_of(each)) for each in folders)


def _remove(settings: Settings, options: Namespace) -> int:
    done = service.remove(settings, options.plugin, from_project=options.project)
    print(plain(f"{done} {_RELOAD}"))
    if dependents := service.broken_dependents(settings, options.plugin):
        print(f"These need it, and will not start: {', '.join(dependents)}.")
    return 0
