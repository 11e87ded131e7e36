"""What a tool is."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any, ClassVar, Generic, NamedTuple, Protocol, Self, TypeVar, cast

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from ..gate.actions import Action, Decision, Terms, ToolUse, UseTool
from ..gate.gate import Refused
from ..models.provider import ToolSpec
from ..protocol.errors import ToolError
from ..protocol.messages import Attachment, ChangedFile, Json, ToolCall, ToolMessage, ToolStatus
from ..protocol.text import one_line
from ..state.context import SessionContext
from .arguments import explain_invalid, from_text, plain_schema


class Arguments(BaseModel):
    """Arguments as models really send them: other agents' spellings, nulls, JSON in a string."""

    model_config = ConfigDict(coerce_numbers_to_str=True, defer_build=True)
    spellings: ClassVar[dict[str, str]] = {}

    _unknown: tuple[str, ...] = ()

    @model_validator(mode="wrap")
    @classmethod
    def _respell(cls, data: object, validate: Callable[[object], Self]) -> Self:
        if not isinstance(data, dict):
            return validate(data)
        given = {key: value for key, value in cast(Json, data).items() if value is not None}
        for spelling, name in {**_COMMON_SPELLINGS, **cls.spellings}.items():
            if spelling in given and name in cls.model_fields and name not in given:
                given[name] = given.pop(spelling)
        given = cls.repair(given)
        parsed = validate(given)
        parsed._unknown = tuple(key for key in given if key not in cls.model_fields)
        return parsed

    @classmethod
    def repair(cls, data: Json) -> Json:
        """Mend a tool's own slips. A key that is left in, and is no field, counts as ignored."""
        return data

    def unknown(self) -> Iterator[str]:
        """The names that were given and mean nothing here, also inside a list's items."""
        yield from self._unknown
        for field_name, value in self:
            for item in cast(list[Any], value) if isinstance(value, list) else ():
                if isinstance(item, Arguments):
                    yield from (f"{field_name}[].{name}" for name in item.unknown())


_COMMON_SPELLINGS = dict.fromkeys(("file_path", "filePath", "filename", "file"), "path")
_TAKES_MORE = ("additionalProperties", "patternProperties", "anyOf", "oneOf", "allOf", "$ref")


def as_list(value: Any) -> Any:
    """A list that may have been sent as its only item, or with JSON strings for it or its items."""
    value = from_text(value, (list, dict))
    if isinstance(value, list):
        return [from_text(item, (dict,)) for item in cast(list[Any], value)]
    return [value] if isinstance(value, dict) else value


@dataclass(frozen=True)
class Result:
    """What a tool call gives: `text` for the model, `summary` and `detail` for the screen."""

    text: str
    status: ToolStatus = "ok"
    summary: str = ""
    detail: str = ""
    ongoing: bool = False
    """The call left something running that may go on changing files."""
    shows: Json | None = None
    whole: bool = False
    """The text must reach the model uncut, whatever its size."""
    attachments: tuple[Attachment, ...] = ()
    exit_code: int | None = None
    """Of a command that ran to its end."""
    opened_skill: str = ""
    remarks: str = ""
    """The lines of `text` that are not the command's own output; the screen folds them away."""
    changed: tuple[ChangedFile, ...] = ()
    """Every file that the call changed. Only the first `MOST_CHANGED` need their lines counted."""
    refusal: Refused | None = None
    """It ran, but a part of its work was refused."""
    wants_writes: bool = False
    """A confined command failed for want of them."""


@dataclass
class SoFar:
    """What a running call has done, which its result tells if the call is interrupted."""

    output: str = ""
    changed: tuple[ChangedFile, ...] = ()
    landed_nothing: bool = False


class NestedRunner(Protocol):
    """Runs the calls that a tool makes itself, through the gate like any other."""

    refused: list[str]
    """What was refused during this turn, for its summary."""

    async def run_nested(
        self, call: ToolCall, tools: Mapping[str, "Tool[Any]"], ctx: SessionContext
    ) -> ToolMessage: ...

    async def report_part(self, ctx: SessionContext, use: ToolUse, result: Result) -> Result:
        """Let the plugins see one file's result, of a call that changes several."""
        ...


