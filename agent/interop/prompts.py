"""What Claude Code fills in when a command's Markdown becomes a prompt."""

import re
import shlex
from collections.abc import Mapping

# Compiled on first use, as this module is imported at every start.
INLINE_COMMAND = r"(?<!\S)!`([^`\n]+)`|(?ms:^```!\n(.*?)\n```$)"
# A price such as $1.50 or $100 is no argument.
_ARGUMENT = r"(\\?)\$(?:ARGUMENTS(?:\[(\d{1,4})\])?|(\d)(?![.,]?\d))"
_VARIABLE = r"\$(?:\{(CLAUDE_\w+)\}|(CLAUDE_\w+))"
_FENCED = r"(?ms)^[ \t]*(```|~~~).*?(?:^[ \t]*\1|\Z)"
LEFT_TO_MODEL = "run this yourself first"
_OWN_NUMBERS = r"\b(?:awk\b[^'\n]{0,80}'[^']{0,2000}'|(?:dirname|basename) \"?\$0)"


class Arguments:
    """The text that was typed after a command, for the placeholders in its body."""

    def __init__(self, body: str, typed: str, *, numbered: bool = True) -> None:
        """Without `numbered`, `$1` is left alone."""
        self._typed, self._numbered = typed, numbered
        try:
            self._words = shlex.split(typed)
        except ValueError:  # an apostrophe in prose
            self._words = typed.split()
        # `$1` was the first word until Claude Code began to count from `$0`. Files of both ages
        # are in use, and the newer ones show it by using `$0`.
        numbers = {
            each[3]
            for each in re.finditer(_ARGUMENT, re.sub(_OWN_NUMBERS, "", body))
            if not each[1]
        }
        self._first = 0 if "0" in numbers else 1
        self.are_used = False

    def fill(self, text: str) -> str:
        return re.sub(f"{_OWN_NUMBERS}|{_ARGUMENT}", self._value, text)

    def _value(self, found: re.Match[str]) -> str:
        escape, index, number = found.groups()
        if escape is None or (number and not self._numbered):
            return found[0]
        if escape:
            return found[0].removeprefix("\\")
        at = int(index) if index else int(number) - self._first if number else None
        if number and at not in range(len(self._words)):
            return found[0]
        self.are_used = True
        return self._typed if at is None else "".join(self._words[at : at + 1])


def numbers_its_arguments(body: str) -> bool:
    """In a skill, a `$1` that stands only in code blocks is a code sample's."""
    prose = re.sub(_OWN_NUMBERS, "", re.sub(_FENCED, "", body))
    return any(each[3] and not each[1] for each in re.finditer(_ARGUMENT, prose))


def with_commands_left(body: str) -> str:
    """Asks the model to run the commands whose output Claude Code would have put in."""
    return re.sub(INLINE_COMMAND, lambda found: f"`{found[1] or found[2]}` ({LEFT_TO_MODEL})", body)


def with_variables(text: str, variables: Mapping[str, str]) -> str:
    return re.sub(_VARIABLE, lambda found: variables.get(found[1] or found[2], found[0]), text)


def inline_commands(body: str) -> list[str]:
    """The shell commands whose output the prompt asks for."""
    return [line or block for line, block in re.findall(INLINE_COMMAND, body)]
