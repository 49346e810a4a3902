# SPDX-License-Identifier: MIT
"""aclnn's two-step calls, against NumPy."""

import ctypes
import math
import re

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import acl

NULL_POINTER, INVALID, RUNTIME_ERROR = 161001, 161002, 361001
FLOAT, FLOAT16, INT4, INT64, FRACTAL_NZ, NC1HWC0 = 0, 1, 29, 9, 29, 3

random = np.random.default_rng(0)


def floats(*shape, type="f4"):
    return random.standard_normal(shape).astype(type)


class Out:
    """An output, and what it should hold afterwards. An input that is overwritten has `before`."""

    def __init__(self, expected, before=None, type=None):
        self.expected = np.asarray(expected)
        type = type or ("f4" if self.expected.dtype.kind == "f" else self.expected.dtype)
        self.array = np.full(self.expected.shape, 77, type) if before is None else before.copy()


# X is a view with an offset, gaps and exchanged axes.
X, Y = floats(3, 7, 5)[1:, 1:, :3].transpose(0, 2, 1), floats(6)
P, SQUARE, IMAGE = (
    abs(floats(2, 3, 6)) + 0.5,
    floats(2, 4, 4) + 4 * np.eye(4, dtype="f4"),
    floats(2, 4, 6, 5),
)
WHOLE = np.int64([2**60 + 1, -5, 7])


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def gelu_tanh(x):
    return x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


def gelu(x):
    return x / 2 * (1 + np.vectorize(math.erf)(x / math.sqrt(2)))


def softmax(x, axis):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


def rstd(x, axes):
    return (np.square(x).mean(axes, keepdims=True) + 0.25) ** -0.5


def windows(x, size, pad, fill=0):
    padded = np.pad(x, [(0, 0), (0, 0), (pad, pad), (pad, pad)], constant_values=fill)
    return sliding_window_view(padded, size, (2, 3))


def elementwise():
    unary = {
        "Abs": abs, "Cos": np.cos, "Exp": np.exp, "Gelu": gelu_tanh, "Neg": np.negative,
        "Sigmoid": sigmoid, "Sign": np.sign, "Sin": np.sin, "Tanh": np.tanh,
        "Hardsigmoid": lambda x: np.clip(x / 6 + 0.5, 0, 1),
        "Hardswish": lambda x: x * np.clip(x / 6 + 0.5, 0, 1),
        "Relu": lambda x: np.maximum(x, 0), "Silu": lambda x: x * sigmoid(x),
    }  # fmt: skip
    for name, function in unary.items():
        yield name, X, Out(function(X))
    for name in "Cos", "Exp", "Sin":
        yield f"Inplace{name}", Out(unary[name](X), X)
    for name, operands, expected in [
        ("Add", (Y, 2.0), P + 2 * Y),
        ("Adds", (3.0, 1), P + 3),
        ("Sub", (Y, 1.0), P - Y),
        ("Subs", (3, 0.5), P - 1.5),
        ("Mul", (Y,), P * Y),
        ("Muls", (np.float16(-1.5),), P * -1.5),
        ("Div", (Y,), P / Y),
        ("Divs", (np.int8(-4),), P / -4),
        ("PowTensorTensor", (Y,), P**Y),
        ("ClampMax", (np.float64(1),), np.minimum(P, 1)),
        ("Threshold", (1.0, 9.0), np.where(P <= 1, 9, P)),
    ]:
        yield name, P, *operands, Out(expected)
        yield f"Inplace{name}", Out(expected, P), *operands
    yield "Log", P, Out(np.log(P))
    yield "Sqrt", P, Out(np.sqrt(P))
    yield "LogicalNot", X > 0, Out(X <= 0)
    yield "LeakyRelu", X, 0.25, Out(np.where(X > 0, X, X / 4))
    yield "GeluV2", X, 0, Out(gelu(X))
    yield "GeluV2", X, 1, Out(gelu_tanh(X))
    yield "Elu", X, 0.5, 2.0, 3.0, Out(2 * np.where(X > 0, X, 0.5 * np.expm1(3 * X)))
    yield "Softplus", X, 1.0, 20.0, Out(np.log1p(np.exp(X)))
    yield "Softplus", X, 2.0, 1.0, Out(np.where(2 * X > 1, X, np.log1p(np.exp(2 * X)) / 2))
    yield "Clamp", X, -0.5, 0.25, Out(np.clip(X, -0.5, 0.25))
    yield "Clamp", WHOLE, None, 2**60, Out(np.minimum(WHOLE, 2**60))
    yield "Clamp", WHOLE, 0, 9, Out(np.clip(WHOLE, 0, 9))
    yield "ClampMin", X, 0.5, Out(np.maximum(X, 0.5))
    yield "Adds", WHOLE, 2, 3, Out(WHOLE + 6)
    yield "Mul", np.int8([3, -128]), np.float16([0.5]), Out([1.5, -64])
    yield "EqTensor", WHOLE, np.int64([2**60, -5, 0]), Out(np.int32([0, 1, 0]))
    yield "GtScalar", X, 0.0, Out(X > 0)
    yield "PowScalarTensor", 0.5, X, Out(0.5**X)
    yield "SwiGlu", X, -1, Out(X[..., :3] * sigmoid(X[..., :3]) * X[..., 3:])
    yield "GeGluV3", X, 0, 1, False, Out(gelu(X[1:]) * X[:1]), Out(gelu(X[1:]))
    yield "Arange", 1.0, 3.0, 0.5, Out([1, 1.5, 2, 2.5])
    yield "Cast", X, FLOAT16, Out(X.astype("f2"), type="f2")
    yield "InplaceCopy", Out(np.broadcast_to(Y, P.shape), P), Y
    yield "InplaceFillScalar", Out([2**60 + 3] * 3, WHOLE), 2**60 + 3
    yield "InplaceMaskedFillScalar", Out(np.where(Y > 0, 8, P), P), Y > 0, 8.0
    yield "InplaceZero", Out(0 * P, P)


