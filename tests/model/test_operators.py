# SPDX-License-Identifier: MIT
"""What ONNX's test data is too old or too small to show, against onnxruntime."""

import numpy as np
import pytest

# An opset, the shape of x, nodes that make y, and their constants (random, given a tuple).
CASES = [
    (18, (2, 3), "y = ReduceL2<noop_with_empty_axes=1>(x)", {}),
    (18, (2, 3, 4), "y = ReduceMean<keepdims=0>(x, axes)", {"axes": [-1, 0]}),
    (11, (2, 3, 4), "y = Softmax<axis=1>(x)", {}),
    (18, (7,), "a, b, y = Split<num_outputs=3>(x)", {}),
    (18, (3, 4), "y = Mish(x)", {}),
    (20, (3, 4), 'y = Gelu<approximate="tanh">(x)', {}),
    (24, (3, 4), "y = Swish<alpha=1.5>(x)", {}),
    (19, (3, 4), 'y = Pad<mode="wrap">(x, pads, "", axes)', {"pads": [2, 3], "axes": [-1]}),
    (18, (3, 4), "y = Pad(x, pads, v)", {"pads": [-1, 2, 3, -2], "v": np.float32(7)}),
    (18, (5, 4), "y = CenterCropPad(x, shape)", {"shape": [2, 7]}),
    (21, (2, 6, 3, 3), "y = GroupNormalization<num_groups=2>(x, s, b)", {"s": (6,), "b": (6,)}),
    (23, (2, 3, 8), "y = RMSNormalization(x, s)", {"s": (8,)}),
    (18, (2, 3, 4), "y = LpNormalization<p=1, axis=1>(x)", {}),
    (18, (1, 2, 6, 6), "y = LpPool<kernel_shape=[2, 3], p=3, strides=[2, 1]>(x)", {}),
    (18, (1, 2, 6, 6), "y = GlobalLpPool(x)", {}),
    (19, (1, 2, 7, 7), "y = AveragePool<kernel_shape=[2, 2], dilations=[2, 2]>(x)", {}),
    (19, (1, 1, 8, 8), "y = AveragePool<kernel_shape=[3, 3], dilations=[2, 2], strides=[2, 2],"
     " ceil_mode=1, count_include_pad=1>(x)", {}),
    (18, (2, 3, 5, 6), "m, i = MaxPool<kernel_shape=[2, 2]>(x) y = Cast<to=1>(i)", {}),
    (18, (1, 4, 9), 'y = Conv<auto_pad="SAME_LOWER", strides=[2]>(x, w)', {"w": (5, 4, 4)}),
    (18, (1, 4, 3, 3), "y = ConvTranspose<group=2, strides=[2, 2]>(x, w)", {"w": (4, 3, 3, 3)}),
    (18, (1, 2, 9, 8), 'y = Resize<mode="linear", antialias=1, axes=[2, 3]>(x, "", "", s)',
     {"s": [4, 3]}),
    (18, (1, 2, 4, 6), 'y = Resize<keep_aspect_ratio_policy="not_larger", axes=[2, 3]>'
     '(x, "", "", s)', {"s": [8, 9]}),
    (10, (1, 2, 3, 4), 'y = Resize<mode="linear">(x, s)', {"s": np.float32([1, 1, 2, 3])}),
    (20, (2, 3, 4, 5), 'y = GridSample<padding_mode="reflection">(x, g)', {"g": (2, 3, 6, 2)}),
    (18, (2, 3, 4), 'y = Einsum<equation="bij,jk,k->ib">(x, w, v)', {"w": (4, 5), "v": (5,)}),
    (18, (2, 3, 4), 'y = Einsum<equation="...id,...jd">(x, x)', {}),
    (18, (4,), "y = MatMul(x, w)", {"w": (2, 4, 3)}),
    (18, (3, 4, 2), "y = GatherND(x, i)", {"i": [[-1, 2], [0, -4]]}),
    (18, (3, 4), 'y = ScatterND<reduction="max">(x, i, u)', {"i": [[1], [1]], "u": (2, 4)}),
    (18, (2, 5), "s = SplitToSequence<axis=1>(x, n) y = SequenceAt(s, n)", {"n": 2}),
    (21, (4, 6), "q = QuantizeLinear<axis=1, block_size=3>(x, s, z)"
     " y = DequantizeLinear<axis=1, block_size=3>(q, s, z)",
     {"s": (4, 2), "z": np.ones((4, 2), np.int8)}),
    (14, (4, 2, 3), 'y = LSTM<direction="bidirectional", hidden_size=5>(x, w, r, b, n)',
     {"w": (2, 20, 3), "r": (2, 20, 5), "b": (2, 40), "n": np.int32([4, 2])}),
    (14, (4, 2, 3), '"", y = GRU<direction="reverse", hidden_size=5, linear_before_reset=1>'
     '(x, w, r, b, "", h)', {"w": (1, 15, 3), "r": (1, 15, 5), "b": (1, 30), "h": (1, 2, 5)}),
    (14, (4, 2, 3), 'y = LSTM<direction="bidirectional", hidden_size=2, activations=["HardSigmoid",'
     ' "Softsign", "ScaledTanh", "Sigmoid", "LeakyRelu", "Elu"], activation_beta=[0.4, 0.7],'
     " activation_alpha=[0.3, 1.5, 0.2, 0.6]>(x, w, r)", {"w": (2, 8, 3), "r": (2, 8, 2)}),
    (14, (4, 2, 3), 'y = GRU<hidden_size=2, activations=["HardSigmoid", "Affine"],'
     " activation_alpha=[0.2, 0.5], activation_beta=[0.5, 0.1]>(x, w, r)",
     {"w": (1, 6, 3), "r": (1, 6, 2)}),
    (14, (4, 2, 3), 'y = RNN<hidden_size=2, activations=["ThresholdedRelu"],'
     " activation_alpha=[0.5]>(x, w, r)", {"w": (1, 2, 3), "r": (1, 2, 2)}),
    (18, (1, 2, 5, 7), 'y = Resize<mode="linear", coordinate_transformation_mode="align_corners">'
     '(x, "", s)', {"s": np.float32([1, 1, 1.5, 0.6])}),
    (18, (2, 3, 6, 6), "y = Det(x)", {}),
    (18, (40,), "r = Round(x) u, f, i, c = Unique<sorted=0>(r) a = Concat<axis=0>(f, i, c)"
     " b = Cast<to=1>(a) y = Concat<axis=0>(u, b)", {}),
    (23, (2, 4, 5, 8), "y = Attention<is_causal=1>(x, k, v)",
     {"k": (2, 2, 5, 8), "v": (2, 2, 5, 6)}),
    (23, (2, 3, 16), "y, pk, pv = Attention<q_num_heads=2, kv_num_heads=2, is_causal=1>"
     "(x, x, x, m, p, p)", {"m": (3, 7), "p": (2, 2, 4, 8)}),
    (23, (1, 2, 3, 8), "y = RotaryEmbedding(x, c, s, p)",
     {"c": (9, 4), "s": (9, 4), "p": [[4, 0, 8]]}),
    (23, (1, 3, 16), "y = RotaryEmbedding<interleaved=1, num_heads=2, rotary_embedding_dim=4>"
     "(x, c, s)", {"c": (1, 3, 2), "s": (1, 3, 2)}),
]  # fmt: skip


