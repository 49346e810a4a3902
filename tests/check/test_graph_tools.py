# SPDX-License-Identifier: MIT
"""The shuffler, the tracer and the injector on graphs. The checker's cases are in graphs.c."""

import json
import os
import subprocess

BRANCHES = """\
x, side, order, results = rt.zeros(1), rt.Stream(), [], set()
for attempt in range(12):
    graph = rt.Graph()
    with graph.capture() as stream:
        side.wait_stream(stream)
        rt.ops.cast(1, out=x)
        if {waits}:
            side.wait_stream(stream)
        stream.add_callback(lambda _: order.append("first"))
        with side:
            y = rt.ops.add(x, 1)
        side.add_callback(lambda _: order.append("second"))
        stream.wait_stream(side)
    x.copy_from([0])
    graph.replay()
    results.add(y.numpy().item())
graph.close()
assert order == ["first", "second"] * 12
print(sorted(results))
"""

CHAIN = """\
x, graph = rt.zeros((8, 8)), rt.Graph()
with graph.capture():
    y = rt.ops.softmax(rt.ops.matmul(x, x))
for step in range(3):
    graph.replay()
    rt.synchronize()
    print(step)
"""


def test_the_shuffler_reorders_branches_but_not_edges_or_callbacks(script, check):
    shuffled = {**os.environ, "VACCEL_SHUFFLE": "1"}
    racy = subprocess.run(script(BRANCHES.format(waits=False)), env=shuffled, capture_output=True)
    assert racy.stdout == b"[1.0, 2.0]\n", racy.stderr
    correct = check("--shuffle", "1", *script(BRANCHES.format(waits=True)))
    assert (correct.stdout, correct.report["findings"]) == ("[2.0]\n", [])


def test_the_tracer_draws_the_nodes_inside_each_replay(script, vaccel, tmp_path):
    assert vaccel("trace", "-o", tmp_path / "trace.json", *script(CHAIN)).returncode == 0
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    slices = sorted((event for event in events if event["ph"] == "X"), key=lambda e: e["ts"])
    replays = [event for event in slices if event["name"] == "graph"]
    assert len(replays) == 3
    for replay in replays:
        inside = [e for e in slices if replay["ts"] <= e["ts"] < replay["ts"] + replay["dur"]]
        for category in "node", "engine":
            assert [e["name"] for e in inside if e["cat"] == category] == ["matmul", "softmax"]


def test_the_injector_counts_a_replay_as_one_command(script):
    # The first command is the fill of zeros().
    faulty = {**os.environ, "VACCEL_INJECT": "fail-command=3"}
    done = subprocess.run(script(CHAIN), env=faulty, capture_output=True, text=True)
    assert done.stdout == "0\n"
    assert "injected" in done.stderr
