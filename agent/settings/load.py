"""Layers settings: home, the project from its root down, `--config`, environment, then flags."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, cast
from urllib.parse import urlsplit

from pydantic_settings import EnvSettingsSource

from ..formats.reader import place_of, read_mapping
from ..protocol.errors import SettingsError
from ..protocol.messages import PERMISSIONS, Json
from ..system.project import in_main_checkout, project_folders, project_root, superproject_folders
from .claude import ClaudeFiles, ClaudeLayers
from .home import CONFIG_NAME, absolute, config_in, default_home
from .inherited import PATH_LISTS, inherited
from .schema import Settings
from .sections import HookSettings
from .validation import validated
from .variables import expand_variables
from .workspace_state import WorkspaceState

# All that an untrusted workspace may set. None of it runs code, sends data or loosens the gate.
_HARMLESS = {
    *("model", "context_window", "temperature", "max_tokens", "stream", "timeout", "retries"),
    *(
        "context",
        "sessions",
        "limits.steps",
        "limits.result_chars",
        "rules.ask",
        "rules.deny",
        "shell.timeout",
        "skills",
        "ui",
    ),
}
_NEVER_HARMLESS = {"ui.keys"}
# Lists that add up over the layers, so that a later file cannot drop a deny rule.
_CUMULATIVE = {
    "rules.allow",
    "rules.ask",
    "rules.deny",
    "skills.disabled",
    "add_dirs",
    "skills_paths",
    "plugins_paths",
    "marketplaces",
    "web.allow_private",
    *(f"hooks.{moment}" for moment in HookSettings.model_fields),
}
# What describes the top-level endpoint, and so lapses when a later layer names another.
_ENDPOINT = ("provider", "base_url", "api_key", "api_key_env", "protocol", "context_window")


@dataclass(frozen=True)
class Origin:
    """Where a `Settings` came from."""

    reload: Callable[[], Settings]
    restate: Callable[[], Settings]
    """With the files as they were read, but the trust and rules that are saved now."""
    files: tuple[Path, ...] = ()
    withheld_in: dict[Path, list[str]] = field(default_factory=dict[Path, list[str]])
    """By project file, the keys that wait for trust."""
    options: frozenset[str] = frozenset()
    """Keys that flags, or the caller, set."""
    trusted_above: tuple[Path, ...] = ()
    """The project's folders above the workspace that are trusted."""
    claude: ClaudeFiles = field(default_factory=ClaudeFiles)

    @property
    def withheld(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(key for keys in self.withheld_in.values() for key in keys))


def load_settings(config: str | Path | None = None, **overrides: Any) -> Settings:
    """Read the settings as the command line does. `config` is one more file; `overrides` win."""
    environment = EnvSettingsSource(Settings)()
    environment.pop("trust", None)
    above = [
        _layer(environment, "the environment"),
        _layer(overrides, "the options"),
    ]
    for layer in above:
        for key in ("home", "workspace"):
            if key in layer:
                layer[key] = absolute(layer[key])
    try:
        return _assemble(absolute(config) if config else None, above, Path.cwd())
    except FileNotFoundError:
        raise SettingsError("The current folder no longer exists; cd to one that does.") from None


def origin_of(settings: Settings) -> Origin:
    """Settings built in code have no files; reloading brings in only saved trust and rules."""
    found = cast(Origin | None, settings._origin)  # pyright: ignore[reportPrivateUsage]
    if found:
        return found
    above = project_folders(settings.workspace)[:-1] if settings.trust else ()
    return replace(_without_files([settings.model_dump()], Path.cwd()), trusted_above=tuple(above))


def trusted_folders(settings: Settings) -> list[Path]:
    """The project's folders whose code and settings count, from the root down."""
    own = [settings.workspace] if settings.trust else []
    return [*origin_of(settings).trusted_above, *own]


def untrusted_folders(settings: Settings) -> list[Path]:
    trusted = trusted_folders(settings)
    return [folder for folder in project_folders(settings.workspace) if folder not in trusted]


def setup_folders(settings: Settings, folder: Path) -> list[Path]:
    """Where a project folder's set-up lies: in it, and for a worktree's also in the main checkout.

    That may hold what was never committed. Trust in a worktree alone leaves a refused one out.
    """
    if (original := in_main_checkout(folder)) == folder:
        return [folder]
    own = WorkspaceState(settings.home, folder)
    return [folder] if own.project.trusted is False and own.trusted else [folder, original]


def setup_file(settings: Settings, folder: Path, name: str) -> Path:
    """The folder's own, unless only its main checkout has one."""
    paths = (each / name for each in setup_folders(settings, folder))
    return next(filter(os.path.lexists, paths), folder / name)


def rules_in(file: Path, kind: str) -> tuple[str, ...]:
    """As the file words them."""
    return _file_layer(file).get("rules", {}).get(kind, ())


