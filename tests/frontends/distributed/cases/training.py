# SPDX-License-Identifier: MIT
"""Each way to train on several ranks reaches the loss of one process on the CPU."""

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import parallel

STEPS = 4


def _problem():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(8, 16), nn.Tanh(), nn.Linear(16, 8))
    x = torch.randn(16, 8)
    return model, x, x.flip(1)


def _train(model, step):
    """`step` computes the gradients, and returns the loss."""
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.05)
    for _ in range(STEPS):
        optimizer.zero_grad()
        loss = step()
        optimizer.step()
    return loss


def _fit(model, x, y):
    def step():
        loss = nn.functional.mse_loss(model(x), y)
        loss.backward()
        return loss.detach()

    return _train(model, step)


def _check(loss):
    torch.testing.assert_close(loss.cpu(), _fit(*_problem()), rtol=1e-4, atol=0)


def _check_data_parallel(wrap, rank):
    model, *data = _problem()
    loss = _fit(wrap(model.cuda()), *(each[rank :: dist.get_world_size()].cuda() for each in data))
    dist.all_reduce(loss, dist.ReduceOp.AVG)
    _check(loss)


def _mesh():
    return init_device_mesh("cuda", [dist.get_world_size()])


def ddp(rank):
    _check_data_parallel(
        lambda model: nn.parallel.DistributedDataParallel(model, [rank], bucket_cap_mb=1e-4), rank
    )


def fsdp2(rank):
    def shard(model):
        mesh = _mesh()
        for module in model[0], model[2], model:
            fully_shard(module, mesh=mesh)
        return model

    _check_data_parallel(shard, rank)


def tensor_parallel(rank):
    model, x, y = _problem()
    plan = {"0": parallel.ColwiseParallel(), "2": parallel.RowwiseParallel()}
    _check(_fit(parallel.parallelize_module(model.cuda(), _mesh(), plan), x.cuda(), y.cuda()))


def two_stage_pipeline(rank):
    from torch.distributed import pipelining  # After the group is made, as some programs do.

    group = dist.new_group([0, 1])
    if rank > 1:
        return
    model, x, y = _problem()
    part = (model[:2], model[2:])[rank].cuda()
    stage = pipelining.PipelineStage(part, rank, 2, torch.device("cuda", rank), group=group)
    schedule = pipelining.Schedule1F1B(stage, 4, loss_fn=nn.functional.mse_loss)

    def step():
        if rank == 0:
            return schedule.step(x.cuda())
        schedule.step(target=y.cuda(), losses=(losses := []))
        return torch.stack(losses).mean().detach()

    loss = _train(part, step)
    if rank == 1:
        _check(loss)
