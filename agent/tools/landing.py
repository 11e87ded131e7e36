"""Takes a rehearsed command's changes through the gate and Review, to the disk."""

import asyncio
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..files import diff as diffs
from ..files.choices import FileChoice, file_choices
from ..gate.actions import STRICTNESS, Decision, Terms, Verdict
from ..gate.gate import Refused, RefusedByUser
from ..gate.places import has_secret_name
from ..gate.policy import Policy
from ..protocol.approvals import Approval
from ..protocol.errors import ToolError
from ..protocol.messages import MOST_CHANGED, ChangedFile, Permission
from ..protocol.text import counted, listed, one_line
from ..sandbox import git
from ..sandbox.entries import ChangeSet, Entry, links_leaving, relative
from ..state.context import SessionContext
from ..system.uncancellable import finish
from .markers import refuse_markers

_MOST_NAMED = 12
_SHOWN_OUTPUT = 20_000


@dataclass
class Outcome:
    """What became of a command's changes."""

    landed: list[Entry] = field(default_factory=list[Entry])
    left: dict[str, list[Entry]] = field(default_factory=dict[str, list[Entry]])
    """By the reason."""
    waiting: list[Entry] = field(default_factory=list[Entry])
    """They need a question, and none was to be asked yet."""
    remarks: list[str] = field(default_factory=list[str])
    """For the model."""
    refusal: Refused | None = None
    changed: tuple[ChangedFile, ...] = ()

    def leave(self, why: str, entries: Iterable[Entry]) -> None:
        for entry in entries:
            self.left.setdefault(why, []).append(entry)


