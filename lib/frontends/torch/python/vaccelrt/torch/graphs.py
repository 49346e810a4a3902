# SPDX-License-Identifier: MIT
"""Graphs, as in torch.cuda. The back end's graph/graph.h describes the C++ half."""

import contextlib
import os
import warnings
import weakref
from typing import Any, ClassVar, Self

import torch

from . import _loader, devices, memory, streams
from .pools import PoolBase, PoolId

# The values of at::GraphCaptureMode.
_MODES = {"global": 1, "thread_local": 2, "relaxed": 3}
_by_address: "weakref.WeakValueDictionary[int, GraphBase]" = weakref.WeakValueDictionary()


class GraphBase:
    """What torch._C._CUDAGraph is to torch.cuda.CUDAGraph, whose methods run around these."""

    _address: int
    _is_kept: bool

    def __new__(cls, keep_graph: bool = False, num_rng_states: int = 8) -> Self:
        """Any number of generators may be used, whatever `num_rng_states` says."""
        _loader.init()
        self = super().__new__(cls)
        self._address = torch.ops.vaccel.graph_create(keep_graph)
        self._is_kept = keep_graph
        _by_address[self._address] = self
        weakref.finalize(self, torch.ops.vaccel.graph_destroy, self._address).atexit = False
        return self

    def __reduce__(self) -> Any:
        raise TypeError("A graph cannot be copied or pickled")

    def capture_begin(
        self, pool: PoolId | PoolBase | None = None, capture_error_mode: str = "global"
    ) -> None:
        """Start capturing the current stream. With no `pool`, the graph gets one of its own."""
        if capture_error_mode not in _MODES:
            raise RuntimeError(
                "Unknown capture error mode. Expected `global`, `thread_local`, or `relaxed`, "
                f"got {capture_error_mode}"
            )
        pool = pool.id if isinstance(pool, PoolBase) else pool or (0, 0)
        torch.ops.vaccel.graph_begin(self._address, *pool, _MODES[capture_error_mode])

    def capture_end(self) -> None:
        self.capture_end_pre()
        if not self._is_kept:
            torch.ops.vaccel.graph_instantiate(self._address)

    def capture_end_pre(self) -> None:
        if warning := torch.ops.vaccel.graph_end(self._address):
            warnings.warn(warning, stacklevel=2)

    def capture_end_post(self) -> None:
        """A card frees its description of the graph here. Ours is the graph itself."""

    def instantiate(self) -> None:
        torch.ops.vaccel.graph_instantiate(self._address)

    @property
    def _has_graph_exec(self) -> bool:
        return torch.ops.vaccel.graph_is_instantiated(self._address)

    def replay(self) -> None:
        """Queue the captured work on the current stream of its device."""
        torch.ops.vaccel.graph_replay(self._address)

    def reset(self) -> None:
        """Drop the captured work and its memory, so that the object can capture again."""
        torch.ops.vaccel.graph_reset(self._address)

    def pool(self) -> PoolId:
        """The id of the graph's pool, which another capture may share."""
        return GraphBase.pools(self)[0]

    def pools(self) -> list[PoolId]:
        numbers = torch.ops.vaccel.graph_pools(self._address)
        return list(zip(numbers[::2], numbers[1::2], strict=True))

    def _retain_pool(self, pool: PoolId) -> None:
        torch.ops.vaccel.graph_retain_pool(self._address, *pool)

    def register_generator_state(self, generator: torch.Generator) -> None:
        """A capture finds its generators by itself, so this only checks the argument."""
        if generator.device.type != _loader.device_type:
            raise RuntimeError(
                f"Expected a '{_loader.device_type}' device type for generator but found "
                f"'{generator.device.type}'"
            )

    def _get_rng_state_buffers(self) -> list[torch.Tensor]:
        """Random state is kept on the host."""
        return []

    def enable_debug_mode(self) -> None:
        self._is_kept = True
        torch.ops.vaccel.graph_keep(self._address)

    def debug_dump(self, debug_path: str | os.PathLike[str]) -> None:
        """Write the graph to a file, in Graphviz's language."""
        torch.ops.vaccel.graph_dump(self._address, os.fspath(debug_path))

    def raw_cuda_graph(self) -> int:
        """The runtime's handle, a vaccel_graph_t."""
        if not self._is_kept:
            raise RuntimeError(
                "You cannot access the raw cudaGraph_t instance unless CUDAGraph was initialized "
                "with keep_graph=true"
            )
        return torch.ops.vaccel.graph_handle(self._address, "raw_cuda_graph")

    def raw_cuda_graph_exec(self) -> int:
        """The same handle."""
        if not self._has_graph_exec:
            raise RuntimeError(
                "You cannot access the raw cudaGraphExec_t instance until instantiate() has been "
                "called"
            )
        return torch.ops.vaccel.graph_handle(self._address, "raw_cuda_graph_exec")

    @staticmethod
    def get_currently_capturing_graph() -> "GraphBase":
        _loader.init()
        found = _by_address.get(torch.ops.vaccel.capturing_graph())
        if found is None:
            raise RuntimeError("The current stream is captured by a torch.accelerator.Graph.")
        return found


class Graph(GraphBase):
    """Work that is captured once and replayed many times."""


class graph:
    """A context that captures its work into a graph, on a side stream, once the device is idle."""

    default_capture_stream: ClassVar[torch.Stream | None] = None

    def __init__(
        self,
        cuda_graph: GraphBase,
        pool: PoolId | PoolBase | None = None,
        stream: torch.Stream | None = None,
        capture_error_mode: str = "global",
        enable_annotations: bool = False,
    ) -> None:
        """`enable_annotations` is for NVIDIA's profiler, and does nothing."""
        if stream is None:
            stream = graph.default_capture_stream
            if stream is None or stream.device_index != devices.current_device():
                stream = graph.default_capture_stream = streams.Stream()
        self.cuda_graph = cuda_graph
        self.pool = pool
        self.capture_stream = stream
        self.capture_error_mode = capture_error_mode

    def __enter__(self) -> None:
        devices.synchronize()
        memory.empty_cache()
        with contextlib.ExitStack() as steps:
            steps.enter_context(streams.stream(self.capture_stream))
            self.cuda_graph.capture_begin(self.pool, self.capture_error_mode)
            steps.callback(self.cuda_graph.capture_end)
            self._last_steps = steps.pop_all()

    def __exit__(self, *exception: Any) -> None:
        self._last_steps.__exit__(*exception)
