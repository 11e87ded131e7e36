import asyncio
import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from support.changes import install_asking_command
from support.kernel import call, calls, until
from support.serving import TOKEN, serving
from support.team import task
from support.terminal import transom
from transom.agent import Notice
from transom.agent.protocol.bus import EventBus
from transom.agent.protocol.errors import SessionError
from transom.agent.store.sessions import last_session
from transom.agent.testing import Raw, Reply, ScriptedServer
from transom.app.serve import sessions

LINES = "".join(f"line {n}\n" for n in range(30))


@pytest.fixture
def model():
    with ScriptedServer() as server:
        yield server


def said(events):
    return "".join(event["text"] for event in events if event["type"] == "text_delta")


async def test_a_question_is_answered_with_advice(workspace, model):
    model.add(calls(call("ask_user", question="Which?", options=["tea", "milk"])), "Fine.")
    async with serving(workspace, model) as client:
        session = await client.session()
        await client.say(session, "go")
        approval = (await client.events(session, "approval_requested"))[-1]["approval"]
        assert (approval["kind"], approval["options"]) == ("question", ["tea", "milk"])
        url = f"/sessions/{session}/approvals/{approval['id']}"
        assert (await client.post(url, json={"allow": True})).status_code == 422
        await client.post(url, json={"allow": True, "advice": "milk"})
        assert (await client.events(session, "tool_finished"))[-1]["text"] == "Which?\n→ milk"


async def test_an_edit_is_approved_by_hunk_and_the_session_outlasts_the_server(workspace, model):
    (workspace / "a.txt").write_text(LINES)
    edits = [{"old": "line 1\n", "new": "one\n"}, {"old": "line 28\n", "new": "last\n"}]
    model.add(calls(call("edit_file", path="a.txt", edits=edits)), "Edited.", "Again.")
    async with serving(workspace, model) as client:
        session = await client.session(name="\x1b[31mwork\n")
        assert (await client.get(f"/sessions/{session}")).json()["name"] == "work"
        await client.say(session, "Edit it")
        first = await client.events(session, "approval_requested")
        approval = first[-1]["approval"]
        assert (await client.get(f"/sessions/{session}")).json()["approvals"] == [approval]
        await client.say(session, "And be brief", "steer")
        url = f"/sessions/{session}/approvals/{approval['id']}"
        answers = [{"skip_hunks": [2]}, {"skip_files": ["a.txt"]}, {"skip_hunks": [0]}, {}]
        halved = b'{"allow": true, "edited": "\\ud800"}'
        response = await client.post(
            url, content=halved, headers={"Content-Type": "application/json"}
        )
        assert "surrogate" in response.json()["detail"]
        codes = [(await client.post(url, json={"allow": True, **a})).status_code for a in answers]
        assert codes == [422, 422, 202, 404]
        rest = await client.events(session, after=first[-1]["id"])
        assert first + rest == await client.events(session)
        assert (said(rest), "And be brief" in json.dumps(model.requests[-1])) == ("Edited.", True)
        text = (await client.get("/files", params={"path": "a.txt"})).json()["text"]
        assert text == LINES.replace("line 28", "last")

    async with serving(workspace, model) as client:
        listed = (await client.get("/sessions")).json()
        assert listed == [{"id": session, "title": "work", "open": False}]
        assert (await client.get(f"/sessions/{session}")).status_code == 409
        assert (await client.post(f"/sessions/{session}/resume")).status_code == 200
        assert said((await client.get(f"/sessions/{session}/history")).json()) == "Edited."
        await client.say(session, "More")
        later = await client.events(session, after=rest[-1]["id"])
        assert (later[0]["type"], said(later)) == ("gap", "Again.")
        assert "is open in" in transom(workspace, "-c", "-p", "hi", server=model).stderr
        closed = [await client.post(f"/sessions/{session}/close") for _ in "ab"]
        assert [each.status_code for each in closed] == [204, 204]


async def test_a_commands_changes_are_answered_by_file_and_hunk(workspace, home, model):
    install_asking_command(home)
    async with serving(workspace, model) as client:
        session = await client.session()
        await client.post(f"/sessions/{session}/commands", json={"line": "/changes-test"})
        asked = (await client.events(session, "approval_requested"))[-1]
        approval = asked["approval"]
        assert (await client.get(f"/sessions/{session}")).json()["approvals"] == [approval]
        assert (approval["kind"], approval["files"][2]["old_path"]) == ("changes", "was.txt")
        assert approval["output"].endswith("step 19\n")
        url = f"/sessions/{session}/approvals/{approval['id']}"
        answers = [
            {"skip_hunks": [5]},
            {"skip_files": ["other.py"]},
            {"edited": "ruff check"},
            {"edited_files": {"logo.png": "text"}},
            {"skip_hunks": [1, 4], "skip_files": ["logo.png"], "edited_files": {"new.txt": "m\n"}},
        ]
        codes = [(await client.post(url, json={"allow": True, **a})).status_code for a in answers]
        assert codes == [422, 422, 422, 422, 202]
        told = (await client.events(session, "notice", after=asked["id"]))[-1]
        assert told["text"] == "partial left_out whole edited left_out whole"


