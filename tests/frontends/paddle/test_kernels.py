# SPDX-License-Identifier: MIT
"""Each expression gives on vaccel what Paddle's CPU kernels give."""

import contextlib

import numpy as np
import paddle
import paddle.nn.functional as F
import pytest


@contextlib.contextmanager
def fallback(allowed):
    paddle.set_flags({"FLAGS_enable_api_kernel_fallback": allowed})
    try:
        yield
    finally:
        paddle.set_flags({"FLAGS_enable_api_kernel_fallback": True})


def evaluate(expression, device, dtype, gradients=False):
    """In an expression, t(*shape) is a new random tensor, and v(*values) one with those values.

    c(*shape) is a random one that gets no gradient.
    """
    random = np.random.default_rng(0)
    leaves = []

    def leaf(array):
        leaves.append(paddle.to_tensor(array.astype(dtype), stop_gradient=not gradients))
        return leaves[-1]

    def t(*shape):
        values = random.standard_normal(shape)
        if "complex" in dtype:
            return leaf(values + 1j * random.standard_normal(shape))
        return leaf(values if "float" in dtype else np.asarray(values * 4).astype("int64"))

    def assigned(x, index, value):
        x[index] = value
        return x

    names = {"paddle": paddle, "F": F, "t": t, "v": lambda *values: leaf(np.array(values))}
    names |= {"assigned": assigned, "nan": np.nan, "inf": np.inf, "s_": np.s_}
    names |= {"c": lambda *shape: paddle.to_tensor(random.standard_normal(shape), dtype)}
    names |= {"ops": paddle._C_ops}
    with paddle.device.device(device):
        results = eval(expression, names)
        results = list(results) if isinstance(results, list | tuple) else [results]
        assert all(x.place.is_cpu_place() == (device == "cpu") for x in results)
        if gradients:
            weights = np.asarray(random.standard_normal(results[0].shape), dtype)
            results[0].backward(paddle.to_tensor(weights))
            results += [x.grad for x in leaves]
        return [x.numpy() for x in results]


def compare(expression, dtype="float32", on_device=True, gradients=False):
    expected = evaluate(expression, "cpu", dtype, gradients)
    with fallback(not on_device):
        results = evaluate(expression, "vaccel", dtype, gradients)
    for result, value in zip(results, expected, strict=True):
        tolerance = {"f": 1e-4 if value.itemsize < 8 else 1e-7, "c": 1e-5}.get(value.dtype.kind)
        if tolerance:
            np.testing.assert_allclose(result, value, tolerance, tolerance / 5, strict=True)
        else:
            np.testing.assert_array_equal(result, value, strict=True)


def each(text):
    return pytest.mark.parametrize("expression", [x.strip() for x in text.strip().splitlines()])


@each("""
    t(3, 4).t().contiguous()
    t(4, 5, 6)[1:, ::2, 3].contiguous()
    t(4, 5)[::-1].contiguous()
    t(2, 3, 4).transpose([2, 0, 1]).reshape([4, 6])
    t(2, 2, 2, 2, 2, 2, 2, 2, 2).transpose([8, 7, 6, 5, 4, 3, 2, 1, 0]).contiguous()
    t(6).as_strided([2, 3], [1, 2]).contiguous()
    t(0, 3).t().contiguous()
    t(3).clone(), t().clone(), t(0).clone()
""")
@pytest.mark.parametrize("dtype", ["bool", "int16", "float32", "complex64", "complex128"])
def test_views_and_copies(expression, dtype):
    compare(expression, dtype)


