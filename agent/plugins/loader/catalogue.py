"""Which plugins there are, which of them may start, and in what order. No plugin's code runs."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from ...protocol.errors import SettingsError, ToolError
from ...protocol.messages import Json
from ...protocol.text import did_you_mean, one_line, plain
from ...settings.portable import MANIFEST, is_portable, read_portable
from ...settings.schema import Settings
from ...settings.sections import Section
from .discovery import Location, find_plugins
from .manifest import Manifest, checked, read_manifest

State = Literal["ready", "disabled", "untrusted", "shadowed", "broken"]

_NONE = "No plugins are installed. `transom plugins add URL|FOLDER|NAME` installs one."
_MARKS = {"running": "✓", "ready": "✓", "failed": "✗", "broken": "✗"}
_ADVICE = {
    "untrusted": "It starts once you trust this folder: /trust, or --trust.",
    "shadowed": "Another plugin of this name comes first.",
}


class _Enabled(Section):
    enabled: bool = True


@dataclass
class Entry:
    """One installed plugin, and whether it may start."""

    name: str
    location: Location
    manifest: Manifest | None = None
    state: State = "ready"
    problem: str = ""
    is_portable: bool = False
    """It has no code to start; `settings/portable.py` hands out its parts."""
    remarks: Sequence[str] = ()
    """On its parts that do not work."""

    @property
    def needs(self) -> list[str]:
        return [each.name for each in self.manifest.requires] if self.manifest else []

    def row(self) -> Json:
        """As `transom plugins --json` gives it."""
        return {
            "name": self.name,
            "version": self.manifest.version if self.manifest else "",
            "description": self.manifest.description if self.manifest else "",
            "state": self.state,
            "source": self.location.source,
            "path": self.location.folder,
            "problems": [self.problem] if self.problem else [*self.remarks],
        }

    def mark_broken(self, problem: str) -> None:
        self.state, self.problem = "broken", problem


@dataclass
class Catalogue:
    """Every installed plugin, with remarks on settings that name none."""

    entries: list[Entry] = field(default_factory=list[Entry])
    order: list[Entry] = field(default_factory=list[Entry])
    """Those with code that are ready, as they start."""
    remarks: list[str] = field(default_factory=list[str])

    def find(self, name: str) -> Entry:
        """The one with precedence, if several have this name."""
        named = [each for each in self.entries if each.name == name]
        if not named:
            guess = did_you_mean(name, [each.name for each in self.entries])
            raise ToolError(f"There is no plugin {one_line(name, 64)}.{guess}")
        return min(named, key=lambda each: each.state in ("untrusted", "shadowed"))


def read_catalogue(settings: Settings) -> Catalogue:
    entries = [_entry(settings, location) for location in find_plugins(settings)]
    winners: dict[str, Entry] = {}
    for entry in entries:
        if entry.location.untrusted:
            entry.state = "untrusted"
        elif winners.setdefault(entry.name, entry) is not entry:
            entry.state = "shadowed"
        else:
            try:
                entry.state = entry.state if is_enabled(settings, entry.name) else "disabled"
            except SettingsError as error:
                entry.mark_broken(str(error))
    known = {each.name: each for each in entries} | winners
    remarks = [
        f"The settings name a plugin {one_line(name)}, which is not installed."
        + did_you_mean(name, known)
        for name in settings.plugins
        if name not in known
    ]
    missing = (path for path in settings.plugins_paths if not path.is_dir())
    remarks += (f"`plugins_paths` names {path}, which is not a folder." for path in missing)
    return Catalogue(entries, _in_order(known), remarks)


def listing(rows: Sequence[Json], remarks: Sequence[str] = ()) -> str:
    """Rows as `/plugins` and `transom plugins` show them."""
    lines: list[str] = []
    for each in sorted(rows, key=lambda each: each["name"]):
        mark = _MARKS.get(each["state"], "○")
        mark = "!" if mark == "✓" and each["problems"] else mark
        title = f"{mark} {each['name']} {each['version']}".rstrip()
        lines.append(f"{title} · {each['state']} · {each['source']}")
        below = (each["description"], _ADVICE.get(each["state"]), *each["problems"])
        lines += (f"  {text}" for text in below if text)
    return plain("\n".join([*(lines or [_NONE]), *remarks]))


def is_enabled(settings: Settings, name: str) -> bool:
    switch = {"enabled": settings.plugins.get(name, {}).get("enabled")}
    return checked(_Enabled, switch, prefix=f"plugins.{name}.").enabled


def _entry(settings: Settings, location: Location) -> Entry:
    entry = Entry(one_line(location.name, 64), location)
    try:
        if not location.folder:
            package = one_line(location.package)
            raise SettingsError(f"Its entry point, {package}, is no package with a {MANIFEST}.")
        if is_portable(location.folder):
            read = read_portable(settings, location.folder)
            entry.manifest = Manifest(read.name, read.version, read.description, (), 0)
            entry.is_portable, entry.remarks = True, [*map(str, read.remarks)]
        else:
            entry.manifest = read_manifest(location.folder, location.name)
        entry.name = entry.manifest.name
    except SettingsError as error:
        entry.mark_broken(str(error))
    return entry


def _in_order(known: dict[str, Entry]) -> list[Entry]:
    """The highest priority first, each after what it needs. One that cannot start breaks."""
    order: dict[str, Entry] = {}

    def visit(entry: Entry, path: list[str]) -> None:
        if entry.state != "ready" or entry.name in order:
            return
        if entry.name in path:
            cycle = path[path.index(entry.name) :]
            for name in cycle:
                known[name].mark_broken(f"It is in a cycle: {' → '.join([*cycle, entry.name])}.")
            return
        assert entry.manifest
        for need in entry.manifest.requires:
            if other := known.get(need.name):
                visit(other, [*path, entry.name])
            if entry.problem:
                return
            if not (other and other.manifest and other.state == "ready"):
                state = other.state if other else "not installed"
                entry.mark_broken(f"It needs the plugin {need.name}, which is {state}.")
                return
            if other.is_portable:
                entry.mark_broken(f"It needs the plugin {need.name}, which has no code to offer.")
                return
            if not need.specifier.contains(other.manifest.version, prereleases=True):
                entry.mark_broken(f"It needs {need}, and that is at {other.manifest.version}.")
                return
        order[entry.name] = entry

    for entry in sorted(known.values(), key=lambda each: (-_priority(each), each.name)):
        visit(entry, [])
    return [each for each in order.values() if not each.is_portable]


def _priority(entry: Entry) -> int:
    return entry.manifest.priority if entry.manifest else 0
