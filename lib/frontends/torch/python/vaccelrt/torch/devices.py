# SPDX-License-Identifier: MIT
"""Devices, as in torch.cuda."""

from typing import NamedTuple, TypeAlias

import torch

from . import _loader

Device: TypeAlias = torch.device | str | int | None


def index_of(device: Device) -> int:
    """None, or a device with no index, is the current one."""
    _loader.init()
    if isinstance(device, int):
        return device
    named = torch.device("vaccel" if device is None else device)
    if named.type != _loader.device_type:
        raise ValueError(f"Expected a vaccel device, but got: {named}")
    return current_device() if named.index is None else named.index


def device_count() -> int:
    """0 if vaccel cannot be used; init() then says why."""
    try:
        return _loader.count_devices()
    except (RuntimeError, OSError):
        return 0


def is_available() -> bool:
    return device_count() > 0


def current_device() -> int:
    return torch.accelerator.current_device_index()


def set_device(device: Device) -> None:
    """A negative index changes nothing."""
    torch.accelerator.set_device_index(index_of(device))


class device(torch.accelerator.device_index):
    """A context that makes a device current. None, or a negative index, changes nothing."""

    def __init__(self, device: Device) -> None:
        index = -1 if device is None else index_of(device)
        super().__init__(index if index >= 0 else None)


class device_of(device):
    """The same for the device of a tensor or a storage, unless that is not vaccel."""

    def __init__(self, obj: torch.Tensor) -> None:
        super().__init__(obj.device if obj.device.type == _loader.device_type else None)


def synchronize(device: Device = None) -> None:
    """Wait for all of a device's streams."""
    torch.accelerator.synchronize(index_of(device))


class DeviceProperties(NamedTuple):
    name: str
    isa: str
    multi_processor_count: int
    total_memory: int
    highest_priority: int


def get_device_properties(device: Device = None) -> DeviceProperties:
    index = index_of(device)
    return DeviceProperties(*torch.ops.vaccel.device_properties(index))


def get_device_name(device: Device = None) -> str:
    return f"vaccel ({get_device_properties(device).name})"


def can_device_access_peer(device: Device, peer_device: Device) -> bool:
    """Copies go directly between any two devices."""
    return get_device_properties(device) != get_device_properties(peer_device)


def get_amp_supported_dtype() -> list[torch.dtype]:
    return [torch.float16, torch.bfloat16]


def is_bf16_supported(including_emulation: bool = True) -> bool:
    return True
