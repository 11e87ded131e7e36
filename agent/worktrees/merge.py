"""Merges a worktree's work onto a checkout as that is now. It reads both, and writes to neither."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from ..checkpoints.landing import is_directory
from ..checkpoints.reversal import Conflict, merge_bytes
from ..files.text import decode
from ..protocol.messages import Json
from ..system.paths import above
from .checkout import Checkout, Version, read_version, stat_in
from .record import name_of
from .worktree import Worktree

T = TypeVar("T")
Step = dict[str, str]
"""A version of a file that both sides have held, as the record has it."""

_MARKER = re.compile(rb"(?m)^<{7} ")
_MOST_RENAME_CANDIDATES = 1_000


@dataclass(frozen=True)
class Merged:
    """One path that the merge would change. Ours is the checkout's side, theirs the worktree's."""

    path: str
    ours: Version | None
    theirs: Version | None
    result: Version | None
    """In a conflict: the text with markers, or else theirs."""
    conflict: str = ""
    source: str = ""
    """The path in the worktree, where the checkout has renamed the file."""


class Merge:
    """A three-way merge of files. `scratch` is an empty folder. Its methods block.

    A file's base is its version in the commit that both sides grew from, unless the worktree began
    with uncommitted work, or an earlier landing has already brought the checkout further.
    """

    def __init__(self, worktree: Worktree, target: Checkout, scratch: Path) -> None:
        self.worktree, self.target, self._scratch = worktree, target, scratch
        self._commit, facts = worktree.base(target), worktree.record.read()
        self._began: dict[str, str] = facts.get("began", {})
        self._shared: dict[str, list[Step]] = facts.get("shared", {})
        changed, self.inner = worktree.differing(self._commit)
        """`inner` are the submodules and inner repositories that changed. They are not merged."""
        self.inner += (at for at in worktree.submodules() if self._is_changed_submodule(at))
        self._paths = sorted({*changed, *self._began, *self._shared, *facts.get("written", ())})
        worktree.export(self._commit, self._paths, scratch / "base")
        self._is_rebased = self._commit != facts.get("start")

    def changes(self) -> Iterator[Merged]:
        found = self._with_renames(map(self._file, self._paths))
        return (each for each in found if each.result != each.ours or each.conflict)

    def own_changes(self) -> Iterator[tuple[Version | None, Version | None]]:
        """The old and new version of each file that the worktree has changed, landed or not."""
        pairs = ((self._first(p), read_version(self.worktree.root, p)) for p in self._paths)
        return (pair for pair in pairs if pair[0] != pair[1])

    def note_landed(self, landed: Iterable[tuple[Merged, Version | None]]) -> None:
        """The checkout has taken these, each as this version, so the next merge starts there."""
        with self.worktree.record.changing() as facts:
            for each, taken in landed:
                with suppress(Conflict):  # then the file is merged as if it had never landed
                    shared = each.theirs
                    if _is_part(each, taken):  # what was left out is offered again; an edit holds
                        shared = merge_versions(each.result, each.theirs, taken)
                    self._note(facts, each, shared, {"unless_ours": name_of(each.ours)})

    def note_handed_over(self, conflicts: Iterable[Merged]) -> None:
        """What the worktree makes of these from now on has the checkout's side in it."""
        with self.worktree.record.changing() as facts:
            for each in conflicts:
                self._note(facts, each, each.ours, {"unless_theirs": name_of(each.theirs)})

    def _note(self, facts: Json, each: Merged, shared: Version | None, unless: Step) -> None:
        if not each.source:  # after a rename in the checkout, the two paths are paired anew
            first, name = name_of(self._first(each.path)), self.worktree.record.keep(shared)
            steps = self._steps(each.path, each.ours, each.theirs)
            step = {"first": first, "version": name} | unless
            facts.setdefault("shared", {})[each.path] = [*steps, step]

    def _first(self, path: str) -> Version | None:
        if path in self._began and not self._is_rebased:
            return self.worktree.record.load(self._began[path])
        return read_version(self._scratch / "base", path)

    def _base(self, path: str, ours: Version | None, theirs: Version | None) -> Version | None:
        steps = self._steps(path, ours, theirs)
        return self.worktree.record.load(steps[-1]["version"]) if steps else self._first(path)

    def _steps(self, path: str, ours: Version | None, theirs: Version | None) -> list[Step]:
        """The path's landings and hand-overs, less those that were taken back in any way."""
        if path not in self._shared:
            return []
        first, load = self._first(path), self.worktree.record.load
        steps = [step for step in self._shared[path] if step["first"] == name_of(first)]
        now = name_of(ours)
        while steps:
            last, before = steps[-1], load(steps[-2]["version"]) if steps[1:] else first
            is_undone = now != last["version"] and any(s.get("unless_ours") == now for s in steps)
            if not is_undone and last.get("unless_theirs") != name_of(theirs):
                try:
                    if merge_versions(before, ours, load(last["version"])) == ours:
                        break
                except Conflict:  # the checkout has gone on to change those very lines
                    break
            steps.pop()
        return steps

    def _file(self, path: str) -> Merged:
        ours, theirs = (read_version(side.root, path) for side in (self.target, self.worktree))
        merged = self._merge(path, self._base(path, ours, theirs), ours, theirs)
        if merged.result and not ours and (obstacle := self._obstacle(path)):
            return replace(merged, conflict=obstacle)
        return merged

    def _merge(
        self, path: str, base: Version | None, ours: Version | None, theirs: Version | None
    ) -> Merged:
        try:
            result = merge_versions(base, ours, theirs)
        except Conflict as conflict:
            marked = ours and theirs and self._marked(base or Version(b""), ours, theirs)
            return Merged(path, ours, theirs, marked or theirs, str(conflict))
        if path in self._shared and has_markers(result) and not has_markers(base):
            return Merged(path, ours, theirs, result, "it still has conflict markers")
        return Merged(path, ours, theirs, result)

    def _marked(self, base: Version, ours: Version, theirs: Version) -> Version | None:
        """None if they are not all text."""
        versions = base, ours, theirs
        texts, wide = [each.data for each in versions], None
        if any(each.is_link or decode(each.data) is None for each in versions):
            return None
        if any(b"\0" in text for text in texts):  # UTF-16, which git takes for binary
            texts, wide = [_as_utf8(text) for text in texts], decode(theirs.data)
        (old, mine, new), ending = _with_one_ending(*texts)
        files = [self._scratch / name for name in ("ours", "old", "theirs")]
        for file, data in zip(files, (mine, old, new), strict=True):
            file.write_bytes(data)
        labels = "-L", "checkout", "-L", "base", "-L", self.worktree.name
        marked = self.worktree.attempt("merge-file", "-p", *labels, *map(str, files)).stdout
        if not (marked := marked.replace(b"\n", ending)):
            return None
        return theirs._replace(data=wide.encode(marked.decode()) if wide else marked)

    def _obstacle(self, path: str) -> str:
        """What of the checkout's own stands where a new file would go."""
        root = self.target.root
        for name in above(path):
            if self._stays(name):
                return f"the checkout has a file at {name}"
        inside = (root / path).rglob("*") if is_directory(stat_in(root, path)) else ()
        if any(self._stays(str(each.relative_to(root))) for each in inside):
            return "the checkout has a folder there"
        return ""

    def _stays(self, path: str) -> bool:
        """Whether the checkout keeps a file at a path where the worktree has none."""
        ours = read_version(self.target.root, path)
        return ours is not None and ours != self._base(path, ours, None)

    def _with_renames(self, files: Iterable[Merged]) -> Iterator[Merged]:
        """A file that one side renamed and the other changed gets both."""
        created: list[str] = []
        halves: list[Merged] = []
        for each in files:
            if each.conflict and not (each.ours and each.theirs) and self._first(each.path):
                halves.append(each)
            elif each.result and not (each.ours or each.conflict):
                created.append(each.path)
            else:
                yield each
        in_target: list[str] | None = None
        for each in halves:
            base = self._base(each.path, each.ours, each.theirs)
            if each.ours and (new := _renamed(each.path, base, self.worktree.root, created)):
                created.remove(new)
                merged = self._merge(new, base, each.ours, read_version(self.worktree.root, new))
                yield replace(merged, ours=None)
                yield replace(each, conflict=merged.conflict and f"it was renamed to {new}")
                continue
            if each.theirs:
                in_target = self._new_in_target() if in_target is None else in_target
                if new := _renamed(each.path, base, self.target.root, in_target):
                    in_target.remove(new)
                    ours = read_version(self.target.root, new)
                    yield replace(self._merge(new, base, ours, each.theirs), source=each.path)
                    continue
            yield each
        yield from map(self._file, created)

    def _new_in_target(self) -> list[str]:
        paths, _ = self.target.differing(self._commit)
        known = set(self._paths)
        return [p for p in paths if p not in known and not stat_in(self.worktree.root, p)]

    def _is_changed_submodule(self, path: str) -> bool:
        inner = Checkout(self.worktree.root / path)
        if path in self.inner or not os.path.exists(inner.root / ".git"):
            return False
        return any(inner.differing("HEAD"))


