import json
import shutil
import subprocess

import pytest

from support.terminal import TRANSOM
from transom.agent.protocol.errors import SessionError
from transom.agent.store import copies, fts
from transom.agent.store.index import FILE, listing, passages
from transom.agent.store.log import SessionLog
from transom.agent.store.sessions import find_session
from transom.agent.system.lock import locked

TEXTS = {
    "chinese": "请修复数据库连接的问题",
    "call": "why does foo.bar(1) raise",
    "near": "foo bar and C, or x",
    "plus": 'Port it to C++ with "quotes"',
    "flags": "ls -x *.py",
    "case": "STRASSE MixedCase Éclair",
    "sql": "100% NOT '); DROP TABLE words; --",
}


def store(home, name, text):
    log = SessionLog.create(home, home)
    log.append("prompt", {"text": text, "shown": ""})
    log.append("name", {"name": name})
    return log


def titles(home, query=""):
    return {each.title for each in listing(home, query)}


@pytest.fixture
def stored(home):
    for name, text in TEXTS.items():
        store(home, name, text).close()


def test_short_words_signs_and_any_case_are_found_and_nothing_is_syntax(home, stored):
    wanted = {
        "chinese": ("连接", "库", "数据库 问题"),
        "call": ("foo.bar(", "(", "rais"),
        "plus": ("c++", '"', '"quotes"'),
        "flags": ("*", "-x", "*.py"),
        "case": ("mixedcase", "straße", "éCLAIR"),
        "sql": ("NOT", "%", "'); drop"),
    }
    for title, queries in wanted.items():
        for query in queries:
            assert titles(home, query) == {title}, query
    for query in ("连库", "foo OR ls", "tokens:foo", "NEAR(foo", "^foo", "\0", "\udcff", "_"):
        assert titles(home, query) == set(), query


def test_it_catches_up_with_an_open_session_and_waits_for_a_whole_line(home):
    log = store(home, "open", "alpha")
    assert titles(home, "beta") == set()
    log.append("steer", {"text": "beta"})
    log.close()
    whole = log.path.read_bytes()
    log.path.write_bytes(whole[:-5])
    assert titles(home, "beta") == set()
    log.path.write_bytes(whole)
    assert passages(home, log.id, "beta", 5) == [("steer", "beta")]
    assert listing(home, "alpha")[0].matches == 1


@pytest.mark.parametrize("harm", ["lost", "garbage", "cut"])
def test_it_rebuilds_itself(home, stored, harm):
    assert titles(home) == set(TEXTS)
    data = (home / FILE).read_bytes()
    if harm == "lost":
        shutil.rmtree((home / FILE).parent)
    else:
        (home / FILE).write_bytes(b"junk" * 999 if harm == "garbage" else data[:9000])
    assert titles(home, "连接") == {"chinese"}


def test_a_deleted_sessions_words_leave_the_file(home, stored):
    store(home, "secret", "xylophonist").close()
    assert titles(home, "xylo") == {"secret"}
    copies.delete(find_session(home, "secret"))
    assert b"lophonist" not in b"".join(each.read_bytes() for each in home.glob("search/*"))


def test_many_processes_build_and_search_at_once(stored, workspace):
    command = [*TRANSOM, "sessions", "search", "连接", "--json"]
    runs = [subprocess.Popen(command, cwd=workspace, stdout=subprocess.PIPE) for _ in range(4)]
    for run in runs:
        found = json.loads(run.communicate(timeout=60)[0])
        assert [(each["title"], each["matches"]) for each in found] == [("chinese", 1)]


def test_a_suspended_holder_of_the_index_is_not_waited_for_without_end(home, stored, monkeypatch):
    monkeypatch.setattr(fts, "_LONGEST_WAIT", 0)
    with locked((home / FILE).with_suffix(".lock")), pytest.raises(SessionError, match="suspended"):
        listing(home)
    assert titles(home) == set(TEXTS)


def test_a_limit_gives_the_start_of_the_whole_list(home):
    for n in range(12):
        log = store(home, f"s{n}", "rare" if n in (0, 11) else "common")
        log.append("steer", {"text": f"common {n}"})
        log.close()

    for query, count in (("common", 12), ("rare", 2)):
        assert len(whole := listing(home, query)) == count
        assert listing(home, query, most=2) == whole[:2]
    found = {each.title: (each.matches, each.excerpt) for each in listing(home, "common")}
    assert (found["s0"], found["s1"]) == ((1, "common 0"), (2, "common 1"))
