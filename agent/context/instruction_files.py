"""Where instruction files lie, and what they import, as Claude Code and Codex have it."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import cast

from ..formats.frontmatter import read_frontmatter
from ..formats.reader import read_text
from ..interop.places import claude_home, codex_home
from ..protocol.errors import SettingsError
from ..system.project import in_main_checkout, project_root

_MAX_RULE_FOLDERS = 200
_IMPORT = re.compile(r"""(?<![^\s(\[*_"'>])@((?:\\ |[^\s`])+)""")
_NOT_PROSE = re.compile(r"(?<!`)(`++).*?(?<!`)\1(?!`)|<!--.*?(?:-->|\Z)", re.DOTALL)
_PUNCTUATION = ".,;:!?)]*_\"'。，、）"
_PROSE_SUFFIXES = ("", ".md", ".mdx", ".mdc", ".markdown", ".txt")
_SURELY_A_FILE = re.compile(r"(\.\.?|~)/.+|[^*]+\.(md[xc]?|markdown|txt|rst|json|ya?ml|toml)", re.I)


@dataclass(frozen=True)
class Source:
    """An instruction file that is read for where it lies, not because another imports it."""

    path: Path
    personal: bool = False
    """The user's own, so it may lead anywhere."""
    rule_base: Path | None = None
    """For a file of `.claude/rules`: the folder that its `paths` start from."""


def user_sources(home: Path, workspace: Path) -> list[Source]:
    """Transom's own come last, and so have the last word."""
    codex, claude, root = codex_home(), claude_home(), project_root(workspace)
    return [
        *(Source(path, True) for path in (*_agents_file(codex), *_existing(claude, "CLAUDE.md"))),
        *(Source(path, True, root) for path in _rule_files(claude / "rules")),
        *(Source(path, True) for path in (*_agents_file(home), *_existing(home, "CLAUDE.md"))),
    ]


def sources_above(workspace: Path) -> list[Source]:
    """Claude Code also reads above the repository. Outside home, a stranger may write there."""
    home = os.path.realpath(os.path.expanduser("~"))
    root = project_root(workspace)
    above = dict.fromkeys(f for at in (in_main_checkout(root), root) for f in reversed(at.parents))
    folders = (f for f in above if f.is_relative_to(home))
    return [Source(path) for f in folders for path in _existing(f, "CLAUDE.md", "CLAUDE.local.md")]


def sources_in(folder: Path) -> list[Source]:
    """From the shared to the personal. What a worktree lacks, its main checkout may have."""
    places = [*dict.fromkeys((folder, in_main_checkout(folder)))]
    sources = [*map(Source, (*_agents_file(*places), *_first("CLAUDE.md", places)))]
    if claude := [each / ".claude" for each in places if os.path.isdir(f"{each}/.claude")]:
        sources += map(Source, _first("CLAUDE.md", claude))
        rules = {p.relative_to(at): p for at in claude[::-1] for p in _rule_files(at / "rules")}
        sources += (Source(path, False, folder) for path in rules.values())
    sources += map(Source, _first("CLAUDE.local.md", places))
    if own := [each / ".transom" for each in places if os.path.isdir(f"{each}/.transom")]:
        sources += map(Source, (*_agents_file(*own), *_first("CLAUDE.md", own)))
    return sources


@lru_cache(maxsize=256)
def parse_rule(text: str) -> tuple[str, tuple[str, ...]]:
    """A rule's text, and the patterns of the files that it is for. Raises `YamlError`."""
    found = read_frontmatter(text)
    paths: object = found.fields.get("paths") or ""
    listed = cast(list[object], paths) if isinstance(paths, list) else [paths]
    # A comma inside braces belongs to its pattern.
    pieces = (p.strip() for each in listed for p in re.findall(r"(?:\{[^{}]*\}|[^,])+", str(each)))
    return found.body, tuple(piece for piece in pieces if piece not in ("", "**"))


def imports_of(path: Path, text: str) -> Iterator[Path]:
    """What `@path` names. A missing file is given only if it is no person's or package's name."""
    if path.suffix.lower() not in _PROSE_SUFFIXES or not _IMPORT.search(text):
        return
    # An import beside a link's target is what the author saw; one beside the link may exist too.
    folders = dict.fromkeys((Path(os.path.realpath(path)).parent, path.parent))
    for word in _import_words(text):
        names = (word, word.rstrip(_PUNCTUATION), word.partition("#")[0].rstrip(_PUNCTUATION))
        paths = [
            Path(os.path.normpath(folder / os.path.expanduser(name)))
            for name in names
            for folder in folders
        ]
        if found := next(filter(os.path.isfile, paths), None):
            yield found
        elif _SURELY_A_FILE.fullmatch(names[-1]):
            yield paths[-1]


@lru_cache(maxsize=256)
def _import_words(text: str) -> tuple[str, ...]:
    from markdown_it import MarkdownIt

    blocks = MarkdownIt("commonmark").disable("inline").parse(text)
    prose = (_NOT_PROSE.sub(" ", b.content) for b in blocks if b.type in ("inline", "html_block"))
    words = (word.replace("\\ ", " ") for each in prose for word in _IMPORT.findall(each))
    return tuple(dict.fromkeys(words))


def _agents_file(*folders: Path) -> list[Path]:
    """An override stands in for `AGENTS.md`, unless it is empty."""
    for override in _first("AGENTS.override.md", folders):
        try:
            if read_text(override).strip():
                return [override]
        except SettingsError:
            return [override, *_first("AGENTS.md", folders)]
    return _first("AGENTS.md", folders)


def _first(name: str, folders: Iterable[Path]) -> list[Path]:
    return [path for folder in folders for path in _existing(folder, name)][:1]


def _existing(folder: Path, *names: str) -> list[Path]:
    """A broken link counts, so that the user hears of it."""
    paths = (f"{folder}/{name}" for name in names)
    return [Path(path) for path in paths if os.path.lexists(path) and not os.path.isdir(path)]


def _rule_files(top: Path) -> list[Path]:
    found: list[Path] = []
    visited: set[str] = set()
    for folder, inner, names in os.walk(top, followlinks=True):
        if (real := os.path.realpath(folder)) in visited or len(visited) == _MAX_RULE_FOLDERS:
            inner.clear()
            continue
        visited.add(real)
        inner.sort()
        found += (Path(folder, n) for n in sorted(names) if n.endswith(".md") and n[0] != ".")
    return found
