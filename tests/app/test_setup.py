"""Setup's screen, and the subcommands `setup`, `doctor` and `init`."""

import json
import os
from contextlib import asynccontextmanager

import keyring
import pytest
import yaml
from keyring.backend import KeyringBackend

from support.kernel import until
from support.local import MODEL, REPO, running_hub, scripted_llama
from support.mcp import Scripted
from support.plugins import write_plugin
from support.screen import User
from transom.agent import load_settings
from transom.agent.testing import Call, Raw, Reply, ScriptedServer
from transom.app.cli import options
from transom.app.tui.app import TransomApp
from transom.app.tui.client import SessionClient

KEY = "sk-test-0123456789"
CALL = Reply(calls=[Call("read_file", {"path": "hello.txt"})])
MODELS = {"/v1/models": {"data": [{"id": "big"}, {"id": "little"}]}}


class Ring(KeyringBackend):
    priority = 5

    def get_password(self, service, username):
        return vars(self).get(username)

    def set_password(self, service, username, password):
        vars(self)[username] = password


def name_provider(home, name, server, **more):
    entry = {"base_url": server.url, **more}
    (home / "config.yaml").write_text(yaml.dump({"providers": {name: entry}}))


@asynccontextmanager
async def first_run(workspace):
    app = TransomApp(SessionClient(options.parse(["-C", str(workspace)])))
    async with app.run_test(size=(80, 24)) as pilot:
        user = User(pilot)
        await user.sees("Watch the demo")
        await user.pilot.pause()
        yield user


async def answer(user, text, then):
    if text:
        user.app.focused.value = text
    await user.press("enter")
    await user.sees(then)
    await user.pilot.pause()


def stored(home):
    return {
        path.name for path in home.rglob("*") if path.is_file() and KEY in str(path.read_bytes())
    }


async def test_other_agents_mcp_servers_are_offered(home, workspace, tmp_path):
    servers = {"wanted": Scripted(tmp_path, "echo").entry, "other": {"command": "x", "args": [KEY]}}
    (home.parent / ".claude.json").write_text(json.dumps({"mcpServers": servers}))
    with ScriptedServer(CALL, pages=MODELS) as server:
        name_provider(home, "ollama", server)
        async with first_run(workspace) as user:
            await answer(user, "", "Which model at Ollama?")
            await answer(user, "", "big made a tool call")
            await answer(user, "", "Bring over 2 servers")
            assert KEY not in user.text()
            await user.press("end")
            await answer(user, "", "[ ] other")
            await user.press("home")
            await answer(user, "", "wanted: ready")
    assert list(json.loads((home / "mcp.json").read_text())["mcpServers"]) == ["wanted"]


async def test_a_found_server_is_tested_saved_and_used_at_once(home, workspace):
    with ScriptedServer("No tools here.", CALL, "Ready now.", pages=MODELS) as server:
        name_provider(home, "ollama", server)
        async with first_run(workspace) as user:
            assert "2 models" in user.text()
            await answer(user, "", "Which model at Ollama?")
            await answer(user, "ltl", "made no tool call")
            await user.press("escape")
            await user.sees("Which model at Ollama?")
            await answer(user, "", "big made a tool call")
            await user.press("down")
            await answer(user, "", "small tasks")
            await answer(user, "little", "hard tasks")
            await answer(user, "", "Saved big at Ollama")
            await user.enter("hi")
            await user.sees("Ready now.")
    assert [each["model"] for each in server.requests] == ["little", "big", "little"]
    settings = load_settings()
    assert (settings.provider, settings.model, settings.tiers.deep) == ("ollama", "big", None)


@pytest.mark.parametrize("place", ["keyring", "file", "variable"])
async def test_a_pasted_key_is_masked_and_kept_only_where_asked(
    home, workspace, monkeypatch, place
):
    monkeypatch.setattr(keyring.core, "_keyring_backend", ring := Ring())
    monkeypatch.setenv("MINE_KEY", "")
    with ScriptedServer(Raw("{}", status=401), CALL, "Ready now.") as server:
        async with first_run(workspace) as user:
            await answer(user, server.url, "What is the server's URL?")
            await answer(user, "", "lists no models")
            await answer(user, "m", "did not accept the API key")
            await answer(user, "", "What is your key")
            user.app.focused.value = KEY
            await user.sees("•" * len(KEY))
            await answer(user, "", "lists no models")
            await answer(user, "", "Where should the key be kept?")
            await user.press(*["down"] * ["keyring", "file", "variable"].index(place))
            if place == "variable":
                await answer(user, "", "variable called?")
            await answer(user, "MINE_KEY" * (place == "variable"), "pick a tier")
            await answer(user, "", "Saved m at")
            await user.enter("hi")
            await user.sees("Ready now.")
            assert KEY not in str(user.app.child_env())
    assert server.headers[-1]["authorization"] == f"Bearer {KEY}"
    assert stored(home) == ({"credentials.json"} if place == "file" else set())
    assert (KEY in vars(ring).values()) == (place == "keyring")
    assert ("api_key_env: MINE_KEY" in (home / "config.yaml").read_text()) == (place == "variable")


