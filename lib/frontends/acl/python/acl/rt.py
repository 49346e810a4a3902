# SPDX-License-Identifier: MIT
"""Devices, contexts, streams, events, callbacks and memory. A stream of 0 is the default one."""

import threading
from collections.abc import Callable
from typing import Any

from vaccelrt import _native
from vaccelrt._ffi import call_back as _call_back

from . import _ffi
from ._ffi import lib as _lib

__getattr__ = _ffi.refuse_others(__name__)


def get_run_mode() -> tuple[int, int]:
    return _ffi.out(_lib.aclrtGetRunMode)


def get_device_count() -> tuple[int, int]:
    return _ffi.out(_lib.aclrtGetDeviceCount)


def set_device(device_id: int) -> int:
    return _lib.aclrtSetDevice(device_id)


def get_device() -> tuple[int, int]:
    return _ffi.out(_lib.aclrtGetDevice)


def reset_device(device_id: int) -> int:
    return _lib.aclrtResetDevice(device_id)


def reset_device_force(device_id: int) -> int:
    return _lib.aclrtResetDeviceForce(device_id)


def synchronize_device() -> int:
    return _lib.aclrtSynchronizeDevice()


def synchronize_device_with_timeout(timeout: int) -> int:
    return _lib.aclrtSynchronizeDeviceWithTimeout(timeout)


def device_can_access_peer(device_id: int, peer_device_id: int) -> tuple[int, int]:
    return _ffi.out(_lib.aclrtDeviceCanAccessPeer, device_id, peer_device_id, at=0)


def device_enable_peer_access(peer_device_id: int, flags: int) -> int:
    return _lib.aclrtDeviceEnablePeerAccess(peer_device_id, flags)


def device_disable_peer_access(peer_device_id: int) -> int:
    return _lib.aclrtDeviceDisablePeerAccess(peer_device_id)


def create_context(device_id: int) -> tuple[int, int]:
    return _ffi.out(_lib.aclrtCreateContext, device_id, at=0)


def destroy_context(context: int) -> int:
    return _lib.aclrtDestroyContext(context)


def set_context(context: int) -> int:
    return _lib.aclrtSetCurrentContext(context)


def get_context(device_id: int | None = None) -> tuple[int, int]:
    """Programs pass a device, which means nothing."""
    return _ffi.out(_lib.aclrtGetCurrentContext)


def ctx_get_current_default_stream() -> tuple[int, int]:
    return _ffi.out(_lib.aclrtCtxGetCurrentDefaultStream)


def create_stream() -> tuple[int, int]:
    return _ffi.out(_lib.aclrtCreateStream)


def create_stream_with_config(priority: int, flag: int) -> tuple[int, int]:
    return _ffi.out(_lib.aclrtCreateStreamWithConfig, priority, flag, at=0)


def destroy_stream(stream: int) -> int:
    return _lib.aclrtDestroyStream(stream)


def destroy_stream_force(stream: int) -> int:
    return _lib.aclrtDestroyStreamForce(stream)


def synchronize_stream(stream: int) -> int:
    return _lib.aclrtSynchronizeStream(stream)


def synchronize_stream_with_timeout(stream: int, timeout: int) -> int:
    return _lib.aclrtSynchronizeStreamWithTimeout(stream, timeout)


def stream_query(stream: int) -> tuple[int, int]:
    return _ffi.out(_lib.aclrtStreamQuery, stream)


def stream_wait_event(stream: int, event: int) -> int:
    return _lib.aclrtStreamWaitEvent(stream, event)


def create_event() -> tuple[int, int]:
    return _ffi.out(_lib.aclrtCreateEvent)


def create_event_with_flag(flag: int) -> tuple[int, int]:
    return _ffi.out(_lib.aclrtCreateEventWithFlag, flag, at=0)


def create_event_ex_with_flag(flag: int) -> tuple[int, int]:
    return _ffi.out(_lib.aclrtCreateEventExWithFlag, flag, at=0)


def destroy_event(event: int) -> int:
    return _lib.aclrtDestroyEvent(event)


