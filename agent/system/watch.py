"""Follows files and folders, also ones that do not exist yet or that an editor replaces."""

import asyncio
import os
import sys
import threading
from collections.abc import AsyncGenerator, Callable, Collection, Iterable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import ClassVar

_SETTLE_SECONDS = 0.03
"""A save is several events, which are told as one."""
_STEP_MS, _POLL_MS = 100, 300
_DELETED = 3


async def changes(targets: Callable[[], Iterable[Path]]) -> AsyncGenerator[set[Path], None]:
    """Yields the paths that changed, whenever a target or a direct child of one does.

    `targets` is asked again after each yield. An empty set means "look at everything": it comes
    each time watching starts afresh, and covers what happened while nothing watched.
    Iterate it inside `contextlib.aclosing`.
    """
    while True:
        wanted = await asyncio.to_thread(_plan, targets())
        async with _watching(*wanted) as watcher:
            while True:
                yield await watcher.next()
                if watcher.lost or await asyncio.to_thread(_plan, targets()) != wanted:
                    break


async def changes_in(folders: Collection[str]) -> AsyncGenerator[set[Path], None]:
    """`changes`, for thousands of folders that exist: they are never looked at or watched anew.

    So one that is deleted or moved is told of once, and then lost.
    """
    async with _watching(set(folders), set(folders)) as watcher:
        while True:
            yield await watcher.next()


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


class _Watcher:
    """Gathers the changes that matter, of those that a back end reports."""

    def __init__(self, folders: Collection[str], names: set[str]) -> None:
        self.folders, self._names = folders, names
        self.lost = False
        self._found: set[Path] = set()
        self._failure: Exception | None = None
        self._is_vague = False
        self._told = asyncio.Event()

    async def next(self) -> set[Path]:
        await self._told.wait()
        if not self._is_vague:
            await asyncio.sleep(_SETTLE_SECONDS)
        if self._failure:
            raise self._failure
        found, self._found = set[Path]() if self._is_vague else self._found, set()
        self._is_vague = False
        self._told.clear()
        return found

    def tell(self, path: str, *, is_gone: bool) -> None:
        # A folder that is made again may get its old inode, but not its old watch.
        self.lost |= is_gone and path in self.folders
        if path in self._names or path in self.folders or os.path.dirname(path) in self._names:
            self._found.add(Path(path))
            self._told.set()

    def tell_anything(self, failure: Exception | None = None) -> None:
        self._is_vague, self._failure = True, failure
        self._told.set()


@asynccontextmanager
async def _watching(folders: Collection[str], names: set[str]) -> AsyncGenerator[_Watcher]:
    """watchfiles wakes ten times a second to look for events, so Linux is asked directly."""
    watcher, polls = _Watcher(folders, names), bool(os.environ.get("WATCHFILES_FORCE_POLLING"))
    async with AsyncExitStack() as stack:
        if sys.platform == "linux" and not polls:
            try:
                await stack.enter_async_context(_Inotify.serving(watcher))
            except OSError:  # out of watches
                polls = True
        if sys.platform != "linux" or polls:
            stack.push_async_callback(_Watchfiles(watcher, polls).stop)
        yield watcher


class _Inotify:
    """One instance serves all of an event loop's watchers, as a user may have only 128."""

    _instances: ClassVar[dict[asyncio.AbstractEventLoop, "_Inotify"]] = {}

    def __init__(self) -> None:
        inotify = import_module("inotify_simple")  # it has no type annotations
        self._source, self._users, flags = inotify.INotify(nonblocking=True), 0, inotify.flags
        self._gone = flags.DELETE_SELF | flags.MOVE_SELF | flags.IGNORED
        self._wanted = flags.CREATE | flags.DELETE | flags.MODIFY | flags.ATTRIB | self._gone
        self._wanted |= flags.MOVED_FROM | flags.MOVED_TO
        self._watches: dict[int, list[tuple[_Watcher, str]]] = {}

    @classmethod
    @asynccontextmanager
    async def serving(cls, watcher: _Watcher) -> AsyncGenerator[None]:
        loop = asyncio.get_running_loop()
        if (self := cls._instances.get(loop)) is None:
            self = cls._instances[loop] = cls()
            loop.add_reader(self._source, self._read)
        self._users += 1
        try:
            for count, folder in enumerate(watcher.folders, 1):
                with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
                    watch = self._source.add_watch(folder, self._wanted)
                    self._watches.setdefault(watch, []).append((watcher, folder))
                if count % 200 == 0:
                    await asyncio.sleep(0)
            watcher.tell_anything()
            yield
        finally:
            self._forget(watcher)
            if not self._users:
                loop.remove_reader(cls._instances.pop(loop)._source)
                threading.Thread(target=self._source.close).start()  # the kernel takes its time

    def _forget(self, watcher: _Watcher) -> None:
        self._users -= 1
        for watch, users in list(self._watches.items()):
            users[:] = [each for each in users if each[0] is not watcher]
            if not users:
                del self._watches[watch]
                with suppress(OSError):  # it went with its folder
                    self._source.rm_watch(watch)

    def _read(self) -> None:
        for event in self._source.read(timeout=0):
            if event.wd < 0:  # the queue overflowed
                for watcher in {each for users in self._watches.values() for each, _ in users}:
                    watcher.lost = True
                    watcher.tell_anything()
            for watcher, folder in self._watches.get(event.wd, ()):
                path = os.path.join(folder, event.name) if event.name else folder
                watcher.tell(path, is_gone=bool(event.mask & self._gone))


class _Watchfiles:
    """watchfiles in a thread of its own, so that the event loop wakes only for a change."""

    def __init__(self, watcher: _Watcher, polls: bool) -> None:
        self._watcher, self._loop = watcher, asyncio.get_running_loop()
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, args=(polls,), daemon=True)
        self._thread.start()

    async def stop(self) -> None:
        self._stop.set()
        await asyncio.to_thread(self._thread.join)

    def _run(self, polls: bool) -> None:
        # Unlike `watchfiles.watch`, this tells when watching has begun, and needs no timeout.
        from watchfiles._rust_notify import RustNotify

        watcher = self._watcher
        folders = [folder for folder in watcher.folders if os.path.isdir(folder)]
        try:
            with RustNotify(folders, False, polls, _POLL_MS, False, True) as notify:
                self._on_loop(watcher.tell_anything)
                while not isinstance(batch := notify.watch(_STEP_MS, _STEP_MS, 0, self._stop), str):
                    for kind, path in batch:
                        self._on_loop(partial(watcher.tell, path, is_gone=kind == _DELETED))
        except Exception as error:
            if polls or not isinstance(error, OSError):  # else a folder vanished just now
                self._on_loop(partial(watcher.tell_anything, error))
            else:
                self._run(polls=True)

    def _on_loop(self, work: Callable[[], None]) -> None:
        with suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(work)
