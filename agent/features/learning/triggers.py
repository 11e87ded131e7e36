"""Whether a lesson answers to a cue."""

import re
from functools import lru_cache

from ...files.globs import path_matcher
from ...plugins.extensions import Cue
from ...protocol.errors import ToolError
from .items import Content

_MOST_CHARS = 20_000
# Every cue walks all patterns in order, so a cache smaller than two full stores would never hit.
_matcher = lru_cache(maxsize=4096)(path_matcher)


def why_it_matches(content: Content, cue: Cue) -> str:
    """Or "". A prompt may name a command, quote an error or mention a file, so it gets all."""
    text = _folded(cue.text[:_MOST_CHARS])
    for kind, patterns in content.triggers.items():
        for pattern in patterns if cue.kind in (kind, "prompt") else ():
            if _names_path(pattern, cue) if kind == "path" else _holds(text, _folded(pattern)):
                return f"{kind} “{pattern}”"
    return ""


@lru_cache(maxsize=8)
def _folded(text: str) -> str:
    return " ".join(text.casefold().split())


def _holds(text: str, phrase: str) -> bool:
    """As whole words, so that `npm` is not found in `pnpm`."""
    if phrase not in text:
        return False
    before = r"(?<![a-z0-9_])" * bool(re.match(r"[a-z0-9]", phrase))
    after = r"s?(?![a-z0-9_])" * bool(re.match(r"[a-z0-9]", phrase[-1]))
    return bool(re.search(before + re.escape(phrase) + after, text))


def _names_path(pattern: str, cue: Cue) -> bool:
    paths = _paths_in(cue.text[:_MOST_CHARS]) if cue.kind == "prompt" else [cue.text]
    try:
        return any(map(_matcher(pattern), paths))
    except ToolError:
        return False


@lru_cache(maxsize=1)
def _paths_in(prompt: str) -> list[str]:
    words: list[str] = re.findall(r"[\w./-]+", prompt, re.ASCII)
    return list(dict.fromkeys(word.rstrip(".").removeprefix("./") for word in words))[:300]
