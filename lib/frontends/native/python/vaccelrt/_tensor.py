# SPDX-License-Identifier: MIT
"""Tensors in device or pinned memory, and their exchange with NumPy and DLPack."""

import math
import operator
import weakref
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
import numpy.typing as npt

from . import _device, _ffi, _native, _types
from ._ffi import constants, lib
from ._stream import Stream, current_stream
from ._types import Array

Shape = int | Sequence[int]

_HOST = constants["VACCEL_MEMORY_HOST"]
_DLPACK_CPU, _DLPACK_EXTENSION = 1, 12
_DLPACK_KINDS = {"int": 0, "uint": 1, "float": 2, "bfloat": 4, "bool": 6}
_DLPACK_TYPES = {
    name: (_DLPACK_KINDS[name.rstrip("0123456789")], size * 8)
    for name, size in _types.SIZES.items()
}

# For each capture under way, the memory that was used meanwhile. Its replays will use it too.
captured: "list[weakref.WeakSet[Memory]]" = []


class Memory:
    """What the views of one allocation share. It is freed with them if it has a `context`.

    A program cannot tell when Python collects it. So each stream that uses it is recorded, and the
    runtime does not reuse the memory until their work is done.
    """

    def __init__(self, address: int, device: int, pinned: bool, owner: object = None) -> None:
        self.address, self.device, self.pinned, self.owner = address, device, pinned, owner
        self._streams: set[int] = set()
        self.context: _device.Context | None = None

    def use_on(self, stream: int) -> None:
        for used in captured:
            used.add(self)
        if self.address and stream not in self._streams:
            lib.vaccel_record_stream(self.address, stream)
            self._streams.add(stream)

    def __del__(self) -> None:
        # Closing a context frees its device memory, and the address may have been reused since.
        if self.context and (self.pinned or self.context.is_alive):
            _ffi.unchecked.vaccel_free(self.address)


def _dimensions(shape: Shape) -> tuple[int, ...]:
    dimensions = tuple(map(operator.index, shape if isinstance(shape, Sequence) else [shape]))
    if any(abs(size) >= 2**63 for size in dimensions):
        raise _ffi.invalid(f"the shape {dimensions} is too large")
    return dimensions


def _with_dimensions(shape: Shape) -> tuple[int, Any]:
    dimensions = _dimensions(shape)
    return len(dimensions), dimensions


def row_major(address: int, shape: Shape, dtype: npt.DTypeLike) -> Any:
    """A struct vaccel_tensor."""
    view = _ffi.struct("tensor")
    code = _types.CODES[_types.name_of(dtype)]
    lib.vaccel_tensor_init(view, address, code, *_with_dimensions(shape))
    return view


