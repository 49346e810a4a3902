# SPDX-License-Identifier: MIT
"""An operator that runs on a CPU kernel has all of its effects on the device."""

import pickle

import numpy as np
import paddle
import paddle.nn.functional as F
import pytest
from paddle.distributed.fleet.utils import recompute

pytestmark = pytest.mark.usefixtures("on_vaccel")

RANDOM = """
    paddle.rand([9])
    paddle.randn([9], "float16")
    paddle.randint(0, 99, [9])
    paddle.randperm(19)
    paddle.bernoulli(x)
    paddle.multinomial(x, 5)
    paddle.poisson(x * 9)
    paddle.binomial(x * 40, x)
    paddle.standard_gamma(x)
    paddle.distribution.Dirichlet(x).sample()
    x.clone().exponential_()
    x.clone().normal_()
    F.dropout(x.astype("bfloat16"))
    F.rrelu(-x)
    F.gumbel_softmax(x)
    paddle.stack([F.fractional_max_pool2d(picture, 13) for _ in range(9)])
    lstm(x[None])[0]
"""


@pytest.mark.parametrize("expression", [x.strip() for x in RANDOM.strip().splitlines()])
def test_a_draw_uses_the_devices_generator_alone(expression):
    paddle.seed(0)
    names = {"paddle": paddle, "F": F, "x": paddle.full([4, 16], 0.5)}
    names["lstm"] = paddle.nn.LSTM(16, 4, 2, dropout=0.5)
    names["picture"] = paddle.arange(961.0).reshape([1, 1, 31, 31])
    device, cpu = (pickle.dumps(paddle.get_rng_state(x)) for x in ("vaccel", "cpu"))
    first, second = eval(expression, names), eval(expression, names)
    paddle.set_rng_state(pickle.loads(device))
    assert first.place.is_custom_place()
    assert first.tolist() == eval(expression, names).tolist() != second.tolist()
    assert pickle.dumps(paddle.get_rng_state("cpu")) == cpu


def test_a_seed_from_before_set_device_counts():
    draws = []
    for _ in range(2):
        with paddle.device.device("cpu"):
            paddle.seed(7)
        with paddle.device.device("vaccel:1"):
            draws.append(paddle.rand([5]).tolist())
    assert draws[0] == draws[1]


@pytest.mark.parametrize("use_reentrant", [True, False])
def test_recompute_sees_the_forward_mask(use_reentrant):
    x = paddle.ones([1000])
    x.stop_gradient = False
    y = recompute(lambda t: F.dropout(t, 0.5) * t, x, use_reentrant=use_reentrant)
    y.sum().backward()
    assert 0 < np.count_nonzero(y.numpy()) < 1000
    assert x.grad.tolist() == (2 * y).tolist()


@pytest.mark.parametrize("optimizer", ["SGD", "Momentum", "AdamW", "RMSProp"])
def test_views_of_a_weight_see_the_step(optimizer):
    weight = paddle.create_parameter([2, 3], "float32")
    before, address = weight.numpy(), weight.data_ptr()
    views = weight.t(), weight[1], weight.detach()
    weight.sum().backward()
    getattr(paddle.optimizer, optimizer)(0.5, parameters=[weight]).step()
    after = weight.numpy()
    assert (after < before).all()
    assert weight.data_ptr() == address
    assert [x.tolist() for x in views] == [x.tolist() for x in (after.T, after[1], after)]


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_an_update_leaves_its_neighbours_alone(dtype):
    whole = paddle.arange(9).astype(dtype).reshape([3, 3])
    whole[1].lerp_(whole[2], paddle.to_tensor(0.5, dtype))
    assert whole.flatten().tolist() == [0, 1, 2, 4.5, 5.5, 6.5, 6, 7, 8]


def test_a_result_that_shares_its_inputs_memory_still_does():
    source, alias = paddle.zeros([4]), paddle.zeros([2])
    alias.set_(source, [2], [1], 4)
    source.add_(paddle.arange(4.0))
    assert alias.tolist() == [1, 2]


def test_a_kernel_that_fails_changes_nothing():
    x = paddle.ones([3, 2])
    with pytest.raises((IndexError, ValueError)):
        x.scatter_(paddle.to_tensor([0, 7]), paddle.zeros([2, 2]))
    assert x.place.is_custom_place()
    assert x.tolist() == [[1, 1]] * 3


def test_inputs_may_be_on_another_device():
    x = paddle.arange(3.0)
    index = paddle.to_tensor([2, 0], place=paddle.CustomPlace("vaccel", 1))
    assert paddle.gather(x, index).tolist() == [2, 0]


def test_a_frozen_recurrent_layer_passes_its_gradient_on():
    layer, x = paddle.nn.LSTM(3, 2), paddle.ones([1, 4, 3])
    x.stop_gradient = False
    layer(x)[0].sum().backward()
    expected = x.grad.tolist()
    x.clear_grad()
    for weight in layer.parameters():
        weight.stop_gradient = True
    layer(x)[0].sum().backward()
    assert x.grad.tolist() == expected


def test_sparse_tensors():
    dense = paddle.to_tensor([[0.0, -2], [3, 0]])
    coo, csr = dense.to_sparse_coo(2), dense.to_sparse_csr()
    assert coo.values().place.is_custom_place()
    assert paddle.sparse.nn.functional.relu(coo).to_dense().tolist() == [[0, 0], [3, 0]]
    assert paddle.sparse.abs(csr).to_dense().tolist() == [[0, 2], [3, 0]]


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_16_bit_floats_are_widened(dtype):
    x = paddle.to_tensor([1.0, 3, 4], dtype)
    result = x.lgamma()
    assert result.dtype == x.dtype
    np.testing.assert_allclose(result.astype("float32"), np.log([1, 2, 6]), 2**-8)
    with pytest.raises(RuntimeError, match="nextafter"):
        paddle.nextafter(x, x + 1)
