"""Sub-agents' logs. Each is a session folder in `agents/` of the session that they work for."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ...context.replay import replay
from ...protocol.errors import SessionError
from ...protocol.events import Event
from ...state.context import SessionContext
from ...store.entries import Entry, parse_entries, parse_header
from ...store.log import LOG_NAME, SessionLog


@dataclass(frozen=True)
class StoredRun:
    """A sub-agent's run, as read from its log."""

    label: str
    prompt: str
    state: str
    entries: list[Entry]

    def events(self) -> Iterator[Event]:
        return replay(self.entries)


def folders(ctx: SessionContext) -> dict[int, Path]:
    """By the sub-agent's number, in order."""
    home = _home(ctx)
    try:
        numbered = [(name.partition("-")[0], name) for name in os.listdir(home)]
    except OSError:
        return {}
    return dict(sorted((int(n), home / name) for n, name in numbered if n.isdecimal()))


def new_log(ctx: SessionContext, number: int, call_id: str) -> SessionLog:
    header = SessionLog.create(ctx.settings.home, ctx.workspace).header
    name = f"{number}-{header['id']}"
    return SessionLog(_home(ctx) / name, {**header, "id": name, "parent": ctx.id, "call": call_id})


def load(folder: Path) -> StoredRun:
    """It takes no lock, so the sub-agent may still be writing."""
    path = folder / LOG_NAME
    try:
        header, *lines = path.read_bytes().split(b"\n")
    except OSError as error:
        raise SessionError(f"Cannot read {path}: {error.strerror}.") from error
    parse_header(header, path)
    entries = list(parse_entries(lines[:-1], path))
    first = {entry.kind: entry.data for entry in reversed(entries)}
    status = first.get("turn_end", {}).get("status", "interrupted")
    return StoredRun(
        first.get("name", {}).get("name", folder.name),
        first.get("prompt", {}).get("text", ""),
        "stopped" if status == "interrupted" else status,
        entries,
    )


def _home(ctx: SessionContext) -> Path:
    return ctx.root.history.log.folder / "agents"
