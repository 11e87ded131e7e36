import json
import subprocess
import sys

import pytest

from support.kernel import calls
from support.mcp import SERVERS, connected, shown, tool
from support.plugins import committed
from support.set_ups import hook, notices, write
from support.team import Scripts, task, write_profile
from transom.agent import Slash, load_settings
from transom.agent.features.mcp import config
from transom.app import cli

SCHEMA = "https://agent-plugins.org/schemas/{}/{}.schema.json"
LONG = "echo " + "x" * 400 + " >/dev/null"


@pytest.fixture
def transom(workspace, capsys, monkeypatch):
    monkeypatch.chdir(workspace)

    def run(*argv):
        return cli.main([*map(str, argv)]), "".join(capsys.readouterr())

    return run


def skill(folder, name, body="Greet."):
    write(folder / f"skills/{name}/SKILL.md", f"---\nname: {name}\ndescription: A.\n---\n{body}")


def claude_plugin(folder, name="kit", **manifest):
    write(folder / ".claude-plugin/plugin.json", {"name": name, **manifest})
    write(folder / "commands/hello.md", "Hello $1 from ${CLAUDE_PLUGIN_ROOT}")
    return folder


@pytest.fixture
def kit(tmp_path):
    folder = claude_plugin(tmp_path / "source", version="1.0-beta+x")
    skill(folder, "greet", "Read ${CLAUDE_PLUGIN_ROOT}/s.json")
    write(folder / "commands/git/log.md", "Explain !`git log -3`")
    write_profile(folder / "agents", "critic", "tools: Read")
    write(folder / "guard.sh", "#!/bin/sh\necho kit says no >&2; exit 2").chmod(0o755)
    guard = hook('"${CLAUDE_PLUGIN_ROOT}"/guard.sh', "Bash|mcp__plugin_kit_db__drop")
    write(
        folder / "hooks/hooks.json",
        {"hooks": {"PreToolUse": guard, "PostToolUse": hook(LONG, "X")}},
    )
    write(folder / "s.json", {"tools": [tool("env"), tool("drop")]})
    args = ["-S", str(SERVERS / "scripted.py"), "${CLAUDE_PLUGIN_ROOT}/s.json"]
    write(
        folder / ".mcp.json", {"db": {"command": sys.executable, "args": args, "env": {"A": "b"}}}
    )
    return folder


def test_add_shows_every_command_line_and_copies_nothing_from_outside(transom, kit, home, tmp_path):
    write(tmp_path / "outside/x.md", "private")
    (kit / "commands/stolen.md").symlink_to(tmp_path / "outside/x.md")
    write(kit / ".claude-plugin/plugin.json", {"name": "kit", "agents": ["../outside", "./agents"]})
    status, said = transom("plugins", "add", kit)
    assert (status, (home / "plugins").exists()) == (0, False)
    for words in (
        'Hook on PreToolUse Bash|mcp__plugin_kit_db__drop: "${CLAUDE_PLUGIN_ROOT}"/guard.sh',
        LONG,
        f"MCP server db: A=b {sys.executable} -S",
        "With /kit:git:log: git log -3",
        "Skills: greet",
        "Agents: critic",
        ".claude-plugin/plugin.json, line 4: `../outside` is left out: it leads out",
    ):
        assert words in said
    assert transom("plugins", "add", kit, "-y")[0] == 0
    assert not [p for p in home.rglob("*.md") if p.is_symlink() or "private" in p.read_text()]
    assert "leads out" in transom("doctor")[1]
    claude_plugin(kit, version="2")
    assert transom("plugins", "add", committed(kit), "-y", "--replace")[0] == 0
    (row,) = json.loads(transom("plugins", "--json")[1])
    assert (row["name"], row["version"], row["state"]) == ("kit", "2", "ready")
    assert transom("plugins", "remove", "kit")[0] == 0
    assert transom("plugins", "--json")[1] == "[]\n"


async def test_every_part_works_and_follows_the_switch(transom, kit, home, workspace):
    transom("plugins", "add", kit, "-y")
    root = home / "plugins/kit"
    async with connected(workspace, {}) as agent:
        scripts = Scripts(agent.model)
        scripts.add(prompt := f"Hello you from {root}", calls(task("look", "critic")), "done")
        scripts.add("look", "fine")
        agent.submit(Slash("/kit:hello you"))
        await agent.finish()
        assert scripts.tools("look") == ["read_file"]
        assert "kit:critic" in scripts.requests[prompt][0].system
        assert f"{root}/s.json" in (await agent.use("use_skill", name="kit:greet")).text
        assert f'_ROOT": "{root}"' in (await agent.use("mcp__db__env")).text
        assert "kit says no" in (await agent.use("mcp__db__drop")).text
        assert "kit says no" in (await agent.use("run_shell", command="true")).text
        assert "Commands: /kit:hello" in await shown(agent, "/plugins kit")
        assert "disabled" in await shown(agent, "/plugins disable kit")
        assert (await agent.use("run_shell", command="true")).status == "ok"
        assert "no tool" in (await agent.use("mcp__db__env")).text
        assert "no command" in await shown(agent, "/kit:hello")
        assert "runs" in await shown(agent, "/plugins enable kit")
        assert (await agent.use("run_shell", command="true")).status == "refused"


