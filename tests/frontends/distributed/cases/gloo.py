# SPDX-License-Identifier: MIT
"""What a group keeps of Gloo's rules outside CUDA mode. Two ranks."""

import datetime
import os

import pytest
import torch
import torch.distributed as dist

ALONE = True


def _sum(group=None):
    dist.all_reduce(total := torch.ones(1, device="vaccel"), group=group)
    return total.item()


def transfers_need_no_order(rank, join):
    join(None)
    mine = torch.full([1 << 20], float(rank), device="vaccel")
    theirs = torch.empty_like(mine)
    works = dist.irecv(theirs), dist.isend(mine, 1 - rank)
    assert _sum() == 2 and all(work.wait() for work in works)
    assert works[0]._source_rank() == theirs[-1].item() == 1 - rank


def cpu_tensors_meet_device_tensors(rank, join):
    os.environ["VACCEL_TORCH_GLOO"] = "1"
    join()
    for devices in ("vaccel", "cpu"), ("vaccel", "vaccel"), ("cpu", "vaccel"):
        mine = torch.full([2], rank + 1.0, device=devices[rank])
        total, first, whole, swapped = mine.clone(), mine.clone(), mine.new_empty(4), mine * 0
        parts, gathered = [mine * 0, mine * 0], [mine * 0, mine * 0]
        assert dist.all_reduce(total, async_op=True).get_future().wait()[0].tolist() == [3, 3]
        dist.broadcast(first, 0)
        dist.all_gather(parts, mine)
        dist.all_gather_into_tensor(whole, mine)
        dist.gather(mine, gathered if rank == 1 else None, 1)
        dist.all_to_all_single(swapped, mine)
        dist.barrier()
        assert first.tolist() == [1, 1] and swapped.tolist() == [1, 2]
        assert whole.tolist() == torch.cat(parts).tolist() == [1, 1, 2, 2]
        assert torch.cat(gathered).tolist() == [rank, rank, 2 * rank, 2 * rank]
    work = dist.all_reduce(x := torch.ones(4, device="vaccel"), async_op=True)  # reported
    x.sum()  # reported
    work.wait()


def a_rank_that_stays_on_the_cpu_is_named_with_the_remedy(rank, join):
    join()
    if rank == 0:
        dist.distributed_c10d._set_pg_timeout(datetime.timedelta(seconds=0.3))
        with pytest.raises(dist.DistBackendError, match=r"rank 1 did not .*VACCEL_TORCH_GLOO=1"):
            _sum()
        dist.distributed_c10d._set_pg_timeout(datetime.timedelta(minutes=5))
    dist.barrier()


def every_name(rank, join):
    join()
    names = "cpu:gloo", "vaccel:gloo", "vaccel", "cpu:gloo,vaccel:vaccel"
    for group in None, *(dist.new_group(backend=name) for name in names):
        assert _sum(group) == 2


def splitting(rank, join):
    # Plain "gloo" serves CUDA too. PyTorch splits it for each, on the same keys, and may hang.
    join("cpu:gloo,vaccel:gloo", device_id=torch.device("vaccel", rank))
    # PyTorch 2.13 fails to copy these by itself.
    options = dist.group.WORLD._get_backend(torch.device("cpu")).options
    for ranks in [[0], [1]], [[0, 1]]:  # Before and after the parent's first collective.
        assert _sum(dist.split_group(split_ranks=ranks, pg_options=options)) == len(ranks[0])
        assert _sum() == 2
    assert dist.group.WORLD.name() == "gloo"


def the_fake_back_end(rank, join):
    import torch.testing._internal.distributed.fake_pg  # noqa: F401

    join("fake")
    assert _sum() in (1, 2)
