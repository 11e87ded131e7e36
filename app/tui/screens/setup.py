"""The steps of setup: a server, its key, a model, a test, and saving."""

import asyncio
import os
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar, get_args

from ....agent.features.models.service import ModelRegistry, ModelsService, credentials
from ....agent.protocol.errors import ModelError, SettingsError, TransomError
from ....agent.protocol.text import counted
from ....agent.session.session import Session
from ....agent.settings.schema import Classifier, ModelChoice, ProtocolName, Tier
from ....agent.settings.sections import USER_FILE
from ....agent.setup import choice as choices
from ....agent.setup.choice import Choice, host_of
from ....agent.setup.discovery import Source, sources
from ....agent.setup.saving import SaveOptions, keyring_works, save
from ....agent.setup.servers import FoundServer, bring_over, find_servers
from ....agent.setup.trial import Trial, failure, try_model
from ..main_screen import MainScreen
from .setup_form import Line, Row, SetupForm, Step
from .setup_local import LocalSteps

T = TypeVar("T")

_FOOTNOTE = """\
Or set TRANSOM_BASE_URL and TRANSOM_MODEL (and TRANSOM_API_KEY) yourself.
`transom --demo` needs no model, and /setup brings this screen back."""
_CLASSIFIERS: dict[Classifier, tuple[str, str]] = {
    "off": ("No", "one model does everything; /auto turns it on later"),
    "rule": ("By rules", "cue words, length and failures; costs nothing"),
    "llm": ("By a model", "one small extra request each turn"),
}
_TIER_WORK: dict[Tier, str] = {"fast": "small tasks", "deep": "hard tasks"}


async def set_up(screen: MainScreen, session: Session) -> None:
    form = SetupForm()
    await screen.transom.push_screen(form)
    try:
        await form.run_steps(Steps(screen, session, form).start)
    finally:
        if form.is_active:
            await form.dismiss()


def _ticked(server: FoundServer, is_chosen: bool) -> str:
    return f"{'[x]' if is_chosen else '[ ]'} {server.name}"


