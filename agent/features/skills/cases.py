"""A skill's trigger cases: reading `evals/triggers.json`, and adding to it."""

import json
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from ...files.endings import adopt_endings
from ...files.text import EMPTY, load
from ...files.write import write_bytes
from ...formats.errors import ParseError, line_at
from ...formats.json_reader import parse_json
from ...formats.reader import read_text
from ...protocol.errors import SettingsError, ToolError
from ...protocol.text import did_you_mean, one_line, with_lf
from ...system.lock import editing
from .document import CASES, Problem

MOST = 200
TEMPLATE = """\
[
  {"query": "A request that should open this skill", "should_trigger": true},
  {"query": "A similar request that should not", "should_trigger": false}
]
"""
_SHAPE = '{"query": "…", "should_trigger": true}'
_TOKEN = re.compile(r'"(?:[^"\\\n]++|\\.)*+"?|//.*|/\*(?s:.*?)(?:\*/|\Z)|[\[\]{},]|[^\s\[\]{},"]+')


@dataclass(frozen=True)
class Case:
    """A request, and whether the skill should open for it."""

    query: str
    should_trigger: bool
    line: int = 0
    span: tuple[int, int] = (0, 0)
    """Where it stands in the file's text."""

    def as_json(self) -> str:
        fields = {"query": self.query, "should_trigger": self.should_trigger}
        return json.dumps(fields, ensure_ascii=False)


def read(folder: str) -> tuple[list[Case], list[Problem]]:
    if not os.path.lexists(path := Path(folder, CASES)):
        return [], []
    try:
        return parse(read_text(path))
    except SettingsError as error:
        return [], [Problem("error", CASES, 0, str(error))]


def parse(text: str) -> tuple[list[Case], list[Problem]]:
    """Each item is read alone, so that a malformed one costs no other."""
    cases: list[Case] = []
    problems: list[Problem] = []
    try:
        spans = _items(text)[0]
    except ParseError as error:
        return [], [Problem("error", CASES, error.line, error.problem)]
    for start, end in spans:
        line = line_at(text, start)
        try:
            cases.append(Case(*_fields(parse_json(text[start:end])), line, (start, end)))
        except ParseError as error:
            problems.append(Problem("error", CASES, line + error.line - 1, error.problem))
    return cases, problems


def as_text(cases: list[Case]) -> str:
    return "[\n" + ",\n".join(f"  {case.as_json()}" for case in cases) + "\n]\n"


def add(folder: Path, case: Case) -> bool:
    """False if it is there already. The rest of the file stays as it was written."""
    with editing(path := folder / CASES):
        file = load(path, CASES) or EMPTY
        text = with_lf(file.text)
        try:
            spans, closing = _items(text)
        except ParseError as error:
            raise ToolError(f"{CASES}, {error}.") from None
        same = next((each for each in parse(text)[0] if each.query == case.query), None)
        if same and same.should_trigger == case.should_trigger:
            return False
        if same:
            text = text[: same.span[0]] + case.as_json() + text[same.span[1] :]
        elif len(spans) == MOST:
            raise ToolError(f"{CASES} already has {MOST} cases.")
        elif closing is None:
            text += as_text([case])
        else:
            end = spans[-1][1] if spans else closing
            comma = "," if spans and "," not in _TOKEN.findall(text[end:closing]) else ""
            before = f"{text[:end]}{comma}{text[end:closing]}".rstrip()
            text = f"{before}\n  {case.as_json()}\n{text[closing:]}"
        write_bytes(path, file.encode(adopt_endings(file.text, text, "\n")), CASES)
    return True


def _items(text: str) -> tuple[list[tuple[int, int]], int | None]:
    """Where each item of the list lies, and its `]`; None if the text has no value at all."""
    spans: list[tuple[int, int]] = []
    tokens = (each for each in _TOKEN.finditer(text) if not each[0].startswith(("//", "/*")))
    if (first := next(tokens, None)) is None:
        return [], None
    depth, is_new = 0, True
    for token in tokens if first[0] == "[" else ():
        if depth == 0 and token[0] == "]" and next(tokens, None) is None:
            return spans, token.start()
        if depth == 0 and token[0] == ",":
            is_new = True
            continue
        start = token.start() if is_new else spans.pop()[0]
        spans.append((start, token.end()))
        depth += (token[0] in ("[", "{")) - (token[0] in ("]", "}"))
        is_new = depth == 0 and token[0] == "}"
        if depth < 0:
            break
        if len(spans) > MOST:
            raise ParseError(line_at(text, start), f"there may be at most {MOST} cases")
    parse_json(text)  # it names a bracket or a quote that is missing
    raise ParseError(line_at(text, first.start()), f"it must hold a list of {_SHAPE}")


def _fields(item: Any) -> tuple[str, bool]:
    if not isinstance(item, dict):
        raise ParseError(1, f"a case must be {_SHAPE}")
    given = cast(dict[str, Any], item)
    for key in ("query", "should_trigger"):
        if key not in given:
            typo = next((each for each in given if did_you_mean(each, [key])), "")
            instead = f", but has `{one_line(typo, 40)}`" if typo else ""
            raise ParseError(1, f"this case has no `{key}`{instead}")
    if not (isinstance(given["query"], str) and given["query"].strip()):
        raise ParseError(1, "`query` must be the text of a request")
    if not isinstance(given["should_trigger"], bool):
        raise ParseError(1, "`should_trigger` must be true or false, without quotes")
    return given["query"], given["should_trigger"]
