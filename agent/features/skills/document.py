"""Parses a `SKILL.md` or a command file, and checks it against the Agent Skills specification."""

import re
import zlib
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, Literal, cast
from unicodedata import normalize

from ...context.tokens import estimate
from ...formats.errors import YamlError
from ...formats.frontmatter import CUT_BY_COMMENT, Frontmatter, read_frontmatter
from ...protocol.messages import Json
from ...protocol.text import nearest, one_line

FILE = "SKILL.md"
CASES = "evals/triggers.json"
NAME_RULE = "1 to 64 lower-case letters and digits, with single hyphens between them"

_NAME = re.compile(r"(?=.{1,64}$)[^\W_]+(-[^\W_]+)*")
_LIMITS = {"description": 1_024, "compatibility": 500}
_SPECIFIED = ("name", "description", "license", "compatibility", "metadata", "allowed-tools")
_EXTENSIONS = ("triggers", "argument-hint", "disable-model-invocation", "user-invocable")
_LONG_BODY_TOKENS = 5_000
_GUARDS = {
    "hooks": "its `hooks` do not run; move them to the settings",
    "disallowed-tools": "its `disallowed-tools` take no tool away; use a deny rule, or an agent",
}
_UNUSED = ("allowed-tools", "model", "effort", "context", "agent", "arguments", "paths")
"""Fields that do something in Claude Code."""

Level = Literal["error", "warning", "advice"]


@dataclass(frozen=True)
class Problem:
    """Something wrong in a skill's file. An error stops it loading; a warning breaks the spec."""

    level: Level
    file: str
    line: int
    text: str
    is_lapsed_guard: bool = False
    """The file loads, but without a check that its author relied on."""

    def __str__(self) -> str:
        return f"{self.file}{f', line {self.line}' if self.line else ''}: {self.text}"


@dataclass(frozen=True)
class Document:
    """The parsed text of a `SKILL.md` or a command file."""

    name: str
    description: str = ""
    body: str = ""
    hint: str = ""
    for_model: bool = True
    for_user: bool = True
    keywords: tuple[str, ...] = ()
    patterns: tuple[str, ...] = ()
    problems: tuple[Problem, ...] = ()
    unused: tuple[str, ...] = ()
    """Its fields that have no effect here."""

    @cached_property
    def broken(self) -> bool:
        return any(problem.level == "error" for problem in self.problems)

    @cached_property
    def description_version(self) -> int:
        return zlib.crc32(self.description.encode())

    @cached_property
    def body_version(self) -> int:
        return zlib.crc32(self.body.encode("utf-8", "replace"))

    @cached_property
    def body_tokens(self) -> int:
        return estimate(self.body)


def is_valid_name(name: str) -> bool:
    return name == name.lower() and _NAME.fullmatch(name) is not None


def unreadable(name: str, file: str, line: int, why: str) -> Document:
    return Document(name, problems=(Problem("error", file, line, one_line(why, 300)),))


def parse_skill(text: str, folder: str, file: str = FILE) -> Document:
    """Never raises: what is wrong is in `problems`. `folder` is the folder's own name."""
    try:
        head = read_frontmatter(text)
    except YamlError as error:
        return unreadable(one_line(folder), file, error.line, error.problem)
    if not head.present:
        why = "it has no frontmatter: `name` and `description` between two `---` lines"
        return unreadable(one_line(folder), file, 1, why)
    name = one_line(_text(head, "name") or folder, 100)
    problems = [
        Problem("warning", file, line, text) for line, text in head.repairs + head.conflicts
    ]
    problems += (
        Problem(level, file, head.lines.get(key, 1 if key else 0), one_line(text, 300))
        for level, key, text in _violations(head, name, folder, file)
    )
    return _document(head, name, _text(head, "description"), (*problems, *_guards(head, file)))


def parse_command(text: str, name: str, file: str) -> Document:
    try:
        head = read_frontmatter(text)
    except YamlError as error:
        return unreadable(name, file, error.line, error.problem)
    if not head.body:
        return unreadable(name, file, 1, "it holds no prompt")
    first_line = head.body.strip().partition("\n")[0].lstrip("# ")
    return _document(
        head, name, _text(head, "description") or one_line(first_line, 80), _guards(head, file)
    )


