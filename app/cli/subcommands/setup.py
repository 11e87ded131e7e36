"""`transom setup`: the setup screen; with flags or without a terminal, no questions."""

import asyncio
import sys
from argparse import ArgumentParser, Namespace
from dataclasses import replace

from ....agent.features.models.service import ModelRegistry
from ....agent.protocol.errors import ModelError, SettingsError, TransomError
from ....agent.protocol.text import did_you_mean, one_line, plain
from ....agent.settings.schema import ModelChoice, Settings
from ....agent.setup.choice import Choice, in_settings, registry_for
from ....agent.setup.discovery import sources
from ....agent.setup.saving import SaveOptions, save, why_overridden
from ....agent.setup.servers import bring_over, find_servers
from ....agent.setup.trial import failure, try_model
from ...launch import settings_from

_FLAGS = ("provider", "base_url", "model", "api_key")
_MOST_LISTED = 40
_WAYS = """
To test and save a model:
  transom setup -P PROVIDER -m MODEL      with the key in the provider's variable, or --api-key
  transom setup --base-url URL -m MODEL   with the key, if any, in TRANSOM_API_KEY
Providers: {}
In a terminal, `transom setup` asks step by step. With no key, `transom --local` runs a small
model on this machine, and `transom --demo` plays a scripted one."""


def configure(parser: ArgumentParser) -> None:
    parser.epilog = "With -P, --base-url or -m it tests and saves without a question."
    add = parser.add_argument
    add("--keep-key", choices=("keyring", "file"), help="where the key from --api-key goes")
    add("--classifier", choices=("off", "rule", "llm"), help="what picks each turn's tier")
    about = "copy the MCP servers of Claude Code, Codex and OpenCode, or those named"
    add("--import-mcp", nargs="*", metavar="NAME", help=about)


def run(options: Namespace) -> int:
    if any(flag in options for flag in _FLAGS) or options.classifier:
        asyncio.run(_test_and_save(options))
        _servers(options)
    elif options.import_mcp is not None:
        _servers(options)
    elif sys.stdin and sys.stdin.isatty() and sys.stdout.isatty():
        from ...tui.app import run_interactive

        return run_interactive(options)
    else:
        listed = asyncio.run(sources(settings_from(options)))
        found = [f"  {each.choice.provider:<12} {each.note}" for each in listed if each.found]
        print(plain("\n".join(["Found:", *found])) if found else "Found no key or local server.")
        print(plain(_WAYS.format(", ".join(each.choice.provider for each in listed))))
        _servers(options)
    return 0


def _servers(options: Namespace) -> None:
    """Brings them over if asked to, and else offers that."""
    settings, names = settings_from(options), options.import_mcp
    found, problems = find_servers(settings)
    known = [each.name for each in found]
    for name in set(names or ()).difference(known):
        missing = f"Found no new MCP server {name}.{did_you_mean(name, known)}"
        raise SettingsError("\n".join([missing, *problems]))
    found = [each for each in found if not names or each.name in names]
    lines = [f"  {one_line(each.name):<12} {each.note}" for each in found]
    if names is not None:
        done = bring_over(settings, found) if found else "Found no new MCP server."
        print(plain("\n".join([done, *lines, *problems])))
    elif found:
        print(plain("\n".join(["\n`transom setup --import-mcp` brings these over:", *lines])))


async def _test_and_save(options: Namespace) -> None:
    settings = settings_from(options)
    if (choice := in_settings(settings)) is None:
        raise SettingsError("Name the server too, with -P PROVIDER or --base-url URL.")
    models = registry_for(settings, choice)
    try:
        choice = replace(choice, model=choice.model or await _only_model(models, choice))
        trial = await try_model(models, ModelChoice(model=choice.model))
    finally:
        await models.close()
    if trial.fault:
        raise TransomError(f"{trial.text} Nothing was saved.")
    saved = save(settings, choice, SaveOptions(options.keep_key, options.classifier))
    lines = [trial.text, saved, *trial.warnings, why_overridden(_without_flags(options), choice)]
    print(plain("\n".join(filter(None, lines))))


async def _only_model(models: ModelRegistry, choice: Choice) -> str:
    try:
        offered = await models.list_models()
    except ModelError as error:
        if (trial := failure(models, error, choice.provider)).fault in ("server", "key"):
            raise TransomError(f"{trial.text} Nothing was saved.") from None
        offered = []
    if len(offered) != 1:
        listed = ", ".join(offered[:_MOST_LISTED])
        if len(offered) > _MOST_LISTED:
            listed += ", …"
        raise SettingsError(f"Name a model with -m. The server lists {listed or 'none'}.")
    return offered[0]


def _without_flags(options: Namespace) -> Settings:
    return settings_from(Namespace(**{k: v for k, v in vars(options).items() if k not in _FLAGS}))
