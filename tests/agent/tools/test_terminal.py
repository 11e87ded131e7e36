import sys
from contextlib import asynccontextmanager

import pytest

from support.kernel import call, calls, running
from support.sandbox import sandboxed
from transom.agent.features.jobs.service import JobsService
from transom.agent.tools import prompts, shell

PYTHON = f"{sys.executable} -I -S"
INSTALLER = """
import getpass
name = input("Name: ")
getpass.getpass()
open("made.txt", "w").write(name)
print("\\x1b[32mHello\\x1b[0m", name)
"""
MENU = r"""
import os, sys, tty
tty.setraw(0)
at = 0
print("\x1b[?1049h", end="")
while True:
    rows = (("> " if n == at else "  ") + word for n, word in enumerate(["tea", "milk"]))
    print("\x1b[H\x1b[2J" + "\r\n".join(rows), end="", flush=True)
    if (key := os.read(0, 9)) == b"q":
        sys.exit(print("\x1b[?1049lchose", at))
    at += key == b"\x1b[B"
"""


@asynccontextmanager
async def agent_in(workspace, kind="off", **settings):
    settings = {"permission": "auto", **settings}
    opened = (
        running(workspace, **settings) if kind == "off" else sandboxed(workspace, kind, **settings)
    )
    async with opened as agent:
        yield agent


@pytest.mark.parametrize("kind", ["off", "rehearse", "confine"])
async def test_an_installers_questions_are_answered(workspace, kind):
    (workspace / "install.py").write_text(INSTALLER)
    async with agent_in(workspace, kind) as agent:
        first = await agent.use("run_shell", command=f"{PYTHON} install.py", terminal=True)
        assert first.text.startswith("Name:\n[It waits for input, as job 1.")
        second = await agent.use("job", id=1, input="Ada")
        assert second.text == "Name: Ada\nPassword:\n[Job 1: waiting for input]"
        last = await agent.use("job", id=1, input="hidden\n")
    assert last.text.startswith("Hello Ada\n[Job 1: exit code 0]")
    assert (workspace / "made.txt").read_text() == "Ada"


async def test_pdb_takes_one_letter_commands_and_ctrl_c_stops_a_loop(workspace):
    (workspace / "a.py").write_text("x = 6 * 7\nwhile x:\n    x += 1\n")
    async with agent_in(workspace) as agent:
        await agent.use("run_shell", command=f"{PYTHON} -m pdb a.py", terminal=True)
        await agent.use("job", id=1, input="n")
        assert "(Pdb) p x\n42\n(Pdb)\n" in (await agent.use("job", id=1, input="p x")).text
        assert (await agent.use("job", id=1, input="c", wait=0.3)).summary == "running"
        assert "interrupted" in (await agent.use("job", id=1, input="\x03")).text
        assert (await agent.use("job", id=1, stop=True)).summary == "stopped"
        assert "is over" in (await agent.use("job", id=1, input="n")).text


async def test_a_full_screen_program_is_seen_as_drawn_by_model_and_user(workspace):
    (workspace / "menu.py").write_text(MENU)
    async with agent_in(workspace) as agent:
        await agent.use("run_shell", command=f"{PYTHON} menu.py", terminal=True)
        assert (await agent.use("job", id=1, input="\x1b[B")).text.startswith("  tea\n> milk\n")
        terminal = agent.session.service(JobsService).terminal().terminal
        assert "".join(run.text for run in terminal.rows()[1]).rstrip() == "> milk"
        await terminal.press("q")
        assert (await agent.use("job", id=1, wait=9, until="end")).text.startswith("chose 1\n")


async def test_a_secret_that_wraps_on_a_full_screen_is_masked_whole(workspace):
    (workspace / ".env").write_text(f"API_TOKEN={(secret := 'a7Hq2Lm9Zx4Cv8Bn3Tr6Wp1K')}\n")
    (workspace / "a").write_text(f"\x1b[?1049h{'.' * 113}{secret}")
    async with agent_in(workspace) as agent:
        text = (await agent.use("run_shell", command="cat a -", terminal=True)).text
    assert text.startswith(f"{'.' * 113}[secret removed]\n")


async def test_what_a_rehearsed_shell_wrote_is_reviewed_when_it_is_stopped(workspace):
    async with agent_in(workspace, "rehearse", permission="ask") as agent:
        await agent.use("run_shell", command="bash --norc", terminal=True)
        await agent.use("job", id=1, input="echo hi > a")
        assert not (workspace / "a").exists()
        agent.start(calls(call("job", id=1, stop=True)), "done")
        assert (await agent.answer()).files[0].path == "a"
        await agent.finish()
    assert (workspace / "a").read_text() == "hi\n"


async def test_what_a_job_writes_unawaited_is_undone_apart_from_a_later_edit(workspace):
    command = "until [ -e go ]; do sleep 0.02; done; echo x > late"
    async with agent_in(workspace, "rehearse") as agent:
        await agent.turn(
            calls(call("run_shell", command=command, background=True)),
            calls(call("write_file", path="go", content="x")),
            calls(call("job", id=1, until="end"), call("write_file", path="last", content="x")),
            "done",
        )
        undone = [(await agent.use("undo")).changed for _ in range(3)]
    assert [[file.path for file in each] for each in undone] == [["last"], ["go"], ["late"]]


