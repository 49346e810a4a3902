# SPDX-License-Identifier: MIT
"""NCCL's stream rules, on two ranks. The checker must report the marked lines, and no others."""

import weakref

import torch
import torch.distributed as dist
from torch.distributed import _functional_collectives as functional

DEVICE = torch.accelerator.current_accelerator().type


def _ones(count=4):
    return torch.ones(count, device=DEVICE)


def a_collective_is_queued_and_returns(rank):
    dist.all_reduce(x := _ones())
    with torch.vaccel.current_stream().hold():
        dist.all_reduce(x)
        work = dist.all_reduce(x, async_op=True)
        assert work.wait() and work.get_future().done() and not work.is_completed()
    assert x.tolist() == [8] * 4 and work.is_completed()


def the_current_stream_runs_beside_a_collective(rank):
    """Rank 1 joins only once rank 0 has read a result that it queued after the collective."""
    x = _ones()
    if rank == 1:
        dist.recv(torch.empty(1), 0)
    work = dist.all_reduce(x, async_op=True)
    if rank == 0:
        assert _ones().sum().item() == 4 and not work.is_completed()
        dist.send(torch.empty(1), 1)
    work.wait()
    assert x.tolist() == [2] * 4


def the_last_wait_covers_earlier_collectives(rank):
    tensors = [_ones() for _ in range(3)]
    works = [dist.all_reduce(tensor, async_op=True) for tensor in tensors]
    with torch.Stream():
        works[-1].wait()
        assert torch.cat(tensors).tolist() == [2] * 12


def other_ways_to_wait(rank):
    work = dist.all_reduce(x := _ones(), async_op=True)
    while not work.is_completed():
        pass
    assert x.tolist() == [2] * 4
    dist.all_reduce(x, async_op=True)
    torch.accelerator.synchronize()
    assert x.tolist() == [4] * 4
    future = dist.all_reduce(x, async_op=True).get_future()
    assert future.then(lambda done: done.value()[0] + 1).wait().tolist() == [9] * 4


def each_stream_that_waits_is_ordered(rank):
    work = dist.all_reduce(x := _ones(), async_op=True)
    with torch.Stream():
        work.wait()
        assert x.tolist() == [2] * 4
    work.wait()
    assert x.tolist() == [2] * 4


def the_work_keeps_its_input_until_the_wait(rank):
    x = _ones()
    alive = weakref.ref(x.untyped_storage())
    work = dist.all_gather_into_tensor(whole := _ones(8), x.mul_(rank), async_op=True)
    del x
    assert alive() is not None
    work.wait()
    assert alive() is None and whole.tolist() == [0] * 4 + [1] * 4


def a_dropped_work_protects_its_input(rank):
    dist.all_gather_into_tensor(whole := _ones(8), _ones(), async_op=True)
    for _ in range(20):
        _ones().zero_()
    torch.accelerator.synchronize()
    assert whole.tolist() == [1] * 8


def a_result_used_before_the_wait(rank):
    x = _ones()
    if rank == 0:
        work = dist.all_reduce(x, async_op=True)  # reported
        x.sum()  # reported
    else:
        work = dist.all_reduce(x, async_op=True)  # reported
        x.div_(2)  # reported
    work.wait()


def a_wait_on_the_wrong_stream(rank):
    x = _ones()
    work = dist.all_reduce(x, async_op=True)  # reported
    with torch.Stream():
        work.wait()
    x.sum()  # reported


def an_input_from_another_stream(rank):
    x, side = _ones(), torch.Stream()
    side.wait_stream(torch.accelerator.current_stream())
    with side:
        x.add_(1)  # reported
    dist.all_reduce(x)  # reported


def an_input_changed_under_a_collective(rank):
    x, whole = _ones(), _ones(8)
    work = dist.all_gather_into_tensor(whole, x, async_op=True)  # reported
    x.zero_()  # reported
    work.wait()


def an_input_reused_under_a_collective(rank):
    x, whole = _ones(5000), _ones(10000)
    work = dist.all_gather_into_tensor(whole, x, async_op=True)  # reported
    x.untyped_storage().resize_(0)  # reported
    _ones(5000)
    work.wait()


def a_list_used_before_the_wait(rank):
    parts = [_ones(), _ones()]
    work = dist.all_gather(parts, _ones(), async_op=True)  # reported
    parts[1].sum()  # reported
    work.wait()


def transfers_used_before_the_wait(rank):
    x = _ones()
    if rank == 0:
        work = dist.isend(x, 1)  # reported
        x.zero_()  # reported
    else:
        work = dist.irecv(x, 0)  # reported
        x.sum()  # reported
    work.wait()


def a_functional_collective_with_no_wait(rank):
    total = torch.ops._c10d_functional.all_reduce(_ones(), "sum", "0")  # reported
    total.sum()  # reported
    functional.wait_tensor(total)
