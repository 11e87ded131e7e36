"""Trigger tests: asks the model each of a skill's cases, and sees which skill it opens."""

import asyncio
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Literal

from ...gate.actions import UseTool
from ...plugins.api import loaded_of
from ...protocol.errors import ModelError, ToolError, TransomError
from ...protocol.messages import AssistantMessage, Json, ToolCall, Usage
from ...protocol.text import counted, dollars, one_line
from ...session.dry_run import DryRun
from ...state.context import SessionContext
from ...tools.arguments import json_object
from . import cases
from .cases import Case
from .disclosure import Disclosure, UseSkill, search_result
from .document import CASES, Problem
from .library import Skill
from .manager import SkillManager
from .scan import LEARNED

Verdict = Literal["pass", "miss", "error"]

_MOST_REQUESTS = 4
"""For one case: a search, or a misspelt name, is answered and the model asked again."""
_MOST_FAILURES = 3
_NOT_OFFERED = {
    "untrusted": "its folder is not trusted; /trust or --trust changes that",
    "disabled": "it is disabled; /skills enable changes that",
    "shadowed": "another skill of its name wins",
}


@dataclass(frozen=True)
class Outcome:
    """What the model did for one case."""

    case: Case
    verdict: Verdict
    opened: tuple[str, ...] = ()
    what: str = ""
    """In words, unless it passed."""


@dataclass
class Report:
    """One run of a skill's cases, so far."""

    skill: str
    description: str
    total: int
    problems: list[Problem]
    """The malformed cases, which are not asked."""
    model: str = ""
    outcomes: list[Outcome] = field(default_factory=list[Outcome])
    usage: Usage = field(default_factory=Usage)
    cost: float | None = 0

    def count(self, verdict: Verdict) -> int:
        return sum(each.verdict == verdict for each in self.outcomes)

    @property
    def score(self) -> str:
        others = (
            (self.count("miss"), "missed"),
            (self.count("error"), "could not be asked"),
            (len(self.problems), "malformed"),
        )
        passed = f"{self.count('pass')} of {self.total} passed"
        return ", ".join([passed, *(f"{count} {word}" for count, word in others if count)])

    def text(self) -> str:
        lines = [f"{problem}. It is skipped." for problem in self.problems]
        for each in self.outcomes:
            if each.verdict != "pass":
                lines.append(f"{each.verdict}: “{one_line(each.case.query)}”")
                lines.append(f"  {each.what} ({CASES}, line {each.case.line})")
        tokens = self.usage.input_tokens + self.usage.output_tokens
        spent = [*([counted(tokens, "token")] if tokens else [])]
        spent += [dollars(self.cost)] if self.cost else []
        return "\n".join([*lines, f"{self.skill}: {' · '.join([self.score, self.model, *spent])}"])

    def as_json(self) -> Json:
        outcomes = [
            {
                **{key: getattr(each.case, key) for key in ("query", "should_trigger", "line")},
                **{key: getattr(each, key) for key in ("verdict", "opened", "what")},
            }
            for each in self.outcomes
        ]
        found = {"skill": self.skill, "model": self.model, "cases": outcomes}
        spent = {"usage": asdict(self.usage), "cost": self.cost}
        return {**found, "problems": [*map(str, self.problems)], **spent}


