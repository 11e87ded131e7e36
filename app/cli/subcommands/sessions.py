"""`transom sessions`: list, search, export, recover and delete."""

import json
import sys
import time
from argparse import SUPPRESS, ArgumentParser, Namespace

from ....agent.protocol.errors import SettingsError, TransomError
from ....agent.protocol.text import plain
from ....agent.store import copies
from ....agent.store.index import Listed, listing
from ....agent.store.log import held
from ....agent.store.sessions import StoredSession, find_session
from ...launch import settings_from
from ..confirm import agrees, can_ask

INTERMIXED = True
"""An option may stand between the action and its words."""
_ACTIONS = ("list", "search", "export", "recover", "delete")
_USAGE = "transom sessions [search WORDS | export ID [--format FORMAT] | recover ID | delete ID]"


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("action", nargs="?", default="list", choices=_ACTIONS)
    add("words", nargs="*", metavar="WORDS_OR_ID", help="put -- before a word that starts with -")
    add("--json", action="store_true", help="print a JSON list")
    add("--format", choices=("markdown", "html", "atif"), help="of an export; markdown by default")
    add("-y", "--yes", action="store_true", default=SUPPRESS, help="delete without asking")


def run(options: Namespace) -> int:
    settings, words = settings_from(options), " ".join(options.words).strip()
    if bool(words) == (options.action == "list"):
        raise SettingsError(f"Usage: {_USAGE}")
    if options.action == "export":
        return _export(find_session(settings.home, words), options)
    if options.format:
        raise SettingsError("--format goes with `transom sessions export ID`.")
    if options.action == "delete":
        return _delete(find_session(settings.home, words), asking=not options.yes)
    if options.action == "recover":
        copy, count = copies.recover(find_session(settings.home, words), settings.workspace)
        print(f"Copied {count:,} of its entries, and left the damaged session as it is.")
        print(f"To go on: transom --resume {copy.id}")
        return 0
    rows = [*map(_row, listing(settings.home, words))]
    if options.json:
        print(json.dumps(rows, indent=2))
    else:
        form = "{id}  {updated}  {title}  ({workspace})"
        if words:
            form += "\n    {excerpt}"
        nothing = "No session holds those words." if words else "No sessions yet."
        print(plain("\n".join(form.format(**row) for row in rows)) or nothing)
    return 0


def _row(each: Listed) -> dict[str, object]:
    updated = time.strftime("%Y-%m-%d %H:%M", time.localtime(each.updated))
    hit = {"matches": each.matches, "excerpt": each.excerpt} if each.matches else {}
    about = {"id": each.id, "title": each.title, "workspace": each.workspace}
    return {**about, "updated": updated, **hit}


def _export(session: StoredSession, options: Namespace) -> int:
    import asyncio

    from ....agent.features.sessions.service import exported

    if options.json:
        raise SettingsError("For an export in JSON, use --format atif.")
    # The secrets to mask are those of the session's workspace, wherever this runs.
    is_there = session.workspace and session.workspace.is_dir()
    settings = settings_from(options, **{"workspace": session.workspace} if is_there else {})
    text = asyncio.run(exported(session, options.format or "markdown", settings))
    sys.stdout.buffer.write(text.encode())  # a document is UTF-8 in any locale
    sys.stdout.flush()
    return 0


def _delete(session: StoredSession, *, asking: bool) -> int:
    if holder := held(session.log):
        raise TransomError(f"{holder.fact}, so it was not deleted.")
    if asking:
        if not can_ask():
            raise SettingsError(f"Deleting {session.id} cannot be undone; add -y to do it.")
        if not agrees(f"Delete {session.id}, “{session.title()}”, for good?"):
            print("Nothing was deleted.")
            return 0
    copies.delete(session)
    print(f"Deleted session {session.id}.")
    return 0
