"""What every screen may use of the app: the open sessions, the theme and the terminal."""

import os
import time
from collections.abc import Callable
from typing import Any

from textual import events

from ...agent.protocol.errors import TransomError
from ...agent.protocol.text import plain
from ...agent.settings.home import default_home
from ...widgets import pacing
from ..compat.textual_app import PatchedApp
from .client import SessionClient
from .open_session import OpenSession
from .screen_state import ScreenState
from .themes import ThemeManager


class BaseApp(PatchedApp, inherit_bindings=False):
    """The part of the app that every screen may use, as `screen.transom`."""

    DEFAULT_MODE = "session-1"

    def __init__(self, client: SessionClient) -> None:
        super().__init__(ansi_color=True if "NO_COLOR" in os.environ else None)
        self.shown = OpenSession(client, 1)
        self.sessions = [self.shown]
        self.session_listeners: list[Callable[[], None]] = []
        """Called when what is shown of any open session has changed."""
        self.failure: TransomError | None = None
        """What ended the app, if it was not the user."""
        self.last_input = 0.0
        """When a key was last pressed or text pasted."""
        self.suspended = False
        """Another program has the terminal."""
        self.animation_level = "none"
        self.screen_state = ScreenState(default_home())
        self.themes = ThemeManager(self, self.screen_state, default_home())
        self.themes.show_last_used()

    @property
    def client(self) -> SessionClient:
        """Of the session that is shown. A screen has that of its own session."""
        return self.shown.client

    async def add_session(self, client: SessionClient) -> OpenSession:
        """It starts hidden."""
        raise NotImplementedError

    def show(self, opened: OpenSession) -> None:
        raise NotImplementedError

    def send_to(self, opened: OpenSession, text: str) -> None:
        """As if it had been entered there."""
        raise NotImplementedError

    def close_session(self, opened: OpenSession) -> None:
        raise NotImplementedError

    def sessions_changed(self) -> None:
        for listener in self.session_listeners:
            listener()

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.Key | events.Paste) and not event.is_forwarded:
            self.last_input = time.monotonic()
            pacing.key_pressed()
        await super().on_event(event)

    def child_env(self) -> dict[str, str]:
        """The environment for a program that the screen starts: without model keys."""
        from ...agent.system.keys import Keys

        return (self.client.runtime.keys if self.client.runtime else Keys()).child_env()

    def notify(self, message: str, **options: Any) -> None:  # pyright: ignore[reportIncompatibleMethodOverride]
        """Never markup: a toast often quotes a file or a server."""
        options["markup"] = False
        super().notify(plain(message), **options)

    def crashed(self, error: BaseException) -> None:
        from ...agent.store.diagnostics import unexpected

        if self.failure is None:
            known = isinstance(error, TransomError)
            self.failure = error if known else TransomError(unexpected(error))
