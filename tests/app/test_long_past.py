"""A resumed session draws its end first, and reads the rest when it is wanted."""

import pytest

from support.screen import opened
from transom.agent.context import replay
from transom.agent.context.history import History
from transom.agent.protocol.messages import AssistantMessage, ToolCall, ToolMessage
from transom.agent.store.log import SessionLog

TURNS = 60


@pytest.fixture(autouse=True)
def stored(home, workspace, monkeypatch):
    monkeypatch.setattr(replay, "_PAGE_ENTRIES", 20)
    history = History(SessionLog.create(home, workspace), [], lambda *_: str)
    for turn in range(1, TURNS + 1):
        history.add_prompt("prompt", text=f"Ask {turn}.")
        history.add_reply(AssistantMessage("", f"Hm {turn}.", (ToolCall("a", "list_dir", "{}"),)))
        history.add_result(ToolMessage("a", "list_dir", "-", target=f"dir{turn}/"))
        history.add_reply(AssistantMessage("```\nonly code\n```" if turn == 1 else f"Said {turn}."))
        history.record("turn_end", status="done", reason="")
    history.log.close()


def prompts(user):
    sources = (block.source for block in user.main.conversation.document.blocks)
    return [each for each in sources if each.startswith("Ask")]


async def test_scrolling_up_passes_every_line_without_a_jump(workspace):
    async with opened(workspace, argv=["-c"]) as user:
        await user.sees(f"Said {TURNS}.")
        assert len(prompts(user)) < TURNS / 2
        view = user.main.conversation
        seen = [line.text for _, line in view.window]
        while view.top != (0, 0, 0):
            view.scroll_lines(-1)
            seen.insert(0, view.window[0][1].text)

        assert seen == [line.text for _, line in view.document.forward(view.top)]
        assert prompts(user) == [f"Ask {turn}." for turn in range(1, TURNS + 1)]


async def test_find_reaches_the_first_turn(workspace):
    async with opened(workspace, argv=["-c"]) as user:
        await user.sees(f"Said {TURNS}.")
        user.main.conversation.start_find()
        await user.press(*"ask 1.")

        await user.sees("❯ Ask 1.")


async def test_the_top_of_a_side_pane_is_the_first_turn(workspace):
    async with opened(workspace, argv=["-c"], size=(160, 48)) as user:
        await user.sees(f"Said {TURNS}.")
        user.main.thinking.action_top()
        user.main.tools.action_top()

        await user.sees("1 Ask 1.", "thinking")
        await user.sees("dir1/", "tools")
        assert f"Said {TURNS}." in user.text()


async def test_the_last_code_block_is_copied_from_however_far_back(workspace):
    async with opened(workspace, argv=["-c"]) as user:
        await user.sees(f"Said {TURNS}.")
        user.main.conversation.copy_last_code()
        await user.pilot.pause()

        assert user.app.clipboard == "only code"
