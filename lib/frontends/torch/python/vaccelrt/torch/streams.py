# SPDX-License-Identifier: MIT
"""Streams and events, as in torch.cuda."""

import contextlib
from collections.abc import Iterator
from typing import Any, Self

import torch

from . import _loader
from .devices import Device, get_device_properties, index_of


class _EventType(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, torch.Event) and instance.device.type == _loader.device_type


class Event(torch.Event, metaclass=_EventType):
    """A place in a stream. This makes a plain torch.Event, since elapsed_time() takes no other."""

    def __new__(
        cls, enable_timing: bool = False, blocking: bool = False, interprocess: bool = False
    ) -> Self:
        _loader.init()
        return torch.Event(
            "vaccel", enable_timing=enable_timing, blocking=blocking, interprocess=interprocess
        )


class Stream(torch.Stream):
    """The next stream of a device's pool. A lower priority is more urgent."""

    def __new__(cls, device: Device = None, priority: int = 0, **identity: Any) -> Self:
        if identity:
            return super().__new__(cls, **identity)
        return super().__new__(cls, torch.device("vaccel", index_of(device)), priority=priority)

    @property
    def _handle(self) -> int:
        """The runtime's. In CUDA mode native_handle is 0 for a default stream, as on a card."""
        return torch.ops.vaccel.stream_handle(self.device_index, self.stream_id)

    @property
    def priority(self) -> int:
        return torch.ops.vaccel.stream_priority(self._handle)

    @staticmethod
    def priority_range() -> tuple[int, int]:
        """The least and the most urgent priority."""
        return 0, get_device_properties().highest_priority

    @contextlib.contextmanager
    def hold(self) -> Iterator[None]:
        """Keep the work that is queued in this context from starting until the context ends."""
        gate = torch.ops.vaccel.hold_stream(self._handle)
        try:
            yield
        finally:
            torch.ops.vaccel.release_gate(gate)

    def __repr__(self) -> str:
        return f"<torch.vaccel.Stream device={self.device} stream_id={self.stream_id}>"


def _stream(stream_id: int, index: int) -> Stream:
    types = torch._C._autograd.DeviceType
    kind = int(types.CUDA if _loader.device_type == "cuda" else types.PrivateUse1)
    return Stream(stream_id=stream_id, device_index=index, device_type=kind)


def current_stream(device: Device = None) -> Stream:
    index = index_of(device)
    return _stream(torch.accelerator.current_stream(index).stream_id, index)


def default_stream(device: Device = None) -> Stream:
    index = index_of(device)
    return _stream(torch.ops.vaccel.default_stream_id(index), index)


def get_stream_from_external(handle: int) -> Stream:
    """A stream of the runtime, by its handle. Whoever made it keeps it alive."""
    _loader.init()
    return _stream(*torch.ops.vaccel.external_stream(handle))


def set_stream(stream: torch.Stream | None) -> None:
    """Make a stream current, and its device too."""
    if stream is not None:
        torch.accelerator.set_stream(stream)


class StreamContext:
    """A context in which a stream and its device are current. None changes nothing."""

    def __init__(self, stream: torch.Stream | None) -> None:
        self.stream = stream
        self._saved: list[tuple[torch.Stream, torch.Stream]] = []

    def __enter__(self) -> None:
        if self.stream is not None:
            current = torch.accelerator.current_stream
            self._saved.append((current(self.stream.device_index), current()))
            set_stream(self.stream)

    def __exit__(self, *exception: object) -> None:
        if self.stream is not None:
            for stream in self._saved.pop():
                set_stream(stream)


def stream(stream: torch.Stream | None) -> StreamContext:
    return StreamContext(stream)


def is_current_stream_capturing() -> bool:
    """Whether the current stream is capturing a graph. This does not start the device."""
    return _loader.is_initialized() and torch.ops.vaccel.is_capturing()
