"""Runs first in a worker that has an environment of its own, whose packages win over Transom's.

The worker itself needs pydantic 2. If the environment has none, it uses Transom's, and keeps the
modules that the environment also has, such as an older pydantic, out of the skill's sight.
"""

import os
import sys
from collections.abc import Callable, Generator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from types import ModuleType


def arrange(package: str, *fallbacks: str) -> Callable[[], AbstractContextManager[None]]:
    """Gives the context in which the worker's own imports are made."""
    sys.modules["transom"] = ModuleType("transom")
    sys.modules["transom"].__path__ = [package]
    own = [path for path in sys.path if path.startswith(sys.prefix) and os.path.isdir(path)]
    provided = {name.partition(".")[0] for path in own for name in os.listdir(path)} - {"transom"}
    sys.path += fallbacks
    if {"pydantic", "pydantic_core"} <= provided:
        return nullcontext
    hidden: dict[str, ModuleType] = {}

    def swap() -> None:
        names = [name for name in sys.modules if name.partition(".")[0] in provided]
        taken = {name: sys.modules.pop(name) for name in names}
        sys.modules.update(hidden)
        hidden.clear()
        hidden.update(taken)

    @contextmanager
    def transoms_own() -> Generator[None]:
        path = list(sys.path)
        sys.path[:] = [each for each in path if each not in own]
        swap()
        try:
            yield
        finally:
            swap()
            sys.path[:] = path

    provided -= sys.stdlib_module_names
    return transoms_own
