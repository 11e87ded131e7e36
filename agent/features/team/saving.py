"""Changes to the team: all are checked before any is written, and the rest of a file stays."""

from pathlib import Path
from typing import Any, cast

from ...files import text as texts
from ...files.edits import adopt_style
from ...formats.errors import YamlError
from ...formats.frontmatter import with_body, with_field
from ...formats.reader import read_text
from ...protocol.errors import ToolError, TransomError
from ...protocol.messages import Json
from ...protocol.text import did_you_mean
from ...settings.home import changing, replace_file
from ...settings.schema import Settings
from ...settings.workspace_state import keeping_trust
from ...state.context import SessionContext
from . import tree
from .folders import home_folder, workspace_folder
from .profile import MAIN, NAME, NAME_RULE, Profile, parse, split_tools
from .team import Team
from .tool_names import ToolNames

FIELDS = ("description", "tools", "tier", "permission", "delegates", "prompt")
_FOREIGN_KEYS = {"tier": "model", "permission": "permissionmode"}


class Refusal(ToolError):
    """A change that cannot be saved. It names the field, so that an editor can mark it."""

    def __init__(self, field: str, problem: str) -> None:
        super().__init__(problem)
        self.field = field


def destination(settings: Settings, name: str, profile: Profile | None) -> Path:
    """Its own file. One that is new, bundled or a plugin's gets a file that outranks those."""
    if profile and profile.path and profile.source in ("workspace", "home"):
        return profile.path
    return (workspace_folder if settings.trust else home_folder)(settings) / f"{name}.md"


def save(team: Team, ctx: SessionContext, changes: dict[str, Json]) -> list[Path]:
    """`changes` has new values by agent and field; None takes a field out."""
    before = dict(team.profiles())
    after, files = dict(before), dict[Path, tuple[bytes, bytes]]()
    for name, fields in changes.items():
        if not NAME.fullmatch(name) or name != name.lower() or name in ("none", "readme"):
            raise Refusal("name", f"{_capitalised(NAME_RULE)}, in lower case.")
        if name in team.library.broken:
            raise Refusal("", f"Mend the file first. {team.library.broken[name]}")
        old = before.get(name)
        path = destination(ctx.settings, name, old)
        if path.exists() and not (old and old.path == path):
            raise Refusal("name", f"{path} holds another agent; choose another name.")
        file = texts.load(path, str(path)) or texts.EMPTY
        text = read_text(old.path) if old and old.path else _written(old)
        for field, value in fields.items():
            text, after[name] = _changed(text, path, field, value)
        if name not in after:
            raise Refusal("description", "Say what this agent is for.")
        _check_tools(ToolNames(team.plugin, ctx), old, after[name])
        files[path] = file.data, file.encode(adopt_style(file.text, text))
    known = tree.faults(before)
    for link, fault in tree.faults(after).items():
        if link not in known:
            # A fault between agents that exist begins with a name, whose case must stay.
            raise Refusal("delegates", f"{fault if link[1] in after else _capitalised(fault)}.")
    for path, (read, data) in files.items():
        with changing(path), keeping_trust(ctx.settings.home, path):
            if (texts.load(path, str(path)) or texts.EMPTY).data != read:
                raise Refusal("", f"{path} was changed by someone else just now; try again.")
            replace_file(path, data)
    return list(files)


def delete(team: Team, name: str) -> Path:
    """Remove an agent's own file, which brings back the profile that it outranked, if any."""
    profiles = team.profiles()
    profile = profiles.get(name)
    if not (profile and profile.path and profile.source in ("workspace", "home")):
        raise ToolError(f"{name} has no file of yours to delete.")
    users = [each.name for each in profiles.values() if name in each.named]
    if users and name not in team.library.outranked:
        raise ToolError(f"Take {name} out of the delegates of {', '.join(users)} first.")
    try:
        profile.path.unlink()
    except OSError as error:
        raise TransomError(f"Cannot delete {profile.path}: {error.strerror}.") from error
    return profile.path


def _check_tools(tools: ToolNames, old: Profile | None, new: Profile) -> None:
    added = [each for each in new.tools or () if not (old and each in (old.tools or ()))]
    for name in tools.unknown(added):
        raise Refusal("tools", f"There is no tool {name}.{did_you_mean(name, tools.names)}")


def _written(profile: Profile | None) -> str:
    """The text of a profile that has no file."""
    text = "---\n---\n"
    if profile and profile.name != MAIN:
        for field in ("description", "tools", "tier", "permission"):
            text = with_field(text, field, _as_written(field, getattr(profile, field)))
        text = with_body(text, profile.prompt)
    return text


def _as_written(field: str, value: Any) -> object:
    """A field's value in the form that a profile's file has; None leaves the field out."""
    if value is None or value == "":
        return None
    if isinstance(value, dict):
        pairs = cast(Json, value).items()
        return {name: " ".join(str(when or "").split()) or None for name, when in pairs} or []
    if isinstance(value, list | tuple):
        value = ", ".join(map(str, cast(list[Any], value))) or "none"
    return ", ".join(split_tools(str(value))) if field == "tools" else " ".join(str(value).split())


def _changed(text: str, path: Path, field: str, value: Any) -> tuple[str, Profile]:
    if field not in FIELDS:
        raise Refusal("", f"There is no field {field}.{did_you_mean(field, FIELDS)}")
    try:
        if field == "prompt":
            text = with_body(text, str(value or ""))
        else:
            text = with_field(text, field, _as_written(field, value))
        if field in _FOREIGN_KEYS:  # which would otherwise speak when this one is taken out
            text = with_field(text, _FOREIGN_KEYS[field], None)
        return text, parse(text, path, "home")
    except YamlError as error:
        problem = _capitalised(error.problem)
        raise Refusal(field, problem if problem.endswith("?") else f"{problem}.") from None


def _capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]