def _guards(head: Frontmatter, file: str) -> tuple[Problem, ...]:
    return tuple(
        Problem("warning", file, head.lines.get(key, 1), why, is_lapsed_guard=True)
        for key, why in _GUARDS.items()
        if head.fields.get(key)
    )


def _document(
    head: Frontmatter, name: str, description: str, problems: tuple[Problem, ...]
) -> Document:
    keywords, patterns = _triggers(head.fields)
    return Document(
        name,
        description,
        head.body,
        hint=_text(head, "argument-hint"),
        for_model=_text(head, "disable-model-invocation").lower() not in ("true", "yes", "on", "1"),
        for_user=_text(head, "user-invocable").lower() not in ("false", "no", "off", "0"),
        keywords=keywords,
        patterns=patterns,
        problems=problems,
        unused=tuple(key for key in _UNUSED if _text(head, key) not in ("", "inherit")),
    )


def _text(head: Frontmatter, key: str) -> str:
    value = head.fields.get(key)
    if isinstance(value, list | dict):  # such as `argument-hint: [file]`
        value = head.written.get(key, "")
    return "" if value in (None, "null", "~") else one_line(str(value), 10_000)


def _violations(
    head: Frontmatter, name: str, folder: str, file: str
) -> list[tuple[Level, str, str]]:
    found: list[tuple[Level, str, str]] = []
    fields = head.fields

    def warn(key: str, text: str) -> None:
        found.append(("warning", key, text))

    if not _text(head, "description"):
        found.append(("error", "description", "it has no `description`"))
    elif not isinstance(fields["description"], str):
        warn("description", "`description` should be text; put it in quotes")
    elif head.is_cut_by_comment("description"):
        found.append(("advice", "description", CUT_BY_COMMENT))
    if not _text(head, "name"):
        warn("name", "it has no `name`, so the folder's is used")
    elif not is_valid_name(name):
        warn("name", f"`name` should be {NAME_RULE}")
    elif name != normalize("NFC", folder):
        warn("name", f"`name` differs from the folder's name, {folder}")
    for key, limit in _LIMITS.items():
        if (size := len(_text(head, key))) > limit:
            warn(key, f"`{key}` has {size:,} characters; the limit is {limit:,}")
    metadata = fields.get("metadata") or Json()
    if not isinstance(metadata, dict) or any(
        isinstance(each, list | dict) for each in cast(Json, metadata).values()
    ):
        warn("metadata", "`metadata` should map names to text")
    if not isinstance(fields.get("allowed-tools") or "", str):
        warn("allowed-tools", "`allowed-tools` should be names with spaces between them")
    if file != FILE:
        found.append(("advice", "", f"some agents find the file only if it is called {FILE}"))
    if unknown := [key for key in fields if key not in (*_SPECIFIED, *_EXTENSIONS, *_GUARDS)]:
        named = ", ".join(f"`{key}`{_meant(key)}" for key in unknown[:10])
        warn(unknown[0], f"not in the specification, and ignored: {named}")
    if (size := estimate(head.body)) > _LONG_BODY_TOKENS:
        found.append(("advice", "", f"the body has about {size:,} tokens; move detail into files"))
    return found


@lru_cache(maxsize=256)
def _meant(key: str) -> str:
    guess = nearest(key, _SPECIFIED + _EXTENSIONS, 0.8)
    return f" (`{guess}`?)" if guess else ""


def _triggers(fields: Json) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Keywords and file patterns. Under `metadata`, they keep to the specification."""
    given, metadata = fields.get("triggers"), fields.get("metadata")
    if not given and isinstance(metadata, dict):
        given = cast(Json, metadata).get("triggers")
    keywords: list[str] = []
    patterns: list[str] = []
    for kind, items in cast(Json, given if isinstance(given, dict) else {"": given}).items():
        for item in _items(items):
            is_path = kind in ("files", "paths", "patterns", "globs") or (not kind and "*" in item)
            (patterns if is_path else keywords).append(item)
    return tuple(keywords), tuple(patterns)


def _items(value: Any) -> list[str]:
    if isinstance(value, str):
        value = re.split(r",(?![^{]*\})", value)
    each = cast(list[Any], value) if isinstance(value, list) else []
    return [item.strip() for item in each if isinstance(item, str) and item.strip()]
