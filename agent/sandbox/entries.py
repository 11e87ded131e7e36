"""Sorts a command's changes into what Review lists: files, whole folders, git's work, and noise."""

import os
import stat
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from ..checkpoints.landing import Change, Staged, is_directory
from ..checkpoints.reversal import Conflict, merge_bytes
from ..checkpoints.tree import CACHES, shown_path
from ..files.diff import diff_file
from ..files.ignore import IgnoreRules
from ..files.notebook import by_source, stored_text
from ..files.text import decode
from ..protocol.approvals import FileDiff
from ..protocol.text import counted, one_line
from ..system.paths import above
from . import git
from .layer import Layer, is_no_change

_TOOL_CACHES = CACHES | {".coverage", ".eslintcache"}
_CACHES_IN_PACKAGES = (".cache", ".vite", ".vite-temp")
_MOST_LISTED = 200
"""A new, deleted or ignored folder with more changes than this is one entry."""
MOST_TEXT_BYTES = 20 << 20

Kind = Literal["file", "folder", "packages", "cache", "git"]


@dataclass(slots=True)
class Entry:
    """One line of Review, which lands or is left out as a whole or by its hunks."""

    kind: Kind
    staged: Staged
    noise: str = ""
    """The cache or the ignored path that it belongs to, if it lands without a question."""
    note: str = ""
    doubt: str = ""
    """Why landing it could destroy something. It then lands only if the user picks it."""
    after: bytes | None = None
    """A file's new content, if it is to be shown."""
    renamed_from: "Entry | None" = None
    is_altered: bool = False
    """What lands is not what the command wrote."""

    @property
    def path(self) -> str:
        return self.staged.path

    @property
    def changes(self) -> list[Change]:
        moved = self.renamed_from.changes if self.renamed_from else []
        return [*self.staged.changes, *moved]

    @property
    def change(self) -> Literal["create", "modify", "delete", "rename"]:
        first = self.staged.changes[0]
        if self.renamed_from:
            return "rename"
        if first.path != self.path or (first.old and first.new):
            return "modify"
        return "create" if first.new else "delete"

    @property
    def is_folder(self) -> bool:
        first = self.staged.changes[0]
        return first.path != self.path or is_directory(first.new or first.old)

    def name(self, workspace: str) -> str:
        return relative(self.path, workspace) + ("/" if self.is_folder else "")

    def diff(self, workspace: str) -> FileDiff:
        return by_source(self._stored_diff(workspace))

    def _stored_diff(self, workspace: str) -> FileDiff:
        old, new = self.staged.base or b"", self.after or b""
        before, after = decode(old), decode(new)
        notes = [self.doubt, self.note]
        if before is None or after is None:
            notes.append(f"binary, {len(old):,} → {len(new):,} bytes")
        elif before.text == after.text and old != new:
            notes.append("the encoding changes")
        return diff_file(
            self.name(workspace),
            *((before.text, after.text) if before and after else ("", "")),
            change=self.change,
            note="; ".join(filter(None, notes)),
            optional=bool(self.doubt),
            old_path=self.renamed_from.name(workspace) if self.renamed_from else "",
        )

    def take_text(self, text: str) -> None:
        """Land this text in place of the command's, in the same encoding."""
        file = decode(self.after or self.staged.base or b"")
        assert file
        self.after = self.staged.content = file.encode(stored_text(self._stored_diff(""), text))
        self.is_altered = True


