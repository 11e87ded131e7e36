"""Tells each session's model about the skills: the index, opened skills, hints and changes."""

import asyncio
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any, ClassVar

from ...context.history import CUT
from ...protocol.errors import ToolError
from ...protocol.messages import AssistantMessage, ToolMessage, UserMessage
from ...protocol.text import counted
from ...state.context import SessionContext
from ...tools.tool import Arguments, Call, Result, Tool, TypedTool
from . import index, prompt
from .library import Catalogue, Skill
from .manager import OPEN, TOOLS_HIDDEN, SkillManager
from .tools import PythonTool, tools_by_skill

_KNOWN = "skills.known"
"""The session's record of the index: each skill's name, and a digest of its description."""
_KNOWN_CHANGES = "skills.known_changes"
"""What differs from that now, with None for a skill that is gone: the whole may be large."""
_HINTED = "skills.hinted"
_COMPACTION = "skills.compaction"
_ARGUMENTS = "skills.arguments."
_QUICK_INSTALL = 10
"""The seconds for which opening a skill waits for its dependencies, before the turn goes on."""
_INSTALLING = (
    "Its dependencies are being installed, and its tools follow. "
    "To wait for them, open it again with use_skill."
)
_MAX_HINTS = 3
_MAX_HITS = 10
_MAX_NAMES = 20


