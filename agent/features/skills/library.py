"""The catalogue of skills and command files, and which of them are usable."""

import gc
import os
import threading
import time
from collections.abc import Collection, Generator, Iterable, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from ...context.tokens import estimate
from ...protocol.errors import ToolError
from ...protocol.panes import SkillRow, SkillStatus
from ...protocol.text import counted, did_you_mean, one_line, slug, valid_unicode
from ...settings.schema import Settings
from ...tools.tool import ToolSet
from . import cache
from .code import Code
from .document import Document, Problem
from .scan import LEARNED, DiskCache, Found, Root, Scan, command_roots, read_again, skill_roots

_SAVE_SECONDS = 0.03
_SMALL, _LARGE = 150, 300
"""In paths to check, and in skills."""
_WORTH_CACHING = 20
"""So many of a folder's skills must be missing from its cache before that is written anew."""


@dataclass
class Skill:
    """A skill, a command file or a built-in tool set, with its state. It is never changed."""

    document: Document
    """The last good version, if there has been one. So is `code`."""
    source: str
    state: SkillStatus
    path: str = ""
    code: Code | None = None
    problems: tuple[Problem, ...] = ()
    toolset: ToolSet | None = None
    plugin: str = ""

    @property
    def name(self) -> str:
        return self.document.name

    @property
    def folder(self) -> str:
        return os.path.dirname(self.path)

    @property
    def errors(self) -> list[str]:
        return [str(problem) for problem in self.problems if problem.level == "error"]

    @cached_property
    def row(self) -> SkillRow:
        """What the pane and `transom skills --json` are told."""
        built_in = [tool.name for tool in self.toolset.tools] if self.toolset else []
        problems = self.problems
        index_line = f"- {self.name}: {self.document.description}\n"
        in_index = self.state == "ready" and self.document.for_model
        return {
            "name": self.name,
            "description": self.document.description,
            "path": valid_unicode(self.path),
            "state": self.state,
            "problems": [*map(str, problems)],
            "errors": len(self.errors) if problems else 0,
            "source": self.source,
            "tools": list(self.code.tools) if self.code else built_in,
            "version": self.code.version if self.code else "",
            "body_version": self.document.body_version,
            "index_tokens": estimate(index_line) if in_index else 0,
            "body_tokens": self.document.body_tokens,
        }


@dataclass(frozen=True)
class Catalogue:
    """The library at one moment, in order of precedence."""

    skills: Sequence[Skill] = ()
    commands: Sequence[Skill] = ()
    problems: Sequence[str] = ()
    claims: Sequence[str] = ()
    """What the project holds that waits for trust."""

    @cached_property
    def ready(self) -> dict[str, Skill]:
        return {skill.document.name: skill for skill in self.skills if skill.state == "ready"}

    @cached_property
    def with_triggers(self) -> list[Document]:
        documents = (skill.document for skill in self.offered)
        return [each for each in documents if each.keywords or each.patterns]

    @cached_property
    def paths(self) -> set[str]:
        return {skill.path for skill in self.skills}

    @cached_property
    def offered(self) -> list[Skill]:
        """What the model may open. Built-in tools lead, so that a full index still names them."""
        skills = [skill for skill in self.ready.values() if skill.document.for_model]
        return [s for s in skills if s.toolset] + [s for s in skills if not s.toolset]

    @cached_property
    def digests(self) -> dict[str, int]:
        """Of each offered skill's description."""
        documents = (skill.document for skill in self.offered)
        return {each.name: each.description_version for each in documents}

    @cached_property
    def unattended(self) -> "Catalogue":
        """For a run that nobody attends: without the skills learned about the user."""
        skills = [skill for skill in self.skills if skill.source != LEARNED["user"]]
        return self if len(skills) == len(self.skills) else replace(self, skills=skills)

    def replacing(self, old: Skill, new: Skill) -> "Catalogue":
        """Both are ready and offered, under one name and path. It is quick for any size."""
        made = replace(self, skills=[new if each is old else each for each in self.skills])
        vars(made).update(
            ready=self.ready | {new.name: new},
            offered=[new if each is old else each for each in self.offered],
            digests=self.digests | {new.name: new.document.description_version},
            paths=self.paths,
        )
        return made

    def find(self, name: str, among: Iterable[Skill] | None = None) -> Skill:
        """By its name, however that is spelled, or its folder's. One that is ready comes first."""
        skills = sorted(self.skills if among is None else among, key=lambda s: s.state != "ready")
        for skill in skills:
            if skill.document.name == name:
                return skill
        for skill in skills:
            if (slug(name) or name) in (slug(skill.name), os.path.basename(skill.folder) or None):
                return skill
        plugin, _, short = name.partition(":")
        for skill in skills if short else ():
            if skill.name == short and skill.plugin == plugin:
                return skill
        guess = did_you_mean(name[:100], (skill.name for skill in skills))
        raise ToolError(f"There is no skill {one_line(name, 100)}.{guess}")

    def meant_by_model(self, name: str, opened: Sequence[Skill] = ()) -> Skill:
        if (skill := self.ready.get(name)) and skill.document.for_model:
            return skill
        broken = [skill for skill in self.skills if skill.state == "broken"]
        return self.find(name, [*opened, *self.offered, *broken])


