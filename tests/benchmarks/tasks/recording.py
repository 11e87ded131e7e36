"""Takes the model's replies from a run's session logs, and serves them again."""

import json
from collections import deque
from contextlib import contextmanager

from meter import BYTES_A_TOKEN, is_step

from transom.agent.protocol.messages import Usage
from transom.agent.testing import Call, Reply, ScriptedServer

VERSION = 1
WORKSPACE = "{workspace}"
SUMMARY = "A line of the summary, about one thing that was done. " * 30


def record(home, workspace):
    """The replies of each agent, by its prompt; those of the main one are under ""."""
    agents = {}
    for log in sorted(home.glob("sessions/**/log.jsonl")):
        text = log.read_text("utf-8").replace(str(workspace), WORKSPACE)
        entries = [json.loads(line) for line in text.split("\n")[1:-1]]
        prompts = [each["data"]["text"] for each in entries if each["kind"] == "prompt"]
        prompt = "".join(prompts[:1]) if log.parent.parent.name == "agents" else ""
        agents.setdefault(prompt, []).extend(
            {
                "thinking": reply["reasoning"],
                "text": reply["text"],
                "calls": [{"name": c["name"], "arguments": c["arguments"]} for c in reply["calls"]],
            }
            for reply in (each["data"] for each in entries if each["kind"] == "reply")
        )
    return agents


def output_bytes(agents):
    replies = (reply for replies in agents.values() for reply in replies)
    return sum(map(_size, replies))


def _size(reply):
    calls = (call["name"] + call["arguments"] for call in reply["calls"])
    return len("".join([reply["thinking"], reply["text"], *calls]).encode())


@contextmanager
def replaying(agents, workspace, meter, unrecorded):
    """Gives a base URL. Each step past the end of the recording is added to `unrecorded`."""
    agents = json.loads(json.dumps(agents).replace(WORKSPACE, str(workspace)))
    scripts = {prompt: deque(replies) for prompt, replies in agents.items()}

    def answer(body):
        server.add(answer)
        request = meter.add(body)
        asked = next(m for m in body.get("messages") or body["input"] if m.get("role") == "user")
        content = asked["content"]
        parts = [content] if isinstance(content, str) else [p.get("text", "") for p in content]
        script = scripts[max((p for p in scripts if p in "".join(parts)), key=len)]
        reply = {"thinking": "", "text": "Done." if is_step(body) else SUMMARY, "calls": []}
        if is_step(body) and script:
            reply = script.popleft()
        elif is_step(body):
            unrecorded.append(request)
        # Transom's compaction goes by these.
        sizes = (len(request.text), _size(reply), request.shared)
        usage = Usage(*(size // BYTES_A_TOKEN for size in sizes))
        calls = [Call(each["name"], each["arguments"]) for each in reply["calls"]]
        return Reply(reply["text"], thinking=reply["thinking"], calls=calls, usage=usage)

    with ScriptedServer(*[answer] * 32) as server:  # sub-agents may ask at once
        yield server.url
