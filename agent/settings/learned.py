"""Where learning keeps its files, and which of its skills the skill library may offer."""

import json
from pathlib import Path

from ..formats.reader import read_text
from ..protocol.errors import SettingsError
from .schema import Settings
from .workspace_state import WorkspaceState

LEDGER, LEDGER_VERSION, LEDGER_BYTES = "ledger.json", 1, 50_000_000
IN_USE = ("tentative", "active")


def learning_folders(settings: Settings) -> dict[str, Path]:
    """By scope, the stronger first. Both lie in the home, where a clone can put nothing."""
    state = WorkspaceState(settings.home, settings.workspace)
    # Worktrees share the project's, but one that has learned by itself keeps that.
    own = state if (state.folder / "learning" / LEDGER).exists() else state.project
    return {"workspace": own.folder / "learning", "user": settings.home / "learning"}


def skills_in_use(ledger: str) -> tuple[str, ...]:
    """None if the ledger cannot be read; learning itself reports that."""
    try:
        data = json.loads(read_text(Path(ledger), LEDGER_BYTES))
        return tuple(
            name
            for name, entry in data["items"].items()
            if data["version"] == LEDGER_VERSION
            and entry["kind"] == "skill"
            and entry["state"] in IN_USE
            and entry["waiting"] is False
        )
    except (SettingsError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return ()
