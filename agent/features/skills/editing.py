"""A skill's files while they are edited."""

import os
from pathlib import Path

from ...files.endings import adopt_endings
from ...files.fetch import copy_folder
from ...files.text import EMPTY, TextFile, digest, load
from ...files.write import write_bytes
from ...protocol.text import with_lf
from ...settings.home import read_state, write_state
from ...settings.workspace_state import keeping_trust
from ...system.lock import editing
from . import cases, code
from .document import CASES, Document, Problem, parse_skill
from .install import TOOLS_TEMPLATE
from .scan import files_in

_DRAFT_VERSION = 1


class Buffer:
    """One file being edited. Unsaved text is kept as a draft, which outlives a quit or a crash."""

    def __init__(self, skill: "SkillFiles", name: str) -> None:
        self.name, self._skill = name, skill
        self._take(self._on_disk())
        if (draft := read_state(self._draft, _DRAFT_VERSION)) and draft["text"] != self.text:
            self.text, self._base = draft["text"], draft["base"]

    @property
    def unsaved(self) -> bool:
        return self.text != self._saved

    @property
    def is_new(self) -> bool:
        return self._file is None

    def changed_outside(self) -> bool:
        return _version(self._on_disk()) != self._base

    def reload(self) -> None:
        self._take(self._on_disk())
        self.keep_draft()

    def save(self) -> None:
        file = self._on_disk() or self._file or EMPTY
        data = file.encode(adopt_endings(file.text, self.text, "\n"))
        self._skill.copy_if_bundled()
        with editing(path := self._skill.folder / self.name), keeping_trust(self._skill.home, path):
            write_bytes(path, data, self.name)
        self.reload()

    def keep_draft(self) -> None:
        if self.unsaved:
            draft = {"path": str(self._skill.target / self.name), "base": self._base}
            write_state(self._draft, _DRAFT_VERSION, {**draft, "text": self.text})
        else:
            self._draft.unlink(missing_ok=True)

    @property
    def _draft(self) -> Path:
        name = digest(os.fsencode(self._skill.target / self.name))[:16]
        return self._skill.home / "drafts" / f"{name}.json"

    def _on_disk(self) -> TextFile | None:
        return load(self._skill.folder / self.name, self.name)

    def _take(self, file: TextFile | None) -> None:
        self._file, self._base = file, _version(file)
        missing = {code.FILE: TOOLS_TEMPLATE, CASES: cases.TEMPLATE}.get(self.name, "")
        self.text = self._saved = with_lf(file.text) if file else missing


class SkillFiles:
    """The files of a skill that is being edited."""

    def __init__(self, path: Path, home: Path, *, bundled: bool) -> None:
        self.home, self.folder, self.main = home, path.parent, path.name
        self.target = home / "skills" / self.folder.name if bundled else self.folder
        """Where saves go: an upgrade would overwrite a bundled skill."""
        if self.target.exists():
            self.folder = self.target
        self.buffers: dict[str, Buffer] = {
            name: Buffer(self, name) for name in (self.main, code.FILE)
        }

    @property
    def path(self) -> str:
        return str(self.folder / self.main)

    @property
    def unsaved(self) -> list[Buffer]:
        return [buffer for buffer in self.buffers.values() if buffer.unsaved]

    @property
    def main_buffer(self) -> Buffer:
        return self.buffer(self.main)

    @property
    def tools_buffer(self) -> Buffer:
        return self.buffer(code.FILE)

    @property
    def cases_buffer(self) -> Buffer:
        return self.buffer(CASES)

    @property
    def is_bundled(self) -> bool:
        """Whether a save will first make the user's own copy."""
        return self.folder != self.target

    def names(self) -> list[str]:
        return list(
            dict.fromkeys([self.main, code.FILE, *self.buffers, *files_in(str(self.folder))])
        )

    def buffer(self, name: str) -> Buffer:
        if name not in self.buffers:
            self.buffers[name] = Buffer(self, name)
        return self.buffers[name]

    def copy_if_bundled(self) -> None:
        if self.is_bundled and not self.target.exists():
            copy_folder(str(self.folder), self.target)
        self.folder = self.target

    def document(self) -> Document:
        return parse_skill(self.main_buffer.text, self.folder.name, self.main)

    def tools(self) -> dict[str, list[str]]:
        buffer = self.tools_buffer
        absent = buffer.is_new and not buffer.unsaved
        return {} if absent else code.parse({code.FILE: buffer.text}).tools

    def problems(self) -> list[Problem]:
        """Of the text as it is typed, the worst first."""
        found = list(self.document().problems)
        for name, buffer in self.buffers.items():
            if name.endswith(".py") and (wrong := code.parse({code.FILE: buffer.text}).problem):
                found.append(Problem("error", name, wrong.line, wrong.text))
        typed = self.buffers.get(CASES)
        found += (cases.parse(typed.text) if typed else cases.read(str(self.folder)))[1]
        return sorted(found, key=lambda problem: problem.level != "error")


def _version(file: TextFile | None) -> str:
    return digest(file.data) if file else ""
