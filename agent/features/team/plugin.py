"""Registers the feature `team`."""

from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, ClassVar

from pydantic import Field

from ...gate.actions import Action, UseTool
from ...plugins.api import Plugin
from ...protocol.events import Event, Rewound
from ...protocol.messages import Json
from ...state.context import SessionContext
from ...tools.tool import Arguments, Call, Result, TypedTool
from .folders import PENDING, untrusted_profiles

if TYPE_CHECKING:
    from .team import Team


class TaskArguments(Arguments):
    """The arguments of `task`."""

    spellings: ClassVar[dict[str, str]] = {
        **dict.fromkeys(("subagent_type", "agent_type", "profile"), "agent"),
        "run_in_background": "background",
        "task": "prompt",
    }
    prompt: str = Field(min_length=1)
    agent: str = ""
    background: bool = False
    isolated: bool = False


class Task(TypedTool[TaskArguments]):
    """The `task` tool: hands a job to a sub-agent."""

    name = "task"
    description = (
        "Have a sub-agent do a big, separable job. It sees only prompt, and you only its answer. "
        "Calls in one step run at once. background: the answer comes later. isolated: it edits a "
        "copy, merged at the end."
    )
    arguments = TaskArguments
    concurrent = True

    def __init__(self, team: Callable[[], "Team"]) -> None:
        self._team = team

    def parameters(self) -> Json:
        kinds = {
            "prompt": "string",
            "agent": "string",
            "background": "boolean",
            "isolated": "boolean",
        }
        properties = {name: {"type": kind} for name, kind in kinds.items()}
        return {"type": "object", "properties": properties, "required": ["prompt"]}

    def action(self, args: TaskArguments, ctx: SessionContext) -> Action:
        return UseTool(self.name, read_only=True)  # the gate judges each of the sub-agent's calls

    async def run(self, args: TaskArguments, call: Call) -> Result:
        return await self._team().delegate(
            call, args.agent, args.prompt, background=args.background, isolated=args.isolated
        )


async def activate(plugin: Plugin) -> Callable[[], "Team"]:
    @cache
    def team() -> "Team":
        from .team import Team  # on first use, to keep it off the start-up path

        return Team(plugin)

    async def command(ctx: SessionContext, rest: str) -> str:
        from .commands import run

        return await run(team(), ctx, rest)

    async def opened(ctx: SessionContext) -> None:
        if ctx.history.get(PENDING):
            team().recover(ctx)

    def on_event(ctx: SessionContext, event: Event) -> None:
        if isinstance(event, Rewound) and ctx.history.get(PENDING):
            team().recover(ctx, rewound=True)

    def claims() -> list[str]:
        waiting = untrusted_profiles(plugin.services.settings).items()
        return [f"agent profiles in {folder}: {', '.join(names)}" for folder, names in waiting]

    plugin.add_tool(Task(team))
    about = "Show the team of sub-agents; list, watch or stop those that ran"
    plugin.add_command("agents", about, command, "[list | show N | stop N]")
    plugin.add_trust_claims(claims)
    plugin.on_session(opened)
    plugin.on_event(on_event)
    plugin.add_prompt_section(lambda ctx: team().section(ctx), fixed=True)
    plugin.before_step(lambda ctx: team().before_step(ctx))
    plugin.add_policy(lambda ctx, attempt: team().objection(ctx, attempt))
    plugin.add_loop_policy(lambda ctx, answer: team().collect(ctx))
    return team
