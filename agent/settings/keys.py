"""Keeps model keys out of logs, sessions and child processes."""

import os
import re
from collections.abc import Iterable

REDACTED = "[secret removed]"

_KEY_VARIABLES = frozenset(
    f"{vendor}_API_KEY"
    for vendor in (
        *("TRANSOM", "OPENAI", "AZURE_OPENAI", "ANTHROPIC", "GEMINI", "GOOGLE", "DEEPSEEK"),
        *("MOONSHOT", "KIMI", "DASHSCOPE", "ZAI", "ZHIPUAI", "MINIMAX", "OPENROUTER", "GROQ"),
        *("MISTRAL", "CEREBRAS", "TOGETHER", "FIREWORKS", "XAI", "OLLAMA", "VLLM", "LLAMA"),
    )
) | {
    *("ANTHROPIC_AUTH_TOKEN", "OPENAI_ADMIN_KEY", "TRANSOM_SERVER_TOKEN"),
    *("ANTHROPIC_CUSTOM_HEADERS", "OPENAI_CUSTOM_HEADERS"),
}

# Anything shorter is a placeholder such as "ollama"; removing it would damage ordinary text.
_SHORTEST_KEY = 8
_PLACEHOLDERS = {"placeholder", "not-needed", "lm-studio", "anything", "whatever"}
_SECRET_NAME = re.compile(r"(?i)auth|token|key|secret|passw|cookie|credential|signature|_pat$")


class Keys:
    def __init__(self) -> None:
        self.passed_through: tuple[str, ...] = ()
        self._values: tuple[str, ...] = ()
        self._withheld: set[str] = set()
        self.add(os.environ.get(name, "") for name in _KEY_VARIABLES)

    def add(self, keys: Iterable[str]) -> None:
        real = _real(keys)
        self._withheld |= real
        self.hide(real)

    def hide(self, tokens: Iterable[str]) -> None:
        """Other services' tokens: redacted like keys, but left to the commands that use them."""
        # Longest first, in case one key holds another.
        self._values = tuple(sorted(_real(tokens).union(self._values), key=len, reverse=True))

    def values(self) -> tuple[str, ...]:
        return self._values

    def redact(self, text: str) -> str:
        return without_keys(text, self._values)

    def child_env(self) -> dict[str, str]:
        """The environment without any variable that is, or holds, a model key."""
        return {
            name: value
            for name, value in os.environ.items()
            if name in self.passed_through
            or (name not in _KEY_VARIABLES and not any(key in value for key in self._withheld))
        }

    def strict_env(self) -> dict[str, str]:
        """The environment without any key or hidden token, whatever `shell.pass_env` says."""
        return {
            name: value
            for name, value in os.environ.items()
            if name not in _KEY_VARIABLES and not any(key in value for key in self._values)
        }


def without_keys(text: str, keys: Iterable[str]) -> str:
    for key in keys:
        if len(key) >= _SHORTEST_KEY:
            text = text.replace(key, REDACTED)
    return text


def names_a_secret(name: str) -> bool:
    """Of a header, a variable or a flag."""
    return _SECRET_NAME.search(name) is not None


def _real(keys: Iterable[str]) -> set[str]:
    return {key.strip() for key in keys if len(key.strip()) >= _SHORTEST_KEY} - _PLACEHOLDERS
