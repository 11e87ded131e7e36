"""`/skills`, and the commands that skills and command files give."""

import asyncio
import json
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial

from ...gate.actions import UseTool
from ...plugins.registry import SlashCommand, StartTurn
from ...protocol.commands import first_word
from ...protocol.errors import ToolError
from ...protocol.messages import Json
from ...protocol.panes import SkillRow
from ...protocol.text import counted, did_you_mean, one_line, slug
from ...settings.edit import add_to_list, remove_from_list
from ...settings.home import CONFIG_NAME
from ...settings.load import origin_of
from ...state.context import SessionContext
from ...tools.arguments import json_object
from ...tools.tool import Result
from . import authoring, install, prompt
from .disclosure import Disclosure, name_unused
from .library import Catalogue, Skill
from .manager import SkillManager

HINT = "[new|enable|disable|open|release|try|test|check NAME | draft | stats]"

_USAGE = """\
/skills                           list them
/skills new NAME [--tools] [--user]
/skills enable|disable NAME       saved in your settings
/skills open|release NAME         for this session
/skills try NAME TOOL [KEY=VALUE ... | JSON]
/skills test NAME                 ask the model its trigger cases
/skills check [NAME]
/skills draft [NAME] [--user]     make one from this conversation
/skills stats                     how each was used"""
_WHY_NOT = {
    "untrusted": "belongs to a folder that is not trusted; /trust changes that",
    "disabled": "is disabled; /skills enable changes that",
    "broken": "is broken; /skills check says why",
    "shadowed": "is shadowed by another of the same name",
}
_DISABLED = "skills.disabled"
_MAX_SHOWN = 20_000


class Commands:
    """Runs `/skills`, `/SKILL-NAME` and the commands of command files."""

    def __init__(self, manager: SkillManager, disclosure: Disclosure) -> None:
        self._manager, self._disclosure = manager, disclosure
        self._trials = 0

    def offered(self) -> Iterator[SlashCommand]:
        catalogue = self._manager.current()
        for skills, run in ((catalogue.commands, self._run_file), (catalogue.skills, self._run)):
            for skill in skills:
                if skill.state == "ready" and (document := skill.document).for_user:
                    name = slug(skill.name) if re.search(r"[\s/]", skill.name) else skill.name
                    start = partial(run, skill.name, f"/{name}")
                    yield SlashCommand(name, document.description, start, document.hint, True)
                    if skill.plugin and not name.startswith(prefix := f"{skill.plugin}:"):
                        name = prefix + name
                        yield SlashCommand(name, document.description, start, document.hint, True)

    async def skills(self, ctx: SessionContext, rest: str) -> str:
        catalogue = await self._manager.refresh()
        verb, rest = _first_word(rest)
        match verb:
            case "" | "list":
                return listing(catalogue, self._manager.state(ctx)["skills"])
            case "check":
                return check([catalogue.find(rest)] if rest else catalogue.skills)[0]
            case "new" if rest:
                return await self._new(ctx, rest.split())
            case "enable" | "disable" if rest:
                return await self._switch(ctx, rest, on=verb == "enable")
            case "open" if rest:
                skill = _usable(catalogue.find(rest))
                await self._disclosure.open(ctx, skill)  # the next step tells the model
                return f"{skill.name} is open; the model gets it with its next step."
            case "release" if rest:
                if (skill := catalogue.find(rest)) not in self._manager.opened(ctx):
                    return f"{skill.name} is not open."
                ctx.history.note(await self._disclosure.release(ctx, skill.name))
                return f"{skill.name} is put away."
            case "try" if rest:
                return await self._try(ctx, rest)
            case "test" if rest:
                return await authoring.test(self._manager, ctx, rest)
            case "draft":
                return await authoring.draft(self._manager, ctx, rest.split())
            case "stats":
                return await authoring.stats(self._manager, ctx)
            case _:
                raise ToolError(f"Usage:\n{_USAGE}")

    async def _run(self, name: str, typed: str, ctx: SessionContext, rest: str) -> StartTurn:
        skill = _usable((await self._manager.refresh()).find(name))
        ctx.history.note(await self._disclosure.open(ctx, skill, rest))
        text = f"Follow the skill {skill.name} now.\n\n{rest}"
        return StartTurn(text.strip(), f"{typed} {rest}".strip())

    async def _run_file(self, name: str, typed: str, ctx: SessionContext, rest: str) -> StartTurn:
        catalogue = await self._manager.refresh()
        from .command_files import prompt_of

        name_unused(ctx, command := _usable(catalogue.find(name, catalogue.commands)))
        text = await prompt_of(ctx, command, rest)
        return StartTurn(text, f"{typed} {rest}".strip())

    async def _new(self, ctx: SessionContext, words: list[str]) -> str:
        name = " ".join(word for word in words if word not in ("--tools", "--user"))
        make = partial(install.create, tools="--tools" in words, for_user="--user" in words)
        path = await asyncio.to_thread(make, ctx.settings, name)
        await self._manager.refresh()
        return f"Created {ctx.shown(path)}. Each save takes effect at once."

    async def _switch(self, ctx: SessionContext, name: str, *, on: bool) -> str:
        settings = ctx.settings
        if name not in settings.skills.disabled:
            name = self._manager.catalogue.find(name).name
        if not (files := origin_of(settings).files):
            raise ToolError(f"These settings were made in code; set `{_DISABLED}` there.")
        if on:
            await asyncio.to_thread(remove_from_list, files, _DISABLED, name)
        else:
            await asyncio.to_thread(add_to_list, settings.home / CONFIG_NAME, _DISABLED, name)
        ctx.services.reload_settings()
        await self._manager.sync()
        if on and name in ctx.settings.skills.disabled:
            raise ToolError(f"{name} is still disabled, by the environment or an option.")
        return f"{name} is {'enabled' if on else 'disabled'}."

    async def _try(self, ctx: SessionContext, rest: str) -> str:
        result = Result("Interrupted.", "interrupted")
        try:
            result = await self._call(ctx, rest)
        except ToolError as error:
            result = Result(str(error), "error")
        finally:
            text = ctx.services.keys.redact(result.detail or result.text or "(no output)")
            if len(text) > _MAX_SHOWN:
                text = f"{text[:_MAX_SHOWN]}…"
            self._trials += 1
            self._manager.trial = {"number": self._trials, "status": result.status, "text": text}
            self._manager.publish()
        await self._manager.sync_workers()
        if result.status != "ok":
            raise ToolError(text)
        return text

    async def _call(self, ctx: SessionContext, rest: str) -> Result:
        """Like a `!command`, it is the user's own work: nothing asks, and undo leaves it alone."""
        name, rest = _first_word(rest)
        tool, rest = _first_word(rest)
        catalogue, workers = self._manager.catalogue, self._manager.workers
        skill = next((s for s in catalogue.skills if s.path == name), None) or catalogue.find(name)
        if skill.state == "untrusted":
            _usable(skill)
        if not skill.code:
            raise ToolError(f"{skill.name} has no tools.py.")
        await workers.load(skill, retry=True)
        if errors := self._manager.code_errors(skill):
            raise ToolError(errors[0])
        tools = workers.tools(skill)
        if not tool:
            return Result(
                "\n".join(map(prompt.describe_tool, tools.values())) or "It has no tools."
            )
        if (spec := tools.get(tool)) is None:
            raise ToolError(f"{skill.name} has no tool {tool}.{did_you_mean(tool, tools)}")
        verdict = ctx.gate.policy().judge(UseTool(tool, spec["read_only"]), ctx.gate.level)
        if verdict.decision == "deny":
            why = verdict.reason or f"the permission level is {ctx.gate.level}"
            raise ToolError(f"Refused: {why}.")
        return await workers.call(skill, tool, _arguments(rest, spec["parameters"]["properties"]))


