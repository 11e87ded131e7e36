"""A skill's Python files as they were at one moment, examined without running them."""

import ast
import hashlib
import warnings
from dataclasses import dataclass, field
from typing import Any

from ...formats.errors import ParseError
from .document import Problem

FILE = "tools.py"

_PARSED_AS = "<skill>"
warnings.filterwarnings("ignore", module=_PARSED_AS)  # they would be printed over the screen


@dataclass(frozen=True)
class Code:
    """One version of a skill's Python files."""

    sources: dict[str, str]
    """By path within the skill."""
    version: str
    tools: dict[str, list[str]]
    """The parameters of each function that `tools.py` visibly marks."""
    problem: Problem | None = None
    dependencies: dict[str, int] = field(default_factory=dict[str, int])
    """This and the next two are as in `script_metadata.Metadata`."""
    other_python: tuple[str, int] | None = None
    ignored: str = ""

    @property
    def needs_environment(self) -> bool:
        return bool(self.dependencies or self.other_python)


def parse(sources: dict[str, str]) -> Code:
    """Only what `tools.py` may import is checked: a skill can also hold scripts and templates."""
    version = hashlib.sha256(repr(sorted(sources.items())).encode()).hexdigest()[:8]
    tools: dict[str, list[str]] = {}
    declared: dict[str, Any] = {}
    if "///" in sources[FILE]:
        from .script_metadata import read

        try:
            declared = vars(read(sources[FILE]))
        except ParseError as error:
            return Code(sources, version, tools, Problem("error", FILE, error.line, error.problem))
    reached = [FILE]
    for file in reached:
        try:
            tree = ast.parse(sources[file], _PARSED_AS)
        except SyntaxError as error:
            if declared.get("other_python"):  # whose syntax this one may not know
                break
            problem = Problem("error", file, error.lineno or 1, f"SyntaxError: {error.msg}")
            return Code(sources, version, tools, problem)
        except (ValueError, RecursionError, MemoryError):
            return Code(sources, version, tools, Problem("error", file, 1, "it is not Python"))
        if file == FILE:
            tools = _marked(tree)
        if len(sources) > len(reached):
            reached += sorted((_imported(tree) & sources.keys()).difference(reached))
    return Code(sources, version, tools, **declared)


def _marked(tree: ast.Module) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for node in tree.body:
        if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            continue
        for decorator in node.decorator_list:
            call = decorator if isinstance(decorator, ast.Call) else ast.Call(decorator, [], [])
            if getattr(call.func, "id", getattr(call.func, "attr", "")) == "tool":
                options = {each.arg: getattr(each.value, "value", "") for each in call.keywords}
                name = options.get("name")
                parameters = [each.arg for each in (*node.args.args, *node.args.kwonlyargs)]
                found[name if name and isinstance(name, str) else node.name] = parameters
    return found


def _imported(tree: ast.Module) -> set[str]:
    """The files that its imports could mean."""
    modules: set[str] = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            parent = getattr(node, "module", None) or ""
            modules.update([parent], (f"{parent}.{each.name}".lstrip(".") for each in node.names))
    return {name.replace(".", "/") + end for name in modules for end in (".py", "/__init__.py")}
