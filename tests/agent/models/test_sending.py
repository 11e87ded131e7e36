"""What is spared from one request to the next: encoding, and connecting."""

import json
from datetime import date
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import pytest

from support.models import chunks, served
from transom.agent.models.protocols.encoding import BodyEncoder
from transom.agent.testing import Raw


def test_a_body_is_encoded_as_if_from_nothing_however_its_history_changes():
    encoder, said = BodyEncoder(), [{"content": f'缓 "{n}" \ud800', "n": 1e-7} for n in range(4)]
    one, true = [{"input": {"a": 1}}], [{"input": {"a": True}}]
    histories = [("a", said[:2]), ("a", said), ("a", said[1:]), ("a", []), ("a", one), ("b", true)]
    for session, history in histories:
        body = {"model": "m", "messages": history, "extra": {"day": date(2026, 1, 2)}}
        text = json.dumps(body, ensure_ascii=False, separators=(",", ":"), default=str)

        assert encoder.encode(body, Path(session)) == text.encode("utf-8", "replace")


@pytest.mark.parametrize(("server", "then"), [("uvicorn", "keep-alive"), ("llama.cpp", "close")])
async def test_a_plain_connection_is_kept_unless_the_server_would_drop_it(
    workspace, monkeypatch, server, then
):
    monkeypatch.setattr("http.server.BaseHTTPRequestHandler.version_string", lambda _: server)
    async with served(workspace) as t:
        await t.turn("One.")
        await t.turn("Two.")

    assert [each["connection"] for each in t.model.headers] == ["close", then]


@pytest.mark.parametrize("is_kept", [True, False])
async def test_only_a_request_that_met_a_closing_connection_is_sent_again(
    workspace, monkeypatch, is_kept
):
    dropped = []
    answer = BaseHTTPRequestHandler.handle_one_request

    def handle(http):
        """One answer on each connection, which stays open until the next request comes."""
        if is_kept:
            answer(http)
            dropped.append(http.headers["Connection"] != "close" and http.rfile.read(4))
        else:
            dropped.append(http.rfile.read(4))

    monkeypatch.setattr(BaseHTTPRequestHandler, "handle", handle)
    body = chunks({"content": "Fine."}).body
    step = Raw(body, headers={"Content-Length": str(len(body)), "Connection": "keep-alive"})
    monkeypatch.setattr(BaseHTTPRequestHandler, "protocol_version", "HTTP/1.1")
    async with served(workspace, "chat", *[step] * 4, retries=0, context_window=99_000) as t:
        ends = [(await t.turn()).status for _ in range(4)]
        drops = dropped.count(b"POST")

    expected = (["done"] * 4, 4, 2) if is_kept else (["failed"] * 4, 0, 4)
    assert (ends, len(t.model.requests), drops) == expected
