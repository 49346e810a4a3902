# SPDX-License-Identifier: MIT
"""PyTorch's own database of operators and sample inputs, with the CPU as the oracle."""

import collections
import itertools
import os
import random
import warnings

import pytest
import torch
from torch.utils._pytree import tree_map

pytestmark = pytest.mark.timeout(3600)

# What has no one right answer: uninitialised or random values, and the bytes around a view.
UNDEFINED = ("empty", "new_empty", "as_strided", "resize", "jiterator", "sparse", "to_sparse")
UNDEFINED += ("nn.functional.max_unpool", "_scaled_mm", "torch._scaled_mm", "torch.ops.aten._")
# In places the CPU rounds each step to 16 bits, where the device rounds only the result.
TOLERANCE = {torch.float32: 2e-4, torch.float64: 1e-7, torch.float16: 2e-2, torch.bfloat16: 1.5e-1}
SAMPLES = int(os.environ.get("VACCEL_OPINFO_SAMPLES", "6"))

# What the manual puts on the device. For these, falling back to the CPU is a failure.
ON_DEVICE = """
    __radd__ __rdiv__ __rmod__ __rmul__ __rpow__ __rsub__ abs add all amax amin aminmax any
    argmax argmin argsort bitwise_and bitwise_left_shift bitwise_not bitwise_or bitwise_right_shift
    bitwise_xor bool cat ceil clamp clamp_max clamp_min clone contiguous cumprod cumsum div double
    eq equal expand fill flip float floor floor_divide fmod full gather ge gt half index_add
    index_select isfinite isinf isnan isneginf isposinf item le logical_and logical_not logical_or
    logical_xor long lt masked_fill max maximum min minimum mul ne neg ones permute pow prod
    reciprocal relu remainder repeat reshape roll rsub scatter_add sgn sign sort stack sub sum to
    topk tril triu trunc where zero_ zeros acos acosh asin asinh atan atanh cos cosh erf exp expm1
    log log10 log1p log2 rsqrt sigmoid sin sinh sqrt tan tanh
""".split()
ON_DEVICE_FOR_FLOATS = """
    addcdiv addcmul addmm addmv arange avg_pool1d baddbmm batch_norm bmm celu conv1d conv2d conv3d
    conv_transpose1d conv_transpose2d conv_transpose3d cross_entropy dot einsum elu gelu hardsigmoid
    hardswish hardtanh instance_norm layer_norm leaky_relu lerp linear log_softmax matmul max_pool1d
    max_pool2d max_pool3d mean mm mse_loss mv native_batch_norm native_layer_norm nll_loss prelu
    relu6 rms_norm scaled_dot_product_attention selu silu softmax softplus threshold vdot
    adaptive_max_pool1d adaptive_max_pool2d adaptive_max_pool3d avg_pool2d avg_pool3d glu hardshrink
    local_response_norm logsigmoid mish softmin softshrink softsign tanhshrink
""".split()
# The device declines some arguments of these, so only some samples must stay there.
PARTLY_ON_DEVICE = """
    __getitem__ adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d embedding group_norm
    index_put linalg.vector_norm logit round scatter std std_mean var var_mean
""".split()
# On the device for numbers, but not for every sample of booleans.
BOOLEANS_ON_CPU = "add index_add scatter_add sgn sign".split()
# On the device, but the gradient of some samples is not.
GRADIENT_ON_CPU = "glu masked_fill prod sgn".split()


@pytest.fixture(autouse=True)
def quick_seeding(monkeypatch):
    """At each seeding these would save a traceback, for a device that never starts."""
    for module in torch.cuda, torch.xpu, torch.mtia:
        monkeypatch.setattr(module, "manual_seed_all", lambda seed: None)


def operators():
    from torch.testing._internal.common_methods_invocations import op_db

    only = os.environ.get("VACCEL_OPINFO_ONLY")
    return [
        op
        for op in op_db
        if not op.name.startswith(UNDEFINED) and (not only or op.name in only.split(","))
    ]


