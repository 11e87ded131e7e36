"""Searches what the user and the agent said in the earlier sessions that may be recalled."""

import asyncio
import json
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

from ...plugins.extensions import Recalled
from ...protocol.errors import SettingsError
from ...protocol.messages import Json
from ...settings.workspace_state import project_key, relocator
from ...state.context import SessionContext
from ...store import index
from ...store.fts import tokens
from ...store.index import Said
from ...store.log import LOG_NAME, UNATTENDED_NAME
from ...store.sessions import UNASKED_NAME
from ...system.project import project_folders
from . import forgetting
from .disk import cleaned
from .entries import Entry, digest
from .forgetting import in_prompt, in_recall, is_in, text_of
from .places import NOTES, has_user_memory
from .recall import BATCH, SAVED
from .relevance import WEAK, Query, Term, best_passage, term_keys

ID_PREFIX = "session/"
_CANDIDATES, _PASSAGE_CHARS = 12, 300
_MOST, _MOST_EXPLICIT = 2, 8
_CATCH_UP_SECONDS, _EXPLICIT_SECONDS = 1.0, 5.0
_HERE, _ELSEWHERE = 0.7, 0.35
"""Factors on the score, so that notes and pages rank first, then this project's sessions."""

# Only log lines with one of these near their start are parsed.
_WANTED_LINES = (b'"kind":"system"', b'"kind":"state"', b'"kind":"note"', b'"name":"memory_append"')


async def session_hits(ctx: SessionContext, text: str, *, explicit: bool = False) -> list[Recalled]:
    query = Query(text)
    if not query.terms or not (explicit or (query.significant and len(query.terms) > 1)):
        return []
    # A fork holds copies of what another session said.
    present = {message.text for message in ctx.history.messages}
    return await asyncio.to_thread(_search, ctx, text, query, present, explicit)


def _search(
    ctx: SessionContext, text: str, query: Query, present: set[str], explicit: bool
) -> list[Recalled]:
    def choose(postings: dict[str, list[int]], total: int) -> list[int]:
        query.weigh({key: len(each) for key, each in postings.items()}, total)
        return query.likeliest(postings, _CANDIDATES)

    # Only the user searches other projects, and the model gets none of the result.
    allowed = _SessionFilter(ctx, everywhere=explicit and has_user_memory(ctx))
    found = index.said(
        ctx.settings.home,
        {term.key: _expression(term) for term in query.terms if explicit or term.key not in WEAK},
        choose,
        among=allowed.allows_session,
        seconds=_EXPLICIT_SECONDS if explicit else _CATCH_UP_SECONDS,
    )
    hits: list[Recalled] = []
    for said in (each for each in found if each.text not in present):
        hit = _hit(ctx, said, text, query, explicit, here=allowed.is_here(said.workspace))
        if hit and allowed.allows_passage(said, hit.text):
            hits.append(hit)
    ranked = sorted({hit.id: hit for hit in reversed(hits)}.values(), key=lambda hit: -hit.score)
    return ranked[: _MOST_EXPLICIT if explicit else _MOST]


def _hit(
    ctx: SessionContext, said: Said, text: str, query: Query, explicit: bool, *, here: bool
) -> Recalled | None:
    passage = best_passage(text, cleaned(ctx, said.text), _PASSAGE_CHARS)
    keys, length = term_keys(passage)
    match = query.match(keys, length)
    # The same request again, or a question, tells the model nothing.
    news = {*keys} - {term.key for term in query.terms}
    tells = len(news) >= (2 if said.by_user else 1) and passage[-1:] not in "?\uff1f"
    if not (match.shared if explicit else match.strong and tells):
        return None
    source = f"session of {time.strftime('%Y-%m-%d', time.localtime(said.updated))}"
    return Recalled(
        f"{ID_PREFIX}{said.session}@{digest(passage)}",
        f"{'The user' if said.by_user else 'The agent'} said: {passage}",
        source if here else f"{source} in {Path(said.workspace).name}",
        match.score * (_HERE if here else _ELSEWHERE),
        match.why,
    )


