"""Every profile, kept in step with the disk. A file that breaks keeps its last good version."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from ...formats.errors import YamlError
from ...formats.reader import decode, read_bytes
from ...interop.prompts import with_variables
from ...plugins.extensions import AgentProfile
from ...protocol.errors import SettingsError
from ...settings.schema import Settings
from ...system.stamps import Stamp, settled_stamp
from .folders import BUNDLED, Shelf, shelves
from .profile import DEFAULT_MAIN, MAIN, Profile, parse

_MAX_BYTES = 200_000


@dataclass(frozen=True)
class _File:
    stamp: Stamp | None
    profile: Profile | None
    error: str = ""


class Library:
    """The agent profiles from every source, and the problems found in them."""

    def __init__(self) -> None:
        self.profiles: dict[str, Profile] = {}
        """By name, with the main agent's."""
        self.problems: list[str] = []
        self.broken: dict[str, str] = {}
        """By name, the error of each file that cannot be read as it now is."""
        self.outranked: set[str] = set()
        """The names that a lower source also has."""
        self._files: dict[Path, _File] = {}

    def refresh(self, settings: Settings, plugged: Iterable[AgentProfile]) -> None:
        """It costs one stat for each file that has not changed."""
        before, self._files = self._files, {}
        self.profiles, self.problems, self.broken = {MAIN: DEFAULT_MAIN}, [], {}
        self.outranked = set()
        self._read_shelf(Shelf("bundled", BUNDLED), before)
        for each in plugged:
            if (name := each.name.lower()) != MAIN:
                profile = Profile(name, each.description, each.prompt, each.tools, source="plugin")
                self.profiles[name] = replace(profile, tier=each.tier, permission=each.permission)
        for shelf in shelves(settings):
            self._read_shelf(shelf, before)

    def _read_shelf(self, shelf: Shelf, before: dict[Path, _File]) -> None:
        here: dict[str, Path] = {}
        for path in shelf.files():
            file = self._files[path] = _read(path, shelf, before.get(path))
            name = file.profile.name if file.profile else _qualified(shelf, path.stem.lower())
            if name == MAIN and shelf.is_foreign:
                self.problems.append(f"{path} is ignored: `main` is the main agent's name.")
                continue
            if name in here:
                self.problems.append(f"{path} is ignored: {here[name].name} is also {name}.")
                continue
            here[name] = path
            self.outranked |= {name} & self.profiles.keys()
            self.broken.pop(name, None)
            if file.error:
                self.broken[name] = file.error
                kept = " The last good version stays in use." * bool(file.profile)
                self.problems.append(file.error + kept)
            if file.profile:
                self.profiles[name] = file.profile
                remarks = () if file.error else file.profile.remarks
                self.problems += (_at(path, line, remark) for line, remark in remarks)
            elif name != MAIN:  # the one that it was to replace may have more rights
                self.profiles.pop(name, None)


def _qualified(shelf: Shelf, name: str) -> str:
    return f"{shelf.plugin}:{name}" if shelf.plugin else name


def _read(path: Path, shelf: Shelf, known: _File | None) -> _File:
    stamp = settled_stamp(path)
    if known and stamp is not None and known.stamp == stamp:
        return known
    try:
        profile = parse(decode(read_bytes(path, _MAX_BYTES)), path, shelf.source)
        prompt = with_variables(profile.prompt, shelf.variables)
        return _File(stamp, replace(profile, name=_qualified(shelf, profile.name), prompt=prompt))
    except YamlError as error:
        problem = _at(path, error.line, error.problem)
    except SettingsError as error:
        problem = str(error)
    return _File(stamp, known.profile if known else None, problem)


def _at(path: Path, line: int, problem: str) -> str:
    return f"{path}, line {line}: {problem}" + "." * (problem[-1] != "?")
