"""What a client may ask about skills. The plain functions need no session, and run no skill."""

import asyncio
import os
from collections.abc import Callable, Generator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ...context.tokens import estimate
from ...files import fetch
from ...interop.document import not_used
from ...models.registry import child_env
from ...plugins.service import Service
from ...protocol.errors import SettingsError, TransomError
from ...protocol.messages import Json
from ...protocol.panes import SkillRow
from ...settings.schema import Settings
from ...setup.doctor import Finding
from . import commands, evidence, index, install, prompt
from .editing import Buffer, SkillFiles
from .evidence import Evidence
from .install import create, skills_folder
from .library import Library, Skill, skills_in
from .manager import SkillManager
from .triggers import Report, TriggerTest

# Offered as they are.
__all__ = ["Buffer", "Evidence", "Report", "SkillFiles", "create", "skills_folder"]

_PUBLIC_KEYS = ("name", "description", "path", "state", "problems", "source", "tools")


@dataclass(frozen=True)
class PreviewSection:
    """One part of what the model will see of a skill."""

    heading: str
    text: str
    is_remark: bool = False
    """The text explains something to the user, and does not go to the model."""


class SkillsService(Service):
    """Opens a skill's files for the editor, previews and tests it, and tells how it was used."""

    feature = "skills"

    def edit(self, row: SkillRow) -> SkillFiles:
        if not row["path"]:
            raise TransomError(f"{row['name']} is built in, and has no file to edit.")
        bundled = row["source"] == "bundled"
        return SkillFiles(Path(row["path"]), self._ctx.settings.home, bundled=bundled)

    async def test(self, name: str, progress: Callable[[Report], None]) -> Report:
        """Run the trigger cases of the skill with this name, or this `SKILL.md`, as it is saved."""
        manager: SkillManager = self._offer
        catalogue = await manager.refresh()
        skill = next((s for s in catalogue.skills if s.path == name), None) or catalogue.find(name)
        return await TriggerTest(manager, self._ctx, skill).run(progress)

    async def evidence(self) -> dict[str, Evidence]:
        """By the path of each `SKILL.md`."""
        manager: SkillManager = self._offer
        found = await asyncio.to_thread(evidence.gather, self._ctx.settings, manager.catalogue)
        return {each.skill.path: each for each in found}

    def preview(self, files: SkillFiles, saved: SkillRow | None) -> list[PreviewSection]:
        """Of the text as it is typed. `saved` has the tools' schemas once its code is imported."""
        document = files.document()
        if document.broken:
            why = "Its error keeps it from loading."
            return [PreviewSection("Nothing of this version", why, is_remark=True)]
        if document.for_model:
            sections = [_with_cost("In every request", index.line(document))]
        else:
            sections = [
                PreviewSection("Not in the index", "Only you can start it.", is_remark=True)
            ]
        fixed, schemas = self._ctx.has_fixed_tools(), saved.get("schemas") if saved else None
        opened = [
            prompt.instructions(self._ctx.settings, document, str(files.folder)),
            prompt.bundled_files(files.path),
        ]
        if saved and schemas:
            opened.append(prompt.tools(document.name, schemas, (), saved["version"], fixed=fixed))
        sections.append(_with_cost("When it is opened", "\n".join(filter(None, opened))))
        if schemas and not fixed:
            text = "\n".join(map(prompt.describe_tool, schemas))
            sections.append(_with_cost("Tools, as saved", text))
        elif not schemas and (names := ", ".join(files.tools())):
            text = f"{names}\nTheir schemas show here once you try one, which runs the code."
            sections.append(PreviewSection("Tools", text, is_remark=True))
        return sections


def _with_cost(heading: str, text: str) -> PreviewSection:
    return PreviewSection(f"{heading} · ~{estimate(text):,} tokens", text)


@dataclass(frozen=True)
class Overview:
    """Every skill that is on disk."""

    rows: list[Json]
    """As `transom skills --json` and `GET /skills` give them."""
    table: str
    problems: Sequence[str]
    """Those of no one skill, such as a folder that cannot be read."""
    needs_trust: bool


def overview(settings: Settings, width: int = 100) -> Overview:
    catalogue = Library().update(settings)
    rows = [skill.row for skill in catalogue.skills]
    public = [{key: row[key] for key in _PUBLIC_KEYS} for row in rows]
    table = commands.listing(catalogue, rows, width)
    return Overview(public, table, catalogue.problems, bool(catalogue.claims))


def stats(settings: Settings) -> tuple[str, list[Json]]:
    """What use says of each skill, as a table and as data."""
    found = evidence.gather(settings, Library().update(settings))
    return evidence.table(found), [each.as_json() for each in found]


def findings(settings: Settings) -> Generator[Finding]:
    """For `transom doctor`: what does not load, and what has no effect."""
    catalogue = Library().update(settings)
    for kind, skills in (("skill", catalogue.skills), ("command", catalogue.commands)):
        for skill in (each for each in skills if each.state in ("ready", "broken")):
            for each in (p for p in skill.problems if p.level == "error" or p.is_lapsed_guard):
                yield Finding(kind, "warn", f"{skill.folder}/{each}")
            if skill.document.unused:
                yield Finding(kind, "warn", str(not_used(skill.path, skill.document.unused)))
    yield from (
        Finding("trust", "warn", f"These wait for /trust or --trust: {c}.")
        for c in catalogue.claims
    )


def check(settings: Settings, names: Sequence[str]) -> tuple[str, bool]:
    """The findings on these names or paths, or on all skills, and whether they pass."""
    catalogue = Library().update(settings)
    skills: list[Skill] = [] if names else list(catalogue.skills)
    for name in names:
        path = Path(os.path.abspath(name))
        found = skills_in(path.parent if path.is_file() else path) if path.exists() else []
        if not found and "/" in name:
            raise SettingsError(f"There is no SKILL.md at {name}.")
        skills += found or [catalogue.find(name)]
    return commands.check(skills)


@dataclass(frozen=True)
class Candidate:
    """A skill that was fetched, and may be installed."""

    name: str
    folder: str
    folder_name: str
    """The name of the folder that it is installed as."""
    summary: str
    usable: bool


@contextmanager
def fetched(settings: Settings, source: str) -> Generator[list[Candidate]]:
    """The skills in a folder or a git repository. Their files last as long as the context."""
    with fetch.fetched(source, child_env(settings)) as folder:
        yield [
            Candidate(
                s.name, s.folder, install.folder_name(s), install.describe(s), s.state == "ready"
            )
            for s in skills_in(folder)
        ]


def install_at(candidate: Candidate, target: Path) -> None:
    fetch.copy_folder(candidate.folder, target)
