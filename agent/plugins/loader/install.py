"""Fetches plugins, says what they will run from their text alone, and removes them."""

import ast
import os
import shutil
import warnings
from pathlib import Path

from ...files import fetch
from ...formats.reader import decode, read_bytes
from ...interop.marketplace import Offer
from ...interop.places import MANIFESTS
from ...interop.plugins import NAME
from ...models.registry import child_env
from ...protocol.errors import SettingsError, ToolError, TransomError
from ...protocol.text import counted, did_you_mean, one_line
from ...settings.portable import MANIFEST, is_portable, plugins_in
from ...settings.schema import Settings
from . import marketplace, portable
from .catalogue import read_catalogue
from .manifest import CODE, Manifest

NO_MARKETPLACE = "No marketplace is set; add a git URL to `marketplaces` in the settings."
_BINARY = (".so", ".pyc", ".dylib", ".pyd")
_LARGEST = 5_000_000
_USES = {
    "add_tool": "tools",
    "add_toolset": "on-demand tools",
    "add_command": "commands",
    "add_prompt_section": "prompt sections",
    "add_pane": "panes",
    "add_provider": "model providers",
    "add_policy": "gate policies",
    "add_result_processor": "result processors",
    "add_context_processor": "context processors",
    "add_loop_policy": "loop policies",
    "add_recovery_policy": "recovery policies",
    "add_recaller": "recallers",
    "add_memory_backend": "memory back ends",
    "add_profile": "agent profiles",
    "add_gateway": "gateways",
    "on_event": "a listener to every event",
    "spawn": "background tasks",
} | dict.fromkeys(
    ("on_session", "on_session_end", "on_prompt", "before_step", "on_turn_end"), "hooks"
)


def resolve(settings: Settings, given: str) -> Offer | None:
    """What a marketplace offers under this name. None for a URL or a folder."""
    # A project's own folder that happens to have the name must not stand in for the plugin.
    if not NAME.fullmatch(given) or (os.path.isdir(given) and not settings.marketplaces):
        return None
    if not settings.marketplaces:
        raise SettingsError(f"{given} is neither a folder nor a git URL. {NO_MARKETPLACE}")
    names: list[str] = []
    for each in settings.marketplaces:  # one that fails stops this: a later one may offer another
        for offer in marketplace.offers_of(each, child_env(settings)):
            if offer.name == given:
                return offer
            names.append(offer.name)
    guess = f" For the folder, write ./{given}" if os.path.isdir(given) else ""
    raise SettingsError(f"No marketplace offers {given}.{guess or did_you_mean(given, names)}")


def found_in(root: Path) -> list[Path]:
    """The folder itself, or else the plugins in it, in its `plugins` or in its `src`."""
    roots = (plugins_in(str(root / each)) for each in ("", "plugins", "src"))
    if not (folders := [Path(each) for found in roots for each in found]):
        raise SettingsError(f"It holds no {MANIFEST}, {' or '.join(MANIFESTS)}.")
    return list(dict.fromkeys(folders))


def sources(folder: Path) -> dict[str, bytes]:
    names = (name for name in fetch.contents(folder)[0] if name.endswith(".py"))
    return {name: read_bytes(folder / name, _LARGEST) for name in names}


def describe(folder: Path, manifest: Manifest) -> str:
    files, code = fetch.contents(folder)[0], sources(folder)
    if not {CODE, MANIFEST} <= set(files):
        raise SettingsError(f"Its {CODE} or {MANIFEST} is a link, and links are not copied.")
    imports: set[str] = set()
    uses: set[str] = set()
    unread = [name for name in files if name.endswith(_BINARY)]
    for name, source in code.items():
        try:
            with warnings.catch_warnings(action="ignore"):
                nodes = ast.walk(ast.parse(source))
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            if name == CODE:
                raise SettingsError(f"Its {CODE} is not valid Python.") from None
            unread.append(name)
            continue
        for node in nodes:
            if isinstance(node, ast.Import):
                imports.update(each.name.partition(".")[0] for each in node.names)
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                imports.add(node.module.partition(".")[0])
            elif isinstance(node, ast.Attribute):
                uses.add(node.attr)
    sizes = (f"{name} ({counted(len(text.splitlines()), 'line')})" for name, text in code.items())
    facts = {
        "Runs at every start, as you and without a sandbox": sizes,
        "Code that cannot be read": unread,
        "Adds": dict.fromkeys(words for name, words in _USES.items() if name in uses),
        "Imports": sorted(imports - {"transom", "__future__"}),
        "Requires the plugins": map(str, manifest.requires),
    }
    told = {label: ", ".join(map(one_line, items)) for label, items in facts.items()}
    title = f"{manifest.name} {manifest.version}: {manifest.description}".removesuffix(": ")
    lines = (f"  {label}: {text}" for label, text in told.items() if text)
    return "\n".join([title, *lines, *fetch.inventory(folder)])


def code_of(folder: Path) -> str:
    if is_portable(folder):
        texts = portable.scripts(folder)
    else:
        texts = {name: decode(data) for name, data in sources(folder).items()}
    return "\n".join(f"── {name} ──\n{text}" for name, text in texts.items())


def remove(settings: Settings, name: str, *, from_project: bool) -> str:
    """Says what was done. The folder is moved aside, as it may be the author's only copy."""
    catalogue = read_catalogue(settings)
    try:
        first = catalogue.find(name).location
    except ToolError as error:
        raise SettingsError(str(error)) from None
    by_source = {e.location.source: e.location for e in catalogue.entries if e.name == name}
    location = by_source.get("workspace") if from_project else by_source.get("user", first)
    if location is None:
        raise SettingsError(f"This workspace has no plugin {name}.")
    if location.source not in ("user", "workspace"):
        advice = "uninstall that" if location.package else "take it out of there"
        where = f"the package {location.package}" if location.package else "`plugins_paths`"
        raise TransomError(f"{name} comes from {where}; {advice}, or use /plugins disable {name}.")
    aside = settings.home / "removed-plugins" / os.path.basename(location.folder)
    try:
        if os.path.islink(location.folder):
            os.unlink(location.folder)
            return f"Removed the link {location.folder}."
        aside.parent.mkdir(parents=True, exist_ok=True)
        shutil.rmtree(aside, ignore_errors=True)
        shutil.move(location.folder, aside)
    except OSError as error:
        raise TransomError(f"Cannot remove {location.folder}: {error.strerror}.") from None
    return f"Removed {name}; its files are now in {aside}."
