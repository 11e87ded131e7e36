"""The tools that open skills add to a request."""

import re
from typing import Any

from ...protocol.errors import ToolError
from ...protocol.messages import Json
from ...protocol.text import did_you_mean
from ...state.context import SessionContext
from ...tools.arguments import json_object, unpacked
from ...tools.tool import Call, Result, Tool, ToolGroup
from .library import Skill
from .manager import TOOLS_HIDDEN, SkillManager
from .prompt import FIXED_TOOL


class PythonTool(Tool[Json]):
    """A function in a skill's `tools.py`, as a tool."""

    def __init__(self, manager: SkillManager, skill: Skill, spec: Json, name: str) -> None:
        self.name, self.description, self.read_only = name, spec["description"], spec["read_only"]
        self.function: str = spec["name"]
        self._manager, self._skill, self._schema = manager, skill, spec["parameters"]

    def parameters(self) -> Json:
        return self._schema

    def parse(self, given: Json) -> Json:
        return unpacked(given, self._schema)  # the worker validates

    async def run(self, args: Json, call: Call) -> Result:
        # The code may have been saved again while the model wrote, or while the user was asked.
        workers = self._manager.workers
        skill = (await self._manager.refresh_for_step()).ready.get(self._skill.name)
        if skill is None or skill.path != self._skill.path:
            raise ToolError(f"The skill {self._skill.name} is no longer available.")
        await workers.load(skill, wait=call.ctx.settings.skills.tool_timeout)
        if progress := workers.installing(skill):
            raise ToolError(f"Its dependencies are still installing ({progress}); nothing was run.")
        spec = workers.tools(skill).get(self.function)
        if spec is None or spec["read_only"] != self.read_only:
            raise ToolError(f"{self.name} was changed or removed just now; nothing was run.")
        return await workers.call(skill, self.function, args)


class FixedTool(Tool[tuple[Tool[Any], Any]]):
    """One tool that calls any open skill's, for models whose list of tools must not change."""

    name = FIXED_TOOL
    description = "Call a tool of an open skill."

    def __init__(self, tools: list[Tool[Any]]) -> None:
        self._tools = {tool.name: tool for tool in tools}

    def parameters(self) -> Json:
        properties = {"name": {"type": "string"}, "arguments": {"type": "object"}}
        return {"type": "object", "properties": properties, "required": ["name"]}

    def parse(self, given: Json) -> tuple[Tool[Any], Any]:
        name = str(given.get("name", ""))
        if (tool := self._tools.get(name)) is None:
            guess = did_you_mean(name, self._tools)
            raise ToolError(f"No open skill has a tool {name}.{guess} Open it with use_skill.")
        arguments = given.get("arguments") or {
            key: value for key, value in given.items() if key not in ("name", "arguments")
        }
        return tool, tool.parse(json_object(arguments))

    def resolve(self, args: tuple[Tool[Any], Any]) -> tuple[Tool[Any], Any]:
        return args


def tools_by_skill(manager: SkillManager, ctx: SessionContext) -> dict[str, list[Tool[Any]]]:
    """A function whose name is taken gets its skill's name in front."""
    if not (opened := manager.opened(ctx)):
        return {}
    built_in = {tool.name for toolset in manager.plugin.toolsets for tool in toolset.tools}
    taken = {FIXED_TOOL, *manager.plugin.tool_names(), *built_in}
    found: dict[str, list[Tool[Any]]] = {}
    for skill in opened:
        tools = found[skill.name] = list(skill.toolset.tools) if skill.toolset else []
        if skill.name in ctx.history.get(TOOLS_HIDDEN, ()):
            continue
        for function, spec in manager.workers.tools(skill).items():
            choices = (function, *(f"{skill.name}{n or ''}_{function}" for n in range(len(taken))))
            name = next(name for name in map(_portable, choices) if name not in taken)
            taken.add(name)
            tools.append(PythonTool(manager, skill, spec, name))
    return found


def offered_tools(manager: SkillManager, ctx: SessionContext) -> list[Tool[Any]]:
    tools = [tool for each in tools_by_skill(manager, ctx).values() for tool in each]
    return [FixedTool(tools)] if ctx.has_fixed_tools() else tools


def _portable(name: str) -> str:
    """As every protocol accepts it."""
    name = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    return name if len(name) <= 64 else name[:40] + name[-24:]


def listed_tools(manager: SkillManager, ctx: SessionContext) -> list[ToolGroup]:
    """For `/tools`. A closed skill's code is not run, so only its functions' names are known."""
    opened = tools_by_skill(manager, ctx)
    groups = [
        ToolGroup(f"skill {name}", tuple(tools), name=name)
        for name, tools in opened.items()
        if tools
    ]
    for skill in manager.current(whole=True).offered:
        if skill.code and not opened.get(skill.name):
            groups.append(
                ToolGroup(
                    f"skill {skill.name}", (), tuple(skill.code.tools), open=False, name=skill.name
                )
            )
    return groups
