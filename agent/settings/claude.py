"""Claude Code's settings files as a layer of ours, and which of their hooks are trusted."""

import hashlib
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from ..interop.places import MANAGED, PROJECT, PROJECT_DIR, SETTINGS_FILES, claude_home
from ..protocol.messages import Json
from .inherited import inherited
from .workspace_state import WorkspaceState

if TYPE_CHECKING:
    from ..interop.settings import ClaudeSettings


@dataclass(frozen=True)
class WaitingHook:
    """A project's hook that does not run, because the user has not agreed to it as it now is."""

    folder: Path
    digest: str
    file: Path
    label: str
    """Its event and whole command."""
    is_refused: bool


@dataclass
class ClaudeFiles:
    """The files that one load of the settings looked for, and what it found."""

    paths: list[Path] = field(default_factory=list[Path])
    read: dict[Path, "ClaudeSettings"] = field(default_factory=dict[Path, "ClaudeSettings"])
    waiting: list[WaitingHook] = field(default_factory=list[WaitingHook])


class ClaudeLayers:
    """Gives the layers of the user's `.claude` and then of each project folder's."""

    def __init__(self, workspace: Path, earlier: ClaudeFiles | None, *, rereads: bool) -> None:
        self.files = ClaudeFiles()
        self._workspace, self._rereads = workspace, rereads
        self._earlier = earlier.read if earlier else {}
        self._stops_hooks = False

    def of_user(self) -> list[Json]:
        self._name_managed()
        found = self._read(claude_home(), str(claude_home()))
        self._stops_hooks = any(each.stops_hooks for each in found)
        return [{"rules": f.rules, "hooks": {} if self._stops_hooks else f.hooks} for f in found]

    def of_project(
        self, folder: Path, source: Path, home: Path | None, *, trusted: bool
    ) -> list[Json]:
        """From the files in `source`, which for a worktree may be the main checkout.

        Rules only restrict, so they always hold; without `home`, nothing else is taken. `trusted`:
        as a whole, for this run. A project cannot switch off the user's hooks.
        """
        found = self._read(source / PROJECT, ".")
        layers: list[Json] = [{"rules": each.rules} for each in found]
        if home and not (self._stops_hooks or any(each.stops_hooks for each in found)):
            for each in (each for each in found if each.hooks):
                answers = None if trusted else WorkspaceState(home, source).hooks
                # A worktree's hooks use its own scripts, if it has them and they are trusted.
                is_here = os.path.lexists(folder / each.path.relative_to(source))
                is_here = is_here and (trusted or WorkspaceState(home, folder).trusted)
                env = {PROJECT_DIR: str(folder if is_here else source)}
                layers.append({"hooks": self._agreed(each, folder, env, answers)})
        return [inherited(layer, folder, self._workspace) for layer in layers]

    def _name_managed(self) -> None:
        names = ("managed-settings.json", "managed-settings.d")
        for path in filter(os.path.exists, (Path(at, name) for at in MANAGED for name in names)):
            from ..interop.document import Remark
            from ..interop.settings import ClaudeSettings

            text = "Managed settings are not read, so their rules and hooks do not hold."
            self.files.read[path] = ClaudeSettings(path, remarks=[Remark(text, str(path))])

    def _agreed(
        self, file: "ClaudeSettings", folder: Path, env: Json, answers: Mapping[str, bool] | None
    ) -> Json:
        agreed: dict[str, list[Json]] = {}
        for event, hook in ((e, hook) for e, hooks in file.hooks.items() for hook in hooks):
            terms = hook["claude"]
            essence = [hook["run"], terms["event"], terms["matcher"], terms["only_if"]]
            digest = hashlib.sha256(json.dumps(essence).encode()).hexdigest()
            if answers is None or answers.get(digest):
                agreed.setdefault(event, []).append(hook | {"claude": terms | {"env": env}})
            elif all((folder, digest) != (w.folder, w.digest) for w in self.files.waiting):
                label = f"{terms['event']} {terms['matcher']}".strip() + f": {hook['run']}"
                waiting = WaitingHook(folder, digest, file.path, label, digest in answers)
                self.files.waiting.append(waiting)
        return agreed

    def _read(self, folder: Path, anchor: str) -> list["ClaudeSettings"]:
        paths = [folder / name for name in SETTINGS_FILES]
        self.files.paths += paths
        present = filter(os.path.lexists if self._rereads else self._earlier.get, paths)
        found: list[ClaudeSettings] = []
        for path in present:
            # In a workspace that is home, the project's files are the user's own.
            if os.path.realpath(path) not in map(os.path.realpath, self.files.read):
                found.append(self._one(path, anchor))
                self.files.read[path] = found[-1]
        return found

    def _one(self, path: Path, anchor: str) -> "ClaudeSettings":
        from ..interop.settings import read_settings

        if self._rereads:
            return read_settings(path, anchor, self._earlier.get(path))
        return self._earlier[path]
