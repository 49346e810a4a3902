# SPDX-License-Identifier: MIT
"""What Paddle's profiler, and its questions about the device, get from the plug-in."""

import json

import paddle
import pytest
from paddle import profiler
from paddle.profiler.profiler_statistic import StatisticData

import vaccelrt.paddle

pytestmark = pytest.mark.usefixtures("on_vaccel")


def statistics(profile):
    result = profile.profiler_result
    return StatisticData(result.get_data(), result.get_extra_info())


def test_the_summary_has_each_operators_time_on_the_device(capsys, tmp_path):
    x = paddle.ones([64, 64])
    x.exp()
    with profiler.Profiler(on_trace_ready=lambda _: None) as profile:
        for _ in range(3):
            y = x @ x
        y.numpy()
    x.exp()
    summary = statistics(profile).event_summary
    assert {name: x.call for name, x in summary.kernel_items.items()} == {"paddle::matmul": 3}
    products = [x for name, x in summary.items.items() if name.startswith("matmul")]
    assert sum(x.gpu_time for x in products) == summary.kernel_items["paddle::matmul"].gpu_time > 0
    profile.summary()
    assert "paddle::matmul" in capsys.readouterr().out

    profile.export(str(tmp_path / "trace.json"))
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert [x["args"]["bytes"] for x in events if x.get("cat") == "Memcpy"] == [64 * 64 * 4]


def test_the_times_are_the_devices_and_not_those_of_the_calls(tmp_path):
    x = paddle.ones([8])
    stream = paddle.device.current_stream()
    with profiler.Profiler(on_trace_ready=lambda _: None) as profile, vaccelrt.paddle.hold(stream):
        x.exp()
        with profiler.RecordEvent("still held"):
            pass
    profile.export(str(tmp_path / "trace.json"))
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    starts = {x["name"].split("[")[0]: x["ts"] for x in events if x.get("ph") == "X"}
    assert starts["vaccel_launch"] <= starts["still held"] <= starts["paddle::exp"]


def test_a_schedule_gives_each_window_its_own_steps():
    seen = []

    def note(profile):
        seen.append(list(statistics(profile).event_summary.kernel_items))

    x, schedule = paddle.ones([8]), profiler.make_scheduler(closed=1, ready=1, record=1, repeat=2)
    with profiler.Profiler(scheduler=schedule, on_trace_ready=note) as profile:
        for step in x.exp, x.sin, x.cos, x.log, x.tan, x.abs:
            step()
            profile.step()
    assert seen == [["paddle::cos"], ["paddle::abs"]]


def test_properties():
    for device, number in (None, 0), ("vaccel:1", 1), (paddle.CustomPlace("vaccel", 0), 0):
        properties, info = paddle.device.get_device_properties(device), vaccelrt.device_info(number)
        assert properties.name == f"vaccel ({info.name})"
        assert properties.total_memory == info.memory_total
        assert properties.multi_processor_count == info.engines
    assert paddle.device.get_device_capability() == (1, 0)
