"""Picks the hooks that match an event, runs them, and reports what they did."""

import asyncio
import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from ...context.text import middle_cut
from ...files.globs import path_matcher
from ...gate.actions import Objection, ReachHost, ReadPath, RunCommand, ToolUse, UseTool, WritePath
from ...interop.places import PROJECT_DIR
from ...models.attachments import NotTaken
from ...plugins.api import Plugin
from ...protocol.approvals import Approval
from ...protocol.errors import Pause
from ...protocol.messages import AssistantMessage, Json
from ...protocol.text import one_line
from ...settings.sections import ShellHook
from ...state.context import SessionContext
from ...state.local import SessionLocal
from ...system.project import project_root
from . import claude
from .changes import HookChanges, recorded
from .command import HookFailure, HookResult, cleaned, execute
from .in_force import hooks_for, origin

VERSION = 1
_VARIABLES = {"TRANSOM_EVENT": "event", "TRANSOM_TOOL": "tool", "TRANSOM_FILE": "path"}
_POLL_SECONDS = 0.05
_CONTEXT_CHARS = 10_000
_MOST_SENT_BACK = 8
_IN_A_SCRIPT = "The first call of your script after which a hook failed gave this:"


@dataclass(frozen=True)
class Due:
    """One run of a hook that is to come."""

    event: str
    hook: ShellHook
    details: Json
    """Its input, less what every hook gets."""

    @property
    def name(self) -> str:
        return self.hook.claude.event if self.hook.claude else self.event


