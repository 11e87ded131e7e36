"""Questions that wait for the user, and the diffs that they show."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, slots=True)
class Hunk:
    """Lines `before[old_start:old_end]` become `after[new_start:new_end]`, counted from 0.

    A hunk holds no context. Lines are those of `split_lines`.
    """

    old_start: int
    old_end: int
    new_start: int
    new_end: int


@dataclass(frozen=True, slots=True)
class FileDiff:
    """One file's change, as real text with its real line endings and no BOM.

    One without hunks is a single line with its `note`, and is taken or left out whole: a mode, a
    link, a binary, a folder such as `.venv/`, a commit.
    """

    path: str
    before: str
    after: str
    hunks: tuple[Hunk, ...]
    change: Literal["create", "modify", "delete", "rename"] = "modify"
    note: str = ""
    """Something the user should know: "binary", "seen during a command", a conflict."""
    locked: bool = False
    """Shown, but never applied: a conflict, or a file that is not covered."""
    optional: bool = False
    """It may not be the agent's work, so it is applied only if `Answer.include_files` has it."""
    old_path: str = ""
    """Where a renamed file was."""


@dataclass(frozen=True, slots=True)
class Approval:
    """One question. It has an id, and never times out.

    - `edit`: one file in `files`; hunks can be left out and the new text edited.
    - `command`: a shell command in `text`; it can be edited.
    - `changes`: what the command in `text` would change, in `files`, each path once. Hunks and
      files can be left out, and files edited.
    - `restore`: several files in `files` (undo, redo); whole files can be left out.
    - `question`: the model asks what is in `text`. `Answer.advice` is the answer: one of the
      `options`, or any other text.
    - `confirm`: anything else, described in `text`; yes or no.
    """

    id: str
    kind: Literal["edit", "command", "changes", "restore", "question", "confirm"]
    title: str
    reason: str = ""
    """Why it asks, when that is more than the permission level: a danger, a secret."""
    text: str = ""
    files: tuple[FileDiff, ...] = ()
    rules: tuple[str, ...] = ()
    """The narrow allow rules that `Answer.remember` would save; empty when none is offered."""
    asker: str = ""
    """Who asks, when it is not the main agent."""
    call_id: str = ""
    """The tool call that waits. Without one there is no model to take advice."""
    output: str = ""
    """What the command printed, for `changes`."""
    options: tuple[str, ...] = ()


def split_lines(text: str) -> list[str]:
    """The lines of a text with their endings. Only LF, CRLF and CR end a line."""
    # bytes.splitlines knows just those three; str.splitlines also splits at FF, U+2028 and more.
    lines = text.encode("utf-8", "surrogatepass").splitlines(keepends=True)
    return [line.decode("utf-8", "surrogatepass") for line in lines]
