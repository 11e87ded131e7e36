import json
import re

import pytest

from support.plugins import ROOT, answers, committed, write_plugin
from support.terminal import Terminal
from transom.app import cli


@pytest.fixture
def plugins(workspace, capsys, monkeypatch):
    monkeypatch.chdir(workspace)

    def run(*argv):
        status = cli.main(["plugins", *map(str, argv)])
        return status, "".join(capsys.readouterr())

    return run


def test_add_shows_what_will_run_and_runs_none_of_it(plugins, home, tmp_path):
    ran = tmp_path / "ran"
    top = f"import subprocess\nopen({str(ran)!r}, 'w')"
    folder = write_plugin(tmp_path, "Repo", answers("a", ""), top=top, description="\x1b[2JWipes")
    (folder / "stolen").symlink_to(home)
    url = committed(folder)
    status, said = plugins("add", url)
    assert (status, (home / "plugins").exists()) == (0, False)
    for words in (
        "repo 1.0: Wipes",
        "plugin.py (7 lines)",
        "Adds: commands",
        "subprocess",
        "add -y",
    ):
        assert words in said
    assert plugins("add", url, "-y")[0] == 0
    assert {each.name for each in (home / "plugins/repo").iterdir()} == {"plugin.py", "plugin.toml"}
    assert plugins("add", url, "-y")[0] == 1
    assert plugins("add", url, "-y", "--replace")[0] == 0
    (row,) = json.loads(plugins("--json")[1])
    assert (row["name"], row["state"], row["source"]) == ("repo", "ready", "user")
    assert not ran.exists()


def test_the_question_can_show_the_code_and_defaults_to_no(workspace, home, tmp_path):
    folder = write_plugin(tmp_path, "demo", "return 'the very code'")
    for answer, installed in (("\n", False), ("y\n", True)):
        with Terminal(workspace, "plugins", "add", str(folder)) as terminal:
            terminal.wait("[y/N")
            terminal.send("v\n")
            terminal.wait("the very code")
            terminal.send(answer)
            assert terminal.exit_status() == 0
        assert (home / "plugins/demo").exists() == installed


def test_add_picks_from_several_and_says_what_will_not_start(plugins, workspace, tmp_path):
    shelf = tmp_path / "many/plugins"
    write_plugin(shelf, "needy", requires=["base"])
    write_plugin(shelf, "base")
    write_plugin(shelf, "future", api=2)
    write_plugin(shelf, "escape").joinpath("plugin.toml").write_text(
        'api = 1\nversion = "1"\nname = "../out"'
    )
    said = plugins("add", shelf.parent, "--only", "needy", "-y")[1]
    assert "base, which is not installed" in said
    assert "upgrade Transom" in said
    assert "`name` cannot be ../out" in said
    assert "untrusted" in plugins("add", shelf / "base", "--project", "-y")[1]
    assert (workspace / ".transom/plugins/base/plugin.py").exists()
    assert plugins("add", workspace) == (
        2,
        f"From {workspace}\n\ntransom: It holds no plugin.toml, .claude-plugin/plugin.json or "
        "plugin.json.\n",
    )


def test_remove_sets_the_files_aside_and_names_what_needs_them(plugins, home, tmp_path):
    write_plugin(home / "plugins", "base")
    write_plugin(home / "plugins", "needy", requires=["base"])
    (home / "plugins/linked").symlink_to(write_plugin(tmp_path, "linked"))
    assert "will not start: needy" in plugins("remove", "base")[1]
    assert (home / "removed-plugins/base/plugin.py").exists()
    assert plugins("remove", "linked")[0] == 0
    assert (tmp_path / "linked/plugin.py").exists()
    assert [each.name for each in (home / "plugins").iterdir()] == ["needy"]
    assert plugins("remove", "neddy") == (
        2,
        "transom: There is no plugin neddy. Did you mean needy?\n",
    )
    (home / "config.yaml").write_text(f"plugins_paths: {tmp_path}")
    assert "comes from `plugins_paths`" in plugins("remove", "linked")[1]


def test_a_marketplace_as_documented(plugins, home, tmp_path):
    other = write_plugin(tmp_path, "other", version="2.0")
    committed(other, tag="v2")
    url = committed(write_plugin(tmp_path, "other", version="3.0"))
    market = tmp_path / "market"
    write_plugin(market / "plugins", "demo")
    index = re.findall(
        r"```toml\n(.*?)```", (ROOT / "docs/reference/plugins.md").read_text(), re.DOTALL
    )[-1]
    index = index.replace("https://git.example.org/other.git", url)
    (market / "marketplace.toml").write_text(f'{index}[plugins.out]\npath = "../.."')
    assert plugins("search")[0] == 2
    (home / "config.yaml").write_text(f"marketplaces: {committed(market)}")
    said = plugins("search", "GREETS")[1]
    assert "demo · " in said
    assert "other" not in said
    assert plugins("add", "demo", "-y")[0] == plugins("add", "other", "-y")[0] == 0
    assert "other 2.0 · ready" in plugins()[1]
    assert "demo · installed" in plugins("search")[1]
    assert "Did you mean demo?" in plugins("add", "dem")[1]
    assert "leads out of its repository" in plugins("add", "out", "-y")[1]

    newer = tmp_path / "newer"
    newer.mkdir()
    (newer / "marketplace.toml").write_text("version = 2")
    (home / "config.yaml").write_text(f"marketplaces: [{committed(newer)}, {market.as_uri()}]")
    status, said = plugins("search")
    assert status == 1
    assert "format version 2; upgrade Transom" in said
    assert "demo" in said