@each("""
    paddle.full([2, 3], 7, t().dtype), paddle.ones_like(t(3)), paddle.zeros([0], t().dtype)
    t(3, 4).fill_(-3), t(3, 4)[:, 1].zero_()
    [t(9).astype(x) for x in ("bool", "int32", "int64", "float16", "float64")]
    t(4, 3)[1].cast_("float64"), t(5).cast_("int16")
    paddle.concat([t(2, 3), t(2, 0), t(2, 1)], -1), paddle.stack([t(2, 3), t(2, 3)], 1)
    t(3, 1).expand([2, 3, 4]), t().expand([2])
    t(2, 1, 4) + t(3, 1), t(3) - t(), t(4, 3).t() * t(4), t(0, 3) + t(3)
    t(2, 3).add_(t(3)), t(4, 3)[:, 1].subtract_(t(4)), t(4, 3)[2].scale_(3)
    t(5) * 3, 2 - t(5), -t(5), paddle.scale(t(5), 2.5, 1.5), paddle.scale(t(5), 2, 3, False)
    paddle.maximum(t(9), t(9)), paddle.minimum(t(3, 3), t(3)), t(9).abs()
    t(9) == t(9), t(9) != t(9), t(9) < t(9), t(9) <= t(9), t(9) > 0, t(9) >= t(9)
    paddle.where(t(9) > 0, t(9), t(9)), t(9).logical_not(), t(9).logical_xor(t(9))
    (t(9) > 0) & (t(9) > 0), (t(9) > 0) | (t(9) > 0), (t(9) > 0) ^ (t(9) > 0)
    t(3, 4, 5).sum(), t(3, 4, 5).sum([0, -1]), t(3, 4).sum(1, keepdim=True), t().sum()
    t(9).sum(dtype="int32"), t(9).sum(dtype="float64"), (t(9) > 0).sum()
    t(3, 4).prod(1), t(3).prod(), t(3, 4).max(), t(3, 4).min(0, keepdim=True)
    (t(3, 2) > 0).any(1), (t(3, 2) > 0).all(0), (t(3) > 0).all()
    t(3, 4).argmax(), t(3, 4).argmin(-1), t(3, 4).argmax(0, True, "int32"), v(1, 3, 3).argmax()
    t(3, 4) @ t(4, 5), t(4) @ t(4), t(2, 3, 4) @ t(4), t(4) @ t(2, 4, 3), t(2, 0) @ t(0, 3)
""")
@pytest.mark.parametrize("dtype", ["int32", "int64", "float32", "float64"])
def test_numbers(expression, dtype):
    compare(expression, dtype)


UNARY = """floor ceil reciprocal sqrt rsqrt exp expm1 log log1p erf square isnan isinf
    sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh"""
ACTIVATIONS = "relu sigmoid silu swish gelu leaky_relu relu6 hardsigmoid hardswish"


@pytest.mark.parametrize(
    "function",
    [f"paddle.{name}" for name in UNARY.split()] + [f"F.{name}" for name in ACTIVATIONS.split()],
)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_functions(function, dtype):
    compare(f"{function}(t(50) * 3), {function}(v(0, 1, -1, 30, -30)), {function}(t())", dtype)


@each("""
    t(9) / t(9), t(2) / 3, v(1, -1, 0) / v(0, 0, 0), t(9) % t(9)
    t(9).abs() ** t(9), t(9) ** 3, t(9) ** 0.5
    t(9).clip(-0.5, 0.5), t(9).clip(min=0), v(nan, inf).clip(0, 1), F.gelu(t(9), True)
    paddle.maximum(v(nan, 1), v(1, nan)), paddle.minimum(v(nan, 1), v(1, nan)), v(1, nan, 2).max()
    v(nan, inf) == v(nan, inf), v(1, 1 + 1e-6) == v(1, 1), v(nan, 0).astype("bool")
    t(3, 4).mean(), t(3, 4, 5).mean([1, 2], keepdim=True), t().mean()
    paddle.bmm(t(2, 3, 4), t(2, 4, 5)), paddle.addmm(t(5), t(3, 4), t(4, 5), 0.5, 2)
    paddle.addmm(v(nan, 1), t(3, 4), t(4, 2), 0, 2)
    [paddle.linalg.vector_norm(t(3, 4), p, axis) for p in (1, 2, 3, inf) for axis in (0, None)]
    F.softmax(t(3, 4, 5), 1), F.log_softmax(t(3, 4)), F.softmax(v(0, -inf, 1))
    F.layer_norm(t(2, 3, 4), [3, 4], t(12), t(12)), F.layer_norm(t(2, 5), 5)
    ops.layer_norm(t(2, 3, 4) * 1e-3, None, t(4), 1e-5, 2)
    F.conv2d_transpose(t(2, 4, 5, 5), t(4, 3, 3, 3), t(6), 2, 1, 1, groups=2)
    F.conv2d_transpose(t(1, 4, 5, 2), t(2, 3, 3, 2), None, 2, data_format="NHWC")
    F.conv2d_transpose(t(1, 2, 4, 5), t(2, 3, 3, 2), None, 2, output_size=[10, 11])
    F.conv2d_transpose(t(1, 3, 4, 4), t(3, 1, 3, 3), None, 2, "SAME", groups=3)
    F.max_pool2d(t(2, 3, 7, 8), 3, 2, 1), F.max_pool2d(t(1, 2, 8, 8), 3, 2, ceil_mode=True)
    F.max_pool2d(t(1, 7, 8, 2), 2, 2, "SAME", data_format="NHWC"), F.max_pool1d(t(1, 2, 9), 2)
    [F.avg_pool2d(t(1, 2, 8, 8), 3, 2, 1, c, e) for c in (False, True) for e in (False, True)]
    F.avg_pool2d(t(1, 2, 7, 8), 3, 2, [0, 1, 2, 1]), F.avg_pool3d(t(1, 2, 4, 5, 6), 2, 2, 1)
    F.batch_norm(t(4, 3, 2), m := t(3), s := t(3).abs(), t(3), t(3), training=True), m, s
    F.batch_norm(t(4, 3, 2), m := t(3), s := t(3).abs(), t(3), t(3)), m, s
    ops.batch_norm(t(4, 3), t(3), t(3), None, None, False, 0.9, 0.1, "NCHW", False, False)[:5]
    F.adaptive_avg_pool2d(t(2, 3, 6, 8), 1), F.adaptive_avg_pool2d(t(2, 3, 6, 8), [3, 2])
""")
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_floats(expression, dtype):
    compare(expression, dtype)


