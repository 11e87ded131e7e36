"""What Transom keeps about a worktree. It lies in the worktree's git folder, and goes with it."""

import hashlib
import re
from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..protocol.errors import ToolError
from ..protocol.messages import Json
from ..settings.home import changing, read_state, replace_file, write_state
from ..system.project import WORKTREE_RECORD
from .checkout import Version

_VERSION = 1


def name_of(version: Version | None) -> str:
    """What stands for a version in the record: its kind and its digest. Empty for none."""
    if version is None:
        return ""
    kind = "link" if version.is_link else "program" if version.is_executable else "file"
    return f"{kind}-{hashlib.sha256(version.data).hexdigest()}"


class Record:
    """A JSON object, and the versions of files that it names. See docs/internals/formats.md."""

    def __init__(self, git_folder: Path) -> None:
        self.path = git_folder / WORKTREE_RECORD
        self.folder = self.path.parent

    def read(self) -> Json:
        return read_state(self.path, _VERSION)

    @contextmanager
    def changing(self) -> Generator[dict[str, Any]]:
        with changing(self.path):
            yield (facts := self.read())
            write_state(self.path, _VERSION, facts)

    def keep(self, version: Version | None) -> str:
        if (name := name_of(version)) and version and not (self.folder / name).exists():
            replace_file(self.folder / name, version.data)
        return name

    def load(self, name: str) -> Version | None:
        if not name:
            return None
        if found := re.fullmatch(r"(link|program|file)-[0-9a-f]{64}", name):
            data = (self.folder / name).read_bytes()
            if name_of(version := Version(data, found[1] == "link", found[1] == "program")) == name:
                return version
        raise ToolError(f"{self.path} is damaged; repair or delete it.")
