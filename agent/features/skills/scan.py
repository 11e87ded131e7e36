"""Finds skills and command files."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

from ...files.fetch import is_clutter
from ...formats.reader import read_text
from ...interop.places import COMMANDS, claude_home
from ...protocol.errors import SettingsError
from ...settings.home import SKILL_FOLDERS
from ...settings.learned import LEDGER, learning_folders, skills_in_use
from ...settings.load import setup_folders, trusted_folders
from ...settings.portable import portable_plugins
from ...settings.schema import Settings
from ...settings.workspace_state import WorkspaceState
from ...system.project import project_folders, project_root
from ...system.stamps import Stamp, is_settled, stamp_of
from . import code
from .code import Code
from .document import FILE, Document, Problem, parse_command, parse_skill, unreadable

T = TypeVar("T")

BUNDLED = Path(__file__).resolve().parents[3] / "skills"
MAX_DEPTH = 5
MAX_FOLDERS = 2_000
"""Under one root, not counting the skills themselves."""
MAX_MODULES = 200
_COMMANDS = (".transom/commands", COMMANDS)
LEARNED = {"workspace": "learned", "user": "learned (user)"}
"""The source of a learned skill, by its scope."""


@dataclass(frozen=True)
class Root:
    """A folder that is searched for skills or commands."""

    path: str
    source: str
    """`workspace`, which needs trust, or `user`, `settings`, `plugin` or `bundled`."""
    trusted: bool = True
    plugin: str = ""
    copy: str = ""
    """For a main checkout's: the same folder in the worktree, whose files replace their like."""

    def is_replaced(self, path: str) -> bool:
        return bool(self.copy) and os.path.exists(self.copy + path[len(self.path) :])


@dataclass(slots=True)
class Found:
    """A skill or a command as it is on disk. It is never changed; a frozen one is slow to make."""

    path: str
    root: Root
    document: Document
    code: Code | None = None
    identity: int | None = None
    """Of a skill's folder, whose reads are also kept here, so that it can be checked alone."""
    read: Sequence[str] = ()
    """The folder, then its `SKILL.md`, then its code."""
    stamps: Sequence[int] = ()
    """The hash of each one's stamp, which is far less to load; 0 if it must be read again."""
    watched: Sequence[str] = ()

    @property
    def folder(self) -> str:
        return self.path.rpartition("/")[0]

    def changed(self) -> bool:
        return tuple([hash(stamp_of(path)) for path in self.read]) != self.stamps

    def document_changed(self) -> bool:
        return hash(stamp_of(self.path)) != self.stamps[1]


def skill_roots(settings: Settings) -> list[Root]:
    own = (settings.home, Path.home() / ".agents", claude_home())
    return _distinct(
        _project_roots(settings, *SKILL_FOLDERS),
        [
            *(Root(str(folder / "skills"), "user") for folder in own),
            *(_of_settings(settings, folder) for folder in settings.skills_paths),
            *(_of_plugin(p.name, path) for p in portable_plugins(settings) for path in p.skills),
            Root(str(BUNDLED), "bundled"),
        ],
    )


def command_roots(settings: Settings) -> list[Root]:
    return _distinct(
        _project_roots(settings, *_COMMANDS),
        [
            *(Root(str(folder / "commands"), "user") for folder in (settings.home, claude_home())),
            *(_of_plugin(p.name, path) for p in portable_plugins(settings) for path in p.commands),
        ],
    )


def _of_settings(settings: Settings, folder: Path) -> Root:
    """A trusted project may name a folder that, in a worktree, an untrusted branch has filled."""
    waits = not settings.trust and folder.is_relative_to(project_root(settings.workspace))
    waits = waits and WorkspaceState(settings.home, settings.workspace).project.trusted
    return Root(str(folder), "settings", trusted=not waits)


def _of_plugin(name: str, path: Path) -> Root:
    return Root(str(path), "plugin", plugin=name)


def has_untrusted_root(settings: Settings) -> bool:
    roots = _project_roots(settings, *SKILL_FOLDERS, *_COMMANDS)
    return any(not root.trusted and os.path.isdir(root.path) for root in roots)


def _project_roots(settings: Settings, *names: str) -> list[Root]:
    """The nearest folder's come first, and so win."""
    trusted, folders = trusted_folders(settings), project_folders(settings.workspace)[::-1]
    roots = [Root(str(at / name), "workspace", at in trusted) for at in folders for name in names]
    for folder in folders:  # a worktree also has those that its main checkout has not committed
        for original in setup_folders(settings, folder)[1:]:
            is_trusted = folder in trusted or bool(WorkspaceState(settings.home, original).trusted)
            for name in names:
                copy = str(folder / name) if is_trusted == (folder in trusted) else ""
                roots.append(Root(str(original / name), "workspace", is_trusted, copy=copy))
    return roots


