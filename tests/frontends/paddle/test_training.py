# SPDX-License-Identifier: MIT
"""Training leaves on vaccel the state that it leaves on the CPU, in each of Paddle's modes."""

import contextlib
import functools
import re

import numpy as np
import paddle
import pytest
from paddle import nn
from paddle import optimizer as optimizers
from paddle.incubate import optimizer as incubating
from paddle.static.nn import cond, while_loop

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")

STEPS = 4


class Recurrent(nn.Layer):
    def __init__(self, kind, **options):
        super().__init__()
        self.layer = kind(4, 4, **options)

    def forward(self, x):
        return self.layer(x.flatten(2, 3)[:, :, :4])[0]


class Lookup(nn.Layer):
    def __init__(self, **options):
        super().__init__()
        self.table = nn.Embedding(7, 4, **options)

    def forward(self, x):
        return self.table((x.flatten(1)[:, :5].abs() * 100).astype("int64") % 7)


class Branching(nn.Layer):
    def __init__(self):
        super().__init__()
        self.linear, self.is_static = nn.Linear(4, 4), not paddle.in_dynamic_mode()

    def forward(self, x):
        x = self.linear(x).astype("float32")
        if self.is_static:
            turns = paddle.zeros([1])
            _, y = while_loop(lambda n, _: n < 2, lambda n, x: (n + 1, x.sin() * 1.5), [turns, x])
            return cond(y.mean() > -10, lambda: y.cumsum(1), lambda: y * 3)
        # Paddle fails to differentiate this loop under to_static, on the CPU too.
        return x.cumsum(1) if x.mean() > -10 else x * 3


class SpectralNorm(nn.Layer):
    def __init__(self):
        super().__init__()
        self.weight, self.norm = self.create_parameter([4, 4]), nn.SpectralNorm([4, 4])

    def forward(self, x):
        return x @ self.norm(self.weight)


def conv(**options):
    return nn.Conv2D(2, 2, 3, padding=1, bias_attr=False, **options)


# Each takes a batch of shape [4, 2, 4, 4].
LAYERS = {
    "batch_norm": lambda: [conv(), nn.BatchNorm2D(2), nn.Tanh()],
    "dropout": lambda: [nn.Linear(4, 4), nn.Dropout(0.3), nn.Dropout2D(0.2)],
    "linear": lambda: [nn.Linear(4, 6), nn.GELU(), nn.Linear(6, 3), nn.PReLU(), nn.Mish()],
    "norms": lambda: [conv(), nn.GroupNorm(1, 2), nn.LayerNorm(4), nn.InstanceNorm2D(2)],
    "pools": lambda: [conv(), nn.AvgPool2D(2, 1), nn.Upsample([5, 5], mode="bilinear")],
    "transposed": lambda: [nn.Conv2DTranspose(2, 2, 2, 2), nn.AdaptiveAvgPool2D(3), nn.Pad2D(1)],
    "spectral_norm": lambda: [SpectralNorm()],
    "embedding": lambda: [Lookup()],
    "lstm": lambda: [Recurrent(nn.LSTM, num_layers=2)],
    "gru": lambda: [Recurrent(nn.GRU, direction="bidirect")],
    "attention": lambda: [nn.Flatten(1, 2), nn.TransformerEncoderLayer(4, 2, 8, 0, "gelu")],
    "control_flow": lambda: [Branching()],
}

