"""Judges one simple command, by way of whatever knows its program."""

import os
import re
from collections.abc import Callable
from itertools import takewhile

from ..rules import shell_rule
from . import code, dangers, files, git, searches, text_editors, wrappers
from .builtins import BUILTINS
from .call import Call
from .findings import UNKNOWN, UNREADABLE
from .repository import is_from_project
from .tables.programs import (
    COMMAND_GROUPS,
    DOWNLOADERS,
    EXACT_ONLY,
    INERT_VARIABLE,
    QUIET,
    RESERVED_WORDS,
    SYSTEM_FOLDERS,
    WITH_SUBCOMMANDS,
)
from .tables.wrappers import INTERPRETER_VERSION, INTERPRETERS, RUNNERS

_HANDLERS: dict[str, Callable[[Call], None]] = {
    **files.HANDLERS,
    **searches.HANDLERS,
    **text_editors.HANDLERS,
    **wrappers.HANDLERS,
    **code.HANDLERS,
    **BUILTINS,
    "git": git.judge,
}


def judge_call(call: Call) -> None:
    part, name = call.part, call.name
    folder = os.path.dirname(call.words[0])
    is_usual_program = not folder or folder in SYSTEM_FOLDERS
    settings = [s for s in call.settings if not INERT_VARIABLE.fullmatch(s.partition("=")[0])]
    part.words = (*settings, *call.written)
    spelled = (name, *call.written[1:])
    part.forms = list(dict.fromkeys([part.words, call.written, spelled, (name, *call.args)]))
    part.offer = shell_rule(part.words, open_ended=False)
    part.writes_nothing = name in QUIET and name != "env"
    call.shell.has_downloaded |= name in DOWNLOADERS
    if UNKNOWN in name:
        call.warn("its program is known only when it runs")
    elif call.words[0] in RESERVED_WORDS:
        call.warn(UNREADABLE)
        call.run(call.args)

    if name in RUNNERS or " ".join([name, *call.args[:1]]) in RUNNERS:
        wrappers.judge_runner(call)
    elif handler := _HANDLERS.get(name):
        handler(call)
    elif INTERPRETER_VERSION.sub("", name) in INTERPRETERS:
        code.judge_interpreter(call)
    else:
        files.guess_paths(call, call.args)
        _offer_for_program(call)
    if name != "git":
        dangers.check(call, name, call.args)

    # An argument that cannot be seen may be an option that changes everything.
    if name not in BUILTINS and any(UNKNOWN in arg for arg in call.args):
        part.harmless = False
    if (settings and name != "read") or not is_usual_program:
        part.harmless = part.writes_nothing = False
    is_trusted = (part.harmless or part.writes_nothing) and name not in BUILTINS
    if is_trusted and is_from_project(call.words[0], call.state.cwd, call.shell.initial.cwd):
        part.harmless = part.writes_nothing = False
        part.reason = f"PATH finds {name} in the project"


def _offer_for_program(call: Call) -> None:
    if call.name in EXACT_ONLY:
        return
    if call.name not in WITH_SUBCOMMANDS:
        call.offer_prefix(1)
        return
    names = list(takewhile(re.compile(r"\w[\w:.@/-]*").fullmatch, call.args[:3]))
    length = 1 + len(list(takewhile(COMMAND_GROUPS.__contains__, names)))
    if len(names) >= length:
        call.offer_prefix(1 + length)
