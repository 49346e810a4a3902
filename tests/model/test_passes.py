# SPDX-License-Identifier: MIT
"""What is fused, what must not be, and that onnxruntime agrees with the result either way."""

import numpy as np
import pytest


def scalars(**values):
    return {name: np.array(value, np.float32) for name, value in values.items()}


def test_a_residual_block_is_its_convolutions(bench, rand):
    text = """(float[1, 8, 9, 9] x) => (float[1, 8, 1, 1] y) {
        a = Conv<pads=[1, 1, 1, 1]>(x, w, b)
        n = BatchNormalization(a, scale, b, mean, variance)
        r = Relu(n)
        c = Conv<pads=[1, 1, 1, 1], group=8>(r, depthwise)
        s = Add(r, c)
        k = Clip(s, "", six)
        y = GlobalAveragePool(k) }"""
    vectors = {"b": rand(8), "scale": rand(8), "mean": rand(8), "variance": abs(rand(8))}
    bench.write(text, w=rand(8, 8, 3, 3), depthwise=rand(8, 1, 3, 3), **vectors, **scalars(six=6))
    assert bench.operations(x=rand(1, 8, 9, 9)) == ["cast", "conv", "conv", "reduce"]


def test_a_dense_block_normalises_in_one_pass_and_joins_each_part_once(bench, rand):
    text = """(float[2, 8, 5, 5] x) => (float[] y, float[] z) {
        a = Conv(x, w) b = Neg(a) c = Exp(a) d = Abs(a)
        j = Concat<axis=1>(a, b, c) y = GlobalMaxPool(j) k = Concat<axis=1>(a, b, c, d)
        n = BatchNormalization(k, scale, shift, shift, scale) r = Relu(n) z = GlobalMaxPool(r) }"""
    bench.write(text, w=rand(5, 8, 1, 1), scale=abs(rand(20)), shift=rand(20))
    # b and c are written straight into j, and d into k. The copies are of x, of a, and of j.
    expected = 3 * ["cast"] + 2 * ["conv"] + 2 * ["reduce"] + 3 * ["unary"]
    assert sorted(bench.operations(x=rand(2, 8, 5, 5))) == expected


@pytest.mark.parametrize(
    "body",
    [
        "m = Mul(h, c) y = Add(m, c) z = Neg(m)",
        "m = Mul(h, c) y = Add(m, h) z = Neg(h)",
        "m = Mul(h, v) y = Add(m, c) z = Neg(h)",
        "m = Mul(h, c) y = Add(m, v) z = Neg(h)",
        "m = Mul(h, c) y = Sub(m, c) z = Neg(h)",
        "m = Mul(h, two) a = Add(m, c) y = Relu(a) z = Neg(h)",
        "g = GlobalMaxPool(h) m = Mul(h, g) a = Add(m, c) y = Relu(a) z = Neg(h)",
        "g = GlobalMaxPool(h) m = Mul(g, c) a = Add(m, h) y = Relu(a) z = Neg(h)",
        "n = Neg(h) y = Concat<axis=1>(h, n) z = Concat<axis=2>(h, n, h)",
        "n = Neg(h) y = Concat<axis=1>(h, n, n) z = Concat<axis=1>(h, n)",
        "t = Transpose<perm=[0, 1, 3, 2]>(h) y = Concat<axis=1>(h, h) z = Concat<axis=1>(h, t, h)",
        "n = Neg(h) y = Concat<axis=1>(h, n) z = Concat<axis=1>(h, n)",
    ],
)
def test_near_misses_of_a_dense_block_stay_right(bench, rand, body):
    text = f"(float[1, 4, 16, 16] x) => (float[] y, float[] z) {{ h = Conv(x, w) {body} }}"
    bench.write(text, w=rand(16, 4, 1, 1), c=rand(16, 1, 1), v=rand(16), **scalars(two=2))
    bench.check(x=rand(1, 4, 16, 16))


