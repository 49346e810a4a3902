# SPDX-License-Identifier: MIT
from collections.abc import Callable
from typing import Any

# The addresses of void (*)(void *data, int status) and void (*)(void *data). Each calls the
# retained object in `data` with the status, or with 0, and releases it.
STATUS_CALLBACK: int
PLAIN_CALLBACK: int
# For a graph, the same in two halves: the first only calls the object, and the second releases it.
REPEATED_CALLBACK: int
RELEASE_CALLBACK: int

def call(function: Callable[..., Any], arguments: tuple[Any, ...], /) -> Any:
    """Call what releases the GIL. While it blocks, signal handlers run and may raise."""

def retain(value: object, /) -> int:
    """Take a reference for C to hold, and return it as a pointer."""

def release(value: object, /) -> None:
    """Undo retain()."""

def stop_callbacks() -> None:
    """Keep the runtime's threads out of Python from now on."""

def span(buffer: object, /) -> tuple[int, int]:
    """The address and size of a contiguous buffer."""

def to_dlpack(
    owner: object, view: int, device: tuple[int, int], dtype: tuple[int, int], versioned: bool, /
) -> object:
    """A capsule for the struct vaccel_tensor at `view`, which keeps `owner` alive."""

def from_dlpack(
    capsule: object, /
) -> tuple[object, int, int, tuple[int, int], tuple[int, ...], tuple[int, ...]]:
    """Use a capsule up: its memory's owner, address, device type, dtype, shape and any strides."""

class Exporter:
    """Gives a subclass the buffer protocol of whatever its _memory() returns."""

    def __buffer__(self, flags: int, /) -> memoryview: ...
