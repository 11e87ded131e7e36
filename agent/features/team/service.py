"""What a client may ask about the team and its sub-agents."""

import asyncio
from dataclasses import dataclass
from typing import cast

from ...interop.document import not_used
from ...models.route import TIERS
from ...plugins.service import Service
from ...protocol.bus import Subscription
from ...protocol.events import Event, TextDelta
from ...protocol.messages import Json, ToolCall
from ...session.session import Session
from ...settings.schema import Settings
from ...setup.doctor import NEEDS_TRUST, Finding
from . import saving, stored, tree
from .commands import team_problems, tree_rows
from .folders import untrusted_profiles
from .library import Library
from .profile import EVERY, MAIN, NEVER, Profile, split_tools
from .saving import Refusal
from .stored import StoredRun
from .team import Team
from .tool_names import ToolNames
from .tree import Branch

__all__ = [
    "EVERY",
    "MAIN",
    "NEVER",
    "TIERS",
    "Branch",
    "LiveRun",
    "Profile",
    "Refusal",
    "StoredRun",
    "TeamOverview",
    "TeamService",
    "split_tools",
]


def findings(settings: Settings) -> list[Finding]:
    """For `transom doctor`."""
    (library := Library()).refresh(settings, ())
    waiting = (f"{folder} {NEEDS_TRUST}." for folder in untrusted_profiles(settings))
    unused = (str(not_used(p.path, p.unused)) for p in library.profiles.values() if p.unused)
    return [Finding("agent", "warn", each) for each in (*library.problems, *unused, *waiting)]


@dataclass(frozen=True)
class TeamOverview:
    """The team as its files now have it."""

    rows: list[Branch]
    """The delegation tree, then the profiles that nobody delegates to."""
    profiles: tree.Profiles
    files: dict[str, str]
    """By agent, the file that a change to it is saved in."""
    tools: list[str]
    """The tools and skills that a profile may name."""
    problems: list[str]


@dataclass(frozen=True)
class LiveRun:
    """A sub-agent at work, for a reader that joins in the middle. Close `events` when done."""

    label: str
    past: list[Event]
    running_calls: list[ToolCall]
    reply_so_far: TextDelta | None
    events: Subscription


class TeamService(Service):
    """Reads and changes the agents' profiles, and follows this session's sub-agents."""

    feature = "team"

    def overview(self) -> TeamOverview:
        team, ctx = self._team, self._ctx
        profiles = dict(team.profiles())
        files = {
            name: ctx.shown(saving.destination(ctx.settings, name, profile))
            for name, profile in profiles.items()
        }
        tools = list(ToolNames(self._plugin, ctx).names)
        return TeamOverview(tree_rows(profiles), profiles, files, tools, team_problems(team, ctx))

    def save(self, changes: dict[str, Json]) -> list[str]:
        """Save new values by agent and field, and name the files. A bad one raises `Refusal`."""
        return [*map(self._ctx.shown, saving.save(self._team, self._ctx, changes))]

    def delete(self, name: str) -> str:
        """Delete an agent's own file, and name it."""
        return self._ctx.shown(saving.delete(self._team, name))

    def run_numbers(self) -> list[int]:
        """The sub-agents that have begun, in order."""
        return list(stored.folders(self._ctx))

    def follow(self, number: int) -> LiveRun | None:
        """None unless that sub-agent is at work."""
        run = self._team.sub_agents(self._ctx).runs.get(number)
        session = cast(Session | None, run and run.session)
        if not session or all(each.id != session.id for each in self._plugin.open_sessions):
            return None
        reply = TextDelta("".join(session.streamed)) if session.streamed else None
        calls = session.ctx.history.unanswered()
        return LiveRun(session.name, [*session.past()], calls, reply, session.events())

    async def stored_run(self, number: int) -> StoredRun:
        """One of `run_numbers`, from its log. A damaged log raises `SessionError`."""
        return await asyncio.to_thread(stored.load, stored.folders(self._ctx)[number])

    @property
    def _team(self) -> Team:
        return self._offer()
