"""The three memory tools, and the newest notes for the system prompt."""

import os
from collections.abc import Callable, Sequence
from typing import Annotated

from pydantic import Field, StringConstraints

from ...gate.actions import Action, WritePath
from ...plugins.extensions import MemoryBackend
from ...state.context import SessionContext
from ...tools.tool import Arguments, Call, Result, TypedTool
from .places import WORKSPACE, Place, notes_place, notes_places, role_label

_PROMPT_CHARS = 2_500
_MOST_HITS = 20
ONLY_THE_NEWEST = "(Only the newest notes; use memory_search for the rest.)\n"

Backends = Callable[[], Sequence[MemoryBackend]]
"""Gives those that plugins have added by now."""


class AppendArguments(Arguments):
    """The arguments of `memory_append`."""

    text: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=4_000)]


class SearchArguments(Arguments):
    """The arguments of `memory_search`."""

    query: str = Field(min_length=1)


class MemoryRead(TypedTool[Arguments]):
    """Gives the model all of the notes."""

    name = "memory_read"
    description = "Read the notes of earlier sessions."
    arguments = Arguments
    read_only = True

    async def run(self, args: Arguments, call: Call) -> Result:
        found = await _texts(call.ctx)
        text = "\n\n".join(f"[{label} memory]\n{text}" for label, text in found.items())
        return Result(text or "Memory is empty.")


class MemoryAppend(TypedTool[AppendArguments]):
    """Saves a note to the workspace's notes or, in a sub-agent, to its role's."""

    name = "memory_append"
    description = (
        "Save a short, lasting preference, convention or pitfall for later sessions. "
        "Not secrets, progress, or what the code says."
    )
    arguments = AppendArguments
    routine = True

    def __init__(self, backends: Backends, changed: Callable[[], None]) -> None:
        self._backends, self._changed = backends, changed

    def action(self, args: AppendArguments, ctx: SessionContext) -> Action:
        return WritePath(_own_place(ctx).path)

    async def run(self, args: AppendArguments, call: Call) -> Result:
        from . import notes

        ctx, place = call.ctx, _own_place(call.ctx)
        entry, _ = await notes.save(ctx, place, args.text, by_user=False)
        self._changed()
        if ctx.asker:  # its calls are not in the conversation, where the user would see this
            ctx.root.notify(f"{ctx.asker} saved to the {place.label} notes: {entry.text}")
        await notes.in_backends(ctx, self._backends(), lambda to: to.save(entry.text))
        detail = "+" + entry.raw.replace("\n", "\n+")
        return Result(f"Saved to {ctx.shown(place.path)}.", detail=detail)


class MemorySearch(TypedTool[SearchArguments]):
    """Searches the notes and the plugins' back ends."""

    name = "memory_search"
    description = "Search those notes."
    arguments = SearchArguments
    read_only = True

    def __init__(self, backends: Backends) -> None:
        self._backends = backends

    async def run(self, args: SearchArguments, call: Call) -> Result:
        from .notes import search_backends
        from .sources import note_hits

        hits = await note_hits(call.ctx, args.query, explicit=True)
        more = await search_backends(call.ctx, self._backends(), args.query)
        lines = [hit.text for hit in hits[:_MOST_HITS]]
        lines += [f"- [{backend.name}] {text}" for backend, text in more[:_MOST_HITS]]
        return Result("\n".join(lines) or "Nothing in memory matches.")


async def prompt_section(ctx: SessionContext) -> str:
    parts = [
        f'<memory scope="{label}">\n{text.replace("</memory", "< /memory")}\n</memory>'
        for label, text in (await _texts(ctx, _newest)).items()
    ]
    heading = "# Notes from earlier sessions; they may be out of date"
    return "\n".join([heading, *parts]) if parts else ""


def _newest(text: str) -> str:
    if len(text) <= _PROMPT_CHARS:
        return text
    newest = text[-_PROMPT_CHARS:].partition("\n")[2]
    return ONLY_THE_NEWEST + newest


async def _texts(ctx: SessionContext, part: Callable[[str], str] = str) -> dict[str, str]:
    if not (places := [place for place in notes_places(ctx) if os.path.exists(place.path)]):
        return {}
    from .notes import texts

    found = await texts(ctx, places)
    return {at.label: ctx.services.keys.redact(part(text.strip())) for at, text in found.items()}


def _own_place(ctx: SessionContext) -> Place:
    return notes_place(ctx, role_label(ctx.role) if ctx.role else WORKSPACE)
