"""A tool's arguments: their JSON schema, and reading them despite the slips that models make."""

import json
from contextlib import suppress
from types import NoneType
from typing import Any, Literal, cast, get_args, get_origin

from pydantic import ValidationError
from pydantic.fields import FieldInfo

from ..protocol.errors import ToolError
from ..protocol.messages import Json

_TYPES: dict[str, tuple[type, ...]] = {
    "array": (list, NoneType),
    "object": (dict, NoneType),
    "boolean": (bool,),
    "integer": (int,),
    "number": (int, float),
}
_NAMES = {str: "string", int: "integer", float: "number", bool: "boolean"}
# The bounds are still checked; spelled out, they cost tokens and some servers reject them.
_DROPPED = ("title", "$defs", "minLength", "maxLength", "minItems", "exclusiveMinimum")
_SUBSCHEMA_MAPS = ("properties", "patternProperties", "$defs")
_LITERAL_VALUES = ("default", "const", "enum", "examples")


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
    return {name: _fitted(value, schema["properties"].get(name)) for name, value in given.items()}


def from_text(value: Any, wanted: tuple[type, ...]) -> Any:
    """What `value` encodes, if it is JSON text of a wanted type; otherwise `value`."""
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            if type(decoded := json.loads(value, strict=False)) in wanted:
                return decoded
    return value


def _fitted(value: Any, schema: Any) -> Any:
    if not isinstance(schema, dict):
        return value
    described = cast(Json, schema)
    value = from_text(value, _TYPES.get(str(described.get("type")), ()))
    if isinstance(value, list):
        return [_fitted(item, described.get("items")) for item in cast(list[Any], value)]
    return value


def plain_schema(kind: Any) -> Json:
    """For a built-in tool: only types and descriptions.

    Pydantic's own would first build each tool's validator, which the first request can do without.
    """
    origin, inner = get_origin(kind), [each for each in get_args(kind) if each is not NoneType]
    if origin is list:
        return {"type": "array", "items": plain_schema(inner[0])}
    if origin is Literal:
        return {"type": "string", "enum": inner}
    if origin:  # it is optional, or annotated
        return plain_schema(inner[0])
    if kind in _NAMES:
        return {"type": _NAMES[kind]}
    fields: dict[str, FieldInfo] = kind.model_fields
    properties = {
        name: plain_schema(each.annotation)
        | ({"description": each.description} if each.description else {})
        for name, each in fields.items()
    }
    required = [name for name, each in fields.items() if each.is_required()]
    return {"type": "object", "properties": properties} | (
        {"required": required} if required else {}
    )


def compact_schema(schema: Json) -> Json:
    """Pydantic's schema without titles, null alternatives, or references that can be inlined."""
    definitions: Json = schema.get("$defs", {})
    recursive: set[str] = set()

    def slim(node: Any, inside: tuple[str, ...]) -> Any:
        if isinstance(node, list):
            return [slim(each, inside) for each in cast(list[Any], node)]
        if not isinstance(node, dict):
            return node
        node = dict(cast(Json, node))
        options = [each for each in node.get("anyOf", ()) if each != {"type": "null"}]
        if len(options) == 1:
            del node["anyOf"]
            node = {**options[0], **node}
        if name := node.get("$ref", "").rpartition("/")[2]:
            if name in inside:
                recursive.add(name)
                return node
            del node["$ref"]
            return slim({**definitions[name], **node}, (*inside, name))
        result: Json = {}
        for key, value in node.items():
            if key in _DROPPED or (key == "default" and value in (None, False)):
                continue
            if key in _SUBSCHEMA_MAPS:
                result[key] = {name: slim(each, inside) for name, each in value.items()}
            else:
                result[key] = value if key in _LITERAL_VALUES else slim(value, inside)
        return result

    result = slim(schema, ())
    result.pop("description", None)
    while missing := sorted(recursive - result.get("$defs", {}).keys()):
        result.setdefault("$defs", {})[missing[0]] = slim(definitions[missing[0]], (missing[0],))
    return result


def explain_invalid(tool: str, error: ValidationError) -> str:
    problems = [
        f"{'.'.join(map(str, each['loc'])) or 'arguments'}: "
        + each["msg"].removeprefix("Value error, ")
        for each in error.errors()[:6]
    ]
    return f"Invalid arguments for {tool}: {'; '.join(problems)}."
