"""Gives ten small tasks to a `transom` executable, and reports success, steps and tokens.

Run it: python tests/benchmarks/tasks/run.py [TASK ...] --base-url URL --model MODEL
README.md, beside this file, explains the figures.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import recording
import yaml
from meter import BYTES_A_TOKEN, Meter, forwarding
from task import GIT, load_tasks

COUNTS = ("steps", "calls", "uncached", "cached", "output", "weighted")


def parse(words, tasks):
    listing = "\n".join(f"  {name:<14}{task.about}" for name, task in tasks.items())
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog=f"tasks:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("tasks", nargs="*", metavar="TASK", help="all by default; in a replay, all recorded ones")
    source = parser.add_mutually_exclusive_group(required=True).add_argument
    source("--base-url", metavar="URL", help="the model's server; its key is TRANSOM_API_KEY")
    source("--replay", type=Path, metavar="DIR", help="answer with the replies recorded there")
    add("--model", help="in a replay, the recorded one by default")
    add("--transom", default=shutil.which("transom", path=Path(sys.executable).parent))
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="as context.evict=false")
    add("--record", type=Path, metavar="DIR", help="write each task's replies to DIR/TASK.json")
    add("--keep", type=Path, metavar="DIR", help="keep each workspace and session in DIR/TASK")
    add("--timeout", type=float, default=1800, help="seconds for one task")
    add("--cached-price", type=float, default=0.1, help="of a cached token; an uncached one is 1")
    add("--json", action="store_true", help="print a JSON list in place of the table")
    options = parser.parse_intermixed_args(words)
    known = [n for n in tasks if not options.replay or (options.replay / f"{n}.json").is_file()]
    options.tasks = options.tasks or known
    if not known or not set(options.tasks) <= set(known):
        what = f"{options.replay} has recordings of" if options.replay else "the tasks are"
        parser.error(f"{what}: {', '.join(known) or 'no task'}")
    if options.base_url and not options.model:
        parser.error("--base-url needs --model")
    if not (executable := shutil.which(options.transom or "transom")):
        parser.error("name the executable with --transom")
    if not all("=" in each for each in options.set):
        parser.error("--set takes KEY=VALUE")
    if options.keep and any((options.keep / name).exists() for name in options.tasks):
        parser.error(f"{options.keep} already holds one of these tasks")
    options.transom = os.path.abspath(executable)
    return options


def settings_from(pairs):
    settings = {"permission": "auto"}
    for key, _, value in (pair.partition("=") for pair in pairs):
        *sections, name = key.split(".")
        section = settings
        for each in sections:
            section = section.setdefault(each, {})
        # YAML reads `off` as false, and it is a choice of several settings.
        section[name] = value if value == "off" else yaml.safe_load(value)
    return settings


def ask_transom(task, root, url, model, options):
    """Gives what `--output json` prints. The home is empty, so the user's own setup has no say."""
    home = root / "user" / ".transom"
    home.mkdir(parents=True)
    (home / "config.yaml").write_text(json.dumps(settings_from(options.set)))
    env = {k: v for k, v in os.environ.items() if not k.startswith(("TRANSOM_", "XDG_"))}
    env |= {
        "HOME": str(home.parent),
        "TRANSOM_API_KEY": os.environ.get("TRANSOM_API_KEY", ""),
        **GIT,
    }
    command = [options.transom, "-p", task.prompt, "--output", "json", "--base-url", url]
    with subprocess.Popen(
        [*command, "-m", model],
        cwd=root / "project",
        env={name: value for name, value in env.items() if value},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            out, err = process.communicate(timeout=options.timeout)
        except subprocess.TimeoutExpired:
            process.terminate()  # not a kill, so that it ends its jobs
            process.communicate()
            return {"status": "timeout", "reason": f"no end within {options.timeout:g} s"}
    try:
        return json.loads(out)
    except ValueError:
        sys.exit(f"{options.transom} exited with {process.returncode}: {err.strip()}")


def attempt(task, root, options):
    workspace, meter, unrecorded, model = root / "project", Meter(), [], options.model
    task.lay_out(workspace)
    if options.replay:
        recorded = json.loads((options.replay / f"{task.name}.json").read_bytes())
        if recorded["version"] > recording.VERSION:
            sys.exit(f"The recording of {task.name} is newer than this runner.")
        model = model or recorded["model"]
        server = recording.replaying(recorded["agents"], workspace, meter, unrecorded)
    else:
        server = forwarding(options.base_url, meter)
    began = time.monotonic()
    with server as url:
        ending = ask_transom(task, root, url, model, options)
    seconds = round(time.monotonic() - began, 1)
    agents = recording.record(root / "user" / ".transom", workspace)
    if options.record and agents.get(""):
        options.record.mkdir(parents=True, exist_ok=True)
        whole = {"version": recording.VERSION, "model": model, "agents": agents}
        (options.record / f"{task.name}.json").write_text(json.dumps(whole, indent=1) + "\n")
    failure, figures = task.failure(workspace), meter.figures()
    return {
        "task": task.name,
        "success": not failure,
        "failure": failure,
        "status": ending["status"],
        "reason": ending.get("reason", ""),
        **figures,
        "calls": sum(len(reply["calls"]) for replies in agents.values() for reply in replies),
        "output": recording.output_bytes(agents) // BYTES_A_TOKEN,
        "weighted": round(figures["uncached"] + options.cached_price * figures["cached"]),
        "server_usage": None if options.replay else ending.get("usage"),
        "unrecorded_steps": len(unrecorded),
        "seconds": seconds,
    }


def report(rows):
    def line(name, passed, counts, reuse):
        cells = [f"{count:,}" for count in counts] + ["" if reuse is None else f"{reuse:.1%}"]
        return f"| {name} | {passed} | {' | '.join(cells)} |"

    yield f"| Task | Passed | {' | '.join(map(str.title, COUNTS))} | Prefix reuse |"
    yield "| --- | --- |" + " --: |" * (len(COUNTS) + 1)
    for row in rows:
        passed = "yes" if row["success"] else "no"
        yield line(row["task"], passed, [row[name] for name in COUNTS], row["prefix_reuse"])
    shares = [row["prefix_reuse"] for row in rows if row["prefix_reuse"] is not None]
    totals = [sum(row[name] for row in rows) for name in COUNTS]
    passed = f"{sum(row['success'] for row in rows)}/{len(rows)}"
    yield line("all", passed, totals, statistics.mean(shares) if shares else None)
    yield f"\nA token is {BYTES_A_TOKEN} bytes, and is cached if an earlier request began with it."
    if usages := [row["server_usage"] for row in rows if row["server_usage"]]:
        given, cached, output = (
            sum(usage[f"{name}_tokens"] for usage in usages)
            for name in ("input", "cached", "output")
        )
        yield f"By the server: {given - cached:,} uncached, {cached:,} cached, {output:,} output."
    for row in rows:
        if row["status"] != "done":
            yield f"{row['task']}: the run ended as {row['status']}: {row['reason']}"
        if row["failure"]:
            yield f"{row['task']}: the check failed: {row['failure']}"
        if count := row["unrecorded_steps"]:
            yield f'{row["task"]}: {count} more steps than were recorded got the reply "Done."'


def main(words=None):
    tasks = load_tasks()
    options, rows = parse(words, tasks), []
    for name in options.tasks:
        print(f"{name}…", file=sys.stderr, flush=True)
        with tempfile.TemporaryDirectory(prefix="task-", ignore_cleanup_errors=True) as scratch:
            root = options.keep / name if options.keep else Path(scratch)
            rows.append(attempt(tasks[name], root.resolve(), options))
    print(json.dumps(rows, indent=2) if options.json else "\n".join(report(rows)))
    return 0 if all(row["success"] for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
