"""`/permission` and `/rules`."""

from pathlib import Path

from ...plugins.api import Plugin
from ...protocol.commands import first_word
from ...protocol.errors import ToolError
from ...protocol.messages import PERMISSIONS, Permission
from ...protocol.text import did_you_mean
from ...settings.edit import remove_from_list
from ...settings.home import config_in
from ...settings.inherited import inherited_rule
from ...settings.load import origin_of, rules_in
from ...settings.schema import RULE_KINDS, check_rule
from ...settings.workspace_state import WorkspaceState
from ...state.context import SessionContext
from ...system.project import project_folders, superproject_folders

LEVELS: dict[Permission, str] = {
    "read-only": "nothing is changed",
    "ask": "changes are reviewed before they land",
    "auto-edit": "changes land; a new domain asks",
    "auto": "changes land and the network is open; what is dangerous asks",
    "full": "everything runs, also outside the workspace",
}
_RULES_USAGE = "[allow|ask|deny RULE | remove N]"


async def activate(plugin: Plugin) -> None:
    plugin.add_command("permission", "Show or set what runs unasked", _level, "[LEVEL]")
    plugin.add_command("sandbox", "Say how commands are contained here, and why", _sandbox)
    plugin.add_command("rules", "List, add or remove rules", _rules, _RULES_USAGE)


async def _level(ctx: SessionContext, wanted: str) -> str | None:
    if not wanted:
        return "\n".join(
            f"{'●' if level == ctx.gate.level else ' '} {level:<10} {meaning}"
            for level, meaning in LEVELS.items()
        )
    if wanted not in PERMISSIONS:
        guess = did_you_mean(wanted, PERMISSIONS)
        raise ToolError(f"The levels are {', '.join(PERMISSIONS)}.{guess}")
    ctx.gate.chosen = wanted
    if ctx.gate.level != wanted:
        return f"Plan mode changes nothing. Once a plan is approved, the level is {wanted}."
    return None


async def _rules(ctx: SessionContext, rest: str) -> str:
    listed = [(kind, rule) for kind in RULE_KINDS for rule in getattr(ctx.settings.rules, kind)]
    verb, what = first_word(rest)
    what = what.strip()
    if not verb:
        saved = ctx.services.state.rules
        rows = [
            f"{number:>2}  {kind:<5}  {rule}"
            + ("" if rule in saved.get(kind, ()) else "  (settings)")
            for number, (kind, rule) in enumerate(listed, 1)
        ]
        return "\n".join(rows) or "No rules. Add one like this: /rules allow shell(pytest *)"
    if verb in RULE_KINDS:
        try:
            ctx.services.save_rules((check_rule(what, verb),), verb)
        except ValueError as error:
            raise ToolError(f"Not added: {error}.") from None
        return f"Saved for this workspace: {verb} {what}"
    if verb not in ("remove", "rm"):
        raise ToolError(f"Usage: /rules {_RULES_USAGE}")
    for number, (kind, rule) in enumerate(listed, 1):
        if what in (str(number), rule):
            return _remove(ctx, kind, rule)
    raise ToolError(f"There is no rule {what}; /rules lists them.")


async def _sandbox(ctx: SessionContext, rest: str) -> str:
    if ctx.gate.level == "full":
        return "At the level `full`, commands run with no sandbox, with all of your rights."
    status = await ctx.sandbox.ready()
    ctx.announce_status()
    return status.text


def _remove(ctx: SessionContext, kind: str, rule: str) -> str:
    services, key = ctx.services, f"rules.{kind}"
    holders = (*superproject_folders(ctx.workspace), *project_folders(ctx.workspace))
    folders = {config_in(folder): folder for folder in holders}

    def is_meant(written: str, folder: Path) -> bool:
        return rule in inherited_rule(kind, written.strip(), folder, ctx.workspace)

    for folder in folders.values():
        state = WorkspaceState(services.settings.home, folder)
        saved = state.rules.get(kind, [])
        if (kept := [each for each in saved if not is_meant(each, folder)]) != saved:
            state.update(rules={**state.rules, kind: kept})
    for file in filter(Path.is_file, origin_of(ctx.settings).files):
        for written in rules_in(file, kind):
            if is_meant(written, folders.get(file, ctx.workspace)):
                remove_from_list((file,), key, written)
    services.reload_settings()
    if rule in getattr(services.settings.rules, kind):
        for file in origin_of(services.settings).claude.read.values():
            if any(is_meant(each, file.path.parents[1]) for each in file.rules.get(kind, ())):
                raise ToolError(f"{rule} comes from {file.path}; remove it there.")
        raise ToolError(f"{rule} comes from the environment or from code; remove it there.")
    return f"Removed: {kind} {rule}"
