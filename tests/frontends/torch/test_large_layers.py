# SPDX-License-Identifier: MIT
"""Layers that are large enough for the builder to rearrange them, against the CPU in float64."""

import copy

import pytest
import torch
from torch import nn

LAYERS = {
    "3x3": (lambda: nn.Conv2d(12, 16, 3, padding=1), (5, 12, 13, 11)),
    "3x3, strided": (lambda: nn.Conv2d(12, 40, 3, 2, 1), (3, 12, 12, 15)),
    "few pixels": (lambda: nn.Conv2d(70, 96, 3, padding=1), (3, 70, 3, 3)),
    "pointwise": (lambda: nn.Conv2d(24, 8, 1), (3, 24, 24, 24)),
    "pointwise, deep": (lambda: nn.Conv2d(520, 32, 1), (5, 520, 4, 4)),
    "grouped": (lambda: nn.Conv2d(12, 18, (2, 3), dilation=2, groups=3), (2, 12, 14, 14)),
    "depthwise": (lambda: nn.Conv2d(20, 20, 3, padding=1, groups=20), (3, 20, 9, 7)),
    "depthwise, strided": (lambda: nn.Conv2d(20, 20, 5, 2, 2, groups=20), (3, 20, 14, 13)),
    "depthwise, 1-D": (lambda: nn.Conv1d(16, 16, 4, 1, 3, 2, groups=16), (3, 16, 50)),
    "transposed": (lambda: nn.ConvTranspose2d(20, 20, 4, 2, 1, groups=20), (2, 20, 6, 7)),
    "3-D": (lambda: nn.Conv3d(4, 8, 3, padding=1), (2, 4, 5, 6, 7)),
    "deep linear": (lambda: nn.Linear(600, 530), (520, 600)),
    "batch norm": (lambda: nn.BatchNorm2d(12), (5, 12, 9, 9)),
    "batch norm, long": (lambda: nn.BatchNorm2d(2), (5, 2, 50, 50)),
    "frozen batch norm": (lambda: nn.BatchNorm2d(12).eval(), (5, 12, 9, 9)),
    "group norm": (lambda: nn.GroupNorm(3, 12), (5, 12, 9, 9)),
    "layer norm": (lambda: nn.LayerNorm(75), (70, 75)),
    "RMS norm": (lambda: nn.RMSNorm(75, 1e-5), (70, 75)),
    "max pool": (lambda: nn.MaxPool2d(3, 2, 1), (2, 20, 19, 37)),
    "max pool, wide": (lambda: nn.MaxPool2d(8, 3, 2), (2, 20, 19, 37)),
}
LAYOUTS = {4: torch.channels_last, 5: torch.channels_last_3d}


def step(layer, x):
    y = layer(x.requires_grad_())
    dy = torch.randn(y.shape, generator=torch.Generator().manual_seed(1)).bfloat16()
    y.backward(dy.to(y))
    statistics = (each for each in layer.buffers() if each.is_floating_point())
    return [y, x.grad, *(each.grad for each in layer.parameters()), *statistics]


@pytest.mark.parametrize(("dtype", "error"), [(torch.float32, 5e-6), (torch.bfloat16, 1e-2)])
@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("name", LAYERS)
def test_results_and_gradients(name, channels_last, dtype, error):
    torch.manual_seed(0)
    make, shape = LAYERS[name]
    layer, x = make().to(dtype), (torch.randn(shape) + 0.5).to(dtype)
    for parameter in layer.parameters():
        nn.init.normal_(parameter)
    expected = step(copy.deepcopy(layer).double(), x.double())
    if channels_last and x.dim() in LAYOUTS:
        layer, x = (each.to(memory_format=LAYOUTS[x.dim()]) for each in (layer, x))
    with torch.vaccel.allow_fallback(False):
        results = step(layer.to("vaccel"), x.to("vaccel"))
    for got, right in zip(results, expected, strict=True):
        assert (got.cpu() - right).abs().max() <= error * right.abs().max()
