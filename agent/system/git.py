"""Starts git without running a program that the repository chose."""

import errno
import os
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path
from subprocess import CompletedProcess

from . import processes
from .paths import within
from .project import project_root

_NO_HOOKS = f"'core.fsmonitor=' 'core.hooksPath={os.devnull}'"
_LOCATING = (
    *("HOME", "XDG_CONFIG_HOME", "SUDO_UID", "DEVELOPER_DIR", "GIT_DIR", "GIT_WORK_TREE"),
    *("GIT_COMMON_DIR", "GIT_INDEX_FILE", "GIT_CEILING_DIRECTORIES"),
    "GIT_DISCOVERY_ACROSS_FILESYSTEM",
)
"""With `GIT_CONFIG*`, all that decides which repository and settings git finds."""
# A partial clone fetches what it lacks, with the ssh command that it names.
_NO_FETCH = {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": ""}
_SECONDS = 10


def without_hooks(env: Mapping[str, str]) -> dict[str, str]:
    """What to add to `env`, so that git runs no hook file and no file system monitor."""
    return {"GIT_CONFIG_PARAMETERS": f"{env.get('GIT_CONFIG_PARAMETERS', '')} {_NO_HOOKS}".lstrip()}


def is_project_program(program: str, workspace: Path) -> bool:
    """Whether the project supplies the program at this path. Home is the user's, not a project."""
    return _is_supplied(program, _supplier(workspace))


def _supplier(workspace: Path) -> str:
    root = os.path.realpath(project_root(workspace))
    return "" if within(os.path.realpath(Path.home()), root) else root


def _is_supplied(program: str, root: str) -> bool:
    places = [os.path.dirname(program), *([program] if os.path.islink(program) else ())]
    return bool(root) and any(within(os.path.realpath(each), root) for each in places)


def program(folder: Path) -> str | None:
    """The user's git, never one that the project puts on the path."""
    return shutil.which("git", path=_search_path(folder))


def _search_path(folder: Path) -> str:
    root = _supplier(folder)
    return os.pathsep.join(
        each
        for each in os.get_exec_path()
        if os.path.isabs(each) and not _is_supplied(os.path.join(each, "git"), root)
    )


def query(
    folder: Path,
    *args: str,
    hooks_off: bool = True,
    given: bytes = b"",
    index: str = "",
    settings: Mapping[str, str] | None = None,
) -> bytes | None:
    """What git prints, or None if it fails or is missing. Raises `TimeoutError`.

    A filter or textconv would still run, unless `settings` switches it off.
    """
    try:
        done = run(folder, *args, hooks_off=hooks_off, given=given, index=index, settings=settings)
    except TimeoutError:
        raise TimeoutError(f"git took more than {_SECONDS} s in {folder}") from None
    except OSError:
        return None
    return None if done.returncode else done.stdout


def run(
    folder: Path,
    *args: str,
    hooks_off: bool = True,
    given: bytes = b"",
    index: str = "",
    settings: Mapping[str, str] | None = None,
    timeout: float | None = _SECONDS,
) -> CompletedProcess[bytes]:
    """Like `query`, but with git's status and errors. Raises `OSError` if it cannot start."""
    if not (git := shutil.which("git", path=(path := _search_path(folder)))):
        raise FileNotFoundError(errno.ENOENT, "git is not installed")
    env = {
        name: value
        for name, value in os.environ.items()
        if name in _LOCATING or name.startswith("GIT_CONFIG_")
    }
    env |= {"PATH": path, **_NO_FETCH, **(without_hooks(env) if hooks_off else {})}
    for name, value in (settings or {}).items():
        quoted = name.replace("'", "'\\''")
        env["GIT_CONFIG_PARAMETERS"] = (
            f"{env.get('GIT_CONFIG_PARAMETERS', '')} '{quoted}'='{value}'"
        )
    if index:
        env["GIT_INDEX_FILE"] = index
    return processes.run([git, *args], given, cwd=folder, env=env, timeout=timeout)


def without_filters(keys: Iterable[str]) -> dict[str, str]:
    """The settings that switch off each filter program that these configuration keys name."""
    drivers = {key.rpartition(".")[0] for key in keys if key.startswith("filter.")}
    off = {"clean": "", "smudge": "", "process": "", "required": "false"}
    return {f"{driver}.{key}": value for driver in drivers for key, value in off.items()}
