"""Fits the main screen to whichever session is open, and greets the user."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import TYPE_CHECKING

from ...agent.protocol.errors import SessionError, SettingsError
from ...agent.protocol.events import Event, Rewound, TurnFinished
from ...widgets.arrangement import CONVERSATION
from ...widgets.compat import keymap_of
from ..launch import uncontained
from .keys import checked_keymap
from .main_screen import MainScreen

if TYPE_CHECKING:
    from ...agent.runtime import Runtime
    from ...agent.session.session import Session
    from ...agent.settings.schema import ScreenSettings

_BLOCKS_AT_FIRST = 60
"""Enough to fill a tall screen."""
_WELCOME = """\
## Transom

Ask for a change, or ask a question. What needs your approval waits in Review, and `/undo` takes \
back a turn.

- `@` mentions a file, and `!` runs a command of your own
- `/` lists the commands, and `/help` the keys"""
_DEMO = """\
**Demo: the model is scripted.** Everything else is real, on a copy of a sample project. \
When something waits in Review, `y` applies it, `n` refuses it and `space` leaves a hunk out."""
_NO_MODEL = """\
**No model is set.** `/setup` chooses one, and `/demo` (or `transom --demo`) plays a scripted one. \
`TRANSOM_BASE_URL` and `TRANSOM_MODEL` name any OpenAI-compatible server."""


class SessionPresenter:
    """The client's listener: shows a session's past and settings, then passes its events on."""

    def __init__(self, screen: MainScreen) -> None:
        self._screen, self._client = screen, screen.client
        self._transcripts = (screen.conversation, screen.thinking, screen.tools)
        self._earlier: Iterator[list[Event]] = iter(())
        """The pages of the past that are not shown yet, newest first."""
        for view in self._transcripts:
            view.read_earlier = self._read_earlier

    def opened(self, runtime: "Runtime", session: "Session") -> None:
        from ...agent.files.walk import walk_files

        screen, workspace = self._screen, session.settings.workspace
        screen.status.clear()
        screen.composer.list_files = lambda: walk_files(workspace)
        screen.composer.history_path = runtime.state_folder / "history.jsonl"
        screen.composer.redact = runtime.keys.redact
        screen.panes.panes[CONVERSATION].note = workspace.name
        if not self._client.switched:
            runtime.on_settings(lambda: self._apply(runtime.settings.ui))
        self._clear()
        self._apply(runtime.settings.ui)
        self._earlier = session.past_pages()
        self._replay(next(self._earlier, ()))
        while len(screen.conversation.document.blocks) < _BLOCKS_AT_FIRST:
            if not self._read_earlier(everything=False):
                break
        screen.attempt(self._greet(runtime))

    def handle(self, event: Event) -> None:
        if isinstance(event, Rewound) and self._client.session and self._screen.transom.is_running:
            self._clear()
            self._replay(self._client.session.past(event.entry))
        self._screen.handle(event)

    def _read_earlier(self, everything: bool) -> bool:
        try:
            pages = list(islice(self._earlier, None if everything else 1))
        except SessionError as error:
            self._screen.tell(str(error), "error")
            return False
        if pages:
            for view in self._transcripts:
                view.handle_earlier(chain.from_iterable(reversed(pages)))
            self._screen.panes.fit()
        return bool(pages)

    def _clear(self) -> None:
        self._earlier = iter(())
        for view in self._transcripts:
            view.clear()

    def _replay(self, past: Iterable[Event]) -> None:
        """Only these panes show the past, and a long one has many events."""
        self._screen.paused = False
        for event in past:
            for view in self._transcripts:
                view.handle(event)
            if isinstance(event, TurnFinished):
                self._screen.paused = event.status == "paused"
        self._screen.panes.fit()

    async def _greet(self, runtime: "Runtime") -> None:
        screen, client, app = self._screen, self._client, self._screen.transom
        is_first = screen.opened.number == 1
        if not ((await client.ready()).turns or client.options.demo) and is_first:
            screen.conversation.add_markdown(_WELCOME)
        if client.switched or not (is_first or client.options.demo or client.options.subcommand):
            return
        screen.tell(uncontained(runtime.settings))
        if app.screen_state.problem:
            screen.tell(app.screen_state.problem, "warning")
        app.run_worker(app.themes.watch(), group="themes", exclusive=True)
        if client.options.demo:
            from ..demo import PROMPT

            screen.conversation.add_markdown(_DEMO)
            screen.send(PROMPT)
        elif client.options.resume == "":
            screen.action_command("resume")
        elif client.options.subcommand == "setup" or runtime.provider() is None:
            asked, client.options.subcommand = client.options.subcommand, None
            is_typing = not screen.composer.is_empty or (await client.ready()).busy
            if asked or not is_typing:  # else it would take the keys from a draft
                await screen.commands["setup"].run(screen, "")
            if client.runtime is runtime and runtime.provider() is None:
                screen.conversation.add_markdown(_NO_MODEL)

    def _apply(self, ui: "ScreenSettings") -> None:
        screen = self._screen
        screen.conversation.live = ui.stream_content
        screen.thinking.live, screen.thinking.keep = ui.stream_thinking, ui.keep_thinking
        screen.composer.use_vim_keys(ui.vim)
        screen.tools.always_open = ui.tools_open
        screen.review.side_by_side = ui.side_by_side
        for view in self._transcripts:
            view.render_interval = ui.render_interval
        screen.panes.switched_off = set() if ui.thinking else {"thinking"}
        screen.panes.rearrange()
        if ui.keys or keymap_of(screen):
            keymap, problems = checked_keymap(screen, ui.keys)
            screen.transom.set_keymap(keymap)
            for problem in problems:
                screen.tell(problem, "warning")
        try:
            screen.transom.themes.choose(ui.theme)
        except SettingsError as error:
            screen.tell(str(error), "warning")
