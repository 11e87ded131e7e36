"""Registers the feature `code`."""

from importlib.util import find_spec

from pydantic import Field

from ...gate.actions import Action, UseTool
from ...plugins.api import Plugin
from ...protocol.errors import ToolError
from ...state.context import SessionContext
from ...system.extras import extra_advice
from ...tools.tool import Arguments, Call, Result, TypedTool

# Without the exact command, since finding that would slow every start.
_MISSING = (
    'run_code needs the extra `code` (`pip install ".[code]"` in a clone of Transom). '
    "Calling it gives the command for this installation."
)
_INSTRUCTIONS = """\
run_code runs a Python script in a sandbox. Use it for many calls whose raw results you need \
not see: you get only what it prints and the value of its last expression.

Your tools are async functions there, with keyword arguments only. Use top-level await, and \
asyncio.gather to read in parallel; edits and commands take turns. Await every call.
- read_file(path=) gives the whole text, without line numbers.
- glob(pattern=) gives a list of paths; grep(pattern=) a list of {"path", "line", "text"}.
- Any other tool gives its usual text.
- A failure raises RuntimeError with that text, also for a command whose exit code is not 0. \
A refusal raises PermissionError. Each call is approved like your own.

    import asyncio
    paths = await glob(pattern="**/*.py")
    texts = await asyncio.gather(*[read_file(path=p) for p in paths])
    {p: t.count("TODO") for p, t in zip(paths, texts) if "TODO" in t}

It is Monty, a subset of Python. It has json, re, math, datetime, collections, itertools, \
functools, dataclasses and csv. It lacks open(), the environment, the network, packages, yield, \
del, exception subclasses, gather(return_exceptions=), Semaphore, wait_for, textwrap, string, \
difflib, io, heapq and enum. Nothing carries over between scripts, and a file that only a script \
has read does not count as read by you."""


class CodeArguments(Arguments):
    """The arguments of `run_code`."""

    code: str = Field(min_length=1)
    timeout: float = Field(default=300, gt=0, le=3600, description="Seconds; default 300")


class RunCode(TypedTool[CodeArguments]):
    """The `run_code` tool: runs a Python script that can call the other tools."""

    name = "run_code"
    description = "Run a Python script that calls tools. Gives what it prints, and its last value."
    arguments = CodeArguments

    def __init__(self, plugin: Plugin) -> None:
        self._plugin = plugin

    def action(self, args: CodeArguments, ctx: SessionContext) -> Action:
        # A script can do nothing but make calls, and the gate judges each of those. The tool is
        # not `read_only`, though: it must not run beside other calls.
        return UseTool(self.name, read_only=True)

    async def run(self, args: CodeArguments, call: Call) -> Result:
        if call.nested:
            raise ToolError("A script cannot start another script.")
        try:
            from .script import Script
        except ImportError:
            advice = f"Tell the user to {extra_advice('code')}; use other tools."
            raise ToolError(f"run_code is not installed. {advice}") from None
        script = Script(call, self.name, self._plugin.callable_by(call.ctx))
        return await script.run(args.code, args.timeout)


async def activate(plugin: Plugin) -> None:
    instructions = _INSTRUCTIONS if find_spec("pydantic_monty") else _MISSING
    about = "Call tools in loops from a Python script."
    plugin.add_toolset("run-code", about, (RunCode(plugin),), instructions)
