# SPDX-License-Identifier: MIT
"""Run every suite, whatever becomes of the others, and end with one line of totals.

A suite that crashes, times out, stops short of its plan or has no test counts as a failure. Each
suite's output is kept in the log directory, and the telling part is shown if it fails.
"""

import argparse
import contextlib
import os
import re
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

RESULT = re.compile(r"^(not )?ok\b.*$", re.MULTILINE)
PLAN = re.compile(r"^1\.\.(\d+)", re.MULTILINE)
SKIP = re.compile(r"# *(SKIP|XFAIL|TODO)", re.IGNORECASE)
ROUTINE = re.compile(r"ok |# +(RUN|OK) ")
TOTALS = re.compile(r"^\d+ passed, \d+ failed, \d+ skipped$", re.MULTILINE)
TIMED_OUT = 124
SHOWN_LINES = 60


@dataclass
class Tally:
    passed: int = 0
    failed: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        return f"{self.passed} passed, {len(self.failed)} failed, {len(self.skipped)} skipped"

    def check_ending(self, status: int) -> None:
        if status == TIMED_OUT:
            self.failed.append("timed out")
        elif status and not self.failed:
            self.failed.append(f"exit status {status}")
        elif not (self.passed or self.failed or self.skipped):
            self.failed.append("ran no test")


def read_tap(text: str, status: int) -> Tally:
    tally = Tally()
    results = list(RESULT.finditer(text))
    for result in results:
        if result[1]:
            tally.failed.append(result[0])
        elif SKIP.search(result[0]):
            tally.skipped.append(result[0].removeprefix("ok "))
        else:
            tally.passed += 1
    tally.check_ending(status)
    plan = PLAN.search(text)
    if not tally.failed and (not plan or int(plan[1]) != len(results)):
        tally.failed.append(f"{len(results)} results for a plan of {plan[1] if plan else 'none'}")
    return tally


def read_junit(path: Path, status: int) -> Tally:
    tally = Tally()
    for case in ElementTree.parse(path).iter("testcase") if path.exists() else []:
        name = f"{case.get('classname')}.{case.get('name')}"
        if case.find("failure") is not None or case.find("error") is not None:
            tally.failed.append(name)
        elif (skip := case.find("skipped")) is not None:
            tally.skipped.append(f"{name}: {skip.get('message')}")
        else:
            tally.passed += 1
    tally.check_ending(status)
    return tally


