"""Follows files and folders, also ones that do not exist yet or that an editor replaces."""

import asyncio
import os
import threading
from collections.abc import AsyncGenerator, Callable, Collection, Iterable
from contextlib import suppress
from pathlib import Path

_URGENT_STEP_MS = 100
_STEP_MS = 300
_POLL_MS = 300
_DELETED = 3


async def changes(
    targets: Callable[[], Iterable[Path]], *, urgent: bool = False
) -> AsyncGenerator[set[Path], None]:
    """Yields the paths that changed, whenever a target or a direct child of one does.

    `targets` is asked again after each yield. An empty set means "look at everything": it comes
    each time watching starts afresh, and covers what happened while nothing watched.
    Iterate it inside `contextlib.aclosing`. A change is told within two steps; `urgent` shortens
    them, at the price of idle CPU.
    """
    while True:
        wanted = await asyncio.to_thread(_plan, targets())
        watcher = _Watcher(*wanted, _URGENT_STEP_MS if urgent else _STEP_MS)
        try:
            while True:
                yield await watcher.next()
                if watcher.lost or await asyncio.to_thread(_plan, targets()) != wanted:
                    break
        finally:
            await watcher.stop()


async def changes_in(folders: Collection[str]) -> AsyncGenerator[set[Path], None]:
    """`changes`, for thousands of folders that exist: they are never looked at or watched anew.

    So one that is deleted or moved is told of once, and then lost.
    """
    watcher = _Watcher(dict.fromkeys(folders, 0), set(folders), _URGENT_STEP_MS)
    try:
        while True:
            yield await watcher.next()
    finally:
        await watcher.stop()


def _plan(targets: Iterable[Path]) -> tuple[dict[str, int], set[str]]:
    """The folders to watch, with their inodes, and the other paths whose changes matter."""
    folders: dict[str, int] = {}
    names: set[str] = set()
    for target in targets:
        for path in {str(target), os.path.realpath(target)}:
            names.add(path)
            # A missing path is awaited in the nearest folder that exists.
            while not os.path.isdir(path):
                names.add(path)
                path = os.path.dirname(path)
            with suppress(OSError):
                if os.access(path, os.R_OK):
                    folders[path] = os.stat(path).st_ino
    return folders, names


class _Step:
    """Asked by watchfiles between looks. Waiting here, not in its sleep, keeps a stop instant."""

    def __init__(self, milliseconds: int) -> None:
        self.milliseconds = milliseconds
        self._running = threading.Lock()  # waiting on an Event costs twice the CPU
        self._running.acquire()

    def stop(self) -> None:
        self._running.release()

    def is_set(self) -> bool:
        return self._running.acquire(True, self.milliseconds / 1000)


class _Watcher:
    """watchfiles in a thread of its own, so that the event loop wakes only for a change."""

    def __init__(self, folders: dict[str, int], names: set[str], step_ms: int) -> None:
        self.lost = False
        self._folders, self._names = folders, names
        self._loop = asyncio.get_running_loop()
        self._found: asyncio.Queue[set[Path] | Exception] = asyncio.Queue()
        self._step = _Step(step_ms)
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    async def next(self) -> set[Path]:
        found = await self._found.get()
        if isinstance(found, Exception):
            raise found
        return found

    async def stop(self) -> None:
        self._step.stop()
        await asyncio.to_thread(self._thread.join)

    def _run(self) -> None:
        try:
            try:
                self._watch(poll=bool(os.environ.get("WATCHFILES_FORCE_POLLING")))
            except OSError:  # out of inotify watches, or a folder vanished just now
                self._watch(poll=True)
        except Exception as error:
            self._put(error)

    def _watch(self, *, poll: bool) -> None:
        # Unlike `watchfiles.watch`, this tells when watching has begun, and needs no timeout.
        from watchfiles._rust_notify import RustNotify

        folders = [folder for folder in self._folders if os.path.isdir(folder)]
        with RustNotify(folders, False, poll, _POLL_MS, False, True) as notify:
            self._put(set())
            step = self._step
            while not isinstance(batch := notify.watch(step.milliseconds, 0, 0, step), str):
                # A folder that is made again may get its old inode, but not its old watch.
                self.lost |= any(kind == _DELETED and path in self._folders for kind, path in batch)
                if paths := {Path(path) for _, path in batch if self._matters(path)}:
                    self._put(paths)

    def _matters(self, path: str) -> bool:
        return path in self._names or path in self._folders or os.path.dirname(path) in self._names

    def _put(self, item: set[Path] | Exception) -> None:
        with suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(self._found.put_nowait, item)