@dataclass
class ChangeSet:
    """All that one command changed, or that a worktree brings."""

    layer: Layer | None
    is_inside: Callable[[str], bool]
    """Whether a link may lead to this path without a question."""
    entries: list[Entry] = field(default_factory=list[Entry])
    folders: list[Change] = field(default_factory=list[Change])
    """Those that merely come or go with what is in them."""

    @property
    def size(self) -> int:
        return sum(c.new.st_blocks * 512 for e in self.entries for c in e.changes if c.new)

    def to_land(self, chosen: Iterable[Entry]) -> list[Staged]:
        """It blocks. Call it just before the landing."""
        staged = [each.staged for one in chosen for each in (one, one.renamed_from) if each]
        needed = {folder for each in staged for folder in above(each.path)}
        for changes in (each.changes for each in staged if each.form == "git"):
            for at, change in enumerate(changes):
                if index := self.layer and self.layer.indexes.get(change.path):
                    # Without `old`, the landing finds the index changed.
                    now = os.lstat(change.path) if index.still_holds() else None
                    changes[at] = change._replace(old=now)
        return [*(Staged(c.path, [c]) for c in self.folders if c.path in needed), *staged]


def relative(path: str, workspace: str) -> str:
    return shown_path(path[len(workspace) + 1 :] if path.startswith(f"{workspace}/") else path)


class _Place(NamedTuple):
    """What a path lies in."""

    kind: Kind = "file"
    group: str = ""
    ignored: str = ""
    """The outermost ignored path."""


