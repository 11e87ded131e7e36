"""One session as an editor holds it: its prompts, its questions and its stream of updates."""

import asyncio
from collections.abc import Coroutine, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field
from typing import Any, Self

import acp
from acp import RequestError, schema

from ...agent.features.mentions.service import MentionsService
from ...agent.features.modes.service import MODES, ModesService
from ...agent.features.permissions.service import LEVELS, PermissionsService
from ...agent.features.sessions.service import SessionsService
from ...agent.protocol import events
from ...agent.protocol.approvals import Approval
from ...agent.protocol.commands import Answer, Interrupt, Prompt, Slash, parse_slash
from ...agent.protocol.errors import TransomError
from ...agent.protocol.messages import Json
from ...agent.runtime import Runtime
from ...agent.session.session import Session
from ...agent.settings.schema import Settings
from ...agent.store.diagnostics import log
from ...agent.store.sessions import StoredSession
from .prompts import INVALID_PARAMS, prompt_text
from .updates import Updates, permission_options, question_form

_CHOICES: dict[str, dict[Any, str]] = {"mode": MODES, "permission": LEVELS}
# An editor knows a session by its id, so it cannot follow a change to another.
_LEFT_TO_THE_EDITOR = ("new", "clear", "resume", "fork")

_IN_THE_CHAT = "(I will answer in the chat: ask there, and end your turn.)"
_STOP_REASONS: Json = {"interrupted": "cancelled", "paused": "max_turn_requests"}


@dataclass(frozen=True, slots=True)
class _Marker(events.Event):
    """Queued behind the events so far, to tell when they have been sent."""

    reached: asyncio.Event = field(default_factory=asyncio.Event)


