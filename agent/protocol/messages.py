"""A conversation as it is stored and sent, in no provider's own form."""

from dataclasses import dataclass, field
from typing import Any, Literal

Json = dict[str, Any]
ToolStatus = Literal["ok", "error", "refused", "interrupted"]
Permission = Literal["read-only", "ask", "auto-edit", "auto", "full"]
PERMISSIONS: tuple[Permission, ...] = ("read-only", "ask", "auto-edit", "auto", "full")


@dataclass(frozen=True, slots=True)
class Usage:
    """Tokens as the server counted them. `cached_tokens` are part of `input_tokens`."""

    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cached_tokens + other.cached_tokens,
        )

    def __sub__(self, other: "Usage") -> "Usage":
        return self + Usage(-other.input_tokens, -other.output_tokens, -other.cached_tokens)


@dataclass(frozen=True, slots=True)
class ToolCall:
    """The model's request to run a tool."""

    id: str
    name: str
    arguments: str
    """As the model wrote them, so not always valid JSON."""
    extra: Json | None = None
    """Opaque data, such as a signature, that goes back only to the model that sent it."""


@dataclass(frozen=True, slots=True)
class Attachment:
    """An image or a PDF."""

    name: str
    media_type: str
    file: str
    """Its copy, relative to the session's folder."""

    @property
    def is_pdf(self) -> bool:
        return self.media_type == "application/pdf"


@dataclass(frozen=True, slots=True)
class UserMessage:
    """A message to the model: the user's text, and Transom's notes."""

    text: str
    notes: tuple[str, ...] = ()
    """What Transom itself tells the model at this point. `text` may then be empty."""
    attachments: tuple[Attachment, ...] = ()
    native: Json | None = None
    """A server's own compaction, which that model gets in place of the summary in `notes`."""


@dataclass(frozen=True, slots=True)
class AssistantMessage:
    """One reply of the model."""

    text: str = ""
    reasoning: str = ""
    calls: tuple[ToolCall, ...] = ()
    origin: str = ""
    """The server and model that wrote it: reasoning goes back only there."""
    replay: Json = field(default_factory=Json)
    """What that model's protocol needs in order to send the message back."""
    usage: Usage | None = None
    truncated: bool = False
    """The output limit cut it short."""
    seconds: float = 0
    cost: float | None = None
    """In dollars; None when the price or the usage is unknown."""


@dataclass(frozen=True, slots=True)
class ChangedFile:
    """A file that a tool call changed. Lines are not counted in a binary or a very large file."""

    path: str
    added: int = 0
    removed: int = 0
    change: Literal["create", "modify", "delete", "rename"] = "modify"

    @property
    def named(self) -> str:
        """As the model is told of it."""
        return self.path + {"create": " (new)", "delete": " (deleted)"}.get(self.change, "")


HELD = "not run"
"""The summary of a call that was held back, because the user refused an earlier one."""
MOST_CHANGED = 50
"""How many of a call's changed files are listed and have their lines counted."""


@dataclass(frozen=True, slots=True)
class ToolMessage:
    """The result of a tool call."""

    call_id: str
    name: str
    text: str
    """What the model reads."""
    status: ToolStatus = "ok"
    target: str = ""
    summary: str = ""
    """A few words for the screen, such as "+3 -1" or "exit 2"."""
    detail: str = ""
    """Shown on screen in place of `text`, when set: an edit's unified diff."""
    seconds: float = 0
    attachments: tuple[Attachment, ...] = ()
    shows: Json | None = None
    """`path`: the file whose lines `text` holds or, with `again`, only refers to."""
    exit_code: int | None = None
    """Of a command that ran to its end."""
    remarks: str = ""
    """The lines of `text` that Transom added to a command's output, for the model."""
    changed: tuple[ChangedFile, ...] = ()
    more_changed: int = 0
    """How many more files changed than `changed` lists."""


Message = UserMessage | AssistantMessage | ToolMessage
