"""A Jupyter notebook as the text of its cells, and changed cells as its JSON again."""

import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, cast

from ..protocol.approvals import FileDiff, split_lines
from ..protocol.errors import ToolError
from ..protocol.messages import Json
from ..protocol.text import counted, one_line, overwritten, plain
from .alignment import changes
from .diff import diff_file, merge
from .edits import adopt_style
from .text import EMPTY, TextFile

_KINDS = ("code", "markdown", "raw")
_BLANK = '{\n "cells": [],\n "metadata": {},\n "nbformat": 4,\n "nbformat_minor": 5\n}\n'
_HEADING = r"\[(code|markdown|raw)\](?: cell (\d{1,9}))?[ \t\r]*(?:\n|\Z)"
_FILLER = re.compile(r"[\s,:]*")
_DECODER = json.JSONDecoder()


class BrokenNotebookError(ValueError):
    """The text is no notebook. The message says why."""


class _Cell(NamedTuple):
    kind: str
    source: str
    value: Json
    start: int
    end: int


@dataclass(frozen=True)
class Notebook(TextFile):
    """`text` is each cell's source under a line such as `# %% [code] cell 3`."""

    file: TextFile
    cells: tuple[_Cell, ...]
    span: tuple[int, int]
    """Of the list of cells, in `file.text`."""
    mark: str
    """Begins a cell's line, and no line of any source."""
    has_ids: bool

    @property
    def about(self) -> str:
        return (
            f"[A notebook of {counted(len(self.cells), 'cell')}; edit it as this text. A line "
            f"`{self.mark} [code]` or `{self.mark} [markdown]` starts a new cell.]"
        )

    def outputs(self) -> dict[int, list[str]]:
        """Each cell's outputs, whole, by the number of its last line."""
        found: dict[int, list[str]] = {}
        line = 0
        for cell in self.cells:
            line += 1 + len(split_lines(f"{cell.source}\n"))
            outputs = _list(cell.value.get("outputs"))
            if text := "\n".join(_output(each).rstrip() for each in outputs).strip("\n"):
                found[line] = text.split("\n")
        return found

    @property
    def sources(self) -> str:
        """`text` for a diff: without the cells' numbers, which one new cell would all change."""
        return "".join(f"{self.mark} [{cell.kind}]\n{cell.source}\n" for cell in self.cells)

    def with_sources(self, sources: str, earlier: "Notebook | None") -> bytes:
        """The file with other `sources`. A cell of `earlier` comes back with its outputs."""
        wanted, old = list(self._parse(sources)), [cell.source for cell in self.cells]
        known = {cell.source for cell in earlier.cells} if earlier else ()
        numbers: list[int] = []
        done = 0
        for change in changes(old, [source for _, _, source in wanted]):
            numbers += range(done + 1, change.old_start + 1)
            edited, done = iter(range(change.old_start + 1, change.old_end + 1)), change.old_end
            for _, _, source in wanted[change.new_start : change.new_end]:
                numbers.append(0 if source in known else next(edited, 0))
        numbers += range(done + 1, len(old) + 1)
        cells = [(kind, n, source) for (kind, _, source), n in zip(wanted, numbers, strict=True)]
        return self._with_cells(cells, earlier)

    def encode(self, new_text: str) -> bytes:
        """Only the sources that changed, and the cells that came or went, are written anew."""
        return self.data if new_text == self.text else self._with_cells([*self._parse(new_text)])

    def _with_cells(
        self, wanted: list[tuple[str, int, str]], earlier: "Notebook | None" = None
    ) -> bytes:
        origins, written = self._origins(wanted), list[str]()
        spare = earlier._cells_apart_from(origins) if earlier else {}
        for (kind, _, source), old in zip(wanted, origins, strict=True):
            if not old and (kind, source) in spare:
                written.append(spare.pop((kind, source)))
            elif old and old.kind == kind:
                written.append(self._with_source(old, source))
            else:
                written.append(self._new_cell(kind, source, old, self._spacing()[0]))
        text, (start, end) = self.file.text, self.span
        return self.file.encode(text[:start] + self.listed(written) + text[end:])

    def listed(self, cells: list[str]) -> str:
        """Cells, each as JSON, in a list that is spaced as this notebook's is."""
        lead, gap, trail = self._spacing()
        return f"[{lead}{gap.join(cells)}{trail}]" if cells else "[]"

    def _spacing(self) -> tuple[str, str, str]:
        """What stands before, between and after the cells."""
        text, (start, end) = self.file.text, self.span
        if self.cells:
            lead, trail = text[start + 1 : self.cells[0].start], text[self.cells[-1].end : end - 1]
        else:
            lead, trail = "\n  ", "\n "
        gap = text[self.cells[0].end : self.cells[1].start] if self.cells[1:] else f",{lead}"
        return lead, gap, trail

    def _cells_apart_from(self, others: list[_Cell | None]) -> dict[tuple[str, str], str]:
        """Each one's JSON by its kind and source. No two cells may share an id."""
        taken = {str(each.value["id"]) for each in others if each and "id" in each.value}
        free = (each for each in self.cells if str(each.value.get("id")) not in taken)
        return {(each.kind, each.source): self.file.text[each.start : each.end] for each in free}

    def _origins(self, wanted: list[tuple[str, int, str]]) -> list[_Cell | None]:
        """The cell that each one was. Its source tells more than its number: models renumber."""
        unused = dict(enumerate(self.cells, 1))
        found: list[_Cell | None] = [
            unused.pop(n) if n in unused and unused[n].source == source else None
            for _, n, source in wanted
        ]
        by_source: dict[str, list[int]] = {}
        for number, cell in reversed(unused.items()):
            by_source.setdefault(cell.source, []).append(number)
        for at, (_, _, source) in enumerate(wanted):
            if not found[at] and source and by_source.get(source):
                found[at] = unused.pop(by_source[source].pop())
        return [old or unused.pop(n, None) for old, (_, n, _) in zip(found, wanted, strict=True)]

    def _parse(self, text: str) -> Iterator[tuple[str, int, str]]:
        before, *parts = re.split(f"(?m)^{self.mark} {_HEADING}", text)
        stray = next((line for line in "\n".join(parts[2::3]).split("\n") if self._marks(line)), "")
        if before.strip() or stray:
            raise ToolError(
                f"In a notebook, each cell starts with a line such as `{self.mark} [code]`, and "
                f"`{one_line(stray or before, 60)}` is none. Nothing was written."
            )
        for kind, number, body in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
            yield kind, int(number or 0), body.removesuffix("\n")

    def _marks(self, line: str) -> bool:
        return line.startswith(f"{self.mark} [")

    def _with_source(self, cell: _Cell, source: str) -> str:
        text = self.file.text
        if source == cell.source:
            return text[cell.start : cell.end]
        start, end = _members(text, cell.start)["source"]
        if isinstance(cell.value["source"], str):
            new = self._dumps(source)
        else:
            items = list(_values(text, start))
            kept = {value: text[a:b] for value, a, b in items}
            if items:
                lead, trail = text[start + 1 : items[0][1]], text[items[-1][2] : end - 1]
            else:  # one step further in than its key
                trail = text[cell.start + 1 : _past_filler(text, cell.start + 1)]
                lead = trail and trail + " "
            gap = text[items[0][2] : items[1][1]] if items[1:] else f",{lead}"
            lines = gap.join(kept.get(line) or self._dumps(line) for line in split_lines(source))
            new = f"[{lead}{lines}{trail}]" if lines else "[]"
        return text[cell.start : start] + new + text[end : cell.end]

    def _new_cell(self, kind: str, source: str, old: _Cell | None, lead: str) -> str:
        value: Json = {"cell_type": kind, "metadata": {}, "source": split_lines(source)}
        if kind == "code":
            value |= {"execution_count": None, "outputs": []}
        if self.has_ids:
            value["id"] = os.urandom(4).hex()
        if old:
            keys = ("id", "metadata") if kind == "code" else ("id", "metadata", "attachments")
            value |= {key: old.value[key] for key in keys if key in old.value}
        # A cell lies two steps in.
        indent = lead.lstrip("\r\n")[::2] if "\n" in lead else None
        return self._dumps(value, indent).replace("\n", lead)

    def _dumps(self, value: object, indent: str | None = None) -> str:
        escapes = self.file.text.isascii() and re.search(r"\\u(?!00[0-7])", self.file.text)
        return json.dumps(value, ensure_ascii=bool(escapes), indent=indent, sort_keys=True)


