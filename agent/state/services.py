"""What all sessions of one runtime share."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import asynccontextmanager
from copy import copy
from pathlib import Path
from weakref import WeakValueDictionary

from ..checkpoints.journal import CheckpointStore
from ..models.registry import ModelRegistry
from ..protocol.errors import SettingsError
from ..settings.home import changing
from ..settings.load import origin_of, with_rules
from ..settings.schema import Settings
from ..settings.workspace_state import WorkspaceState
from ..system.identity import Anchor
from ..system.keys import Keys
from .secret_files import SecretFiles

_MB = 1_000_000


class Services:
    """What all sessions of one runtime share: settings, secrets, models and checkpoints."""

    def __init__(self, settings: Settings, *, resident: bool = False) -> None:
        self.resident = resident
        """The process stays up between turns, as the app and `transom serve` do."""
        self.closing = False
        """The process is about to end, so no new work may begin."""
        self.senders: dict[str, Callable[[str, str], Awaitable[None]]] = {}
        """The `send` of each gateway that has started here, by its name."""
        self.keys = Keys()
        self.models = ModelRegistry(settings, self.keys)
        self._writing: WeakValueDictionary[Path, asyncio.Lock] = WeakValueDictionary()
        self.state = WorkspaceState(settings.home, settings.workspace)
        self.on_settings: list[Callable[[], None]] = []
        self.on_trouble: list[Callable[[str], None]] = []
        """Told of a failure that belongs to no session, where none may be open."""
        self._adopt(settings)
        self._open_folder(self.state.folder / "checkpoints")

    def _open_folder(self, checkpoints: Path) -> None:
        settings = self.settings
        self.anchor = Anchor(settings.workspace)
        self.secret_files = SecretFiles(settings, self.keys)
        self.checkpoints = CheckpointStore(
            checkpoints,
            settings.workspace,
            max_file_bytes=int(settings.checkpoints.max_file_mb * _MB),
            max_store_bytes=int(settings.checkpoints.max_store_mb * _MB),
            keys=self.keys.values,
            env=self.keys.child_env,
            exclude=[settings.home],
            anchor=self.anchor,
        )

    @asynccontextmanager
    async def in_folder(
        self, adapt: Callable[[Settings], Settings], checkpoints: Path | None = None
    ) -> AsyncGenerator["Services"]:
        """These services for another workspace, whose settings `adapt` makes from the present ones.

        It shares the keys, the models and the saved rules. Its checkpoints are that workspace's
        own, unless a folder is given for them.
        """
        other = copy(self)
        other.settings, other.on_settings = adapt(self.settings), []
        other.state = WorkspaceState(self.settings.home, other.settings.workspace)
        other.save_rules = self.save_rules
        other._open_folder(checkpoints or other.state.folder / "checkpoints")

        def follow() -> None:
            other.settings = adapt(self.settings)
            for listener in list(other.on_settings):
                listener()

        self.on_settings.append(follow)
        try:
            yield other
        finally:
            self.on_settings.remove(follow)
            other.secret_files.stop()
            await other.checkpoints.close()

    def remember_place(self) -> None:
        if self.anchor.in_place:
            self.state.remember_place()

    def reload_settings(self) -> None:
        """Read the settings again, after a change to a file, to trust or to the saved rules."""
        self._change_to(origin_of(self.settings).reload())

    def trust(self, *, trusted: bool) -> str:
        self.state.update(trusted=trusted)
        return self.follow_saved_answers()

    def follow_saved_answers(self) -> str:
        """They hold even when a settings file has a mistake, which is then returned."""
        try:
            self.reload_settings()
        except SettingsError as error:
            self._change_to(origin_of(self.settings).restate())
            return str(error)
        return ""

    def write_lock(self, path: Path) -> asyncio.Lock:
        """This process's writers of a file take turns. `files.lock.editing` keeps others out."""
        return self._writing.setdefault(path, asyncio.Lock())

    def save_rules(self, rules: tuple[str, ...], kind: str = "allow") -> None:
        with changing(self.state.path):
            saved = self.state.rules
            self.state.update(
                rules={**saved, kind: list(dict.fromkeys([*saved.get(kind, ()), *rules]))}
            )
        # Not by reading the files, or a mistake in one would keep the rule from holding.
        self._change_to(with_rules(self.settings, kind, rules))

    def _change_to(self, settings: Settings) -> None:
        self._adopt(settings)
        for listener in list(self.on_settings):
            listener()

    def _adopt(self, settings: Settings) -> None:
        self.settings = settings
        self.keys.passed_through = settings.shell.pass_env
        self.models.adopt(settings)