@dataclass(frozen=True)
class Call:
    """One call, once the gate has cleared `action` (the user may have edited it)."""

    id: str
    ctx: SessionContext
    action: Action
    may_write: bool = True
    """False when the gate let it through as a harmless read."""
    nested: bool = False
    """Made by a script inside another call, so its result never enters the context."""
    runner: NestedRunner | None = None
    """What runs this call, for a tool that makes calls of its own."""
    decision: Decision = field(default_factory=Decision)
    """For the audit log. A tool that asks a question of its own gives this to the gate."""
    so_far: SoFar = field(default_factory=SoFar)
    """A tool fills this in before it lets a cancellation through."""
    terms: Terms = field(default_factory=Terms)


A = TypeVar("A")
M = TypeVar("M", bound=Arguments)


class Tool(ABC, Generic[A]):
    """Something that the model can call. Most tools derive from `TypedTool`."""

    name: str
    description: str
    read_only = False
    """Read-only calls of one step run in parallel."""
    concurrent = False
    """Neighbouring calls of such tools run at once, although they may change things."""
    routine = False
    """Its write needs no question at `ask`; it is shown, and can be undone."""
    writes_text = False
    """Its arguments go into files, and to no process or server."""

    @abstractmethod
    def parameters(self) -> Json: ...

    @abstractmethod
    def parse(self, given: Json) -> A:
        """Raises `ToolError` for arguments that do not fit."""

    def ignored(self, given: Json, args: A) -> Iterable[str]:
        """The names of the arguments that the tool does not have, for the result to tell."""
        schema = self.parameters()
        if not isinstance(args, dict) or any(schema.get(key) for key in _TAKES_MORE):
            return ()
        return [name for name in cast(Json, args) if name not in schema.get("properties", ())]

    async def run(self, args: A, call: Call) -> Result:
        """Every tool has this, except those that only propose an edit or stand for another."""
        raise NotImplementedError

    def is_offered(self, ctx: SessionContext) -> bool:
        """Whether requests list it. One that is not listed can still be called."""
        return True

    def target(self, args: A) -> str:
        """What the call is about, where no single argument says that."""
        return ""

    def resolve(self, args: A) -> "tuple[Tool[Any], Any]":
        """The tool that is really judged and run, with its arguments."""
        return self, args

    def stands_for(self, name: str) -> "Tool[Any] | None":
        """A tool that the model may call through this one, when it calls it by its own name."""
        return None

    def action(self, args: A, ctx: SessionContext) -> Action:
        """What the gate judges before `run`."""
        return UseTool(self.name, self.read_only)

    def spec(self) -> ToolSpec:
        return ToolSpec(self.name, self.description, self.parameters())


class TypedTool(Tool[M]):
    """A tool whose arguments are a pydantic model."""

    arguments: type[M]

    def parameters(self) -> Json:
        return _schema_of(self.arguments)

    def parse(self, given: Json) -> M:
        try:
            return self.arguments.model_validate(given)
        except ValidationError as error:
            raise ToolError(explain_invalid(self.name, error)) from None

    def ignored(self, given: Json, args: M) -> Iterable[str]:
        return args.unknown()


@dataclass(frozen=True)
class ToolSet:
    """Built-in tools that are disclosed on demand; the model opens one as it does a skill."""

    name: str
    description: str
    instructions: str
    tools: tuple[Tool[Any], ...]


class ToolGroup(NamedTuple):
    """Tools of one source, as `/tools` lists them."""

    source: str
    tools: tuple[Tool[Any], ...]
    unloaded: tuple[str, ...] = ()
    """The names of tools whose schemas are not known yet."""
    open: bool = True
    name: str = ""
    """The skill's or server's name, by which a profile may list them all. Else it is `source`."""


def target_of(given: Json) -> str:
    """What a call is about, in a few words for the screen."""
    keys = ("command", "pattern", "path", *_COMMON_SPELLINGS, "name", "query", "prompt", *given)
    values = (given.get(key) for key in keys)
    return one_line(next((str(each) for each in values if isinstance(each, str | int)), ""))


@cache
def _schema_of(arguments: type[Arguments]) -> Json:
    return plain_schema(arguments)
