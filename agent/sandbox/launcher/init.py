"""Process 1 of a sandbox: starts the command, serves it while it runs, and reports its end.

When it exits, the kernel kills whatever else is in the sandbox. Under Landlock it is no process 1,
so its supervisor does that.
"""

import errno
import fcntl
import os
import resource
import select
import shutil
import signal
import socket
import stat
import termios
import time
from contextlib import suppress
from typing import NoReturn

from . import landlock, linux, mounts, wire
from .wire import Launch, Message

# chown, dac_override, fowner, fsetid, kill, setgid, setuid, net_bind_service: what root's everyday
# tools expect in a container. None of them lifts a read-only mount.
_ROOT_KEEPS = (0, 1, 3, 4, 5, 6, 7, 10)
_THREADS_PER_PROCESS = 4
_COUNT_SECONDS = 0.25
_NOT_STARTED = 127


def run(launch: Launch, channel: socket.socket, output: int) -> None:
    """Every module must be imported by now: Python's files vanish."""
    linux.die_with_parent()
    most_tasks = launch["most_processes"] * _THREADS_PER_PROCESS
    if "ports" in launch:
        linux.adopt_orphans()
        with open("/proc/loadavg") as load:  # the limit counts all of the user's tasks
            most_tasks += int(load.read().split()[3].partition("/")[2])
    else:
        linux.unshare(linux.NEW_MOUNTS | linux.NEW_IPC)
        mounts.enter(launch["mounts"], most_tasks)
    os.chdir(launch["cwd"])
    linux.limit_privileges(_ROOT_KEEPS if os.getuid() == 0 else ())
    _lower_limit(resource.RLIMIT_NPROC, most_tasks)
    _lower_limit(resource.RLIMIT_FSIZE, launch["largest_file"])
    ours, theirs = wire.pair()
    if (shell := os.fork()) == 0:
        _become_command(launch, theirs, output)
    theirs.close()
    os.close(output)
    os.chdir("/")
    _, listeners = wire.receive(ours)
    wire.send(channel, {"started": True})
    _Init(channel, shell, listeners, launch["most_processes"]).serve()


def signal_descendants(number: int) -> None:
    for pid in _descendants():
        with suppress(OSError):
            os.kill(pid, number)


def _descendants() -> list[int]:
    pids = [int(name) for name in os.listdir("/proc") if name.isdecimal()]
    if os.getpid() == 1:
        return [pid for pid in pids if pid != 1]
    children: dict[int, list[int]] = {}
    for pid in pids:
        with suppress(OSError, IndexError), open(f"/proc/{pid}/stat", "rb") as facts:
            children.setdefault(int(facts.read().rpartition(b")")[2].split()[1]), []).append(pid)
    found = children.pop(os.getpid(), [])
    for pid in found:
        found += children.pop(pid, [])
    return found


def _lower_limit(kind: int, most: int) -> None:
    limits = resource.getrlimit(kind)
    soft, hard = (most if each == resource.RLIM_INFINITY else min(most, each) for each in limits)
    resource.setrlimit(kind, (soft, hard))


def _become_command(launch: Launch, to_init: socket.socket, output: int) -> NoReturn:
    try:
        os.setsid()
        if os.isatty(output):
            fcntl.ioctl(output, termios.TIOCSCTTY, 0)
        os.dup2(output if os.isatty(output) else os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(output, 1)
        os.dup2(output, 2)
        for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(ignored_by_python, signal.SIG_DFL)
        listener = None
        if "ports" in launch:
            landlock.enter(launch["mounts"], launch["ports"])
            linux.allow_only_tcp()
        else:
            listener = linux.filter_calls()
        wire.send(to_init, {}, [] if listener is None else [listener])
        os.execve(launch["argv"][0], launch["argv"], launch["env"])
    except (OSError, ValueError) as error:
        os.write(2, f"Cannot start the command: {error}\n".encode(errors="replace"))
    finally:
        os._exit(_NOT_STARTED)


class _Init:
    def __init__(
        self, channel: socket.socket, shell: int, listeners: list[int], most_processes: int
    ) -> None:
        self._channel, self._shell, self._listeners = channel, shell, listeners
        self._most_processes = most_processes

    def serve(self) -> None:
        """Returns when the last process has ended, or when all must."""
        woken, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda _number, _frame: None)
        poll = select.poll()
        for descriptor in (woken, self._channel.fileno(), *self._listeners):
            poll.register(descriptor, select.POLLIN)
        counted = time.monotonic()
        while self._reap():
            for descriptor, events in poll.poll(_COUNT_SECONDS * 1000):
                if not events & select.POLLIN:
                    poll.unregister(descriptor)
                elif descriptor == woken:
                    os.read(woken, 4096)
                elif descriptor in self._listeners:
                    _serve_rename(descriptor)
                elif not self._obey():
                    return
            if time.monotonic() - counted >= _COUNT_SECONDS:
                counted = time.monotonic()
                if len(_descendants()) > self._most_processes:
                    wire.send(self._channel, {"too_many_processes": True})
                    return

    def _reap(self) -> bool:
        """Whether any process is left."""
        code, others = None, True
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self._shell:
                    code = os.waitstatus_to_exitcode(ended[1])
        except ChildProcessError:
            others = False
        if code is not None:
            self._shell = 0
            wire.send(self._channel, {"exit": code, "survivors": others})
        return others

    def _obey(self) -> bool:
        message, descriptors = wire.receive(self._channel)
        with suppress(OSError):
            if "terminate" in message:
                signal_descendants(signal.SIGTERM)
            elif "mirror" in message:
                _mirror(message, descriptors)
        if "ping" in message:
            wire.send(self._channel, {"pong": True})
        for descriptor in descriptors:
            os.close(descriptor)
        return bool(message)


