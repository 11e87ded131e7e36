"""Turns a command file, and what was typed after its name, into a prompt."""

import re

from ...gate.actions import RunCommand
from ...gate.gate import Refused
from ...interop.prompts import INLINE_COMMAND, LEFT_TO_MODEL, Arguments, with_variables
from ...state.context import SessionContext
from ...tools.placing import placed
from ...tools.user_command import run_user_command
from .library import Skill
from .prompt import variables

_PLAIN_WORDS = re.compile(r"[\w@%+=:,./ -]*")
_MARKED = re.compile(f"({INLINE_COMMAND})")


async def prompt_of(ctx: SessionContext, command: Skill, typed: str) -> str:
    """The body is cut up before anything is put in, so that no argument can add a command."""
    body, known = command.document.body, variables(ctx.settings, command.path)
    arguments, pieces = Arguments(body, typed), _MARKED.split(body)
    parts = [arguments.fill(with_variables(pieces[0], known))]
    for line, block, after in zip(pieces[2::4], pieces[3::4], pieces[4::4], strict=True):
        written = with_variables(line or block, known)
        filled = arguments.fill(written)
        is_safe = filled == written or _PLAIN_WORDS.fullmatch(typed)
        ran = is_safe and await _run(ctx, command, filled)
        parts.append(f"`{filled}` ({'its output is above' if ran else LEFT_TO_MODEL})")
        parts.append(arguments.fill(with_variables(after, known)))
    return "".join([*parts, "" if arguments.are_used else f"\n\n{typed}"]).strip()


async def _run(ctx: SessionContext, command: Skill, line: str) -> bool:
    """Only what reads and needs no question. The rest is left to the model, and so to Review."""
    action = await placed(ctx, RunCommand(line, where="sandbox"))
    try:
        verdict = await ctx.gate.check(action, "run_shell")
    except Refused:
        return False
    if verdict.decision != "allow" or verdict.may_write:
        return False
    ran = await run_user_command(ctx, line, told=f"/{command.name} ran", sandboxed=True)
    return ran.status != "refused"