async def test_what_every_request_must_pass(workspace, home, model):
    config = (
        "serve: {max_body_mb: 0.01, requests_per_minute: 30, allowed_origins: [http://app.test]}"
    )
    (home / "config.yaml").write_text(config)

    async def chunks():
        for _ in range(20):
            yield b" " * 1_000

    async with serving(workspace, model, token="") as client:
        assert client.base_url.host == "127.0.0.1"
        port = client.base_url.port
        for headers, status in [
            ({}, 200),
            ({"Authorization": ""}, 401),
            ({"Authorization": f"Bearer {TOKEN}"}, 401),
            ({"Authorization": b"Bearer \xff"}, 401),
            ({"Host": f"localhost:{port}"}, 200),
            ({"Host": f"localhost.other.test:{port}"}, 403),
            ({"Origin": "http://other.test"}, 403),
            ({"Origin": "null"}, 403),
            ({"Origin": "http://localhost:1"}, 403),
            ({"Origin": "http://app.test"}, 200),
        ]:
            assert (await client.get("/openapi.json", headers=headers)).status_code == status, (
                headers
            )
        preflight = {"Origin": "http://app.test", "Access-Control-Request-Method": "POST"}
        response = await client.options("/message", headers={**preflight, "Authorization": ""})
        assert response.headers["access-control-allow-origin"] == "http://app.test"
        for body in (b" " * 20_000, chunks()):
            assert (await client.post("/message", content=body)).status_code == 413
        for token, before in (("Bearer wrong", 401), (client.headers["authorization"], 200)):
            codes = set()
            while 429 not in codes:
                response = await client.get("/sessions", headers={"Authorization": token})
                codes.add(response.status_code)
            assert codes == {before, 429} and int(response.headers["retry-after"]) > 0


async def test_files_stop_at_the_workspace_and_at_secrets(workspace, model):
    (workspace.parent / "outside.txt").write_text("out")
    (workspace / "link").symlink_to("../outside.txt")
    (workspace / "src").mkdir()
    (workspace / ".env").write_text("A=1")
    (workspace / "a.bin").write_bytes(b"\0\1\2" * 50)
    (workspace / "token.txt").write_text(f"is {TOKEN}")
    async with serving(workspace, model) as client:

        async def get(path):
            return await client.get("/files", params={"path": path})

        paths = {
            "../outside.txt": 403,
            "link": 403,
            ".env": 403,
            "a.bin": 415,
            "no": 404,
            "a\0": 422,
        }
        assert {path: (await get(path)).status_code for path in paths} == paths
        assert "src/" in (await get(".")).json()["entries"]
        assert TOKEN not in (await get("token.txt")).text
        assert "debug" in [skill["name"] for skill in (await client.get("/skills")).json()]


async def test_a_client_that_reads_nothing_stalls_no_turn_and_sigterm_ends_all(
    workspace, home, model
):
    hold = threading.Event()
    long = {"choices": [{"delta": {"content": "word " * 20_000}}]}
    last = {"choices": [{"delta": {}, "finish_reason": "stop"}]}
    big = Raw("".join(f"data: {json.dumps(each)}\n\n" for each in [*[long] * 8, last]))
    model.add(*[big] * 5, Reply("Begun", hold=hold), Reply("Begun", hold=hold))
    model.add(calls(call("run_shell", command="true; sleep 100")))
    async with serving(workspace, model, "-y", TRANSOM_CONTEXT_WINDOW="9000000") as client:
        session = await client.session()
        with socket.create_connection(("127.0.0.1", client.base_url.port)) as deaf:
            head = f"Host: localhost\r\nAuthorization: Bearer {TOKEN}\r\n\r\n"
            deaf.sendall(f"GET /sessions/{session}/events HTTP/1.1\r\n{head}".encode())
            for _ in range(5):  # more than the socket's buffers hold
                mark = await client.say(session, "Write")
                assert len(said(await client.events(session, after=mark))) == 800_000
            mark = await client.say(session, "Talk")
            await client.events(session, "text_delta", mark)
            await client.post(f"/sessions/{session}/interrupt")
            assert (await client.events(session, after=mark))[-1]["status"] == "interrupted"

            mark = await client.say(session, "Talk")
            following = asyncio.create_task(client.events(session, "none", mark))
            await client.events(session, "text_delta", mark)
            body = {"chat_id": 1, "message": "hi"}
            chats = asyncio.gather(*(client.post("/message", json=body) for _ in "ab"))
            await until(lambda: len(model.requests) == 8)
            client.process.terminate()
            assert await client.process.wait() == 0
            hold.set()
        assert "interrupted" in [event.get("status") for event in await following]
        assert sorted(each.status_code for each in await chats) == [502, 503]
        assert len(model.requests) == 8
        assert b"Traceback" not in await client.process.stderr.read()


