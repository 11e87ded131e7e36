"""What became of a call: its result, and its line in the audit log."""

from dataclasses import dataclass, replace

from ..gate.actions import Action, Decision, ReachHost, ReadPath, RunCommand, WritePath
from ..gate.gate import Refused, RefusedByUser
from ..protocol.errors import TransomError
from ..protocol.messages import ToolMessage, ToolStatus
from ..protocol.text import listed, one_line
from ..state.context import SessionContext
from ..store.diagnostics import unexpected
from .tool import Result, SoFar

OUTCOME_UNKNOWN = (
    "Interrupted before it finished, so the outcome is unknown; check before retrying."
)


@dataclass(frozen=True)
class CallOutcome:
    """How one of the model's calls ended, as data. `ToolFinished` says the same in words."""

    tool: str
    target: str
    status: ToolStatus
    exit_code: int | None
    """Of a command that ran to its end."""
    ongoing: bool
    """It left a job running."""
    opened_skill: str
    refused_by_user: bool
    advice: str
    """What the user said with their refusal."""


def call_outcome(message: ToolMessage, outcome: Result | Exception) -> CallOutcome:
    result = outcome if isinstance(outcome, Result) else Result("")
    cause = result.refusal or outcome
    refusal = cause if isinstance(cause, RefusedByUser) else None
    return CallOutcome(
        tool=message.name,
        target=message.target,
        status=message.status,
        exit_code=result.exit_code,
        ongoing=result.ongoing,
        opened_skill=result.opened_skill,
        refused_by_user=refusal is not None,
        advice=refusal.advice if refusal else "",
    )


def as_result(outcome: Result | Exception) -> Result:
    match outcome:
        case Result():
            return outcome
        case Refused():
            return Result(str(outcome), "refused")
        case TransomError():
            return Result(str(outcome), "error")
        case OSError():
            where = f": {one_line(str(outcome.filename))}" if outcome.filename else ""
            return Result(f"{outcome.strerror or outcome}{where}", "error")
        case _:
            return Result(unexpected(outcome), "error")


def interrupted(so_far: SoFar) -> Result:
    told = (
        "Interrupted, so none of its changes landed." if so_far.landed_nothing else OUTCOME_UNKNOWN
    )
    if so_far.changed:
        told += f" It changed {listed([file.named for file in so_far.changed])}."
    if not so_far.output:
        return Result(told, "interrupted", remarks=told, changed=so_far.changed)
    remark = f"[{told}]"
    return Result(
        f"{so_far.output}\n{remark}", "interrupted", remarks=remark, changed=so_far.changed
    )


def withheld(result: Result, why: str) -> Result:
    text = f"[The call ended, but its result is withheld: {why}.]"
    return replace(result, text=text, attachments=())


def audit(
    ctx: SessionContext, result: ToolMessage, action: Action | None, decision: Decision
) -> None:
    match action:
        case RunCommand():
            kind, target = "command", action.command
        case ReadPath() | WritePath():
            kind = "read" if isinstance(action, ReadPath) else "write"
            target = ctx.shown(action.path)
        case ReachHost():
            kind, target = "web", result.target
        case _:
            kind, target = "tool", result.target
    ctx.audit.append(
        call=result.call_id,
        inside=ctx.asker,
        tool=result.name,
        action=kind,
        target=target,
        outcome=result.status,
        summary=result.summary,
        seconds=result.seconds,
        **decision.record(),
    )
