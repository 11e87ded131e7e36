"""A workspace's own code and settings do nothing until the user trusts that folder, once."""

import asyncio

from ..plugins.api import PluginApi
from ..plugins.registry import SlashCommand
from ..protocol.approvals import Approval
from ..protocol.errors import ToolError
from ..settings.load import origin_of
from ..tools.scope import Scope

_RISK = "Trusted, its code runs on this machine and its settings can redirect your key."


class Trust:
    def __init__(self, api: PluginApi, asks: bool) -> None:
        self._api, self._asks = api, asks
        self._asking: dict[str, asyncio.Task[None]] = {}
        self._told: set[str] = set()

    def withheld_settings(self) -> list[str]:
        keys = origin_of(self._api.host.settings).withheld
        return [f"settings in .transom/config.yaml: {', '.join(keys)}"] if keys else []

    async def consider(self, scope: Scope) -> None:
        """Ask or tell, once for each session, and only if the folder holds anything."""
        claims = [] if scope.parent else self._api.trust_claims()
        if scope.settings.trust or not claims or scope.id in self._told:
            return
        self._told.add(scope.id)
        if self._asks and scope.gate.attended and scope.host.state.trusted is None:
            self._asking[scope.id] = self._api.spawn(self._ask(scope, claims))
        else:
            cure = "/trust" if scope.gate.attended else "--trust"
            ignored = f"This folder is not trusted, so Transom ignores its {'; '.join(claims)}."
            scope.notify(f"{ignored} {cure} changes that.", "warning")

    async def closed(self, scope: Scope) -> None:
        self._told.discard(scope.id)
        if asking := self._asking.pop(scope.id, None):
            asking.cancel()

    async def command(self, scope: Scope, rest: str) -> str:
        if rest not in ("", "off"):
            raise ToolError("Usage: /trust [off]")
        return self._decide(scope, trusted=not rest)

    async def _ask(self, scope: Scope, claims: list[str]) -> None:
        text = "\n".join([f"{scope.workspace} holds:", *(f"  • {claim}" for claim in claims)])
        question = Approval("", "confirm", "Trust this folder?", reason=_RISK, text=text)
        answer = await scope.gate.approvals.ask(question)
        self._asking.pop(scope.id, None)
        scope.notify(self._decide(scope, trusted=answer.allow))

    def _decide(self, scope: Scope, *, trusted: bool) -> str:
        while self._asking:  # one answer settles it for every session
            self._asking.popitem()[1].cancel()
        if mistake := scope.host.trust(trusted=trusted):
            scope.notify(mistake, "warning")
        if trusted:
            return (
                "This folder is trusted; its own skills and settings apply. /trust off ends that."
            )
        if scope.settings.trust:
            return "This folder is trusted until you quit, because of --trust."
        return "This folder's own skills and settings are ignored. /trust changes that."


async def activate(api: PluginApi, *, asks: bool = True) -> None:
    trust = Trust(api, asks)
    api.add_trust_claims(trust.withheld_settings)
    api.on_session(trust.consider)
    api.on_session_end(trust.closed)
    api.on_trust_claims(trust.consider)
    description = "Trust this folder's own skills and settings, or stop"
    api.add_command(SlashCommand("trust", description, trust.command, "[off]"))
