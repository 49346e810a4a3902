# SPDX-License-Identifier: MIT
"""Models, and the buffers of their inputs and outputs."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import vaccelrt
from vaccelrt import _ffi, _native

from ._context import Logger, constructing
from ._enums import BufferDataTypeEnum, BufferIoTypeEnum, QBufferType, QStatus

_DATA_TYPES = {
    "float32": BufferDataTypeEnum.BUFFER_DATA_TYPE_FLOAT,
    "float16": BufferDataTypeEnum.BUFFER_DATA_TYPE_FLOAT16,
    "uint8": BufferDataTypeEnum.BUFFER_DATA_TYPE_UINT8,
    "int16": BufferDataTypeEnum.BUFFER_DATA_TYPE_INT16Q,
    "int32": BufferDataTypeEnum.BUFFER_DATA_TYPE_INT32I,
    "int64": BufferDataTypeEnum.BUFFER_DATA_TYPE_INT64I,
    "int8": BufferDataTypeEnum.BUFFER_DATA_TYPE_INT8,
    "bool": BufferDataTypeEnum.BUFFER_DATA_TYPE_INT8,
}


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
        # Python shares its objects of one byte, and a QBuffer writes through.
        if isinstance(data, bytes) and len(data) == 1:
            data = bytearray(data)
        view = memoryview(data)
        if not view.c_contiguous:
            raise ValueError("a QBuffer needs contiguous memory: use numpy.ascontiguousarray")
        self._data = data
        self._bytes = _ffi.bytes_at(*_ffi.span(view), view)
        self.size = view.nbytes if size is None else size
        self.handle, self.offset = handle or 0, offset
        self.type = QBufferType(handle is not None) if type is None else type

    def _memory(self) -> memoryview:
        if self.type != QBufferType.QBUFFER_TYPE_HEAP:
            raise BufferError("a dma-buf is read by mapping its descriptor")
        return self._bytes[: self.size]

    def __len__(self) -> int:
        return self.size

    def __repr__(self) -> str:
        return f"<qaicrt.QBuffer {self.type.name} of {self.size} bytes>"


@dataclass
class BufferMapping:
    """An input or an output. Its `size` is in bytes, with every open dimension 1."""

    bufferName: str
    index: int
    ioType: BufferIoTypeEnum
    size: int
    isPartialBufferAllowed: bool
    dataType: BufferDataTypeEnum


class Qpc(Logger):
    """A directory that holds one .onnx file, or such a file itself."""

    def __init__(self, basePath: str | os.PathLike[str], filename: str | None = None) -> None:
        with constructing("Qpc"):
            path = os.path.join(basePath, filename) if filename else basePath
            self._model = vaccelrt.Model.compiled(path)
            inputs, outputs = self._model.inputs, self._model.outputs
            if any(map(is_open, inputs + outputs)):
                plan = vaccelrt.Plan(self._model)
                inputs, outputs = plan.inputs, plan.outputs
        self._mappings = [
            BufferMapping(
                port.name,
                index,
                BufferIoTypeEnum(1 if index < len(inputs) else 2),
                port.nbytes,
                False,
                _DATA_TYPES.get(port.dtype, BufferDataTypeEnum.BUFFER_DATA_TYPE_INVAL),
            )
            for index, port in enumerate(inputs + outputs)
        ]

    def getBufferMappings(self) -> list[BufferMapping]:
        """The inputs and then the outputs."""
        return list(self._mappings)

    getBufferMappingsDma = getBufferMappings


def is_open(port: vaccelrt.Port) -> bool:
    return port.shape is None or not all(isinstance(size, int) for size in port.shape)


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
