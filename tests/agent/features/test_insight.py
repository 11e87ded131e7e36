import json
import os
import re
import sys
import threading
from contextlib import asynccontextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from support.kernel import call, calls, running
from transom.agent import Notice, Usage
from transom.agent.testing import Reply, ScriptedServer

PRICES = {"input": 10, "output": 100, "cached": 1}
READ = call("read_file", path="big.txt")


@asynccontextmanager
async def priced(workspace, **settings):
    (workspace / "big.txt").write_text("a line of private words\n" * 400)
    with ScriptedServer() as server:
        models = {"dear": {"prices": PRICES, "context_window": 100_000}}
        own = {"base_url": server.url, "protocol": "chat", "models": models}
        usual = {"providers": {"own": own}, "provider": "own", "model": "dear", "base_url": None}
        async with running(workspace, server=server, **usual | settings) as driver:
            yield driver


def listing(usage):
    return Reply(calls=[call("list_dir")], usage=usage)


def rows(text):
    found = re.findall(r"^\S+ +([\d,]+) (\w+) +(.+)$", text, re.M)
    return {name: (int(tokens.replace(",", "")), basis) for tokens, basis, name in found}


async def test_context_splits_the_measured_total_into_parts(workspace):
    (workspace / "AGENTS.md").write_text("Be brief.\n\n# Skills\n" + "rule " * 900)
    (workspace / "TRANSOM.md").write_text("- a fact\n" * 30)
    async with priced(workspace) as driver:
        assert "join at the first turn" in await driver.slash("/context")
        step = calls(READ, call("use_skill", name="debug"))
        await driver.turn(step, Reply("done", usage=Usage(7000, 50)))
        text = await driver.slash("/context")
    parts = rows(text.partition("\n")[2])
    assert text.startswith("7,050 of 100,000 tokens (7%), measured")
    assert parts.pop("Free") == (92_950, "measured")
    assert len(parts) == 8 and all(n and basis == "estimated" for n, basis in parts.values())
    assert sum(tokens for tokens, _ in parts.values()) == pytest.approx(7050, abs=4)
    assert parts["Instructions"] > parts["Base prompt"] > parts["Skill index"]


async def test_dropping_a_result_shrinks_the_request_and_prices_the_break(workspace):
    async with priced(workspace) as driver:
        await driver.turn(calls(READ), Reply("done", usage=Usage(6000, 10)))
        key = re.search(r"#(\d+) read_file big.txt", await driver.slash("/context"))[1]
        await driver.slash(f"/context pin {key}")
        assert driver.ctx.history.pinned == [int(key)]
        assert "unpin it first" in await driver.slash(f"/context drop {key}")
        await driver.slash(f"/context unpin {key}")
        assert "Dropped read_file big.txt" in await driver.slash(f"/context drop {key}")
        assert "no item 999" in await driver.slash("/context drop 999")
        await driver.turn(Reply("fine", usage=Usage(3000, 10, 2000)))
        before, after = map(json.dumps, driver.model.requests[-2:])
        assert "private words" in before and "private words" not in after
        assert json.loads(await driver.slash("/context request")) == driver.model.requests[-1]
        assert (await driver.slash("/context")).endswith(
            "turn 2: you dropped read_file big.txt (1,000 uncached tokens, $0.0090)"
        )


async def test_the_report_counts_by_model_with_side_requests_until_a_reset(workspace):
    async with priced(workspace, attended=False, tiers={"fast": {"model": "small"}}) as driver:
        await driver.turn(listing(Usage(10_000, 100)), Reply("ok", usage=Usage(10_000, 100, 5000)))
        assert (await driver.slash("/cost")).startswith("Cost: $0.1")
        driver.model.add(Reply("aside", usage=Usage(40, 2)))
        await driver.slash("/btw what?")
        report = await driver.slash("/report")
        assert re.search(r"^Cost: unknown, at least \$0.1[78]\ndear: \$0.1[78]\n", report)
        assert "2 requests\n  20,000 tokens in, 200 out\n  5,000 from cache (25%)\n  lat" in report
        assert re.search(
            r"1 tool call\n +list_dir +1\nsmall: unknown\n +1 request, 1 on the", report
        )
        await driver.slash("/cost reset")
        assert await driver.slash("/report") == "No requests since the reset."
        assert driver.ctx.history.total_usage.input_tokens == 20_040


