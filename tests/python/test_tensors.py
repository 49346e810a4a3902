# SPDX-License-Identifier: MIT
import gc
import mmap

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import vaccelrt as rt
from vaccelrt import ops

random = np.random.default_rng(2)
X = random.normal(size=(2, 3, 4)).astype("f4")


@pytest.mark.parametrize("dtype", ["?", "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f8"])
def test_arrays_go_there_and_back(dtype):
    for array in abs(X * 9).astype(dtype).T, np.ones((), dtype), np.ones((0, 2), dtype):
        assert_array_equal(np.asarray(rt.tensor(array)), array, strict=True)
    assert_array_equal(rt.full(3, 1, dtype).numpy(), np.ones(3, dtype), strict=True)


@pytest.mark.parametrize("pinned", [False, True])
def test_views(pinned):
    x = rt.tensor(X, pinned=pinned)
    for key in 1, (slice(None), -1), (0, slice(None, None, -1), slice(1, 4, 2)), slice(2, 2):
        assert_array_equal(x[key].numpy(), X[key], strict=True)
    assert_array_equal(ops.cast(x.transpose(2, 0, 1)).numpy(), X.transpose(2, 0, 1))
    assert_array_equal(x[0].broadcast_to((2, 3, 4)).numpy(), [X[0], X[0]])
    with pytest.raises(IndexError):
        x[2]
    with pytest.raises(ValueError, match="not contiguous"):
        x.transpose().copy_from(X.T)
    with pytest.raises(ValueError, match="cannot copy"):
        x.copy_from(X[0])


def test_operations():
    x, w = rt.tensor(X), rt.tensor(X[0].T)
    exponentials = np.exp(X)
    scores = np.exp(X @ X.transpose(0, 2, 1) / 2)
    index = np.argsort(X, 1)
    for result, expected in [
        (ops.sub(2, ops.div(x, 4.0)), 2 - X / 4),
        (ops.unary("clip", x, -0.5, 0.5), X.clip(-0.5, 0.5)),
        (ops.where(ops.binary("lt", x, 0), x, 1.0), np.where(X < 0, X, 1)),
        (ops.cast(ops.cast(x, "bfloat16"), "int32"), X.astype("i4")),
        (ops.reduce("sum", x, (0, -1)), X.sum((0, 2))),
        (ops.reduce("argmax", x, 1, keepdims=True), X.argmax(1, keepdims=True)),
        (ops.scan("sum", x), X.cumsum(-1)),
        (ops.gather(x, rt.tensor(index), 1), np.sort(X, 1)),
        (ops.softmax(x, 1), exponentials / exponentials.sum(1, keepdims=True)),
        (ops.layer_norm(x, epsilon=0), (X - X.mean(-1)[..., None]) / X.std(-1)[..., None]),
        (ops.matmul(x, w, w[0], "relu"), np.maximum(X @ X[0].T + X[0].T[0], 0)),
        (ops.attention(x, x, x), scores / scores.sum(-1, keepdims=True) @ X),
        (ops.conv(x, x[:1], x[0, 0, :1]), (X * X[0]).sum((1, 2), keepdims=True) + X[0, 0, 0]),
        (ops.pool("max", x, 2), X.reshape(2, 3, 2, 2).max(-1)),
    ]:
        assert_allclose(result.numpy(), expected, 1e-5, 1e-5, strict=True)
    with pytest.raises(ValueError, match="no unary function 'nonesuch'"):
        ops.unary("nonesuch", x)
    with pytest.raises(ValueError):
        ops.add(x, w)
    with pytest.raises(TypeError, match="ndarray"):
        ops.add(x, X)


def test_norms_losses_and_gradients():
    def normal(axes, centred=True):
        z = X - X.mean(axes, keepdims=True) * centred
        return z / np.sqrt((z * z).mean(axes, keepdims=True) + np.float32(1e-5))

    x, ones, target = rt.tensor(X), rt.full(3, 1), np.array([[0, 2, 1, 1], [2, 0, 0, 1]])
    logs = X - np.log(np.exp(X).sum(1, keepdims=True))
    dx, dweights = ops.conv_backward(x[:, :1, :1], x, x[:1])
    for result, expected in [
        (ops.rms_norm(x), normal(-1, centred=False)),
        (ops.group_norm(x, 1, bias=ones), normal((1, 2)) + 1),
        (ops.batch_norm(x), normal((0, 2))),
        (ops.batch_norm(x, mean=ones, variance=ones, epsilon=3), (X - 1) / 2),
        (ops.mse_loss(x, 1.0, "sum"), ((X - 1) ** 2).sum()),
        (
            ops.cross_entropy(x, rt.tensor(target)),
            -np.take_along_axis(logs, target[:, None], 1).mean(),
        ),
        (dx, X[:, :1, :1] * X[:1]),
        (dweights, (X[:, :1, :1] * X).sum(0, keepdims=True)),
    ]:
        assert_allclose(result.numpy(), expected, 1e-5, 1e-5, strict=True)


def test_a_recorded_operator_has_temporaries():
    x, loss = rt.tensor(X), rt.empty(())
    rt.Operator(lambda x, loss: ops.mse_loss(x, 1.0, out=loss), x, loss)(x, loss)
    assert_allclose(loss.numpy(), ((X - 1) ** 2).mean(), 1e-6)


def test_an_operator_is_recorded_once():
    def step(x, total):
        ops.relu(ops.add(total, x, out=total), out=total)

    x, total = rt.tensor(X), rt.zeros(X.shape)
    operator = rt.Operator(step, x, total)
    assert not total.numpy().any()
    for _ in range(3):
        operator(x, total)
    assert_allclose(total.numpy(), 3 * np.maximum(X, 0), 1e-6)
    with pytest.raises(ValueError, match="the operator takes"):
        operator(x, total[0])


def test_a_dropped_tensor_outlives_the_work_on_it():
    with rt.Stream() as stream, stream.hold():
        result = ops.add(rt.full(64, 1), 1)
        others = [rt.full(64, 9) for _ in range(8)]
    assert result.numpy(stream).tolist() == [2] * 64
    del others, result
    gc.collect()
    before = rt.memory_stats()["allocations.current"]
    ops.relu(rt.zeros(4))
    assert rt.memory_stats()["allocations.current"] == before


def test_dlpack():
    pinned, on_device = rt.tensor(X, pinned=True), rt.tensor(X)
    shared = np.from_dlpack(pinned.transpose())
    shared[3, 2, 1] = 99
    assert pinned.numpy()[1, 2, 3] == 99
    assert rt.from_dlpack(shared).address == pinned.address
    assert rt.from_dlpack(on_device[1]).address == on_device[1].address
    assert_array_equal(np.from_dlpack(on_device, device="cpu"), X)
    assert_array_equal(rt.from_dlpack(X[:, ::-1]).numpy(), X[:, ::-1])

    before = rt.memory_stats(pinned=True)["allocations.current"]
    pinned.__dlpack__()
    del pinned
    assert rt.memory_stats(pinned=True)["allocations.current"] == before
    del shared
    assert rt.memory_stats(pinned=True)["allocations.current"] == before - 1


def test_part_of_a_dmabuf_is_imported(dmabuf):
    ops.cast(7, out=rt.import_dmabuf(dmabuf, 2, offset=4100))
    rt.synchronize()
    assert mmap.mmap(dmabuf, 8192)[4099:4103] == b"\0\7\7\0"
