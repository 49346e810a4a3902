# SPDX-License-Identifier: MIT
"""Each operator against NumPy, both at once and through a handle."""

import math

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import acl

random = np.random.default_rng(1)
NCHW, NHWC, ND, HWCN = 0, 1, 2, 16


def real(*shape):
    return random.normal(size=shape).astype("f4")


def whole(*shape):
    return random.integers(1, 9, shape, "i4") * random.choice(np.int32([-1, 1]), shape)


def attributes(values):
    attr = acl.op.create_attr()
    setters = {
        bool: acl.op.set_attr_bool,
        int: acl.op.set_attr_int,
        float: acl.op.set_attr_float,
        str: acl.op.set_attr_string,
        list: acl.op.set_attr_list_int,
    }
    for name, value in values.items():
        assert setters[type(value)](attr, name, value) == 0
    return attr


def windows(x, kernel, strides, pads, fill, dilations=(1, 1)):
    padded = np.pad(x, [(0, 0), (0, 0), pads[:2], pads[2:]], constant_values=fill)
    reach = [(size - 1) * step + 1 for size, step in zip(kernel, dilations, strict=True)]
    every = sliding_window_view(padded, reach, (2, 3))
    return every[:, :, :: strides[0], :: strides[1], :: dilations[0], :: dilations[1]]


def convolve(x, w, strides=(1, 1), pads=(0, 0, 0, 0), dilations=(1, 1)):
    return np.einsum("nchwij,mcij->nmhw", windows(x, w.shape[2:], strides, pads, 0, dilations), w)


def softmax(x, axis):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


def case(name, inputs, expected, formats=(), **attrs):
    outputs = [np.asarray(each) for each in (expected if type(expected) is list else [expected])]
    formats = [*formats, *[ND] * len(inputs)]
    return pytest.param(name, inputs, outputs, formats, attrs, id=f"{name}-{inputs[0].dtype}")


def typed_cases(dtype):
    def make(*shape):
        return whole(*shape).astype(dtype)

    a, b, m, n, bias = make(2, 3, 4), make(4), make(3, 5), make(4, 5), make(4)
    image, weights, batch = make(2, 2, 6, 5), make(4, 2, 3, 2), make(2, 3, 5)
    yield case("Add", [a, b], a + b)
    yield case("Sub", [a, b], a - b)
    yield case("Mul", [a, b], a * b)
    yield case("RealDiv", [a, b], (a / b).astype(dtype))
    yield case("Relu", [a], np.maximum(a, 0))
    yield case("AddN", [a, a, a], 3 * a, N=3)
    yield case("MatMul", [m.T, n], m @ n.T, transpose_x1=True, transpose_x2=True)
    yield case("MatMulV2", [m, n.T, bias], m @ n.T + bias)
    yield case("MatMulV2", [m, n.T, None, None], m @ n.T)
    yield case("BatchMatMul", [a, batch], a.transpose(0, 2, 1) @ batch, adj_x1=True, adj_x2=False)
    expected = convolve(image, weights, (2, 1), (1, 0, 2, 1), (1, 2)) + bias[:, None, None]
    window = {"strides": [1, 1, 2, 1], "pads": [1, 0, 2, 1], "dilations": [1, 1, 1, 2]}
    yield case("Conv2D", [image, weights, bias], expected, [NCHW, NCHW], **window)
    yield case("Cast", [a], a.astype("i8"), dst_type=9)
    yield case("ReduceSum", [a, np.int32([0, -1])], a.sum((0, 2), dtype), keep_dims=False)
    yield case("ReduceSum", [a, np.int64([1])], a.sum(1, dtype, keepdims=True), keep_dims=True)
    yield case("ArgMaxV2", [a, np.int32(-1)], a.argmax(-1).astype("i4"), dtype=3)
    yield case("ArgMaxV2", [a, np.int64([1])], a.argmax(1), dtype=9)


def cases_with_a_temporary(dtype):
    a, b, c, p = (real(*shape).astype(dtype) for shape in [(3, 4), (3, 4), (3, 3), (5,)])
    yield case("GEMM", [a, b, c, p[0], p[1]], p[0] * a @ b.T + p[1] * c, transpose_b=True)
    mean, variance = a.mean(-1, keepdims=True), a.var(-1, keepdims=True)
    normal = (a - mean) / np.sqrt(variance + 0.5) * p[:4] + p[1:]
    norm = {"begin_norm_axis": -1, "begin_params_axis": -1, "epsilon": 0.5}
    yield case("LayerNorm", [a, p[:4], p[1:]], [normal, mean, variance], **norm)


