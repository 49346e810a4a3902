# SPDX-License-Identifier: MIT
"""Graphs: work that is captured once, and replayed as one submission."""

import contextlib
import os
import weakref
from collections.abc import Iterator
from typing import Any, Literal

from . import _ffi, _tensor
from ._ffi import constants, lib, unchecked
from ._stream import Stream, current_stream

Mode = Literal["global", "thread_local", "relaxed"]


class Pool(_ffi.Handle):
    """Memory for the tensors that are made during captures, which graphs may share."""

    _destructor = "vaccel_mempool_destroy"

    def __init__(self) -> None:
        self._own(_ffi.out(lib.vaccel_mempool_create, 0))


class Graph(_ffi.Handle):
    """Holds the addresses of its tensors: keep them, and copy new inputs into them."""

    _destructor = "vaccel_graph_destroy"

    def __init__(self, pool: Pool | None = None) -> None:
        self._pool = pool
        self._memory: weakref.WeakSet[_tensor.Memory] = weakref.WeakSet()
        self._streams: set[int] = set()

    @contextlib.contextmanager
    def capture(self, stream: Stream | None = None, mode: Mode = "global") -> Iterator[Stream]:
        """Inside the `with` block `stream`, by default a new one, is current and captures.

        `mode` says which threads are refused a blocking call meanwhile: all, this one, or none.
        """
        if self.handle:
            raise _ffi.invalid("the graph has been captured already")
        if mode not in ("global", "thread_local", "relaxed"):
            raise _ffi.invalid(f"{mode!r} is no mode of capture")
        stream = stream or Stream()
        options = _ffi.struct(
            "capture_options",
            mode=constants[f"VACCEL_CAPTURE_{mode.upper()}"],
            pool=self._pool.handle if self._pool else 0,
        )
        lib.vaccel_capture_begin(stream.handle, options)
        _tensor.captured.append(self._memory)
        try:
            with stream:
                yield stream
        except BaseException:
            handle, status = _ffi.types.out(unchecked.vaccel_capture_end, stream.handle)
            if not status:
                lib.vaccel_graph_destroy(handle)
            raise
        else:
            self._own(_ffi.out(lib.vaccel_capture_end, stream.handle))
        finally:
            _tensor.captured[:] = [each for each in _tensor.captured if each is not self._memory]

    def _captured(self) -> int:
        if not self.handle:
            raise _ffi.invalid("the graph has not been captured")
        return self.handle

    def _info(self) -> Any:
        return _ffi.out(lib.vaccel_graph_get_info, self._captured())

    @property
    def nodes(self) -> int:
        return self._info().nodes

    @property
    def edges(self) -> int:
        return self._info().edges

    def replay(self, stream: Stream | None = None) -> None:
        """Queue the captured work, by default on the current stream of the graph's device."""
        handle = (stream or current_stream(self._info().device)).handle
        lib.vaccel_graph_launch(self._captured(), handle)
        if handle not in self._streams:
            self._streams.add(handle)
            for memory in self._memory:
                memory.use_on(handle)

    def dump(self, path: str | os.PathLike[str]) -> None:
        """Write a file for Graphviz."""
        lib.vaccel_graph_dump(self._captured(), os.fsencode(path))
