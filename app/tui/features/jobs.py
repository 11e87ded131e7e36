"""Opens a job's terminal."""

from ....agent.protocol.errors import ToolError
from ..main_screen import Feature, MainScreen, ScreenCommand


async def _open(screen: MainScreen, number: str) -> None:
    from ....agent.features.jobs.service import JobsService
    from ..screens.terminal import TerminalScreen

    if number and not number.isdecimal():
        raise ToolError("Usage: /terminal [N]")
    session = await screen.client.ready()
    job = session.service(JobsService).terminal(int(number) if number else None)
    await screen.transom.push_screen_wait(TerminalScreen(job, lambda: session.waiting_approvals))


def _screens() -> tuple[type, ...]:
    from ..screens.terminal import TerminalScreen

    return (TerminalScreen,)


FEATURE = Feature(
    commands=(ScreenCommand("terminal", "Watch and type in a job's terminal", _open, "[N]"),),
    binding_owners=_screens,
)
