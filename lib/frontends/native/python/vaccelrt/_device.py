# SPDX-License-Identifier: MIT
"""Devices, contexts and faults."""

import contextlib
import enum
import threading
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Self

from . import _ffi
from ._ffi import constants, lib


class DeviceInfo(NamedTuple):
    """A device, and its use by all processes. Memory is in bytes."""

    name: str
    backend: str
    isa: str
    engines: int
    max_priority: int
    memory_total: int
    memory_used: int
    commands: int
    busy_ns: int


class Fault(enum.IntEnum):
    """What inject() can make go wrong. NONE withdraws the faults that have not struck."""

    NONE = constants["VACCEL_FAULT_NONE"]
    ALLOC = constants["VACCEL_FAULT_ALLOC"]
    COMMAND = constants["VACCEL_FAULT_COMMAND"]
    HANG = constants["VACCEL_FAULT_HANG"]
    LOST_INTERRUPT = constants["VACCEL_FAULT_LOST_INTERRUPT"]
    UNPLUG = constants["VACCEL_FAULT_UNPLUG"]


def device_count() -> int:
    """How many devices there are. Counting opens none."""
    return _ffi.out(lib.vaccel_device_count)


def current_device() -> int:
    """The device of this thread's context, or 0."""
    return _ffi.out(lib.vaccel_get_device)


def or_current(device: int | None) -> int:
    return current_device() if device is None else device


def set_device(device: int) -> None:
    """Make the device's default context this thread's current one."""
    lib.vaccel_set_device(device)


@contextlib.contextmanager
def guard(function: Callable[..., object], *arguments: object) -> Iterator[None]:
    """Set one of the runtime's guards for a block."""
    saved = _ffi.struct("guard")
    function(saved, *arguments)
    try:
        yield
    finally:
        lib.vaccel_guard_restore(saved)


def device(device: int) -> contextlib.AbstractContextManager[None]:
    """Make a device current inside a `with` block."""
    return guard(lib.vaccel_guard_device, device)


def device_info(device: int | None = None) -> DeviceInfo:
    """Describe a device, by default the current one."""
    info = _ffi.out(lib.vaccel_device_get_info, or_current(device))
    texts = map(_ffi.text, (info.name, info.backend, info.isa_name))
    return DeviceInfo._make([*texts, *(getattr(info, name) for name in DeviceInfo._fields[3:])])


def synchronize(device: int | None = None, timeout: float | None = None) -> None:
    """Wait for all that this process has queued on a device."""
    lib.vaccel_device_synchronize(or_current(device), _ffi.nanoseconds(timeout))


def memory_stats(device: int | None = None, pinned: bool = False) -> dict[str, int]:
    """This process's allocations, under keys such as "allocated_bytes.peak"."""
    stats = _ffi.struct("memory_stats", flags=constants["VACCEL_MEMORY_HOST"] * pinned)
    lib.vaccel_memory_get_stats(or_current(device), stats)
    counter = _ffi.ffi.typeof("struct vaccel_counter")
    counts = {
        f"{name}.{part}": getattr(getattr(stats, name), part)
        for name, field in _ffi.ffi.typeof(stats).fields
        if field.type is counter
        for part, _ in counter.fields
    }
    return {**counts, "retries": stats.retries, "failures": stats.failures}


def trim_memory(device: int | None = None) -> None:
    """Give the device back the cached memory that no queued work can use."""
    lib.vaccel_memory_trim(or_current(device))


class _Blocks(threading.local):
    """What each `with` block that this thread is in must restore, innermost last."""

    def __init__(self) -> None:
        self.saved: list[Any] = []


blocks = _Blocks()


class Context(_ffi.Handle):
    """Owns streams and memory on one device. Inside `with context:` it is the current one.

    Closing it cancels its work, and frees its streams and device memory.
    """

    _destructor = "vaccel_context_destroy"

    def __init__(self, device: int | None = None) -> None:
        self._own(_ffi.out(lib.vaccel_context_create, or_current(device)))

    @property
    def device(self) -> int:
        return _ffi.out(lib.vaccel_context_get_info, self.handle).device

    @property
    def is_alive(self) -> bool:
        info = _ffi.struct("context_info")
        return not _ffi.unchecked.vaccel_context_get_info(self.handle, info)

    def synchronize(self, timeout: float | None = None) -> None:
        """Wait for the work of all its streams."""
        lib.vaccel_context_synchronize(self.handle, _ffi.nanoseconds(timeout))

    def inject(self, fault: Fault, nth: int = 1) -> None:
        """Make the nth allocation, or the nth copy, fill or operator from now, go wrong."""
        lib.vaccel_context_inject(self.handle, fault, nth)

    def __enter__(self) -> Self:
        outer = _ffi.out(_ffi.unchecked.vaccel_context_get_current)
        lib.vaccel_context_set_current(self.handle)
        blocks.saved.append((self, outer))
        return self

    def __exit__(self, *exception: object) -> None:
        _, outer = blocks.saved.pop()
        if _ffi.unchecked.vaccel_context_set_current(outer):
            _ffi.unchecked.vaccel_context_set_current(0)


def current_context(device: int | None = None) -> Context:
    """This thread's context. If it has none, or one on another device, a default context."""
    handle = _ffi.out(_ffi.unchecked.vaccel_context_get_current)
    if not handle or device not in (None, current_device()):
        handle = _ffi.out(lib.vaccel_context_get_default, or_current(device))
    for entry in reversed(blocks.saved):
        if isinstance(entry[0], Context) and entry[0].handle == handle:
            return entry[0]
    context = Context.__new__(Context)
    context.handle = handle
    return context


def inject(fault: Fault, nth: int = 1) -> None:
    """Context.inject() on the current context."""
    current_context().inject(fault, nth)
