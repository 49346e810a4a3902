# SPDX-License-Identifier: MIT
"""Paddle's CUDAGraph on vaccel."""

import contextlib

import numpy as np
import paddle
import paddle.nn.functional as F
import pytest
from paddle.device.cuda.graphs import CUDAGraph, is_cuda_graph_supported

pytestmark = pytest.mark.usefixtures("on_vaccel")


@contextlib.contextmanager
def captured(**options):
    graph = CUDAGraph(**options)
    graph.capture_begin()
    try:
        yield graph
    finally:
        graph.capture_end()


@pytest.mark.parametrize("mode", ["global", "thread_local", "relaxed"])
def test_only_a_replay_runs_the_work_and_it_sees_new_inputs(mode, tmp_path):
    assert is_cuda_graph_supported()
    x, total = paddle.ones([3]), paddle.zeros([3])
    with captured(mode=mode) as graph:
        assert paddle.device.is_current_stream_capturing()
        total.add_(x * 2 + 1)
    assert total.tolist() == [0] * 3
    for value in 1, 10:
        x.fill_(value)
        graph.replay()
    assert total.tolist() == [24] * 3
    graph.print_to_dot_files(str(tmp_path))
    assert "paddle::scale" in (tmp_path / "segment_0.dot").read_text()
    graph.reset()


def test_a_side_stream_joins_the_capture():
    x, main, side = paddle.ones([3]), paddle.device.current_stream(), paddle.device.Stream()
    with captured() as graph:
        doubled = x * 2
        side.wait_stream(main)
        with paddle.device.stream_guard(side):
            branch = doubled + 1
        main.wait_event(kept := side.record_event())
        y = branch * doubled
    del kept
    x.fill_(3)
    graph.replay()
    assert y.tolist() == [42] * 3


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_a_cpu_kernel_runs_in_each_replay(dtype):
    x, whole = paddle.ones([3], dtype), paddle.zeros([2, 3], dtype)
    weight = paddle.full([], 0.5, dtype)
    with captured() as graph:
        y = (x + 1).cumsum() * 2
        whole[1].lerp_(y, weight)
    for value in 1, 3:
        x.fill_(value)
        graph.replay()
    assert y.tolist() == [8, 16, 24]
    assert whole.tolist() == [[0, 0, 0], [5, 10, 15]]


@pytest.mark.parametrize("rule", ["Momentum", "AdamW", "RMSProp"])
def test_a_training_step_with_dropout_replays_to_the_eager_results(rule):
    def train(use_graph):
        paddle.seed(0)
        layers = paddle.nn.Linear(4, 8), paddle.nn.BatchNorm1D(8), paddle.nn.Dropout()
        model = paddle.nn.Sequential(*layers, paddle.nn.Linear(8, 3))
        optimizer = getattr(paddle.optimizer, rule)(0.05, parameters=model.parameters())
        x, labels, losses = paddle.randn([6, 4]), paddle.arange(6) % 3, []

        def step():
            loss = F.cross_entropy(model(x), labels)
            loss.backward()
            optimizer.step()
            optimizer.clear_grad()
            return loss

        step()
        if use_graph:
            with captured() as graph:
                loss = step()
        for _ in range(4):
            x.scale_(-1.5)
            if use_graph:
                graph.replay()
            else:
                loss = step()
            losses.append(loss.item())
        return np.concatenate([losses, *(x.numpy().ravel() for x in model.parameters())])

    with pytest.warns(UserWarning, match="global mean"):
        np.testing.assert_array_equal(train(True), train(False))


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("x.sum().item()", "captur"),
        ("x.numpy()", "captur"),
        ("paddle.device.synchronize()", "wait for all streams"),
        ("paddle.device.current_stream().record_event().synchronize()", "Event.synchronize"),
        ("paddle.nonzero(x)", "nonzero, whose result's size depends on the data"),
        ("paddle._C_ops.flash_attn(q, q, q, None, None, 0.5, False, False, False, '')", "dropout"),
        ("adam.step()", "Adam's first step"),
    ],
)
def test_what_cannot_be_captured_is_refused_and_the_program_goes_on(statement, message):
    x, weight = paddle.ones([3]), paddle.create_parameter([3], "float32")
    weight.sum().backward()
    names = {"paddle": paddle, "x": x, "q": paddle.ones([1, 2, 1, 4])}
    names["adam"] = paddle.optimizer.Adam(parameters=[weight])
    with pytest.raises(OSError, match=message), captured():
        exec(statement, names)
    assert not paddle.device.is_current_stream_capturing()
    with captured() as graph:
        y = x + 1
    graph.replay()
    assert y.tolist() == [2] * 3


def test_a_replay_under_the_checker_and_a_cpu_kernel_that_fails_in_one(script):
    source = """
import paddle
from paddle.device.cuda.graphs import CUDAGraph
paddle.set_device("vaccel")
x, index, graph = paddle.arange(3.0), paddle.to_tensor([2]), CUDAGraph()
graph.capture_begin()
y = paddle.gather(x * 2, index) + 1
graph.capture_end()
for _ in range(2):
    graph.replay()
    print(y.item(), flush=True)
    index.fill_(7)
"""
    done = script("-c", source, VACCEL_CHECK="1")
    assert done.stdout == "5.0\n"
    assert done.stderr.startswith("vaccel: paddle::gather failed in a graph's replay")
    assert done.returncode == 1