def wrap_axis(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise _ffi.invalid(f"a tensor of rank {rank} has no axis {axis}")
    return axis % rank


class Tensor:
    """A strided view of device or pinned memory. Work on it goes to the current stream."""

    def __init__(self, memory: Memory, view: Any) -> None:
        self._memory, self._view = memory, view

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._view.dims[0 : self._view.rank])

    @property
    def strides(self) -> tuple[int, ...]:
        """In elements."""
        return tuple(self._view.strides[0 : self._view.rank])

    @property
    def ndim(self) -> int:
        return self._view.rank

    @property
    def dtype(self) -> str:
        return _types.NAMES[self._view.type]

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * _types.SIZES[self.dtype]

    @property
    def address(self) -> int:
        return self._view.addr

    @property
    def device(self) -> int:
        return self._memory.device

    @property
    def pinned(self) -> bool:
        return self._memory.pinned

    @property
    def is_contiguous(self) -> bool:
        step = 1
        for size, stride in zip(self.shape[::-1], self.strides[::-1], strict=True):
            if size != 1 and stride != step:
                return 0 in self.shape
            step *= size
        return True

    def __repr__(self) -> str:
        place = "pinned" if self.pinned else f"on device {self.device}"
        return f"<vaccelrt.Tensor {self.dtype}{list(self.shape)} {place}>"

    def __reduce__(self) -> Any:
        raise TypeError("a vaccelrt.Tensor cannot be copied or pickled: use numpy()")

    def _changed(self, change: Callable[..., object], *arguments: object) -> "Tensor":
        view = _ffi.ffi.new("struct vaccel_tensor *", self._view)[0]
        change(view, *arguments)
        return Tensor(self._memory, view)

    def reshape(self, shape: Shape) -> "Tensor":
        """A view of another shape. It never copies."""
        return self._changed(lib.vaccel_tensor_reshape, *_with_dimensions(shape))

    def broadcast_to(self, shape: Shape) -> "Tensor":
        return self._changed(lib.vaccel_tensor_broadcast, *_with_dimensions(shape))

    def transpose(self, *axes: int) -> "Tensor":
        """A view with its axes in the given order, or reversed."""
        order = [wrap_axis(axis, self.ndim) for axis in axes or range(self.ndim)[::-1]]
        if len(order) != self.ndim:
            raise _ffi.invalid(f"{len(order)} axes cannot order a tensor of rank {self.ndim}")
        return self._changed(lib.vaccel_tensor_permute, order)

    def __getitem__(self, key: int | slice | tuple[int | slice, ...]) -> "Tensor":
        keys = key if isinstance(key, tuple) else (key,)
        if len(keys) > self.ndim:
            raise IndexError(f"{len(keys)} indices for a tensor of rank {self.ndim}")
        result, shape = self, []
        for axis, index in enumerate(keys):
            chosen = range(self.shape[axis])[index]
            if isinstance(chosen, range):
                shape.append(len(chosen))
            else:
                chosen = range(chosen, chosen + 1)
            start = chosen.start if chosen else 0
            result = result._changed(lib.vaccel_tensor_slice, axis, start, len(chosen), chosen.step)
        return result.reshape([*shape, *self.shape[len(keys) :]])

    def _stream(self, stream: Stream | None) -> int:
        """The stream for work on this tensor."""
        handle = (stream or current_stream(None if self.pinned else self.device)).handle
        self._memory.use_on(handle)
        return handle

    def _require_contiguous(self) -> None:
        if not self.is_contiguous:
            raise _ffi.invalid(f"{self!r} is not contiguous: ops.cast() copies any view")

    def copy_from(self, source: "Tensor | npt.ArrayLike", stream: Stream | None = None) -> Self:
        """Queue a copy from a tensor on any device, or from an array, which is read at once."""
        if not isinstance(source, Tensor):
            source = _types.device_layout(source, _types.to_numpy(self.dtype))
        if (source.shape, _types.name_of(source.dtype)) != (self.shape, self.dtype):
            raise _ffi.invalid(f"cannot copy {source.dtype}{list(source.shape)} to {self!r}")
        self._require_contiguous()
        if isinstance(source, Tensor):
            source._require_contiguous()
            stream = stream or current_stream(source.device if self.pinned else self.device)
            source._memory.use_on(stream.handle)
        address = source.address if isinstance(source, Tensor) else source.ctypes.data
        lib.vaccel_copy_async(self._stream(stream), self.address, address, self.nbytes)
        return self

    def numpy(self, stream: Stream | None = None) -> Array:
        """Pinned memory itself, with no wait; or a copy made after the stream's work so far."""
        dtype = _types.to_numpy(self.dtype)
        if not self.nbytes:
            return np.empty(self.shape, dtype)
        strides = [stride * dtype.itemsize for stride in self.strides]
        reach = [stride * (size - 1) for stride, size in zip(strides, self.shape, strict=True)]
        first = sum(min(distance, 0) for distance in reach)
        size = sum(map(abs, reach)) + dtype.itemsize
        memory: Any
        if self.pinned:
            memory = _ffi.bytes_at(self.address + first, size, self._memory)
        else:
            memory = np.empty(size, np.uint8)
            target = memory.ctypes.data
            lib.vaccel_copy_async(self._stream(stream), target, self.address + first, size)
        return np.ndarray(self.shape, dtype, memory, -first, strides)

    def __array__(self, dtype: npt.DTypeLike | None = None, copy: bool | None = None) -> Array:
        if copy is False and not self.pinned:
            raise ValueError("device memory cannot be an array without a copy")
        array = self.numpy()
        return array.astype(dtype or array.dtype, copy=bool(copy))

    def export_dmabuf(self) -> int:
        """A descriptor for memory that was made `exportable`; the embedded device has none."""
        return _ffi.out(lib.vaccel_export, self._memory.address)

    def __dlpack_device__(self) -> tuple[int, int]:
        return (_DLPACK_CPU, 0) if self.pinned else (_DLPACK_EXTENSION, self.device)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        """Share the memory. A `stream`, given as a handle, waits for the current one."""
        to_host = dl_device is not None and dl_device[0] == _DLPACK_CPU
        if to_host and copy is not False and (copy or not self.pinned):
            return np.array(self).__dlpack__(max_version=max_version)
        if copy or (dl_device and tuple(dl_device) != self.__dlpack_device__()):
            raise BufferError(f"{self!r} can be copied only to the CPU")
        if stream and stream > 0 and not self.pinned:
            lib.vaccel_stream_wait_stream(stream, self._stream(None))
            self._memory.use_on(stream)
        versioned = max_version is not None and max_version[0] >= 1
        view, dtype = _ffi.address(_ffi.ffi.addressof(self._view)), _DLPACK_TYPES[self.dtype]
        return _native.to_dlpack(self._memory, view, self.__dlpack_device__(), dtype, versioned)


def _adopt(view: Any, address: int, context: _device.Context, pinned: bool) -> Tensor:
    view.addr = address
    memory = Memory(view.addr, context.device, pinned)
    memory.context = context
    return Tensor(memory, view)


def _size_of(view: Any) -> int:
    return math.prod(view.dims[0 : view.rank]) * _types.SIZES[_types.NAMES[view.type]]


def _capturing_stream(device: int) -> int:
    """The device's current stream if it is capturing, else 0."""
    stream = current_stream(device) if lib.vaccel_capture_count() else None
    return stream.handle if stream and stream.is_capturing else 0