def _expression(term: Term) -> str:
    """The session index holds whole words, and single characters."""
    if len(term.units) > 1 or len(term.key) < 3:
        return f'"{tokens(term.key)}"'
    return f'"{term.key}"*'


class _SessionFilter:
    """Decides which sessions and passages one search may use. It blocks."""

    def __init__(self, ctx: SessionContext, *, everywhere: bool) -> None:
        self._ctx, self._everywhere = ctx, everywhere
        self._sessions = ctx.settings.home / "sessions"
        self._project_of = cache(partial(project_key, ctx.settings.home))
        self._log = cache(self._read_log)
        self._forgotten = cache(lambda: forgetting.read_forgotten(ctx.settings.home))

    def is_here(self, workspace: str) -> bool:
        return self._same_project(workspace, str(self._ctx.workspace))

    def allows_session(self, session: str, workspace: str) -> bool:
        if session == self._ctx.id or not (self._everywhere or self.is_here(workspace)):
            return False
        if has_user_memory(self._ctx):
            return True
        # Others may read a headless run's answer, and a chat's is for somebody else altogether.
        chats = (self._sessions / each / UNASKED_NAME for each in (session, self._ctx.id))
        is_public = (self._sessions / session / UNATTENDED_NAME).exists()
        return is_public and not any(each.exists() for each in chats)

    def allows_passage(self, said: Said, text: str) -> bool:
        workspaces, notes = self._log(said.session)
        if not (self._everywhere or all(map(self.is_here, workspaces))):
            return False  # it was resumed in another project
        facts = [
            fact
            for fact in self._forgotten()
            if not fact.workspace or self._same_project(fact.workspace, said.workspace)
        ]
        return not forgetting.repeats(facts, text) and not any(
            forgetting.repeats([forgetting.fact_of(note)], text) and self._is_gone(note, said)
            for note in notes
        )

    def _same_project(self, one: str, other: str) -> bool:
        return bool(one and other) and self._project_of(Path(one)) == self._project_of(Path(other))

    def _is_gone(self, note: str, said: Said) -> bool:
        """Whether no notes file has it any more, however it was removed."""
        folders = (*project_folders(Path(said.workspace)), *project_folders(self._ctx.workspace))
        for folder in (*folders, self._ctx.settings.home):
            with suppress(OSError, SettingsError):
                if is_in(note, text_of(folder / NOTES)):
                    return False
        return True

    def _read_log(self, session: str) -> tuple[list[str], list[str]]:
        """The workspaces that a session was resumed in, and the notes that it had or saved."""
        workspaces: list[str] = []
        notes: list[str] = []
        with suppress(OSError), (self._sessions / session / LOG_NAME).open("rb") as log:
            for line in (each for each in log if any(mark in each[:300] for mark in _WANTED_LINES)):
                with suppress(ValueError, LookupError, TypeError, AttributeError):
                    row = json.loads(line)
                    if row["data"].get("key") == "workspace":
                        relocated = relocator(self._ctx.settings.home)
                        workspaces.append(relocated(str(row["data"]["value"]), row["time"]))
                    notes += _notes_in(row["kind"], row["data"])
        return workspaces, notes


def _notes_in(kind: str, data: Json) -> Iterator[str]:
    held: Iterable[tuple[str, str]] = ()
    if kind == "system":
        held = in_prompt(data["text"])
    elif kind == "state" and data["key"].startswith(BATCH.format("")):
        held = in_recall(data["value"])
    elif kind == "note" and data["text"].startswith(SAVED):
        yield data["text"].removeprefix(SAVED)
    elif kind == "result" and data["status"] == "ok":
        yield Entry(data["detail"][1:].replace("\n+", "\n"), 0).text
    yield from (text for _, text in held)