def _without_files(layers: list[Json], cwd: Path) -> Origin:
    again = partial(_complete, layers, cwd)
    return Origin(again, again)


def with_rules(settings: Settings, kind: str, rules: tuple[str, ...]) -> Settings:
    both = tuple(dict.fromkeys((*getattr(settings.rules, kind), *rules)))
    added = settings.model_copy(update={"rules": settings.rules.model_copy(update={kind: both})})
    added._origin = origin_of(settings)  # pyright: ignore[reportPrivateUsage]
    return added


def _assemble(
    config: Path | None,
    above: list[Json],
    cwd: Path,
    earlier: ClaudeFiles | None = None,
    known: dict[Path, Json] | None = None,
) -> Settings:
    read: dict[Path, Json] = {}

    def layer_of(path: Path, *, exists: bool = True) -> Json:
        if known is not None:
            read[path] = known.get(path, {})
        elif exists:
            read[path] = _file_layer(path)
        return dict(read.get(path, {}))

    home = _merged(above).get("home") or default_home()
    user_file = home / CONFIG_NAME
    below = layer_of(user_file, exists=os.path.lexists(user_file))
    extra = layer_of(config) if config else {}
    chosen = _merged([below, extra, *above])
    workspace = chosen.get("workspace", cwd)

    own_files: list[Path] = []
    claude = ClaudeLayers(workspace, earlier, rereads=known is None)
    project: list[Json] = claude.of_user()
    withheld: dict[Path, list[str]] = {}
    trusts_all = bool(chosen.get("trust"))
    for folder, source, only_restricts in _config_sources(home, workspace, trusts_all):
        state_in = None if only_restricts else home
        project += claude.of_project(folder, source, state_in, trusted=trusts_all)
        own_files.append(file := config_in(source))
        if absolute(file) in (absolute(user_file), config):
            continue
        own = layer_of(file, exists=os.path.isfile(file))
        own.pop("workspace", None)
        if only_restricts:
            own = _restrictions(own.get("rules", {}))
        elif own and not (trusts_all or WorkspaceState(home, source).trusted):
            level = _merged([below, *project]).get("permission", "ask")
            own = _harmless_part(own, level, withheld.setdefault(file, []))
        project.append(
            inherited(_as_in_main_checkout(_with_variables(own, file), folder), folder, workspace)
        )

    below, extra = _with_variables(below, user_file), _with_variables(extra, config)
    files = tuple(path for path in (user_file, *own_files, config) if path)
    pinned = [above[0] | {"workspace": workspace}, *above[1:]]  # a running session cannot move
    reload = partial(_assemble, config, pinned, cwd, claude.files)
    options = frozenset(above[-1])
    origin = Origin(reload, partial(reload, read), files, withheld, options, claude=claude.files)
    return _complete(
        [below, *project, extra, *above, {"home": home}], cwd, origin, checking=known is None
    )


def _config_sources(
    home: Path, workspace: Path, trusts_all: bool
) -> Iterator[tuple[Path, Path, bool]]:
    """Each folder, where its settings are read, and whether only their restrictions count.

    A linked worktree has those of the main checkout, and then any that its branch brings. If it is
    trusted and the checkout is not, it runs on its own files.
    """
    outer = superproject_folders(workspace)
    for folder in (*outer, *project_folders(workspace)):
        if (original := in_main_checkout(folder)) == folder:
            yield folder, folder, folder in outer
            continue
        state = WorkspaceState(home, folder)
        is_trusted_alone = not (trusts_all or state.project.trusted) and bool(state.trusted)
        yield folder, original, folder in outer or is_trusted_alone
        if is_trusted_alone or state.has_own_setup():
            yield folder, folder, folder in outer


def _as_in_main_checkout(layer: Json, folder: Path) -> Json:
    """A path such as `../lib` means what lies beside the main checkout, not beside a worktree."""
    if (original := in_main_checkout(folder)) == folder:
        return layer

    def meant(path: str) -> str | Path:
        is_inside = absolute(path, folder).is_relative_to(project_root(folder))
        return path if is_inside else absolute(path, original)

    return layer | {key: [*map(meant, layer[key])] for key in PATH_LISTS if key in layer}


def _restrictions(rules: Json) -> Json:
    """All that a submodule takes from the repository around it."""
    return {"rules": {kind: rules[kind] for kind in ("ask", "deny") if kind in rules}}


def _with_variables(layer: Json, file: Path | None) -> Json:
    """With the variables in its lists of folders filled in."""
    filled = dict(layer)
    for key in (key for key in PATH_LISTS if key in layer):
        try:
            filled[key] = [expand_variables(str(path), os.environ.get) for path in layer[key]]
        except ValueError as error:
            raise SettingsError(f"{file}: in `{key}`, {error}.") from None
    return filled