def along_axes():
    yield "ReduceSum", X, [0, -1], False, FLOAT, Out(X.sum((0, 2)))
    yield "ReduceSum", WHOLE, [], False, INT64, Out([WHOLE.sum()])
    yield "Mean", X, [1], True, FLOAT, Out(X.mean(1, keepdims=True))
    yield "Norm", X, 2.0, [2], False, Out(np.linalg.norm(X, axis=2))
    yield "ArgMax", X, 1, False, Out(X.argmax(1))
    yield "Argsort", X, -1, True, Out((-X).argsort())
    yield "Cumsum", X, 1, FLOAT, Out(X.cumsum(1))
    yield "Softmax", X, 1, Out(softmax(X, 1))
    yield "LogSoftmax", X, -1, Out(np.log(softmax(X, 2)))
    shares, found = softmax(P[0], 1), softmax(X[0], 1)
    loss = -(shares * np.log(found)).sum(1)
    yield "SoftmaxCrossEntropyWithLogits", X[0], shares, Out(loss), Out(found - shares)
    mean = X.mean(2, keepdims=True)
    scale = rstd(X - mean, 2)
    yield (
        "LayerNorm",
        X,
        [6],
        Y,
        P[0, 0],
        0.25,
        Out((X - mean) * scale * Y + P[0, 0]),
        Out(mean),
        Out(scale),
    )
    yield "RmsNorm", X, Y, 0.25, Out(X * rstd(X, 2) * Y), Out(rstd(X, 2))
    total = X + P
    yield "AddRmsNorm", X, P, Y, 0.25, Out(total * rstd(total, 2) * Y), None, Out(total)
    groups = IMAGE.reshape(2, 2, -1)
    centred = groups - groups.mean(2, keepdims=True)
    y = (centred * rstd(centred, 2)).reshape(IMAGE.shape) * Y[:4, None, None]
    yield "GroupNorm", IMAGE, Y[:4], None, 2, 4, 30, 2, 0.25, Out(y), Out(groups.mean(2)), None