OPTIMIZERS = {
    "SGD": lambda **kw: optimizers.SGD(0.05, weight_decay=0.1, **kw),
    "Momentum": lambda **kw: optimizers.Momentum(0.05, use_nesterov=True, **kw),
    "Adam": lambda **kw: optimizers.Adam(0.01, epsilon=1e-3, **kw),
    "AdamW": lambda **kw: optimizers.AdamW(0.01, epsilon=1e-3, weight_decay=0.5, **kw),
    "Adadelta": lambda **kw: optimizers.Adadelta(1.0, 1e-4, **kw),
    "Adagrad": lambda **kw: optimizers.Adagrad(0.05, initial_accumulator_value=0.1, **kw),
    "Adamax": lambda **kw: optimizers.Adamax(0.01, epsilon=1e-2, **kw),
    "ASGD": lambda **kw: optimizers.ASGD(0.05, 2, **kw),
    "Lamb": lambda **kw: optimizers.Lamb(0.01, epsilon=1e-2, **kw),
    "NAdam": lambda **kw: optimizers.NAdam(0.01, epsilon=1e-2, **kw),
    "RAdam": lambda **kw: optimizers.RAdam(0.05, **kw),
    "RMSProp": lambda **kw: optimizers.RMSProp(0.01, 0.9, 1e-3, 0.5, centered=True, **kw),
    "Rprop": lambda **kw: optimizers.Rprop(0.01, **kw),
    "amsgrad": lambda **kw: optimizers.Adam(0.01, epsilon=1e-3, amsgrad=True, **kw),
    "merged_adam": lambda **kw: optimizers.Adam(0.01, epsilon=1e-3, use_multi_tensor=True, **kw),
    "merged_momentum": lambda **kw: optimizers.Momentum(0.05, use_multi_tensor=True, **kw),
    "clipped": lambda **kw: optimizers.SGD(0.5, grad_clip=nn.ClipGradByGlobalNorm(0.1), **kw),
}


def batches():
    return np.random.default_rng(0).standard_normal((STEPS, 4, 2, 4, 4), "float32")


def loss_of(y):
    y = y.astype("float32").flatten()
    return (y - paddle.arange(y.shape[0]).astype("float32").sin()).square().mean()


@contextlib.contextmanager
def fresh(device):
    """The same names and random numbers on either device, so the same initial weights."""
    with paddle.device.device(device), paddle.utils.unique_name.guard():
        paddle.seed(1)
        yield


def collect(state, prefix=""):
    arrays = {}
    for name, value in state.items():
        if isinstance(value, dict):
            arrays |= collect(value, f"{prefix}{name}.")
        elif isinstance(value, paddle.Tensor):
            arrays[prefix + name] = value.astype("float64").numpy()
    return arrays


def train_dynamic(device, layers, make_optimizer, to_static=False, level="O0"):
    with fresh(device):
        model = nn.Sequential(*layers())
        optimizer = make_optimizer(parameters=model.parameters())
        if level == "O2":
            model, optimizer = paddle.amp.decorate(model, optimizer, level)
        scaler = paddle.amp.GradScaler(level != "O0", 64, incr_every_n_steps=2)
        forward = paddle.jit.to_static(model, full_graph=True, backend=None) if to_static else model
        losses = []
        for batch in batches():
            with paddle.amp.auto_cast(level != "O0", level=level):
                losses.append(loss_of(forward(paddle.to_tensor(batch))))
            scaler.scale(losses[-1]).backward()
            scaler.step(optimizer)
            scaler.update()
            optimizer.clear_grad()
        assert all(x.place.is_cpu_place() == (device == "cpu") for x in model.parameters())
        assert level == "O0" or scaler.state_dict()["scale"] == 256
        state = {x.name: x for x in model.state_dict().values()} | optimizer.state_dict()
        return collect(state | {"losses": paddle.stack(losses), "next draw": paddle.rand([3])})


@contextlib.contextmanager
def static_programs():
    paddle.enable_static()
    try:
        main, startup = paddle.static.Program(), paddle.static.Program()
        scope = paddle.static.Scope()
        with paddle.static.program_guard(main, startup), paddle.static.scope_guard(scope):
            yield main, startup
    finally:
        paddle.disable_static()


