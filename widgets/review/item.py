"""One approval, and what the user has chosen about it so far."""

from dataclasses import dataclass, field, replace
from time import monotonic
from typing import TYPE_CHECKING, NamedTuple

from ...agent.protocol.approvals import Approval, FileDiff, split_lines
from ...agent.protocol.commands import Answer
from ...agent.protocol.text import with_lf
from ..lines.document import Position
from .comments import Comments, Place, as_message

if TYPE_CHECKING:
    from .file_lines import FileLines

SETTLE_SECONDS = 0.5


class Cooldown:
    """Half a second in which a key is taken to be meant for what was there before."""

    def __init__(self) -> None:
        self._until = 0.0

    def start(self) -> None:
        self._until = monotonic() + SETTLE_SECONDS

    def end(self) -> None:
        self._until = 0.0

    def __bool__(self) -> bool:
        return monotonic() < self._until


class Stop(NamedTuple):
    """A place that the cursor stops at, and that can be left out: a file, or one of its hunks."""

    file: int
    hunk: int | None = None


@dataclass(eq=False)
class Item:
    """An approval with the user's choices, or a diff to look at."""

    approval: Approval
    files: tuple[FileDiff, ...]
    text: str
    read_only: bool = False
    asked_again: bool = False
    stops: list[Stop] = field(init=False)
    stop: int = 0
    """The cursor, as an index into `stops`."""
    top: Position = field(default=Position(0))
    """The first line on screen."""
    left_out: set[Stop] = field(default_factory=set[Stop])
    """A file that is left out is here with each of its hunks that is a stop."""
    edited_files: set[int] = field(default_factory=set[int])
    unsaved: dict[int, str] = field(default_factory=dict[int, str])
    """By file: what was in the editor when it was closed without saving."""
    comments: Comments = field(default_factory=Comments)
    output_expanded: bool = False
    option: int = 0
    """The cursor among a question's options. After the last comes an answer in free text."""
    cooldown: Cooldown = field(default_factory=Cooldown)
    _lines: "list[FileLines] | None" = None

    def __post_init__(self) -> None:
        self._find_stops()

    @classmethod
    def asking(cls, approval: Approval) -> "Item":
        item = cls(approval, approval.files, approval.text)
        item.left_out = {stop for stop in item.stops if approval.files[stop.file].optional}
        return item

    @classmethod
    def showing(cls, title: str, files: tuple[FileDiff, ...]) -> "Item":
        return cls(Approval("", "restore", title), files, "", read_only=True)

    @classmethod
    def reviewing(cls, file: FileDiff, comments: Comments) -> "Item":
        """One file of `/diff`, which shares its comments with the others."""
        approval = Approval("", "edit", file.path, files=(file,))
        return cls(approval, (file,), "", read_only=True, comments=comments)

    @property
    def lines(self) -> "list[FileLines]":
        """One for each file. An edit replaces the list."""
        if self._lines is None:
            from .file_lines import FileLines

            self._lines = [FileLines(diff) for diff in self.files]
        return self._lines

    @property
    def is_edit(self) -> bool:
        """It is an edit of one file, whose stops are hunks alone."""
        return self.approval.kind == "edit" and len(self.files) == 1

    @property
    def is_changes(self) -> bool:
        return self.approval.kind == "changes"

    @property
    def is_question(self) -> bool:
        return self.approval.kind == "question"

    @property
    def edits_files(self) -> bool:
        """Whether the editor opens a file, rather than the command."""
        return self.is_edit or self.is_changes

    @property
    def edited(self) -> bool:
        return bool(self.edited_files) or self.text != self.approval.text

    @property
    def current(self) -> Stop:
        return self.stops[self.stop] if self.stops else Stop(0)

    def hunk_stops(self, file: int) -> list[Stop]:
        """The hunks of a file that can be chosen apart from it."""
        diff = self.files[file]
        # A file's only hunk is the file, unless it can be renamed without that hunk.
        apart = self.is_changes and not diff.locked
        apart = apart and (len(diff.hunks) > 1 or diff.change == "rename")
        return [Stop(file, n) for n in range(len(diff.hunks))] if self.is_edit or apart else []

    # Leaving out

    @property
    def can_leave_out(self) -> bool:
        return bool(self.stops) and not (self.read_only or self.files[self.current.file].locked)

    @property
    def left_out_count(self) -> int:
        """A whole file counts once."""
        return sum(s.hunk is None or Stop(s.file) not in self.left_out for s in self.left_out)

    def toggle(self, stop: Stop) -> None:
        """Leave a file or a hunk out, or put it back."""
        whole, hunks = Stop(stop.file), self.hunk_stops(stop.file)
        if stop in self.left_out:
            self.left_out -= {whole, *hunks} if stop == whole else {whole, stop}
        else:
            self.left_out |= {whole, *hunks} if stop == whole else {stop}
            renamed = self.files[stop.file].change == "rename"
            if not (self.is_edit or renamed) and self.left_out.issuperset(hunks):
                self.left_out.add(whole)

    # Editing

    @property
    def can_edit(self) -> bool:
        """Whether the editor can open the command, or the file under the cursor."""
        if not (self.edits_files and self.files):
            return self.approval.kind == "command"
        from ...agent.files.choices import can_edit

        diff = self.approval.files[self.current.file]
        return diff.change != "delete" and not diff.locked if self.is_edit else can_edit(diff)

    def proposed(self, file: int) -> str:
        """The command, or a file's new text without the hunks that are left out."""
        if not self.edits_files:
            return self.text
        from ...agent.files.diff import apply_hunks

        return apply_hunks(self.files[file], self._skipped(file))

    def editable(self, file: int) -> str:
        text = self.proposed(file)
        return with_lf(text) if self.edits_files else text

    def own_text(self) -> str:
        """All that the user has written, to hand back if it cannot be used."""
        if len(files := sorted(self.edited_files)) < 2:
            return self.proposed(files[0] if files else 0)
        return "\n".join(f"==> {self.files[n].path} <==\n{self.proposed(n)}" for n in files)

    def line_of_stop(self) -> int:
        """The line of `editable` where the current hunk starts."""
        file, at = self.current.file, self.current.hunk or 0
        if not (hunks := self.files[file].hunks):
            return 0
        return hunks[at].new_start + sum(
            hunks[n].old_end - hunks[n].old_start - (hunks[n].new_end - hunks[n].new_start)
            for n in self._skipped(file)
            if n < at
        )

    def revise(self, file: int, text: str) -> None:
        """Take the user's own version of `editable(file)`."""
        if text == self.editable(file):
            return
        if not self.edits_files:
            self.text = text
            return
        from ...agent.files.diff import diff_file
        from ...agent.files.edits import adopt_style
        from .file_lines import FileLines

        old, line = self.files[file], self.line_of_stop() if self.current.file == file else 0
        after = adopt_style(self.proposed(file), text)
        new = replace(old, after=after, hunks=diff_file(old.path, old.before, after).hunks)
        self._lines = [*self.lines[:file], FileLines(new), *self.lines[file + 1 :]]
        self.files = (*self.files[:file], new, *self.files[file + 1 :])
        self.edited_files.add(file)
        self.left_out = {stop for stop in self.left_out if stop.file != file}
        self._find_stops()
        nearest = min(
            self.hunk_stops(file),
            key=lambda stop: abs(new.hunks[stop.hunk or 0].new_start - line),
            default=Stop(file),
        )
        self.stop = self.stops.index(nearest) if self.stops else 0

    # Commenting

    @property
    def current_hunk(self) -> int | None:
        """None when the cursor is on a file that has not just one."""
        stop = self.current
        return 0 if stop.hunk is None and len(self.files[stop.file].hunks) == 1 else stop.hunk

    def place(self, offset: int | None) -> Place:
        """The hunk or file under the cursor, or the line `offset` of that hunk."""
        return Place.at(self.files[self.current.file], self.current_hunk, offset)

    # Answering

    def approve(self, *, remember: bool = False) -> Answer:
        """A yes to what is taken. If the user left everything out, that is a no."""
        files, yes = (
            self.files,
            Answer(self.approval.id, True, as_message(self.comments), remember=remember),
        )
        chose = any(not files[stop.file].optional for stop in self.left_out)
        if chose and all(s in self.left_out or files[s.file].locked for s in self.stops):
            return self.refuse()
        if self.edited and not self.is_changes:
            return replace(yes, edited=self.proposed(0))
        skip_hunks, skip_files, include = list[int](), list[str](), list[str]()
        edited, first = list[tuple[str, str]](), 0
        # The answer numbers the hunks as they were offered, whatever was edited since.
        for file, diff in enumerate(self.approval.files):
            if Stop(file) in self.left_out:
                skip_files += [] if diff.optional else [diff.path]
            else:
                include += [diff.path] if diff.optional else []
                if file in self.edited_files:
                    edited.append((diff.path, self.proposed(file)))
                else:
                    skip_hunks += [first + hunk for hunk in self._skipped(file)]
            first += len(diff.hunks)
        return replace(
            yes,
            skip_hunks=tuple(skip_hunks),
            skip_files=tuple(skip_files),
            include_files=tuple(include),
            edited_files=tuple(edited),
        )

    def reply(self, text: str) -> Answer:
        return Answer(self.approval.id, True, text)

    def refuse(self, advice: str = "") -> Answer:
        return Answer(self.approval.id, False, f"{advice}\n\n{as_message(self.comments)}".strip())

    # Being asked again

    def succeeds(self, other: "Item") -> bool:
        """Whether this asks again about the same file or call."""
        if self.is_edit and other.is_edit:
            return self.files[0].path == other.files[0].path
        return bool(self.approval.call_id) and self.approval.call_id == other.approval.call_id

    def inherit(self, earlier: "Item") -> bool:
        """Carry the user's choices over to a fresh diff. False when their text no longer fits."""
        if not (self.edits_files and self.approval.kind == earlier.approval.kind):
            return False
        self.comments = earlier.comments
        places = {diff.path: file for file, diff in enumerate(self.files) if not diff.locked}
        fits = True
        for was in sorted(earlier.edited_files | {stop.file for stop in earlier.left_out}):
            file = places.get(earlier.files[was].path)
            if file is None:
                fits = fits and was not in earlier.edited_files
            elif Stop(was) in earlier.left_out:
                self.left_out |= {Stop(file), *self.hunk_stops(file)}
            elif was in earlier.edited_files:
                fits = self._inherit_text(file, earlier, was) and fits
            else:
                self._inherit_hunks(file, earlier, was)
        return fits

    def _inherit_text(self, file: int, earlier: "Item", was: int) -> bool:
        from ...agent.files.choices import can_edit
        from ...agent.files.diff import merge

        if self.is_changes and not can_edit(self.files[file]):
            return False
        merged = merge(earlier.files[was].before, earlier.proposed(was), self.files[file].before)
        if merged is not None:
            self.revise(file, merged)
        return merged is not None

    def _inherit_hunks(self, file: int, earlier: "Item", was: int) -> None:
        old, new = _changed_lines(earlier.files[was]), _changed_lines(self.files[file])
        unwanted, apart = {old[hunk] for hunk in earlier._skipped(was)}, self.hunk_stops(file)
        for hunk, lines in enumerate(new):
            stop = Stop(file, hunk if apart else None)
            if stop not in self.left_out and any(each <= lines for each in unwanted):
                self.toggle(stop)

    def _skipped(self, file: int) -> list[int]:
        hunks = range(len(self.files[file].hunks))
        if Stop(file) in self.left_out:
            return list(hunks)
        return [hunk for hunk in hunks if Stop(file, hunk) in self.left_out]

    def _find_stops(self) -> None:
        self.stops = []
        for file in range(len(self.files)):
            self.stops += [] if self.is_edit else [Stop(file)]
            self.stops += self.hunk_stops(file)


def _changed_lines(diff: FileDiff) -> list[frozenset[tuple[str, str]]]:
    """What each hunk removes and adds, wherever in the file it now lies."""
    before, after = split_lines(diff.before), split_lines(diff.after)
    found: list[frozenset[tuple[str, str]]] = []
    for hunk in diff.hunks:
        old = set(before[hunk.old_start : hunk.old_end])
        new = set(after[hunk.new_start : hunk.new_end])
        found.append(frozenset([*(("-", x) for x in old - new), *(("+", x) for x in new - old)]))
    return found