class Lander:
    """Lands one command's changes. A job's come in several rounds."""

    def __init__(
        self,
        ctx: SessionContext,
        command: str,
        terms: Terms,
        decision: Decision,
        call_id: str,
        *,
        reviews_all: bool = False,
    ) -> None:
        """With `reviews_all`, even what the level or a rule would let through is asked about."""
        self._reviews_all = reviews_all
        self.outcome = Outcome()
        """Of the latest round, also when that is cancelled late."""
        self._ctx, self._command, self._terms = ctx, command, terms
        self._decision, self._call_id = decision, call_id
        self._workspace = os.path.realpath(ctx.workspace)
        self._approved: set[str] = set()
        """A job that may write a file once may go on writing it."""

    def beware(self, danger: str) -> None:
        """What was typed into its terminal counts as a part of the command."""
        self._terms = replace(self._terms, danger=self._terms.danger or danger)

    async def land(self, changes: ChangeSet, output: str, *, may_ask: bool = True) -> Outcome:
        outcome = self.outcome = Outcome()
        if changes.entries:
            chosen = await self._choose(changes, output, may_ask)
            await finish(self._write(changes, self._without_dependents(chosen)))
        spared = changes.layer.spared if changes.layer else []
        self._report(spared)
        spared.clear()
        return outcome

    async def _choose(self, changes: ChangeSet, output: str, may_ask: bool) -> list[Entry]:
        ctx, outcome = self._ctx, self.outcome
        sorted_, verdict = await self._judge(changes, changes.entries)
        allowed, asked = sorted_["allow"], sorted_["ask"]
        if not asked:
            return allowed
        if not may_ask:
            outcome.waiting = asked
            return allowed
        if not ctx.attended:
            why = ctx.gate.unanswered(verdict)
            outcome.leave(why, asked)
            outcome.refusal = Refused(f"{self._names(asked)} did not land: {why}", "")
            self._decision.settle(False, "nobody")
            return [entry for entry in allowed if not entry.noise]
        files = await asyncio.to_thread(lambda: tuple(e.diff(self._workspace) for e in asked))
        title = one_line(self._command, 60)
        if changes.layer:  # else the title is no command, and Review adds the count
            title += f" would change {counted(len(files), 'file')}"
        question = Approval(
            "",
            "changes",
            title,
            text=self._command if changes.layer else "",
            files=files,
            asker=ctx.asker,
            call_id=self._call_id,
            output=output[-_SHOWN_OUTPUT:],
        )
        try:
            answer = await ctx.gate.ask(verdict, question, self._decision)
            choices = file_choices(question, answer)
        except RefusedByUser as refusal:
            outcome.leave("the user said no", asked)
            outcome.refusal = refusal
            return [entry for entry in allowed if not entry.noise]
        except ValueError as error:
            outcome.leave(f"the answer did not fit ({error})", asked)
            return []
        taken = [e for e, choice in zip(asked, choices, strict=True) if self._take(e, choice)]
        if len(taken) < len(asked):
            self._decision.change = f"left out {len(asked) - len(taken)} of {len(asked)}"
        if answer.advice.strip():
            outcome.remarks.append(f"The user says: {answer.advice.strip()}")
        self._approved |= {entry.path for entry in taken if entry.kind != "git"}
        # The level or the rules may have changed meanwhile.
        again, _ = await self._judge(changes, [*allowed, *taken])
        return [*again["allow"], *again["ask"]]

    def _take(self, entry: Entry, choice: FileChoice) -> bool:
        if choice.taken == "left_out":
            self.outcome.leave(entry.doubt or "the user left it out", [entry])
        elif choice.taken != "whole":
            try:
                if choice.taken == "edited":
                    refuse_markers(self._ctx, choice.diff.before + choice.diff.after, choice.text)
                entry.take_text(choice.text)
            except ToolError as error:
                self.outcome.leave(str(error), [entry])
                return False
            told = f"The user took only a part of {choice.diff.path}, or edited it."
            if not self._ctx.gate.policy().hides_real(entry.path):
                theirs = diffs.unified(
                    diffs.diff_file("", choice.diff.after, choice.text), context=1
                )
                told += f" From the command's text to what is on disk:\n{theirs.rstrip()}"
            self.outcome.remarks.append(told)
        return choice.taken != "left_out"

    def _without_dependents(self, chosen: list[Entry]) -> list[Entry]:
        """A commit or a build's cache that holds what was left out must not land either."""
        outcome = self.outcome
        left = [entry for entries in (*outcome.left.values(), outcome.waiting) for entry in entries]
        if all(".git" in e.path.split("/") for e in left) and not any(e.is_altered for e in chosen):
            return chosen
        held = [entry for entry in chosen if entry.kind == "git" and not entry.noise]
        if outcome.waiting:
            outcome.waiting += held
        else:
            outcome.leave("it goes with changes that did not land", held)
        return [entry for entry in chosen if entry.kind not in ("git", "cache")]

    async def _judge(
        self, changes: ChangeSet, entries: list[Entry]
    ) -> tuple[dict[str, list[Entry]], Verdict]:
        """The entries that may land and those that ask, and one verdict for the question."""
        policy, level = self._ctx.gate.policy(), self._ctx.gate.level
        verdicts = await asyncio.to_thread(
            lambda: [self._verdict(policy, level, entry, changes.is_inside) for entry in entries]
        )
        sorted_: dict[str, list[Entry]] = {"allow": [], "ask": []}
        asking: list[Verdict] = []
        for entry, verdict in zip(entries, verdicts, strict=True):
            is_approved = entry.path in self._approved and not entry.doubt
            if verdict.decision == "allow" or (verdict.decision == "ask" and is_approved):
                sorted_["allow"].append(entry)
            elif entry.kind == "cache" and not (self._terms.danger and entry.change == "delete"):
                continue  # it is not worth a question, or a word
            elif verdict.decision == "deny":
                self.outcome.leave(verdict.reason, [entry])
                if verdict.denied_by:
                    self.outcome.refusal = Refused(verdict.reason, "Tell the user.")
            else:
                sorted_["ask"].append(entry)
                asking.append(verdict)
        reasons = list(dict.fromkeys(each.reason for each in asking if each.reason))
        is_ordinary = all(each.needs == "auto-edit" for each in asking)
        needs = (
            "auto-edit" if is_ordinary else "full" if all(each.needs for each in asking) else None
        )
        rules = self._terms.offers if is_ordinary else ()
        return sorted_, Verdict("ask", "; ".join(reasons[:2]), needs, rules)

    def _verdict(
        self, policy: Policy, level: Permission, entry: Entry, is_shown: Callable[[str], bool]
    ) -> Verdict:
        terms, is_noise = self._terms, bool(entry.noise)
        if entry.kind == "git":
            found = [policy.judge_git_work(level, replace(terms, lands=terms.lands or is_noise))]
        else:
            paths = [entry.path, *([entry.renamed_from.path] if entry.renamed_from else ())]
            paths += _worth_a_look(entry, policy)
            found = [policy.judge_change(path, level, terms, is_noise=is_noise) for path in paths]
        concerns = [terms.danger if not is_noise or entry.change == "delete" else ""]
        if entry.kind == "git" and git.destroys_history(entry.changes):
            concerns.append("it deletes or repacks git's history")
        for link in links_leaving(entry.changes, is_shown):
            concerns.append(f"{relative(link.path, self._workspace)} is a link that leads outside")
        found += [Verdict("ask", each, "full") for each in concerns if each and level != "full"]
        if entry.doubt:
            found.append(Verdict("ask", f"{entry.name(self._workspace)}: {entry.doubt}"))
        found += [Verdict("ask")] * self._reviews_all
        return max(found, key=lambda each: (STRICTNESS.index(each.decision), bool(each.reason)))

    async def _write(self, changes: ChangeSet, chosen: list[Entry]) -> None:
        if not chosen:
            return
        ctx, outcome = self._ctx, self.outcome
        try:
            staged = await asyncio.to_thread(changes.to_land, chosen)
            landing = await ctx.journal.land(ctx.services.keys.redact(self._command), staged)
        except ToolError as error:
            ctx.root.notify(f"A command's changes did not land. {error}", "warning")
            outcome.leave(f"they could not be recorded for undo. {error}".rstrip("."), chosen)
            return
        for entry in chosen:
            moved_from = entry.renamed_from.path if entry.renamed_from else ""
            if why := landing.left.get(entry.path) or landing.left.get(moved_from):
                outcome.leave(why, [entry] if entry.kind != "cache" else [])
            else:
                outcome.landed.append(entry)
        if merged := [entry for entry in outcome.landed if entry.path in landing.merged]:
            outcome.remarks.append(
                f"Someone else also changed {self._names(merged)}; that was kept."
            )
        await ctx.secrets.notice(*(Path(e.path) for e in outcome.landed if e.kind == "file"))
        await asyncio.to_thread(self._count_lines)

    def _count_lines(self) -> None:
        outcome, changed, policy = self.outcome, list[ChangedFile](), self._ctx.gate.policy()
        for entry in (each for each in outcome.landed if not each.noise and each.kind != "git"):
            counts, name = (0, 0), entry.name(self._workspace)
            if len(changed) < MOST_CHANGED and not policy.hides_real(entry.path):
                counts = diffs.line_counts(entry.diff(self._workspace))
            changed.append(ChangedFile(name, *counts, entry.change))
        outcome.changed = tuple(changed)

    def _report(self, spared: list[str]) -> None:
        outcome, told = self.outcome, list[str]()
        if landed := [entry for entry in outcome.landed if not entry.noise]:
            told.append(f"Landed: {self._names(landed)}.")
        if noise := [
            entry.noise for entry in outcome.landed if entry.noise and entry.kind != "git"
        ]:
            paths = (relative(each, self._workspace) for each in noise)
            names = ("__pycache__" if each.endswith("/__pycache__") else each for each in paths)
            told.append(f"Kept caches and ignored files: {listed(dict.fromkeys(names))}.")
        for why, entries in outcome.left.items():
            told.append(f"Not landed, because {why}: {self._names(entries)}.")
        if spared:
            names = listed([relative(path, self._workspace) for path in spared])
            told.append(f"Not deleted, because someone saved them meanwhile: {names}.")
        if outcome.refusal and outcome.refusal.guidance:
            told.append(outcome.refusal.guidance)
        outcome.remarks[:0] = told

    def _names(self, entries: list[Entry]) -> str:
        def named(entry: Entry) -> str:
            name = entry.name(self._workspace)
            if entry.kind == "git":
                return f"git ({entry.note})"
            if entry.renamed_from:
                return f"{entry.renamed_from.name(self._workspace)} → {name}"
            return ChangedFile(name, change=entry.change).named

        return listed([named(entry) for entry in entries[:_MOST_NAMED]], _MOST_NAMED, len(entries))


def _worth_a_look(entry: Entry, policy: Policy) -> list[str]:
    """The paths in a large folder that a rule, a secret's name or a protected place may cover."""
    if entry.kind == "file":
        return []
    is_generated, is_ruled = entry.kind != "folder", policy.restricts_writes
    found: list[str] = []
    for change in entry.changes:
        rest = change.path[len(entry.path) :]
        if is_generated:  # other people's test keys are nobody's secrets
            may_matter = "/.git/" in rest
        else:
            name = rest.rpartition("/")[2]
            may_matter = "/." in rest or has_secret_name(name) or name.lower() == "skill.md"
        if (is_ruled or may_matter) and any(policy.minds(change.path, secrets=not is_generated)):
            found.append(change.path)
    return found
