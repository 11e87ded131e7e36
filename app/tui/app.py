"""The Textual app, from its start in a terminal to its end."""

import asyncio
import os
import signal
import sys
import time
from argparse import Namespace
from itertools import count
from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.worker import Worker

from ...agent.protocol.errors import SettingsError
from ...agent.protocol.text import plain
from ...widgets.messages import CommandRequested, CopyRequested, EditorRequested
from ..launch import settings_from
from .base_app import BaseApp
from .client import SessionClient
from .features import features
from .main_screen import MainScreen
from .open_session import OpenSession
from .presenter import SessionPresenter
from .themes import BUNDLED

_QUIT_WITHIN = 1.5


class TransomApp(BaseApp, inherit_bindings=False):
    """Puts the main screen and the features together for each session, and runs its client."""

    TITLE = "Transom"
    CSS_PATH = BUNDLED / "app.tcss"
    ENABLE_COMMAND_PALETTE = False
    ALLOW_SELECT = False
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("ctrl+q", "quit", "Quit", show=False, priority=True, id="app.quit"),
        Binding(
            "ctrl+c",
            "cancel",
            "Clear the draft, else interrupt; twice to quit",
            show=False,
            priority=True,
            id="app.cancel",
        ),
    ]

    def __init__(self, client: SessionClient) -> None:
        super().__init__(client)
        self.stopped: dict[OpenSession, str] = {}
        """What each session was running when the app ended."""
        self._cancelled_at = float("-inf")
        self._mains: dict[OpenSession, MainScreen] = {}
        self._relays: dict[OpenSession, Worker[None]] = {}
        self._ending: set[asyncio.Task[None]] = set()
        self._numbers = count(2)
        self._asks_to_quit = False
        self._add_mode(self.shown)
        self.session_listeners.append(lambda: self.main.show_sessions())

    @property
    def main(self) -> MainScreen:
        """Of the session that is shown."""
        return self._mains[self.shown]

    def on_ready(self) -> None:
        # From Python 3.12 on, Textual makes tasks eager. The kernel counts on a task not having
        # begun when `create_task` returns, as it is in every other client.
        asyncio.get_running_loop().set_task_factory(None)
        self.ignore_resume_while_closing()
        self._relays[self.shown] = self.run_worker(self._relay(self.shown), name="agent")

    async def on_unmount(self) -> None:
        await self.close_clients()

    async def close_clients(self) -> None:
        self.stopped = self.stopped or {each: each.work for each in self.sessions}
        await asyncio.gather(*(each.client.close() for each in self.sessions), *self._ending)

    async def add_session(self, client: SessionClient) -> OpenSession:
        self.sessions.append(opened := OpenSession(client, next(self._numbers)))
        client.is_shown.clear()
        self._add_mode(opened)
        await self.mount_mode(opened.mode)
        self._relays[opened] = self.run_worker(self._relay(opened), name="agent")
        self.sessions_changed()
        return opened

    def show(self, opened: OpenSession) -> None:
        if opened is not self.shown and opened in self._relays:
            self.client.is_shown.clear()
            self.shown = opened
            self.client.is_shown.set()
            self.show_mode(opened.mode)
            self.main.review_focus.session_shown()
            self.sessions_changed()

    def send_to(self, opened: OpenSession, text: str) -> None:
        self._mains[opened].send(text, follow_up=True)

    def close_session(self, opened: OpenSession) -> None:
        if opened is self.shown:
            self.show(self.sessions[self.sessions.index(opened) - 1])
        self.sessions.remove(opened)
        self.sessions_changed()
        self._relays.pop(opened).cancel()
        del self._mains[opened]
        self.remove_mode(opened.mode)
        self._ending.add(closing := asyncio.create_task(self._close_client(opened.client)))
        closing.add_done_callback(self._ending.discard)
        if (session := opened.client.session) and session.stored:
            self.main.tell(
                f"Closed {opened.label}. `transom --resume {session.id}` goes on with it."
            )

    async def _close_client(self, client: SessionClient) -> None:
        await client.close()
        for text in client.last_words if self.is_running else ():
            self.main.tell(text, "warning")

    def _add_mode(self, opened: OpenSession) -> None:
        def build() -> MainScreen:
            return self._mains.setdefault(opened, MainScreen(self, opened, features()))

        self.add_mode(opened.mode, build)  # pyright: ignore[reportUnknownMemberType]

    async def _relay(self, opened: OpenSession) -> None:
        """One session that cannot open must not end the others."""
        try:
            await opened.client.run(SessionPresenter(self._mains[opened]))
        except Exception as error:
            if not self.sessions[1:]:
                raise
            from ...agent.store.diagnostics import describe

            self.close_session(opened)
            self.main.tell(f"Session {opened.label} has ended: {describe(error)}", "error")

    async def action_quit(self) -> None:
        """It asks first if that would stop work which is out of sight; a second time, it quits."""
        if self._asks_to_quit or not any(s.running for s in self.sessions if s is not self.shown):
            self.exit()
        else:
            self._asks_to_quit = True
            self.run_worker(self._ask_to_quit())

    async def _ask_to_quit(self) -> None:
        from .screens.picker import Picker

        running = {each.label: each for each in self.sessions if each.running}
        choices = {label: f"{each.state}: {each.running}" for label, each in running.items()}
        choices = {"Quit": "Their work stops, and each can be resumed"} | choices
        chosen = await self.push_screen_wait(Picker("Sessions are still running", choices))
        self._asks_to_quit = False
        if chosen in running:
            self.show(running[chosen])
        elif chosen:
            self.exit()

    def signalled(self, number: int) -> None:
        if not (number == signal.SIGINT and self.suspended):  # that ctrl+c was the child's
            self.exit()

    def action_cancel(self) -> None:
        if self.screen is not self.main:
            self.simulate_key("escape")
        else:  # this key has priority, and must not overtake those that were typed before it
            self.main.composer.call_later(self._cancel)

    def _cancel(self) -> None:
        if not self.main.composer.is_empty:
            self.main.composer.clear()
        elif time.monotonic() - self._cancelled_at < _QUIT_WITHIN:
            self.call_later(self.action_quit)
        else:
            self._cancelled_at = time.monotonic()
            self.main.call_later(self.main.action_interrupt)
            self.notify("Press ctrl+c again to quit.", timeout=_QUIT_WITHIN)

    def on_command_requested(self, message: CommandRequested) -> None:
        self.client.submit(message.command)

    def on_copy_requested(self, message: CopyRequested) -> None:
        from .programs import copy

        self.main.attempt(copy(self, message.text, message.what))

    def on_editor_requested(self, message: EditorRequested) -> None:
        from .programs import edit

        self.main.attempt(edit(self, message))