@each("""
    t(2, 1, 4) + t(3, 1)
    t(3) - t(2, 3)
    t(2, 3) - t(2, 3)
    t(2, 3) * t(3)
    (x := t(2, 3)) * x + x
    F.relu(t(9))
    t(3, 4, 5).sum([0, 2])
    t(3, 4).mean(-1, keepdim=True) + t(3).mean()
    F.softmax(t(3, 4, 5), 1)
    t(4, 5)[1:, ::2].t()
    F.linear(t(2, 3, 4), t(4, 5), t(5))
    paddle.matmul(t(4, 3), t(5, 4), True, True)
    paddle.matmul(t(2, 3, 4), t(5, 4), False, True)
    t(2, 1, 3, 4) @ t(1, 5, 4, 2)
    t(4) @ t(4)
    t(2, 3, 4) @ t(4)
    t(4) @ t(2, 4, 3)
    F.conv2d(t(2, 3, 8, 9), t(4, 3, 3, 2), t(4), padding=1)
    F.conv2d(t(2, 4, 9, 10), t(6, 2, 3, 3), None, [2, 3], [0, 1, 2, 0], [2, 1], 2)
    F.conv2d(t(2, 8, 7, 3), t(4, 3, 3, 3), t(4), 2, "SAME", 2, data_format="NHWC")
    F.conv2d(t(1, 3, 8, 8), t(6, 1, 3, 3), None, 3, "VALID", groups=3)
    F.conv2d(t(1, 2, 8, 8), t(2, 2, 1, 1), None, 2)
    F.conv1d(t(2, 3, 9), t(4, 3, 3), None, 2, 1)
    F.conv3d(t(1, 2, 5, 6, 7), t(3, 2, 2, 3, 2), t(3), 2, 1)
    F.conv2d_transpose(t(2, 4, 5, 5), t(4, 3, 3, 3), t(6), 2, 1, 1, groups=2)
    F.conv2d_transpose(t(1, 4, 5, 2), t(2, 3, 3, 2), None, 2, data_format="NHWC")
    F.conv2d_transpose(t(1, 3, 4, 4), t(3, 1, 3, 3), None, 2, "SAME", groups=3)
    F.max_pool2d(t(2, 3, 7, 8), 3, 2, 1) + F.max_pool2d(t(1, 3, 8, 8), 3, 2, ceil_mode=True)
    F.max_pool2d(t(1, 7, 8, 2), 2, 2, "SAME", data_format="NHWC")
    sum(F.avg_pool2d(t(1, 2, 8, 8), 3, 2, 1, True, exclusive) for exclusive in (False, True))
    F.avg_pool3d(t(1, 2, 4, 5, 6), 2, 2, 1) + F.max_pool3d(t(1, 2, 4, 5, 6), 2, 2, 1)
    F.adaptive_avg_pool2d(t(2, 3, 6, 8), 1) + F.adaptive_avg_pool2d(t(2, 3, 6, 8), [3, 2])
    F.conv3d_transpose(t(1, 2, 3, 2, 3), t(2, 3, 2, 3, 2), None, 2, 1, 1)
    F.max_pool2d(t(2, 3, 7, 8), 3, 2, 1, True)
    F.max_pool3d(t(1, 2, 4, 5, 6), 2, 2, 1, True)
    F.adaptive_max_pool2d(t(2, 3, 6, 8), [3, 2], True)
    F.adaptive_avg_pool2d(t(1, 2, 7, 5), 3) + F.adaptive_max_pool2d(t(1, 2, 7, 5), 3)
    F.nll_loss(t(3, 4), paddle.to_tensor([1, 3, 0]), c(4).abs(), 3)
    F.nll_loss(t(2, 4), paddle.to_tensor([3, 3]), None, 3)
    F.nll_loss(t(1, 3, 2, 1), paddle.to_tensor([[[1], [2]]]), reduction="none")
    F.nll_loss(t(3, 4), paddle.to_tensor([1, 3, 0]), reduction="sum")
    F.sigmoid(t(9)) + F.tanh(t(9)) + F.silu(t(9)) + F.swish(t(9)) + F.leaky_relu(t(9), 0.25)
    F.gelu(t(9)) + F.gelu(t(9), True) + F.log_softmax(t(3, 9), 0)
    F.layer_norm(t(2, 3, 4), [3, 4], t(12), t(12)) + F.layer_norm(t(2, 3, 4), 4)
    F.group_norm(t(2, 4, 3, 2), 2, 0.1, t(4), t(4))
    F.group_norm(t(2, 3, 2, 4), 4, 0.1, t(4), t(4), "NHWC")
    F.instance_norm(t(2, 3, 4, 2), weight=t(3), bias=t(3))
    F.batch_norm(t(4, 3, 2), c(3), c(3).abs(), t(3), t(3), training=True)
    F.batch_norm(t(4, 2, 2, 3), c(3), c(3).abs(), t(3), t(3), True, data_format="NHWC")
    F.batch_norm(t(4, 3), c(3), c(3).abs(), t(3), t(3), True, use_global_stats=True)
    F.batch_norm(t(4, 3, 2), c(3), c(3).abs(), t(3), t(3))
    F.softmax_with_cross_entropy(t(3, 4), paddle.to_tensor([[1], [3], [0]]), ignore_index=3)
    F.softmax_with_cross_entropy(t(1, 2, 4), paddle.to_tensor([[[1], [3]]], "int32"))
    F.softmax_with_cross_entropy(t(3, 1, 2), paddle.to_tensor([[[1, 2]]]), axis=0)
    F.embedding(paddle.to_tensor([1, 1, 0]), t(3, 4))
    F.embedding(paddle.to_tensor([[1, 2], [1, 0]], "int32"), t(3, 4), -1)
    F.cross_entropy(t(3, 4), paddle.to_tensor([1, 3, 0]))
    F.embedding(paddle.to_tensor(2), t(3, 4))
    F.cross_entropy(t(4), paddle.to_tensor([1]))
    F.cross_entropy(t(3, 4), paddle.to_tensor([1, 3, 0]), ignore_index=3)
    F.cross_entropy(t(3, 4), paddle.to_tensor([1, 3, 0]), c(4).abs())
    F.cross_entropy(t(2, 4, 3), F.softmax(c(2, 4, 3), 1), soft_label=True, axis=1)
    F.cross_entropy(t(3, 4), F.softmax(c(3, 4)), soft_label=True, reduction="none")
    F.cross_entropy(t(3, 4), paddle.to_tensor([1, 3, 0]), label_smoothing=0.2)
    t(2, 3) / (t(3) + 5)
    t(3) / (t(2, 3) + 5)
""")
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_gradients(expression, dtype):
    compare(expression, dtype, gradients=True)


