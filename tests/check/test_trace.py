# SPDX-License-Identifier: MIT
"""vaccel trace, against the Trace Event Format and the rules by which Perfetto reads it."""

import json
import subprocess
from collections import defaultdict
from decimal import Decimal

import pytest

FIELDS = {
    "X": {"pid", "tid", "cat", "name", "ts", "dur", "args"},
    "M": {"pid", "tid", "name", "args"},
    "s": {"pid", "tid", "cat", "name", "ts", "id"},
    "f": {"pid", "tid", "cat", "name", "ts", "id"},
    **{phase: {"pid", "tid", "cat", "name", "ts"} for phase in "BEi"},
    **{phase: {"pid", "tid", "cat", "name", "ts", "id2"} for phase in "be"},
}
LABEL = 'a "b" \\ \n é %s'
PIPELINE = f"""\
from vaccelrt._ffi import unchecked
a, b, x = rt.Stream(), rt.Stream(depth=4), rt.zeros((64, 64))
rt.synchronize()
for step in range(20):
    with a:
        y = rt.ops.matmul(x, x)
    if step % 2:
        a.synchronize()
    b.wait_stream(a)
    label = {LABEL!r}.encode()
    unchecked.vaccel_set_label(label)
    with b:
        rt.ops.relu(y)
    unchecked.vaccel_set_label(None)
rt.synchronize()
"""


class Timeline:
    """Holds the slices of each track in order, and the two slices that each arrow joins."""

    def __init__(self, path):
        events = json.loads(path.read_text(), parse_float=Decimal)["traceEvents"]
        self.tracks, self.names, ends = defaultdict(list), {}, defaultdict(dict)
        self.annotations = []
        for event in events:
            phase, track = event.pop("ph"), (event["pid"], event["tid"])
            assert set(event) == FIELDS[phase]
            if phase == "X":
                event["end"] = event["ts"] + event["dur"]
                self.tracks[track].append(event)
            elif event.get("cat") == "range":
                self.annotations.append({"ph": phase, **event})
            elif phase != "M":
                assert phase not in ends[event["id"]]
                assert event["id"] < 2**53
                ends[event["id"]][phase] = track, event["ts"]
            elif event["name"] == "thread_name":
                self.names[track] = event["args"]["name"]
        for track, slices in self.tracks.items():
            assert track in self.names
            slices.sort(key=lambda event: (event["ts"], -event["dur"]))
            self._check_nesting(slices)
        self.arrows = [self._bind(**arrow) for arrow in ends.values()]

    @staticmethod
    def _check_nesting(slices):
        open_ends = []
        for event in slices:
            open_ends = [end for end in open_ends if end > event["ts"]]
            assert all(event["ts"] <= event["end"] <= end for end in open_ends)
            open_ends.append(event["end"])

    def _bind(self, s, f):
        """A flow starts in its enclosing slice, and by default ends at the next one to begin."""
        (source,) = (event for event in self.tracks[s[0]] if event["ts"] < s[1] < event["end"])
        return source, next(event for event in self.tracks[f[0]] if event["ts"] >= f[1])

    def on(self, kind):
        named = (track for track in self.tracks if self.names[track].startswith(kind))
        return [event["name"] for track in named for event in self.tracks[track]]


@pytest.fixture
def trace(vaccel, tmp_path):
    def run(*command, status=0, options=()):
        done = vaccel("trace", "-o", "out.json", *options, "--", *command, cwd=tmp_path)
        assert done.returncode == status, done.stderr
        return Timeline(tmp_path / "out.json")

    return run


def test_calls_streams_engines_and_arrows(trace, script):
    timeline = trace(*script(PIPELINE))
    assert timeline.on("host").count("vaccel_stream_wait_stream") == 20
    for kind in "stream", "engine":
        assert timeline.on(kind).count("matmul") >= 20
        assert timeline.on(kind).count(LABEL) >= 20
    assert [(s["name"], f["name"]) for s, f in timeline.arrows] == [("matmul", LABEL)] * 20
    assert all(source["end"] <= target["ts"] for source, target in timeline.arrows)


