"""Reminds the model, once in a turn, of the checks that it has not run since it changed code."""

import asyncio
import os

from ...gate.actions import RunCommand
from ...protocol.messages import ToolMessage
from ...protocol.text import listed
from ...state.context import SessionContext
from ...tools.placing import placed
from . import facts

_REMINDED = "orientation.reminded"
_MAY_RUN = ("run_shell", "job", "run_code", "task")
_NO_CODE = ("", ".md", ".mdx", ".rst", ".txt", ".adoc", ".svg", ".png", ".jpg", ".csv", ".log")


async def remind_to_check(ctx: SessionContext, _answer: str) -> str | None:
    history = ctx.history
    if history.get(_REMINDED) == history.prompt_id or not (changed := _unchecked(ctx)):
        return None
    checks = await asyncio.to_thread(facts.checks, ctx.workspace)
    if not (checks and await _could_run(ctx, checks[0])):
        return None
    last = changed[-1]
    if last.name in _MAY_RUN and any(word in last.target for word in _own_words(checks)):
        return None  # the command that made the change ran a check too
    history.set(_REMINDED, history.prompt_id)
    ctx.notify("Nothing was run after the last change, so the model is reminded to check.")
    names = dict.fromkeys(file.path for result in changed for file in result.changed)
    return (
        f"You changed {listed(names, 3)} and ran nothing since. Run what fits of "
        f"{facts.quoted(checks)}, or say why not. Then give your whole answer again."
    )


def _unchecked(ctx: SessionContext) -> list[ToolMessage]:
    """This turn's calls that changed code, from the last one on that ran something."""
    history, found = ctx.history, list[ToolMessage]()
    for entry, message in zip(reversed(history.ids), reversed(history.messages), strict=True):
        if entry <= history.prompt_id:
            break
        if isinstance(message, ToolMessage):
            paths = (file.path for file in message.changed)
            if any(os.path.splitext(path)[1].lower() not in _NO_CODE for path in paths):
                found.insert(0, message)
            if message.name in _MAY_RUN or message.status == "refused":
                break
    return found


def _own_words(checks: list[str]) -> list[str]:
    """`uv run pytest` also runs as `python -m pytest`."""
    return [check.rpartition("run ")[2].removesuffix(" ./...") for check in checks]


async def _could_run(ctx: SessionContext, command: str) -> bool:
    if not ctx.may_use("run_shell") or ctx.gate.level == "read-only":
        return False
    action = await placed(ctx, RunCommand(command, where="sandbox"))
    verdict = await asyncio.to_thread(ctx.gate.policy().judge, action, ctx.gate.level)
    return verdict.decision == "allow" or (verdict.decision == "ask" and ctx.attended)
