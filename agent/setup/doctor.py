"""The checks of `transom doctor`."""

import locale
import os
import shlex
import shutil
import sys
from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ..context.instruction_files import parse_rule, sources_in, user_sources
from ..formats.errors import ParseError
from ..formats.reader import read_text
from ..models import credentials
from ..models.registry import ModelRegistry
from ..models.route import TIERS
from ..protocol.errors import ModelError, SettingsError
from ..protocol.text import counted, did_you_mean
from ..sandbox.sandbox import Sandbox
from ..settings.load import origin_of
from ..settings.schema import Settings
from ..system import processes
from ..system.keys import Keys
from ..system.project import project_folders
from .local.server import engine, install_advice
from .trial import failure, try_model, window_warning

Status = Literal["ok", "warn", "fail"]
NEEDS_TRUST = "waits for /trust or --trust"
_CLIPBOARDS = {
    "pbcopy": "PATH",
    "wl-copy": "WAYLAND_DISPLAY",
    "xclip": "DISPLAY",
    "xsel": "DISPLAY",
    "clip.exe": "WSL_DISTRO_NAME",
}
_SMALLEST = (80, 24)


@dataclass(frozen=True)
class Finding:
    """The result of one of doctor's checks."""

    name: str
    status: Status
    """`fail`: Transom cannot work until this is mended."""
    text: str
    """What was seen and, unless all is well, the advice."""

    @classmethod
    def about(cls, kind: str, name: str, problem: str, otherwise: str = "") -> "Finding":
        """A warning about one server, hook or plugin if it has a problem, else `otherwise`."""
        if problem:
            return cls(kind, "warn", f"{name}: {problem}.")
        return cls(kind, "ok", f"{name}: {otherwise}")


def missing_program(program: str, folder: Path, path: str | None = None) -> str:
    """Why a program cannot be started from a folder, or ""."""
    name = os.path.expanduser(program)
    found = shutil.which(folder / name if "/" in name else name, path=path)
    return "" if found else f"{program} is not found, or cannot be run"


async def examine(
    load: Callable[[], Settings],
    keys: Keys,
    extensions: Callable[[Settings, Keys], Iterator[Finding]],
) -> AsyncIterator[tuple[str, Finding]]:
    """Each finding with its area, as it is made. `keys` learns what must not be printed."""
    try:
        models = ModelRegistry(load(), keys)
    except SettingsError as error:
        for line in str(error).splitlines():
            yield "Settings", Finding("files", "fail", line)
        yield "Model", Finding("model", "warn", "Not checked; mend the settings first.")
    else:
        for finding in _settings(models.settings):
            yield "Settings", finding
        yield "Settings", await _sandbox(models.settings)
        has_plugins = False
        for finding in extensions(models.settings, keys):
            has_plugins |= (finding.name, finding.status) == ("plugin", "ok")
            yield "Extensions", finding
        try:
            for check in (_model(models, has_plugins), _other_models(models)):
                async for finding in check:
                    yield "Model", finding
        finally:
            await models.close()
    for finding in _tools(keys):
        yield "Tools", finding
    for finding in _terminal(keys):
        yield "Terminal", finding


def _settings(settings: Settings) -> Iterator[Finding]:
    origin, home = origin_of(settings), settings.home
    files = ", ".join(str(path) for path in origin.files if path.exists())
    yield Finding("files", "ok", files or "none; the defaults apply")
    for file, keys in origin.withheld_in.items():
        if ignored := ", ".join(keys):
            yield Finding("trust", "warn", f"In {file}, {ignored} wait for /trust or --trust.")
    yield from _claude_files(settings)
    nearest = next(folder for folder in (home, *home.parents) if folder.exists())
    writable = nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)
    advice = f"Cannot write in {home}; set TRANSOM_HOME to another folder."
    yield _finding("home", str(home) if writable else "", advice, "fail")
    kept = home / credentials.FILE_NAME
    if kept.exists() and kept.stat().st_mode & 0o077:
        yield Finding("keys", "warn", f"Others can read your keys; run chmod 600 {kept}")


def _claude_files(settings: Settings) -> Iterator[Finding]:
    for file in origin_of(settings).claude.read.values():
        rules, hooks = (sum(map(len, each.values())) for each in (file.rules, file.hooks))
        if rules or hooks:
            taken = f"{counted(rules, 'rule')} and {counted(hooks, 'hook')}"
            yield Finding("Claude Code", "ok", f"{file.path} gives {taken}")
        yield from (Finding("Claude Code", "warn", str(each)) for each in file.remarks)
    sources = user_sources(settings.home, settings.workspace)
    sources += (each for f in project_folders(settings.workspace) for each in sources_in(f))
    for path in dict.fromkeys(each.path for each in sources if each.rule_base):
        try:
            parse_rule(read_text(path))
        except ParseError as error:
            yield Finding("Claude Code", "warn", f"{path}, {error}; so it is used for all files.")
        except SettingsError as error:
            yield Finding("Claude Code", "warn", str(error))


async def _sandbox(settings: Settings) -> Finding:
    sandbox = Sandbox(lambda: settings, "doctor")
    try:
        status = await sandbox.ready()
    finally:
        await sandbox.close()
    is_as_wanted = status.mode in ("rehearse", settings.sandbox.mode)
    return Finding("sandbox", "ok" if is_as_wanted else "warn", f"{status.mode}. {status.text}")


