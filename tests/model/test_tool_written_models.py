# SPDX-License-Identifier: MIT
"""A voice, two detectors, and what onnxruntime's own tools make of models, against onnxruntime."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime import quantization

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]


def operators(bench):
    return {node.op_type for node in onnx.load(bench.path).graph.node}


def optimise(source, bench):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(bench.path)
    onnxruntime.InferenceSession(source, options)


def fuse_transformer(source, bench, kind, heads, size, **choices):
    from onnxruntime.transformers import fusion_options, optimizer

    options = fusion_options.FusionOptions(kind)
    vars(options).update(choices)
    model = optimizer.optimize_model(str(source), kind, heads, size, options, opt_level=0)
    model.save_model_to_file(str(bench.path))


def closeness(bench, **inputs):
    """For quantised activations, where a last bit becomes a step: the cosine between results."""
    ours, theirs = bench.run(**inputs)[0].ravel(), bench.expected(**inputs)[0].ravel()
    return ours @ theirs / np.linalg.norm(ours) / np.linalg.norm(theirs)


def test_a_piper_voice(bench, reference_model):
    bench.path = reference_model("piper")
    phonemes = np.int64([[1, 0, 20, 0, 59, 0, 24, 0, 120, 0, 27, 0, 100, 0, 2]])
    inputs = {"input": phonemes, "input_lengths": np.int64([phonemes.size])}
    bench.check(**inputs, scales=np.float32([0, 1, 0]), tolerance=1e-3)
    (sound,) = bench.run(**inputs, scales=np.float32([0.667, 1, 0.8]))
    assert 0.01 < np.abs(sound).max() <= 1


@pytest.mark.parametrize("name", ["faster-rcnn", "ssd"])
def test_detectors(bench, reference_model, name):
    """Scores that are all but equal may swap, so each box is looked for among onnxruntime's."""
    bench.path = reference_model(name)
    picture = np.random.default_rng(0).random((3, 160, 160), np.float32)
    ours, theirs = (np.column_stack(run(picture=picture)) for run in (bench.run, bench.expected))
    assert len(ours) == len(theirs) > 10
    differences = np.abs(ours[:, None] - theirs) / [160, 160, 160, 160, 1, 1]
    # A tie may also keep another box: noise of 1e-6 in the picture changes one of onnxruntime's.
    assert (differences.max(2).min(1) < 3e-4).mean() >= 0.98


def test_resnet_after_the_optimiser(bench, reference_model, rand):
    optimise(reference_model("resnet18"), bench)
    assert "FusedConv" in operators(bench)
    bench.check(input=rand(2, 3, 224, 224))


def test_resnet_in_qoperator_form(bench, reference_model, rand):
    x = rand(1, 3, 224, 224)

    class Reader(quantization.CalibrationDataReader):
        batches = iter([{"input": x}])

        def get_next(self):
            return next(self.batches, None)

    quantization.quantize_static(
        reference_model("resnet18"),
        bench.path,
        Reader(),
        quantization.QuantFormat.QOperator,
        per_channel=True,
        reduce_range=True,
        activation_type=quantization.QuantType.QUInt8,
    )
    assert {"QLinearConv", "QLinearAdd", "QGemm"} <= operators(bench)
    assert closeness(bench, input=x) > 0.999


def test_minilm_after_the_optimiser(bench, reference_model, sentences):
    optimise(reference_model("minilm"), bench)
    assert {"BiasGelu", "FusedMatMul"} & operators(bench)
    bench.check(**sentences)


@pytest.mark.parametrize("form", ["Attention", "MultiHeadAttention"])
def test_minilm_after_the_transformer_optimiser(bench, reference_model, sentences, form):
    several = form == "MultiHeadAttention"
    source = reference_model("minilm")
    fuse_transformer(source, bench, "bert", 12, 384, use_multi_head_attention=several)
    assert {form, "EmbedLayerNormalization", "SkipLayerNormalization"} <= operators(bench)
    bench.check(**sentences)


def test_minilm_fused_quantised_and_optimised(bench, reference_model, sentences):
    fuse_transformer(reference_model("minilm"), bench, "bert", 12, 384)
    options = {"DefaultTensorType": onnx.TensorProto.FLOAT}
    quantised = bench.folder / "quantised.onnx"
    quantization.quantize_dynamic(bench.path, quantised, reduce_range=True, extra_options=options)
    optimise(quantised, bench)
    assert {"QAttention", "DynamicQuantizeMatMul"} <= operators(bench)
    assert closeness(bench, **sentences) > 0.99


def test_a_decoder_fused_and_then_in_four_bits(bench, reference_model):
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    tokens = np.random.default_rng(0).integers(50257, size=(2, 9))
    fuse_transformer(reference_model("distilgpt2"), bench, "gpt2", 12, 768)
    assert "FastGelu" in operators(bench)
    bench.check(input_ids=tokens)
    quantiser = MatMulNBitsQuantizer(onnx.load(bench.path), block_size=32)
    quantiser.process()
    bench.save(quantiser.model.model)
    assert "MatMulNBits" in operators(bench)
    bench.check(input_ids=tokens)