def is_notebook(path: str | os.PathLike[str]) -> bool:
    return os.fspath(path).lower().endswith(".ipynb")


def parse(file: TextFile) -> Notebook:
    """Raises `BrokenNotebookError`."""
    try:
        whole = json.loads(file.text)
    except (ValueError, RecursionError) as error:
        raise BrokenNotebookError(f"its JSON is not valid ({error})") from None
    top = cast(Json, whole) if isinstance(whole, dict) else {}
    if not isinstance(top.get("cells"), list):
        raise BrokenNotebookError("it has no list of `cells`, as format 4 has")
    span = _members(file.text, _past_filler(file.text, 0))["cells"]
    cells = tuple(_cell(n, *each) for n, each in enumerate(_values(file.text, span[0]), 1))
    mark = "# %%"
    while any(f"\n{mark} [" in f"\n{cell.source}" for cell in cells):
        mark += "%"
    text = "".join(f"{mark} [{c.kind}] cell {n}\n{c.source}\n" for n, c in enumerate(cells, 1))
    minor = top.get("nbformat_minor")
    has_ids = isinstance(minor, int) and minor >= 5
    return Notebook(file.data, text, file.encoding, file.bom, file, cells, span, mark, has_ids)


def as_cells(path: str | os.PathLike[str], file: TextFile) -> TextFile:
    """A sound notebook by its cells; any other file as it is."""
    try:
        return parse(file) if is_notebook(path) else file
    except BrokenNotebookError:
        return file