async def _model(models: ModelRegistry, has_plugins: bool) -> AsyncIterator[Finding]:
    choice = models.tier(models.settings.tier)
    try:
        provider = models.served(choice)
    except SettingsError as error:
        name = choice.provider or models.settings.provider
        if (
            has_plugins
            and name
            and (name in models.settings.providers or name not in models.names())
        ):
            unsure = f"Not checked: {name} may come from a plugin, and doctor runs none. If not:"
            yield Finding("model", "warn", f"{unsure} {error}")
        else:
            yield Finding("model", "fail", str(error))
        return
    endpoint = provider.connection.endpoint
    name, url = endpoint.name, endpoint.shown_url
    yield Finding("model", "ok", f"{provider.model}, by the {endpoint.protocol} protocol")
    trial = await try_model(models, choice)
    if trial.fault in ("server", "key"):
        yield Finding(trial.fault, "fail", trial.text)
        return
    if trial.fault == "request":
        yield Finding("request", "fail", trial.text + await _guess(models, name, provider.model))
        return
    yield Finding("server", "ok", f"{url} answers")
    yield Finding("key", "ok", "accepted" if models.has_key(choice.provider) else "none needed")
    small = window_warning(trial.window, name)
    doubts = [each for each in trial.warnings if each != small]
    status = "fail" if trial.fault else "warn" if doubts else "ok"
    yield Finding("tool call", status, " ".join(doubts) or trial.text)
    if trial.window or not trial.fault:
        good = f"{trial.window:,} tokens" if trial.window and not small else ""
        yield _finding("window", good, small or "The server does not tell; set `context_window`.")


async def _guess(models: ModelRegistry, provider: str, model: str) -> str:
    try:
        offered = await models.list_models(provider or None, 3)
    except ModelError:
        return ""
    return "" if model in offered else did_you_mean(model, offered)


async def _other_models(models: ModelRegistry) -> AsyncIterator[Finding]:
    """Only that each has a server and a key: nothing is sent to them."""
    settings = models.settings
    named = [(f"{tier} tier", getattr(settings.tiers, tier)) for tier in TIERS if tier != "default"]
    for name, choice in [*named, *(("fallback", each) for each in settings.fallbacks)]:
        try:
            if choice:
                await models.served(choice).connection.open()
        except ModelError as error:
            yield Finding(name, "warn", failure(models, error, "").text)
        except SettingsError as error:
            yield Finding(name, "warn", str(error))


def _tools(keys: Keys) -> Iterator[Finding]:
    which = shutil.which
    yield _finding("bash", which("bash"), "Not found, so commands run in /bin/sh; install bash.")
    yield _finding("git", which("git"), "Not found, so skills cannot be cloned; install git.")
    copiers = (which(name) for name, needs in _CLIPBOARDS.items() if needs in os.environ)
    advice = "Copying is left to the terminal; on a desktop, install wl-clipboard or xclip."
    yield _finding("clipboard", next(filter(None, copiers), None), advice)
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    try:
        found = which(shlex.split(editor)[0])
    except (ValueError, IndexError):
        found = None
    yield _finding("editor", found, f"Cannot find `{editor}`; set EDITOR.")
    command = engine() or []
    runner = "the xllamacpp wheel" if command[1:] else "".join(command)
    yield _finding("llama-server", runner, f"Only --local needs it; {install_advice()}.")


def _terminal(keys: Keys) -> Iterator[Finding]:
    term = os.environ.get("TERM", "")
    if sys.stdout.isatty():
        width, height = shutil.get_terminal_size()
        size, roomy = f"{width}x{height}", width >= _SMALLEST[0] and height >= _SMALLEST[1]
        advice = "{} is cramped; make the window at least {}x{}.".format(size, *_SMALLEST)
        yield _finding("size", size if roomy else "", advice)
    else:
        yield Finding("size", "warn", "The output is not a terminal; the app needs one, -p not.")
    if "NO_COLOR" in os.environ:
        colour = "off, as NO_COLOR asks"
    elif os.environ.get("COLORTERM") in ("truecolor", "24bit"):
        colour = "24-bit"
    else:
        colour = "256 colours" if "256" in term else ""
    advice = f"TERM={term} promises few colours; set TERM=xterm-256color, or use /theme terminal."
    yield _finding("colour", colour, advice)
    encoding = locale.getencoding()
    advice = f"The locale's encoding is {encoding}; set LC_ALL=C.UTF-8, or another UTF-8 locale."
    yield _finding("encoding", "UTF-8" if encoding.lower() in ("utf-8", "utf8") else "", advice)
    if "TMUX" in os.environ:
        yield _tmux(keys)


def _tmux(keys: Keys) -> Finding:
    def option(name: str) -> str:
        command = ["tmux", "show-options", "-sv", name]
        done = processes.run(command, env=keys.child_env(), timeout=3)
        return done.stdout.decode(errors="replace").strip()

    try:
        delay, extended = option("escape-time"), option("extended-keys")
    except OSError:
        delay = extended = ""
    if not delay.isdigit():
        return Finding("tmux", "warn", "TMUX is set, but tmux does not answer; unset it.")
    changes: list[str] = []
    if int(delay) > 50:
        changes.append("`set -s escape-time 10` for a quick esc")
    if extended == "off":
        changes.append("`set -s extended-keys on` for shift+enter")
    advice = f"Add to tmux.conf {' and '.join(changes)}."
    return _finding("tmux", "" if changes else f"esc takes {delay} ms", advice)


def _finding(name: str, seen: str | None, advice: str, otherwise: Status = "warn") -> Finding:
    return Finding(name, "ok", seen) if seen else Finding(name, otherwise, advice)
