# SPDX-License-Identifier: MIT
"""The Python interface of Qualcomm's Cloud AI runtime, on vaccel.

A QPC is a directory that holds one .onnx file. Constructors raise RuntimeError. Methods return a
QStatus, and log its cause to standard error.

The behaviour is that of the C++ classes in QAicApi.hpp, which the module _core binds. The classes
here add what is Python's own: buffers that keep their memory alive, results as tuples, enums and
dataclasses, a log that goes to sys.stderr, and waits that Ctrl-C ends.
"""

from typing import NoReturn

from . import _checker  # noqa: F401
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
from ._program import BufferDimensionsVecRef, Program, Queue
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
    "BufferDimensionsVecRef",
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
    "Program",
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
    "Queue",
    "Util",
]


def __getattr__(name: str) -> NoReturn:
    raise AttributeError(f"vaccel does not offer qaicrt.{name}")
