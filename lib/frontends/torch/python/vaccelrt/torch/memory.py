# SPDX-License-Identifier: MIT
"""Memory statistics, as in torch.cuda."""

from typing import Any

import torch

from . import _loader
from .devices import Device, index_of


def memory_stats(device: Device = None) -> dict[str, Any]:
    return torch.accelerator.memory_stats(index_of(device))


def memory_stats_as_nested_dict(device: Device = None) -> dict[str, Any]:
    return torch._C._accelerator_getDeviceStats(index_of(device))


def memory_allocated(device: Device = None) -> int:
    return torch.accelerator.memory_allocated(index_of(device))


def max_memory_allocated(device: Device = None) -> int:
    return torch.accelerator.max_memory_allocated(index_of(device))


def memory_reserved(device: Device = None) -> int:
    return torch.accelerator.memory_reserved(index_of(device))


def max_memory_reserved(device: Device = None) -> int:
    return torch.accelerator.max_memory_reserved(index_of(device))


def reset_peak_memory_stats(device: Device = None) -> None:
    torch.accelerator.reset_peak_memory_stats(index_of(device))


def reset_accumulated_memory_stats(device: Device = None) -> None:
    torch.accelerator.reset_accumulated_memory_stats(index_of(device))


def mem_get_info(device: Device = None) -> tuple[int, int]:
    """The free and the total bytes."""
    return torch.accelerator.get_memory_info(index_of(device))


def empty_cache() -> None:
    if _loader.is_initialized():
        torch.accelerator.empty_cache()


def memory_summary(device: Device = None, abbreviated: bool = False) -> str:
    """The statistics as a table."""
    stats = memory_stats_as_nested_dict(device)
    columns = "current", "peak", "allocated", "freed"
    names = ["allocated_bytes", "active_bytes", "requested_bytes", "reserved_bytes"]
    rows: list[tuple[str, tuple[str, ...]]] = [(f"vaccel:{index_of(device)}", columns)]
    for name in names if abbreviated else [*names, "allocation", "segment"]:
        rows.append((name, tuple(f"{stats[name]['all'][column]:,}" for column in columns)))
    return "".join(f"{name:16}{''.join(f'{cell:>18}' for cell in row)}\n" for name, row in rows)