def test_group_norm_without_parameters_has_the_true_gradient():
    """Paddle's CPU kernel does not, so it is asked with a scale of 1 and a bias of 0."""
    norm = "F.group_norm(t(2, 4, 3), 2, 0.1{})"
    expected = evaluate(
        norm.format(", paddle.ones([4]), paddle.zeros([4])"), "cpu", "float32", True
    )
    np.testing.assert_allclose(
        evaluate(norm.format(""), "vaccel", "float32", True), expected, 0, 1e-5
    )


@each("""
    t(3, 4).cumsum(1), t(9).sort(), t(9).topk(3)[1], (t(9) > 0).nonzero(), t(9).lgamma()
    t(9).astype("int32") // 3, t(9).astype("int64") % 3, t(9).astype("int32").exp()
    t(3).astype("complex64") * t(3).astype("complex64"), paddle.full([2], 1j, "complex64")
    t(0, 3).sum(0), t(0, 3).mean(0), t(0).prod(), F.softmax(t()), t(3).equal_(t(3))
    t(2, 1, 1, 1, 1, 1, 1, 1, 2) * 2, paddle.full_like(t(2), -inf), t(2, 3)[0].cumsum_(0)
    F.avg_pool2d(t(1, 1, 5, 5), 2, 2, 1, ceil_mode=True)
    F.avg_pool2d(t(1, 2, 7, 8), 3, 2, [0, 1, 2, 1], exclusive=False)
    assigned(t(3, 4), s_[1], 5), assigned(t(3, 4), s_[:, ::2], t(2)), assigned(t(4), [0, 2], 1)
    assigned(x := t(4), x > 0, 0), t(4, 3)[paddle.to_tensor([2, 0])], t(3, 4)[t(3) > 0]
""")
def test_on_the_cpu(expression):
    compare(expression, on_device=False)