def test_several_processes_share_the_file(trace, script):
    timeline = trace("sh", "-c", 'cd /; "$@" & "$@"; wait', "sh", *script(PIPELINE))
    assert len({pid for pid, _ in timeline.tracks}) == 2
    assert len(timeline.arrows) == 40


def test_a_crash_keeps_what_was_waited_for(trace, script):
    timeline = trace(*script(PIPELINE + "import os; os.kill(os.getpid(), 9)"), status=137)
    assert timeline.on("stream").count("matmul") == 20


def test_under_the_checker_and_a_shuffle(trace, script):
    assert len(trace("vaccel", "check", "--shuffle", "3", *script(PIPELINE)).arrows) == 20


def test_cancelled_work_is_not_drawn(trace, script):
    source = """\
        with rt.Context() as context:
            x, stream = rt.zeros(4), rt.Stream()
            context.synchronize()
            gate = stream.hold()
            with stream:
                rt.ops.matmul(x.reshape((2, 2)), x.reshape((2, 2)))
        context.close()
    """
    timeline = trace(*script(source))
    assert timeline.on("engine")
    assert "matmul" not in timeline.on("")


def test_get_and_set_calls_are_drawn_only_if_asked_for(trace, script):
    usual = set(trace(*script(PIPELINE)).on("host"))
    every = set(trace(*script(PIPELINE), options=["--all-calls"]).on("host"))
    assert {"vaccel_stream_get_current", "guard_streams"} <= every
    assert {"vaccel_launch", "vaccel_stream_wait_stream"} <= usual <= every
    assert not any({"get", "set", "guard"} & set(call.split("_")) for call in usual)


def test_a_child_with_an_empty_environment_is_traced(trace, script, build):
    timeline = trace("env", "-i", f"PYTHONPATH={build}/python", *script(PIPELINE))
    assert timeline.on("stream").count("matmul") == 20


def test_half_an_event_from_a_killed_process_is_left_out(trace, script):
    command = (
        """printf '{"ph":"X","pi' | tee -a "$VACCEL_TRACE"; "$@"; printf { >>"$VACCEL_TRACE" """
    )
    assert len(trace("sh", "-c", command, "sh", *script(PIPELINE)).arrows) == 20


def test_a_program_with_no_device_gives_an_empty_timeline(trace):
    assert trace("true").tracks == {}


ANNOTATIONS = f"""\
import os, threading
from vaccelrt._ffi import unchecked as c
push, pop = c.vaccel_trace_range_push, c.vaccel_trace_range_pop
assert [pop(), push(b"outer"), push({LABEL!r}.encode()), pop()] == [-1, 0, 1, 1]
first, second = c.vaccel_trace_range_start(b"first"), c.vaccel_trace_range_start(None)
assert 0 != first != second != 0
def other_thread():
    c.vaccel_trace_range_end(first)
    depths.append(pop())
depths, thread = [], threading.Thread(target=other_thread)
thread.start()
thread.join()
assert depths == [-1]
c.vaccel_trace_range_end(first)
if not os.fork():
    assert pop() == 0
    c.vaccel_trace_mark(b"child")
    os._exit(0)
assert os.wait()[1] == 0
assert [pop(), pop()] == [0, -1]
"""


def test_ranges_and_marks_need_no_device(trace, script):
    events = sorted(trace(*script(ANNOTATIONS)).annotations, key=lambda event: event["ts"])
    assert [(event["ph"], event["name"]) for event in events] == [
        *[("B", "outer"), ("B", LABEL), ("E", "")],
        *[("b", "first"), ("b", ""), ("e", "first")],
        *[("i", "child"), ("E", "")],
    ]
    assert events[3]["id2"] == events[5]["id2"] != events[4]["id2"]


def test_ranges_have_their_depths_with_no_trace(script):
    subprocess.run(script(ANNOTATIONS), check=True, timeout=60)
