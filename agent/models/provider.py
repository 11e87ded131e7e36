"""What the loop needs from a model, whatever reaches it, and the providers that plugins add."""

import json
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

from ..protocol.bus import Emit
from ..protocol.messages import AssistantMessage, Json, Message, ToolCall, UserMessage
from ..settings.schema import Effort, Profile
from .profiles import cost_of

_UNKNOWN = Profile()


@dataclass(frozen=True, slots=True)
class ToolSpec:
    """A tool as the model is told of it."""

    name: str
    description: str
    parameters: Json


@dataclass(frozen=True, slots=True)
class Request:
    """Everything that one request to a model holds, in no particular protocol."""

    system: str
    messages: Sequence[Message]
    tools: Sequence[ToolSpec] = ()
    effort: Effort | None = None
    folder: Path | None = None
    """The session's folder, which holds its attachments. A side request has none."""
    room: int | None = None
    """The tokens that the window has left for the reply."""
    side: bool = False
    """The tools are there only to keep the cached prefix, and may not be called."""


class Provider(Protocol):
    """One model that can be asked for a reply."""

    @property
    def model(self) -> str:
        """The name shown to the user."""
        ...

    async def complete(self, request: Request, emit: Emit) -> AssistantMessage:
        """One try. Emits deltas as they come; raises `ModelError`."""
        ...

    async def warm(self) -> None:
        """Do slow preparation, such as importing an SDK, ahead of the first request."""
        ...

    async def close(self) -> None: ...


def profile_of(provider: Provider) -> Profile:
    """A provider that a program hands in need not have a profile."""
    return getattr(provider, "profile", _UNKNOWN)


def origin_of(provider: Provider) -> str:
    """What its replies carry as their `origin`."""
    return getattr(provider, "origin", provider.model)


def user_text(message: UserMessage) -> str:
    notes = [f"<note>\n{note}\n</note>" for note in message.notes]
    return "\n\n".join(filter(None, [*notes, message.text]))


def sendable_arguments(call: ToolCall) -> str:
    """Broken JSON in the history makes some servers fail every later request."""
    try:
        valid = isinstance(_STRICT.decode(call.arguments), dict)
    except (ValueError, RecursionError):
        valid = False
    return call.arguments if valid else "{}"


def _refuse(constant: str) -> None:
    raise ValueError(constant)


_STRICT = json.JSONDecoder(parse_constant=_refuse)


@dataclass(frozen=True, eq=False)
class AddedProvider:
    """A provider that a plugin adds: a function, with no endpoint or protocol of ours."""

    name: str
    complete: Callable[[str, Request, Emit], Awaitable[AssistantMessage]]
    """One try with the named model; raises `ModelError`."""
    models: tuple[str, ...] = ()
    """The first is the usual one."""
    context_window: int | None = None


class AddedModel:
    """One model of an `AddedProvider`, as a `Provider`."""

    def __init__(self, provider: AddedProvider, model: str, profile: Profile) -> None:
        self.provider, self.model, self.profile = provider, model, profile
        self.origin = f"plugin {provider.name} {model}"

    async def complete(self, request: Request, emit: Emit) -> AssistantMessage:
        reply = await self.provider.complete(self.model, request, emit)
        cost = cost_of(self.profile, reply.usage, 0) if reply.cost is None else reply.cost
        return replace(reply, origin=self.origin, cost=cost)

    async def warm(self) -> None:
        """Its plugin prepares it."""

    async def close(self) -> None:
        """Its plugin releases it."""
