"""The text that replaces a match. What `old` and `new` share keeps the file's own form."""

import re
from typing import Literal, NamedTuple

from ..protocol.approvals import split_lines
from ..protocol.text import with_lf
from .alignment import changes, equal_phrases
from .endings import ENDING, body_of, ending_near, ending_of, line_start, sole_ending
from .indentation import Indentation
from .matching import BLANKS, WORD, Span, Tolerance, split_blanks, word_pattern


class Splice(NamedTuple):
    """`text[start:end]` becomes `new`."""

    start: int
    end: int
    new: str


class _Token(NamedTuple):
    kind: Literal["indent", "word", "end"]
    text: str


def reword(text: str, spans: list[Span], old: str, new: str, tolerance: Tolerance) -> list[Splice]:
    changes_endings = "\r" in old and with_lf(old) == with_lf(new)
    if tolerance is Tolerance.NOTHING and (changes_endings or not ENDING.search(new)):
        return [Splice(*span, new) for span in spans]
    if tolerance <= Tolerance.ENDINGS and (ending := sole_ending(text)):
        adopted = with_lf(new).replace("\n", ending)
        return [Splice(*span, adopted) for span in spans]
    return [_reword_one(text, span, old, new, tolerance) for span in spans]


def _reword_one(text: str, span: Span, old: str, new: str, tolerance: Tolerance) -> Splice:
    start, end = span
    old_lines, new_lines = split_lines(with_lf(old)), split_lines(with_lf(new))
    real_lines = split_lines(text[start:end])
    real_lines += [""] * (len(old_lines) - len(real_lines))
    indentation = None
    if tolerance > Tolerance.ENDINGS:
        indentation, margin = _indentation(text, start, old_lines, new_lines, real_lines)
        start, real_lines[0] = start - len(margin), margin + real_lines[0]
    out: list[str] = []
    done = 0
    for i, old_end, j, new_end in changes(old_lines, new_lines):
        out += real_lines[done:i]
        done = old_end
        ending = ending_of(real_lines[max(0, min(i, old_end - 1))]) or ending_near(text, end)
        tokens = [token for line in new_lines[j:new_end] for token in _tokens(line)]
        forms = [_fresh_form(token, ending, indentation) for token in tokens]
        if j == 0 and forms and tokens[0].kind == "indent" and start > line_start(text, start):
            forms[0] = tokens[0].text  # blanks in the middle of a line
        old_tokens = [token for line in old_lines[i:old_end] for token in _tokens(line)]
        pairs = zip(old_lines[i:old_end], real_lines[i:old_end], strict=True)
        real_forms = [form for line, real in pairs for form in _real_forms(line, real)]
        for x, y, size in equal_phrases(old_tokens, tokens):
            forms[y : y + size] = real_forms[x : x + size]
        out += forms
    return Splice(start, end, "".join(out + real_lines[done:]))


def _indentation(
    text: str, start: int, old_lines: list[str], new_lines: list[str], real_lines: list[str]
) -> tuple[Indentation, str]:
    """Also gives the blanks before the match, when they belong to it."""
    lines = enumerate(zip(old_lines, real_lines, strict=True))
    pairs = {n: (_indent(old), _indent(real)) for n, (old, real) in lines if old.strip()}
    indents = [_indent(line) for line in new_lines if line.strip()]
    margin = text[line_start(text, start) : start]
    if not margin:
        return Indentation([*pairs.values()], indents, text, start), ""
    first = pairs.pop(0, None)
    rest = Indentation([*pairs.values()], indents[1:], text, start)
    # Either all of `old` was moved to the left edge, or it only starts after the indentation.
    if first and not margin.strip(BLANKS) and rest.translate("") == margin:
        return Indentation([("", margin), *pairs.values()], indents, text, start), margin
    return rest, ""


def _indent(line: str) -> str:
    return split_blanks(body_of(line))[0]


def _parts(line: str) -> tuple[str, str, str]:
    """Indentation, content, and trailing blanks with the ending."""
    indent, content, trailing = split_blanks(body_of(line))
    return indent, content, trailing + ending_of(line)


def _tokens(line: str) -> list[_Token]:
    indent, content, end = _parts(line)
    if not content:
        return [_Token("end" if ending_of(line) else "indent", end)]
    words = [_Token("word", word) for word in WORD.findall(content)]
    return [_Token("indent", indent), *words, *([_Token("end", end)] if end else [])]


def _real_forms(line: str, real: str) -> list[str]:
    """How the file spells each of the line's tokens."""
    _, content, end = _parts(line)
    if not content:
        return [real]
    real_indent, real_content, real_end = _parts(real)
    words: list[str] = WORD.findall(content)
    if content != real_content:
        found = re.fullmatch("".join(f"({word_pattern(word)})" for word in words), real_content)
        assert found, "the line was located with these same patterns"
        words = list(found.groups())
    return [real_indent, *words, *([real_end] if end else [])]


def _fresh_form(token: _Token, ending: str, indentation: Indentation | None) -> str:
    if token.kind == "indent" and indentation:
        return indentation.translate(token.text)
    return token.text.replace("\n", ending)