def movement():
    index = np.int32([[2, 0], [1, 1]])
    yield "Permute", X, [2, 0, -2], Out(X.transpose(2, 0, 1))
    yield "Slice", X, -1, -5, 99, 2, Out(X[..., -5::2])
    yield "Cat", [X, P[:, :0], P[:, :2]], 1, Out(np.concatenate([X, P[:, :2]], 1))
    yield "Repeat", X, [2, 1, 2, 3], Out(np.tile(X, [2, 1, 2, 3]))
    yield "RepeatInterleaveIntWithDim", X, 2, 1, 6, Out(np.repeat(X, 2, 1))
    yield "Roll", X, [1, -8], [1, 2], Out(np.roll(X, [1, -8], [1, 2]))
    padded = np.pad(X[..., 1:], [(0, 0), (1, 0), (0, 2)], constant_values=5)
    yield "ConstantPadNd", X, [-1, 2, 1, 0], 5.0, Out(padded)
    yield "ReflectionPad1d", X, [2, 5], Out(np.pad(X, [(0, 0), (0, 0), (2, 5)], "reflect"))
    for name, function in ("Tril", np.tril), ("Triu", np.triu):
        yield name, X, 1, Out(function(X, 1))
        yield f"Inplace{name}", Out(function(P, -1), P), -1
    yield "GatherV2", X, 1, index, Out(X[:, index])
    yield "IndexSelect", X, 2, index[0], Out(X[..., index[0]])
    yield "Embedding", X[0], index, Out(X[0][index])
    changed = P.copy()
    changed[:, index[0]] = X[:, :2]
    yield "InplaceIndexCopy", Out(changed, P), 1, index[0], X[:, :2]
    yield "InplaceIndexFillTensor", Out(np.where([1, 0, 0, 0, 0, 1], 4, P), P), 2, [0, -1], 4.0


