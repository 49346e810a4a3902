# SPDX-License-Identifier: MIT
"""What needs a process of its own. Importing Paddle is slow, so each one does several things."""

import os
import sys

import pytest

EXAMPLE = "Documentation/examples/paddle_lenet.py"


def test_the_checker_is_silent_on_the_example(script, root):
    done = script(root / EXAMPLE, VACCEL_CHECK="1")
    assert (done.returncode, done.stderr) == (0, "")
    assert "accuracy 1.00 on Place(vaccel:0)" in done.stdout


def test_the_checker_lets_empty_tensors_be_filled_in_any_way(script):
    source = """
import paddle
paddle.set_device("vaccel")
def empty():
    return paddle.empty([3, 3])
ones, mask = paddle.ones([3, 3]), paddle.arange(3) > 0
x = empty(); x[0] = 1; x[1:] = ones[1:]; x.sum()
x = empty(); x[mask] = 1; x[~mask] = 2; x.sum()
x = empty(); x[:, 0].fill_(1); x[:, 0].sum()
x = empty(); x[1].fill_(1); x[1].numpy()
empty().uniform_().sum(), empty().bernoulli_().sum(), empty().copy_(ones, True)
paddle.addmm(empty(), ones, ones, beta=0).sum()

paddle.device.synchronize()
with paddle.device.stream_guard(paddle.device.Stream()):
    ones._copy_to(paddle.CPUPlace(), False)
print(ones.add_(ones).sum().item())
"""
    done = script("-c", source, VACCEL_CHECK="1")
    assert (done.returncode, done.stderr, done.stdout) == (0, "", "18.0\n")


def test_another_device_and_leaving_in_mid_epoch(script):
    source = """
import numpy as np, paddle
assert paddle.get_device() == "cpu"
paddle.set_device("vaccel:0")
early = paddle.to_tensor([1, 2], place=paddle.CustomPlace("vaccel", 2))
print(early + 1)
paddle.set_device("vaccel:2")
print(paddle.full([2], 7))
for workers in 0, 1:
    data = [np.full(1000, i, "float32") for i in range(500)]
    batches = iter(paddle.io.DataLoader(data, batch_size=2, num_workers=workers))
    for i in range(3):
        batch = next(batches)
        assert batch.place.custom_device_id() == 2
        assert batch.mean().item() == 2 * i + 0.5
"""
    done = script("-c", source, VACCEL_DEVICES="3", VACCEL_CHECK="1")
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.count("Place(vaccel:2)") == 2
    assert "[2, 3]" in done.stdout
    assert "[7., 7.]" in done.stdout


