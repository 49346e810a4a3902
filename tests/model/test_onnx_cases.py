# SPDX-License-Identifier: MIT
"""ONNX's own test data: each case gives its expected outputs, or is refused by name at load."""

import re
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper

DATA = Path("/usr/share/libonnx-testdata/data")
# How many cases each suite has in ONNX 1.12, so that missing data is no pass.
SUITES = {"node": 932, "pytorch-converted": 82, "pytorch-operator": 35, "simple": 23}
REFUSED = Path(__file__).with_name("refused_cases.txt").read_text().splitlines()


def tensors(folder, kind):
    paths = sorted(folder.glob(f"{kind}_*.pb"), key=lambda path: int(path.stem.split("_")[1]))
    return [numpy_helper.to_array(onnx.load_tensor(path)) for path in paths]


def expected_outputs(case, graph):
    """The case's own, but onnxruntime's where it and PyTorch compute otherwise."""
    if not re.fullmatch(r"test_resize_downsample_scales_\w+_align_corners", case.name):
        return tensors(case / "test_data_set_0", "output")
    arrays = tensors(case / "test_data_set_0", "input")
    inputs = {value.name: array for value, array in zip(graph.input, arrays, strict=True)}
    return onnxruntime.InferenceSession(case / "model.onnx").run(None, inputs)


def outcome(vaccel, case, folder):
    """None if the case passes, else its refusal. Anything else fails an assertion."""
    graph = onnx.load(case / "model.onnx").graph
    arguments = []
    if all(value.type.HasField("tensor_type") for value in graph.input):
        for index, array in enumerate(tensors(case / "test_data_set_0", "input")):
            np.save(folder / f"{index}.npy", array)
            arguments += ["--input", folder / f"{index}.npy"]
    result = vaccel("run", case / "model.onnx", *arguments, "-o", folder / "out", timeout=60)
    if result.returncode:
        named = r'(node|input|output) .*"[^"]*".*: .*(is|are) not supported'
        if re.match("test_castlike_(FLOAT_to_)?BFLOAT16", case.name):
            named = 'input "like": the shape is'  # their data does not fit their own model
        assert result.returncode == 1, result.stderr
        assert re.search(named, result.stderr), result.stderr
        assert result.stderr.count("\n") == 1
        assert not (folder / "out").exists()
        return result.stderr
    paths = re.findall(r" -> (\S+)", result.stdout)
    for path, expected in zip(paths, expected_outputs(case, graph), strict=True):
        actual = np.load(path)
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        if case.name.startswith("test_bernoulli"):
            assert set(actual) <= {0, 1}  # the data is one draw; test_random.py checks the values
        elif expected.dtype.kind == "f" or "BFLOAT16" in case.name:
            np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-7)
        else:
            np.testing.assert_array_equal(actual, expected)
    return None


@pytest.mark.parametrize("suite", SUITES)
def test_cases_pass_or_are_refused_by_name(vaccel, tmp_path, suite):
    cases, refused, wrong = sorted((DATA / suite).iterdir()), {}, []
    assert len(cases) == SUITES[suite]
    for case in cases:
        (tmp_path / case.name).mkdir()
        try:
            if refusal := outcome(vaccel, case, tmp_path / case.name):
                refused[f"{suite}/{case.name}"] = refusal
        except AssertionError as error:
            wrong.append(f"{case.name}: {' '.join(str(error).split())[:400]}")
    print(*refused.values(), f"{suite}: {len(refused)} of {len(cases)} are refused", sep="")
    assert not wrong, "\n".join(wrong)
    assert set(refused) == {name for name in REFUSED if name.startswith(f"{suite}/")}
