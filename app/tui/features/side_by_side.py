"""Starts, lists and closes the sessions that are open side by side."""

from typing import cast

from ....agent.protocol.commands import Slash
from ....agent.protocol.errors import TransomError
from ..base_app import BaseApp
from ..main_screen import Feature, MainScreen, ScreenCommand
from ..open_session import OpenSession


async def _worktree(screen: MainScreen, rest: str) -> None:
    if not (words := rest.split(maxsplit=1)):
        raise TransomError("Usage: /worktree NAME [PROMPT]. /worktrees lists those that exist.")
    await _start(screen, f"/worktree {rest}", "".join(words[1:]), words[0])


async def _background(screen: MainScreen, prompt: str) -> None:
    await _start(screen, f"/background {prompt}", prompt)


async def _start(screen: MainScreen, typed: str, prompt: str, worktree: str | None = None) -> None:
    """With a prompt the session starts hidden; without one it is shown."""
    if not prompt:
        await _go_to(screen, worktree)
        return
    try:
        opened = await _open(screen, worktree)
    except TransomError:
        screen.type_in(typed)
        raise
    screen.transom.send_to(opened, prompt)
    where = f"the worktree {worktree}" if worktree else "this same folder"
    screen.tell(f"Session {opened.number} works on that in {where}. /overview shows them all.")


async def _go_to(screen: MainScreen, worktree: str | None) -> None:
    """Git may take a while, and what is typed meanwhile is meant for the session that opens."""
    app, lines = screen.transom, list[str]()
    screen.typed_ahead = lines
    try:
        opened = await _open(screen, worktree)
    except Exception:
        if lines:
            screen.type_in("\n".join([*lines, _take_draft(screen)]).strip())
        raise
    finally:
        screen.typed_ahead = None
    if screen.is_active:
        app.show(opened)
        cast(MainScreen, app.screen).type_in(_take_draft(screen))
    for line in lines:
        app.send_to(opened, line)


def _take_draft(screen: MainScreen) -> str:
    if draft := screen.composer.text:
        screen.composer.clear()
    return draft


async def _open(screen: MainScreen, worktree: str | None) -> OpenSession:
    app = screen.transom
    client, workspace = await screen.client.beside(worktree)
    there = (each for each in app.sessions if worktree and each.client.workspace == workspace)
    return next(there, None) or await app.add_session(client)


async def _overview(screen: MainScreen, _rest: str) -> None:
    from ..screens.overview import Overview

    await screen.client.ready()
    app, overview = screen.transom, Overview(screen.transom)
    mode = await app.push_screen_wait(overview)
    if chosen := next((each for each in app.sessions if each.mode == mode), None):
        await _close(app, chosen) if overview.closing else app.show(chosen)


async def _close_this(screen: MainScreen, _rest: str) -> None:
    await _close(screen.transom, screen.opened)


async def _close(app: BaseApp, opened: OpenSession) -> None:
    from ..screens.picker import Picker

    if not app.sessions[1:]:
        raise TransomError("This is the only open session; /exit quits.")
    if opened.running:
        choices = {"Keep it": opened.running, "Close it": "Its work stops; it can be resumed"}
        if (
            await app.push_screen_wait(Picker(f"{opened.label} is still running", choices))
            != "Close it"
        ):
            return
    app.close_session(opened)


async def _worktrees(screen: MainScreen, rest: str) -> None:
    """A session cannot remove the folder that it is in, so it first gives way to one outside."""
    from ....agent.features.worktrees.service import WorktreeService

    session = await screen.client.ready()
    service = session.service(WorktreeService)
    if rest.split() == ["remove", service.name]:
        if screen.opened.running:
            raise TransomError("Something is still running; wait for it, or press esc first.")
        await screen.client.reopen(workspace=service.home(), worktree=None)
    screen.client.submit(Slash(f"/worktrees {rest}"))


def _screens() -> tuple[type, ...]:
    from ..screens.overview import Overview

    return (Overview,)


FEATURE = Feature(
    commands=(
        ScreenCommand(
            "worktree",
            "Open a session in a git worktree; a prompt starts it hidden",
            _worktree,
            "NAME [PROMPT]",
        ),
        ScreenCommand(
            "background", "Start another session in this folder", _background, "[PROMPT]"
        ),
        ScreenCommand("overview", "Show every open session", _overview),
        ScreenCommand("close", "Close this session, and go to another", _close_this),
        ScreenCommand("worktrees", "List this project's worktrees, or remove one", _worktrees),
    ),
    binding_owners=_screens,
)
