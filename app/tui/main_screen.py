"""The main screen, and the `Feature` type through which panes and commands are added to it."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any, ClassVar, cast

from textual import events as ui
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.screen import Screen
from textual.signal import Signal
from textual.timer import Timer
from textual.widget import Widget

from ...agent.protocol import commands, events
from ...agent.protocol.commands import CommandHelp, parse_slash
from ...agent.protocol.errors import TransomError
from ...agent.protocol.messages import PERMISSIONS
from ...widgets.arrangement import CONVERSATION, REVIEW, Arrangement
from ...widgets.composer import Composer
from ...widgets.conversation import Conversation
from ...widgets.keys import key_label
from ...widgets.messages import CommandRequested
from ...widgets.panes import Pane, Panes
from ...widgets.review import Review
from ...widgets.session_bar import SessionBar, Tab
from ...widgets.status import StatusLine
from ...widgets.thinking import Thinking
from ...widgets.tools import Tools
from .base_app import BaseApp
from .open_session import OpenSession
from .pane_letters import PaneLetters
from .review_focus import ReviewFocus

_LOOSEN_AFTER = 1.0
_JUMPS = ("Conversation", "Thinking", "Tools", "Memory", "Skills", "Plan")


@dataclass(frozen=True)
class ScreenCommand:
    """A slash command that only makes sense on the screen. The session's come from the kernel."""

    name: str
    description: str
    run: Callable[["MainScreen", str], Awaitable[None]]
    """Gets the text after the name, and runs in a worker. A `TransomError` is shown."""
    hint: str = ""
    """Without one, it has that of the kernel's command of its name."""


@dataclass(frozen=True)
class SidePane:
    """A tab in the shared side box. Its widget is focusable, and has `handle(event)`."""

    name: str
    title: str
    build: Callable[[], Widget]


@dataclass(frozen=True)
class Feature:
    """The pane, commands and listener that one module of `features/` adds to the screen."""

    pane: SidePane | None = None
    commands: tuple[ScreenCommand, ...] = ()
    binding_owners: Callable[[], tuple[type, ...]] = tuple
    """Further classes whose `BINDINGS` belong in the help; it may import them."""
    listener: Callable[["MainScreen"], Callable[[events.Event], None]] | None = None
    """Makes a function that is given every event."""


def _key(keys: str, action: str, name: str, description: str, *, show: bool = False) -> Binding:
    return Binding(keys, action, description, show=show, id=name)


