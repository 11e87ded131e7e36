"""Registers the feature `saved_settings`."""

from collections.abc import Iterator
from typing import cast

from ...plugins.api import Plugin
from ...protocol.errors import SettingsError
from ...protocol.messages import PERMISSIONS, Json, Permission
from ...settings.load import origin_of
from ...state.context import SessionContext
from ...system.stamps import Stamp, settled_stamp


class SettingsReloader:
    """Reloads the settings when one of their files has been saved."""

    def __init__(self, plugin: Plugin) -> None:
        self._plugin = plugin
        self._read = self._stamps()
        self._warned: set[tuple[str, str]] = set()

    async def look(self, ctx: SessionContext) -> None:
        if ctx.parent or ctx.history.in_turn:
            return
        if (stamps := self._stamps()) == self._read and None not in stamps:
            return
        services, old = self._plugin.services, self._plugin.services.settings
        try:
            new = origin_of(old).reload()
        except SettingsError as error:
            if (ctx.id, str(error)) not in self._warned:
                self._warned.add((ctx.id, str(error)))
                ctx.notify(f"{error}\nUntil that is mended, the earlier settings hold.", "warning")
            return
        self._read = stamps
        self._warned.clear()
        changed = list(_differences(old.model_dump(), new.model_dump()))
        waiting = [key for key in origin_of(new).withheld if key not in origin_of(old).withheld]
        if "permission" in changed:
            self._tighten(new.permission)
        origins = origin_of(old), origin_of(new)
        if changed or any(o.withheld for o in origins) or origins[0].claude != origins[1].claude:
            services.reload_settings()
        for each in self._plugin.open_sessions:
            if changed and not each.parent:
                each.notify(f"Settings changed: {', '.join(changed)}.{_overruled(each, changed)}")
        if waiting:
            ctx.notify(f"These settings wait for /trust: {', '.join(waiting)}.", "warning")

    def _tighten(self, level: Permission) -> None:
        for gate in (ctx.gate for ctx in self._plugin.open_sessions if not ctx.parent):
            if gate.chosen and PERMISSIONS.index(level) < PERMISSIONS.index(gate.chosen):
                gate.chosen = level

    def _stamps(self) -> list[Stamp | None]:
        services = self._plugin.services
        saved = services.state.project.path  # by another of the project's sessions
        origin = origin_of(services.settings)
        return [settled_stamp(path) for path in (*origin.files, *origin.claude.paths, saved)]


def _overruled(ctx: SessionContext, changed: list[str]) -> str:
    """A sentence on what the user has chosen in this session, which outranks a file."""
    has_own_level = ctx.gate.chosen not in (None, ctx.settings.permission)
    kept = ["level"] * ("permission" in changed and has_own_level)
    kept += (
        key for key in ("model", "tier", "effort") if key in changed and key in ctx.route.chosen
    )
    return f" This session keeps the {' and '.join(kept)} that you chose in it." if kept else ""


def _differences(old: Json, new: Json, prefix: str = "") -> Iterator[str]:
    """Keys only, to the second level: a value may be a secret."""
    for key in old | new:
        before, after = old.get(key), new.get(key)
        if not prefix and isinstance(before, dict) and isinstance(after, dict):
            yield from _differences(cast(Json, before), cast(Json, after), f"{key}.")
        elif before != after:
            yield prefix + key


async def activate(plugin: Plugin) -> None:
    if not plugin.services.resident:  # a program may have changed its settings since it read them
        return
    follower = SettingsReloader(plugin)
    plugin.on_session(follower.look)
    plugin.on_work(follower.look)
