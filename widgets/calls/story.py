"""Commands and edits as the conversation shows them: enough to follow without a key."""

import json
import re
from collections.abc import Sequence
from functools import partial
from itertools import chain, repeat
from typing import Any, cast

from rich.cells import cell_len

from ...agent.protocol.events import ToolFinished, ToolStarted
from ...agent.protocol.messages import ChangedFile
from ...agent.protocol.text import counted, one_line, overwritten, plain
from ..lines.blocks import Drawn, Part, text_parts
from ..lines.line import Gutter, Line, Piece, Styled, cells_of, line_of, wrap
from ..review.bars import CHANGE_WORDS
from ..text_width import shortened
from .call import GLYPHS, Call, diff_parts
from .streaming import KEPT_COLUMNS

LIVE_LINES = 5
LAST_LINES = 3
FAILURE_LINES = 10
USERS_LINES = 12
DIFF_LINES = 10
LISTED_FILES = 6
_COMMAND_LINES, _COMMAND_CHARACTERS = 24, 2_000

_INDENT: Gutter = (("  ", ""),)
_FILE_HEADER = re.compile(r"(?m)^--- (?=(.*)\n\+\+\+ \1\n).*\n.*\n")
_TELLS_WHY = re.compile(
    r"^E {2,}\S|\b(\w*Error|error|ERROR|\w*Exception|FAILED|FAIL|fatal|panicked)\b|^\s*[✗✖×] "
)


class _Told(Call):
    """A call with a short form, which a search or a key opens to all of it."""

    spaced = True

    def weight(self) -> int:
        return super().weight() if self.opened else LIVE_LINES

    def unfold(self) -> None:
        self.opened = True
        self.rebuild()

    def unfolded_parts(self) -> Sequence[Part]:
        return self._layout(opened=True)

    def build(self) -> Sequence[Part]:
        return self._layout(opened=self.opened)

    def _layout(self, *, opened: bool) -> list[Part]:
        raise NotImplementedError


class Command(_Told):
    """A shell command, with its status, the lines that matter and the files that it changed."""

    what = "the command and its output"

    def __init__(self, name: str, *, by_user: bool) -> None:
        super().__init__(name)
        self._by_user, self._command = by_user, ""

    @property
    def source(self) -> str:
        return f"{self._command}\n{super().source}"

    def start(self, event: ToolStarted) -> None:
        self._command = _command_in(event.arguments) or event.target
        super().start(event)

    def finish(self, event: ToolFinished) -> None:
        if event.target not in ("", self.target):  # the user changed it
            self._command = event.target
        super().finish(event)

    def _layout(self, *, opened: bool) -> list[Part]:
        command = plain(self._command).strip()
        head = "\n".join(command[:_COMMAND_CHARACTERS].split("\n")[:_COMMAND_LINES])
        parts: list[Part] = [Drawn(partial(self._draw_command, head, head != command), head)]
        if opened and head != command:
            parts = [*text_parts(command, "bold", self._prompt), Drawn(self._draw_status)]
        if opened:
            text = "\n".join(map(overwritten, super().source.split("\n"))).rstrip()
            parts += text_parts(text, "", _INDENT) if text else []
        elif rows := self._rows():
            parts.append(Drawn(partial(_draw_rows, rows), "\n".join(text for text, _ in rows)))
        if result := self.result:
            files = result.changed if opened else result.changed[:LISTED_FILES]
            more = len(result.changed) - len(files) + result.more_changed
            parts += [Drawn(partial(_draw_file, file, _INDENT), file.path) for file in files]
            parts += _more(more, "more file")
        return parts

    @property
    def _prompt(self) -> Gutter:
        glyph = "! " if self._by_user else "» " if self.name == "job" else "$ "
        return ((glyph, "accent bold"),)

    def _draw_command(self, command: str, is_cut: bool, width: int) -> list[Line]:
        text = command.expandtabs(4) + " …" * is_cut
        lines = wrap(Styled(text, [(0, len(text), "bold")]), width, self._prompt, _INDENT)
        last, status = lines[-1], self._status()
        gap = width - 2 - cell_len(last.text) - cells_of(status)
        if gap < 2:
            return lines + self._draw_status(width)
        both = line_of((last.text, "bold"), (" " * gap, ""), *status, gutter=last.gutter)
        return [*lines[:-1], both._replace(joint=last.joint)]

    def _draw_status(self, width: int) -> list[Line]:
        status = self._status()
        return [line_of((" " * (width - cells_of(status)), ""), *status)]

    def _status(self) -> list[Piece]:
        glyph, role = GLYPHS[self.state]
        summary = "waiting for you" if self.state == "waiting" else self.summary()
        time = f"{' · ' if summary else ''}{self.time()}" if self.time() else ""
        quiet = self.state in ("ok", "running")
        return [(glyph, role), (summary, "muted" if quiet else role), (time, "faint")]

    def _rows(self) -> list[Piece]:
        if not (result := self.result):
            count = USERS_LINES if self._by_user else LIVE_LINES
            live = self._output.last(count) if self._output and self.state == "running" else []
            return [(row, "muted") for row in live]
        text = (result.detail or result.text).removesuffix(result.remarks)
        lines = text.strip("\n").rstrip().split("\n") if text.strip() else []
        failed = result.status == "error"
        most = USERS_LINES if self._by_user else FAILURE_LINES if failed else LAST_LINES
        telling = _telling(lines) if failed else []
        # The first causes, then the end; what room is left goes to the lines before the end.
        kept = set(telling[: most - LAST_LINES])
        for at in reversed(range(len(lines))):
            if len(kept) >= most:
                break
            kept |= {at} if lines[at].strip(" \t\r-=_") or len(lines) <= most else set()
        rows = [(_shown(lines[at]), "" if at in telling else "muted") for at in sorted(kept)]
        if hidden := len(lines) - len(kept):
            rows.insert(0, (f"… {counted(hidden, 'more line')}", "faint"))
        return rows


