"""What Transom keeps about one workspace. It is in the home, out of a clone's reach.

It is filed under the workspace's path, with the folder's identity. So it follows a folder that
was moved, and is set aside when another folder takes the path.
"""

import hashlib
import json
import os
import re
import time
from collections.abc import Callable, Generator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

from ..protocol.errors import SettingsError
from ..protocol.messages import Json
from ..system.identity import born_at, identity_of, is_held
from ..system.project import (
    in_main_checkout,
    linked_worktrees,
    main_checkout,
    project_folders,
    project_root,
)
from .home import WORKTREES, changing, read_state, write_state

_VERSION = 1
_PLACE, _MOVES = "place.json", "workspaces/moves.json"


class WorkspaceState:
    """The trust and rules that the user saved for one workspace.

    A linked worktree shares them with its main checkout. It has an answer of its own on trust only
    if its branch brings set-up that the main checkout lacks.
    """

    def __init__(self, home: Path, workspace: Path) -> None:
        self.folder = _folder_for(home, workspace)
        self.path = self.folder / "state.json"
        self._home, self._workspace = home, workspace
        if self.folder.parent.is_dir() and not is_held(workspace) and any(self._mismatch()):
            self._follow()

    @cached_property
    def project(self) -> "WorkspaceState":
        """The main checkout's for a linked worktree; else this one."""
        original = in_main_checkout(self._workspace)
        return self if original == self._workspace else WorkspaceState(self._home, original)

    @property
    def trusted(self) -> bool | None:
        """None until the user has been asked."""
        if (own := self._read().get("trusted")) is not None or self.project is self:
            return own
        shared = self.project.trusted
        return None if shared and self.has_own_setup() else shared

    @property
    def rules(self) -> dict[str, list[str]]:
        own: dict[str, list[str]] = self._read().get("rules", {})
        shared = {} if self.project is self else self.project.rules
        return {
            kind: [*dict.fromkeys([*shared.get(kind, ()), *own.get(kind, ())])]
            for kind in shared | own
        }

    @property
    def hooks(self) -> dict[str, bool]:
        """By digest, the user's answer on each hook from Claude Code's files. Empty untrusted."""
        return self.project._read().get("hooks", {}) if self.trusted else {}

    def answer_for_hooks(self, answers: dict[str, bool]) -> None:
        with changing(self.project.path):
            self.project._write({"hooks": self.project._read().get("hooks", {}) | answers})

    def has_own_setup(self) -> bool:
        """Whether this is a linked worktree whose branch brings set-up of its own."""
        if self.project is self:
            return False
        from .worktree_setup import has_own_setup

        return has_own_setup(self._workspace, self.project._workspace)

    def update(self, **changes: object) -> None:
        if self.project is not self:
            shared = {"rules"} if self.has_own_setup() else {"rules", "trusted"}
            self.project.update(**{key: changes[key] for key in shared & changes.keys()})
            changes |= {key: {} if key == "rules" else None for key in shared & changes.keys()}
        elif changes.get("trusted") is False:
            self._distrust_worktrees()
        self._write(changes)

    def _distrust_worktrees(self) -> None:
        """Also those that were asked about by themselves."""
        root = project_root(self._workspace)
        for linked in linked_worktrees(root):
            state = WorkspaceState(self._home, linked / self._workspace.relative_to(root))
            if state._read().get("trusted"):
                state._write({"trusted": None})

    def _write(self, changes: dict[str, object]) -> None:
        with changing(self.path):
            state = {**self._read(), "path": str(self._workspace), **changes}
            write_state(self.path, _VERSION, state)
        if not (self.folder / _PLACE).exists():
            self.remember_place()

    def remember_place(self) -> None:
        """Note which folder this state belongs to. Without the note it only does not follow."""
        if not (identity := identity_of(self._workspace)):
            return
        with suppress(OSError, SettingsError):
            self._home.mkdir(0o700, parents=True, exist_ok=True)
            self.folder.parent.mkdir(0o700, exist_ok=True)
            home_identity = identity_of(self.folder.parent)
            place = {"path": str(self._workspace), "identity": identity, "home": home_identity}
            if _place_in(self.folder) != place | {"version": _VERSION}:
                write_state(self.folder / _PLACE, _VERSION, place)

    def _read(self) -> Json:
        return read_state(self.path, _VERSION)

    def _mismatch(self) -> tuple[bool, Path | None]:
        """Whether the state under this path is another folder's, and where this folder's is."""
        if not (identity := identity_of(self._workspace)):
            return False, None
        place, home_identity = _place_in(self.folder), identity_of(self.folder.parent)
        if place.get("identity") == identity:
            return False, None
        for other in self.folder.parent.iterdir():
            theirs = _place_in(other)
            # Both paths lead to one folder after a bind mount, and then nothing has moved.
            if theirs.get("identity") == identity and identity_of(Path(theirs["path"])) != identity:
                return self.folder.exists(), other
        # In a home that was copied, as to a new machine, every folder looks new.
        replaced = bool(place) and place.get("home") == home_identity
        return replaced and not _copied_up(self._workspace, place["identity"], identity), None

    def _follow(self) -> None:
        try:
            with changing(self._home / _MOVES):
                replaced, own = self._mismatch()
                if replaced:
                    saved = self._read().get("rules", {})
                    rules = {kind: saved.get(kind, []) for kind in ("ask", "deny")}
                    name = f"{self._workspace} (replaced {time.strftime('%Y-%m-%d %H.%M.%S')}"
                    aside = Path(f"{name} {os.urandom(2).hex()})")
                    _move_state(self._home, self.folder, self._workspace, aside)
                    if not own and any(rules.values()):  # A fresh clone must not be less strict.
                        self._write({"rules": rules})
                if not own:
                    return
                old = Path(_place_in(own)["path"])
                _move_state(self._home, own, old, self._workspace)
            for other in list(self.folder.parent.iterdir()):
                if (inner := Path(_place_in(other).get("path", ""))).is_relative_to(old):
                    WorkspaceState(self._home, self._workspace / inner.relative_to(old))
        except OSError as error:
            raise SettingsError(
                f"{self._workspace} was moved or replaced, and {self.folder.parent} cannot be "
                f"brought up to date: {error.strerror}."
            ) from error


