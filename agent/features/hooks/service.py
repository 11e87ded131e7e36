"""What a client may ask about the user's hooks."""

import re
from collections.abc import Iterator
from string import Template

from ...interop.places import PROJECT_DIR
from ...protocol.text import one_line
from ...settings.load import origin_of
from ...settings.schema import Settings
from ...settings.sections import HookSettings, ShellHook
from ...setup.doctor import NEEDS_TRUST, Finding, missing_program
from ...system.project import project_root
from .in_force import hooks_for, origin

_FIRST_WORD = re.compile(r"\s*([\w./~${}-]+)(?:\s+(?!\()|$)")
_SHELL_BUILTIN = re.compile(
    r"\{|\.|case|cd|command|declare|echo|eval|exec|exit|export|false|for|function|if|printf|read"
    r"|set|shopt|source|test|time|trap|true|type|ulimit|umask|unset|until|wait|while"
)


def findings(settings: Settings) -> Iterator[Finding]:
    """For `transom doctor`. No hook is run."""
    for event in HookSettings.model_fields:
        for hook in hooks_for(settings, event):
            problem, terms = _missing(hook, settings), hook.claude
            if problem and event == "before_tool":
                blocks = not terms or terms.blocks_on_failure
                problem += (
                    f", so it {'blocks every' if blocks else 'checks no'} action that it matches"
                )
            yield Finding.about("hook", origin(hook) or event, problem, one_line(hook.run, 80))
    for each in origin_of(settings).claude.waiting:
        yield Finding("hook", "warn", f"In {each.file}, `{one_line(each.label)}` {NEEDS_TRUST}.")


def _missing(hook: ShellHook, settings: Settings) -> str:
    command, known = hook.run, dict[str, str]()
    if hook.claude:
        known = {PROJECT_DIR: str(project_root(settings.workspace)), **hook.claude.env}
        command = re.sub(r'^"(\$[^"\s]*)"', r"\1", command)
    if (first := _FIRST_WORD.match(command)) and not _SHELL_BUILTIN.fullmatch(first[1]):
        program = Template(first[1]).safe_substitute(known)
        return "" if "$" in program else missing_program(program, hook.folder(settings.workspace))
    return ""
