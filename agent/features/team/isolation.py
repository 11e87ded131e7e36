"""An isolated sub-agent's copy of the workspace, from its making until its work has landed."""

import asyncio
import os
import re
import shutil
from collections.abc import AsyncGenerator
from contextlib import ExitStack, asynccontextmanager, suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

from ...checkpoints.tree import CACHES
from ...gate.gate import RefusedByUser
from ...gate.rules import path_rule
from ...protocol.errors import ToolError
from ...protocol.messages import ChangedFile
from ...protocol.text import one_line
from ...settings.load import with_rules
from ...settings.schema import Settings
from ...state.context import SessionContext
from ...state.services import Services
from ...system.stamps import Stamp, stamp_of
from ...system.uncancellable import finish
from ...tools.restoring import announce_changes
from ...tools.tool import Result
from ...worktrees.checkout import read_version
from ...worktrees.landing import bring_home, merging
from ...worktrees.setup import set_up
from ...worktrees.worktree import Worktree, Worktrees

_MOST_IGNORED = 200


class Isolation:
    """A worktree that begins as the parent's files are. It is kept if its work does not land."""

    def __init__(self, parent: SessionContext, label: str, call_id: str) -> None:
        self.refused = ""
        """Why the landing was refused, if it was."""
        self._remarks: list[str] = []
        self._changed: tuple[ChangedFile, ...] = ()
        self._parent, self._label, self._call_id = parent, label, call_id
        self._worktrees = Worktrees(parent.settings)
        self._copy: Worktree | None = None
        self._included: dict[str, Stamp] = {}
        """The parent's ignored files that were copied, as they were then."""
        self._ignored: dict[str, Stamp | None] | None = None
        """The copy's, once it is set up."""
        self._is_settled = False

    @property
    def copy(self) -> Worktree:
        assert self._copy
        return self._copy

    @asynccontextmanager
    async def opened(self) -> AsyncGenerator[Services]:
        """Gives the services for the sub-agent's session."""
        with ExitStack() as held:

            def make() -> None:
                here = self._worktrees.here
                self._included = {path: stamp_of(here.root / path) for path in here.included()}
                self._copy = self._worktrees.copy("task")
                held.enter_context(self._copy.hold())

            try:
                await finish(asyncio.to_thread(make))
                store = self.copy.root.with_name(f".{self.copy.name}")
                held.callback(shutil.rmtree, store, ignore_errors=True)
                async with self._parent.services.in_folder(self._settings, store) as services:
                    yield services
            finally:
                if self._copy:
                    await finish(self._remove_or_keep())

    async def set_up(self, ctx: SessionContext) -> None:
        if submodules := await asyncio.to_thread(self.copy.submodules):
            names = one_line(", ".join(submodules))
            self._remarks.append(f"In its copy these submodules were empty: {names}.")
            ctx.history.note(f"In this copy these submodules are empty, and do not land: {names}.")
        await set_up(ctx, self.copy)
        self._ignored = await asyncio.to_thread(_ignored_in, self.copy)

    async def note_writes(self, ctx: SessionContext) -> None:
        """Git would overlook an ignored file that the sub-agent wrote."""
        paths = (ctx.workspace / each for each in await ctx.journal.changed_paths())
        inside = (each for each in paths if each.is_relative_to(self.copy.root) and each.is_file())
        written = [str(each.relative_to(self.copy.root)) for each in inside]
        await asyncio.to_thread(self._record_writes, written)

    def _record_writes(self, written: list[str]) -> None:
        parents, record = self._worktrees.here.root, self.copy.record
        if (before := self._ignored) is not None:  # without a sandbox, no journal has them
            new = {p: at for p, at in _ignored_in(self.copy).items() if before.get(p, ()) != at}
            written = sorted({*written, *(path for path in new if new[path])})
            if large := one_line(", ".join(path for path in new if new[path] is None)):
                self._remarks.append(f"Large ignored folders do not land whole: {large}.")
        with record.changing() as facts:
            facts["written"] = written
            for path in written:
                if self._included.get(path) == stamp_of(parents / path):
                    facts["began"][path] = record.keep(read_version(parents, path))

    async def land(self) -> None:
        parent, target = self._parent, self._worktrees.here
        try:
            async with parent.services.write_lock(target.root):  # each merges onto the one before
                title = f"The work of {self._label}"
                done = await bring_home(parent, self.copy, target, title, call_id=self._call_id)
        except ToolError as error:
            self._remarks.append(f"Its changes did not land. {error}")
            return
        self._remarks += done.report() or ["It changed no file."]
        self._changed, refusal = done.outcome.changed, done.outcome.refusal
        self.refused = refusal.why if refusal else ""
        if isinstance(refusal, RefusedByUser):
            declined = not refusal.advice  # who says what to change still wants the rest
        else:
            declined = {*done.outcome.left} <= {"the user left it out"}
        self._is_settled = declined and not (done.conflicts or done.inner)
        await announce_changes(parent)

    def there(self, text: str) -> str:
        """The text with the parent's paths leading into the copy."""
        return _moved(text, self._worktrees.here.root, self.copy.root)

    def completed(self, result: Result) -> Result:
        """With the parent's paths again, and with what became of the work."""
        text = result.text
        if self._copy:
            text = _moved(text, self._copy.root, self._worktrees.here.root)
        text += "".join(f"\n[{each}]" for each in self._remarks)
        return replace(result, text=text, changed=self._changed)

    def _settings(self, settings: Settings) -> Settings:
        """Edits in the copy need no approval, since they are judged as they land."""
        workspace = self._worktrees.make_workspace_in(self.copy)
        moved = settings.model_copy(update={"workspace": workspace})
        rule = path_rule("write", str(self.copy.root), whole_folder=True)
        return with_rules(moved, "allow", (rule,) if rule else ())

    async def _remove_or_keep(self) -> None:
        copy = self.copy
        with suppress(ToolError):
            if not self._is_settled:
                async with merging(copy, self._worktrees.here) as (merge, _):
                    changed = await asyncio.to_thread(list, merge.changes())
                    self._is_settled = not (changed or merge.inner)
            if self._is_settled:
                await asyncio.to_thread(self._worktrees.remove, copy)
                return
        self._remarks.append(f"What did not land is kept in {copy.root}.")
        self._parent.root.notify(
            f"Work of {self._label} that did not land is kept in the worktree {copy.name}. "
            f"/land {copy.name} reviews it, and /worktrees remove {copy.name} drops it.",
            "warning",
        )


def _ignored_in(copy: Worktree) -> dict[str, Stamp | None]:
    """Each ignored file but caches. A large folder, such as `node_modules`, is one None."""
    found: dict[str, Stamp | None] = {}
    for name in copy.ignored():
        inside = (copy.root / name).rglob("*") if name.endswith("/") else [copy.root / name]
        paths = (each.relative_to(copy.root) for each in inside)
        few = [*islice((p for p in paths if CACHES.isdisjoint(p.parts)), _MOST_IGNORED + 1)]
        if len(few) > _MOST_IGNORED:
            found[name] = None
        else:
            found |= {str(p): stamp_of(copy.root / p) for p in few if (copy.root / p).is_file()}
    return found


def _moved(text: str, old: Path, new: Path) -> str:
    return re.sub(rf"{re.escape(os.fspath(old))}(?![\w-]|\.\w)", lambda _: str(new), text)
