# SPDX-License-Identifier: MIT
"""The result of each collective, on any number of ranks and under each name of the back end."""

import functools
import operator

import pytest
import torch
import torch.distributed as dist
from torch.distributed import ReduceOp
from torch.distributed import _functional_collectives as functional

DEVICE = torch.accelerator.current_accelerator().type


def _of(rank, *shape, dtype=torch.float32):
    """What `rank` contributes."""
    count = torch.Size(shape).numel()
    return (torch.arange(count) % 3 + rank + 1).to(dtype).view(shape)


def _all(*shape, **arguments):
    return [_of(rank, *shape, **arguments) for rank in range(dist.get_world_size())]


def _empty(*shape, **arguments):
    return torch.empty(shape, device=DEVICE, **arguments)


def _same(got, expected):
    torch.testing.assert_close(got, expected, check_device=False)


def reductions(rank):
    combine = {
        ReduceOp.SUM: operator.add,
        ReduceOp.PRODUCT: operator.mul,
        ReduceOp.MIN: torch.minimum,
        ReduceOp.MAX: torch.maximum,
    }
    bitwise = {
        ReduceOp.BAND: operator.and_,
        ReduceOp.BOR: operator.or_,
        ReduceOp.BXOR: operator.xor,
    }
    size = dist.get_world_size()
    integers = torch.uint8, torch.int8, torch.int32, torch.int64
    for dtype in *integers, torch.float16, torch.bfloat16, torch.float32, torch.float64:
        for op, function in (combine | (bitwise if dtype in integers else {})).items():
            expected = functools.reduce(function, _all(size, 5, dtype=dtype))
            mine = _of(rank, size, 5, dtype=dtype).to(DEVICE)
            dist.all_reduce(everywhere := mine.clone(), op)
            dist.reduce(at_root := mine.clone(), 1, op)
            dist.reduce_scatter_tensor(part := _empty(5, dtype=dtype), mine, op)
            dist.reduce_scatter(listed := _empty(5, dtype=dtype), list(mine), op)
            _same([everywhere, part, listed], [expected, expected[rank], expected[rank]])
            _same(at_root, expected if rank == 1 else mine)


def averages_and_factors(rank):
    total = sum(_all(6))
    for op, expected in (
        (ReduceOp.AVG, total / dist.get_world_size()),
        (dist._make_nccl_premul_sum(0.5), total / 2),
        (dist._make_nccl_premul_sum(torch.tensor([3.0], device=DEVICE)), total * 3),
    ):
        dist.all_reduce(mine := _of(rank, 6).to(DEVICE), op)
        _same(mine, expected)


def other_types(rank):
    dist.all_reduce(mine := (_of(rank, 4) * (1 + 2j)).to(DEVICE))
    _same(mine, sum(_all(4)) * (1 + 2j))
    dist.all_reduce(flags := torch.tensor([rank == 1, False], device=DEVICE))
    assert flags.tolist() == [True, False]
    for dtype in torch.float8_e4m3fn, torch.float8_e5m2fnuz, torch.uint16, torch.complex128:
        dist.broadcast(mine := _of(rank, 4, dtype=dtype).to(DEVICE), 1)
        _same(mine.cpu().view(torch.uint8), _of(1, 4, dtype=dtype).view(torch.uint8))
    with pytest.raises(TypeError, match="cannot reduce tensors of Float8_e5m2fnuz"):
        dist.all_reduce(_empty(4, dtype=torch.float8_e5m2fnuz))


def layouts_and_sizes(rank):
    for shape in (), (0,), (3, 0), (700_001,):
        dist.all_reduce(mine := _of(rank, *shape).to(DEVICE))
        _same(mine, sum(_all(*shape)))
    mine, expected = _of(rank, 4, 5).to(DEVICE), _of(rank, 4, 5)
    dist.all_reduce(mine[:, 1], async_op=True).wait()
    expected[:, 1] = sum(_all(4, 5))[:, 1]
    _same(mine, expected)
    weight = torch.nn.Parameter(_of(rank, 4, 5).to(DEVICE).t())
    dist.broadcast(weight, 0)
    _same(weight, _of(0, 4, 5).t())


def tensors_on_another_device(rank):
    mine = _of(rank, 4).to(f"{DEVICE}:{(rank + 1) % dist.get_world_size()}")
    dist.all_reduce(mine)
    dist.all_reduce(mine, ReduceOp.MAX, async_op=True).wait()
    _same(mine, sum(_all(4)))


def gathers(rank):
    size = dist.get_world_size()
    mine = _of(rank, 2, 3).to(DEVICE)
    dist.all_gather(parts := [_empty(2, 3) for _ in range(size)], mine)
    dist.all_gather_into_tensor(stacked := _empty(size, 2, 3), mine)
    in_place = _empty(size, 2, 3)
    dist.all_gather_into_tensor(in_place, in_place[rank].copy_(mine))
    _same([parts, list(stacked), list(in_place)], [_all(2, 3)] * 3)

    uneven = [_empty(each) for each in range(size)]
    dist.all_gather(uneven, _of(rank, rank).to(DEVICE))
    _same(uneven, [_of(each, each) for each in range(size)])
    dist.reduce_scatter(part := _empty(rank), uneven)
    _same(part, _of(rank, rank) * size)


