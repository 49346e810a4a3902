# SPDX-License-Identifier: MIT
"""What PyTorch does differently for a CUDA tensor gives the CPU's results."""

import copy

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.testing import assert_close


class Ctc(nn.Module):
    def forward(self, x):
        targets = torch.tensor([[1, 2], [2, 1]], device=x.device)
        return functional.ctc_loss(x.log_softmax(2), targets, [6, 5], [2, 2])


class Attention(nn.Module):
    def forward(self, x):
        return functional.scaled_dot_product_attention(x, x.flip(2), x, is_causal=True)


LAYERS = {
    "convolution": (lambda: nn.Conv2d(4, 6, 3, padding=1), [2, 4, 5, 5]),
    "depthwise": (lambda: nn.Conv2d(4, 4, 3, groups=4), [2, 4, 5, 5]),
    "dilated, with no batch": (lambda: nn.Conv1d(4, 2, 3, dilation=2), [4, 9]),
    "transposed": (lambda: nn.ConvTranspose3d(2, 3, 2, stride=2), [1, 2, 3, 3, 3]),
    "empty batch": (lambda: nn.Conv2d(4, 6, 3), [0, 4, 5, 5]),
    "batch norm": (lambda: nn.BatchNorm2d(4), [2, 4, 5, 5]),
    "rms norm": (lambda: nn.RMSNorm(5), [2, 5]),
    "weight norm": (lambda: nn.utils.parametrizations.weight_norm(nn.Linear(5, 3)), [2, 5]),
    "average pool": (lambda: nn.AvgPool1d(2), [2, 4, 6]),
    "max pool": (lambda: nn.MaxPool1d(2), [2, 4, 6]),
    "lstm": (lambda: nn.LSTM(4, 3, 2, bidirectional=True), [5, 2, 4]),
    "gru": (lambda: nn.GRU(4, 3), [5, 2, 4]),
    "ctc": (Ctc, [6, 2, 4]),
    "attention": (Attention, [2, 2, 5, 8]),
    "encoder": (lambda: nn.TransformerEncoderLayer(8, 2, 16, dropout=0), [5, 2, 8]),
}


def results(model, x):
    """The output, and every gradient and buffer."""
    x = x.detach().requires_grad_()
    y = model(x)
    y = y[0] if isinstance(y, tuple) else y
    y.sin().sum().backward()
    return [y, x.grad, *(parameter.grad for parameter in model.parameters()), *model.buffers()]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", LAYERS)
def test_layer(name):
    make, shape = LAYERS[name]
    model, x = make(), torch.randn(shape)
    got = results(copy.deepcopy(model).cuda(), x.cuda())
    assert got[0].is_cuda
    assert_close(got, results(model, x), check_device=False, atol=1e-4, rtol=1e-4)


def test_a_bad_convolution_gets_pytorchs_error():
    with pytest.raises(RuntimeError, match="to have 4 channels, but got 3"):
        nn.Conv2d(4, 6, 3).cuda()(torch.ones(1, 3, 5, 5, device="cuda"))


@pytest.mark.parametrize("source", ["cpu", "cuda"])
def test_data_parallel(source):
    model, x = nn.Sequential(nn.Linear(4, 5), nn.Tanh(), nn.Linear(5, 2)), torch.randn(7, 4)
    parallel, devices = nn.DataParallel(copy.deepcopy(model).cuda()), set()
    parallel.module.register_forward_hook(lambda _, inputs, y: devices.add(y.device.index))
    assert_close(results(parallel, x.to(source)), results(model, x), check_device=False)
    assert devices == {0, 1}


def test_mixed_precision():
    model, x = nn.Linear(2, 2).cuda(1), torch.ones(2, 2, device="cuda:1")
    scaler, optimizer = torch.amp.GradScaler(init_scale=4), torch.optim.SGD(model.parameters())
    with torch.autocast("cuda"):
        y = model(x)
    scaler.scale(y.float().sum()).backward()
    scaler.step(optimizer)
    scaler.update()
    assert y.dtype == torch.float16 and scaler.is_enabled() and model.bias.grad.tolist() == [2, 2]


@pytest.mark.parametrize("options", [{}, {"fused": True}, {"capturable": True}])
def test_adam(options):
    weights = []
    for device in "cpu", "cuda":
        weights.append(weight := torch.linspace(1, 2, 4, device=device, requires_grad=True))
        optimizer = torch.optim.AdamW([weight], 0.1, **options if device == "cuda" else {})
        for _ in range(3):
            weight.square().sum().backward()
            optimizer.step()
    assert_close(*weights, check_device=False)


@pytest.mark.parametrize("kind", [torch.optim.Adam, torch.optim.AdamW, torch.optim.SGD])
def test_a_fused_step_on_a_scaled_loss_stays_on_the_device(kind):
    weights = []
    for device in "cpu", "cuda":
        weights.append(weight := torch.linspace(1, 2, 4).to(device).requires_grad_())
        optimizer, scaler = kind([weight], 0.1, fused=True), torch.amp.GradScaler(device)
        with torch.vaccel.allow_fallback(False):
            scaler.scale(weight.square().sum()).backward()
            scaler.step(optimizer)
            scaler.update()
    assert_close(*weights, check_device=False)


def test_a_library_that_is_loaded_later_loses_its_cuda_kernels():
    ops = pytest.importorskip("torchvision.ops")
    boxes = torch.tensor([[1.0, 1, 6, 6], [1, 1, 6, 5]], device="cuda")
    assert ops.nms(boxes, torch.tensor([0.8, 0.9], device="cuda"), 0.5).tolist() == [1]


def test_a_cuda_kernel_in_python_is_kept():
    @torch.library.custom_op("tests::twice", mutates_args=(), device_types="cuda")
    def twice(x: torch.Tensor) -> torch.Tensor:
        return x * 2

    torch.ops.vaccel.redirect_new_kernels()
    assert twice(torch.ones(1, device="cuda")).item() == 2


def test_safetensors(tmp_path):
    safetensors = pytest.importorskip("safetensors.torch")
    x = torch.randn(3, 2, device="cuda")
    safetensors.save_file({"x": x}, tmp_path / "x")
    loaded = safetensors.load_file(tmp_path / "x", device="cuda:1")["x"]
    assert loaded.device.index == 1 and loaded.tolist() == x.tolist()
