# SPDX-License-Identifier: MIT
"""Small models made on the spot, and `vaccel run` on arrays."""

import re

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper


class Bench:
    """A folder with a model in it."""

    def __init__(self, vaccel, folder):
        self.vaccel = vaccel
        self.folder = folder
        self.path = folder / "model.onnx"
        self.out = folder / "out"

    def write(self, text, opset=18, **weights):
        """A graph in ONNX's text form, with arrays for its initializers."""
        domains = f'"" : {opset}, "local" : 1, "com.microsoft" : 1'
        header = f"<ir_version: 10, opset_import: [{domains}]>"
        model = onnx.parser.parse_model(f"{header} main {text}")
        model.graph.initializer.extend(numpy_helper.from_array(v, k) for k, v in weights.items())
        return self.save(model)

    def write_nodes(self, nodes, inputs, outputs):
        """For names that the text form cannot spell. All are float32."""
        inputs, outputs = (
            [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in names]
            for names in (inputs, outputs)
        )
        return self.save(helper.make_model(helper.make_graph(nodes, "main", inputs, outputs)))

    def save(self, model):
        onnx.save(model, self.path)
        return model

    def file(self, name, array):
        np.save(self.folder / f"{name}.npy", array)
        return self.folder / f"{name}.npy"

    def command(self, arguments, inputs):
        for index, (name, array) in enumerate(inputs.items()):
            arguments = [*arguments, "--input", f"{name}={self.file(f'input{index}', array)}"]
        return ["run", self.path, "--output-dir", self.out, *arguments]

    def run(self, *arguments, **inputs):
        """The outputs in order. What was printed is left in `printed`."""
        result = self.vaccel(*self.command(arguments, inputs), timeout=300)
        assert result.returncode == 0, result.stderr
        self.printed = result.stdout
        return [np.load(path) for path in re.findall(r" -> (.*\.npy)", result.stdout)]

    def refusal(self, *arguments, **inputs):
        """The one line of a run that fails, and writes nothing."""
        result = self.vaccel(*self.command(arguments, inputs), timeout=60)
        assert (result.returncode, result.stdout) == (1, "")
        assert result.stderr.count("\n") == 1
        assert not self.out.exists()
        return result.stderr

    def expected(self, **inputs):
        """onnxruntime's outputs."""
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.log_severity_level = 3
        options.intra_op_num_threads = 1
        return onnxruntime.InferenceSession(self.path, options).run(None, inputs)

    def check(self, *arguments, tolerance=1e-4, **inputs):
        """Run, and compare with onnxruntime. The tolerance is a part of the largest value."""
        expected = self.expected(**inputs)
        for ours, theirs in zip(self.run(*arguments, **inputs), expected, strict=True):
            largest = np.abs(theirs[np.isfinite(theirs)].astype(float)).max(initial=0)
            np.testing.assert_allclose(ours, theirs, 0, tolerance * largest, strict=True)

    def operations(self, **arguments):
        """Check the model, and return the names of the operations that its plan has."""
        self.check("--profile", **arguments)
        return re.findall(r"^ *[\d.]+ us +(\w+)", self.printed, re.MULTILINE)


@pytest.fixture
def bench(vaccel, tmp_path):
    return Bench(vaccel, tmp_path)


@pytest.fixture
def rand():
    """rand(*shape) is a float32 array of normal numbers."""
    generator = np.random.default_rng(0)
    return lambda *shape: np.asarray(generator.standard_normal(shape, np.float32))


@pytest.fixture
def sentences():
    """Inputs for MiniLM: three sentences, two of them padded."""
    tokens = np.random.default_rng(0).integers(30522, size=(3, 21))
    mask = (np.arange(21) < [[21], [9], [1]]).astype(np.int64)
    return {"input_ids": tokens, "attention_mask": mask, "token_type_ids": tokens % 2}
