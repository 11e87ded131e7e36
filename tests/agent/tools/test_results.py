"""A result holds what the model would otherwise ask for next."""

import pytest

from support.kernel import call, calls, running
from transom.agent import Slash
from transom.agent.files.outline import landmarks

MODULE = "".join(
    f"class C{n}:\n    def run(self):\n" + "        step = 'some filler text'\n" * 40
    for n in range(60)
)


@pytest.fixture
async def agent(workspace):
    async with running(workspace, permission="auto") as agent:
        yield agent


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
async def test_grep_gives_context_or_only_files(agent, workspace, encoding):
    (workspace / "a.py").write_text("1\n2\nhit\nHIT\n5\n6\n7\n8\nhit\n", encoding)
    (workspace / "b.md").write_text("hit\n")
    around = await agent.use("grep", pattern="hit", glob="*.py", context=1, ignore_case=True)
    rows = ["a.py-2-2", "a.py:3:hit", "a.py:4:HIT", "a.py-5-5", "--", "a.py-8-8", "a.py:9:hit"]
    assert around.text.split("\n") == rows
    assert (await agent.use("grep", pattern="hit", files_only=True)).text == "a.py\nb.md"


async def test_an_edit_gives_its_new_lines_which_can_be_edited_by_number(agent, workspace):
    (path := workspace / "a.txt").write_text("".join(f"line {n}\n" for n in range(1, 21)))
    await agent.use("read_file", path="a.txt")
    edits = [{"old": "line 3\n", "new": "three\nand a half\n"}, {"old": "line 20\n", "new": ""}]
    result = await agent.use("edit_file", path="a.txt", edits=edits)
    rows = ["2\tline 2", "3\tthree", "4\tand a half", "5\tline 4", "20\tline 19"]
    assert result.text.split("\n") == ["Edited a.txt (+2 -2).", *rows]
    await agent.use("edit_file", path="a.txt", start_line=4, new="more")
    assert "three\nmore\nline 4" in path.read_text()


async def test_an_edit_shows_nothing_of_a_file_that_may_not_be_read(workspace):
    (workspace / "a.txt").write_text("private words\nb = 1\n")
    async with running(workspace, permission="auto", rules={"deny": ["read(a.txt)"]}) as agent:
        done = await agent.use("edit_file", path="a.txt", old="b = 1", new="b = 2")
        missed = await agent.use("edit_file", path="a.txt", old="private word5", new="x")
    assert done.status == "ok" and "private words" not in done.text + missed.text


async def test_a_miss_says_how_the_nearest_text_differs(agent, workspace):
    (workspace / "a.py").write_text("x\ndef total(cart):\n    # in cents\n    return sum(cart)\n")
    old = "def total(cart):\n    # in cents\n    return sum(carts)"
    result = await agent.use("edit_file", path="a.py", old=old, new="")
    assert result.text.endswith("4\t    return sum(cart)\nFor line 4 you wrote: return sum(carts)")


async def test_a_command_names_what_it_changed(agent, workspace):
    (workspace / "a").write_text("1")
    (workspace / "b").write_text("1")
    result = await agent.use("run_shell", command="echo 2 > a; rm b; touch c")
    assert result.text.endswith("[Changed: a, b (deleted), c (new).]")


async def test_a_long_file_is_an_outline_until_a_range_is_asked_for(agent, workspace):
    (workspace / "big.py").write_text(MODULE)
    read = await agent.use("read_file", path="big.py")
    await agent.turn("ok", prompt="see @big.py")
    for text in (read.text, agent.notes[-1]):
        assert "\n2479\tclass C59:\n2480\t    def run(self):" in text and len(text) < 4_000
    part = await agent.use("read_file", path="big.py", offset=2479, limit=3)
    assert part.text.startswith("2479\tclass C59:") and "filler" in part.text
    assert "only part" in (await agent.use("write_file", path="big.py", content="")).text


@pytest.mark.parametrize(
    ("name", "marked"),
    [
        ("a.ts", ">export async function f() {| if (x) {|>const g = () => {|>  go(a: T): U {"),
        ("a.go", ">func (s *S) Run() {|>type S struct {|\tfor x(y) {|\treturn f(x)"),
        ("a.rs", ">pub(crate) fn a() {|>impl<T> X for Y {|    let x = 1;"),
        ("a.c", ">static int *parse(char *s)|>int main(void) {|    call(a, b);|int proto(void);"),
        ("A.java", ">public class A {|>    private List<T> all(int n) {|    private int n = f(1);"),
        ("a.md", "># Title|```|# a comment|```|>## Part"),
        ("a.log", "class of error"),
    ],
)  # fmt: skip
def test_an_outline_holds_definitions_and_headings(name, marked):
    lines = marked.split("|")
    wanted = [number for number, line in enumerate(lines, 1) if line[0] == ">"]
    assert landmarks(name, [line.removeprefix(">") for line in lines], 99) == (wanted, True)


async def test_an_undo_note_names_the_turn_and_the_files(agent):
    await agent.turn(calls(call("write_file", path="a", content="1")), "ok", prompt="Make a")
    agent.submit(Slash("/undo"))
    await agent.answer()
    await agent.turn("ok")
    assert "changes of “Make a” to: a (removed)" in agent.notes[-1]


async def test_the_model_takes_back_its_steps_one_by_one_around_the_users_work(agent, workspace):
    (path := workspace / "a").write_text("1\n\n\n\nend\n")
    second = calls(call("run_shell", command="sed -i s/2/3/ a; touch b"))
    await agent.turn(calls(call("edit_file", path="a", old="1", new="2")), second, "ok")
    path.write_text("3\n\n\n\nmine\n")
    assert (await agent.use("undo")).text == "Took back your change to a, b (deleted)."
    assert path.read_text() == "2\n\n\n\nmine\n" and not (workspace / "b").exists()
    await agent.use("undo")
    assert path.read_text() == "1\n\n\n\nmine\n"
    assert "no recent change" in (await agent.use("undo")).text
    agent.submit(Slash("/undo"))  # of the model's taking back
    await agent.answer()
    await agent.session.idle()
    assert path.read_text() == "2\n\n\n\nmine\n"


async def test_the_models_undo_is_judged_as_a_change(agent, workspace):
    await agent.use("write_file", path="a", content="1")
    agent.ctx.gate.chosen = "read-only"
    assert (await agent.use("undo")).status == "refused"
    agent.ctx.gate.chosen = "ask"
    for allow in (False, True):
        assert (workspace / "a").exists()
        agent.start(calls(call("undo")), "ok")
        assert (await agent.answer(allow)).files[0].change == "delete"
        await agent.finish()
    assert not (workspace / "a").exists()


async def test_a_change_that_the_user_brought_back_is_the_last_one_again(agent, workspace):
    for name in ("older", "newer"):
        await agent.use("write_file", path=name, content="x")
    await agent.use("undo")
    agent.submit(Slash("/undo"))
    await agent.answer()
    await agent.session.idle()
    assert (await agent.use("undo")).text == "Took back your change to newer (deleted)."
    assert (workspace / "older").exists()
