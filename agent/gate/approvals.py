"""The one queue of questions that wait for the user."""

import asyncio
import secrets
from dataclasses import replace

from ..protocol.approvals import Approval
from ..protocol.bus import Emit
from ..protocol.commands import Answer
from ..protocol.events import ApprovalRequested, ApprovalResolved


class Place:
    """A call's place in line, so that calls that run at once still ask in the model's order."""

    def __init__(self, ahead: "Place | None" = None) -> None:
        self.ahead = ahead
        self._left = asyncio.Event()

    async def reach_front(self) -> None:
        """Wait for those ahead, then leave the line. Ask before awaiting anything else."""
        ahead = self.ahead
        while ahead:
            await ahead._left.wait()
            ahead = ahead.ahead
        self.leave()

    def leave(self) -> None:
        self._left.set()


class Approvals:
    """Holds one session's open questions until a client answers them."""

    def __init__(self, emit: Emit) -> None:
        self._emit = emit
        self._waiting: dict[str, tuple[Approval, asyncio.Future[Answer]]] = {}

    @property
    def waiting(self) -> list[Approval]:
        return [approval for approval, _ in self._waiting.values()]

    async def ask(self, question: Approval) -> Answer:
        """Give the question an id and wait, without limit. Cancelling withdraws it."""
        approval = replace(question, id=secrets.token_hex(6))
        future = asyncio.get_running_loop().create_future()
        self._waiting[approval.id] = approval, future
        self._emit(ApprovalRequested(approval))
        try:
            return await future
        finally:
            if self._waiting.pop(approval.id, None):
                self._emit(ApprovalResolved(approval.id, "withdrawn"))

    def answer(self, answer: Answer) -> bool:
        """False when that question no longer waits."""
        found = self._waiting.get(answer.approval_id)
        if found is None or found[1].done():
            return False
        del self._waiting[answer.approval_id]
        self._emit(ApprovalResolved(answer.approval_id, "allowed" if answer.allow else "refused"))
        found[1].set_result(answer)
        return True


class ForwardedApprovals(Approvals):
    """A sub-agent's questions. They wait in its parent's queue, under its name."""

    def __init__(self, queue: Approvals, asker: str, call_id: str) -> None:
        super().__init__(lambda _: None)
        self._queue, self._asker, self._call_id = queue, asker, call_id

    async def ask(self, question: Approval) -> Answer:
        asker = question.asker or self._asker
        return await self._queue.ask(replace(question, asker=asker, call_id=self._call_id))
