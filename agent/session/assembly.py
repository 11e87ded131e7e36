"""Builds a session's parts, and wires them to each other and to the plugins."""

from functools import partial
from pathlib import Path

from ..context.history import History
from ..gate.approvals import Approvals, ForwardedApprovals
from ..gate.gate import Gate
from ..models.provider import Provider, Request
from ..models.route import Route
from ..plugins.registry import Registry
from ..protocol.bus import Emit
from ..protocol.errors import SettingsError
from ..protocol.events import Event
from ..protocol.messages import Json
from ..sandbox.sandbox import Sandbox
from ..state.context import Delegation, SessionContext
from ..state.jobs import Jobs
from ..state.output import OutputStore
from ..state.reads import ReadTracker
from ..state.secrets import SessionSecrets
from ..state.services import Services
from ..store.audit import AuditLog
from ..store.log import Entry, SessionLog


def build_context(
    services: Services,
    registry: Registry,
    log: SessionLog,
    entries: list[Entry],
    *,
    to_clients: Emit,
    attended: bool,
    provider: Provider | None = None,
    delegation: Delegation | None = None,
    checkpoints_of: str = "",
) -> SessionContext:
    """A sub-agent has its parent's rights, questions, checkpoints, audit log and cost.

    One with other `services` than its parent works in another folder, so it has checkpoints and a
    sandbox of its own. `checkpoints_of` names another session whose checkpoints this one works on.
    """
    keys, parent = services.keys, delegation.parent if delegation else None

    # The parts call these only once the session runs, when `ctx` below exists.
    def emit(event: Event) -> None:
        for masked in secrets.outgoing(event):
            to_clients(masked)
            for listener in ctx.listeners:
                listener(masked)
            registry.heard(ctx, masked)

    def warn(text: str) -> None:
        ctx.notify(text, "warning")

    async def process(request: Request) -> Request:
        return (await registry.process_request(ctx, request))[0]

    def may_use(tool: str) -> bool:
        return (parent is None or parent.may_use(tool)) and registry.allows_tool(ctx, tool)

    def save_rules(rules: tuple[str, ...]) -> None:
        try:
            services.save_rules(rules)
        except SettingsError as error:  # what was approved goes ahead all the same
            warn(f"The rule was not saved. {error}")

    secrets = SessionSecrets(services, lambda: ctx.gate.policy(), warn)
    history = History(log, entries, secrets.redactor, delegation and partial(_charge, delegation))
    outputs = OutputStore(log.folder / "output", keys)
    if delegation:
        parent = delegation.parent
        approvals = ForwardedApprovals(parent.gate.approvals, delegation.label, delegation.call_id)
        audit = parent.audit
    else:
        approvals, audit = Approvals(emit), AuditLog(log.folder, keys.redact, warn)
    if parent and parent.services is services:
        journal, sandbox = parent.journal.joined(), parent.sandbox
    else:
        journal = services.checkpoints.journal(checkpoints_of or log.id)
        sandbox = Sandbox(lambda: services.settings, services.state.project.folder.name)
    ctx = SessionContext(
        services=services,
        history=history,
        route=Route(
            services.models,
            history,
            provider,
            changed=lambda: ctx.announce_status(),
            process=process,
        ),
        gate=Gate(
            lambda: services.settings,
            approvals,
            attended=attended,
            readable=lambda: [*_output_folders(ctx), *registry.readable_for(ctx)],
            save_rules=save_rules,
            objections=lambda use: registry.objections(ctx, use),
            parent=parent.gate if parent else None,
        ),
        journal=journal,
        reads=ReadTracker(history.get, history.set),
        secrets=secrets,
        jobs=Jobs(outputs, keys, services.secret_files.quick_scan),
        sandbox=sandbox,
        outputs=outputs,
        audit=audit,
        emit=emit,
        may_use=may_use,
        parent=parent,
        role=delegation.role if delegation else "",
        asker=delegation.label if delegation else "",
    )
    return ctx


def _charge(delegation: Delegation, request: Json) -> None:
    history = delegation.parent.history
    history.record("side_request", **{"agent": delegation.label, **request})
    delegation.parent.announce_usage()


def _output_folders(ctx: SessionContext) -> list[Path]:
    return [ctx.outputs.folder, *(_output_folders(ctx.parent) if ctx.parent else ())]