def by_source(diff: FileDiff) -> FileDiff:
    """A diff of a notebook's JSON as one of its cells' sources. Any other stays as it is."""
    if not (books := _sides(diff)):
        return diff
    old, new = books
    before, after = (each.sources if each else "" for each in books)
    note = ""
    if old and new and before == after:
        note = "only its outputs or metadata change"
    elif old and new and _has_other_changes(old, new):
        note = "its outputs or metadata change too"
    hunks, note = diff_file("", before, after).hunks, "; ".join(filter(None, [diff.note, note]))
    return replace(diff, before=before, after=after, hunks=hunks, note=note)


def stored_text(diff: FileDiff, shown: str) -> str:
    """The file's own text, once the new side of `by_source(diff)` has become `shown`."""
    old, new = _sides(diff) or (None, None)
    book = new or old
    return book.with_sources(shown, old).decode(errors="replace") if book else shown


def merge_cells(base: str, ours: str, theirs: str) -> str | None:
    """None unless they are notebooks, and no cell has changed on both sides.

    The cells' JSON has so many lines in common that a merge by line pairs the wrong ones.
    """
    try:
        books = [_from_text(text) for text in (base, ours, theirs) if '"nbformat"' in text]
    except BrokenNotebookError:
        return None
    if len(books) < 3:
        return None

    def line_per_cell(book: Notebook) -> str:
        return "".join(json.dumps(book.file.text[c.start : c.end]) + "\n" for c in book.cells)

    cells = merge(*map(line_per_cell, books))
    rest = merge(*(f"{b.file.text[: b.span[0]]}\0{b.file.text[b.span[1] :]}" for b in books))
    if cells is None or rest is None or rest.count("\0") != 1:
        return None
    return rest.replace("\0", books[1].listed([*map(json.loads, cells.splitlines())]))


