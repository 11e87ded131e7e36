"""Starts the sub-agents of a user's session, and delivers their results."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from ...context.history import AS_DATA
from ...plugins.api import Plugin
from ...plugins.sessions import SessionHandle
from ...protocol import events
from ...protocol.errors import SessionError
from ...state.context import SessionContext
from ...system.uncancellable import finish
from ...tools.tool import Call, Result
from .folders import PENDING
from .profile import Profile
from .run import Run
from .stored import folders

_REDRAW_SECONDS = 0.1
_ENDED_SHOWN = 20
_CONTINUE = "A sub-agent in the background has ended; go on with its result."


class SubAgents:
    """The sub-agents of one user's session, at every level.

    At most `team.at_once` run at a time; each holds one slot while it does.
    """

    def __init__(self, plugin: Plugin, session: SessionHandle) -> None:
        self._session, root = session, session.ctx
        self.runs: dict[int, Run] = {}
        self._plugin, self._root = plugin, root
        self._slots = asyncio.Semaphore(root.settings.team.at_once)
        self._last_number = max(folders(root), default=0)
        self._results: dict[Run, str] = {}
        """The notes that hold background results, until the model has been sent them."""
        self._ended: list[Run] = []
        self._activity = asyncio.Event()
        self._redraw: asyncio.TimerHandle | None = None
        self._steered = self._halted = False
        root.listeners.append(self._on_event)

    def run_of(self, ctx: SessionContext) -> Run | None:
        """None for the user's own session."""
        running = ((run, run.session) for run in self.runs.values() if run.session)
        return next((run for run, session in running if session.ctx.id == ctx.id), None)

    async def start(
        self,
        call: Call,
        profile: Profile,
        prompt: str,
        prepare: Callable[[SessionContext], None],
        *,
        background: bool,
        isolated: bool,
    ) -> Result:
        owner = self._plugin.sessions.session_of(call.ctx)  # `call.ctx` may be a script's
        parent, above = owner.ctx, self.run_of(call.ctx)
        number = self._last_number = self._last_number + 1
        run = self.runs[number] = Run(
            number, profile, prompt, parent, call.id, background, above, self._slots, self._changed
        )
        if isolated:
            from .isolation import Isolation

            run.isolation = Isolation(parent, run.label, call.id)

        async def work() -> None:
            try:
                await run.work(self._plugin.sessions, prepare)
            finally:
                if call.runner and run.ending:
                    call.runner.refused += (f"{run.label}: {each}" for each in run.ending.refused)
                if call.runner and run.isolation and run.isolation.refused:
                    call.runner.refused.append(f"{run.label}: {run.isolation.refused}")
                if background:
                    self._deliver(run)
                self._publish()
                self._activity.set()

        if background:
            parent.history.set(PENDING, [*parent.history.get(PENDING, []), [number, run.label]])
        task = run.task = owner.own(work())
        self._publish()
        if background:
            text = f"{run.label} works in the background. Its result will come as a note."
            text += " Do other work, or end your turn to wait."
            return Result(text, summary=f"{run.label}, background")
        if above:
            above.release_slot()
        try:
            await asyncio.wait([task])
        finally:
            if not task.done():
                await finish(run.stop())
        return run.result()

    async def collect(self, ctx: SessionContext) -> str | None:
        """As a turn is about to end: a reason to go on, if results have come or must be awaited."""
        own = self.run_of(ctx)
        while not self._unread(ctx):
            pending = any(run.parent == ctx and not run.is_over for run in self.runs.values())
            if not pending or self._can_wake(ctx) or (self._steered and not own):
                return None
            if own:
                own.release_slot()
            self._activity.clear()
            await self._activity.wait()
        return _CONTINUE

    def _can_wake(self, ctx: SessionContext) -> bool:
        """Elsewhere the end of a turn is the end of the job, so the turn waits instead."""
        is_users = ctx.services.resident and ctx.faces_user
        return is_users and ctx.mode == "default"

    def _unread(self, ctx: SessionContext) -> list[Run]:
        self._results = {
            run: note for run, note in self._results.items() if note in run.parent.history.notes
        }
        return [run for run in self._results if run.parent == ctx]

    def _deliver(self, run: Run) -> None:
        parent, history = run.parent, run.parent.history
        if [run.number, run.label] not in history.get(PENDING, []):  # its call was rewound away
            return
        text = parent.outputs.clip(run.result().text, parent.settings.limits.result_chars)
        with suppress(SessionError):  # the next turn reports a log that cannot be written
            history.note(f"The result of {run.label}{AS_DATA}{text}")
            self._results[run] = history.notes[-1]
            history.set(
                PENDING, [each for each in history.get(PENDING, []) if each[0] != run.number]
            )
        if run.task and not run.task.cancelling() and self._can_wake(parent):
            self._session.own(self._wake(run))

    async def _wake(self, run: Run) -> None:
        await self._session.between_turns()
        if run not in self._unread(run.parent):
            return
        if self._halted:  # going on after a pause or a failure is the user's decision
            run.parent.notify(f"{run.label} has ended. Its result goes with your next message.")
        else:
            self._session.wake(_CONTINUE, f"↳ {run.label} has ended")

    def _on_event(self, event: events.Event) -> None:
        if isinstance(event, events.QueueChanged):
            self._steered = bool(event.steering)
            self._activity.set()
        elif isinstance(event, events.TurnFinished):
            self._halted = event.status != "done"
            if event.status != "interrupted" and (names := self._running_labels()):
                self._root.notify(f"Still at work in the background: {names}.")
        elif isinstance(event, events.Rewound):  # the conversation no longer holds their tasks
            for run in self.runs.values():
                self._session.own(run.stop())

    def interrupted(self) -> None:
        if not self._root.history.in_turn and (names := self._running_labels()):
            self._root.notify(f"Stopped {names}.")

    def _running_labels(self) -> str:
        return ", ".join(run.label for run in self.runs.values() if not run.is_over)

    def _changed(self) -> None:
        if not self._redraw:
            self._redraw = asyncio.get_running_loop().call_later(_REDRAW_SECONDS, self._publish)

    def _publish(self) -> None:
        if self._redraw:
            self._redraw.cancel()
            self._redraw = None
        self._ended += (run for run in self.runs.values() if run.is_over and run not in self._ended)
        for run in self._ended[:-_ENDED_SHOWN]:
            self._ended.remove(self.runs.pop(run.number))
        self._plugin.publish(self._root, {"agents": [run.row() for run in self.runs.values()]})
