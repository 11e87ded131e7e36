"""The program in a skill's worker process. It imports none of its neighbours, to start quickly.

It reads JSON lines from a private socket: first the skill's sources, then calls. Each gets one
line back, with the same `id`.
"""

import inspect
import json
import os
import queue
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from importlib import import_module
from importlib.abc import MetaPathFinder, SourceLoader
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_file_location
from typing import Any

from ...protocol.decorator import MARK
from ...protocol.errors import ToolError
from ...protocol.messages import Json
from ...tools.functions import Function, as_text, install_command

_UNDECLARED = "Declare its package in a `# /// script` block, or install it beside Transom: "


class Snapshot(MetaPathFinder, SourceLoader):
    """Imports the skill's modules from memory: no later save or stale `.pyc` can reach them."""

    def __init__(self, folder: str, sources: dict[str, str]) -> None:
        self._folder = folder
        self._sources = {f"{folder}/{name}": text for name, text in sources.items()}
        self._paths: dict[str, str] = {}

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: object = None
    ) -> ModuleSpec | None:
        for parent in path or [self._folder]:
            base = f"{parent}/{fullname.rpartition('.')[2]}"
            for file in (f"{base}.py", f"{base}/__init__.py"):
                if file in self._sources:
                    self._paths[fullname] = file
                    # `tools` passes for a package, so that `from . import helper` works too.
                    is_package = fullname == "tools" or file.endswith("/__init__.py")
                    inside = [os.path.dirname(file)] if is_package else None
                    return spec_from_file_location(
                        fullname, file, loader=self, submodule_search_locations=inside
                    )
        return None

    def get_filename(self, fullname: str) -> str:
        return self._paths[fullname]

    def get_data(self, path: str) -> bytes:
        return self._sources[path].encode()

    def get_code(self, fullname: str) -> Any:
        path = self._paths[fullname]
        return compile(self._sources[path], path, "exec", dont_inherit=True)


class Server:
    """Loads the skill's tools, and answers calls to them."""

    def __init__(
        self, descriptor: int, own_imports: Callable[[], AbstractContextManager[None]]
    ) -> None:
        self._own_imports, self._advice = own_imports, ""
        os.set_inheritable(descriptor, False)
        self._requests = os.fdopen(descriptor, "rb")
        self._replies = os.fdopen(os.dup(descriptor), "wb")
        self._folder = ""
        self._functions: dict[str, Function] = {}
        self._for_main: queue.SimpleQueue[Json] = queue.SimpleQueue()
        self._main_busy, self._writing = threading.Lock(), threading.Lock()
        self._loop: Any = None

    def serve(self) -> None:
        threading.Thread(target=self._listen, daemon=True).start()
        while True:
            self._answer(self._for_main.get(), self._main_busy.release)

    def _listen(self) -> None:
        """A call gets the main thread, where the module was imported, unless another has it."""
        try:
            for line in self._requests:
                request = json.loads(line)
                if self._main_busy.acquire(blocking=False):
                    self._for_main.put(request)
                else:
                    threading.Thread(target=self._answer, args=(request,), daemon=True).start()
        finally:
            os.killpg(0, signal.SIGKILL)

    def _answer(self, request: Json, done: Callable[[], None] = lambda: None) -> None:
        try:
            reply = self._load(request) if "sources" in request else self._call(request)
        except BaseException as error:
            reply = self._failure(error)
        done()
        with self._writing:
            self._replies.write(json.dumps({"id": request["id"], **reply}).encode() + b"\n")
            self._replies.flush()

    def _load(self, request: Json) -> Json:
        self._folder, self._advice = request["folder"], request["advice"]
        sys.meta_path.insert(0, Snapshot(self._folder, request["sources"]))
        sys.path.append(self._folder)
        for value in list(vars(import_module("tools")).values()):
            if isinstance(inspect.getattr_static(value, MARK, None), dict):
                try:
                    with self._own_imports():
                        function = Function(value)
                except Exception as error:
                    why = str(error).partition("\n")[0].partition(". Set ")[0]
                    line = inspect.unwrap(value).__code__.co_firstlineno
                    text = f"the type hints of {value.__name__} give no schema: {why}"
                    return {"error": text, "file": "tools.py", "line": line}
                self._functions[function.name] = function
        return {"tools": [function.spec for function in self._functions.values()]}

    def _call(self, request: Json) -> Json:
        value = self._functions[request["tool"]](request["arguments"])
        if inspect.isawaitable(value):
            value = self._await(value)
        return {"text": as_text(value)}

    def _await(self, work: Any) -> Any:
        """On one lasting loop, so that a client or a lock can be kept between calls."""
        import asyncio

        async def outcome() -> tuple[Any, BaseException | None]:
            try:
                return await work, None
            except BaseException as error:  # `SystemExit` would stop the loop
                return None, error

        with self._writing:
            if self._loop is None:
                self._loop = asyncio.new_event_loop()
                threading.Thread(target=self._loop.run_forever, daemon=True).start()
        value, error = asyncio.run_coroutine_threadsafe(outcome(), self._loop).result()
        if error:
            raise error
        return value

    def _failure(self, error: BaseException) -> Json:
        if isinstance(error, ToolError):
            return {"error": str(error)}
        text = f"{type(error).__name__}: {error}"[:10_000]
        if isinstance(error, ModuleNotFoundError) and error.name:
            text += f". {self._advice or _UNDECLARED + install_command(error.name)}"
        places = [(f.f_code.co_filename, n) for f, n in traceback.walk_tb(error.__traceback__)]
        if isinstance(error, SyntaxError):
            places.append((error.filename or "", error.lineno or 0))
        for path, line in reversed(places):
            if path.startswith(f"{self._folder}/"):
                return {"error": text, "file": path[len(self._folder) + 1 :], "line": line}
        return {"error": text}
