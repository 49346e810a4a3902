# SPDX-License-Identifier: MIT
"""Two activations on two engines, beside two processes with one engine each, on two CPUs."""

import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import bench
import qaicrt

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "vaccel")
ROUNDS, INFERENCES = 9, 12


def serve(activations: int) -> None:
    """For each line read, do INFERENCES on each activation, and print their rate."""
    qpc = qaicrt.Qpc(CACHE / "models/resnet18.onnx")
    inferences = qaicrt.InferenceSet(qaicrt.Context([0]), qpc, 0, 2, activations)
    vector, count = qaicrt.InferenceVector(qpc), INFERENCES * activations
    for _ in sys.stdin:
        start = time.perf_counter()
        for number in range(count):
            if number >= 2 * activations:
                _status, handle = inferences.getCompleted()
                assert handle and not _status and not inferences.putCompleted(handle)
            assert not inferences.submit(vector)
        assert not inferences.waitForCompletion()
        print(count / (time.perf_counter() - start), flush=True)


def start(engines: int) -> subprocess.Popen[str]:
    environment = os.environ | {"VACCEL_BACKEND": "embedded", "VACCEL_ENGINES": str(engines)}
    command, pipe = [sys.executable, __file__, str(engines)], subprocess.PIPE
    return subprocess.Popen(command, env=environment, stdin=pipe, stdout=pipe, text=True)


def rate(*servers: subprocess.Popen[str]) -> float:
    for server in servers:
        print(file=server.stdin, flush=True)
    return sum(float(server.stdout.readline()) for server in servers if server.stdout)


def main() -> None:
    bench.equal_terms(2)
    with start(2) as both, start(1) as first, start(1) as second:
        rounds = [(rate(both), rate(first, second)) for _ in range(1 + ROUNDS)]
    ours, theirs = map(statistics.median, zip(*rounds[1:], strict=True))
    name = "ResNet-18, 2 activations on 2 engines"
    bench.report(name, "1/s", ours, "2 processes", theirs, at_least=0.9)


if __name__ == "__main__":
    if len(sys.argv) > 1:
        serve(int(sys.argv[1]))
    else:
        main()
