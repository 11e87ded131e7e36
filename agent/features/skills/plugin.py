"""Registers the feature `skills`."""

from functools import partial
from pathlib import Path

from ...plugins.api import Plugin
from .authoring import take_correction
from .commands import HINT, Commands
from .disclosure import Disclosure, UseSkill
from .manager import SkillManager
from .tools import listed_tools, offered_tools


async def activate(plugin: Plugin) -> SkillManager:
    manager = SkillManager(plugin)
    disclosure = Disclosure(manager)
    commands = Commands(manager, disclosure)

    plugin.on_unload(manager.workers.close)
    plugin.add_tool(UseSkill(manager, disclosure))
    plugin.add_tool_source(partial(offered_tools, manager))
    plugin.add_tool_listing(partial(listed_tools, manager))
    plugin.add_command("skills", "List, create or manage skills", commands.skills, HINT)
    plugin.add_command_source(commands.offered)
    plugin.add_prompt_section(disclosure.section, fixed=True)
    plugin.add_readable(
        lambda ctx: [Path(each.folder) for each in manager.opened(ctx) if each.path]
    )
    plugin.add_trust_claims(manager.claims)
    plugin.on_session(manager.session_opened)
    plugin.on_session_end(lambda ctx: manager.sync_workers())
    plugin.on_settings(manager.settings_changed)
    plugin.on_work(manager.work_begins)
    plugin.on_touch(manager.touched)
    plugin.before_step(disclosure.before_step)
    plugin.on_prompt(disclosure.hint_for_prompt)
    plugin.on_prompt(partial(take_correction, manager))
    plugin.on_touch(disclosure.hint_for_path)
    plugin.on_turn_end(disclosure.turn_ended)
    return manager