def other_cases():
    x, y, p, i, j = real(2, 3, 4), real(2, 3, 4), abs(real(5)) + 0.1, whole(6), whole(6)
    yes, no = x > 0, y > 0
    for name, function in {
        **{name: getattr(np, name.lower()) for name in ["Tanh", "Abs", "Sign", "Floor", "Ceil"]},
        **{name: getattr(np, name.lower()) for name in ["Round", "Exp", "Expm1", "Sin", "Cos"]},
        "Tan": np.tan,
        "Atan": np.arctan,
        "Neg": np.negative,
        "Square": np.square,
        "IsNan": np.isnan,
        "Identity": np.copy,
        "TensorMove": np.copy,
        "ZerosLike": np.zeros_like,
        "OnesLike": np.ones_like,
        "Erf": np.vectorize(math.erf, "f"),
        "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
        "Swish": lambda x: x / (1 + np.exp(-x)),
        "Softplus": lambda x: np.log1p(np.exp(x)),
        "Elu": lambda x: np.where(x > 0, x, np.expm1(x)),
        "Gelu": lambda x: x / 2 * (1 + np.tanh(0.7978845608 * (x + 0.044715 * x**3))),
        "HardSigmoid": lambda x: np.clip(x / 6 + 0.5, 0, 1),
        "HardSwish": lambda x: x * np.clip(x / 6 + 0.5, 0, 1),
    }.items():
        yield case(name, [x], function(x))
    for name in "Sqrt", "Log", "Log1p", "Reciprocal":
        yield case(name, [p], getattr(np, name.lower())(p))
    for name, function in {
        "AddV2": np.add,
        "Div": lambda a, b: (a / b).astype("i4"),
        "FloorDiv": np.floor_divide,
        "FloorMod": np.mod,
        "Mod": np.fmod,
        "Maximum": np.maximum,
        "Minimum": np.minimum,
        "Equal": np.equal,
        "NotEqual": np.not_equal,
        "Less": np.less,
        "LessEqual": np.less_equal,
        "Greater": np.greater,
        "GreaterEqual": np.greater_equal,
        "BitwiseAnd": np.bitwise_and,
        "BitwiseOr": np.bitwise_or,
        "BitwiseXor": np.bitwise_xor,
    }.items():
        yield case(name, [i, j], function(i, j))
    for name in "Sum", "Mean", "Prod", "Max", "Min":
        expected = getattr(np, name.lower())(x, 1)
        yield case(f"Reduce{name}", [x, np.int32([1])], expected)
        yield case(f"Reduce{name}D", [x], expected, axes=[1])
    yield case("ReduceSum", [x, np.int32([])], x.sum())
    yield case("ReduceAll", [yes, np.int32([0])], yes.all(0))
    yield case("ReduceAny", [yes, np.int32([0])], yes.any(0))
    yield case("ArgMaxD", [x], x.argmax(1).astype("i4"), dimension=1)
    yield case("ArgMinD", [x], x.argmin(1).astype("i4"), dimension=1)
    yield case("ArgMin", [x, np.int32(0)], x.argmin(0))
    yield case("Rsqrt", [p], p**-0.5)
    yield case("Pow", [p, p], p**p)
    yield case("Relu6", [x * 9], np.clip(x * 9, 0, 6))
    yield case("LeakyRelu", [x], np.where(yes, x, x / 4), negative_slope=0.25)
    yield case("Axpy", [x, y], x + 3 * y, alpha=3.0)
    yield case("Adds", [x], x + 3, value=3.0)
    yield case("Muls", [i], i * 3, value=3.0)
    yield case("Adds", [i + 2**30], i + 2**30 + 3, value=3.0)
    yield case("Muls", [i + 2**25], (i + 2**25) * 3, value=3.0)
    yield case("Muls", [i], (i * 0.5).astype("i4"), value=0.5)
    yield case("Fills", [i], i * 0 + 3, value=3.0)
    yield case("AddN", [x, y, x], x + y + x, N=3)
    yield case("AddN", [x[:0]] * 3, x[:0], N=3)
    yield case("BiasAdd", [x, p[:4]], x + p[:4])
    yield case("BiasAdd", [x, p[:3]], x + p[:3, None], data_format="NCHW")
    yield case("ClipByValue", [x, np.float32(-0.5), np.float32(0.25)], np.clip(x, -0.5, 0.25))
    yield case("Select", [yes, x, y], np.where(yes, x, y))
    rows, square = np.array([True, False, False]), x[0, :, :3]
    yield case("Select", [rows, square, -square], np.where(rows[:, None], square, -square))
    yield case("SelectV2", [yes, x, p[:4]], np.where(yes, x, p[:4]))
    yield case("LogicalAnd", [yes, no], yes & no)
    yield case("LogicalOr", [yes, no], yes | no)
    yield case("LogicalNot", [yes], ~yes)
    yield case("SoftmaxV2", [x], softmax(x, -1))
    yield case("SoftmaxV2", [x.astype("f2")], softmax(x, 1).astype("f2"), axes=[1])
    yield case("LogSoftmaxV2", [x], np.log(softmax(x, (0, 1))), axes=[0, 1])
    yield case("BatchMatMulV2", [x, y[0]], x @ y[0].T, adj_x2=True)
    yield case("Transpose", [x, np.int64([2, 0, 1])], x.transpose(2, 0, 1))
    yield case("TransposeD", [x], x.transpose(1, 0, 2), perm=[1, 0, 2])
    yield case("Reshape", [x, np.int32([4, -1])], x.reshape(4, 6))
    yield case("BroadcastTo", [p, np.int32([2, 5])], np.stack([p, p]))
    yield case("BroadcastToD", [p], np.stack([p, p]), shape=[2, 5])
    yield case("Fill", [np.int32([2, 3]), p[0]], np.full((2, 3), p[0]))
    yield case("Slice", [x, np.int32([1, 0, 1]), np.int32([1, 2, -1])], x[1:, :2, 1:])
    yield case("SliceD", [p], p[1:3], offsets=[1], size=[2])
    yield case("ConcatD", [x, y[:, :1]], np.concatenate([x, y[:, :1]], 1), concat_dim=-2, N=2)
    yield case("GatherV2", [x, np.int32([[2], [0]]), np.int32(1)], x[:, [[2], [0]]])
    yield case("GatherV2D", [x, np.int64([3, 3, 1])], x[..., [3, 3, 1]], axis=2)
    yield case("Add", [real(0, 3), p[:3]], real(0, 3))

    image, weights, unit = real(2, 4, 5, 6), real(6, 2, 3, 3), [1, 1, 1, 1]
    halves = convolve(image[:, :2], weights[:3]), convolve(image[:, 2:], weights[3:])
    last = [image.transpose(0, 2, 3, 1), weights.transpose(2, 3, 1, 0)]
    expected = np.concatenate(halves, 1).transpose(0, 2, 3, 1)
    yield case("Conv2D", last, expected, [NHWC, HWCN], strides=unit, pads=[0] * 4, groups=2)
    pool = {"ksize": [1, 1, 3, 3], "strides": [1, 1, 2, 2]}
    tiles = windows(image, (3, 3), (2, 2), (1, 1, 0, 1), np.nan)
    yield case("MaxPool", [image], np.nanmax(tiles, (4, 5)), padding="SAME", **pool)
    yield case("MaxPoolV3", [image], np.nanmax(tiles, (4, 5)), pads=[1, 1, 0, 1], **pool)
    yield case("AvgPool", [image], np.nanmean(tiles, (4, 5)), padding="SAME", **pool)
    yield case("AvgPoolV2", [image], image.mean((2, 3), keepdims=True), global_pooling=True)


