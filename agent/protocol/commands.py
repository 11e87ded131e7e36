"""What a client asks of a session."""

import re
from dataclasses import dataclass
from typing import NamedTuple


@dataclass(frozen=True, slots=True)
class Prompt:
    """Start a turn, or queue a follow-up while one runs."""

    text: str


@dataclass(frozen=True, slots=True)
class Steer:
    """Give the running turn a message at its next step. When idle, the same as `Prompt`."""

    text: str


@dataclass(frozen=True, slots=True)
class TakeBack:
    """Withdraw the newest queued message. It comes back in a `MessagesReturned` event."""


@dataclass(frozen=True, slots=True)
class Interrupt:
    """Stop the running turn or command. Queued messages come back unsent."""


@dataclass(frozen=True, slots=True)
class Answer:
    """Settle an approval."""

    approval_id: str
    allow: bool
    advice: str = ""
    """For the model: with a no, what to do instead; with a yes, comments on the change.
    Of a `question`, the answer."""
    skip_hunks: tuple[int, ...] = ()
    """Hunks to leave out, counted from 0 across all of the files in their order."""
    skip_files: tuple[str, ...] = ()
    """Paths to leave out."""
    edited: str | None = None
    """The user's own version of the command, or of the file's whole new text."""
    remember: bool = False
    """Also save the approval's `rules`."""
    include_files: tuple[str, ...] = ()
    """Paths that are `optional`, and wanted."""
    edited_files: tuple[tuple[str, str], ...] = ()
    """For `changes`: a path, and the user's own version of its whole new text."""


@dataclass(frozen=True, slots=True)
class Slash:
    """Run a slash command, given as typed: `/undo`, `/permission auto`."""

    line: str


@dataclass(frozen=True, slots=True)
class Shell:
    """Run a command that the user typed. The model sees it, and its output, next turn."""

    command: str


Command = Prompt | Steer | TakeBack | Interrupt | Answer | Slash | Shell


class CommandHelp(NamedTuple):
    """A slash command as the help and the completions show it."""

    name: str
    hint: str
    description: str


def parse_slash(line: str) -> tuple[str, str] | None:
    """A slash command's name and the rest; None for other text, such as `/usr/bin is gone`."""
    match = re.fullmatch(r"/([^\s/]+)(?:\s+(.*))?", line.strip(), re.DOTALL)
    return (match[1], match[2] or "") if match else None


def first_word(text: str) -> tuple[str, str]:
    """A command's verb, and what follows it."""
    word, rest = [*text.split(maxsplit=1), "", ""][:2]
    return word, rest
