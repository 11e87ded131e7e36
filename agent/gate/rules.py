"""The user's rules, such as `shell(git commit *)`, `changes(ruff *)`, `read(P)` and `web(HOST)`."""

import os
import re
import shlex
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path

from ..system.hosts import check_domain, covers, domain_of
from ..system.paths import real, within
from ..system.project import in_main_checkout, project_root

_RULE = re.compile(r"(shell|line|changes|read|write|tool|web)\((.+)\)", re.DOTALL)
_RULE_WORD = re.compile(r"""(?:'[^']*'|"(?:\\.|[^"\\])*"|\\.|\S)+""", re.DOTALL)
_RULE_PIECE = re.compile(r"""'([^']*)'|"((?:\\.|[^"\\])*)"|\\(.)|(.)""", re.DOTALL)
_OPERATOR = re.compile(r" ?([;&|()`]|[<>]+) ?")
_PATH_WILDCARD = re.compile(r"[*?\[\\]")


@dataclass(frozen=True, slots=True)
class ShellRule:
    """A `shell(...)` rule, which matches the words of a simple command."""

    text: str
    words: tuple[str, ...]
    """Without their quotes, and without the trailing `*`."""
    patterns: tuple[str, ...]
    """The same words for fnmatch: only a `*` outside quotes is a wildcard."""
    open_ended: bool

    def matches(self, words: Sequence[str]) -> bool:
        reached = {0}
        for pattern in self.patterns:
            if pattern == "*":
                reached = set(range(min(reached) + 1, len(words) + 1))
            else:
                reached = {n + 1 for n in reached if n < len(words) and _fits(words[n], pattern)}
            if not reached:
                return False
        return self.open_ended or len(words) in reached

    def is_exactly(self, words: Sequence[str]) -> bool:
        return not self.open_ended and tuple(words) == self.words

    def restricts(self, words: Sequence[str]) -> bool:
        """As `matches`, but `rm -rf *` also holds for `rm x -f -r`."""
        if self.matches(words):
            return True
        options = _options(self.words)
        if not (self.open_ended and options and options <= _options(words)):
            return False
        wanted = [pattern for pattern in self.patterns if not pattern.startswith("-")]
        operands = [word for word in words if not word.startswith("-")]
        return len(operands) >= len(wanted) and all(map(_fits, operands, wanted))


def _fits(word: str, pattern: str) -> bool:
    return fnmatchcase(word, pattern)


def _options(words: Sequence[str]) -> set[str]:
    found: set[str] = set()
    for word in words:
        if word.startswith("--"):
            found.add(word)
        elif word.startswith("-"):
            found.update(word[1:])
    return found


@lru_cache(maxsize=1024)
def _shell_rule(text: str, body: str) -> ShellRule:
    written = _RULE_WORD.findall(body)
    open_ended = written[-1:] == ["*"]
    words: list[str] = []
    patterns: list[str] = []
    for word in written[:-1] if open_ended else written:
        plain = pattern = ""
        for single, double, escaped, bare in _RULE_PIECE.findall(word):
            piece = single + re.sub(r'\\([$`"\\])', r"\1", double) + escaped + bare
            plain += piece
            pattern += "*" if bare == "*" else re.sub(r"[*?\[]", r"[\g<0>]", piece)
        words.append(plain)
        patterns.append(pattern)
    return ShellRule(text, tuple(words), tuple(patterns), open_ended)


@lru_cache(maxsize=1024)
def _path_matcher(pattern: str) -> Callable[[str], bool]:
    from pathspec import GitIgnoreSpec

    try:
        return GitIgnoreSpec.from_lines([re.sub(r"^[!#]", r"\\\g<0>", pattern)]).match_file
    except (ValueError, re.error):
        return lambda path: path == pattern.lstrip("/")