def merge_versions(
    base: Version | None, ours: Version | None, theirs: Version | None
) -> Version | None:
    """Both sides' changes. Raises `Conflict`, with the reason."""
    if theirs in (base, ours):
        return ours
    if ours == base:
        return theirs
    if base and ours and not theirs and len({*_with_one_ending(base.data, ours.data)[0]}) == 1:
        return None
    if not (ours and theirs):
        did = "changed what the worktree deleted" if ours else "deleted what the worktree changed"
        raise Conflict(f"the checkout {did}")
    if not base:
        raise Conflict("both sides created it")
    if base.is_link or ours.is_link or theirs.is_link:
        raise Conflict("both sides changed it, and one is a link")
    is_executable = _changed(base.is_executable, ours.is_executable, theirs.is_executable)
    if len({base.data, ours.data, theirs.data}) < 3:
        return Version(_changed(base.data, ours.data, theirs.data), False, is_executable)
    texts, ending = _with_one_ending(base.data, ours.data, theirs.data)
    try:
        return Version(merge_bytes(*texts).replace(b"\n", ending), False, is_executable)
    except Conflict:
        what = "this binary file" if decode(theirs.data) is None else "the same lines"
        raise Conflict(f"both sides changed {what}") from None


def has_markers(version: Version | None) -> bool:
    return version is not None and _MARKER.search(_as_utf8(version.data)) is not None


