"""Pickers for the kernel's session commands. Each ends in that command, with its arguments."""

from ....agent.protocol.commands import Slash
from ....agent.protocol.text import one_line
from ..main_screen import Feature, MainScreen, ScreenCommand

_WHAT = {
    "both": "The conversation and the files; you see the changes first",
    "conversation": "Leave the files as they are",
    "files": "Leave the conversation as it is; you see the changes first",
}


async def _search(screen: MainScreen, words: str) -> None:
    from ..screens.sessions import SessionPicker

    session = await screen.client.ready()
    picker = SessionPicker(session.settings.home, session.settings.workspace, session.id, words)
    if chosen := await screen.transom.push_screen_wait(picker):
        if picker.deleting:
            screen.client.submit(Slash(f"/delete {chosen}"))
        else:
            await _resume(screen, chosen)


async def _resume(screen: MainScreen, wanted: str) -> None:
    others = (each for each in screen.transom.sessions if each is not screen.opened)
    if opened := next(
        (s for s in others if s.client.session and s.client.session.id == wanted), None
    ):
        screen.transom.show(opened)
    elif wanted:
        screen.client.submit(Slash(f"/resume {wanted}"))
    else:
        await _search(screen, "")


async def _rewind(screen: MainScreen, rest: str) -> None:
    from ....agent.features.sessions.service import SessionsService
    from ..screens.picker import NumberedPicker, Picker

    sessions = (await screen.client.ready()).service(SessionsService)
    ask = screen.transom.push_screen_wait
    if not rest and (found := await sessions.prompts()):
        rows = {str(n): one_line(each) for n, each in enumerate(found, 1)}
        number = await ask(NumberedPicker("Rewind to just before", rows, start=str(len(rows))))
        if not (number and (what := await ask(Picker("What goes back?", _WHAT)))):
            return
        rest = f"{number} {what}"
    screen.client.submit(Slash(f"/rewind {rest}"))


async def _tree(screen: MainScreen, rest: str) -> None:
    from ....agent.features.sessions.service import SessionsService
    from ..screens.picker import NumberedPicker

    sessions = (await screen.client.ready()).service(SessionsService)
    if not rest and (found := await sessions.tree()):
        rows = {
            str(n): f"{'●' if place.on_branch else '○'} {place.lines}{one_line(place.text)}"
            for n, place in enumerate(found, 1)
        }
        here = max((n for n, place in enumerate(found, 1) if place.on_branch), default=1)
        dimmed = [str(n) for n, place in enumerate(found, 1) if not place.on_branch]
        title = "Go to the end of a turn (● is this branch)"
        picker = NumberedPicker(title, rows, start=str(here), dimmed=dimmed)
        if not (rest := await screen.transom.push_screen_wait(picker) or ""):
            return
    screen.client.submit(Slash(f"/tree {rest}"))


FEATURE = Feature(
    commands=(
        ScreenCommand("resume", "Change to a stored session", _resume, "[ID]"),
        ScreenCommand("sessions", "Pick, search or delete a stored session", _search),
        ScreenCommand("search", "Search the text of all sessions", _search, "[WORDS]"),
        ScreenCommand(
            "rewind", "Go back to an earlier prompt", _rewind, "[N] [conversation|files|both]"
        ),
        ScreenCommand("tree", "Go to any branch, or to before a compaction", _tree, "[N]"),
    )
)
