# SPDX-License-Identifier: MIT
"""Programs, queues, retained state, the descriptor and qaic.Session."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx.parser
import pytest

import qaic
import QAicApi_pb2 as aicapi
import qaicrt
from qaicrt import QBuffer, QStatus

OK, INVAL = QStatus.QS_SUCCESS, QStatus.QS_INVAL
SKIP = np.array([])
PADDING = 2**31 - 1
CACHE = """
cache (int64[seq, 1] at, float[seq] x, float[ctx] past)
=> (float[seq] y, float[ctx] past_RetainedState) {
    y = DOMAIN.Read(past, at)
    past_RetainedState = DOMAIN.Write(past, at, x)
}
<domain: "DOMAIN", opset_import: ["" : 17]> Read (d, i) => (y) { y = GatherND(d, i) }
<domain: "DOMAIN", opset_import: ["" : 17]> Write (d, i, x) => (y) { y = ScatterND(d, i, x) }
"""
GROWING = """
grow (int64[n] at, float[m] past) => (float[k] past_RetainedState) {
    table = Constant<value = float[3] {1, 2, 3}>()
    new = Gather(table, at)
    past_RetainedState = Concat<axis = 0>(past, new)
}"""
SQUARE = "square (float[batch, 2] x) => (float[batch, 2] y) { y = Mul(x, x) }"


def save(folder, graph, specializations=None, domain="com.qualcomm.cloud"):
    text = f'<ir_version: 8, opset_import: ["" : 17, "DOMAIN" : 1]> {graph}'
    (folder / "qpc").mkdir()
    onnx.save(onnx.parser.parse_model(text.replace("DOMAIN", domain)), folder / "qpc/model.onnx")
    if specializations:
        text = json.dumps({"specializations": specializations}, indent=1)
        (folder / "specializations.json").write_text(text, "utf-8-sig", newline="\r\n")
    return folder / "qpc"


class Runner:
    def __init__(self, path):
        self.context = qaicrt.Context([0])
        self.queue = qaicrt.Queue(self.context, 0)
        self.program = qaicrt.Program(self.context, None, qaicrt.Qpc(path))
        assert self.program.load() == self.program.activate() == OK

    def start(self, *arrays):
        exec = qaicrt.ExecObj(self.context, self.program)
        dimensions = qaicrt.BufferDimensionsVecRef((each.itemsize, each.shape) for each in arrays)
        assert exec.setData([QBuffer(each) for each in arrays], dimensions) == OK
        assert self.queue.enqueue(exec) == OK
        return exec

    def step(self, at, x, past=SKIP, after=SKIP):
        """Swap `x` with what the cache has at the places `at`."""
        y = np.zeros(len(at), "f4")
        exec = self.start(np.array(at)[:, None], np.array(x, "f4"), past, y, after)
        return exec.waitForCompletion() or y.tolist()


@pytest.fixture
def cache(tmp_path):
    prefill = {"name": "a, {b}", "symbols": {"seq": "2", "ctx": "4"}}
    return save(tmp_path, CACHE, [prefill, {"seq": 1, "ctx": 4}])


def test_the_descriptor_has_each_specialization(cache):
    status, data = qaicrt.Qpc(cache).getIoDescriptor()
    descriptor = aicapi.IoDesc.FromString(bytes(data))
    at, _, past, y, _ = descriptor.selected_set.bindings
    assert (status, at.name, at.dims, at.size, at.type) == (
        OK,
        "at",
        [2, 1],
        16,
        aicapi.INT64_I_TYPE,
    )
    assert (at.dir, y.dir) == (aicapi.BUFFER_IO_TYPE_INPUT, aicapi.BUFFER_IO_TYPE_OUTPUT)
    assert (past.index, past.is_partial_buf_allowed, y.is_partial_buf_allowed) == (2, True, False)
    assert [each.shapes[3].dims for each in descriptor.allowed_shapes] == [[2], [1]]


@pytest.mark.parametrize("text", ["", '{"specializations": [{"seq": "-1"}]}', '{"a": [{"b": 1}'])
def test_bad_specializations_are_named(cache, text):
    (cache / "specializations.json").write_text(text)
    with pytest.raises(RuntimeError, match=r"specializations\.json is no list|seq cannot be"):
        qaicrt.Qpc(cache)


def test_state_stays_until_deactivation(cache):
    runner, after = Runner(cache), np.zeros(4, "f4")
    assert runner.step([0, 3], [5, 6]) == [0, 0]
    assert runner.step([3], [7], after=after) == [6]
    assert after.tolist() == [5, 0, 0, 7]
    assert runner.step([1], [9], past=np.arange(4, dtype="f4")) == [1]
    assert runner.step([1, 2], [0, 0]) == [9, 2]
    exec = runner.start(np.array([[0]]), np.ones(1, "f4"), SKIP, SKIP, SKIP)
    assert runner.queue.enqueue(exec) == INVAL
    assert runner.program.deactivate() == exec.waitForCompletion() == OK
    assert runner.queue.enqueue(exec) == exec.waitForCompletion() == INVAL
    assert runner.program.activate() == OK
    assert runner.step([0, 3], [1, 1]) == [0, 0]
    assert runner.program.unload() == OK


def test_failures_leave_the_state(cache, capsys):
    runner = Runner(cache)
    runner.step([0, 1], [5, 6])
    assert runner.step([0, 1, 2], [1, 1, 1]) == INVAL
    assert "No matching dimension found" in capsys.readouterr().err
    assert runner.step([0, 4], [1, 1]) == QStatus.QS_ERROR
    assert runner.start(SKIP, np.ones(1, "f4"), SKIP, SKIP, SKIP).waitForCompletion() == INVAL
    assert "cannot be skipped" in capsys.readouterr().err
    assert runner.step([0, 1], [0, 0]) == [5, 6]


def test_many_runs_keep_their_order(cache):
    runner, ys = Runner(cache), np.zeros((40, 1), "f4")
    execs = [
        runner.start(np.array([[2]]), np.array([i + 1], "f4"), SKIP, y, SKIP)
        for i, y in enumerate(ys)
    ]
    assert {exec.waitForCompletion() for exec in reversed(execs)} == {OK}
    assert ys.ravel().tolist() == list(range(40))


def test_state_may_grow_past_a_fault(tmp_path):
    runner, after = Runner(save(tmp_path, GROWING)), np.zeros(4, "f4")
    assert runner.start(np.array([2]), np.array([8], "f4"), SKIP).waitForCompletion() == OK
    assert runner.start(np.array([7] * 99), SKIP, SKIP).waitForCompletion() != OK
    assert runner.start(np.array([0, 1]), SKIP, after).waitForCompletion() == OK
    assert after.tolist() == [8, 3, 1, 2]
    assert runner.start(np.array([0]), SKIP, np.zeros(9, "f4")).waitForCompletion() == INVAL


@pytest.mark.parametrize("domain", ["com.qualcomm.cloud", "other"])
def test_padding_is_dropped_only_in_the_vendors_functions(tmp_path, domain):
    runner, after = Runner(save(tmp_path, CACHE, domain=domain)), np.zeros(3, "f4")
    result = runner.step([1, PADDING], [8, 9], np.array([1, 2, 3], "f4"), after)
    if domain == "other":
        assert result == QStatus.QS_ERROR
    else:
        assert (result[0], after.tolist()) == (2, [1, 8, 3])


def test_devices_are_those_of_the_context(cache):
    context, qpc = qaicrt.Context([0]), qaicrt.Qpc(cache)
    with pytest.raises(RuntimeError, match="device 5 is not in the context"):
        qaicrt.Queue(context, 5)
    for mapping, cause in ("0:5", "device 5 is not"), ("0:x", 'has "x"'):
        with pytest.raises(RuntimeError, match=cause):
            qaicrt.Program(context, None, qpc, qaicrt.QAicProgramProperties(devMapping=mapping))


def test_a_session_runs_by_name(tmp_path, capsys):
    options = tmp_path / "options.yaml"
    options.write_text("num-activations: 2\nconvert_to_fp16: true\nonnx_define_symbol:\n batch: 3")
    path = save(tmp_path, SQUARE) / "programqpc.bin"
    session = qaic.Session(path, options_path=options, enable_metrics=True, set_size=1)
    session.setup()
    assert session.model_input_shape_dict == {"x": ((3, 2), np.float32)}
    assert session.model_output_shape_dict == {"y": ((3, 2), np.float32)}
    inputs = [np.full((3, 2), i, "f4") for i in range(12)]
    with ThreadPoolExecutor(4) as pool:
        outputs = list(pool.map(lambda x: session.run({"x": x})["y"], inputs))
    np.testing.assert_array_equal(outputs, np.square(inputs))
    metrics = session.get_metrics()
    assert metrics["num_of_inferences"] == 12
    assert 0 < metrics["min_latency"] <= metrics["P50"] <= metrics["max_latency"]
    session.reset()
    count, rate, seconds, batch = session.run_benchmark(num_inferences="5")
    assert (count, batch, rate * seconds) == (5, 3, pytest.approx(15))
    for wrong, cause in ({"z": inputs[0]}, "takes the inputs"), ({"x": np.ones(6)}, "is float64"):
        with pytest.raises(ValueError, match=cause):
            session.run(wrong)
    with pytest.raises(RuntimeError, match='input "x"'):
        session.run({"x": np.ones((2, 3), "f4")})
    session.print_metrics()
    assert "P50: " in capsys.readouterr().out
    with pytest.raises(RuntimeError, match="needs a Session with enable_profiling"):
        session.print_profile_data()
    with pytest.raises(AttributeError, match=r"does not offer qaic\.Session\.compile"):
        session.compile()

    session = qaic.Session(path, enable_profiling=True)
    session.run({"x": inputs[1]})
    session.print_metrics()
    session.print_profile_data(n=5)
    printed = capsys.readouterr().out
    assert "num_of_inferences: 1\n" in printed
    assert "tottime" in printed
