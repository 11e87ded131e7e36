"""Locks between processes. The system releases one when its holder dies.

Give a wait a limit: the holder may be suspended.
"""

import fcntl
import os
import time
from collections.abc import Callable, Generator
from contextlib import contextmanager
from pathlib import Path

_RETRY_SECONDS = 0.005


@contextmanager
def locked(path: Path, seconds: float = 0) -> Generator[bool]:
    """Lock the file at `path`, which is made if need be. False if another held it that long."""
    with lock_file(path) as descriptor:
        yield try_lock(descriptor, seconds)


@contextmanager
def lock_file(path: Path) -> Generator[int]:
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def try_lock(
    descriptor: int, seconds: float = 0, *, shared: bool = False, halt: Callable[[], bool] = bool
) -> bool:
    """False if another holds it for `seconds`, or until `halt`. Closing the file releases it."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
        except BlockingIOError:
            if time.monotonic() >= deadline or halt():
                return False
            time.sleep(_RETRY_SECONDS)
        else:
            return True


async def await_lock(descriptor: int, seconds: float) -> bool:
    """`try_lock` for the event loop: a thread that waited could not be interrupted."""
    import asyncio  # the snapshot's process locks too, and starts sooner without it

    deadline = time.monotonic() + seconds
    while not try_lock(descriptor):
        if time.monotonic() >= deadline:
            return False
        await asyncio.sleep(_RETRY_SECONDS)
    return True
