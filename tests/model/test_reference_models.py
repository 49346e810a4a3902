# SPDX-License-Identifier: MIT
"""Real networks, as both of PyTorch's exporters and the hub write them, against onnxruntime."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx.helper import make_tensor_value_info
from onnxruntime.transformers.float16 import convert_float_to_float16

pytestmark = pytest.mark.slow

FLOAT = onnx.TensorProto.FLOAT


def both_exporters(*names):
    return [name + suffix for name in names for suffix in ("", "-dynamo")]


@pytest.mark.parametrize("name", both_exporters("resnet18", "resnet50", "mobilenetv2", "vit"))
def test_image_models(bench, reference_model, rand, name):
    bench.path = reference_model(name)
    for batch in 1, 3:
        bench.check(input=rand(batch, 3, 224, 224), tolerance=5e-5)


@pytest.mark.parametrize("name", both_exporters("distilgpt2"))
def test_language_models(bench, reference_model, name):
    bench.path = reference_model(name)
    for shape in (1, 1), (2, 37):
        bench.check(input_ids=np.random.default_rng(0).integers(50257, size=shape))


@pytest.mark.parametrize(("name", "tolerance"), [("minilm", 1e-4), ("minilm-fp16", 2e-3)])
def test_sentence_models(bench, reference_model, sentences, name, tolerance):
    bench.path = reference_model(name)
    bench.check(**sentences, tolerance=tolerance)


def test_mixed_precision_from_the_float16_converter(bench, reference_model, sentences):
    """The casts around the operators that stay float32 are written out of order."""
    model, kept = onnx.load(reference_model("minilm")), ["Softmax", "Sqrt", "Pow", "ReduceMean"]
    bench.save(convert_float_to_float16(model, keep_io_types=True, op_block_list=kept))
    bench.check(**sentences, tolerance=2e-3)


def test_a_quantised_model_from_each_quantiser_to_the_next(bench, reference_model, sentences):
    """Quantising magnifies rounding, so each quantiser is given what onnxruntime gave it."""
    model, inputs = onnx.load(reference_model("minilm-quantized")), sentences
    quantisers = [node for node in model.graph.node if node.op_type == "DynamicQuantizeLinear"]
    assert len(quantisers) == 24
    for node in quantisers:
        model.graph.output.append(make_tensor_value_info(node.input[0], FLOAT, None))
    bench.save(model)
    for node, value in zip(quantisers, bench.expected(**inputs)[1:], strict=True):
        node.input[0] += " as given"
        model.graph.input.append(make_tensor_value_info(node.input[0], FLOAT, None))
        inputs[node.input[0]] = value
    bench.save(model)
    bench.check(**inputs, tolerance=1e-5)


def test_resnet18_through_the_kernel_module(bench, vaccel, reference_model, rand):
    path, x = reference_model("resnet18"), rand(1, 3, 224, 224)
    command = ["env", "VACCEL_BACKEND=kernel", "vaccel", "run", path, bench.file("x", x)]
    result = vaccel("vm", "--", *command, cwd=bench.folder, timeout=3000)
    assert "ran on /dev/vaccel0" in result.stdout, result.stderr
    expected = onnxruntime.InferenceSession(path).run(None, {"input": x})[0]
    np.testing.assert_allclose(np.load(bench.folder / "logits.npy"), expected, rtol=0, atol=1e-3)


def small_network(name):
    """A shrunken network with random weights, and an input for it."""
    import timm
    import torch
    import transformers

    class Logits(torch.nn.Module):
        def __init__(self, model):
            super().__init__()
            self.model = model

        def forward(self, x):
            mask = {} if x.is_floating_point() else {"attention_mask": x > 5}
            return self.model(x, **mask).logits

    torch.manual_seed(0)
    if name == "mobilenet":
        model = timm.create_model("mobilenetv3_small_050", num_classes=10)
        torch.optim.swa_utils.update_bn([torch.randn(8, 3, 64, 64)], model)
        return model.eval(), torch.randn(2, 3, 64, 64)
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
    if name == "vit":
        config = transformers.ViTConfig(**sizes, intermediate_size=64, image_size=32)
        config._attn_implementation = "eager"
        model, x = transformers.ViTForImageClassification(config), torch.randn(2, 3, 32, 32)
    else:
        config = transformers.GPT2Config(**sizes, vocab_size=99, use_cache=False)
        model, x = transformers.GPT2LMHeadModel(config), torch.randint(6, 99, (2, 9))
        x[1, 5:] = 0
    return Logits(model).eval(), x


@pytest.mark.parametrize(
    ("name", "opset", "half"),
    [
        ("mobilenet", 11, False),
        ("mobilenet", 17, True),
        ("mobilenet", 23, False),
        ("vit", 11, False),
        ("vit", 14, True),
        ("vit", 23, False),
        ("gpt2", 14, False),
        ("gpt2", 23, False),
        ("gpt2", 18, True),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_other_opsets_and_float16(bench, name, opset, half):
    import torch

    model, x = small_network(name)
    if half:
        model, x = model.half(), x.half() if x.is_floating_point() else x
    options = {"input_names": ["x"], "opset_version": opset, "dynamo": opset >= 18}
    torch.onnx.export(model, (x,), bench.path, **options)
    operations = bench.operations(x=x.numpy(), tolerance=2e-2 if half else 1e-4)
    assert not {"softmax", "unary"} & set(operations)
