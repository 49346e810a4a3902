# SPDX-License-Identifier: MIT
"""Every operator of the device, on NaN, infinities, signed zeros, and huge and tiny values."""

import math
import re

import pytest
import torch
import torch.nn.functional as F
from torch.utils._pytree import tree_leaves

aten = torch.ops.aten
TOLERANCE = {torch.float32: 1e-4, torch.float64: 1e-9, torch.float16: 4e-3, torch.bfloat16: 3e-2}


def extremes(dtype):
    """Beside the limits are numbers whose squares or exponentials lie beyond them."""
    kind = torch.finfo(dtype)
    sizes = [math.inf, kind.max, 2 * kind.max**0.5, 100, 3, 1, 0.5, kind.tiny**0.75, kind.tiny, 0.0]
    # Huge numbers that cancelled would leave a sum that depends on the order of its terms.
    negative = [-size * (0.7 if size >= 100 else 1) for size in sizes]
    return torch.tensor([math.nan, *sizes, *negative], dtype=torch.float64)


def methods(names):
    return {name: getattr(torch, name, None) or getattr(aten, name) for name in names.split()}


def constant(like, *shape):
    return (torch.arange(math.prod(shape), device=like.device) % 4 / 4 + 0.25).to(like).view(shape)


def gradient(function):
    def differentiate(x):
        y = function(x := x.clone().requires_grad_())
        return torch.autograd.grad(y, x, constant(x, *y.shape))

    return differentiate


