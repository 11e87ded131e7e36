"""One agent's profile, read from Markdown as Transom or Claude Code writes it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

from ...formats.errors import YamlError
from ...formats.frontmatter import CUT_BY_COMMENT, Frontmatter, read_frontmatter
from ...interop.tools import ABSENT, NOTEBOOK_TOOLS, TOOLS, own_server_name
from ...models.route import TIERS
from ...protocol.messages import PERMISSIONS, Permission
from ...protocol.text import did_you_mean, nearest, one_line, plain
from ...settings.schema import Tier
from .folders import Source

MAIN = "main"
EVERY = "*"
"""Among the main agent's delegates: every profile that is not named there."""
NEVER = "never"
"""The condition that leaves a delegate out."""
NAME = re.compile(r"\w[\w.-]{0,63}")
NAME_RULE = "a name is up to 64 letters, digits, dots, dashes and underscores"

_SHELL = "run_shell"
_KEYS = ("name", "description", "tools", "tier", "permission", "delegates")
_FOREIGN_KEYS = ("disallowedtools", "permissionmode", "isolation")
_MISTAKEN_KEYS = {
    **dict.fromkeys(("allowed-tools", "allowedtools", "allowed_tools"), "tools"),
    **dict.fromkeys(("disallowed-tools", "disallowed_tools"), "disallowedTools"),
}
_FOREIGN_TOOLS = {name: own[0] for name, own in TOOLS.items()} | NOTEBOOK_TOOLS
_UNUSED_KEYS = {"hooks": "hooks", "mcpservers": "mcpServers", "maxturns": "maxTurns"}
_NAMED_ONCE = ("skills", "memory", "effort", "background")
_FOREIGN_TIERS = {"haiku": "fast", "sonnet": "default", "opus": "deep"}
_FOREIGN_LEVELS = {
    "plan": "read-only",
    "readonly": "read-only",
    "read_only": "read-only",
    "default": "ask",
    "manual": "ask",
    "dontask": "ask",
    "acceptedits": "auto-edit",
    "bypasspermissions": "full",
}


@dataclass(frozen=True)
class Profile:
    """An agent's instructions, tools, tier, permission limit and delegates."""

    name: str
    description: str = ""
    prompt: str = ""
    tools: tuple[str, ...] | None = None
    """Names, patterns and skills. None for all of its parent's."""
    without: tuple[str, ...] = ()
    """Tools that it never has."""
    tier: Tier | None = None
    permission: Permission | None = None
    delegates: Mapping[str, str] = field(default_factory=dict[str, str])
    """Whom it may delegate to, each with the condition or ""."""
    source: Source = "bundled"
    path: Path | None = None
    lines: Mapping[str, int] = field(default_factory=dict[str, int])
    remarks: tuple[tuple[int, str], ...] = ()
    """What was understood only in part, by line."""
    commands: tuple[str, ...] = ()
    """Shell rules from `Bash(git diff:*)`. With any, it runs only those and harmless commands."""
    is_isolated: bool = False
    unused: tuple[str, ...] = ()
    """Its fields that have no effect here, and guard nothing."""

    @property
    def named(self) -> list[str]:
        """The delegates that it asks for by name."""
        return [name for name, when in self.delegates.items() if name != EVERY and when != NEVER]

    def place(self, key: str) -> str:
        return f"{self.path}, line {self.lines.get(key, 1)}" if self.path else self.name


DEFAULT_MAIN = Profile(MAIN, delegates={EVERY: ""})


def parse(text: str, path: Path, source: Source) -> Profile:
    """Raises `YamlError` for whatever could give the agent other rights than were meant."""
    if not text.strip():
        raise YamlError(1, "the file is empty")
    head, known = read_frontmatter(text), (*_KEYS, *_FOREIGN_KEYS)
    remarks = [
        (head.lines.get(key, 1), f"`{key}` is ignored. Did you mean {meant}?")
        for key in head.fields
        if key not in known and (meant := _MISTAKEN_KEYS.get(key) or nearest(key, known, 0.8))
    ]
    remarks += head.conflicts
    remarks += (
        (head.lines.get(key, 1), f"`{shown}` is not used: Transom has none for a single agent")
        for key, shown in _UNUSED_KEYS.items()
        if head.fields.get(key)
    )
    if head.is_cut_by_comment("description"):
        remarks.append((head.lines["description"], CUT_BY_COMMENT))
    name = "-".join((_text(head, "name") or path.stem).lower().split())
    if not NAME.fullmatch(name):
        raise YamlError(head.lines.get("name", 1), NAME_RULE)
    prompt = plain(head.body).strip()
    tools = _tools(head, "tools", remarks)
    tier = _choice(head, "tier", TIERS, _FOREIGN_TIERS) or _tier_of_model(head, remarks)
    level = _choice(head, "permission", PERMISSIONS, _FOREIGN_LEVELS) or _choice(
        head, "permissionmode", PERMISSIONS, _FOREIGN_LEVELS
    )
    if name == MAIN and (tier or level):
        key = "tier" if tier else "permission"
        remarks.append(
            (head.lines.get(key, 1), f"the main agent's {key} is a setting, not read here")
        )
        tier = level = None
    return Profile(
        name,
        one_line(_text(head, "description") or prompt.lstrip("# ").partition("\n")[0], 1000),
        prompt,
        None if tools is None or tools in (("*",), ("all",), ("inherit",)) else tools,
        _tools(head, "disallowedtools", []) or (),
        cast(Tier | None, tier),
        cast(Permission | None, level),
        _delegates(head, name),
        source,
        path,
        head.lines,
        tuple(remarks),
        _commands(head),
        _text(head, "isolation").lower() == "worktree",
        tuple(key for key in _NAMED_ONCE if head.fields.get(key)),
    )


