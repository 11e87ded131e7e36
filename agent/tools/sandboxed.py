"""One `run_shell` call in the sandbox: what it may see and reach, and what becomes of its work."""

import asyncio
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from ..checkpoints.journal import caused_by
from ..gate.actions import RunCommand
from ..gate.rules import PathRule
from ..protocol.errors import SessionError, ToolError
from ..protocol.text import counted, one_line
from ..sandbox.entries import ChangeSet, Sorter
from ..sandbox.environment import without_credentials
from ..sandbox.layer import Snapshots
from ..sandbox.mirror import Mirror
from ..sandbox.process import SandboxedProcess
from ..sandbox.sandbox import Run
from ..sandbox.scratch import remove_later
from ..sandbox.view import View, holds_others
from ..state.context import SessionContext
from ..state.jobs import Job
from ..system.paths import outermost, real, within
from ..system.processes import Tree
from .landing import Lander, Outcome
from .sandbox_hints import explain, looks_denied
from .sandbox_network import Network
from .tool import Call, Result


class SandboxedCall:
    """Make one with `open`. Call `close` in the end, which leaves a kept job running."""

    def __init__(self, call: Call, action: RunCommand, run: Run) -> None:
        command, self._is_typed = action.command, action.by_user
        self.network = Network(call, command, run)
        self._call, self._ctx, self._run = call, call.ctx, run
        self._lander = Lander(call.ctx, command, call.terms, call.decision, call.id)
        self._changes: ChangeSet | None = None
        self._problem = ""
        self._withheld: set[str] = set()

    @classmethod
    async def open(cls, call: Call, action: RunCommand) -> "SandboxedCall":
        try:
            view = await asyncio.to_thread(_view, call)
            run = await call.ctx.sandbox.prepare(view, writes=action.where == "writing")
        except OSError as error:
            raise ToolError(f"The sandbox cannot be set up: {error}. Nothing was run.") from error
        return cls(call, action, run)

    @property
    def is_rehearsal(self) -> bool:
        return self._run.layer is not None

    async def start(self, argv: list[str], env: dict[str, str], output: int) -> Tree:
        # Below `auto`, nobody has agreed to this command.
        if self._ctx.gate.level != "auto" and not self._call.terms.is_trusted:
            kept = without_credentials(env, self._ctx.settings.shell.pass_env)
            self._withheld, env = {name for name in env if env[name] != kept.get(name)}, kept
        return await self._run.start(argv, env, output)

    async def collect(self) -> None:
        """Call when all of it has ended, before its output is read: it may have made a secret."""
        layer = self._run.layer
        self._run.stop_watching()
        if layer and not (self._changes or self._run.killed_because or layer.is_empty()):
            self._changes = await self.sort(layer.uppers)

    async def settle(self, job: Job, result: Result, *, has_finished: bool) -> Result:
        """Land its changes, unless it was cut short, and add to its result what happened."""
        remarks, outcome = self._remarks(job), Outcome()
        if because := self._run.killed_because:
            remarks.append(f"The sandbox stopped it, because {because}.")
            result = replace(result, status="error", summary="stopped")
        if self.is_rehearsal and (because or not has_finished):
            remarks.append("None of its changes landed.")
        elif self._changes:
            outcome = await self._lander.land(self._changes, job.capture.text())
        may_retry = not (self.is_rehearsal or self._run.writes) and self._call.may_write
        if may_retry and looks_denied(job.capture.text()):
            remarks.append("The sandbox kept the workspace read-only.")
            result = replace(result, wants_writes=self._ctx.gate.level != "read-only")
        return self._told(result, outcome, remarks)

    async def keep(self, job: Job, result: Result) -> Result:
        """Let it go on as a job."""
        self._run.is_job = True
        self.network.clock = None
        job.finish = self.end
        landings = None
        if self.is_rehearsal:
            landings = _JobLandings(self._ctx, job, self._run, self._lander, self)
            job.sync, job.finish = landings.sync, landings.finish
        await self._ctx.sandbox.forward_ports()
        outcome, remarks = Outcome(), self._remarks(job)
        if (ports := self._ctx.sandbox.ports) and ports.taken:
            taken = ", ".join(map(str, sorted(ports.taken)))
            remarks.append(f"The user cannot reach port {taken}: another program has it.")
        if landings:
            outcome = await landings.land(may_ask=job.process.returncode is not None)
            if outcome.waiting:
                when = "it ends" if job.terminal else "it ends by itself"
                remarks.append(f"Its changes that need approval are reviewed when {when}.")
        return self._told(replace(result, ongoing=not self.is_rehearsal), outcome, remarks)

    def note_interruption(self) -> None:
        so_far, outcome = self._call.so_far, self._lander.outcome
        so_far.changed, so_far.landed_nothing = (
            outcome.changed,
            self.is_rehearsal and not outcome.landed,
        )

    async def close(self) -> None:
        if not self._run.is_job:
            await self.end()

    async def end(self) -> None:
        try:
            await self.network.close()
        finally:
            self._run.close()

    async def sort(self, uppers: dict[str, str]) -> ChangeSet | None:
        layer, services = self._run.layer, self._ctx.services
        assert layer

        def sort() -> ChangeSet:
            largest = int(services.settings.checkpoints.max_file_mb * 1e6)
            changes = Sorter(layer, uppers, largest).sort()
            for entry in (each for each in changes.entries if each.kind == "file"):
                services.secret_files.learn_copy(entry.path, entry.changes[0].source)
            return changes

        try:
            changes = await asyncio.to_thread(sort)
        except (OSError, RecursionError) as error:
            self._problem = f"Its changes could not be read, so none landed: {one_line(str(error))}"
            return None
        if changes.size >= self._run.most_bytes:
            self._run.stop_for_size()
            return None
        return changes

    def _remarks(self, job: Job) -> list[str]:
        output = job.capture.text() if job.process.returncode else ""
        hints = explain(self._run.view, self._call.terms.named, output, self._withheld)
        return [*self.network.failures.values(), *hints, *filter(None, [self._problem])]

    def _told(self, result: Result, outcome: Outcome, remarks: list[str]) -> Result:
        added = "".join(f"\n[{each}]" for each in (*remarks, *outcome.remarks))
        summary = [result.summary, counted(len(outcome.changed), "file") if outcome.changed else ""]
        if outcome.left:
            summary.append("not all landed" if outcome.changed else "not landed")
        is_refused = outcome.refusal and not outcome.changed and not self._is_typed
        return replace(
            result,
            text=result.text + added,
            remarks=result.remarks + added,
            detail=result.detail and result.detail + added,
            status="refused" if is_refused else result.status,
            summary=", ".join(filter(None, summary)),
            changed=outcome.changed,
            refusal=outcome.refusal or self.network.refusal,
        )


