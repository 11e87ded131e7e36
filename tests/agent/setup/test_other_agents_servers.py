import json

from support.set_ups import write
from transom.agent import load_settings
from transom.agent.features.mcp import config
from transom.app import cli

TOKEN = "ghp_0123456789abcdefghijklmnopqrstuvwxyz"
CODEX = """
[mcp_servers.docs]
url = "https://docs.example/mcp"
bearer_token_env_var = "DOCS_TOKEN"
[mcp_servers.plain]
command = "npx"
args = ["${literal}"]
enabled = true
[mcp_servers.narrow]
command = "npx"
disabled_tools = ["drop"]
"""
OPENCODE = """{"mcp": {  // mine
  "fs": {"type": "local", "command": ["bun", "x", "fs"], "environment": {"T": "{env:DOCS_TOKEN}"}},
  "off": {"type": "remote", "url": "https://off.example", "enabled": false},
}}"""


def test_servers_come_over_and_their_secrets_stay_private(
    home, workspace, tmp_path, capsys, monkeypatch
):
    monkeypatch.setenv("DOCS_TOKEN", "from-the-environment")
    monkeypatch.setenv("TRANSOM_NO_PROBE", "1")
    servers = {"hub": {"command": "npx", "args": ["--key", TOKEN]}, "own": {"command": "theirs"}}
    projects = {
        str(workspace): {"mcpServers": {"here": {"url": f"https://me:{TOKEN}@h.example/{TOKEN}"}}},
        "/elsewhere": {"mcpServers": {"there": {"command": "x"}}, "history": [1] * 30_000},
    }
    write(home.parent / ".claude.json", {"mcpServers": servers, "projects": projects})
    write(home.parent / ".codex/config.toml", CODEX)
    write(home.parent / ".config/opencode/opencode.jsonc", OPENCODE)
    own = write(home / "mcp.json", '{"mcpServers": {\n// keep\n"own": {"command": "mine"}}}')
    assert cli.main(["setup", "-C", str(workspace)]) == 0
    assert "hub" not in own.read_text()
    assert cli.main(["setup", "-C", str(workspace), "--import-mcp"]) == 0
    said = capsys.readouterr().out
    assert "--import-mcp` brings these over" in said
    assert "narrow in" in said
    assert TOKEN not in said
    assert (own.stat().st_mode & 0o777, list(workspace.iterdir())) == (0o600, [])
    assert "// keep" in own.read_text()
    assert "from-the-environment" not in own.read_text()
    found = config.load(load_settings(workspace=workspace))[0]
    assert sorted(found) == ["docs", "fs", "here", "hub", "off", "own", "plain"]
    assert found["docs"].headers == {"Authorization": "Bearer from-the-environment"}
    assert (found["fs"].argv, found["fs"].env["T"]) == (("bun", "x", "fs"), "from-the-environment")
    assert [found[each].argv for each in ("plain", "own")] == [("npx", "${literal}"), ("mine",)]
    assert found["off"].disabled
    assert "here" not in config.load(load_settings(workspace=tmp_path))[0]


def test_a_broken_file_stops_no_other(home, workspace, capsys):
    write(home.parent / ".claude.json", '{\n"mcpServers": }')
    write(home.parent / ".codex/config.toml", CODEX)
    assert cli.main(["setup", "-C", str(workspace), "--import-mcp", "docs"]) == 0
    assert ".claude.json, line 2" in capsys.readouterr().out
    assert list(json.loads((home / "mcp.json").read_text())["mcpServers"]) == ["docs"]
