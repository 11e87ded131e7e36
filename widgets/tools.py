"""The Tools pane: one line for each call, which opens to its arguments and output."""

from collections.abc import Iterable
from typing import ClassVar

from textual.binding import Binding, BindingType

from ..agent.protocol import events
from ..agent.protocol.commands import Slash
from ..agent.protocol.messages import Json
from .calls.agent import TASK, AgentCall
from .calls.call import Call
from .calls.tracker import Tracker
from .lines.cursor import CursorView, Stop
from .lines.document import GAP, Position
from .lines.render import Row
from .messages import CommandRequested, ZoomRequested


class Tools(CursorView):
    """The pane that lists the tool calls, each of which opens to its details."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("w", "watch", "Watch", id="tools.watch"),
        Binding("s", "stop", "Stop", id="tools.stop"),
        Binding("escape", "close", "Close", id="tools.close"),
        Binding("enter", "fold", "Open", id="tools.open"),
        Binding("c", "copy", "Copy output", id="tools.copy"),
        Binding("p", "move(-1)", "Previous call", show=False, id="tools.previous"),
        Binding("n", "move(1)", "Next call", show=False, id="tools.next"),
    ]

    def __init__(self, *, empty_text: str = "", id: str | None = None) -> None:
        super().__init__(empty_text=empty_text, id=id)
        self._always_open = self._new_turn = False
        self._tracker = Tracker(self._add_call, self.changed)
        self._agents: dict[int, AgentCall] = {}
        self._team: list[Json] = []
        self._askers: dict[str, str] = {}

    @property
    def always_open(self) -> bool:
        return self._always_open

    @always_open.setter
    def always_open(self, value: bool) -> None:
        if value != self._always_open:
            self._always_open = value
            for block in self.document.blocks:
                block.opened = value
                block.rebuild()
                self.changed(block)

    def handle(self, event: events.Event) -> None:
        match event:
            case events.TextDelta() | events.ThinkingDelta():
                if self._tracker.active:
                    self._drop("queued")
            case events.ToolCallDelta():
                self._drop("queued")
                call = self._tracker.call(event.call_id, event.name)
                call.name = event.name or call.name
                call.write(event.text)
                self.changed(call)
            case events.ReplyFinished():
                self._drop("queued")
                for call in self._tracker.active.values():
                    if call.state == "streaming":
                        call.become("queued")
                        self.changed(call, at_once=True)
            case events.ReplyDiscarded():
                self._drop("streaming")
            case events.TurnStarted() | events.TurnFinished():
                self._drop("streaming", "queued")
                self._tracker.handle(event)
                self._new_turn = True
            case events.FeatureUpdated("team", data):
                self._team = data["agents"]
                self._follow_team()
            case events.ApprovalRequested(approval):
                self._askers[approval.id] = approval.asker.partition(" › ")[0]
                self._tracker.handle(event)
                self._follow_team()
            case events.ApprovalResolved(approval_id):
                self._askers.pop(approval_id, None)
                self._tracker.handle(event)
                self._follow_team()
            case _:
                self._tracker.handle(event)

    def handle_earlier(self, past: Iterable[events.Event]) -> None:
        """Show, above all else, what came before."""
        earlier = Tools()
        earlier.always_open = self._always_open
        for event in past:
            earlier.handle(event)
        self.prepend(earlier.document.blocks)

    def clear(self) -> None:
        self._tracker = Tracker(self._add_call, self.changed)
        self._agents, self._team = {}, []
        super().clear()

    def choose(self, stop: Stop) -> None:
        super().choose(stop)
        self.refresh_bindings()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action in ("watch", "stop"):
            agent = self._current_agent()
            return bool(agent and (action == "watch" or agent.at_work))
        if action == "close" and self._always_open:
            return False
        return super().check_action(action, parameters)

    async def action_watch(self) -> None:
        if agent := self._current_agent():
            await self.run_action(f"screen.command('agents', 'watch {agent.number}')")

    def action_stop(self) -> None:
        if agent := self._current_agent():
            self.post_message(CommandRequested(Slash(f"/agents stop {agent.number}")))

    def action_step(self, direction: int) -> None:
        """Go to the next call, after scrolling through what is left of this one."""
        if stop := self.current():
            edge = self.window[-1 if direction > 0 else 0][0]
            beyond = self.document.moved(edge, direction)
            if beyond != edge and stop.holds(beyond):
                self._chosen = stop
                self.scroll_lines(direction)
            else:
                self.action_move(direction)

    def action_fold(self) -> None:
        """A side pane is too narrow to read output in, so an opened call gets the screen."""
        if stop := self.current():
            self.set_open(stop.block, self._always_open or not stop.block.opened)
            self.post_message(ZoomRequested(stop.block.opened))

    def action_close(self) -> None:
        super().action_close()
        self.post_message(ZoomRequested(False))

    def clicked(self, position: Position) -> None:
        super().clicked(position)
        for call in self.document.blocks[position.block : position.block + 1]:
            if position.part == 0 or not call.opened:
                self.set_open(call, not call.opened)

    def decorate(self, rows: list[Row]) -> None:
        if self.has_focus and (stop := self.current()):
            for y, (position, line) in enumerate(self.window):
                if position[:2] == (stop.block.index, 0) and line is not GAP:
                    gutter = tuple((text, f"{role} cursor") for text, role in line.gutter)
                    rows[y] = Row(line._replace(gutter=gutter, fill="cursor"), cursor=True)

    def _add_call(self, _call_id: str, name: str) -> Call:
        call = AgentCall() if name == TASK else Call(name)
        call.opened, call.spaced, self._new_turn = self._always_open, self._new_turn, False
        self.append(call)
        return call

    def _current_agent(self) -> AgentCall | None:
        block = stop.block if (stop := self.current()) else None
        return block if isinstance(block, AgentCall) and block.number else None

    def _follow_team(self) -> None:
        for row in self._team:
            if (agent := self._agents.get(row["number"])) is None:
                if row["state"] not in ("queued", "running"):
                    continue
                call = None if row["above"] else self._tracker.active.get(row["call_id"])
                if not isinstance(call, AgentCall) or call.number:
                    call = self._add_call("", TASK)  # another sub-agent made the call
                assert isinstance(call, AgentCall)
                agent = self._agents[row["number"]] = call
            if agent.follow(row, asks=row["label"] in self._askers.values()):
                self.changed(agent)
        if self._team and self.has_focus:
            self.refresh_bindings()

    def _drop(self, *states: str) -> None:
        """Remove calls that were written but will never start."""
        active = self._tracker.active
        for call_id in [key for key, call in active.items() if call.state in states]:
            call = active.pop(call_id)
            self._new_turn |= call.spaced
            self.discard(call)
