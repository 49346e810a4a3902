# SPDX-License-Identifier: MIT
"""Profiling. Each run from a start to a stop becomes a timeline, as from `vaccel trace`."""

import os
from collections.abc import Sequence

from . import _ffi
from ._ffi import lib as _lib

__getattr__ = _ffi.refuse_others(__name__)


def init(result_path: _ffi.Path) -> int:
    path = os.fsencode(result_path)
    return _lib.aclprofInit(path, len(path))


def finalize() -> int:
    return _lib.aclprofFinalize()


def create_config(
    device_list: Sequence[int], aicore_metrics: int, aicore_events: int, data_type_config: int
) -> int:
    count, devices = _ffi.counted(device_list)
    return _lib.aclprofCreateConfig(devices, count, aicore_metrics, aicore_events, data_type_config)


def destroy_config(config: int) -> int:
    return _lib.aclprofDestroyConfig(config)


def start(config: int) -> int:
    return _lib.aclprofStart(config)


def stop(config: int) -> int:
    return _lib.aclprofStop(config)


def create_step_info() -> int:
    return _lib.aclprofCreateStepInfo()


def destroy_step_info(step_info: int) -> None:
    _lib.aclprofDestroyStepInfo(step_info)


def get_step_timestamp(step_info: int, tag: int, stream: int) -> int:
    return _lib.aclprofGetStepTimestamp(step_info, tag, stream)


def create_stamp() -> int:
    return _lib.aclprofCreateStamp()


def destroy_stamp(stamp: int) -> None:
    _lib.aclprofDestroyStamp(stamp)


def set_stamp_trace_message(stamp: int, message: str, length: int) -> int:
    """`length` counts characters."""
    encoded = os.fsencode(message[:length])
    return _lib.aclprofSetStampTraceMessage(stamp, encoded, len(encoded))


def mark(stamp: int) -> int:
    return _lib.aclprofMark(stamp)


def push(stamp: int) -> int:
    return _lib.aclprofPush(stamp)


def pop() -> int:
    return _lib.aclprofPop()


def range_start(stamp: int) -> tuple[int, int]:
    return _ffi.out(_lib.aclprofRangeStart, stamp)


def range_stop(range_id: int) -> int:
    return _lib.aclprofRangeStop(range_id)
