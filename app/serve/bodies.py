"""What requests and responses hold."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, StrictBool, StringConstraints

from ...agent.protocol.approvals import Approval
from ...agent.protocol.messages import Permission, Usage

Text = Annotated[str, StringConstraints(pattern=r"\S")]


class Request(BaseModel):
    """A request body, which may hold no unknown field."""

    model_config = ConfigDict(extra="forbid")


class NewSession(Request):
    """Choices for a new session."""

    name: Annotated[Text, Field(max_length=80)] | None = None
    permission: Permission | None = None


class Message(Request):
    """A message from the user."""

    text: Text


class SlashLine(Request):
    """A slash command with its arguments."""

    line: str = Field(pattern=r"^/[^\s/]+(\s|$)", examples=["/todos"])


class Decision(Request):
    """The answer to an approval."""

    allow: StrictBool
    advice: str = Field(
        default="", description="With a refusal, what to do instead; of a `question`, the answer."
    )
    skip_hunks: list[int] = Field(
        default=[], description="Hunks to leave out, counted from 0 across all of the files."
    )
    skip_files: list[str] = Field(default=[], description="Paths to leave out.")
    include_files: list[str] = Field(default=[], description="`optional` paths to take too.")
    edited: str | None = Field(default=None, description="Your own command, or whole new text.")
    edited_files: dict[str, str] = Field(
        default={}, description="For `changes`: your own whole new text, by path."
    )
    remember: StrictBool = Field(default=False, description="Also save the approval's `rules`.")


class ChatMessage(BaseModel):
    """A message for the webhook. Other fields are ignored, since chat services send many."""

    chat_id: Annotated[Text, Field(max_length=200)] | Annotated[int, Field(strict=True)]
    message: Text


class ChatReply(BaseModel):
    """The agent's answer to a chat message."""

    reply: str


class Problem(BaseModel):
    """Why a request failed."""

    detail: str


class Accepted(BaseModel):
    """The command was taken; events tell what comes of it."""

    last_event_id: int = Field(description="What comes of the request follows this event.")


class Listed(BaseModel):
    """One row of the list of sessions."""

    id: str
    title: str
    open: bool


class SessionState(BaseModel):
    """An open session as it now stands."""

    id: str
    name: str
    busy: bool
    permission: Permission
    mode: str
    usage: Usage
    cost: float | None
    approvals: list[Approval]
    last_event_id: int


class File(BaseModel):
    """A file's text, or a folder's entries."""

    path: str
    type: Literal["file", "folder"]
    text: str | None = None
    entries: list[str] | None = Field(default=None, description="A folder's name ends in `/`.")
