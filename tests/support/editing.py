"""An editor for `transom acp`, which is its own process on real pipes or else in this one."""

import asyncio
import socket
import sys
from contextlib import asynccontextmanager

import acp
from acp import schema

from support.terminal import environment
from transom.agent.testing import ScriptedServer
from transom.app.acp.server import Server
from transom.app.cli.options import parse


class Editor:
    """The SDK's own client."""

    def __init__(self):
        self.updates, self.questions, self.answers = [], [], asyncio.Queue()
        self.wire = []
        """Of a process: the messages of both sides, in order."""

    async def session_update(self, session_id, update, **_):
        self.updates.append(update)

    async def request_permission(self, session_id, tool_call, options, **_):
        self.questions.append((tool_call, options))
        if (kind := await self.answers.get()) is None:
            return schema.RequestPermissionResponse(outcome=schema.DeniedOutcome())
        chosen = next(
            option.option_id for option in options if kind in (option.kind, option.option_id)
        )
        return schema.RequestPermissionResponse(outcome=schema.AllowedOutcome(option_id=chosen))

    async def create_elicitation(self, message, mode, **_):
        self.questions.append((message, mode.requested_schema))
        return schema.AcceptElicitationResponse(content=await self.answers.get())

    async def new(self, workspace, **more):
        self.session = await self.agent.new_session(
            cwd=str(workspace), **{"mcp_servers": [], **more}
        )
        self.id = self.session.session_id

    async def say(self, text, *blocks, answer=None):
        if answer:
            self.answers.put_nowait(answer)
        prompt = [schema.TextContentBlock(text=text), *blocks]
        return (await self.agent.prompt(session_id=self.id, prompt=prompt)).stop_reason

    def of(self, kind):
        return [update for update in self.updates if isinstance(update, kind)]

    def text(self, kind=schema.AgentMessageChunk):
        return "".join(update.content.text for update in self.of(kind))


def _spawned(editor):
    command = (sys.executable, "-P", "-m", "transom.app", "acp")
    return acp.spawn_agent_process(
        editor,
        *command,
        env=environment(editor.model),
        transport_kwargs={"stderr": asyncio.subprocess.PIPE},
        observers=[lambda event: editor.wire.append(event.message)],
    )


@asynccontextmanager
async def _in_this_process(editor):
    """The same server on a pair of sockets, which spares a second import of the SDK."""
    server = Server(parse(["acp", "--base-url", editor.model.url, "--model", "test-model"]))
    near, far = [await asyncio.open_connection(sock=end) for end in socket.socketpair()]
    listening = asyncio.create_task(server.listen(*far))
    agent = acp.connect_to_agent(editor, *reversed(near), use_unstable_protocol=True)
    try:
        yield agent, None
    finally:
        await agent.close()
        near[1].close()
        await listening
        await server.stop()
        far[1].close()


@asynccontextmanager
async def editing(workspace, *steps, process=False, **hello):
    (workspace / "a.py").touch()
    editor = Editor()
    with ScriptedServer(*steps) as editor.model:
        connect = _spawned if process else _in_this_process
        async with connect(editor) as (editor.agent, editor.process):
            hello = await editor.agent.initialize(protocol_version=acp.PROTOCOL_VERSION, **hello)
            assert hello.agent_capabilities.load_session
            await editor.new(workspace)
            yield editor
