"""Sees each request on its way to the model, and works out what a prompt cache could reuse."""

import json
import statistics
import threading
from bisect import bisect_left
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import httpx2

BYTES_A_TOKEN = 4
_HOP_BY_HOP = {"host", "connection", "content-length", "transfer-encoding", "accept-encoding"}


@dataclass(frozen=True)
class Request:
    text: bytes
    is_step: bool
    shared: int
    """How many bytes at its start an earlier request had too."""
    reuse: float | None
    """The share of that earlier request which they are."""


class Meter:
    def __init__(self):
        self.requests = []

    def add(self, body):
        text = cache_order(body)
        matches = [(shared_prefix(each.text, text), len(each.text)) for each in self.requests]
        shared, size = max(reversed(matches), key=lambda match: match[0], default=(0, 0))
        self.requests.append(Request(text, is_step(body), shared, shared / size if size else None))
        return self.requests[-1]

    def figures(self):
        steps = [each for each in self.requests if each.is_step]
        shares = [each.reuse for each in steps if each.reuse is not None]
        return {
            "steps": len(steps),
            "first_request_bytes": len(steps[0].text) if steps else 0,
            "cached": sum(each.shared for each in self.requests) // BYTES_A_TOKEN,
            "uncached": sum(len(each.text) - each.shared for each in self.requests)
            // BYTES_A_TOKEN,
            "prefix_reuse": statistics.mean(shares) if shares else None,
        }


def is_step(body):
    """As against a side request, such as a summary."""
    return bool(body.get("tools")) and body.get("tool_choice") not in ("none", {"type": "none"})


def cache_order(body):
    """A request of any of the three protocols: its tools, instructions and messages."""
    head = [body.get("tools"), body.get("system") or body.get("instructions")]
    parts = [*head, *(body.get("messages") or body.get("input") or ())]
    # Anthropic's cache marks move with each request, and are no part of the prompt.
    lines = (
        json.dumps(_unmarked(part), ensure_ascii=False, separators=(",", ":")) for part in parts
    )
    return "\n".join(lines).encode()


def _unmarked(value):
    if isinstance(value, dict):
        return {key: _unmarked(each) for key, each in value.items() if key != "cache_control"}
    return [*map(_unmarked, value)] if isinstance(value, list) else value


def shared_prefix(earlier, text):
    return bisect_left(
        range(len(earlier)), True, key=lambda at: not text.startswith(earlier[: at + 1])
    )


@contextmanager
def forwarding(base_url, meter):
    """Gives a base URL on loopback that leads to `base_url`. It keeps no header."""
    upstream = urlsplit(base_url)

    class Handler(BaseHTTPRequestHandler):
        def forward(self):
            raw = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            headers = {k: v for k, v in self.headers.items() if k.lower() not in _HOP_BY_HOP}
            url = f"{upstream.scheme}://{upstream.netloc}{self.path}"
            request = client.build_request(self.command, url, headers=headers, content=raw)
            try:
                response = client.send(request, stream=True)
            except httpx2.HTTPError as error:
                return self.send_error(502, explain=f"{base_url}: {error}")
            if response.is_success and self.path.endswith(("completions", "responses", "messages")):
                meter.add(json.loads(raw))
            with suppress(ConnectionError, httpx2.HTTPError):  # Transom sees the cut, and retries
                self.send_response(response.status_code)
                for name in {"content-type", "retry-after"} & set(response.headers):
                    self.send_header(name, response.headers[name])
                self.end_headers()
                self.wfile.writelines(response.iter_bytes())
            return response.close()

        do_GET = do_POST = forward

        def log_message(self, *_):
            pass

    with (
        httpx2.Client(timeout=None) as client,
        ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server,
    ):
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}{upstream.path}"
        finally:
            server.shutdown()