def empty(
    shape: Shape,
    dtype: npt.DTypeLike = "float32",
    *,
    device: int | None = None,
    pinned: bool = False,
    exportable: bool = False,
    implicit_sync: bool = False,
) -> Tensor:
    """A new tensor, not cleared. The host and the device can both use `pinned` memory.

    `implicit_sync` is for an `exportable` one, as in import_dmabuf().
    """
    view, context = row_major(0, shape, dtype), _device.current_context(device)
    flags = _HOST * pinned | constants["VACCEL_MEMORY_DEDICATED"] * exportable
    flags |= constants["VACCEL_MEMORY_IMPLICIT_SYNC"] * implicit_sync
    if not exportable and (stream := _capturing_stream(context.device)):
        address = _ffi.out(lib.vaccel_malloc_on, stream, _size_of(view), flags)
    else:
        address = _ffi.out(lib.vaccel_malloc, context.handle, _size_of(view), flags)
    return _adopt(view, address, context, pinned)


def tensor(
    data: npt.ArrayLike,
    dtype: npt.DTypeLike | None = None,
    *,
    device: int | None = None,
    pinned: bool = False,
) -> Tensor:
    """A new tensor that holds a copy of an array, and is ready for any stream on return."""
    array = _types.device_layout(data, dtype)
    result = empty(array.shape, array.dtype, device=device, pinned=pinned)
    if stream := _capturing_stream(result.device):
        lib.vaccel_copy_async(stream, result.address, array.ctypes.data, array.nbytes)
    else:
        lib.vaccel_copy(result.address, array.ctypes.data, array.nbytes)
    return result


def scalar(value: float, dtype: str) -> Any:
    """A struct vaccel_tensor that holds its own value."""
    if isinstance(value, int | np.integer) and -(2**63) <= value < 2**64:
        return lib.vaccel_scalar_int(_types.CODES[dtype], int(value))
    return lib.vaccel_scalar_real(_types.CODES[dtype], float(value))


def full(
    shape: Shape,
    value: float,
    dtype: npt.DTypeLike = "float32",
    *,
    device: int | None = None,
    pinned: bool = False,
) -> Tensor:
    """A new tensor of one value, ready for any stream on return."""
    result = empty(shape, dtype, device=device, pinned=pinned)
    bits = scalar(value, result.dtype).addr
    fill = result.address, bits, _types.SIZES[result.dtype], result.nbytes
    if stream := _capturing_stream(result.device):
        lib.vaccel_fill_async(stream, *fill)
    else:
        lib.vaccel_fill(*fill)
    return result


def zeros(
    shape: Shape,
    dtype: npt.DTypeLike = "float32",
    *,
    device: int | None = None,
    pinned: bool = False,
) -> Tensor:
    return full(shape, 0, dtype, device=device, pinned=pinned)


def import_dmabuf(
    fd: int,
    shape: Shape,
    dtype: npt.DTypeLike = "uint8",
    *,
    offset: int = 0,
    device: int | None = None,
    read_only: bool = False,
    implicit_sync: bool = False,
) -> Tensor:
    """Part of a dma-buf, with no copy. The embedded device takes a memfd that cannot shrink.

    With `implicit_sync`, which takes the kernel module, work on the tensor waits for the dma-buf's
    fences, and adds its own.
    """
    view, context = row_major(0, shape, dtype), _device.current_context(device)
    flags = constants["VACCEL_MEMORY_READ_ONLY"] * read_only
    flags |= constants["VACCEL_MEMORY_IMPLICIT_SYNC"] * implicit_sync
    arguments = context.handle, fd, offset, _size_of(view), flags
    return _adopt(view, _ffi.out(lib.vaccel_import, *arguments), context, False)


def from_dlpack(source: Any) -> Tensor:
    """Share vaccel's device or pinned memory from any producer; copy other host memory."""
    if isinstance(source, np.ndarray) and not (source.flags.writeable and source.dtype.isnative):
        return tensor(source)
    owner, address, place, code, shape, strides = _native.from_dlpack(source.__dlpack__())
    dtype = next((name for name, known in _DLPACK_TYPES.items() if known == code), None)
    if not dtype:
        raise _ffi.invalid(f"the device has no type with DLPack's code and bits {code}")
    view, info = row_major(address, shape, dtype), _ffi.struct("pointer_info")
    if 0 in shape:
        return empty(shape, dtype)
    view.strides[0 : len(strides)] = strides
    if not _ffi.unchecked.vaccel_pointer_get_info(address, info):
        pinned = bool(info.flags & _HOST)
        return Tensor(Memory(_ffi.address(info.base), info.device, pinned, owner), view)
    if place != _DLPACK_CPU:
        raise BufferError(f"memory of DLPack's device type {place} is not vaccel's")
    # Through integers of the same size, since NumPy lacks bfloat16.
    view.type = _types.CODES[f"uint{code[1]}"]
    result = tensor(Tensor(Memory(0, 0, True, owner), view).numpy())
    result._view.type = _types.CODES[dtype]
    return result