@pytest.mark.parametrize(
    ("prelude", "environment", "message"),
    [
        pytest.param(
            "import vaccelrt.paddle._plugin as plugin; plugin.PADDLE_VERSION = '1.2.3'",
            {},
            "needs paddlepaddle 1.2.3, but this is",
            id="version",
        ),
        pytest.param("", {"VACCEL_BACKEND": "abacus"}, "abacus", id="device"),
        pytest.param(
            "",
            {"CXX": "no-such-compiler", "XDG_CACHE_HOME": os.devnull},
            "'no-such-compiler' is not installed",
            id="compiler",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_trouble_waits_for_first_use(script, prelude, environment, message):
    source = f"""{prelude}
import paddle
paddle.set_device("cpu")
print(paddle.ones([3]).sum().item())
paddle.set_device("vaccel")
"""
    done = script("-c", source, **environment)
    assert done.stdout == "3.0\n"
    assert message in done.stderr.splitlines()[-1]


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_through_the_driver(vaccel):
    source = """
import numpy as np, paddle, vaccelrt
from paddle.vision.models import LeNet
model, x = LeNet(), paddle.randn([2, 1, 28, 28])
model(x).sum().backward()
expected = model.parameters()[0].grad.numpy()
model.clear_gradients()
paddle.set_device("vaccel")
model.to("vaccel")
with paddle.device.stream_guard(paddle.device.Stream()):
    model(x.to("vaccel")).sum().backward()
    np.testing.assert_allclose(model.parameters()[0].grad.numpy(), expected, 1e-3, 1e-3)
from paddle.device.cuda.graphs import CUDAGraph
total, graph = paddle.zeros([2]), CUDAGraph()
graph.capture_begin()
total.add_(total + 1)
graph.capture_end()
for expected in 1, 3:
    graph.replay()
    assert total.tolist() == [expected] * 2
print(vaccelrt.device_info(0).name, vaccelrt.device_info(0).commands > 20)
"""
    done = vaccel("vm", "--", sys.executable, "-c", source)
    assert done.returncode == 0, done.stderr
    assert "/dev/vaccel0 True" in done.stdout


def test_a_setting_makes_vaccel_the_default_device(script):
    source = """
import paddle
print(paddle.get_device(), paddle.ones([2]).place, paddle.cuda.device_count())
print(paddle.device.get_device_name())
"""
    environment = {"VACCEL_DEVICES": "3", "VACCEL_VISIBLE_DEVICES": "2,0"}
    done = script("-c", source, VACCEL_PADDLE_DEFAULT="1", **environment)
    expected = ["vaccel:0 Place(vaccel:0) 2", "vaccel (embedded device 2)"]
    assert done.stdout.splitlines() == expected, done.stderr


def test_a_default_device_that_cannot_be_used_fails_the_import(script):
    done = script("-c", "import paddle", VACCEL_PADDLE_DEFAULT="1", VACCEL_VISIBLE_DEVICES="one")
    assert "VACCEL_VISIBLE_DEVICES=one is not a list" in done.stderr.splitlines()[-1]


def test_a_cpu_program_is_left_alone(script):
    source = """
import paddle, vaccelrt
from paddle.device.cuda import graphs
from paddle.distributed.launch.context.device import Device
with paddle.profiler.Profiler(on_trace_ready=lambda _: None):
    print((paddle.ones([2]) + 1).place)
print(paddle.cuda.is_available(), paddle.cuda.device_count(), paddle.cuda.is_initialized())
print(graphs.is_cuda_graph_supported(), Device.parse_device().dtype)
print(paddle.device.get_all_custom_device_type(), paddle.device.device_count())
paddle.set_device("vaccel")
with paddle.profiler.Profiler(on_trace_ready=lambda _: None):
    print((paddle.ones([2]) + 1).place, paddle.cuda.device_count())
"""
    done = script("-c", source, VACCEL_DEVICES="2")
    expected = ["Place(cpu)", "False 0 False", "False cpu", "['vaccel'] 2", "Place(vaccel:0) 2"]
    assert done.stdout.splitlines() == expected, done.stderr


@pytest.mark.slow
@pytest.mark.parametrize("pir", ["1", "0"], ids=["pir", "old_executor"])
def test_a_static_program_learns_with_no_race(script, pir):
    source = """
import numpy as np, paddle
from paddle.static.nn import while_loop
paddle.enable_static()
for device in "cpu", "vaccel":
    paddle.set_device(device)
    paddle.seed(0)
    with paddle.static.program_guard(paddle.static.Program(), paddle.static.Program()):
        layers = paddle.nn.Linear(4, 4), paddle.nn.BatchNorm1D(4), paddle.nn.Dropout()
        y = paddle.nn.Sequential(*layers)(paddle.static.data("x", [5, 4]))
        if paddle.framework.in_pir_mode():
            step = lambda n, y: (n + 1, y.sin())
            _, y = while_loop(lambda n, _: n < 2, step, [paddle.zeros([1]), y])
        loss = (y - 1).square().mean()
        paddle.optimizer.Adam(0.1, epsilon=1e-3).minimize(loss)
        executor = paddle.static.Executor(device)
        executor.run(paddle.static.default_startup_program())
        feed = {"x": np.sin(np.arange(20, dtype="f4")).reshape(5, 4)}
        print(*(executor.run(feed=feed, fetch_list=[loss])[0] for _ in range(8)))
"""
    done = script("-c", source, FLAGS_enable_pir_api=pir, VACCEL_CHECK="1")
    assert done.returncode == 0, done.stderr
    assert "vaccel check" not in done.stderr
    on_cpu, on_vaccel = ([float(x) for x in line.split()] for line in done.stdout.splitlines())
    assert on_vaccel == pytest.approx(on_cpu, rel=1e-3)
    assert on_vaccel[-1] < 0.8 * on_vaccel[0]
