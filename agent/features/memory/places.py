"""Where memory is kept, and which of it a session may use."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from ...gate.actions import ReadPath, WritePath
from ...protocol.errors import ToolError
from ...state.context import SessionContext
from ...system.project import in_main_checkout, project_folders

NOTES = "TRANSOM.md"
_WIKI, _ROLES = ".transom/wiki", ".transom/roles"
WORKSPACE, USER = "workspace", "user"
_NOTE_ID = re.compile(r"[wur][0-9a-f]{8}")


class Place(NamedTuple):
    """Where notes or a wiki are kept, and whose they are."""

    label: str
    """`workspace`, `user`, `role NAME`, or `workspace ..` for a folder above, in the project."""
    path: Path
    """A notes file, or a wiki's folder."""

    @property
    def is_above(self) -> bool:
        """Whether it belongs to a folder above the workspace."""
        return self.label.startswith(f"{WORKSPACE} ")


def notes_source(label: str) -> str:
    """The `source` of a row that comes from the notes of this label."""
    return f"{label} notes"


def is_note_id(text: str) -> bool:
    """A note's id is the first letter of its place's label, and eight digits of its digest."""
    return bool(_NOTE_ID.fullmatch(text))


def has_user_memory(ctx: SessionContext) -> bool:
    """Whether the user's own memory may be used. A sub-agent has what its parent has."""
    return has_user_memory(ctx.parent) if ctx.parent else ctx.attended


def notes_place(ctx: SessionContext, label: str) -> Place:
    if label == WORKSPACE:
        return Place(label, _project(ctx) / NOTES)
    if label == USER:
        return Place(label, _home(ctx) / NOTES)
    return Place(label, _roles(ctx) / label.removeprefix("role ") / NOTES)


def wiki_place(ctx: SessionContext, label: str) -> Place:
    return Place(label, (_home(ctx) if label == USER else _project(ctx) / ".transom") / "wiki")


def role_label(role: str) -> str:
    return "role " + (re.sub(r"[^\w-]+", "-", role).strip("-").lower()[:60] or "agent")


def notes_places(ctx: SessionContext, *, all_roles: bool = False) -> list[Place]:
    """Those that the session may use, whether they exist or not."""
    labels = [*_labels(ctx), *([role_label(ctx.role)] if ctx.role else [])]
    if all_roles:
        labels += sorted(f"role {each.parent.name}" for each in _roles(ctx).glob(f"*/{NOTES}"))
    return _distinct([*places_above(ctx, NOTES), *(notes_place(ctx, each) for each in labels)])


def wiki_places(ctx: SessionContext) -> list[Place]:
    own = (wiki_place(ctx, label) for label in _labels(ctx))
    return _distinct([*places_above(ctx, _WIKI), *own])


def places_above(ctx: SessionContext, name: str) -> list[Place]:
    """From the project's root down. Links are skipped: one in a clone could lead anywhere."""
    workspace = _project(ctx)
    return [
        Place(f"{WORKSPACE} {os.path.relpath(folder, workspace)}", folder / name)
        for folder in project_folders(workspace)[:-1]
        if os.path.exists(folder / name) and Path(os.path.realpath(folder / name)) == folder / name
    ]


def readable_paths(ctx: SessionContext) -> list[Path]:
    """The memory outside the workspace that may be read without a question."""
    own = [wiki_place(ctx, USER)] if has_user_memory(ctx) else []
    above = (*places_above(ctx, NOTES), *places_above(ctx, _WIKI))
    return [place.path for place in (*own, *above)]


def in_use(ctx: SessionContext, places: list[Place]) -> list[Place]:
    """Those that exist and that the gate allows, since a clone may hold a link to anywhere."""
    return [each for each in places if os.path.exists(each.path) and may_read(ctx, each)]


def may_read(ctx: SessionContext, place: Place) -> bool:
    return place.label == USER or ctx.gate.allows(ReadPath(place.path))


def check_own_change(ctx: SessionContext, place: Place, path: Path) -> None:
    """A change that the user typed needs no approval, but a deny rule or `read-only` stops it."""
    level = ctx.gate.level
    is_outside = place.label == USER or place.is_above
    level = "full" if is_outside and level != "read-only" else level
    verdict = ctx.gate.policy().judge(WritePath(path), level)
    if verdict.decision == "deny":
        raise ToolError(f"Nothing was changed: {verdict.reason or f'the level is {level}'}.")
    if not may_read(ctx, place):
        raise ToolError(f"Nothing was changed: {ctx.shown(place.path)} may not be read.")


def _labels(ctx: SessionContext) -> list[str]:
    return [WORKSPACE, USER] if has_user_memory(ctx) else [WORKSPACE]


def _home(ctx: SessionContext) -> Path:
    if not has_user_memory(ctx):
        raise ToolError("A headless run uses only the workspace's memory.")
    return ctx.settings.home


def _project(ctx: SessionContext) -> Path:
    """Worktrees share the main checkout's memory, but one made by hand keeps any that it holds."""
    own, original = ctx.workspace, in_main_checkout(ctx.workspace)
    if original == own or not os.path.isdir(original):
        return own
    by_hand = not own.is_relative_to(ctx.settings.home)
    places = (folder / at for folder in project_folders(own) for at in (NOTES, _WIKI, _ROLES))
    return own if by_hand and any(map(os.path.exists, places)) else original


def _roles(ctx: SessionContext) -> Path:
    return _project(ctx) / _ROLES


def _distinct(places: list[Place]) -> list[Place]:
    """In the home folder as a workspace, two places are one, and it is the user's."""
    return list({place.path: place for place in places}.values())