@each("""
    assigned(x, s_[1:3], 7)
    assigned(x, s_[:, ::2], t(2))
    assigned(x, [0, 2], 7)
    assigned(x, [0, 2], t(2, 4))
    assigned(x, x > 0, 7)
    x.index_add_(paddle.to_tensor([1]), 0, t(1, 4)).scatter_(paddle.to_tensor([2]), t(1, 4))
    x.put_along_axis_(paddle.to_tensor([[1]]), t(1, 1), 0).masked_fill_(x < 0, 2)
    x.fill_diagonal_(3).tril_(1).triu_(-1)
    x.uniform_(seed=1)
    x.lgamma_().cumsum_(1).lerp_(t(4), 0.5).round_().floor_divide_(v(2))
    x.exp_().log2_().copysign_(t(4)).trunc_().cumprod_(0)
    F.hardtanh_(F.elu_(x))
    x.add_(t(4)).clip_(0, 1)
""")
@pytest.mark.parametrize("view", ["[1]", "[:, 1]"])
def test_writes_to_a_view_reach_its_tensor(expression, view):
    compare(f"(lambda x: {expression})((whole := t(4, 4, 4)){view}), whole", on_device=False)


@each("""
    F.max_pool2d(t(2, 3, 6, 6), 2).tanh() / t(3)
    paddle.concat(t(4, 6).split([2, 4], 1)[::-1], 1)
    t(0, 3).sum() + t(2)
""")
def test_gradients_on_the_cpu(expression):
    compare(expression, on_device=False, gradients=True)


@each("""
    F.softmax(F.linear(t(3, 4), t(4, 5), t(5)))
    F.relu(F.conv2d(t(1, 2, 5, 5), t(3, 2, 3, 3))).mean([2, 3])
""")
def test_float16(expression):
    expected = evaluate(expression, "cpu", "float32", gradients=True)
    with fallback(False):
        results = evaluate(expression, "vaccel", "float16", gradients=True)
    for result, value in zip(results, expected, strict=True):
        assert result.dtype == np.float16
        np.testing.assert_allclose(result, value, atol=0.01)


@each("""
    t(3, 4) @ t(5, 6)
    t(3) + t(4)
    t(3).clip(1, 0)
    t(3).fill_(nan)
""")
def test_bad_arguments_get_paddles_error(expression):
    messages = []
    for device in "cpu", "vaccel":
        with pytest.raises(ValueError, match="InvalidArgument") as error:
            evaluate(expression, device, "float32")
        messages.append(str(error.value))
    assert messages[0] == messages[1]


@pytest.mark.parametrize(
    "expression", ["t(3).lgamma()", "F.avg_pool2d(t(1, 2, 7, 8), 3, 2, [0, 1, 2, 1], False, False)"]
)
def test_fallback_can_be_forbidden(expression):
    with fallback(False), pytest.raises(RuntimeError, match="FLAGS_enable_api_kernel_fallback"):
        evaluate(expression, "vaccel", "float32")
