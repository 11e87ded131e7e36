"""Tells from its output that a program without a terminal wanted an answer."""

import re
from pathlib import Path

from ..files.ignore import read_regular

USE_A_TERMINAL = "Run it with terminal: true and answer with `job`, or pass the answers to it."

_QUESTION = re.compile(
    r"(?i)(?:\?|[\[(](?:y|yes)/(?:n|no)\b[^\])]*[\])]\W*|>>>|\(i?pdb\+*\)|^\w+>"
    r"|\b(?:pass(?:word|phrase)|user|name|enter|choose|choice|select|type|input|answer)\b.*[:>]"
    r"|\bpress (?:enter|return|any key)\b.*) *\Z"
)
_COMPLAINT = re.compile(
    r"(?i)EOF when reading a line|\bEOFError\s*$|BdbQuit|/dev/tty\b|inappropriate ioctl for device"
    r"|not (?:a|an interactive|to a|from a) (?:tty|terminal)|terminal prompts disabled"
    r"|(?:needs?|requires?|run from|run in) an? (?:interactive )?(?:tty|terminal)"
    r"|(?:tty|terminal) is required|no tty|raw mode is not supported|error opening terminal"
    r"|[\])?:] Abort(?:ed)?[.!]\s*\Z|click\.exceptions\.Abort\s*\Z|EOF or read error"
)
_PLAIN_PROMPT = re.compile(r"(?i)(>>>|\(i?pdb\+*\)|[\[(]y(?:es)?/no?[\])]\W*)\s*\Z")
_OPEN_LABEL = re.compile(r"[\w\])]: (?:[\[(][^\])\n]*[\])] )?\Z")
_ENDED_PROMPT = re.compile(r"(?i)(?:\? |\bpass(?:word|phrase)\b[^:\n]*: ?)\n\Z")
_SHELL_READ = re.compile(r"\bread\s+(?:-\w+\s+)*-\w*[ps]\b")
_SCRIPT = re.compile(r"[\w./-]{1,200}\.(?:ba)?sh\b")
_LOOKED_AT, _REPEATS = 2_000, 8


def ends_in_question(output: str) -> bool:
    if "Vim: Warning: Output is not to a terminal" in output:  # it draws on, and waits
        return True
    return _QUESTION.search(output[-_LOOKED_AT:].rpartition("\n")[2][-300:]) is not None


def keeps_asking(output: str) -> bool:
    """It takes the end of its input for a wrong answer, again and again."""
    tail = output[-_LOOKED_AT:]
    parts = re.findall(r"[^\n?:>]*[?:>](?: *[\[(][^\])\n]*[\])])?", tail)
    most = max(set(parts), key=parts.count, default="")
    is_a_loop = parts.count(most) >= _REPEATS and len(set(parts)) <= 4
    is_label = most.endswith(":") and not tail.rstrip(" ").endswith(most.strip())
    return is_a_loop and f"{most}\n" not in tail and not is_label and ends_in_question(most)


def wanted_input(command: str, output: str, *, failed: bool) -> bool:
    """Of a command that has ended."""
    tail = output[-_LOOKED_AT:]
    if _PLAIN_PROMPT.search(tail) or tail.endswith("? "):
        return True
    if not failed:
        return False
    # A whole line is more often an error's "Did you mean …?" than a question.
    last = tail.rstrip("\n") if re.search(r"(?:^|[;&|\n])\s*read\b", command) else tail
    asked = ends_in_question(last) or _OPEN_LABEL.search(tail) or _ENDED_PROMPT.search(tail)
    return bool(asked or _COMPLAINT.search(tail) or _SHELL_READ.search(command))


def runs_a_script_that_asks(command: str, folder: Path) -> bool:
    """Without a terminal, the shell's `read -p` fails and prints nothing, not even its prompt."""
    scripts = (read_regular(str(folder / name)) for name in _SCRIPT.findall(command[:_LOOKED_AT]))
    return any(_SHELL_READ.search(script.decode("latin-1")) for script in scripts)
