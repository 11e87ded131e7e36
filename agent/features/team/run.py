"""One sub-agent: its wait for a slot, its progress and its result."""

import asyncio
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from ...plugins.sessions import SessionHandle, Sessions
from ...protocol import events
from ...protocol.messages import Json, ToolStatus
from ...protocol.text import counted, one_line
from ...state.context import Delegation, SessionContext
from ...state.services import Services
from ...store.diagnostics import describe
from ...system.uncancellable import finish
from ...tools.tool import Result
from .profile import Profile
from .stored import new_log

if TYPE_CHECKING:
    from .isolation import Isolation

_PROGRESS_LINES = 12
_PROGRESS_COLUMNS = 200
_STATUSES: dict[str, ToolStatus] = {"done": "ok", "stopped": "interrupted"}


@dataclass
class _Line:
    state: str
    """A call's; "" for text."""
    text: str


class Progress:
    """What a sub-agent has been doing, in a few short lines."""

    def __init__(self) -> None:
        self.calls = 0
        self._lines: deque[_Line] = deque(maxlen=_PROGRESS_LINES)
        self._running: dict[str, _Line] = {}
        self._open: _Line | None = None

    def lines(self) -> list[list[str]]:
        """Each is a state and a text."""
        shown = ([line.state, one_line(line.text, _PROGRESS_COLUMNS)] for line in self._lines)
        return [each for each in shown if each[1]]

    def take(self, event: events.Event) -> bool:
        """Whether the event changed anything."""
        match event:
            case events.TextDelta(text):
                for place, piece in enumerate(text.split("\n")):
                    if self._open is None or (place and self._open.text.strip()):
                        self._open = self._add("", "")
                    self._open.text = (self._open.text + piece)[: _PROGRESS_COLUMNS + 1]
            case events.ReplyFinished() | events.ReplyDiscarded():
                self._open = None
            case events.Retrying(reason):
                self._add("error", f"{reason}; trying again")
            case events.ToolStarted(call_id, name, target):
                self.calls += 1
                self._running[call_id] = self._add("running", f"{name} {target}")
            case events.ToolFinished() if line := self._running.pop(event.call_id, None):
                line.state = event.status
            case _:
                return False
        return True

    def _add(self, state: str, text: str) -> _Line:
        self._lines.append(line := _Line(state, text))
        return line


@dataclass(eq=False)
class Run:
    """One sub-agent, working on one task in a session of its own."""

    number: int
    profile: Profile
    prompt: str
    parent: SessionContext
    call_id: str
    background: bool
    above: "Run | None"
    """The sub-agent that started it, if one did."""
    slots: asyncio.Semaphore
    changed: Callable[[], None]
    state: str = "queued"
    """Then `running`, and in the end `done`, `failed`, `paused` or `stopped`."""
    progress: Progress = field(default_factory=Progress)
    session: SessionHandle | None = None
    task: asyncio.Task[None] | None = None
    ending: events.TurnFinished | None = None
    isolation: "Isolation | None" = None
    _has_slot: bool = False
    _jobs: list[str] = field(default_factory=list[str])

    @property
    def label(self) -> str:
        return f"{self.profile.name} #{self.number}"

    @property
    def is_over(self) -> bool:
        return self.state not in ("queued", "running")

    async def work(self, sessions: Sessions, prepare: Callable[[SessionContext], None]) -> None:
        """However this ends, its session is closed and its slot is free afterwards."""
        try:
            await self.take_slot()
            if not (isolation := self.isolation):
                await self._take_turn(sessions, prepare, self.parent.services)
                return
            async with isolation.opened() as services:
                await self._take_turn(sessions, prepare, services)
                if self.ending and self.ending.status == "done":
                    self.release_slot()  # Review may take long
                    await isolation.land()
        except asyncio.CancelledError:
            if self.isolation:  # it may have answered, but it is done only once that has landed
                self.ending = None
            raise
        except Exception as error:
            self.ending = events.TurnFinished("failed", reason=describe(error))
        finally:
            status = self.ending.status if self.ending else "interrupted"
            self.state, self.session = "stopped" if status == "interrupted" else status, None
            self.release_slot()
            self.changed()

    async def _take_turn(
        self, sessions: Sessions, prepare: Callable[[SessionContext], None], services: Services
    ) -> None:
        over, isolation = asyncio.Event(), self.isolation

        def on_event(event: events.Event) -> None:
            if isinstance(event, events.TurnFinished):
                self.ending = event
                over.set()
            elif self.progress.take(event):
                self.changed()

        delegation = Delegation(self.parent, self.profile.name, self.label, self.call_id, services)
        log = new_log(self.parent, self.number, self.call_id)
        session = self.session = await sessions.open_sub_session(delegation, log)
        try:
            session.ctx.listeners.append(on_event)
            prepare(session.ctx)
            self.state = "running"
            self.changed()
            if isolation:
                await isolation.set_up(session.ctx)
            session.wake(isolation.there(self.prompt) if isolation else self.prompt)
            await over.wait()
        finally:
            self._jobs = [job.command for job in session.ctx.jobs.listed if job.running]
            await finish(sessions.close_session(session))
            if isolation:
                await finish(isolation.note_writes(session.ctx))

    async def take_slot(self) -> None:
        if not self._has_slot:
            await self.slots.acquire()
            self._has_slot = True

    def release_slot(self) -> None:
        """Also while it waits for sub-agents of its own, which could otherwise never start."""
        if self._has_slot:
            self._has_slot = False
            self.slots.release()

    async def stop(self) -> None:
        await asyncio.sleep(0)  # one that was started just now must begin, so that it can end
        if self.task and not self.is_over:
            if not self.task.cancelling():
                self.task.cancel()
            await asyncio.wait([self.task])

    def result(self) -> Result:
        ending = self.ending or events.TurnFinished("interrupted")
        if self.state == "done":
            parts = [ending.text or f"{self.label} ended without an answer."]
        else:
            how = {"stopped": "was stopped by the user.", "paused": "could not finish."}
            parts = [f"{self.label} {how.get(self.state, 'failed.')} {ending.reason}".strip()]
            parts += ["What it changed so far stays changed."] * bool(
                self.progress.calls and not self.isolation
            )
            parts += [f"Its last words:\n{ending.text}"] * bool(ending.text)
        if ending.refused:
            parts.append("\n".join(["[It was refused:", *ending.refused[:10]]) + "]")
        if self._jobs:
            jobs = ", ".join(one_line(each, 60) for each in self._jobs)
            parts.append(f"[Its background jobs ended with it: {jobs}]")
        summary = f"{self.label}, {counted(self.progress.calls, 'call')}"
        result = Result("\n".join(parts), _STATUSES.get(self.state, "error"), summary)
        return self.isolation.completed(result) if self.isolation else result

    def row(self) -> Json:
        """For clients."""
        return {
            "number": self.number,
            "label": self.label,
            "prompt": one_line(self.prompt),
            "state": self.state,
            "background": self.background,
            "above": self.above.number if self.above else None,
            "call_id": self.call_id,
            "calls": self.progress.calls,
            "lines": [] if self.is_over else self.progress.lines(),
        }