class HookRunner:
    """Runs the user's hooks for each kind of event."""

    def __init__(self, plugin: Plugin) -> None:
        self._plugin = plugin
        # A step's files are written in parallel, but two formatters must not run at once.
        self._changing = asyncio.Lock()
        self._script_note = SessionLocal(lambda _: "")
        self._stop = SessionLocal(lambda _: "")
        self._sent_back = SessionLocal(lambda _: 0)
        self._wanted = SessionLocal[list[Json]](lambda _: [])
        plugin.on_turn_start(self._turn_started)
        plugin.after_step(self._end_if_told)

    async def session_start(self, ctx: SessionContext) -> None:
        source = "resume" if ctx.history.turns else "startup"
        for due in self._due(ctx, "session_start", {"source": source}):
            result = await self._run(ctx, due)
            if result.failure:
                _report(ctx, due, result.failure)
            elif note := _context(result):
                ctx.history.note(note, lasting=f"hook {origin(due.hook)} {due.hook.run}")

    async def before_prompt(self, ctx: SessionContext, text: str) -> None:
        notes: list[str] = []
        for due in self._due(ctx, "before_prompt", {"prompt": text}):
            result = await self._run(ctx, due)
            if result.failure or result.stop:
                self._stop[ctx] = ""
                raise NotTaken(f"Your message was not sent: {_why_blocked(due, result)}.")
            notes.append(_context(result))
        for note in filter(None, notes):
            ctx.history.note(note)

    async def before_tool(self, ctx: SessionContext, use: ToolUse) -> Objection | None:
        question = ""
        for due in self._due(ctx, "before_tool", _details(ctx, use), use):
            result = await self._run(ctx, due)
            if result.failure or result.stop:
                why = _why_blocked(due, result)
                if ctx.attended:  # a run without a screen lists its refusals anyway
                    _warn(ctx, one_line(why[0].upper() + why[1:], 300))
                return Objection("deny", why)
            if change := self._change_wanted(ctx, due, result):
                return Objection("deny", f"a hook wants it called with {change}; call it so")
            if note := _context(result):
                ctx.history.note(note)
            question = question or result.question
            # In Claude Code it would see the secret, and may be there to stop just that.
            given = due.details.get("tool_input")
            if given and cleaned(given, ctx.services.keys.redact) != cleaned(given, str):
                question = question or "it holds a secret that was kept from a hook"
        return Objection("ask", question.rstrip(".")) if question else None

    def _change_wanted(self, ctx: SessionContext, due: Due, result: HookResult) -> str:
        """The gate has judged the call as it is, so only the model can make another of it."""
        given: Json = due.details.get("tool_input", {})
        change = {k: v for k, v in (result.wanted or {}).items() if k in given and given[k] != v}
        if not change or any(each.items() <= given.items() for each in self._wanted[ctx]):
            return ""
        self._wanted[ctx].append(change)
        return json.dumps(change, ensure_ascii=False)

    async def after_tool(self, ctx: SessionContext, use: ToolUse, text: str) -> str | None:
        action = use.action
        details = _details(ctx, use) | {"result": {"status": use.status, "text": text}}
        # Commands change files too, but `after_edit` is for the file tools.
        is_edit = use.changed and isinstance(action, WritePath)
        due = self._due(ctx, "after_edit", details, use) if is_edit else []
        if not (due := due + self._due(ctx, "after_tool", details, use)):
            return None
        if isinstance(action, ReadPath | ReachHost) or (
            isinstance(action, UseTool) and action.read_only
        ):
            failures, changes = await self._run_all(ctx, due), HookChanges()
        else:
            edited = _resolved(action.path) if isinstance(action, WritePath) else None
            async with self._changing, recorded(ctx, due[0].hook.run, edited) as changes:
                failures = await self._run_all(ctx, due)
        if ctx.in_script and failures:
            self._note_once(ctx, failures)
        return "\n".join([text, *changes.for_model(), *failures])

    async def before_stop(self, ctx: SessionContext, answer: str) -> str | None:
        """What sends the model back to work, if anything does."""
        details = {"answer": answer, "sent_back": self._sent_back[ctx]}
        if not (due := self._due(ctx, "before_stop", details)):
            return None
        async with self._changing, recorded(ctx, due[0].hook.run) as changes:
            results = [(each, await self._run(ctx, each)) for each in due]
        objections: list[str] = []
        for each, failure in ((each, r.failure) for each, r in results if r.failure):
            told = _report(ctx, each, failure)
            objections += [told] if failure.deliberate else []
        if objections and self._sent_back[ctx] == _MOST_SENT_BACK:
            _warn(ctx, f"Hooks sent the model back {_MOST_SENT_BACK} times, so the turn ends.")
        elif objections and not self._stop[ctx]:
            self._sent_back[ctx] += 1
            return "\n".join([*changes.for_model(), *objections, "Deal with that, then finish."])
        if news := changes.for_model():
            ctx.history.note("\n".join(["After your last turn:", *news]))
        return None

    def _turn_started(self, ctx: SessionContext) -> None:
        self._sent_back[ctx], self._stop[ctx] = 0, ""
        self._wanted[ctx].clear()

    def _end_if_told(self, ctx: SessionContext) -> None:
        if why := self._stop[ctx]:
            raise Pause(f"A hook ended the turn: {one_line(why, 300)}")

    def _note_once(self, ctx: SessionContext, failures: list[str]) -> None:
        """A script seldom looks at a call's text, and may fail the same way a hundred times."""
        if self._script_note[ctx] not in ctx.history.notes:
            ctx.history.note("\n".join([_IN_A_SCRIPT, *failures]))
            self._script_note[ctx] = ctx.history.notes[-1]

    async def turn_end(self, ctx: SessionContext, turn: asyncio.Task[object]) -> None:
        """A turn's end is shielded from interrupts, so this looks out for one itself."""
        running = asyncio.create_task(self._turn_end(ctx))
        while not (await asyncio.wait([running], timeout=_POLL_SECONDS))[0]:
            if turn.cancelling() and not running.cancelling():
                running.cancel()
        if not running.cancelled():
            running.result()

    async def _turn_end(self, ctx: SessionContext) -> None:
        last = ctx.history.messages[-1]
        answered = isinstance(last, AssistantMessage) and not last.calls
        details = {"answer": last.text if answered else None}
        due = self._due(ctx, "turn_end", details)
        async with self._changing, recorded(ctx, due[0].hook.run) as changes:
            failures = await self._run_all(ctx, due)
        if news := [*changes.for_model(), *failures]:
            ctx.history.note("\n".join(["After your last turn:", *news]))

    def approval_waiting(self, ctx: SessionContext, approval: Approval) -> None:
        question = {
            "id": approval.id,
            "kind": approval.kind,
            "title": approval.title,
            "text": approval.text,
            "reason": approval.reason,
            "asker": approval.asker,
            "files": [file.path for file in approval.files],
        }
        path = str(ctx.workspace / approval.files[0].path) if approval.files else None
        for due in self._due(ctx, "approval_waiting", {"approval": question, "path": path}):
            self._plugin.spawn(self._run_all(ctx, [due]))

    def _due(
        self, ctx: SessionContext, event: str, details: Json, use: ToolUse | None = None
    ) -> list[Due]:
        found: dict[object, Due] = {}
        for at, hook in enumerate(hooks_for(ctx.settings, event)):
            for given in self._inputs(ctx, hook, details, use):
                # Claude Code runs a command once, however many files or matchers name it.
                key = repr((hook.run, hook.claude.env, given)) if hook.claude else at
                found.setdefault(key, Due(event, hook, given))
        return list(found.values())

    def _inputs(
        self, ctx: SessionContext, hook: ShellHook, details: Json, use: ToolUse | None
    ) -> Iterator[Json]:
        """One for each time that the hook runs; none if it is for something else."""
        if not hook.claude:
            if _is_for(ctx, hook, use) if use else ctx.parent is None:
                yield details
        elif use:
            after = claude.response(use, details["result"]["text"]) if "result" in details else {}
            for each in claude.tool_inputs(ctx, hook.claude, use, self._plugin.callable_by(ctx)):
                yield each | after
        elif (given := claude.event_input(ctx, hook.claude, details)) is not None:
            yield given

    async def _run(self, ctx: SessionContext, due: Due) -> HookResult:
        if due.hook.claude and due.hook.claude.background:
            self._plugin.spawn(self._run_in_background(ctx, due))
            return HookResult()
        result = await _run(ctx, due)
        self._stop[ctx] = self._stop[ctx] or result.stop
        return result

    async def _run_in_background(self, ctx: SessionContext, due: Due) -> None:
        if failure := (await _run(ctx, due)).failure:
            _report(ctx, due, failure)

    async def _run_all(self, ctx: SessionContext, due: Sequence[Due]) -> list[str]:
        """Tells the user of each failure, and gives what the model is to read."""
        told: list[str] = []
        for each in due:
            result = await self._run(ctx, each)
            told.append(_report(ctx, each, result.failure) if result.failure else _context(result))
        return list(filter(None, told))


