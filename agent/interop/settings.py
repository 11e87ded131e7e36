"""Claude Code's `settings.json`: its deny and ask rules and its hooks."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from ..protocol.errors import SettingsError
from ..protocol.messages import Json
from . import hooks, rules
from .document import Document, Remark, as_list, quoted

_TAKEN = ("$schema", "permissions", "hooks", "disableAllHooks")
_INSTEAD = {
    "sandbox": "Transom has its own; restrict it with deny rules",
    "enabledPlugins": "install each with `transom plugins add`",
    "permissions.defaultMode": "set `permission` or `mode`",
    "permissions.additionalDirectories": "set `add_dirs`",
}


@dataclass(frozen=True)
class ClaudeSettings:
    """What one file comes to in Transom."""

    path: Path
    rules: dict[str, list[str]] = field(default_factory=dict[str, list[str]])
    hooks: dict[str, list[Json]] = field(default_factory=dict[str, list[Json]])
    stops_hooks: bool = False
    remarks: list[Remark] = field(default_factory=list[Remark])


def read_settings(path: Path, anchor: str, earlier: ClaudeSettings | None) -> ClaudeSettings:
    """Never raises. A file that has broken since `earlier` goes on guarding as it did."""
    found = ClaudeSettings(path)
    try:
        file = Document(path, found.remarks)
    except SettingsError as error:
        is_kept = earlier and (earlier.rules or earlier.hooks)
        then = "Its earlier rules and hooks hold." if is_kept else "Its rules and hooks are off."
        return replace(earlier or found, remarks=[Remark(f"{error} {then}", is_mistake=True)])
    permissions = file.mapping(file.data.get("permissions"), ("permissions",))
    for kind in ("deny", "ask"):
        for rule in as_list(permissions.get(kind)):
            if own := _rule(file, kind, rule, anchor):
                found.rules.setdefault(kind, []).extend(own)
    hooks.translate(file, file.data.get("hooks"), {}, found.hooks)
    _name_the_rest(file, permissions)
    return replace(found, stops_hooks=file.data.get("disableAllHooks") is True)


def _rule(file: Document, kind: str, rule: object, anchor: str) -> list[str]:
    try:
        if not isinstance(rule, str):
            raise ValueError("a rule is a string")
        return rules.translate(rule, anchor, denies=kind == "deny")
    except ValueError as error:
        remark = file.unsupported if isinstance(error, rules.Unsupported) else file.mistake
        end = "" if str(error).endswith("?") else "."
        text = f"The {kind} rule {quoted(rule)} does not hold: {error}{end}"
        remark(("permissions", kind, str(rule)), text)
        return []


def _name_the_rest(file: Document, permissions: Json) -> None:
    """Keys only, since a value may be a secret."""
    if as_list(permissions.get("allow")):
        file.unsupported(("permissions", "allow"), "Allow rules are not taken; /rules adds yours.")
    rest = [key for key in file.data if key not in _TAKEN]
    rest += (f"permissions.{key}" for key in permissions if key not in ("allow", "ask", "deny"))
    if rest:
        named = (quoted(key) + (f" ({_INSTEAD[key]})" if key in _INSTEAD else "") for key in rest)
        file.unsupported(tuple(rest[0].split(".")), f"Not used: {', '.join(named)}.")