class MainScreen(Screen[None], inherit_bindings=False):
    """The screen that holds the panes, the composer and the status line."""

    AUTO_FOCUS = "Composer"
    BINDINGS: ClassVar[list[BindingType]] = [
        # Priority, so that keys typed right behind it go to Review and not to the composer.
        Binding("ctrl+g", "review", "Review", priority=True, id="review.focus"),
        Binding("ctrl+n", "next_session(1)", "Next session", priority=True, id="app.next_session"),
        Binding(
            "alt+p",
            "next_session(-1)",
            "Previous session",
            show=False,
            priority=True,
            id="app.previous_session",
        ),
        _key("ctrl+s", "command('overview')", "app.overview", "Overview", show=True),
        _key("escape", "interrupt", "app.interrupt", "Interrupt", show=True),
        _key("f1", "command('help')", "app.help", "Help", show=True),
        _key("ctrl+p", "command('palette')", "app.palette", "Commands", show=True),
        _key("tab", "next_pane", "app.next_pane", "Next pane", show=True),
        _key("shift+tab", "permission", "app.permission", "Permission", show=True),
        _key("ctrl+o", "command('open')", "app.open", "Open a file"),
        _key("ctrl+f", "command('find')", "app.find", "Find in the conversation"),
        _key("ctrl+y", "command('copy')", "app.copy", "Copy the last answer"),
        _key("alt+c", "command('copy', 'code')", "app.copy_code", "Copy the last code block"),
        _key("ctrl+v", "command('paste')", "app.paste", "Attach the clipboard's image"),
        _key("pageup", "page(-1)", "app.page_up", "Scroll the conversation up"),
        _key("pagedown", "page(1)", "app.page_down", "Scroll the conversation down"),
        *(
            _key(f"f{n + 1},alt+{n}", f"go('{title.lower()}')", f"go.{title.lower()}", title)
            for n, title in enumerate(_JUMPS, 1)
        ),
    ]

    def __init__(self, app: BaseApp, opened: OpenSession, features: Sequence[Feature]) -> None:
        super().__init__(id=opened.mode)
        self.transom, self.opened, self.client = app, opened, opened.client
        self.bar = SessionBar()
        self.features = features
        self.commands = {each.name: each for feature in self.features for each in feature.commands}
        self.conversation = Conversation(id=CONVERSATION)
        self.review = Review(id=REVIEW)
        self.thinking = Thinking(id="thinking", empty_text="The model's reasoning appears here.")
        self.tools = Tools(id="tools", empty_text="Tool calls appear here.")
        self.composer, self.status = Composer(id="composer"), StatusLine()
        views = (self.conversation, self.review, self.thinking, self.tools)
        panes = [Pane(str(view.id), type(view).__name__, view) for view in views]
        added = (feature.pane for feature in self.features if feature.pane)
        panes += [Pane(pane.name, pane.title, pane.build()) for pane in added]
        self.panes = Panes(panes, Arrangement.restored(app.screen_state.get("layout")))
        for view in (self.conversation, self.thinking):  # selecting text leaves the keys alone
            view.focus_on_click = lambda: False
        self.composer.commands = self.all_commands
        self.review_focus = ReviewFocus(
            app, opened, self, self.panes, self.review, self.composer, self.focus_composer
        )
        self.pane_letters = PaneLetters(self, self.type_in)
        self.turn_runs = self.paused = False
        self.typed_ahead: list[str] | None = None
        """While another session opens in this one's place: the lines that were entered for it."""
        self.listeners: list[Callable[[events.Event], None]] = [
            *(cast(Any, pane.view).handle for pane in panes),
            self.composer.handle,
            self.status.handle,
            *(feature.listener(self) for feature in self.features if feature.listener),
            self.review_focus.handle,
        ]
        """Each is given every event. A screen above this one may add itself for a while."""
        self._loosening: Timer | None = None

    def binding_owners(self) -> list[type]:
        """Every class whose `BINDINGS` belong in the help, and can be rebound."""
        owners: list[type] = [type(self), type(self.transom), Composer, Review, Panes]
        owners += [Conversation, Thinking, Tools]
        for feature in self.features:
            if feature.pane:
                owners.append(type(self.panes.panes[feature.pane.name].view))
            owners += feature.binding_owners()
        return owners

    def all_commands(self) -> list[CommandHelp]:
        """The session's slash commands and the screen's, in order of their names."""
        found = self.client.session.slash_commands if self.client.session else {}
        for name, own in self.commands.items():
            hint = own.hint or (found[name].hint if name in found else "")
            found[name] = CommandHelp(name, hint, own.description)
        return sorted(found.values())

    def compose(self) -> ComposeResult:
        return (self.bar, self.panes, self.composer, self.status)

    def on_mount(self) -> None:
        self.panes.rearrange()
        signal: Signal[Any] = cast(Any, self).bindings_updated_signal
        signal.subscribe(self, lambda _: self._show_hints())

    # From the session

    def handle(self, event: events.Event) -> None:
        if not self.transom.is_running:  # quitting takes the panes down before the session
            return
        if self.opened.take(event):
            self.transom.sessions_changed()
        for listener in self.listeners:
            listener(event)
        self.panes.fit()
        if isinstance(event, events.TurnStarted | events.TurnFinished):
            self.turn_runs = isinstance(event, events.TurnStarted)
            self.paused = isinstance(event, events.TurnFinished) and event.status == "paused"
            self._show_hints()

    # To the session

    def on_composer_submitted(self, message: Composer.Submitted) -> None:
        if self.typed_ahead is None:
            self.send(message.text.strip(), follow_up=message.follow_up)
        elif text := message.text.strip():
            self.typed_ahead.append(text)

    def send(self, text: str, *, follow_up: bool = False) -> None:
        """Act on a line as if the user had entered it."""
        if not (text := text or ("Go on." if self.paused else "")):
            return
        self.conversation.action_bottom()
        if slash := parse_slash(text):
            if slash[0] in self.commands:
                self.action_command(*slash)
            else:
                self.client.submit(commands.Slash(text))
        elif text.startswith("!") and text[1:].strip():
            self.client.submit(commands.Shell(text[1:].strip()))
        else:
            self.client.submit(commands.Prompt(text) if follow_up else commands.Steer(text))

    def on_composer_take_back(self) -> None:
        self.client.submit(commands.TakeBack())

    def on_review_answered(self, message: Review.Answered) -> None:
        self.client.submit(message.answer)

    def on_command_requested(self, message: CommandRequested) -> None:
        message.stop()  # by the time that the app got it, another session might be shown
        self.client.submit(message.command)

    def action_interrupt(self) -> None:
        if self.client.session and not self.client.session.busy:
            self.focus_composer()
        # Also when idle, where it stops turns that start by themselves.
        self.client.submit(commands.Interrupt())

    def action_permission(self) -> None:
        if self._loosening:
            self._loosening.stop()
        if self.status.level in PERMISSIONS:
            level = PERMISSIONS[(PERMISSIONS.index(self.status.level) + 1) % len(PERMISSIONS)]
            self.status.level, switch = level, commands.Slash(f"/permission {level}")
            self.status.redraw()
            # While a turn runs, a looser level may only be on the way round to a stricter one.
            if self.turn_runs and level != PERMISSIONS[0]:
                self._loosening = self.set_timer(_LOOSEN_AFTER, lambda: self.client.submit(switch))
            else:
                self.client.submit(switch)

    # The screen itself

    def action_command(self, name: str, rest: str = "") -> None:
        self.attempt(self.commands[name].run(self, rest))

    def attempt(self, work: Awaitable[None]) -> None:
        """Run something for the user in the background; if it fails, say so and carry on."""

        async def run() -> None:
            try:
                await work
            except Exception as error:
                from ...agent.store.diagnostics import describe

                self.tell(describe(error), "error")

        self.run_worker(run())

    def tell(self, text: str, level: events.Level = "info") -> None:
        self.conversation.handle(events.Notice(text, level))

    def show_sessions(self) -> None:
        app = self.transom
        active = self.active_bindings.values() if app.sessions[1:] else ()
        keys = {each.binding.id: each.binding for each in active}
        hints = (keys[name] for name in ("app.next_session", "app.overview") if name in keys)
        hint = "".join(f" {key_label(each)} {each.description.lower()} " for each in hints)
        self.bar.show([Tab(s.label, s.state, s is self.opened) for s in app.sessions], hint)

    def action_next_session(self, by: int) -> None:
        sessions = self.transom.sessions
        if not sessions[1:]:
            self.notify("This is the only session. /worktree NAME starts another.")
        self.transom.show(sessions[(sessions.index(self.transom.shown) + by) % len(sessions)])

    def on_session_bar_chosen(self, message: SessionBar.Chosen) -> None:
        for opened in self.transom.sessions[message.index : message.index + 1]:
            self.transom.show(opened)

    def focus_composer(self) -> None:
        self.panes.unzoom()
        self.set_focus(self.composer, scroll_visible=False)

    def action_review(self) -> None:
        if self.review.took_keys:  # just as the user reached for this key
            self.review.took_keys = False
        elif self.review.has_focus:
            self.focus_composer()
        else:
            self.panes.go_to(REVIEW)

    def action_go(self, name: str) -> None:
        if self.panes.panes[name].view.has_focus:
            self.focus_composer()
        else:
            self.panes.go_to(name)

    def action_next_pane(self) -> None:
        order, pane = self.panes.reachable(), self.panes.focused
        later = order[order.index(pane.key) + 1 :] if pane and pane.key in order else order
        if later:
            self.panes.go_to(later[0])
        else:
            self.focus_composer()

    def action_page(self, direction: int) -> None:
        self.conversation.action_page(direction)

    def on_review_changed(self) -> None:
        self.review_focus.review_changed()
        self._show_hints()

    def on_review_typed(self, message: Review.Typed) -> None:
        self.type_in(message.text)

    def on_key(self, event: ui.Key) -> None:
        if self.pane_letters.take(event):
            event.stop()
            event.prevent_default()

    def on_paste(self, event: ui.Paste) -> None:
        self.type_in(event.text)

    def on_panes_rearranged(self) -> None:
        try:
            self.transom.screen_state.set("layout", asdict(self.panes.arrangement))
        except TransomError as error:
            self.notify(str(error), severity="warning")

    def type_in(self, text: str) -> None:
        """Text that no pane has a use for was meant for the composer."""
        self.focus_composer()
        self.composer.insert(text)

    def _show_hints(self) -> None:
        self.status.show_hints(list(dict(self._hints()).items()))

    def _hints(self) -> Iterator[tuple[str, str]]:
        bound: dict[str | None, Binding] = {}
        for active in self.active_bindings.values():
            if active.binding.show:
                bound.setdefault(active.binding.id, active.binding)
        urgent: list[str] = []
        if self.review.active and not self.review.has_focus:
            urgent.append("review.focus")
        if self.turn_runs:
            urgent.append("app.interrupt")
        # Review has a key line of its own, and the composer's keys are the obvious ones.
        own = [] if self.review.has_focus or self.composer.has_focus else list(bound)
        own = [name for name in own if name and not name.startswith(("app.", "review."))]
        for name in (*urgent, *own, "app.help", "app.palette", "app.next_pane", "app.permission"):
            if binding := bound.get(name):
                yield key_label(binding), binding.description.lower()
