"""Applies the current profiles to the main agent and its sub-agents."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from ...context.history import AS_DATA
from ...gate.actions import Objection, RunCommand, ToolUse, UseTool
from ...plugins.api import Plugin
from ...protocol import events
from ...protocol.errors import SessionError, ToolError
from ...protocol.text import counted, did_you_mean
from ...state.context import SessionContext
from ...state.local import SessionLocal
from ...tools.tool import Call, Result
from . import briefing, tree
from .folders import PENDING
from .library import Library
from .profile import MAIN, Profile
from .tool_names import TASK, ToolNames

if TYPE_CHECKING:
    from .sub_agents import SubAgents

_SPELLINGS = {"general-purpose": "general", "explorer": "explore", "code-reviewer": "review"}
_PROBLEMS_SHOWN = 3


class Team:
    """Delegates tasks, and applies each agent's profile: its prompt, tools and limits."""

    def __init__(self, plugin: Plugin) -> None:
        self.plugin, self.library = plugin, Library()
        self._sub_agents: dict[str, SubAgents] = {}
        self._limits = SessionLocal[Callable[[str], bool]](lambda _: bool)
        self._warned: dict[str, set[str]] = {}
        plugin.on_session_end(self._forget)
        plugin.on_interrupt(self._interrupted)
        plugin.add_tool_filter(lambda ctx, name: self._limits[ctx](name))

    def profiles(self) -> tree.Profiles:
        """As they are on disk now."""
        self.library.refresh(self.plugin.services.settings, self.plugin.profiles)
        return self.library.profiles

    def sub_agents(self, ctx: SessionContext) -> "SubAgents":
        from .sub_agents import SubAgents  # deferred, or the first request would wait for it

        root = ctx.root
        if root.id not in self._sub_agents:
            self._sub_agents[root.id] = SubAgents(
                self.plugin, self.plugin.sessions.session_of(root)
            )
        return self._sub_agents[root.id]

    def problems(self, ctx: SessionContext) -> list[str]:
        profiles = self.library.profiles
        found = list(self.library.problems)
        for (own, name), fault in tree.faults(profiles).items():
            if name not in self.library.broken:
                found.append(f"{profiles[own].place('delegates')}: {fault}.")
        own = (each for each in profiles.values() if each.source != "bundled")
        listing = [each for each in own if each.tools or each.without]
        tools = ToolNames(self.plugin, ctx) if listing else None
        for profile in listing:
            for key, names in (("tools", profile.tools), ("disallowedtools", profile.without)):
                if unknown := tools and tools.unknown(names or ()):
                    found.append(f"{profile.place(key)}: there is no tool {', '.join(unknown)}.")
        return found

    async def section(self, ctx: SessionContext) -> str:
        self.profiles()
        return briefing.section(ctx, self._topics(ctx))

    async def before_step(self, ctx: SessionContext) -> None:
        if run := self.sub_agents(ctx).run_of(ctx) if ctx.parent else None:
            await run.take_slot()
        self.profiles()
        self._apply(ctx)
        briefing.tell_changes(ctx, self._topics(ctx))
        self._warn(ctx.root)

    async def delegate(
        self, call: Call, agent: str, prompt: str, *, background: bool, isolated: bool
    ) -> Result:
        profiles = self.profiles()
        choices = tree.allowed(profiles, _chain(call.ctx))
        name = self._meant(call.ctx, agent)
        if not prompt.strip():
            raise ToolError("The prompt is empty; say what the sub-agent should do.")
        if name in self.library.broken and name not in profiles:
            raise ToolError(f"The profile of {name} is broken: {self.library.broken[name]}")
        if not choices:
            raise ToolError("You may not delegate; do this yourself.")
        if name not in choices:
            guess = did_you_mean(name, choices)
            raise ToolError(
                f"You cannot delegate to {name}.{guess} You have: {', '.join(choices)}."
            )
        if (profile := profiles[name]).unused:
            from ...state import named

            named.name_unused(call.ctx, profile.path, profile.unused)
        agents = self.sub_agents(call.ctx)
        return await agents.start(
            call,
            profile,
            prompt,
            self._prepare_sub_agent,
            background=background,
            isolated=isolated or profile.is_isolated,
        )

    def _meant(self, ctx: SessionContext, agent: str) -> str:
        """The profile that a model means, which may leave out a plugin's name."""
        profiles = self.library.profiles
        choices = tree.allowed(profiles, _chain(ctx))
        name = agent.strip().lower() or (next(iter(choices)) if len(choices) == 1 else "general")
        plugged = [each for each in profiles if each.endswith(f":{name}")]
        if name in profiles:
            return name
        return plugged[0] if len(plugged) == 1 else _SPELLINGS.get(name, name)

    async def collect(self, ctx: SessionContext) -> str | None:
        agents = self._sub_agents.get(ctx.root.id)
        return await agents.collect(ctx) if agents else None

    def recover(self, ctx: SessionContext, *, rewound: bool = False) -> None:
        """Account for results that this branch awaits from sub-agents that are not at work."""
        from . import stored  # deferred, as `SubAgents` is

        agents, folders = self._sub_agents.get(ctx.id), stored.folders(ctx)
        at_work = {n for n, run in agents.runs.items() if not run.is_over} if agents else set[int]()
        pending = ctx.history.get(PENDING)
        for number, label in (each for each in pending if each[0] not in at_work):
            note = f"{label} was stopped before it finished."
            with suppress(KeyError, SessionError):
                if (run := stored.load(folders[number])).state == "done":
                    replies = [each.data["text"] for each in run.entries if each.kind == "reply"]
                    text = ctx.outputs.clip(replies[-1], ctx.settings.limits.result_chars)
                    note = f"The result of {label}{AS_DATA}{text}"
            ctx.history.note(note)
            if not rewound:
                ctx.notify(f"{label} was at work at a crash or a fork; see /agents show {number}.")
        ctx.history.set(PENDING, [each for each in pending if each[0] in at_work])

    async def objection(self, ctx: SessionContext, use: ToolUse) -> Objection | None:
        """To a delegate that a rule covers, a way out of a copy, or a command of no profile's."""
        may_write = isinstance(use.action, UseTool) and not use.action.read_only
        if may_write and ctx.services is not ctx.root.services and ctx.gate.level != "full":
            # Skills' workers and servers are shared, and were started in the user's workspace.
            return Objection("ask", "it would act outside the isolated sub-agent's copy")
        if use.tool == TASK:
            name = self._meant(ctx, self.plugin.tools_for(ctx)[TASK].parse(use.arguments).agent)
            verdict = ctx.gate.policy().judge(UseTool(f"{TASK}:{name}", True), ctx.gate.level)
            return (
                None if verdict.decision == "allow" else Objection(verdict.decision, verdict.reason)
            )
        if not isinstance(use.action, RunCommand) or use.action.by_user:
            return None
        if commands := (profile := self._profile(ctx)).commands:
            narrowed = replace(ctx.gate.policy(), allow=commands, ask=())
            verdict = await asyncio.to_thread(narrowed.judge, use.action, "ask")
            if verdict.decision != "allow":
                return Objection("deny", f"{profile.name} may run only {', '.join(commands)}")
        return await self.objection(ctx.parent, use) if ctx.parent else None

    def _prepare_sub_agent(self, ctx: SessionContext) -> None:
        run = self.sub_agents(ctx).run_of(ctx)
        assert run
        ctx.gate.ceilings.append(lambda: run.profile.permission or "full")
        self._apply(ctx)
        unseen = not ctx.attended  # there is no pane to show its refusals

        def pass_on(event: events.Event) -> None:
            """Nobody may be watching this sub-agent, and a warning must not go unseen."""
            # What every session is told as it opens, the user's own has been told too.
            at_work = ctx.history.system is not None and run.ending is None
            if isinstance(event, events.Notice) and event.level != "info" and at_work:
                ctx.root.notify(f"{run.label}: {event.text}", event.level)
            elif isinstance(event, events.ToolFinished) and event.status == "refused" and unseen:
                ctx.root.notify(f"{run.label}: {event.name} {event.target}: {event.text}")

        ctx.listeners.append(pass_on)

    def _profile(self, ctx: SessionContext) -> Profile:
        """A sub-agent whose file is deleted keeps the profile that it had."""
        profiles = self.library.profiles or self.profiles()  # a command may precede any turn
        if run := self.sub_agents(ctx).run_of(ctx) if ctx.parent else None:
            run.profile = profiles.get(ctx.role, run.profile)
            return run.profile
        return profiles[MAIN]

    def _topics(self, ctx: SessionContext) -> dict[str, str]:
        profiles = self.library.profiles
        delegates = tree.allowed(profiles, _chain(ctx))
        return briefing.topics(self._profile(ctx), profiles, delegates)

    def _apply(self, ctx: SessionContext) -> None:
        if ctx.parent:  # which may be waiting, and so takes no step of its own
            self._apply(ctx.parent)
        profile = self._profile(ctx)
        is_limited = profile.tools is not None or profile.without
        listed = ToolNames(self.plugin, ctx).limit(profile) if is_limited else None
        delegates = not ctx.parent or bool(tree.allowed(self.library.profiles, _chain(ctx)))
        self._limits[ctx] = lambda name: delegates if name == TASK else not listed or listed(name)
        if ctx.parent and profile.tier and ctx.route.chosen.get("tier") != profile.tier:
            ctx.route.choose(tier=profile.tier)

    def _warn(self, root: SessionContext) -> None:
        """Of each problem once."""
        problems = self.problems(root)
        new = [each for each in problems if each not in self._warned.get(root.id, ())]
        self._warned[root.id] = set(problems)
        if new:
            hidden = len(new) - _PROBLEMS_SHOWN
            more = [f"/agents tree shows {counted(hidden, 'more problem')}."] * (hidden > 0)
            root.notify("\n".join([*new[:_PROBLEMS_SHOWN], *more]), "warning")

    def _interrupted(self, ctx: SessionContext) -> None:
        if agents := self._sub_agents.get(ctx.id):
            agents.interrupted()

    async def _forget(self, ctx: SessionContext) -> None:
        for kept in (self._sub_agents, self._warned):
            kept.pop(ctx.id, None)


def _chain(ctx: SessionContext) -> tree.Chain:
    return (*_chain(ctx.parent), ctx.role) if ctx.parent else (MAIN,)
