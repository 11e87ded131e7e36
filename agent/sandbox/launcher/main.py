"""The launcher's own loop, and the supervisor that it forks for each command."""

import json
import os
import select
import signal
import socket
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from . import init, landlock, linux, mounts, wire
from .wire import Launch


def main(descriptor: int, mode: str) -> None:
    """Serve requests until Transom closes its end, or dies."""
    control = socket.socket(fileno=descriptor)
    try:
        if not linux.IS_KNOWN_MACHINE:
            raise OSError(f"the processor {os.uname().machine} is not supported")
        if mode == "rehearse":
            _enter_namespaces()
        else:
            landlock.require()
    except OSError as error:
        wire.send(control, {"error": error.strerror or str(error)})
        return
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # so that no command can send it to process 1
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    wire.send(control, {"ready": True})
    while (received := wire.receive(control))[0]:
        message, descriptors = received
        try:
            if "launch" in message:
                _fork(partial(_supervise, control, *descriptors))
                wire.send(control, {"done": True})
            elif "socket" in message:
                with socket.socket(message["socket"]) as made:
                    wire.send(control, {"done": True}, [made.fileno()])
            else:
                mount = mounts.overlay(message["overlay"])
                linux.attach(mount, message["overlay"]["at"])
                os.close(mount)
                wire.send(control, {"done": True})
        except OSError as error:
            wire.send(control, {"error": error.strerror or str(error)})
        for each in descriptors:
            os.close(each)


def _enter_namespaces() -> None:
    # Only a process that stays outside may map more than one user, which root needs.
    launcher, (wait, go) = os.getpid(), os.pipe()

    def map_users() -> None:
        os.close(go)
        if os.read(wait, 1):
            _map_users(launcher)

    mapper = _fork(map_users)
    os.close(wait)
    with open(go, "wb", buffering=0) as unshared:
        linux.unshare(linux.NEW_USERS | linux.NEW_MOUNTS | linux.NEW_NETWORK)
        unshared.write(b"!")
    if os.waitpid(mapper, 0)[1]:
        raise OSError("the user could not be mapped into a user namespace")
    linux.stop_propagation()
    linux.bring_up_loopback()


def _map_users(pid: int) -> None:
    """Everyone is themselves inside. An ordinary user can map only their own ids."""

    def write(name: str, text: str) -> None:
        with open(f"/proc/{pid}/{name}", "wb", buffering=0) as file:
            file.write(text.encode())

    for name, own in (("uid_map", os.getuid()), ("gid_map", os.getgid())):
        with open(f"/proc/self/{name}") as known:
            ranges = [line.split() for line in known]
        try:
            write(name, "".join(f"{first} {first} {count}\n" for first, _, count in ranges))
        except OSError:
            write("setgroups", "deny")
            write(name, f"{own} {own} 1")


def _fork(work: Callable[[], object]) -> int:
    if pid := os.fork():
        return pid
    try:
        work()
        os._exit(0)
    finally:
        os._exit(1)


def _supervise(control: socket.socket, to_transom: int, spec: int, output: int) -> None:
    """Outlives the sandbox, so the channel closes only when every process in it is dead."""
    control.close()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    channel = socket.socket(fileno=to_transom)
    with open(spec, "rb") as file:
        launch: Launch = json.load(file)

    def reporting(work: Callable[[], object]) -> None:
        try:
            work()
        except OSError as error:
            where = f" ({error.filename})" if error.filename else ""
            wire.send(channel, {"error": f"{error.strerror or error}{where}"})

    def supervise() -> None:
        os.setsid()
        # When memory runs out, the kernel should end the command and not the user's programs.
        with suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:
            score.write("500")
        if "ports" in launch:
            linux.adopt_orphans()
        else:
            linux.unshare(linux.NEW_PIDS)
        first = _fork(lambda: reporting(lambda: init.run(launch, channel, output)))
        os.close(output)
        poll = select.poll()
        poll.register(os.pidfd_open(first), select.POLLIN)
        poll.register(channel, select.POLLRDHUP)
        poll.poll()
        os.kill(first, signal.SIGKILL)
        os.waitpid(first, 0)
        if "ports" in launch:  # no namespace ends them
            with suppress(ChildProcessError):
                while True:
                    init.signal_descendants(signal.SIGKILL)
                    os.wait()

    reporting(supervise)
