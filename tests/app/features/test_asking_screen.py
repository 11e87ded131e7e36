from support.kernel import call, calls, until
from support.screen import opened

STORE = {"question": "Which [b]store?", "options": ["SQLite", "Postgres"]}


def result(user):
    return user.model.requests[-1].messages[-1].text


async def test_options_are_picked_by_key_and_any_letter_begins_an_answer(workspace):
    asked = calls(call("ask_user", questions=[STORE, STORE, STORE, {"question": "Name?"}]))
    async with opened(workspace, asked, "Thanks.") as user:
        await user.enter("go")
        await user.review()
        await user.sees("Which [b]store?", "review")
        for number, keys in enumerate((["down"], ["2"], [*"2", "space", *"GB"], [*"yes"]), 1):
            await user.sees(f"Question {number} of 4")
            await user.review()
            await user.press(*keys, "enter")
        await user.sees("Thanks.")
        await user.sees("→ 2 GB", "conversation")
    answers = [line for line in result(user).split("\n") if line[0] == "→"]
    assert answers == ["→ Postgres", "→ Postgres", "→ 2 GB", "→ yes"]


async def test_the_user_watches_and_types_in_a_jobs_terminal(workspace):
    command = "read -sp 'Password: ' word; echo; echo got ${#word} letters"
    steps = calls(call("run_shell", command=command, terminal=True)), "Over to you."
    async with opened(workspace, *steps, argv=["-y"]) as user:
        await user.enter("go")
        await user.sees("Over to you.")
        await user.enter("/terminal")
        await user.sees("Job 1, running")
        await user.press(*"zx", "backspace", *"q?", "enter")
        await user.sees("got 3 letters")
        await user.sees("esc close")
        await user.press("escape")
        await until(lambda: user.main.is_active)