async def test_tools_are_listed_by_source_whether_open_or_closed(workspace):
    async with running(workspace) as driver:
        closed = await driver.slash("/tools")
        await driver.use("use_skill", name="run-code")
        opened = await driver.slash("/tools")
    assert re.search(r"^core: about [\d,]+ tokens\n  read_file +\d+$", closed, re.M)
    assert re.search(r"^memory: .*\n  memory_read", closed, re.M)
    assert re.search(r"^skill run-code \(closed\): about \d+ tokens\n  run_code", closed, re.M)
    assert "skill run-code: about" in opened and opened.count("run_code") == 1


async def test_the_cost_limit_pauses_and_going_on_grants_as_much_again(workspace):
    steps = [listing(Usage(6000 + n, 0)) for n in range(4)]
    async with priced(workspace, limits={"cost": 0.1}) as driver:
        paused = await driver.turn(*steps)
        assert (paused.status, len(driver.model.requests)) == ("paused", 2)
        assert "spent $0.12. Going on allows another $0.10." in paused.reason
        assert ((await driver.turn()).status, len(driver.model.requests)) == ("paused", 4)
        assert (await driver.turn(Reply("done", usage=Usage(20_000, 0)))).status == "done"
        assert ((await driver.turn("more")).status, len(driver.model.requests)) == ("paused", 5)


async def test_a_limit_without_a_price_warns_once(workspace):
    async with priced(workspace, model="small", limits={"cost": 0.1}) as driver:
        await driver.turn(listing(Usage(9, 9)), listing(Usage(9, 9)), "done")
    assert sum("cannot hold" in each.text for each in driver.of(Notice)) == 1


@pytest.fixture
def collector(monkeypatch):
    bodies = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.append(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(200 if self.path == "/v1/traces" else 404)
            self.end_headers()

    for name in [name for name in os.environ if name.startswith("OTEL_")]:
        monkeypatch.delenv(name)
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        yield bodies
        server.shutdown()


async def test_spans_reach_the_collector_without_content(workspace, collector, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "socks5://proxy.invalid")  # which loopback skips
    async with priced(workspace) as driver:
        await driver.turn("off by default")
    assert collector == []
    async with priced(workspace, report={"opentelemetry": True}) as driver:
        await driver.turn(calls(READ, call("private")), "private", prompt="private")
    batches = map(ExportTraceServiceRequest.FromString, collector)
    *inner, turn = (s for each in batches for s in each.resource_spans[0].scope_spans[0].spans)
    assert sorted(span.name for span in inner) == ["request", "request", "tool", "tool"]
    assert (turn.name, {span.parent_span_id for span in inner}) == ("turn", {turn.span_id})
    sent = b"".join(collector)
    assert b"read_file" in sent and b"private" not in sent and b"big.txt" not in sent


async def test_a_refusing_collector_is_reported_and_not_printed(
    workspace, collector, monkeypatch, capfd
):
    monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", "10")
    monkeypatch.setenv(name := "OTEL_EXPORTER_OTLP_ENDPOINT", os.environ[name] + "/wrong")
    async with running(workspace, report={"opentelemetry": True}) as driver:
        driver.start("hello")
        await driver.next(Notice, lambda notice: "trouble exporting" in notice.text)
    assert "opentelemetry" in (driver.ctx.settings.home / "logs/transom.log").read_text()
    assert "export" not in capfd.readouterr().err


@pytest.mark.parametrize("addressed", [True, False])
async def test_tracing_says_what_it_lacks(workspace, collector, monkeypatch, addressed):
    monkeypatch.setitem(sys.modules, "transom.agent.features.insight.spans", None)
    if not addressed:
        monkeypatch.delenv("OTEL_EXPORTER_OTLP_ENDPOINT")
    async with running(workspace, report={"opentelemetry": True}) as driver:
        notice = await driver.next(Notice)
    assert ("pip install 'opentelemetry-" if addressed else "ENDPOINT is not set") in notice.text