UNARY = methods(
    """abs neg sign sgn floor ceil round trunc reciprocal sqrt rsqrt exp expm1 log log1p log2 log10
    erf sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh sigmoid silu isnan isposinf
    isneginf logical_not relu leaky_relu hardtanh hardsigmoid hardswish elu softplus gelu mish
    hardshrink softshrink log_sigmoid logit"""
) | {
    "gelu tanh": lambda x: F.gelu(x, approximate="tanh"),
    "selu": F.selu,
    "celu": lambda x: [F.celu(x, alpha) for alpha in (0.5, -2)],
    "rrelu": F.rrelu,
    "clipped logit": lambda x: x.logit(0.25),
    "dropout": lambda x: [torch.native_dropout(x, p, True)[0] for p in (0, 1)],
    "threshold": lambda x: F.threshold(x, 0.5, -2),
    "powers": lambda x: [x**p for p in (0, 1, 2, 3, 0.5, -0.5, -1, -2, 1.5, math.inf, math.nan)],
    "exponents": lambda x: [b**x for b in (0, 1, 2, -2, 0.5, math.inf, math.nan)],
    "clamps": lambda x: [
        *(f(zero) for f in (x.clamp_min, x.clamp_max) for zero in (0.0, -0.0)),
        *(x.clamp(low, high) for low, high in [(-1, 2), (2, -1), (math.nan, 1), (1, math.nan)]),
        *(f(limit) for f in (x.clamp_min, x.clamp_max) for limit in (1, math.inf, math.nan)),
    ],
    "numbers": lambda x: [
        f(x, number)
        for f in methods("add sub mul div eq ne lt le gt ge fmod").values()
        for number in (0.0, -0.0, 3, math.inf, math.nan)
    ],
    "fills": lambda x: [
        y
        for v in (math.nan, -math.inf, -0.0)
        for y in (x.clone().fill_(v), x.masked_fill(x > 0, v), x.masked_fill(x > 0, x[0]))
    ],
    "item": lambda x: torch.tensor([each.item() for each in x[:21]], dtype=x.dtype),
    "conversions": lambda x: [x.to(t) for t in (*TOLERANCE, torch.bool)],
}
BINARY = methods(
    """add sub rsub mul div floor_divide remainder fmod maximum minimum pow clamp_min clamp_max eq
    ne lt le gt ge logical_and logical_or logical_xor _prelu_kernel sigmoid_backward tanh_backward
    silu_backward gelu_backward mish_backward hardswish_backward logit_backward"""
) | {
    "dropout gradient": lambda a, b: torch.ops.aten.native_dropout_backward(a, b > 0, 2),
    "scaled sums": lambda a, b: [a.add(b, alpha=k) for k in (0, 2, -0.5)],
    "rounded quotients": lambda a, b: [a.div(b, rounding_mode=m) for m in ("floor", "trunc")],
    "addcmul": lambda a, b: [a.addcmul(a, b, value=k) for k in (0, 1, 0.25)],
    "addcdiv": lambda a, b: [a.addcdiv(a, b, value=k) for k in (0, 1, 0.25)],
    "lerp": lambda a, b: [a.lerp(b, weight) for weight in (0, 0.25, 0.75, 1, constant(a, len(a)))],
    "clamp": lambda a, b: [a.clamp(b, b.flip(0)), b.clamp(a, b)],
    "where": lambda a, b: torch.where(a > b, a, b),
    "gelu tanh backward": lambda a, b: aten.gelu_backward(a, b, approximate="tanh"),
    "threshold_backward": lambda a, b: aten.threshold_backward(a, b, 0),
    "leaky_relu_backward": lambda a, b: aten.leaky_relu_backward(a, b, 0.25, False),
    "hardtanh_backward": lambda a, b: aten.hardtanh_backward(a, b, -1, 1),
    "elu_backward": lambda a, b: [
        aten.elu_backward(a, 0.5, 1, 1, is_y, b) for is_y in (False, True)
    ],
    # Even in float64, the CPU's sixth is a float32.
    "hardsigmoid_backward": lambda a, b: aten.hardsigmoid_backward(
        *(x.float() if x.itemsize > 4 else x for x in (a, b))
    ),
    "softplus_backward": lambda a, b: aten.softplus_backward(a, b, 1, 20),
    "shrink gradients": lambda a, b: [
        f(a, b, 0.5) for f in (aten.hardshrink_backward, aten.softshrink_backward)
    ],
    "log_sigmoid_backward": lambda a, b: aten.log_sigmoid_backward(
        a, b, aten.log_sigmoid_forward(b)[1]
    ),
    "clipped logit backward": lambda a, b: aten.logit_backward(a, b, 0.25),
    "prelu gradients": lambda a, b: aten._prelu_kernel_backward(a, b, constant(a, len(a))),
    "glu": lambda a, b: F.glu(torch.cat([a, b])),
    "glu_backward": lambda a, b: aten.glu_backward(constant(a, len(a)), torch.cat([a, b]), 0),
    "mse_loss": lambda a, b: F.mse_loss(a, b, reduction="none"),
    "mse_loss_backward": lambda a, b: aten.mse_loss_backward(constant(a, len(a)), a, b, 0),
}
COMPOUND = {"fmod", "remainder", "hardswish", "scaled sums", "lerp", "silu_backward"}
COMPOUND |= {"softplus_backward", "hardsigmoid_backward"}


def classes(x):
    return torch.arange(len(x), device=x.device) % 3


