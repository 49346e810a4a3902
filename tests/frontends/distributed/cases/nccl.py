# SPDX-License-Identifier: MIT
"""What an "nccl" group has, and a "gloo" group has not. Two ranks."""

import datetime

import pytest
import torch
import torch.distributed as dist

ALONE = True


def _sum(group=None, device="cuda"):
    dist.all_reduce(total := torch.ones(1, device=device), group=group)
    return total.item()


def names_and_options(rank, join):
    join(None)
    options = dist.ProcessGroupNCCL.Options(is_high_priority_stream=True)
    urgent = dist.new_group(backend="nccl", pg_options=options)
    assert dist.is_nccl_available() and dist.get_backend(urgent) == urgent.name() == "nccl"
    assert dist.get_backend_config() == dist.get_backend_config(urgent) == "cuda:nccl"
    names = "cpu:gloo,cuda:nccl", "cuda:nccl", "gloo", "cuda:gloo", "vaccel", "vaccel:gloo"
    for group in None, urgent, *(dist.new_group(backend=name) for name in names):
        assert _sum(group) == 2


def receives_from_any_source(rank, join):
    for _ in range(2):  # The second group has the store and the name of the first.
        join()
        x = torch.zeros(1 << 18, device="cuda")
        if rank == 0:
            early = dist.irecv(x)
            assert not early.is_completed()
        dist.barrier()
        if rank == 1:
            for value in 1, 2, 3:
                dist.send(x + value, 0)
        else:
            assert early.wait() and early._source_rank() == 1 and x[-1].item() == 1
            assert dist.recv(x, 1) == 1 and x[-1].item() == 2
            assert dist.recv(x) == 1 and x[-1].item() == 3
            with pytest.raises(dist.DistBackendError, match="no rank sent anything within 20 ms"):
                dist.irecv(x).wait(datetime.timedelta(milliseconds=20))
        assert _sum() == 2
        dist.destroy_process_group()


def a_store_serves_one_group_after_another(rank, join):
    for _ in range(10):
        join()
        assert _sum() == 2
        dist.destroy_process_group()


def a_work_outlives_its_group(rank, join):
    join()
    work = dist.all_reduce(x := torch.ones(1, device="cuda"), async_op=True)
    dist.destroy_process_group()
    assert work.wait() and x.item() == 2


def a_rank_that_exits_finishes_its_part(rank, join):
    join()
    x = torch.ones(1 << 20, device="cuda")
    torch.cuda._sleep(100_000_000)
    dist.all_reduce(x)
    if rank == 0:
        assert x.min().item() == 2


def splitting(rank, join):
    join(device_id=torch.device("cuda", rank))
    both = dist.split_group(split_ranks=[[0, 1]])
    assert both.name() == "nccl" and _sum(both) == 2
    assert _sum(dist.split_group(both, [[0], [1]])) == 1
    alone = dist.split_group(split_ranks=[[1]], pg_options=dist.ProcessGroupNCCL.Options())
    assert _sum(alone) == 1 if rank == 1 else alone in (None, dist.GroupMember.NON_GROUP_MEMBER)
    assert dist.new_group([0]) is not None


def waits_that_block_the_host(rank, join):
    join()
    pinned, other = torch.zeros(4).pin_memory(), torch.zeros(4, device="cuda")
    for value, wait in enumerate(
        [
            dist.barrier,
            lambda: dist.all_gather_object([None, None], rank),
            lambda: dist.all_reduce(other, async_op=True).wait(datetime.timedelta(minutes=5)),
        ]
    ):
        x = torch.full([4], float(value), device="cuda")
        pinned.copy_(x, non_blocking=True)
        wait()
        assert pinned.tolist() == [value] * 4


def a_batch_of_several_kinds(rank, join):
    join()
    x, y, z = (torch.full([4], rank + 1.0, device="cuda") for _ in range(3))
    with dist._coalescing_manager(device=x.device, async_ops=True) as manager:
        dist.broadcast(x, 1)
        dist.all_reduce(y)
        dist.irecv(z, rank)
        dist.isend(torch.zeros_like(z), rank)
    manager.wait()
    assert torch.stack([x, y, z])[:, 0].tolist() == [2, 3, 0]


def the_profiler_names_collectives(rank, join):
    join()
    with torch.autograd.profiler.profile() as profile:
        _sum()
    assert "nccl:all_reduce" in [event.name for event in profile.function_events]


def detailed_debugging(rank, join):
    dist.set_debug_level(dist.DebugLevel.DETAIL)
    join()
    dist.all_gather_object(ranks := [None, None], rank)
    assert ranks == [0, 1] and _sum() == 2


def collectives_in_a_graph(rank, join):
    join()
    x, whole = torch.ones(2, device="cuda"), torch.empty(4, device="cuda")
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        dist.all_reduce(x)
        dist.all_gather_into_tensor(whole, x + rank, async_op=True).wait()
    for total in 2, 4, 8:
        graph.replay()
        assert whole.tolist() == [total] * 2 + [total + 1] * 2
