# SPDX-License-Identifier: MIT
import enum


class _Enum(enum.IntEnum):
    """Prints by name, as the vendor's do."""

    __str__ = enum.Enum.__str__
    __format__ = enum.Enum.__format__


class QStatus(_Enum):
    QS_SUCCESS = 0
    QS_PERM = 1
    QS_AGAIN = 2
    QS_NOMEM = 3
    QS_BUSY = 4
    QS_NODEV = 5
    QS_INVAL = 6
    QS_NOSPC = 7
    QS_BADFD = 8
    QS_TIMEDOUT = 9
    QS_PROTOCOL = 10
    QS_UNSUPPORTED = 11
    QS_DATA_CRC_ERROR = 12
    QS_DEV_ERROR = 300
    QS_ERROR = 500


class QLogLevel(_Enum):
    QL_DEBUG = 0
    QL_INFO = 1
    QL_WARN = 2
    QL_ERROR = 3
    QL_OFF = 4


class QDevStatus(_Enum):
    QDS_INITIALIZING = 0
    QDS_READY = 1
    QDS_ERROR = 2


class QAicDeviceType(_Enum):
    QAIC_DEVICE_TYPE_DEFAULT = 1


class QBufferType(_Enum):
    QBUFFER_TYPE_HEAP = 0
    QBUFFER_TYPE_DMABUF = 1


class BufferIoTypeEnum(_Enum):
    BUFFER_IO_TYPE_INVALID = 0
    BUFFER_IO_TYPE_INPUT = 1
    BUFFER_IO_TYPE_OUTPUT = 2
    BUFFER_IO_TYPE_INVAL = 3


class BufferDataTypeEnum(_Enum):
    BUFFER_DATA_TYPE_FLOAT = 0
    BUFFER_DATA_TYPE_FLOAT16 = 1
    BUFFER_DATA_TYPE_INT8Q = 2
    BUFFER_DATA_TYPE_UINT8Q = 3
    BUFFER_DATA_TYPE_INT16Q = 4
    BUFFER_DATA_TYPE_INT32Q = 5
    BUFFER_DATA_TYPE_INT32I = 6
    BUFFER_DATA_TYPE_INT64I = 7
    BUFFER_DATA_TYPE_INT8 = 8
    BUFFER_DATA_TYPE_INVAL = 9
    BUFFER_DATA_TYPE_UINT8 = 10


QAicBufferIoTypeEnum = BufferIoTypeEnum
QAicBufferDataTypeEnum = BufferDataTypeEnum
