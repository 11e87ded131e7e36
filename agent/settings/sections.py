"""The base class and field types of a section of the settings, and the features' sections."""

import shlex
from pathlib import Path
from typing import Annotated, Any, Literal, cast
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SecretStr,
    field_validator,
    model_validator,
)

from ..system.hosts import Exemption
from .home import absolute


def _check_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("it must look like http://localhost:11434/v1")
    return url.rstrip("/")


def _check_key(key: SecretStr) -> SecretStr:
    value = key.get_secret_value()
    if not (value.isascii() and value.isprintable()):
        raise ValueError("it holds a character that no key has; paste it again")
    return key


def listed(value: object) -> object:
    """A single string stands for a list of one."""
    return [value] if isinstance(value, str) else value


def without_blanks(data: object) -> object:
    """A key or section left empty means its default."""
    if not isinstance(data, dict):
        return data
    return {key: value for key, value in cast(dict[Any, Any], data).items() if value is not None}


Url = Annotated[str, AfterValidator(_check_url)]
Key = Annotated[SecretStr, AfterValidator(_check_key)]
Names = Annotated[tuple[str, ...], BeforeValidator(listed)]
Off = BeforeValidator(lambda value: "off" if value is False else value)
"""For a choice that includes `off`, which people also write as `false`."""
Paths = Annotated[tuple[Path, ...], BeforeValidator(listed)]


class Section(BaseModel):
    """A group of settings. It refuses unknown keys, and an empty value means the default."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        coerce_numbers_to_str=True,
        str_strip_whitespace=True,
        defer_build=True,  # `Settings` builds one validator for all of them
    )

    @model_validator(mode="before")
    @classmethod
    def _drop_blanks(cls, data: object) -> object:
        return without_blanks(data)


class ClaudeTerms(Section):
    """When a hook that was written for Claude Code runs, and what it expects."""

    event: str
    matcher: str = ""
    only_if: tuple[str, ...] = ()
    """Rules, of which one must cover the call."""
    background: bool = False
    blocks_on_failure: bool = False
    env: dict[str, str] = {}
    source: str = ""


class ShellHook(Section):
    """A command to run, and the tools and paths that it is limited to."""

    run: str = Field(min_length=1)
    tools: Names = ()
    paths: Names = ()
    cwd: Path | None = None
    timeout: float = Field(default=30, gt=0, allow_inf_nan=False)
    claude: ClaudeTerms | None = None

    def folder(self, workspace: Path) -> Path:
        """Where it runs, and where its `paths` start."""
        return absolute(self.cwd, workspace) if self.cwd else workspace

    @model_validator(mode="before")
    @classmethod
    def _from_command(cls, data: object) -> object:
        if isinstance(data, bool):  # YAML reads the commands `true` and `false` as booleans
            data = str(data).lower()
        return {"run": data} if isinstance(data, str) else data


def _hook_list(value: object) -> object:
    if value == "":
        return []
    alone: list[object] = [value]
    return alone if isinstance(value, str | dict) else value


Hooks = Annotated[tuple[ShellHook, ...], BeforeValidator(_hook_list)]


class HookSettings(Section):
    """The shell hooks, by the moment at which they run."""

    session_start: Hooks = Field(
        default=(), description="Commands run before the first message; the model gets the output."
    )
    before_prompt: Hooks = Field(
        default=(), description="Commands run before a message is sent; one that fails blocks it."
    )
    before_tool: Hooks = Field(
        default=(), description="Commands run before a tool; one that fails blocks the action."
    )
    after_edit: Hooks = Field(
        default=(), description="Commands run after a file tool changed `$TRANSOM_FILE`."
    )
    after_tool: Hooks = Field(default=(), description="Commands run after a tool.")
    before_stop: Hooks = Field(
        default=(), description="Commands run when the model is done; one that fails sends it back."
    )
    turn_end: Hooks = Field(default=(), description="Commands run when a turn ends.")
    approval_waiting: Hooks = Field(
        default=(), description="Commands run when a question starts to wait for you."
    )

    @field_validator(
        "session_start", "before_prompt", "before_stop", "turn_end", "approval_waiting"
    )
    @classmethod
    def _unfiltered(cls, hooks: tuple[ShellHook, ...]) -> tuple[ShellHook, ...]:
        if any(hook.tools or hook.paths for hook in hooks):
            raise ValueError("`tools` and `paths` apply only to hooks on tools and edits")
        return hooks


USER_FILE, WORKSPACE_FILE = "mcp.json", ".mcp.json"
"""Where MCP servers are also listed: in the home, and in a project."""
ONLY_IN = "onlyIn"
"""The key that keeps an MCP server of the user's to one project."""
DEFINED_IN = "definedIn"
"""The key that names the folder above the workspace in which an MCP server was defined."""


class McpSettings(Section):
    """Settings for MCP servers."""

    # Each entry is checked when it is used, so that a bad one stops no other.
    servers: dict[str, Any] = Field(
        default={}, repr=False, description="Servers by name, as under `mcpServers` in mcp.json."
    )
    wait: float = Field(
        default=0, ge=0, description="Seconds from a server's start that a request waits for it."
    )
    connect_timeout: float = Field(
        default=60, gt=0, description="Seconds that a server has to start and list its tools."
    )
    timeout: float = Field(
        default=120, gt=0, description="Seconds that a call may go without an answer or progress."
    )
    schema_tokens: int = Field(
        default=8_000, ge=0, description="Tokens of MCP tool schemas that every request may carry."
    )