async def _run(ctx: SessionContext, due: Due) -> HookResult:
    hook, informs = due.hook, due.event in ("session_start", "before_prompt")
    if terms := hook.claude:
        given = claude.common_input(ctx, terms) | due.details
        env = {PROJECT_DIR: str(project_root(ctx.workspace)), **terms.env}
        ran = await execute(ctx, hook, given, env)
        return claude.result_of(ctx, hook, terms, ran, informs=informs)
    common = {"version": VERSION, "event": due.event, "session": ctx.id}
    given = common | {"workspace": str(ctx.workspace)} | due.details
    env = {name: str(given.get(key) or "") for name, key in _VARIABLES.items()}
    ran = await execute(ctx, hook, given, env)
    return HookResult(ran.failure, ran.output if informs else "")


def _context(result: HookResult) -> str:
    text = middle_cut(result.output.strip(), _CONTEXT_CHARS)
    return text and f"A hook adds:\n{text}"


def _why_blocked(due: Due, result: HookResult) -> str:
    failure = result.failure
    said = (failure.output if failure.deliberate else "") if failure else result.stop
    return (f"a hook blocked it: {said}" if said else f"the {due.name} hook {failure}").rstrip(".")


def _report(ctx: SessionContext, due: Due, failure: HookFailure) -> str:
    """Tells the user, and gives the words for the model."""
    said = f": {one_line(failure.output)}" if failure.output else "."
    _warn(ctx, f"The {due.name} hook {failure.brief}{said}")
    return f"The {due.name} hook {failure}"


def _warn(ctx: SessionContext, text: str) -> None:
    ctx.root.notify(text, "warning")


def _is_for(ctx: SessionContext, hook: ShellHook, use: ToolUse) -> bool:
    paths: list[Path] = []
    if isinstance(use.action, ReadPath | WritePath):
        # Neither a link nor `..` may lead past a hook that guards a path.
        named = use.action.path
        paths = [Path(os.path.normpath(named)), _resolved(named)]
    return (not hook.tools or any(fnmatchcase(use.tool, each) for each in hook.tools)) and (
        not hook.paths or _covers(hook.paths, hook.folder(ctx.workspace), paths)
    )


def _covers(patterns: Sequence[str], folder: Path, paths: Sequence[Path]) -> bool:
    names = [path.relative_to(folder if path.is_relative_to(folder) else "/") for path in paths]
    return any(path_matcher(pattern)(str(name)) for pattern in patterns for name in names)


def _details(ctx: SessionContext, use: ToolUse) -> Json:
    action = use.action
    return {
        "tool": use.tool,
        "arguments": use.arguments,
        "path": str(_resolved(action.path)) if isinstance(action, ReadPath | WritePath) else None,
        "command": use.command,
        "host": action.host if isinstance(action, ReachHost) else None,
        "by_user": isinstance(action, RunCommand) and action.by_user,
        "agent": ctx.role or None,
    }


def _resolved(path: Path) -> Path:
    return Path(os.path.realpath(path))
