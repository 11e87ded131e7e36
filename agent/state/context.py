"""The parts of one session. `session/assembly.py` builds them."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self
from weakref import WeakKeyDictionary

from ..checkpoints.journal import Journal
from ..context.history import History
from ..files.lookalikes import on_disk, spelled_out
from ..gate.gate import Gate
from ..models.provider import profile_of
from ..models.route import Route
from ..protocol.bus import Emit
from ..protocol.errors import ToolError
from ..protocol.events import Level, Notice, StatusChanged, UsageUpdated
from ..protocol.messages import Usage
from ..sandbox.sandbox import Sandbox, Status
from ..settings.schema import Settings
from ..store.audit import AuditLog
from .jobs import Jobs
from .output import OutputStore
from .reads import ReadTracker
from .secrets import SessionSecrets
from .services import Services


@dataclass(frozen=True, eq=False)
class SessionContext:
    """One session, as tools, hooks and slash commands are given it.

    It is complete when built, and frozen. Two are equal when they stand for the same session.
    A class that needs two or three of these parts should take those, and not the whole.
    """

    services: Services
    history: History
    route: Route
    gate: Gate
    journal: Journal
    """Records what the agent changes, for undo."""
    reads: ReadTracker
    secrets: SessionSecrets
    jobs: Jobs
    sandbox: Sandbox
    outputs: OutputStore
    audit: AuditLog
    emit: Emit
    """Sends an event to the clients, then to `listeners`, then to the plugins."""
    may_use: Callable[[str], bool]
    """Whether the tool of this name may be offered and run."""
    parent: "SessionContext | None" = None
    """The session that delegated to this one, which is then a sub-agent's."""
    role: str = ""
    """The name of a sub-agent's profile."""
    asker: str = ""
    """Who asks for approval, when it is not the model itself."""
    in_script: bool = False
    """Results go to a script, so the model does not see them."""
    listeners: list[Emit] = field(default_factory=list[Emit])
    locals: WeakKeyDictionary[object, object] = field(
        default_factory=WeakKeyDictionary[object, object]
    )
    """Where each `SessionLocal` keeps its value."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SessionContext) and other.history is self.history

    def __hash__(self) -> int:
        return hash(self.id)

    @property
    def id(self) -> str:
        return self.history.log.id

    @property
    def settings(self) -> Settings:
        return self.services.settings

    @property
    def workspace(self) -> Path:
        return self.settings.workspace

    @property
    def attended(self) -> bool:
        """Whether a person is there to answer approvals."""
        return self.gate.attended

    @property
    def faces_user(self) -> bool:
        """Whether it is attended, and not a sub-agent's."""
        return self.attended and self.parent is None

    @property
    def root(self) -> "SessionContext":
        """The user's session: this one, or the one that a sub-agent works for in the end."""
        return self.parent.root if self.parent else self

    @property
    def mode(self) -> str:
        """`default`, `plan` or `goal`. A sub-agent is bound by its parent's level instead."""
        return self.history.get("mode") or ("default" if self.parent else self.settings.mode)

    def has_fixed_tools(self) -> bool:
        """Whether the list of tools must stay as it is, for this session's model."""
        if (mode := self.settings.skills.tool_mode) != "auto":
            return mode == "fixed"
        provider = self.route.provider()
        return bool(provider and profile_of(provider).fixed_tools)

    def for_script(self, name: str) -> Self:
        """The same session, except that the model has not seen what the script reads."""
        asker = " › ".join(filter(None, (self.asker, name)))
        return replace(self, asker=asker, in_script=True, reads=self.reads.scratch())

    def notify(self, text: str, level: Level = "info") -> None:
        """Tell the user. To tell the model, use `history.note`."""
        self.emit(Notice(self.services.keys.redact(text), level))

    def announce_status(self) -> None:
        """Tell the clients, if the name, the model, the level or the mode has changed."""
        provider, name = self.route.provider(), self.history.name
        model, window = provider.model if provider else "", self.route.window()
        level, found = self.gate.level, self.sandbox.status
        sandbox = "off" if level == "full" else found.mode if found else ""
        workspace = str(self.workspace)
        self.emit(StatusChanged(self.id, name, workspace, model, level, window, self.mode, sandbox))

    async def sandbox_status(self) -> Status:
        """Find out how commands are contained here, and tell the clients if that is news."""
        before = self.sandbox.status
        status = await self.sandbox.ready()
        if status != before:
            self.root.announce_status()
            if status.mode != self.settings.sandbox.mode and status.mode != "rehearse":
                self.root.notify(status.text, "warning" if status.mode == "off" else "info")
        return status

    def announce_usage(self) -> None:
        """Tell the clients the tokens and the cost so far."""
        history = self.history
        if history.total_usage != Usage():
            self.emit(UsageUpdated(history.last_usage, history.total_usage, history.cost))

    def locate(self, name: str) -> Path:
        """The absolute path that a model or user means by `name`, which may be its one look-alike.

        Links are not followed.
        """
        if "\0" in name:
            raise ToolError("A path cannot hold a NUL character.")
        return on_disk(self.workspace / os.path.expanduser(name))

    def respelling(self, name: str) -> str:
        """A line for the model if `name` only looks like the path that it leads to."""
        if (path := self.locate(name)) == self.workspace / os.path.expanduser(name):
            return ""
        return f"\n[On disk the name is spelled {spelled_out(self.shown(path))}.]"

    def shown(self, path: Path) -> str:
        """A path as it is shown: relative, when it lies in the workspace."""
        inside = path.is_relative_to(self.workspace)
        return str(path.relative_to(self.workspace) if inside else path)


@dataclass(frozen=True)
class Delegation:
    """What makes a session a sub-agent's."""

    parent: SessionContext
    role: str
    label: str
    """Its name in approvals, the audit log and the cost."""
    call_id: str
    """The parent's call that started it."""
    services: Services
    """Its parent's, unless it works on a copy of its own."""
