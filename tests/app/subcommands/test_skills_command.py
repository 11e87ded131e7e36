import json
import os
import subprocess

import pytest

from support.skills import returning, write_skill
from transom.app.cli import main


@pytest.fixture
def skills(workspace, capsys):
    def run(*words):
        status = main(["-C", str(workspace), "skills", *map(str, words)])
        return status, "".join(capsys.readouterr())

    return run


def states(skills, *options):
    return {row["name"]: row["state"] for row in json.loads(skills("--json", *options)[1])}


def test_a_new_skill_passes_the_check_and_waits_for_trust(skills):
    status, said = skills("new", "notes", "--tools")
    assert status == 0 and "--trust" in said
    assert skills("check") == (0, "6 skills checked: no errors or warnings.\n")
    assert states(skills)["notes"] == "untrusted"
    assert states(skills, "--trust")["notes"] == "ready"
    assert skills("new", "notes")[0] == 2


def test_check_fails_where_the_specification_is_broken(skills, tmp_path):
    folder = write_skill(tmp_path, "Bad_Name", tools="def (")
    status, said = skills("check", folder / "SKILL.md")
    assert status == 1
    assert "warning: SKILL.md, line 2: `name`" in said and "error: tools.py, line 2" in said
    assert skills("check", tmp_path / "missing")[0] == 2


def test_add_shows_first_and_installs_only_when_told(skills, home, tmp_path):
    source = tmp_path / "source"
    folder = write_skill(source / "skills", "one", tools=returning("x"))
    write_skill(source / "skills", "two")
    (tmp_path / "private").write_text("mine")
    (folder / "link").symlink_to(tmp_path / "private")
    git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "skills"]):
        subprocess.run([*git, *words], check=True)

    status, said = skills("add", source)
    assert status == 0 and "run on this machine: answer" in said and "add -y" in said
    assert not (home / "skills").exists()
    assert skills("add", source.as_uri(), "-y", "--only", "one")[0] == 0
    installed = sorted(str(path.relative_to(home / "skills")) for path in home.glob("skills/*/*"))
    assert installed == ["one/SKILL.md", "one/tools.py"]

    write_skill(source / "skills", "one", "Changed.")
    assert skills("add", folder, "-y")[0] == 1
    assert "Changed." not in (home / "skills/one/SKILL.md").read_text()
    assert skills("add", folder, "-y", "--replace")[0] == 0
    assert "Changed." in (home / "skills/one/SKILL.md").read_text()
    assert not (home / "skills/one/link").exists()
    assert "git could not fetch" in skills("add", (tmp_path / "missing").as_uri())[1]


def test_git_gets_no_providers_key(skills, home, tmp_path, monkeypatch):
    home.mkdir(exist_ok=True)
    provider = "{base_url: 'http://127.0.0.1/v1', api_key_env: OWN_MODEL}"
    (home / "config.yaml").write_text(f"providers: {{own: {provider}}}")
    (git := tmp_path / "git").write_text(f"#!/bin/sh\nenv > '{tmp_path}/env'; exit 1")
    git.chmod(0o700)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setenv("OWN_MODEL", "a-key-of-some-length")
    assert "git could not fetch" in skills("add", (tmp_path / "missing").as_uri())[1]
    assert "a-key-of-some-length" not in (tmp_path / "env").read_text()