def split_tools(text: str) -> list[str]:
    """Apart at commas and spaces, but not inside `Bash(git diff)`."""
    return re.findall(r"[^\s,(]+(?:\([^)]*\))?", text)


def _text(head: Frontmatter, key: str) -> str:
    value = head.fields.get(key)
    if isinstance(value, list | dict):
        if key != "description":
            raise YamlError(head.lines.get(key, 1), f"`{key}` must be one word")
        value = head.written.get(key, "")
    return "" if value in (None, "null", "~") else str(value).strip()


def _choice(
    head: Frontmatter, key: str, own: tuple[str, ...], foreign: dict[str, str]
) -> str | None:
    word = _text(head, key).lower()
    if word in ("", "inherit"):
        return None
    if (word := word if word in own else foreign.get(word, word)) not in own:
        problem = f"`{key}` must be one of {', '.join(own)}.{did_you_mean(word, own)}"
        raise YamlError(head.lines.get(key, 1), problem.rstrip("."))
    return word


def _tier_of_model(head: Frontmatter, remarks: list[tuple[int, str]]) -> str | None:
    model = _text(head, "model").lower()
    tier = next((tier for word, tier in _FOREIGN_TIERS.items() if word in model), model)
    if tier not in (*TIERS, "", "inherit"):
        remarks.append((head.lines.get("model", 1), "`model` is ignored; choose with `tier`"))
    return tier if tier in TIERS else None


def _tools(head: Frontmatter, key: str, remarks: list[tuple[int, str]]) -> tuple[str, ...] | None:
    value, line = head.fields.get(key), head.lines.get(key, 1)
    if value in (None, "", "null", "~"):
        return None
    items = cast(list[Any], value) if isinstance(value, list) else [value]
    if not all(isinstance(item, str) for item in items):
        raise YamlError(line, f"`{key}` must be a list of names, such as: read_file, grep")
    names: list[str] = []
    for entry in split_tools(",".join(items)):
        name, narrowed, _ = entry.partition("(")
        names.append(_FOREIGN_TOOLS.get(name) or own_server_name(name))
        if narrowed and names[-1] != _SHELL:
            remarks.append((line, f"`{entry}` is read as all of {names[-1]}; rules narrow a tool"))
    return tuple(name for name in dict.fromkeys(names) if name != "none" and name not in ABSENT)


def _commands(head: Frontmatter) -> tuple[str, ...]:
    value = head.fields.get("tools") or ""
    items = cast(list[Any], value) if isinstance(value, list) else [value]
    entries = (entry.partition("(") for entry in split_tools(",".join(map(str, items))))
    patterns = [rest[:-1] for name, _, rest in entries if _FOREIGN_TOOLS.get(name, name) == _SHELL]
    if {"", "*"} & set(patterns):
        return ()
    return tuple(f"shell({re.sub(r':[*]$', ' *', pattern)})" for pattern in patterns)


def _delegates(head: Frontmatter, own: str) -> dict[str, str]:
    value, line = head.fields.get("delegates"), head.lines.get("delegates", 1)
    if value in (None, "", "null", "~"):
        return dict(DEFAULT_MAIN.delegates) if own == MAIN else {}
    found: dict[str, str] = {}
    for item in cast(list[Any], value) if isinstance(value, list) else [value]:
        pairs = dict.fromkeys(split_tools(item)) if isinstance(item, str) else item
        if not isinstance(pairs, dict) or any(
            isinstance(when, list | dict) for when in cast(dict[Any, Any], pairs).values()
        ):
            raise YamlError(line, "`delegates` must be names, or `name: condition` lines")
        for name, when in cast(dict[Any, Any], pairs).items():
            found[one_line(str(name)).lower()] = one_line(str(when or ""), 500)
    found.pop("none", None)
    if EVERY in found and own != MAIN:
        raise YamlError(line, "only the main agent may delegate to `*`")
    return found