def _distinct(workspace: list[Root], others: list[Root]) -> list[Root]:
    """A folder that is the user's own needs no trust for also lying in the workspace."""
    own = {os.path.realpath(root.path) for root in others}

    def is_own(root: Root) -> bool:
        return any(os.path.realpath(path) in own for path in (root.path, root.copy) if path)

    return [root for root in workspace if not is_own(root)] + others


@dataclass(frozen=True)
class Listing:
    """The entries of one folder."""

    folders: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    links: tuple[str, ...] = ()
    identity: int | None = None
    error: str = ""


class DiskCache:
    """The reads of one scan. What is unchanged since the scan before costs one `stat`."""

    def __init__(self, earlier: "DiskCache | None" = None) -> None:
        self.watched: list[str] = []
        """A change to anything that was read shows at, or directly in, one of these."""
        self._earlier = earlier._read if earlier else {}
        self._read: dict[str, tuple[Stamp | None, Any]] = {}

    def __len__(self) -> int:
        return len(self._read)

    def __contains__(self, path: str) -> bool:
        return path in self._read

    def changed(self) -> bool:
        return any(stamp_of(path) != stamp for path, (stamp, _) in self._read.items())

    def stamps(self) -> dict[str, int]:
        return {path: 0 if at is None else hash(at) for path, (at, _) in self._read.items()}

    def split_off(self, folder: str) -> "DiskCache":
        """Move the listing that was just made to a cache of its own."""
        own = DiskCache()
        own._read[folder] = self._read.pop(folder)
        count = 1 + len(own.listing(folder).links)
        del self.watched[-count:]
        return own

    def read(self, path: str, reader: Callable[[str], T]) -> T:
        if path not in self._read:
            stamp, known = stamp_of(path), self._earlier.get(path)
            if not known or known[0] != stamp:
                known = (stamp if is_settled(stamp) else None, reader(path))
            self._read[path] = known
        return self._read[path][1]

    def listing(self, folder: str) -> Listing:
        found = self.read(folder, list_folder)
        self.watched += [folder, *(f"{folder}/{name}" for name in found.links)]
        return found


def list_folder(folder: str) -> Listing:
    folders: list[str] = []
    files: list[str] = []
    links: list[str] = []
    try:
        info = os.stat(folder)
        with os.scandir(folder) as entries:
            for entry in entries:
                if is_clutter(entry.name):
                    continue
                if entry.is_symlink():
                    links.append(entry.name)
                is_folder = os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()
                (folders if is_folder else files).append(entry.name)
    except (FileNotFoundError, NotADirectoryError):
        return Listing()
    except OSError as error:
        return Listing(error=f"Cannot read {folder}: {error.strerror}.")
    identity = info.st_dev << 128 | info.st_ino
    return Listing(tuple(sorted(folders)), tuple(sorted(files)), tuple(links), identity)


