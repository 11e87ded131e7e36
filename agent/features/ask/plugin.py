"""Registers the feature `ask`."""

from typing import Any, ClassVar, cast

from pydantic import Field

from ...gate.actions import Action, UseTool
from ...plugins.api import Plugin
from ...protocol.approvals import Approval
from ...protocol.errors import ToolError
from ...protocol.messages import Json
from ...protocol.text import counted, one_line
from ...state.context import SessionContext
from ...tools.tool import Arguments, Call, Result, TypedTool, as_list

_MOST_QUESTIONS, _MOST_OPTIONS = 6, 9


class Question(Arguments):
    """One question."""

    spellings: ClassVar = {"text": "question", "choices": "options"}
    question: str = Field(min_length=1, max_length=4_000)
    options: list[str] = Field(default=[], max_length=_MOST_OPTIONS)

    @classmethod
    def repair(cls, data: Json) -> Json:
        if isinstance(options := as_list(data.get("options")), list):
            return {**data, "options": [*map(_as_text, cast(list[Any], options))]}
        return data


class AskArguments(Arguments):
    """The arguments of `ask_user`."""

    questions: list[Question] = Field(min_length=1, max_length=_MOST_QUESTIONS)

    @classmethod
    def repair(cls, data: Json) -> Json:
        if "question" in data:
            return {"questions": [data]}
        return {**data, "questions": as_list(data.get("questions"))}


class AskUser(TypedTool[AskArguments]):
    """Each question is an approval, so every client that shows those can carry it."""

    name = "ask_user"
    description = "Ask the user, who picks an option or writes an answer."
    arguments = AskArguments

    def is_offered(self, ctx: SessionContext) -> bool:
        return ctx.faces_user

    def action(self, args: AskArguments, ctx: SessionContext) -> Action:
        if not ctx.faces_user:
            raise ToolError("Nobody is here to answer. Decide, and say what you assumed.")
        return UseTool(self.name, read_only=True)

    def target(self, args: AskArguments) -> str:
        return one_line(args.questions[0].question)

    async def run(self, args: AskArguments, call: Call) -> Result:
        ctx, count, answers = call.ctx, len(args.questions), list[str]()
        redact = ctx.services.keys.redact
        for number, each in enumerate(args.questions, 1):
            options = (one_line(redact(option), 400) for option in each.options)
            question = Approval(
                "",
                "question",
                f"Question {number} of {count}" if count > 1 else "Question",
                text=redact(each.question),
                asker=ctx.asker,
                call_id=call.id,
                options=tuple(filter(None, dict.fromkeys(options))),
            )
            answers.append((await ctx.gate.approvals.ask(question)).advice.strip())
            call.so_far.output = _transcript(args, answers)
        given = [one_line(answer, 40) for answer in answers if answer]
        summary = given[0] if len(given) == count == 1 else counted(len(given), "answer")
        return Result(call.so_far.output, summary=summary)


async def activate(plugin: Plugin) -> None:
    plugin.add_tool(AskUser())


def _transcript(args: AskArguments, answers: list[str]) -> str:
    return "\n".join(
        f"{one_line(each.question)}\n→ {answer or '(skipped)'}"
        for each, answer in zip(args.questions, answers, strict=False)
    )


def _as_text(option: Any) -> Any:
    """Other agents' tools take a label and a description."""
    if isinstance(option, dict):
        return ": ".join(str(each) for each in cast(Json, option).values() if each)
    return option
