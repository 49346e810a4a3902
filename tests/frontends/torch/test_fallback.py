# SPDX-License-Identifier: MIT
"""The CPU fallback: 16-bit types, the rules of other libraries, and what it refuses."""

import os
from multiprocessing.reduction import ForkingPickler
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F

WIDENED = {
    "antialias": lambda x: F.interpolate(x, size=2, mode="bilinear", antialias=True),
    "gradient": lambda x: torch.autograd.grad(F.avg_pool3d(x.requires_grad_(), (1, 2, 2)).sum(), x),
    "several results": lambda x: torch.geqrf(x[0, 0]),
    "distances": lambda x: F.pdist(x[0, 0]),
    "in place": lambda x: torch.ops.aten._add_relu_(x, x - 1),
    "out": lambda x: torch.special.bessel_j0(x, out=x.new_empty(0)),
    "out with gaps": lambda x: torch.special.erfcx(x[..., ::2], out=x[..., 1::2])._base,
}


@pytest.mark.parametrize("name", WIDENED)
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_16_bit_floats_are_widened_where_the_cpu_has_no_kernel(name, dtype):
    x = torch.rand(1, 1, 4, 4).to(dtype)
    with pytest.raises(RuntimeError, match=r"Half|BFloat16"):
        WIDENED[name](x.clone())
    got, wide = (torch.utils._pytree.tree_leaves(WIDENED[name](y)) for y in (x.vaccel(), x.float()))
    torch.testing.assert_close(got, [y.to(dtype) for y in wide], check_device=False)


@pytest.mark.filterwarnings("ignore:ComplexHalf")
@pytest.mark.parametrize("kind", ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"])
@pytest.mark.parametrize("axes", ["", "2", "n"])
@pytest.mark.parametrize(
    "dtype, real", [(torch.half,) * 2, (torch.bfloat16, torch.float), (torch.float,) * 2], ids=str
)
def test_fourier_transforms_take_16_bit_floats_as_on_cuda(kind, axes, dtype, real):
    def run(x):
        y = getattr(torch.fft, kind + axes)(x.requires_grad_(), norm="ortho")
        out = getattr(torch.fft, kind + axes)(x.detach(), norm="ortho", out=y.new_empty(0))
        return y, out, *torch.autograd.grad(y, x, y.detach())

    x = torch.rand(2, 8).to(dtype)
    got, expected = run(x.vaccel()), run(x.float())
    assert [y.dtype.to_real() for y in got] == [real, real, dtype]
    for y, wide in zip(got, expected, strict=True):
        torch.testing.assert_close(y.cpu().to(wide.dtype), wide, rtol=1e-2, atol=1e-2)


@pytest.mark.filterwarnings("ignore:ComplexHalf")
def test_a_fourier_transform_takes_what_autocast_gives_it_in_inference():
    with torch.inference_mode(), torch.autocast("vaccel"):
        x = torch.ones(2, 2, device="vaccel")
        assert torch.fft.rfft(x @ x).cfloat().tolist() == [[4, 0]] * 2


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_a_fourier_transform_is_exported_as_on_the_cpu():
    class Spectrum(torch.nn.Module):
        def forward(self, x):
            return torch.fft.rfft(x)

    def operators(x):
        program = torch.export.export(Spectrum(), (x,)).run_decompositions()
        return [node.target for node in program.graph.nodes]

    assert operators(torch.ones(4, device="vaccel")) == operators(torch.ones(4))


def test_widening_hides_no_mistake():
    x = torch.ones(2, 2, device="vaccel")
    with pytest.raises(RuntimeError, match="not implemented for 'Long'"):
        torch.geqrf(x.long())
    with pytest.raises(RuntimeError, match="same dtype"):
        x.half() @ x


@pytest.mark.parametrize(
    "name", ["nms", "roi_align", "roi_pool", "ps_roi_align", "ps_roi_pool", "deform_conv2d"]
)
def test_torchvision_follows_its_autocast_rules(name):
    ops = pytest.importorskip("torchvision.ops")

    def run(x):
        boxes = torch.tensor([[1.0, 1, 6, 6], [1, 1, 6, 5]], device=x.requires_grad_().device)
        if name == "nms":
            return [ops.nms(boxes, x[0, 0, 0, :2], 0.5)]
        if name == "deform_conv2d":
            y = ops.deform_conv2d(x, x[:, :2].float(), boxes.view(2, 4, 1, 1))
        else:
            y = getattr(ops, name)(x, [boxes], 2)
        return [y, *torch.autograd.grad(y.sum(), x)]

    x = torch.linspace(0, 1, 256).view(1, 4, 8, 8).half()
    with torch.autocast("vaccel"):
        got = run(x.vaccel())
    expected = [y.half() if y.is_floating_point() else y for y in run(x.float())]
    torch.testing.assert_close(got, expected, check_device=False, rtol=2e-3, atol=2e-3)


@pytest.mark.parametrize("rules", [["cpu"], ["cuda"], ["cuda", "cpu"], []], ids=str)
def test_a_custom_operator_follows_its_rule_for_cuda_or_else_the_cpu(rules):
    casts = {"cuda": torch.float16, "cpu": torch.bfloat16}
    with torch.library._scoped_library("rules", "FRAGMENT") as library:
        name = library.define(f"twice_{'_'.join(rules)}(Tensor[] x) -> Tensor")
        library.impl(name, lambda x: x[0] * 2, "CompositeImplicitAutograd")
        for device in rules:
            torch.library.register_autocast(f"rules::{name}", device, casts[device], lib=library)
        x = torch.ones(2, device="vaccel", requires_grad=True)
        with torch.autocast("vaccel"):
            y = getattr(torch.ops.rules, name)([x])
    assert (y.dtype, y.device) == (casts[rules[0]] if rules else torch.float32, x.device)
    assert torch.autograd.grad(y.sum(), x)[0].tolist() == [2, 2]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "reason, call",
    [
        ("sparse", lambda x: x.to_sparse()),
        ("sparse", lambda x: x.to_sparse_csr()),
        ("sparse", lambda x: x.cpu().to_sparse().to(x.device)),
        ("sparse", lambda x: x.cpu().to_sparse_csr().to(x.device).cpu()),
        ("sparse", lambda x: torch.sparse_coo_tensor(x.long(), x[0])),
        (
            "sparse",
            lambda x: F.embedding(x.long(), x.requires_grad_(), sparse=True).sum().backward(),
        ),
        ("quantized", lambda x: torch.quantize_per_tensor(x, 1, 0, torch.qint8)),
        ("quantized", lambda x: torch.quantize_per_tensor(x.cpu(), 1, 0, torch.qint8).to(x.device)),
        ("nested", lambda x: torch.nested.nested_tensor([x, x[:1]]).sin()),
        ("no kernel", lambda x: torch.cudnn_affine_grid_generator(x, 1, 1, 1, 1)),
    ],
)
def test_what_is_unsupported_gets_one_sentence(reason, call):
    with pytest.raises(NotImplementedError, match=rf"\Avaccel (?=.*aten::\w+).*{reason}.*\.\Z"):
        call(torch.ones(2, 2, device="vaccel"))


