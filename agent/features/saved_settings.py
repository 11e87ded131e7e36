"""A settings file that is saved while the app or the server runs counts from the next turn.

Not sooner, so that nothing a turn does can change the rules of that turn.
"""

from collections.abc import Iterator
from typing import cast

from ..files.stamps import Stamp, settled_stamp
from ..plugins.api import PluginApi
from ..protocol.errors import SettingsError
from ..protocol.events import Level
from ..protocol.messages import Json
from ..settings.load import origin_of
from ..tools.scope import Scope


class Follower:
    def __init__(self, api: PluginApi) -> None:
        self._api = api
        self._read = self._stamps()

    async def look(self, scope: Scope, _prompt: str = "") -> None:
        if scope.parent or scope.history.in_turn:
            return
        if (stamps := self._stamps()) == self._read and None not in stamps:
            return
        host, old = self._api.host, self._api.host.settings
        try:
            new = origin_of(old).reload()
        except SettingsError as error:
            self._tell(f"{error}\nUntil that is mended, the earlier settings hold.", "warning")
            return
        self._read = stamps
        changed = list(_differences(old.model_dump(), new.model_dump()))
        waiting = [key for key in origin_of(new).withheld if key not in origin_of(old).withheld]
        if changed or waiting:
            host.reload_settings()
        if changed:
            self._tell(f"Settings changed: {', '.join(changed)}.", "info")
        if waiting:
            self._tell(f"These settings wait for /trust: {', '.join(waiting)}.", "warning")

    def _stamps(self) -> list[Stamp | None]:
        return [settled_stamp(path) for path in origin_of(self._api.host.settings).files]

    def _tell(self, text: str, level: Level) -> None:
        for scope in self._api.scopes:
            if not scope.parent:
                scope.notify(text, level)


def _differences(old: Json, new: Json, prefix: str = "") -> Iterator[str]:
    """Keys only, to the second level: a value may be a secret."""
    for key in old | new:
        before, after = old.get(key), new.get(key)
        if not prefix and isinstance(before, dict) and isinstance(after, dict):
            yield from _differences(cast(Json, before), cast(Json, after), f"{key}.")
        elif before != after:
            yield prefix + key


async def activate(api: PluginApi) -> None:
    if not api.host.resident:  # a program may have changed its settings since it read them
        return
    follower = Follower(api)
    api.on_session(follower.look)
    api.on_prompt(follower.look)