@contextmanager
def keeping_trust(home: Path, changed: Path) -> Generator[None]:
    """Around the user's own change to set-up, which a trusted worktree need not ask about."""
    linked = (each for each in project_folders(changed.parent) if in_main_checkout(each) != each)
    trusted = [state for each in linked if (state := WorkspaceState(home, each)).trusted]
    yield
    for state in trusted:
        if state.trusted is None:
            state.update(trusted=True)


def forget_place(home: Path, workspace: Path) -> None:
    """The folder was made anew on purpose, and is to keep the state of the one before."""
    (_folder_for(home, workspace) / _PLACE).unlink(missing_ok=True)


def worktrees_folder(home: Path, main: Path) -> Path:
    """Where Transom makes the worktrees of this main checkout."""
    return home / WORKTREES / _folder_for(home, main).name


def project_key(home: Path, workspace: Path) -> Path:
    """The same for all folders of a project, also in a worktree of Transom's that is gone."""
    main, shelf = main_checkout(workspace), home / WORKTREES
    if main.is_relative_to(shelf):
        return shelf.joinpath(*main.relative_to(shelf).parts[:1])
    return worktrees_folder(home, main)


def moves(home: Path) -> list[tuple[float, str, str]]:
    """When each workspace's state was filed under another path, from where and to where."""
    return read_state(home / _MOVES, _VERSION).get("moves", [])


def relocator(home: Path) -> Callable[[str, float], str]:
    """Gives the present path of the workspace that had a path at some time."""
    known = moves(home)

    def relocated(path: str, then: float) -> str:
        for when, old, new in known:
            if when >= then and path == old:
                path = new
        return path

    return relocated


def _folder_for(home: Path, workspace: Path) -> Path:
    name = re.sub(r"[^A-Za-z0-9._-]", "_", workspace.name)[:40]
    digest = hashlib.sha256(os.fsencode(workspace)).hexdigest()[:16]
    return home / "workspaces" / f"{name}-{digest}"


def _place_in(folder: Path) -> Json:
    with suppress(OSError, ValueError, LookupError, TypeError):
        place = json.loads((folder / _PLACE).read_bytes())
        if place["version"] == _VERSION and place["path"] and place["identity"]:
            return place
    return {}


def _copied_up(folder: Path, old: list[int], new: list[int]) -> bool:
    """An overlay file system dates a folder anew at its first change, but not what it holds."""
    if old[:1] != new[:1]:
        return False
    with suppress(OSError), os.scandir(folder) as entries:
        return any((born_at(entry.path) or new[1]) < new[1] for entry in entries)
    return False


def _move_state(home: Path, folder: Path, old: Path, new: Path) -> None:
    """In this order, so that what a crash leaves half done is done at the next start."""
    earlier = moves(home)
    # Rounded down, as a session's date is rounded: one made just afterwards must be later.
    move = (time.time() - 0.001, str(old), str(new))
    write_state(home / _MOVES, _VERSION, {"moves": [*earlier, move]}, durable=True)
    folder = folder.rename(_folder_for(home, new))
    if place := _place_in(folder):
        write_state(folder / _PLACE, _VERSION, place | {"path": str(new)})