class PathRule:
    """A `read(...)` or `write(...)` rule, which matches paths as `.gitignore` does."""

    def __init__(self, text: str, pattern: str, workspace: str, floating: Sequence[str]) -> None:
        """`floating` are the folders in which a bare name, such as `*.lock`, is looked for."""
        self.text = text
        self._checkouts: tuple[str, str] | None = None
        """In a linked worktree: its root, and that of the main checkout, which the rule names."""
        pattern = re.sub(r"^\$(HOME|\{HOME\})(?=/|$)", "~", pattern)
        if "/" not in pattern.rstrip("/").removeprefix("**/") and pattern[0] != "~":
            self._bases = list(floating)
            self._rest = "**" if pattern in (".", "./") else pattern
            return
        names = os.path.expanduser(pattern).split("/")
        fixed = next((n for n, name in enumerate(names) if _PATH_WILDCARD.search(name)), len(names))
        base = os.path.normpath(os.path.join(workspace, "/".join([*names[:fixed], ""])))
        self._bases = list({base, real(base)})
        self._rest = "/".join(["", *names[fixed:]])
        if not within(base, workspace):
            root = project_root(Path(workspace))
            main = in_main_checkout(root)
            if main != root and (within(real(base), str(main)) or within(str(main), real(base))):
                self._checkouts = str(root), str(main)

    @property
    def whole_places(self) -> list[str]:
        """The files or folders that it covers whole. Empty if it picks among their files."""
        return self.bases if self._rest in ("", "/**", "**") else []

    @property
    def bases(self) -> list[str]:
        if not self._checkouts:
            return self._bases
        root, main = self._checkouts
        return [*self._bases, root + real(self._bases[0])[len(main) :]]

    def matches(self, path: str, is_folder: bool = False) -> bool:
        if self._checkouts and within(path, root := self._checkouts[0]):
            original = self._checkouts[1] + path[len(root) :]
            return self._matches(path, is_folder) or self._matches(original, is_folder)
        return self._matches(path, is_folder)

    def _matches(self, path: str, is_folder: bool) -> bool:
        for base in self._bases:
            if not within(path, base):
                continue
            if self._rest in ("", "/**", "**"):
                return True
            relative = path[len(base) :].lstrip("/")
            if relative and _path_matcher(self._rest)(f"{relative}/" if is_folder else relative):
                return True
            if "/" in self._bases:
                # The names of the folders above the workspace must not count for a file in it.
                return False
        return False


class Rules:
    """One list of rules (allow, ask or deny), sorted by kind."""

    def __init__(self, texts: Sequence[str], workspace: str, floating: Sequence[str]) -> None:
        self.shell: list[ShellRule] = []
        self.changes: list[ShellRule] = []
        self.paths: dict[str, list[PathRule]] = {"read": [], "write": []}
        self._lines: list[tuple[str, str]] = []
        self._tools: list[tuple[str, str]] = []
        self._domains: list[tuple[str, str]] = []
        for text in texts:
            rule = _RULE.fullmatch(text)
            if not rule or not (body := rule[2].strip()):
                continue
            if rule[1] == "shell":
                self.shell.append(_shell_rule(text, body))
            elif rule[1] == "changes":
                self.changes.append(_shell_rule(text, body))
            elif rule[1] == "line":
                self._lines.append((text, re.sub(r"[?\[]", r"[\g<0>]", _marked(body))))
            elif rule[1] == "tool":
                self._tools.append((text, body))
            elif rule[1] == "web":
                with suppress(ValueError):
                    self._domains.append((text, check_domain(body)))
            else:
                self.paths[rule[1]].append(PathRule(text, body, workspace, floating))

    def for_tool(self, name: str) -> str | None:
        return next((text for text, body in self._tools if body == name or _fits(name, body)), None)

    def for_host(self, host: str) -> str | None:
        for text, pattern in self._domains:
            if covers(pattern, host) or domain_of(pattern) == domain_of(host):
                return text
        return None

    def for_path(self, kind: str, paths: Sequence[str], is_folder: bool = False) -> str | None:
        for rule in self.paths[kind]:
            if any(rule.matches(path, is_folder) for path in paths):
                return rule.text
        return None

    def for_line(self, line: str, commands: Iterable[str]) -> str | None:
        """A `line(...)` rule matches text, from where one command begins to where one ends."""
        texts = [_marked(each) for each in (line, *commands)] if self._lines else []
        for rule, pattern in self._lines:
            # As in `shell(...)`, a trailing ` *` also stands for no further words.
            for each in {pattern, pattern.replace(" *\0", "\0")}:
                if any(fnmatchcase(text, f"*{each}*") for text in texts):
                    return rule
        return None

    def for_command(self, forms: Sequence[Sequence[str]]) -> str | None:
        rules = (*self.shell, *self.changes)
        return next((rule.text for rule in rules if any(map(rule.restricts, forms))), None)


def _marked(text: str) -> str:
    """With NUL at both ends and around each operator, and single spaces elsewhere."""
    spaced = " ".join(text.replace("\\\n", "").replace("\n", ";").split())
    return _OPERATOR.sub("\0\\1\0", f"\0{spaced}\0").replace("\0\0", "\0")


def shell_rule(words: Sequence[str], *, open_ended: bool) -> str | None:
    """The rule for these words, unless they cannot be written on one line."""
    if not words or not all(word.isprintable() for word in words):
        return None
    return f"shell({shlex.join(words)}{' *' if open_ended else ''})"


def path_rule(kind: str, path: str, *, whole_folder: bool) -> str | None:
    if not path.isprintable():
        return None
    escaped = re.sub(r"[*?\[\]\\]|^~", r"\\\g<0>", path)
    return f"{kind}({escaped}{'/**' if whole_folder else ''})"
