# SPDX-License-Identifier: MIT
"""vaccel check --advise. In each script, a comment names the advice that its line must get."""

import json
import re
import sys

import pytest

PRELUDE = """\
import os, subprocess, sys, threading
def put(stream, x):
    with stream:
        rt.ops.cast(1, out=x)
def fresh():
    return rt.Stream(), rt.Stream(), rt.empty(4), rt.empty(4)
"""

WAITS = """
a, b, x, y = fresh()
for i in range(3):
    put(a, x)
    b.wait_stream(a)  # stream-wait remove 3
    put(b, y)
    a.wait_stream(a)  # stream-wait remove 3
rt.synchronize()  # device-synchronize streams-wait 1
put(a, y)

for i in range(3):
    put(a, x)
    b.wait_stream(a)
    put(b, x if i == 2 else rt.empty(4))
a.wait_stream(b)
b.wait_stream(a)  # stream-wait remove 1

with a:
    rt.ops.cast(2, out=x)
    rt.ops.cast(2, out=y)
b.wait_stream(a)  # stream-wait earlier-event 1
put(b, x)
os._exit(7)
"""

UNSEEN = """
a, b, x, y = fresh()
pinned = rt.empty(4, pinned=True)
put(a, x)
b.wait_stream(a), a.synchronize()
put(b, x)
b.synchronize()  # synchronize streams-wait 1

put(a, x)
b.wait_stream(a)
while not b.query():
    pass
put(rt.current_stream(), x)
rt.synchronize()
assert rt.current_stream().query() and a.query() and b.query()

start, end = rt.Event(timing=True), rt.Event(timing=True)
put(a, x)
a.synchronize()
start.record(a)
put(b, y)
a.wait_stream(b)
end.record(a)
end.synchronize()
start.elapsed(end)

put(a, pinned)
a.synchronize()
a.synchronize()  # synchronize remove 1

put(a, pinned)
put(b, y)
rt.synchronize()  # device-synchronize one-stream 1
os._exit(0)
"""

THREADS = """
a, pinned = rt.Stream(), rt.empty(4, pinned=True)
put(a, pinned)
thread = threading.Thread(target=lambda: a.synchronize())
thread.start()
thread.join()
a.synchronize()
os._exit(0)
"""

GRAPHS = """
a, b, x, y = fresh()
z, pool = rt.empty(4), rt.Pool()
put(a, x)
def capture(out, pool):
    graph = rt.Graph(pool)
    with graph.capture(a):
        rt.ops.cast(rt.ops.cast(x, "float64"), out=out)
        b.wait_stream(a)
        a.wait_stream(b)
    return graph
first, second = capture(y, pool), capture(z, pool)

first.replay(a)
b.wait_stream(a)
second.replay(b)
a.wait_stream(b)
put(a, z)
b.wait_stream(a)  # stream-wait remove 1
put(b, rt.empty(4))
os._exit(0)
"""

CHILDREN = """
if len(sys.argv) == 1:
    for argument in "needs", "spares":
        subprocess.run([sys.executable, __file__, argument], env={"PYTHONPATH": ":".join(sys.path)})
    sys.exit()
a, b, x, y = fresh()
put(a, x)
b.wait_stream(a)
put(b, x if sys.argv[1] == "needs" else y)
a.wait_stream(b)  # stream-wait remove 2
os._exit(0)
"""

ACL = """
import acl
acl.init()
acl.rt.set_device(0)
a, b, done = acl.rt.create_stream()[0], acl.rt.create_stream()[0], acl.rt.create_event()[0]
x, _ = acl.rt.malloc(64, 0)
acl.rt.memset_async(x, 64, 0, 64, a)
acl.rt.record_event(done, a)
acl.rt.synchronize_stream(a)  # synchronize streams-wait 1
acl.rt.memset_async(x, 64, 0, 64, b)
acl.rt.destroy_stream(b)
acl.rt.destroy_stream(a)
acl.rt.free(x)
"""

PADDLE = """
import os, paddle
paddle.set_device("vaccel")
x, side = paddle.ones([8]), paddle.device.Stream()
for _ in range(3):
    x.sum().item()  # download remove 3
    paddle.device.synchronize()  # device-synchronize remove 3
    side.wait_stream(paddle.device.current_stream())  # stream-wait remove 3
    paddle.cumprod(x, 0)
os._exit(0)
"""

