# SPDX-License-Identifier: MIT
"""torch.distributed's all_reduce between two processes: on vaccel, and by Gloo on CPU tensors.

Both processes are on the same two CPUs, and wait for each result before the next call. Rank 0 times
the calls, and tells rank 1 through a pipe which to make.
"""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial

import torch
import torch.distributed as dist

import bench

# The name, the bytes, the calls for each word down the pipe, and the most of Gloo's time to take.
SIZES = ("4 KiB", 4 << 10, 200, 1 / 5), ("64 MiB", 64 << 20, 1, 1 / 2)


def all_reduces(device: str, size: int, calls: int) -> Callable[[], None]:
    x = torch.full([size // 4], dist.get_rank() + 1.0, device=device)
    dist.all_reduce(x)
    assert x.eq(3).all()
    x.zero_()
    wait = torch.cpu.synchronize if device == "cpu" else torch.vaccel.current_stream().synchronize

    def run() -> None:
        for _ in range(calls):
            dist.all_reduce(x)
            wait()

    return run


def join(rank: int, store: str) -> list[Callable[[], None]]:
    """For each size, vaccel's side and then Gloo's."""
    torch.set_num_threads(1)
    backend = "cpu:gloo,vaccel:vaccel"
    dist.init_process_group(backend, init_method=f"file://{store}", rank=rank, world_size=2)
    return [all_reduces(on, size, calls) for _, size, calls, _ in SIZES for on in ("vaccel", "cpu")]


def lead(store: str) -> None:
    bench.equal_terms(2)
    command = sys.executable, __file__, store
    with subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0) as follower:
        sides = join(0, store)

        def both(side: int) -> None:
            assert follower.stdin
            follower.stdin.write(bytes([side]))
            sides[side]()

        for place, (name, _, calls, bar) in enumerate(SIZES):
            ours, gloo = bench.compare(partial(both, 2 * place), partial(both, 2 * place + 1), 3)
            unit, each = ("us", 1e6 / calls) if calls > 1 else ("ms", 1e3)
            note = f"one rank's CPU time {ours.cpu * each:.1f} against {gloo.cpu * each:.1f} {unit}"
            times = ours.wall * each, "Gloo", gloo.wall * each
            bench.report(f"all-reduce, {name}", unit, *times, at_most=bar, note=note)


def follow(store: str) -> None:
    sides = join(1, store)
    while side := sys.stdin.buffer.read(1):
        sides[side[0]]()


if __name__ == "__main__":
    if sys.argv[1:]:
        follow(sys.argv[1])
    else:
        with tempfile.TemporaryDirectory() as folder:
            lead(f"{folder}/store")
    dist.destroy_process_group()
