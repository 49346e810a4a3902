# SPDX-License-Identifier: MIT
"""libvaccelrt for the rest of the package: its functions, its errors and its handles.

All that include/vaccel declares is here, under its C name: functions in `lib`, and enumerators and
integer macros in `constants`. _library.py says how arguments are converted.
"""

import atexit
import builtins
import errno
import math
from collections.abc import Callable
from typing import Any, ClassVar

from . import _c, _native
from ._library import Library, Types


class Error(OSError):
    """A failure of the runtime. `errno` is the C interface's, and `strerror` its text."""

    def __str__(self) -> str:
        return str(self.strerror or super().__str__())


class CaptureError(Error):
    """A call that a capture does not allow. `reason` is CUDA's number for it, such as 900."""

    def __init__(self, *arguments: object) -> None:
        super().__init__(*arguments)
        self.reason: int = _c.lib.vaccel_capture_last_error()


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
    errno.EILSEQ: CaptureError,
    errno.EINVAL: InvalidArgument,
    errno.ENOEXEC: InvalidArgument,
    errno.ENOENT: NotFound,
    errno.ENOMEM: OutOfMemory,
    errno.ETIMEDOUT: TimedOut,
    errno.EOPNOTSUPP: Unsupported,
}

types = Types(_c)
ffi, constants, address, array = types.ffi, types.constants, types.address, types.array
CURRENT = constants["VACCEL_CURRENT"]


def text(raw: Any) -> str:
    """A string from bytes, or from a structure's `char` array or pointer. NULL is empty."""
    data = ffi.string(raw) if raw and not isinstance(raw, bytes) else raw or b""
    return data.decode(errors="surrogateescape")


def error(status: int, message: str = "") -> Error:
    """The exception for a negative errno, by default with this thread's last text."""
    return _ERRORS.get(-status, Error)(-status, message or text(_c.lib.vaccel_last_error()))


def invalid(message: str) -> Error:
    return error(-errno.EINVAL, message)


lib = Library(types, error)
"""Raises Error for a negative result."""
unchecked = Library(types)
__version__ = text(_c.lib.vaccel_version())


def out(function: Callable[..., object], *arguments: object) -> Any:
    """Call a function whose last parameter receives a value or a structure, and return that."""
    return types.out(function, *arguments)[0]


def struct(name: str, /, **fields: object) -> Any:
    """A new `struct vaccel_NAME`: see Types.struct()."""
    return types.struct(f"struct vaccel_{name}", **fields)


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
    # If `queue` raises, as on Ctrl-C, C may or may not hold the reference. Leaking it is safe.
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
    # The buffer holds the pointer, which holds its destructor, which holds the owner.
    pointer = ffi.gc(ffi.cast("char *", address), lambda _: owner)
    return memoryview(ffi.buffer(pointer, size) if size else bytearray())


atexit.register(_native.stop_callbacks)