class _JobLandings:
    """A job lives on in its layer. What it writes lands in rounds, from copies."""

    def __init__(
        self, ctx: SessionContext, job: Job, run: Run, lander: Lander, call: SandboxedCall
    ) -> None:
        assert run.layer and isinstance(run.process, SandboxedProcess)
        self._ctx, self._job, self._run, self._lander, self._call = ctx, job, run, lander, call
        self._snapshots = Snapshots(run.layer)
        self._mirror = Mirror(run.layer, run.process, ctx.gate.policy().hides_real)
        self._waiting: set[str] = set()
        self._stop = asyncio.Event()
        self._following = asyncio.create_task(self._follow())

    async def sync(self, changed: Sequence[str]) -> None:
        await self._mirror.show(real(self._ctx.workspace / name) for name in changed)
        if self._job.running:
            self._tell(await self.land(may_ask=False))

    async def land(self, *, may_ask: bool) -> Outcome:
        async with self._mirror.turn:
            if self._job.sync is None:  # it has ended, and all is settled
                return Outcome()
            if may_ask:
                self._snapshots.forget(self._waiting)
                self._waiting.clear()
            self._lander.beware(self._job.danger)
            folder = self._run.new_folder()
            try:
                changes = await self._call.sort(
                    await asyncio.to_thread(self._snapshots.take, folder)
                )
                if changes is None:
                    return Outcome()
                # Git may be in the middle of its work.
                held = [e for e in changes.entries if e.kind == "git" and not may_ask]
                changes.entries = [e for e in changes.entries if e.kind != "git" or may_ask]
                with caused_by(self._job.origin):
                    output = self._job.capture.text()
                    outcome = await self._lander.land(changes, output, may_ask=may_ask)
            finally:
                remove_later(folder)
            self._waiting |= {c.path for e in (*outcome.waiting, *held) for c in e.changes}
            landed = [c.path for e in outcome.landed if not e.is_altered for c in e.changes]
            await asyncio.to_thread(
                self._mirror.note_landed, [*landed, *(c.path for c in changes.folders)]
            )
            return outcome

    async def finish(self) -> None:
        self._stop.set()
        try:
            job, because = self._job, self._run.killed_because
            if because:
                self._note(f"The sandbox stopped it, because {because}.")
            is_cut_short = job.stopped or (job.process.returncode or 0) < 0
            if not because and (job.was_idle or not is_cut_short):
                self._tell(await self.land(may_ask=True))
            elif self._waiting:
                self._note("It was stopped, so its changes that waited for approval did not land.")
        finally:
            self._job.sync = None
            await self._call.end()
            await self._following

    async def _follow(self) -> None:
        try:
            await self._mirror.follow(self._stop)
        except (OSError, RuntimeError) as error:
            text = f"Job {self._job.number} will see the agent's edits, but not yours: {error}"
            self._ctx.notify(text, "warning")

    def _tell(self, outcome: Outcome) -> None:
        if outcome.left or any(not entry.noise for entry in outcome.landed):
            self._note(" ".join(outcome.remarks))

    def _note(self, text: str) -> None:
        with suppress(SessionError):  # the next turn reports a log that cannot be written
            self._ctx.history.note(f"Background job {self._job.number}: {text}")


def _view(call: Call) -> View:
    ctx, policy = call.ctx, call.ctx.gate.policy()
    home = os.path.expanduser("~")
    granted = [*map(str, policy.readable), *policy.allowed_places, *call.terms.granted]
    granted = [real(path) for path in granted if not holds_others(path, home)]
    view = ctx.sandbox.view([], granted)
    ruled = [path for rule in policy.read_restrictions for path in _covered(rule, view)]
    secrets = filter(policy.hides_real, ctx.services.secret_files.known())
    hidden = (path for path in (*view.hidden, *ruled, *secrets) if path not in call.terms.granted)
    return replace(view, hidden=tuple(hidden))


def _covered(rule: PathRule, view: View) -> list[str]:
    """The paths that a deny or ask rule covers. Only a pattern needs a walk."""
    if rule.whole_places:
        return [real(place) for place in rule.whole_places]
    found: list[str] = []
    tops = [root for root in view.roots if any(within(root, base) for base in rule.bases)]
    for top in outermost([*tops, *filter(view.shows, rule.bases)]):
        for folder, folders, files in os.walk(top):
            covered = [name for name in folders if rule.matches(f"{folder}/{name}", is_folder=True)]
            folders[:] = [name for name in folders if name not in (*covered, ".git")]
            covered += [name for name in files if rule.matches(f"{folder}/{name}")]
            found += [f"{folder}/{name}" for name in covered]
    return found
