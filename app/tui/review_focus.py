"""When Review takes the keyboard, and when it gives it back."""

import time
from collections.abc import Callable

from textual.screen import Screen
from textual.timer import Timer

from ...agent.protocol import events
from ...widgets.arrangement import REVIEW
from ...widgets.composer import Composer
from ...widgets.panes import Panes
from ...widgets.review import Review
from .base_app import BaseApp
from .open_session import OpenSession

QUIET_SECONDS = 0.5


class ReviewFocus:
    """Sizes the Review pane, and focuses it for an approval unless the user is typing."""

    def __init__(
        self,
        app: BaseApp,
        opened: OpenSession,
        screen: Screen[None],
        panes: Panes,
        review: Review,
        composer: Composer,
        focus_composer: Callable[[], None],
    ) -> None:
        self._app, self._screen, self._panes = app, screen, panes
        self._review, self._composer, self._focus_composer = review, composer, focus_composer
        self._opened = opened
        self._timer: Timer | None = None
        self._was_active = False

    def handle(self, event: events.Event) -> None:
        if isinstance(event, events.ApprovalRequested) and self._timer is None:
            self._await_quiet()
        elif isinstance(event, events.DiffShown) and self._composer.is_empty:
            self.review_changed()
            self._panes.go_to(REVIEW)

    def session_shown(self) -> None:
        """Keys that are on their way were meant for the session before, so Review gets none."""
        if self._screen.focused is self._review:
            self._focus_composer()
        if self._review.active:
            self.review_changed()
        if self._review.waiting:
            self._await_quiet()

    def review_changed(self) -> None:
        review, panes = self._review, self._panes
        if self._timer and not review.waiting:
            self._timer.stop()
            self._timer = None
        has_keys = panes.zoomed == REVIEW or self._screen.focused in (review, None)
        if self._was_active and not review.active and has_keys:
            self._focus_composer()
        self._was_active = review.active
        pane = panes.panes[REVIEW]
        whose = f" in {self._opened.label}" if self._app.sessions[1:] else ""
        pane.note = f"{review.waiting} waiting{whose}" if review.waiting else ""
        pane.set_class(bool(review.waiting), "-waiting")
        panes.review_rows = review.wanted_height if review.active else 0
        panes.rearrange()

    def _await_quiet(self) -> None:
        if self._timer:
            self._timer.stop()
        since = time.monotonic()
        self._timer = self._screen.set_timer(QUIET_SECONDS, lambda: self._focus_if_quiet(since))

    def _focus_if_quiet(self, since: float) -> None:
        """Once for each approval: later, a pause in typing would not mean that the user saw it."""
        screen, panes, review, self._timer = self._screen, self._panes, self._review, None
        quiet = self._app.last_input < since and self._composer.is_empty
        on_screen = screen.is_active and not (panes.zoomed or self._app.suspended)
        # Any other focus, such as the find bar, means that the user is about to type there.
        resting = screen.focused in (self._composer, *(p.view for p in panes.panes.values()))
        if review.waiting and quiet and on_screen and resting:
            review.took_keys = not review.has_focus
            panes.go_to(REVIEW)