def images():
    mean = windows(IMAGE, (3, 2), 1)[:, :, ::2, ::2].mean((4, 5))
    yield "AvgPool2d", IMAGE, [3, 2], [2], [1, 1], False, True, 0, 0, Out(mean)
    largest = windows(IMAGE, (2, 2), 1, -9)[:, :, ::2, ::2].max((4, 5))
    yield "MaxPool", IMAGE[0], [2], [], 0, [1, 1, 1, 1], [1, 1], 0, Out(largest[0])
    columns = windows(IMAGE, (3, 2), 1)[:, :, ::2, :, ::2].transpose(0, 1, 4, 5, 2, 3)
    yield "Im2col", IMAGE, [2, 2], [2, 1], [1, 1], [2, 1], Out(columns.reshape(2, 16, -1))
    nearest = IMAGE.repeat(2, 2)[..., np.arange(7) * 5 // 7]
    yield "UpsampleNearest2d", IMAGE, [12, 7], Out(nearest)
    weights = floats(6, 4, 3, 2)
    y = np.einsum("nchwij,mcij->nmhw", windows(IMAGE, (3, 2), 1), weights) + Y[:, None, None]
    yield "Convolution", IMAGE, weights, Y, [1, 1], [1, 1], [1, 1], False, [0], 1, Out(y), 0
    weights = floats(3, 4, 2)
    y = np.einsum("ncl,cmk->nmlk", X, weights).reshape(2, 4, 12)
    yield "Convolution", X, weights, None, [2], [0], [1], True, [0], 1, Out(y), 0


def products():
    halves = floats(5, 6, type="f2").T
    yield "Matmul", X, halves, Out(X @ halves), 1
    yield "Mm", X[0], halves, Out(X[0] @ halves), 2
    yield "Mv", X[0], Y, Out(X[0] @ Y), 1
    yield "BatchMatMul", X, P.transpose(0, 2, 1), Out(X @ P.transpose(0, 2, 1)), 0
    yield "TransMatmulWeight", Out(P[0], P[0])
    right, lower = floats(4, 3), np.tril(SQUARE)
    yield (
        "TriangularSolve",
        right,
        SQUARE,
        False,
        False,
        False,
        Out(np.linalg.solve(lower, right)),
        Out(SQUARE),
    )
    solution = np.linalg.solve(lower.transpose(0, 2, 1), right)
    yield "TriangularSolve", right, SQUARE, False, True, False, Out(solution), Out(SQUARE)

    x, weights = floats(2, 64), random.integers(-128, 128, (6, 64), "i1").T
    for group, scales in (32, floats(6, 2, type="f2").T / 64), (0, Y / 64):
        y = x @ (weights * np.repeat(scales.reshape(-1, 6), group or 64, 0).astype("f8")) + Y
        yield "WeightQuantBatchMatmulV2", x, weights, scales, None, None, None, Y, group, Out(y)

    cos, sin = np.cos(P[0]), np.sin(P[0])
    halves = np.concatenate([-X[..., 3:], X[..., :3]], 2)
    yield "RotaryPositionEmbedding", X, cos, sin, 0, Out(X * cos + halves * sin)
    neighbours = np.stack([-X[..., 1::2], X[..., ::2]], 3).reshape(X.shape)
    yield "RotaryPositionEmbedding", X, cos, sin, 1, Out(X * cos + neighbours * sin)


def attention_call(q, k, v, shift, hidden, layout, out, table=None):
    unused = [None] * 9 + [table] + [None] * 9
    options = 4, 0.5, 65535, 65535, layout.encode(), 2, 0, 0, 0, 0, False, 0, 0
    return "FusedInferAttentionScoreV2", q, [k], [v], shift, hidden, *unused, *options, out, None


def attention():
    """Four heads of queries share two of keys."""
    for queries, layout, masked in (
        (3, "BSND", False),
        (1, "BNSD", False),
        (3, "BSH", True),
        (1, "BSND", True),
    ):
        q, k, v = floats(2, 4, queries, 8), floats(2, 2, 5, 8), floats(2, 2, 5, 8)
        shift, hidden = floats(1, 4, queries, 6), floats(2, queries, 5) > 0.5
        hidden[..., 0] = False
        scores = q @ k.repeat(2, 1).transpose(0, 1, 3, 2) / 2 + shift[..., :5]
        y = softmax(np.where(hidden[:, None] & masked, -np.inf, scores), 3) @ v.repeat(2, 1)
        if layout != "BNSD":
            q, k, v, y = (x.transpose(0, 2, 1, 3) for x in (q, k, v, y))
        if layout == "BSH":
            q, k, v, y = (x.reshape(*x.shape[:2], -1).copy() for x in (q, k, v, y))
        yield attention_call(q, k, v, shift, hidden if masked else None, layout, Out(y))


CASES = [*elementwise(), *along_axes(), *movement(), *images(), *products(), *attention()]


@pytest.mark.parametrize("case", CASES, ids=[case[0] for case in CASES])
def test_operator(aclnn, case):
    aclnn.queue(*(value.array if isinstance(value, Out) else value for value in case))
    for out in (value for value in case if isinstance(value, Out)):
        if out.array.dtype.kind == "f":
            np.testing.assert_allclose(aclnn.read(out.array), out.expected, 1e-5, 1e-5)
        else:
            np.testing.assert_array_equal(aclnn.read(out.array), out.expected)


def test_every_operator_has_a_case(root):
    header = (root / "lib/frontends/acl/include/aclnn/aclnn_ops.h").read_text()
    assert set(re.findall(r"^ACLNN_OPERATOR\(\s*(\w+)", header, re.M)) == {
        case[0] for case in CASES
    }


def test_int4_weights_count_half_bytes(aclnn, card):
    x, scales, y = floats(1, 64), floats(2, 3), np.zeros((1, 3), "f4")
    weights = random.integers(-8, 8, (4, 64))
    packed = (weights[:, ::2] & 15 | weights[:, 1::2] << 4).astype("i1")
    address = acl.get_data_buffer_addr(card.upload(packed))
    last_three = aclnn.lib.aclCreateTensor([64, 3], 2, INT4, [1, 64], 64, 2, [256], 1, address)
    aclnn.queue("WeightQuantBatchMatmulV2", x, last_three, scales, None, None, None, None, 32, y)
    np.testing.assert_allclose(
        aclnn.read(y), x @ (weights[1:].T * scales.repeat(32, 0)), 1e-5, 1e-4
    )
    assert aclnn.prepare("Abs", last_three, y)[0] == INVALID


def test_rows_are_copied_from_any_address(aclnn, card):
    address = acl.get_data_buffer_addr(card.upload(np.frombuffer(b"?" + Y.tobytes(), "u1")))
    row, table = (
        aclnn.lib.aclCreateTensor([1, 6], 2, FLOAT, None, 0, 2, None, 0, address + 1),
        P[0].copy(),
    )
    aclnn.queue("InplaceIndexCopy", table, 0, np.int64([1]), row)
    np.testing.assert_array_equal(aclnn.read(table), [P[0, 0], Y, P[0, 2]])


def test_products_widen_no_weights_into_the_workspace(aclnn):
    x, y, scales = floats(1, 256), floats(1, 8), floats(8, 8)
    weights = np.zeros((8, 256), "f2").T
    rewritten = aclnn.tensor(weights, format=FRACTAL_NZ)[0]
    assert aclnn.prepare("Mm", x, rewritten, y, 2)[:2] == (0, 0)
    arguments = x, weights.astype("i1").copy(), scales, None, None, None, None, 32, y
    assert aclnn.prepare("WeightQuantBatchMatmulV2", *arguments)[:2] == (0, 0)
    shape = aclnn.lib.aclCreateIntArray([8, 256], 2)
    assert acl._ffi.out(aclnn.lib.aclnnCalculateMatmulWeightSizeV2, shape, FLOAT16) == (2048, 0)


def test_a_rotary_workspace_may_start_at_the_output(aclnn, card):
    """A caller's pool can hand out the output's memory again, as llama.cpp's does."""
    memory = card.value(acl.rt.malloc(4096, 0))
    out = aclnn.lib.aclCreateTensor([2, 3, 6], 3, FLOAT, None, 0, 2, [36], 1, memory)
    _, size, executor = aclnn.prepare("RotaryPositionEmbedding", X, Y, Y, 0, out)
    card.ok(aclnn.lib.aclnnRotaryPositionEmbedding(memory, size, executor, card.stream))
    card.ok(acl.rt.synchronize_stream(card.stream))
    expected = (X + np.concatenate([-X[..., 3:], X[..., :3]], 2)) * Y
    result = card.download(acl.create_data_buffer(memory, 4096), P)
    np.testing.assert_allclose(result, expected, 1e-5, 1e-6)


@pytest.mark.parametrize(
    ("case", "status", "words"),
    [
        (("Abs", None, P), NULL_POINTER, "self is NULL"),
        (("Abs", 12345, P), INVALID, "self is not a live aclTensor"),
        (("Abs", Y, P), INVALID, "has the shape [2, 3, 6], where the others give it [6]"),
        (("Mul", P, floats(5), P), INVALID, "broadcast"),
        (("Div", WHOLE, WHOLE, WHOLE), INVALID, "the output is int64"),
        (("Cast", P, FLOAT16, P), INVALID, "dtype is 1"),
        (("Softmax", P, 3, P), INVALID, "no axis 3"),
        (("Mean", P, [1], False, FLOAT, floats(6, 2)), INVALID, "[2, 6]"),
        (("Mm", P, P, P, 0), INVALID, "must have rank 2"),
        (("Arange", 0, 5, 1, Y), INVALID, "the range has 5 elements"),
        (("Cat", [P], 0, floats(3, 3, 6)), INVALID, "do not fill"),
        (("Repeat", Y, [-1], Y), INVALID, "negative"),
        (("Im2col", IMAGE, [9], [1], [0], [1], P), INVALID, "no window fits"),
        (("AvgPool2d", IMAGE, [1], [1], [0], False, True, 3, 0, IMAGE), INVALID, "divisorOverride"),
        (attention_call(*[IMAGE] * 3, None, None, "TND", IMAGE), INVALID, "not TND"),
        (attention_call(*[IMAGE] * 3, None, None, "BNSD", IMAGE, Y), INVALID, "offer blockTable"),
    ],
)
def test_a_refusal_names_the_call_and_the_cause(aclnn, case, status, words):
    assert aclnn.prepare(*case)[0] == status
    message = acl.get_recent_err_msg()
    assert message.startswith(f"aclnn{case[0]}GetWorkspaceSize: ")
    assert words in message


def test_an_executor_runs_once_unless_it_is_repeatable(aclnn, card):
    lib, y = aclnn.lib, Y.copy()
    _, _, executor = aclnn.prepare("InplaceMuls", y, 2.0)
    assert lib.aclnnInplaceMul(0, 0, executor, card.stream) == INVALID
    assert "is for aclnnInplaceMuls" in acl.get_recent_err_msg()
    assert [lib.aclnnInplaceMuls(0, 0, executor, card.stream) for _ in range(2)] == [0, INVALID]
    np.testing.assert_array_equal(aclnn.read(y), 2 * Y)

    _, size, executor = aclnn.prepare("InplaceThreshold", y, 9.0, 1.0)
    card.ok(lib.aclSetAclOpExecutorRepeatable(executor))
    workspace = card.value(acl.rt.malloc(size, 0))
    assert lib.aclnnInplaceThreshold(0, size, executor, card.stream) == NULL_POINTER
    assert lib.aclnnInplaceThreshold(workspace, size - 1, executor, card.stream) == INVALID
    assert lib.aclnnInplaceThreshold(workspace, size, executor, 12345) == RUNTIME_ERROR
    card.ok(lib.aclnnInplaceThreshold(workspace, size, executor, card.stream))
    np.testing.assert_array_equal(aclnn.read(y), np.ones(6))
    assert [lib.aclDestroyAclOpExecutor(executor) for _ in range(2)] == [0, INVALID]


def test_descriptors_are_checked_and_end_once(aclnn, card):
    lib = aclnn.lib
    card.ok(lib.aclnnInit(None))
    assert not lib.aclCreateTensor([1] * 9, 9, FLOAT, None, 0, 2, None, 0, 0)
    assert not lib.aclCreateTensor([-1], 1, FLOAT, None, 0, 2, None, 0, 0)
    assert not lib.aclCreateScalar(None, FLOAT)
    assert aclnn.prepare("Abs", aclnn.tensor(Y, format=NC1HWC0)[0], Y)[0] == INVALID

    on_host = lib.aclCreateTensor([6], 1, FLOAT, None, 0, 2, None, 0, Y.ctypes.data)
    executor = aclnn.prepare("Abs", on_host, Y)[2]
    assert lib.aclnnAbs(0, 0, executor, card.stream) == INVALID
    assert "neither device memory nor pinned" in acl.get_recent_err_msg()

    member = aclnn.tensor(Y)[0]
    for destroy, name in [
        (lib.aclDestroyTensor, on_host),
        (lib.aclDestroyScalar, lib.aclCreateScalar(b"1234", FLOAT)),
        (lib.aclDestroyIntArray, lib.aclCreateIntArray([], 0)),
        (lib.aclDestroyTensorList, lib.aclCreateTensorList([member, on_host], 2)),
    ]:
        assert (destroy(name), destroy(name), destroy(None)) == (0, INVALID, 0)
    assert lib.aclDestroyTensor(member) == INVALID
    card.ok(lib.aclnnFinalize())


@pytest.mark.parametrize(
    ("library", "call"), [("opapi", "aclnnAdd"), ("nnopbase", "aclCreateTensor")]
)
def test_the_vendors_other_libraries_load_as_the_same_one(build, library, call):
    addresses = {
        ctypes.cast(getattr(ctypes.CDLL(build / f"lib/lib{name}.so"), call), ctypes.c_void_p).value
        for name in (library, "ascendcl")
    }
    assert len(addresses) == 1
