# SPDX-License-Identifier: MIT
"""LSTM and GRU run as whole layers in CUDA mode too. Most cases are in ../torch."""

import pytest
import torch
from torch import nn


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
def test_a_layer_is_one_operator_under_autocast(kind):
    model, x = kind(4, 8), torch.randn(5, 2, 4)
    expected = model(x)[0].detach()
    model, x = model.cuda(1), x.cuda(1)
    # Loading any library does this, and it must leave the layers' kernels in place.
    torch.ops.vaccel.redirect_new_kernels()
    torch.vaccel.operator_counts(reset=True)
    with torch.autocast("cuda"):
        y = model(x)[0]
    y.sum().backward()
    with torch.inference_mode():
        torch.testing.assert_close(model(x)[0].cpu(), expected)
    torch.testing.assert_close(y.cpu(), expected.half(), atol=2e-3, rtol=0)
    counts = torch.vaccel.operator_counts().device
    assert (counts["vaccel::recurrent"], counts["vaccel::recurrent_backward"]) == (2, 1)
