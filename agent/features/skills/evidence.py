"""What use says of each skill: its counts and cost, and which are never opened or overlap."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass

from ...protocol.messages import Json
from ...protocol.text import counted, moment, one_line
from ...settings.schema import Settings
from ...store.fts import UNSPACED
from . import index, usage
from .library import Catalogue, Skill
from .scan import LEARNED
from .usage import Use

_OVERLAP = 0.5
"""The share of two descriptions' words that they must have in common (Dice's coefficient)."""
_LEAST_SHARED = 2
_CANDIDATES, _RAREST = 8, 6
_MOST_NAMED, _MOST_ROWS = 10, 200
_FILLER = frozenset(
    """a about an and any are as ask asked asks at be by can do does for from has have help helps
    how if in into is it its of on or s should skill such that the their them then these this to
    use used user users uses using want wants what when whenever which with you your""".split()  # noqa: SIM905
)


@dataclass(frozen=True)
class Evidence:
    """One skill's."""

    skill: Skill
    use: Use
    overlaps: str
    """The skill whose description is most like its own, if that is too much."""

    @property
    def never_opened(self) -> bool:
        return self.use.offered > 0 and not self.use.opened

    def summary(self) -> str:
        use = self.use
        offered = f"offered in {counted(use.offered, 'session')}"
        if not use.opened:
            return f"{offered}, never opened" if use.offered else "not offered yet"
        bad = [f"{n} {word}" for n, word in ((use.undone, "undone"), (use.refused, "refused")) if n]
        opened = f"opened in {counted(use.opened, 'turn')}"
        opened += f" ({', '.join(bad)})" if bad else ""
        return f"{offered}, {opened}, last on {moment(use.last_used or 0)}"

    def as_json(self) -> Json:
        row = self.skill.row
        own = {key: row[key] for key in ("name", "source", "index_tokens", "body_tokens")}
        found = {"never_opened": self.never_opened, "overlaps": self.overlaps or None}
        return {**own, **asdict(self.use), **found}


def gather(settings: Settings, catalogue: Catalogue) -> list[Evidence]:
    """For each skill that is in force and has files, the most opened first. It blocks."""
    skills = [skill for skill in catalogue.ready.values() if skill.path]
    local = {each.name for each in skills if each.source in ("workspace", LEARNED["workspace"])}
    uses = usage.read(settings.home, settings.workspace, local)
    alike = overlapping([skill for skill in skills if skill.document.for_model])
    found = [Evidence(skill, uses[skill.name], alike.get(skill.name, "")) for skill in skills]
    return sorted(found, key=lambda each: (-each.use.opened, -each.use.offered))


def table(found: Sequence[Evidence]) -> str:
    if not found:
        return "There are no skills."
    width = min(28, max(5, *(len(each.skill.name) for each in found)))
    lines = [f"{'Skill':<{width}}  Offered  Opened  Undone  Refused       Tokens  Last used"]
    for each in found[:_MOST_ROWS]:
        use, row = each.use, each.skill.row
        cost = f"{row['index_tokens']:,}+{row['body_tokens']:,}"
        last = moment(use.last_used) if use.last_used else "never"
        counts = f"{use.offered:>7,}  {use.opened:>6,}  {use.undone:>6,}  {use.refused:>7,}"
        lines.append(f"{one_line(row['name'], width):<{width}}  {counts}  {cost:>11}  {last}")
    if found[_MOST_ROWS:]:
        lines.append(f"… {len(found) - _MOST_ROWS:,} more; `transom skills stats --json` has all.")
    lines += ["", "Tokens are those in every request, plus those while it is open."]
    if unused := [each.skill.name for each in found if each.never_opened]:
        lines.append(f"Offered but never opened: {_some(unused, ', ')}.")
    pairs = {tuple(sorted((each.skill.name, each.overlaps))) for each in found if each.overlaps}
    if named := [" and ".join(pair) for pair in sorted(pairs)]:
        lines.append(f"Descriptions that overlap: {_some(named, '; ')}.")
    return "\n".join(lines)


def overlapping(skills: Sequence[Skill]) -> dict[str, str]:
    """Each is compared only with a few that share its rarest words, so the time stays linear."""
    words = [_words(skill.document.description) for skill in skills]
    holders = defaultdict[str, list[int]](list)
    for at, own in enumerate(words):
        for word in own:
            holders[word].append(at)
    found: dict[str, str] = {}
    for at, own in enumerate(words):
        shared = sorted((len(holders[word]), word) for word in own if len(holders[word]) > 1)
        near = {n for _, word in shared[:_RAREST] for n in holders[word][: _CANDIDATES + 1]}
        best = _OVERLAP
        for other in near - {at}:
            common = len(own & words[other])
            share = 2 * common / (len(own) + len(words[other]))
            if share >= best and (common >= _LEAST_SHARED or share == 1):
                best, found[skills[at].name] = share, skills[other].name
    return found


def _words(description: str) -> set[str]:
    text = description.casefold()
    spaced = set(re.findall(rf"[^\W_{UNSPACED}]+", text)) - _FILLER
    pairs = re.findall(rf"(?=([{UNSPACED}]{{2}}))", text)
    return {*(index.stem(word).removesuffix("e") for word in spaced), *pairs}


def _some(names: Sequence[str], between: str) -> str:
    more = f"{between}and {len(names) - _MOST_NAMED:,} more" if names[_MOST_NAMED:] else ""
    return between.join(names[:_MOST_NAMED]) + more