def gradient_of(function, shape, dy):
    """Of a linear function: its value at each unit tensor, weighted by `dy`."""
    units = np.eye(math.prod(shape), dtype="f4").reshape(-1, *shape)
    return np.reshape([(function(unit) * dy).sum() for unit in units], shape)


def training_cases():
    x, dy = real(3, 4), real(3, 4)
    yield case("ReluGrad", [dy, x], dy * (x > 0))
    yield case("SigmoidGrad", [x, dy], dy * x * (1 - x))
    yield case("TanhGrad", [x, dy], dy * (1 - x * x))
    yield case("SoftmaxGrad", [x, dy], x * (dy - (x * dy).sum(-1, keepdims=True)))

    x, w, dy = real(2, 2, 6, 5), real(3, 2, 3, 2), real(2, 3, 3, 5)
    window = {"strides": [1, 1, 2, 1], "pads": [1, 1, 0, 1]}
    dx = gradient_of(lambda x: convolve(x, w, (2, 1), window["pads"]), x.shape, dy)
    dw = gradient_of(lambda w: convolve(x, w, (2, 1), window["pads"]), w.shape, dy)
    yield case("Conv2DBackpropInputD", [w, dy], dx, input_size=[*x.shape], **window)
    yield case("Conv2DBackpropFilterD", [x, dy], dw, filter_size=[*w.shape], **window)
    dy, dx = dy.transpose(0, 2, 3, 1), dx.transpose(0, 2, 3, 1)
    window |= {"strides": [1, 2, 1, 1], "input_size": [*dx.shape]}
    yield case("Conv2DBackpropInputD", [w, dy], dx, [NCHW, NHWC], **window)

    scale, offset, mean, variance = real(5), real(5), real(5), abs(real(5))
    y = (x - mean) / np.sqrt(variance + np.float32(0.5)) * scale + offset
    yield case("BNInfer", [x, scale, offset, mean, variance], y, [NHWC], epsilon=0.5)


