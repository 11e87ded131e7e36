"""One of the app's sessions, as the bar, the overview and the question before quitting see it."""

from pathlib import Path

from ...agent.protocol import events
from ...agent.protocol.panes import CHANGES, PLAN, TEAM
from ...agent.protocol.text import one_line
from ...agent.system.project import project_root
from ...widgets.session_bar import State
from .client import SessionClient

_ENDED: dict[events.TurnStatus, State] = {
    "done": "done",
    "failed": "failed",
    "interrupted": "stopped",
    "paused": "waiting for you",
}


class OpenSession:
    """A client, and what its events have told so far. Its screens are the Textual mode `mode`."""

    def __init__(self, client: SessionClient, number: int) -> None:
        self.client, self.number, self.mode = client, number, f"session-{number}"
        self.branch = ""
        self._id: str = ""
        self._name = self._prompt = self._step = ""
        self._turn: State = "idle"
        self._questions: set[str] = set()
        self._has_sub_agents = False

    @property
    def label(self) -> str:
        return f"{self.number} {one_line(self._name, 24)}".strip()

    @property
    def state(self) -> State:
        if self._questions:
            return "waiting for you"
        return "working" if self._has_sub_agents and self._turn == "done" else self._turn

    @property
    def task(self) -> str:
        """The step of its plan that is under way, else its last prompt."""
        return self._step or self._prompt

    @property
    def work(self) -> str:
        """What it is busy with; empty if nothing."""
        session = self.client.session
        return self.task or "a command" if session and session.busy else ""

    @property
    def running(self) -> str:
        """What closing it would stop; empty if nothing."""
        jobs = self.client.session.running_jobs if self.client.session else ()
        return one_line("; ".join(filter(None, [self.work, *jobs])))

    def take(self, event: events.Event) -> bool:
        """Whether the event changed anything that is shown of the session."""
        match event:
            case events.StatusChanged(session, name, workspace):
                if session != self._id:
                    self._id, self._turn, self._prompt = session, "idle", ""
                    self._questions.clear()
                    self._has_sub_agents = False
                root = project_root(Path(workspace))
                self._name = root.name if (root / ".git").is_file() else name or root.name
            case events.TurnStarted(prompt=prompt):
                self._turn, self._prompt = "working", one_line(prompt)
            case events.TurnFinished(status):
                self._turn = _ENDED[status]
            case events.ApprovalRequested(approval):
                self._questions.add(approval.id)
            case events.ApprovalResolved(approval_id):
                self._questions.discard(approval_id)
            case events.FeatureUpdated():
                if changes := CHANGES.read(event):
                    self.branch = changes["branch"]
                elif plan := PLAN.read(event):
                    steps = (row["text"] for row in plan["tasks"] if row["status"] == "in_progress")
                    self._step = one_line(next(steps, ""))
                elif team := TEAM.read(event):
                    states = (row["state"] for row in team["agents"])
                    self._has_sub_agents = not {"queued", "running"}.isdisjoint(states)
            case _:
                return isinstance(event, events.UsageUpdated)
        return True
