# SPDX-License-Identifier: MIT
"""Starting torch.cuda, and finding, describing and choosing its devices."""

import ctypes
import dataclasses
import os
import uuid

import torch

from .. import _loader, devices, random, sync_debug
from . import _patch

# _sleep() counts cycles of this clock.
CLOCK_MHZ = 1000


@dataclasses.dataclass(frozen=True)
class DeviceProperties:
    """The first six are the device's own. The rest are an Ampere card's, which has bfloat16."""

    name: str
    isa: str
    multi_processor_count: int
    total_memory: int
    highest_priority: int
    uuid: uuid.UUID
    major: int = 8
    minor: int = 0
    is_integrated: int = 0
    is_multi_gpu_board: int = 0
    gcnArchName: str = "vaccel"
    warp_size: int = 32
    max_threads_per_block: int = 1024
    max_threads_per_multi_processor: int = 2048
    regs_per_multiprocessor: int = 65536
    shared_memory_per_block: int = 48 << 10
    shared_memory_per_block_optin: int = 163 << 10
    shared_memory_per_multiprocessor: int = 164 << 10
    L2_cache_size: int = 40 << 20
    clock_rate: int = CLOCK_MHZ * 1000
    memory_clock_rate: int = CLOCK_MHZ * 1000
    memory_bus_width: int = 64
    pci_domain_id: int = 0
    pci_bus_id: int = 0
    pci_device_id: int = 0


def _properties(index: int) -> DeviceProperties:
    name, isa, engines, memory, priority = torch.ops.vaccel.device_properties(index)
    identity = uuid.uuid5(uuid.NAMESPACE_OID, name)
    return DeviceProperties(f"vaccel ({name})", isa, engines, memory, priority, identity)


def _obey_visible_devices() -> None:
    """Apply CUDA_VISIBLE_DEVICES, which may change until first use. No UUID matches ours."""
    visible = [n for n in torch.cuda._parse_visible_devices() if isinstance(n, int)]
    numbers = (ctypes.c_int * len(visible))(*(min(number, 64) for number in visible))
    # This changes nothing, and may fail, if another front end has opened a device already.
    _loader.runtime().vaccel_select_devices(numbers, ctypes.c_size_t(len(visible)))


def _start() -> None:
    _loader.init()
    generators = map(random.default_generator, range(devices.device_count()))
    torch.cuda.default_generators = tuple(generators)


def _set_device(index: int) -> None:
    torch.cuda._lazy_init()
    torch._C._accelerator_setDeviceIndex(index)


def _exchange_device(index: int) -> int:
    if index < 0:
        return -1
    before = torch.cuda.current_device()
    _set_device(index)
    return before


def _maybe_exchange_device(index: int) -> int:
    """Dynamo tells the two apart by identity."""
    return _exchange_device(index)


def _is_in_use(index: int) -> bool:
    return _loader.is_initialized() and torch.ops.vaccel.device_in_use(index)


def install() -> None:
    # Under torchrun, each rank of a machine expects a device of its own.
    if ranks := os.environ.get("LOCAL_WORLD_SIZE"):
        os.environ.setdefault("VACCEL_DEVICES", ranks)
    _loader.choose_devices = _obey_visible_devices

    torch._C._has_cuda = True
    _patch.bind(
        _cuda_init=_start,
        _cuda_isInBadFork=_loader.is_in_bad_fork,
        _cuda_getDeviceCount=_loader.count_devices,
        _cuda_getDevice=devices.current_device,
        _cuda_setDevice=_set_device,
        _cuda_exchangeDevice=_exchange_device,
        _cuda_maybeExchangeDevice=_maybe_exchange_device,
        _cuda_hasPrimaryContext=_is_in_use,
        _cuda_canDeviceAccessPeer=lambda device, peer: device != peer,
        _cuda_synchronize=devices.synchronize,
        _cuda_getArchFlags=lambda: f"sm_{DeviceProperties.major}{DeviceProperties.minor}",
        _cuda_get_sync_debug_mode=sync_debug.get_sync_debug_mode,
        _cuda_set_sync_debug_mode=sync_debug.set_sync_debug_mode,
    )
    # The calls that torch.cuda has queued would examine a GPU, and register Triton's kernels.
    torch.cuda._queued_calls.clear()
    vars(torch.cuda).update(
        _is_in_bad_fork=_loader.is_in_bad_fork,
        _exchange_device=_exchange_device,
        _maybe_exchange_device=_maybe_exchange_device,
        _device_count_nvml=lambda: -1,
        _get_device_properties=_properties,
        _CudaDeviceProperties=DeviceProperties,
        clock_rate=lambda device=None: CLOCK_MHZ,
    )
