"""What the model is told of skills before it opens one: the index, searches and hints."""

import math
import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache

from ...files.globs import path_matcher
from ...protocol.errors import ToolError
from ...protocol.text import one_line
from .document import Document

HEADING = "# Skills\nWhen one fits the task, open it with use_skill before you start."
NEWS = "New or changed skills, which use_skill opens:"

_SHORTEST_DESCRIPTION = 40
_SEARCH = "use_skill with query searches them all."


def line(document: Document, limit: int | None = None) -> str:
    text = document.description
    if limit and len(text) > limit:
        cut = text[: limit - 1]
        text = (cut.rpartition(" ")[0] if " " in cut[limit // 2 :] else cut) + "…"
    return f"- {document.name}: {text}"


def listing(heading: str, documents: Sequence[Document], budget: int) -> str:
    """Within `budget` bytes: whole descriptions, else shorter ones, else names, else some names."""

    def described(limit: int | None) -> str:
        return "\n".join([heading, *(line(each, limit) for each in documents)])

    def named(count: int) -> str:
        names = ", ".join(each.name for each in documents[:count])
        more = f" and {len(documents) - count:,} more" if count < len(documents) else ""
        return f"{heading}\n{names}{more}. {_SEARCH}"

    def most(choices: range, render: Callable[[int], str]) -> str:
        fitting = bisect_right(choices, budget, key=lambda each: len(render(each).encode()))
        return render(choices[fitting - 1]) if fitting else ""

    if len(documents) <= budget // len("- a: b\n"):
        if len((whole := described(None)).encode()) <= budget:
            return whole
        if shortened := most(range(_SHORTEST_DESCRIPTION, 2_000), described):
            return shortened
    return most(range(min(len(documents), budget // len("a, ")) + 1), named)


def hint(document: Document) -> str:
    about = one_line(document.description, 160)
    return f"The skill {document.name} may help here (use_skill): {about}"


def names_told(text: str) -> list[str]:
    """The skills that a stored system prompt or note offered, in a listing or a hint."""
    if hinted := re.match(r"The skill (.+?) may help here \(use_skill\): ", text):
        return [hinted[1]]
    heading = NEWS if text.startswith(NEWS) else HEADING
    block = text.partition(f"{heading}\n")[2].partition("\n\n")[0].rstrip()
    if named := re.fullmatch(rf"(?!- )(.*?)(?: and [\d,]+ more)?\. {re.escape(_SEARCH)}", block):
        return named[1].split(", ")
    return names_listed(block)


def names_listed(text: str) -> list[str]:
    return re.findall(r"^- (.+?): ", text, re.MULTILINE)


def stem(word: str) -> str:
    return re.sub(r"(?<=\w{3})(ing|ed|es|s)$", "", word)


def search(documents: Sequence[Document], query: str) -> list[Document]:
    """Best first. Rare words count for more, and so do whole words and words of the name."""
    words = list(dict.fromkeys(_words(query)))[:32]
    texts = [
        (_spaced(each.name), _spaced(" ".join([each.description, *each.keywords])))
        for each in documents
    ]
    scores = [1_000.0 if name == _spaced(query) else 0.0 for name, _ in texts]
    for word in words:
        start = f" {stem(word)}" if word.isascii() else stem(word)  # not every script has spaces
        hits = [
            2 * (start in name) + (start in text) + (f" {word} " in name + text)
            for name, text in texts
        ]
        rarity = math.log(1 + len(hits) / (1 + sum(map(bool, hits))))
        scores = [score + hit * rarity for score, hit in zip(scores, hits, strict=True)]
    ranked = sorted(zip(scores, documents, strict=True), key=lambda pair: -pair[0])
    return [document for score, document in ranked if score]


def triggered(documents: Iterable[Document], text: str, paths: Sequence[str]) -> list[Document]:
    folded = text.casefold()
    return [
        each
        for each in documents
        if any(_mentions(folded, keyword.casefold()) for keyword in each.keywords)
        or any(any(map(_matcher(pattern), paths)) for pattern in each.patterns)
    ]


def _mentions(text: str, keyword: str) -> bool:
    whole = rf"(?<![a-z0-9]){re.escape(keyword)}(?![a-z0-9])"
    return keyword in text and re.search(whole, text) is not None


@lru_cache(maxsize=4_096)
def _matcher(pattern: str) -> Callable[[str], bool]:
    try:
        return path_matcher(pattern)
    except ToolError:
        return pattern.__eq__


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.casefold())


def _spaced(text: str) -> str:
    return f" {' '.join(_words(text))} "
