"""Search over 100,000 messages, beside a plain scan of the logs.

The text is seeded: 40 words a message from a Zipf-like vocabulary, with some code and Chinese.
"""

import argparse
import json
import random
import statistics
import string
import tempfile
import time
from itertools import accumulate
from pathlib import Path

from transom.agent.store.index import FILE, listing
from transom.agent.store.log import SessionLog

MESSAGES, WORDS = 200, 40
LISTED = 200
"""As many sessions as the app's picker lists."""
QUERIES = ("needle", "连接", "库", "foo.bar(", "C++", "the", "t", "the needle")


def fill(home, sessions):
    chance = random.Random(1)
    made = ("".join(chance.choices(string.ascii_lowercase, k=3 + n % 7)) for n in range(20_000))
    words = ["the", *made]
    words[50:50], words[5_000:5_000] = ["数据库连接失败", "foo.bar(1)", "C++"], ["needle"]
    weights = list(accumulate(1 / rank for rank in range(1, len(words) + 1)))
    reply = {"reasoning": "", "calls": [], "usage": None}
    for _ in range(sessions):
        log = SessionLog.create(home, home)
        for n in range(MESSAGES):
            text = " ".join(chance.choices(words, cum_weights=weights, k=WORDS))
            log.append(
                *(("reply", {**reply, "text": text}) if n % 2 else ("prompt", {"text": text}))
            )
        log.close()


def scan(home, query):
    words, found = query.casefold().split(), set()
    for path in home.glob("sessions/*/log.jsonl"):
        for line in path.read_bytes().splitlines()[1:]:
            text = json.loads(line)["data"]["text"].casefold()
            if all(word in text for word in words):
                found.add(path.parent.name)
    return found


def timed(work, *args, runs=1):
    times = []
    for _ in range(runs):
        began = time.perf_counter()
        result = work(*args)
        times.append((time.perf_counter() - began) * 1000)
    return result, statistics.median(times)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sessions", type=int, default=500)
    sessions = parser.parse_args().sessions
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        fill(home, sessions)
        _, building = timed(listing, home)
        size = (home / FILE).stat().st_size / 1e6
        print(f"{sessions * MESSAGES:,} messages: built in {building / 1000:.1f} s, {size:.0f} MB")
        for query in QUERIES:
            found, index = timed(listing, home, query, runs=7)
            expected, plain = timed(scan, home, query)
            assert {each.id for each in found} == expected, query
            newest, limited = timed(listing, home, query, None, LISTED, runs=7)
            assert newest == found[:LISTED], query
            hits = sum(each.matches for each in found)
            times = f"{index:4.0f} ms, newest {LISTED} {limited:4.0f} ms, scan {plain:5.0f} ms"
            print(f"{times} {hits:9,} {query}")


if __name__ == "__main__":
    main()