class Sorter:
    """Makes a `ChangeSet`. Ignore rules are the real ones, not those that the command left."""

    def __init__(self, layer: Layer, uppers: dict[str, str], largest_file: int) -> None:
        self._layer, self._uppers, self._largest_file = layer, uppers, largest_file
        self._changes = {change.path: change for change in layer.changes(uppers)}
        self._room = MOST_TEXT_BYTES
        self._rules: dict[str, IgnoreRules] = {}
        self._places = {
            root: _Place("git", root) if _is_git_folder(root) else _Place() for root in uppers
        }
        self._counts = Counter[str]()
        for folder, count in Counter(map(_parent, self._changes)).items():
            for each in (folder, *above(folder)):
                self._counts[each] += count
                if self._is_generated(each):  # it will be one entry
                    count = 1
                    if folder != each:
                        break

    def sort(self) -> ChangeSet:
        found = ChangeSet(self._layer, self._layer.view.shows)
        groups: dict[_Place, list[Change]] = {}
        for change in self._changes.values():
            place = self._place(change.path, is_directory(change.new or change.old))
            if is_no_change(change, by_date=place.kind == "cache"):
                continue
            if place.group:
                groups.setdefault(place, []).append(change)
            elif self._counts[change.path] and not (change.old and change.new):
                found.folders.append(change)
            else:
                found.entries.append(self._file(change, place))
        found.entries = with_renames(found.entries)
        for place, changes in groups.items():
            make = self._git if place.kind == "git" else self._group
            found.entries += make(place, changes)
        found.entries.sort(key=lambda entry: (entry.kind == "git", entry.path))
        return found

    def _is_generated(self, folder: str) -> bool:
        name = folder.rpartition("/")[2]
        marked = any(f"{folder}/{mark}" in self._changes for mark in ("pyvenv.cfg", "CACHEDIR.TAG"))
        return marked or name in CACHES or name in ("node_modules", ".git")

    def _place(self, path: str, is_folder: bool) -> _Place:
        if place := self._places.get(path):
            return place
        folder, _, name = path.rpartition("/")
        place = outer = self._place(folder, True)
        if outer.kind == "packages" and folder not in self._changes:
            if name in CACHES or (name in _CACHES_IN_PACKAGES and folder == outer.group):
                place = _Place("cache", path, outer.ignored)
        elif not outer.group:
            place = self._new_place(path, is_folder, outer.ignored)
        if is_folder:
            self._places[path] = place
        return place

    def _new_place(self, path: str, is_folder: bool, ignored: str) -> _Place:
        root = self._layer.view.root_of(path) or ""
        folder, _, name = path.rpartition("/")
        rules, prefix = self._rules_in(folder, root), f"{folder}/"[len(root) + 1 :]
        if not ignored and rules.ignores(prefix, name, folder=is_folder):
            ignored = path
        is_tracked = (f"{name}/" if is_folder else name) in rules.tracked_in(prefix)
        change = self._changes.get(path)

        def holds(inner: str) -> bool:
            copy = self._uppers[root] + path[len(root) :]
            return os.path.lexists(f"{copy if change and not change.old else path}/{inner}")

        if name in _TOOL_CACHES and not is_tracked:
            return _Place("cache", path, ignored)
        if not is_folder or (change and change.old and change.new and not is_directory(change.old)):
            return _Place(ignored=ignored)
        if name == ".git":  # one that is deleted is moved aside, so that undo has it
            return _Place("folder" if change and not change.new else "git", path)
        if not is_tracked and (name == "node_modules" or holds("pyvenv.cfg")):
            return _Place("packages", path, ignored)
        if not is_tracked and holds("CACHEDIR.TAG"):
            return _Place("cache" if ignored else "packages", path, ignored)
        is_whole = ignored or (change and not (change.old and change.new))
        if is_whole and self._counts[path] > _MOST_LISTED:
            return _Place("folder", path, ignored)
        return _Place(ignored=ignored)

    def _rules_in(self, folder: str, root: str) -> IgnoreRules:
        if folder not in self._rules:
            outer = (
                IgnoreRules.above(Path(root))
                if folder == root
                else self._rules_in(_parent(folder), root)
            )
            self._rules[folder] = outer.inside(root, f"{folder}/"[len(root) + 1 :])
        return self._rules[folder]

    def _file(self, change: Change, place: _Place) -> Entry:
        old, new = change.old, change.new
        entry = Entry("file", Staged(change.path, [change]), "" if old else place.ignored)
        entry.note = remark(change)
        size = max(each.st_size for each in (old, new) if each)
        if size > self._largest_file and not (is_directory(old) or is_directory(new)):
            entry.staged.form, entry.note = "bulk", f"a large file, {size:,} bytes"
        elif size > self._room:
            entry.note = entry.note or "too much has changed to show every text"
        elif not entry.noise:
            self._room -= size
            with suppress(OSError):
                entry.after = _content(change.source, new)
                entry.staged.base = _content(change.path, old)
        if old and self._layer.view.hides(change.path):
            entry.doubt = "the command could not see this file, and would replace it"
        elif old and self._layer.is_newer(change.path, _now(change.path) or old):
            self._merge_with_save(entry)
        return entry

    def _merge_with_save(self, entry: Entry) -> None:
        saved, written = entry.staged.base, entry.after
        if saved is not None and written is not None:
            first = self._layer.originals.get(entry.path)
            if (first := git.staged_content(entry.path) if first is None else first) is not None:
                with suppress(Conflict):
                    entry.after = entry.staged.content = merge_bytes(first, saved, written)
                    entry.note = "merged with what was saved while the command ran"
                    return
        entry.doubt = "it was saved while the command ran, and this would replace that"

    def _group(self, place: _Place, changes: list[Change]) -> Iterator[Entry]:
        form = "cache" if place.kind == "cache" else "bulk"
        entry = Entry(place.kind, Staged(place.group, changes, form), note=_tally(changes))
        is_new = (
            entry.change == "create"
            if place.kind == "packages"
            else not any(c.old for c in changes)
        )
        entry.noise = place.group if form == "cache" else place.ignored if is_new else ""
        if form == "bulk":
            for change in changes:
                if change.old and self._is_unseen(change.path, change.old):
                    entry.doubt = f"it would replace {one_line(change.path)}, which it had not seen"
        yield entry

    def _is_unseen(self, path: str, old: os.stat_result) -> bool:
        return self._layer.is_newer(path, old) or self._layer.view.hides(path)

    def _git(self, place: _Place, changes: list[Change]) -> Iterator[Entry]:
        """What could run code is listed file by file. The rest is one entry."""
        folder, ordinary = place.group, list[Change]()
        is_new = not os.path.lexists(folder)
        for change in changes:
            if git.runs_code(folder, change, is_new=is_new):
                yield self._file(change, _Place())
            elif not (change.path.endswith(".lock") or self._is_refresh(change)):
                ordinary.append(change)
        if any(not is_directory(change.new) for change in ordinary):
            told = git.describe(folder, ordinary)
            entry = Entry("git", Staged(folder, ordinary, "git"), "" if told else folder, told)
            for at, change in enumerate(ordinary):
                if change.old and self._layer.is_newer(change.path, change.old):
                    ordinary[at] = change._replace(old=None)  # so that the landing refuses it
            yield entry

    def _is_refresh(self, change: Change) -> bool:
        """Whether git has only noted files' dates in its index."""
        if not (change.path.endswith("/index") and change.old and _is_file(change.new)):
            return False
        if index := self._layer.indexes.get(change.path):
            index.restore_marks(change.source)
            return index.has_first_entries(change.source)
        return git.same_entries(change.path, change.source)


