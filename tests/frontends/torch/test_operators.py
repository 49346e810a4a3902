# SPDX-License-Identifier: MIT
"""That the operator families run on the device, and what becomes of the rest."""

import random

import pytest
import torch
import torch.nn.functional as F


@pytest.fixture(autouse=True)
def no_fallback():
    with torch.vaccel.allow_fallback(False):
        yield


FAMILIES = {
    "fill": lambda x: x.clone().fill_(2) + torch.arange(6, device=x.device) * x,
    "views": lambda x: x.permute(3, 0, 2, 1)[1:, :, ::2].diagonal().flip(1).reshape(-1),
    "arithmetic": lambda x: (x * 2 - x[0] / 3).abs().add(1).pow(1.5).clamp(2, 5).log().exp(),
    "selection": lambda x: torch.where(x > 0, x, 0.5).masked_fill(x < -1, 2).tril(),
    "activations": lambda x: F.gelu(x) + F.silu(x) + x.relu() + x.tanh() + F.relu6(x).sigmoid(),
    "reductions": lambda x: x.sum((0, 2)).mean() + x.var(1).amax() + x.norm() + x.max(2)[0].amin(),
    "scan": lambda x: x.cumsum(2) + x.sort(1)[0] + x.topk(1)[0],
    "products": lambda x: F.linear(x @ x.mT, x[0, 0], x[0, 0, 0]) @ x[1, 1, 1],
    "attention": lambda x: F.scaled_dot_product_attention(x, x, x, is_causal=True),
    "grouped attention": lambda x: F.scaled_dot_product_attention(
        x, x[:, :2], x[:, 2:], x[0, :, :1] > -1, scale=0.3, enable_gqa=True
    ),
    "max pool": lambda x: F.max_pool2d(x, 3, 2, 1, ceil_mode=True),
    "average pool": lambda x: F.avg_pool2d(x, 3, 2, 1),
    "softmax": lambda x: x.softmax(1) * x.log_softmax(-1),
    "layer norm": lambda x: F.layer_norm(x, [6], x[0, 0, 0], x[0, 0, 1]),
    "batch norm": lambda x: F.batch_norm(x, None, None, x[0, :, 0, 0], training=True),
    "cat": lambda x: torch.cat([x, x[:, :1]], 1),
    "index": lambda x: x[:, [2, 0, 2], :, [-1, 1, 1]],
    "embedding": lambda x: F.embedding(x[0].argmax(1), x[1, 0], padding_idx=1),
    "losses": lambda x: F.cross_entropy(x[0, 0], x[1, 0].argmax(1)) + F.mse_loss(x[0], x[1]),
    "convolution": lambda x: F.conv2d(x, x[:, :2, :3, :3], x[:, 0, 0, 0], 2, 1, groups=2),
    "depthwise": lambda x: F.conv2d(x, x[0, :, None, :3, :2], None, (1, 3), 2, 2, groups=4),
    "transposed": lambda x: F.conv_transpose1d(x[0], x[1, 0].unsqueeze(1), stride=2),
    "padded output": lambda x: F.conv_transpose2d(x, x.transpose(0, 1), None, 1, 2, 1, 2, 2),
    "volumes": lambda x: F.max_pool3d(x, 2) * F.avg_pool3d(x, 3, 2, 1, count_include_pad=False),
    "adaptive pool": lambda x: F.adaptive_avg_pool2d(x, 2) + F.adaptive_avg_pool3d(x, (1, 2, 2))[0],
    "group norm": lambda x: F.group_norm(x, 2, x[0, :, 0, 0]),
    "rms norm": lambda x: F.rms_norm(x, [6, 6], x[0, 0]),
    "masked attention": lambda x: F.scaled_dot_product_attention(x, x, x, x[0, :, :1]),
    "image loss": lambda x: F.cross_entropy(x, x.argmin(1), x[0, :, 0, 0].detach(), ignore_index=1),
}
FORWARD_ONLY = {
    "fused attention": lambda x: [
        F.scaled_dot_product_attention(y.transpose(1, 2), z, z, enable_gqa=True, **options)
        for y, z in [(x.detach(), x.detach()[:, :3])]
        for options in ({"is_causal": True}, {"attn_mask": y[0, :, 0]})
    ],
}


@pytest.mark.parametrize("name", FAMILIES | FORWARD_ONLY)
def test_a_family_runs_on_the_device_without_waiting(name):
    def evaluate(x):
        y = (FAMILIES | FORWARD_ONLY)[name](x.requires_grad_())
        return y, torch.autograd.grad(y.sin().sum(), x) if name in FAMILIES else ()

    x = torch.randn(2, 4, 6, 6, dtype=torch.float64)
    ours = x.vaccel()
    # A Python list of indices becomes a tensor by a blocking copy, as it does on CUDA.
    stream = torch.vaccel.Stream() if name == "index" else torch.vaccel.current_stream()
    with stream.hold():
        got = evaluate(ours)
    torch.testing.assert_close(got, evaluate(x), check_device=False)


