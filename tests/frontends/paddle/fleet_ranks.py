# SPDX-License-Identifier: MIT
"""One of two ranks, for test_distributed.py. Paddle's fleet cuts a model as it is told."""

import sys

import numpy as np
import paddle
import paddle.distributed as dist
from paddle import nn
from paddle.distributed import fleet
from paddle.distributed.fleet import meta_parallel

STEPS = 4
X, Y, FIRST, SECOND = np.random.default_rng(0).standard_normal((4, 8, 8), "float32") / 2


def layers():
    first, second = (nn.Linear(8, 8, nn.initializer.Assign(x)) for x in (FIRST, SECOND))
    return [first, nn.Tanh(), second]


def optimizer_for(model):
    return paddle.optimizer.AdamW(0.05, parameters=model.parameters())


def train(model, optimizer, samples=slice(None)):
    losses = []
    for _ in range(STEPS):
        x, y = paddle.to_tensor(X[samples]), paddle.to_tensor(Y[samples])
        losses.append(nn.functional.mse_loss(model(x), y))
        losses[-1].backward()
        optimizer.step()
        optimizer.clear_grad()
    return paddle.stack(losses).detach()


def start(**degrees):
    strategy = fleet.DistributedStrategy()
    strategy.hybrid_configs = {"dp_degree": 1} | degrees
    strategy.pipeline_configs = {"accumulate_steps": 2, "micro_batch_size": 4}
    fleet.init(is_collective=True, strategy=strategy)


def distributed(model):
    optimizer = optimizer_for(model)
    return fleet.distributed_model(model), fleet.distributed_optimizer(optimizer)


def pipeline():
    start(pp_degree=2)
    model, optimizer = distributed(meta_parallel.PipelineLayer(layers(), 2, loss_fn=nn.MSELoss()))
    batch = [paddle.to_tensor(X), paddle.to_tensor(Y)]
    yield [model.train_batch(batch, optimizer).item() for _ in range(STEPS)]


def shards():
    start(mp_degree=2)
    rank = dist.get_rank()
    first = meta_parallel.ColumnParallelLinear(8, 8, has_bias=True, gather_output=False)
    second = meta_parallel.RowParallelLinear(8, 8, input_is_parallel=True)
    first.weight.set_value(np.hsplit(FIRST, 2)[rank].copy())
    second.weight.set_value(np.vsplit(SECOND, 2)[rank])
    yield train(*distributed(nn.Sequential(first, nn.Tanh(), second))).numpy()
    for level in "os", "os_g", "p_g_os":
        model = nn.Sequential(*layers())
        model, optimizer, _ = dist.sharding.group_sharded_parallel(
            model, optimizer_for(model), level, segment_size=4
        )
        losses = train(model, optimizer, slice(rank, None, 2))
        dist.all_reduce(losses, dist.ReduceOp.AVG)
        yield losses.numpy()


whole = nn.Sequential(*layers())
expected = train(whole, optimizer_for(whole)).numpy()
for result in {"pipeline": pipeline, "shards": shards}[sys.argv[1]]():
    np.testing.assert_allclose(result, expected, 1e-4)
print("rank", dist.get_rank(), "is done")
