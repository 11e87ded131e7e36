"""`$TRANSOM_HOME/peers/`: a folder for each session, with its status, lock and mailbox."""

import math
import os
import shutil
import time
from collections.abc import AsyncGenerator, Iterable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from itertools import chain, count
from pathlib import Path

from ...protocol.errors import ToolError
from ...protocol.text import did_you_mean, one_line
from ...store.log import LOG_NAME
from ...system.atomic import write_atomically
from ...system.lock import await_lock, lock_file, try_lock
from .messages import PeerMessage, PeerStatus, Unreadable, encode, read

NEW, HELD, RELEASED = ".new", ".held", ".released"
HEARTBEAT_SECONDS = 5.0
_MISSED_HEARTBEATS = 4
_NAMING_SECONDS = 3
_NOTICED_SECONDS = 60
_KEPT_SECONDS = 7 * 24 * 3600
_STATUS_FILE, _LOCK_FILE = "card.json", "alive"
_NAMES_HERE: dict[Path, dict[str, str]] = {}
"""This process's sessions, by folder and id. A server has too many to read at each arrival."""


@dataclass(frozen=True)
class MessageFile:
    """A message in a mailbox. The file's suffix is its stage."""

    path: Path
    message: PeerMessage

    @property
    def stage(self) -> str:
        return self.path.suffix

    def moved(self, stage: str) -> "MessageFile":
        return MessageFile(self.path.replace(self.path.with_suffix(stage)), self.message)

    def remove(self) -> None:
        self.path.unlink(missing_ok=True)


class Mailbox:
    """A session's messages, one file each, and the FIFO that tells it of a new one."""

    def __init__(self, place: Path) -> None:
        self.folder, self.fifo = place / "mail", place / "bell"

    def post(self, message: PeerMessage) -> None:
        """Raises `FileNotFoundError` when its owner has left for good."""
        path = self.folder / f"{time.time_ns()}-{message.id}{NEW}"
        write_atomically(path, encode(message), durable=True)
        with suppress(OSError):  # nobody reads the FIFO, or it is full
            fifo = os.open(self.fifo, os.O_WRONLY | os.O_NONBLOCK)
            try:
                os.write(fifo, b"!")
            finally:
                os.close(fifo)

    def paths(self) -> list[Path]:
        """Oldest first."""
        try:
            names = os.listdir(self.folder)
        except FileNotFoundError:
            return []
        return [
            self.folder / name for name in sorted(names) if name.endswith((NEW, HELD, RELEASED))
        ]

    def contents(self) -> tuple[list[MessageFile], list[str]]:
        """The messages, and what is wrong with those that cannot be read."""
        mail: list[MessageFile] = []
        problems: list[str] = []
        for path in self.paths():
            try:
                mail.append(MessageFile(path, read(PeerMessage, path)))
            except FileNotFoundError:
                continue
            except Unreadable as error:
                problems.append(str(error))
            except OSError as error:
                problems.append(f"Cannot read {path}: {error.strerror}.")
        return mail, problems

    def close_if_empty(self) -> bool:
        """One step, so a message either is in and keeps it open, or is refused to its sender."""
        try:
            self.folder.rmdir()
        except FileNotFoundError:
            pass
        except OSError:
            return False
        return True


@dataclass(frozen=True)
class Peer:
    """Another session: its last status, and whether its process runs."""

    status: PeerStatus
    running: bool

    @property
    def responds(self) -> bool:
        return (
            self.running
            and time.monotonic() - self.status.beat < _MISSED_HEARTBEATS * HEARTBEAT_SECONDS
        )

    @property
    def state(self) -> str:
        if not self.running:
            return "not running"
        return self.status.state if self.responds else "not responding"


