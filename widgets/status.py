"""The status line: branch, model, level, sandbox, context, cache and cost; then the keys."""

import time

from rich.segment import Segment
from rich.style import Style
from textual.timer import Timer

from ..agent.protocol import events
from ..agent.protocol.panes import CHANGES
from ..agent.protocol.text import one_line
from .canvas import Canvas, Line, spread, width_of
from .palette import Palette

_BOLD = Style(bold=True)


class StatusLine(Canvas):
    """The bottom line: the session's state on the left, and key hints on the right."""

    def __init__(self) -> None:
        super().__init__()
        self.status: events.StatusChanged | None = None
        self.branch = ""
        self.level = ""
        """The permission level that is shown; the app may set it ahead of the session."""
        self._usage: events.UsageUpdated | None = None
        self._hints: list[tuple[str, str]] = []
        self._began: float | None = None
        self._waiting: set[str] = set()
        self._ticker: Timer | None = None

    def handle(self, event: events.Event) -> None:
        match event:
            case events.StatusChanged():
                # News of the sandbox must not take back a level that is on its way.
                old = self.status
                if not old or old.sandbox == event.sandbox or old.permission != event.permission:
                    self.level = event.permission
                self.status = event
            case events.UsageUpdated():
                self._usage = event
            case events.TurnStarted():
                self._began = time.monotonic()
            case events.TurnFinished():
                self._began = None
                self._tick_while(False)  # in a hidden session no paint would stop it
            case events.ApprovalRequested(approval):
                self._waiting.add(approval.id)
            case events.ApprovalResolved(approval_id):
                self._waiting.discard(approval_id)
            case _ if changes := CHANGES.read(event):
                self.branch = changes["branch"]
            case _:
                return
        self.redraw()

    def clear(self) -> None:
        self._usage = self._began = None
        self._waiting.clear()

    def show_hints(self, hints: list[tuple[str, str]]) -> None:
        if hints != self._hints:
            self._hints = hints
            self.redraw()

    def draw(self, width: int, height: int, palette: Palette) -> list[Line]:
        facts = self._facts(palette)
        hints = [
            [Segment(f"  {key}", palette.text), Segment(f" {text}", palette.muted)]
            for key, text in self._hints
        ]

        def line() -> tuple[Line, Line]:
            dot = Segment(" · ", palette.faint)
            left = [piece for fact in facts for piece in (dot, fact)][1:]
            return [Segment(" "), *left], [
                *(piece for hint in hints for piece in hint),
                Segment(" "),
            ]

        # The first hint and the first facts matter most.
        kept = 3 + bool(self.branch)
        while sum(map(width_of, line())) > width and (hints or facts[kept:]):
            (hints if hints[1:] or not facts[kept:] else facts).pop()
        self._tick_while(self._began is not None and not self._waiting)
        return [spread(*line(), width)]

    def _facts(self, palette: Palette) -> list[Segment]:
        if self.status is None:
            return [Segment("starting…", palette.muted)]
        facts: list[Segment] = []
        if self._waiting:
            facts.append(Segment("◆ waiting for you", palette.warning + _BOLD))
        elif self._began is not None:
            seconds = int(time.monotonic() - self._began)
            took = f"{seconds // 60}m{seconds % 60:02}s" if seconds >= 60 else f"{seconds}s"
            facts.append(Segment(f"● working {took}", palette.accent))
        if self.branch:
            facts.append(Segment(one_line(self.branch, 24), palette.secondary))
        facts.append(Segment(one_line(self.status.model, 32) or "no model", palette.primary))
        ink = {"full": palette.error + _BOLD, "auto": palette.warning, "auto-edit": palette.warning}
        if self.status.mode == "plan":
            facts.append(Segment("plan mode", palette.secondary + _BOLD))
        else:
            level = self.level + ", goal mode" * (self.status.mode == "goal")
            facts.append(Segment(level, ink.get(self.level, palette.text)))
        if sandbox := self.status.sandbox:
            color = palette.muted if sandbox == "rehearse" else palette.warning
            facts.append(Segment("no sandbox" if sandbox == "off" else sandbox, color))
        # All zero when the server counts no tokens.
        if (usage := self._usage) and (usage.total.input_tokens or usage.last.input_tokens):
            used, window = (
                usage.last.input_tokens + usage.last.output_tokens,
                self.status.context_window,
            )
            context = f"context {_short(used)}" + (f" ({used / window:.0%})" if window else "")
            crowded = window and used > 0.8 * window
            facts.append(Segment(context, palette.warning if crowded else palette.muted))
            hits = usage.total.cached_tokens / max(1, usage.total.input_tokens)
            cost = "cost unknown" if usage.cost is None else f"${usage.cost:.2f}"
            facts += [Segment(f"cache {hits:.0%}", palette.muted), Segment(cost, palette.muted)]
        if self.status.name:
            facts.append(Segment(one_line(self.status.name, 24), palette.muted))
        return facts

    def _tick_while(self, working: bool) -> None:
        if working and self._ticker is None:
            self._ticker = self.set_interval(1, self.redraw)
        elif self._ticker and not working:
            self._ticker.stop()
            self._ticker = None


def _short(tokens: int) -> str:
    return f"{tokens / 1000:.1f}k" if tokens >= 1000 else str(tokens)