class TriggerTest:
    """Runs one skill's cases in turn, each as the first message of a session of its own."""

    def __init__(self, manager: SkillManager, ctx: SessionContext, skill: Skill) -> None:
        self._manager, self._ctx, self._skill = manager, ctx, skill
        self._disclosure = Disclosure(manager)
        self._tool = UseSkill(manager, self._disclosure)

    async def run(self, progress: Callable[[Report], None] = lambda _: None) -> Report:
        skill, ctx = self._skill, self._ctx
        _require_offered(ctx, skill)
        found, problems = await asyncio.to_thread(cases.read, skill.folder)
        if not found:
            wanted = f"{skill.name} has no trigger cases. Write them in {skill.folder}/{CASES}:"
            raise ToolError("\n".join(map(str, problems)) or f"{wanted}\n{cases.TEMPLATE.strip()}")
        model = ctx.route.pick().provider.model
        report = Report(skill.name, skill.document.description, len(found), problems, model)
        for case in found:
            progress(report)
            try:
                self._check_may_go_on(report)
                outcome = await self._ask(case, report)
            except TransomError as error:
                why = one_line(ctx.services.keys.redact(str(error)), 400)
                outcome = Outcome(case, "error", what=why)
            report.outcomes.append(outcome)
        return report

    def _check_may_go_on(self, report: Report) -> None:
        if [each.verdict for each in report.outcomes[-_MOST_FAILURES:]] == [
            "error"
        ] * _MOST_FAILURES:
            raise ToolError(f"Not asked, since {_MOST_FAILURES} requests in a row had failed.")
        if (limit := self._ctx.settings.limits.cost) and (report.cost or 0) >= limit:
            raise ToolError("Not asked, since the cost limit was reached.")

    async def _ask(self, case: Case, report: Report) -> Outcome:
        with DryRun(self._ctx, loaded_of(self._manager.plugin).registry) as run:
            await run.begin(case.query, self._disclosure.hint_for_prompt)
            tried: list[str] = []
            for _ in range(_MOST_REQUESTS):
                self._charge(reply := await run.ask(), report)
                if (model := run.ctx.route.pick().provider.model) != report.model:
                    raise ModelError(f"{report.model} failed, and {model} answered in its place")
                asked = [call for call in reply.calls if call.name == UseSkill.name]
                answers = {call.id: self._answer(run.ctx, call) for call in asked}
                if opened := [each.name for each in answers.values() if isinstance(each, Skill)]:
                    return self._judged(case, tuple(dict.fromkeys(opened)))
                if reply.truncated:
                    raise ModelError("The reply stopped at the output limit")
                if not asked:
                    names = ", ".join(dict.fromkeys(call.name for call in reply.calls))
                    tried.append(f"called {one_line(names, 80)}" if names else "answered")
                    break
                tried = ["searched"]
                for call in reply.calls:
                    run.answer(call, str(answers.get(call.id, "Not run yet; call it again.")))
        return self._judged(case, (), " and then ".join(tried))

    def _answer(self, ctx: SessionContext, call: ToolCall) -> Skill | str:
        """The skill that this call would open, or else the result that it would get."""
        catalogue = self._manager.catalogue_for(ctx)
        try:
            args = self._tool.parse(json_object(call.arguments))
            if not args.name.strip():
                return search_result(catalogue, args).text
            skill = catalogue.meant_by_model(args.name.strip())
        except ToolError as error:
            return str(error)
        return f"{skill.name} is not open." if args.release or skill.state != "ready" else skill

    def _judged(self, case: Case, opened: tuple[str, ...], instead: str = "") -> Outcome:
        name = self._skill.name
        if (name in opened) == case.should_trigger:
            return Outcome(case, "pass", opened)
        if not case.should_trigger:
            return Outcome(case, "miss", opened, f"{name} was opened, and should not have been")
        if opened:
            return Outcome(case, "miss", opened, f"{' and '.join(opened)} won instead")
        return Outcome(case, "miss", what=f"no skill was opened: the model {instead}")

    def _charge(self, reply: AssistantMessage, report: Report) -> None:
        if not reply.usage:
            return
        report.usage += reply.usage
        so_far = report.cost
        report.cost = None if so_far is None or reply.cost is None else so_far + reply.cost
        if (history := self._ctx.history).log.stored:  # a test alone makes no session
            spent = {"usage": asdict(reply.usage), "cost": reply.cost, "seconds": reply.seconds}
            history.record("side_request", origin=reply.origin, **spent)
            self._ctx.announce_usage()


def _require_offered(ctx: SessionContext, skill: Skill) -> None:
    why = _NOT_OFFERED.get(skill.state, "")
    if not skill.path:
        why = "it is built in"
    elif any(each.level == "error" and not each.file.endswith(".py") for each in skill.problems):
        why = skill.errors[0]
    elif not (why or skill.document.for_model):
        why = "`disable-model-invocation` hides it from the model"
    elif skill.source == LEARNED["user"]:
        why = "what was learned about you is offered only while you are there"
    verdict = ctx.gate.policy().judge(UseTool(UseSkill.name, read_only=True), ctx.gate.level)
    if verdict.decision == "deny":
        why = why or f"the model may not open skills, as {verdict.reason}"
    if why:
        raise ToolError(f"{skill.name} cannot be tested: {why}.")
