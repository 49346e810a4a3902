# SPDX-License-Identifier: MIT
"""Fused attention, against Paddle's own attention on the CPU."""

import numpy as np
import paddle
import paddle.nn.functional as F
import pytest
from paddle.nn.attention import SDPBackend, sdpa_kernel
from paddle.nn.functional.flash_attention import flash_attention

random = np.random.default_rng(0)


def with_gradients(attend, arrays, device, dtype):
    with paddle.device.device(device):
        inputs = [paddle.to_tensor(array, dtype, stop_gradient=False) for array in arrays]
        y = attend(*inputs)
        y.backward(paddle.to_tensor(np.cos(np.arange(y.size)).reshape(y.shape), dtype))
        return [each.numpy() for each in (y, *(x.grad for x in inputs))]


def fused(q, k, v, dropout=0.0, causal=False, training=True, return_softmax=False):
    options = dropout, causal, return_softmax, not training, ""
    return paddle._C_ops.flash_attn(q, k, v, None, None, *options)[0]


@pytest.fixture
def calls(monkeypatch):
    """The calls of the fused kernel."""
    calls, flash_attn = [], paddle._C_ops.flash_attn
    monkeypatch.setattr(paddle._C_ops, "flash_attn", lambda *a: calls.append(a) or flash_attn(*a))
    return calls


def attention_with(option):
    mask = random.normal(size=(2, 1, 5, 5))

    def attend(q, k, v):
        given = paddle.to_tensor(mask, q.dtype) if option == "mask" else None
        return F.scaled_dot_product_attention(q, k, v, given, is_causal=option == "causal")

    return attend, [random.normal(size=(2, 5, heads, 8)) for heads in (4, 2, 2)]


@pytest.mark.parametrize("option", ["plain", "causal", "mask", "flash_attention"])
def test_inference_is_fused(option, calls):
    attend, arrays = attention_with(option)
    results = []
    for device in "cpu", "vaccel":
        with paddle.device.device(device):
            q, k, v = (paddle.to_tensor(array, "float32") for array in arrays)
            y = flash_attention(q, q, q)[0] if option == "flash_attention" else attend(q, k, v)
            results.append(y.numpy())
    assert len(calls) == 1
    np.testing.assert_allclose(*results, atol=1e-5)


@pytest.mark.parametrize("option", ["plain", "causal", "mask"])
def test_training_is_fused_only_if_the_program_insists(option, calls):
    attend, arrays = attention_with(option)
    expected = with_gradients(attend, arrays, "vaccel", "float32")
    assert not calls
    with sdpa_kernel(SDPBackend.FLASH_ATTENTION):
        results = with_gradients(attend, arrays, "vaccel", "float16")
    assert len(calls) == 1
    for result, value in zip(results, expected, strict=True):
        np.testing.assert_allclose(result, value, atol=0.01)


@pytest.mark.parametrize("full_graph", [True, False])
@pytest.mark.parametrize("device", ["vaccel", "cpu"])
def test_attention_still_converts_to_a_static_graph(device, full_graph):
    def attend(x):
        return F.scaled_dot_product_attention(x, x, x * 2)

    with paddle.device.device(device):
        x = paddle.to_tensor(random.normal(size=(1, 3, 2, 8)), "float32")
        static = paddle.jit.to_static(attend, full_graph=full_graph)
        np.testing.assert_allclose(static(x).numpy(), attend(x).numpy(), atol=1e-5)


def test_the_last_query_sees_every_key():
    arrays = [random.normal(size=(1, length, 2, 4)) for length in (3, 5, 5)]

    def plain(q, k, v):
        mask = paddle.to_tensor(np.triu(np.full((3, 5), -np.inf), 3))
        return F.scaled_dot_product_attention(q, k, v, mask)

    expected = with_gradients(plain, arrays, "cpu", "float64")
    results = with_gradients(lambda *x: fused(*x, causal=True), arrays, "vaccel", "float64")
    for result, value in zip(results, expected, strict=True):
        np.testing.assert_allclose(result, value, 1e-6, 1e-9)


@pytest.mark.parametrize("training", [True, False])
def test_the_gradient_drops_what_the_forward_pass_dropped(training):
    # With equal scores and an identity for the values, the output is the probabilities.
    arrays = [np.zeros((1, 32, 1, 32)), np.zeros((1, 32, 1, 32)), np.eye(32).reshape(1, 32, 1, 32)]
    y, _, _, dv = with_gradients(
        lambda *x: fused(*x, dropout=0.25, training=training), arrays, "vaccel", "float32"
    )
    kept = y.reshape(32, 32)
    np.testing.assert_allclose(kept[kept != 0], 1 / 32 / (0.75 if training else 1), 1e-6)
    assert (kept == 0).mean() == pytest.approx(0.25 * training, abs=0.06)
    dy = np.cos(np.arange(y.size)).reshape(32, 32)
    np.testing.assert_allclose(dv.reshape(32, 32), kept.T @ dy, atol=1e-6)


def test_a_seed_repeats_the_dropout():
    with paddle.device.device("vaccel"):
        x = paddle.to_tensor(random.normal(size=(1, 8, 1, 4)))
        results = []
        for seed in 1, 1, 2:
            paddle.seed(seed)
            results.append(fused(x, x, x, dropout=0.5).tolist())
    assert results[0] == results[1] != results[2]


def test_what_it_lacks_is_refused_by_name():
    with paddle.device.device("vaccel"), pytest.raises(NotImplementedError, match="return_softmax"):
        fused(*[paddle.ones([1, 2, 1, 4])] * 3, dropout=0.5, return_softmax=True)