class Steps:
    """The questions of setup. Each step returns the next, or None at the end."""

    def __init__(self, screen: MainScreen, session: Session, form: SetupForm) -> None:
        self._screen, self._form = screen, form
        self._models, self._settings = session.service(ModelsService), session.settings
        self._local = LocalSteps(screen, session, form)
        self._offered: list[str] = []
        self._trial = Trial(None, "")
        self._chosen: list[FoundServer] = []
        self._left_out: list[str] = []

    async def start(self) -> Step:
        looking = sources(self._settings)
        found = await self._form.wait("Looking for keys and local servers…", looking)
        return partial(self._source, found)

    async def _source(self, listed: Sequence[Source]) -> Step:
        def rows(group: str, *, found: bool) -> list[Row[Step]]:
            return [
                Row(each.choice.title, each.note, partial(self._connect, each.choice), group)
                for each in listed
                if each.found == found
            ]

        available = [*rows("Found", found=True), *self._local.rows("Found")]
        free, other = "With no key", "With a key or a server"
        small = "Run a small model on this machine"
        return await self._form.choose(
            "Which model should Transom use?",
            ["No key is sent until you choose." if available else "Found no key or local server."],
            [
                *available,
                Row[Step](small, "a download; it asks first", self._local.choose, free),
                Row[Step]("Watch the demo", "a scripted model fixes a bug", self._demo, free),
                Row[Step]("Custom URL", "any OpenAI-compatible server", self._url, other),
                *rows(other, found=False),
            ],
            search="Type to narrow, or paste a URL",
            typed=lambda text: Row[Step]("Custom URL", text, partial(self._url, text)),
            footnote=_FOOTNOTE,
            back="leave",
        )

    async def _demo(self) -> None:
        await self._screen.client.reopen(demo=True)

    async def _url(self, text: str = "") -> Step:
        said: list[Line] = ["It may speak Chat Completions, Responses or Messages."]
        while True:
            hint = "http://localhost:11434/v1"
            text = await self._form.ask("What is the server's URL?", said, hint, text)
            try:
                return partial(self._connect, choices.by_address(self._settings, text))
            except SettingsError as error:
                said[1:] = [(str(error), "error")]

    async def _connect(self, choice: Choice) -> Step:
        async def listing(models: ModelRegistry) -> Step:
            if models.endpoint().needs_key and not models.has_key():
                return partial(self._key, choice)
            try:
                self._offered = await models.list_models()
            except ModelError as error:
                trial, self._offered = failure(models, error, choice.provider), []
                if trial.fault == "key":
                    refused = models.keys.redact(f"{error.problem}.")
                    return partial(self._key, choice, refused if models.has_key() else "")
                if trial.fault == "server":
                    return partial(self._failed, choice, trial, partial(self._connect, choice))
                return partial(self._model, choice, models.keys.redact(f"{error.problem}."))
            return partial(self._model, choice)

        return await self._using(choice, f"Asking {choice.title} for its models…", listing)

    async def _key(self, choice: Choice, problem: str = "") -> Step:
        while True:
            said = [f"It is sent only to {host_of(choice.url)}.", (problem, "error")]
            hint = "Paste the key, or type $NAME for a variable that holds it"
            question = f"What is your key for {choice.title}?"
            if text := await self._form.ask(question, said, hint, masked=True):
                try:
                    return partial(self._connect, choices.with_key(choice, text))
                except SettingsError as error:
                    problem = str(error)

    async def _model(self, choice: Choice, problem: str = "") -> Step:
        question, name = f"Which model at {choice.title}?", ""
        if self._offered:
            said = [f"It lists {counted(len(self._offered), 'model')}. The next step tests yours."]
            name = await self._pick(question, said, start=choice.model)
        while not name:
            lines = ["The server lists no models, so type one's name.", (problem, "warning")]
            name = await self._form.ask(question, lines, "The model's name", choice.model)
        return partial(self._test, replace(choice, model=name))

    async def _test(self, choice: Choice) -> Step:
        trial = self._trial = await self._using(
            choice,
            f"Testing {choice.model}…",
            lambda models: try_model(models, ModelChoice(model=choice.model)),
            "It is asked for one tool call. A local model may have to load first.",
        )
        if trial.fault:
            return partial(self._failed, choice, trial, partial(self._test, choice))
        return partial(self._keep, choice)

    async def _failed(self, choice: Choice, trial: Trial, again: Step) -> Step:
        ways: dict[str, Row[Step]] = {
            "again": Row("Try again", "", again),
            "model": Row("Choose another model", "", partial(self._model, choice)),
            "key": Row("Enter another key", "", partial(self._key, choice)),
            "url": Row("Change the URL", "", partial(self._url, choice.url.rpartition("@")[2])),
            "protocol": Row("Change the protocol", "", partial(self._protocol, choice)),
            "anyway": Row("Save it anyway", "", partial(self._keep, choice)),
            "start": Row("Start over", "", self.start),
        }
        fitting = {
            "server": "again url start",
            "key": "key again model start",
            "request": "model again key protocol url anyway start",
            "tools": "model again anyway start",
        }[trial.fault or "request"]
        rows = [ways[name] for name in fitting.split()]
        return await self._form.choose("That did not work", [(trial.text, "error")], rows)

    async def _protocol(self, choice: Choice) -> Step:
        notes = ("Chat Completions, the usual one", "OpenAI's Responses", "Anthropic's Messages")
        rows = [Row(n, note, n) for n, note in zip(get_args(ProtocolName), notes, strict=True)]
        protocol = await self._form.choose("Which protocol?", ["The server's docs say."], rows)
        return partial(self._test, replace(choice, protocol=protocol))

    async def _keep(self, choice: Choice) -> Step:
        if not choice.key:
            return partial(self._classifier, choice, SaveOptions())
        variable = choices.key_variable(self._settings, choice)
        said: list[Line] = [*self._verdict(), "It never goes into a project, a log or a session."]
        rows: list[Row[credentials.Place | None]] = []
        if os.environ.get(variable):
            said.append(f"{variable} would outrank a saved key, so put the new one there.")
        else:
            if await asyncio.to_thread(keyring_works):
                rows.append(Row("In the system keyring", "", "keyring"))
            file = f"{credentials.FILE_NAME}, mode 0600"
            rows.append(Row("In a file that only you can read", file, "file"))
        rows.append(Row("In a variable", "only its name is saved; you set it", None))
        if place := await self._form.choose("Where should the key be kept?", said, rows):
            return partial(self._classifier, choice, SaveOptions(place))
        return partial(self._variable, choice, variable)

    async def _variable(self, choice: Choice, usual: str) -> Step:
        said: list[Line] = ["This run has the key already. Set the variable for later ones."]
        name = usual or re.sub(r"\W", "_", f"{choice.provider}_API_KEY").upper().lstrip(
            "0123456789_"
        )
        while True:
            name = await self._form.ask("What is the variable called?", said, "MY_API_KEY", name)
            if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) or name == choice.key:
                said[1:] = [("A name has only letters, digits and underscores.", "error")]
            elif name != usual and os.environ.get(name, "") not in ("", choice.key):
                said[1:] = [(f"{name} holds something else.", "error")]
            else:
                return partial(self._classifier, replace(choice, variable=name), SaveOptions())

    async def _classifier(self, choice: Choice, options: SaveOptions) -> Step:
        rows = [Row(name, note, value) for value, (name, note) in _CLASSIFIERS.items()]
        said = [*self._verdict(), "A classifier can send each turn to a fast or a deep model."]
        start = _CLASSIFIERS[self._settings.routing.classifier][0]
        question = "Should Transom pick a tier for each turn?"
        classifier = await self._form.choose(question, said, rows, start=start)
        unset: list[Tier] = [t for t in _TIER_WORK if not getattr(self._settings.tiers, t)]
        wanted = unset if classifier != "off" else []
        return partial(self._tiers, choice, replace(options, classifier=classifier), wanted)

    async def _tiers(self, choice: Choice, options: SaveOptions, left: Sequence[Tier]) -> Step:
        if not left:
            return partial(self._servers, choice, options)
        tier, said = left[0], [f"Leave it at {choice.model} for no model of its own."]
        name = await self._pick(f"Which model for {_TIER_WORK[tier]}?", said, start=choice.model)
        if name != choice.model:
            options = replace(options, tiers={**options.tiers, tier: name})
        return partial(self._tiers, choice, options, left[1:])

    async def _servers(self, choice: Choice, options: SaveOptions) -> Step:
        found, problems = await asyncio.to_thread(find_servers, self._settings)
        self._chosen, self._left_out = [], problems
        if not found:
            return partial(self._save, choice, options)
        said = [f"They are copied to {USER_FILE} in Transom's home, which only you can read."]
        chosen, start = [*found], ""
        while True:
            rows: list[Row[FoundServer | bool]] = [
                Row(f"Bring over {counted(len(chosen), 'server')}", "", True),
                Row("Not now", "`transom setup --import-mcp` does it later", False),
                *(Row(_ticked(s, s in chosen), s.note, s, "Enter ticks or unticks") for s in found),
            ]
            answer = await self._form.choose("Use your MCP servers here?", said, rows, start=start)
            if isinstance(answer, bool):
                self._chosen = chosen if answer else []
                return partial(self._save, choice, options)
            chosen = [each for each in found if (each in chosen) != (each is answer)]
            start = _ticked(answer, answer in chosen)

    async def _save(self, choice: Choice, options: SaveOptions) -> Step | None:
        tell = self._screen.tell
        try:
            saved = await asyncio.to_thread(save, self._settings, choice, options)
        except TransomError as error:
            rows = [Row[Step]("Try again", "", partial(self._keep, choice))]
            return await self._form.choose("It was not saved", [(str(error), "error")], rows)
        if choice.key and choice.variable:
            os.environ[choice.variable] = choice.key
            saved += " Set it in your shell before the next run."
        overridden = await self._models.use_saved(choice)
        tell(saved)
        for warning in filter(None, (*self._trial.warnings, overridden)):
            tell(warning, "warning")
        if self._chosen:
            try:
                tell(await asyncio.to_thread(bring_over, self._settings, self._chosen))
                self._screen.send("/mcp reload")
            except TransomError as error:
                tell(str(error), "error")
        if self._left_out:
            tell("\n".join(["Of other agents' MCP servers:", *self._left_out]), "warning")
        return None

    def _verdict(self) -> list[Line]:
        passed = [] if self._trial.fault else [(self._trial.text, "success")]
        return [*passed, *((text, "warning") for text in self._trial.warnings)]

    async def _pick(self, question: str, said: Sequence[Line], start: str) -> str:
        names = sorted(self._offered, key=lambda name: name != start) or [start]
        return await self._form.choose(
            question,
            said,
            [Row(name, "", name) for name in names],
            search="Type to narrow, or any model's name",
            typed=lambda text: Row(text, "not listed; use it as typed", text),
        )

    async def _using(
        self, choice: Choice, doing: str, work: Callable[[ModelRegistry], Awaitable[T]], *said: Line
    ) -> T:
        models = self._models.candidate(choice)
        try:
            return await self._form.wait(doing, work(models), *said)
        finally:
            await models.close()
