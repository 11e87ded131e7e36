"""The actions that the gate judges, its verdicts, and the record of who decided."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Self

from ..protocol.messages import ChangedFile, Json, Permission, ToolStatus

STRICTNESS = ("allow", "ask", "deny")
Where = Literal["machine", "sandbox", "writing", "outside"]

_STARTS_A_LINE = ("\r", "\r\n", "\x03", "\x04", "\x15", "\x1a")
"""Enter, and ctrl with c, d, u and z."""


@dataclass(frozen=True, slots=True)
class ReadPath:
    """Reading a file or a folder."""

    path: Path
    """Absolute, as it was named: the gate follows links itself."""


@dataclass(frozen=True, slots=True)
class WritePath:
    """Creating or changing a file."""

    path: Path


@dataclass(frozen=True, slots=True)
class RunCommand:
    """Running a shell command."""

    command: str
    by_user: bool = False
    """Typed by the user, so nothing asks; deny rules and `read-only` still hold."""
    where: Where = "machine"
    """`sandbox`: it can change no file by itself. `writing`: confined, but it may change the
    project. `outside`: on the machine although there is a sandbox."""
    typed_into: str = ""
    """The running command that gets it as keys. That need not be a shell, so none are harmless."""

    @property
    def line(self) -> str:
        """The command. Of keys, the text that they leave on a shell's line."""
        if not self.typed_into:
            return self.command
        kept: list[str] = []
        for key in re.findall(r"\x1b(?:\[[\d;]*[A-Z~]|O[A-Z])|\r\n|[\s\S]", self.command):
            if key in "\b\x7f":
                kept[-1:] = [each for each in kept[-1:] if each == "\n"]
            elif key in _STARTS_A_LINE:
                kept.append("\n")
            elif key in "\t\n" or key >= " ":
                kept.append(key)
        return "".join(kept).strip("\n")


@dataclass(frozen=True, slots=True)
class UseTool:
    """A tool whose effects the gate cannot see into, such as a skill's."""

    name: str
    read_only: bool
    about: str = ""
    """A clause that says what the arguments do not: 'it clicks button "Pay"'."""


@dataclass(frozen=True, slots=True)
class ReachHost:
    """Connecting to a host on the internet."""

    host: str
    """In its canonical spelling."""
    port: int | None = None
    """None for a search service, which the user chose and the address guard leaves alone."""
    about: str = ""
    """A clause in place of the usual reason for asking."""
    is_approved: Callable[[], bool] = field(default=lambda: False, compare=False, repr=False)
    """Whether the user has agreed to it in this session, which may change during a step."""


Action = ReadPath | WritePath | RunCommand | UseTool | ReachHost


@dataclass(frozen=True, slots=True)
class ToolUse:
    """A call, as policies and result processors see it."""

    tool: str
    arguments: Json
    """As the model gave them."""
    command: str | None = None
    """The shell command that it runs, as the user may have edited it."""
    reads: Path | None = None
    writes: Path | None = None
    """With links and `..` resolved, as in `reads`, or they would lead round a policy."""
    failed: bool = False
    """For a result processor, as are `status`, `summary` and `changed`."""
    status: ToolStatus = "ok"
    summary: str = ""
    action: Action | None = None
    """What the gate judges."""
    changed: tuple[ChangedFile, ...] = ()

    @classmethod
    def of(cls, tool: str, arguments: Json, action: Action) -> Self:
        command = action.line if isinstance(action, RunCommand) else None
        reads = Path(os.path.realpath(action.path)) if isinstance(action, ReadPath) else None
        writes = Path(os.path.realpath(action.path)) if isinstance(action, WritePath) else None
        return cls(tool, arguments, command, reads, writes, action=action)


@dataclass(frozen=True, slots=True)
class Objection:
    """What a policy has against an attempt. It can only make the gate stricter."""

    decision: Literal["ask", "deny"]
    reason: str
    """A clause for the user and the model: "it touches the release branch"."""


@dataclass(frozen=True, slots=True)
class Terms:
    """What a command's text and the rules say of it, for when it runs in a sandbox."""

    danger: str = ""
    """Why its changes must be approved even at `auto`."""
    lands: bool = False
    """Allow rules cover it, so its ordinary changes need no review."""
    is_trusted: bool = False
    """`shell(...)` rules cover it, so it also gets the network and the user's credentials."""
    offers: tuple[str, ...] = ()
    """The rules that would let its changes land unasked."""
    granted: tuple[str, ...] = ()
    """Paths that it names, and that a rule lets it read although a sandbox would hide them."""
    named: tuple[str, ...] = ()
    """The paths that it names."""


@dataclass(frozen=True, slots=True)
class Verdict:
    """The gate's answer about one action."""

    decision: Literal["allow", "ask", "deny"]
    reason: str = ""
    """A clause for the user and the model: "it deletes a folder and all in it"."""
    needs: Permission | None = None
    """The lowest level that allows it without a question; None when a rule decides."""
    rules: tuple[str, ...] = ()
    """Narrow allow rules that would end this question, when such rules are safe to offer."""
    may_write: bool = True
    """False only when it certainly changes no file, so it needs no checkpoint."""
    denied_by: tuple[str, ...] = ()
    """The deny rule that refuses it."""
    cure: str = ""
    """A clause that says what would allow it, when a higher level is not the only way."""
    terms: Terms = Terms()


Decider = Literal["level", "rule", "policy", "user", "typed", "nobody"]


class Decision:
    """Records who allowed or refused one action. The gate fills it in."""

    def __init__(self) -> None:
        self.allowed: bool | None = None
        """None while nothing is decided: the call was invalid, or its question had no answer."""
        self.by: Decider | None = None
        self.rules: tuple[str, ...] = ()
        self.level = self.reason = ""
        self.change = ""
        """How the user changed what was proposed."""
        self.arguments: Json = {}
        self.objections: dict[Action, list[Objection]] = {}
        """Kept, so that a policy runs once for an action."""

    def record(self) -> Json:
        names = ("allowed", "by", "rules", "level", "reason", "change")
        return {name: getattr(self, name) for name in names}

    def follow(self, part: "Decision") -> None:
        """Be as the decision about a part of the action."""
        for name, value in part.record().items():
            setattr(self, name, value)

    def settle(self, allowed: bool, by: Decider, rules: tuple[str, ...] = ()) -> None:
        self.allowed, self.by, self.rules = allowed, by, rules
