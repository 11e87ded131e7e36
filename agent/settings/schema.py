"""Every setting, with its default and meaning. The settings page is generated from this."""

import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PrivateAttr,
    field_validator,
    model_validator,
)
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict

from ..protocol.messages import Permission
from ..system.hosts import check_domain
from .home import default_home
from .sections import (
    BrowserSettings,
    GoalSettings,
    HookSettings,
    Key,
    LearningSettings,
    LspSettings,
    McpSettings,
    MemorySettings,
    Names,
    Off,
    Paths,
    PeerSettings,
    ScheduleSettings,
    Section,
    ServeSettings,
    TeamSettings,
    Url,
    WebSettings,
    WorktreeSettings,
    listed,
    without_blanks,
)

RULE_KINDS = ("allow", "ask", "deny")
ProtocolName = Literal["chat", "responses", "messages"]
Tier = Literal["fast", "balanced", "default", "deep"]
Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
ThinkingStyle = Literal[
    "effort", "nested", "switch", "switch+effort", "flag", "adaptive", "budget", "none"
]
Classifier = Literal["off", "rule", "llm"]


def check_rule(rule: str, kind: str = "deny") -> str:
    if not (found := re.fullmatch(r"(shell|line|changes|read|write|tool|web)\((.+)\)", rule, re.S)):
        raise ValueError(
            "a rule looks like shell(git push *), changes(ruff *), read(P), write(P), tool(NAME) "
            "or web(DOMAIN)"
        )
    if (found[1], kind) == ("line", "allow"):
        raise ValueError("line(...) can only ask or deny; allow with shell(...)")
    if found[1] == "web":
        check_domain(found[2])
    return rule


RuleList = Annotated[
    tuple[Annotated[str, AfterValidator(check_rule)], ...], BeforeValidator(listed)
]


