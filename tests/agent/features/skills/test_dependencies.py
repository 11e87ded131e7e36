import os
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from support.kernel import call, calls, running, until
from support.skills import declaring, offered, row, wheel, write_skill
from transom.agent import Notice
from transom.agent.features.skills import code, disclosure, environments, package_index


@pytest.fixture(autouse=True)
def wheels(tmp_path, monkeypatch):
    """The only place that packages can come from."""
    for name in [name for name in os.environ if name.startswith(("PIP_", "UV_"))]:
        monkeypatch.delenv(name)
    for version in ("1.0", "2.0"):
        wheel(tmp_path / "wheels", "gadget", version)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", f"{tmp_path}/wheels {tmp_path}/missing")
    return tmp_path / "wheels"


def built(home):
    return [path for path in (home / environments.FOLDER).glob("*") if path.is_dir()]


async def test_each_skill_has_its_own_dependencies_and_a_changed_list_reloads(
    home, workspace, wheels
):
    wheel(wheels, "pydantic", "1.0")  # the worker itself needs version 2
    declaring(home / "skills", "old", "gadget==1.0", "transom")
    declaring(home / "skills", "rival", "pydantic", module="pydantic")
    declaring(home / "skills", "bare")
    async with running(workspace) as driver:
        for name in ("old", "rival", "bare"):
            await driver.use("use_skill", name=name)
        assert "No module named 'gadget'" in driver.results[-1].text
        assert (await driver.use("old")).text == '["1.0"]'
        assert (await driver.use("rival", times="2")).text == '["1.0","1.0"]'
        assert "valid integer" in (await driver.use("rival", times="x")).text
        assert "old: installing gadget==1.0 into" in driver.of(Notice)[0].text

        declaring(home / "skills", "old", "gadget>1")
        assert (await driver.use("old")).text == '["2.0"]'

        declaring(home / "skills", "old", "gadget", "no-such-thing>=3")
        assert (await driver.use("old")).text == '["2.0"]'
        [problem] = row(await driver.feature("skills"), "old")["problems"]
        assert problem.startswith("tools.py, line 4: no-such-thing>=3 cannot be installed: ")
        assert "was not found" in problem and problem in driver.notes[-1]
    assert len(built(home)) == 3
    assert "gadget" not in sys.modules and not list(workspace.iterdir())

    for file in wheels.iterdir():
        file.unlink()
    declaring(home / "skills", "again", "gadget == 1.0")
    async with running(workspace) as driver:
        assert await driver.slash("/skills try again again") == '["1.0"]'


async def test_a_slow_index_holds_up_no_turn(home, workspace, tmp_path, monkeypatch):
    wheel(tmp_path / "index/gadget", "gadget", "3.0")
    asked, go = threading.Event(), threading.Event()

    class Slow(SimpleHTTPRequestHandler):
        def do_GET(self):
            asked.set()
            go.wait(20)
            super().do_GET()

    handler = partial(Slow, directory=tmp_path / "index")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        (conf := tmp_path / "pip.conf").write_text(
            f"[global]\nindex_url = http://127.0.0.1:{server.server_port}/\n"
        )
        monkeypatch.setattr(package_index, "_pip_files", lambda _: [str(conf)])
        monkeypatch.delenv("PIP_NO_INDEX")
        monkeypatch.delenv("PIP_FIND_LINKS")
        monkeypatch.setattr(disclosure, "_QUICK_INSTALL", 0.01)
        (workspace / "uv.toml").write_text("no-index = true")
        for name in ("one", "two"):
            declaring(home / "skills", name, "gadget")
        async with running(workspace) as driver:
            await driver.turn(calls(*(call("use_skill", name=n) for n in ("one", "two"))), "done")
            assert "being installed" in driver.results[-1].text
            await until(asked.is_set)
            assert (await driver.turn("done")).status == "done"
            assert row(await driver.feature("skills"), "one")["installing"]
            assert "one" not in offered(driver)
            assert [path.suffix for path in built(home)] == [".draft"]
            go.set()
            await driver.feature("skills", lambda data: row(data, "one").get("schemas"))
            assert "these tools: two" in (await driver.use("use_skill", name="two")).text
            assert (await driver.use("one")).text == '["3.0"]'
        server.shutdown()
    assert [path.suffix for path in built(home)] == [""]


async def test_nothing_is_installed_for_an_untrusted_or_unopened_skill(home, workspace):
    declaring(workspace / "skills", "theirs", "gadget")
    declaring(home / "skills", "closed", "gadget")
    async with running(workspace, attended=False) as driver:
        await driver.use("use_skill", name="theirs")
        assert "not trusted" in await driver.slash("/skills try theirs")
    assert not (home / environments.FOLDER).exists()


async def test_a_python_that_cannot_be_had_disables_only_the_tools(home, workspace):
    folder = write_skill(home / "skills", "future", "Still here.")
    (folder / "tools.py").write_text('# /// script\n# requires-python = ">=3.99"\n# ///\n')
    async with running(workspace) as driver:
        text = (await driver.use("use_skill", name="future")).text
    assert "Still here." in text and "tools.py, line 2: it needs Python >=3.99" in text


@pytest.mark.parametrize(
    ("block", "line", "why"),
    [
        ('dependencies = [\n"a",\n"b" "c",\n]', 5, "not valid TOML"),
        ('dependencies = [\n"a",\n"--index-url=x",\n]', 5, "is no dependency"),
        ('\ndependencies = "a"', 4, "must be a list"),
        ("dependencies = [1]", 3, "must be in quotes"),
        ("requires-python = 3.11", 3, "version specifier"),
        ("[tool.uv.sources]\na = {path = '.'}", 3, "tool.uv.sources"),
        ("a = 1\n///\n/// script\nb = 1", 5, "only one"),
    ],
)
def test_a_malformed_block_names_its_line(block, line, why):
    lines = ["/// script", *block.split("\n"), "///"]
    problem = code.parse({"tools.py": "\n" + "".join(f"# {each}\n" for each in lines)}).problem
    assert (problem.file, problem.line) == ("tools.py", line) and why in problem.text


def test_a_block_ends_as_the_specification_says():
    inner = '# /// script \n# dependencies = ["a"]\n# x = """\n# ///\n# """\n#\n# ///\nimport a'
    assert code.parse({"tools.py": inner}).dependencies == {"a": 2}
    unclosed = code.parse({"tools.py": '# /// script\n# dependencies = ["a"]\nimport a\n# ///'})
    assert (unclosed.dependencies, unclosed.problem) == ({}, None)
    assert "line 1 is ignored" in unclosed.ignored


def test_uv_gets_pips_index_unless_it_has_its_own(home, monkeypatch):
    (config := home.parent / ".config/pip").mkdir(parents=True)
    (config / "pip.conf").write_text(
        "[global]\nindex-url = file:///a\nextra-index-url =\n  file:///b\n  file:///c\n"
        "[install]\nindex-url = file:///d\n"
    )

    def indexes(**env):
        found = package_index.for_uv(env)[1]
        return found.get("UV_DEFAULT_INDEX"), found.get("UV_EXTRA_INDEX_URL")

    assert indexes() == ("file:///d", "file:///b file:///c")
    assert indexes(PIP_INDEX_URL="file:///e")[0] == "file:///e"
    assert indexes(UV_INDEX_URL="file:///f") == (None, None)
    (config.parent / "uv").mkdir()
    (config.parent / "uv/uv.toml").write_text('[[index]]\nurl = "file:///g"')
    assert indexes() == (None, None)
