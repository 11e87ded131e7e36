"""One session's gate: judges an action, and asks the user where the policy says to."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from copy import copy
from dataclasses import replace
from pathlib import Path

from ..protocol.approvals import Approval
from ..protocol.commands import Answer
from ..protocol.errors import ToolError
from ..protocol.messages import PERMISSIONS, Permission
from ..settings.load import origin_of
from ..settings.schema import Settings
from ..store.diagnostics import log
from .actions import STRICTNESS, Action, Decision, Objection, RunCommand, ToolUse, UseTool, Verdict
from .approvals import Approvals
from .policy import Policy

_FLAGS = {
    "auto-edit": "--edit (--permission auto-edit)",
    "auto": "-y (--permission auto)",
}


class Refused(ToolError):
    """An action was not allowed. The text is for the model, `why` for the user."""

    def __init__(self, why: str, guidance: str) -> None:
        super().__init__(f"Refused: {why}. Nothing was done. {guidance}".strip())
        self.why, self.guidance = why, guidance


class RefusedByUser(Refused):
    """The user was asked, and said no."""

    def __init__(self, why: str, advice: str = "") -> None:
        guidance = f"Their advice: {advice}" if advice else "Do not try it again unless they ask."
        super().__init__(why, guidance)
        self.advice = advice


class Gate:
    """Decides whether an action may go ahead, asking the user where needed."""

    def __init__(
        self,
        settings: Callable[[], Settings],
        approvals: Approvals,
        *,
        attended: bool,
        readable: Callable[[], Iterable[Path]],
        save_rules: Callable[[tuple[str, ...]], None],
        objections: Callable[[ToolUse], Awaitable[list[Objection]]],
        parent: "Gate | None" = None,
    ) -> None:
        self.chosen: Permission | None = None
        """The level that the user switched to; it outranks the settings."""
        self.approvals = approvals
        self.attended = attended
        """Whether anybody is there to answer. If not, what would ask is refused."""
        self._settings, self._readable, self._save_rules = settings, readable, save_rules
        self._objections = objections
        self.ceilings: list[Callable[[], Permission]] = []
        """The level is never above any of these, whatever was chosen."""
        self.parent = parent
        """A sub-agent's gate has its parent's present level, below ceilings of its own."""

    @property
    def level(self) -> Permission:
        wanted = self.parent.level if self.parent else self.chosen or self._settings().permission
        return PERMISSIONS[min(PERMISSIONS.index(wanted), PERMISSIONS.index(self.highest))]

    @property
    def highest(self) -> Permission:
        """The most that any choice of level could give."""
        inherited: Permission = self.parent.highest if self.parent else "full"
        return min([inherited, *(ceiling() for ceiling in self.ceilings)], key=PERMISSIONS.index)

    def with_settings(self, settings: Callable[[], Settings]) -> "Gate":
        """For another workspace, at this gate's level and with its questions."""
        other = copy(self)
        other._settings, other.parent = settings, self
        return other

    def policy(self) -> Policy:
        settings = self._settings()
        return Policy(
            workspace=settings.workspace,
            home=settings.home,
            add_dirs=settings.add_dirs,
            protected=[*origin_of(settings).files, *settings.skills_paths, *settings.plugins_paths],
            allow=settings.rules.allow,
            ask=settings.rules.ask,
            deny=settings.rules.deny,
            readable=list(self._readable()),
        )

    def allows(self, action: Action) -> bool:
        """Whether it may be done at once, with no question."""
        return self.policy().judge(action, self.level).decision == "allow"

    async def check(
        self, action: Action, tool: str, decision: Decision | None = None, *, routine: bool = False
    ) -> Verdict:
        """The verdict, allow or ask; raises `Refused` otherwise.

        A `routine` write is judged at `ask` as it would be at `auto-edit`.
        """
        policy = self.policy()
        level = "auto-edit" if routine and self.level == "ask" else self.level
        if isinstance(action, RunCommand):  # parsing, and perhaps a look at the tree
            verdict = await asyncio.to_thread(policy.judge, action, level)
        else:
            verdict = policy.judge(action, level)
        by_name = policy.judge(UseTool(tool, read_only=True), level)
        if STRICTNESS.index(by_name.decision) > STRICTNESS.index(verdict.decision):
            verdict = replace(by_name, may_write=verdict.may_write, terms=verdict.terms)
        if isinstance(action, RunCommand) and action.by_user and verdict.decision == "ask":
            verdict = replace(verdict, decision="allow")
        decision = decision or Decision()
        objection = (
            None if verdict.decision == "deny" else await self._objection(action, tool, decision)
        )
        if objection:
            reason = "; ".join(filter(None, (objection.reason, verdict.reason)))
            verdict = Verdict(
                objection.decision, reason, may_write=verdict.may_write, terms=verdict.terms
            )
        log.info("gate tool=%s level=%s %s %s", tool, level, verdict.decision, verdict.reason)
        self._attribute(decision, policy, action, verdict)
        if objection and objection.decision == "deny":
            decision.settle(False, "policy")
            raise Refused(objection.reason, "")
        if verdict.decision == "deny":
            why = verdict.reason or f"the permission level is {self.level}"
            if verdict.cure or not self.attended:
                why += self._cure(verdict)
            raise Refused(why, "Do not look for another way to do it; tell the user.")
        if verdict.decision == "ask" and not self.attended:
            raise Refused(
                self.unanswered(verdict), "Do what you can without it, and say what is left."
            )
        return verdict

    def unanswered(self, verdict: Verdict) -> str:
        """Why something that would ask is refused when nobody attends."""
        reason = f" ({verdict.reason})" if verdict.reason else ""
        return f"it needs approval and nobody is here to give it{reason}{self._cure(verdict)}"

    async def ask(self, verdict: Verdict, question: Approval, *decisions: Decision) -> Answer:
        """The user's consent; raises `Refused` otherwise."""
        question = replace(question, reason=verdict.reason, rules=verdict.rules)
        answer = await self.approvals.ask(question)
        log.info("user allow=%s %s", answer.allow, question.title)
        for decision in decisions:
            decision.settle(answer.allow, "user")
        if not answer.allow:
            raise RefusedByUser("the user said no", answer.advice.strip())
        if answer.remember and question.rules:
            self._save_rules(question.rules)
        return answer

    def _cure(self, verdict: Verdict) -> str:
        """The flag that would allow it, unless a ceiling would hold the level down anyway."""
        if verdict.cure:
            return f"; {verdict.cure}"
        needs = verdict.needs
        if needs is None or PERMISSIONS.index(self.highest) < PERMISSIONS.index(needs):
            return ""
        return f"; {_flag(needs)} would allow it"

    async def _objection(self, action: Action, tool: str, decision: Decision) -> Objection | None:
        """The strictest. What the user typed needs no question."""
        if action not in decision.objections:
            use = ToolUse.of(tool, decision.arguments, action)
            decision.objections[action] = await self._objections(use)
        typed = isinstance(action, RunCommand) and action.by_user
        found = (
            each for each in decision.objections[action] if each.decision == "deny" or not typed
        )
        return max(found, key=lambda each: STRICTNESS.index(each.decision), default=None)

    def _attribute(
        self, decision: Decision, policy: Policy, action: Action, verdict: Verdict
    ) -> None:
        if decision.by == "user" and verdict.decision != "deny":
            return  # the second check, after their answer, must not overwrite it
        decision.level, decision.reason = self.level, verdict.reason
        if verdict.decision == "deny":
            decision.settle(False, "rule" if verdict.denied_by else "level", verdict.denied_by)
        elif verdict.decision == "ask":
            if not self.attended:
                decision.settle(False, "nobody")
        elif isinstance(action, RunCommand) and action.by_user:
            decision.settle(True, "typed")
        elif verdict.needs is None:
            decision.settle(True, "rule", policy.allow_rules_for(action))
        else:
            decision.settle(True, "level")


def _flag(level: Permission) -> str:
    return _FLAGS.get(level, f"--permission {level}")
