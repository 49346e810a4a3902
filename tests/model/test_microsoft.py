# SPDX-License-Identifier: MIT
"""The operators that onnxruntime's optimisers and quantisers write, against onnxruntime."""

import numpy as np
import pytest

generator = np.random.default_rng(0)
f, i32 = np.float32, np.int32


def integers(kind, *shape):
    """Signed ones have 7 bits, since onnxruntime's sums of two products saturate on some CPUs."""
    return generator.integers(*((0, 256) if kind is np.uint8 else (-63, 64)), shape).astype(kind)


def u8(*shape):
    return integers(np.uint8, *shape)


def i8(*shape):
    return integers(np.int8, *shape)


QUANTISED = {"s": f(0.03), "z": np.uint8(120), "t": f(0.05), "u": np.uint8(100)}
EMBEDDING = {"k": i32([[1, 4, 2], [0, 3, 3]]), "g": i32([[0, 0, 1], [1, 1, 1]]),
             "m": i32([[1, 1, 0], [1, 0, 0]])}  # fmt: skip
PROJECTION = {"w": (8, 24), "b": (24,)}
ROTATIONS = {"c": (12, 8), "s": (12, 8)}
PAST = {"k": (2, 1, 32), "v": (2, 1, 32), "p": (2, 2, 5, 16), "q": (2, 2, 5, 16)}

