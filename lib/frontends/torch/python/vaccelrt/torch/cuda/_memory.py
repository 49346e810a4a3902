# SPDX-License-Identifier: MIT
"""torch.cuda's allocator, its statistics, and the storages that would call NVIDIA's directly."""

from typing import Any

import torch

from .. import memory
from . import _patch, _snapshots

_fractions: dict[int, float] = {}


def _set_fraction(fraction: float, device: int) -> None:
    limit = int(fraction * memory.mem_get_info(device)[1]) if fraction < 1 else None
    torch.ops.vaccel.set_memory_limit(device, limit)
    _fractions[device] = fraction


def _statistics(device: int) -> dict[str, Any]:
    """With the counters that torch.cuda has beyond torch.accelerator, of what we never do."""
    never = dict.fromkeys(("current", "peak", "allocated", "freed"), 0)
    extra = {"oversize_allocations": never, "oversize_segments": never, "num_sync_all_streams": 0}
    return extra | memory.memory_stats_as_nested_dict(device)


def _host_statistics() -> dict[str, Any]:
    return {
        name: dict(zip(("current", "peak", "allocated", "freed"), values, strict=True))
        for name, values in torch.ops.vaccel.host_memory_stats().items()
    }


def _allocate(size: int, stream: int) -> int:
    return torch.ops.vaccel.raw_allocate(size, stream or torch.cuda.default_stream()._handle)


def _enable_cache(enabled: bool) -> None:
    if not enabled:
        _patch.refusal("Turning the caching allocator off", "always caches")()


def _new_storage(cls: type, *args: Any, **options: Any) -> Any:
    device = options.get("device")
    if device is None or torch.device(device).type != "cuda":
        return torch._C.StorageBase.__new__(cls, *args, **options)
    del options["device"]
    with torch.cuda.device(device):
        allocator = torch.ops.vaccel.allocator_address()
        if args and not isinstance(args[0], int):
            content = torch._C.StorageBase.__new__(cls, *args, **options)
            return _new_storage(cls, content.nbytes(), device=device).copy_(content)
        return torch._C.StorageBase.__new__(cls, *args, allocator=allocator, **options)


def _resize_storage(storage: torch.UntypedStorage, size: int) -> torch.UntypedStorage:
    if not storage.is_cuda:
        return torch._C.StorageBase.resize_(storage, size)
    torch.ops.vaccel.resize_storage(storage._cdata, size)
    return storage


def install() -> None:
    _snapshots.install()
    _patch.bind(
        _cuda_getAllocatorBackend=lambda: "native",
        _cuda_emptyCache=memory.empty_cache,
        _host_emptyCache=memory.empty_cache,
        _cuda_memoryStats=_statistics,
        _cuda_resetPeakMemoryStats=memory.reset_peak_memory_stats,
        _cuda_resetAccumulatedMemoryStats=memory.reset_accumulated_memory_stats,
        _cuda_hostMemoryStats=_host_statistics,
        _cuda_resetPeakHostMemoryStats=torch.ops.vaccel.reset_host_memory_peaks,
        _cuda_resetAccumulatedHostMemoryStats=torch.ops.vaccel.reset_host_memory_totals,
        _cuda_setMemoryFraction=_set_fraction,
        _cuda_getMemoryFraction=lambda device: _fractions.get(device, 1.0),
        _cuda_cudaCachingAllocator_raw_alloc=_allocate,
        _cuda_cudaCachingAllocator_raw_delete=torch.ops.vaccel.raw_free,
        _cuda_cudaCachingAllocator_enable=_enable_cache,
        _cuda_cudaCachingAllocator_is_enabled=lambda: True,
        # Both give back memory of a kind that we never hold.
        _cuda_clearCublasWorkspaces=lambda: None,
        _cuda_ipc_collect=lambda: None,
    )

    def memory_used(device: Any = None) -> int:
        free, total = memory.mem_get_info(device)
        return total - free

    torch.cuda.device_memory_used = memory_used
    torch.UntypedStorage.__new__ = staticmethod(_new_storage)
    torch.UntypedStorage.resize_ = _resize_storage
    torch.UntypedStorage._share_cuda_ = _patch.refusal(
        "Sending a CUDA tensor to another process", "shares no tensors between processes"
    )
