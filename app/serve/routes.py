"""The routes. Each turns a request into one command, or reads what the kernel holds."""

import asyncio
import json
from collections.abc import Callable
from importlib.metadata import version
from typing import Annotated, Any, cast

from fastapi import APIRouter, Depends, FastAPI, Header, HTTPException, Query, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import Response, StreamingResponse
from fastapi.security import HTTPBearer

from ...agent.features.permissions.service import PermissionsService
from ...agent.features.skills import service as skills
from ...agent.files.choices import check_answer
from ...agent.protocol import commands
from ...agent.protocol.approvals import Approval
from ...agent.protocol.errors import TransomError
from ...agent.protocol.messages import Json
from ...agent.protocol.text import one_line, valid_unicode
from ...agent.store.diagnostics import describe
from . import bodies, files
from .gateways import Stopping, TurnFailed, Webhook
from .guard import refusal
from .sessions import OpenSession, OpenSessions

_PROBLEMS = {
    400: "The body cannot be read",
    401: "The token is missing or wrong",
    403: "The host, origin or path is not allowed",
    404: "There is no such session, approval or file",
    409: "The session is not open, or cannot be opened",
    413: "The body is too large",
    415: "The file is not text",
    422: "A field is wrong",
    429: "Too many requests",
    503: "The server is stopping",
}
router = APIRouter()


async def _sessions(request: Request) -> OpenSessions:
    return request.app.state.sessions


Sessions = Annotated[OpenSessions, Depends(_sessions)]


async def _open(session_id: str, sessions: Sessions) -> OpenSession:
    return await sessions.get(session_id)


Open = Annotated[OpenSession, Depends(_open)]


