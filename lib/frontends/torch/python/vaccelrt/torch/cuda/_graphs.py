# SPDX-License-Identifier: MIT
"""torch.cuda's graphs and pools keep their Python, over our classes in place of PyTorch's C++."""

import functools
from typing import Any

import torch

from .. import _graphed, graphs, module, pools
from . import _patch

# The methods of CUDAGraph that we lack, by the reason.
_UNSUPPORTED = {
    "has no conditional nodes": "begin_capture_to_if_node begin_capture_to_while_node "
    "end_capture_to_conditional_node set_conditional_handle_for_current_node",
    "describes a graph only by debug_dump()": "get_graph_data",
    "runs no CUDA code": "set_raw_cuda_graph_exec",
}


def _begin_route(
    device: int, pool: pools.PoolId, thread: bool = False, stream: bool = False
) -> None:
    torch.ops.vaccel.pool_begin_route(device, *pool, thread, stream)


def _dump(graph: graphs.GraphBase, path: str, **options: Any) -> None:
    graphs.GraphBase.debug_dump(graph, path)


def install() -> None:
    graph_class = _patch.rebase(torch.cuda.CUDAGraph, graphs.GraphBase)
    pool_class = _patch.rebase(torch.cuda.MemPool, pools.PoolBase)
    for reason, names in _UNSUPPORTED.items():
        for name in names.split():
            setattr(graph_class, name, _patch.refusal(f"CUDAGraph.{name}", reason))
    vars(module).update(CUDAGraph=graph_class, Graph=graph_class, MemPool=pool_class)
    torch.cuda.graphs._dump_graph_dot = _dump
    _patch.replace(torch.cuda.make_graphed_callables, _graphed.make_graphed_callables)
    _patch.bind(
        _CUDAGraph=graphs.GraphBase,
        _MemPool=pools.PoolBase,
        _graph_pool_handle=pools.graph_pool_handle,
        _cuda_beginAllocateToPool=_begin_route,
        _cuda_beginAllocateCurrentThreadToPool=functools.partial(_begin_route, thread=True),
        _cuda_beginAllocateCurrentStreamToPool=functools.partial(_begin_route, stream=True),
        _cuda_endAllocateToPool=lambda device, pool: torch.ops.vaccel.pool_end_route(device, *pool),
        _cuda_releasePool=lambda device, pool: torch.ops.vaccel.pool_release(*pool),
    )
