"""Registers the feature `sessions`."""

from ...plugins.api import Plugin
from . import rewinding, saving, stored, titles


async def activate(plugin: Plugin) -> None:
    for name, description, run, hint in (
        ("new", "Start a new session", stored.new, ""),
        ("clear", "The same as /new", stored.new, ""),
        ("resume", "Change to a stored session", stored.resume, "[ID]"),
        ("fork", "Go on in a copy of this session", stored.fork, "[NAME]"),
        ("delete", "Delete a stored session", stored.delete, "ID"),
        ("rewind", "Go back to an earlier prompt", rewinding.rewind, rewinding.HINT),
        ("tree", "Go to any branch, or to before a compaction", rewinding.tree, "[N]"),
    ):
        plugin.add_command(name, description, run, hint, between_turns=True)
    for name, description, run, hint in (
        ("sessions", "List this workspace's sessions", stored.sessions, ""),
        ("search", "Search the text of all sessions", stored.search, "WORDS"),
        ("rename", "Name this session", titles.rename, "NAME"),
        ("history", "List this conversation's prompts", rewinding.history, ""),
        ("save", "Write this conversation as Markdown, HTML, ATIF or JSON", saving.save, "[PATH]"),
    ):
        plugin.add_command(name, description, run, hint)
    titles.activate(plugin)
