"""Allow, ask or deny: one action, weighed against a level and the user's rules."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from ..protocol.messages import PERMISSIONS, Permission
from ..system.hosts import domain_of
from ..system.paths import real, within
from .actions import Action, ReachHost, ReadPath, RunCommand, Terms, UseTool, Verdict, WritePath
from .places import Places
from .rules import PathRule, Rules, ShellRule, path_rule
from .shell import examine
from .shell.findings import UNREADABLE, Access, Findings, Part
from .shell.tree import TreeScan, TreeTooLargeError

_rank = PERMISSIONS.index
# Interpreters, headers and libraries, which a compiler or a build tool is often told about.
_SYSTEM_FOLDERS = ("/usr", "/bin", "/sbin", "/lib", "/lib64", "/opt", "/nix")
_MAY_BE_A_SHELL = r"(?i)sh\b|shell|\b(su|sudo|login|tmux|screen|nix|docker|podman|kubectl)\b"
_CONVERSATIONS = ("sessions", "search", "workspaces", "schedule", "peers")


@dataclass(frozen=True, slots=True)
class _Concern:
    """One thing about an action that some level or rule minds."""

    needs: Permission
    reason: str = ""
    only_reads: bool = False
    """`read-only` asks about it, and does not refuse."""
    refuses: bool = False
    """Below `needs` it is denied, not asked about."""
    cleared: bool = False
    """An allow rule answers the question."""
    offer: str | None = None
    """The allow rule that Review may offer to save."""
    cure: str = ""


@dataclass(frozen=True, slots=True)
class _Ruling:
    """A deny or ask rule that covers the action."""

    denies: bool
    rule: str
    subject: str = "it"

    @property
    def reason(self) -> str:
        return f"the {'deny' if self.denies else 'ask'} rule {self.rule} covers {self.subject}"


_Objection = _Concern | _Ruling


@dataclass
class Policy:
    """Judges actions by one moment's settings. Build a new one when they change."""

    workspace: Path
    home: Path
    add_dirs: Sequence[Path] = ()
    protected: Sequence[Path] = ()
    allow: Sequence[str] = ()
    ask: Sequence[str] = ()
    deny: Sequence[str] = ()
    readable: Sequence[Path] = ()

    def judge(self, action: Action, level: Permission) -> Verdict:
        match action:
            case RunCommand():
                findings = self._examine(action)
            case ReadPath() | WritePath():
                mode = "read" if isinstance(action, ReadPath) else "write"
                findings = Findings(accesses=[Access(str(self.workspace / action.path), mode)])
            case UseTool() | ReachHost():
                findings = Findings()
        verdict = self._weigh(action, findings, level)
        if isinstance(action, RunCommand):
            verdict = replace(verdict, terms=self._terms(findings))
        if verdict.rules:
            saved = replace(self, allow=[*self.allow, *verdict.rules])
            if saved._weigh(action, findings, level).decision != "allow":
                return replace(verdict, rules=())
        return verdict

    def _examine(self, action: RunCommand) -> Findings:
        findings = examine(action.line, self._places.workspace, str(self.home))
        if action.typed_into and not re.search(_MAY_BE_A_SHELL, action.typed_into):
            # Python or SQL is no shell command. What the rough reading found still counts.
            for part in findings.parts:
                part.danger = "" if part.danger == UNREADABLE else part.danger
        return findings

    def judge_change(
        self, path: str, level: Permission, terms: Terms, *, is_noise: bool = False
    ) -> Verdict:
        """Whether a rehearsed command's change to a real path may land."""
        found = [*self.minds(path)]
        if not (is_noise or self._places.is_inside(path)):
            reason = f"it changes {path}, which is outside the workspace"
            found.append(_Concern("full", reason, cleared=self._may_write(path)))
        lands = is_noise or terms.lands or self._may_write(path)
        return _decide([*found, _Concern("auto-edit", cleared=lands)], level, False, True)

    def judge_git_work(self, level: Permission, terms: Terms) -> Verdict:
        """Of changes to the index, objects and refs, which are no protected write."""
        return _decide([_Concern("auto-edit", cleared=terms.lands)], level, False, True)

    def minds(self, path: str, *, secrets: bool = True) -> Iterator[_Objection]:
        """What is against writing a real path, at any level below `full`."""
        yield from self._rulings_on_path("write", [path])
        yield from self._protections([path], vouched=False)
        if secrets:
            yield from self._secrets("write", [path], vouched=False)

    @property
    def restricts_writes(self) -> bool:
        return any(rules.paths["write"] for _, rules in self._restrictions)

    @property
    def read_restrictions(self) -> list[PathRule]:
        return [rule for _, rules in self._restrictions for rule in rules.paths["read"]]

    @property
    def allowed_places(self) -> list[str]:
        """The files and folders that allow rules name whole for reading."""
        return [place for rule in self._allowed.paths["read"] for place in rule.whole_places]

    def hides(self, path: Path) -> bool:
        """Whether a search must leave this file's text out."""
        named = str(self.workspace / path)
        return self._hides(_spellings(named, real(named)))

    def hides_real(self, path: str) -> bool:
        """Like `hides`, and far quicker, for an absolute path that leads through no link."""
        return self._hides([path])

    def _hides(self, spellings: Sequence[str]) -> bool:
        return any(self._rulings_on_path("read", spellings)) or any(
            not concern.cleared for concern in self._secrets("read", spellings, vouched=False)
        )

    def allow_rules_for(self, action: Action) -> tuple[str, ...]:
        """The allow rules that cover the action, or a part of it."""
        return tuple(dict.fromkeys(filter(None, self._covering(action))))

    def _covering(self, action: Action) -> Iterator[str | None]:
        rules = self._allowed
        if isinstance(action, UseTool):
            yield rules.for_tool(action.name)
        elif isinstance(action, ReachHost):
            yield rules.for_host(action.host) or f"web({action.host}) for this session"
        elif isinstance(action, RunCommand):
            findings = self._examine(action)
            for link in (link for part in findings.parts for link in _chain(part)):
                yield from (rule.text for rule in rules.shell if rule.matches(link.words))
            for access in findings.accesses:
                kind = "write" if access.mode == "write" else "read"
                yield rules.for_path(kind, [real(access.path)], os.path.isdir(access.path))
        else:
            kind, path = "read" if isinstance(action, ReadPath) else "write", action.path
            yield rules.for_path(kind, [str(path), real(path)], path.is_dir())

    @cached_property
    def _places(self) -> Places:
        return Places(self.workspace, self.home, self.add_dirs, self.protected, self.readable)

    @cached_property
    def _allowed(self) -> Rules:
        return Rules(self.allow, self._places.workspace, self._places.roots)

    @cached_property
    def _restrictions(self) -> list[tuple[bool, Rules]]:
        workspace = self._places.workspace
        return [
            (denies, Rules(texts, workspace, [*self._places.roots, "/"]))
            for denies, texts in ((True, self.deny), (False, self.ask))
        ]

    def _weigh(self, action: Action, findings: Findings, level: Permission) -> Verdict:
        if isinstance(action, UseTool):
            return _decide(self._on_tool(action), level, False, may_write=not action.read_only)
        if isinstance(action, ReachHost):
            return _decide(self._on_host(action), level, False, may_write=False)
        is_command = isinstance(action, RunCommand)
        objections = [*self._on_line(action.line, findings)] if is_command else []
        if is_command and action.where == "sandbox":
            objections += self._in_sandbox(findings)
            return _decide(objections, level, action.by_user, findings.may_write)
        objections += (found for part in findings.parts for found in self._on_part(part))
        if is_command and action.typed_into:
            needs = "full" if action.where == "outside" else "auto"
            objections.append(_Concern(needs, "the program may do anything with it"))
        if is_command and action.where == "outside":
            objections[:0] = self._on_leaving(findings)
        scan = TreeScan(self._places.workspace)
        for access in {(a, id(a.part)): a for a in findings.accesses}.values():
            objections += self._on_access(access, is_command)
            objections += self._on_sweep(access, scan)
        may_write = findings.may_write or (is_command and bool(action.typed_into))
        return _decide(objections, level, is_command and action.by_user, may_write)

    def _in_sandbox(self, findings: Findings) -> Iterator[_Objection]:
        """What it touches is judged afterwards. Only rules, and danger to a server, come first."""
        for part in findings.parts:
            found = self._on_part(part)
            yield from (each for each in found if isinstance(each, _Ruling) or part.reaches_far)
        for access in findings.accesses:
            kind = "write" if access.mode == "write" else "read"
            spellings = _spellings(access.path, real(access.path))
            rulings = self._rulings_on_path(kind, spellings, os.path.isdir(access.path))
            yield from (each for each in rulings if each.denies or kind == "read")

    def _on_leaving(self, findings: Findings) -> Iterator[_Concern]:
        reason = "it asks to run outside the sandbox, with all of your rights"
        for part in _acting(findings) or [Part()]:
            yield _Concern("full", reason, cleared=self._allows(part), offer=part.offer)

    def _terms(self, findings: Findings) -> Terms:
        acting = _acting(findings)
        covering = [*self._allowed.shell, *self._allowed.changes]
        uncovered = [part for part in acting if not self._allows(part, covering)]
        dangers = (
            p.danger for p in acting if not (p.reaches_far or self._vouches_for(p, covering))
        )
        # A redirect is no part of the command that a rule names.
        redirects = any(
            each.mode == "write" and not each.part
            for each in findings.accesses
            if each.path != os.devnull
        )
        offers = [None if part.danger else part.offer for part in uncovered]
        reads = [each for each in findings.accesses if each.mode == "read"]
        return Terms(
            danger=next(filter(None, dangers), ""),
            lands=bool(acting) and not uncovered and not redirects,
            is_trusted=bool(acting) and all(map(self._allows, acting)),
            offers=()
            if redirects or None in offers
            else tuple({f"changes{offer.removeprefix('shell')}": 0 for offer in offers if offer}),
            granted=tuple(real(each.path) for each in reads if self._grants(each)),
            named=tuple(os.path.normpath(each.path) for each in findings.accesses),
        )

    def _grants(self, access: Access) -> bool:
        """By an exact rule for the command, an allow rule, or an ask rule that has had its yes."""
        path = real(access.path)
        if self._spells_out(access) or any(self._rulings_on_path("read", [path])):
            return True
        return bool(self._allowed.for_path("read", [path])) and not self.hides_real(path)

    def _may_write(self, path: str) -> bool:
        return self._allowed.for_path("write", [path]) is not None

    def _on_tool(self, tool: UseTool) -> Iterator[_Objection]:
        for denies, rules in self._restrictions:
            if rule := rules.for_tool(tool.name):
                yield _Ruling(denies, rule)
        if not tool.read_only:
            cleared = self._allowed.for_tool(tool.name) is not None
            offer = f"tool({tool.name})" if not set("*?[\n") & set(tool.name) else None
            yield _Concern("auto", tool.about, cleared=cleared, offer=offer)

    def _on_host(self, reach: ReachHost) -> Iterator[_Objection]:
        for denies, rules in self._restrictions:
            if rule := rules.for_host(reach.host):
                yield _Ruling(denies, rule, reach.host)
        yield _Concern(
            "auto",  # where `curl` runs unasked too
            reach.about or f"it reaches {reach.host} for the first time in this session",
            only_reads=True,
            cleared=reach.is_approved() or self._allowed.for_host(reach.host) is not None,
            offer=f"web({domain_of(reach.host)})",
        )

    def _on_line(self, command: str, findings: Findings) -> Iterator[_Objection]:
        for denies, rules in self._restrictions:
            forms = (" ".join(form) for part in findings.parts for form in part.forms)
            if rule := rules.for_line(command, forms):
                yield _Ruling(denies, rule)

    def _on_part(self, part: Part) -> Iterator[_Objection]:
        for denies, rules in self._restrictions:
            if rule := rules.for_command(part.forms):
                yield _Ruling(denies, rule)
        if part.danger:
            yield _Concern("full", part.danger, cleared=self._vouches_for(part))
        elif not part.harmless:
            yield _Concern("auto", part.reason, cleared=self._allows(part), offer=part.offer)

    def _vouches_for(self, part: Part | None, rules: Sequence[ShellRule] = ()) -> bool:
        """Whether an allow rule spells out this very command."""
        rules = rules or self._allowed.shell
        return any(rule.is_exactly(link.words) for link in _chain(part) for rule in rules)

    def _spells_out(self, access: Access) -> bool:
        """Whether an exact allow rule names this path, as seen from the workspace root."""
        if access.part is None or not self._vouches_for(access.part):
            return False
        named = (os.path.join(self._places.workspace, word) for word in access.part.words)
        return access.path in named

    def _allows(self, part: Part | None, rules: Sequence[ShellRule] = ()) -> bool:
        if part is None or not part.words:
            return False
        # A rule for a wrapper counts only if it goes on to name the program that is wrapped.
        return self._vouches_for(part, rules) or any(
            rule.matches(link.words)
            and (link is part or link.is_runner or part.words[0] in rule.words[1:])
            for link in _chain(part)
            for rule in rules or self._allowed.shell
        )

    def _on_access(self, access: Access, is_command: bool) -> Iterator[_Objection]:
        folder, name = os.path.split(access.path)
        follows = access.follows_link or name in ("", ".", "..")
        target = real(access.path) if follows else os.path.join(real(folder), name)
        spellings = _spellings(access.path, target)
        kind = "write" if access.mode == "write" else "read"
        vouched = self._spells_out(access)
        if target == os.devnull:
            return
        yield from self._rulings_on_path(kind, spellings, os.path.isdir(target))
        if access.mode != "list":
            yield from self._secrets(kind, spellings, vouched)
        if kind == "write":
            yield from self._protections(spellings, vouched)
            yield self._on_write(target, access, is_command)
        elif not self._places.is_readable(target) and not (access.guessed and _is_no_data(target)):
            is_folder = os.path.isdir(target)
            too_wide = within(self._places.workspace, target) or target == real(Path.home())
            yield _Concern(
                "full",
                f"it reads {target}, which is outside the workspace",
                only_reads=True,
                cleared=vouched or self._allowed.for_path("read", [target], is_folder) is not None,
                offer=None if too_wide else path_rule("read", target, whole_folder=is_folder),
            )

    def _on_write(self, target: str, access: Access, is_command: bool) -> _Concern:
        part = access.part
        by_rule = self._allowed.for_path("write", [target]) is not None
        if not self._places.is_inside(target):
            return _Concern(
                "full",
                f"it writes {target}, which is outside the workspace",
                cure="that needs --add-dir or --permission full",
                refuses=not is_command,
                cleared=is_command and (by_rule or self._spells_out(access)),
            )
        if part is not None:
            return _Concern("auto-edit", cleared=by_rule or self._allows(part), offer=part.offer)
        folder = os.path.dirname(target)
        at_root = folder in self._places.roots
        shown = self._places.show(target if at_root else folder)
        offer = path_rule("write", shown, whole_folder=not at_root)
        return _Concern("auto-edit", cleared=by_rule, offer=offer)

    def _on_sweep(self, access: Access, scan: TreeScan) -> Iterator[_Objection]:
        if access.sweep is None or access.mode == "list":
            return
        root = real(access.path)
        source = real(access.sweep.copy_of or root)
        try:
            for path, is_link in scan.entries(source, access.sweep):
                if is_link and access.sweep.follows_links:
                    yield from self._on_access(Access(path, access.mode, access.part), True)
                    continue
                spellings = [root + path[len(source) :]]
                yield from self._rulings_on_path(access.mode, spellings)
                if access.mode == "write":
                    yield from self._protections(spellings, vouched=False)
                elif not is_link:
                    yield from self._secrets("read", spellings, vouched=False)
        except TreeTooLargeError:
            # A search that skips hidden files misses nearly every secret by itself.
            if not access.sweep.hidden and not any(r.paths["read"] for _, r in self._restrictions):
                return
            yield _Concern(
                "auto",
                "it reaches more files than can be checked for secrets",
                only_reads=True,
                cleared=self._allows(access.part),
            )

    def _rulings_on_path(
        self, kind: str, spellings: Sequence[str], is_folder: bool = False
    ) -> Iterator[_Ruling]:
        for denies, rules in self._restrictions:
            if rule := rules.for_path(kind, spellings, is_folder):
                yield _Ruling(denies, rule, self._places.show(spellings[0]))

    def _secrets(self, kind: str, spellings: Sequence[str], vouched: bool) -> Iterator[_Concern]:
        for path in spellings:
            if root := self._places.secret_root(path):
                yield _Concern(
                    "full",
                    f"it {kind}s {self._places.show(path)}, which may hold secrets",
                    only_reads=kind == "read",
                    cleared=vouched or self._singles_out(kind, path, root),
                )
            elif kind == "read" and (root := self._other_sessions(path)):
                yield _Concern(
                    "full",
                    f"it reads {self._places.show(root)}, which holds other conversations",
                    only_reads=True,
                    cleared=vouched or self._singles_out(kind, path, root),
                )

    @cached_property
    def _conversations(self) -> list[str]:
        """Transom's records, where they lie inside, as they do for a workspace that is home."""
        folders = (real(self.home / name) for name in _CONVERSATIONS)
        places = self._places
        return [at for at in folders if places.is_inside(at) and not within(places.workspace, at)]

    def _other_sessions(self, path: str) -> str | None:
        root = next((folder for folder in self._conversations if within(path, folder)), None)
        return None if root and any(within(path, real(own)) for own in self.readable) else root

    def _protections(self, spellings: Sequence[str], vouched: bool) -> Iterator[_Concern]:
        for path in spellings:
            if root := self._places.protected_root(path):
                owner = "git's own files" if root.endswith("/.git") else "Transom's own setup"
                yield _Concern(
                    "full",
                    f"it changes {self._places.show(path)}, a protected part of {owner}",
                    cleared=vouched or self._singles_out("write", path, root),
                )

    def _singles_out(self, kind: str, path: str, root: str) -> bool:
        """Whether an allow rule means this secret or protected path, and not all around it."""
        ordinary = os.path.join(os.path.dirname(root), "ordinary")
        twin = ordinary + (path[len(root) :] or os.path.splitext(root)[1])
        if self._places.secret_root(twin):
            twin = ordinary
        return any(
            rule.matches(path) and not rule.matches(twin) for rule in self._allowed.paths[kind]
        )


