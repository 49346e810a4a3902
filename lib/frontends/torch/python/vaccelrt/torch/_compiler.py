# SPDX-License-Identifier: MIT
"""torch.compile. Inductor cannot generate code for vaccel, so our graphs keep their operators."""

import functools
import sys
from typing import Any

import torch

from . import _loader


@functools.cache
def _say_so() -> None:
    print("vaccel: torch.compile runs with eager kernels on this device.", file=sys.stderr)


def _uses_device(graph: Any) -> bool:
    values = torch.utils._pytree.tree_leaves(
        [
            node.meta.get("example_value", node.meta.get("val"))
            for module in graph.modules()
            if isinstance(module, torch.fx.GraphModule)
            for node in module.graph.nodes
        ]
    )
    return any(
        isinstance(value, torch.Tensor) and value.device.type == _loader.device_type
        for value in values
    )


@functools.cache
def install() -> None:
    inductor = torch._TorchCompileInductorWrapper
    generate_code = inductor.__call__

    @functools.wraps(generate_code)
    def compile_graph(self: Any, graph: Any, *args: Any, **kwargs: Any) -> Any:
        if not _uses_device(graph):
            return generate_code(self, graph, *args, **kwargs)
        _say_so()
        return graph.forward

    inductor.__call__ = compile_graph
