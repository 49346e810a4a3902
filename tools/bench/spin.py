# SPDX-License-Identifier: MIT
"""What the time that an idle engine spins does to PyTorch programs, in wall and CPU time.

Each setting is a process with its own build of the library. They take turns in a random order, and
each figure is the median of its ratios to the turn of the same round that never spins.
"""

import os
import random
import statistics
import time
from pathlib import Path

import bench
from check import BUILD, TORCH, WORK, Worker

ROUNDS = int(os.environ.get("VACCEL_BENCH_ROUNDS", "25"))
TURN_SECONDS = 0.04
# Long enough for the last turn's engines, and PyTorch's own threads, to fall asleep.
SETTLE_SECONDS = 0.005


def cpu_seconds(worker: Worker) -> float:
    threads = Path(f"/proc/{worker.process.pid}/task").glob("*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads) * 1e-9


def turn(worker: Worker, work: bytes, steps: int) -> bench.Time:
    cpu, start = cpu_seconds(worker), time.perf_counter()
    for _ in range(steps):
        worker.run(work)
    wall = time.perf_counter() - start
    time.sleep(SETTLE_SECONDS)
    return bench.Time(wall / steps, (cpu_seconds(worker) - cpu) / steps)


def main() -> None:
    bench.equal_terms(2)
    libraries = {int(path.stem): str(path) for path in BUILD.glob("bench/spin/*.so")}
    workers = {us: Worker(TORCH, {"LD_PRELOAD": libraries[us]}) for us in sorted(libraries)}
    for name, work in WORK.items():
        for worker in workers.values():
            turn(worker, work, 2)
        steps = max(1, round(TURN_SECONDS / turn(workers[0], work, 2).wall))
        rounds = [
            {us: turn(workers[us], work, steps) for us in random.sample([*workers], len(workers))}
            for _ in range(ROUNDS)
        ]
        for us in filter(None, workers):
            for index, kind in enumerate(("time", "CPU time")):
                ratios = [turns[us][index] / turns[0][index] for turns in rounds]
                low, middle, high = statistics.quantiles(ratios)
                note = f"quartiles {low:.2f} and {high:.2f}"
                bench.report(f"{name}, {kind}, {us} µs", "of no spin", middle, note=note)
    for worker in workers.values():
        worker.process.communicate()


if __name__ == "__main__":
    main()
