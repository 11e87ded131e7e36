"""The lines that tell where things are in a long file: definitions and headings."""

import os
import re
from collections.abc import Sequence

_MODIFIERS = (
    r"(?:(?:export|default|declare|pub(?:\([\w ]+\))?|public|private|protected|internal|static"
    r"|abstract|final|sealed|open|override|suspend|data|inline|async|unsafe|extern|local) +)"
)
_DEFINITION = re.compile(
    rf"\s*{_MODIFIERS}*(?:def[pm]?|defmodule|class|function\*?|func|fun|fn|sub|proc|struct|enum"
    r"|union|interface|trait|protocol|extension|impl|module|mod|namespace|object|record"
    r"|macro_rules!|message|service|resource)[ <][\w(*\"]"
    # What only the top level's declarations and constants look like.
    rf"|{_MODIFIERS}*(?:type|typedef|const|let|var|val) +\w|[A-Z][A-Z\d_]+ *(?::[^=]+)?=(?!=)"
    # Methods of Java, C#, TypeScript and their like; functions of C and of shells.
    rf"|\s+{_MODIFIERS}+[\w<>\[\], .?]*\w\([^;]*$"
    r"|(?!\s*(?:if|for|while|switch|catch|else|return|with|do)\b)"
    r"(?:\s+\w+|\w[\w:<>,*&~ ]*)\([^;()]*\)(?:: [^;={]+| const)? *\{\s*$"
    r"|\w[\w:<>,*& ]* \**[\w:~]+\([^;=]*[,)]\s*$"
    r"|\s*(?:describe|it|test)\([\"'`]|# %%+ |(?i:create|alter) +(?i:or|table|view|index|function)"
)
_HEADING = r"#{1,6} \S"
_BY_SUFFIX = {
    **dict.fromkeys((".md", ".mdx", ".markdown"), _HEADING),
    **dict.fromkeys((".toml", ".ini", ".cfg"), r"\["),
    **dict.fromkeys((".yaml", ".yml"), r" {0,4}[\w\"'/.$-][^:#]*:\s*$|\w[^:#]*:"),
    ".json": r"[ \t]{1,8}\"[^\"]+\": *[\[{]\s*$",
    ".tex": r"\\(?:chapter|(?:sub)*section)",
    ".adoc": r"={1,6} \S",
    ".html": r"\s*<(?:h[1-4]|head|body|main|section|script|style)\b",
    **dict.fromkeys((".txt", ".log", ".csv", ".tsv", ".jsonl", ".rst"), r"(?!)"),
}
_LOOKED_AT = 200


def landmarks(name: str, lines: Sequence[str], most: int) -> tuple[list[int], bool]:
    """At most `most` line numbers, and whether those are all. The innermost give way first."""
    own = _BY_SUFFIX.get(os.path.splitext(name)[1].lower())
    matches = (re.compile(own) if own else _DEFINITION).match
    depths: dict[int, int] = {}
    in_fence = False
    for number, line in enumerate(lines, 1):
        in_fence ^= own == _HEADING and line.startswith(("```", "~~~"))
        if not in_fence and matches(line[:_LOOKED_AT]):
            depths[number] = len(line) - len(line.lstrip("#" if own == _HEADING else " \t"))
    kept: list[int] = []
    for depth in sorted(set(depths.values())):
        level = [number for number in depths if depths[number] == depth]
        if len(level) > (room := most - len(kept)):
            return sorted(kept + [level[n * len(level) // room] for n in range(room)]), False
        kept += level
    return sorted(kept), True