def _sides(diff: FileDiff) -> tuple[Notebook | None, Notebook | None] | None:
    """None unless each side is a sound notebook or nothing, and both mark their cells alike."""
    if not (is_notebook(diff.path) and diff.hunks):
        return None
    try:
        old, new = (_from_text(text) if text else None for text in (diff.before, diff.after))
    except BrokenNotebookError:
        return None
    return None if old and new and old.mark != new.mark else (old, new)


def _has_other_changes(old: Notebook, new: Notebook) -> bool:
    """Whether more differs than an edit of the sources would explain."""

    def rest(book: Notebook) -> tuple[Json, list[tuple[Any, Any]]]:
        parts = ((c.value.get("outputs"), c.value.get("metadata")) for c in book.cells)
        return json.loads(book.file.text) | {"cells": None}, [each for each in parts if any(each)]

    return rest(old) != rest(new)


def _from_text(text: str) -> Notebook:
    return parse(TextFile(text.encode(errors="replace"), text, EMPTY.encoding, EMPTY.bom))


def flaw(path: str | os.PathLike[str], text: str) -> str:
    """Why a file that is named like a notebook is none."""
    try:
        if is_notebook(path):
            _from_text(text)
    except BrokenNotebookError as error:
        return str(error)
    return ""


def given_whole(path: str | os.PathLike[str], text: str, old: TextFile | None) -> Notebook | None:
    """The notebook that `text` is as JSON. For a new file that is given as cells, an empty one."""
    if not is_notebook(path):
        return None
    if text.lstrip().startswith("{"):
        form = old.file if isinstance(old, Notebook) else EMPTY
        text = adopt_style(form.text, text)
        try:
            return parse(TextFile(form.encode(text), text, form.encoding, form.bom))
        except BrokenNotebookError as error:
            if old:
                raise ToolError(f"That is no notebook: {error}. Nothing was written.") from None
    if old or not text.lstrip().startswith("# %% ["):
        return None
    return _from_text(_BLANK)


def _cell(number: int, value: Any, start: int, end: int) -> _Cell:
    cell = cast(Json, value) if isinstance(value, dict) else {}
    source = _joined(cell.get("source"))
    if cell.get("cell_type") not in _KINDS or source is None:
        raise BrokenNotebookError(f"cell {number} has no `cell_type` and `source` that fit")
    return _Cell(cell["cell_type"], source, cell, start, end)


def _output(value: Any) -> str:
    output = cast(Json, value) if isinstance(value, dict) else {}
    if output.get("output_type") == "error":
        return plain(f"{output.get('ename')}: {output.get('evalue')}")
    data = cast(Json, found) if isinstance(found := output.get("data"), dict) else {}
    text = _joined(output.get("text", data.get("text/plain"))) or ""
    others = [kind for kind in data if kind != "text/plain" and not (text and "html" in kind)]
    text = "\n".join(map(overwritten, re.sub(r"\x1b\[[\d;]*m", "", text).split("\n")))
    return plain("\n".join(filter(None, [text, *(f"[{kind}]" for kind in others)])))


def _joined(value: Any) -> str | None:
    """The format keeps a text as one string or as a list of them."""
    parts = cast(list[Any], value) if isinstance(value, list) else [value]
    return "".join(parts) if all(isinstance(part, str) for part in parts) else None


def _list(value: Any) -> list[Any]:
    return cast(list[Any], value) if isinstance(value, list) else []


def _values(text: str, at: int) -> Iterator[tuple[Any, int, int]]:
    """What the list or object at `at` holds, keys too, each with where it starts and ends."""
    while text[at := _past_filler(text, at + 1)] not in "]}":
        value, end = _DECODER.raw_decode(text, at)
        yield value, at, end
        at = end - 1


def _members(text: str, at: int) -> dict[str, tuple[int, int]]:
    found = list(_values(text, at))
    return {key[0]: value[1:] for key, value in zip(found[::2], found[1::2], strict=True)}


def _past_filler(text: str, at: int) -> int:
    found = _FILLER.match(text, at)
    return found.end() if found else at
