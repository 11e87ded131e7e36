"""Changes one value in a settings file, keeping its comments, order, encoding and endings."""

from pathlib import Path
from typing import Any

from ..formats.errors import YamlError
from ..formats.reader import decode, read_bytes, read_mapping
from ..formats.yaml_editor import Change, change_value, value_at
from ..protocol.errors import SettingsError
from ..system.encoding import encode_like, to_text
from .home import changing, replace_file


def change_setting(path: Path, key: str | tuple[str, ...], change: Change) -> None:
    """Set `key`, dotted or in parts, to `change(its value or None)`. The file may be new."""
    keys = key.split(".") if isinstance(key, str) else [*key]
    with changing(path):
        replace_file(path, _changed(path, keys, change))


def add_to_list(path: Path, key: str, item: str) -> None:
    change_setting(path, key, lambda items: list(dict.fromkeys([*_as_list(items), item])))


def remove_from_list(paths: tuple[Path, ...], key: str, item: str) -> None:
    """Take `item` out of the list at `key`, in each of the files that has it."""
    for path in filter(Path.is_file, paths):
        if item in _as_list(value_at(read_mapping(path), key.split("."))):
            change_setting(path, key, lambda items: [x for x in _as_list(items) if x != item])


def _changed(path: Path, keys: list[str], change: Change) -> bytes:
    data = read_bytes(path) if path.exists() else b""
    try:
        text = change_value(decode(data), keys, change)
    except YamlError as error:
        raise SettingsError(f"{path}, {error}.") from None
    if text is None:
        raise SettingsError(f"Cannot rewrite {path} safely; set `{'.'.join(keys)}` there yourself.")
    try:
        return encode_like(data, text)
    except UnicodeEncodeError:
        encoding = to_text(data).encoding
        raise SettingsError(f"{path} is in {encoding}, which cannot hold that value.") from None


def _as_list(value: Any) -> list[str]:
    items = [value] if isinstance(value, str) else value or ()
    return [str(each) for each in items if each is not None]
