"""Review: what its keys and the session's events do."""

from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import ClassVar

from textual import events
from textual.binding import BindingType
from textual.message import Message
from textual.timer import Timer

from ...agent.protocol.approvals import Approval
from ...agent.protocol.commands import Answer
from ...agent.protocol.events import (
    ApprovalRequested,
    ApprovalResolved,
    DiffShown,
    Event,
    FeatureUpdated,
    TurnFinished,
)
from ..compat import keymap_of
from ..keys import Keys, typed_text
from ..messages import CopyRequested, EditorRequested
from . import bindings
from .bars import Hint
from .comments import as_message
from .item import Cooldown, Item
from .typeahead import PAUSE_SECONDS, HeldKey, Typeahead, effect_of
from .view import ReviewView

_CANCELLING = ("escape", "backspace")
_APP_CHARACTERS = "zx<>+-"
# TextArea takes seconds to draw a minified line.
_LONGEST_EDITABLE_LINE = 10_000


class Review(ReviewView):
    """The pane where approvals wait, and where the user chooses, edits and answers."""

    BINDINGS: ClassVar[list[BindingType]] = bindings.BINDINGS

    @dataclass
    class Answered(Message):
        """The user answered an approval."""

        answer: Answer

    class Changed(Message):
        """`waiting`, `active`, `wanted_height` or `side_by_side` may have changed."""

    @dataclass
    class Typed(Message):
        """Text that was meant for the composer."""

        text: str

    def __init__(self, *, id: str | None = None) -> None:
        super().__init__(id=id)
        self._keys = Keys(self)
        self._typing = Cooldown()
        """The user is writing, so even `y` is a letter."""
        self.took_keys = False
        """It took the keys by itself, and has been given no letter since."""
        self._typeahead: Typeahead | None = None
        self._pause: Timer | None = None
        self._digit = ""
        """The number that was just typed at a question."""
        self._announced: object = None
        self._hinted: tuple[object, list[Hint]] = (None, [])

    @property
    def holds_keys(self) -> bool:
        """A key waits for a pause in the typing, in case it begins a word."""
        return bool(self._typeahead and self._typeahead.held)

    def allow_focus(self) -> bool:
        return self.active

    def handle(self, event: Event) -> None:
        shown = self._item
        match event:
            case ApprovalRequested(approval):
                self._ask(approval)
            case ApprovalResolved(approval_id, outcome):
                if item := self._queue.find(approval_id):
                    self._rescue_text(item)
                self._queue.resolved(approval_id, withdrawn=outcome == "withdrawn")
            case DiffShown(title, files):
                self._rescue_editor()
                self._diff = Item.showing(title, files)
            case FeatureUpdated("changes", data):
                self._changed_paths = [str(path) for path in data.get("paths", ())]
            case TurnFinished():
                if comments := self._queue.forget_withdrawn():
                    self.post_message(self.Typed(as_message(comments)))
                return
            case _:
                return
        if (item := self._item) and shown and item is not shown:
            item.cooldown.start()
            self._typeahead = self._typeahead if self.holds_keys else None
        self._sync()

    async def on_key(self, event: events.Key) -> None:
        text = typed_text(event)
        if text and not self._editor and (item := self._item) and item.is_question:
            taken = await self._begin_answer(item, text)
        elif text and not self._editor:
            taken = await self._letter(event, text)
        elif self.holds_keys and event.key in _CANCELLING:
            self._end_typeahead()
            taken = True
        else:
            self._digit = ""
            hurried = event.key == "enter" and self._held_answers()
            await self._release()
            if self._editor:
                taken = self.move_comment(event.key) or await self._editor.take(event)
                taken = taken or await self._keys.run(event.key)
            else:
                taken = bool(hurried) or await self._keys.run(event.key)
        # The app would try a bubbled key's binding again, later, when it might apply: an early
        # enter would then confirm what came after it.
        ids = self._keys.ids(event.key)
        if taken or (ids and "review.cancel" not in ids and self.active):
            event.stop()
            event.prevent_default()
            self._sync()

    async def _begin_answer(self, item: Item, text: str) -> bool:
        """A number goes to its option. Any other letter begins an answer in free text."""
        self.took_keys = False
        if self._typing:
            return self._pass_on(text)
        if text in [*"123456789"][: len(item.approval.options)] and not self._digit:
            self._digit = text
            self.action_step(int(text) - 1 - item.option)
        else:  # "2 GB" starts with a number too
            await self.open_editor("answer")
            self.action_step(len(item.approval.options))
            if self._editor:
                self._editor.type(self._digit + text)
            self._digit = ""
        return True

    async def _letter(self, event: events.Key, text: str) -> bool:
        """Act on a letter, hold it, or pass it on as text. False if it is the app's."""
        self.took_keys = False
        if self._typing or (item := self._item) is None:
            return self._pass_on(text)
        if not (self._typeahead and self._typeahead.goes_on):
            self._typeahead = Typeahead(self._queue, item)
        typeahead, effect = self._typeahead, effect_of(self._action_of(event.key))
        if typeahead.is_text(effect):
            return (self.holds_keys or not self._is_the_apps(event)) and self._pass_on(text)
        typeahead.add(text)
        if effect == "move":
            return await self._keys.run(event.key)
        if (
            effect == "answer" and item.cooldown
        ):  # it came too recently for the key to be meant for it
            return True
        if not typeahead.held:
            typeahead.meant_for = item, frozenset(self._queue.edits)
        typeahead.held.append(HeldKey(event.key, effect))
        if self._pause:
            self._pause.stop()
        self._pause = self.set_timer(PAUSE_SECONDS[effect], self._release)
        return True

    def _action_of(self, key: str) -> str | None:
        actions = (each.action.partition("(")[0] for each in self._keys if each.key == key)
        return next((action for action in actions if self.check_action(action, ())), None)

    async def _release(self) -> None:
        """The typing has paused, so the held keys were meant as keys."""
        if not (self.holds_keys and (typeahead := self._end_typeahead())):
            return
        shown, edits = typeahead.meant_for
        for held in typeahead.held if self._item is shown else ():
            for_all = self._action_of(held.key) in ("apply_all", "refuse_all")
            if not for_all or edits.issuperset(self._queue.edits):
                await self._keys.run(held.key)
        self._sync()

    def _held_answers(self) -> str:
        held = self._typeahead.held if self._typeahead else ()
        return "".join(each.key for each in held if each.effect == "answer")

    def _end_typeahead(self) -> Typeahead | None:
        if self._pause:
            self._pause.stop()
        typeahead, self._typeahead, self._pause = self._typeahead, None, None
        return typeahead

    async def on_paste(self, event: events.Paste) -> None:
        event.stop()
        if self._editor is None and (item := self._item) and item.is_question:
            await self.open_editor("answer")
        if self._editor is None:
            self._pass_on(event.text)
        else:
            self.paste(event.text)

    def on_resize(self) -> None:
        self._sync()

    def watch_has_focus(self, _has_focus: bool) -> None:
        super().watch_has_focus(_has_focus)
        if _has_focus:
            self._typing.end()
        else:
            self.took_keys = False
        if self._editor:
            self._editor.has_focus = _has_focus
        self._sync()

    def check_consume_key(self, key: str, character: str | None) -> bool:
        writes = self._editor is not None or bool(self._item and self._item.is_question)
        return writes and character is not None and character.isprintable()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if (item := self._item) is None:
            return False
        if self._mode != "look":
            editing = self._mode == "edit" and action in ("save", "newline")
            return editing or action in ("confirm", "cancel")
        if item.is_question:
            switches = action == "switch" and self.waiting > 1
            return switches or action in ("confirm", "skip", "step", "page", "edge")
        asks = not item.read_only
        match action:
            case "apply" | "refuse":
                return asks
            case "apply_all" | "refuse_all":
                return item.approval.kind == "edit"
            case "leave_out":
                return item.can_leave_out
            case "switch":
                return asks and self.waiting > 1
            case "edit" | "external":
                return item.can_edit
            case "advise":
                return bool(item.approval.call_id)
            case "comment":
                return bool(item.approval.call_id and item.files)
            case "always":
                # The rules were made for the command as it was proposed.
                return bool(item.approval.rules) and (item.edits_files or not item.edited)
            case "split":
                return self._can_split(item)
            case "output":
                return self._document_of(item).folds_output
            case "close":
                return item.read_only
            case _:
                return action not in ("save", "confirm", "cancel", "newline", "skip")

    def action_apply(self) -> None:
        if item := self._settled():
            self._answer(item, item.approve())

    def action_refuse(self) -> None:
        if item := self._settled():
            self._answer(item, item.refuse())

    def action_apply_all(self) -> None:
        for item in self._settled_edits():
            self._answer(item, item.approve())

    def action_refuse_all(self) -> None:
        for item in self._settled_edits():
            self._answer(item, item.refuse())

    def action_leave_out(self) -> None:
        if item := self._settled():
            item.toggle(item.current)

    def action_switch(self, by: int) -> None:
        self._queue.step(by)

    def action_output(self) -> None:
        if item := self._item:
            item.output_expanded = not item.output_expanded
            self.action_edge(-1)

    def action_close(self) -> None:
        self._diff = None

    def action_always(self) -> None:
        if self._settled():
            self._mode = "rules"

    async def action_edit(self) -> None:
        if (item := self._item) is None:
            return
        if max(map(len, item.editable(item.current.file).split("\n"))) > _LONGEST_EDITABLE_LINE:
            self.notify("A line is too long to edit here, so $EDITOR opens it.", markup=False)
            self.action_external()
        else:
            await self.open_editor("edit")

    async def action_advise(self) -> None:
        if self._settled():
            await self.open_editor("advise")

    async def action_comment(self) -> None:
        await self.open_editor("comment")

    def action_external(self) -> None:
        if (item := self._item) is None:
            return
        file = item.current.file

        def done(text: str) -> None:
            # An editor ends the last line; a command has no use for that.
            item.revise(file, text if item.edits_files else text.removesuffix("\n"))
            heir = next((each for each in self._queue.items if each.succeeds(item)), None)
            if heir is not item and not (heir and heir.inherit(item)):
                self.post_message(CopyRequested(text, "your edit"))
            self._sync()

        name = PurePosixPath(item.files[file].path).name if item.edits_files else "command.sh"
        self.post_message(EditorRequested(item.editable(file), name, done))

    def action_newline(self) -> None:
        if self._editor:
            self._editor.break_line()

    def action_save(self) -> None:
        if (item := self._item) and self._editor:
            file = item.current.file
            item.revise(file, self._editor.value)
            self.action_cancel()
            item.unsaved.pop(file, None)
            self.reveal_stop()

    def action_skip(self) -> None:
        self.action_refuse()

    async def action_confirm(self) -> None:
        if (item := self._item) is None:
            return
        if item.is_question:
            picked = item.approval.options[item.option : item.option + 1]
            text = self._editor.value.strip() if self._editor else "".join(picked)
            if not (text or self._editor):
                await self.open_editor("answer")
            elif text and (self._editor or item.option or self._settled()):
                self._answer(item, item.reply(text))
        elif self._mode == "rules":
            self._answer(item, item.approve(remember=True))
        elif self._mode == "advise" and self._editor:
            self._answer(item, item.refuse(self._editor.value.strip()))
        elif self._mode == "comment":
            self.save_comment()
        elif item.edits_files:
            self.action_newline()
        else:
            self.action_save()

    def action_cancel(self) -> None:
        if self._mode == "edit" and self._editor and self.is_edited and (item := self._item):
            item.unsaved[item.current.file] = self._editor.value  # `e` brings it back
        self.close_editor()

    def hints(self, item: Item) -> list[Hint]:
        """The keys that apply now, as they are bound now."""
        if answers := self._held_answers():
            return [(answers, "answering…"), ("enter", "now"), ("esc", "cancel")]
        conditions = (item, self._mode, item.stop, item.current in item.left_out, item.edited)
        conditions += (*self._queue.items, self._width, self._side_by_side, item.output_expanded)
        conditions += (self.screen.focused, self.has_focus, keymap_of(self))
        if conditions != self._hinted[0]:
            self._hinted = conditions, self._find_hints(item)
        return self._hinted[1]

    def _find_hints(self, item: Item) -> list[Hint]:
        own = (b for b in self._keys if self.check_action(b.action.partition("(")[0], ()))
        outer = (active.binding for active in self.screen.active_bindings.values())
        wording = bindings.wording(item, self._mode, len(self._queue.edits), self._side_by_side)
        hints = bindings.hints(own, outer, wording, focused=self.has_focus)
        if item.is_question and self._mode == "look":
            return [*hints, ("↑↓", "choose"), ("a-z", "write your own")]
        return hints + [("↑↓", "pick a line")] * (self._mode == "comment")

    def _ask(self, approval: Approval) -> None:
        if (item := self._queue.add(approval)) is None:
            return
        self._diff = None
        if item.asked_again and self._mode == "look":
            self._queue.current = item
        if item.asked_again or self.has_focus:
            item.cooldown.start()

    def _settled(self) -> Item | None:
        """The item shown, unless it came too recently for the key to have been meant for it."""
        item = self._item
        return item if item and not item.cooldown else None

    def _settled_edits(self) -> list[Item]:
        edits = self._queue.edits
        return [] if any(item.cooldown for item in edits) else edits

    def _answer(self, item: Item, answer: Answer) -> None:
        self.action_cancel()
        self._queue.answered(item)
        self.post_message(self.Answered(answer))

    def _rescue_text(self, item: Item) -> None:
        """An approval is going away: hand back what the user wrote for it."""
        copied = item is self._item and self._rescue_editor()
        if item.edited and not copied:
            self.post_message(CopyRequested(item.own_text(), "your edit"))

    def _rescue_editor(self) -> bool:
        """Close what is open; True if edited text was offered for the clipboard."""
        editor, mode = self._editor, self._mode
        self.action_cancel()
        if editor is None:
            return False
        self._typing.start()
        if editor.is_changed and mode != "edit":
            self.post_message(self.Typed(editor.value))
        elif editor.is_changed:
            self.post_message(CopyRequested(editor.value, "your edit"))
        return editor.is_changed and mode == "edit"

    def _pass_on(self, text: str) -> bool:
        self.action_cancel()
        self._typing.start()
        typeahead = self._end_typeahead()
        start = typeahead.take_back() if typeahead and typeahead.goes_on else ""
        self.post_message(self.Typed(start + text))
        return True

    def _is_the_apps(self, event: events.Key) -> bool:
        return (
            event.character or ""
        ) in _APP_CHARACTERS or event.key in self.screen.active_bindings

    def _sync(self) -> None:
        if not self.is_attached:
            return
        if not self.active:
            self._laid_out = None
        self._place_editor()
        self.redraw()
        state = (self._item, self._mode, self.waiting, self.wanted_height, self._side_by_side)
        if state != self._announced:
            self._announced = state
            self.refresh_bindings()
            self.post_message(self.Changed())
