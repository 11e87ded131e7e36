"""Keeps the Memory pane current: what was recalled, and what is saved."""

import asyncio
import os
from collections.abc import Iterator
from contextlib import aclosing
from pathlib import Path

from ...formats.reader import read_text
from ...plugins.api import Plugin
from ...protocol.errors import SettingsError
from ...protocol.events import Event, Rewound
from ...protocol.panes import MEMORY, MemoryRow
from ...state.context import SessionContext
from ...system.watch import changes
from .places import Place, in_use, notes_places, notes_source, wiki_places
from .recall import still_kept

_MOST_RECALLED, _MOST_SAVED = 20, 200
_TAIL_CHARS = 60_000


class PanePublisher:
    """Sends the pane's rows to the sessions that a user sees, whenever they change."""

    def __init__(self, plugin: Plugin) -> None:
        self._plugin = plugin
        self._saved: list[MemoryRow] = []
        self._stale = False
        self._watching: asyncio.Task[None] | None = None
        self._reading: asyncio.Task[None] | None = None

    def show(self, ctx: SessionContext) -> None:
        if self._is_viewer(ctx):
            recalled = still_kept(ctx.history)[-_MOST_RECALLED:]
            ctx.emit(MEMORY.event({"recalled": recalled, "saved": self._saved}))

    def refresh(self) -> None:
        """Read the files again, in the background."""
        self._stale = True
        if any(self._viewers()) and (self._reading is None or self._reading.done()):
            self._reading = self._plugin.spawn(self._read())

    def on_session(self, ctx: SessionContext) -> None:
        if self._is_viewer(ctx):
            self.show(ctx)
            self.refresh()
            self._watching = self._watching or self._plugin.spawn(self._follow(ctx))

    def on_event(self, ctx: SessionContext, event: Event) -> None:
        if isinstance(event, Rewound):
            self.show(ctx)

    def _is_viewer(self, ctx: SessionContext) -> bool:
        return ctx.faces_user and ctx in self._plugin.open_sessions

    def _viewers(self) -> Iterator[SessionContext]:
        return (ctx for ctx in self._plugin.open_sessions if ctx.faces_user)

    async def _follow(self, ctx: SessionContext) -> None:
        async with aclosing(changes(lambda: _paths(ctx))) as saves:
            async for _ in saves:
                self.refresh()

    async def _read(self) -> None:
        while self._stale and (viewer := next(self._viewers(), None)):
            self._stale = False
            saved: list[MemoryRow] = []
            if any(os.path.exists(path) for path in _paths(viewer)):
                saved = await asyncio.to_thread(_saved_rows, viewer)
            if saved != self._saved:
                self._saved = saved
                for ctx in self._viewers():
                    self.show(ctx)


def _paths(ctx: SessionContext) -> list[Path]:
    return [place.path for place in (*notes_places(ctx, all_roles=True), *wiki_places(ctx))]


def _saved_rows(ctx: SessionContext) -> list[MemoryRow]:
    places = in_use(ctx, notes_places(ctx, all_roles=True))
    rows = [*(row for place in places for row in _note_rows(place)), *_page_rows(ctx)]
    for row in rows:
        row["text"] = ctx.services.keys.redact(row["text"])
    return rows


def _note_rows(place: Place) -> Iterator[MemoryRow]:
    """The newest first. A row without an id is a remark."""
    from .disk import MAX_BYTES
    from .entries import entries
    from .notes import note_id

    source, path = notes_source(place.label), str(place.path)
    try:
        text = read_text(place.path, MAX_BYTES)
    except SettingsError as error:
        yield MemoryRow(id="", text=str(error), source=source, why="", path="")
        return
    # Only the end of a large file is parsed, less its first entry, which may be cut.
    is_cut = len(text) > _TAIL_CHARS
    found = entries(text[-_TAIL_CHARS:])[1:] if is_cut else entries(text)
    for entry in reversed(found[-_MOST_SAVED:]):
        why = entry.stamp or "by hand"
        if entry.key:
            why += f", key {entry.key}"
        yield MemoryRow(
            id=note_id(place, entry), text=entry.text, source=source, why=why, path=path
        )
    if is_cut or len(found) > _MOST_SAVED:
        older = "Older notes are in the file; /recall WORDS searches them."
        yield MemoryRow(id="", text=older, source=source, why="", path=path)


def _page_rows(ctx: SessionContext) -> Iterator[MemoryRow]:
    from .wiki import pages

    for file in pages.readable(ctx)[:_MOST_SAVED]:
        page = pages.read(file.path)
        yield MemoryRow(
            id=file.id,
            text=f"{page.name}: {page.problem or page.gist}",
            source=f"{file.place.label} wiki",
            why=page.facts,
            path=str(file.path),
        )
