"""The skill editor: the text, its problems, what the model will see, and ways to try it."""

import json
from collections.abc import Generator, Sequence
from contextlib import contextmanager, suppress
from typing import ClassVar, Literal

from rich.text import Text
from textual import events as ui
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical
from textual.content import Content
from textual.timer import Timer
from textual.widgets import Static
from textual.worker import Worker

from .....agent.features.skills.service import Buffer, Report, SkillsService
from .....agent.protocol.commands import Interrupt, Slash
from .....agent.protocol.errors import TransomError
from .....agent.protocol.events import Event
from .....agent.protocol.panes import SKILLS, SkillRow, SkillsState, SkillTrial
from .....agent.protocol.text import one_line
from .....widgets.inner_editor import InnerEditor
from .....widgets.keys import Keys
from .....widgets.lines.blocks import Block, Part, text_parts
from .....widgets.lines.document import Position
from .....widgets.syntax import language_of
from .....widgets.text_view import TextView
from ...main_screen import MainScreen
from ...screens.base import Page, key_line
from ...screens.picker import Picker
from .trigger_results import TriggerResults

Mode = Literal["edit", "preview", "try", "closing", "conflict"]

_WIDE = 110
_CHECK_AFTER = 0.15
_KEYS: dict[Mode, tuple[str, ...]] = {
    "edit": ("save", "preview", "test", "try_tool", "file", "close"),
    "preview": ("save", "preview", "test", "try_tool", "file", "close"),
    "try": ("run", "next_tool", "close"),
    "closing": ("save_and_close", "discard", "close"),
    "conflict": ("overwrite", "take_theirs", "close"),
}


def _key(keys: str, action: str, description: str) -> Binding:
    return Binding(keys, action, description, show=False, id=f"skills.{action}")


class Section(Block):
    """A heading and its text, in the box beside the editor."""

    def __init__(self, heading: str, text: str, role: str = "") -> None:
        self._heading, self._text, self._role = heading, text, role

    @property
    def source(self) -> str:
        return self._text

    def build(self) -> Sequence[Part]:
        return [*text_parts(self._heading, "primary bold"), *text_parts(self._text, self._role)]


class FileEditor(InnerEditor):
    """Edits one file, and colours a `SKILL.md`'s frontmatter as YAML."""

    def get_line(self, line_index: int) -> Text:
        if self._syntax in ("markdown", "yaml") and self.document.get_line(0).startswith("---"):
            above = self.document.lines[1 : min(line_index + 1, 100)]
            inside = 0 < line_index < 100 and not any(line.startswith("---") for line in above)
            self._syntax = "yaml" if inside else "markdown"
        return super().get_line(line_index)


