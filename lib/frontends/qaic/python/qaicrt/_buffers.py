# SPDX-License-Identifier: MIT
"""Models, and the buffers of their inputs and outputs."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from vaccelrt import _ffi, _native, _types

from . import _core
from ._context import Logger
from ._enums import BufferDataTypeEnum, BufferIoTypeEnum, QBufferType, QStatus

_TYPE_CODES = {np.dtype(name): code for name, code in _types.CODES.items() if name != "bfloat16"}


def dtype_of(code: int) -> np.dtype[Any]:
    """NumPy has no bfloat16, so those are their bits."""
    return np.dtype(_types.NAMES[code].replace("bfloat", "uint"))


class QBuffer(_native.Exporter):
    """The memory of bytes or of an array, which it keeps alive, and does not copy.

    For part of a dma-buf, give no data, but the descriptor as `handle`, `size` and `offset`.
    """

    def __init__(
        self,
        data: Any = b"",
        *,
        size: int | None = None,
        handle: int | None = None,
        offset: int = 0,
        type: QBufferType | None = None,
    ) -> None:
        # Python has one shared object for each single byte, which an output must not overwrite.
        if isinstance(data, bytes) and len(data) == 1:
            data = bytearray(data)
        view = memoryview(data)
        if not view.c_contiguous:
            raise ValueError("a QBuffer needs contiguous memory: use numpy.ascontiguousarray")
        # An array's own shape settles open dimensions that its size alone would not.
        code = _TYPE_CODES.get(data.dtype) if isinstance(data, np.ndarray) else None
        self._layout = None if code is None else (code, view.shape, view.nbytes)
        self._bytes = _ffi.bytes_at(*_ffi.span(view), view)
        self.size = view.nbytes if size is None else size
        self.handle, self.offset = handle or 0, offset
        self.type = QBufferType(handle is not None) if type is None else type

    def _memory(self) -> memoryview:
        if self.type != QBufferType.QBUFFER_TYPE_HEAP:
            raise BufferError("a dma-buf is read by mapping its descriptor")
        return self._bytes[: self.size]

    def _describe(self) -> tuple[int, int, int, int, int]:
        """For _core: the type, buf, size, handle and offset of the C++ QBuffer."""
        if self.type == QBufferType.QBUFFER_TYPE_HEAP:
            return 0, *_native.span(self._memory()), 0, 0
        # The runtime refuses what these become if they are negative.
        return 1, 0, int(self.size) % 2**64, int(self.handle) % 2**64, int(self.offset) % 2**64

    def __len__(self) -> int:
        return self.size

    def __repr__(self) -> str:
        return f"<qaicrt.QBuffer {self.type.name} of {self.size} bytes>"


@dataclass
class BufferMapping:
    """An input or an output. Its `size` is in bytes, in the QPC's first specialization."""

    bufferName: str
    index: int
    ioType: BufferIoTypeEnum
    size: int
    isPartialBufferAllowed: bool
    dataType: BufferDataTypeEnum


class Qpc(Logger):
    """A directory that holds one .onnx file, or such a file itself."""

    def __init__(
        self,
        basePath: str | os.PathLike[str],
        filename: str | None = None,
        *,
        _symbols: dict[str, int] | None = None,
    ) -> None:
        path = os.path.join(basePath, filename) if filename else basePath
        symbols = {str(name): str(size) for name, size in (_symbols or {}).items()}
        self._core = _core.Qpc.create(os.fsencode(path), symbols)
        self._mappings: list[BufferMapping] = []
        self._layouts: list[tuple[tuple[int, ...], np.dtype[Any]]] = []
        for index, (name, io, size, partial, type, code, shape) in enumerate(self._core.mappings()):
            self._mappings.append(
                BufferMapping(
                    _ffi.text(name),
                    index,
                    BufferIoTypeEnum(io),
                    size,
                    partial,
                    BufferDataTypeEnum(type),
                )
            )
            self._layouts.append((tuple(shape), dtype_of(code)))
        self._inputs = sum(
            each.ioType == BufferIoTypeEnum.BUFFER_IO_TYPE_INPUT for each in self._mappings
        )

    def getBufferMappings(self) -> list[BufferMapping]:
        """The inputs and then the outputs."""
        return list(self._mappings)

    getBufferMappingsDma = getBufferMappings

    def getIoDescriptor(self) -> tuple[QStatus, bytes]:
        """A serialized QAicApi_pb2.IoDesc."""
        if descriptor := self._core.descriptor():
            return QStatus.QS_SUCCESS, descriptor
        cause = b"getIoDescriptor: an input or an output has a type that IoDesc cannot name"
        return self._report(QStatus.QS_UNSUPPORTED, cause), b""


class InferenceVector:
    """The inputs and then the outputs of one inference. They start as zeros."""

    def __init__(self, mappings: Qpc | Iterable[BufferMapping | QBuffer]) -> None:
        self._buffers = [
            each if isinstance(each, QBuffer) else QBuffer(bytearray(each.size))
            for each in (mappings.getBufferMappings() if isinstance(mappings, Qpc) else mappings)
        ]

    def getVector(self) -> list[QBuffer]:
        """The vector's own list: a buffer assigned to it stays."""
        return self._buffers

    def setBuffers(self, buffers: Iterable[QBuffer]) -> QStatus:
        buffers = list(buffers)
        if len(buffers) != len(self._buffers):
            return QStatus.QS_INVAL
        self._buffers[:] = buffers
        return QStatus.QS_SUCCESS
