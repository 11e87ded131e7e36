"""Runs one turn in a task's container, then stays so that the model's jobs do.

`transom -p` would end them, and many tasks ask for a server that the verifier can reach.
Closing stdout, after the turn's status, tells the adapter that the turn is over.
"""

import asyncio
import os
import signal
from pathlib import Path

from transom.agent import Interrupt, create_agent, load_settings


async def main(home):
    (pid := home / "pid").write_text(str(os.getpid()))
    async with create_agent(load_settings(home / "own.yaml")) as agent:
        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGTERM, agent.submit, Interrupt())
        result = await agent.send((home / "prompt.txt").read_text("utf-8"))
        loop.remove_signal_handler(signal.SIGTERM)
        pid.unlink()
        print(result.status, result.reason, flush=True)
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        await asyncio.Event().wait()  # until the container is removed


if __name__ == "__main__":
    asyncio.run(main(Path(os.environ["TRANSOM_HOME"])))
