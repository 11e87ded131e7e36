"""What a client may ask about a session's log."""

import asyncio
from dataclasses import dataclass

from ...models.registry import ModelRegistry
from ...plugins.service import Service
from ...settings.schema import Settings
from ...state.secret_files import SecretFiles
from ...store import tree
from ...store.sessions import UNASKED_NAME, StoredSession
from .rewinding import rewind_to


async def exported(session: StoredSession, form: str, settings: Settings) -> str:
    """As `markdown`, `html` or `atif`, without the secrets that these settings lead to."""
    from .export.document import document

    keys = ModelRegistry(settings).keys
    await SecretFiles(settings, keys).search()
    return document(session.folder, form, keys.redact)


@dataclass(frozen=True)
class TreeRow:
    """One turn or compaction in the tree of the conversation's branches."""

    text: str
    lines: str
    """The lines of the tree that are drawn before the text."""
    on_branch: bool


class SessionsService(Service):
    """Lists the places that `/rewind N` and `/tree N` can go to. N counts from 1."""

    feature = "sessions"

    async def prompts(self) -> list[str]:
        """Those of the present branch, oldest first."""
        branch = await asyncio.to_thread(self._ctx.history.log.branch)
        return [tree.said(prompt) for prompt in tree.prompts(branch)]

    async def tree(self) -> list[TreeRow]:
        places = tree.places(await asyncio.to_thread(self._ctx.history.log.entries))
        return [TreeRow(place.text, place.lead, place.on_branch) for place in places]

    async def forget_last_prompt(self) -> None:
        """Rewind the conversation to just before it, and leave the files as they are."""
        await rewind_to(self._ctx, len(await self.prompts()), files=False)

    def exclude_from_continue(self) -> None:
        """No user began this session here, so `transom -c` must pass over it."""
        (self._ctx.history.log.folder / UNASKED_NAME).touch()
