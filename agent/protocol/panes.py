"""What each feature's `FeatureUpdated` event carries. On the wire these are plain JSON objects."""

from dataclasses import dataclass
from typing import Generic, Literal, NotRequired, TypedDict, TypeVar, cast

from .events import Event, FeatureUpdated
from .messages import Json

T = TypeVar("T")


@dataclass(frozen=True)
class Topic(Generic[T]):
    """A feature's name, tied to the type of its state, for both the sender and the reader."""

    feature: str

    def event(self, state: T) -> FeatureUpdated:
        return FeatureUpdated(self.feature, cast(Json, state))

    def read(self, event: Event) -> T | None:
        """The state, if the event is this feature's."""
        if isinstance(event, FeatureUpdated) and event.feature == self.feature:
            return cast(T, event.data)
        return None


class Attention(TypedDict):
    """Something arrived for the user. Any feature may send it; the app rings the bell."""

    attention: str


class ChangesState(TypedDict):
    """The files that the agent's changes in force have touched, and that are not committed."""

    paths: list[str]
    branch: str
    """Empty outside a repository."""


class TaskRow(TypedDict):
    """One item of the task list."""

    number: str
    text: str
    status: Literal["pending", "in_progress", "done"]


class Goal(TypedDict):
    """What goal mode works towards, and the command that checks it."""

    text: str
    check: str


class PlanState(TypedDict):
    """What the Plan pane shows."""

    tasks: list[TaskRow]
    goal: Goal | None


class MemoryRow(TypedDict):
    """One memory, with where it came from and why it is shown."""

    id: str
    text: str
    source: str
    why: str
    path: str
    turn: NotRequired[int]
    """When it was recalled."""


class MemoryState(TypedDict):
    """What the Memory pane shows."""

    recalled: list[MemoryRow]
    saved: list[MemoryRow]


SkillStatus = Literal["ready", "disabled", "broken", "untrusted", "shadowed"]


class SkillRow(TypedDict):
    """One skill, with its problems and what it costs in tokens."""

    name: str
    description: str
    path: str
    state: SkillStatus
    problems: list[str]
    errors: int
    source: str
    tools: list[str]
    schemas: NotRequired[list[Json]]
    version: str
    body_version: int
    index_tokens: int
    body_tokens: int
    open: NotRequired[bool]
    installing: NotRequired[str]
    """How far the install of its dependencies is."""


class SkillTrial(TypedDict):
    """The outcome of running one of a skill's tools with `/skills try`."""

    number: int
    status: str
    text: str


class SkillsState(TypedDict):
    """What the Skills pane shows."""

    skills: list[SkillRow]
    trial: SkillTrial | None
    """The latest."""
    drafted: NotRequired[str]
    """The path of the skill that `/skills draft` last made, for the editor to open."""


class AgentRow(TypedDict):
    """One sub-agent and its progress."""

    number: int
    label: str
    prompt: str
    state: str
    background: bool
    above: int | None
    """The number of the sub-agent that started it."""
    call_id: str
    calls: int
    lines: list[list[str]]
    """Its latest work, each line as a state and a text."""


class TeamState(TypedDict):
    """The session's sub-agents."""

    agents: list[AgentRow]


class Exchange(TypedDict):
    """A side question with its answer, or with why there is none."""

    question: str
    answer: str
    problem: str


class SideChatState(TypedDict):
    """The side questions asked so far."""

    exchanges: list[Exchange]


class PluginPane(TypedDict):
    """A pane that a plugin added."""

    id: str
    title: str
    markdown: bool
    text: str


class PluginsState(TypedDict):
    """The panes of all plugins."""

    panes: list[PluginPane]


CHANGES = Topic[ChangesState]("changes")
MEMORY = Topic[MemoryState]("memory")
PEERS = Topic[Attention]("peers")
PLAN = Topic[PlanState]("plan")
PLUGINS = Topic[PluginsState]("plugins")
SCHEDULE = Topic[Attention]("schedule")
SIDE_CHAT = Topic[SideChatState]("side_chat")
SKILLS = Topic[SkillsState]("skills")
TEAM = Topic[TeamState]("team")
