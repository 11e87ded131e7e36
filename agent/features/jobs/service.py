"""What a screen needs in order to show a job's terminal, and to type in it."""

from typing import TYPE_CHECKING

from ...plugins.service import Service
from ...protocol.errors import ToolError
from ...state.jobs import Job

if TYPE_CHECKING:
    from ...system.pseudo_terminal import Terminal


class JobTerminal:
    """One command's terminal. What the user types in it is not recorded."""

    def __init__(self, job: Job, terminal: "Terminal") -> None:
        self.terminal, self._job = terminal, job

    @property
    def title(self) -> str:
        number = f"Job {self._job.number}, " if self._job.number else ""
        return f"{number}{self._job.state}: {self._job.command}"

    @property
    def running(self) -> bool:
        return self._job.running


class JobsService(Service):
    """Finds the session's terminals."""

    feature = "jobs"

    def terminal(self, number: int | None = None) -> JobTerminal:
        """Without a number, that of the newest command that runs in one."""
        jobs = self._ctx.jobs
        wanted = reversed(jobs.running) if number is None else [jobs.find(number)]
        for job in wanted:
            if job.terminal:
                return JobTerminal(job, job.terminal)
        raise ToolError(f"Job {number} has no terminal." if number else "No terminal is open.")