class Library:
    """Keeps the catalogue up to date with the disk and the settings."""

    def __init__(self) -> None:
        self.catalogue = Catalogue()
        self.checked_at = -1.0
        """When it last began to check every `SKILL.md`, by the monotonic clock."""
        self._lock = threading.Lock()
        self._scan = Scan()
        self._folders: dict[str, Found] = {}
        self._inputs: tuple[Settings, Sequence[ToolSet]] | None = None
        self._roots: dict[Root, Root] = {}
        """One object for each, by which a scan tells that a skill's root is the same."""

    @property
    def is_small(self) -> bool:
        """Whether a scan takes less time than handing it to a thread would."""
        reads = len(self._scan.disk) + 2 * len(self._folders)
        return self._inputs is not None and reads < _SMALL and not self._lock.locked()

    @property
    def is_large(self) -> bool:
        """Whether checking every skill takes long enough to be felt at each step."""
        return len(self._folders) > _LARGE

    @property
    def is_read(self) -> bool:
        return self._inputs is not None

    @property
    def folders(self) -> Collection[str]:
        """The skills' own."""
        return self._folders.keys()

    def watched(self) -> list[str]:
        """A change to anything that was read shows at, or directly in, one of these."""
        own = (path for found in [*self._folders.values()] for path in found.watched)
        return [*self._scan.disk.watched, *own]

    def holds(self, path: str) -> bool:
        """Whether a change at this path is found without checking every skill."""
        parents = map(str, Path(path).parents)
        is_searched = os.path.dirname(path) in self._scan.disk
        return is_searched or any(each in self._folders for each in parents)

    def is_current(self, settings: Settings, toolsets: Sequence[ToolSet]) -> bool:
        same = self._same_places(settings, toolsets)
        return same and not any(found.changed() for found in self._folders.values())

    def update(
        self,
        settings: Settings,
        toolsets: Sequence[ToolSet] = (),
        *,
        since: float | None = None,
        suspects: Collection[str] = (),
    ) -> Catalogue:
        """Blocks; any thread may call it. The catalogue is replaced only if it differs.

        With `since`, a large library looks only for new and deleted skills, at those that hold a
        path in `suspects`, and at each `SKILL.md` unless it has done so since that time.
        """
        with self._lock, _collector_paused():
            roots = skill_roots(settings) if not self._same_settings(settings) else []
            cached = [root for root in roots if root not in self._roots]
            known = self._folders
            for root in cached:
                if stored := cache.load(settings.home, self._roots.setdefault(root, root)):
                    known = stored | known
            if cached:
                self.checked_at = -1
            stale = self._stale(known, since, suspects)
            same_places = self._same_places(settings, toolsets)
            if same_places:
                stale = {folder for folder in stale if not self._take_edit(folder)}
            if stale or not same_places:
                if stale:
                    known = {folder: each for folder, each in known.items() if folder not in stale}
                self._rebuild(settings, toolsets, known)
                for root in cached:
                    self._keep_cache(settings.home, self._roots[root], known, stale)
            return self.catalogue

    def _same_settings(self, settings: Settings) -> bool:
        return self._inputs is not None and self._inputs[0] is settings

    def _same_places(self, settings: Settings, toolsets: Sequence[ToolSet]) -> bool:
        same = self._inputs and self._same_settings(settings) and self._inputs[1] == toolsets
        return bool(same) and not self._scan.disk.changed()

    def _stale(
        self, known: dict[str, Found], since: float | None = None, suspects: Collection[str] = ()
    ) -> set[str]:
        """The folders of the skills that have changed."""
        if since is None or len(known) <= _LARGE:
            self.checked_at = time.monotonic()
            return {folder for folder, found in known.items() if found.changed()}
        around = {str(each) for path in map(Path, suspects) for each in (path, *path.parents)}
        stale = {folder for folder in around & known.keys() if known[folder].changed()}
        if self.checked_at < since:
            self.checked_at = time.monotonic()
            stale.update(folder for folder, found in known.items() if found.document_changed())
        return stale

    def _take_edit(self, folder: str) -> bool:
        """Take in the usual save, which changes no other skill's state, without a scan."""
        found = self._folders[folder]
        old = self.catalogue.ready.get(found.document.name)
        if not (old and old.path == found.path and (again := read_again(found))):
            return False
        [new] = _with_states([again], [old], set())
        if not (new.name == old.name and new.document.for_model and old.document.for_model):
            return False
        self._folders[folder] = again
        if new is not old:
            self.catalogue = self.catalogue.replacing(old, new)
        return True

    def _rebuild(
        self, settings: Settings, toolsets: Sequence[ToolSet], known: dict[str, Found]
    ) -> None:
        scan = self._rescan(settings, known)
        folders = _by_folder(scan)
        if any(map(os.path.isdir, self._folders.keys() - folders.keys())):
            time.sleep(_SAVE_SECONDS)  # some editors move a file away before they write it
            folders = _by_folder(scan := self._rescan(settings, known))
        catalogue = _catalogue(scan, settings, toolsets, self.catalogue)
        if catalogue != self.catalogue:
            self.catalogue = catalogue
        self._scan, self._folders, self._inputs = scan, folders, (settings, toolsets)

    def _rescan(self, settings: Settings, known: dict[str, Found]) -> Scan:
        scan = Scan(DiskCache(self._scan.disk), known)
        roots = [self._roots.setdefault(root, root) for root in skill_roots(settings)]
        # A folder counts where it is met first, so an untrusted link must not get there first.
        for root in sorted(roots, key=lambda root: not root.trusted):
            scan.add_skills(root)
        rank = {id(root): roots.index(root) for root in roots}
        scan.skills.sort(key=lambda found: rank[id(found.root)])
        if settings.learning.enabled:  # last, so that they shadow nothing
            scan.add_learned(settings)
        for root in sorted(command_roots(settings), key=lambda root: not root.trusted):
            scan.add_commands(root)
        return scan

    def _keep_cache(self, home: Path, root: Root, known: Collection[str], stale: set[str]) -> None:
        own = {folder: each for folder, each in self._folders.items() if each.root is root}
        read = [own[folder] for folder in own.keys() - known]
        gone = sum(folder.startswith(f"{root.path}/") for folder in stale - own.keys())
        if sum(map(cache.can_store, read)) + gone >= _WORTH_CACHING:
            cache.save(home, root, own.values())


