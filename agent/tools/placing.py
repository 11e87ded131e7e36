"""Where a command will really run. The sandbox's own code loads only once one runs there."""

import asyncio
from dataclasses import replace

from ..gate.actions import RunCommand
from ..state.context import SessionContext


async def placed(ctx: SessionContext, action: RunCommand) -> RunCommand:
    """The action, with the place where it will really run."""
    if action.where not in ("sandbox", "outside") or action.typed_into:
        return action
    if ctx.gate.level == "full":
        return replace(action, where="machine")
    status = await ctx.sandbox_status()
    if status.mode == "off":
        return replace(action, where="outside" if status.is_lacking else "machine")
    if status.mode == "confine" and action.where == "sandbox":
        writing = replace(action, where="writing")
        verdict = await asyncio.to_thread(ctx.gate.policy().judge, writing, ctx.gate.level)
        return writing if verdict.decision == "allow" and verdict.may_write else action
    return action
