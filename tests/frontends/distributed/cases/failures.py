# SPDX-License-Identifier: MIT
"""Two ranks that disagree, or of which one is lost. Each error must name the other rank."""

import datetime
import os

import pytest
import torch
import torch.distributed as dist

ALONE = True
SHORT = datetime.timedelta(seconds=0.3)


def _ones(count=4, **arguments):
    return torch.ones(count, device="cuda", **arguments)


class _Fails:
    """The error comes from a collective or a wait in the block, or else from the synchronize."""

    def __init__(self, pattern):
        self.pattern = pattern

    def __enter__(self):
        pass

    def __exit__(self, kind, error, traceback):
        with pytest.raises(RuntimeError, match=self.pattern):
            if error:
                raise error
            torch.cuda.synchronize()
        return True


def _stay_until_both_are_done():
    """The CPU's collectives are Gloo's, and are unharmed."""
    dist.all_reduce(torch.ones(1))


def kinds_differ(rank, join):
    join()
    with _Fails(f"rank {1 - rank}"):
        if rank == 0:
            dist.all_reduce(_ones())  # reported
        else:
            dist.broadcast(_ones(), 0)  # reported
    _stay_until_both_are_done()


def sizes_differ(rank, join):
    join()
    with _Fails(f"rank {1 - rank}"):
        if rank == 0:
            dist.all_reduce(_ones(4))  # reported
        else:
            dist.all_reduce(_ones(5))  # reported
    _stay_until_both_are_done()


def types_differ(rank, join):
    join()
    with _Fails(f"rank {1 - rank}"):
        if rank == 0:
            dist.all_reduce(_ones())  # reported
        else:
            dist.all_reduce(_ones(dtype=torch.int32))  # reported
    _stay_until_both_are_done()


def the_order_of_groups_differs(rank, join):
    join()
    other = dist.new_group()
    with _Fails(f"rank {1 - rank}"):
        if rank == 0:
            dist.all_reduce(_ones())  # reported
            dist.all_reduce(_ones(), group=other)
        else:
            dist.all_reduce(_ones(), group=other)  # reported
            dist.all_reduce(_ones())
    _stay_until_both_are_done()


def both_receive_first(rank, join):
    join()
    with _Fails(f"rank {1 - rank}"):
        if rank == 0:
            dist.recv(_ones(), 1)  # reported
        else:
            dist.recv(_ones(), 0)  # reported
        dist.send(_ones(), 1 - rank)
    _stay_until_both_are_done()


def a_rank_dies(rank, join):
    join()
    dist.barrier()
    if rank == 1:
        os._exit(0)
    with _Fails("rank 1"):
        dist.all_reduce(_ones())  # may be reported
    with pytest.raises(dist.DistBackendError, match="rank 1"):
        dist.all_reduce(torch.empty(4, device="cuda"), async_op=True)


def a_rank_never_joins(rank, join):
    if rank == 0:
        with pytest.raises(dist.DistBackendError, match=r"rank 1 did not join .* within 300 ms"):
            join(timeout=SHORT)


def a_rank_never_reaches_a_collective(rank, join):
    join()
    if rank == 0:
        with pytest.raises(dist.DistBackendError, match="rank 1"):
            options = dist.BarrierOptions()
            options.timeout = SHORT
            dist.group.WORLD.barrier(options).wait()  # may be reported
    _stay_until_both_are_done()


def a_wait_runs_out(rank, join):
    join()
    if rank == 0:
        work = dist.all_reduce(_ones(), async_op=True)  # may be reported
        with pytest.raises(dist.DistBackendError, match=r"collective operation timeout.*rank 1"):
            work.wait(SHORT)
    _stay_until_both_are_done()


def abort_frees_the_stream(rank, join):
    join()
    if rank == 0:
        dist.all_reduce(_ones())  # may be reported
        dist.group.WORLD._get_backend(torch.device("cuda")).abort()
        assert _ones().sum().item() == 4
    _stay_until_both_are_done()