def _as_utf8(data: bytes) -> bytes:
    return text.text.encode() if (text := decode(data)) else data


def accept_resolutions(worktree: Worktree, paths: Iterable[str]) -> None:
    """These files had markers, so even their old content is now a choice, and no undo."""
    with worktree.record.changing() as facts:
        for path in paths:
            if not has_markers(read_version(worktree.root, path)):
                for step in facts.get("shared", {}).get(path, ())[-1:]:
                    step.pop("unless_theirs", None)


def _is_part(whole: Merged, taken: Version | None) -> bool:
    """Whether `taken` has some of the merge's hunks, and nothing else."""
    with suppress(Conflict):
        return merge_versions(whole.ours, taken, whole.result) == whole.result
    return False


def _changed(base: T, ours: T, theirs: T) -> T:
    return ours if theirs == base else theirs


def _with_one_ending(*texts: bytes) -> tuple[list[bytes], bytes]:
    """With LF, and the ending that the merge gets, where some have CRLF and others LF."""
    counts = [(text.count(b"\r\n"), text.count(b"\n")) for text in texts]
    is_mixed = any(0 < crlf < all_ for crlf, all_ in counts)
    endings = [b"\r\n" if crlf else b"\n" for crlf, _ in counts]
    if is_mixed or len({*endings}) == 1 or any(b"\0" in text for text in texts):
        return [*texts], b"\n"
    return [t.replace(b"\r\n", b"\n") for t in texts], _changed(endings[0], endings[1], endings[-1])


def _renamed(old_path: str, base: Version | None, root: Path, candidates: list[str]) -> str:
    """The new file that has most of its lines in common with `base`, as git would pair them.

    Those of the same name come first, since a moved folder brings thousands that may be alike.
    """
    if not (base and base.data):
        return ""
    name = f"/{os.path.basename(old_path)}"
    namesakes = [path for path in candidates if f"/{path}".endswith(name)]
    namesakes.sort(key=lambda path: -len(os.path.commonpath([path[::-1], old_path[::-1]])))
    found = _most_alike(base.data, root, namesakes, 0.75)
    return found or _most_alike(base.data, root, candidates, 0.5)


def _most_alike(old: bytes, root: Path, candidates: list[str], least: float) -> str:
    lines, best = Counter(old.splitlines()), ""
    for path in candidates[:_MOST_RENAME_CANDIDATES]:
        info = stat_in(root, path)
        if info and len(old) / 2 <= info.st_size <= len(old) * 2:
            data = (read_version(root, path) or Version(b"")).data
            if data == old:
                return path
            shared = lines & Counter(data.splitlines())
            common = sum((len(line) + 1) * n for line, n in shared.items())
            if (share := common / max(len(data), len(old))) > least or (
                share == least and not best
            ):
                least, best = share, path
    return best
