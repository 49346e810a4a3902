# SPDX-License-Identifier: MIT
"""Addresses of Python objects, and threads for callbacks."""

import collections
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from vaccelrt import _ffi as _runtime
from vaccelrt._types import Array as _Array
from vaccelrt._types import device_layout as _device_layout

from . import _ffi

__getattr__ = _ffi.refuse_others(__name__)

_DTYPES = {np.dtype(code).num: np.dtype(code) for code in "?bBhHiIlLqQefdgFDG"}
_threads: dict[int, _ffi.Thread] = {}
# Programs write bytes_to_ptr(array.tobytes()), and use the address of a temporary that is gone.
# The vendor's C module happens to leave that memory alone until the copy, but our Python code would
# reuse it. So the latest objects are kept alive.
_recent: collections.deque[object] = collections.deque(maxlen=2)


def bytes_to_ptr(data: bytes | bytearray) -> int:
    """The object's own memory, which programs also write through."""
    _recent.append(data)
    return _runtime.span(data)[0]


def numpy_to_ptr(data: _Array) -> int:
    if not data.flags.c_contiguous:
        raise ValueError("the array is not contiguous: use acl.util.numpy_contiguous_to_ptr")
    _recent.append(data)
    return _runtime.span(data)[0]


def numpy_contiguous_to_ptr(data: _Array) -> tuple[int, _Array]:
    """The address, and the array that must be kept alive for it, in the device's byte order."""
    data = np.atleast_1d(_device_layout(data))
    return data.ctypes.data, data


def _host_memory(ptr: int, size: int) -> memoryview:
    info = _runtime.struct("pointer_info")
    known = not _runtime.unchecked.vaccel_pointer_get_info(ptr, info)
    if not ptr or (known and not info.flags & _runtime.constants["VACCEL_MEMORY_HOST"]):
        raise ValueError(f"{ptr:#x} is not host memory: copy from the device with acl.rt.memcpy")
    return _runtime.bytes_at(ptr, size, None)


def ptr_to_bytes(ptr: int, size: int) -> bytes:
    return bytes(_host_memory(ptr, size))


def ptr_to_numpy(ptr: int, shape: Sequence[int], type: int) -> _Array:
    """The memory itself, as an array. `type` is NumPy's number for it, such as 11 for float32."""
    if type not in _DTYPES:
        raise ValueError(f"{type} is not the number of a NumPy type")
    dtype = _DTYPES[type]
    return np.frombuffer(_host_memory(ptr, math.prod(shape) * dtype.itemsize), dtype).reshape(shape)


def start_thread(fn: Callable[[Any], object], args_list: Any) -> tuple[int, int]:
    """Run fn(args_list) on a new thread. Its id suits acl.rt.subscribe_report."""
    thread = _ffi.Thread(target=fn, args=(args_list,), daemon=True)
    thread.start()
    assert thread.ident
    _threads[thread.ident] = thread
    return thread.ident, 0


def stop_thread(thread_id: int) -> int:
    """Wait for the thread's function to return, or to call acl.rt.process_report again."""
    thread = _threads.pop(thread_id, None)
    if not thread:
        return _ffi.INVALID_PARAM
    thread.stopping = True
    thread.join()
    return 0
