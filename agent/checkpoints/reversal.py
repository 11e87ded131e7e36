"""Takes steps back from what a file holds now, merging around what others changed."""

import json

from ..files.diff import merge
from ..files.notebook import merge_cells
from ..files.text import decode, digest
from . import bulk
from .database import Database
from .tree import (
    ABSENT,
    State,
    Step,
)


class Conflict(Exception):
    """A path cannot be restored. The message says why."""


class Contents:
    """Contents by digest: those of the store, and those read or merged for one path."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self.fresh: dict[str, bytes] = {}

    def of(self, state: State) -> bytes:
        if state.kind not in ("file", "link", "bulk"):
            return b""
        data = self.fresh.get(state.content)
        if data is None and (data := self._db.get(state.content)) is None:
            raise Conflict("its stored copy is damaged or gone")
        return data

    def manifests(self, step: Step) -> tuple[bulk.Manifest, bulk.Manifest]:
        return json.loads(self.of(step.before)), json.loads(self.of(step.after))


def overall_step(chain: list[Step]) -> Step:
    """One step from a chain's first state to its last."""
    return chain[-1]._replace(before=chain[0].before, detach=any(s.detach for s in chain))


def reverse_steps(chain: list[Step], now: State, contents: Contents) -> State:
    """The state that is left when the steps are taken back from `now`, keeping others' edits."""
    for step in reversed(chain):
        now = _take_back(step, now, contents)
    return now


def _take_back(step: Step, now: State, contents: Contents) -> State:
    before, after = step.before, step.after
    if before.kind == after.kind == now.kind:
        mode = before.mode if now.mode == after.mode else now.mode
        if now.content == after.content:
            return before._replace(mode=mode)
        if before.content in (now.content, after.content):
            return now._replace(mode=mode)
        if now.kind == "file":
            data = merge_bytes(contents.of(after), contents.of(now), contents.of(before))
            merged = State("file", mode, digest(data))
            contents.fresh[merged.content] = data
            return merged
    elif (now.kind, now.content) == (after.kind, after.content):
        return before
    elif (now.kind, now.content) == (before.kind, before.content):
        return now
    if now == ABSENT:
        raise Conflict("it was deleted since")
    raise Conflict("it was created again since" if after == ABSENT else "it was changed since")


def merge_bytes(base: bytes, ours: bytes, theirs: bytes) -> bytes:
    versions = (base, ours, theirs)
    texts = [text for data in versions if (text := decode(data))]
    if len(texts) < len(versions):
        raise Conflict("this binary file was changed since")
    if (merged := merge_cells(*(text.text for text in texts))) is not None:
        return texts[1].encode(merged)
    if not any(b"\0" in data for data in versions):
        # Latin-1 merges the bytes themselves, so a wrong guess at the encoding changes none.
        merged = merge(*(data.decode("latin-1") for data in versions))
        if merged is not None:
            return merged.encode("latin-1")
    elif (merged := merge(*(text.text for text in texts))) is not None:
        return texts[1].encode(merged)
    raise Conflict("the same lines were changed since")