def moved(value, device):
    """A copy with the same strides, where a tensor has gaps too."""
    if not isinstance(value, torch.Tensor):
        return device if isinstance(value, str | torch.device) and str(value) == "cpu" else value
    flat = value.detach().as_strided([value.untyped_storage().nbytes() // value.itemsize], [1], 0)
    copy = flat.to(device, copy=True).as_strided(
        value.shape, value.stride(), value.storage_offset()
    )
    return copy.requires_grad_(value.requires_grad)


def evaluate(op, sample, form, device):
    x, args, kwargs = tree_map(
        lambda v: moved(v, device), (sample.input, sample.args, sample.kwargs)
    )
    if op.name == "tensor_split":
        args = sample.args  # Its indices must be on the CPU.
    torch.manual_seed(0)
    if form == "in place":
        return op.inplace_variant(x, *args, **kwargs)
    result = op(x, *args, **kwargs)
    if form == "out":
        out = tree_map(lambda t: t.new_empty(0), result if torch.is_tensor(result) else (*result,))
        op(x, *args, **kwargs, out=out)
        return out
    if form == "gradient":
        leaves = [t for t in torch.utils._pytree.tree_leaves((x, args, kwargs)) if needs_grad(t)]
        outputs = [t for t in torch.utils._pytree.tree_leaves(result) if needs_grad(t)]
        weights = [torch.arange(t.numel(), device=t.device).view(t.shape) % 3 + 1 for t in outputs]
        loss = sum((t * w).sum().real for t, w in zip(outputs, weights, strict=True))
        return torch.autograd.grad(loss, leaves, allow_unused=True)
    return result


def on_cpu(op, sample, form, dtype):
    def after(change):
        changed = sample.transform(lambda value: change(value) if torch.is_tensor(value) else value)
        return evaluate(op, changed, form, "cpu")

    # The CPU sums this in 16 bits, and loses more than the tolerance.
    if op.name.startswith("nn.functional.conv_transpose") and dtype.itemsize == 2:
        return after(torch.Tensor.float).to(dtype)
    # The CPU has two ways to draw these. The manual promises the one for a tensor with no gaps.
    if op.full_name == "normal.in_place":
        return after(torch.Tensor.contiguous)
    return evaluate(op, sample, form, "cpu")


def needs_grad(value):
    return isinstance(value, torch.Tensor) and value.requires_grad


def short_name(op):
    return op.name.removeprefix("nn.functional.")


def may_fall_back(op, form, dtype):
    if form == "gradient" and short_name(op) in GRADIENT_ON_CPU:
        return True
    if dtype == torch.bool and short_name(op) in BOOLEANS_ON_CPU:
        return True
    if dtype.is_floating_point:
        return short_name(op) not in ON_DEVICE + ON_DEVICE_FOR_FLOATS
    return dtype.is_complex or short_name(op) not in ON_DEVICE


def compare(op, sample, form, dtype):
    """Whether the CPU takes the sample. If it does, the device must give the same."""
    try:
        expected = on_cpu(op, sample, form, dtype)
    except Exception:
        return False
    fallback = may_fall_back(op, form, dtype)
    # A fault is final for its stream, so keep it from failing the samples that follow.
    with torch.vaccel.Stream(), torch.vaccel.allow_fallback(fallback):
        got = evaluate(op, sample, form, "vaccel")
        got = tree_map(lambda v: v.cpu() if torch.is_tensor(v) else v, got)
    if op.name in ("sort", "topk", "argsort") and dtype != torch.float64:
        if op.name == "argsort" or form == "gradient":
            return False
        got, expected = got[0], expected[0]  # Equal elements come in any order.
    if op.name == "topk" and False in sample.args[3:]:
        return False
    tolerance = TOLERANCE.get(dtype, 2e-4)
    exact = torch.is_tensor(expected) and not (
        expected.is_floating_point() or expected.is_complex()
    )
    torch.testing.assert_close(
        got,
        expected,
        rtol=0 if exact else tolerance,
        atol=0 if exact else tolerance,
        equal_nan=True,
    )
    return True


def drawn(candidates, dtype, form):
    """The quick tests' share: a draw of its own for each type and form, most of it on the device.

    Each operator's place in the draw depends on its name alone, so editing a list keeps the rest.
    """
    seed = os.environ.get("VACCEL_OPINFO_SEED", "0")
    order = sorted(
        candidates, key=lambda op: random.Random(f"{seed} {dtype} {form} {op.name}").random()
    )
    on_device = [op for op in order if not may_fall_back(op, form, dtype)]
    others = [op for op in order if may_fall_back(op, form, dtype)]
    names = {op.name for op in on_device[:40] + others[:20]}
    return [op for op in candidates if op.name in names]  # With all their variants.


@pytest.mark.parametrize("share", ["sample", pytest.param("all", marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    "dtype, form",
    [
        *((dtype, "plain") for dtype in TOLERANCE),
        *((dtype, "plain") for dtype in (torch.int64, torch.uint8, torch.bool, torch.complex64)),
        *itertools.product((torch.float32, torch.int32), ("strided", "in place", "out")),
        (torch.float64, "gradient"),
    ],
    ids=str,
)
def test_operators_match_the_cpu(dtype, form, share):
    failures, compared, stayed = {}, collections.Counter(), set()
    warnings.simplefilter("ignore")
    candidates = [
        op
        for op in operators()
        if op.supports_dtype(dtype, "cpu") and (form != "out" or op.supports_out)
    ]
    for op in candidates if share == "all" else drawn(candidates, dtype, form):
        torch.manual_seed(0)
        samples = list(op.sample_inputs("cpu", dtype, requires_grad=form == "gradient"))
        for sample in samples[:: max(1, len(samples) // SAMPLES)]:
            try:
                torch.vaccel.operator_counts(reset=True)
                taken = compare(
                    op, sample.noncontiguous() if form == "strided" else sample, form, dtype
                )
            except Exception as error:
                failures[op.full_name] = f"{sample.summary()}: {error}"
                break
            compared[short_name(op)] += taken
            if taken and not torch.vaccel.operator_counts().cpu:
                stayed.add(short_name(op))
    print(f"{compared.total()} samples of {len(+compared)} operators")
    assert not failures, "\n".join(f"* {name}: {text}" for name, text in failures.items())
    assert compared.total()
    if dtype.is_floating_point and form != "gradient":
        assert set(PARTLY_ON_DEVICE) & set(+compared) <= stayed


def replayed(op, sample):
    """The operator's eager result and its replayed one; or None if either is refused."""
    x, args, kwargs = tree_map(
        lambda v: moved(v, "vaccel"), (sample.input, sample.args, sample.kwargs)
    )
    if op.name == "tensor_split":
        args = sample.args
    graph = torch.vaccel.Graph()
    try:
        eager = evaluate(op, sample, "plain", "vaccel")
    except Exception:
        return None
    try:
        with torch.vaccel.graph(graph):
            result = op(x, *args, **kwargs)
    except torch.AcceleratorError:
        return None
    torch.manual_seed(0)
    graph.replay()
    return result, eager


@pytest.mark.slow
def test_a_replay_gives_the_eager_result(monkeypatch):
    from torch.testing._internal import common_methods_invocations as database

    # A random operator's entry seeds before each call, which a capture refuses.
    monkeypatch.setattr(database, "wrapper_set_seed", lambda op, *a, **k: op(*a, **k))
    failures, compared, refused = {}, set(), set()
    warnings.simplefilter("ignore")
    for op in operators():
        dtype = torch.float32 if op.supports_dtype(torch.float32, "cpu") else torch.int64
        samples = list(op.sample_inputs("cpu", dtype)) if op.supports_dtype(dtype, "cpu") else []
        for sample in samples[:: max(1, len(samples) // 2)]:
            try:
                pair = replayed(op, sample)
                (compared if pair else refused).add(op.full_name)
                if pair:
                    torch.testing.assert_close(*pair, rtol=0, atol=0, equal_nan=True)
            except Exception as error:
                failures[op.full_name] = f"{sample.summary()}: {error}"
    print(f"{len(compared)} operators; refused:", *sorted(refused))
    assert not failures, "\n".join(f"* {name}: {text}" for name, text in failures.items())
    assert len(compared) > 5 * len(refused)


def test_the_lists_name_operators_of_the_database():
    from torch.testing._internal.common_methods_invocations import op_db

    listed = ON_DEVICE + ON_DEVICE_FOR_FLOATS + PARTLY_ON_DEVICE + BOOLEANS_ON_CPU + GRADIENT_ON_CPU
    assert set(listed) <= set(map(short_name, op_db))