class SkillEditor(Page[None], inherit_bindings=False):
    """The screen on which a skill is edited, previewed and tried.

    No child takes the focus: the screen hands out the keys, so that they stay in order.
    """

    AUTO_FOCUS = ""
    DEFAULT_CSS = """
    SkillEditor > Horizontal { height: 1fr; }
    SkillEditor .box { border: round $border-blurred; border-title-color: $text-muted; }
    SkillEditor .box.-active { border: round $primary; border-title-color: $primary; }
    SkillEditor #text { width: 3fr; border-subtitle-color: $foreground; }
    SkillEditor #side { width: 2fr; }
    SkillEditor #try { height: 4; }
    SkillEditor #problems { height: 2; padding: 0 1; }
    SkillEditor #keys { height: 1; padding: 0 1; background: $surface; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        _key("ctrl+s", "save", "Save"),
        _key("ctrl+p", "preview", "Preview"),
        _key("f5,ctrl+l", "test", "Test"),
        _key("ctrl+t", "try_tool", "Tools"),
        _key("ctrl+o", "file", "Files"),
        _key("escape", "close", "Back"),
        _key("enter", "run", "Save and run"),
        _key("tab", "next_tool", "Next tool"),
        # No plain letters: someone who types on must not answer a question by accident.
        _key("ctrl+s", "save_and_close", "Save and close"),
        _key("ctrl+d", "discard", "Discard my changes"),
        _key("ctrl+g", "overwrite", "Overwrite it"),
        _key("ctrl+r", "take_theirs", "Reload and drop my changes"),
    ]

    def __init__(
        self,
        main: MainScreen,
        service: SkillsService,
        state: SkillsState,
        row: SkillRow,
        *,
        trying: bool,
    ) -> None:
        super().__init__()
        self._main, self._service, self._trying = main, service, trying
        self._state: SkillsState = state
        self.files = service.edit(row)
        self.buffer = self.files.main_buffer
        self.mode: Mode = "edit"
        self.side = TextView()
        self.side.can_focus = False
        self._editors: dict[str, FileEditor] = {}
        self._line = InnerEditor("", placeholder='tool name="value"')
        self._keys = Keys(self)
        self._timer: Timer | None = None
        self._message = "Unsaved text from last time is back." if self.files.unsaved else ""
        self._trial: SkillTrial | None = None
        self._awaits_trial = False
        self._tool = -1
        self._report: Report | None = None
        self._testing: Worker[None] | None = None

    def compose(self) -> ComposeResult:
        with Horizontal():
            yield Vertical(id="text", classes="box")
            yield Vertical(self.side, id="side", classes="box")
        yield Vertical(self._line, id="try", classes="box")
        yield Static(id="problems")
        yield Static(id="keys")

    def on_mount(self) -> None:
        self._main.listeners.append(self._handle)
        self.set_interval(1, self._follow_disk)
        self._show(self.buffer)
        if self._trying:
            self.action_try_tool()

    def on_unmount(self) -> None:
        self._main.listeners.remove(self._handle)
        with suppress(TransomError):
            self._keep_drafts()

    def on_resize(self) -> None:
        self._redraw()

    async def on_key(self, event: ui.Key) -> None:
        event.stop()
        if self._message:
            self._message = self.query_one("#text").border_subtitle = ""
        with self._reporting():
            if await self._keys.run(event.key):
                self._redraw()
            elif self.mode == "preview" or (self.mode == "try" and event.key.startswith("page")):
                await Keys(self.side).run(event.key)
            elif self.mode == "edit" and event.key == "enter":
                self._editor.break_line()
            elif self.mode in ("edit", "try"):
                await (self._editor if self.mode == "edit" else self._line).take(event)

    def on_paste(self, event: ui.Paste) -> None:
        if self.mode in ("edit", "try"):
            (self._editor if self.mode == "edit" else self._line).type(event.text)

    def on_text_area_changed(self) -> None:
        if self._timer:
            self._timer.stop()
        self._timer = self.set_timer(_CHECK_AFTER, self._typed)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action in _KEYS[self.mode]

    def action_save(self) -> None:
        self._save(also_new=self.buffer)

    def action_preview(self) -> None:
        self.mode = "edit" if self.mode == "preview" else "preview"

    def action_test(self) -> None:
        cases = self.files.cases_buffer
        self._read_editors()
        if cases.is_new and not cases.unsaved and cases is not self.buffer:
            self._show(cases)
            self._message = "It has no trigger cases yet. Write some here, and test again."
        elif not self._testing and self._save(also_new=cases):
            self._testing = self.run_worker(self._test())

    async def _test(self) -> None:
        def progress(report: Report) -> None:
            is_first, self._report = report is not self._report, report
            if is_first and self.mode == "edit" and self.size.width < _WIDE:
                self.mode = "preview"
            self._redraw()
            if is_first:
                self.side.show_from(Position(0))

        with self._reporting():
            await self._service.test(self.files.path, progress)
        self._testing = None
        self._redraw()

    def action_try_tool(self) -> None:
        self._read_editors()
        if not self.files.tools():
            self._show(self.files.tools_buffer)
            self._message = "It has no tools yet. Save this file to give it some."
            return
        self.mode = "try"
        if not self._line.value:
            self.action_next_tool()

    def action_next_tool(self) -> None:
        tools = list(self.files.tools().items())
        self._tool = (self._tool + 1) % max(1, len(tools))
        for name, parameters in tools[self._tool : self._tool + 1]:
            self._line.load_text(name + "".join(f' {each}=""' for each in parameters[:1]))
            self._line.move_cursor((0, len(self._line.text) - bool(parameters)))

    def action_run(self) -> None:
        if not self._awaits_trial and self._save():
            self._awaits_trial = True
            self._trial = {"number": 0, "status": "ok", "text": "Running…"}
            path = json.dumps(self.files.path)
            self._main.client.submit(Slash(f"/skills try {path} {self._line.value}"))

    def action_file(self) -> None:
        def chosen(name: str | None) -> None:
            with self._reporting():
                self._show(self.files.buffer(name or self.buffer.name))

        names = self.files.names()
        if len(names) == 2:
            chosen(names[self.buffer.name == names[0]])
        else:
            self._main.transom.push_screen(Picker("Files", dict.fromkeys(names, "")), chosen)

    def action_close(self) -> None:
        self._read_editors()
        if self._awaits_trial and not self._main.turn_runs:
            self._main.client.submit(Interrupt())
        elif self._testing:
            self._testing.cancel()
            self._testing = None
        elif self.mode != "edit":
            self.mode = "edit"
        elif self.files.unsaved:
            self.mode = "closing"
        else:
            self.dismiss()

    def action_save_and_close(self) -> None:
        if self._save():
            self.dismiss()

    def action_discard(self) -> None:
        for buffer in self.files.unsaved:
            self._reload(buffer)
        self.dismiss()

    def action_overwrite(self) -> None:
        self.buffer.save()
        self.mode, self._message = "edit", "Saved."
        self._save()

    def action_take_theirs(self) -> None:
        self._reload(self.buffer)
        self.mode = "edit"

    @property
    def _editor(self) -> FileEditor:
        return self._editors[self.buffer.name]

    @property
    def _row(self) -> SkillRow | None:
        """The skill as it was last saved."""
        return next((row for row in self._state["skills"] if row["path"] == self.files.path), None)

    @contextmanager
    def _reporting(self) -> Generator[None]:
        try:
            yield
        except TransomError as error:
            self.notify(str(error), severity="error")

    def _show(self, buffer: Buffer) -> None:
        self.buffer, self.mode = buffer, "edit"
        if buffer.name not in self._editors:
            editor = FileEditor(buffer.text, language=language_of(buffer.name), line=0)
            editor.highlight_cursor_line = False  # it would paint over the line's colours
            self._editors[buffer.name] = editor
            self.query_one("#text").mount(editor)
        self._redraw()

    def _reload(self, buffer: Buffer) -> None:
        buffer.reload()
        if old := self._editors.pop(buffer.name, None):
            old.remove()
            if buffer is self.buffer:
                mode = self.mode
                self._show(buffer)
                self.mode = mode
                self._editor.move_cursor(self._editor.clamp_visitable(old.cursor_location))

    def _save(self, also_new: Buffer | None = None) -> bool:
        """False if the user must first decide about a change made elsewhere."""
        self._read_editors()
        for buffer in self.files.buffers.values():
            if buffer.unsaved or (buffer is also_new and buffer.is_new):
                if buffer.changed_outside():
                    self._show(buffer)
                    self.mode = "conflict"
                    return False
                buffer.save()
                self._message = "Saved."
        return True

    def _read_editors(self) -> None:
        for name, editor in self._editors.items():
            self.files.buffers[name].text = editor.value

    def _keep_drafts(self) -> None:
        self._read_editors()
        for buffer in self.files.buffers.values():
            buffer.keep_draft()

    def _typed(self) -> None:
        with self._reporting():
            self._keep_drafts()
        self._redraw()

    def _follow_disk(self) -> None:
        self._read_editors()
        for buffer in self.files.buffers.values():
            with suppress(TransomError):  # saving will say what is wrong with the file
                if not buffer.unsaved and buffer.changed_outside():
                    self._reload(buffer)
                    self._message = f"{buffer.name} was changed elsewhere, and is reloaded."
                    self._redraw()

    def _handle(self, event: Event) -> None:
        if state := SKILLS.read(event):
            if self._awaits_trial and state["trial"] != self._state["trial"]:
                self._awaits_trial, self._trial = False, state["trial"]
            self._state = state
            self._redraw()

    def _redraw(self) -> None:
        self._read_editors()
        mode, wide = self.mode, self.size.width >= _WIDE
        text, side, line = (self.query_one(f"#{name}") for name in ("text", "side", "try"))
        aside = mode in ("preview", "try")
        text.display, side.display, line.display = wide or not aside, wide or aside, mode == "try"
        for box, active in ((text, not aside), (side, mode == "preview"), (line, True)):
            box.set_class(active, "-active")
        for name, editor in self._editors.items():
            editor.display, editor.has_focus = name == self.buffer.name, mode == "edit"
        self._line.has_focus = mode == "try"
        marks = " (new)" if self.buffer.is_new else ""
        if self.files.unsaved:
            marks += " ● unsaved"
        text.border_title = Content(one_line(f"{self.files.folder.name}/{self.buffer.name}{marks}"))
        text.border_subtitle = Content(one_line(self._message))
        line.border_title = Content('Try a tool, with name="value" or JSON; no model is asked')
        seen = "What the model sees, and does" if self._report else "What the model sees"
        side.border_title = Content("Result" if mode == "try" else seen)
        if side.display:
            self._fill_side()
        self.query_one("#problems", Static).update(self._findings())
        hints = key_line(self._keys, (f"skills.{action}" for action in _KEYS[mode]))
        self.query_one("#keys", Static).update(hints)

    def _fill_side(self) -> None:
        sections: list[Block]
        if self.mode != "try":
            sections = [
                Section(each.heading, each.text, "muted" if each.is_remark else "")
                for each in self._service.preview(self.files, self._row)
            ]
            if self._report:  # under the description
                typed, running = self.files.document().description, bool(self._testing)
                sections.insert(1, TriggerResults(self._report, typed, running=running))
        else:
            tools = (f"{name}({', '.join(each)})" for name, each in self.files.tools().items())
            sections = [Section("Tools", "\n".join(tools), "muted")]
            if trial := self._trial:
                heading, role = (
                    ("It returned", "") if trial["status"] == "ok" else ("It failed", "error")
                )
                sections.insert(0, Section(heading, trial["text"], role))
        top = self.side.window[0][0] if self.side.window and self.mode != "try" else Position(0)
        self.side.clear()
        for section in sections:
            self.side.append(section)
        self.side.show_from(top)

    def _findings(self) -> Content:
        found = [(str(each), each.level == "error") for each in self.files.problems()]
        row = self._row
        if not (found and found[0][1]) and row and row["errors"] and not self.files.unsaved:
            found.insert(0, (row["problems"][0], True))  # such as a failed import
        if self.mode == "conflict":
            lines = [(f"{self.buffer.name} was changed elsewhere while you edited it.", "$warning")]
        elif self.mode == "closing":
            lines = [
                (f"Unsaved: {', '.join(each.name for each in self.files.unsaved)}", "$warning")
            ]
        else:
            lines = [(f"✗ {t}", "$error") if bad else (f"! {t}", "$warning") for t, bad in found]
            lines = lines or [("✓ No problems.", "$success")]
            if row and (progress := row.get("installing")):
                lines.insert(0, (f"Installing its dependencies: {progress}", "$primary"))
            if self.files.is_bundled:
                lines.append(("It is bundled, so saving makes your own copy.", "$text-muted"))
            elif row and row["state"] not in ("ready", "broken"):
                lines.append((f"It is {row['state']}, so the model does not get it.", "$warning"))
        return Content("\n").join(Content.styled(one_line(t, 400), style) for t, style in lines[:2])
