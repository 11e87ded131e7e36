"""Reads the dependencies that `tools.py` declares as inline script metadata (PEP 723)."""

import platform
import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, cast

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from ...formats.errors import ParseError
from ...protocol.text import did_you_mean, one_line

_START, _END = "# /// script", "# ///"
_KEYS = ("dependencies", "requires-python", "tool")
_MOST = 200


@dataclass
class Metadata:
    """What a script needs that Transom's own environment is not."""

    dependencies: dict[str, int] = field(default_factory=dict[str, int])
    """Each with its line."""
    other_python: tuple[str, int] | None = None
    """`requires-python` and its line, if this Python does not satisfy it."""
    ignored: str = ""
    """What looks like a declaration, and is none."""


def read(source: str) -> Metadata:
    """Raises `ParseError`."""
    lines = [line.rstrip() for line in source.split("\n")]
    blocks = list(_blocks(lines))
    if not blocks:
        at = next((n for n, line in enumerate(lines, 1) if re.match(r"\s*#\s*///", line)), 0)
        how = f"begin with `{_START}`, go on with `# ` on every line, and end with `{_END}`"
        return Metadata(ignored=f"The block at line {at} is ignored: it must {how}." if at else "")
    if blocks[1:]:
        raise ParseError(blocks[1][0], "there may be only one `script` block")
    start, content = blocks[0]
    try:
        table = tomllib.loads("\n".join(content))
    except tomllib.TOMLDecodeError as error:
        why, _, where = str(error).partition(" (at ")
        line = int(found[1]) if (found := re.match(r"line (\d+)", where)) else len(content)
        raise ParseError(start + line, f"the `script` block is not valid TOML: {why}") from None
    return _Block(start, content, table).metadata()


def _blocks(lines: list[str]) -> Iterator[tuple[int, list[str]]]:
    """The line of each start, and the content up to the last end in that run of comments."""
    start = end = None
    for at, line in enumerate([*lines, ""]):
        is_content = line == "#" or line.startswith("# ")
        if start is not None and (not is_content or line == _START):
            if end:
                yield start + 1, [each[2:] for each in lines[start + 1 : end]]
            start = end = None
        if line == _START:
            start = at
        elif start is not None and line == _END:
            end = at


@dataclass(frozen=True)
class _Block:
    start: int
    content: list[str]
    table: dict[str, Any]

    def metadata(self) -> Metadata:
        self._refuse_own_sources()
        unknown = (key for key in self.table if key not in _KEYS)
        ignored = "".join(
            f"`{one_line(key, 40)}` at line {self._line(key)} is ignored.{did_you_mean(key, _KEYS)}"
            for key in unknown
        )
        return Metadata(self._dependencies(), self._other_python(), ignored)

    def _dependencies(self) -> dict[str, int]:
        given, line = self.table.get("dependencies", []), self._line("dependencies")
        if not isinstance(given, list) or len(cast(list[object], given)) > _MOST:
            raise ParseError(line, f'`dependencies` must be a list such as ["rich"], up to {_MOST}')
        found: dict[str, int] = {}
        for each in cast(list[object], given):
            if not isinstance(each, str):
                raise ParseError(
                    line, f"the dependency {one_line(str(each), 60)} must be in quotes"
                )
            at = self._line(f'"{each}"', f"'{each}'", otherwise=line)
            try:
                requirement = Requirement(each)
            except InvalidRequirement as error:
                why = str(error).partition("\n")[0]
                raise ParseError(at, f"`{one_line(each, 60)}` is no dependency: {why}") from None
            # The running Transom is always there, and an index's may be another project.
            if canonicalize_name(requirement.name) != "transom":
                found.setdefault(str(requirement), at)
        return found

    def _other_python(self) -> tuple[str, int] | None:
        given, line = self.table.get("requires-python", ""), self._line("requires-python")
        wrong = ParseError(line, '`requires-python` must be a version specifier such as ">=3.11"')
        if not isinstance(given, str):
            raise wrong
        try:
            wanted = SpecifierSet(given)
        except InvalidSpecifier:
            raise wrong from None
        own = ".".join(re.findall(r"\d+", platform.python_version())[:3])
        return None if own in wanted else (str(wanted), line)

    def _refuse_own_sources(self) -> None:
        """Ignoring them would fetch a stranger's package of the same name from the usual index."""
        options: Any = self.table
        for key in ("tool", "uv"):
            options = cast(dict[str, Any], options).get(key) if isinstance(options, dict) else None
        for key in cast(dict[str, Any], options) if isinstance(options, dict) else ():
            if key in ("sources", "find-links") or "index" in key:
                how = "write `NAME @ URL`, or set the index in pip's or uv's own settings"
                raise ParseError(self._line(key), f"`tool.uv.{key}` is not supported; {how}")

    def _line(self, *texts: str, otherwise: int = 0) -> int:
        numbered = enumerate(self.content, self.start + 1)
        lines = (n for n, line in numbered if any(text in line for text in texts))
        return next(lines, otherwise or self.start)
