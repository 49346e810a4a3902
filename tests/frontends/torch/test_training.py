# SPDX-License-Identifier: MIT
"""The layers and the optimizers of a training step: on the device, and as on the CPU."""

import contextlib
import copy
import functools
import itertools
import math

import pytest
import torch
from torch import nn, optim
from torch.nn.utils.parametrizations import weight_norm
from torch.testing import assert_close

ROWS, LINES, IMAGES, VOLUMES = (6, 4), (2, 4, 7), (2, 4, 7, 5), (2, 4, 5, 7, 3)
TOLERANCE = {torch.float32: 1e-4, torch.float16: 1e-2, torch.bfloat16: 6e-2}


@pytest.fixture(autouse=True)
def no_fallback():
    with torch.vaccel.allow_fallback(False):
        yield


def classes(x, count):
    return (torch.arange(x.numel(), device=x.device) ** 2 % count).view(x.shape)


class Logit(nn.Module):
    def forward(self, x):
        return (x / 8 + 0.5).logit(0.25)


class Lookup(nn.Embedding):
    def forward(self, x):
        return super().forward(classes(x, len(self.weight))) * x[..., None]


class Labelled(nn.Module):
    def __init__(self, loss, soft=False, **options):
        super().__init__()
        self.loss, self.soft = loss(torch.tensor([1, 0.5, 2, 3]), **options), soft

    def forward(self, x):
        return self.loss(x, x.detach().flip(0).softmax(1) if self.soft else classes(x[:, 0], 4))


def each(shape, *layers):
    return [(layer, shape) for layer in layers]


def of_each_rank(name, *arguments, **options):
    return [
        (getattr(nn, f"{name}{rank}d")(*arguments, **options), shape)
        for rank, shape in enumerate([LINES, IMAGES, VOLUMES], 1)
    ]


PLAIN = """CELU ELU GELU Hardshrink Hardsigmoid Hardswish Hardtanh LeakyReLU LogSigmoid Mish PReLU
ReLU ReLU6 SELU SiLU Sigmoid Softmax2d Softplus Softshrink Softsign Tanh Tanhshrink""".split()
IN_PLACE = "CELU ELU Hardsigmoid Hardswish Mish RReLU SELU".split()
LAYERS = {
    "activations": lambda: each(
        IMAGES,
        *(getattr(nn, name)() for name in PLAIN),
        *(getattr(nn, name)(inplace=True).eval() for name in IN_PLACE),
        *(kind(1) for kind in (nn.GLU, nn.Softmax, nn.Softmin, nn.LogSoftmax)),
        *(nn.CELU(0.5, inplace) for inplace in (False, True)),
        nn.CELU(-2),
        nn.Softplus(2, 3),
        nn.PReLU(4),
        nn.RReLU().eval(),
        nn.Threshold(0.5, 2),
        Logit(),
    ),
    "pooling": lambda: [
        *of_each_rank("MaxPool", 3, 2, 1, ceil_mode=True),
        *of_each_rank("AvgPool", 3, 2, 1, count_include_pad=False),
        *of_each_rank("LPPool", 2, 2),
        *(
            pair
            for name, size in itertools.product(["AdaptiveAvgPool", "AdaptiveMaxPool"], [1, 3, 8])
            for pair in of_each_rank(name, size)
        ),
        (nn.AvgPool2d(3, 2, 1, True, False, divisor_override=5), IMAGES),
        (nn.AvgPool3d(2, divisor_override=3), VOLUMES),
    ],
    "norms": lambda: [
        *of_each_rank("BatchNorm", 4),
        *of_each_rank("InstanceNorm", 4),
        *of_each_rank("InstanceNorm", 4, affine=True, track_running_stats=True),
        *each(IMAGES, nn.BatchNorm2d(4).eval(), nn.GroupNorm(2, 4), nn.LayerNorm(5), nn.RMSNorm(5)),
        *((nn.LocalResponseNorm(3, 0.5), shape) for shape in (LINES, IMAGES, VOLUMES)),
        *((weight_norm(nn.Conv1d(4, 3, 2), dim=dim), LINES) for dim in (0, 1, 2, None)),
        (weight_norm(nn.PReLU(4)), LINES),
    ],
    "embeddings": lambda: each(ROWS, Lookup(7, 3, 1), Lookup(7, 3, scale_grad_by_freq=True)),
    "losses": lambda: [
        (Labelled(loss, reduction=reduction, **options), shape)
        for loss, options in [
            (nn.NLLLoss, {"ignore_index": 1}),
            (nn.CrossEntropyLoss, {"ignore_index": 1, "label_smoothing": 0.2}),
            (nn.CrossEntropyLoss, {"soft": True, "label_smoothing": 0.2}),
        ]
        for reduction in ("mean", "sum", "none")
        for shape in (ROWS, LINES, IMAGES)
    ],
}


