"""A session as a plugin is given it."""

import copy
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, get_args

from ..protocol.errors import TransomError
from ..protocol.events import Level
from ..protocol.text import plain
from ..state.context import SessionContext
from .loaded import LoadedPlugin


@dataclass(frozen=True, eq=False)
class SessionView(SessionContext):
    """A `SessionContext` with one plugin's stored values. These methods work from any thread."""

    parent: "SessionView | None" = None
    _owner: LoadedPlugin = field(kw_only=True)

    def notify(self, text: str, level: Level = "info") -> None:
        """Tell the user."""
        if level not in get_args(Level):
            raise TransomError("the level is wrong: it should be 'info', 'warning' or 'error'.")
        self._owner.on_loop(lambda: SessionContext.notify(self, plain(str(text)), level))

    def note(self, text: str) -> None:
        """Tell the model, with its next request."""
        self._write(lambda: self.history.note(str(text)))

    def get(self, key: str, default: Any = None) -> Any:
        """What this plugin has `set` in this session, also before it was resumed."""
        value = self.history.get(self._key(key))
        return default if value is None else copy.deepcopy(value)

    def set(self, key: str, value: Any) -> None:
        """Keep a JSON value with the session. None removes it."""
        stored = json.loads(json.dumps(value, allow_nan=False))
        self._write(lambda: self.history.set(self._key(key), stored))

    def _key(self, key: str) -> str:
        return f"plugin.{self._owner.name}.{key}"

    def _write(self, change: Callable[[], None]) -> None:
        if self not in self._owner.registry.sessions:
            raise TransomError("That session is closed.")
        self._owner.on_loop(change)


class SessionViews(Sequence[SessionView]):
    """A view is made only when it is taken out, since a server may have hundreds of sessions."""

    def __init__(self, sessions: Iterable[SessionContext], owner: LoadedPlugin) -> None:
        self._sessions, self._owner = tuple(sessions), owner

    def __len__(self) -> int:
        return len(self._sessions)

    def __iter__(self) -> Iterator[SessionView]:
        return (view_of(ctx, self._owner) for ctx in self._sessions)

    def __getitem__(self, place: int | slice) -> Any:
        return list(self)[place]

    def __contains__(self, ctx: object) -> bool:
        histories = map(attrgetter("history"), reversed(self._sessions))  # mostly a new one asks
        return isinstance(ctx, SessionContext) and ctx.history in histories


def view_of(ctx: SessionContext, owner: LoadedPlugin) -> SessionView:
    parent = ctx.parent and view_of(ctx.parent, owner)
    # A step makes about a hundred views, and a frozen dataclass's `__init__` is slow.
    view = object.__new__(SessionView)
    fields = vars(ctx).copy()
    fields["parent"], fields["_owner"] = parent, owner
    object.__setattr__(view, "__dict__", fields)
    return view
