"""Finding the text that an edit names: exactly, or else with rising tolerance."""

import re
from collections.abc import Iterator
from enum import IntEnum
from functools import partial
from heapq import nlargest
from itertools import islice

from ..protocol.text import with_lf
from .endings import ENDING, line_start

MAX_LISTED = 20
BLANKS = "".join(char for char in map(chr, range(0x3001)) if char.isspace() and char not in "\r\n")
_BLANK = r"[^\S\r\n]"
# The words of a line's content. Each has a pattern for the forms it may take in the file.
WORD = re.compile(rf"{_BLANK}+|\.\.\.|--|\w+|.", re.DOTALL)

_ENDING = r"(?:\r\n|\r(?!\n)|(?<!\r)\n)"
_APOSTROPHES, _QUOTES, _DASHES = "'‘’‚‛′", '"“”„‟″«»', "-‐‑‒–—―−"
_FORMS = {
    **{char: f"[{alike}]" for alike in (_APOSTROPHES, _QUOTES, _DASHES) for char in alike},
    **dict.fromkeys(("...", "…"), r"(?:\.\.\.|…)"),
    **dict.fromkeys("–—", f"(?:--|[{_DASHES}])"),
    "--": f"(?:[{_DASHES}]{{2}}|[–—])",
}
_WITHOUT_TOLERATED = str.maketrans("", "", f"{BLANKS}{_APOSTROPHES}{_QUOTES}{_DASHES}.…\r\n")
_PLAIN = {ord(char): alike[0] for alike in (_APOSTROPHES, _QUOTES, _DASHES) for char in alike}

Span = tuple[int, int]


class Tolerance(IntEnum):
    """What may differ. Each level includes those before it."""

    NOTHING = 0
    ENDINGS = 1
    TYPOGRAPHY = 2
    """Blanks at the end of a line, and the shapes of quotes, dashes and blanks."""
    SPACING = 3
    """Indentation, and the number of blanks between words."""


def locate(text: str, old: str, *, every: bool) -> tuple[list[Span], Tolerance]:
    """Where `old` occurs, at the lowest tolerance that finds it at all.

    With `every`, all places that do not overlap. Otherwise overlapping ones too, since they make
    it ambiguous, and no more than are needed to say so.
    """
    take = partial(_take, most=None if every else MAX_LISTED + 1)
    has_lines = ENDING.search(old) is not None
    # A model cannot see line endings, so "every" cannot depend on them.
    endings_unseen = every and has_lines and "\r" not in old and "\r" in text
    if not endings_unseen and (spans := take(_exact(text, old, every))):
        return spans, Tolerance.NOTHING
    lines = ENDING.split(old)
    start, end = _bounds(text, lines)
    # A plain search rules out most misses, which the patterns below are slow to do.
    if old.translate(_WITHOUT_TOLERATED) not in text[start:end].translate(_WITHOUT_TOLERATED):
        return [], Tolerance.NOTHING
    search = partial(_search, text=text, within=(start, end), every=every)
    if has_lines and (spans := take(search(_ENDING.join(map(re.escape, lines))))):
        return spans, Tolerance.ENDINGS
    for tolerance in (Tolerance.TYPOGRAPHY, Tolerance.SPACING) if old.strip() else ():
        if spans := take(search(_pattern(lines, tolerance))):
            return spans, tolerance
    return [], Tolerance.NOTHING


def split_blanks(line: str) -> tuple[str, str, str]:
    """A line's indentation, content and trailing blanks. A blank line has only the last."""
    filled = line.rstrip(BLANKS)
    content = filled.lstrip(BLANKS)
    return filled[: len(filled) - len(content)], content, line[len(filled) :]


def plain_form(line: str) -> str:
    """What is left of a line without all that `Tolerance.SPACING` lets differ."""
    return " ".join(line.translate(_PLAIN).split())


def word_pattern(word: str, tolerance: Tolerance = Tolerance.SPACING) -> str:
    if word[0] not in BLANKS:
        return _FORMS.get(word) or re.escape(word)
    return f"{_BLANK}++" if tolerance is Tolerance.SPACING else f"{_BLANK}{{{len(word)}}}"