def _check_exemption(text: str) -> str:
    Exemption.parse(text)
    return text


_Exemptions = Annotated[
    tuple[Annotated[str, AfterValidator(_check_exemption)], ...], BeforeValidator(listed)
]


class WebSettings(Section):
    """Settings for fetching pages and searching the web."""

    allow_private: _Exemptions = Field(
        default=(),
        description="Private hosts and ranges that may be reached, such as `localhost:3000`.",
    )
    use_proxy: bool = Field(
        default=False, description="Fetch and browse through the environment's proxy."
    )
    timeout: float = Field(
        default=30, gt=0, description="Seconds for a whole fetch, search or browser action."
    )
    max_mb: float = Field(
        default=10, gt=0, description="The most that a fetch reads, after decompression."
    )
    search: Literal["ddgs", "searxng", "brave", "tavily"] = Field(
        default="ddgs", description="The search service."
    )
    search_url: Url | None = Field(
        default=None, description="The address of your SearXNG, or another for a keyed service."
    )
    search_key_env: str | None = Field(
        default=None,
        description="The variable with its key; else `BRAVE_API_KEY` or `TAVILY_API_KEY`.",
    )


class BrowserSettings(Section):
    """Settings for the browser."""

    executable: str | None = Field(
        default=None, description="Chromium's name or full path; else it is looked for on `PATH`."
    )


def _words(value: object) -> object:
    return shlex.split(value) if isinstance(value, str) else value


class LanguageServer(Section):
    """One language server. With a built-in server's name, it changes only the fields it sets."""

    enabled: bool = True
    command: Annotated[tuple[str, ...], BeforeValidator(_words)] = ()
    extensions: Names = ()
    language: str = ""
    options: dict[str, Any] = {}
    settings: dict[str, Any] = {}

    @model_validator(mode="before")
    @classmethod
    def _from_switch(cls, data: object) -> object:
        return {"enabled": data} if isinstance(data, bool) else data


class LspSettings(Section):
    """Settings for language servers."""

    enabled: bool = Field(
        default=True, description="Add a language server's new diagnostics to an edit's result."
    )
    servers: dict[str, LanguageServer] = Field(
        default={}, description="By name: more language servers, or changes to the built-in ones."
    )
    timeout: float = Field(
        default=60, gt=0, description="Seconds without an answer before a server is stopped."
    )


class GoalSettings(Section):
    """The limits of work on a goal."""

    steps: int = Field(default=100, ge=1, description="Model steps before work on a goal pauses.")
    cost: float | None = Field(
        default=None, gt=0, description="Dollars that work on a goal may spend before it pauses."
    )
    stalls: int = Field(
        default=3, ge=1, description="Answers in a row without progress before it pauses."
    )
    check_timeout: float = Field(default=600, gt=0, description="Seconds that its check may take.")


class TeamSettings(Section):
    """Settings for sub-agents."""

    at_once: int = Field(
        default=3, ge=1, le=3, description="How many sub-agents of a session work at once."
    )


class WorktreeSettings(Section):
    """Settings for git worktrees."""

    setup: str = Field(
        default="", description="A command that runs once in each new worktree, such as `npm ci`."
    )


Incoming = Literal["auto", "accept", "hold", "refuse"]


class PeerSettings(Section):
    """Settings for messages between sessions."""

    incoming: Incoming = Field(
        default="auto",
        description="`auto` holds messages from sessions with fewer rights; the others, all alike.",
    )
    automatic_turns: int = Field(
        default=20, ge=0, description="Turns that messages may start before you speak again."
    )
    messages_per_minute: int = Field(
        default=30, ge=1, description="Messages that one session may send in a minute."
    )
    stall_seconds: float = Field(
        default=300, gt=0, description="How long an awaited peer may make no progress."
    )


class ScheduleSettings(Section):
    """Settings for scheduled runs."""

    run_minutes: float = Field(
        default=30, gt=0, description="How long a scheduled run may take before it is stopped."
    )


class MemorySettings(Section):
    """Settings for memory."""

    recall_chars: int = Field(
        default=1_500, ge=0, description="The most that one recall adds; 0 turns recall off."
    )
    past_sessions: bool = Field(default=True, description="Recall also from earlier sessions.")
    distill: Annotated[Literal["off", "turn", "session"], Off] = Field(
        default="off", description="Update the wiki after each `turn`, or at a `session`'s end."
    )


class LearningSettings(Section):
    """Settings for learning from corrections and failures."""

    enabled: bool = Field(default=False, description="Learn from corrections and failures.")
    holdout: float = Field(
        default=0.15,
        ge=0,
        le=1,
        description="The share of turns that get no lessons, as a control.",
    )


class ServeSettings(Section):
    """Settings for `transom serve`."""

    allowed_hosts: Names = Field(
        default=(), description="Names by which the server may be reached, besides loopback."
    )
    allowed_origins: Names = Field(
        default=(), description="Web pages that may call it, such as `http://localhost:5173`."
    )
    max_body_mb: float = Field(default=2, gt=0, description="The largest request that it takes.")
    requests_per_minute: int = Field(default=1_200, ge=1, description="The most that it answers.")
    max_sessions: int = Field(default=200, ge=1, description="Sessions that may be open at once.")
    webhook_url: Url | None = Field(
        default=None, description="Where the webhook's replies and scheduled results are also sent."
    )
