from support.kernel import call, calls, running

QUESTIONS = [
    {
        "question": "Which store?",
        "options": ["SQLite", {"label": "Postgres", "description": "big"}],
    },
    {"question": "Its name?"},
]


async def test_questions_are_asked_in_turn_even_when_nothing_may_change(workspace):
    async with running(workspace, permission="read-only") as agent:
        agent.start(calls(call("ask_user", questions=QUESTIONS)), "done")
        first = await agent.answer(advice="SQLite")
        second = await agent.answer(allow=False)
        await agent.finish()
    assert (first.kind, first.text) == ("question", "Which store?")
    assert (first.options, second.options) == (("SQLite", "Postgres: big"), ())
    assert agent.results[0].text == "Which store?\n→ SQLite\nIts name?\n→ (skipped)"


async def test_it_is_not_offered_where_nobody_can_answer(workspace):
    async with running(workspace, attended=False) as agent:
        result = await agent.use("ask_user", questions=QUESTIONS)
    assert "ask_user" not in [tool.name for tool in agent.model.requests[0].tools]
    assert result.status == "error" and "Nobody is here" in result.text