def places(x):
    return (torch.arange(x.numel(), device=x.device) // 3 % x.shape[1]).view(x.shape)


def planes(x):
    return x.unflatten(1, (1, 2, -1))


def finite(x):
    """The CPU's running mean of an infinity is that or NaN, depending on its place."""
    return torch.where(x.isinf(), math.nan, x)


def attend(x, **options):
    """The extreme values are in the keys."""
    keys = x.unflatten(1, (1, 4, -1)).flip(2)
    others = constant(x, *keys.shape) / 4
    return F.scaled_dot_product_attention(others, keys, others, **options)


def weight_norm(x):
    return torch._weight_norm(x.clamp(-1e4, 1e4), constant(x, len(x), 1))


def stepped(x, kind):
    """The extreme values are in the gradient. The CPU's fused kernels ignore strides."""
    weight = constant(x, *x.shape)
    weight.grad = torch.where(x.isinf(), x, x.clamp(-100, 100)).contiguous()
    getattr(torch.optim, kind)([weight], lr=0.25, fused=True).step()
    return weight


def unscaled(x):
    rows, flags = x[:42].clone(), torch.zeros(42, device=x.device)
    for row, flag in zip(rows, flags, strict=True):
        torch._amp_foreach_non_finite_check_and_unscale_([row], flag, flags.new_full([], 0.5))
    return rows, flags


# Each takes a matrix with two extreme values in each row.
ROWS = {
    name: lambda x, name=name: getattr(torch, name)(x, 1)
    for name in """sum mean prod amax amin max min argmax argmin any all var std
    cumsum cumprod softmax log_softmax""".split()
} | {
    "whole": lambda x: [f(row) for row in x[:42] for f in (torch.max, torch.min, torch.prod)],
    "spread and mean": lambda x: [f(finite(x), 1) for f in (torch.var_mean, torch.std_mean)],
    "aminmax": lambda x: x.aminmax(dim=1),
    "norms": lambda x: [
        f(x, p, [1]) for f in (torch.norm, aten.norm) for p in (1, 2, math.inf, -math.inf)
    ],
    "masked_select": lambda x: x.masked_select(places(x) % 2 == 0),
    "sort": lambda x: [x.sort(dim=1, stable=True, descending=d) for d in (False, True)],
    "topk": lambda x: [x.topk(2, largest=largest)[0] for largest in (False, True)],
    "equal": lambda x: torch.tensor([torch.equal(x[i, 0], x[i, 1]) for i in range(0, len(x), 2)]),
    "layout": lambda x: [torch.cat([x, x]), x.flip(1), x.tril(), x.triu(-200)],
    "gathers": lambda x: [x.gather(1, places(x)), x.index_select(1, classes(x)), x[classes(x)]],
    "scatters": lambda x: [
        x.scatter(1, places(x)[:, :1], x),
        x.scatter(1, places(x), math.nan),
        x.scatter_add(1, places(x), x),
        x.index_add(1, classes(x)[:2], x[:, :2], alpha=0),
        x.index_put([classes(x)[:2]], x[-2:], accumulate=True),
    ],
    "embedding gradient": lambda x: aten.embedding_dense_backward(
        x.t(), places(x)[0], 80, 1, False
    ),
    "products": lambda x: [
        x @ constant(x, x.shape[1], 3),
        x @ constant(x, x.shape[1]),
        x[:, None] @ constant(x, len(x), x.shape[1], 1),
        [f(row, constant(x, len(row))) for row in x[:42] for f in (torch.dot, torch.vdot)],
        aten._addmm_activation(constant(x, 3), x, constant(x, x.shape[1], 3)),
    ],
    "products times zero": lambda x: [
        f(alpha=alpha, beta=beta)
        for alpha, beta in [(0, 1), (1, 0)]
        for f in (
            lambda **k: torch.addmm(x[:, :1], x, constant(x, x.shape[1], 3), **k),
            lambda **k: torch.addmv(x[:, 0], x, constant(x, x.shape[1]), **k),
            lambda **k: torch.baddbmm(x[:, None, :1], x[:, None], x[:, :, None].sgn(), **k),
        )
    ],
    "convolution": lambda x: F.conv2d(planes(x), constant(x, 2, 1, 2, 2), padding=1),
    "transposed": lambda x: F.conv_transpose2d(planes(x), constant(x, 1, 2, 2, 2), stride=2),
    "max pools": lambda x: [
        F.max_pool2d(planes(x), 2, 1, 1, return_indices=True),
        F.max_pool2d(x.unflatten(1, (2, -1)), 2, return_indices=True),
        F.max_pool3d(planes(x)[:, None], (1, 2, 2), return_indices=True),
        F.adaptive_max_pool2d(planes(x), (3, 5), return_indices=True),
    ],
    "average pools": lambda x: [
        F.avg_pool2d(planes(x), 2, 1, 1),
        F.adaptive_avg_pool2d(planes(x), (1, 2)),
        F.adaptive_avg_pool2d(planes(x), (3, 5)),
    ],
    "3-d average pools": lambda x: [
        F.avg_pool3d(planes(x if x.itemsize > 2 else x.float())[:, None], (1, 2, 2)),
        F.adaptive_avg_pool3d(planes(x)[:, None], (1, 1, 2)),
    ],
    "max pool gradient": gradient(lambda x: F.max_pool2d(planes(x), 2)),
    "average pool gradient": lambda x: aten.avg_pool2d_backward(
        planes(x), planes(x.repeat(1, 2)), (1, 2), (1, 2), (0, 0), False, True, None
    ),
    "3-d max pool gradient": gradient(lambda x: F.max_pool3d(planes(x)[:, None], (1, 2, 2))),
    "3-d average pool gradient": lambda x: aten.avg_pool3d_backward(
        y := planes(x if x.itemsize > 2 else x.float())[:, None], y, 1, 1, 0, False, True, None
    ),
    "adaptive max pool gradient": gradient(lambda x: F.adaptive_max_pool2d(planes(x), (1, 2))),
    "3-d adaptive max pool gradient": gradient(lambda x: F.adaptive_max_pool3d(planes(x), 1)),
    "adaptive pool gradients": lambda x: [
        aten._adaptive_avg_pool2d_backward(planes(x), planes(x.repeat(1, 2))),
        aten._adaptive_avg_pool2d_backward(planes(x), planes(x.repeat(1, 2))[..., 1:]),
        aten._adaptive_avg_pool3d_backward(planes(x)[:, None], planes(x.repeat(1, 2))[:, None]),
    ],
    "convolution gradient": lambda x: torch.nn.grad.conv2d_input(
        planes(x).shape, constant(x, 1, 1, 3, 3), planes(x), padding=1
    ),
    "rms norm": lambda x: F.rms_norm(x.clamp(-1e4, 1e4), x.shape[1:], eps=1e-5),
    "rms norm gradient": gradient(lambda x: F.rms_norm(x.clamp(-1e4, 1e4), x.shape[1:], eps=1e-5)),
    "group norm gradient": gradient(lambda x: F.group_norm(x.unflatten(1, (2, -1)), 1)),
    "weight norm": weight_norm,
    "weight norm gradient": gradient(weight_norm),
    "optimizers": lambda x: [stepped(x, kind) for kind in ("Adam", "AdamW", "SGD", "Adagrad")],
    "unscaling": unscaled,
    "layer norm": lambda x: F.layer_norm(x, x.shape[1:]),
    "group norm": lambda x: F.group_norm(x.unflatten(1, (2, -1)), 1),
    # The reciprocal of a larger deviation is a denormal.
    "batch norm": lambda x: F.batch_norm(x.t() / 4, None, None, training=True),
    "batch norm at rest": lambda x: F.batch_norm(x, *constant(x, 4, x.shape[1])),
    "layer norm gradient": gradient(lambda x: F.layer_norm(x, x.shape[1:])),
    "batch norm gradient": gradient(lambda x: F.batch_norm(x.t(), None, None, training=True)),
    "softmax gradient": gradient(lambda x: x.softmax(1)),
    "log softmax gradient": gradient(lambda x: x.log_softmax(1)),
    "nll_loss": lambda x: F.nll_loss(x, classes(x), ignore_index=1, reduction="none"),
    "image loss": gradient(
        lambda x: F.cross_entropy(x[:, :, None, None], classes(x)[:, None, None])
    ),
    "nll_loss gradient": gradient(lambda x: F.cross_entropy(x, classes(x), ignore_index=1)),
    "masked softmax": lambda x: torch._masked_softmax(
        x, places(x) % 2 + classes(x)[:, None] == 1, 1, 2
    ),
    "attention": attend,
    "causal attention": lambda x: attend(x, is_causal=True),
    "causal attention in training": lambda x: attend(x.clone().requires_grad_(), is_causal=True),
    "masked attention": lambda x: attend(x, attn_mask=constant(x, 4, 4).t().triu() > 0.3),
}
OPERATORS = UNARY | BINARY | ROWS
FALLS_BACK = {"products times zero"}
# Kernels that take no floats, or only rearrange them for a kernel that is swept.
NOT_SWEPT = ("bitwise_", "arange", "zero", "_transform_bias", "_native_batch_norm_legit")
# This takes only a scale, whose overflow has a test of its own.
NOT_SWEPT += ("_amp_update_scale",)
# This takes only probabilities, and is tested with the other random operators.
NOT_SWEPT += ("bernoulli",)


def inputs_of(name, dtype):
    # For float64 there is no wider result, by which to judge an overflow between two steps.
    several_steps = name in ROWS or name in COMPOUND
    values = extremes(torch.float32 if several_steps and dtype == torch.float64 else dtype).to(
        dtype
    )
    pairs = torch.cartesian_prod(values, values)
    if name in UNARY:
        return [(values.repeat(7),)]
    if name in BINARY:
        return [tuple(pairs.t().contiguous())]
    short, long = (torch.cat([pairs, constant(pairs, len(pairs), n)], 1) for n in (2, 70))
    return [(short,), (long,), (long.t().contiguous().t(),)]


def agree(got, expected, name, dtype):
    if not got.is_floating_point():
        return got == expected
    tolerance = max(TOLERANCE[dtype], TOLERANCE[got.dtype])
    floor = tolerance if name in ROWS else torch.finfo(got.dtype).tiny
    close = torch.isclose(got.double(), expected.double(), tolerance, floor, equal_nan=True)
    # The sign of lerp's zero depends on whether the CPU's build fuses its multiply and add.
    # That of log_sigmoid's depends on its thread, since only this one flushes denormals.
    # That of softshrink's depends on the release, and on the element's place in a vector.
    if name not in ROWS and name not in ("lerp", "log_sigmoid", "softshrink"):
        close &= (got != 0) | (expected != 0) | (got.signbit() == expected.signbit())
    return close


def family(name):
    return name.removeprefix("aten::").partition(".")[0].rstrip("_")


@pytest.fixture
def flushing():
    torch.set_flush_denormal(True)
    yield
    torch.set_flush_denormal(False)


def differences(name, dtype):
    """The CPU has up to three answers: its vector code's, its scalar code's, and float64's."""
    function = OPERATORS[name]
    for inputs in inputs_of(name, dtype):
        with torch.vaccel.allow_fallback(name in FALLS_BACK):
            results = tree_leaves(function(*(x.vaccel() for x in inputs)))
        with_gaps = [torch.stack([x, x], -1)[..., 0] for x in inputs]
        answers = [
            tree_leaves(function(*each))
            for each in (inputs, with_gaps, [x.double() for x in inputs])
        ]
        for number, (result, cpu, *others) in enumerate(zip(results, *answers, strict=True)):
            got = result.cpu()
            assert (got.dtype, got.shape) == (cpu.dtype, cpu.shape), name
            good = sum(agree(got, each.to(got.dtype), name, dtype) for each in (cpu, *others))
            for place in map(tuple, (good == 0).nonzero()[:3].tolist()):
                yield f"{name}, result {number} at {place}: {got[place]}, not {cpu[place]}"


@pytest.mark.parametrize("dtype", TOLERANCE, ids=str)
def test_extreme_values_give_the_results_of_the_cpu(dtype, flushing):
    found = [text for name in OPERATORS for text in differences(name, dtype)]
    assert not found, "\n".join(found)

    kernels = {
        family(name)
        for name in torch._C._dispatch_get_registrations_for_dispatch_key("PrivateUse1")
        if re.search(r"^PrivateUse1: .*/kernel\.cpp", torch._C._dispatch_dump(name), re.MULTILINE)
    }
    missed = kernels - set(map(family, torch.vaccel.operator_counts().device))
    assert kernels and not [name for name in missed if not name.startswith(NOT_SWEPT)]


@pytest.mark.parametrize("dtype", TOLERANCE, ids=str)
def test_a_product_with_both_scales_at_zero_is_zero(dtype):
    """This is BLAS's rule. The CPU's own answer depends on the processor, and may be unwritten."""
    x = torch.full([72, 72], math.nan, dtype=dtype, device="vaccel")
    with torch.vaccel.allow_fallback(False):
        results = [
            torch.addmm(x, x, x, alpha=0, beta=0),
            torch.addmv(x[0], x, x[0], alpha=0, beta=0),
            torch.baddbmm(x[None], x[None], x[None], alpha=0, beta=0),
        ]
    assert [result.cpu().unique().tolist() for result in results] == [[0]] * 3