def _spellings(named: str, target: str) -> list[str]:
    """A path as it was named, with its folders resolved, and at the end of its last link."""
    folder, name = os.path.split(named)
    link = os.path.normpath(os.path.join(real(folder), name))
    return list(dict.fromkeys([os.path.normpath(named), link, target]))


def _acting(findings: Findings) -> list[Part]:
    """The parts that may do more than read."""
    writers = {id(access.part) for access in findings.accesses if access.mode == "write"}
    return [p for p in findings.parts if p.danger or not p.harmless or id(p) in writers]


def _chain(part: Part | None) -> Iterator[Part]:
    while part is not None:
        if part.words:
            yield part
        part = part.wrapper


def _is_no_data(target: str) -> bool:
    """Whether an unknown program's argument is unlikely to be a file that it reads."""
    return (
        target == "/"
        or not os.path.exists(target)
        or any(within(target, folder) for folder in _SYSTEM_FOLDERS)
        or (os.path.isfile(target) and "/bin/" in target and os.access(target, os.X_OK))
    )


def _decide(
    objections: Iterable[_Objection], level: Permission, by_user: bool, may_write: bool
) -> Verdict:
    found = list(objections)
    rulings = sorted((o for o in found if isinstance(o, _Ruling)), key=lambda o: not o.denies)
    concerns = [o for o in found if isinstance(o, _Concern)]
    if rulings and rulings[0].denies:
        first = rulings[0]
        return Verdict("deny", first.reason, may_write=may_write, denied_by=(first.rule,))

    changes = any(not concern.only_reads for concern in concerns)
    lowest: Permission = "ask" if changes else "read-only"
    standing = [] if by_user else [concern for concern in concerns if not concern.cleared]
    standing.sort(key=lambda concern: -_rank(concern.needs))
    needs = standing[0].needs if standing else lowest
    asking = None if by_user or not rulings else rulings[0]
    unmet = [concern for concern in standing if _rank(concern.needs) > _rank(level)]
    reason = "; ".join(list(dict.fromkeys(c.reason for c in unmet if c.reason))[:2])
    cure = next((concern.cure for concern in unmet if concern.cure), "")

    if (changes and level == "read-only") or any(concern.refuses for concern in unmet):
        if level == "read-only":
            reason = "; ".join(filter(None, ["the read-only level allows only reading", reason]))
        return Verdict("deny", reason, None if asking else needs, may_write=may_write, cure=cure)
    if asking:
        return Verdict("ask", "; ".join(filter(None, [reason, asking.reason])), may_write=may_write)
    if unmet:
        offers = dict.fromkeys(concern.offer for concern in unmet)
        rules = () if None in offers else tuple(offer for offer in offers if offer)
        return Verdict("ask", reason, needs, rules, may_write, cure=cure)
    by_rule = not by_user and any(_rank(concern.needs) > _rank(level) for concern in concerns)
    return Verdict("allow", needs=None if by_rule else needs, may_write=may_write)
