"""One session as one document, with its secrets masked."""

import json
import re
from collections.abc import Iterable
from dataclasses import asdict
from importlib import import_module
from pathlib import Path

from ....context.replayed import result_from
from ....gate.places import has_secret_name
from ....protocol.errors import SessionError
from ....protocol.text import valid_unicode
from ....system.keys import Mask, each_text
from ....system.secrets import Secrets, of_file
from .transcript import Log, Note, Reader, Redact, sub_agent_logs

FORMAT, VERSION = "transom-export", 1
_WORD = re.compile(r"""[^\s'"<>|;&=:()/]+""")
_NUMBERED_LINE = re.compile(r"(?m)^\d+\t(.*)")
_ASSIGNMENT = re.compile(r"(?m)^(?:export +)?[A-Za-z_]\w*=.*")


def document(folder: Path, form: str, known: Redact) -> str:
    """`form` is `json` or the name of a module here. `known` masks today's secrets."""
    log = Log.read(folder)
    agents, problems = sub_agent_logs(folder)
    # The log may hold a secret that the user let through, or that was not yet known.
    shown = Mask(_secrets_shown([log, *agents]))

    def redact(text: str) -> str:
        return shown.apply(known(text))

    transcript = Reader(log, agents, redact).transcript(log)
    if not transcript.items:
        raise SessionError(f"Session {folder.name} has no conversation yet.")
    if form == "json":
        entries = [{**asdict(each), "data": each_text(each.data, redact)} for each in log.branch()]
        about = {"format": FORMAT, "version": VERSION, "id": folder.name, "title": transcript.title}
        whole = {**about, "workspace": transcript.workspace, "entries": entries}
        return valid_unicode(json.dumps(whole, indent=2, ensure_ascii=False)) + "\n"
    transcript.items += (Note(transcript.time, "damage", problem) for problem in problems)
    return import_module(f".{form}", __package__).render(transcript)


def _secrets_shown(logs: Iterable[Log]) -> Secrets:
    """Those in results that showed a secret file, which may have changed or gone since."""
    found: Secrets = {}
    for entry in (entry for log in logs for entry in log.entries.values()):
        if entry.kind != "result":
            continue
        result = result_from(entry.data)
        text, path = result.text, result.shows.get("path") if result.shows else None
        named = f"{path or ''} {result.target}"
        for name in filter(has_secret_name, _WORD.findall(named)):
            if path:
                shown = "\n".join(_NUMBERED_LINE.findall(text))
            elif ".env" in name:  # whatever else a command printed is no part of the file
                shown = "\n".join(_ASSIGNMENT.findall(text))
            else:
                shown = text
            secrets = of_file(name, shown.encode()).secrets
            found |= {text: kept for text, kept in secrets.items() if text not in named}
    return found