class AcpSession:
    """Relays one session to an editor. It owns a runtime, which `stop` closes."""

    def __init__(self, editor: acp.Client, session: Session, owned: AsyncExitStack) -> None:
        self.id = session.id
        self._editor, self._session, self._owned = editor, session, owned
        self.shows_forms = False
        """Whether the editor can take an answer in free text."""
        self._updates = Updates(session.settings.workspace)
        self._events = session.events()
        self._tasks: dict[str, asyncio.Task[None]] = {}
        """The relay, and the open questions by their ids."""
        self._one_prompt = asyncio.Lock()
        self._cancelled = asyncio.Event()
        self._ending: events.TurnFinished | None = None
        self._begun: list[events.Event] = []
        """The turns and tool calls that the current prompt has started."""
        self._sent_choices: Json = self.choices()
        self._commands: list[Json] | None = None
        """As the editor last heard of them."""

    @classmethod
    async def open(
        cls, editor: acp.Client, settings: Settings, stored: StoredSession | None
    ) -> Self:
        async with AsyncExitStack() as stack:
            runtime = await stack.enter_async_context(Runtime(settings))
            session = await runtime.open_session(stored, attended=True)
            return cls(editor, session, stack.pop_all())

    async def stop(self) -> None:
        self._cancelled.set()
        await self._owned.aclose()
        for task in self._tasks.values():
            task.cancel()
        await asyncio.gather(*self._tasks.values(), return_exceptions=True)

    def follow(self) -> asyncio.Event:
        """Send the updates from now on. The event is set when those so far have gone out."""
        if "relay" not in self._tasks:
            self._spawn("relay", self._relay())
        self._events.put(marker := _Marker())
        return marker.reached

    async def replay(self) -> None:
        self._commands = None
        updates = Updates(self._session.settings.workspace, replaying=True)
        for event in self._session.past():
            await self._send(*updates.of(event))

    def choices(self) -> Json:
        """The mode is offered in both ways, since an editor that knows options ignores modes."""
        level = self._session.service(PermissionsService).chosen
        now = {"mode": self._session.mode, "permission": level}
        modes = [schema.SessionMode(id=k, name=k, description=v) for k, v in MODES.items()]
        options = [
            schema.SessionConfigOptionSelect(
                type="select",
                id=name,
                name=name.capitalize(),
                category="mode" if name == "mode" else None,
                current_value=now[name],
                options=[
                    schema.SessionConfigSelectOption(value=value, name=value, description=meaning)
                    for value, meaning in meanings.items()
                ],
            )
            for name, meanings in _CHOICES.items()
        ]
        state = schema.SessionModeState(current_mode_id=self._session.mode, available_modes=modes)
        return {"modes": state, "config_options": options}

    def choose(self, name: str, value: str) -> None:
        if name == "mode" and value in MODES:
            self._session.service(ModesService).choose(value)
        elif name == "permission" and value in LEVELS:
            self._session.service(PermissionsService).choose(value)
        else:
            raise RequestError(INVALID_PARAMS, f"`{name}` cannot be `{value}`.")

    def cancel(self) -> None:
        self._cancelled.set()
        with suppress(TransomError):  # it has closed
            self._session.submit(Interrupt())

    async def prompt(self, blocks: Sequence[Any]) -> schema.PromptResponse:
        async with self._one_prompt:
            self._cancelled.clear()
            await self._caught_up()
            self._ending, self._begun = None, []
            await self._ask_waiting_approvals()
            mentions = self._session.service(MentionsService)
            text = "" if self._cancelled.is_set() else await prompt_text(mentions, blocks)
            if self._cancelled.is_set():
                return self._response(None)
            if (slash := parse_slash(text)) and slash[0] in _LEFT_TO_THE_EDITOR:
                raise TransomError(
                    f"In place of /{slash[0]}, use the editor's own list of threads."
                )
            self._session.submit(Slash(text) if slash else Prompt(text))
            try:
                await self._session.idle()
            except asyncio.CancelledError:  # by `$/cancel_request`; nobody would watch the turn
                self.cancel()
                await self._session.idle()
                raise
            await self._caught_up()
            response = self._response(self._ending)
            if response.stop_reason == "refusal" and len(self._begun) == 1:
                # By the protocol, a refused prompt is not sent again. One that has led to tool
                # calls stays, since the model must know what it has done.
                await self._session.service(SessionsService).forget_last_prompt()
            return response

    async def _ask_waiting_approvals(self) -> None:
        """An editor shows approvals only during a prompt, and trust must precede the turn."""
        cancelled = asyncio.create_task(self._cancelled.wait())
        try:
            for approval in self._session.waiting_approvals:
                if not self._cancelled.is_set() and (asking := self._forward(approval)):
                    await asyncio.wait([asking, cancelled], return_when=asyncio.FIRST_COMPLETED)
        finally:
            cancelled.cancel()

    def _forward(self, approval: Approval) -> asyncio.Task[None] | None:
        """Ask the editor, unless it has the question already or that no longer waits."""
        known = self._tasks.get(approval.id)
        if approval in self._session.waiting_approvals and (not known or known.done()):
            self._spawn(approval.id, self._ask(approval))
        return self._tasks.get(approval.id)

    def _response(self, ending: events.TurnFinished | None) -> schema.PromptResponse:
        ending = ending or events.TurnFinished("done")
        if self._cancelled.is_set():
            return schema.PromptResponse(stop_reason="cancelled")
        if ending.status == "failed" and not ending.stop_reason:
            raise TransomError(ending.reason)
        reason = ending.stop_reason or _STOP_REASONS.get(ending.status, "end_turn")
        return schema.PromptResponse(stop_reason=reason)

    async def _caught_up(self) -> None:
        """A prompt's response must follow its last update."""
        waiting = asyncio.create_task(self.follow().wait())
        await asyncio.wait([waiting, self._tasks["relay"]], return_when=asyncio.FIRST_COMPLETED)
        waiting.cancel()

    async def _relay(self) -> None:
        async for event in self._events:
            await self._send(*self._updates.of(self._session.mask_event(event)))
            match event:
                case events.ApprovalRequested(approval) if self._one_prompt.locked():
                    self._forward(approval)
                case events.ApprovalResolved(approval_id) if approval_id in self._tasks:
                    self._tasks.pop(approval_id).cancel()
                case events.StatusChanged() if (choices := self.choices()) != self._sent_choices:
                    self._sent_choices = choices
                    await self._send(
                        schema.CurrentModeUpdate(current_mode_id=choices["modes"].current_mode_id),
                        schema.ConfigOptionUpdate(config_options=choices["config_options"]),
                    )
                case events.TurnStarted() | events.ToolStarted():
                    self._begun.append(event)
                case events.TurnFinished():
                    self._ending = event
                case _Marker():
                    await self._announce_commands()
                    event.reached.set()
                case _:
                    pass

    async def _ask(self, approval: Approval) -> None:
        chosen, approval = "", self._session.mask_approval(approval)
        try:
            if approval.kind == "question" and self.shows_forms:
                return await self._ask_by_form(approval)
            await self._send(*self._updates.asked(approval))
            call = self._updates.question(approval)
            response = await self._editor.request_permission(
                session_id=self.id, tool_call=call, options=permission_options(approval)
            )
            if isinstance(response.outcome, schema.AllowedOutcome):
                chosen = response.outcome.option_id
            elif self._cancelled.is_set():
                return None  # the interrupt withdraws the question, or the next prompt repeats it
        except Exception as error:
            log.info("the editor did not answer: %s", error)
        allow = chosen in ("allow", "always", "include")
        included = tuple(f.path for f in approval.files if f.optional and chosen == "include")
        answer = Answer(approval.id, allow, remember=chosen == "always", include_files=included)
        if approval.kind == "question":
            options = {f"option-{n}": text for n, text in enumerate(approval.options)}
            answer = Answer(approval.id, chosen in options, options.get(chosen, _IN_THE_CHAT))
        return self._submit(answer)

    async def _ask_by_form(self, approval: Approval) -> None:
        form = question_form(approval)
        mode = schema.ElicitationFormSessionMode(session_id=self.id, requested_schema=form)
        response = await self._editor.create_elicitation(approval.text, mode)
        given = response.content if isinstance(response, schema.AcceptElicitationResponse) else None
        if given or not self._cancelled.is_set():
            text = "; ".join(str(each) for each in (given or {}).values() if each)
            self._submit(Answer(approval.id, bool(text), text))

    def _submit(self, answer: Answer) -> None:
        with suppress(TransomError):  # it has closed meanwhile
            self._session.submit(answer)

    async def _announce_commands(self) -> None:
        """Skills and MCP prompts come and go."""
        listed: list[Json] = [
            {"name": name, "description": command.description}
            | ({"input": {"hint": command.hint}} if command.hint else {})
            for name, command in self._session.slash_commands.items()
            if name not in _LEFT_TO_THE_EDITOR
        ]
        if listed != self._commands:
            self._commands = listed
            commands = [*map(schema.AvailableCommand.model_validate, listed)]
            await self._send(schema.AvailableCommandsUpdate(available_commands=commands))

    def _spawn(self, name: str, work: Coroutine[Any, Any, None]) -> None:
        self._tasks[name] = asyncio.create_task(work)

    async def _send(self, *updates: Any) -> None:
        for update in updates:
            await self._editor.session_update(session_id=self.id, update=update)