@pytest.mark.parametrize(
    "activation",
    [
        "d = Div(h, root2) e = Erf(d) p = Add(e, one) m = Mul(h, p) y = Mul(m, half)",
        "d = Div(h, root2) e = Erf(d) p = Add(one, e) m = Mul(half, p) y = Mul(h, m)",
        "m = Mul(h, half) c = Pow(h, three) k = Mul(c, cubic) s = Add(h, k) u = Mul(s, slope)"
        " t = Tanh(u) p = Add(t, one) y = Mul(m, p)",
        "s = Sigmoid(h) y = Mul(s, h)",
        "s = HardSigmoid<alpha=0.3>(h) y = Mul(h, s)",
        "p = Add(h, three) c = Clip(p, zero, six) m = Mul(h, c) y = Div(m, six)",
    ],
)
def test_a_dense_layer_is_one_operation(bench, rand, activation):
    text = f"(float[2, 5, 8] x) => (float[] y) {{ g = MatMul(x, w) h = Add(b, g) {activation} }}"
    numbers = scalars(zero=0, half=0.5, one=1, three=3, six=6, root2=2**0.5)
    numbers |= scalars(cubic=0.044715, slope=0.7978846)
    bench.write(text, w=rand(8, 20), b=rand(20), **numbers)
    assert bench.operations(x=rand(2, 5, 8)) == ["matmul"]


@pytest.mark.parametrize(
    "body",
    [
        "m = ReduceMean<axes=[-1]>(x) d = Sub(x, m) p = Pow(d, two) v = ReduceMean<axes=[-1]>(p)"
        " e = Add(v, tiny) r = Sqrt(e) n = Div(d, r) s = Mul(n, g) y = Add(s, g)",
        "p = Mul(x, x) v = ReduceMean<axes=[2]>(p) e = Add(v, tiny) r = Sqrt(e) i = Reciprocal(r)"
        " n = Mul(x, i) y = Mul(g, n)",
    ],
)
def test_a_spelled_out_norm_is_one_operation(bench, rand, body):
    numbers = scalars(two=2, tiny=1e-5)
    bench.write(f"(float[2, 5, 8] x) => (float[] y) {{ {body} }}", 13, g=rand(8), **numbers)
    assert bench.operations(x=rand(2, 5, 8)) == ["norm"]


@pytest.mark.parametrize(
    "weights",
    [
        "s = MatMul(q, kt) d = Div(s, two) m = Add(d, bias) p = Softmax(m)",
        "s = MatMul(q, kt) w = Where(keep, s, lowest) m = Add(bias, w) p = Softmax(m)",
        "a = Mul(q, two) b = Mul(kt, two) s = MatMul(a, b) m = Add(s, never) r = Softmax(m)"
        " n = IsNaN(r) p = Where(n, zero, r)",
    ],
)
def test_attention_is_one_operation(bench, rand, weights):
    text = f"""(float[2, 6, 3, 4] x) => (float[] y) {{
        q = Transpose<perm=[0, 2, 1, 3]>(x) kt = Transpose<perm=[0, 2, 3, 1]>(x) {weights}
        o = MatMul(p, q) t = Transpose<perm=[0, 2, 1, 3]>(o) y = Flatten<axis=2>(t) }}"""
    keep = np.tril(np.ones((6, 6), bool))
    never = np.where(np.tril(keep, -1), 0, -np.inf).astype(np.float32)  # all of the first row
    numbers = scalars(zero=0, two=2, lowest=-3e38)
    bench.write(text, bias=rand(2, 1, 1, 6), keep=keep, never=never, **numbers)
    assert bench.operations(x=rand(2, 6, 3, 4)) == ["attention"]


@pytest.mark.parametrize("mask", [(), (7,), (2, 1, 5, 7), (6, 1, 7)])
@pytest.mark.parametrize("axis", [2, 1])
def test_grouped_heads_are_not_copied(bench, rand, mask, axis):
    """Two heads become six: each three times in turn, or both three times over."""
    text = """(float[2, 6, 5, 4] q, float[2, 2, 7, 4] k, float[2, 2, 7, 4] v) => (float[] y) {
        a = Unsqueeze(k, axis) b = Expand(a, wide) keys = Reshape(b, all)
        c = Unsqueeze(v, axis) d = Expand(c, wide) values = Reshape(d, all)
        t = Transpose<perm=[0, 1, 3, 2]>(keys) s = MatMul(q, t) m = Add(s, mask) p = Softmax(m)
        y = MatMul(p, values) }"""
    shapes = {"axis": [axis], "wide": np.insert([2, 2, 7, 4], axis, 3), "all": [2, 6, 7, 4]}
    shapes = {name: np.array(value) for name, value in shapes.items()}
    bench.write(text, mask=np.asarray(rand(*mask), np.float32), **shapes)
    inputs = {"q": rand(2, 6, 5, 4), "k": rand(2, 2, 7, 4), "v": rand(2, 2, 7, 4)}
    assert bench.operations(**inputs) == ["attention"]


