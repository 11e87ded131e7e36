"""What a command line would do, as far as its text and the disk tell."""

from dataclasses import dataclass, field
from typing import Literal

UNKNOWN = "\0"
"""Stands in a word for what is known only when it runs. No real argument can hold it."""
UNREADABLE = "it could not be read as a shell command"

Words = tuple[str, ...]
Mode = Literal["list", "read", "write"]
"""`list` looks at names and sizes, never at what a file holds."""


@dataclass(slots=True)
class Part:
    """One simple command."""

    words: Words = ()
    """What an allow rule must match: settings such as `PATH=x` in front, globs as written."""
    forms: list[Words] = field(default_factory=list[Words])
    """Every spelling that a deny or ask rule may match."""
    wrapper: "Part | None" = None
    is_runner: bool = False
    """Such as `uv run`: running any command is its job, so a rule for it covers that command."""
    harmless: bool = False
    writes_nothing: bool = False
    """Certain to change no file, though it is not harmless."""
    danger: str = ""
    """Why it asks even at `auto`: a dangerous form, or one that cannot be understood."""
    reaches_far: bool = False
    """The danger is to a server, so no rehearsal would show it."""
    reason: str = ""
    """Why it is not harmless, where a reader would expect it to be."""
    offer: str | None = None


@dataclass(frozen=True, slots=True)
class GitRead:
    """A git command that is harmless unless its repository makes it run something."""

    part: Part
    folder: str
    subcommand: str
    args: Words

    @property
    def text(self) -> str:
        return " ".join([self.subcommand, *self.args])


@dataclass(frozen=True, slots=True)
class Sweep:
    """Which files below a folder a command reaches."""

    hidden: bool = True
    ignored: bool = True
    follows_links: bool = False
    include: Words = ()
    exclude: Words = ()
    exclude_folders: Words = ()
    copy_of: str = ""
    """The folder whose entries will arrive here."""


@dataclass(frozen=True, slots=True)
class Access:
    """A path that a command lists, reads or writes."""

    path: str
    """Absolute, with links and `..` as they were named."""
    mode: Mode
    part: Part | None = field(default=None, compare=False)
    """None for a redirect or a file tool, which no `shell(...)` rule clears."""
    guessed: bool = False
    """An argument of a program we do not know, which may be no path at all."""
    follows_link: bool = True
    sweep: Sweep | None = None


@dataclass(slots=True)
class Findings:
    """All that a command line would run and touch."""

    parts: list[Part] = field(default_factory=list[Part])
    accesses: list[Access] = field(default_factory=list[Access])
    git_reads: list[GitRead] = field(default_factory=list[GitRead])

    def doubt(self, reason: str) -> None:
        self.parts.append(Part(danger=reason))

    @property
    def may_write(self) -> bool:
        return any(access.mode == "write" for access in self.accesses) or any(
            part.danger or not (part.harmless or part.writes_nothing) for part in self.parts
        )
