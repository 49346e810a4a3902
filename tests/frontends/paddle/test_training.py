# SPDX-License-Identifier: MIT
"""Training leaves on vaccel the state that it leaves on the CPU, in each of Paddle's modes."""

import contextlib

import numpy as np
import paddle
import pytest
from paddle import nn
from paddle import optimizer as optimizers
from paddle.incubate import optimizer as incubating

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
    """With to_static, its condition and its loop become operators."""

    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(4, 4)

    def forward(self, x):
        turns = paddle.zeros([1])
        while turns < 2:
            x = self.linear(x).tanh()
            turns += 1
        if x.mean() > -10:
            x = x * 2
        return x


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
    "spectral_norm": lambda: [nn.utils.spectral_norm(nn.Linear(4, 4))],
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


def train_dynamic(device, layers, make_optimizer, to_static=False, level="O0", dtype="float16"):
    with fresh(device):
        model = nn.Sequential(*layers())
        optimizer = make_optimizer(parameters=model.parameters())
        if level == "O2":
            model, optimizer = paddle.amp.decorate(model, optimizer, level, dtype)
        scaler = paddle.amp.GradScaler(level != "O0", 64, incr_every_n_steps=2)
        forward = paddle.jit.to_static(model, full_graph=True, backend=None) if to_static else model
        losses = []
        for batch in batches():
            with paddle.amp.auto_cast(level != "O0", level=level, dtype=dtype):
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
        with paddle.static.program_guard(main, startup):
            with paddle.static.scope_guard(paddle.static.Scope()):
                yield main, startup
    finally:
        paddle.disable_static()


def train_static(device, layers, make_optimizer):
    with fresh(device), static_programs() as (main, startup):
        model = nn.Sequential(*layers())
        loss = loss_of(model(paddle.static.data("x", batches().shape[1:])))
        make_optimizer().minimize(loss)
        executor = paddle.static.Executor(device)
        executor.run(startup)
        losses = [executor.run(main, {"x": batch}, [loss])[0] for batch in batches()]
        scope = paddle.static.global_scope()
        state = {name: scope.find_var(name).get_tensor() for name in scope.local_var_names()
                 if name in {x.name for x in main.list_vars() if x.persistable and x.has_name}}
        assert len(state) >= len(model.parameters())
        return {name: np.array(x) for name, x in state.items()} | {"losses": np.array(losses)}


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
    check(mode, LAYERS["batch_norm"], OPTIMIZERS[optimizer])
