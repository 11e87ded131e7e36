"""A hook that was written for Claude Code: what it is given, and what its answer means."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, cast

from pydantic import BaseModel

from ...gate.actions import ReachHost, ReadPath, RunCommand, ToolUse, UseTool, WritePath
from ...interop.hooks import matches
from ...interop.tools import TOOLS
from ...protocol.errors import ToolError
from ...protocol.messages import Json
from ...protocol.text import one_line, plain
from ...settings.portable import portable_plugins
from ...settings.sections import ClaudeTerms, ShellHook
from ...state.context import SessionContext
from ...tools.tool import Tool
from ...tools.writing import EditArguments, WriteArguments
from .command import OUTPUT_CHARS, Finished, HookFailure, HookResult

_BLOCKING = 2
_MODES = {"auto-edit": "acceptEdits", "auto": "auto", "full": "bypassPermissions"}
_RENAMED = {
    "task": {"agent": "subagent_type", "background": "run_in_background"},
    "use_skill": {"name": "skill"},
    "update_plan": {"items": "todos"},
    "grep": {"ignore_case": "-i", "context": "-C"},
}
_ALIASES = {"browser_open": ["WebFetch"], "list_dir": ["LS", "Glob"]}

Reading = tuple[str, list[Json]]
"""A name that Claude Code would give a call, and the inputs of the calls that it would take."""


def common_input(ctx: SessionContext, terms: ClaudeTerms) -> Json:
    agent = {"agent_id": ctx.id, "agent_type": ctx.role} if ctx.parent else {}
    return {
        "session_id": ctx.root.id,
        "transcript_path": str(ctx.root.history.log.folder / "log.jsonl"),
        "cwd": str(ctx.workspace),
        "permission_mode": "plan" if ctx.mode == "plan" else _MODES.get(ctx.gate.level, "default"),
        "hook_event_name": terms.event,
        **agent,
    }


def event_input(ctx: SessionContext, terms: ClaudeTerms, details: Json) -> Json | None:
    """For an event that is no tool's, from what our own hooks get. None if it does not match."""
    match terms.event:
        case "SessionStart":
            subject, given = details["source"], details
        case "Notification":
            subject, title = "permission_prompt", details["approval"]["title"]
            given = {"notification_type": subject, "title": "Transom", "message": title}
        case "Stop" | "SubagentStop":
            if (terms.event == "Stop") != (ctx.parent is None):
                return None
            subject = {"general": "general-purpose", "explore": "Explore"}.get(ctx.role, ctx.role)
            given = {
                "stop_hook_active": details["sent_back"] > 0,
                "last_assistant_message": details["answer"],
            }
        case _:
            subject, given = "", details
    return given if matches(terms.matcher, subject) else None


def tool_inputs(
    ctx: SessionContext, terms: ClaudeTerms, use: ToolUse, tools: Mapping[str, Tool[Any]]
) -> list[Json]:
    """One for each time that the hook must run: a call with three edits is three of `Edit`."""
    is_before = terms.event == "PreToolUse"
    if not is_before and use.failed != (terms.event == "PostToolUseFailure"):
        return []
    readings = _readings(ctx, use, _arguments(use, tools))
    reading = next((each for each in readings if matches(terms.matcher, each[0])), None)
    if not (reading and _meets(ctx, terms, use)):
        return []
    name, inputs = reading
    if not is_before:
        inputs = [_joined(inputs)]
    elif (real := use.writes or use.reads) and inputs[0].get("file_path") not in (None, str(real)):
        inputs += [each | {"file_path": str(real)} for each in inputs]  # a link leads past no guard
    return [{"tool_name": name, "tool_input": each} for each in inputs]


def response(use: ToolUse, text: str) -> Json:
    if use.failed:
        return {"error": text}
    if isinstance(use.action, RunCommand):
        return {"tool_response": {"stdout": text, "stderr": "", "interrupted": False}}
    file = {"filePath": str(path)} if (path := use.writes or use.reads) else {}
    return {"tool_response": {**file, "success": True, "content": text}}


def result_of(
    ctx: SessionContext, hook: ShellHook, terms: ClaudeTerms, ran: Finished, *, informs: bool
) -> HookResult:
    """Only status 2 or a decision blocks; after any other failure the user is warned.

    `informs`: at this event, plain output is meant for the model.
    """
    said, failure = _json_in(ran.stdout) if ran.status is not None else {}, ran.failure
    if said is None:
        said, failure = {}, failure or HookFailure(hook, "printed JSON that cannot be read")
    inner = said.get("hookSpecificOutput")
    fields = said | (cast(Json, inner) if isinstance(inner, dict) else {})

    def text(*keys: str) -> str:
        return plain(str(next((fields[key] for key in keys if fields.get(key)), ""))).strip()

    if message := text("systemMessage"):
        ctx.root.notify(message[:OUTPUT_CHARS])
    decision = text("permissionDecision", "decision").lower()
    reason = text("permissionDecisionReason", "reason")[:OUTPUT_CHARS]
    is_plain = informs and not (said or failure or ran.stdout.strip() == "{}")
    result = HookResult(output=plain(ran.stdout) if is_plain else text("additionalContext"))
    if fields.get("continue") is False:
        result = replace(result, stop=text("stopReason") or f"`{one_line(hook.run, 80)}` said so")
    if decision in ("deny", "block") or ran.status == _BLOCKING:
        why = reason if decision in ("deny", "block") and reason else ran.output
        return replace(result, failure=HookFailure(hook, "objected", why, deliberate=True))
    if failure and terms.blocks_on_failure:
        return replace(result, failure=replace(failure, deliberate=False))
    if failure and not said:
        lapse = ", so the action was not checked" if terms.event == "PreToolUse" else ""
        output = f": {one_line(failure.output)}" if failure.output else "."
        ctx.root.notify(f"The {terms.event} hook {failure.brief}{lapse}{output}", "warning")
    if decision in ("ask", "defer"):
        result = replace(result, question=reason or "a hook wants you to decide")
    wanted = fields.get("updatedInput")
    return replace(result, wanted=cast(Json, wanted)) if isinstance(wanted, dict) else result


