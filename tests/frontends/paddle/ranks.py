# SPDX-License-Identifier: MIT
"""One of two ranks, for test_distributed.py. It trains, and tries each of Paddle's collectives."""

import warnings

import numpy as np
import paddle
import paddle.distributed as dist
import paddle.nn.functional as F


def train(parallel):
    """The losses over the whole batch, of which a parallel model sees its rank's half."""
    # DataParallel starts every rank from the first one's weights.
    paddle.seed(rank if parallel else 0)
    layers = paddle.nn.Embedding(9, 4), paddle.nn.Flatten(), paddle.nn.Linear(12, 16)
    model = paddle.nn.Sequential(*layers, paddle.nn.ReLU(), paddle.nn.Linear(16, 3))
    if parallel:
        model = paddle.DataParallel(model, comm_buffer_size=0.0005, last_comm_buffer_size=0.0001)
    optimizer = paddle.optimizer.AdamW(0.05, epsilon=1e-3, parameters=model.parameters())
    words, losses = np.random.default_rng(0).integers(9, size=(8, 3)), []
    x = paddle.to_tensor(words[rank::2] if parallel else words)
    for _ in range(6):
        loss = F.cross_entropy(model(x), x[:, 0] % 3)
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        losses.append(loss.detach())
    losses = paddle.stack(losses)
    if parallel:
        dist.all_reduce(losses, dist.ReduceOp.AVG)
    return losses.numpy()


def values(of_rank, dtype="float32"):
    return (np.arange(1, 5) + 4 * of_rank).astype(dtype)


def mine(dtype="float32"):
    return paddle.to_tensor(values(rank)).astype(dtype)


def reductions():
    ops, both = dist.ReduceOp, np.stack([values(0), values(1)])
    for op, expected in (ops.MAX, both[1]), (ops.MIN, both[0]), (ops.PROD, both.prod(0)):
        dist.all_reduce(x := mine(), op)
        assert x.tolist() == expected.tolist()
    for dtype in "uint8", "int32", "int64", "float16", "bfloat16", "float64", "complex64":
        dist.all_reduce(x := mine(dtype), sync_op=False).wait()
        assert x.astype("float32").tolist() == [6, 8, 10, 12]
    dist.stream.all_reduce(x := mine(), use_calc_stream=True)
    dist.reduce(x, 1)
    assert x.tolist() == ([12, 16, 20, 24] if rank else [6, 8, 10, 12])
    dist.reduce_scatter(x := paddle.empty([2]), mine().split(2))
    assert x.tolist() == ([10, 12] if rank else [6, 8])


def moves():
    dist.broadcast(x := mine(), 1)
    assert x.tolist() == [5, 6, 7, 8]
    dist.all_gather(parts := [], mine())
    assert paddle.concat(parts).tolist() == list(range(1, 9))
    dist.alltoall(parts := [], mine().split(2))
    assert paddle.concat(parts).tolist() == ([3, 4, 7, 8] if rank else [1, 2, 5, 6])
    dist.alltoall_single(x := paddle.empty([2 + 4 * rank]), mine(), [1, 3], [1 + 2 * rank] * 2)
    assert x.tolist() == ([2, 3, 4, 6, 7, 8] if rank else [1, 5])
    dist.scatter(x := paddle.empty([2]), mine().split(2), 1)
    assert x.tolist() == ([7, 8] if rank else [5, 6])
    dist.gather(mine(), parts := [], 0)
    assert rank or paddle.concat(parts).tolist() == list(range(1, 9))
    (dist.recv if rank else dist.send)(x := mine(), 1 - rank)
    assert x.tolist() == [1, 2, 3, 4]
    # Too large to be buffered, so each send needs the receive beside it.
    out, x = mine().tile([1 << 19]), paddle.empty([1 << 21])
    both = dist.P2POp(dist.isend, out, 1 - rank), dist.P2POp(dist.irecv, x, 1 - rank)
    for task in dist.batch_isend_irecv(list(both)):
        task.wait()
    assert x[-4:].tolist() == values(1 - rank).tolist()
    dist.all_gather_object(objects := [], {"rank": rank}, dist.new_group([0, 1]))
    assert objects == [{"rank": 0}, {"rank": 1}]
    dist.barrier()


warnings.filterwarnings("ignore", "Specific .* is meaningless for rank")
dist.init_parallel_env()
rank = dist.get_rank()
assert paddle.get_device() == f"vaccel:{rank}"
alone, together = train(False), train(True)
assert alone[-1] < alone[0] / 2
np.testing.assert_allclose(together, alone, 1e-4)
reductions()
moves()
print("rank", rank, "is done")
