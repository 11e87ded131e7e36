"""The overview of the open sessions."""

from contextlib import suppress
from typing import ClassVar

from rich.cells import cell_len, set_cell_size
from textual.binding import Binding, BindingType
from textual.content import Content

from ....agent.features.worktrees.service import WorktreeService
from ....agent.protocol.errors import TransomError
from ....agent.protocol.text import dollars
from ....widgets.session_bar import MARKS
from ....widgets.text_width import shortened
from ..base_app import BaseApp
from ..open_session import OpenSession
from .picker import Picker

_COUNT_SECONDS = 3


class Overview(Picker):
    """Each session's state, branch, lines changed, cost and task. It returns a session's mode."""

    DEFAULT_CSS = "Overview > Vertical { width: 140; max-width: 98%; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("ctrl+d", "close_session", "Close the session", priority=True, id="overview.close")
    ]

    def __init__(self, app: BaseApp) -> None:
        self._transom, self._open = app, {each.mode: each for each in app.sessions}
        waiting = (each for each in app.sessions if each.state == "waiting for you")
        super().__init__("Open sessions", {}, start=next(waiting, app.shown).mode)
        self.closing = False
        """The chosen one is to be closed, not shown."""
        self._lines: dict[OpenSession, tuple[int, int]] = {}

    def on_mount(self) -> None:  # pyright: ignore[reportIncompatibleMethodOverride]
        self.query_one(
            "Vertical"
        ).border_subtitle = "↑↓ move · enter go to it · ctrl+d close it · esc back"
        self._transom.session_listeners.append(self._redraw)
        self.run_worker(self._count(list(self._open.values())))
        self.set_interval(_COUNT_SECONDS, self._count_again)

    def on_unmount(self) -> None:
        self._transom.session_listeners.remove(self._redraw)

    def action_close_session(self) -> None:
        if self._list.highlighted is not None:
            self.closing = True
            self.dismiss(self._shown[self._list.highlighted])

    def _count_again(self) -> None:
        if not any(worker.node is self for worker in self.workers):
            self.run_worker(self._count([each for each in self._open.values() if each.running]))

    async def _count(self, sessions: list[OpenSession]) -> None:
        for each in sessions:
            if session := each.client.session:
                with suppress(TransomError):  # the row then has no count
                    self._lines[each] = await session.service(WorktreeService).lines_changed()
                    self._redraw()

    def _redraw(self) -> None:
        for index, mode in enumerate(self._shown[: self._list.option_count]):
            self._list.replace_option_prompt_at_index(index, self._row(mode, "", 0))

    def _matches(self, query: str) -> list[str]:
        found = [m for m, each in self._open.items() if query.lower() in each.label.lower()]
        return found or [
            mode
            for mode, each in self._open.items()
            if query.lower() in f"{each.branch} {each.state} {each.task}".lower()
        ]

    def _row(self, name: str, query: str, width: int) -> Content:
        rows = {mode: self._cells(each) for mode, each in self._open.items()}
        widths = [
            max(cell_len(text) for text, _ in column) for column in zip(*rows.values(), strict=True)
        ]
        cells = (
            (set_cell_size(text, size + 2), style)
            for (text, style), size in zip(rows[name], widths, strict=True)
            if size
        )
        return Content.assemble(*cells, (self._open[name].task, "$text-muted"))

    def _cells(self, each: OpenSession) -> list[tuple[str, str]]:
        glyph, colour = MARKS[each.state]
        room, session = 26 if self.size.width >= 110 else 12, each.client.session
        added, removed = self._lines.get(each, (0, 0))
        cost = "cost unknown" if self.size.width >= 110 else "$?"
        if not session or not session.turns or session.cost is not None:
            cost = dollars((session and session.cost) or 0)
        return [
            (shortened(each.label, room), "bold" if each is self._transom.shown else ""),
            (f"{glyph} {each.state}", "$text-muted" if colour == "muted" else f"${colour}"),
            (shortened(each.branch, room - 2), "$secondary"),
            (f"+{added:,} −{removed:,}" if each in self._lines else "", ""),
            (cost, "$text-muted"),
        ]
