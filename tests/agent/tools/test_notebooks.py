import json

import pytest

from support.kernel import call, calls, running
from support.sandbox import git, repository, sandboxed, write
from transom.agent import Slash
from transom.agent.checkpoints.reversal import merge_bytes
from transom.agent.features.diff.service import DiffService
from transom.agent.files.diff import diff_file
from transom.agent.files.notebook import by_source, stored_text


def code(source, *outputs):
    cell = {"cell_type": "code", "execution_count": 1, "id": f"c{len(source)}", "metadata": {}}
    return {**cell, "outputs": list(outputs), "source": source}


BOOK = {
    "cells": [
        {"cell_type": "markdown", "id": "m", "metadata": {"tags": ["é"]}, "source": "# Café"},
        code(
            ['rate = "0.7"\n', "print(rate)"],
            {"output_type": "stream", "name": "stdout", "text": [f"row {n}\n" for n in range(99)]},
            {"output_type": "display_data", "data": {"image/png": "QUJD" * 5000}, "metadata": {}},
        ),
        code([], {"output_type": "error", "ename": "KeyError", "evalue": "'x'", "traceback": []}),
    ],
    "metadata": {"scale": 1.50},
    "nbformat": 4,
    "nbformat_minor": 5,
}
SAVED = {
    "jupyter": lambda book: json.dumps(book, indent=1, ensure_ascii=False) + "\n",
    "escaped": lambda book: json.dumps(book, indent=2),
    "one line": lambda book: json.dumps(book, separators=(",", ":"), ensure_ascii=False),
    "windows": lambda book: "\ufeff" + json.dumps(book, indent="\t").replace("\n", "\r\n"),
}


@pytest.fixture
def book(workspace):
    (path := workspace / "a.ipynb").write_text(SAVED["jupyter"](BOOK))
    return path


async def test_it_is_read_and_searched_as_cells_with_short_outputs(workspace, book):
    async with running(workspace) as agent:
        text = (await agent.use("read_file", path="a.ipynb")).text
        assert (await agent.use("read_file", path="a.ipynb")).text == text
        found = await agent.use("grep", pattern="rate =|QUJD")
    assert '3\t# %% [code] cell 2\n4\trate = "0.7"\n5\tprint(rate)\nout:\trow 0\n' in text
    assert "out:\t[image/png]" in text and "out:\tKeyError: 'x'" in text and len(text) < 600
    assert found.text == 'a.ipynb:4:rate = "0.7"'


@pytest.mark.parametrize("style", SAVED)
async def test_an_edit_of_a_source_keeps_every_other_byte(workspace, book, style):
    book.write_bytes(before := SAVED[style](BOOK).encode())
    edit = call("edit_file", path="a.ipynb", old='rate = "0.7"\nprint', new='rate = "0.07"\nprint')
    async with running(workspace, permission="ask") as agent:
        agent.start(calls(edit), "done")
        diff = (await agent.answer()).files[0]
        await agent.finish()
    assert '\nrate = "0.07"\n' in diff.after and "cell_type" not in diff.after
    assert book.read_bytes() == before.replace(b"0.7", b"0.07")


async def test_cells_come_and_go_as_jupyter_would_save_them(workspace, book):
    edits = [
        {"old": "# %% [markdown] cell 1\n# Café\n", "new": ""},
        {"old": "print(rate)\n", "new": "print(rate)\n# %% [markdown]\nNew\nwords\n"},
        {"old": "cell 3\n", "new": "cell 3\nx = 1\ny = 2"},
    ]
    async with running(workspace, permission="auto-edit") as agent:
        await agent.use("edit_file", path="a.ipynb", edits=edits)
    saved = json.loads(book.read_text())
    new = {"cell_type": "markdown", "id": saved["cells"][1]["id"], "metadata": {}}
    cells = [BOOK["cells"][1], {**new, "source": ["New\n", "words"]}]
    cells.append({**BOOK["cells"][2], "source": ["x = 1\n", "y = 2"]})
    assert book.read_text() == SAVED["jupyter"]({**BOOK, "cells": cells})


async def test_what_is_no_source_cannot_be_edited(workspace, book):
    async with running(workspace, permission="auto-edit") as agent:
        output = await agent.use("edit_file", path="a.ipynb", old="row 50", new="x")
        heading = await agent.use("edit_file", path="a.ipynb", old="[code] cell 2", new="[sql]")
    assert "not found" in output.text and "`# %% [sql]` is none" in heading.text
    assert json.loads(book.read_text()) == BOOK


async def test_a_source_may_hold_what_looks_like_a_heading(workspace, book):
    book.write_text(json.dumps({**BOOK, "cells": [code(["# %% [code] cell 1\n", "a"])]}))
    async with running(workspace, permission="auto-edit") as agent:
        await agent.use("edit_file", path="a.ipynb", old="\na", new="\nb")
    assert json.loads(book.read_text())["cells"][0]["source"] == ["# %% [code] cell 1\n", "b"]


