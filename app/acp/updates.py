"""Translates the kernel's events into the Agent Client Protocol's updates."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

from acp import schema

from ...agent.protocol import events
from ...agent.protocol.approvals import Approval, FileDiff
from ...agent.protocol.messages import Json
from ...agent.protocol.panes import PLAN, TaskRow
from ...agent.protocol.text import counted, fenced, one_line, plain, valid_unicode, visible

_KINDS: dict[str, schema.ToolKind] = {
    **dict.fromkeys(("read_file", "list_dir", "memory_read"), "read"),
    **dict.fromkeys(("write_file", "edit_file", "apply_patch", "undo"), "edit"),
    **dict.fromkeys(("memory_append", "wiki_write"), "edit"),
    **dict.fromkeys(("glob", "grep", "memory_search", "wiki_search", "web_search"), "search"),
    **dict.fromkeys(("run_shell", "job", "run_code"), "execute"),
    **dict.fromkeys(("update_plan", "task"), "think"),
    "web_fetch": "fetch",
}
_FILE_TOOLS = ("read_file", "list_dir", "write_file", "edit_file", "glob", "grep")
_LIVE_OUTPUT = 16_000
_TITLE_COMMAND = 200


class Updates:
    """Turns one session's events into updates, and its approvals into permission requests."""

    def __init__(self, workspace: Path, *, replaying: bool = False) -> None:
        self._workspace, self._replaying = workspace, replaying
        self._running: dict[str, Json] = {}
        """What is known of each call that has not finished."""
        self._questions: dict[str, str] = {}
        """The call under which the editor has each open question."""
        self._window: int | None = None
        self._title = ""
        self._has_plan = self._in_reply = False
        self._shown = 0

    def of(self, event: events.Event) -> Iterator[Any]:
        match event:
            case events.TextDelta(text):
                self._in_reply = True
                yield schema.AgentMessageChunk(content=_text(text))
            case events.ThinkingDelta(text):
                yield schema.AgentThoughtChunk(content=_text(text))
            case events.TurnStarted(prompt=text) | events.Steered(text) if self._replaying:
                yield schema.UserMessageChunk(content=_text(text))
            case events.ReplyFinished() | events.ReplyDiscarded():
                if isinstance(event, events.ReplyDiscarded) and self._in_reply:
                    yield _remark("That reply was cut off, and is not kept.")
                self._in_reply = False
            case events.ToolStarted():
                yield self._started(event)
            case events.ToolOutput(call_id, text) if call := self._running.get(call_id):
                call["output"] = (call["output"] + text)[-_LIVE_OUTPUT:]
                yield schema.ToolCallProgress(tool_call_id=call_id, content=[_code(call["output"])])
            case events.ToolFinished():
                yield self._finished(event)
            case events.ApprovalResolved(question, outcome) if question in self._questions:
                shown_as, allowed = self._questions.pop(question), outcome == "allowed"
                if shown_as == question:
                    status = "completed" if allowed else "failed"
                    yield schema.ToolCallProgress(tool_call_id=question, status=status)
                elif allowed:
                    yield schema.ToolCallProgress(tool_call_id=shown_as, status="in_progress")
            case events.DiffShown(title, files):
                self._shown += 1
                yield schema.ToolCallStart(
                    tool_call_id=f"diff-{id(self)}-{self._shown}",
                    title=title,
                    status="completed",
                    content=[*map(self._diff, files)],
                )
            case events.Notice(text) | events.TurnFinished("paused", reason=text):
                yield _remark(text)
            case events.TurnFinished("failed", reason=text) if event.stop_reason or self._replaying:
                yield _remark(text)  # any other failure is the prompt's error
            case events.Retrying(reason, attempt, attempts):
                yield _remark(f"{reason}; trying again ({attempt} of {attempts}).")
            case _ if (plan := PLAN.read(event)) and (plan["tasks"] or self._has_plan):
                self._has_plan = True
                yield schema.AgentPlanUpdate(entries=[*map(_plan_entry, plan["tasks"])])
            case events.StatusChanged(name=title, context_window=window):
                if title != self._title:
                    yield schema.SessionInfoUpdate(title=title)
                self._title, self._window = title, window
            case events.UsageUpdated(last, _, cost) if self._window:
                yield schema.UsageUpdate(
                    used=last.input_tokens + last.output_tokens,
                    size=self._window,
                    cost=None if cost is None else schema.Cost(amount=cost, currency="USD"),
                )
            case _:
                pass

    def question(self, approval: Approval) -> schema.ToolCallUpdate:
        # A command's result says what landed, so it takes the place of the diffs.
        if (call := self._call_of(approval)) and approval.files and approval.kind != "changes":
            call["reviewed"] = True
        changed = [file for file in approval.files if not (file.locked or file.optional)]
        left = "\n".join(
            f"Left alone: {file.path} ({file.note})"
            for file in approval.files
            if file.optional or (file.locked and approval.kind == "changes")
        )
        title, diffs, texts = approval.title, changed, [approval.text, approval.reason, left]
        if approval.kind == "command":
            title += f": {approval.text}"
        elif approval.kind == "question":
            title = one_line(approval.text)
        elif approval.kind == "changes":
            count = counted(len(approval.files), "file")
            title = f"$ {one_line(approval.text, _TITLE_COMMAND)} would change {count}"
            diffs = [file for file in changed if file.hunks]
            notes = "\n".join(filter(None, map(_beyond_its_diff, changed)))
            run = f"$ {approval.text}\n{plain(approval.output)[-_LIVE_OUTPUT:]}".rstrip()
            texts = [notes, left, approval.reason, run]
        return schema.ToolCallUpdate(
            tool_call_id=approval.call_id if call else approval.id,
            title=f"{approval.asker}: {title}" if approval.asker else title,
            kind="edit" if approval.files else "execute" if approval.kind == "command" else None,
            status="pending",
            locations=[schema.ToolCallLocation(path=self._absolute(f.path)) for f in changed]
            or None,
            content=[*map(self._diff, diffs), *(_code(text) for text in texts if text)],
        )

    def asked(self, approval: Approval) -> Iterator[schema.ToolCallStart]:
        """A question of a sub-agent, or of no call at all, stands as a call of its own."""
        if self._call_of(approval):
            self._questions[approval.id] = approval.call_id
        elif approval.id not in self._questions:
            self._questions[approval.id] = approval.id
            call = self.question(approval)
            yield schema.ToolCallStart(
                tool_call_id=approval.id, title=call.title or "", kind=call.kind, status="pending"
            )

    def _call_of(self, approval: Approval) -> Json | None:
        return None if approval.asker else self._running.get(approval.call_id)

    def _started(self, event: events.ToolStarted) -> schema.ToolCallStart:
        given: Any = None
        with suppress(ValueError, RecursionError):
            # An editor's parser takes neither NaN nor half of a character.
            strict = json.dumps(json.loads(event.arguments), ensure_ascii=False, allow_nan=False)
            given = json.loads(valid_unicode(strict))
        arguments = cast(Json, given) if isinstance(given, dict) else {}
        # Another tool's `path` may be a remote one, or a page of the wiki.
        named = arguments.get("path") if event.name in _FILE_TOOLS else None
        if event.name in ("write_file", "edit_file"):
            named = named or event.target
        path = self._absolute(named) if isinstance(named, str) else None
        offset = arguments.get("offset") if event.name == "read_file" else None
        line = offset if type(offset) is int and 0 < offset < 2**32 else None
        self._running[event.call_id] = {"path": path, "output": ""}
        return schema.ToolCallStart(
            tool_call_id=event.call_id,
            title=valid_unicode(f"{event.name} {event.target}".strip()),
            name=valid_unicode(event.name),
            kind=_KINDS.get(event.name, "other"),
            status="in_progress",
            locations=[schema.ToolCallLocation(path=path, line=line)] if path else None,
            raw_input=cast(Any, given),
        )

    def _finished(self, event: events.ToolFinished) -> schema.ToolCallProgress:
        call, ok = self._running.pop(event.call_id, {}), event.status == "ok"
        content: list[Any] | None = [_code(event.text)]
        if ok and call.get("reviewed"):
            content = None  # the whole diff, which the editor has, stays
        elif ok and call.get("path") and _KINDS.get(event.name) == "edit":
            content = [*_hunks(call["path"], event.detail)] or content
        return schema.ToolCallProgress(
            tool_call_id=event.call_id,
            status="completed" if ok else "failed",
            content=content,
            raw_output=event.text,
        )

    def _diff(self, file: FileDiff) -> schema.FileEditToolCallContent:
        before = None if file.change == "create" else file.before
        path = self._absolute(file.path)
        return schema.FileEditToolCallContent(path=path, old_text=before, new_text=file.after)

    def _absolute(self, name: str) -> str:
        return valid_unicode(os.path.normpath(self._workspace / os.path.expanduser(name)))