def listing(catalogue: Catalogue, rows: Sequence[SkillRow], width: int = 100) -> str:
    """A table of these skills and the catalogue's commands, with their problems."""
    named = [(row["name"], row) for row in rows]
    named += ((f"/{each.name}", each.row) for each in catalogue.commands)
    name_width = min(32, max((len(name) for name, _ in named), default=0))
    lines: list[str] = []
    for name, row in named:
        state = "open" if row.get("open") else row["state"]
        start = f"{name:<{name_width}}  {state:<9}  {row['source']:<9}  "
        lines.append((start + one_line(row["description"], max(20, width - len(start)))).rstrip())
        lines += (f"    {problem}" for problem in row["problems"])
    return "\n".join([*lines, *catalogue.problems]) or "There are no skills."


def check(skills: Sequence[Skill]) -> tuple[str, bool]:
    """The findings, and whether all keep to the specification."""
    from . import cases

    skills = [skill for skill in skills if skill.path]
    lines: list[str] = []
    failed = 0
    for skill in skills:
        if problems := [*skill.problems, *cases.read(skill.folder)[1]]:
            lines += [skill.folder, *(f"  {each.level}: {each}" for each in problems)]
        failed += any(each.level != "advice" for each in problems)
    verdict = f"{failed:,} with errors or warnings" if failed else "no errors or warnings"
    return "\n".join([*lines, f"{counted(len(skills), 'skill')} checked: {verdict}."]), not failed


def _usable(skill: Skill) -> Skill:
    if skill.state != "ready":
        raise ToolError(f"{skill.name} {_WHY_NOT[skill.state]}.")
    return skill


def _first_word(text: str) -> tuple[str, str]:
    """The word may be a JSON string."""
    if (text := text.strip()).startswith('"'):
        with suppress(ValueError):
            word, end = json.JSONDecoder().raw_decode(text)
            return word, text[end:].strip()
    return first_word(text)


def _arguments(text: str, properties: Json) -> Json:
    if text.startswith("{"):
        return json_object(text)
    try:
        pairs = [word.partition("=") for word in shlex.split(text)]
    except ValueError as error:
        raise ToolError(f"Cannot read the arguments: {error}.") from None
    given: Json = {}
    for key, equals, value in pairs:
        if not equals:
            raise ToolError('Write the arguments as name="some value", or as a JSON object.')
        given[key] = value
        if properties.get(key, {}).get("type") != "string":
            with suppress(ValueError):
                given[key] = json.loads(value)
    return given
