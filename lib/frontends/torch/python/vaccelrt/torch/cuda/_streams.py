# SPDX-License-Identifier: MIT
"""torch.cuda's Stream, ExternalStream and Event, over PyTorch's generic streams and events."""

import ctypes
from typing import Any, Self

import torch

from .. import devices, streams
from ..devices import Device
from . import _patch
from ._devices import CLOCK_MHZ

_Identity = tuple[int, int, int]
_NO_SHARING = "shares no events between PyTorch's processes"


class Event(torch.Event):
    """A place in a stream."""

    __module__ = "torch.cuda.streams"
    from_ipc_handle = staticmethod(_patch.refusal("Event.from_ipc_handle", _NO_SHARING))
    ipc_handle = _patch.refusal("Event.ipc_handle", _NO_SHARING)

    def __new__(
        cls,
        enable_timing: bool = False,
        blocking: bool = False,
        interprocess: bool = False,
        external: bool = False,
    ) -> Self:
        event = super().__new__(cls, "cuda", enable_timing=enable_timing, blocking=blocking)
        event._has_timing = enable_timing
        event._is_external = external
        return event

    @property
    def device(self) -> torch.device | None:
        return super().device if self.cuda_event else None

    @property
    def cuda_event(self) -> int:
        return self.event_id

    @property
    def _as_parameter_(self) -> ctypes.c_void_p:
        return ctypes.c_void_p(self.cuda_event)

    def record(self, stream: torch.Stream | None = None) -> None:
        stream = torch.cuda.current_stream() if stream is None else stream
        if not self._is_external or self.cuda_event:
            return super().record(stream)
        torch.ops.vaccel.make_external_events(True)
        try:
            super().record(stream)
        finally:
            torch.ops.vaccel.make_external_events(False)

    def wait(self, stream: torch.Stream | None = None) -> None:
        super().wait(torch.cuda.current_stream() if stream is None else stream)

    def elapsed_time(self, end_event: Self) -> float:
        """In milliseconds. The base class would take no subclass for the end."""
        if not isinstance(end_event, Event):
            raise RuntimeError("expected other to be a torch.cuda.Event object")
        if not (self._has_timing and end_event._has_timing):
            raise ValueError("Both events must be created with argument 'enable_timing=True'.")
        if not (self.cuda_event and end_event.cuda_event):
            raise ValueError("Both events must be recorded before calculating elapsed time.")
        if self.device != end_event.device:
            raise RuntimeError(f"The events are on two devices: {self.device}, {end_event.device}.")
        if not (self.query() and end_event.query()):
            raise RuntimeError("Both events must be completed before calculating elapsed time.")
        return torch.ops.vaccel.elapsed_milliseconds(self.cuda_event, end_event.cuda_event)

    def __repr__(self) -> str:
        return f"<torch.cuda.Event {hex(self.cuda_event) if self.cuda_event else 'uninitialized'}>"


class Stream(streams.Stream):
    """The next stream of a device's pool. A lower priority is more urgent."""

    __module__ = "torch.cuda.streams"

    def __new__(cls, device: Device = None, priority: int = 0, **identity: Any) -> Self:
        torch.cuda._lazy_init()
        if "stream_ptr" in identity:
            names = "stream_id", "device_index", "device_type"
            identity = dict(zip(names, _external(identity["stream_ptr"], device), strict=True))
        return super().__new__(cls, device, priority, **identity)

    @property
    def cuda_stream(self) -> int:
        """The runtime's handle, or 0 for a default stream."""
        return self._handle if self.stream_id else 0

    @property
    def _as_parameter_(self) -> ctypes.c_void_p:
        return ctypes.c_void_p(self.cuda_stream)

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.cuda_stream

    def wait_event(self, event: torch.Event) -> None:
        event.wait(self)

    def wait_stream(self, stream: torch.Stream) -> None:
        self.wait_event(stream.record_event())

    def record_event(self, event: torch.Event | None = None) -> torch.Event:
        event = Event() if event is None else event
        event.record(self)
        return event

    def __repr__(self) -> str:
        return f"<torch.cuda.Stream device={self.device} cuda_stream={self.cuda_stream:#x}>"


class ExternalStream(Stream):
    """A stream of the runtime, by its handle. Whoever made it keeps it alive."""

    __module__ = "torch.cuda.streams"

    def __new__(cls, stream_ptr: int, device: Device = None, **options: Any) -> Self:
        return super().__new__(cls, device, stream_ptr=stream_ptr, **options)


def _identity(stream_id: int, index: int) -> _Identity:
    return stream_id, index, int(torch._C._autograd.DeviceType.CUDA)


def _current(index: int) -> _Identity:
    stream = torch._C._accelerator_getStream(index)
    return stream.stream_id, stream.device_index, stream.device_type


def _default(device: Device) -> _Identity:
    index = devices.index_of(None if device == -1 else device)
    return _identity(torch.ops.vaccel.default_stream_id(index), index)


def _external(handle: int, device: Device) -> _Identity:
    return _identity(*torch.ops.vaccel.external_stream(handle)) if handle else _default(device)


def _set_stream(**identity: int) -> None:
    torch._C._accelerator_setStream(torch.Stream(**identity))


def _sleep(cycles: int) -> None:
    torch.cuda._lazy_init()
    torch.ops.vaccel.delay_stream(cycles * 1000 // CLOCK_MHZ)


def install() -> None:
    for ours in Stream, ExternalStream, Event:
        _patch.replace(getattr(torch.cuda, ours.__name__), ours)
    _patch.replace(streams.Stream, Stream)
    _patch.replace(streams.Event, Event)
    torch._C._CudaStreamBase, torch._C._CudaEventBase = Stream, Event
    _patch.bind(
        _cuda_getCurrentStream=_current,
        _cuda_getCurrentRawStream=lambda index: torch.cuda.current_stream(index).cuda_stream,
        _cuda_getDefaultStream=_default,
        _cuda_getStreamFromExternal=_external,
        _cuda_setStream=_set_stream,
        _cuda_sleep=_sleep,
        _cuda_isCurrentStreamCapturing=streams.is_current_stream_capturing,
    )