def permission_options(approval: Approval) -> list[schema.PermissionOption]:
    if approval.kind == "question":
        named = [(f"option-{n}", text, "allow_once") for n, text in enumerate(approval.options)]
        named.append(("refuse", "Answer in the chat", "reject_once"))
        fields = ({"option_id": key, "name": name, "kind": kind} for key, name, kind in named)
        return [*map(schema.PermissionOption.model_validate, fields)]
    options = [schema.PermissionOption(option_id="allow", name="Allow", kind="allow_once")]
    if any(file.optional for file in approval.files):
        verb = "change" if approval.kind == "changes" else "restore"
        name = f"Allow, and {verb} the files left alone too"
        options.append(schema.PermissionOption(option_id="include", name=name, kind="allow_once"))
    if approval.rules:
        name = f"Always allow {', '.join(approval.rules)}"
        options.append(schema.PermissionOption(option_id="always", name=name, kind="allow_always"))
    return [
        *options,
        schema.PermissionOption(option_id="refuse", name="Refuse", kind="reject_once"),
    ]


def question_form(approval: Approval) -> schema.ElicitationSchema:
    """For an editor that shows forms: a choice, and a field for any other answer."""
    choice = {"type": "string", "title": "Choose", "enum": [*approval.options]}
    fields: Json = {"choice": choice} if approval.options else {}
    fields["text"] = {"type": "string", "title": "Or write" if fields else "Answer"}
    return schema.ElicitationSchema.model_validate({"properties": fields})