def forward_and_backward(layer, x, context):
    with context:
        y = layer(x.requires_grad_().clone())
    dy = classes(y, 5).to(y.dtype) / 4 - 0.25
    return y, torch.autograd.grad(y, [x, *layer.parameters()], dy), list(layer.buffers())


@pytest.mark.parametrize("dtype", TOLERANCE, ids=str)
@pytest.mark.parametrize("kind", LAYERS)
def test_a_layer_and_its_gradient_stay_on_the_device(kind, dtype):
    """Under autocast a layer gets 16 bits from the one before, and has float32 parameters."""
    failures = []
    for layer, shape in LAYERS[kind]():
        # Quarters are exact in every type, and include each function's corners.
        x = torch.randint(-16, 17, shape) / 4
        if len(shape) == 4 and dtype == torch.bfloat16:
            x = x.contiguous(memory_format=torch.channels_last)
        autocast = torch.autocast("vaccel", dtype, enabled=dtype != torch.float32)
        try:
            got = forward_and_backward(
                copy.deepcopy(layer).vaccel(), x.to("vaccel", dtype), autocast
            )
            expected = forward_and_backward(layer, x.contiguous(), contextlib.nullcontext())
            tolerance = {"rtol": TOLERANCE[dtype], "atol": TOLERANCE[dtype]}
            assert_close(got, expected, check_device=False, check_dtype=False, **tolerance)
        except (AssertionError, RuntimeError) as error:
            failures.append(f"{layer} on {shape}: {error}")
    assert not failures, "\n".join(failures)


OPTIMIZERS = {
    "Adam": optim.Adam,
    "Adam with all options": functools.partial(
        optim.Adam, betas=(0.8, 0.5), weight_decay=0.3, amsgrad=True, maximize=True
    ),
    "AdamW": functools.partial(optim.AdamW, weight_decay=0.3),
    "SGD": optim.SGD,
    "damped SGD": functools.partial(optim.SGD, momentum=0.8, dampening=0.3, maximize=True),
    "Nesterov": functools.partial(optim.SGD, momentum=0.8, nesterov=True, weight_decay=0.3),
    "Adagrad": functools.partial(optim.Adagrad, lr_decay=0.2, weight_decay=0.3, maximize=True),
}


def problem(device, dtype=torch.float32):
    """Weights, and their gradients for each of six steps."""
    torch.manual_seed(0)
    weights = [torch.randn(shape) for shape in [(), (0,), (37,), (5, 3)]]
    steps = [[torch.randn_like(w).to(device, dtype) / 2**i for w in weights] for i in range(6)]
    return [w.to(device, dtype).requires_grad_() for w in weights], steps


def state_of(optimizer):
    return [(w, w.grad, optimizer.state[w]) for w in optimizer.param_groups[0]["params"]]