class Disclosure:
    """Opens and releases skills. Changes go to the model as notes, to keep the prompt cache."""

    def __init__(self, manager: SkillManager) -> None:
        self._manager = manager

    async def section(self, ctx: SessionContext) -> str:
        await self._manager.refresh_for_step()
        catalogue = self._manager.catalogue_for(ctx)
        ctx.history.set(_KNOWN, catalogue.digests)
        ctx.history.set(_KNOWN_CHANGES, None)
        documents = [skill.document for skill in catalogue.offered]
        budget = ctx.settings.skills.index_bytes
        return index.listing(index.HEADING, documents, budget) if documents else ""

    async def before_step(self, ctx: SessionContext) -> None:
        await self._manager.sync(ctx)
        self._tell_index(ctx)
        await self._hide_tools_after_compaction(ctx)
        tools = tools_by_skill(self._manager, ctx)
        for name in ctx.history.get(OPEN, ()):
            if name not in tools:
                self._close(ctx, name)
                ctx.history.note(f"The open skill {name} is gone; stop following it.")
        for skill in self._manager.opened(ctx):
            arguments = ctx.history.get(_ARGUMENTS + skill.name)
            body = prompt.instructions(ctx.settings, skill.document, skill.folder, arguments)
            if (told := _last_told(ctx, "skill", skill.name)) != _first_line(body):
                news = "has changed; this replaces its earlier text" if told else "is open"
                parts = (f"The skill {skill.name} {news}.", body, prompt.bundled_files(skill.path))
                ctx.history.note("\n".join(filter(None, parts)))
            if skill.name in ctx.history.get(TOOLS_HIDDEN, ()):
                continue
            told = _last_told(ctx, "skill_tools", skill.name)
            text = self._tools_text(ctx, skill, tools[skill.name], always=bool(told))
            if _first_line(text) != told:
                ctx.history.note(
                    f"The tools of {skill.name} have changed.\n{text}" if told else text
                )

    async def hint_for_prompt(self, ctx: SessionContext, text: str) -> None:
        words = (word.strip("@\"'`()[],;:?!").rstrip(".") for word in text[:20_000].split())
        self._hint(ctx, text, [word for word in words if "." in word or "/" in word][:50])

    async def hint_for_path(self, ctx: SessionContext, path: Path) -> None:
        self._hint(ctx, "", [ctx.shown(path)])

    async def turn_ended(self, ctx: SessionContext) -> None:
        if ctx.settings.skills.release_each_turn:
            for name, tools in tools_by_skill(self._manager, ctx).items():
                if tools:
                    ctx.history.note(await self.release(ctx, name))

    async def open(self, ctx: SessionContext, skill: Skill, arguments: str | None = None) -> str:
        """Gives what the model must now be told; the caller stores that before it awaits."""
        files = await asyncio.to_thread(prompt.bundled_files, skill.path)
        names: list[str] = ctx.history.get(OPEN, [])
        ctx.history.set(OPEN, list(dict.fromkeys([*names, skill.name])))
        self._manager.notice_open(ctx)
        name_unused(ctx, skill)
        if skill.name in (away := ctx.history.get(TOOLS_HIDDEN, [])):
            ctx.history.set(TOOLS_HIDDEN, [name for name in away if name != skill.name])
        wait = ctx.settings.skills.tool_timeout if skill.name in names else _QUICK_INSTALL
        try:
            await self._manager.workers.load(skill, retry=True, wait=wait)
        except asyncio.CancelledError:
            if skill.name not in names:  # or the next step would wait for the same import
                self._close(ctx, skill.name)
            raise
        self._manager.publish()
        if arguments is not None or skill.name not in names:
            ctx.history.set(_ARGUMENTS + skill.name, arguments)
        body = prompt.instructions(ctx.settings, skill.document, skill.folder, arguments)
        is_filled = arguments is not None and body != prompt.instructions(
            ctx.settings, skill.document, skill.folder
        )
        told = _last_told(ctx, "skill", skill.name, whole=True)
        if told == _first_line(body) and not is_filled:
            body = f"{skill.name} is open. Its instructions are above, unchanged."
        tools = tools_by_skill(self._manager, ctx).get(skill.name, [])
        return "\n".join(filter(None, (body, files, self._tools_text(ctx, skill, tools))))

    async def release(self, ctx: SessionContext, name: str) -> str:
        self._close(ctx, name)
        await self._manager.sync_workers()
        return f"The skill {name} was put away, with its tools; use_skill opens it again."

    async def _hide_tools_after_compaction(self, ctx: SessionContext) -> None:
        """Drop unused tools while the prompt cache is lost anyway. Instructions stay in force."""
        history = ctx.history
        if history.compaction_id == history.get(_COMPACTION, 0):
            return
        history.set(_COMPACTION, history.compaction_id)
        replies = (each for each in history.messages if isinstance(each, AssistantMessage))
        recent = " ".join(call.name + call.arguments for each in replies for call in each.calls)
        tools = tools_by_skill(self._manager, ctx)
        for skill in self._manager.opened(ctx):
            offered = tools[skill.name]
            if not offered or any(tool.name in recent for tool in offered):
                continue
            if skill.toolset:  # it is nothing but its tools
                history.note(await self.release(ctx, skill.name))
            else:
                history.set(TOOLS_HIDDEN, [*history.get(TOOLS_HIDDEN, ()), skill.name])
                history.note(
                    f"The tools of {skill.name} were put away; use_skill brings them back."
                )

    def _close(self, ctx: SessionContext, name: str) -> None:
        ctx.history.set(OPEN, [each for each in ctx.history.get(OPEN, ()) if each != name])

    def _tools_text(
        self, ctx: SessionContext, skill: Skill, tools: list[Tool[Any]], *, always: bool = False
    ) -> str:
        if not (tools or skill.code or always):
            return ""
        remarks = [
            f"{tool.function} is called {tool.name} here, to keep it apart from other tools."
            for tool in tools
            if isinstance(tool, PythonTool) and tool.function != tool.name
        ]
        outcome = "The last good version stays in use" if tools else "Its tools did not load"
        remarks += (f"{outcome}: {e}" for e in self._manager.code_errors(skill))
        if self._manager.workers.installing(skill):
            remarks.append(_INSTALLING)
        specs = [asdict(tool.spec()) for tool in tools]
        version = skill.code.version if skill.code else ""
        return prompt.tools(skill.name, specs, remarks, version, fixed=ctx.has_fixed_tools())

    def _tell_index(self, ctx: SessionContext) -> None:
        catalogue = self._manager.catalogue_for(ctx)
        first: dict[str, int] = ctx.history.get(_KNOWN, {})
        changes: dict[str, int | None] = ctx.history.get(_KNOWN_CHANGES) or {}
        known, digests = first | changes, catalogue.digests
        for name in [name for name, digest in changes.items() if digest is None]:
            del known[name]
        if known == digests:
            return
        if new := [catalogue.ready[n].document for n, d in digests.items() if known.get(n) != d]:
            text = index.listing(index.NEWS, new, ctx.settings.skills.index_bytes)
            ctx.history.note(text, lasting=f"skills from {new[0].name} to {new[-1].name}")
        if gone := [name for name in known if name not in digests]:
            others = len(gone) - _MAX_NAMES
            more = f" and {counted(others, 'other')}" if others > 0 else ""
            ctx.history.note(f"Skills no longer available: {', '.join(gone[:_MAX_NAMES])}{more}.")
        changed = [*(each.name for each in new), *gone]
        ctx.history.set(_KNOWN_CHANGES, changes | {name: digests.get(name) for name in changed})

    def _hint(self, ctx: SessionContext, text: str, paths: list[str]) -> None:
        """Point the model to the skills whose triggers match, each once in a session."""
        hinted: list[str] = ctx.history.get(_HINTED, [])
        done = {*hinted, *ctx.history.get(OPEN, ())}
        documents = (
            d for d in self._manager.catalogue_for(ctx).with_triggers if d.name not in done
        )
        if found := index.triggered(documents, text, paths)[:_MAX_HINTS]:
            ctx.history.set(_HINTED, [*hinted, *(each.name for each in found)])
            for each in found:
                ctx.history.note(index.hint(each))


