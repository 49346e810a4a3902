# SPDX-License-Identifier: MIT
import errno
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import vaccelrt as rt

X = np.arange(8, dtype="f4").reshape(2, 4)


@pytest.fixture
def model(small_models):
    return lambda name: rt.Model(small_models / name / f"{name}.onnx")


def test_run_takes_any_shape_in_any_form(model):
    transpose = model("open")
    assert transpose.inputs == [("x", "float32", ("rows", "columns"), 0)]
    for x in X, X.T, X[:1]:
        for inputs in x, [x], {"x": x}, {"x": x.tolist()}:
            assert_array_equal(transpose.run(inputs)["y"], x.T, strict=True)


def test_bad_files_and_inputs_are_named(model, small_models, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"missing\.onnx"):
        rt.Model(tmp_path / "missing.onnx")
    with pytest.raises(ValueError):
        rt.Model(b"not a model")
    affine = rt.Model((small_models / "affine/affine.onnx").read_bytes())
    for inputs, text in (X.astype("f8"), "float64"), (X.T, "x"), ({"z": X}, "'z'"), ([X, X], "2"):
        with pytest.raises(ValueError, match=text):
            affine.run(inputs)
        assert_array_equal(affine.run(X)["y"], 2 * X + 1)


def test_a_plan_runs_on_a_stream(model):
    plan, x = rt.Plan(model("open"), [(2, 4)]), rt.tensor(X)
    with rt.Stream() as stream:
        with stream.hold():
            rt.ops.add(x, 1, out=x)
            (y,) = plan(x)
            assert not stream.query()
        assert_array_equal(y.numpy(), X.T + 1)
    with pytest.raises(ValueError, match="the plan takes"):
        plan(y)


def test_a_set_goes_round(model):
    with rt.InferenceSet(model("lookup"), activations=2, timing=True) as inferences:
        inferences.submit([[0, 99]], id=1)
        inferences.submit([[3, 2]], id=2)
        with pytest.raises(TimeoutError):
            inferences.acquire(timeout=0)
        with inferences.collect(2) as good:
            assert good.output("value").tolist() == [13, 12]
            assert good.info.id == 2
            assert good.info.start_ns < good.info.end_ns
        with pytest.raises(rt.Error) as caught, inferences.collect() as bad:
            bad.output()
        assert caught.value.errno == errno.ERANGE
        with ThreadPoolExecutor(4) as pool:
            results = pool.map(lambda i: inferences.run([[i % 4, 0]])["value"][0], range(100))
            assert list(results) == [10, 11, 12, 13] * 25


def test_a_weight_that_is_listed_as_an_input_can_be_replaced():
    import onnx.parser

    graph = "scale (float[2] w = {1, 2}, float[2] x) => (float[2] y) { y = Mul(w, x) }"
    source = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> {graph}')
    model, x = rt.Model(source.SerializeToString()), np.full(2, 3, "f4")
    assert [port.name for port in model.weights] == ["w"]
    assert model.run(x)["y"].tolist() == [3, 6]
    model.set_weight("w", [4, 5])
    assert model.run(x)["y"].tolist() == [12, 15]
