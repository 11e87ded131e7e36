"""Making outside text harmless before it is shown or stored."""

import re
import time
from collections.abc import Collection, Iterable
from itertools import islice

_ESCAPE_SEQUENCE = re.compile(
    r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)|\x1b[()*+][0-9A-Za-z]"
)
_CONTROL = r"\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff"
_BIDI = r"\u202a-\u202e\u2066-\u2069\u2028\u2029"
_UNSAFE = re.compile(f"[{_CONTROL}{_BIDI}]")
_UNSEEN = re.compile(rf"[{_CONTROL}{_BIDI}\u061c\u200b\u200e\u200f\u2060\ufeff]")
_COMMANDS_A_TERMINAL = re.compile(r"[\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f]")
_SEPARATOR = re.compile(r"[\x0b\x0c\x85\u2028\u2029]")
_SURROGATE = re.compile(r"[\ud800-\udfff]")


def plain(text: str) -> str:
    """Text without terminal escapes or control characters; tabs and newlines stay."""
    if not _UNSAFE.search(text):
        return text
    return _UNSAFE.sub("", _SEPARATOR.sub(" ", without_escapes(valid_unicode(text))))


def verbatim(text: str) -> str:
    """Text for a file or a pipe: every character, less what would command a terminal."""
    return _COMMANDS_A_TERMINAL.sub("", without_escapes(valid_unicode(text)))


def visible(text: str) -> str:
    """Text with each control or invisible character spelled out, for approvals."""
    return _UNSEEN.sub(_spell, text)


def one_line(text: str, limit: int = 200) -> str:
    """A harmless single line of at most `limit` characters."""
    line = " ".join(plain(text[: limit * 4]).split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


def without_escapes(text: str) -> str:
    """Text without whole escape sequences, such as a command's colours."""
    return _ESCAPE_SEQUENCE.sub("", text)


def valid_unicode(text: str) -> str:
    """Text that can be encoded: undecodable bytes of names and output become U+FFFD."""
    if text.isascii() or not _SURROGATE.search(text):
        return text
    # The round trip also joins a pair that arrived as two halves.
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def overwritten(line: str) -> str:
    """What a progress bar leaves of a line: the text after its last carriage return."""
    return line.rstrip("\r").rpartition("\r")[2]


def with_lf(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def slug(name: str) -> str:
    """Letters and digits, with a hyphen for whatever lay between them."""
    return re.sub(r"[\W_]+", "-", name.lower()).strip("-")


def moment(seconds: float) -> str:
    """A time since the epoch, as the local day and minute."""
    return time.strftime("%d %b %H:%M", time.localtime(seconds))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "s")


def listed(names: Collection[str], most: int = 12, count: int = 0) -> str:
    """The first names, and how many more there are of `count`."""
    more = (count or len(names)) - most
    shown = ", ".join(one_line(name) for name in islice(names, most))
    return f"{shown} and {more:,} more" if more > 0 else shown


def fenced(text: str, language: str = "") -> str:
    """A Markdown code block that nothing in `text` can end."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"


def dollars(amount: float) -> str:
    return f"${amount:,.2f}" if amount >= 0.1 or not amount else f"${amount:.4f}"


def _spell(match: re.Match[str]) -> str:
    code = ord(match[0])
    return chr(0x2400 + code) if code < 0x20 else f"<U+{code:04X}>"


def nearest(word: str, choices: Iterable[str], cutoff: float = 0.6) -> str:
    """The choice that `word` most likely meant, or ""."""
    from rapidfuzz import fuzz, process

    names = list(choices)
    swapped = [name for name in names if sorted(name) == sorted(word)]  # the ratio rates those low
    for candidates in (swapped, names):
        if best := process.extractOne(
            word, candidates, scorer=fuzz.ratio, score_cutoff=cutoff * 100
        ):
            return best[0]
    return ""


def did_you_mean(word: str, choices: Iterable[str], prefix: str = "") -> str:
    """A sentence to append to an error, with its leading space, or ""."""
    return f" Did you mean {prefix}{found}?" if (found := nearest(word, choices)) else ""
