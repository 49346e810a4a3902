# SPDX-License-Identifier: MIT
"""Loads the back end, and starts it at first use."""

import ctypes
import functools
import os
import threading
from collections.abc import Callable

import torch

from .._compile import PREFIX
from . import _build, _interrupt

# CUDA mode changes both: the type of our tensors, and what to do before devices are counted.
device_type = "vaccel"
choose_devices: Callable[[], None] = lambda: None  # noqa: E731

_library = torch.library.Library("vaccel", "IMPL")
_lock = threading.RLock()
_initialized = False
_in_bad_fork = False
# Actions such as seeding, which run once the device starts. One replaces any of the same name.
_deferred: dict[str, Callable[[], None]] = {}


@functools.cache
def runtime() -> ctypes.CDLL:
    library = ctypes.CDLL(str(PREFIX / "lib/libvaccelrt.so.0"))
    library.vaccel_last_error.restype = ctypes.c_char_p
    return library


def last_error() -> str:
    return os.fsdecode(runtime().vaccel_last_error())


def count_devices() -> int:
    """How many devices there are, or an exception that says why there are none."""
    _build.back_end().check()
    if not _initialized:
        choose_devices()
    count = ctypes.c_int()
    if runtime().vaccel_device_count(ctypes.byref(count)):
        raise RuntimeError(f"vaccel error: {last_error()}")
    return count.value


def _hide_calls_from_dispatch_modes() -> None:
    """Python reaches the back end through operators, but these are no part of a program's work."""
    for name in torch._C._dispatch_get_all_op_names():
        if name.startswith("vaccel::"):
            for key in "Python", "PythonTLSSnapshot", "PreDispatch":
                _library.impl(name, torch.library.fallthrough_kernel, key)


@functools.cache
def load() -> None:
    """Give PyTorch our allocators, hooks and kernels, compiling them if need be."""
    runtime()
    _interrupt.install(ctypes.CDLL(str(_build.back_end().build())))
    _hide_calls_from_dispatch_modes()
    torch.ops.vaccel.allow_fallback(os.environ.get("VACCEL_TORCH_FALLBACK") != "0")


def init() -> None:
    """Get ready to use the device. PyTorch calls this at first use."""
    global _initialized
    if _initialized:
        return
    with _lock:
        if _initialized:
            return
        if not count_devices():
            raise RuntimeError("No CUDA GPUs are available: CUDA_VISIBLE_DEVICES hides vaccel's")
        _build.warn_if_untested()
        load()
        torch.ops.vaccel.init()
        _initialized = True
        for name in list(_deferred):
            _deferred.pop(name)()


def when_initialized(name: str, action: Callable[[], None]) -> None:
    with _lock:
        if _initialized:
            action()
        else:
            _deferred.pop(name, None)
            _deferred[name] = action


def is_initialized() -> bool:
    """Whether the device has been used."""
    return _initialized and not _in_bad_fork


def is_in_bad_fork() -> bool:
    return _in_bad_fork


def _after_fork() -> None:
    global _in_bad_fork, _lock
    _in_bad_fork = _initialized
    _lock = threading.RLock()


os.register_at_fork(after_in_child=_after_fork)
