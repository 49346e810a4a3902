# SPDX-License-Identifier: MIT
"""What a group keeps of Gloo's rules outside CUDA mode. Two ranks."""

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


def every_name(rank, join):
    join()
    names = "cpu:gloo", "vaccel:gloo", "vaccel", "cpu:gloo,vaccel:vaccel"
    for group in None, *(dist.new_group(backend=name) for name in names):
        assert _sum(group) == 2


def splitting(rank, join):
    join(device_id=torch.device("vaccel", rank))
    # PyTorch 2.13 fails to copy these by itself.
    options = dist.group.WORLD._get_backend(torch.device("cpu")).options
    for ranks in [[0], [1]], [[0, 1]]:  # Before and after the parent's first collective.
        assert _sum(dist.split_group(split_ranks=ranks, pg_options=options)) == len(ranks[0])
        assert _sum() == 2
    assert dist.get_backend() == dist.group.WORLD.name() == "gloo"


def the_fake_back_end(rank, join):
    import torch.testing._internal.distributed.fake_pg  # noqa: F401

    join("fake")
    assert _sum() in (1, 2)