def _complete(
    layers: list[Json], cwd: Path, origin: Origin | None = None, *, checking: bool = True
) -> Settings:
    """Merge, resolve paths, and add what the user saved about this workspace."""
    data = _merged(layers)
    data["home"] = absolute(data["home"], cwd)
    workspace = data["workspace"] = absolute(data.get("workspace", cwd), cwd)
    for key in PATH_LISTS:
        data[key] = [absolute(path, workspace) for path in data.get(key, ())]
    for folder in (workspace, *data["add_dirs"]) if checking else ():
        if not folder.is_dir():
            raise SettingsError(f"{folder} is not a folder.")
    states = {each: WorkspaceState(data["home"], each) for each in project_folders(workspace)}
    trusted = [folder for folder, state in states.items() if data.get("trust") or state.trusted]
    data["trust"] = workspace in trusted
    saved: list[Json] = []
    for folder in (*superproject_folders(workspace), *states):
        state = states.get(folder) or WorkspaceState(data["home"], folder)
        rules = {"rules": state.rules} if folder in states else _restrictions(state.rules)
        saved.append(inherited(_layer(rules, str(state.path)), folder, workspace))
    settings = Settings(**_merged([data, *saved]))
    above = tuple(folder for folder in trusted if folder != workspace)
    origin = replace(origin or _without_files(layers, cwd), trusted_above=above)
    settings._origin = origin  # pyright: ignore[reportPrivateUsage]
    return settings


def _layer(data: Json, source: str | Path) -> Json:
    return validated(data, source).model_dump(exclude_unset=True) if data else {}


def _file_layer(path: Path) -> Json:
    layer = _layer(read_mapping(path), path)
    # An MCP server's entry has yet to be read, and needs its numbers as they were typed.
    layer = {key: value if key == "mcp" else _plain(value) for key, value in layer.items()}
    for key, instead in (("home", "TRANSOM_HOME"), ("trust", "--trust")):
        if key in layer:
            problem = f"`{key}` cannot be set in a file; use {instead}."
            raise SettingsError(f"{place_of(path, [key])}: {problem}")
    if "workspace" in layer:
        layer["workspace"] = absolute(layer["workspace"], path.parent)
    return layer


def _plain(value: Any) -> Any:
    """With numbers of the built-in types, in place of those that remember their spelling."""
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in cast(Json, value).items()}
    if isinstance(value, list | tuple):
        items = [*map(_plain, cast(list[Any], value))]
        return items if isinstance(value, list) else tuple(items)
    return value + 0 if isinstance(value, int | float) and not isinstance(value, bool) else value


def _harmless_part(layer: Json, level: str, withheld: list[str], prefix: str = "") -> Json:
    kept: Json = {}
    for key, value in layer.items():
        name = prefix + key
        if not prefix and key in ("rules", "shell", "ui", "limits"):
            kept[key] = _harmless_part(value, level, withheld, f"{key}.")
        elif _is_harmless(name, value, level):
            kept[key] = value
        else:
            withheld.append(name)
    return kept


def _is_harmless(name: str, value: Any, level: str) -> bool:
    if name == "permission":
        return PERMISSIONS.index(value) <= PERMISSIONS.index(level)
    if name == "mode":
        return value == "plan"
    if name == "model":
        return "/" not in value  # `provider/model` would choose where the code is sent
    return name not in _NEVER_HARMLESS and bool({name, name.partition(".")[0]} & _HARMLESS)


def _merged(layers: list[Json], prefix: str = "") -> Json:
    result: Json = {}
    for layer in layers:
        for key in () if prefix else _outdated(result, layer):
            result.pop(key, None)
        for key, value in layer.items():
            if isinstance(value, dict) and prefix not in ("tiers.", "routing.", "mcp.servers."):
                result[key] = _merged([result.get(key, {}), value], f"{prefix}{key}.")
            elif prefix + key in _CUMULATIVE:
                both = [*result.get(key, ()), *cast(list[Any], value)]
                result[key] = list({repr(each): each for each in both}.values())
            else:
                result[key] = value
    return result


def _outdated(below: Json, layer: Json) -> list[str]:
    """A key that was set beside one server must not follow `-P` or `--base-url` to another."""
    provider, url = layer.get("provider"), str(layer.get("base_url") or "")
    keys = ["tier"] if provider or layer.get("model") else []
    old_provider, old_url = below.get("provider"), str(below.get("base_url") or "")
    if provider and provider != old_provider and (old_provider or old_url):
        return [*keys, *_ENDPOINT, "model"]
    if url and (old_provider or old_url) and urlsplit(url)[:2] != urlsplit(old_url)[:2]:
        return [*keys, *_ENDPOINT]
    if not (old_provider or old_url) and "/" in (old := below.get("model") or ""):
        new = provider or (layer.get("model") or old).partition("/")[0]
        if url or new != old.partition("/")[0]:  # `model: provider/name` chose the server
            return [*keys, *_ENDPOINT]
    return keys