def record_event(event: int, stream: int) -> int:
    return _lib.aclrtRecordEvent(event, stream)


def reset_event(event: int, stream: int) -> int:
    return _lib.aclrtResetEvent(event, stream)


def query_event(event: int) -> tuple[int, int]:
    return _ffi.out(_lib.aclrtQueryEvent, event)


def query_event_status(event: int) -> tuple[int, int]:
    return _ffi.out(_lib.aclrtQueryEventStatus, event)


def query_event_wait_status(event: int) -> tuple[int, int]:
    return _ffi.out(_lib.aclrtQueryEventWaitStatus, event)


def synchronize_event(event: int) -> int:
    return _lib.aclrtSynchronizeEvent(event)


def synchronize_event_with_timeout(event: int, timeout: int) -> int:
    return _lib.aclrtSynchronizeEventWithTimeout(event, timeout)


def event_elapsed_time(start: int, end: int) -> tuple[float, int]:
    return _ffi.out(_lib.aclrtEventElapsedTime, start, end, at=0)


def subscribe_report(thread_id: int, stream: int) -> int:
    return _lib.aclrtSubscribeReport(thread_id, stream)


def unsubscribe_report(thread_id: int, stream: int) -> int:
    return _lib.aclrtUnSubscribeReport(thread_id, stream)


def launch_callback(
    fn: Callable[[Any], object], user_data_list: Any, block_type: int, stream: int
) -> int:
    """Queue fn(user_data_list)."""
    if not callable(fn):
        raise TypeError(f"{fn!r} is not callable")
    return _call_back(
        lambda data: _lib.aclrtLaunchCallback(_native.PLAIN_CALLBACK, data, block_type, stream),
        lambda _: fn(user_data_list),
    )


def process_report(timeout: int) -> int:
    thread = threading.current_thread()
    if not isinstance(thread, _ffi.Thread):
        return _lib.aclrtProcessReport(timeout)
    while not thread.stopping:
        ret = _lib.aclrtProcessReport(100 if timeout == -1 else timeout)
        if timeout != -1 or ret != _ffi.REPORT_TIMEOUT:
            return ret
    raise SystemExit


def malloc(size: int, policy: int) -> tuple[int, int]:
    return _ffi.out(_lib.aclrtMalloc, size, policy, at=0)


malloc_align32 = malloc_cached = malloc


def free(dev_ptr: int) -> int:
    return _lib.aclrtFree(dev_ptr)


def malloc_host(size: int) -> tuple[int, int]:
    return _ffi.out(_lib.aclrtMallocHost, size, at=0)


def free_host(host_ptr: int) -> int:
    return _lib.aclrtFreeHost(host_ptr)


def get_mem_info(attr: int) -> tuple[int, int, int]:
    free, total = _ffi.ffi.new("size_t *"), _ffi.ffi.new("size_t *")
    ret = _lib.aclrtGetMemInfo(attr, free, total)
    return free[0], total[0], ret


def memcpy(dst: int, dest_max: int, src: int, count: int, kind: int) -> int:
    return _lib.aclrtMemcpy(dst, dest_max, src, count, kind)


def memcpy_async(dst: int, dest_max: int, src: int, count: int, kind: int, stream: int) -> int:
    return _lib.aclrtMemcpyAsync(dst, dest_max, src, count, kind, stream)


def memcpy2d(
    dst: int, dpitch: int, src: int, spitch: int, width: int, height: int, kind: int
) -> int:
    return _lib.aclrtMemcpy2d(dst, dpitch, src, spitch, width, height, kind)


def memcpy2d_async(
    dst: int, dpitch: int, src: int, spitch: int, width: int, height: int, kind: int, stream: int
) -> int:
    return _lib.aclrtMemcpy2dAsync(dst, dpitch, src, spitch, width, height, kind, stream)


def memset(dev_ptr: int, max_count: int, value: int, count: int) -> int:
    return _lib.aclrtMemset(dev_ptr, max_count, value, count)


def memset_async(dev_ptr: int, max_count: int, value: int, count: int, stream: int) -> int:
    return _lib.aclrtMemsetAsync(dev_ptr, max_count, value, count, stream)
