"""The task list: `update_plan` for the model, `/todos` for the user."""

import copy
from collections.abc import Iterator
from typing import Any, cast

from ...protocol.commands import first_word
from ...protocol.errors import ToolError
from ...protocol.events import Event, Rewound
from ...protocol.messages import Json
from ...protocol.panes import PLAN, TaskRow
from ...protocol.text import one_line
from ...state.context import SessionContext
from ...tools.tool import Call, Result, Tool, as_list

TASKS, GOAL = "tasks", "goal"
USAGE = "[N | done N | reopen N | add TEXT | clear]"
_TOLD_AFTER = "tasks.compaction"
_MAX_TASKS, _MAX_DEPTH, _MAX_TEXT = 200, 4, 1_000
_MARKS = {"pending": "[ ]", "in_progress": "[>]", "done": "[x]"}
_SPELLINGS = {
    **dict.fromkeys(("pending", "todo", "open", "not_started", "blocked", "false"), "pending"),
    **dict.fromkeys(("in_progress", "active", "doing", "started"), "in_progress"),
    **dict.fromkeys(("done", "completed", "complete", "finished", "true"), "done"),
}
_LIST_NAMES = ("items", "todos", "tasks", "plan")


class UpdatePlan(Tool[list[Json]]):
    """The tool with which the model sets its task list."""

    name = "update_plan"
    description = "Set the whole task list that the user sees, for work of several steps."
    read_only = True

    def parameters(self) -> Json:
        task: Json = {"text": {"type": "string"}, "status": {"type": "string", "enum": [*_MARKS]}}
        briefly = {name: {"type": "string"} for name in task}
        subtasks = {"type": "array", "items": {"type": "object", "properties": briefly}}
        item = {"type": "object", "properties": {**task, "subtasks": subtasks}}
        items = {"type": "array", "items": item}
        return {"type": "object", "properties": {"items": items}, "required": ["items"]}

    def parse(self, given: Json) -> list[Json]:
        tasks = _read(_first(given, *_LIST_NAMES), 1)
        if len(list(numbered(tasks))) > _MAX_TASKS:
            raise ToolError(f"The list may hold {_MAX_TASKS} tasks; it was not changed.")
        return tasks

    def ignored(self, given: Json, args: list[Json]) -> list[str]:
        return [name for name in given if name not in _LIST_NAMES]

    async def run(self, args: list[Json], call: Call) -> Result:
        _save(call.ctx, args)
        every = [task for _, task in numbered(args)]
        tally = f"{len(every) - len(unfinished(args))} of {len(every)} done"
        return Result(f"Saved: {tally}.", summary=tally, detail=listing(args))


def of(ctx: SessionContext) -> list[Json]:
    return ctx.history.get(TASKS) or []


def numbered(tasks: list[Json], prefix: str = "") -> Iterator[tuple[str, Json]]:
    for place, task in enumerate(tasks, 1):
        yield f"{prefix}{place}", task
        yield from numbered(task["subtasks"], f"{prefix}{place}.")


def unfinished(tasks: list[Json]) -> list[str]:
    return [task["text"] for _, task in numbered(tasks) if task["status"] != "done"]


def listing(tasks: list[Json], only: str = "") -> str:
    return "\n".join(
        f"{'  ' * number.count('.')}{_MARKS[task['status']]} {number} "
        + one_line(task["text"], _MAX_TEXT if only else 200)
        for number, task in numbered(tasks)
        if not only or f"{number}.".startswith(f"{only}.")
    )


def publish(ctx: SessionContext) -> None:
    rows: list[TaskRow] = [
        {"number": number, "text": task["text"], "status": task["status"]}
        for number, task in numbered(of(ctx))
    ]
    if ctx.attended or rows:
        ctx.emit(PLAN.event({"tasks": rows, "goal": ctx.history.get(GOAL)}))


def follow(ctx: SessionContext, event: Event) -> None:
    if isinstance(event, Rewound):
        publish(ctx)


async def remind(ctx: SessionContext) -> None:
    """A summary need not hold the list, so it is said again after a compaction."""
    history = ctx.history
    if unfinished(of(ctx)) and history.compaction_id != history.get(_TOLD_AFTER, 0):
        history.set(_TOLD_AFTER, history.compaction_id)
        history.note(f"Your task list:\n{listing(of(ctx))}")


async def command(ctx: SessionContext, rest: str) -> str:
    tasks = copy.deepcopy(of(ctx))
    verb, what = first_word(rest)
    match verb, what.strip():
        case "", _:
            return listing(tasks) or "There are no tasks. /todos add TEXT adds one."
        case "clear", "":
            tasks, did = [], "cleared the task list"
        case "add", text if text:
            tasks, did = UpdatePlan().parse({"items": [*tasks, text]}), f"added the task “{text}”"
        case (("done" | "reopen"), number) if number:
            status = "done" if verb == "done" else "pending"
            _mark(tasks, number, status)
            did = f"marked task {number}, “{_find(tasks, number)['text']}”, as {status}"
        case (number, "") | ("open" | "show", number) if number[:1].isdecimal():
            _find(tasks, number)
            return listing(tasks, number)
        case _:
            raise ToolError(f"Usage: /todos {USAGE}")
    _save(ctx, tasks)
    ctx.history.note(f"The user {did}.")
    return f"You {did}."


def _save(ctx: SessionContext, tasks: list[Json]) -> None:
    ctx.history.set(TASKS, tasks)
    if ctx.history.compaction_id:
        ctx.history.set(_TOLD_AFTER, ctx.history.compaction_id)
    publish(ctx)


def _find(tasks: list[Json], number: str) -> Json:
    if (task := dict(numbered(tasks)).get(number)) is None:
        raise ToolError(f"There is no task {one_line(number, 20)}; /todos lists them.")
    return task


def _mark(tasks: list[Json], number: str, status: str) -> None:
    """Finishing a task finishes its subtasks, and reopening one reopens what it is part of."""
    _find(tasks, number)
    for other, task in numbered(tasks):
        outer, inner = (number, other) if status == "done" else (other, number)
        if other == number or (
            inner.startswith(f"{outer}.") and "done" in (status, task["status"])
        ):
            task["status"] = status


def _read(given: Any, depth: int, all_done: bool = False) -> list[Json]:
    if not isinstance(items := as_list(given), list) or depth > _MAX_DEPTH:
        raise ToolError(f"Give `items`: a list of tasks, with subtasks at most {_MAX_DEPTH} deep.")
    tasks: list[Json] = []
    for item in cast(list[Any], items):
        fields = cast(Json, item) if isinstance(item, dict) else {"text": item}
        text = _first(fields, "text", "content", "step", "title", "task", "description")
        if not (isinstance(text, str) and text.strip()):
            raise ToolError("Each task needs a `text`; the list was not changed.")
        said = str(_first(fields, "status", "done") or "pending")
        if not (status := _SPELLINGS.get(said.lower().replace("-", "_").replace(" ", "_"))):
            raise ToolError(f"A task's `status` is one of {', '.join(_MARKS)}, not {said}.")
        status = "done" if all_done else status
        below = _first(fields, "subtasks", "children", "items")
        subtasks = _read(below, depth + 1, status == "done") if below else []
        tasks.append({"text": one_line(text, _MAX_TEXT), "status": status, "subtasks": subtasks})
    return tasks


def _first(fields: Json, *names: str) -> Any:
    return next((fields[name] for name in names if fields.get(name) is not None), None)
