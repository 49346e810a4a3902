# SPDX-License-Identifier: MIT
"""LSTM and GRU against the CPU's, as whole layers and where PyTorch's cells must serve."""

import copy
import functools

import pytest
import torch
from torch import nn
from torch.autograd import forward_ad
from torch.utils import _pytree, checkpoint

assert_close = functools.partial(
    torch.testing.assert_close, check_device=False, atol=1e-4, rtol=1e-4
)
each_kind = pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])


def layer_calls():
    """Of the forward operator and of its gradient."""
    counts = torch.vaccel.operator_counts().device
    return counts.get("vaccel::recurrent", 0), counts.get("vaccel::recurrent_backward", 0)


def on_both(function, model, *tensors):
    """The results on the device, and then those on the CPU, from the same seed."""
    results = []
    for device in "vaccel", "cpu":
        torch.manual_seed(1)
        inputs = [each.to(device, copy=True).requires_grad_() for each in tensors]
        results.append(function(copy.deepcopy(model).to(device), *inputs))
    return results


def values_and_gradients(model, x, *states, used=slice(None)):
    first = (states if isinstance(model, nn.LSTM) else states[0]) if states else None
    outputs = _pytree.tree_leaves(model(x, first))
    sum((each + 0.5).square().sum() for each in outputs[used]).backward()
    return [*outputs, *(each.grad for each in (x, *states, *model.parameters()))]


@each_kind
@pytest.mark.parametrize(
    ("shape", "units", "options"),
    [
        ([1, 1, 1], 1, {}),
        ([5, 3, 4], 6, {"bias": False}),
        ([9, 7, 5], 19, {"num_layers": 2, "bidirectional": True, "batch_first": True}),
        ([3, 14, 20], 130, {"bidirectional": True}),
        ([2, 3, 4], 256, {}),
        ([33, 16, 3], 5, {"bidirectional": True}),
        ([9, 4, 5], 8, {"num_layers": 2, "dtype": torch.double}),
    ],
)
def test_values_and_gradients(kind, shape, units, options):
    model, dtype = kind(shape[2], units, **options), options.get("dtype")
    count = model.num_layers * (1 + model.bidirectional)
    states = torch.randn(1 + (kind is nn.LSTM), count, shape[not model.batch_first], units)
    x = torch.randn(shape, dtype=dtype)
    with torch.vaccel.allow_fallback(False):
        got, expected = on_both(values_and_gradients, model, x, *states.to(x.dtype))
    tolerance = 1e-11 if dtype else 1e-4
    assert_close(got, expected, atol=tolerance, rtol=tolerance)
    assert layer_calls() == (count, count)


@each_kind
@pytest.mark.parametrize("used", [slice(1), slice(-1, None)], ids=["output", "last state"])
def test_unused_results_and_frozen_weights(kind, used):
    model = kind(4, 9, 2)
    model.weight_hh_l0.requires_grad_(False)
    model.bias_ih_l1.requires_grad_(False)
    run = functools.partial(values_and_gradients, used=used)
    assert_close(*on_both(run, model, torch.randn(6, 4)))
    assert layer_calls() == (2, 2)


@each_kind
@pytest.mark.parametrize("training", [True, False])
def test_dropout_between_layers(kind, training):
    model = kind(4, 6, 3, dropout=0.4, bidirectional=True, batch_first=True).train(training)
    assert_close(*on_both(values_and_gradients, model, torch.randn(3, 5, 4)))
    assert layer_calls() == (6, 6)


@each_kind
@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_inference(kind, mode):
    run = mode()(lambda model, x: model(x[::2]))
    got, expected = on_both(run, kind(4, 16, bidirectional=True), torch.randn(17, 5, 4))
    assert_close(got, expected)
    assert layer_calls() == (2, 0) and not got[0].requires_grad


@each_kind
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("by_autocast", [True, False])
def test_sixteen_bits(kind, dtype, by_autocast):
    def run(model, x):
        if x.is_cpu:
            return values_and_gradients(model, x)
        if not by_autocast:
            model, x = model.to(dtype), x.detach().to(dtype).requires_grad_()
        with torch.autocast("vaccel", dtype, enabled=by_autocast):
            return values_and_gradients(model, x)

    with torch.vaccel.allow_fallback(False):
        got, expected = on_both(run, kind(5, 16, 2), torch.randn(8, 4, 5))
    assert {got[0].dtype, got[1].dtype} == {dtype} and layer_calls() == (2, 2)
    for ours, exact in zip(got, expected, strict=True):
        assert (ours.cpu() - exact).norm() < 2 * torch.finfo(dtype).eps * exact.norm()


def twice(model, x):
    y = model(x)[0].mul_(2).sin().sum()
    return [torch.autograd.grad(y, x, retain_graph=True) for _ in range(2)]


def second_derivative(model, x):
    (slope,) = torch.autograd.grad(model(x)[0].sin().sum(), x, create_graph=True)
    return torch.autograd.grad(slope.square().sum(), [x, *model.parameters()])


def batched_gradients(model, x):
    return torch.autograd.functional.jacobian(lambda x: model(x)[0], x, vectorize=True)


def forward_mode(model, x):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(model(forward_ad.make_dual(x, x.cos()))[0]).tangent


def transformed(model, x):
    return torch.func.grad(lambda x: model(x)[0].sum())(x)


def packed(model, x):
    return model(nn.utils.rnn.pack_padded_sequence(x, [3, 2]))[0].data


def recomputed(model, x):
    return torch.autograd.grad(checkpoint.checkpoint(model, x, use_reentrant=False)[0].sum(), x)


def exported(model, x):
    return torch.export.export(model, (x,)).run_decompositions().module()(x)


def compiled(model, x):
    def refuse(graph, inputs):
        raise AssertionError(f"the layer's kernel was traced:\n{graph.code}")

    return torch.autograd.grad(torch.compile(model, backend=refuse)(x)[0].sum(), x)


@each_kind
@pytest.mark.parametrize(
    "use",
    [
        twice,
        second_derivative,
        batched_gradients,
        forward_mode,
        transformed,
        packed,
        recomputed,
        exported,
        compiled,
    ],
)
def test_other_uses(kind, use):
    model = kind(2, 3, bidirectional=True, dtype=torch.double)
    assert_close(*on_both(use, model, torch.randn(3, 2, 2, dtype=torch.double)))


@pytest.mark.filterwarnings("ignore:LSTM with projections")
def test_projections_run_by_cells():
    assert_close(*on_both(values_and_gradients, nn.LSTM(4, 6, proj_size=3), torch.randn(5, 2, 4)))
    assert layer_calls() == (0, 0)


@each_kind
def test_an_empty_batch_and_a_misplaced_input(kind):
    model = kind(4, 6).vaccel()
    assert model(torch.ones(5, 0, 4, device="vaccel"))[0].shape == (5, 0, 6)
    with pytest.raises(RuntimeError, match="same device"):
        model(torch.ones(5, 2, 4))


@each_kind
def test_a_captured_step_follows_its_input_and_weights(kind):
    model, x = kind(4, 16), torch.randn(8, 4, 4)
    ours, static = copy.deepcopy(model).vaccel(), torch.zeros_like(x, device="vaccel")
    graph = torch.vaccel.Graph()
    with torch.vaccel.graph(graph):
        got = values_and_gradients(ours, static.requires_grad_())
    with torch.no_grad():
        static.copy_(x)
        for each in model, ours:
            each.weight_hh_l0.mul_(2)
    graph.replay()
    assert_close(got, values_and_gradients(model, x.requires_grad_()))
