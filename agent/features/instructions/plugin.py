"""Registers the feature `instructions`."""

import asyncio
import os
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from weakref import WeakValueDictionary

from ...context.instruction_files import (
    Source,
    imports_of,
    parse_rule,
    sources_above,
    sources_in,
    user_sources,
)
from ...files.globs import path_matcher
from ...files.text import digest
from ...formats.errors import YamlError
from ...formats.reader import read_text
from ...gate.actions import ReadPath
from ...gate.gate import Refused
from ...gate.policy import Policy
from ...plugins.api import Plugin
from ...protocol.approvals import Approval
from ...protocol.errors import SettingsError, ToolError
from ...settings.load import trusted_folders
from ...state.context import SessionContext
from ...system.project import in_main_checkout, leads_outside, project_folders, project_root

_MAX_CHARS = 32_000
_MAX_TOTAL_CHARS = 200_000
_MAX_HOPS = 5
_GIVEN = "instructions"
"""The session's record of what the model has: each file's path and digest."""
_STANDING = "instructions.standing"
"""The paths among those that hold for all work, and not for some files only."""
_ANSWERS = "instructions.imports"
"""Whether the user let each import be read, by its real path."""


class Instructions:
    """Gives the model the instruction files, such as `AGENTS.md`, and tells it of changes."""

    def __init__(self) -> None:
        # Parallel reads must not ask the same question, or give the same text, twice.
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._told: dict[str, set[str]] = {}
        self._rules: dict[str, list[Source]] = {}
        """As each session's last prompt found them, so that a tool call need not look again."""

    async def closed(self, ctx: SessionContext) -> None:
        self._told.pop(ctx.id, None)
        self._rules.pop(ctx.id, None)

    async def section(self, ctx: SessionContext) -> str:
        texts = _unseen(ctx, await self._standing(ctx)).values()
        heading = "# Instructions from the user and the project"
        return "\n\n".join([heading, *texts]) if texts else ""

    async def tell_changes(self, ctx: SessionContext, _prompt: str) -> None:
        news = _unseen(ctx, await self._standing(ctx))
        _note(ctx, "These instructions are new, or replace their earlier version.", news)

    async def tell_for_file(self, ctx: SessionContext, path: Path) -> None:
        standing = project_folders(ctx.workspace)
        if not path.is_relative_to(standing[0]):
            return
        way = reversed(path.parents[: len(path.parts) - len(standing[0].parts)])
        rules = self._rules.get(ctx.id, [])
        nearby = [source for each in way if each not in standing for source in sources_in(each)]
        if rules or nearby:
            texts = await self._read(ctx, [*rules, *nearby], touched=path)
            lead = "These instructions hold for files in their folder, or for the paths named."
            _note(ctx, lead, _unseen(ctx, texts))

    async def _standing(self, ctx: SessionContext) -> dict[str, str]:
        """Also withdraws those that were deleted, emptied or are no longer imported."""
        history, sources = ctx.history, _standing_sources(ctx)
        self._rules[ctx.id] = [source for source in sources if source.rule_base]
        texts = await self._read(ctx, sources)
        before: list[str] = history.get(_STANDING, [])
        for path in (path for path in before if path not in texts):
            name = _shown(ctx, Path(path))
            history.note(f"The instructions from {name} no longer apply.", lasting=name)
            history.set(_GIVEN, history.get(_GIVEN, {}) | {path: ""})
        if texts or before:
            history.set(_STANDING, list(texts))
        return texts

    async def _read(
        self, ctx: SessionContext, sources: Iterable[Source], touched: Path | None = None
    ) -> dict[str, str]:
        reader = _Reader(ctx, touched)
        async with self._locks.setdefault(ctx.root.id, asyncio.Lock()):
            for source in sources:
                await reader.add(source)
        told = self._told.setdefault(ctx.root.id, set())
        if new := [each for each in dict.fromkeys(reader.problems) if each not in told]:
            told.update(new)
            more = [f"And {len(new) - 10:,} more such problems."] if len(new) > 10 else []
            ctx.root.notify("\n".join([*new[:10], *more]), "warning")
        return reader.texts


