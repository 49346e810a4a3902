# SPDX-License-Identifier: MIT
"""The Python interface of Qualcomm's Cloud AI runtime, on vaccel.

A QPC is a directory that holds one .onnx file. Constructors raise RuntimeError. Methods return a
QStatus, and log its cause to standard error.
"""

from typing import NoReturn

from ._buffers import BufferMapping, InferenceVector, QBuffer, Qpc
from ._context import Context, Logger, QDevInfo, QIDList, QResourceInfo, Util
from ._enums import (
    BufferDataTypeEnum,
    BufferIoTypeEnum,
    QAicBufferDataTypeEnum,
    QAicBufferIoTypeEnum,
    QAicDeviceType,
    QBufferType,
    QDevStatus,
    QLogLevel,
    QStatus,
)
from ._set import (
    ExecObj,
    InferenceHandle,
    InferenceSet,
    InferenceSetProperties,
    ProfilingInfo,
    QAicProgramProperties,
    QAicQueueProperties,
)

__all__ = [
    "BufferDataTypeEnum",
    "BufferIoTypeEnum",
    "BufferMapping",
    "Context",
    "ExecObj",
    "InferenceHandle",
    "InferenceSet",
    "InferenceSetProperties",
    "InferenceVector",
    "Logger",
    "ProfilingInfo",
    "QAicBufferDataTypeEnum",
    "QAicBufferIoTypeEnum",
    "QAicDeviceType",
    "QAicProgramProperties",
    "QAicQueueProperties",
    "QBuffer",
    "QBufferType",
    "QDevInfo",
    "QDevStatus",
    "QIDList",
    "QLogLevel",
    "QResourceInfo",
    "QStatus",
    "Qpc",
    "Util",
]


def __getattr__(name: str) -> NoReturn:
    raise AttributeError(f"vaccel does not offer qaicrt.{name}")