async def test_each_chat_has_a_lasting_session_in_order_and_nothing_asks(workspace, home, model):
    posted, hold = [], threading.Event()

    class Outbound(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["content-length"])))
            posted.append((body, self.headers["authorization"]))
            self.send_response(204)
            self.end_headers()

    def heard():
        return [
            each["content"] for each in model.requests[-1]["messages"] if each["role"] == "user"
        ]

    outbound = ThreadingHTTPServer(("127.0.0.1", 0), Outbound)
    threading.Thread(target=outbound.serve_forever, daemon=True).start()
    (home / "config.yaml").write_text(
        f"serve: {{webhook_url: 'http://127.0.0.1:{outbound.server_port}'}}"
    )
    write = calls(call("write_file", path="a.txt", content=""))
    model.add(Reply("One.", hold=hold), "Other.", write, "Two.", Raw("{}", status=400), "Three.")
    async with serving(workspace, model, http_proxy=model.url) as client:  # loopback skips it

        def send(chat, text):
            return asyncio.create_task(
                client.post("/message", json={"chat_id": chat, "message": text})
            )

        one = send("a", "first")
        await until(lambda: model.requests)
        two = send("a", "/permission full")
        assert ((await send(7, "elsewhere")).json(), heard()) == (
            {"reply": "Other."},
            ["elsewhere"],
        )
        hold.set()
        assert [(await each).json() for each in (one, two)] == [
            {"reply": "One."},
            {"reply": "Two."},
        ]
        assert not (workspace / "a.txt").exists()
        assert [(await send(7, text)).status_code for text in ("fail", " ")] == [502, 422]
    async with serving(workspace, model) as client:
        await client.post("/message", json={"chat_id": "a", "message": "third"})
    outbound.shutdown()
    with pytest.raises(SessionError, match="no session to continue"):
        last_session(home, workspace)
    assert heard() == ["first", "/permission full", "third"]
    assert [body["reply"] for body, _ in posted] == ["Other.", "One.", "Two.", "Three."]
    assert posted[0] == ({"chat_id": "7", "reply": "Other."}, None)


def test_a_port_in_use_and_no_model_are_said_plainly(workspace, model):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = transom(workspace, "serve", "--port", str(taken.getsockname()[1]), server=model)
    assert (done.returncode, "already in use" in done.stderr) == (2, True)
    assert "No model is set" in transom(workspace, "serve").stderr


async def test_a_reader_that_falls_behind_what_is_kept_is_told(monkeypatch):
    monkeypatch.setattr(sessions, "KEPT_BYTES", 500)
    bus = EventBus()
    frames = sessions.EventFeed(bus.subscribe(), lambda event: event).follow(None)
    for number in range(50):
        bus.emit(Notice(f"n{number}"))
    bus.close()
    text = b"".join([frame async for frame in frames]).decode()
    assert text.count("event: gap") == 1 and '"n49"' in text and '"n0"' not in text


async def test_trust_is_answered_once_and_a_sub_agent_asks_in_its_parents_queue(workspace, model):
    (workspace / ".transom").mkdir()
    (workspace / ".transom/config.yaml").write_text("permission: auto-edit")
    touch = calls(call("run_shell", command="touch a"))
    model.add(calls(task("Touch it")), touch, "Touched.", "Done.")
    async with serving(workspace, model) as client:

        async def answer(session, after=None, **body):
            approval = (await client.events(session, "approval_requested", after))[-1]["approval"]
            url = f"/sessions/{session}/approvals/{approval['id']}"
            return approval, (await client.post(url, json={"allow": True, **body})).status_code

        first, second = await client.session(), await client.session()
        assert (await answer(first))[0]["title"] == "Trust this folder?"
        assert (await client.events(second, "approval_resolved"))[-1]["outcome"] == "withdrawn"
        assert (await client.get(f"/sessions/{second}")).json()["permission"] == "auto-edit"
        mark = await client.say(second, "Delegate")
        assert (await answer(second, mark, edited=" "))[1] == 422
        assert (await answer(second, mark, edited="touch b"))[0]["asker"] == "general #1"
        assert (await client.events(second, after=mark))[-1]["text"] == "Done."
    assert [(workspace / name).exists() for name in "ab"] == [False, True]


async def test_a_damaged_schedule_is_reported_before_any_session_opens(workspace, home, model):
    (home / "schedule").mkdir(parents=True)
    (home / "schedule/jobs.json").write_text("{")
    async with serving(workspace, model) as client, asyncio.timeout(30):
        await client.process.stderr.readuntil(b"The schedule cannot run.")
        assert b"jobs.json is damaged" in await client.process.stderr.readline()