@pytest.mark.parametrize("transposed", [False, True])
def test_convolutions_of_random_shapes_have_the_gradients_of_the_cpu(transposed):
    rng = random.Random(0)
    for _ in range(100):
        axes, groups = rng.choice([1, 2, 2, 3]), rng.choice([1, 2, 3])
        stride, dilation, padding, kernel = (
            [rng.randint(low, high) for _ in range(axes)]
            for low, high in [(1, 4), (1, 3), (0, 4), (1, 4)]
        )
        # The weights' gradient takes a batch of many pixels in parts.
        most = rng.choice([5, [1200, 70, 16][axes - 1] // (3 if transposed else 1)])
        sizes = [rng.randint(most // 2, most) + 10 for _ in range(axes)]
        inputs, outputs = rng.randint(1, 2), rng.randint(1, 2)
        x = torch.randn(rng.choice([1, 2, 9]), groups * inputs, *sizes, dtype=torch.float64)
        channels = (groups * inputs, outputs) if transposed else (groups * outputs, inputs)
        w = torch.randn(*channels, *kernel, dtype=torch.float64)
        extra = [rng.randrange(step) * transposed for step in stride]
        window = stride, padding, dilation, transposed, extra, groups
        dy = torch.randn_like(torch.convolution(x, w, None, *window))
        results = [
            torch.ops.aten.convolution_backward(*tensors, [dy.shape[1]], *window, [True] * 3)
            for tensors in [(dy.vaccel(), x.vaccel(), w.vaccel()), (dy, x, w)]
        ]
        torch.testing.assert_close(
            *results, check_device=False, msg=f"{x.shape} {w.shape} {window}"
        )


def test_counts_tell_which_way_operators_went():
    x = torch.ones(3, device="vaccel")
    torch.vaccel.operator_counts(reset=True)
    with torch.vaccel.allow_fallback(True):
        torch.digamma(x + x + x)
    assert torch.vaccel.operator_counts() == ({"aten::add.Tensor": 2}, {"aten::digamma.out": 1})


def test_the_switch_makes_a_fallback_an_error():
    x = torch.ones(3, device="vaccel")
    with torch.vaccel.allow_fallback(True):
        assert x.digamma().is_vaccel
    with pytest.raises(NotImplementedError, match="digamma"):
        x.digamma()


def test_the_fallback_writes_only_its_own_elements():
    x = torch.full([6], 3.0, device="vaccel")
    torch.vaccel.allow_fallback(True)
    x[::2].lgamma_()
    assert x.tolist() == pytest.approx([0.693147, 3] * 3)
    out = torch.empty(0, device="vaccel")
    assert torch.lgamma(x[1::2], out=out) is out
    assert torch.equal(out, x[::2])


@pytest.mark.parametrize(
    "case",
    [
        lambda t: t([200], torch.uint8) + t([100], torch.uint8),
        lambda t: t([True]) + t([True]),
        lambda t: t([3]) / 2,
        lambda t: t([-7]) // 2 + t([-7]) % 2,
        lambda t: t([1.0], torch.float16) * t(1e-3, torch.float64),
        lambda t: t([16777217]) == t([16777216.0]),
        lambda t: t([2**62 + 1]) + 1,
        lambda t: t([-1.0, 300.0]).to(torch.uint8),
        lambda t: t([1.0, float("nan"), 2.0]).max(0),
        lambda t: t([1.0, float("nan"), 2.0]).sort(),
        lambda t: t([float("nan"), -1.0]).relu(),
        lambda t: t([[]]).sum(1) + t([[]]).prod(1),
        lambda t: t([[]]) @ t([[]]).t(),
        lambda t: t([1.0]).expand(3).fill_(2),
        lambda t: t([[1.0, 2.0], [3.0, 4.0]]).cumsum_(0),
        lambda t: t([1.0, 2.0]).index_put_([t([0, 0])], t(1.0), accumulate=True),
    ],
)
def test_corners_match_the_cpu(case):
    def on(device):
        return case(lambda values, dtype=None: torch.tensor(values, dtype=dtype, device=device))

    torch.testing.assert_close(on("vaccel"), on("cpu"), check_device=False, equal_nan=True)


@pytest.mark.parametrize(
    "case",
    [
        lambda t: torch.add(t([100], torch.int8), t([100], torch.int8), out=t([0], torch.int32)),
        lambda t: t([5], torch.uint8) > -1,
        lambda t: torch.autograd.grad((x := t(2.0).requires_grad_()).sgn(), x),
        lambda t: torch.mode(t([1, 2, 2]), out=(t(0), t(0))),
    ],
)
def test_corners_that_fall_back_match_the_cpu(case):
    with torch.vaccel.allow_fallback(True):
        test_corners_match_the_cpu(case)
    assert torch.vaccel.operator_counts().cpu


@pytest.mark.parametrize(
    "mistake",
    [
        lambda x: x + x[:2],
        lambda x: x.long().add_(0.5),
        lambda x: x[1:].add_(x[:-1]),
        lambda x: x[:1].expand(3).neg_(),
        lambda x: x.bool() - x.bool(),
        lambda x: x.long().softmax(0),
        lambda x: x[None] @ x[:, None].double(),
        lambda x: x.half().fill_(1e9),
        lambda x: x[:0].max(),
        lambda x: F.conv1d(x.view(1, 1, 3), x.view(1, 1, 3).double()),
    ],
)
def test_mistakes_get_the_errors_of_the_cpu(mistake):
    with pytest.raises(Exception) as expected:
        mistake(torch.ones(3))
    with torch.vaccel.allow_fallback(True), pytest.raises(expected.type) as got:
        mistake(torch.ones(3, device="vaccel"))
    assert str(got.value) == str(expected.value)


def test_attention_has_a_second_derivative():
    torch.vaccel.allow_fallback(True)  # For random numbers.
    x = torch.randn(1, 2, 3, 2, dtype=torch.float64, device="vaccel", requires_grad=True)
    assert torch.autograd.gradgradcheck(
        lambda x: F.scaled_dot_product_attention(x, x, x, is_causal=True), x, fast_mode=True
    )


def test_attention_is_fused_with_a_gradient_too():
    x = torch.ones(1, 2, 3, 4, device="vaccel", requires_grad=True)
    F.scaled_dot_product_attention(x, x, x).sum().backward()
    counts, name = (
        torch.vaccel.operator_counts().device,
        "aten::_scaled_dot_product_fused_attention",
    )
    assert counts[f"{name}_overrideable"] == counts[f"{name}_overrideable_backward"] == 1
    assert "aten::bmm" not in counts


@pytest.mark.parametrize(
    "function",
    [lambda x: F.scaled_dot_product_attention(x, x, x), lambda x: F.rms_norm(x, [2], x[0, 0, 0])],
)
def test_fused_operators_have_every_kind_of_derivative(function):
    torch.vaccel.allow_fallback(True)  # For random numbers.
    x = torch.randn(1, 2, 3, 2, dtype=torch.float64, device="vaccel", requires_grad=True)
    assert torch.autograd.gradcheck(function, x, check_forward_ad=True, fast_mode=True)
    assert torch.autograd.gradgradcheck(function, x, fast_mode=True)


def test_autocast_uses_the_lists_of_cuda():
    x = torch.ones(2, 2, device="vaccel")
    with torch.autocast("vaccel", torch.bfloat16):
        y = x @ x
        types = [result.dtype for result in (y, y.softmax(0), y.exp(), y.relu())]
    assert types == [torch.bfloat16, torch.float32, torch.float32, torch.bfloat16]


def outcome(function, *arguments):
    try:
        result = function(*arguments)
    except RuntimeError:
        return None
    return result.dtype, result.shape, result.stride(), result.tolist()


@pytest.mark.parametrize("name", ["add", "sub", "mul", "lt", "maximum", "add_", "mul_", "eq_"])
def test_a_repeated_call_is_shaped_and_checked_like_the_first(name):
    """Element-wise operators remember how they shaped a call, and must tell others from it."""
    types = torch.float32, torch.float16, torch.int32, torch.bool
    layouts = [
        lambda x: x,
        lambda x: x.t(),
        lambda x: x[0],
        lambda x: x[0, 1],
        lambda x: x[:0],
        lambda x: x.view(4, 1).t(),
    ]

    def operands(device):
        x = torch.arange(4, device=device).view(2, 2)
        return [layout(x.to(dtype, copy=True)) for dtype in types for layout in layouts]

    def outcomes(device):
        others = [*operands(device), 2, 0.5, True]
        return [
            outcome(getattr(torch.Tensor, name), x.clone(), other)
            for x in operands(device)
            for other in others[: -3 if name == "maximum" else None]
        ]

    with torch.vaccel.allow_fallback(True):
        assert outcomes("vaccel") == outcomes("vaccel") == outcomes("cpu")


def test_a_repeated_call_sees_overlap_and_the_default_type():
    x, integers = torch.ones(8, device="vaccel"), torch.ones(4, dtype=torch.int64, device="vaccel")
    x[1:].add_(x[1:].clone())
    with pytest.raises(RuntimeError, match="single memory location"):
        x[1:].add_(x[:-1])
    for dtype in torch.float64, torch.float32:
        torch.set_default_dtype(dtype)
        assert (integers / 2).dtype == dtype