TORCH = """
import torch
main, side = torch.cuda.current_stream(), torch.cuda.Stream()
x = torch.ones(8, device="cuda")
weight = torch.ones(8, device="cuda", requires_grad=True)
for _ in range(2):
    x.sum().item()  # value remove 2
    x.cpu()  # download remove 2
    torch.ones(8).cuda()  # upload remove 2
    x[x > 0]  # shape remove 2
    x.cumprod(0).sort()
    torch.cuda.synchronize()  # device-synchronize remove 2
    side.wait_stream(main)  # stream-wait remove 2

side.wait_stream(main)  # stream-wait remove 1
x.add_(1)
side.wait_stream(main)
with torch.cuda.stream(side):
    y = x * weight
main.wait_stream(side)
y.backward(y.detach() * x)

pinned = torch.ones(8).pin_memory()
x.copy_(pinned, non_blocking=True)
x.sum().item()  # value earlier-event 1
pinned.zero_()
"""


def expected_in(path):
    lines = enumerate(path.read_text().splitlines(), 1)
    found = ((n, re.search(r"\S +(?:#|/\*) (\S+) (\S+) (\d+)", line)) for n, line in lines)
    return {(n, *match.groups()) for n, match in found if match}


def given_in(report):
    return {(a["line"], a["kind"], a["change"], str(a["count"])) for a in report["advice"]}


def advice_of(report, change):
    return next(advice for advice in report["advice"] if advice["change"] == change)


def test_each_change_is_found_and_is_no_error(check, script, tmp_path):
    command = script(PRELUDE + WAITS)
    done = check("--advise", "--sarif", tmp_path / "report.sarif", *command)
    report = done.report
    assert given_in(report) == expected_in(command[1])
    assert (done.returncode, report["version"], report["findings"]) == (7, 1, [])
    assert all(advice["text"] in done.stderr for advice in report["advice"])
    assert "5 pieces of advice on waits" in done.stderr

    event = advice_of(report, "earlier-event")
    assert event["after"]["line"] == event["line"] - 2
    assert "Event.record() and Stream.wait_event()" in event["fix"]
    streams = advice_of(report, "streams-wait")
    assert streams["waiting"] == ["stream 1 of device 0"]
    assert streams["awaited"] == ["stream 2 of device 0"]
    results = json.loads((tmp_path / "report.sarif").read_text())["runs"][0]["results"]
    assert [result["level"] for result in results] == ["note"] * 5


def test_there_is_none_unless_it_is_asked_for(check, script):
    done = check(*script(PRELUDE + WAITS))
    assert "advice" not in done.report
    assert "advice" not in done.stderr


@pytest.mark.parametrize(
    "source", [UNSEEN, THREADS, GRAPHS, CHILDREN], ids=["unseen", "threads", "graphs", "children"]
)
def test_a_wait_that_may_be_needed_is_left_alone(check, script, source):
    command = script(PRELUDE + source)
    done = check("--advise", *command)
    assert done.returncode == 0, done.stderr
    assert given_in(done.report) == expected_in(command[1])


def test_a_wait_for_a_collective_is_left_alone(check, build, root):
    done = check("--advise", build / "tests/check/advice_ranks")
    assert (done.returncode, done.report["processes"]) == (0, 2), done.stderr
    assert given_in(done.report) == expected_in(root / "tests/check/advice_ranks.c")


def test_acl_gets_advice_in_its_own_words(check, script):
    command = script(ACL)
    report = check("--advise", *command).report
    assert given_in(report) == expected_in(command[1])
    assert "acl.rt.stream_wait_event()" in report["advice"][0]["fix"]


@pytest.mark.slow
def test_paddle_gets_advice_on_the_programs_own_waits(check, script, paddle_environment):
    command = script(PADDLE)
    report = check("--advise", *command, env=paddle_environment).report
    assert given_in(report) == expected_in(command[1])
    assert "paddle.where()" in report["advice"][0]["fix"]


def test_a_line_can_be_suppressed(check, script, tmp_path):
    command = script(PRELUDE + WAITS)
    first, *rest = sorted(expected_in(command[1]))
    (tmp_path / "known").write_text(f"needless-wait:script.py:{first[0]}\n")
    report = check("--advise", "--suppress", tmp_path / "known", *command).report
    assert (given_in(report), report["unused_suppressions"]) == (set(rest), [])


def test_pytorch_gets_advice_in_its_own_words(check, script):
    command = script(TORCH)
    done = check("--advise", "--cuda", *command)
    assert done.returncode == 0, done.stderr
    assert given_in(done.report) == expected_in(command[1])
    fixes = {advice["kind"]: advice["fix"] for advice in done.report["advice"]}
    assert "non_blocking=True" in fixes["upload"]
    assert "torch.where()" in fixes["shape"]


@pytest.mark.slow
def test_the_manuals_example(check, root):
    examples = root / "Documentation/examples"
    done = check("--advise", sys.executable, "waits.py", cwd=examples)
    printed = re.sub(r"\S*/waits.py", "waits.py", done.stderr)
    assert printed == (examples / "waits.txt").read_text()