# The shape of x, nodes whose results named y, y1 and y2 are compared, and their constants (random,
# given a tuple). "ms." is the domain. A result of Q is an integer that may be one step off.
CASES = [
    ((1, 3, 6, 6), 'y = ms.FusedConv<activation="Relu", pads=[1, 1, 1, 1]>(x, w, b, z)',
     {"w": (4, 3, 3, 3), "b": (4,), "z": (1, 4, 6, 6)}),
    ((1, 3, 6, 6), 'y = ms.FusedConv<activation="Clip", activation_params=[-1.0, 2.0]>(x, w)',
     {"w": (4, 3, 3, 3)}),
    ((4, 3), 'y = ms.FusedGemm<activation="LeakyRelu", activation_alpha=0.3, transA=1>(x, w, b)',
     {"w": (4, 5), "b": (5,)}),
    ((3, 2, 4), "y = ms.FusedMatMul<alpha=0.5, transBatchA=1, transB=1>(x, w)", {"w": (2, 5, 4)}),
    ((3, 2, 4), "y = ms.FusedMatMul<transBatchA=1, transA=1>(x, w)", {"w": (2, 3, 5)}),
    ((2, 3, 4), "y = ms.Gelu(x) y1 = ms.BiasGelu(x, b) y2 = ms.FastGelu(x, b)", {"b": (4,)}),
    ((2, 3), "y = ms.QuickGelu(x) y1 = ms.QuickGelu<alpha=1.0>(x)", {}),
    ((2, 3, 8), 'y, "", "", y1 = ms.SkipLayerNormalization(x, k, g, b, c)',
     {"k": (1, 3, 8), "g": (8,), "b": (8,), "c": (8,)}),
    ((2, 3, 8), 'y, "", "", y1 = ms.SkipSimplifiedLayerNormalization<epsilon=0.1>(x, k, g, c)'
     " y2 = SimplifiedLayerNormalization(x, g)", {"k": (2, 3, 8), "g": (8,), "c": (8,)}),
    ((5, 8), "y, n, y1 = ms.EmbedLayerNormalization(k, g, x, p, t, a, b, m) y2 = Cast<to=1>(n)",
     {"p": (6, 8), "t": (2, 8), "a": (8,), "b": (8,), **EMBEDDING}),
    ((5, 8), 'y, n = ms.EmbedLayerNormalization(k, "", x, p, "", a, b, "", k)',
     {"p": (6, 8), "a": (8,), "b": (8,), "k": EMBEDDING["k"]}),
    ((5, 8), "w = QuantizeLinear(x, s, z) y, n = ms.QEmbedLayerNormalization"
     "(k, g, w, p, e, a, b, m, s, t, s, t, s, z, u, u, z, u)",
     {"p": u8(6, 8), "e": u8(2, 8), "a": u8(8), "b": u8(8), **EMBEDDING, **QUANTISED}),
    ((2, 3, 8), "y = ms.Attention<num_heads=2>(x, w, b, m)", {"m": i32([3, 1]), **PROJECTION}),
    ((2, 3, 8), "y = ms.Attention<num_heads=2>(x, w, b, m)",
     {"m": i32([3, 2, 1, 0]), **PROJECTION}),
    ((2, 3, 8), 'y = ms.Attention<num_heads=2, qkv_hidden_sizes=[4, 4, 16], scale=0.2>'
     '(x, w, b, m, "", a)', {"m": EMBEDDING["m"], "a": (1, 2, 3, 3), **PROJECTION}),
    ((2, 3, 8), 'y, y1 = ms.Attention<num_heads=2, unidirectional=1>(x, w, b, "", p)',
     {"p": (2, 2, 2, 4, 4), **PROJECTION}),
    ((2, 3, 8), "q = QuantizeLinear(x, s, z) y = ms.QAttention<num_heads=2>(q, w, b, s, c, m, z)",
     {"w": i8(8, 24), "b": (24,), "c": f(0.01), "m": i32([3, 2]), **QUANTISED}),
    ((2, 2, 8), "y = ms.MultiHeadAttention<num_heads=2>(x, k, v, b, m, a)",
     {"k": (2, 3, 8), "v": (2, 3, 6), "b": (22,), "m": EMBEDDING["m"], "a": (2, 1, 2, 3)}),
    ((2, 2, 8), "y = ms.MultiHeadAttention<num_heads=2>(x, k, v, b)",
     {"k": (2, 2, 3, 4), "v": (2, 2, 3, 4), "b": (24,)}),
    ((2, 3, 8), 'y, y1, y2 = ms.MultiHeadAttention<num_heads=2, unidirectional=1>'
     '(x, x, x, "", "", "", p, q)', {"p": (2, 2, 4, 4), "q": (2, 2, 4, 4)}),
    ((2, 3, 32), "y = ms.RotaryEmbedding(x, p, c, s)", {"p": [4], **ROTATIONS}),
    ((1, 2, 3, 32), "y = ms.RotaryEmbedding<interleaved=1, num_heads=2, rotary_embedding_dim=16>"
     "(x, p, c, s)", {"p": [[7, 0, 2]], **ROTATIONS}),
    ((2, 4, 128), 'y, y1, y2 = ms.GroupQueryAttention<num_heads=4, kv_num_heads=2, do_rotary=1>'
     '(x, "", "", "", "", n, t, c, s)', {"n": i32([3, 3]), "t": i32(4), **ROTATIONS}),
    ((2, 1, 64), "y, y1, y2 = ms.GroupQueryAttention<num_heads=4, kv_num_heads=2, do_rotary=1,"
     " rotary_interleaved=1>(x, k, v, p, q, n, t, c, s)",
     {"n": i32([5, 2]), "t": i32(6), **PAST, **ROTATIONS}),
    ((2, 1, 64), "y, y1, y2 = ms.GroupQueryAttention<num_heads=4, kv_num_heads=2,"
     " local_window_size=2>(x, k, v, p, q, n, t)", {"n": i32([3, 3]), "t": i32(4), **PAST}),
    ((1, 3, 128), 'y, y1, y2 = ms.GroupQueryAttention<num_heads=4, kv_num_heads=2>'
     '(x, "", "", p, p, n, t, "", "", "", a)',
     {"p": (1, 2, 2, 16), "n": i32([4]), "t": i32(5), "a": (1, 4, 3, 5)}),
    ((2, 3, 8), "y = ms.DynamicQuantizeMatMul(x, w, s, z, b)",
     {"w": i8(8, 5), "s": (5,), "z": i8(5), "b": (5,)}),
    ((2, 3, 8), "q = QuantizeLinear(x, s, z) y = ms.MatMulIntegerToFloat(q, w, s, t, z, u, b)",
     {"w": u8(8, 5), "b": (5,), **QUANTISED}),
    ((3, 8), "q = QuantizeLinear(x, s, z) y = ms.QGemm<transB=1, alpha=0.5>(q, s, z, w, t, u, b)",
     {"w": u8(5, 8), "b": i32([900, -70, 0, 5, 3000]), **QUANTISED}),
    *(
        ((2, 4, 4, 4), f"q = ms.QuantizeLinear(x, s, z) Q = ms.{node} y = Cast<to=1>(Q)",
         {"w": u8(2, 4, 4, 4), "c": u8(2, 4, 4, 4) > 127, "r": f(1 / 256), "o": np.uint8(0),
          **QUANTISED})
        for node in [
            "QLinearAdd(q, s, z, w, t, u, t, z)",
            "QLinearMul(q, s, z, w, t, u, t, z)",
            "QLinearSigmoid(q, s, z, r, o)",
            "QLinearLeakyRelu<alpha=0.2>(q, s, z, t, u)",
            "QLinearSoftmax<opset=13, axis=1>(q, s, z, r, o)",
            "QLinearSoftmax<opset=11, axis=2>(q, s, z, r, o)",
            "QLinearConcat<axis=1>(t, u, q, s, z, w, t, u)",
            "QLinearWhere(c, q, s, z, w, t, u, t, z)",
            "QLinearAveragePool<kernel_shape=[3, 3], pads=[1, 1, 1, 1]>(q, s, z, s, u)",
            "QLinearGlobalAveragePool<channels_last=1>(q, s, z, r, u)",
        ]
    ),
    ((2, 3, 40), "y = ms.MatMulNBits<K=40, N=5, bits=4, block_size=16>(x, w, s)",
     {"w": u8(5, 3, 8), "s": (15,)}),
    ((1, 96), 'y = ms.MatMulNBits<K=96, N=70, bits=4, block_size=32>(x, w, s, z, "", b)',
     {"w": u8(70, 3, 16), "s": (70, 3), "z": u8(70, 2), "b": (70,)}),
    ((3, 32), "y = ms.MatMulNBits<K=32, N=4, bits=4, block_size=16>(x, w, s, z, g)",
     {"w": u8(4, 2, 8), "s": (8,), "z": (8,), "g": i32([1, 0] * 16)}),
    ((3, 64), "y = ms.MatMulNBits<K=64, N=4, bits=8, block_size=32>(x, w, s, z)",
     {"w": u8(4, 2, 32), "s": (4, 2), "z": u8(4, 2)}),
    ((3, 64), "y = ms.MatMulNBits<K=64, N=4, bits=2, block_size=32>(x, w, s)",
     {"w": u8(4, 2, 8), "s": (4, 2)}),
]  # fmt: skip


