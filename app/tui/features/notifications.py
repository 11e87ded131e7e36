"""The bell, and desktop notifications (`ui.notify`)."""

import time

from ....agent.protocol import events
from ..main_screen import Feature, MainScreen


class Notifier:
    """Calls the user back for an approval, for a message, or at the end of a long turn."""

    def __init__(self, screen: MainScreen) -> None:
        self._screen = screen
        self._turn_began = 0.0

    def __call__(self, event: events.Event) -> None:
        is_hidden = self._screen.opened is not self._screen.transom.shown
        match event:
            case events.ApprovalRequested(approval):
                if (approval.call_id or is_hidden) and self._screen.review.waiting == 1:
                    self._notify(f"Approval needed: {approval.title}")
            case events.FeatureUpdated(data={"attention": str(text)}):  # see `panes.Attention`
                self._notify(text)
            case events.TurnStarted():
                self._turn_began = time.monotonic()
            case events.TurnFinished("failed" | "paused" as status) if is_hidden:
                self._notify(f"The turn has {status}")
            case events.TurnFinished(status) if status != "interrupted":
                self._notify("The turn has ended", after=time.monotonic() - self._turn_began)
            case _:
                pass

    def _notify(self, text: str, after: float | None = None) -> None:
        app, session = self._screen.transom, self._screen.client.session
        if session is None or app.suspended:
            return
        ui, opened = session.settings.ui, self._screen.opened
        text = f"{opened.label} · {text}" if app.sessions[1:] else text
        if opened is not app.shown and after is None:
            app.notify(text, severity="warning")
        if ui.notify == "off" or (after is not None and after < ui.notify_after):
            return
        app.bell()
        if ui.notify == "desktop":
            from ..programs import notify

            self._screen.attempt(notify(app, text))


FEATURE = Feature(listener=Notifier)