@pytest.mark.parametrize(("opset", "shape", "nodes", "constants"), CASES, ids=[c[2] for c in CASES])
def test_operator(bench, rand, opset, shape, nodes, constants):
    arrays = {k: rand(*v) if isinstance(v, tuple) else np.array(v) for k, v in constants.items()}
    bench.write(f"(float{list(shape)} x) => (float[] y) {{ {nodes} }}", opset, **arrays)
    bench.check(x=rand(*shape))


@pytest.mark.parametrize(
    ("opset", "attributes", "alpha", "beta"),
    [(28, "", 25 / 46, 21 / 46), (29, "", 0.54, 0.46), (29, "<alpha=0.75, beta=0.25>", 0.75, 0.25)],
)
def test_the_hamming_window_changed_in_opset_29(bench, opset, attributes, alpha, beta):
    bench.write(f"() => (float[] y) {{ y = HammingWindow{attributes}(n) }}", opset, n=np.array(4))
    np.testing.assert_allclose(bench.run()[0], alpha - beta * np.array([1, 0, -1, 0]), 1e-6)


def test_gemm_takes_any_rank_from_opset_29(bench, rand):
    w, c = rand(5, 4), rand(4)
    bench.write("(float[] x) => (float[] y) { y = Gemm<transA=1>(x, w, c) }", 29, w=w, c=c)
    for x in rand(5), rand(2, 5, 3):
        expected = (x.swapaxes(-1, -2) if x.ndim > 1 else x) @ w + c
        np.testing.assert_allclose(bench.run(x=x)[0], expected, atol=1e-5, strict=True)


def test_a_crop_may_reach_into_the_padding(bench):
    bench.write("(float[3] x, int64[2] pads) => (float[] y) { y = Pad(x, pads) }")
    x = np.float32([1, 2, 3])
    assert "more than its size" in bench.refusal(x=x, pads=np.array([-2, -2]))
    for pads, y in ([-4, 2], [0]), ([3, -4], [0, 0]), ([-2, 1], [3, 0]), ([-2, -1], []):
        assert bench.run(x=x, pads=np.array(pads))[0].tolist() == y


def test_a_blank_input_is_absent(bench):
    text = """(float[1, 2, 1] x) => (float[] a, float[] b, float[] c)
        { a = Clip(x, "", six) b = ReduceSum(x, "") c = Squeeze(x, "") }"""
    bench.write(text, 13, six=np.array(6, np.float32))
    outputs = bench.run(x=np.float32([[[-9], [9]]]))
    assert [output.tolist() for output in outputs] == [[[[-9], [6]]], [[[0]]], [-9, 9]]


def test_functions_take_attributes_and_their_defaults(bench, rand):
    bench.write("""(float[4] x) => (float[4] y, float[4] z) {
            y = local.Leak<slope=0.5>(x) z = local.Leak(x) }
        <domain: "local", opset_import: ["" : 18]>
        Leak <slope: float = 0.25> (a) => (b) { b = LeakyRelu<alpha: float = @slope>(a) }""")
    given, default = bench.run(x=np.float32([-4, -2, 0, 2]))
    assert (given.tolist(), default.tolist()) == ([-2, -1, 0, 2], [-1, -0.5, 0, 2])


def test_forms_that_only_a_plan_can_refuse(bench, rand):
    bench.write("""(float[] x) => (float[] y) { y = local.Pool<up=1>(x) }
        <domain: "local", opset_import: ["" : 18]>
        Pool <up> (a) => (b) { b = LpPool<kernel_shape=[1], ceil_mode: int = @up>(a) }""")
    assert "(LpPool): ceil_mode is not supported" in bench.refusal(x=rand(1, 1, 2))
    bench.write("(float[] x) => (float[] y) { y = Conv(x, x) }")
    assert "3 spatial axes are not supported" in bench.refusal(x=rand(1, 1, 1, 1, 1, 1))


def test_float16_is_rounded_only_where_it_is_stored(bench):
    bench.write("(float16[1] x) => (float16[1] y) { s = Mul(x, x) y = Div(s, x) }")
    assert bench.run(x=np.float16([1000]))[0] == 1000