@dataclass
class Scan:
    """One search of the roots, and what it found."""

    disk: DiskCache = field(default_factory=DiskCache)
    """What was read outside the skills' own folders."""
    known: Mapping[str, Found] = field(default_factory=dict[str, Found])
    """By folder, the skills that are as an earlier scan found them, and so are not read again."""
    skills: list[Found] = field(default_factory=list[Found])
    commands: list[Found] = field(default_factory=list[Found])
    problems: list[str] = field(default_factory=list[str])
    _visited: set[int | None] = field(default_factory=set[int | None])

    def add_skills(self, root: Root) -> None:
        for folder, entry in self._walk(root.path, stop_at_skills=True):
            if root.copy and root.is_replaced(f"{folder}/{FILE}"):
                continue
            if isinstance(entry, Found):
                self.skills.append(entry if entry.root is root else replace(entry, root=root))
            elif name := _skill_file(entry):
                # A root that is a skill may hold others, which depend on its listing too.
                disk = DiskCache() if folder == root.path else self.disk.split_off(folder)
                self.skills.append(_read_folder(f"{folder}/{name}", root, disk))

    def add_learned(self, settings: Settings) -> None:
        """Only those that the ledger has in use, and only their `SKILL.md`: never code."""
        for scope, folder in learning_folders(settings).items():
            root = Root(f"{folder}/skills", LEARNED[scope])
            self.disk.watched.append(str(folder))
            in_use = self.disk.read(f"{folder}/{LEDGER}", skills_in_use)
            for name in self.disk.listing(root.path).folders if in_use else ():
                if name in in_use and FILE in self.disk.listing(f"{root.path}/{name}").files:
                    path = f"{root.path}/{name}/{FILE}"
                    self.skills.append(Found(path, root, self.disk.read(path, _read_skill)))

    def add_commands(self, root: Root) -> None:
        if root.plugin and os.path.isfile(root.path):
            self.disk.watched.append(root.path)
            self._add_command(root, root.path, os.path.basename(root.path))
        for folder, listing in self._walk(root.path):
            assert isinstance(listing, Listing)
            for file in listing.files:
                path = f"{folder}/{file}"
                if file.lower().endswith(".md") and not (file[0] == "." or root.is_replaced(path)):
                    self._add_command(root, path, path[len(root.path) + 1 :])

    def _add_command(self, root: Root, path: str, relative: str) -> None:
        parts = filter(None, (root.plugin, *os.path.splitext(relative)[0].split("/")))
        name = "-".join(":".join(parts).split())
        document = self.disk.read(path, lambda path: _read_command(path, name))
        self.commands.append(Found(path, root, document))

    def _walk(
        self, top: str, *, stop_at_skills: bool = False
    ) -> Iterator[tuple[str, Listing | Found]]:
        waiting, left = deque([(top, 0)]), MAX_FOLDERS
        known, visited = self.known if stop_at_skills else dict[str, Found](), self._visited
        while waiting:
            folder, depth = waiting.popleft()
            if depth and (found := known.get(folder)):
                if found.identity not in visited:
                    visited.add(found.identity)
                    yield folder, found
                continue
            listing = self.disk.listing(folder)
            if listing.error:
                self.problems.append(listing.error)
            if listing.identity is None or listing.identity in visited:
                continue
            visited.add(listing.identity)
            yield folder, listing
            if depth and stop_at_skills and _skill_file(listing):
                continue
            if not (left := left - 1):
                self.problems.append(f"Only {MAX_FOLDERS:,} folders of {top} were searched.")
                return
            if depth < MAX_DEPTH:
                waiting += ((f"{folder}/{name}", depth + 1) for name in listing.folders)


def read_again(found: Found) -> Found | None:
    """None if its folder is no longer the same skill's."""
    disk = DiskCache()
    listing = disk.listing(found.folder)
    if listing.identity != found.identity or _skill_file(listing) != os.path.basename(found.path):
        return None
    return _read_folder(found.path, found.root, disk)


def _read_folder(path: str, root: Root, disk: DiskCache) -> Found:
    folder = os.path.dirname(path)
    listing, document = disk.listing(folder), disk.read(path, _read_skill)
    tools = _read_code(folder, disk) if code.FILE in listing.files else None
    stamps, watched = disk.stamps(), tuple(dict.fromkeys(disk.watched))
    reads = tuple(stamps), tuple(stamps.values())
    return Found(path, root, document, tools, listing.identity, *reads, watched)


def _read_code(folder: str, disk: DiskCache) -> Code:
    sources: dict[str, str] = {}
    names = files_in(folder, disk.listing)
    modules = [code.FILE, *(n for n in names if n.endswith(".py") and n != code.FILE)]
    for name in modules[:MAX_MODULES]:
        text = disk.read(f"{folder}/{name}", _read_source)
        if isinstance(text, str):
            sources[name] = text
        elif name == code.FILE:
            return Code({}, "", {}, text)
    return code.parse(sources)


def files_in(folder: str, listing: Callable[[str], Listing] = list_folder) -> list[str]:
    """A skill's files, the shallowest first, without hidden ones."""
    found: list[str] = []
    inside = [""]
    for prefix in inside:
        here = listing(f"{folder}/{prefix}".rstrip("/"))
        found += (prefix + name for name in here.files if not name.startswith("."))
        if prefix.count("/") < MAX_DEPTH and len(inside) < MAX_MODULES:
            inside += (f"{prefix}{name}/" for name in here.folders if not name.startswith("."))
    return found


def _skill_file(listing: Listing) -> str | None:
    if FILE in listing.files:
        return FILE
    return next((name for name in listing.files if name.lower() == FILE.lower()), None)


def _read_skill(path: str) -> Document:
    folder, file = path.split("/")[-2:]
    try:
        return parse_skill(read_text(Path(path)), folder, file)
    except SettingsError as error:
        return unreadable(folder, file, 0, str(error))


def _read_command(path: str, name: str) -> Document:
    try:
        return parse_command(read_text(Path(path)), name, os.path.basename(path))
    except SettingsError as error:
        return unreadable(name, os.path.basename(path), 0, str(error))


def _read_source(path: str) -> str | Problem:
    try:
        return read_text(Path(path))
    except SettingsError as error:
        return Problem("error", os.path.basename(path), 0, str(error))