CASES = [*typed_cases("f4"), *typed_cases("f2"), *typed_cases("i4"), *other_cases()]
CASES += [*cases_with_a_temporary("f4"), *cases_with_a_temporary("f8"), *training_cases()]
TOLERANCES = {"float16": 2e-3, "float32": 2e-5, "float64": 1e-12}


@pytest.mark.parametrize(("name", "inputs", "outputs", "formats", "attrs"), CASES)
def test_result(card, name, inputs, outputs, formats, attrs):
    descs = [
        acl.create_tensor_desc(-1, [], -1) if array is None else card.desc(array, format)
        for array, format in zip(inputs, formats, strict=False)
    ]
    buffers = [acl.create_data_buffer(0, 0) if x is None else card.upload(x) for x in inputs]
    results, attr = [card.desc(array) for array in outputs], attributes(attrs)
    direct, handled = ([card.upload(np.zeros_like(array)) for array in outputs] for _ in range(2))

    card.ok(acl.op.execute_v2(name, descs, buffers, results, direct, attr, card.stream))
    handle = card.value(acl.op.create_handle(name, descs, results, attr))
    for desc in descs + results:
        acl.destroy_tensor_desc(desc)
    acl.op.destroy_attr(attr)
    card.ok(acl.op.execute_with_handle(handle, buffers, handled, card.stream))
    card.ok(acl.rt.synchronize_stream(card.stream))
    acl.op.destroy_handle(handle)

    for buffer, expected in zip(direct + handled, outputs * 2, strict=True):
        tolerance = TOLERANCES.get(expected.dtype.name, 0)
        np.testing.assert_allclose(card.download(buffer, expected), expected, tolerance, tolerance)


X = real(2, 3)
IMAGE = real(1, 1, 4, 4)


@pytest.mark.parametrize(
    ("name", "inputs", "output", "attrs", "code", "text"),
    [
        ("Nonesuch", [X], X, {}, 100024, "no operator Nonesuch"),
        ("Add", [X], X, {}, 100021, "inputs, not 1"),
        ("Add", [X, X.astype("f2")], X, {}, 100021, "input 1 is float16"),
        ("Add", [X, X.T], X, {}, 100021, ""),
        ("Add", [X, X], X.T, {}, 100022, "is float32 [2, 3], but its descriptor says"),
        ("Relu", [X], X.astype("f2"), {}, 100022, "says float16"),
        ("Sigmoid", [whole(2)], whole(2), {}, 100026, "does not take int32"),
        ("MatMul", [X, X], X, {}, 100021, ""),
        ("MatMul", [X, X], X, {"transpose_x1": "yes"}, 100023, "transpose_x1"),
        ("Cast", [X], X, {"dst_type": 1}, 100022, "is float16"),
        ("ReduceSum", [X, np.int32([2])], X, {}, 100021, "no axis 2"),
        ("ReduceSumD", [X], X, {}, 100023, "needs the attribute axes"),
        ("Conv2D", [IMAGE, IMAGE], IMAGE, {"strides": [1, 1]}, 100023, "4 values"),
        ("Conv2D", [IMAGE, IMAGE], IMAGE, {"strides": [1, 1, 0, 1]}, 100023, "strides"),
        ("Exp", [X], X, {"base": 2.0}, 100023, "base"),
    ],
)
def test_refusal(card, name, inputs, output, attrs, code, text):
    descs, buffers = [card.desc(x) for x in inputs], [card.upload(x) for x in inputs]
    outputs = [card.desc(output)], [card.upload(output)]
    assert acl.op.execute_v2(name, descs, buffers, *outputs, attributes(attrs), 0) == code
    assert text in acl.get_recent_err_msg()


