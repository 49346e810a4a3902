# SPDX-License-Identifier: MIT
"""Check that races which libraries shipped are found, and that their fixes are silent."""

import argparse
import collections
import contextlib
import gc
import importlib
import os
import re
import sys
from collections.abc import Iterator, Sequence
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple

import checked
from table import RUNS, Run
from unnoticed import HARMLESS, MISSED

# Most releases import these, so they are imported once, before any fork.
COMMON_MODULES = "torch._dynamo", "torch.distributed.fsdp", "torch.distributed.tensor"
OFFLINE = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "DO_NOT_TRACK": "1"}


class Verdict(NamedTuple):
    status: str
    title: str
    detail: str


def lines_of(finding: checked.Finding, folder: str) -> set[str]:
    """The library's lines that made a finding's accesses or its memory."""
    sites = [site for site in (*finding["accesses"], finding["memory"]) if site]
    lines = (f"{site.get('file')}:{site.get('line')}" for site in sites)
    return {line.removeprefix(f"{folder}/") for line in lines if line.startswith(f"{folder}/")}


def is_at(race: str, lines: set[str]) -> bool:
    return all(any(line.endswith(f"/{end}") for line in lines) for end in race.split())


def fault_of(run: Run, result: checked.Result, folder: str) -> str | None:
    """Why the run fails, if it does."""
    if result.failure:
        return result.failure
    if not result.commands:
        return "there was no device work to check"
    if result.streams < run.streams:
        return "the driver did not reach a second stream"
    found = [lines_of(finding, folder) for finding in result.findings]
    if missed := [race for race in run.races if not any(is_at(race, lines) for lines in found)]:
        return f"nothing was reported at {', '.join(missed)}"
    if others := [lines for lines in found if not any(is_at(race, lines) for race in run.races)]:
        places = ", ".join(sorted(set().union(*others))) or "no line of the library"
        return f"{len(others)} unexpected findings, at {places}"
    return None


def logged_run(run: Run, folder: str, deleted: str | None = None) -> checked.Result:
    print(f"== {run}" + (f", without {deleted}" if deleted else ""), flush=True)
    return checked.run(run.command.split(), run.ranks, folder, deleted)


def reason_in(reasons: dict[str, dict[str, str]], run: Run, line: str) -> str | None:
    places = reasons.get(str(run.release), {})
    return next((reason for place, reason in places.items() if is_at(place, {line})), None)


def judge_deletions(run: Run, whole: checked.Result, folder: str) -> Iterator[Verdict]:
    known = {finding["cause"] for finding in whole.findings}
    for line, statement in sorted(whole.waits.items()):
        title = f"{run.release} without {line}"
        result = logged_run(run, folder, line)
        if kinds := {each["kind"] for each in result.findings if each["cause"] not in known}:
            yield Verdict("noticed", title, ", ".join(sorted(kinds)))
        elif result.failure:
            yield Verdict("FAILED", title, result.failure)
        elif reason := reason_in(HARMLESS, run, line):
            yield Verdict("harmless", title, reason)
        elif reason := reason_in(MISSED, run, line):
            yield Verdict("missed", title, reason)
        else:
            yield Verdict("FAILED", title, f"unnoticed.py has no reason for {statement}")


def judge(run: Run, folder: str, with_deletions: bool) -> Iterator[Verdict]:
    result = logged_run(run, folder)
    counts = f"{result.streams} streams, {result.commands} commands"
    if fault := fault_of(run, result, folder):
        yield Verdict("FAILED", str(run), f"{fault} ({counts})")
    else:
        places = "; ".join(race.replace(" ", " with ") for race in run.races)
        outcome = f"reported at {places}" if places else "silent"
        yield Verdict("passed", str(run), f"{outcome} ({counts})")
    if run.is_fix and with_deletions and not result.failure:
        yield from judge_deletions(run, result, folder)


def serve(runs: Sequence[Run], log: Path, with_deletions: bool, parent: Connection) -> None:
    """The process of one release. What it and its drivers print goes to the log."""
    with log.open("w") as file:
        os.dup2(file.fileno(), sys.stdout.fileno())
        os.dup2(file.fileno(), sys.stderr.fileno())
    folder = runs[0].release.activate()
    for run in runs:
        checked.import_for(run.command.split()[0])
    for run in runs:
        for verdict in judge(run, folder, with_deletions):
            parent.send(verdict)


def verdicts_of(runs: Sequence[Run], logs: Path, with_deletions: bool) -> Iterator[Verdict]:
    """`runs` are those of one release."""
    release = runs[0].release
    release.install()
    for supply in release.supplies:
        yield Verdict("supplied", str(release), str(supply.__doc__).splitlines()[0])
    log = logs / f"{release.name}-{release.version}.log"
    receiver, sender = checked.fork.Pipe(duplex=False)
    server = checked.fork.Process(target=serve, args=(runs, log, with_deletions, sender))
    with sender:
        server.start()
    with receiver, contextlib.suppress(EOFError):
        while True:
            yield receiver.recv()
    server.join()
    if server.exitcode:
        yield Verdict("FAILED", str(release), f"it did not run to the end: see {log}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", type=Path, help="the folder for each release's output")
    parser.add_argument("--only", default="", help="a regular expression for the runs' titles")
    parser.add_argument("--no-deletions", action="store_true")
    options = parser.parse_args()

    by_release = collections.defaultdict(list)
    for run in RUNS:
        if re.search(options.only, str(run)):
            by_release[str(run.release)].append(run)
    if not by_release:
        parser.error(f"no run's title matches {options.only}")
    options.logs.mkdir(parents=True, exist_ok=True)
    os.environ.update(OFFLINE)
    sys.path.append(str(checked.DRIVERS))
    for name in COMMON_MODULES:
        importlib.import_module(name)
    gc.freeze()

    counts = collections.Counter[str]()
    for runs in by_release.values():
        for status, title, detail in verdicts_of(runs, options.logs, not options.no_deletions):
            print(f"{status:9}{title}: {detail}", flush=True)
            counts[status] += 1
    print(f"Each release's findings are in {options.logs}")
    print("Deletions:", ", ".join(f"{counts[s]} {s}" for s in ("noticed", "harmless", "missed")))
    print(f"{counts['passed']} passed, {counts['FAILED']} failed")
    return int(counts["FAILED"] > 0)


if __name__ == "__main__":
    sys.exit(main())