async def test_a_projects_plugin_needs_trust(transom, kit, workspace):
    transom("plugins", "add", kit, "-y", "--project")
    async with connected(workspace, {}, attended=False) as agent:
        assert "plugins: kit" in await notices(agent)
        assert (await agent.use("run_shell", command="true")).status == "ok"
        assert "no tool" in (await agent.use("mcp__db__env")).text


async def test_two_plugins_may_have_a_skill_of_one_name(home, workspace):
    for name in ("a", "b"):
        skill(claude_plugin(home / "plugins" / name, name), "review", f"As {name} does.")
    async with connected(workspace, {}) as agent:
        for asked, owner in (("b:review", "b"), ("a:review", "a")):
            assert f"As {owner} does." in (await agent.use("use_skill", name=asked)).text


def test_the_agent_plugins_format(transom, tmp_path, home, workspace):
    folder = tmp_path / "open"
    write(folder / "plugin.json", {"$schema": SCHEMA.format("1.0.0", "plugin"), "name": "acme.db"})
    skill(folder, "greet")
    servers = {
        "local": {"type": "stdio", "command": "./run", "args": ["${PLUGIN_DATA}/a", "${HOME}"]},
        "far": {"type": "streamable-http", "url": "https://x.example", "headers": {"A": "${HOME}"}},
        "out": {"type": "stdio", "command": "./../run"},
    }
    write(folder / "run", "")
    write(folder / "mcp.json", {"$schema": SCHEMA.format("1.0.0", "mcp"), "mcpServers": servers})
    status, said = transom("plugins", "add", folder, "-y")
    assert status == 0
    assert "mcp.json, line 19: The server `out` is off: `command` leads out" in said
    found, root = config.load(load_settings(workspace=workspace))[0], home / "plugins/acme.db"
    data = home / "plugin-data/acme.db"
    assert found["local"].argv == (f"{root}/run", f"{data}/a", "${HOME}")
    assert (found["local"].cwd, found["local"].env["PLUGIN_ROOT"]) == (root, str(root))
    assert (found["far"].headers, "out" in found, data.is_dir()) == ({"A": "${HOME}"}, False, True)
    assert "greet" in transom("skills")[1]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        (".claude-plugin/plugin.json", '{\n"name": "a"\n"b"}', "plugin.json, line 3: expected"),
        (".claude-plugin/plugin.json", '{\n"name": "../a"}', "line 2: `name` cannot be `../a`"),
        (".claude-plugin/plugin.json", "[]", "must hold a JSON object"),
        (
            "plugin.json",
            {"$schema": SCHEMA.format("9.0.0", "plugin"), "name": "a"},
            "Plugins 9.0.0",
        ),
    ],
)
def test_a_bad_manifest_is_named(transom, tmp_path, home, name, text, cause):
    write(tmp_path / "bad" / name, text)
    status, said = transom("plugins", "add", tmp_path / "bad", "-y")
    assert (status, cause in said, (home / "plugins").exists()) == (1, True, False)
    write(home / "plugins/bad" / name, text)
    assert cause in transom("plugins")[1]


def test_a_marketplace(transom, tmp_path, home):
    far = claude_plugin(tmp_path / "far/sub", "far", version="1").parent
    url = committed(far)
    pinned = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=far, text=True).strip()
    claude_plugin(far / "sub", "far", version="2")
    committed(far)
    market = tmp_path / "market"
    claude_plugin(market / "plugins/near", "near")
    skill(market, "pdf")
    skill(market, "art")
    entries = [
        {"name": "near", "source": "near", "hooks": {"Stop": hook("make check")}},
        {"name": "docs", "source": "./", "strict": False, "skills": ["./skills/pdf"]},
        {
            "name": "far",
            "source": {"source": "git-subdir", "url": url, "path": "sub", "sha": pinned},
        },
        {"name": "node", "source": {"source": "npm", "package": "x"}},
        {"name": "escape", "source": "../far/sub"},
    ]
    index = {"name": "m", "metadata": {"pluginRoot": "./plugins"}, "plugins": entries}
    write(market / ".claude-plugin/marketplace.json", index)
    said = transom("plugins", "add", market, "-y")[1]
    for words in ("Hook on Stop: make check", "Skills: pdf\n", "its source is `npm`", "leads out"):
        assert words in said
    rows = json.loads(transom("plugins", "--json")[1])
    assert [(r["name"], r["version"]) for r in rows] == [("docs", ""), ("far", "1"), ("near", "")]
    write(home / "config.yaml", f"marketplaces: ['{committed(market)}']")
    assert "near · installed" in transom("plugins", "search")[1]
    transom("plugins", "remove", "docs")
    assert "Installed 1 plugin" in transom("plugins", "add", "docs", "-y")[1]
