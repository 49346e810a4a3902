# SPDX-License-Identifier: MIT
"""The hooks of the pytest plug-in while it is on. They need pytest 8."""

import ctypes
import json
import os
import warnings
from collections.abc import Generator
from typing import Any

import pytest

from ._launcher import Entry, Log, Server, is_running


class CheckWarning(UserWarning):
    """A finding that is only a warning."""


def loaded_runtime() -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL("libvaccelrt.so.0", os.RTLD_NOLOAD)
    except OSError:
        return None


def _counted(count: int, noun: str, ending: str = "s") -> str:
    return f"{count} {noun}{'' if count == 1 else ending}"


class Checker:
    """Reads a log of its own, which the processes that a test starts write to as well."""

    def __init__(self) -> None:
        self._outer_log = os.environ.get("VACCEL_CHECK_LOG")
        # The library itself writes to the log of `vaccel check`.
        self._passes_on = self._outer_log != os.environ.get("VACCEL_CHECK_RUN_LOG")
        self._is_worker = False
        self._log = Log()
        self._stray: list[str] = []
        os.environ["VACCEL_CHECK_LOG"] = self._log.path
        self._server = Server(self._log)

    def _pass_on(self, entries: list[Entry]) -> None:
        """To the runner that started this one, such as the controller of pytest-xdist."""
        if entries and self._outer_log and self._passes_on:
            with open(self._outer_log, "ab", buffering=0) as outer:
                outer.write("".join(json.dumps(entry) + "\n" for entry in entries).encode())

    def _new_findings(self, in_test: bool = False) -> list[Entry]:
        if runtime := loaded_runtime():
            runtime.vaccel_check_flush(ctypes.byref(ctypes.c_uint()))
        by_cause = {entry["cause"]: entry for entry in self._log.read_new() if "cause" in entry}
        findings = list(by_cause.values())
        # A worker's failed test reaches its controller already.
        if not (in_test and self._is_worker):
            self._pass_on(findings)
        return findings

    def _gather_stray(self) -> None:
        self._stray += [f["text"] for f in self._new_findings() if f["severity"] == "error"]

    def _judge(self) -> Generator[None, Any, Any]:
        """Run one phase of a test. A race is the likelier cause of any other failure in it."""
        try:
            return (yield)
        finally:
            errors = []
            for finding in self._new_findings(in_test=True):
                if finding["severity"] == "error":
                    errors.append(finding["text"])
                else:
                    warnings.warn(finding["text"], CheckWarning, stacklevel=1)
            if errors:
                pytest.fail("".join(errors), pytrace=False)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_setup(self) -> Generator[None, Any, Any]:
        self._gather_stray()
        return (yield from self._judge())

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self) -> Generator[None, Any, Any]:
        return (yield from self._judge())

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_teardown(self) -> Generator[None, Any, Any]:
        return (yield from self._judge())

    def pytest_configure(self, config: pytest.Config) -> None:
        self._is_worker = hasattr(config, "workerinput")

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        self._gather_stray()
        # With no "pid", the outer runner does not take these for processes that are left.
        self._pass_on([{**counts, "pid": None} for counts in self._log.read_counts()])
        if (self._stray or self._log.failure()) and not session.exitstatus:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def _cautions(self, counts: list[Entry]) -> Generator[str, None, None]:
        for process in self._server.refused:
            yield f"process {process} went unchecked: it has gained rights, and lost the settings"
        # `vaccel check` waits for the processes that are left.
        if "VACCEL_CHECK_RUN_LOG" not in os.environ:
            for process in {entry["pid"] for entry in counts} - {None, os.getpid()}:
                if is_running(process):
                    yield f"process {process} is still running, and goes unchecked from here on"
        if failure := self._log.failure():
            yield f"findings may be missing, since {failure}"
        elif not any(entry["commands"] for entry in counts):
            yield "there was no device work to check"

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._stray:
            terminalreporter.section("vaccel check: outside any test", red=True)
            terminalreporter.write("".join(self._stray))
        counts = self._log.read_counts()
        streams, commands = (sum(entry[key] for entry in counts) for key in ("streams", "commands"))
        terminalreporter.write_line(
            f"vaccel check: saw {_counted(len(counts), 'process', 'es')},"
            f" {_counted(streams, 'stream')} and {_counted(commands, 'command')}"
        )
        for caution in self._cautions(counts):
            terminalreporter.write_line(f"vaccel check: warning: {caution}", yellow=True)

    def close(self) -> None:
        self._new_findings()
        os.environ["VACCEL_CHECK_LOG"] = self._outer_log or os.devnull
        self._server.close()
        self._log.close()
