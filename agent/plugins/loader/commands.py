"""`/plugins`: lists, enables, disables and reloads outside plugins."""

from collections import Counter
from pathlib import Path

from ...formats.reader import read_mapping
from ...protocol.errors import ToolError
from ...protocol.messages import Json
from ...protocol.text import plain
from ...settings.edit import change_setting
from ...settings.home import CONFIG_NAME, config_in
from ...settings.load import origin_of, untrusted_folders
from ...settings.portable import portable_plugins, read_portable, read_portable_plugins
from ...settings.schema import Settings
from ...state.context import SessionContext
from . import portable
from .catalogue import Entry, is_enabled, listing
from .manager import PluginManager
from .manifest import is_name
from .outside import with_count

_USAGE = "Usage: /plugins [NAME | enable NAME | disable NAME | reload [NAME]]"


async def run(manager: PluginManager, ctx: SessionContext, rest: str) -> str:
    if read_portable_plugins(ctx.settings) != portable_plugins(ctx.settings):
        ctx.services.reload_settings()  # or the list would show what is not in use
    match rest.split():
        case [] | ["list"]:
            await manager.update(quietly=True)
            return _listing(manager)
        case ["add" | "remove" | "search" as action, *_]:
            raise ToolError(f"Run `transom plugins {action}` in a terminal, then /plugins reload.")
        case ["reload"]:
            ctx.services.reload_settings()
            await manager.update([each.name for each in manager.catalogue.entries], quietly=True)
            return _listing(manager)
        case ["reload", name]:
            ctx.services.reload_settings()
            await manager.update([name], quietly=True)
            return _outcome(manager, name, "was reloaded")
        case ["enable" | "disable" as action, name]:
            return await _switch(manager, ctx, name, on=action == "enable")
        case [name] if name not in ("enable", "disable"):
            await manager.update(quietly=True)
            return _details(ctx.settings, manager, manager.catalogue.find(name))
        case _:
            raise ToolError(_USAGE)


async def _switch(manager: PluginManager, ctx: SessionContext, name: str, *, on: bool) -> str:
    await manager.update(quietly=True)
    if not ((entry := manager.catalogue.find(name)).is_portable or is_name(entry.name)):
        raise ToolError(f"{name} is no valid name; give it one in its plugin.toml.")
    before, settings = set(manager.running), ctx.settings
    ignored = [config_in(folder) for folder in untrusted_folders(settings)]
    files = (file for file in origin_of(settings).files if file.is_file() and file not in ignored)
    deciding = [file for file in files if _has_switch(file, name)]
    file = deciding[-1] if deciding else settings.home / CONFIG_NAME
    change_setting(file, ("plugins", name, "enabled"), lambda _: on)
    ctx.services.reload_settings()
    await manager.update([] if name in before else [name], quietly=True)
    if is_enabled(ctx.settings, name) != on:
        raise ToolError(f"That is saved in {file}, but a variable or an option outranks it.")
    others = ", ".join(sorted(before.symmetric_difference(manager.running) - {name}))
    said = _outcome(manager, name, "runs") if on else f"The plugin {name} is disabled."
    if others:
        said += f" The plugins that need it have {'started' if on else 'stopped'} too: {others}."
    return said


def _has_switch(file: Path, name: str) -> bool:
    plugins: Json = read_mapping(file).get("plugins") or {}
    return "enabled" in (plugins.get(name) or ())


def _outcome(manager: PluginManager, name: str, success: str) -> str:
    entry = manager.catalogue.find(name)
    if entry.state not in ("ready", "broken"):
        advice = f"/plugins enable {name}" if entry.state == "disabled" else "/trust"
        raise ToolError(f"The plugin {name} is {entry.state}; {advice} starts it.")
    if problem := manager.problem_of(entry):
        verb = "reload" if manager.instance_of(entry) else "start"
        raise ToolError(f"The plugin {name} did not {verb}. {problem}")
    return f"The plugin {name} {success}."


def _listing(manager: PluginManager) -> str:
    return listing(manager.rows(), manager.catalogue.remarks)


def _details(settings: Settings, manager: PluginManager, entry: Entry) -> str:
    lines = [listing([manager.row(entry)]), f"  Folder: {entry.location.folder or '?'}"]
    if (manifest := entry.manifest) and manifest.requires:
        lines.append(f"  Requires: {', '.join(map(str, manifest.requires))}")
    if instance := manager.instance_of(entry):
        adds = (with_count(label, count) for label, count in Counter(instance.labels).items())
        lines.append(f"  Adds: {', '.join(adds) or 'nothing'}")
    elif entry.is_portable:
        folder = Path(entry.location.folder)
        lines += portable.summary(read_portable(settings, folder))
    return plain("\n".join(lines))
