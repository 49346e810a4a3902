# SPDX-License-Identifier: MIT
"""make_graphed_callables() for both modes. The code that captures is PyTorch's own."""

import functools
import types
from collections.abc import Callable
from typing import Any

import torch

from . import _loader, pools

_for_cuda = torch.cuda.graphs.make_graphed_callables


class _TorchOnVaccel:
    """The torch module as that code sees it, with our device where it says cuda."""

    # It warms up with gradients that it leaves unwritten, which the checker would report.
    empty_like = staticmethod(torch.zeros_like)

    def __getattr__(self, name: str) -> Any:
        return getattr(torch, _loader.device_type if name == "cuda" else name)

    def is_autocast_enabled(self) -> bool:
        return torch.is_autocast_enabled(_loader.device_type)


@functools.cache
def _for_vaccel() -> Callable[..., Any]:
    names = {"torch": _TorchOnVaccel(), "graph_pool_handle": pools.graph_pool_handle}
    return types.FunctionType(
        _for_cuda.__code__, _for_cuda.__globals__ | names, argdefs=_for_cuda.__defaults__
    )


def _mark(result: torch.Tensor) -> None:
    torch.ops.vaccel.mark_graph_output(result)
    if result.grad_fn:
        # A backward pass reads what the same replay saved, and the next replay overwrites both.
        values = result.detach()
        result.register_hook(lambda gradient: torch.ops.vaccel.check_graph_output(values))


def _marking_results(graphed: Callable[..., Any]) -> Callable[..., Any]:
    """Tell the checker which replay each result is of: see the back end's graph/outputs.cpp."""

    def call(*args: Any, **kwargs: Any) -> Any:
        results = graphed(*args, **kwargs)
        torch.utils._pytree.tree_map_only_(torch.Tensor, _mark, results)
        return results

    return call


@functools.wraps(_for_cuda)
def make_graphed_callables(callables: Any, *args: Any, **kwargs: Any) -> Any:
    _loader.init()
    made = _for_vaccel()(callables, *args, **kwargs)
    if not torch.ops.vaccel.checker_is_on():
        return made

    def watch(graphed: Any) -> Any:
        if not isinstance(graphed, torch.nn.Module):
            return _marking_results(graphed)
        graphed.forward = _marking_results(graphed.forward)
        return graphed

    return tuple(map(watch, made)) if isinstance(made, tuple) else watch(made)
