"""The changes to Textual's `App` that need its private parts."""

import os
import signal
from types import FrameType

from textual.app import App
from textual.events import ScreenResume, ScreenSuspend
from textual.worker import WorkerFailed

from .textual_input import TerminalDriver, add_alt_keys


class PatchedApp(App[None], inherit_bindings=False):
    """Reads input with our driver, and ends on an error without printing a traceback.

    Textual's traceback shows local variables, which may hold a key.
    """

    def __init__(self, *, ansi_color: bool | None = None) -> None:
        super().__init__(TerminalDriver, ansi_color=ansi_color)
        add_alt_keys()

    def crashed(self, error: BaseException) -> None:
        """Override this to learn of an error that ends the app."""

    async def mount_mode(self, mode: str) -> None:
        """Mount a mode's screen without showing it."""
        await self._init_mode(mode)

    def show_mode(self, mode: str) -> None:
        """`switch_mode` for one that is mounted, without its 50 ms pause and its restyling."""
        self.screen.post_message(ScreenSuspend())
        self._current_mode = mode
        if self.screen._css_update_count != self._css_update_count:  # pyright: ignore[reportPrivateUsage]
            self.refresh_css()
        self.screen.post_message(ScreenResume(refresh_styles=False))

    def ignore_resume_while_closing(self) -> None:
        """A closing terminal sends SIGCONT too. Textual would then start a new thread to read
        keys, which nothing stops, so the process would never end."""
        if self.is_headless or not callable(resume := signal.getsignal(signal.SIGCONT)):
            return

        def continued(number: int, frame: FrameType | None) -> None:
            if self.is_running and not self._exit and os.isatty(0):
                resume(number, frame)

        signal.signal(signal.SIGCONT, continued)

    def _handle_exception(self, error: Exception) -> None:
        self.crashed(error.error if isinstance(error, WorkerFailed) else error)
        super()._handle_exception(error)

    def _print_error_renderables(self) -> None:
        self._exit_renderables.clear()

    def _fatal_error(self) -> None:
        self._close_messages_no_wait()