def run_interactive(options: Namespace) -> int:
    """Run the app in this terminal, and say afterwards how to come back."""
    if not (sys.stdin and sys.stdin.isatty() and sys.stdout.isatty()):
        settings_from(options)  # a mistake there is the more useful thing to hear
        raise SettingsError("The app needs a terminal. For a run without one, use -p TEXT.")
    if not os.isatty(2):  # as after `2>log`; Textual draws on this stream
        sys.__stderr__ = sys.__stdout__  # pyright: ignore[reportAttributeAccessIssue]
    for name in ("COLUMNS", "LINES"):  # exported, they would outrank the real size for good
        os.environ.pop(name, None)
    # Keys are read in a thread, which must not wait long for one that is busy drawing.
    sys.setswitchinterval(0.001)
    app = asyncio.run(_run(SessionClient(options)))
    for opened, work in app.stopped.items():
        session, which = opened.client.session, f"session {opened.label}"
        which = which if app.sessions[1:] else "this session"
        if work:
            print(f"Stopped in {which}: {work}")
        for text in opened.client.last_words:
            print(plain(text))
        if session and opened.client.options.demo:
            print(f"The demo's project is in {session.settings.workspace}")
        elif session and session.stored:
            print(f"To continue {which}: transom --resume {session.id}")
    if app.failure:
        raise app.failure
    return 0


async def _run(client: SessionClient) -> TransomApp:
    app = TransomApp(client)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, app.signalled, number)
    try:
        await app.run_async()
    finally:
        await app.close_clients()
    return app