def with_renames(entries: list[Entry]) -> list[Entry]:
    """A file that is deleted, and created elsewhere with the same content, is one entry."""
    gone: dict[bytes, list[Entry]] = {}
    for entry in entries:
        if entry.change == "delete" and _is_file(entry.changes[0].old) and not entry.doubt:
            gone.setdefault(entry.staged.base or b"", []).append(entry)
    moved: set[str] = set()
    for entry in entries:
        if entry.change == "create" and entry.after is not None and gone.get(entry.after):
            name = os.path.basename(entry.path)
            alike = gone[entry.after]
            old = next((each for each in alike[:50] if each.path.endswith(f"/{name}")), None)
            if old := old or (alike[0] if entry.after else None):
                alike.remove(old)
                moved.add(old.path)
                entry.renamed_from, entry.after, entry.note = old, None, ""
    return [entry for entry in entries if entry.path not in moved]


def links_leaving(changes: Iterable[Change], is_inside: Callable[[str], bool]) -> Iterator[Change]:
    """The new links that lead to a place that is not inside."""
    for change in changes:
        if change.new and stat.S_ISLNK(change.new.st_mode):
            target = os.path.join(_parent(change.path), os.readlink(change.source))
            if not is_inside(os.path.realpath(target)):
                yield change


def remark(change: Change) -> str:
    """What Review says of a change that its lines do not show."""
    old, new = change.old, change.new
    if new and stat.S_ISLNK(new.st_mode):
        was = "" if not old or stat.S_ISLNK(old.st_mode) else f"{_what(old)} becomes "
        return f"{was}a link to {shown_path(os.readlink(change.source))}"
    if old and new and _what(old) != _what(new):
        return f"{_what(old)} becomes {_what(new)}"
    if old and new and old.st_mode != new.st_mode:
        return f"mode {stat.S_IMODE(old.st_mode):o} → {stat.S_IMODE(new.st_mode):o}"
    only = old or new
    if only and not (old and new) and not (_is_file(only) and only.st_size):
        return "an empty file" if _is_file(only) else _what(only)
    return "executable" if new and not old and new.st_mode & 0o111 else ""


def _what(info: os.stat_result) -> str:
    return "a file" if _is_file(info) else "a folder" if is_directory(info) else "a link"


def _tally(changes: list[Change]) -> str:
    files = [change for change in changes if not is_directory(change.new or change.old)]
    kinds = Counter("changed" if c.old and c.new else "new" if c.new else "deleted" for c in files)
    return ", ".join(f"{counted(count, 'file')} {kind}" for kind, count in kinds.items())


def _content(path: str, info: os.stat_result | None) -> bytes | None:
    return Path(path).read_bytes() if _is_file(info) else None


def _now(path: str) -> os.stat_result | None:
    with suppress(OSError):
        return os.lstat(path)
    return None


def _is_git_folder(root: str) -> bool:
    return os.path.isfile(f"{root}/HEAD") and os.path.isdir(f"{root}/objects")


def _parent(path: str) -> str:
    return path.rpartition("/")[0]


def _is_file(info: os.stat_result | None) -> bool:
    return info is not None and stat.S_ISREG(info.st_mode)
