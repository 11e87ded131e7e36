"""Registers the feature `set_ups`."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ...plugins.api import Plugin
from ...protocol.errors import SettingsError
from ...protocol.text import counted, plain
from ...settings.home import changing, read_state, write_state
from ...settings.load import origin_of
from ...settings.portable import portable_plugins
from ...state.context import SessionContext
from ...state.local import SessionLocal
from ...system.project import in_main_checkout

if TYPE_CHECKING:
    from ...interop.document import Remark

_FILE, _VERSION, _MOST_KEPT = "named.json", 1, 2_000
_MOST_SHOWN = 20
_HEADING = "Parts of your set-up have no effect here. After this, only `transom doctor` says so."


async def activate(plugin: Plugin) -> None:
    told = SessionLocal[set[str]](lambda _: set())

    def tell(ctx: SessionContext) -> None:
        """Of a mistake in every session, until it is mended; of the rest only once."""
        if ctx.parent:
            return
        sources = (*origin_of(ctx.settings).claude.read.values(), *portable_plugins(ctx.settings))
        new = [each for source in sources for each in source.remarks if str(each) not in told[ctx]]
        told[ctx].update(map(str, new))
        if mistakes := [each for each in new if each.is_mistake]:
            ctx.notify(_listed(ctx, mistakes, ""), "warning")
        rest = [each for each in new if not each.is_mistake]
        if rest and (rest := _never_named(ctx.settings.home / _FILE, rest, ctx.attended)):
            ctx.notify(f"{_HEADING}\n{_listed(ctx, rest, '• ')}", "warning")

    def settings_changed() -> None:
        for ctx in plugin.open_sessions:
            tell(ctx)

    plugin.on_session(tell)
    plugin.on_settings(settings_changed)


def _listed(ctx: SessionContext, remarks: Sequence["Remark"], bullet: str) -> str:
    lines = [bullet + str(each).removeprefix(f"{ctx.workspace}/") for each in remarks]
    if (more := len(lines) - _MOST_SHOWN) > 0:
        lines[_MOST_SHOWN:] = [f"`transom doctor` lists {counted(more, 'other')}."]
    return plain("\n".join(lines))


def _never_named(path: Path, remarks: Sequence["Remark"], attended: bool) -> list["Remark"]:
    """What only a run without a screen has said may have gone unread, so the app says it too."""

    def key(remark: "Remark") -> str:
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
