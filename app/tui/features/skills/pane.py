"""The Skills pane: one line for each skill, with details for the chosen one."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, ClassVar, cast

from textual.binding import Binding, BindingType

from .....agent.protocol.commands import Slash
from .....agent.protocol.errors import TransomError
from .....agent.protocol.events import Event
from .....agent.protocol.panes import SKILLS, SkillRow, SkillsState
from .....agent.protocol.text import did_you_mean, one_line
from .....widgets.lines.blocks import Drawn, Part, text_parts
from .....widgets.lines.choice import Choice, ChoiceView
from .....widgets.lines.line import Line, Piece, cells_of, line_of
from .....widgets.text_width import shortened
from ...main_screen import MainScreen

if TYPE_CHECKING:
    from .....agent.features.skills.service import Evidence

_INDENT = (("  ", ""),)

_SAVED_PARTS = ("description", "body_version", "version")


class Entry(Choice):
    """One skill in the list."""

    def __init__(self, row: SkillRow, evidence: "dict[str, Evidence]") -> None:
        """`evidence` is by path, and is filled in later."""
        self.row, self._evidence = row, evidence

    def build(self) -> Sequence[Part]:
        row = self.row
        parts: list[Part] = [Drawn(self._headline)]
        if self.unfolded:
            for number, problem in enumerate(row["problems"]):
                role = "error" if number < row["errors"] else "warning"
                parts += text_parts(one_line(problem, 400), role, _INDENT)
            cost = f"~{row['index_tokens']:,} tokens, +{row['body_tokens']:,} open"
            facts = [f"{row['source']} · {cost}"]
            if row["tools"]:
                facts.append(f"tools: {', '.join(row['tools'])}")
            if evidence := self._evidence.get(row["path"]):
                facts.append(evidence.summary())
                if evidence.overlaps:
                    alike = f"its description overlaps with that of {evidence.overlaps}"
                    parts += text_parts(alike, "warning", _INDENT)
            if row["state"] == "untrusted":
                facts.append("/trust lets the model use it")
            parts += text_parts("\n".join(facts), "muted", _INDENT)
            if row["description"]:
                parts += text_parts(one_line(row["description"], 300), "", _INDENT)
        return parts

    def _headline(self, width: int) -> list[Line]:
        row = self.row
        state, ready = "open" if row.get("open") else row["state"], row["state"] == "ready"
        mark: Piece = ("● ", "success") if row.get("open") else ("○ " if ready else "· ", "muted")
        if row["problems"] and (row["errors"] or not row.get("open")) and state != "shadowed":
            mark = ("✗ ", "error") if row["errors"] else ("! ", "warning")
        role = {"open": "success", "broken": "error", "untrusted": "warning"}.get(state, "muted")
        tag: Piece = ("" if state == "ready" else f" {state}", role)
        name = shortened(row["name"], width - cells_of((mark, tag)))
        pieces = [mark, (name, "bold" if self.unfolded else "" if ready else "muted"), tag]
        if not self.unfolded and (room := width - cells_of(pieces)) > 9:
            pieces.append((shortened(f"  {row['description'][:width]}", room), "faint"))
        lines = [line_of(*pieces)]
        if progress := row.get("installing"):
            text = shortened(f"installing: {progress}", width - 2)
            lines.append(line_of((text, "primary"), gutter=_INDENT))
        elif row["errors"] and not self.unfolded:
            error = shortened(one_line(row["problems"][0], 400), width - 2)
            lines.append(line_of((error, "error"), gutter=_INDENT))
        return lines


class Skills(ChoiceView[Entry]):
    """Lists the skills, and switches, opens or edits the chosen one."""

    NEED_ENTRIES = ("edit", "switch", "open", "find")
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter,e", "edit", "Edit", id="skills.edit"),
        Binding("space", "switch", "On/off", id="skills.switch"),
        Binding("o", "open", "Open/release", id="skills.open"),
        Binding("n", "new", "New", id="skills.new"),
        Binding("t", "edit(True)", "Try", id="skills.try"),
        Binding("f", "find", "Find", id="skills.find"),
    ]

    def __init__(self) -> None:
        super().__init__(empty_text="Skills appear here.", id="skills")
        self._state: SkillsState = {"skills": [], "trial": None}
        self._loaded = asyncio.Event()
        self._evidence: dict[str, Evidence] = {}

    @property
    def rows(self) -> list[SkillRow]:
        return [entry.row for entry in self.entries]

    def handle(self, event: Event) -> None:
        if not (state := SKILLS.read(event)):
            return
        before = {_key(entry.row): entry.row for entry in self.entries}
        chosen = _key(self.entries[self.chosen].row) if before else None
        drafted = state.get("drafted") != self._state.get("drafted") and state.get("drafted")
        self._state, rows = state, state["skills"]
        self._loaded.set()
        # Unless the user is choosing, what has just changed comes into sight.
        changed = [n for n, row in enumerate(rows) if before and before.get(_key(row)) != row]
        kept = next((n for n, row in enumerate(rows) if _key(row) == chosen), self.chosen)
        entries = [Entry(row, self._evidence) for row in rows]
        self.show_entries(entries, changed[0] if changed and not self.has_focus else kept)
        if self.has_focus and any(rows[n].get("open") for n in changed):
            self.on_focus()
        if draft := next((row for row in rows if row["path"] == drafted), None):
            self._open_draft(draft)
        if before and not self.size and self.screen.is_active:
            self._tell_saves(before, {_key(row): row for row in rows})

    def on_focus(self) -> None:
        self._main.attempt(self._read_evidence())

    async def _read_evidence(self) -> None:
        from .....agent.features.skills.service import SkillsService

        await self._loaded.wait()
        service = (await self._main.client.ready()).service(SkillsService)
        with suppress(TransomError):  # /skills stats says why
            self._evidence.update(await service.evidence())
            self.choose(self.chosen)

    def _open_draft(self, row: SkillRow) -> None:
        """Unless the user has gone on to something else, whose keys the editor would take."""
        if self.screen.is_active and self._main.composer.is_empty:
            self._main.attempt(self._edit(row, trying=False))
        else:
            self.notify(f"/edit-skill {row['name']} opens the draft.")

    def _tell_saves(self, before: dict[str, SkillRow], now: dict[str, SkillRow]) -> None:
        """For when the pane is out of sight."""
        news = [f"{row['name']} is gone" for key, row in before.items() if key not in now]
        for key, row in now.items():
            if key not in before:
                news.append(f"{row['name']} was added")
            elif any(row[part] != before[key][part] for part in _SAVED_PARTS):
                news.append(f"{row['name']} was reloaded")
        if news:
            more = ", …" if len(news) > 3 else ""
            self.notify(f"Skill {', '.join(news[:3])}{more}", timeout=3)

    async def edit_named(self, name: str) -> None:
        await self._loaded.wait()
        if not (name := name or await self._pick("Edit a skill")):
            return
        if (row := self._named(name)) is None:
            guess = did_you_mean(name, (row["name"] for row in self.rows))
            raise TransomError(f"There is no skill {name}.{guess} /skills new NAME creates one.")
        await self._edit(row, trying=False)

    def action_edit(self, trying: bool = False) -> None:
        self._main.attempt(self._edit(self._row, trying=trying))

    def action_switch(self) -> None:
        self._send("enable" if self._row["state"] == "disabled" else "disable")

    def action_open(self) -> None:
        self._send("release" if self._row.get("open") else "open")

    def action_new(self) -> None:
        if not self._main.composer.is_empty:
            self.notify("The composer holds a draft. /skills new NAME creates a skill.")
        else:
            self._main.type_in("/skills new ")

    def action_find(self) -> None:
        async def find() -> None:
            if row := self._named(await self._pick("Find a skill")):
                self.choose(self.rows.index(row))

        self._main.attempt(find())

    @property
    def _main(self) -> MainScreen:
        return cast(MainScreen, self.screen)

    @property
    def _row(self) -> SkillRow:
        return self.entries[self.chosen].row

    def _named(self, name: str) -> SkillRow | None:
        found = [row for row in self.rows if row["name"] == name]
        return min(found, key=lambda row: row["state"] != "ready", default=None)

    def _send(self, verb: str) -> None:
        self._main.client.submit(Slash(f"/skills {verb} {self._row['name']}"))

    async def _pick(self, title: str) -> str:
        from ...screens.picker import Picker

        choices = {row["name"]: row["description"] for row in reversed(self.rows)}
        picker = Picker(title, dict(sorted(choices.items())))
        return await self._main.transom.push_screen_wait(picker) or ""

    async def _edit(self, row: SkillRow, *, trying: bool) -> None:
        from .....agent.features.skills.service import SkillsService
        from .editor import SkillEditor

        service = (await self._main.client.ready()).service(SkillsService)
        editor = SkillEditor(self._main, service, self._state, row, trying=trying)
        await self._main.transom.push_screen(editor)


def _key(row: SkillRow) -> str:
    return row["path"] or row["name"]