def train_static(device, layers, make_optimizer, level="O0"):
    with fresh(device), static_programs() as (main, startup):
        model = nn.Sequential(*layers())
        optimizer = make_optimizer(parameters=model.parameters())
        if level != "O0":
            model, optimizer = paddle.amp.decorate(model, optimizer, level)
        with paddle.amp.auto_cast(level != "O0", level=level):
            loss = loss_of(model(paddle.static.data("x", batches().shape[1:])))
        if level == "O0":
            optimizer.minimize(loss)
        else:
            scaler = paddle.amp.GradScaler(True, 64, incr_every_n_steps=2)
            scaler.minimize(optimizer, scaler.scale(loss))
        executor = paddle.static.Executor(device)
        executor.run(startup)
        losses = [executor.run(main, {"x": batch}, [loss])[0] for batch in batches()]
        scope = paddle.static.global_scope()
        names = dict.fromkeys(x.name for x in main.list_vars() if x.persistable and x.has_name)
        assert {x.name for x in model.parameters()} <= names.keys()
        # Paddle numbers these names on from one program to the next.
        state = {
            f"{place} {re.sub('[0-9]', '', name)}": np.array(scope.find_var(name).get_tensor())
            for place, name in enumerate(names)
            if "dropout_state" not in name
        }
        return state | {"losses": np.array(losses)}


def assert_same(state, expected, tolerance=2e-4):
    assert state.keys() == expected.keys()
    for name, value in expected.items():
        margin = tolerance * max(np.abs(value).max(), 0.01)
        np.testing.assert_allclose(state[name], value, 0, margin, equal_nan=False, err_msg=name)


def as_float32(state):
    """The state of O2 under the names of a float32 run: each master stands for its weight."""
    state = {name.replace("_fp32_master_0", ""): x for name, x in state.items()}
    for name in [name for name in state if name.startswith("master_weights.")]:
        weight, master = name.removeprefix("master_weights."), state.pop(name)
        np.testing.assert_allclose(state[weight], master, 2**-8, 1e-7)
        state[weight] = master
    return state


def check(mode, layers, make_optimizer):
    if mode == "static":
        train = train_static
        assert_same(train("vaccel", layers, make_optimizer), train("cpu", layers, make_optimizer))
        return
    # Paddle has no AMP on the CPU, so float32 is the reference for that too.
    expected = train_dynamic("cpu", layers, make_optimizer, mode == "to_static")
    if mode in ("O1", "O2"):
        state = train_dynamic("vaccel", layers, make_optimizer, level=mode)
        assert_same(as_float32(state), expected, 0.01)
    else:
        assert_same(train_dynamic("vaccel", layers, make_optimizer, mode == "to_static"), expected)


MODES = pytest.mark.parametrize("mode", ["dynamic", "to_static", "static", "O1", "O2"])


def quick_and_slow(names, quick):
    return [pytest.param(x, marks=[] if x in quick else [pytest.mark.slow]) for x in names]


@MODES
@pytest.mark.parametrize("layers", quick_and_slow(LAYERS, ["dropout"]))
def test_layers(layers, mode):
    check(mode, LAYERS[layers], OPTIMIZERS["Momentum"])


@MODES
@pytest.mark.parametrize("optimizer", quick_and_slow(OPTIMIZERS, ["AdamW"]))
def test_optimizers(optimizer, mode):
    # Paddle's Rprop wants all weights of one type, and O2 leaves a BatchNorm's in float32.
    layers = "dropout" if optimizer == "Rprop" else "batch_norm"
    check(mode, LAYERS[layers], OPTIMIZERS[optimizer])


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["dynamic", "static"])
@pytest.mark.parametrize("optimizer", ["SGD", "Momentum", "Adam", "Adagrad"])
def test_sparse_gradients(optimizer, mode):
    make = functools.partial(getattr(optimizers, optimizer), 0.05)
    check(mode, lambda: [Lookup(sparse=True)], make)


@pytest.mark.slow
def test_look_ahead():
    def train(device):
        with fresh(device):
            model = nn.Linear(4, 4)
            optimizer = incubating.LookAhead(optimizers.SGD(0.1, model.parameters()), k=2)
            average = incubating.ModelAverage(0.5, model.parameters(), 2, 3)
            for batch in batches():
                loss_of(model(paddle.to_tensor(batch))).backward()
                optimizer.step()
                average.step()
                optimizer.clear_grad()
            with average.apply():
                averaged = collect(model.state_dict(), "averaged ")
            return averaged | collect(model.state_dict()) | collect(optimizer.state_dict())

    assert_same(train("vaccel"), train("cpu"))