@pytest.mark.parametrize("strategy", ["file_descriptor", "file_system"])
def test_sending_a_tensor_to_another_process_gets_one_sentence(strategy, monkeypatch):
    monkeypatch.setattr(torch.multiprocessing, "_sharing_strategy", strategy)
    with pytest.raises(NotImplementedError, match="vaccel shares no tensors between processes"):
        ForkingPickler.dumps(torch.ones(2, device="vaccel"))
    manager = Path(torch.__file__).with_name("bin") / "torch_shm_manager"
    if strategy == "file_system" and not os.access(manager, os.X_OK):
        pytest.skip("this build of PyTorch cannot run its own torch_shm_manager, for CPU tensors")
    assert ForkingPickler.loads(ForkingPickler.dumps(torch.ones(2))).tolist() == [1, 1]


@pytest.mark.parametrize(
    "call",
    [
        lambda unread, x: torch.addbmm(unread[0], x, x, beta=0),
        lambda unread, x: torch.addr(unread[0], x[0, 0], x[0, 0], beta=0),
        lambda unread, x: torch.nn.grad.conv1d_input(x.shape, x, x, padding=1),
        lambda unread, x: torch.ops.aten._adaptive_avg_pool2d_backward(x[:, :2, :2], unread),
        lambda unread, x: torch.ops.aten.reflection_pad2d_backward(x, unread, [0] * 4),
        lambda unread, x: torch.rand_like(unread),
        lambda unread, x: unread.exponential_(),
        lambda unread, x: x.cummax(0),
        lambda unread, x: F.rrelu(x - 1, training=True),
    ],
)
def test_results_do_not_depend_on_arguments_that_are_not_downloaded(call):
    def run(x):
        torch.manual_seed(0)
        return call(torch.empty_like(x), x)

    x = torch.rand(3, 3, 3)
    torch.testing.assert_close(run(x.vaccel()), run(x), check_device=False)
