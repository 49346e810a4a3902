# SPDX-License-Identifier: MIT
"""Private pools: a graph's own, one that graphs share, and MemPool."""

import gc
import threading

import pytest
import torch

MIB = 1 << 20


def allocate(size=MIB * 4):
    return torch.empty(size, dtype=torch.uint8, device="cuda")


def pool_of(tensor):
    (pool,) = (
        segment["segment_pool_id"]
        for segment in torch.cuda.memory_snapshot()
        if 0 <= tensor.data_ptr() - segment["address"] < segment["total_size"]
    )
    return pool


def reserved():
    gc.collect()
    torch.cuda.empty_cache()
    return torch.cuda.memory_reserved()


def test_a_graph_keeps_its_temporary_memory_until_it_ends():
    before, graph = reserved(), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        address = allocate().zero_().data_ptr()
        torch.cuda.empty_cache()
    assert reserved() >= before + 4 * MIB
    with torch.cuda.stream(torch.cuda.graph.default_capture_stream):
        assert allocate().data_ptr() != address
    del graph
    assert reserved() == before


@pytest.mark.parametrize("source", ["graph", "handle", "MemPool"])
def test_graphs_that_share_a_pool_share_their_temporary_memory(source):
    first, second, memory = torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph(), torch.cuda.MemPool()
    pool = {"graph": None, "handle": torch.cuda.graph_pool_handle(), "MemPool": memory.id}[source]
    with torch.cuda.graph(first, pool=pool):
        address = allocate().zero_().data_ptr()
    with torch.cuda.graph(second, pool=pool or first.pool()):
        result = allocate().fill_(2)
    assert result.data_ptr() == address
    assert pool_of(result) == first.pool() == second.pool()


def test_use_mem_pool_takes_this_threads_allocations():
    before, outer, inner, others = reserved(), torch.cuda.MemPool(), torch.cuda.MemPool(), []
    with torch.cuda.use_mem_pool(outer):
        assert outer.use_count() == 2
        with torch.cuda.use_mem_pool(inner):
            a = allocate()
        b = allocate()
        thread = threading.Thread(target=lambda: others.append(allocate()))
        thread.start()
        thread.join()
    assert [pool_of(x) for x in (a, b, others.pop(), allocate())] == [
        *(inner.id, outer.id),
        *[(0, 0)] * 2,
    ]
    assert outer.use_count() == 1
    del a, b
    reserved()
    assert [segment["allocated_size"] for segment in outer.snapshot()] == [0]
    allocate()
    del outer, inner
    assert torch.cuda.memory_reserved() == before + 4 * MIB


def test_the_newer_of_a_capture_and_use_mem_pool_wins():
    graph, outer, inner = torch.cuda.CUDAGraph(), torch.cuda.MemPool(), torch.cuda.MemPool()
    with torch.cuda.use_mem_pool(outer), torch.cuda.graph(graph):
        a = allocate().zero_()
        with torch.cuda.use_mem_pool(inner):
            b = allocate().zero_()
    assert (pool_of(a), pool_of(b)) == (graph.pool(), inner.id)


def test_no_split_gives_each_allocation_a_segment():
    for no_split, segments in (False, 1), (True, 2):
        pool = torch.cuda.MemPool(no_split=no_split)
        with torch.cuda.use_mem_pool(pool):
            kept = allocate(512), allocate(512)
        assert len(pool.snapshot()) == segments
        del kept


def test_use_on_oom_lends_free_memory_to_a_full_device():
    reserved()
    size = torch.cuda.mem_get_info()[0] * 2 // 3
    pool = torch.cuda.MemPool(use_on_oom=True)
    with torch.cuda.use_mem_pool(pool):
        allocate(size)
    assert pool_of(allocate(size)) == pool.id