def test_float16_weights_stay_half_the_size(bench, vaccel, rand):
    text = """(float[2, 512] x) => (float[] y)
        { c = Cast<to=1>(w) t = Transpose(c) a, b = Split<num_outputs=2>(t) y = MatMul(x, b) }"""
    bench.write(text, w=rand(512, 1024).astype(np.float16))
    assert bench.operations(x=rand(2, 512)) == ["matmul"]
    assert "weights on the device: 1.00 MiB" in vaccel("inspect", bench.path).stdout


def test_shape_arithmetic_leaves_nothing(bench, rand):
    text = """(float[n, 6] x) => (float[] y) {
        s = Shape(x) n = Gather(s, zero) m = Mul(n, two) u = Unsqueeze(m, axes)
        t = Concat<axis=0>(u, rest) r = Reshape(x, t) y = Relu(r) }"""
    bench.write(text, zero=np.array(0), two=np.array(2), axes=np.array([0]), rest=np.array([-1]))
    assert bench.operations(x=rand(5, 6)) == ["unary"]


@pytest.mark.parametrize(
    "body",
    [
        "z = MatMul(x, w) y = Relu(z)",
        "h = MatMul(x, w) y = Add(h, h) z = Neg(x)",
        "h = MatMul(x, w) r = Relu(h) y = Add(r, v) z = Mul(y, v)",
        "h = MatMul(x, w) t = Transpose(h) a = Add(t, v) y = Mul(a, v) z = Neg(x)",
        "h = MatMul(x, w) a = Add(h, x) y = Mul(a, v) z = Neg(x)",
        "h = MatMul(v, w) g = MatMul(x, h) y = Add(g, w) z = Neg(x)",
        "h = MatMul(x, w) a, b = Split<num_outputs=2>(h) y = Relu(a) z = Neg(x)",
        "s = MatMul(x, x) z = Softmax(s) y = MatMul(z, w)",
        "s = MatMul(x, x) p = Softmax<axis=0>(s) y = MatMul(p, w) z = Neg(x)",
        "s = MatMul(x, x) a = Add(s, w) m = Mul(a, two) p = Softmax(m) y = MatMul(p, w) z = Neg(x)",
        "s = MatMul(x, x) k = Less(x, w) m = Where(k, s, two) p = Softmax(m) y = MatMul(p, w)"
        " z = Neg(x)",
        "s = Sigmoid(w) t = Transpose(x) u = Sigmoid(t) y = Mul(x, u) z = Mul(x, s)",
        "n = LayerNormalization(x, v, v) y = Mul(n, v) z = Neg(x)",
        "r = Relu(x) e = Exp(x) y = Concat<axis=1>(r, w, e) z = Concat<axis=0>(e, e)",
        "y = Identity(x) z = Identity(w)",
    ],
)
def test_near_misses_stay_right(bench, rand, body):
    text = f"(float[8, 8] x) => (float[] y, float[] z) {{ {body} }}"
    bench.write(text, w=rand(8, 8), v=rand(8), **scalars(two=2))
    bench.check(x=rand(8, 8))


def test_random_graphs(bench, rand):
    """Chains of operators that fuse, view and branch, all on one shape."""
    steps = [
        *("Add({a}, {b})", "Mul({a}, v)", "Add(c, {a})", "Mul({a}, c)", "Mul({a}, half)"),
        *("Tanh({a})", "Relu({a})", "Softmax({a})", "MatMul({a}, m)", "MatMul({a}, {b})"),
        *("Conv({a}, w)", "Conv({a}, w, v)", "LayerNormalization<epsilon=0.1>({a}, v)"),
        *("Transpose<perm=[0, 1, 3, 2]>({a})", "Transpose<perm=[0, 2, 3, 1]>({a})"),
        *("Slice({a}, last, first, last, last)", "MaxPool<kernel_shape=[1, 1]>({a})"),
    ]
    weights = {"v": rand(4), "c": rand(4, 1, 1), "m": rand(4, 4) / 2, "w": rand(4, 4, 1, 1) / 2}
    weights |= {"last": np.array([-1]), "first": np.array([-9]), **scalars(half=0.5)}
    choose = np.random.default_rng(1).choice
    for _ in range(10):
        lines, outputs = [], []
        for chain in "abcdefghij":
            names = ["x"]
            for index in range(8):
                step = choose(steps).format(a=names[-1], b=choose(names))
                names.append(f"{chain}{index}")
                lines.append(f"{names[-1]} = {step}")
            outputs.append(f"float[] {names[-1]}")
        text = f"(float[2, 4, 4, 4] x) => ({', '.join(outputs)}) {{ {' '.join(lines)} }}"
        bench.write(text, **weights)
        bench.check(x=rand(2, 4, 4, 4))