def build(sessions: OpenSessions, webhook: Webhook) -> FastAPI:
    app = FastAPI(
        title="Transom",
        version=version("transom"),
        docs_url=None,  # those pages load scripts from a third party
        redoc_url=None,
        dependencies=[Depends(HTTPBearer())],  # for the document; the guard checks the token
        responses={n: {"model": bodies.Problem, "description": d} for n, d in _PROBLEMS.items()},
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.sessions, app.state.webhook = sessions, webhook
    app.include_router(router)
    redact = sessions.runtime.keys.redact

    def answering(status: int) -> Callable[[Request, Exception], Response]:
        return lambda request, error: refusal(status, redact(describe(error)))

    for kind, status in ((TurnFailed, 502), (Stopping, 503), (TransomError, 409), (Exception, 500)):
        app.add_exception_handler(kind, answering(status))
    app.add_exception_handler(RequestValidationError, _invalid)
    return app


def _invalid(request: Request, error: Exception) -> Response:
    found = cast(RequestValidationError, error).errors()
    return refusal(422, "; ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in found))


def _json(value: object) -> Any:
    """As ASCII, since a file's name need not be valid Unicode."""
    return Response(json.dumps(value), media_type="application/json")


def _submit(opened: OpenSession, command: commands.Command) -> bodies.Accepted:
    opened.session.submit(command)
    return bodies.Accepted(last_event_id=opened.feed.last_id)


@router.post("/sessions", status_code=201)
async def create_session(
    sessions: Sessions, body: bodies.NewSession | None = None
) -> bodies.SessionState:
    opened = await sessions.create(one_line(body.name, 80) if body and body.name else None)
    if body and body.permission:
        opened.session.service(PermissionsService).choose(body.permission)
    return await get_session(opened)


@router.get("/sessions")
async def list_sessions(
    sessions: Sessions, limit: Annotated[int, Query(ge=1, le=10_000)] = 100
) -> list[bodies.Listed]:
    """This workspace's sessions, newest first."""
    stored = await sessions.stored()
    ids = [*(each for each in reversed(sessions.open) if each not in stored), *stored][:limit]
    titles = await asyncio.to_thread(lambda: {n: stored[n].title() for n in ids if n in stored})
    return [bodies.Listed(id=n, title=titles.get(n, ""), open=n in sessions.open) for n in ids]


@router.get("/sessions/{session_id}")
async def get_session(opened: Open) -> bodies.SessionState:
    session = opened.session
    return bodies.SessionState(
        id=session.id,
        name=session.name,
        busy=session.busy,
        permission=session.permission,
        mode=session.mode,
        usage=session.usage,
        cost=session.cost,
        approvals=[*map(session.mask_approval, session.waiting_approvals)],
        last_event_id=opened.feed.last_id,
    )


@router.post("/sessions/{session_id}/resume")
async def resume_session(session_id: str, sessions: Sessions) -> bodies.SessionState:
    return await get_session(await sessions.resume(session_id))


@router.post("/sessions/{session_id}/close", status_code=204)
async def close_session(session_id: str, sessions: Sessions) -> None:
    """Stop its turn and jobs, and let go of it. It stays stored."""
    await sessions.close(session_id)


@router.post("/sessions/{session_id}/messages", status_code=202)
async def send_message(opened: Open, body: bodies.Message) -> bodies.Accepted:
    """Start a turn, or queue a follow-up while one runs."""
    return _submit(opened, commands.Prompt(body.text))


@router.post("/sessions/{session_id}/steer", status_code=202)
async def steer(opened: Open, body: bodies.Message) -> bodies.Accepted:
    """Give the running turn a message at its next step."""
    return _submit(opened, commands.Steer(body.text))


@router.post("/sessions/{session_id}/interrupt", status_code=202)
async def interrupt(opened: Open) -> bodies.Accepted:
    return _submit(opened, commands.Interrupt())


@router.post("/sessions/{session_id}/commands", status_code=202)
async def run_command(opened: Open, body: bodies.SlashLine) -> bodies.Accepted:
    """Run a slash command. Its answer is a `notice` event."""
    return _submit(opened, commands.Slash(body.line))


@router.post("/sessions/{session_id}/approvals/{approval_id}", status_code=202)
async def answer_approval(opened: Open, approval_id: str, body: bodies.Decision) -> bodies.Accepted:
    waiting = opened.session.waiting_approvals
    if not (approval := next((each for each in waiting if each.id == approval_id), None)):
        raise HTTPException(404, "That approval does not wait; it was answered or withdrawn.")
    answer = commands.Answer(
        approval_id,
        body.allow,
        body.advice,
        skip_hunks=tuple(body.skip_hunks),
        skip_files=tuple(body.skip_files),
        include_files=tuple(body.include_files),
        edited=body.edited,
        edited_files=tuple(body.edited_files.items()),
        remember=body.remember,
    )
    if problem := _misfit(approval, answer):
        raise HTTPException(422, valid_unicode(problem))
    return _submit(opened, answer)


def _misfit(approval: Approval, answer: commands.Answer) -> str:
    """Why an answer does not fit its approval, or nothing."""
    try:
        check_answer(approval, answer)
    except ValueError as error:
        return str(error)
    if approval.kind == "question" and answer.allow and not answer.advice.strip():
        return "Give the answer as `advice`, or skip the question with `allow: false`."
    if answer.skip_hunks and approval.kind not in ("edit", "changes"):
        return "Only an edit or a command's changes have hunks to leave out."
    if (answer.skip_files or answer.include_files) and approval.kind not in ("restore", "changes"):
        return "Only a restore or a command's changes have files to leave out or include."
    if answer.edited is not None and approval.kind not in ("edit", "command"):
        return "Only an edit or a command can be edited."
    texts = (answer.edited or "", *(text for _, text in answer.edited_files))
    if any(valid_unicode(text) != text for text in texts):
        return "The edited text holds half of a character (a lone surrogate)."
    if approval.kind == "command" and answer.edited is not None and not answer.edited.strip():
        return "The edited command is empty; to run nothing, refuse it."
    return ""


@router.get("/sessions/{session_id}/history")
async def get_history(opened: Open) -> list[Json]:
    """The stored conversation, as the events that once showed it."""
    return _json([event.to_dict() for event in opened.session.past()])


@router.get(
    "/sessions/{session_id}/events",
    response_class=StreamingResponse,
    responses={200: {"content": {"text/event-stream": {}}}},
)
async def follow_events(
    opened: Open, last_event_id: Annotated[int | None, Header(ge=0)] = None
) -> StreamingResponse:
    """Events after `Last-Event-ID`, else since it was opened. `gap` says that some are gone."""
    frames = opened.feed.follow(last_event_id)
    return StreamingResponse(
        frames, headers={"Cache-Control": "no-store"}, media_type="text/event-stream"
    )


@router.get("/files", response_model_exclude_none=True)
async def read_file(
    sessions: Sessions, path: Annotated[str, Query(pattern=r"^[^\x00]*$", max_length=4_096)] = "."
) -> bodies.File:
    """A file's text, or a folder's entries."""
    return await asyncio.to_thread(files.read, sessions.runtime, path)


@router.get("/skills")
async def list_skills(sessions: Sessions) -> list[Json]:
    overview = await asyncio.to_thread(skills.overview, sessions.runtime.settings)
    return _json(overview.rows)


@router.get("/plugins")
async def list_plugins(sessions: Sessions) -> list[Json]:
    return _json(sessions.runtime.list_plugins())


@router.post(
    "/message", responses={502: {"model": bodies.Problem, "description": "The turn failed"}}
)
async def chat(request: Request, body: bodies.ChatMessage) -> bodies.ChatReply:
    """The webhook: one turn in that chat's own lasting session. What would ask is refused."""
    webhook: Webhook = request.app.state.webhook
    return bodies.ChatReply(reply=await webhook.receive(str(body.chat_id), body.message))
