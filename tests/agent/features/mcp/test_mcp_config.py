"""Entries as people copy them, in files as people save them."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from transom.agent import load_settings
from transom.agent.features.mcp.config import load
from transom.agent.formats.json_reader import parse_json
from transom.agent.formats.reader import read_json
from transom.agent.protocol.errors import SettingsError

LOOSE = '// mine\r\n{"a": [1, "http://é/*x*/",], /* two\r\nlines */\xa0"b": null, "b": null,}\r\n'


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32"])
def test_json_as_it_is_saved(tmp_path, encoding):
    path = tmp_path / "a.json"
    path.write_bytes(LOOSE.encode(encoding))
    assert read_json(path) == {"a": [1, "http://é/*x*/"], "b": None}
    path.write_bytes(" \n".encode(encoding))
    assert read_json(path) == {}


@given(
    st.recursive(
        st.none() | st.booleans() | st.integers() | st.text() | st.floats(-1e300, 1e300),
        lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
        max_leaves=10,
    )
)
def test_strict_json_reads_as_it_does_elsewhere(value):
    assert parse_json(json.dumps(value, indent=1)) == value


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ('{"a": 1,\n"a": 2}', "line 2: `a` is also set on line 1, to another value"),
        ('{"a": 1\n"b": 2}', "line 2: expected `,` or `}`"),
        ('{\n"a": "C:\\Users"}', "line 2: a backslash in a string must be doubled"),
        ("{“a”: 1}", "only straight double quotes"),
        ('{"a": "secret\n}', "line 1: this string is not closed"),
        ('{"a": {', "the file ends where a key"),
        ("{} /* x", "never closed"),
        ("{}{}", "expected the end of the file"),
        ("[]", "must hold a JSON object"),
        pytest.param("[" * 100_000, "32 levels", id="deep"),
        pytest.param("[" + "1," * 30_000, "20,000 values", id="wide"),
        pytest.param(" " * 1_000_001, "the limit is", id="large"),
    ],
)
def test_an_error_names_file_line_and_cause(tmp_path, text, problem):
    path = tmp_path / "a.json"
    path.write_text(text)
    with pytest.raises(SettingsError) as caught:
        read_json(path)
    assert str(path) in str(caught.value) and problem in str(caught.value)


def one(workspace, entry):
    return load(load_settings(workspace=workspace, mcp={"servers": {"s": entry}}))[0]["s"]


def test_later_sources_replace_an_entry_whole(workspace, home):
    mine = {name: {"command": "home", "env": {"A": "1"}} for name in "abc"}
    (home / "mcp.json").write_text(json.dumps({"mcpServers": mine}))
    theirs = {name: {"command": "project"} for name in "bc"}
    (workspace / ".mcp.json").write_text(json.dumps({"servers": theirs}))
    section = {"servers": {"c": {"disabled": True}}}
    found, problems = load(load_settings(workspace=workspace, trust=True, mcp=section))
    assert (found["a"].argv, found["b"].argv) == (("home",), ("project",))
    assert found["b"].env == {"CLAUDE_PROJECT_DIR": str(workspace)}
    assert found["c"].disabled and not problems
    assert load(load_settings(workspace=workspace))[0]["b"].argv == ("home",)


def test_spellings_from_other_tools(workspace, monkeypatch):
    monkeypatch.setenv("SET", "yes")
    monkeypatch.setenv("EMPTY", "")
    args = ["${SET}", "${env:SET}", "${EMPTY:-no}", "${workspaceFolder}", "$SET", 8080]
    local = one(workspace, {"command": "npx -y pkg", "args": args, "autoApprove": [], "env": None})
    assert local.argv == ("npx", "-y", "pkg", "yes", "yes", "no", str(workspace), "$SET", "8080")
    url = "https://me:password1@example.com/mcp?api_key=abcdefgh&v=2"
    remote = one(workspace, {"type": "streamable-http", "serverUrl": url})
    assert (remote.kind, remote.target) == ("http", "https://example.com/mcp")
    assert set(remote.secrets) == {"password1", "abcdefgh"}


@pytest.mark.parametrize(
    ("entry", "problem"),
    [
        ({}, "it needs `command` or `url`"),
        ({"type": "ws", "url": "x"}, "`type` must be"),
        ({"url": "example.com"}, "`url` must look like"),
        ({"url": "http://a:b/"}, "`url` must look like"),
        ({"command": "x", "args": [{}]}, "`args` must hold text"),
        ({"command": "x", "env": ["A=1"]}, "`env` must be an object"),
        ({"command": "${NOT_SET_ANYWHERE}"}, "the variable NOT_SET_ANYWHERE is not set"),
        ({"command": "x", "disabled": "maybe"}, "true or false"),
        ({"url": "http://a", "headers": {"A": "x\ny"}}, "the header A holds a forbidden"),
    ],
)
def test_a_bad_entry_says_why(workspace, entry, problem):
    assert problem in one(workspace, entry).problem


def test_tokens_among_the_arguments_are_hidden(workspace):
    first, second = "a1" * 12, "b2" * 12
    args = ["--header", f"Authorization: Bearer {first}", "--api-key", second, "db://me:pw@host"]
    server = one(workspace, {"command": "proxy", "args": [*args, "--commit", "c3" * 20]})
    assert set(server.secrets) == {first, second} and "db://host" in server.target