def nearest(text: str, old: str) -> tuple[int, list[str]] | None:
    """The lines most like `old`, and the number of the first. Only ever shown, never edited."""
    lines = with_lf(text).removesuffix("\n").split("\n")
    wanted = [line.strip()[:200] for line in with_lf(old).strip().split("\n")[:40]]
    words = [set(re.findall(r"\w+", line.lower())) for line in wanted]
    places: dict[str, list[int]] = {word: [] for line in words for word in line}
    for number, line in enumerate(lines):
        for word in places.keys() & re.findall(r"\w+", line.lower()):
            places[word].append(number)
    # Each shared word votes for a first line; a rare word counts for more.
    votes = dict.fromkeys(range(min(len(lines), 20)), 0.0)
    for shift, line_words in enumerate(words):
        for word in line_words:
            for number in places[word][:500]:
                first = max(0, number - shift)
                votes[first] = votes.get(first, 0) + 1 / len(places[word])
    if len(wanted) == 1:
        votes = dict.fromkeys(range(min(len(lines), 2000)), 0.0) | votes

    def likeness(first: int) -> float:
        pairs = zip(wanted, lines[first : first + len(wanted)], strict=False)
        return sum(_likeness(ours, theirs.strip()[:400]) for ours, theirs in pairs) / len(wanted)

    best = max(nlargest(400 // len(wanted), votes, key=votes.__getitem__), key=likeness)
    return (best + 1, lines[best : best + len(wanted)]) if likeness(best) >= 0.4 else None


def _likeness(wanted: str, line: str) -> float:
    """Half how alike the two are, half how much of `wanted` the line holds in stretches."""
    from rapidfuzz.distance import Indel

    held = sum(
        block.size for block in Indel.editops(wanted, line).as_matching_blocks() if block.size > 2
    )
    alike = Indel.normalized_similarity(wanted, line)
    return 1.0 if wanted == line else (alike + held / max(1, len(wanted))) / 2


def _take(spans: Iterator[Span], most: int | None) -> list[Span]:
    return list(islice(spans, most))


def _exact(text: str, old: str, every: bool) -> Iterator[Span]:
    start = text.find(old)
    while start >= 0:
        end = start + len(old)
        splits_crlf = any(edge and text.startswith("\r\n", edge - 1) for edge in (start, end))
        if not splits_crlf:
            yield start, end
        start = text.find(old, end if every and not splits_crlf else start + 1)


def _bounds(text: str, lines: list[str]) -> Span:
    """The part of the text that can hold a match, going by the words of the outer lines."""
    last = lines[-1] or lines[-2]
    opening, closing = (re.findall(r"\w+", line)[:20] for line in (lines[0], last))
    start = max([0, *map(text.find, opening)])
    ending = ENDING.search(text, min([len(text), *map(text.rfind, closing)]))
    return line_start(text, start), ending.end() if ending else len(text)


def _search(pattern: str, text: str, within: Span, every: bool) -> Iterator[Span]:
    compiled = re.compile(pattern)
    position, end = within
    while found := compiled.search(text, position, end):
        yield found.span()
        position = found.end() if every else found.start() + 1


def _pattern(lines: list[str], tolerance: Tolerance) -> str:
    parts: list[str] = []
    for index, line in enumerate(lines):
        indent, content, trailing = split_blanks(line)
        first, last = index == 0, index == len(lines) - 1
        if last and not content:
            indent, trailing = trailing, ""
        if tolerance is Tolerance.TYPOGRAPHY:
            part = (f"(?<!{_BLANK})" if first and indent else "") + re.escape(indent)
        elif first:
            part = rf"(?:(?<![^\r\n])|(?<!{_BLANK})(?={_BLANK})){_BLANK}*+" if indent else ""
        else:
            part = f"{_BLANK}*+" if indent or content else ""
        # A tolerant match never starts or ends inside a word.
        if first and not indent and re.match(r"\w", content, re.ASCII):
            part += r"(?a:\b)"
        part += "".join(word_pattern(word, tolerance) for word in WORD.findall(content))
        if not last:
            part += f"{_BLANK}*+" if content or not first else f"(?<!{_BLANK}){_BLANK}*+"
        elif trailing:
            part += rf"(?:{_BLANK}++|(?![^\r\n]))"
        elif re.match(r"\w", content[-1:], re.ASCII):
            part += r"(?a:\b)"
        parts.append(part)
    return _ENDING.join(parts)
