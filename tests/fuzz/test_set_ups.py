"""No value in another agent's file stops Transom, or the file's other parts."""

import copy
import json
from contextlib import suppress

from hypothesis import given
from hypothesis import strategies as st

from support.fuzz import ODD_VALUES, seeded
from support.set_ups import hook, write
from transom.agent import load_settings
from transom.agent.features.hooks.in_force import hooks_for
from transom.agent.features.mcp import config
from transom.agent.gate.actions import ReadPath, RunCommand
from transom.agent.gate.policy import Policy
from transom.agent.interop.marketplace import read_marketplace
from transom.agent.plugins.loader import service
from transom.agent.protocol.errors import SettingsError

ODD = [*ODD_VALUES, "(", "a\0b", "Bash(:*)", "Read(\ud83d)", "Read([)", "Read(~x/\\)", "a" * 300]
HOOKS = {"PreToolUse": hook("true", "Bash", args=["a"], timeout=5, **{"if": "Bash(a *)"})}
SERVER = {"type": "stdio", "command": "./a", "args": ["b"], "env": {"C": "d"}, "cwd": "./"}
SCHEMA = "https://agent-plugins.org/schemas/1.0.0/mcp.schema.json"
MANIFEST = {
    "name": "p",
    "version": "1",
    "skills": ["."],
    "hooks": HOOKS,
    "mcpServers": {"s": SERVER},
}
SOURCE = {"source": "github", "repo": "a/b", "sha": "c"}
FILES = {
    ".claude/settings.json": {"permissions": {"deny": ["Bash(a)"], "ask": ["x"]}, "hooks": HOOKS},
    ".transom/plugins/p/.claude-plugin/plugin.json": MANIFEST,
    ".transom/plugins/p/mcp.json": {"$schema": SCHEMA, "mcpServers": {"t": SERVER}},
    ".claude-plugin/marketplace.json": {
        "metadata": {},
        "plugins": [{"name": "a", "source": SOURCE}],
    },
}


def places(value, path=()):
    inner = value.items() if isinstance(value, dict) else enumerate(value)
    for key, each in inner:
        yield (*path, key)
        if isinstance(each, dict | list):
            yield from places(each, (*path, key))


@seeded(60)
@given(st.lists(st.tuples(st.sampled_from([*places(FILES)]), st.sampled_from(ODD)), max_size=4))
def test_odd_values(workspace, changes):
    files = json.loads(json.dumps(FILES))
    for (*way, last), odd in changes:
        with suppress(LookupError, TypeError):
            holder = files
            for key in way:
                holder = holder[key]
            holder[last] = copy.deepcopy(odd)
    for name, content in files.items():
        write(workspace / name, json.dumps(content))
    write(workspace / ".claude/settings.local.json", {"permissions": {"deny": ["Bash(kept)"]}})
    settings = load_settings(workspace=workspace, trust=True)
    policy = Policy(workspace, settings.home, deny=settings.rules.deny, ask=settings.rules.ask)
    assert policy.judge(RunCommand("kept"), "full").decision == "deny"
    policy.judge(ReadPath(workspace / "a"), "full")
    hooks_for(settings, "before_tool")
    config.load(settings)
    service.listing(*service.installed(settings)).encode()
    with suppress(SettingsError):
        read_marketplace(workspace)