class Edit(_Told):
    """A change to files, with the start of each diff."""

    what = "the diff"

    def _layout(self, *, opened: bool) -> list[Part]:
        result = self.result
        if not (result and result.changed):
            told = result.text if result and result.status == "error" else ""
            told = told if opened else one_line(told, 240)
            return [
                Drawn(self._draw_state, self.target),
                *(text_parts(told, "muted", _INDENT) if told else ()),
            ]
        parts: list[Part] = []
        diffs = _FILE_HEADER.split(result.detail)[2::2] or [result.detail]
        for file, diff in zip(result.changed, chain(diffs, repeat("")), strict=False):
            parts.append(Drawn(partial(_draw_file, file, ()), file.path))
            if opened:
                parts += diff_parts(diff, _INDENT) if diff else []
                continue
            changed = [row for row in diff.split("\n") if row.startswith(("+", "-"))]
            rows = [_shown(row) for row in changed[: DIFF_LINES + (len(changed) == DIFF_LINES + 1)]]
            parts += [Drawn(partial(_draw_changes, rows), "\n".join(rows))] if rows else []
            parts += _more(len(changed) - len(rows), "more line")
        return parts + _more(result.more_changed, "more file")

    def _draw_state(self, width: int) -> list[Line]:
        glyph, role = GLYPHS[self.state]
        words = {"waiting": "waiting for you", "error": "not changed"}
        state = words.get(self.state) or self.summary()
        path = shortened(one_line(self.target, 400), width - 4 - len(state), keep_end=True)
        return [line_of((path, "bold"), (f"  {state}", role), gutter=((glyph, role),))]


class Asked(_Told):
    """The model's questions, with the user's answers."""

    what = "the answers"

    def _layout(self, *, opened: bool) -> list[Part]:
        glyph = GLYPHS[self.state] if self.state != "ok" else ("? ", "primary bold")
        return text_parts(self.result.text if self.result else self.target, "", (glyph,), _INDENT)


def _command_in(arguments: str) -> str:
    try:
        parsed = json.loads(arguments)
    except (ValueError, RecursionError):
        return ""
    command = cast(dict[str, Any], parsed).get("command") if isinstance(parsed, dict) else ""
    return command if isinstance(command, str) else ""


def _telling(lines: list[str]) -> list[int]:
    """The lines that say what went wrong, each text once."""
    found: dict[str, int] = {}
    for at, line in enumerate(lines):
        if _TELLS_WHY.search(shown := _shown(line)):
            found.setdefault(shown, at)
    return list(found.values())


def _shown(line: str) -> str:
    return plain(overwritten(line)[:KEPT_COLUMNS]).expandtabs(4)


def _more(count: int, noun: str) -> list[Part]:
    return text_parts(f"… {counted(count, noun)}", "faint", _INDENT) if count else []


def _draw_rows(rows: list[Piece], width: int) -> list[Line]:
    return [line_of((shortened(text, width - 2), role), gutter=_INDENT) for text, role in rows]


def _draw_changes(rows: list[str], width: int) -> list[Line]:
    lines: list[Line] = []
    for row in rows:
        role, fill = ("success", "added") if row[0] == "+" else ("error", "removed")
        line = line_of((shortened(f"{row[0]} {row[1:]}", width - 2), role), gutter=_INDENT)
        lines.append(line._replace(fill=fill))
    return lines


def _draw_file(file: ChangedFile, indent: Gutter, width: int) -> list[Line]:
    facts = [
        (f" {CHANGE_WORDS[file.change]}".rstrip(), "muted"),
        (f" +{file.added}" if file.added else "", "success"),
        (f" -{file.removed}" if file.removed else "", "error"),
    ]
    gutter = (*indent, ("✎ ", "primary"))
    room = width - cells_of([*gutter, *facts])
    path = shortened(one_line(file.path, 400), room, keep_end=True)
    return [line_of((path, "" if indent else "bold"), *facts, gutter=gutter)]