@pytest.mark.slow
def test_lbfgs():
    def train(device):
        with fresh(device):
            model, x = nn.Linear(4, 4), paddle.to_tensor(batches()[0])
            optimizer = optimizers.LBFGS(max_iter=4, parameters=model.parameters())

            def closure():
                optimizer.clear_grad()
                loss = loss_of(model(x))
                loss.backward()
                return loss

            optimizer.step(closure)
            return collect(model.state_dict())

    assert_same(train("vaccel"), train("cpu"))


@pytest.mark.slow
@pytest.mark.parametrize("level", ["O1", "O2"])
@pytest.mark.parametrize("optimizer", ["SGD", "Momentum", "AdamW"])
def test_mixed_precision_in_a_full_graph(level, optimizer):
    job = LAYERS["batch_norm"], OPTIMIZERS[optimizer]
    state = train_dynamic("vaccel", *job, True, level)
    assert_same(as_float32(state), train_dynamic("cpu", *job), 0.01)


@pytest.mark.parametrize("level", ["O1", "O2"])
def test_a_static_program_updates_its_loss_scale(level):
    job = LAYERS["batch_norm"], OPTIMIZERS["Momentum"]
    state, expected = train_static("vaccel", *job, level), train_static("cpu", *job)
    assert [x.item() for name, x in state.items() if "loss_scaling" in name] == [256]
    np.testing.assert_allclose(state["losses"], expected["losses"], 0.01)


# Paddle keeps Rprop's own state in 16 bits.
@pytest.mark.parametrize(
    "optimizer", quick_and_slow(sorted(OPTIMIZERS.keys() - {"Rprop"}), ["SGD", "Adadelta"])
)
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_a_master_weight_is_updated_exactly_as_a_float32_one(optimizer, dtype):
    def train(device):
        with fresh(device):
            model = nn.Linear(4, 4, bias_attr=False)
            model.weight.set_value(paddle.arange(16.0).reshape([4, 4]) / 8)
            rule = OPTIMIZERS[optimizer](parameters=model.parameters())
            # Paddle does these two in the weight's own precision.
            rule.regularization = rule._grad_clip = None
            if device == "vaccel":
                # What amp.decorate() does, but for bfloat16 only on devices that it knows by name.
                model.to(dtype=dtype)
                rule._multi_precision = True
            for step in range(STEPS):
                (model.weight * (step - 1.5) / 64).sum().backward()
                rule.step()
                rule.clear_grad()
            return collect({model.weight.name: model.weight} | rule.state_dict())

    state = train("vaccel")
    assert "master_weights.linear_0.w_0" in state
    assert_same(as_float32(state), train("cpu"), 1e-6)


def test_an_overflow_skips_the_step_and_halves_the_scale(on_vaccel, monkeypatch):
    # Paddle prints the scale through a conversion that new releases of NumPy refuse.
    monkeypatch.setattr(paddle.Tensor, "__float__", lambda x: float(x.item()))
    model = nn.Linear(2, 2)
    model, optimizer = paddle.amp.decorate(
        model, optimizers.Adam(1.0, parameters=model.parameters()), "O2"
    )
    scaler, before = paddle.amp.GradScaler(init_loss_scaling=2.0**16), model.weight.numpy()
    for scale, moves in (2**15, False), (2**15, True):
        with paddle.amp.auto_cast(level="O2"):
            loss = model(paddle.ones([1, 2])).astype("float32").sum()
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        optimizer.clear_grad()
        assert scaler.state_dict()["scale"] == scale
        assert (model.weight.numpy() != before).any() == moves


def test_weights_that_were_loaded_onto_the_cpu_learn_too():
    def train(device):
        with fresh("cpu"):
            model = nn.Sequential(*LAYERS["batch_norm"]())
        with fresh(device):
            optimizer = OPTIMIZERS["Adam"](parameters=model.parameters())
            for batch in batches():
                loss_of(model(paddle.to_tensor(batch))).backward()
                optimizer.step()
                optimizer.clear_grad()
            return collect(model.state_dict())

    assert_same(train("vaccel"), train("cpu"))