def gather_and_scatter(rank):
    parts = [_empty(3) for _ in range(dist.get_world_size())] if rank == 1 else None
    dist.gather(_of(rank, 3).to(DEVICE), parts, 1)
    _same(parts, parts and _all(3))
    dist.scatter(mine := _empty(3), parts and [-part for part in parts], 1)
    _same(mine, -_of(rank, 3))


def all_to_all(rank):
    size = dist.get_world_size()
    ranks = torch.arange(size)
    dist.all_to_all_single(got := _empty(size), (10.0 * rank + ranks).to(DEVICE))
    _same(got, 10.0 * ranks + rank)
    # Each rank sends r + 1 rows to rank r.
    sent = [torch.full([each + 1, 2], 10.0 * rank + each, device=DEVICE) for each in range(size)]
    expected = [torch.full([rank + 1, 2], 10.0 * each + rank) for each in range(size)]
    dist.all_to_all(parts := [_empty(rank + 1, 2) for _ in range(size)], sent)
    joined = _empty(size * (rank + 1), 2)
    dist.all_to_all_single(joined, torch.cat(sent), [rank + 1] * size, (ranks + 1).tolist())
    _same([parts, joined], [expected, torch.cat(expected)])


def a_ring_of_sends(rank):
    size = dist.get_world_size()
    after, before = (rank + 1) % size, (rank - 1) % size
    got = _empty(4)
    for work in dist.isend(_of(rank, 4).to(DEVICE), after), dist.irecv(got, before):
        work.wait()
    _same(got, _of(before, 4))

    # In a batch the order does not matter, however large the tensors are.
    mine, got = _of(rank, 700_001).to(DEVICE), _empty(700_001)
    batch = [dist.P2POp(dist.irecv, got, before), dist.P2POp(dist.isend, mine, after)]
    for work in dist.batch_isend_irecv(batch):
        work.wait()
    _same(got, _of(before, 700_001))


def tags(rank):
    if rank == 0:
        for work in [dist.isend(_of(tag, 4).to(DEVICE), 1, tag=tag) for tag in (5, 6)]:
            work.wait()
    elif rank == 1:
        for tag in 6, 5:
            got = _empty(4)
            assert dist.recv(got, 0 if tag == 5 else None, tag=tag) == 0
            _same(got, _of(tag, 4))


def untagged_receives_from_any_source(rank):
    if rank:
        dist.send(_of(rank, 4).to(DEVICE), 0)
    else:
        senders = []
        for _ in range(1, dist.get_world_size()):
            senders.append(dist.recv(got := _empty(4)))
            _same(got, _of(senders[-1], 4))
        assert sorted(senders) == list(range(1, dist.get_world_size()))
    dist.barrier()


def coalescing(rank):
    size = dist.get_world_size()
    tensors = [_of(rank, count).to(DEVICE) for count in (2, 3)]
    gathered = [_empty(size, count) for count in (2, 3)]
    with dist._coalescing_manager(async_ops=True) as manager:
        for whole, part in zip(gathered, tensors, strict=True):
            dist.all_gather_into_tensor(whole, part)
    manager.wait()
    with dist._coalescing_manager():
        for tensor in tensors:
            dist.all_reduce(tensor)
    _same(gathered, [torch.stack(_all(count)) for count in (2, 3)])
    _same(tensors, [sum(_all(count)) for count in (2, 3)])


def functional_collectives(rank):
    size, world = dist.get_world_size(), dist.group.WORLD
    mine = _of(rank, size, 2).to(DEVICE)
    total = sum(_all(size, 2))
    _same(functional.all_reduce(mine, "sum", world) + 0, total)
    _same(functional.all_gather_tensor(mine, 0, world) + 0, torch.cat(_all(size, 2)))
    _same(functional.reduce_scatter_tensor(mine, "avg", 0, world) + 0, total[rank, None] / size)


def objects_and_cpu_tensors(rank):
    size = dist.get_world_size()
    dist.all_gather_object(names := [None] * size, "x" * rank)
    assert names == ["x" * each for each in range(size)]
    dist.broadcast_object_list(objects := [{"rank": rank}], 1)
    assert objects == [{"rank": 1}]
    dist.scatter_object_list(objects, names if rank == 0 else None)
    assert objects == ["x" * rank]
    dist.barrier()
    dist.barrier(device_ids=[rank])
    dist.all_reduce(on_cpu := _of(rank, 3))
    _same(on_cpu, sum(_all(3)))


def subgroups(rank):
    last = dist.get_world_size() - 1
    for ranks in [0, last], [last]:
        group = dist.new_group(ranks)
        if rank in ranks:
            dist.all_reduce(mine := _of(rank, 3).to(DEVICE), group=group)
            _same(mine, sum(_of(each, 3) for each in ranks))
            dist.destroy_process_group(group)


def bad_arguments_leave_the_group_usable(rank):
    mine = _of(rank, 4).to(DEVICE)
    with pytest.raises(ValueError, match=r"needs \d x 4 elements in a tensor that has 5"):
        dist.all_gather_into_tensor(_empty(5), mine)
    with pytest.raises(TypeError, match="same type"):
        dist.all_gather_into_tensor(_empty(dist.get_world_size(), 4, dtype=torch.int32), mine)
    with pytest.raises(ValueError, match="has no rank 99"):
        dist.broadcast(mine, 99)
    with pytest.raises(TypeError, match="needs integers"):
        dist.all_reduce(mine, ReduceOp.BOR)
    dist.all_reduce(mine)
    _same(mine, sum(_all(4)))