@contextmanager
def _collector_paused() -> Generator[None]:
    """A large library makes so many objects, and no garbage, that collecting doubles the time."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def _by_folder(scan: Scan) -> dict[str, Found]:
    return {found.watched[0]: found for found in scan.skills if found.watched}


def skills_in(folder: Path) -> list[Skill]:
    """The skills of one folder, which may itself be one."""
    scan = Scan()
    scan.add_skills(Root(str(folder), "folder"))
    return _with_states(scan.skills, (), set())


def _catalogue(
    scan: Scan, settings: Settings, toolsets: Sequence[ToolSet], old: Catalogue
) -> Catalogue:
    disabled = set(settings.skills.disabled)
    skills = _with_states(scan.skills, old.skills, disabled)
    reserved = {each.name for each in toolsets} | {each.document.name for each in scan.commands}
    for at, skill in enumerate(skills):
        if skill.document.name in reserved and skill.source in LEARNED.values():
            skills[at] = replace(skill, state="shadowed")
    taken = {skill.document.name for skill in skills if skill.state == "ready"}
    for each in toolsets:
        state = "disabled" if each.name in disabled else "shadowed" if each.name in taken else None
        document = Document(each.name, each.description, each.instructions, for_user=False)
        skills.append(Skill(document, "built-in", state or "ready", toolset=each))
    commands = _with_states(scan.commands, old.commands, set())
    claims = [*_claim("skills", skills), *_claim("commands", commands)]
    return Catalogue(skills, commands, scan.problems, claims)


def _with_states(found: list[Found], before: Sequence[Skill], disabled: set[str]) -> list[Skill]:
    earlier = {skill.path: skill for skill in before}
    winners: dict[str, str] = {}
    skills: list[Skill] = []
    for each in found:
        document, code, old = each.document, each.code, earlier.get(each.path)
        # The usual case, for which a large library has no time to spare.
        if (
            old
            and (old.document is document and old.code is code and not old.problems)
            and (old.state == "ready" and old.source == each.root.source and each.root.trusted)
            and (document.name not in disabled and document.name not in winners)
        ):
            winners[document.name] = each.path
            skills.append(old)
            continue
        problems = [*document.problems]
        if code and code.problem:
            problems.append(code.problem)
        if document.broken and old and not old.document.broken:
            document = old.document
        if code and code.problem and old and old.code and not old.code.problem:
            code = old.code
        if (plugin := each.root.plugin) and document.name in winners and ":" not in document.name:
            document = replace(document, name=f"{plugin}:{document.name}")
        state: SkillStatus = "ready"
        if not each.root.trusted:
            state = "untrusted"
        elif document.name in disabled:
            state = "disabled"
        elif document.broken:
            state = "broken"
        elif (winner := winners.setdefault(document.name, each.path)) != each.path:
            state = "shadowed"
            file = os.path.basename(each.path)
            problems.append(Problem("advice", file, 0, f"{winner} has the same name, and wins"))
        if problems:
            problems.sort(key=lambda problem: problem.level != "error")
        skill = Skill(document, each.root.source, state, each.path, code, tuple(problems))
        skill.plugin = plugin
        skills.append(old if old and old == skill else skill)
    return skills


def _claim(kind: str, skills: list[Skill]) -> list[str]:
    names = [
        f"{skill.name} (with Python tools)" if skill.code else skill.name
        for skill in skills
        if skill.state == "untrusted"
    ]
    more = f" and {counted(len(names) - 8, 'other')}" if len(names) > 8 else ""
    return [f"{kind}: {', '.join(names[:8])}{more}"] if names else []
