"""One script in a Monty worker of its own, and the calls that it makes."""

import asyncio
import json
import time
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from pydantic_monty import (
    AsyncMonty,
    MontyError,
    MontyRuntimeError,
    MontySyntaxError,
    ResourceLimits,
)

from ...protocol.errors import ToolError
from ...protocol.messages import ToolCall
from ...protocol.text import counted
from ...state.output import Capture
from ...system.uncancellable import finish
from ...tools.tool import Call, Result, Tool
from .readers import READERS, as_value

_MAX_MEMORY = 500_000_000
_MAX_CALLS = 5_000
_TICK = 0.1


class Script:
    """One run of a script. Each call that it makes goes through the gate."""

    def __init__(self, call: Call, name: str, tools: Mapping[str, Tool[Any]]) -> None:
        assert call.runner
        self._id, self._runner, self._ctx = call.id, call.runner, call.ctx.for_script(name)
        # A skill is opened for its instructions, and a script would swallow them.
        self._tools = {key: READERS.get(key, tools[key]) for key in tools if key != "use_skill"}
        # The rest of the limit is for the lines that are added to the output.
        self._output = Capture(call.ctx.outputs, call.ctx.settings.limits.result_chars - 400)
        self._running: set[asyncio.Task[Any]] = set()
        self._made = 0
        self._over = False

    async def run(self, code: str, seconds: float) -> Result:
        work = asyncio.create_task(self._evaluate(code, seconds))
        try:
            in_time = await self._wait(work, seconds)
        finally:
            self._over, unfinished = True, len(self._running)
            for task in (tasks := [work, *self._running]):
                task.cancel()
            try:
                await finish(asyncio.gather(*tasks, return_exceptions=True))
            finally:
                self._output.close()
        lines = [self._output.text().rstrip("\n")]
        if not in_time:
            lines.append(f"[Timed out after {seconds:g} s and was stopped.]")
        if unfinished:
            lines.append(f"[{counted(unfinished, 'unfinished call')} stopped; check the outcome.]")
        status = "ok" if in_time and work.result() else "error"
        return Result("\n".join(filter(None, lines)), status, counted(self._made, "call"))

    async def _wait(self, work: asyncio.Task[bool], seconds: float) -> bool:
        """Whether it ended in time. The clock stands while one of its calls waits for the user."""
        approvals = self._ctx.gate.approvals
        while seconds > 0 and not work.done():
            began = time.monotonic()
            await asyncio.wait([work], timeout=_TICK)
            if not any(each.call_id.startswith(f"{self._id}.") for each in approvals.waiting):
                seconds -= time.monotonic() - began
        return work.done()

    async def _evaluate(self, code: str, seconds: float) -> bool:
        """Whether it ran to its end. Monty starts the worker with an empty environment."""
        limits = ResourceLimits(
            max_feed_duration_secs=seconds + 1,  # ends a busy loop even if Transom is killed
            max_memory=_MAX_MEMORY,
            max_suspensions=10 * _MAX_CALLS,
        )
        functions = {name.replace("-", "_"): self._function(name) for name in self._tools}
        try:
            async with AsyncMonty(max_processes=1) as pool, pool.checkout(limits=limits) as session:
                value = await session.feed_run(
                    code,
                    external_lookup=functions,
                    print_callback=lambda stream, text: self._write(text),
                )
        except (MontyRuntimeError, MontySyntaxError) as error:
            self._write(error.display())
            return False
        except MontyError as error:
            raise ToolError(f"The sandbox failed: {error}") from None
        if value is not None:
            self._write(value if isinstance(value, str) else repr(value))
        return True

    def _write(self, text: str) -> None:
        self._output.add(text.encode("utf-8", "replace"))

    def _function(self, name: str) -> Callable[..., Awaitable[Any]]:
        async def function(*positional: Any, **arguments: Any) -> Any:
            if positional:
                raise TypeError(f"{name} takes keyword arguments only")
            if self._over or self._made >= _MAX_CALLS:
                raise RuntimeError(f"A script can make at most {_MAX_CALLS:,} calls.")
            given = json.dumps(arguments, ensure_ascii=False)
            self._made += 1
            call = ToolCall(f"{self._id}.{self._made}", name, given)
            # Monty leaves a host call running when its script is stopped, so these are owned here.
            task = asyncio.create_task(self._runner.run_nested(call, self._tools, self._ctx))
            self._running.add(task)
            task.add_done_callback(self._running.discard)
            result = await asyncio.shield(task)
            if result.status != "ok":
                raise (PermissionError if result.status == "refused" else RuntimeError)(result.text)
            return as_value(name, arguments, result.text)

        return function
