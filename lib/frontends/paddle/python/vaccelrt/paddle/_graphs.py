# SPDX-License-Identifier: MIT
"""What paddle.device.cuda.graphs needs besides the plug-in's hooks."""

import atexit
import sys
import weakref
from typing import Any


def _reset_graphs_at_exit(graph_class: Any) -> None:
    """Paddle aborts if a graph outlives its plug-ins, which one of its exit handlers unloads."""
    live: weakref.WeakSet[Any] = weakref.WeakSet()
    end_capture = graph_class.end_capture

    def end_and_note() -> Any:
        graph = end_capture()
        live.add(graph)
        return graph

    # Registered after Paddle's handlers, so it runs before them.
    @atexit.register
    def reset_all() -> None:
        for graph in list(live):
            graph.reset()

    graph_class.end_capture = staticmethod(end_and_note)


def install() -> None:
    graph_class = sys.modules["paddle.base.core"].CUDAGraph
    _reset_graphs_at_exit(graph_class)
    # This module asks for a plug-in once. Imported before set_device(), it has seen none.
    if graphs := sys.modules.get("paddle.device.cuda.graphs"):
        vars(graphs)["CoreCUDAGraph"] = graph_class
        # The program may have imported the function itself.
        graphs.is_cuda_graph_supported.__code__ = (lambda: True).__code__
