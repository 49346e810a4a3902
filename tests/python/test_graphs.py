# SPDX-License-Identifier: MIT
import gc
import inspect
import weakref

import numpy as np
import pytest

import vaccelrt as rt


def test_a_fork_a_constant_and_a_callback_replay():
    x, side, calls = rt.zeros(4), rt.Stream(), []
    graph = rt.Graph(rt.Pool())

    def note(failure):
        calls.append(failure)

    with graph.capture() as stream:
        assert stream.is_capturing and not side.is_capturing
        side.wait_stream(stream)
        with side:
            left = rt.ops.mul(x, rt.tensor(np.arange(4, dtype="f4")))
        right = rt.ops.add(x, rt.full(4, 10))
        stream.add_callback(note)
        stream.wait_stream(side)
        y = rt.ops.add(left, right)
    assert (graph.nodes, graph.edges, calls) == (6, 5, [])
    for value in 1, 2:
        x.copy_from([value] * 4)
        graph.replay()
        assert y.numpy().tolist() == [value * i + value + 10 for i in range(4)]
    assert calls == [None, None]

    kept = weakref.ref(note)
    del note
    assert kept()
    graph.close()
    gc.collect()
    assert not kept()


def test_a_model_runs_in_a_graph(small_models):
    with rt.Model(small_models / "affine/affine.onnx") as model:
        x = rt.zeros((2, 4))
        plan, graph = rt.Plan(model, [(2, 4)]), rt.Graph()
        with graph.capture():
            (y,) = plan(x)
        x.copy_from(np.full((2, 4), 3))
        graph.replay()
        assert y.numpy().tolist() == [[7] * 4] * 2


def test_a_refusal_names_its_line_and_spoils_the_capture():
    x, graph = rt.zeros(4), rt.Graph()
    with (
        pytest.raises(rt.CaptureError) as at_end,
        graph.capture(mode="thread_local") as stream,
        pytest.raises(rt.CaptureError, match="pageable") as at_once,
    ):
        line = inspect.currentframe().f_lineno + 1
        x.numpy()
    assert (at_once.value.reason, at_end.value.reason) == (900, 901)
    assert f"{__file__}:{line}" in str(at_once.value)
    assert str(at_once.value) in str(at_end.value)
    assert not stream.is_capturing
    with pytest.raises(rt.InvalidArgument, match="not been captured"):
        graph.replay()


def test_an_exception_ends_the_capture_and_a_graph_captures_once():
    stream, graph = rt.Stream(), rt.Graph()
    with pytest.raises(KeyError), graph.capture(stream):
        raise KeyError
    with pytest.raises(rt.InvalidArgument, match="no mode"), graph.capture(stream, "lax"):
        pass
    event = rt.Event(timing=True, external=True)
    with graph.capture(stream):
        event.record()
    graph.replay()
    event.synchronize()
    assert event.elapsed(event) == 0
    with pytest.raises(rt.InvalidArgument, match="already"), graph.capture():
        pass


def test_the_dump_has_each_node(tmp_path):
    x, graph = rt.zeros(4), rt.Graph()
    with graph.capture():
        rt.ops.softmax(rt.ops.add(x, 1))
    graph.dump(tmp_path / "graph.dot")
    text = (tmp_path / "graph.dot").read_text()
    assert text.startswith("digraph") and "2: softmax" in text and "n1 -> n2;" in text