class Directory:
    """Finds the sessions of this machine and their mailboxes."""

    def __init__(self, home: Path) -> None:
        self.folder, self._sessions = home / "peers", home / "sessions"
        self.names_here = _NAMES_HERE.setdefault(self.folder, {})

    def mailbox(self, session: str) -> Mailbox:
        return Mailbox(self.folder / session)

    def peer(self, session: str) -> Peer | None:
        """None when it has left, or has not arrived. Raises `Unreadable`."""
        place = self.folder / session
        try:
            return Peer(read(PeerStatus, place / _STATUS_FILE), _is_running(place))
        except (FileNotFoundError, NotADirectoryError):
            return None

    def other_processes(self) -> list[str]:
        """The ids of the sessions that are not this process's."""
        return [each for each in os.listdir(self.folder) if each not in self.names_here]

    def list_peers(self, among: Iterable[str] | None = None) -> tuple[list[Peer], list[str]]:
        """Running ones first, then the newest; and what is wrong with unreadable status files."""
        peers: list[Peer] = []
        problems: list[str] = []
        for session in sorted(os.listdir(self.folder) if among is None else among, reverse=True):
            try:
                peer = self.peer(session)
            except Unreadable as error:
                problems.append(str(error))
            else:
                if peer and (peer.running or self._can_resume(session)):
                    peers.append(peer)
        return sorted(peers, key=lambda peer: not peer.running), problems

    def find(self, name: str, asker: str) -> Peer:
        peers, wanted = self.list_peers()[0], name.strip().casefold()
        for peer in peers:
            if wanted in (peer.status.name.casefold(), peer.status.id):
                if peer.status.id == asker:
                    raise ToolError(f"{peer.status.name} is this session itself.")
                return peer
        names = [peer.status.name for peer in peers if peer.running and peer.status.id != asker]
        there = f"Running: {', '.join(names)}." if names else "No other session is running."
        guess = did_you_mean(name, names)
        raise ToolError(f"There is no peer called {one_line(name, 80)}.{guess} {there}")

    def waits_on(self, start: str, goal: str) -> bool:
        """Whether `start` is `goal`, or waits on it through any chain of peers."""
        statuses = {peer.status.id: peer.status for peer in self.list_peers()[0]}
        reached = [start]
        for session in reached:
            waits_on = statuses[session].waits_on if session in statuses else ()
            reached += [each for each in waits_on if each not in reached]
        return goal in reached

    def remove_stale(self, among: Iterable[str]) -> None:
        """Remove what crashed sessions left, unless there is mail that one may still read."""
        for place in map(self.folder.joinpath, among):
            with suppress(OSError):
                if not place.is_dir() or _is_running(place):
                    continue
                age = time.time() - place.stat().st_mtime
                if age > (_KEPT_SECONDS if self._can_resume(place.name) else _NOTICED_SECONDS):
                    _remove_if_empty(place)

    def adopt_mail(self, successor: PeerStatus, among: Iterable[str]) -> None:
        """A session that died before its first entry cannot be resumed; the next gets its mail."""
        for session in among:
            with suppress(OSError, Unreadable):
                peer = None if self._can_resume(session) else self.peer(session)
                if peer and not peer.running and peer.status.workspace == successor.workspace:
                    for path in self.mailbox(session).paths():
                        path.replace(self.mailbox(successor.id).folder / path.name)

    def tell(self, session: str, notice: PeerMessage) -> None:
        with suppress(FileNotFoundError):  # it has left, and waits no more
            self.mailbox(session).post(notice)

    @asynccontextmanager
    async def name_lock(self) -> AsyncGenerator[bool]:
        """Sessions pick names one at a time. False if a frozen process holds the lock."""
        with lock_file(self.folder / "lock") as descriptor:
            yield await await_lock(descriptor, _NAMING_SECONDS)

    def _can_resume(self, session: str) -> bool:
        return (self._sessions / session / LOG_NAME).exists()


class Registration:
    """This session's own entry in the directory."""

    def __init__(self, directory: Directory, session: str) -> None:
        self.name = ""
        self._directory, self._id = directory, session
        self._place = directory.folder / session
        self._alive = self.fifo = -1
        self._published: PeerStatus | None = None

    async def register(self, status: PeerStatus) -> None:
        """After a crash it gets its earlier name back, if that was this one with a suffix."""
        async with self._directory.name_lock() as has_lock:
            mailbox = self._directory.mailbox(self._id)
            self._place.mkdir(exist_ok=True, mode=0o700)
            mailbox.folder.mkdir(exist_ok=True, mode=0o700)
            with suppress(FileExistsError):
                os.mkfifo(mailbox.fifo, 0o600)
            # Open for writing too, or it would read as ended whenever no sender has it open.
            self.fifo = os.open(mailbox.fifo, os.O_RDWR | os.O_NONBLOCK)
            self._alive = os.open(self._place / _LOCK_FILE, os.O_RDWR | os.O_CREAT, 0o600)
            await await_lock(self._alive, math.inf)  # a peer may be looking
            earlier = ""
            with suppress(OSError, Unreadable):
                earlier = read(PeerStatus, self._place / _STATUS_FILE).name
            stem, _, suffix = earlier.rpartition("-")
            earlier = earlier if stem == status.name and suffix.isdecimal() else ""
            others = [each for each in self._directory.other_processes() if each != self._id]
            self._take_name(status, has_lock, others, earlier)
            if has_lock:
                self._directory.adopt_mail(status, others)
                self._directory.remove_stale(others)

    async def rename(self, status: PeerStatus) -> None:
        async with self._directory.name_lock() as has_lock:
            self._take_name(status, has_lock, self._directory.other_processes())

    def publish(self, status: PeerStatus) -> None:
        """When it has changed, or a heartbeat is due."""
        status, last = replace(status, name=self.name, beat=time.monotonic()), self._published
        if last is None or status != last or status.beat - last.beat >= HEARTBEAT_SECONDS * 0.9:
            write_atomically(self._place / _STATUS_FILE, encode(status))
            self._published = status

    def leave(self) -> None:
        self._directory.names_here.pop(self._id, None)
        _remove_if_empty(self._place)
        for descriptor in (self.fifo, self._alive):
            if descriptor >= 0:
                os.close(descriptor)
        self._alive = self.fifo = -1

    def _take_name(
        self, status: PeerStatus, has_lock: bool, others: list[str], earlier: str = ""
    ) -> None:
        directory = self._directory
        peers = directory.list_peers(others)[0]
        names = {peer.status.id: peer.status.name for peer in peers if peer.running}
        names |= directory.names_here
        taken = {name.casefold() for session, name in names.items() if session != self._id}
        first = [earlier or status.name] if has_lock else [f"{status.name}-{self._id[-6:]}"]
        choices = chain(first, [status.name], (f"{status.name}-{n}" for n in count(2)))
        self.name = next(name for name in choices if name.casefold() not in taken)
        directory.names_here[self._id] = self.name
        self.publish(status)


def _remove_if_empty(place: Path) -> None:
    if Mailbox(place).close_if_empty():
        shutil.rmtree(place, ignore_errors=True)


def _is_running(place: Path) -> bool:
    """The OS releases the lock when its holder dies."""
    try:
        with (place / _LOCK_FILE).open("rb") as file:
            return not try_lock(file.fileno(), shared=True)
    except FileNotFoundError:
        return False
