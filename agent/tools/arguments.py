"""Reads a call's arguments, and mends the slips that models make with JSON."""

import json
from contextlib import suppress
from types import NoneType
from typing import Any, cast

from ..protocol.errors import ToolError
from ..protocol.messages import Json

_TYPES: dict[str, tuple[type, ...]] = {
    "array": (list, NoneType),
    "object": (dict, NoneType),
    "boolean": (bool,),
    "integer": (int,),
    "number": (int, float),
}


def json_object(given: Any) -> Json:
    """From an object or its text, which may be encoded twice."""
    try:
        for _ in range(2):
            if isinstance(given, str):
                given = json.loads(given.strip() or "{}", strict=False)
    except (ValueError, RecursionError) as error:
        raise ToolError(f"The arguments are not valid JSON ({error}); nothing was run.") from None
    if not isinstance(given, dict):
        raise ToolError("The arguments must be a JSON object; nothing was run.")
    return cast(Json, given)


def unpacked(given: Json, schema: Json) -> Json:
    """The arguments, with each value read that was sent as text and should not be."""
    parsed = dict(given)
    for name, value in given.items():
        kind = schema["properties"].get(name, {}).get("type")
        if isinstance(value, str) and (wanted := _TYPES.get(str(kind))):
            with suppress(ValueError, RecursionError):
                if type(decoded := json.loads(value, strict=False)) in wanted:
                    parsed[name] = decoded
    return parsed