class _Reader:
    """Reads some sources and all that they import, each file and each text once."""

    def __init__(self, ctx: SessionContext, touched: Path | None) -> None:
        self.texts: dict[str, str] = {}
        """By path, in the order that the model reads them."""
        self.problems: list[str] = []
        self._ctx, self._touched = ctx, touched
        standing: list[str] = ctx.history.get(_STANDING, []) if touched else []
        self._read = {os.path.realpath(path) for path in standing}
        self._bodies: set[str] = set()
        self._room = _MAX_TOTAL_CHARS

    async def add(self, source: Source) -> None:
        path = source.path
        if os.path.realpath(path) in self._read:
            return
        if not source.personal and (why := self._objection_to(path)):
            self.problems.append(f"{path} was not read: {why}.")
            return
        text, heading = self._text_of(path), ""
        if source.rule_base:
            text, heading = self._rule(path, source.rule_base, text)
        if text:
            await self._include(path, text, source.personal, (), heading)

    @cached_property
    def _policy(self) -> Policy:
        return self._ctx.gate.policy()

    def _objection_to(self, path: Path) -> str:
        """In a cloned repository, a link could otherwise send any of the user's files."""
        settings, real = self._ctx.settings, Path(os.path.realpath(path))
        if self._policy.hides(path):
            return "it leads to a secret, or a rule covers it"
        if real == path or not _strays(real, settings.workspace):
            return ""
        if real.parent == path.parent or any(map(path.is_relative_to, trusted_folders(settings))):
            return ""
        return "it leads outside the project, and its folder is not trusted"

    def _rule(self, path: Path, base: Path, text: str) -> tuple[str, str]:
        """Its text, if it holds for the touched file, and a line on what it is for."""
        try:
            body, patterns = parse_rule(text)
            matchers = [path_matcher(each) for p in patterns for each in (p, f"{p}/**")]
        except (YamlError, ToolError) as error:
            self.problems.append(f"{path} is used for all files; {str(error).rstrip('.')}.")
            return text, ""
        if not patterns:
            return body, ""
        if self._touched and self._touched.is_relative_to(base):
            name = str(self._touched.relative_to(base))
            if any(matches(name) for matches in matchers):
                return body, f"For {', '.join(patterns)}:\n"
        return "", ""

    async def _include(
        self, path: Path, text: str, personal: bool, importers: tuple[Path, ...], heading: str = ""
    ) -> None:
        self._read.add(os.path.realpath(path))
        if heading + text not in self._bodies:
            self._bodies.add(heading + text)
            self.texts[str(path)] = heading + self._within_limits(path, text)
        chain = (*importers, path)
        for imported in imports_of(path, text):
            if why := await self._follow(imported, personal, chain):
                importer, name = (_shown(self._ctx, each) for each in (path, imported))
                self.problems.append(f"{importer} imports {name}, {why}.")

    async def _follow(self, path: Path, personal: bool, chain: tuple[Path, ...]) -> str:
        """A clause on why the import was left out, if it was."""
        if not os.path.isfile(path):
            return "which is not a file" if os.path.exists(path) else "which does not exist"
        real = os.path.realpath(path)
        if real in map(os.path.realpath, chain):
            return "which closes an import cycle; each file is read once"
        if real in self._read:
            return ""
        if len(chain) > _MAX_HOPS:
            return f"which was not read: imports go at most {_MAX_HOPS} deep"
        strays = not personal and _strays(path, self._ctx.workspace)
        if (strays or self._policy.hides(path)) and (why := await self._refusal(path, chain[-1])):
            return f"which was not read: {why}"
        if "\0" in (text := self._text_of(path)):
            return "which is not text"
        if text:
            await self._include(path, text, personal, chain)
        return ""

    async def _refusal(self, path: Path, importer: Path) -> str:
        """The gate judges it as the model's own read. The user is asked once in a session."""
        gate, history, real = self._ctx.gate, self._ctx.root.history, os.path.realpath(path)
        try:
            verdict = await gate.check(ReadPath(path), "read_file")
            if verdict.decision == "ask" and real not in history.get(_ANSWERS, {}):
                text = f"{_shown(self._ctx, importer)} imports {path}"
                question = Approval("", "confirm", "Send this import to the model?", text=text)
                allowed = True
                try:
                    await gate.ask(verdict, question)
                except Refused:
                    allowed = False
                history.set(_ANSWERS, history.get(_ANSWERS, {}) | {real: allowed})
        except Refused as refusal:
            return refusal.why
        return "" if verdict.decision == "allow" or history.get(_ANSWERS)[real] else "you said no"

    def _text_of(self, path: Path) -> str:
        try:
            return read_text(path).strip()
        except SettingsError as error:
            self.problems.append(str(error))
            return ""

    def _within_limits(self, path: Path, text: str) -> str:
        kept = text[: min(_MAX_CHARS, self._room)]
        self._room -= len(kept)
        if kept == text:
            return text
        limit = f"{_MAX_CHARS:,} for a file" if self._room else f"{_MAX_TOTAL_CHARS:,} in all"
        self.problems.append(
            f"Only the first {len(kept):,} characters of {path} are used; the limit is {limit}."
        )
        line = kept.count("\n") + 1
        return f"{kept}\n[Cut at the size limit. Read the file from line {line} for the rest.]"


def _strays(path: Path, workspace: Path) -> bool:
    return all(leads_outside(path, each) for each in (workspace, in_main_checkout(workspace)))


def _standing_sources(ctx: SessionContext) -> list[Source]:
    """From the most general to the most specific."""
    return [
        *user_sources(ctx.settings.home, ctx.workspace),
        *sources_above(ctx.workspace),
        *(source for folder in project_folders(ctx.workspace) for source in sources_in(folder)),
    ]


def _unseen(ctx: SessionContext, texts: dict[str, str]) -> dict[str, str]:
    """Those that the model does not have as they now are, by name. They count as given."""
    given: dict[str, str] = ctx.history.get(_GIVEN, {})
    versions = {path: digest(text.encode()) for path, text in texts.items()}
    names = {path: _shown(ctx, Path(path)) for path in texts if given.get(path) != versions[path]}
    if names:
        ctx.history.set(_GIVEN, given | versions)
    return {
        name: f'<instructions from="{name}">\n{texts[path]}\n</instructions>'
        for path, name in names.items()
    }


def _note(ctx: SessionContext, lead: str, texts: dict[str, str]) -> None:
    for name, text in texts.items():
        ctx.history.note(f"{lead}\n{text}", lasting=name)


def _shown(ctx: SessionContext, path: Path) -> str:
    inside = path.is_relative_to(project_root(ctx.workspace))
    return os.path.relpath(path, ctx.workspace) if inside else str(path)


async def activate(plugin: Plugin) -> None:
    instructions = Instructions()
    plugin.add_prompt_section(instructions.section, fixed=True)
    plugin.on_prompt(instructions.tell_changes)
    plugin.on_touch(instructions.tell_for_file)
    plugin.on_session_end(instructions.closed)
