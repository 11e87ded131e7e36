"""`transom doctor`."""

import asyncio
import os
import shutil
import sys
import textwrap
from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Iterator

from ....agent.features.browser import service as browser
from ....agent.features.hooks import service as hooks
from ....agent.features.lsp import service as lsp
from ....agent.features.mcp import service as mcp
from ....agent.features.skills import service as skills
from ....agent.features.team import service as team
from ....agent.plugins.loader import service as plugins
from ....agent.protocol.text import counted, one_line
from ....agent.settings.schema import Settings
from ....agent.setup.doctor import NEEDS_TRUST, Finding, examine
from ....agent.system.keys import Keys
from ... import FAILED
from ...launch import settings_from

_MARKS = {"ok": ("✓", "+", 32), "warn": ("!", "!", 33), "fail": ("✗", "x", 31)}
_NAME_WIDTH = 13


def configure(parser: ArgumentParser) -> None:
    parser.epilog = "It sends the model one small request. Exit status 1: something needed fails."


def run(options: Namespace) -> int:
    return asyncio.run(_report(options))


async def _report(options: Namespace) -> int:
    keys, counts, heading = Keys(), Counter[str](), ""
    keys.add([getattr(options, "api_key", "")])
    async for area, finding in examine(lambda: settings_from(options), keys, _extensions):
        if area != heading:
            print(heading := area)
        counts[finding.status] += 1
        print(_line(finding, keys), flush=True)
    verdict = f"{counted(counts['fail'], 'thing')} to mend" if counts["fail"] else "Ready to work"
    print(f"\n{verdict}; {counted(counts['warn'], 'warning')}.")
    return FAILED if counts["fail"] else 0


def _extensions(settings: Settings, keys: Keys) -> Iterator[Finding]:
    yield from _plugins(settings)
    yield from mcp.findings(settings, keys)
    yield from hooks.findings(settings)
    yield from skills.findings(settings)
    yield from team.findings(settings)
    yield from lsp.findings(settings)
    yield from browser.findings(settings)


def _plugins(settings: Settings) -> Iterator[Finding]:
    rows, remarks = plugins.installed(settings)
    for row in rows:
        if row["state"] == "untrusted":
            yield Finding("plugin", "warn", f"{row['name']} {NEEDS_TRUST}.")
        elif row["state"] == "broken":
            yield Finding("plugin", "warn", f"{row['name']}: {row['problems'][0]}")
        elif row["state"] == "ready":
            yield Finding("plugin", "ok", f"{row['name']} {row['version']}")
            yield from (Finding("plugin", "warn", each) for each in row["problems"])
    yield from (Finding("plugin", "warn", remark) for remark in remarks)


def _line(finding: Finding, keys: Keys) -> str:
    mark, simple, colour = _MARKS[finding.status]
    text, encoding = one_line(keys.redact(finding.text), 600), sys.stdout.encoding
    if not encoding.lower().startswith("utf"):
        mark, text = simple, text.encode(encoding, "replace").decode(encoding)
    if sys.stdout.isatty():
        room = max(30, shutil.get_terminal_size().columns - _NAME_WIDTH - 5)
        lines = textwrap.wrap(text, room, break_long_words=False, break_on_hyphens=False)
        text = f"\n{'':{_NAME_WIDTH + 5}}".join(lines)
        if "NO_COLOR" not in os.environ and os.environ.get("TERM") != "dumb":
            mark = f"\x1b[{colour}m{mark}\x1b[0m"
    return f"  {mark} {finding.name:{_NAME_WIDTH}} {text}"
