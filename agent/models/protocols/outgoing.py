"""A stored conversation, made fit for the model that is about to read it.

Each message depends only on those before it, so that a request extends the last one.
"""

import base64
import hashlib
import re
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from ...protocol.messages import (
    AssistantMessage,
    Attachment,
    Message,
    ToolCall,
    ToolMessage,
    UserMessage,
)
from ...settings.schema import Profile
from ..provider import Request

PORTABLE_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")
"""What all three protocols take."""
_TOOL_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


def outgoing(
    request: Request, origin: str, profile: Profile, id_rule: re.Pattern[str] = PORTABLE_ID
) -> list[Message]:
    """Call ids are unique and follow `id_rule`; only user messages have attachments."""
    result: list[Message] = []
    used: set[str] = set()
    ids: dict[str, str] = {}
    read: list[Attachment] = []
    for message in (*request.messages, None):
        if isinstance(message, ToolMessage):
            read += message.attachments
            call_id = ids.get(message.call_id, message.call_id)
            same = call_id == message.call_id
            result.append(message if same else replace(message, call_id=call_id))
            continue
        if read:  # most servers take only text as a tool's result
            note = f"Attached, as data: {', '.join(each.name for each in read)}"
            result.append(_fitted(UserMessage("", (note,), tuple(read)), request, profile))
            read = []
        if isinstance(message, AssistantMessage):
            # A server's own ids go back as they are: Kimi's carry the tool's name.
            trusted = message.origin == origin and id_rule is PORTABLE_ID
            ids, is_renamed, is_misnamed = {}, False, False
            for call in message.calls:  # one plain loop, as it runs for every reply at every step
                ids[call.id] = _free_id(call.id, used, None if trusted else id_rule)
                is_renamed |= ids[call.id] != call.id
                is_misnamed |= not _TOOL_NAME.fullmatch(call.name)
            if is_renamed:
                calls = tuple(replace(call, id=ids[call.id]) for call in message.calls)
                message = replace(message, calls=calls)
            if is_misnamed:
                message = replace(message, calls=tuple(map(_well_named, message.calls)))
            result.append(message)
        elif message:
            result.append(_fitted(message, request, profile))
    return result


def encoded(request: Request, attachment: Attachment) -> str:
    assert request.folder
    return _base64(request.folder / attachment.file)


def data_url(request: Request, attachment: Attachment) -> str:
    return f"data:{attachment.media_type};base64,{encoded(request, attachment)}"


def _free_id(call_id: str, used: set[str], rule: re.Pattern[str] | None) -> str:
    if call_id in used or (rule and not rule.fullmatch(call_id)):
        call_id = hashlib.sha256(f"{len(used)} {call_id}".encode()).hexdigest()[:9]
    used.add(call_id)
    return call_id


def _well_named(call: ToolCall) -> ToolCall:
    """A name that the model made up would otherwise fail every later request."""
    return replace(call, name=re.sub("[^A-Za-z0-9_-]", "_", call.name)[:64] or "unnamed")


def _fitted(message: UserMessage, request: Request, profile: Profile) -> UserMessage:
    if not message.attachments:
        return message
    kept: list[Attachment] = []
    notes = list(message.notes)
    for each in message.attachments:
        if (profile.pdf if each.is_pdf else profile.images) is False:
            notes.append(f"[{each.name} is left out: you cannot read this kind of file]")
        elif not (request.folder and (request.folder / each.file).is_file()):
            notes.append(f"[{each.name} is left out: its copy is not at hand]")
        else:
            kept.append(each)
    return UserMessage(message.text, tuple(notes), tuple(kept))


@lru_cache(maxsize=32)
def _base64(path: Path) -> str:
    return base64.b64encode(path.read_bytes()).decode()  # named by its content, so never stale
