"""`transom skills`."""

import asyncio
import json
import os
import shutil
import sys
from argparse import SUPPRESS, ArgumentParser, Namespace
from pathlib import Path

from ....agent.features.skills import service
from ....agent.protocol.errors import SettingsError, ToolError, TransomError
from ....agent.protocol.text import counted, did_you_mean, plain, visible
from ....agent.settings.schema import Settings
from ... import BAD_USAGE, FAILED, complain, say
from ...launch import settings_from
from ..confirm import confirmed
from ..shared_options import add_actions

_UNTRUSTED = "This folder's own skills apply once you trust it: /trust in the app, or --trust."


def configure(parser: ArgumentParser) -> None:
    action = add_actions(parser, "skill")
    add = action("new", "create a skill in this workspace").add_argument
    add("skill", metavar="NAME")
    add("--tools", action="store_true", help="with a tools.py")
    add("--user", action="store_true", help="for all your workspaces")
    add = action("check", "check skills against the specification").add_argument
    add("skills", nargs="*", metavar="NAME|PATH", help="default: all")
    add = action("test", "ask the model a skill's trigger cases").add_argument
    add("skill", metavar="NAME")
    add("--json", action="store_true", default=SUPPRESS, help="print every case's outcome")
    add = action("stats", "show how each skill was used, from the sessions' logs").add_argument
    add("--json", action="store_true", default=SUPPRESS, help="print a JSON list")
    add = action("add", "install skills for all your workspaces").add_argument
    add("source", metavar="URL|FOLDER")
    add("--only", action="append", default=[], metavar="NAME", help="just this skill")
    add("--project", action="store_true", help="for this workspace alone")
    add("--replace", action="store_true", help="replace installed skills of the same name")
    add("-y", "--yes", action="store_true", default=SUPPRESS, help="do not ask first")


def run(options: Namespace) -> int:
    actions = {"new": _new, "check": _check, "test": _test, "stats": _stats, "add": _add}
    return actions.get(options.action, _list)(settings_from(options), options)


def _list(settings: Settings, options: Namespace) -> int:
    overview = service.overview(settings, shutil.get_terminal_size((200, 0)).columns)
    if options.json:
        print(json.dumps(overview.rows, indent=2))
        for problem in overview.problems:
            say(problem)
    else:
        print(plain(overview.table))
        if overview.needs_trust:
            print(f"\n{_UNTRUSTED}")
    return 0


def _new(settings: Settings, options: Namespace) -> int:
    path = service.create(settings, options.skill, tools=options.tools, for_user=options.user)
    print(plain(f"Created {path}"))
    if not (settings.trust or path.is_relative_to(service.skills_folder(settings, for_user=True))):
        print(_UNTRUSTED)
    return 0


def _check(settings: Settings, options: Namespace) -> int:
    text, passed = service.check(settings, options.skills)
    print(plain(text))
    return 0 if passed else 1


def _test(settings: Settings, options: Namespace) -> int:
    """1 for a miss; 2 if there was none, but not every case could be judged."""
    try:
        report = asyncio.run(_run_cases(settings, options.skill))
    except ToolError as error:
        complain(str(error))
        return BAD_USAGE
    print(json.dumps(report.as_json(), indent=2) if options.json else plain(report.text()))
    if report.count("miss"):
        return FAILED
    return BAD_USAGE if report.count("error") or report.problems else 0


async def _run_cases(settings: Settings, name: str) -> service.Report:
    from ....agent.runtime import Runtime

    def progress(report: service.Report) -> None:
        if sys.stderr.isatty():
            say(f"Asking {report.model} case {len(report.outcomes) + 1} of {report.total}…")

    async with Runtime(settings) as runtime:
        session = await runtime.open_session(attended=False)
        return await session.service(service.SkillsService).test(name, progress)


def _stats(settings: Settings, options: Namespace) -> int:
    table, rows = service.stats(settings)
    print(json.dumps(rows, indent=2) if options.json else plain(table))
    return 0


def _add(settings: Settings, options: Namespace) -> int:
    folder = service.skills_folder(settings, for_user=not options.project)
    with service.fetched(settings, options.source) as found:
        names = [skill.name for skill in found]
        for name in set(options.only).difference(names):
            raise SettingsError(f"It holds no skill {name}.{did_you_mean(name, names)}")
        chosen: dict[Path, service.Candidate] = {}
        for skill in (each for each in found if each.name in (options.only or names)):
            print(visible(skill.summary))
            target = folder / skill.folder_name
            if not skill.usable or target in chosen:
                print("  Skipped: it is broken, or repeats a name.")
            elif os.path.lexists(target) and not options.replace:
                print(plain(f"  Skipped: {target} exists; --replace replaces it."))
            else:
                chosen[target] = skill
        if not chosen:
            raise TransomError("Nothing to install." if found else "It holds no SKILL.md.")
        what = plain(f"{counted(len(chosen), 'skill')} in {folder}")
        print()
        if not (options.yes or confirmed(f"Install {what}?", f"install {what}")):
            print("Nothing was installed.")
            return 0
        for target, skill in chosen.items():
            service.install_at(skill, target)
    print(f"Installed {what}.")
    return 0