async def test_esc_leaves_and_the_demo_leads_back(home, workspace, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    async with first_run(workspace) as user:
        assert all(each in user.text() for each in ("transom --demo", "TRANSOM_BASE_URL"))
        await user.press("escape")
        await user.sees("No model is set.")
        await user.enter("/setup")
        await user.sees("Which model should Transom use?")
        await answer(user, "/demo", "scripted demo")
        await until(lambda: user.app.client.options.demo and user.main.turn_runs)
        user.main.action_interrupt()
        await user.idle()
        user.main.send("/setup")
        await user.sees("Which model should Transom use?")
    assert not (home / "config.yaml").exists()


async def test_a_small_model_is_downloaded_after_asking_and_answers(
    workspace, tmp_path, monkeypatch
):
    scripted_llama(tmp_path, monkeypatch)
    with running_hub({"tiny.gguf": MODEL}) as hub:
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        async with first_run(workspace) as user:
            await answer(user, "small", "should run on this machine?")
            await answer(user, REPO, "is 0.3 MB")
            assert hub.fetched == []
            await answer(user, "", "window of 20,000 tokens")
            await user.enter("hi")
            await user.sees("Hello from this machine.")
            await user.enter("/setup")
            await user.sees("downloaded; runs on this machine")
            assert "this-machine" not in user.text()
            user.app.client.options.server.close()


@pytest.fixture
def command(workspace, capsys):
    def run(*argv):
        parsed = options.parse(["-C", str(workspace), *argv])
        return parsed.run(parsed), capsys.readouterr().out

    return run


def test_setup_without_a_terminal_or_flags_says_what_it_found(command, monkeypatch):
    monkeypatch.setenv("GEMINI_API_KEY", KEY)
    status, out = command("setup")
    assert (status, out.split("\n")[1].split()) == (0, ["gemini", "key", "in", "GEMINI_API_KEY"])
    assert "transom setup -P PROVIDER -m MODEL" in out


@pytest.mark.parametrize("by_flag", [True, False])
def test_setup_with_flags_tests_and_saves(home, command, monkeypatch, by_flag):
    if not by_flag:
        monkeypatch.setenv("TRANSOM_API_KEY", KEY)
    with ScriptedServer(CALL, CALL, pages={"/v1/models": {"data": [{"id": "only"}]}}) as server:
        _, out = command("setup", "--base-url", server.url, *["--api-key", KEY] * by_flag)
        assert "only made a tool call" in out
        status, examined = command("doctor")
    assert (status, [each["authorization"] for each in server.headers]) == (
        0,
        [f"Bearer {KEY}"] * 2,
    )
    assert stored(home) == ({"credentials.json"} if by_flag else set())
    assert KEY not in out + examined
    assert "outranks" not in out


def test_setup_with_flags_saves_nothing_that_failed(home, command):
    with (
        ScriptedServer("Only words.") as server,
        pytest.raises(Exception, match="Nothing was saved"),
    ):
        command("setup", "--base-url", server.url, "-m", "m", "--api-key", KEY)
    assert list(home.iterdir()) == []


@pytest.mark.parametrize(
    ("step", "status", "words"),
    [
        (CALL, 0, "! window The window of 4,096 tokens is too small"),
        ("Words.", 1, "✗ tool call The model answered"),
        (Raw(f'{{"error": "not {KEY}"}}', status=401), 1, "✗ key The server did not accept"),
        (Raw("{}", status=404), 1, "Did you mean big?"),
    ],
)
def test_doctor_judges_the_model(home, command, step, status, words):
    loaded = {"/api/ps": {"models": [{"name": "bigg", "context_length": 4096}]}}
    with ScriptedServer(step, pages=MODELS | loaded) as server:
        name_provider(home, "ollama", server, api_key=KEY)
        ended, out = command("doctor", "-P", "ollama", "-m", "bigg")
    assert (ended, KEY in out) == (status, False)
    assert words in " ".join(out.split())


@pytest.mark.parametrize(
    ("text", "words"),
    [("modle: x", "The nearest is `model`"), ("a: [", "line 1"), ("", "Run `transom setup`")],
)
def test_doctor_goes_on_after_broken_settings(home, command, monkeypatch, text, words):
    (home / "config.yaml").write_text(text)
    monkeypatch.setenv("PATH", os.devnull)
    status, out = command("doctor")
    assert status == 1
    assert all(each in out for each in (words, "install git", "set EDITOR", "Terminal"))


def test_doctor_tells_of_extensions_and_starts_none(home, command, tmp_path):
    mark = f"touch {tmp_path}/ran"
    write_plugin(home / "plugins", "old", api=0)
    write_plugin(home / "plugins", "fine", top=f"open('{tmp_path}/ran', 'w')")
    servers = {
        "good": {"command": mark, "args": ["--token", f"{KEY}abcdefghij"]},
        "gone": {"command": "no-such-server"},
        "unset": {"url": "${NO_SUCH_URL}"},
    }
    hooks = {"before_tool": ["no-such-guard -q", "cd src && x"], "turn_end": mark}
    settings = {"mcp": {"servers": servers}, "hooks": hooks, "browser": {"executable": "nowhere"}}
    (home / "config.yaml").write_text(yaml.safe_dump(settings))
    out = " ".join(command("doctor")[1].split())
    for words in (
        "! plugin old: It is written for plugin API 0",
        "✓ plugin fine 1.0",
        "✓ MCP server good: touch",
        "! MCP server gone: no-such-server is not found",
        "! MCP server unset: the variable NO_SUCH_URL is not set",
        "! hook before_tool: no-such-guard is not found, or cannot be run, so it blocks",
        "✓ hook before_tool: cd src",
        "! browser The setting browser.executable names nowhere",
    ):
        assert words in out
    assert KEY not in out and not (tmp_path / "ran").exists()


def test_init_writes_both_files(command):
    assert command("init") == (0, "Wrote .transom/config.yaml.\nWrote AGENTS.md.\n")
