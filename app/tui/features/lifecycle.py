"""`/exit`, `/shell`, `/demo` and `/setup`."""

import os

from ....agent.protocol.errors import TransomError
from ..main_screen import Feature, MainScreen, ScreenCommand


async def _exit(screen: MainScreen, _rest: str) -> None:
    await screen.transom.action_quit()


async def _shell(screen: MainScreen, _rest: str) -> None:
    from ..programs import run_in_terminal

    await screen.client.ready()
    shell = os.environ.get("SHELL") or "/bin/sh"
    await run_in_terminal(
        screen.transom, [shell], "This is your shell; `exit` goes back to Transom."
    )


async def _demo(screen: MainScreen, _rest: str) -> None:
    await _require_idle(screen)
    await screen.client.reopen(demo=True)


async def _setup(screen: MainScreen, _rest: str) -> None:
    from ..screens.setup import set_up

    await _require_idle(screen)
    if screen.client.options.demo:  # the demo's model is fixed, so the demo ends first
        await screen.client.reopen(subcommand="setup")
    else:
        await set_up(screen, await screen.client.ready())


async def _require_idle(screen: MainScreen) -> None:
    if (await screen.client.ready()).busy:
        raise TransomError("Something is still running; wait for it, or press esc first.")


FEATURE = Feature(
    commands=(
        ScreenCommand("exit", "Quit", _exit),
        ScreenCommand("shell", "Step out to your own shell", _shell),
        ScreenCommand("demo", "Watch a scripted model fix a sample project", _demo),
        ScreenCommand("setup", "Choose, test and save a model", _setup),
    )
)
