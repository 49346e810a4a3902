# SPDX-License-Identifier: MIT
"""libvaccelrt through ctypes, which releases the GIL for every call."""

import atexit
import builtins
import ctypes
import errno
import functools
import math
from collections.abc import Callable
from typing import Any, ClassVar

from . import _native
from ._headers import Interface


class Error(OSError):
    """A failure of the runtime. `errno` is the C interface's, and `strerror` its text."""

    def __str__(self) -> str:
        return str(self.strerror or super().__str__())


class InvalidArgument(Error, ValueError):
    """A bad argument, or a damaged model."""


class NotFound(Error, FileNotFoundError):
    """No such file, name or buffer."""


class OutOfMemory(Error, MemoryError):
    """The device or the host has no room."""


class TimedOut(Error, builtins.TimeoutError):
    """A wait reached its limit."""


class Unsupported(Error, NotImplementedError):
    """This back end, or vaccel, cannot do it."""


_ERRORS: dict[int, type[Error]] = {
    errno.EINVAL: InvalidArgument,
    errno.ENOEXEC: InvalidArgument,
    errno.ENOENT: NotFound,
    errno.ENOMEM: OutOfMemory,
    errno.ETIMEDOUT: TimedOut,
    errno.EOPNOTSUPP: Unsupported,
}

interface = Interface("libvaccelrt", "linux/vaccel_ops.h", "vaccel/base.h", "vaccel/[!b]*.h")
constants = interface.constants
CURRENT = 2**64 - 1


def text(raw: bytes | None) -> str:
    return (raw or b"").decode(errors="surrogateescape")


_last_error = interface.function("vaccel_last_error")
__version__ = text(interface.function("vaccel_version")())


def error(status: int, message: str = "") -> Error:
    """The exception for a negative errno, by default with this thread's last text."""
    return _ERRORS.get(-status, Error)(-status, message or text(_last_error()))


def invalid(message: str) -> Error:
    return error(-errno.EINVAL, message)


class Library:
    """The functions of an interface. While one blocks, signal handlers run and may raise."""

    def __init__(self, interface: Interface, check: bool) -> None:
        self._interface = interface
        self._check = check

    def __getattr__(self, name: str) -> Callable[..., Any]:
        function = self._interface.function(name)
        check = self._check and function.restype is ctypes.c_int  # type: ignore[attr-defined]

        def call(*arguments: object) -> Any:
            result = _native.call(function, arguments)
            if check and result < 0:
                raise error(result)
            return result

        setattr(self, name, call)
        return call


lib = Library(interface, check=True)
"""Raises Error for a negative result."""
unchecked = Library(interface, check=False)


def out(kind: Any, function: Callable[..., object], *arguments: object) -> Any:
    """Call a function whose last parameter receives a value of a ctypes type, and return that."""
    result = kind()
    function(*arguments, ctypes.byref(result))
    return result.value


out_handle: Callable[..., int] = functools.partial(out, ctypes.c_uint64)


def struct(name: str, **fields: object) -> Any:
    """A new `struct vaccel_NAME`, with its size set if it begins with one."""
    kind = interface.types[f"vaccel_{name}"]
    if hasattr(kind, "size"):
        fields["size"] = ctypes.sizeof(kind)
    return kind(**fields)


def out_struct(name: str, function: Callable[..., object], *arguments: object) -> Any:
    """Call a function whose last parameter receives a structure, and return that."""
    result = struct(name)
    function(*arguments, ctypes.byref(result))
    return result


def nanoseconds(timeout: float | None) -> int:
    """A timeout for C, from one in seconds. None has no limit."""
    if timeout is None or timeout > 1e9:
        return -1
    if not timeout >= 0:
        raise invalid(f"a timeout cannot be {timeout}")
    return math.ceil(timeout * 1e9)


def is_done(status: int) -> bool:
    """Interpret a query."""
    if status and status != -errno.EAGAIN:
        raise error(status)
    return not status


class Handle:
    """One of the runtime's objects. `handle` is its number in the C interface."""

    _destructor: ClassVar[str]
    handle = 0
    _destroy: Callable[[int], int] | None = None

    def _own(self, handle: int) -> None:
        self.handle = handle
        self._destroy = getattr(unchecked, self._destructor)

    def close(self) -> None:
        """Destroy it now, rather than when it is collected. Queued work still runs."""
        destroy, self._destroy = self._destroy, None
        if destroy:
            destroy(self.handle)

    def __del__(self) -> None:
        self.close()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Handle) and self.handle == other.handle

    def __hash__(self) -> int:
        return hash(self.handle)

    def __repr__(self) -> str:
        return f"<vaccelrt.{type(self).__name__} {self.handle:#x}>"

    def __reduce__(self) -> Any:
        raise TypeError(f"a vaccelrt.{type(self).__name__} cannot be copied or pickled")


def call_back(queue: Callable[[int], int], function: Callable[[int], object]) -> int:
    """Give `queue` the data pointer for one of _native's callbacks, and return its result."""
    # After an exception it is not known whether C has the reference, so that one is leaked.
    status = queue(_native.retain(function))
    if status:
        _native.release(function)
    return status


def span(buffer: Any) -> tuple[int, int]:
    """The address and size of a contiguous buffer, whose bytes the device will use as they are.

    Raises InvalidArgument for big-endian elements, which the device would misread.
    """
    # A memoryview has no format for some of NumPy's types, such as an added bfloat16.
    format = buffer.dtype.str if hasattr(buffer, "dtype") else memoryview(buffer).format
    if format.startswith((">", "!")):
        raise invalid(
            "the device uses this memory as it is, so it cannot be big-endian: "
            "convert it with array.astype(array.dtype.newbyteorder('='))"
        )
    return _native.span(buffer)


def bytes_at(address: int, size: int, owner: object) -> memoryview:
    """Host memory as a writable buffer, which keeps its owner alive."""
    memory = (ctypes.c_ubyte * size).from_address(address)
    memory.owner = owner  # type: ignore[attr-defined]
    return memoryview(memory).cast("B") if size else memoryview(bytearray())


atexit.register(_native.stop_callbacks)