class UseArguments(Arguments):
    """The arguments of `use_skill`."""

    spellings: ClassVar[dict[str, str]] = {"skill": "name", "skill_name": "name"}

    name: str = ""
    release: bool = False
    query: str = ""


class UseSkill(TypedTool[UseArguments]):
    """The tool with which the model searches for, opens and releases skills."""

    name = "use_skill"
    description = "Open a skill by name, to get its instructions and tools; or search by query."
    arguments = UseArguments
    read_only = True
    OPENED = "opened"

    def __init__(self, manager: SkillManager, disclosure: Disclosure) -> None:
        self._manager, self._disclosure = manager, disclosure

    def parameters(self) -> dict[str, Any]:
        kinds = {"name": "string", "release": "boolean", "query": "string"}
        properties = {name: {"type": kind} for name, kind in kinds.items()}
        properties["release"]["description"] = "Put it away"
        return {"type": "object", "properties": properties}

    async def run(self, args: UseArguments, call: Call) -> Result:
        name, ready = args.name.strip(), self._manager.catalogue.ready
        if name in ready:
            await self._manager.refresh_for_step(ready[name])
        else:  # it may mean any of them
            await self._manager.refresh()
        ctx, catalogue = call.ctx, self._manager.catalogue_for(call.ctx)
        if not name:
            return search_result(catalogue, args)
        opened = self._manager.opened(ctx)
        skill = catalogue.meant_by_model(name, opened)
        if skill.state == "broken":
            raise ToolError(f"The skill {skill.name} is broken: {skill.errors[0]}")
        if not args.release:
            text = await self._disclosure.open(ctx, skill)
            return Result(text, summary=self.OPENED, whole=True, opened_skill=skill.name)
        if skill not in opened:
            return Result(f"{skill.name} is not open.")
        return Result(await self._disclosure.release(ctx, skill.name), summary="released")


def name_unused(ctx: SessionContext, skill: Skill) -> None:
    if skill.document.unused:
        from ...state import named

        named.name_unused(ctx, skill.path, skill.document.unused)


def search_result(catalogue: Catalogue, args: UseArguments) -> Result:
    if not args.query.strip() or args.release:
        raise ToolError("Give a skill's name, or a query to search for one.")
    hits = index.search([skill.document for skill in catalogue.offered], args.query)
    lines = [index.line(each, 400) for each in hits[:_MAX_HITS]]
    if len(hits) > _MAX_HITS:
        lines.append(f"{len(hits) - _MAX_HITS:,} more match less well.")
    return Result("\n".join(lines) or "No skill matches.", summary=f"{len(hits):,} found")


def _last_told(ctx: SessionContext, tag: str, name: str, *, whole: bool = False) -> str:
    """The newest such opening tag in the model's context, or "".

    Reading the context itself also covers an interrupted call, a rewind and compaction.
    """
    start = prompt.opening(tag, name)
    for text in _told(ctx):
        if start in text and not (whole and CUT in text):
            lines = (line for line in text.split("\n") if line.startswith(start))
            if found := next(lines, ""):
                return found
    return ""


def _told(ctx: SessionContext) -> Iterator[str]:
    yield from reversed(ctx.history.notes)
    for message in reversed(ctx.history.messages):
        if isinstance(message, UserMessage):
            yield from reversed(message.notes)
        elif isinstance(message, ToolMessage) and message.name == UseSkill.name:
            yield message.text


def _first_line(text: str) -> str:
    return text.partition("\n")[0]
