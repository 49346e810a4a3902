# SPDX-License-Identifier: MIT
"""aclprof writes the timeline of `vaccel trace`."""

import json
import subprocess
import sys

import numpy as np
import pytest

import acl

REPEAT_INITIALIZE, INVALID_FILE, ALREADY_RUN, NOT_RUN = 100002, 100003, 100042, 100043


def events_of(path):
    return json.loads(path.read_text())["traceEvents"]


def named(events, category):
    return [event["name"] for event in events if event.get("cat") == category]


def test_each_run_is_a_timeline_of_its_own_work(aclnn, card, tmp_path):
    prof, x = acl.prof, aclnn.tensor(np.ones(4, "f4"))[0]

    def work(name, *arguments):
        aclnn.queue(name, x, *arguments)
        card.ok(acl.rt.synchronize_stream(card.stream))

    config, stamp, step = (
        prof.create_config([0], 1, 0, 7),
        prof.create_stamp(),
        prof.create_step_info(),
    )
    assert prof.start(config) == NOT_RUN
    card.ok(prof.init(tmp_path / "new/folder"))
    assert (prof.init(tmp_path), prof.stop(config)) == (REPEAT_INITIALIZE, NOT_RUN)
    card.ok(prof.set_stamp_trace_message(stamp, 'a "phase" é, and more', 11))

    work("InplaceExp")
    card.ok(prof.start(config))
    assert prof.start(config) == ALREADY_RUN
    card.ok(prof.get_step_timestamp(step, 0, card.stream) or prof.push(stamp))
    work("InplaceSin")
    card.ok(prof.pop() or prof.get_step_timestamp(step, 1, card.stream) or prof.stop(config))
    work("InplaceExp")
    card.ok(prof.start(config) or prof.mark(stamp))
    range_id = card.value(prof.range_start(stamp))
    work("InplaceCos")
    card.ok(prof.range_stop(range_id) or prof.finalize() or prof.destroy_config(config))
    prof.destroy_stamp(stamp)
    prof.destroy_step_info(step)
    assert prof.mark(stamp) == prof.pop() == 100000

    first, second = map(events_of, sorted(tmp_path.glob("new/folder/PROF_*/trace.json")))
    assert named(first, "stream") == ["aclnnInplaceSin"]
    assert named(first, "range") == ["step", 'a "phase" é', "", "step"]
    assert named(second, "stream") == ["aclnnInplaceCos"]
    assert named(second, "range") == ['a "phase" é'] * 3
    tracks = {event["tid"] for event in second if event["name"] == "thread_name"}
    assert {event["tid"] for event in second if event["ph"] == "X"} <= tracks


def test_a_bad_folder_or_device_is_refused(card, tmp_path):
    (tmp_path / "file").touch()
    assert acl.prof.init(tmp_path / "file") == INVALID_FILE
    assert acl.prof.finalize() == NOT_RUN
    assert not acl.prof.create_config([99], 0, 0, 7)


@pytest.mark.parametrize("traced", [False, True])
def test_a_run_that_is_never_stopped_is_written_at_exit(tmp_path, traced):
    source = """if True:
        import acl
        acl.init(), acl.rt.set_device(0), acl.prof.init(".")
        acl.prof.start(acl.prof.create_config([0], 0, 0, 7))
        acl.rt.memset(acl.rt.malloc(8, 0)[0], 8, 0, 8)"""
    launcher = ["vaccel", "trace", "-o", "whole.json", "--"] if traced else []
    subprocess.run([*launcher, sys.executable, "-c", source], cwd=tmp_path, check=True)
    paths = list(tmp_path.rglob("*.json"))
    assert [named(events_of(path), "stream") for path in paths] == [["fill"]] * (1 + traced)
