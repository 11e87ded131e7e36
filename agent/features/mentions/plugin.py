"""Registers the feature `mentions`."""

import asyncio
import os
import re
from collections.abc import Callable, Iterable
from itertools import islice
from pathlib import Path
from urllib.parse import unquote

from ...context.history import AS_DATA
from ...files.listing import list_folder
from ...files.lookalikes import ambiguity
from ...files.page import read_page
from ...gate.actions import ReadPath
from ...models.attachments import PDF, NotTaken, media_type, store
from ...plugins.api import Plugin
from ...protocol.errors import ToolError
from ...state.context import SessionContext

# A space beyond ASCII may be part of a name.
_MENTION = re.compile(r"""(?<![\w@])@(?:"([^"\n\0]+)"|'([^'\n\0]+)'|((?:\\ |[^ \t\r\n"\0])+))""")
_MEDIA = "png|jpe?g|gif|webp|bmp|tiff?|pdf"
# As terminals paste a file: in quotes, with backslashes, as a URL, or with its spaces as they are.
_PASTED = (
    r"""(?<![^\s@(])(?:"((?:~?/|file://)[^"\n]+)"|'((?:~?/|file://)(?:[^'\n]|'\\''|'"'"')+)'"""
    rf"|((?:~?/|file://)[^\n]{{1,1000}}?\.(?:{_MEDIA}))(?![\w/]|\.\w))"
)
_MEDIA_NAME = re.compile(rf"(?i).*\.(?:{_MEDIA})")
_CODE = r"```.*?```|`[^`\n]*`"
_MAX_MENTIONS = 10


async def activate(plugin: Plugin) -> None:
    plugin.on_prompt(_attach)


class _Names:
    """Finds the files that a prompt names, and keeps the names that should have led to one."""

    def __init__(self, ctx: SessionContext) -> None:
        self._ctx = ctx
        self.missing: dict[str, str] = {}
        """Each with the reason."""

    def mentioned(self, text: str) -> dict[Path, str]:
        found: dict[Path, str] = {}
        for double, single, bare in _MENTION.findall(text):
            words = (double or single,) if not bare else (bare, *bare.split()[:1])
            given = [each for word in words for each in (word.rstrip(".,;:!?)]'`"), word)]
            if name := self._first(given if bare else words, os.path.exists):
                found[self._ctx.locate(name)] = name
            else:
                self._miss(given[0], meant=bool(double))
        return found

    def pasted(self, text: str) -> dict[Path, str]:
        found: dict[Path, str] = {}
        missed: dict[int, str] = {}
        pattern, at = re.compile(_PASTED, re.IGNORECASE), 0
        while "/" in text and (match := pattern.search(text, at)):
            given = match[1] or match[3] or re.sub(r"""'\\''|'"'"\'""", "'", match[2])
            if name := self._first([given], os.path.isfile):
                found[self._ctx.locate(name)] = name
                missed.pop(match.end(), None)
            else:
                missed[match.end()] = given  # of those that end together, the shortest
            at = match.end() if name else match.start() + 1
        for given in missed.values():
            self._miss(given, meant=False)
        return found

    def _first(self, given: Iterable[str], exists: Callable[[Path], bool]) -> str | None:
        names = (name for each in given for name in _readings(each) if name and "\0" not in name)
        return next((name for name in names if exists(self._ctx.locate(name))), None)

    def _miss(self, given: str, *, meant: bool) -> None:
        """Most words after an `@` or a slash are no paths, so only likely ones are kept."""
        name = _readings(given)[-1].replace("\0", "")
        alike = ambiguity(self._ctx.locate(name))
        if meant or alike or _MEDIA_NAME.fullmatch(name):
            self.missing[name] = f"there is no such file. {alike}".strip()


def _readings(given: str) -> tuple[str, ...]:
    if url := re.match(r"file://(?:localhost)?(/.*)", given):
        return (unquote(url[1]),)
    return given, re.sub(r"\\(.)", r"\1", given)


async def _attach(ctx: SessionContext, prompt: str) -> None:
    if ctx.parent:  # a model wrote this prompt, so it names files without the user's rights
        return
    prose, names = re.sub(_CODE, " ", prompt, flags=re.DOTALL), _Names(ctx)
    named = names.pasted(prose) | names.mentioned(prose)
    media = {path: name for path, name in named.items() if media_type(path)}
    # First, since it may hand the prompt back, and then nothing must have been noted.
    await _attach_media(ctx, media)
    for name, why in islice(names.missing.items(), _MAX_MENTIONS):
        ctx.notify(f"{name} was not attached: {why}", "warning")
    texts = [each for each in _Names(ctx).mentioned(prompt).items() if not media_type(each[0])]
    if beyond := ", ".join(f"@{name}" for _, name in texts[_MAX_MENTIONS:]):
        ctx.notify(f"A message takes {_MAX_MENTIONS} files. Not attached: {beyond}", "warning")
    for path, name in texts[:_MAX_MENTIONS]:
        try:
            if not ctx.gate.allows(ReadPath(path)):
                raise ToolError("reading it needs approval, which the model can ask for.")
            ctx.history.note(f"{name}{AS_DATA}{await _content(ctx, path, name)}")
        except ToolError as error:
            ctx.notify(f"@{name} was not attached: {error}", "warning")


async def _attach_media(ctx: SessionContext, media: dict[Path, str]) -> None:
    history, route, described = ctx.history, ctx.route, list[str]()
    check = (
        route.refusal if history.in_turn else route.refusal_after_moving_up
    )  # a running turn keeps its tier
    for path, name in media.items():
        if not _may_attach(ctx, path):
            ctx.notify(f"{name} was not attached: reading it needs approval.", "warning")
            continue
        try:
            if len(described) == _MAX_MENTIONS:
                raise ToolError(f"A message takes at most {_MAX_MENTIONS} images and PDFs.")
            if refusal := await check(pdf=media_type(path) == PDF):
                cure = "switch with /model, or put the path in `backticks` to send only its name"
                raise ToolError(f"{refusal}, such as {path.name}; {cure}.")
            stored, about = await asyncio.to_thread(store, path, name, history.log.folder)
        except ToolError as error:
            raise NotTaken(f"Not sent: {error}") from None
        history.attaching.append(stored)
        described.append(f"{stored.name} ({about})")
    if described:
        ctx.notify(f"Attached {', '.join(described)}.")


def _may_attach(ctx: SessionContext, path: Path) -> bool:
    """The user may name a file outside the workspace; a link inside it may not lead there."""
    outside = not Path(os.path.normpath(path)).is_relative_to(ctx.workspace)
    return ctx.gate.allows(ReadPath(path)) or (outside and not ctx.gate.policy().hides(path))


async def _content(ctx: SessionContext, path: Path, name: str) -> str:
    if path.is_dir():
        return await asyncio.to_thread(list_folder, path.resolve(), ctx.workspace, name)
    room = ctx.settings.limits.result_chars
    mask = ctx.services.keys.redact
    page = await asyncio.to_thread(read_page, path, name, 1, 2000, room, 1, mask, may_outline=True)
    ctx.reads.mark_read(path, page)
    return page.text
