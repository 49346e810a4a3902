# SPDX-License-Identifier: MIT
"""vaccel status, on both back ends."""

import json
import os
import subprocess

import pytest

USAGE = {"memory_used", "contexts", "queues", "buffers", "busy_ns", "load_percent"}
DEVICE = USAGE | {"backend", "index", "isa", "engines", "memory_total", "processes"}

# The child has its parent's descriptors, and must not be listed for them.
WORKER = """\
import json, os, subprocess, threading
def status():
    print(json.dumps(json.loads(subprocess.check_output(["vaccel", "status", "--json"]))))
def work():
    while busy:
        rt.ops.matmul(x, x, out=y)
x, y = rt.zeros((256, 256)), rt.zeros((256, 256))
rt.synchronize()
done, hold = os.pipe()
if not os.fork():
    os.close(hold)
    os._exit(len(os.read(done, 1)))
print(os.getpid())
status()
more = rt.empty(8 << 20, "uint8"), rt.Stream(), rt.Stream()
busy, thread = True, threading.Thread(target=work)
thread.start()
status()
busy = False
thread.join()
"""


def check_worker(output, backend):
    pid, *samples = map(json.loads, output.splitlines())
    seen = []
    for sample in samples:
        assert sample["version"] == 1
        (device,) = (d for d in sample["devices"] if any(p["pid"] == pid for p in d["processes"]))
        (process,) = device["processes"]
        assert (set(device), set(process)) == (DEVICE, USAGE | {"pid", "name"})
        assert (device["backend"], device["index"], process["contexts"]) == (backend, 0, 1)
        assert device["memory_total"] > device["memory_used"] >= process["memory_used"] > 0
        seen.append(process)
    idle, busy = seen
    assert busy["memory_used"] >= idle["memory_used"] + (8 << 20)
    assert busy["queues"] == idle["queues"] + 2
    assert busy["busy_ns"] > idle["busy_ns"]
    assert idle["load_percent"] == 0 < busy["load_percent"]


def test_an_embedded_device(script):
    check_worker(subprocess.check_output(script(WORKER), text=True), "embedded")


@pytest.mark.slow
def test_the_modules_device(vaccel, script):
    program = script(WORKER.replace("256", "32"))
    done = vaccel("vm", "--", *program, env={**os.environ, "VACCEL_BACKEND": "kernel"})
    assert done.returncode == 0, done.stderr
    check_worker(done.stdout, "kernel")


def test_watching_shows_a_process_in_both_tables(build, script):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        script("x = rt.zeros(1); print(flush=True); open(0).read()"), **pipes
    ) as user:
        user.stdout.readline()
        with subprocess.Popen([build / "bin/vaccel", "status", "-w", "0.01"], **pipes) as watch:
            rows = (line for line in watch.stdout if f"embedded 0 in {user.pid} " in line)
            rows = [next(rows).split() for _ in range(4)]
            watch.terminate()
    assert [row[-2] == str(user.pid) for row in rows] == [False, True] * 2