@pytest.mark.parametrize("place", ["host", "constant"])
def test_inputs_from_the_host(card, place):
    for name, value, expected in [
        ("ReduceSum", np.int64([1]), X.sum(1)),
        ("Mul", np.float32([3]), X * 3),
    ]:
        pointer, desc = acl.util.numpy_to_ptr(value), card.desc(value)
        if place == "host":
            card.ok(acl.set_tensor_place_ment(desc, 1))
        else:
            card.ok(acl.set_tensor_const(desc, pointer, value.nbytes))
        inputs = [card.upload(X), acl.create_data_buffer(pointer, value.nbytes)]
        output = card.upload(expected * 0)
        made = acl.op.create_handle(name, [card.desc(X), desc], [card.desc(expected)], 0)
        card.ok(acl.op.execute_with_handle(card.value(made), inputs, [output], 0))
        value[...] = 0
        card.ok(acl.rt.synchronize_stream(0))
        np.testing.assert_allclose(card.download(output, expected), expected, 1e-5)


def test_a_null_buffer_leaves_out_an_optional_input(card):
    descs = [card.desc(X), card.desc(X.T), card.desc(X[:, 0])]
    handle = card.value(acl.op.create_handle("MatMulV2", descs, [card.desc(X @ X.T)], 0))
    inputs, output = [card.upload(X), card.upload(X.T)], card.upload(X)
    for bias, added in (card.upload(X[:, 0]), X[:, 0]), (acl.create_data_buffer(0, 0), 0):
        card.ok(acl.op.execute_with_handle(handle, [*inputs, bias], [output], 0))
        card.ok(acl.rt.synchronize_stream(0))
        np.testing.assert_allclose(card.download(output, X @ X.T), X @ X.T + added, 1e-5)


@pytest.mark.parametrize("shared", range(3))
def test_an_output_may_be_any_of_the_inputs(card, shared):
    arrays = X, X * 0 - 0.5, X * 0 + 0.25
    for name, expected in ("AddN", sum(arrays)), ("ClipByValue", np.clip(*arrays)):
        descs, buffers = [card.desc(X)] * 3, [card.upload(array) for array in arrays]
        card.ok(acl.op.execute_v2(name, descs, buffers, descs[:1], [buffers[shared]], 0, 0))
        card.ok(acl.rt.synchronize_stream(0))
        np.testing.assert_allclose(card.download(buffers[shared], X), expected, 1e-5)


def test_a_dynamic_output_learns_its_shape(card):
    inputs = [card.desc(X), card.desc(X.T)], [card.upload(X), card.upload(X.T)]
    executed, inferred = (acl.create_tensor_desc(0, [-1, -1], ND) for _ in range(2))
    card.ok(acl.op.execute_v2("MatMul", *inputs, [executed], [card.upload(X)], 0, 0))
    card.ok(acl.op.infer_shape("MatMul", *inputs, 1, [inferred], 0))
    for desc in executed, inferred:
        assert [acl.get_tensor_desc_dim_v2(desc, i) for i in range(2)] == [(2, 0), (2, 0)]


def test_unfit_buffers_and_formats_are_refused(card):
    desc, good = card.desc(X), card.upload(X)
    small = acl.create_data_buffer(acl.get_data_buffer_addr(good), X.nbytes - 1)
    pinned = acl.create_data_buffer(card.value(acl.rt.malloc_host(X.nbytes)), X.nbytes)
    for source, target in (small, good), (good, small), (pinned, good), (good, desc), (good, 12345):
        assert acl.op.execute_v2("Relu", [desc], [source], [desc], [target], 0, 0) == 100000
    assert acl.op.execute_v2("Relu", [card.desc(X, 29)], [good], [desc], [good], 0, 0) == 100027


def test_cast_and_gemm_have_calls_of_their_own(card):
    half = X.astype("f2")
    target = card.upload(half * 0)
    card.ok(acl.op.cast(card.desc(X), card.upload(X), card.desc(half), target, 0, 0))
    product, a = card.upload(np.ones((2, 2), "f2")), acl.get_data_buffer_addr(target)
    alpha, beta = (acl.get_data_buffer_addr(card.upload(np.float16(v))) for v in (2, 3))
    c = acl.get_data_buffer_addr(product)
    card.ok(acl.blas.gemm_ex(0, 1, 0, 2, 2, 3, alpha, a, -1, 1, a, -1, 1, beta, c, -1, 1, 0, 0))
    card.ok(acl.rt.synchronize_stream(0))
    expected = 2 * half @ half.T + 3
    np.testing.assert_allclose(card.download(product, expected), expected, 4e-3, 4e-3)
