"""For the few steps that must not stop half-way, such as writing a file and recording it."""

import asyncio
from collections.abc import Awaitable, Iterable
from typing import TypeVar

T = TypeVar("T")


async def finish(work: Awaitable[T]) -> T:
    """Run `work` to its end. A cancellation that came meanwhile is raised afterwards."""
    task = asyncio.ensure_future(work)
    cancelled: asyncio.CancelledError | None = None
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError as error:
            cancelled = error
    if cancelled:
        if not task.cancelled():
            task.exception()  # marks it as seen
        raise cancelled
    return task.result()


async def together(work: Iterable[Awaitable[None]]) -> None:
    """Run all at once. However this ends, none is still running afterwards."""
    tasks = [asyncio.ensure_future(each) for each in work]
    try:
        await asyncio.gather(*tasks)
    finally:
        if running := [task for task in tasks if not task.done()]:
            for task in running:
                if not task.cancelling():
                    task.cancel()
            await finish(asyncio.wait(running))