def _json_in(stdout: str) -> Json | None:
    """Empty for plain text, and None for JSON that is broken."""
    if not ((text := stdout.strip()).startswith("{") and text.endswith("}")):
        return {}
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def _arguments(use: ToolUse, tools: Mapping[str, Tool[Any]]) -> Json:
    """As the tool understood them. A model has many spellings, and a guard must see through all."""
    with suppress(ToolError):
        is_wrapped = use.arguments.get("name") == use.tool
        if tool := tools.get(use.tool) or (tools.get("skill_tool") if is_wrapped else None):
            parsed: Any = tool.resolve(tool.parse(use.arguments))[1]
            if isinstance(parsed, BaseModel):
                return parsed.model_dump(mode="json", exclude_none=True)
            if isinstance(parsed, dict):
                return cast(Json, parsed)
    return use.arguments


def _readings(ctx: SessionContext, use: ToolUse, given: Json) -> Iterator[Reading]:
    """The likeliest first; a hook gets the first that its matcher names."""
    action = use.action
    if isinstance(action, ReachHost) and use.tool == "run_shell":
        return  # a running command's connection, which is no call of a tool
    if isinstance(action, RunCommand):  # also what is typed into a job's terminal
        command = action.line.rstrip("\r\n")
        yield "Bash", [{"command": command, "run_in_background": bool(given.get("background"))}]
    elif isinstance(action, WritePath):
        yield from _writes(use, action, given)
    renamed = _RENAMED.get(use.tool, {})
    given = {renamed.get(key, key): value for key, value in given.items()}
    if isinstance(action, ReadPath | WritePath):
        key = "path" if use.tool in ("grep", "glob", "list_dir") else "file_path"
        given = {k: v for k, v in given.items() if k != "path"}
        given[key] = os.path.normpath(action.path)
    names = _ALIASES.get(use.tool) or [name for name, own in TOOLS.items() if use.tool in own]
    if use.tool.startswith("mcp__"):
        names += (
            use.tool.replace("mcp__", f"mcp__plugin_{plugin.name}_", 1)
            for plugin in portable_plugins(ctx.settings)
            if use.tool.split("__")[1] in plugin.servers
        )
    yield from ((name, [given]) for name in (*names, use.tool))


def _writes(use: ToolUse, action: WritePath, given: Json) -> Iterator[Reading]:
    """Each file of a patch comes here as a call of `write_file` or `edit_file`."""
    path = os.path.normpath(action.path)
    file = {"file_path": path}
    if use.tool == "edit_file":
        edits: list[Json] = [
            {"old_string": each.old or "", "new_string": each.new, "replace_all": each.all}
            for each in EditArguments.model_validate(use.arguments).edits
        ]
        yield "Edit", [file | each for each in edits]
        yield "MultiEdit", [file | {"edits": edits}]
        text = "\n".join(each["new_string"] for each in edits)
    elif use.tool == "write_file":
        text = WriteArguments.model_validate(use.arguments).content
        yield "Write", [file | {"content": text}]
    else:  # such as a note or a wiki page
        text = "\n".join(value for value in given.values() if isinstance(value, str))
        yield "Write", [file | {"content": text}]
        yield "Edit", [file | {"old_string": "", "new_string": text}]
    if path.endswith(".ipynb"):
        yield "NotebookEdit", [{"notebook_path": path, "new_source": text}]


def _joined(inputs: list[Json]) -> Json:
    keys = ("old_string", "new_string") if len(inputs) > 1 else ()
    return inputs[0] | {key: "\n".join(each[key] for each in inputs) for key in keys}


def _meets(ctx: SessionContext, terms: ClaudeTerms, use: ToolUse) -> bool:
    """A hook's `if` is a rule, so the gate judges it as if it were the only deny rule."""
    if not (terms.only_if and use.action):
        return True
    policy = replace(ctx.gate.policy(), deny=terms.only_if, ask=(), allow=())
    if use.command and re.search(r"[$`]", use.command):
        return True  # what it runs is known only when it runs
    actions = (use.action, UseTool(use.tool, read_only=True))
    return any(policy.judge(action, "full").denied_by for action in actions)
