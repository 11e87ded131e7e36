"""Remembers what each server offered, so that a request need not wait for it.

It only mirrors the servers: a file that is damaged or of another version counts as missing.
"""

import hashlib
import json
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from ...system.atomic import write_atomically
from ...system.keys import Keys, each_text, names_a_secret, without_keys
from .catalog import Catalog, RemotePrompt, RemoteTool
from .config import ServerConfig

FOLDER = "cache/mcp"
VERSION = 1
_MOST_FILES = 200


class CatalogCache:
    """One server's file: a line with the version and a checksum, then its catalog as JSON."""

    def __init__(self, home: Path, config: ServerConfig, keys: Keys) -> None:
        self.key = _identity(config)
        self._path, self._keys = home / FOLDER / self.key, keys
        self._stored = b""

    def load(self) -> Catalog | None:
        with suppress(OSError, ValueError, TypeError, LookupError):
            header, _, body = self._path.read_bytes().partition(b"\n")
            if header == self._header(body):
                data, self._stored = json.loads(body), body
                tools = tuple(RemoteTool(**each) for each in data.pop("tools"))
                prompts = tuple(
                    RemotePrompt(name, description, tuple(arguments), frozenset(required))
                    for name, description, arguments, required in data.pop("prompts")
                )
                return Catalog(tools=tools, prompts=prompts, **data)
        return None

    def save(self, catalog: Catalog) -> None:
        data = {
            "instructions": catalog.instructions,
            "has_resources": catalog.has_resources,
            "tools": [*map(asdict, catalog.tools)],
            "prompts": [
                (each.name, each.description, each.arguments, sorted(each.required))
                for each in catalog.prompts
            ],
        }
        redact = self._keys.redact  # a server may quote its token, in a value or in a name
        body = redact(json.dumps(each_text(data, redact))).encode()
        if body == self._stored:
            return
        with suppress(OSError):  # the next start knows less, no more
            self._path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            write_atomically(self._path, self._header(body) + b"\n" + body)
            self._stored = body
            files = sorted(self._path.parent.iterdir(), key=lambda path: -path.stat().st_mtime)
            for path in files[_MOST_FILES:]:
                path.unlink()

    def forget(self) -> None:
        self._stored = b""
        with suppress(OSError):
            self._path.unlink()

    def _header(self, body: bytes) -> bytes:
        return f"transom-mcp {VERSION} {self.key} {hashlib.sha256(body).hexdigest()}".encode()


def _identity(config: ServerConfig) -> str:
    """Without credentials: they are renewed, and a short one could be guessed from a digest."""
    named = (*config.env.items(), *config.headers.items())
    values = sorted((name, "" if names_a_secret(name) else value) for name, value in named)
    parts = [config.name, config.kind, config.argv, str(config.cwd), config.url, values]
    parts += [config.oauth.client_id, config.oauth.scopes]
    public = each_text(parts, lambda text: without_keys(text, config.secrets))
    return hashlib.sha256(json.dumps(public).encode()).hexdigest()[:32]
