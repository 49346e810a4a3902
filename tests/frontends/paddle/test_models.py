# SPDX-License-Identifier: MIT
import numpy as np
import paddle
import paddle.nn.functional as F
import pytest
from paddle.vision.models import LeNet, resnet18


def twins(make):
    """The same network on the CPU and on vaccel."""
    paddle.seed(0)
    on_cpu = make()
    with paddle.device.device("vaccel"):
        on_vaccel = make()
        on_vaccel.set_state_dict({name: x.numpy() for name, x in on_cpu.state_dict().items()})
    return on_cpu, on_vaccel


def train(model, device, make_optimizer, inputs, labels, steps):
    losses = []
    with paddle.device.device(device):
        optimizer = make_optimizer(parameters=model.parameters())
        x, y = paddle.to_tensor(inputs), paddle.to_tensor(labels)
        for _ in range(steps):
            loss = F.cross_entropy(model(x), y)
            loss.backward()
            optimizer.step()
            optimizer.clear_grad()
            losses.append(float(loss))
        model.eval()
        scores = model(x)
    assert all(x.place.is_cpu_place() == (device == "cpu") for x in [scores, *model.parameters()])
    return losses, scores.numpy()


def check_training(make, make_optimizer, shape, steps=6, static=False):
    random = np.random.default_rng(0)
    data = random.standard_normal(shape, "float32"), random.integers(10, size=shape[0])
    on_cpu, on_vaccel = twins(make)
    if static:
        on_vaccel = paddle.jit.to_static(on_vaccel, full_graph=True, backend=None)
    expected_losses, expected = train(on_cpu, "cpu", make_optimizer, *data, steps)
    losses, scores = train(on_vaccel, "vaccel", make_optimizer, *data, steps)
    assert losses[-1] < losses[0]
    np.testing.assert_allclose(losses, expected_losses, rtol=2e-3)
    np.testing.assert_allclose(scores, expected, atol=5e-3)


def sgd(parameters):
    return paddle.optimizer.SGD(0.005, parameters)


def momentum(parameters):
    clip = paddle.nn.ClipGradByGlobalNorm(1)
    return paddle.optimizer.Momentum(0.01, parameters=parameters, grad_clip=clip)


@pytest.mark.parametrize(
    "optimizer", [sgd, momentum, paddle.optimizer.Adam, paddle.optimizer.AdamW]
)
def test_lenet_trains(optimizer):
    check_training(LeNet, optimizer, (8, 1, 28, 28))


def test_batch_norm_learns_its_statistics():
    def make():
        layers = paddle.nn.Conv2D(2, 4, 3), paddle.nn.BatchNorm2D(4), paddle.nn.Flatten()
        return paddle.nn.Sequential(*layers, paddle.nn.Linear(16, 10))

    check_training(make, sgd, (8, 2, 4, 4))


def test_transformer_trains():
    def make():
        layer = paddle.nn.TransformerEncoderLayer(8, 2, 16, dropout=0)
        return paddle.nn.Sequential(layer, paddle.nn.Flatten(), paddle.nn.Linear(24, 10))

    check_training(make, sgd, (4, 3, 8))


def test_lenet_infers_with_no_cpu_kernel(tmp_path, request):
    on_cpu, on_vaccel = twins(LeNet)
    paddle.save(on_vaccel.state_dict(), str(tmp_path / "lenet.pdparams"))
    x = paddle.randn([3, 1, 28, 28])
    expected = on_cpu(x).numpy()
    with paddle.device.device("vaccel"):
        model = LeNet()
        model.set_state_dict(paddle.load(str(tmp_path / "lenet.pdparams")))
        request.getfixturevalue("no_fallback")
        scores = model(x.to("vaccel"))
    np.testing.assert_allclose(scores.numpy(), expected, atol=1e-4)


@pytest.mark.filterwarnings("ignore:When training, we now always track")
@pytest.mark.parametrize(
    ("optimizer", "level"),
    [(momentum, "O0"), pytest.param(paddle.optimizer.AdamW, "O2", marks=pytest.mark.slow)],
)
def test_resnet18_takes_a_step_with_no_cpu_kernel(optimizer, level, request):
    models = twins(lambda: resnet18(num_classes=10))
    images = np.random.default_rng(0).standard_normal((4, 3, 32, 32), "float32")
    request.getfixturevalue("no_fallback")
    results = []
    for model, device in zip(models, ["cpu", "vaccel"], strict=True):
        mixed = level != "O0" and device == "vaccel"
        with paddle.device.device(device):
            rule = optimizer(parameters=model.parameters())
            if mixed:
                model, rule = paddle.amp.decorate(model, rule, level)
            scaler, before = paddle.amp.GradScaler(mixed, 8), model.fc.bias.numpy()
            with paddle.amp.auto_cast(mixed, level=level):
                scores = model(paddle.to_tensor(images))
                loss = F.cross_entropy(scores, paddle.to_tensor([0, 3, 3, 9]))
            scaler.scale(loss).backward()
            scaler.step(rule)
            rule.clear_grad()
            change = model.fc.bias.numpy() - before
            results.append([loss.item(), *change / np.abs(change).max(), *model.bn1._mean.numpy()])
    np.testing.assert_allclose(*results, atol=2e-3 if level == "O0" else 0.1)


def test_static_graph_trains():
    check_training(LeNet, sgd, (4, 1, 28, 28), static=True)


def test_random_numbers_follow_the_seed(on_vaccel):
    draws = []
    for _ in range(2):
        paddle.seed(1)
        draws.append(F.dropout(paddle.rand([50])).numpy())
    np.testing.assert_array_equal(*draws)
    assert 0 < np.count_nonzero(draws[0]) < 50
