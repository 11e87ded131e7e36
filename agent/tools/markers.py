"""Keeps what Transom puts in place of text (a cut, a mask, a fold) from being written to a file.

The same words can be ordinary text, so they count as a marker only where Transom put them in.
"""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from ..context.history import AS_DATA
from ..files import text as texts
from ..protocol.errors import ToolError
from ..protocol.messages import ToolMessage, UserMessage
from ..state.context import SessionContext
from ..system.keys import REDACTED

_MASKS = (REDACTED, "[redacted]")
_CUTS = (
    r"line cut|cut after \d|Cut to fit|Cleared to save|… [\d,]+ characters",
    r"[\d,]+ (?:bytes|lines)[\w ]* left out|Every line is in|A model's digest",
    r"Lines? \d[\d-]* (?:of|are|is|goes)|These lines have left|The user dropped this",
    r"Only the first \d|Page \d+ of|Not searched:",
)
MARKER = re.compile(
    rf"{'|'.join(map(re.escape, _MASKS))}|\[(?:{'|'.join(_CUTS)})[^\]\n]{{0,600}}\]"
)
# As read_file and grep number lines.
_ROW = re.compile(r"(?:\d+\t|(?P<path>[^:]+?)([:-])\d+\2)(?P<text>.*)")


def refuse_markers(ctx: SessionContext, before: str, after: str) -> None:
    """Raises `ToolError` if `after` holds more of some marker than `before` does."""
    for marker in Counter(MARKER.findall(after)) - Counter(MARKER.findall(before)):
        masks_this = marker == REDACTED and (
            ctx.secrets.has_masked_speech or ctx.services.keys.redact(before) != before
        )
        # What a script was shown is not kept.
        if masks_this or ctx.in_script or _was_put_in(ctx, marker, before):
            raise ToolError(
                f"`{marker}` is Transom's marker for text that you were not shown, so nothing "
                f"was written. {way_round(marker)} If you mean these very words, spell them "
                "another way, such as with an escape."
            )


def way_round(marker: str) -> str:
    beside = "Use edit_file with `old` and `new` that leave that place out"
    if marker in _MASKS:
        return f"{beside}; a new file can refer to the secret by its variable's name."
    return f"{beside}, or read the rest first (read_file takes `offset` and `column`)."


def _was_put_in(ctx: SessionContext, marker: str, before: str) -> bool:
    """Whether the model was shown `marker`, other than as a line that some file really has."""

    @cache
    def content(name: str) -> str:
        with suppress(ToolError):
            if file := texts.load(Path(ctx.workspace, name), name):
                return file.text
        return ""

    for text, source in _shown(ctx):
        for line in text.split("\n") if marker in text else ():
            if marker in line and line not in before:
                row = _ROW.match(line)
                if not (row and row["text"] in content(row["path"] or source)):
                    return True
    return False


def _shown(ctx: SessionContext) -> Iterator[tuple[str, str]]:
    """Each result and note, with the file that it shows. A parent's can reach its sub-agent."""
    for message in list(ctx.history.messages):
        if isinstance(message, ToolMessage):
            yield message.text, (message.shows or {}).get("path", "")
        elif isinstance(message, UserMessage):
            yield message.text if REDACTED in message.text else "", ""
            yield from ((note, note.partition(AS_DATA)[0]) for note in message.notes)
    if ctx.parent:
        yield from _shown(ctx.parent)