def _serve_rename(listener: int) -> None:
    """overlayfs cannot rename a folder of a lower layer, so such a folder is copied up first."""
    with suppress(OSError):  # the caller may be killed at any point
        call = linux.next_rename(listener)
        try:
            with open(f"/proc/{call.pid}/mem", "rb", buffering=0) as memory:
                name = os.fsdecode(os.pread(memory.fileno(), 4096, call.name).partition(b"\0")[0])
            start = "cwd" if call.folder == linux.AT_CWD else f"fd/{call.folder}"
            path = f"/proc/{call.pid}/{'root' if name.startswith('/') else start}/{name}".rstrip(
                "/"
            )
            if name and stat.S_ISDIR(os.lstat(path).st_mode):
                _copy_up(os.path.realpath(path))
        except (OverflowError, RecursionError):
            pass
        finally:
            linux.let_go_on(listener, call)


def _copy_up(folder: str) -> None:
    copy = f"{os.path.dirname(folder)}/.transom-{os.urandom(6).hex()}.tmp"
    try:
        os.rename(folder, copy)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        try:
            # Linking copies a lower file up, and keeps a file that is open the same file.
            shutil.copytree(folder, copy, symlinks=True, copy_function=os.link)
        except OSError:
            _remove(copy)
            raise
        _remove(folder)
    os.rename(copy, folder)


def _remove(path: str) -> None:
    if os.path.islink(path) or not os.path.isdir(path):
        with suppress(FileNotFoundError):
            os.unlink(path)
        return
    os.chmod(path, 0o700)
    for name in os.listdir(path):
        _remove(f"{path}/{name}")
    os.rmdir(path)


def _mirror(message: Message, descriptors: list[int]) -> None:
    """Repeat a change of the real workspace in the overlay, which would neither see nor tell it."""
    path, kind = message["mirror"], message["kind"]
    if kind == "folder" and os.path.isdir(path):
        return
    if kind != "file" or os.path.islink(path) or os.path.isdir(path):
        _remove(path)
    if kind == "absent":
        return
    os.makedirs(os.path.dirname(path), exist_ok=True)
    if kind == "folder":
        os.mkdir(path)
    elif kind == "link":
        os.symlink(message["target"], path)
    else:
        _mirror_file(path, descriptors[0])


def _mirror_file(path: str, real: int) -> None:
    info = os.fstat(real)
    with suppress(FileNotFoundError):
        seen = os.stat(path)
        if seen.st_ino != info.st_ino and os.access(path, os.W_OK):
            # In place, for a program that holds the file open or watches it by its inode.
            return _copy(real, info, path)
    draft = f"{os.path.dirname(path)}/.transom-{os.urandom(6).hex()}.tmp"
    _copy(real, info, draft)
    return os.replace(draft, path)


def _copy(real: int, info: os.stat_result, path: str) -> None:
    with open(real, "rb", closefd=False) as source, open(path, "wb") as target:
        shutil.copyfileobj(source, target)
    os.chmod(path, stat.S_IMODE(info.st_mode))
    os.utime(path, ns=(info.st_atime_ns, info.st_mtime_ns))
