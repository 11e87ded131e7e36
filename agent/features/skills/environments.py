"""The cached virtual environments that hold skills' dependencies, built with uv."""

import asyncio
import hashlib
import os
import re
import secrets
import shutil
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from subprocess import PIPE, STDOUT

from ...protocol.errors import TransomError
from ...protocol.text import one_line, slug
from ...system import processes
from ...system.lock import await_lock, lock_file
from ...system.uncancellable import finish
from .code import FILE, Code
from .document import Problem

FOLDER = "cache/skill-environments"
_VERSION = 1
_INSTALL_SECONDS = 30 * 60
_KEPT_SECONDS = 60 * 24 * 3_600
_FOR_OTHER_PYTHON = "pydantic>=2,<3"
"""The worker needs it, and Transom's own is compiled for Transom's Python."""
_REDIRECTING = ("VIRTUAL_ENV", "UV_PYTHON", "UV_SYSTEM_PYTHON", "UV_VENV_SEED", "PYTHONPATH")


class _UvFailed(TransomError):
    """Its text is the cause that uv gave."""


class Environment:
    """The one for a list of dependencies and an interpreter. Skills that agree on both share it."""

    def __init__(self, home: Path, code: Code) -> None:
        self._code = code
        python = code.other_python[0] if code.other_python else sys.version
        key = _VERSION, sorted(code.dependencies), python, os.path.realpath(sys.executable)
        self.folder = home / FOLDER / hashlib.sha256(repr(key).encode()).hexdigest()[:16]

    @property
    def exists(self) -> bool:
        """It appears whole, or not at all. It is also gone once its interpreter is."""
        return os.path.exists(self.folder / "bin/python")

    def mark_used(self) -> None:
        with suppress(OSError):
            os.utime(self.folder)

    async def build(self, env: Mapping[str, str], report: Callable[[str], None]) -> Problem | None:
        """`report` is given each line of progress."""
        try:
            async with asyncio.timeout(_INSTALL_SECONDS):
                with lock_file(self.folder.with_suffix(".lock")) as lock:
                    await await_lock(lock, _INSTALL_SECONDS * 2)
                    return None if self.exists else await self._build(env, report)
        except TimeoutError:
            return self._problem(f"it took more than {_INSTALL_SECONDS // 60} minutes")
        except (TransomError, OSError, ImportError) as error:
            return self._problem(str(error))

    async def _build(self, env: Mapping[str, str], report: Callable[[str], None]) -> Problem | None:
        from .package_index import for_uv

        draft, other = self.folder.with_suffix(".draft"), self._code.other_python
        options, variables = await asyncio.to_thread(for_uv, env)
        env = {name: value for name, value in env.items() if name not in _REDIRECTING} | variables
        wanted = [*self._code.dependencies, *([_FOR_OTHER_PYTHON] if other else [])]
        try:
            await asyncio.to_thread(self._clear, draft)
            python = f"{other[0]},>=3.11" if other else sys.executable
            try:
                await _uv(["venv", "--relocatable", "--no-project", "-p", python, draft], env)
            except _UvFailed as error:
                if not other:
                    raise
                why = f"it needs Python {other[0]}, and tools need 3.11 or later: {error}"
                return Problem("error", FILE, other[1], why)
            options += ["--compile-bytecode", "-p", f"{draft}/bin/python", "--", *wanted]
            await _uv(["pip", "install", *options], env, report)
            draft.rename(self.folder)
        finally:
            await finish(asyncio.to_thread(shutil.rmtree, draft, ignore_errors=True))
        return None

    def _clear(self, draft: Path) -> None:
        """Remove what a crash left in the way, and environments that have long been unused."""
        unused = time.time() - _KEPT_SECONDS
        for path in self.folder.parent.iterdir():
            with suppress(OSError):
                if path in (draft, self.folder) or path.stat().st_mtime < unused:
                    shutil.rmtree(path)

    def _problem(self, why: str) -> Problem:
        """At the line of the first dependency that the cause names."""
        declared, words = self._code.dependencies, {*map(slug, re.findall(r"[\w.-]+", why))}
        named = [each for each in declared if slug(re.split(r"[^\w.-]", each)[0]) in words]
        line = declared[named[0]] if named else min(declared.values(), default=0)
        what = ", ".join(named or declared) or "its environment"
        return Problem("error", FILE, line, f"{one_line(what, 120)} cannot be installed: {why}")


async def _uv(
    arguments: Sequence[str | Path], env: Mapping[str, str], report: Callable[[str], object] = str
) -> None:
    from uv import find_uv_bin

    mark, lines = f"uv-{secrets.token_hex(8)}.", list[str]()
    quiet = ("--color=never", "--no-python-downloads")
    # From the root, so that no project's uv.toml chooses where packages come from.
    process = await processes.spawn(
        (find_uv_bin(), *quiet, *arguments), cwd="/", env=env, stdout=PIPE, stderr=STDOUT, mark=mark
    )
    try:
        assert process.stdout
        async for data in process.stdout:
            lines.append(line := one_line(data.decode(errors="replace"), 400))
            if line.startswith(
                ("Resolved", "Download", "Building", "Built", "Prepared", "Install")
            ):
                report("Compiling" if line.startswith("Installed") else line)
        status = await process.wait()
    finally:
        processes.kill_group(process.pid)
        await finish(process.wait())
    if status:
        first = next((n for n, line in enumerate(lines) if line.startswith(("error", "×"))), 0)
        cause = (re.sub(r"^(error:|cause:|[×╰├─▶│ ]+) ?", "", line) for line in lines[first:])
        text = (
            ": ".join(filter(None, cause)).replace(".: ", ". ") or f"uv ended with status {status}"
        )
        raise _UvFailed(text if len(text) < 800 else f"{text[:400]} … {text[-400:]}")