class Rules(Section):
    """The permission rules, by what they decide."""

    allow: RuleList = Field(default=(), description="Actions that run without a question.")
    ask: RuleList = Field(default=(), description="Actions that ask at every level.")
    deny: RuleList = Field(default=(), description="Actions that are refused at every level.")

    @field_validator("allow")
    @classmethod
    def _can_allow(cls, rules: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(check_rule(rule, "allow") for rule in rules)


class Limits(Section):
    """The limits of a turn and of a session."""

    steps: int = Field(default=200, ge=1, description="Model steps before a turn pauses.")
    cost: float | None = Field(
        default=None, gt=0, description="Dollars that a session may spend before its turn pauses."
    )
    result_chars: int = Field(
        default=30_000, ge=1_000, description="Characters of one tool result that the model gets."
    )


class ContextSettings(Section):
    """How the conversation is kept within the model's window."""

    compact_at: float = Field(
        default=0.8, ge=0.3, le=0.95, description="The share of the window that starts compaction."
    )
    assumed_window: int = Field(
        default=128_000, ge=256, description="The window to plan for when the real one is unknown."
    )
    evict: bool = Field(default=True, description="Clear old tool results when that pays.")
    skip_rereads: bool = Field(
        default=True, description="Answer a read of lines that are in context with a short note."
    )
    fold_passes: bool = Field(
        default=True, description="Leave long runs of passing tests out of a command's output."
    )
    digest_over: int | None = Field(
        default=None,
        ge=1_000,
        description="Characters of command output beyond which the `fast` tier digests it.",
    )


class SessionSettings(Section):
    """Settings for stored sessions."""

    model_titles: bool = Field(
        default=True, description="Let the `fast` tier title a session in the app."
    )


class ReportSettings(Section):
    """Settings for exporting traces."""

    opentelemetry: bool = Field(
        default=False, description="Make spans for your own OpenTelemetry collector."
    )


class ShellSettings(Section):
    """Settings for shell commands."""

    timeout: float = Field(default=120, gt=0, description="Seconds a command may take by default.")
    pass_env: Names = Field(
        default=(), description="Variables that child processes get although they hold a model key."
    )


class SandboxSettings(Section):
    """Settings for the sandbox in which commands run."""

    mode: Annotated[Literal["auto", "rehearse", "confine", "off"], Off] = Field(
        default="auto", description="How commands are contained; `auto` is the best that works."
    )
    max_write_mb: float = Field(
        default=20_000, gt=0, description="A command that writes more is stopped."
    )
    max_processes: int = Field(
        default=1_000, ge=100, description="A command with more processes at once is stopped."
    )


class CheckpointSettings(Section):
    """The size limits of checkpoints."""

    max_file_mb: float = Field(
        default=10, gt=0, description="A larger file that a command changes cannot be restored."
    )
    max_store_mb: float = Field(
        default=2_000, gt=0, description="Storage for one workspace; old checkpoints go first."
    )


class SkillSettings(Section):
    """Settings for skills."""

    disabled: Names = Field(default=(), description="Skills that are hidden from the model.")
    index_bytes: int = Field(
        default=7_000, ge=500, description="Budget for the skill index in the system prompt."
    )
    release_each_turn: bool = Field(
        default=False,
        description="Put skills' tools away after every turn, at the price of the prompt cache.",
    )
    tool_mode: Literal["auto", "list", "fixed"] = Field(
        default="auto",
        description="`list` adds an open skill's tools to the request; `fixed` describes them in "
        "the result and calls them through one tool; `auto` follows the model's profile.",
    )
    tool_timeout: float = Field(default=120, gt=0, description="Seconds a skill's tool may take.")


class ScreenSettings(Section):
    """Settings for the terminal app."""

    theme: str = Field(default="transom", description="The colour theme.")
    keys: dict[str, str] = Field(
        default={}, description="Keys by action id, such as `review.apply: y,ctrl+y`."
    )
    vim: bool = Field(default=False, description="Vim's keys in the composer.")
    thinking: bool = Field(default=True, description="Show the model's reasoning.")
    keep_thinking: bool = Field(
        default=True, description="Keep reasoning on screen after its turn ends."
    )
    stream_thinking: bool = Field(default=True, description="Show reasoning as it arrives.")
    stream_content: bool = Field(default=True, description="Show the answer as it arrives.")
    render_interval: float = Field(
        default=0.05, ge=0.01, le=5, description="Seconds between redraws of streaming text."
    )
    tools_open: bool = Field(default=False, description="Show every call's arguments and output.")
    side_by_side: bool = Field(default=False, description="Two-column diffs, when there is room.")
    notify: Literal["off", "bell", "desktop"] = Field(
        default="bell", description="How a waiting approval or the end of a long turn is signalled."
    )
    notify_after: float = Field(
        default=20, ge=0, description="Seconds after which a turn counts as long."
    )


class Prices(Section):
    """Dollars for a million tokens. A cache price that is left out is the input price."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)
    cached: float | None = Field(default=None, ge=0)
    cache_write: float | None = Field(default=None, ge=0)
    long_cache_write: float | None = Field(default=None, ge=0)
    surcharge: tuple[int, float, float] | None = None
    """Above this many input tokens, the factors on input and on output."""


class Profile(Section):
    """What is known of a model (see docs/reference/models.md). Unset means unknown."""

    context_window: int | None = Field(default=None, ge=256)
    max_output: int | None = Field(default=None, ge=1)
    effort: Effort | None = None
    efforts: tuple[Effort, ...] | None = None
    thinking: ThinkingStyle | None = None
    schemas: Literal["gemini"] | None = None
    replay: Literal["own", "always", "never"] = "own"
    cache: Literal["none", "5m", "1h", "30m", "12h"] | None = None
    images: bool | None = None
    pdf: bool | None = None
    fixed_tools: bool = False
    compaction: bool | None = None
    prices: Prices | None = None
    extra: dict[str, Any] = {}


class ProviderSettings(Profile):
    """A server. The profile's fields hold for all its models, and `models` refines them."""

    base_url: Url | None = None
    protocol: ProtocolName | None = None
    api_key: Key | None = None
    api_key_env: str | None = None
    headers: dict[str, Key] = {}
    model: str | None = None
    models: dict[str, Profile] = {}


class ModelChoice(Section):
    """`provider/model`, or a model of the top-level endpoint, or the same as a mapping."""

    provider: str | None = None
    model: str | None = None
    effort: Effort | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, data: object) -> object:
        if not isinstance(data, str):
            return data
        provider, slash, model = data.partition("/")
        return {"provider": provider, "model": model} if slash else {"model": data}


class Tiers(Section):
    """The model for each tier."""

    fast: ModelChoice | None = Field(default=None, description="For small tasks and side requests.")
    balanced: ModelChoice | None = Field(default=None, description="For routine tasks.")
    default: ModelChoice | None = Field(default=None, description="Used when `model` is not set.")
    deep: ModelChoice | None = Field(default=None, description="For hard tasks.")


class Routing(Section):
    """How a tier is chosen for each turn."""

    classifier: Annotated[Classifier, Off] = Field(
        default="off", description="What picks the tier at the start of each turn."
    )
    model: ModelChoice | None = Field(
        default=None, description="The `llm` classifier's model; else the `fast` tier's."
    )