def kill_session(leader: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(leader, signal.SIGKILL)


def text_of(log: Path) -> str:
    return log.read_text(errors="replace") if log.exists() else ""


class Run:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.logs: Path = options.logs
        self.total = Tally()
        self.lock = threading.Lock()
        self.sessions: set[int] = set()
        self.stopped = False

    def execute(
        self, command: Sequence[str | Path], log: Path, limit: int, **environment: str
    ) -> tuple[int, float]:
        """A command's status and seconds. It has a session of its own, of which nothing stays."""
        start = time.monotonic()
        with log.open("wb") as output, self.lock:
            if self.stopped:
                raise KeyboardInterrupt
            try:
                process = subprocess.Popen(
                    command,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    env=os.environ | environment,
                    start_new_session=True,
                    close_fds=False,  # make's job server
                )
            except OSError as error:
                output.write(f"{error}\n".encode())
                return 127, 0
            self.sessions.add(process.pid)
        try:
            status = process.wait(limit)
        except subprocess.TimeoutExpired:
            status = TIMED_OUT
        with self.lock:
            kill_session(process.pid)
            self.sessions.remove(process.pid)
            if self.stopped:
                raise KeyboardInterrupt
        return status, time.monotonic() - start

    def side_by_side(self, suites: Sequence[Callable[[], None]]) -> None:
        with ThreadPoolExecutor(self.options.jobs) as pool:
            try:
                for future in [pool.submit(suite) for suite in suites]:
                    future.result()
            except BaseException:
                with self.lock:
                    self.stopped = True
                    for session in self.sessions:
                        kill_session(session)
                raise

    def report(self, suite: str, tally: Tally, log: Path, seconds: float) -> None:
        lines = [f"{'FAIL' if tally.failed else 'ok':5}{suite}: {tally} ({seconds:.0f} s)"]
        lines += [f"     skipped {line}" for line in tally.skipped]
        # A target may be a whole run of its own.
        lines += [f"     inside it: {totals}" for totals in TOTALS.findall(text_of(log))]
        if tally.failed:
            telling = [line for line in text_of(log).splitlines() if not ROUTINE.match(line)]
            lines += [f"     | {line}" for line in telling[-SHOWN_LINES:]]
            lines.append(f"     all of it is in {log}")
        with self.lock:
            print(*lines, sep="\n", flush=True)
            self.total.passed += tally.passed
            self.total.failed += [f"{suite}: {line}" for line in tally.failed]
            self.total.skipped += tally.skipped

    def log_for(self, suite: str) -> Path:
        return self.logs / (suite.replace("/", "-") + ".log")

    def make(self, suite: str, arguments: list[str], *, is_test: bool) -> None:
        log = self.log_for(suite)
        command = [os.environ.get("MAKE", "make"), "-k", *arguments]
        status, seconds = self.execute(command, log, 4 * 3600)
        failed = [f"exit status {status}"] if status else []
        self.report(suite, Tally(int(is_test and not failed), failed), log, seconds)

    def targets(self) -> None:
        """One after another, since some build in the same directory."""
        for target in self.options.targets:
            self.make(target, [target], is_test=True)

    def native(self, program: str) -> None:
        log = self.log_for(program)
        environment = {"VACCEL_BACKEND": "embedded"}
        if calls := self.options.calls:
            bindings = f"{calls}/bindings"
            environment |= {"LD_DEBUG": "bindings", "LD_DEBUG_OUTPUT": bindings}
            environment["VACCEL_TEST_CALLS"] = str(calls)
        status, seconds = self.execute([program], log, self.options.timeout, **environment)
        self.report(program, read_tap(text_of(log), status), log, seconds)

    def vm(self, kernel: str) -> None:
        """One boot runs every program. The machine's own health is one more test."""
        options = self.options
        programs = [*options.vm_root, *options.vm_user]
        results = self.logs / kernel.replace("/", "-")
        results.mkdir()
        log = self.log_for(kernel)
        command: list[str | Path] = [
            *("vaccel", "vm", "--kernel", kernel, "--no-load"),
            # An exporter of dma-bufs and fences to test with; the debug kernel has its own.
            *(["--modprobe", "vgem"] if kernel != "debug" else []),
            *("--build-module", "tests/kselftest/mock"),
            *("--", Path(__file__).with_name("guest-tests"), results, str(options.timeout)),
            *(" ".join(words) for words in (options.vm_root, options.vm_user, options.parameters)),
            # Emulated, kselftest's runner takes seconds to start a program, so one kernel has it.
            *(["runner"] if kernel == options.kernels[0] else []),
        ]
        status, whole = self.execute(command, log, options.timeout * (len(programs) + 2))
        for number, program in enumerate(programs):
            output = results / f"{number}-{Path(program).name}.log"
            ending, seconds = map(int, (text_of(results / str(number)) or "125 0").split())
            self.report(f"{kernel} {program}", read_tap(text_of(output), ending), output, seconds)
        failed = [f"vaccel vm ended with status {status}"] if status else []
        self.report(f"{kernel} kernel is healthy", Tally(int(not failed), failed), log, whole)

    def pytest(self, directory: Path) -> None:
        """A process for each directory: frameworks stay apart, and a crash takes only its own."""
        python, marks = self.options.pytest, self.options.marks
        log = self.log_for(f"pytest-{directory}")
        junit = log.with_suffix(".xml")
        files = sorted(directory.glob("test_*.py"))
        command = [python, "-m", "pytest", "-q", f"--junitxml={junit}", "-m", marks, *files]
        status, seconds = self.execute(command, log, 1800 if marks else 4 * 3600)
        all_are_slow = status == 5 and re.search(r"^\d+ deselected", text_of(log), re.MULTILINE)
        if not all_are_slow:
            self.report(f"pytest {directory}", read_junit(junit, status), log, seconds)

    def uncalled(self) -> None:
        """Each interface is one test, which fails if the suites left a function of it uncalled."""
        log = self.log_for("uncalled")
        command = [self.options.pytest, Path(__file__).with_name("uncalled.py"), self.options.calls]
        status, seconds = self.execute(command, log, self.options.timeout)
        self.report("every public function is called", read_tap(text_of(log), status), log, seconds)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logs", type=Path, required=True)
    parser.add_argument("--build", help="make's arguments to build the tests")
    parser.add_argument("--timeout", type=int, default=600, help="seconds for each program")
    parser.add_argument("--jobs", type=int, default=1, help="suites to run side by side")
    parser.add_argument("--pytest", metavar="PYTHON")
    parser.add_argument("--calls", type=Path, help="where calls are recorded: see uncalled.py")
    parser.add_argument("--marks", default="")
    for name in "native", "kernels", "vm-root", "vm-user", "parameters", "targets":
        parser.add_argument(f"--{name}", nargs="*", default=[])
    options = parser.parse_args()
    shutil.rmtree(options.logs, ignore_errors=True)
    options.logs.mkdir(parents=True)
    # A part of the tests adds to the record of calls. All of them make a new one, and judge it.
    runs_everything = options.calls and options.pytest
    if runs_everything:
        shutil.rmtree(options.calls, ignore_errors=True)
    if options.calls:
        options.calls.mkdir(exist_ok=True)

    run = Run(options)
    if options.build:
        print("Building the tests.", flush=True)
        run.side_by_side([partial(run.make, "build", options.build.split(), is_test=False)])
    directories = {file.parent for file in Path("tests").rglob("test_*.py") if options.pytest}
    run.side_by_side(
        [
            run.targets,
            *(partial(run.native, program) for program in options.native),
            *(partial(run.vm, kernel) for kernel in options.kernels),
            *(partial(run.pytest, directory) for directory in sorted(directories)),
        ]
    )
    if runs_everything:
        run.side_by_side([run.uncalled])

    print(*(f"FAILED {line}" for line in run.total.failed), run.total, sep="\n")
    return int(bool(run.total.failed) or not run.total.passed)


if __name__ == "__main__":
    sys.exit(main())