async def test_undo_keeps_what_an_awaited_job_wrote_before_the_last_edit(workspace):
    async with agent_in(workspace, "rehearse") as agent:
        await agent.turn(
            calls(call("run_shell", command="cat > typed", terminal=True)),
            calls(call("job", id=1, input="x\n\x04", until="end")),
            calls(call("write_file", path="last", content="x")),
            calls(call("undo")),
            "done",
        )
    assert (workspace / "typed").read_text() == "x\n" and not (workspace / "last").exists()


@pytest.mark.parametrize("kind", ["off", "rehearse"])
async def test_typing_is_no_way_round_rules_or_dangers(workspace, kind):
    (workspace / "src").mkdir()
    (workspace / "src/a").write_text("kept")
    rules = {"deny": ["shell(touch *)"]}
    async with agent_in(workspace, kind, attended=False, rules=rules) as agent:
        await agent.use("run_shell", command="bash --norc", terminal=True)
        for keys in ("touch b", "true\rtouch b\r", "\x15touch b\n", "x\x7ftou\x1b[Cch b\n"):
            assert (await agent.use("job", id=1, input=keys)).status == "refused"
        await agent.use("job", id=1, input="rm -rf src; exit")
    assert (workspace / "src/a").exists()


async def test_a_repl_takes_its_own_language_and_tells_only_what_is_new(workspace):
    async with agent_in(workspace, attended=False) as agent:
        await agent.use("run_shell", command=f"{PYTHON} -q", terminal=True)
        many = await agent.use("job", id=1, input="print(*range(3000), sep='\\n')")
        assert many.text.startswith("[Earlier lines have scrolled away.]")
        late = "import time; time.sleep(0.3); print('done')"
        result = await agent.use("job", id=1, input=late, until="done")
    assert result.text.startswith(f">>> {late}\ndone\n")


async def test_a_program_that_only_looks_as_if_it_asks_can_be_waited_for(workspace):
    polls = "import select, tty; tty.setraw(0); print('Working'); select.select([], [], [], 1.2)"
    async with agent_in(workspace) as agent:
        asleep = await agent.use("run_shell", command="stty raw; sleep 0.7", terminal=True)
        assert asleep.exit_code == 0 or sys.platform != "linux"
        await agent.use("run_shell", command=f'{PYTHON} -c "{polls}"', terminal=True)
        assert (await agent.use("job", id=len(agent.ctx.jobs.listed), until="end")).exit_code == 0


async def test_without_a_sandbox_even_harmless_words_ask(workspace):
    async with agent_in(workspace, permission="ask") as agent:
        await agent.use("run_shell", command="cat", terminal=True)
        agent.start(calls(call("job", id=1, input="echo hi")), "done")
        assert (await agent.answer(False)).title == "Type into cat"


async def test_a_job_is_waited_for_by_its_output_or_its_end(workspace):
    steps = "until [ -e {0} ]; do sleep 0.02; done; echo {0}".format
    async with agent_in(workspace) as agent:
        await agent.use("run_shell", command=f"{steps('a')}; {steps('b')}; exit 3", background=True)
        assert "has no terminal" in (await agent.use("job", id=1, input="y")).text
        (workspace / "a").touch()
        assert (await agent.use("job", id=1, wait=99, until="a")).text == "a\n[Job 1: running]"
        (workspace / "b").touch()
        assert (await agent.use("job", id=1, wait=99)).text == "b\n[Job 1: exit code 3]"
    assert len({str(request.tools) for request in agent.model.requests}) == 1


@pytest.mark.parametrize(
    ("command", "told"),
    [
        (f"{PYTHON} -c 'input(\"Name: \")'", "It wanted input"),
        ("read -p 'Go on? ' answer", "It wanted input"),
        ("bash install.sh", "script can ask for input"),
        ("read answer < /dev/tty", "It wanted input"),
        ("printf 'Overwrite? [y/N] '; sleep 99", "It seems to wait for input"),
        ("echo 'Vim: Warning: Output is not to a terminal'; sleep 99", "It seems to wait"),
        ("until read a; do printf 'Your choice: '; done", "It keeps asking"),
    ],
)
async def test_a_program_that_asks_without_a_terminal_is_named(
    workspace, monkeypatch, command, told
):
    monkeypatch.setattr(shell, "_PATIENCE", 1)
    (workspace / "install.sh").write_text("set -e\necho Welcome\nread -rp 'Where? ' folder\n")
    async with agent_in(workspace) as agent:
        text = (await agent.use("run_shell", command=command)).text
    assert told in text and "terminal: true" in text


@pytest.mark.parametrize(
    "output",
    ["Is it up?\n", "Compiling: ", "test_a.py ....", "<div>", "Why?\n" * 50, "name: x\n" * 50],
    ids=range(6),
)
def test_ordinary_output_is_no_question(output):
    assert not (prompts.ends_in_question(output) or prompts.keeps_asking(output))


@pytest.mark.parametrize(
    ("output", "failed", "wanted"),
    [
        (
            "AttributeError: module 'os' has no attribute 'pth'. Did you mean: 'path'?\n",
            True,
            False,
        ),
        ("TypeError: bad type <class 'int'>\n", True, False),
        ("Is the docker daemon running?\n", True, False),
        ("package name: (project) ", True, True),
        ("Project: Aborted!\n", True, True),
        ("Do you want to continue? [Y/n] Abort.\n", True, True),
        ("Password: \n", True, True),
        ("rm: remove regular empty file 'q'? ", False, True),
        ("a file that ends in why?", False, False),
    ],
    ids=range(9),
)
def test_an_error_is_told_from_an_unanswered_prompt(output, failed, wanted):
    assert prompts.wanted_input("program", output, failed=failed) == wanted
