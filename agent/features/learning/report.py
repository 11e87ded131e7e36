"""What was learned, as text for any client."""

from ...protocol.errors import TransomError
from ...protocol.text import one_line, visible
from ...settings.learned import learning_folders
from ...settings.schema import Settings
from .items import FOLDERS, Item
from .learner import A_DAY, requests_today
from .ledger import read_journal
from .survey import Survey

_ORDER = ("waiting", "broken", "active", "tentative", "recorded", "retired", "deleted")
_MOST_CHANGES = 30


def in_order(known: Survey) -> list[Item]:
    kinds = list(FOLDERS)
    return sorted(known.items, key=lambda e: (_ORDER.index(e.status), kinds.index(e.kind), e.id))


def headline(settings: Settings) -> str:
    if not settings.learning.enabled:
        return "Learning is off: nothing is learned or used."
    try:
        return f"Learning is on: {requests_today(settings)} of {A_DAY} requests used today."
    except TransomError as error:
        return f"Learning is on, but makes no requests: {error}"


def overview(settings: Settings, known: Survey) -> str:
    off = " /learning on starts it." * (not settings.learning.enabled)
    lines = [headline(settings) + off, *known.problems]
    for item in in_order(known):
        entry, about = item.entry, one_line(item.content.description or item.content.text, 80)
        counts = f"helped {entry.helped}, hurt {entry.hurt}"
        lines.append(f"- {item.id} ({item.kind}, {item.status}; {counts}): {about}")
    if not known.items and not known.unusable:
        return "\n".join([*lines, "Nothing has been learned yet."])
    return "\n".join([*lines, *known.comparison.lines(), known.comparison.verdict()])


def remarks(known: Survey, item: Item) -> list[str]:
    found = [f"Not used: {one_line(item.content.problem)}."] * (item.status == "broken")
    if item.status == "waiting":
        found.append("It may not come from your own words, so it is not used until you accept it.")
    if item.kind == "lesson" and item.in_use and not item.content.triggers:
        found.append("It has no trigger, so it never matches.")
    if item.in_use and (rival := known.outranking(item)):
        found.append(f"Here, the workspace's {rival.id} outranks it.")
    if twins := known.twins(item):
        found.append(f"Nearly the same as {', '.join(each.id for each in twins)}.")
    return found


def histories(settings: Settings, scope: str) -> dict[str, list[str]]:
    """By item, newest first."""
    found: dict[str, list[str]] = {}
    for line in read_journal(learning_folders(settings)[scope]):
        when, why = str(line["time"])[:16].replace("T", " "), line.get("why")
        change = f"{line['change']}: {why}" if why else str(line["change"])
        found.setdefault(str(line.get("item")), []).append(f"{one_line(when)}  {one_line(change)}")
    return {name: lines[::-1][:_MOST_CHANGES] for name, lines in found.items()}


def detail(settings: Settings, known: Survey, item: Item) -> str:
    entry = item.entry
    lines = [
        f"{item.id} ({item.kind}, {item.status}; helped {entry.helped}, hurt {entry.hurt})",
        str(item.path),
        "",
        visible(item.source.strip()),
        "",
        *histories(settings, item.scope).get(item.name, ()),
        *remarks(known, item),
    ]
    if item.status == "waiting":
        lines.append(f"To accept this text: /learning accept {item.id} {entry.version}")
    return "\n".join(lines)
