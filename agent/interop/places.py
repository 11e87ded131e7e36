"""Where Claude Code keeps a set-up. It is imported at every start, and the rest only on a find."""

import os
from pathlib import Path

PROJECT = ".claude"
COMMANDS, AGENTS = f"{PROJECT}/commands", f"{PROJECT}/agents"
SETTINGS_FILES = ("settings.json", "settings.local.json")
CLAUDE_MANIFEST, OPEN_MANIFEST = ".claude-plugin/plugin.json", "plugin.json"
MANIFESTS = (CLAUDE_MANIFEST, OPEN_MANIFEST)
"""Of a portable plugin. One that has both is read by the first, which can say more."""
MANAGED = ("/etc/claude-code", "/Library/Application Support/ClaudeCode")
PROJECT_DIR = "CLAUDE_PROJECT_DIR"


def claude_home() -> Path:
    return Path(
        os.path.abspath(os.path.expanduser(os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude"))
    )


def codex_home() -> Path:
    return Path(os.path.expanduser(os.environ.get("CODEX_HOME") or "~/.codex"))


def manifest_in(folder: str | Path) -> str:
    """The name of a portable plugin's manifest, or ""."""
    return next((name for name in MANIFESTS if os.path.lexists(f"{folder}/{name}")), "")