def _beyond_its_diff(file: FileDiff) -> str:
    """A line for what the protocol's diff cannot say: a deletion, a rename, a mode or a note."""
    if file.hunks and not file.note and file.change in ("create", "modify"):
        return ""
    verb = {"create": "New", "modify": "Changed", "delete": "Deleted", "rename": "Renamed"}
    name = f"{file.old_path} → {file.path}" if file.old_path else file.path
    return visible(f"{verb[file.change]}: {name}" + (f" ({file.note})" if file.note else ""))


def _text(text: str) -> schema.TextContentBlock:
    return schema.TextContentBlock(text=valid_unicode(text))


def _code(text: str) -> schema.ContentToolCallContent:
    return schema.ContentToolCallContent(content=_text(fenced(text)))


def _remark(text: str) -> schema.AgentMessageChunk:
    return schema.AgentMessageChunk(content=_text(f"\n\n{fenced(text)}\n\n"))


def _plan_entry(task: TaskRow) -> schema.PlanEntry:
    status: Any = "completed" if task["status"] == "done" else task["status"]
    content = "↳ " * task["number"].count(".") + task["text"]
    return schema.PlanEntry(content=content, priority="medium", status=status)


def _hunks(path: str, unified: str) -> Iterator[schema.FileEditToolCallContent]:
    """Of an edit that asked nothing, only its unified diff is stored."""
    for hunk in re.split(r"(?m)^@@ .*\n", unified)[1:]:
        lines = hunk.split("\n")
        old, new = ("".join(f"{x[1:]}\n" for x in lines if x[:1] in (" ", s)) for s in "-+")
        yield schema.FileEditToolCallContent(path=path, old_text=old or None, new_text=new)
