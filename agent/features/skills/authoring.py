"""What a skill's author does in a session: `/skills test`, `stats` and `draft`, and corrections."""

import asyncio
import re
from pathlib import Path
from typing import TYPE_CHECKING

from ...protocol.errors import ToolError, TransomError
from ...protocol.text import counted, one_line, slug
from ...settings.workspace_state import keeping_trust
from ...state.context import SessionContext
from .document import CASES
from .library import Skill
from .manager import SkillManager

if TYPE_CHECKING:
    from .triggers import Report

_CORRECTION = (
    r"(?i)\s*(?:(?:no|hm+|oh|but)\W+)?"
    r"(?:that|this|it|you) should(?P<no>n['’]?t| not)?(?: have|['’]ve)"
    r" (?:opened|triggered|used|loaded) (?:the )?(?P<before>skill )?[`\"'“‘/]?(?P<name>[\w:-]+)"
    r"(?:[`\"'”’]|\b)(?P<after> skill)?(?: instead)?\s*(?:$|[,;!\n]|\.(?!\w))"
)


async def test(manager: SkillManager, ctx: SessionContext, name: str) -> str:
    from .triggers import TriggerTest

    skill = manager.catalogue.find(name)

    def begun(report: "Report") -> None:
        if not report.outcomes:
            ctx.notify(f"Asking {report.model} {counted(report.total, 'trigger case')}…")

    report = await TriggerTest(manager, ctx, skill).run(begun)
    if report.count("pass") < report.total or report.problems:
        raise ToolError(report.text())
    return report.text()


async def stats(manager: SkillManager, ctx: SessionContext) -> str:
    from . import evidence

    found = await asyncio.to_thread(evidence.gather, ctx.settings, manager.catalogue)
    return evidence.table(found)


async def draft(manager: SkillManager, ctx: SessionContext, words: list[str]) -> str:
    from . import drafting

    name = " ".join(word for word in words if word != "--user")
    taken = {skill.name for skill in manager.catalogue.skills}
    path, count = await drafting.draft(ctx, name, taken, for_user="--user" in words)
    await manager.refresh()
    manager.show_draft(ctx, str(path))
    return f"Drafted {ctx.shown(path)}, with {counted(count, 'trigger case')}."


async def take_correction(manager: SkillManager, ctx: SessionContext, text: str) -> None:
    """“That should have opened X” makes the request before it a case. The model gets it too."""
    if ctx.parent or not ctx.history.is_typed or not (said := _correction(text)):
        return
    try:
        skills = (each for each in manager.catalogue.ready.values() if each.path)
        skill = next((each for each in skills if slug(each.name) == slug(said["name"])), None)
        if skill is None and (said["before"] or said["after"]):
            skill = manager.catalogue.find(said["name"])  # raises, or says why it is not in use
            raise ToolError(f"{skill.name} is {skill.state if skill.path else 'built in'}.")
        if skill:
            ctx.notify(await asyncio.to_thread(_add_case, ctx, skill, not said["no"]))
    except TransomError as error:
        ctx.notify(f"No trigger case was added. {error}", "warning")


def _correction(text: str) -> re.Match[str] | None:
    # The first test spares nearly every session the compiling.
    return re.match(_CORRECTION, text) if "should" in text[:40].lower() else None


def _add_case(ctx: SessionContext, skill: Skill, should_trigger: bool) -> str:
    from . import cases
    from .editing import SkillFiles

    said = (each.data for each in ctx.history.log.branch() if each.kind in ("prompt", "steer"))
    typed = [each["text"] for each in said if not each.get("shown")]
    if not (query := next((t for t in reversed(typed) if not _correction(t)), "")):
        raise ToolError("There is no earlier request in this conversation.")
    files = SkillFiles(Path(skill.path), ctx.settings.home, bundled=skill.source == "bundled")
    copy = " That is now your own copy of the bundled skill." if files.is_bundled else ""
    files.copy_if_bundled()
    with keeping_trust(ctx.settings.home, files.folder):
        is_new = cases.add(files.folder, cases.Case(query, should_trigger))
    case = f"“{one_line(query, 60)}” should {'' if should_trigger else 'not '}open {skill.name}"
    where = ctx.shown(files.folder / CASES)
    return f"{'Added to' if is_new else 'Already in'} {where}: {case}.{copy}"