@pytest.mark.parametrize("rate_on", [None, "cpu", "vaccel"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("name", OPTIMIZERS)
def test_a_fused_optimizer_takes_the_steps_of_the_plain_one(name, dtype, rate_on):
    def train(device, **options):
        weights, steps = problem(device, dtype)
        optimizer = OPTIMIZERS[name](weights, **options)
        for grads in steps:
            for weight, grad in zip(weights, grads, strict=True):
                weight.grad = grad
            nn.utils.clip_grad_norm_(weights, 2)
            optimizer.step()
        return state_of(optimizer)

    rate = torch.tensor(0.125, device=rate_on) if rate_on else 0.125
    assert_close(train("vaccel", lr=rate, fused=True), train("cpu", lr=0.125), check_device=False)


def test_adam_in_16_bits_divides_by_a_square_that_is_not_yet_rounded():
    weight = torch.ones(3, dtype=torch.float16, device="vaccel")
    weight.grad = torch.full_like(weight, 1e-3)
    optim.Adam([weight], lr=0.25, fused=True).step()
    assert weight.tolist() == [0.75] * 3


def scaled_step(optimizer, scaler, grads):
    weights = optimizer.param_groups[0]["params"]
    optimizer.zero_grad()
    scaler.scale(sum((w * g).sum() for w, g in zip(weights, grads, strict=True))).backward()
    scaler.step(optimizer)
    scaler.update()


def scaled_problem(name, device, overflow_at, **options):
    weights, steps = problem(device)
    steps[overflow_at][2][5:6].fill_(math.inf)
    scaler = torch.amp.GradScaler(device, 48, growth_interval=2)
    return OPTIMIZERS[name](weights, lr=0.125, **options), scaler, steps


@pytest.mark.parametrize("overflow_at", [0, 3])
@pytest.mark.parametrize("name", OPTIMIZERS)
def test_an_overflow_skips_a_step_with_no_wait(name, overflow_at):
    ours, our_scaler, our_steps = scaled_problem(name, "vaccel", overflow_at, fused=True)
    plain, scaler, steps = scaled_problem(name, "cpu", overflow_at)
    with torch.vaccel.current_stream().hold():
        for grads in our_steps:
            scaled_step(ours, our_scaler, grads)
    # A fused SGD has used up its first step, and goes on from a velocity of zero.
    if "momentum" in plain.defaults and plain.defaults["momentum"] and overflow_at == 0:
        for weight in plain.param_groups[0]["params"]:
            plain.state[weight]["momentum_buffer"] = torch.zeros_like(weight)
    for grads in steps:
        scaled_step(plain, scaler, grads)
    assert_close(state_of(ours), state_of(plain), check_device=False)
    assert our_scaler.state_dict() == scaler.state_dict()


@pytest.mark.parametrize("name", ["AdamW", "Nesterov"])
def test_a_scaled_step_can_be_captured(name):
    options = {"capturable": True} if name == "AdamW" else {}
    ours, our_scaler, our_steps = scaled_problem(name, "vaccel", 3, fused=True, **options)
    plain, scaler, steps = scaled_problem(name, "cpu", 3)
    scaled_step(ours, our_scaler, inputs := our_steps[0])
    with torch.vaccel.graph(graph := torch.vaccel.Graph()):
        scaled_step(ours, our_scaler, inputs)
    for grads in our_steps[1:]:
        torch._foreach_copy_(inputs, grads)
        graph.replay()
    for grads in steps:
        scaled_step(plain, scaler, grads)
    assert_close(state_of(ours), state_of(plain), check_device=False)


def test_the_scale_does_not_grow_to_infinity():
    scale, streak, overflow = (torch.tensor(x, device="vaccel") for x in (2.0**127, 1, 0.0))
    torch._amp_update_scale_(scale, streak := streak.int(), overflow, 2, 0.5, 2)
    assert (scale.item(), streak.item()) == (2.0**127, 0)


def test_a_fused_step_with_a_wrong_shape_changes_nothing():
    weights = [torch.ones(3, device="vaccel") for _ in range(2)]
    options = dict.fromkeys(["weight_decay", "momentum", "dampening"], 0.0)
    options |= dict.fromkeys(["nesterov", "maximize", "is_first_step"], False)
    with pytest.raises(RuntimeError, match=r"a gradient of shape \[3\], but got \[2\]"):
        torch._fused_sgd_(weights, [weights[1], weights[0][:2]], [], lr=1.0, **options)
    assert weights[0].tolist() == [1] * 3


def test_indexing_gives_the_strides_of_the_cpu():
    line, table = torch.tensor([1, 0, 1]), torch.tensor([[1, 0, 1], [0, 0, 1]])
    every = slice(None)
    for order, places in itertools.product(
        itertools.permutations(range(4)),
        [
            (line,),
            (table,),
            (table.t(),),
            (every, line),
            (every, table, line),
            (every, every, every, table.t()),
            (line, every, table),
        ],
    ):
        x = torch.randn(2, 3, 4, 5).permute(order)
        assert_close(x.vaccel()[places], x[places], check_device=False, check_stride=True)
