"""Drafts a skill and its trigger cases from a conversation."""

import asyncio
import json
import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

from ...context.text import middle_cut, narrate
from ...protocol.errors import ToolError
from ...protocol.messages import AssistantMessage, UserMessage
from ...protocol.text import plain, slug
from ...state.context import SessionContext
from . import cases, install
from .cases import Case
from .document import CASES, FILE, Document, is_valid_name, parse_skill

_SYSTEM = """\
You turn a coding agent's conversation, which you get as data, into a skill: instructions with \
which a capable newcomer could do the same kind of task again. Keep what worked: the steps, the \
exact commands, the traps, the user's corrections, and how to tell that the job is done. Leave \
out dead ends, secrets, and details of this one occasion.

Answer with the SKILL.md and then its trigger cases, in just this form:

---
name: lower-case-with-hyphens
description: What it does and when to use it, in the words that a request would use.
---

The instructions, in Markdown.

```json
[{"query": "A request that should open it", "should_trigger": true}]
```

Give four varied requests that should open it, and four near misses that should not."""
_RESULT_CHARS, _MOST_CHARS = 2_000, 120_000
_CASES = re.compile(
    r"^(?:`{3,}\w*\s*)?(\[\s*\{(?:(?!^```).)*\})\s*,?\s*\]", re.MULTILINE | re.DOTALL
)


@dataclass(frozen=True)
class Draft:
    """What the model proposes."""

    document: Document
    cases: list[Case]


async def draft(
    ctx: SessionContext, name: str, taken: Collection[str], *, for_user: bool
) -> tuple[Path, int]:
    """Gives the new `SKILL.md`, and the number of its cases. It replaces and shadows nothing."""
    if not any(isinstance(each, AssistantMessage) for each in ctx.history.messages):
        raise ToolError("There is no conversation to draft from yet; /skills new NAME starts bare.")
    if name in taken:
        raise ToolError(f"There is already a skill {name}.")
    if name:
        install.new_folder(ctx.settings, name, for_user=for_user)  # before anything is spent
    ctx.notify("Drafting a skill from this conversation…")
    found = await _ask(ctx, name)
    if not name:
        base = slug(found.document.name)[:60].strip("-")
        base = base if is_valid_name(base) else "new-skill"
        shelf = install.new_skills_folder(ctx.settings, for_user=for_user)
        names = (f"{base}-{n}" if n > 1 else base for n in count(1))
        name = next(each for each in names if each not in taken and not (shelf / each).exists())
    files = {CASES: cases.as_text(found.cases), FILE: _skill_text(name, found.document)}
    folder = install.new_folder(ctx.settings, name, for_user=for_user)
    path = await asyncio.to_thread(install.write_files, ctx.settings.home, folder, files)
    return path, len(found.cases)


async def _ask(ctx: SessionContext, name: str) -> Draft:
    route, redact = ctx.route, ctx.services.keys.redact
    room = min(_MOST_CHARS, route.window() or _MOST_CHARS)  # a character is at most about a token
    story = middle_cut("\n\n".join(narrate(ctx.history.messages, _RESULT_CHARS)), room)
    text = f"<conversation>\n{story}\n</conversation>\n\nWrite the skill{name and f' {name}'}."
    problem = ""
    for _ in range(2):
        again = problem and f"\nYour last answer could not be used: {problem}. Keep to the form."
        choice = route.choice(route.tier)
        answer = await route.side_request(_SYSTEM, redact(text + again), ctx.emit, choice)
        if isinstance(found := _read(redact(plain(answer))), Draft):
            return _with_own_request(ctx, found)
        problem = found
    raise ToolError(f"The model's draft could not be used, so nothing was written: {problem}.")


def _read(answer: str) -> Draft | str:
    """A text says what is wrong."""
    lists = [each for each in _CASES.finditer(answer) if '"should_trigger"' in each[1]]
    if not (lists and (found := cases.parse(f"{lists[-1][1]}]")[0])):
        return "it has no trigger cases"
    text = answer[: lists[-1].start()].rstrip()
    if start := re.search(r"^(`{3,})?\w*\n?(?=---\n)", text, re.MULTILINE):
        text = text[start.end() :]
        if start[1]:
            text = text.rpartition(f"\n{start[1]}")[0] or text
    document = parse_skill(text, "new-skill")
    if document.broken:
        return next(each.text for each in document.problems if each.level == "error")
    return Draft(document, found) if document.body else "it has no instructions"


def _with_own_request(ctx: SessionContext, found: Draft) -> Draft:
    """Without a case that should trigger, the tests could not fail for a bad description."""
    if any(case.should_trigger for case in found.cases):
        return found
    asked = (m.text for m in ctx.history.messages if isinstance(m, UserMessage) and m.text)
    return replace(found, cases=[Case(query, True) for query in [*asked][:1]] + found.cases)


def _skill_text(name: str, document: Document) -> str:
    """With no other field that the model may have added."""
    description = document.description
    if not description[0].isalpha() or re.search(r":( |$)| #", description):
        description = json.dumps(description, ensure_ascii=False)
    return f"---\nname: {name}\ndescription: {description}\n---\n\n{document.body}\n"
