import gc
import os

import pytest


def pytest_configure():
    gc.set_threshold(50_000, 10, 10)  # with the default, collecting takes a tenth of the time


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers(config):
    if config.option.markexpr == "live":
        return 0  # these tests share one model server
    return (os.cpu_count() or 1) + 1  # many tests wait for a process or a timer


OTHER_AGENTS = ("CLAUDE_", "CODEX_", "OPENCODE_")


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """A temporary `$TRANSOM_HOME`, inside a temporary `$HOME`, with no outside settings."""
    user = tmp_path_factory.mktemp("user").resolve()
    for name in list(os.environ):
        is_proxy = name.lower().endswith("_proxy")
        if is_proxy or name.startswith(("TRANSOM_", "OPENAI_", "OLLAMA_", "XDG_", *OTHER_AGENTS)):
            monkeypatch.delenv(name)
    for name in ("NO_COLOR", "EDITOR", "VISUAL", "TMUX", "DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(user))
    monkeypatch.setenv("TRANSOM_SESSIONS__MODEL_TITLES", "false")  # it would take a scripted reply
    monkeypatch.setenv("TRANSOM_LSP__ENABLED", "false")  # ruff and pyright are on PATH
    monkeypatch.setenv("TRANSOM_SANDBOX__MODE", "off")  # tests/agent/sandbox switches it on
    monkeypatch.setenv("TRANSOM_HOME", str(user / ".transom"))
    (user / ".transom").mkdir()
    return user / ".transom"


@pytest.fixture(autouse=True)
def nothing_real_to_find(monkeypatch):
    """Setup probes only URLs from a test's settings, and sees no real key or keyring.

    All of it is in the environment, so a subprocess inherits it.
    """
    for name in list(os.environ):
        if name.endswith("_API_KEY") or name in ("HF_TOKEN", "HF_ENDPOINT"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("TRANSOM_NO_PROBE", "1")
    monkeypatch.setenv("PYTHON_KEYRING_BACKEND", "keyring.backends.fail.Keyring")


@pytest.fixture
def workspace(tmp_path):
    folder = tmp_path.resolve() / "project"
    folder.mkdir()
    return folder
