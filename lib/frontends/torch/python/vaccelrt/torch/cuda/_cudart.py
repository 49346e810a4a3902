# SPDX-License-Identifier: MIT
"""What torch.cuda.cudart() returns: a few calls of CUDA's runtime, under their own names."""

import ctypes
import enum
import errno
import sys

import torch

from .. import _loader, memory

_last_error = ""


class cudaError(enum.IntEnum):
    success = 0
    invalid_value = 1
    memory_allocation = 2
    host_memory_already_registered = 712
    host_memory_not_registered = 713


def _status(result: int) -> cudaError:
    global _last_error
    if not result:
        return cudaError.success
    _last_error = _loader.last_error()
    return cudaError.memory_allocation if result == -errno.ENOMEM else cudaError.invalid_value


def cudaGetErrorString(error: cudaError) -> str:
    cause = _last_error if error in (cudaError.invalid_value, cudaError.memory_allocation) else ""
    return f"vaccel: {cause or cudaError(error).name.replace('_', ' ')}" if error else "no error"


_CURRENT = ctypes.c_uint64(-1)
_registered: set[int] = set()


def cudaHostRegister(address: int, size: int, flags: int) -> cudaError:
    if address in _registered:
        return cudaError.host_memory_already_registered
    register = _loader.runtime().vaccel_register
    status = _status(register(_CURRENT, ctypes.c_void_p(address), ctypes.c_size_t(size), 0))
    if not status:
        _registered.add(address)
    return status


def cudaHostUnregister(address: int) -> cudaError:
    """As on a card, this waits for the work that may use the memory."""
    if address not in _registered:
        return cudaError.host_memory_not_registered
    torch.cuda.synchronize()
    _registered.remove(address)
    return _status(_loader.runtime().vaccel_free(ctypes.c_void_p(address)))


def cudaStreamCreate(place: int) -> cudaError:
    """`place` is the address at which to store the stream's handle."""
    return _status(_loader.runtime().vaccel_stream_create(_CURRENT, None, ctypes.c_void_p(place)))


def cudaStreamDestroy(stream: int) -> cudaError:
    return _status(_loader.runtime().vaccel_stream_destroy(ctypes.c_uint64(stream)))


def cudaMemGetInfo(device: int) -> tuple[int, int]:
    return memory.mem_get_info(device)


def cudaProfilerStart() -> cudaError:
    """A trace covers the whole run, so the part that the program chose is only marked in it."""
    torch.cuda.nvtx.mark("cudaProfilerStart")
    return cudaError.success


def cudaProfilerStop() -> cudaError:
    torch.cuda.nvtx.mark("cudaProfilerStop")
    return cudaError.success


def install() -> None:
    torch.cuda._cudart = torch._C._cudart = sys.modules[__name__]
