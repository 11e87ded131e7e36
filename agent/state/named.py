"""Tells the user of the parts of a set-up that have no effect here."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from ..interop.document import Remark, not_used
from ..protocol.errors import SettingsError
from ..protocol.text import counted, plain
from ..settings.home import changing, read_state, write_state
from ..system.project import in_main_checkout
from .context import SessionContext

_FILE, _VERSION, _MOST_KEPT = "named.json", 1, 2_000
_MOST_SHOWN = 20
_HEADING = "Parts of your set-up have no effect here. After this, only `transom doctor` says so."


def name(ctx: SessionContext, remarks: Sequence[Remark]) -> None:
    """A mistake each time, until it is mended; the rest only once."""
    if mistakes := [each for each in remarks if each.is_mistake]:
        ctx.notify(_listed(ctx, mistakes, ""), "warning")
    rest = [each for each in remarks if not each.is_mistake]
    if rest and (rest := _never_named(ctx.settings.home / _FILE, rest, ctx.attended)):
        ctx.notify(f"{_HEADING}\n{_listed(ctx, rest, '• ')}", "warning")


def name_unused(ctx: SessionContext, file: object, fields: Sequence[str]) -> None:
    """The fields of a skill, command or agent that have no effect, as it is first used."""
    name(ctx.root, [not_used(file, fields)])


def _listed(ctx: SessionContext, remarks: Sequence[Remark], bullet: str) -> str:
    lines = [bullet + str(each).removeprefix(f"{ctx.workspace}/") for each in remarks]
    if (more := len(lines) - _MOST_SHOWN) > 0:
        lines[_MOST_SHOWN:] = [f"`transom doctor` lists {counted(more, 'other')}."]
    return plain("\n".join(lines))


def _never_named(path: Path, remarks: Sequence[Remark], attended: bool) -> list[Remark]:
    """What only a run without a screen has said may have gone unread, so the app says it too."""

    def key(remark: Remark) -> str:
        file = str(in_main_checkout(Path(remark.place.partition(", line ")[0])))
        return hashlib.sha256(repr((file, remark.text, attended)).encode()).hexdigest()[:16]

    try:
        known = set(read_state(path, _VERSION).get("named", ()))
        if new := [each for each in remarks if key(each) not in known]:
            with changing(path):
                named = [*read_state(path, _VERSION).get("named", ()), *map(key, new)]
                write_state(path, _VERSION, {"named": named[-_MOST_KEPT:]})
    except SettingsError:
        return list(remarks)
    return new
