"""Compiles a dataclass's methods, but for `__init__`, when they are first called.

Before 3.13, Python compiles each one by itself as the class is made, which is a sixth of the start,
and few are ever called. Only the command installs this.
"""

import dataclasses
from collections.abc import Callable
from functools import cache, partial
from typing import Any

_compile: Any = getattr(dataclasses, "_create_fn", None)


def install() -> None:
    if _compile:
        dataclasses._create_fn = _compile_later  # pyright: ignore[reportAttributeAccessIssue]


def _compile_later(name: str, *source: Any, **scope: Any) -> Callable[..., Any]:
    if name == "__init__":  # its signature is looked at
        return _compile(name, *source, **scope)
    compiled = cache(partial(_compile, name, *source, **scope))

    def method(*arguments: Any) -> Any:
        return compiled()(*arguments)

    method.__name__ = name
    return method
