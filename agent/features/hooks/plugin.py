"""Registers the feature `hooks`, and `/hooks`."""

import asyncio
from functools import cached_property
from typing import TYPE_CHECKING

from ...gate.actions import Objection, ToolUse
from ...plugins.api import Plugin
from ...protocol.events import ApprovalRequested, Event
from ...protocol.text import one_line
from ...settings.home import CONFIG_NAME
from ...settings.load import origin_of
from ...settings.schema import Settings
from ...settings.sections import HookSettings, ShellHook
from ...state.context import SessionContext
from ...state.local import SessionLocal
from .in_force import hooks_for, origin

if TYPE_CHECKING:
    from .runner import HookRunner
_EXAMPLE = """  hooks:
    after_edit:
      - {run: 'ruff format "$TRANSOM_FILE"', paths: '*.py'}"""


class Hooks:
    """Passes events to the `HookRunner`, which is loaded only once a hook is set."""

    def __init__(self, plugin: Plugin) -> None:
        self._plugin = plugin
        self._turns: dict[str, asyncio.Task[object] | None] = {}
        self._started = SessionLocal(lambda _: False)

    @cached_property
    def _runner(self) -> "HookRunner":
        from .runner import HookRunner

        return HookRunner(self._plugin)

    async def on_prompt(self, ctx: SessionContext, text: str) -> None:
        if ctx.parent:
            return
        if not self._started[ctx] and hooks_for(ctx.settings, "session_start"):
            await self._runner.session_start(ctx)
            self._started[ctx] = True
        if hooks_for(ctx.settings, "before_prompt"):
            await self._runner.before_prompt(ctx, text)

    async def before_stop(self, ctx: SessionContext, answer: str) -> str | None:
        if hooks_for(ctx.settings, "before_stop"):
            return await self._runner.before_stop(ctx, answer)
        return None

    async def before_tool(self, ctx: SessionContext, use: ToolUse) -> Objection | None:
        if hooks_for(ctx.settings, "before_tool"):
            return await self._runner.before_tool(ctx, use)
        return None

    async def after_tool(self, ctx: SessionContext, use: ToolUse, text: str) -> str | None:
        if ctx.settings.hooks.after_edit or hooks_for(ctx.settings, "after_tool"):
            return await self._runner.after_tool(ctx, use, text)
        return None

    async def turn_started(self, ctx: SessionContext) -> None:
        if ctx.parent is None:
            self._turns[ctx.id] = asyncio.current_task()

    async def turn_end(self, ctx: SessionContext) -> None:
        turn = self._turns.pop(ctx.id, None)
        if turn and not turn.cancelling() and ctx.settings.hooks.turn_end:
            await self._runner.turn_end(ctx, turn)

    def on_event(self, ctx: SessionContext, event: Event) -> None:
        # A sub-agent's question reaches the user through its parent, and is on_event there.
        if not isinstance(event, ApprovalRequested) or ctx.parent:
            return
        if hooks_for(ctx.settings, "approval_waiting"):
            self._runner.approval_waiting(ctx, event.approval)


async def _list(ctx: SessionContext, rest: str) -> str:
    return _describe(ctx.settings)


async def activate_for_prompts(plugin: Plugin) -> None:
    """Apart from the rest, so that a message that a hook blocks reaches no other feature."""
    plugin.on_prompt(Hooks(plugin).on_prompt)


async def activate(plugin: Plugin) -> None:
    hooks = Hooks(plugin)
    plugin.add_loop_policy(hooks.before_stop)
    plugin.add_policy(hooks.before_tool)
    plugin.add_result_processor(hooks.after_tool, filters=False)
    plugin.on_turn_start(hooks.turn_started)
    plugin.on_turn_end(hooks.turn_end)
    plugin.on_event(hooks.on_event)
    plugin.add_command("hooks", "List the shell hooks in force", _list)


def _describe(settings: Settings) -> str:
    lines: list[str] = []
    for event in HookSettings.model_fields:
        if hooks := hooks_for(settings, event):
            lines += [event, *map(_row, hooks)]
    if "hooks" in origin_of(settings).withheld:
        lines.append("This folder's own hooks are ignored until you /trust it.")
    if waiting := origin_of(settings).claude.waiting:
        lines += ["Waiting for /trust", *(f"  {one_line(each.label)}" for each in waiting)]
    return "\n".join(lines) or (
        f"No hooks. To format after each edit, add to {settings.home / CONFIG_NAME}:\n{_EXAMPLE}"
    )


def _row(hook: ShellHook) -> str:
    terms = (
        origin(hook),
        ", ".join(hook.tools),
        ", ".join(hook.paths),
        f"up to {hook.timeout:g} s",
    )
    return f"  $ {one_line(hook.run)}\n    {' · '.join(filter(None, terms))}"
