"""Diffs by line: making them, applying part of one, printing them, and merging two."""

from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple, TypeVar

from ..protocol.approvals import FileDiff, Hunk, split_lines
from .alignment import Change, changes
from .endings import body_of, ending_near, ending_of, without_final_ending

# Changes with fewer unchanged lines between them are one decision for the reviewer.
HUNK_GAP = 3

C = TypeVar("C", Change, Hunk)


def diff_file(path: str, before: str, after: str, **fields: Any) -> FileDiff:
    """`fields` are those of `FileDiff`, such as `change` and `note`."""
    groups = _grouped(changes(split_lines(before), split_lines(after)), HUNK_GAP - 1)
    hunks = tuple(
        Hunk(group[0].old_start, group[-1].old_end, group[0].new_start, group[-1].new_end)
        for group in groups
    )
    return FileDiff(path, before, after, hunks, **fields)


def apply_hunks(diff: FileDiff, skip: Collection[int]) -> str:
    """The text with every hunk applied but those whose index, from 0, is in `skip`."""
    old, new, skipped = split_lines(diff.before), split_lines(diff.after), set(skip)
    lines: list[str] = []
    done = 0
    for index, hunk in enumerate(diff.hunks):
        if index not in skipped:
            lines += old[done : hunk.old_start] + new[hunk.new_start : hunk.new_end]
            done = hunk.old_end
    return "".join(lines + old[done:])


def line_counts(diff: FileDiff) -> tuple[int, int]:
    """Lines added and lines removed; unchanged lines inside a hunk do not count."""
    found = list(_changes_in(diff.hunks, split_lines(diff.before), split_lines(diff.after)))
    return sum(c.new_end - c.new_start for c in found), sum(c.old_end - c.old_start for c in found)


def unified(diff: FileDiff, only: Collection[int] | None = None, context: int = 3) -> str:
    """The hunks as a patch on `diff.before`, with LF endings and no file header."""
    old, new = split_lines(diff.before), split_lines(diff.after)
    hunks = diff.hunks if only is None else [diff.hunks[index] for index in sorted(set(only))]
    out: list[str] = []
    shift = 0
    for group in _grouped(_changes_in(hunks, old, new), 2 * context):
        start = done = max(0, group[0].old_start - context)
        end = min(len(old), group[-1].old_end + context)
        growth = sum(c.new_end - c.new_start - (c.old_end - c.old_start) for c in group)
        old_range, new_range = _range(start, end), _range(start + shift, end + shift + growth)
        out.append(f"@@ -{old_range} +{new_range} @@\n")
        for change in group:
            out += _marked(" ", old[done : change.old_start])
            out += _marked("-", old[change.old_start : change.old_end])
            out += _marked("+", new[change.new_start : change.new_end])
            done = change.old_end
        out += _marked(" ", old[done:end])
        shift += growth
    return "".join(out)


def changed_lines(diff: FileDiff, context: int) -> Iterator[range]:
    """The lines of the new text, from 0, that each change made or that lie around it."""
    total = len(split_lines(diff.after))
    for group in _grouped(diff.hunks, 2 * context):
        yield range(max(0, group[0].new_start - context), min(total, group[-1].new_end + context))


def merge(base: str, ours: str, theirs: str) -> str | None:
    """Both sides' changes to `base`, or None when they conflict."""
    if theirs in (base, ours):
        return ours
    if ours == base:
        return theirs
    # The final newline is merged apart, or appending a line would also change the one before.
    texts = (base, ours, theirs)
    base_open, ours_open, theirs_open = is_open = [t[-1:] not in "\r\n" for t in texts]
    ending = ending_near(max(texts, key=lambda text: "\n" in text or "\r" in text), len(base))
    old, *sides = (
        split_lines(text + ending if lacks else text)
        for text, lacks in zip(texts, is_open, strict=True)
    )
    edits = {
        _Edit(change.old_start, change.old_end, tuple(side[change.new_start : change.new_end]))
        for side in sides
        for change in changes(old, side)
    }
    lines: list[str] = []
    last: _Edit | None = None
    for edit in sorted(edits):
        if last and _conflict(old, last, edit):
            return None
        lines += (*old[last.end if last else 0 : edit.start], *edit.lines)
        last = edit
    merged = "".join(lines + old[last.end if last else 0 :])
    stays_open = theirs_open if ours_open == base_open else ours_open
    return without_final_ending(merged) if stays_open else merged


class _Edit(NamedTuple):
    start: int
    end: int
    lines: tuple[str, ...]


def _conflict(base: list[str], first: _Edit, second: _Edit) -> bool:
    if second.start < first.end:
        return True
    between = tuple(base[first.end : second.start])
    first_inserts, second_inserts = first.start == first.end, second.start == second.end
    if first_inserts and second_inserts:
        # Among repeated lines, the same insertion can be seen in two places.
        return not between or first.lines + between == between + second.lines
    if not first.lines and not second.lines:
        same_result = base[first.end : second.end] == base[first.start : second.start]
        return same_result and any(line.strip() for line in base[first.start : first.end])
    if between:
        return False
    # Lines that one side adds may also be part of the other side's change next to them.
    if first_inserts:
        return second.lines[: len(first.lines)] == first.lines
    return second_inserts and first.lines[-len(second.lines) :] == second.lines


def _grouped(found: Iterable[C], gap: int) -> list[list[C]]:
    groups: list[list[C]] = []
    for change in found:
        if groups and change.old_start - groups[-1][-1].old_end <= gap:
            groups[-1].append(change)
        else:
            groups.append([change])
    return groups


def _changes_in(hunks: Iterable[Hunk], old: list[str], new: list[str]) -> Iterator[Change]:
    for hunk in hunks:
        i, j = hunk.old_start, hunk.new_start
        for inner in changes(old[i : hunk.old_end], new[j : hunk.new_end]):
            yield Change(
                i + inner.old_start, i + inner.old_end, j + inner.new_start, j + inner.new_end
            )


def _range(start: int, end: int) -> str:
    size = end - start
    if size == 1:
        return str(end)
    return f"{start + 1},{size}" if size else f"{start},0"


def _marked(mark: str, lines: list[str]) -> Iterator[str]:
    for line in lines:
        yield f"{mark}{body_of(line)}\n"
        if not ending_of(line):
            yield "\\ No newline at end of file\n"
