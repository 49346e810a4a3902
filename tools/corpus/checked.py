# SPDX-License-Identifier: MIT
"""Runs a driver under the checker, in forks of a process that has imported what it needs.

The imports take far longer than a driver does. Each run has a log of its own, as each test has
under the pytest plug-in, and its ranks get the environment that torchrun would give them.
"""

import ast
import contextlib
import ctypes
import functools
import gc
import json
import multiprocessing
import multiprocessing.connection
import os
import runpy
import socket
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

import deletion
from vaccelrt._launcher import Log

DRIVERS = Path(__file__).resolve().parent / "drivers"
TIME_LIMIT_SECONDS = 600

Finding = dict[str, Any]
fork = multiprocessing.get_context("fork")
_get_device_properties = torch.cuda.get_device_properties


@dataclass
class Result:
    findings: list[Finding]
    streams: int
    """The most that one rank used."""
    commands: int
    """The fewest that one rank queued."""
    waits: dict[str, str]
    """The library's waits and record_stream calls that were reached: see deletion.intercept()."""
    failure: str | None


@functools.cache
def _properties_from_fork(device: int) -> Any:
    with fork.Pool(1) as pool:
        return pool.apply(_own_properties, [device])


def _own_properties(device: int) -> Any:
    return _get_device_properties(device)


def import_for(driver: str) -> None:
    """Run only the driver's import statements.

    DeepSpeed's import asks for a device's properties. That starts CUDA, which no later fork could
    then use, so another process answers.
    """
    path = DRIVERS / f"{driver}.py"
    module = ast.parse(path.read_bytes())
    module.body = [node for node in module.body if isinstance(node, ast.Import | ast.ImportFrom)]
    torch.cuda.get_device_properties = _properties_from_fork
    exec(compile(module, path, "exec"), {})
    torch.cuda.get_device_properties = _get_device_properties
    gc.freeze()  # Or each fork's first collection would copy the whole heap.


def _rank(
    command: Sequence[str], settings: dict[str, str], folder: str, deleted: str | None, notes: Path
) -> None:
    os.environ.update(settings)
    sys.argv = [str(DRIVERS / f"{command[0]}.py"), *command[1:]]
    reached = deletion.intercept(folder, deleted)
    try:
        runpy.run_path(sys.argv[0], run_name="__main__")
    finally:
        # A forked process runs no destructors, so the checker would not make its last comparisons.
        ctypes.CDLL("libvaccelrt.so.0").vaccel_check_flush(ctypes.byref(ctypes.c_uint()))
        notes.write_text(json.dumps(list(reached.items())))


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


def _wait_for(ranks: Sequence[multiprocessing.process.BaseProcess]) -> str | None:
    """Say what went wrong, if anything. One rank's failure ends the others, which would hang."""
    deadline = time.monotonic() + TIME_LIMIT_SECONDS
    running: dict[object, multiprocessing.process.BaseProcess] = {r.sentinel: r for r in ranks}
    try:
        while running:
            ended = multiprocessing.connection.wait(
                [rank.sentinel for rank in running.values()], deadline - time.monotonic()
            )
            if not ended:
                return f"the driver took more than {TIME_LIMIT_SECONDS} seconds"
            rank = running.pop(ended[0])
            rank.join()
            if rank.exitcode:
                return f"the driver ended with status {rank.exitcode}"
        return None
    finally:
        for rank in running.values():
            rank.kill()
            rank.join()


def run(command: Sequence[str], ranks: int, folder: str, deleted: str | None = None) -> Result:
    """`command` is a driver's name and its arguments. deletion.intercept() takes the last two."""
    with contextlib.closing(Log()) as log, tempfile.TemporaryDirectory() as scratch:
        shared = {
            "VACCEL_CHECK_LOG": log.path,
            "MASTER_ADDR": "127.0.0.1",
            "MASTER_PORT": str(_free_port()),
            "GLOO_SOCKET_IFNAME": "lo",
            "WORLD_SIZE": str(ranks),
            "LOCAL_WORLD_SIZE": str(ranks),
        }
        processes = []
        for rank in map(str, range(ranks)):
            settings = shared | {"RANK": rank, "LOCAL_RANK": rank}
            arguments = command, settings, folder, deleted, Path(scratch, rank)
            processes.append(fork.Process(target=_rank, args=arguments))
            processes[-1].start()
        failure = _wait_for(processes)
        by_cause = {entry["cause"]: entry for entry in log.read_new() if "cause" in entry}
        counts = log.read_counts()
        return Result(
            findings=list(by_cause.values()),
            streams=max((count["streams"] for count in counts), default=0),
            commands=min(count["commands"] for count in counts) if len(counts) >= ranks else 0,
            waits=dict(w for f in Path(scratch).iterdir() for w in json.loads(f.read_text())),
            failure=failure or log.failure(),
        )
