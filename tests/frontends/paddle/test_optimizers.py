# SPDX-License-Identifier: MIT
"""The common optimizers need no CPU kernel. test_training.py tries them in every mode."""

import numpy as np
import paddle
import pytest
from paddle import optimizer as optimizers

pytestmark = pytest.mark.usefixtures("no_fallback")

START = np.arange(6.0).reshape(2, 3) / 4 - 0.5
GRADIENTS = np.random.default_rng(0).integers(-8, 8, (3, 2, 3)) / 8

RULES = """
    SGD(0.1, weights)
    Momentum(0.1, 0.8, weights, weight_decay=0.25)
    Momentum(0.1, 0.8, weights, use_nesterov=True)
    Momentum(0.1, 0.8, weights, weight_decay=0.25, use_multi_tensor=True)
    Adam(0.1, 0.8, 0.9, 0.01, weights)
    Adam(0.1, parameters=weights, amsgrad=True, beta2=0.5)
    Adam(0.1, parameters=weights, use_multi_tensor=True)
    Adam(0.1, parameters=weights, use_multi_tensor=True, amsgrad=True, beta2=0.5)
    AdamW(lr.StepDecay(0.1, 1), parameters=weights, weight_decay=0.5)
    AdamW(0.1, parameters=weights, apply_decay_param_fun=lambda _: False, weight_decay=0.5)
"""


def train(rule, device, dtype):
    """The weights after three steps. Those of 16 bits have masters, and these are returned."""
    with paddle.device.device(device):
        zeros = paddle.nn.initializer.Constant()
        weights = [paddle.create_parameter([2, 3], dtype, default_initializer=zeros) for _ in "ab"]
        for weight in weights:
            weight.set_value(paddle.to_tensor(START).astype(dtype))
        optimizer = eval(rule, vars(optimizers) | {"weights": weights})
        optimizer._multi_precision = "16" in dtype
        for gradient in GRADIENTS:
            factors = paddle.to_tensor(gradient).astype(dtype)
            ((weights[0] - weights[1] * 2) * factors).sum().backward()
            optimizer.step()
            optimizer.clear_grad()
        masters = [optimizer._master_weights.get(x.name, x) for x in weights]
        for weight, master in zip(weights, masters, strict=True):
            assert weight.tolist() == master.astype(dtype).tolist()
        return np.stack([x.numpy() for x in masters])


@pytest.mark.parametrize("rule", [x.strip() for x in RULES.strip().splitlines()])
@pytest.mark.parametrize("dtype", ["float64", "float32", "float16", "bfloat16"])
def test_steps_are_those_of_the_cpu(rule, dtype):
    if dtype in ("float64", "bfloat16") and "multi_tensor" in rule:
        rule = rule.replace("use_multi_tensor=True", "use_multi_tensor=False")
    expected = train(rule, "cpu", dtype if dtype == "float64" else "float32")
    assert np.abs(expected - START).max() > 0.05
    np.testing.assert_allclose(train(rule, "vaccel", dtype), expected, 0, 1e-6)


def test_options_that_only_a_card_obeys():
    """Paddle's CPU kernels ignore rescale_grad, and have no lr_ratio."""
    for rule, same in [
        ("Momentum(0.1, 0.8, weights, rescale_grad=0.5)", "Momentum(0.05, 0.8, weights)"),
        (
            "AdamW(0.1, parameters=weights, lr_ratio=lambda _: 0.5)",
            "AdamW(0.05, parameters=weights)",
        ),
    ]:
        expected = train(same, "cpu", "float32")
        np.testing.assert_allclose(train(rule, "vaccel", "float32"), expected, 0, 1e-6)


@pytest.mark.parametrize("skip", [False, True])
def test_a_flag_skips_adams_step(on_vaccel, skip):
    weight, gradient, mean, square = (paddle.full([3], x) for x in (1.0, 2.0, 0.0, 0.0))
    rate, power1, power2 = (paddle.full([1], x) for x in (0.25, 0.5, 0.75))
    state = mean, square, None, power1, power2, None, paddle.to_tensor([skip])
    paddle._C_ops.adam_(weight, gradient, rate, *state, 0.5, 0.75, 0.0, False, 0, *[False] * 3)
    assert [x[0].item() for x in (weight, mean, power1)] == (
        [1, 0, 0.5] if skip else [0.75, 1, 0.25]
    )