def write(bench, shape, nodes, **arrays):
    outputs = ", ".join(f"float[] {y}" for y in ("y", "y1", "y2") if y == "y" or y in nodes)
    nodes = nodes.replace("ms.", "com.microsoft.")
    bench.write(f"(float{list(shape)} x) => ({outputs}) {{ {nodes} }}", **arrays)


@pytest.mark.parametrize(("shape", "nodes", "constants"), CASES, ids=[case[1] for case in CASES])
def test_operator(bench, rand, shape, nodes, constants):
    arrays = {k: rand(*v) if isinstance(v, tuple) else np.array(v) for k, v in constants.items()}
    write(bench, shape, nodes, **arrays)
    x = rand(*shape)
    if " Q = " in nodes:
        differences = np.abs(bench.run(x=x)[0] - bench.expected(x=x)[0])
        assert differences.max() <= 1
        assert differences.mean() < 0.1
    else:
        bench.check(x=x)


@pytest.mark.parametrize(
    ("node", "said"),
    [
        ("Attention<num_heads=1, do_rotary=1>(x, x)", "do_rotary is not supported"),
        ("GroupQueryAttention<softcap=30.0>(x)", "softcap is not supported"),
        ("MatMulNBits<bits=3>(x, x, x)", "weights of 3 bits are not supported"),
        ('FusedConv<activation="Mish">(x, x)', 'activation "Mish" is not supported'),
        ("BeamSearch(x)", "(com.microsoft.BeamSearch): the operator is not supported"),
    ],
)
def test_other_forms_are_refused_by_name(bench, rand, node, said):
    write(bench, (1, 1, 1), f"y = ms.{node}")
    assert said in bench.refusal(x=rand(1, 1, 1))