async def test_one_is_written_as_cells_or_as_json_and_reviewed_as_source(workspace):
    whole = SAVED["escaped"](BOOK)
    async with running(workspace, permission="ask") as agent:
        for content in ("# %% [code]\nx = 1\n", whole):
            agent.start(calls(call("write_file", path="n.ipynb", content=content)), "done")
            assert (await agent.answer()).files[0].after.startswith("# %% [")
            await agent.finish()
            first = json.loads((workspace / "n.ipynb").read_text())["cells"][0]
            assert first["source"] == ("# Café" if content is whole else ["x = 1"])
    assert (workspace / "n.ipynb").read_text() == whole


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"cells": [\n<<<<<<< HEAD\n]}', "its JSON is not valid (Expecting value: line 2"),
        (
            '{"worksheets": [\n<<<<<<< HEAD\n]}'.replace("<<<<<<< HEAD", '"HEAD"'),
            "no list of `cells`",
        ),
        ('{"cells": [{"cell_type": "code", "source": [1, "HEAD"]}]}', "cell 1 has no"),
    ],
)
async def test_a_broken_one_is_text_with_the_cause(workspace, book, text, cause):
    book.write_text(text)
    async with running(workspace, permission="auto-edit") as agent:
        read = await agent.use("read_file", path="a.ipynb")
        await agent.use("edit_file", path="a.ipynb", old="HEAD", new="main")
    assert read.text.startswith("1\t{") and cause in read.text
    assert book.read_text() == text.replace("HEAD", "main")


async def test_outputs_stay_with_their_cell_when_the_model_renumbers(workspace, book):
    new = "# %% [code] cell 2\nimport os\n# %% [code] cell 3\n"
    async with running(workspace, permission="auto") as agent:
        await agent.use("edit_file", path="a.ipynb", old="# %% [code] cell 2\n", new=new)
    _, added, *rest = json.loads(book.read_text())["cells"]
    assert (added["source"], added["outputs"], rest) == (["import os"], [], BOOK["cells"][1:])


async def test_an_empty_file_becomes_a_notebook_and_a_broken_one_is_named(workspace, book):
    book.write_text("")
    async with running(workspace, permission="auto") as agent:
        await agent.use("write_file", path="a.ipynb", content="\n# %% [code]\nx = 1\n")
        broken = await agent.use("write_file", path="b.ipynb", content='{"cells": [')
    assert json.loads(book.read_text())["cells"][0]["source"] == ["x = 1"]
    assert "Jupyter cannot open it, because its JSON is not valid" in broken.text


def reworked():
    """With a new first cell, another title, and without the cell that has outputs."""
    title, _, last = BOOK["cells"]
    filler = {**code(["1\n", "2\n", "3\n", "4"]), "id": "filler"}
    before = {**BOOK, "cells": [title, filler, *BOOK["cells"][1:]]}
    first = {**code(["import os"]), "id": "first"}
    return before, {**BOOK, "cells": [first, {**title, "source": "# Thé"}, filler, last]}


@pytest.mark.parametrize("scope", ["session", "branch"])
@pytest.mark.parametrize("form", SAVED)
async def test_diff_shows_sources_and_takes_back_and_commits_the_json(workspace, form, scope):
    before, after = reworked()
    repository(workspace, {"a.ipynb": SAVED[form](before), "next": SAVED[form](after)})
    async with running(workspace, permission="auto") as agent:
        await agent.use("run_shell", command="cp next a.ipynb")
        service = agent.session.service(DiffService)
        changes = await service.changes(scope)
        (file,) = await changes.files(["a.ipynb"])
        assert file.after == (
            "# %% [code]\nimport os\n# %% [markdown]\n# Thé\n"
            "# %% [code]\n1\n2\n3\n4\n# %% [code]\n\n"
        )
        assert (len(file.hunks), file.note) == (2, "its outputs or metadata change too")
        agent.submit(Slash("/undo"))
        assert (await agent.answer(False)).files[0].after == file.before
        await agent.session.idle()
        await service.take_back(changes, file, 1)
        await service.commit(changes, await changes.files(["a.ipynb"]), "Rework")
    cells = json.loads((workspace / "a.ipynb").read_bytes())["cells"]
    assert cells == [*after["cells"][:3], *before["cells"][2:]]
    assert not git(workspace, "status", "--porcelain")


async def test_a_deleted_cell_that_review_leaves_out_keeps_its_outputs(workspace):
    before, after = reworked()
    write(workspace, {"a.ipynb": SAVED["jupyter"](before), "next": SAVED["jupyter"](after)})
    async with sandboxed(workspace, "rehearse", permission="ask") as agent:
        agent.start(calls(call("run_shell", command="cp next a.ipynb")), "done")
        assert "\nimport os\n" in (await agent.answer(skip_hunks=(1,))).files[0].after
        await agent.finish()
    wanted = {**BOOK, "cells": [*after["cells"][:3], *before["cells"][2:]]}
    assert (workspace / "a.ipynb").read_text() == SAVED["jupyter"](wanted)


def test_a_cell_that_is_edited_in_a_diff_keeps_its_outputs():
    before, after = reworked()
    diff = diff_file("a.ipynb", json.dumps(after), json.dumps(before))
    edited = json.loads(stored_text(diff, by_source(diff).after.replace("0.7", "7")))
    before["cells"][2] = {**before["cells"][2], "source": ['rate = "7"\n', "print(rate)"]}
    assert edited == before


def test_a_notebook_that_was_only_run_is_one_line_of_a_diff():
    cleared = {**BOOK, "cells": [*BOOK["cells"][:2], code([])]}
    shown = by_source(diff_file("a.ipynb", json.dumps(cleared), json.dumps(BOOK)))
    assert (shown.hunks, shown.note) == ((), "only its outputs or metadata change")


@pytest.mark.parametrize("form", SAVED)
def test_two_sides_changes_to_other_cells_merge(form):
    base, theirs = reworked()
    added = {**code(["mine"]), "id": "mine"}
    ours, both = ({**each, "cells": [*each["cells"], added]} for each in (base, theirs))
    merged = merge_bytes(*(SAVED[form](each).encode() for each in (base, ours, theirs)))
    assert merged == SAVED[form](both).encode()