class Settings(BaseSettings):
    """All of Transom's settings. `load_settings` also reads files and the environment."""

    model_config = SettingsConfigDict(
        extra="forbid",
        frozen=True,
        coerce_numbers_to_str=True,
        str_strip_whitespace=True,
        env_prefix="TRANSOM_",
        env_nested_delimiter="__",
        env_ignore_empty=True,
        enable_decoding=False,
        validate_default=False,
    )

    model: str | None = Field(default=None, description="The model's name at its server.")
    provider: str | None = Field(
        default=None, description="A provider from the catalogue, or one of `providers`."
    )
    base_url: Url | None = Field(default=None, description="The server's URL, ending in `/v1`.")
    api_key: Key | None = Field(default=None, description="The server's key, if it needs one.")
    api_key_env: str | None = Field(default=None, description="The variable that holds that key.")
    protocol: ProtocolName | None = Field(
        default=None, description="The server's protocol; else the provider's, else `chat`."
    )
    effort: Effort | None = Field(default=None, description="How hard the model reasons.")
    context_window: int | None = Field(
        default=None, ge=256, description="The model's window, in tokens."
    )
    temperature: float | None = Field(default=None, ge=0, le=2, description="Sent only when set.")
    max_tokens: int | None = Field(default=None, ge=1, description="Output limit for one reply.")
    stream: bool = Field(default=True, description="Ask the server for streamed replies.")
    timeout: float = Field(
        default=300, gt=0, description="Seconds to wait for a reply's next piece."
    )
    retries: int = Field(default=4, ge=0, description="Further tries after a passing failure.")
    retry_pause: float = Field(
        default=0.5, ge=0, description="Seconds before the first further try; it then doubles."
    )
    request_pause: float = Field(
        default=0, ge=0, description="Seconds between a reply and the next request."
    )
    providers: dict[str, ProviderSettings] = Field(
        default={}, description="Your own providers, and changes to the catalogue's."
    )
    fallbacks: Annotated[tuple[ModelChoice, ...], BeforeValidator(listed)] = Field(
        default=(), description="Models that take over, in order, when retries do not help."
    )
    tier: Tier = Field(default="default", description="The tier that a session starts in.")
    tiers: Tiers = Tiers()
    routing: Routing = Routing()

    home: Path = Field(
        default_factory=default_home,
        description="Where Transom keeps its files. Not read from a settings file.",
    )
    workspace: Path = Field(
        default_factory=lambda: Path(os.getcwd()), description="The project's root folder."
    )
    add_dirs: Paths = Field(default=(), description="More folders that count as inside.")
    trust: bool = Field(
        default=False,
        description="Trust the workspace for this run. Not read from a settings file.",
    )
    permission: Permission = Field(default="ask", description="What runs without a question.")
    mode: Literal["default", "plan"] = Field(
        default="default", description="The mode that a session starts in."
    )
    rules: Rules = Rules()
    limits: Limits = Limits()
    context: ContextSettings = ContextSettings()
    sessions: SessionSettings = SessionSettings()
    report: ReportSettings = ReportSettings()
    shell: ShellSettings = ShellSettings()
    sandbox: SandboxSettings = SandboxSettings()
    checkpoints: CheckpointSettings = CheckpointSettings()
    skills_paths: Paths = Field(default=(), description="More folders to look for skills in.")
    skills: SkillSettings = SkillSettings()
    plugins_paths: Paths = Field(default=(), description="More folders to look for plugins in.")
    plugins: dict[str, dict[str, Any]] = Field(
        default={}, description="Each plugin's own settings by its name; `enabled` switches it."
    )
    marketplaces: Names = Field(
        default=(), description="Git repositories with an index of plugins, for `transom plugins`."
    )
    hooks: HookSettings = HookSettings()
    mcp: McpSettings = McpSettings()
    web: WebSettings = WebSettings()
    browser: BrowserSettings = BrowserSettings()
    lsp: LspSettings = LspSettings()
    goal: GoalSettings = GoalSettings()
    team: TeamSettings = TeamSettings()
    worktrees: WorktreeSettings = WorktreeSettings()
    peers: PeerSettings = PeerSettings()
    schedule: ScheduleSettings = ScheduleSettings()
    memory: MemorySettings = MemorySettings()
    learning: LearningSettings = LearningSettings()
    serve: ServeSettings = ServeSettings()
    ui: ScreenSettings = ScreenSettings()

    _origin: Any = PrivateAttr(default=None)
    _portable: Any = PrivateAttr(default=None)

    @model_validator(mode="before")
    @classmethod
    def _drop_blanks(cls, data: object) -> object:
        return without_blanks(data)

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        # The loader checks each layer alone, so that a mistake can name where it was made.
        return (init_settings,)
