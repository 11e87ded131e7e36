"""What is spared from one request to the next: encoding, and connecting."""

import json
from datetime import date
from pathlib import Path

import pytest

from support.models import served
from transom.agent.models.protocols.encoding import BodyEncoder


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
