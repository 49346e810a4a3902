# SPDX-License-Identifier: MIT
"""What CUDA mode costs, what the checker costs when it is on, and its hooks when it is off.

Its setting is fixed when the library is loaded, so for "on" each side is a process, and they take
turns. Two processes of one program differ by more than the hooks cost when it is off, so that is
measured for a call, with both builds in one process.

An argument, "frameworks", "cuda" or "commands", runs that part alone.
"""

import ctypes
import math
import os
import re
import statistics
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import bench

BUILD = Path(os.environ["VACCEL_BUILD"])
COMMANDS = [str(BUILD / "bench/check_commands")]
TORCH = [sys.executable, __file__, "serve"]
CHECKED = {"VACCEL_CHECK": "1"}
CUDA = {"VACCEL_AS_CUDA": "1"}
WORK = {"torch ResNet-18": b"r", "two-stream training step": b"t", "transformer step": b"x"}
ROUNDS = 2000


class Worker:
    """Does a piece of work for each byte that it is sent, and then answers."""

    def __init__(self, command: list[str], environment: dict[str, str]) -> None:
        pipe, environment = subprocess.PIPE, {**os.environ, **environment}
        self.process = subprocess.Popen(command, 0, stdin=pipe, stdout=pipe, env=environment)

    def run(self, work: bytes = b".") -> None:
        assert self.process.stdin and self.process.stdout
        self.process.stdin.write(work)
        if not self.process.stdout.read(1):
            raise RuntimeError(f"{self.process.args!r} has ended")

    def heap_mib(self) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.findall(r"RssAnon:\s*(\d+)", status)[0]) / 1024


def transformer_step() -> Callable[[], None]:
    """A training step of a small language model, whose operators are many and short."""
    import torch
    from torch import nn

    words, width = 1000, 128
    layer = nn.TransformerEncoderLayer(width, 4, 4 * width, dropout=0.0, batch_first=True)
    layers = nn.Embedding(words, width), nn.TransformerEncoder(layer, 2), nn.Linear(width, words)
    model = nn.Sequential(*layers).to("vaccel")
    optimizer = torch.optim.AdamW(model.parameters())
    tokens = torch.randint(words, [8, 33])

    def run() -> None:
        batch = tokens.to("vaccel")
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(
            model(batch[:, :-1]).flatten(0, 1), batch[:, 1:].flatten()
        )
        loss.backward()
        optimizer.step()
        loss.item()

    return run


def serve() -> None:
    import torch_eager

    work = {
        b"r": torch_eager.resnet18("vaccel"),
        b"t": torch_eager.training_step("vaccel"),
        b"x": transformer_step(),
    }
    while choice := os.read(0, 1):
        work[choice]()
        os.write(1, choice)


def checker_on(name: str, checked: Worker, plain: Worker, work: bytes, bar: float) -> None:
    checked.run(work)
    plain.run(work)
    a, b = bench.compare(lambda: checked.run(work), lambda: plain.run(work), seconds=2)
    bench.report(f"checker on, {name}", "ms", a.wall * 1e3, "plain", b.wall * 1e3, at_most=bar)


def hooks_cost() -> None:
    """What the hooks add to a call. This needs a process to itself."""
    bench.equal_terms(1)
    # The engines inherit this, so one that wakes does not take the CPU from the caller.
    os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    os.environ["VACCEL_ENGINES"] = "1"
    ours, theirs = (
        ctypes.CDLL(str(BUILD / f"bench/{name}.so")).time_calls
        for name in ("check_calls", "check_calls_hookless")
    )
    ours.restype = theirs.restype = ctypes.c_double
    # Each side goes first once in a round, and drift within the round cancels.
    rounds = [(ours(), theirs(), theirs(), ours()) for _ in range(ROUNDS)]
    extra = sorted((a + d - b - c) / 2 for a, b, c, d in rounds)
    # The median's 95 per cent interval, whatever the distribution.
    low, high = (extra[ROUNDS // 2 + side * math.isqrt(ROUNDS)] for side in (-1, 1))
    hookless = statistics.median((b + c) / 2 for _, b, c, _ in rounds)
    hooked, note = hookless + statistics.median(extra), f"{low:+.2f} to {high:+.2f} ns"
    bench.report("checker off, a tiny call", "ns", hooked, "no hooks", hookless, note=note)


def flat_memory(name: str, environment: dict[str, str]) -> None:
    worker, sizes = Worker(COMMANDS, environment), []
    for thousands in 100, 900:
        for _ in range(thousands):
            worker.run()
        sizes.append(worker.heap_mib())
    bench.report(
        f"{name}, 1,000,000 commands", "MiB", sizes[1], "100,000 commands", sizes[0], at_most=1.5
    )
    worker.process.communicate()


def frameworks() -> None:
    with ProcessPoolExecutor(1) as pool:
        pool.submit(hooks_cost).result()
    plain, checked = Worker(TORCH, {}), Worker(TORCH, CHECKED)
    for name, work in WORK.items():
        checker_on(name, checked, plain, work, 1.2)
    for worker in plain, checked:
        worker.process.communicate()


def cuda_mode() -> None:
    plain, cuda, checked = (Worker(TORCH, settings) for settings in ({}, CUDA, CUDA | CHECKED))
    for worker in plain, cuda, checked:
        worker.run(b"x")
    a, b = bench.compare(lambda: cuda.run(b"x"), lambda: plain.run(b"x"), seconds=2)
    times = a.wall * 1e3, "vaccel device", b.wall * 1e3
    bench.report("CUDA mode, transformer step", "ms", *times, at_most=1.05)
    checker_on("transformer step in CUDA mode", checked, cuda, b"x", 1.2)
    for worker in plain, cuda, checked:
        worker.process.communicate()


def commands() -> None:
    plain, checked = Worker(COMMANDS, {}), Worker(COMMANDS, CHECKED)
    checker_on("1,000 tiny commands", checked, plain, b".", 8)
    for worker in plain, checked:
        worker.process.communicate()
    flat_memory("checker's memory", CHECKED)
    flat_memory("trace's memory", {"VACCEL_TRACE": os.devnull})


if __name__ == "__main__":
    bench.equal_terms(2)
    for part in sys.argv[1:] or ["frameworks", "cuda", "commands"]:
        {"serve": serve, "frameworks": frameworks, "cuda": cuda_mode, "commands": commands}[part]()
