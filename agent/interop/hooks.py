"""Claude Code's `hooks`, as Transom's. `features/hooks/claude.py` speaks to them as they expect."""

import re
import shlex
from collections.abc import Mapping
from typing import Any

from ..protocol.messages import Json
from ..protocol.text import did_you_mean
from . import rules
from .document import Document, Keys, as_list, quoted

EVENTS = {
    "SessionStart": "session_start",
    "UserPromptSubmit": "before_prompt",
    "PreToolUse": "before_tool",
    "PostToolUse": "after_tool",
    "PostToolUseFailure": "after_tool",
    "Stop": "before_stop",
    "SubagentStop": "before_stop",
    "Notification": "approval_waiting",
}
_OTHER_EVENTS = frozenset(
    """Setup SessionEnd PermissionRequest PermissionDenied SubagentStart PreCompact PostCompact
    PreModelSwitch PostModelSwitch ConfigChange CwdChanged DirectoryAdded FileChanged StopFailure
    InstructionsLoaded UserPromptExpansion Elicitation ElicitationResult PostToolBatch TeammateIdle
    TaskCreated TaskCompleted WorktreeCreate WorktreeRemove MessageDisplay""".split()  # noqa: SIM905
)
_OCCASIONS = {"SessionStart": ("startup", "resume"), "Notification": ("permission_prompt",)}
"""Of all that an event's matcher may name, what happens in Transom."""
_SECONDS, _PROMPT_SECONDS = 600, 30
_PLACEHOLDER = re.compile(r"(\$\{CLAUDE_(?:PROJECT_DIR|PLUGIN_ROOT|PLUGIN_DATA)\})")

Hooks = dict[str, list[Json]]
"""By Transom's event, each as the settings hold a hook."""


def matches(matcher: str, name: str) -> bool:
    """Raises `re.error`."""
    if matcher in ("", "*"):
        return True
    if re.fullmatch(r"[\w ,|-]+", matcher):
        return name in map(str.strip, re.split("[,|]", matcher))
    # JavaScript spells a named group without the P.
    return re.search(re.sub(r"\(\?<(?=\w)", "(?P<", matcher), name) is not None


def translate(file: Document, given: Any, env: Mapping[str, str], into: Hooks) -> None:
    """`given` is the value of a `hooks` key. A hook that is wrong stops no other."""
    for event, groups in file.mapping(given, ("hooks",)).items():
        keys = ("hooks", event)
        if event not in EVENTS:
            if groups:
                _no_such_event(file, keys, event)
            continue
        for each in as_list(groups):
            group = file.mapping(each, keys)
            if group and "hooks" not in group:
                file.mistake(keys, f"A {event} hook does not run: it must be in a list `hooks`.")
            for handler in filter(
                None, (file.mapping(h, keys) for h in as_list(group.get("hooks")))
            ):
                if hook := _checked(file, event, group.get("matcher") or "", handler):
                    hook["claude"] |= {"source": str(file.path), "env": dict(env)}
                    into.setdefault(EVENTS[event], []).append(hook)


def _no_such_event(file: Document, keys: Keys, event: str) -> None:
    text = f"The {quoted(event)} hooks do not run: Transom has no such event."
    if event in _OTHER_EVENTS:
        file.unsupported(keys, text)
    else:
        file.mistake(keys, text + did_you_mean(event[:1].upper() + event[1:], EVENTS))


def _checked(file: Document, event: str, matcher: Any, handler: Json) -> Json | None:
    named = next((v for k in ("command", "url", "prompt") if (v := handler.get(k))), "")
    keys = ("hooks", event, str(named or matcher))
    try:
        return _hook(event, matcher, handler)
    except (re.error, OverflowError, RecursionError) as error:
        problem = f"its matcher {quoted(matcher)} is no regular expression ({error})"
        file.mistake(("hooks", event, matcher), f"A {event} hook does not run: {problem}.")
    except ValueError as error:
        remark = file.unsupported if isinstance(error, rules.Unsupported) else file.mistake
        remark(keys, f"A {event} hook does not run: {str(error).rstrip('?')}.")
    return None


def _hook(event: str, matcher: Any, handler: Json) -> Json:
    if (kind := handler.get("type", "command")) != "command":
        raise rules.Unsupported(f"it has the type {quoted(kind)}, and Transom runs only commands")
    if handler.get("shell") == "powershell" and "args" not in handler:
        raise rules.Unsupported("it is written for PowerShell")
    command, timeout = handler.get("command"), handler.get("timeout")
    if not (isinstance(command, str) and command.strip()):
        raise ValueError("it needs a `command`")
    if timeout is not None and not (type(timeout) in (int, float) and 0 < timeout < 1e9):
        raise ValueError("`timeout` must be a number of seconds")
    if not isinstance(matcher, str):
        raise ValueError('`matcher` must be text, such as "Edit|Write"')
    if event in ("UserPromptSubmit", "Stop"):
        matcher = ""
    matches(matcher, "")
    if (known := _OCCASIONS.get(event)) and not any(matches(matcher, each) for each in known):
        raise rules.Unsupported(f"Transom has that event only for {' and '.join(known)}")
    if "args" in handler:
        command = " ".join(_word(str(each)) for each in (command, *as_list(handler["args"])))
    if re.search("[\0\ud800-\udfff]", command + matcher):
        raise ValueError("it holds a character that no command can")
    if "${user_config." in command:
        raise rules.Unsupported("it needs a `userConfig` value")
    return {
        "run": command.strip(),
        "timeout": timeout or (_PROMPT_SECONDS if event == "UserPromptSubmit" else _SECONDS),
        "claude": {
            "event": event,
            "matcher": matcher.strip(),
            "only_if": _condition(handler.get("if")),
            "background": handler.get("async") is True or handler.get("asyncRewake") is True,
            "blocks_on_failure": handler.get("onFailure") == "block",
        },
    }


def _word(argument: str) -> str:
    """Quoted for the shell, which is left only the placeholders to fill in."""
    pieces = enumerate(_PLACEHOLDER.split(argument))
    return "".join(f'"{p}"' if at % 2 else shlex.quote(p) for at, p in pieces if p) or "''"


def _condition(rule: Any) -> tuple[str, ...]:
    """One that cannot be translated is left out, so that the hook runs too often and not never."""
    try:
        return tuple(rules.translate(rule)) if isinstance(rule, str) else ()
    except ValueError:
        return ()
