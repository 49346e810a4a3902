# SPDX-License-Identifier: MIT
"""Streams, events and gates. Timeouts are in seconds, and None has no limit."""

import contextlib
import os
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any, Self

from . import _device, _ffi, _native
from ._ffi import constants, lib, unchecked


class Gate:
    """Holds the work queued after it until release(), or the end of its `with` block."""

    def __init__(self, stream: "Stream") -> None:
        self._handle = _ffi.out(lib.vaccel_stream_hold, stream.handle)

    def release(self) -> None:
        handle, self._handle = self._handle, 0
        if handle:
            lib.vaccel_gate_release(handle)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.release()


class Stream(_ffi.Handle):
    """Runs work in order. Inside `with stream:` it and its device are the current ones.

    A full stream blocks the submitter, or if it is not `blocking`, raises an error.
    """

    _destructor = "vaccel_stream_destroy"

    def __init__(
        self, device: int | None = None, *, priority: int = 0, depth: int = 0, blocking: bool = True
    ) -> None:
        flags = 0 if blocking else constants["VACCEL_STREAM_NONBLOCKING"]
        options = _ffi.struct("stream_options", flags=flags, priority=priority, depth=depth)
        self._context = _device.current_context(device)
        create = lib.vaccel_stream_create
        self._own(_ffi.out(create, self._context.handle, options))

    @classmethod
    def from_handle(cls, handle: int) -> Self:
        """Use a stream that something else owns, such as one from acl.rt.create_stream()."""
        stream = cls.__new__(cls)
        stream.handle = handle
        return stream

    @classmethod
    def from_pool(cls, device: int | None = None, priority: int = 0) -> Self:
        """The next of the streams that a device keeps for each priority."""
        device = _device.or_current(device)
        return cls.from_handle(_ffi.out(lib.vaccel_stream_from_pool, device, priority))

    def _info(self) -> Any:
        return _ffi.out(lib.vaccel_stream_get_info, self.handle)

    @property
    def device(self) -> int:
        return self._info().device

    @property
    def id(self) -> int:
        return self._info().id

    @property
    def priority(self) -> int:
        return self._info().priority

    @property
    def is_capturing(self) -> bool:
        return bool(_ffi.out(lib.vaccel_capture_get_info, self.handle).status)

    def query(self) -> bool:
        """Whether all queued work is done. Raises the stream's failure."""
        return _ffi.is_done(unchecked.vaccel_stream_query(self.handle))

    def synchronize(self, timeout: float | None = None) -> None:
        """Wait for the work queued so far, callbacks included."""
        lib.vaccel_stream_synchronize(self.handle, _ffi.nanoseconds(timeout))

    def record_event(self, timing: bool = False) -> "Event":
        """A new event, recorded here."""
        return Event(timing=timing).record(self)

    def wait_event(self, event: "Event") -> None:
        """Hold later work until the event's present record is done."""
        lib.vaccel_stream_wait_event(self.handle, event.handle)

    def wait_stream(self, other: "Stream") -> None:
        """Hold later work until all that is now queued on another stream is done."""
        lib.vaccel_stream_wait_stream(self.handle, other.handle)

    def hold(self) -> Gate:
        """Queue a gate."""
        return Gate(self)

    def add_callback(
        self, function: Callable[[_ffi.Error | None], object], blocking: bool = True
    ) -> None:
        """Call `function` on another thread after the work so far, with its failure or None.

        Later work waits for it if it is `blocking`. What it raises goes to sys.unraisablehook.
        In a capture, it is called in each replay, and kept until the graph is closed.
        """
        if not callable(function):
            raise TypeError(f"{function!r} is not callable")

        def callback(status: int) -> None:
            text = f"the work before a callback failed: {os.strerror(-status)}"
            function(_ffi.error(status, text) if status else None)

        flags = 0 if blocking else constants["VACCEL_CALLBACK_NONBLOCKING"]
        if lib.vaccel_capture_count() and self.is_capturing:
            data = _native.retain(callback)
            lib.vaccel_capture_retain(self.handle, _native.RELEASE_CALLBACK, data)
            lib.vaccel_stream_add_callback(self.handle, _native.REPEATED_CALLBACK, data, flags)
            return

        def queue(data: int) -> int:
            add = unchecked.vaccel_stream_add_callback
            return add(self.handle, _native.STATUS_CALLBACK, data, flags)

        if status := _ffi.call_back(queue, callback):
            raise _ffi.error(status)

    def __enter__(self) -> Self:
        guard = _device.guard(lib.vaccel_guard_stream, self.handle)
        guard.__enter__()
        _device.blocks.saved.append((self, guard))
        return self

    def __exit__(self, *exception: object) -> None:
        _, guard = _device.blocks.saved.pop()
        guard.__exit__(None, None, None)


def current_stream(device: int | None = None) -> Stream:
    """This thread's current stream on a device."""
    device = _device.or_current(device)
    return Stream.from_handle(_ffi.out(lib.vaccel_stream_get_current, device))


def default_stream(device: int | None = None) -> Stream:
    """The stream that is current on a device until another is made so."""
    device = _device.or_current(device)
    return Stream.from_handle(_ffi.out(lib.vaccel_stream_get_default, device))


def streams(*streams: Stream) -> contextlib.AbstractContextManager[None]:
    """Make each stream current on its device inside a `with` block. The device stays as it is."""
    return _current_streams(streams)


@contextlib.contextmanager
def _current_streams(streams: Sequence[Stream]) -> Iterator[None]:
    """This holds the streams, which may be temporaries, until the block ends."""
    handles = [stream.handle for stream in streams]
    with _device.guard(lib.vaccel_guard_streams, handles, len(handles)):
        yield


@contextlib.contextmanager
def batch() -> Iterator[None]:
    """Wake idle devices once, at the end of a `with` block, for all the work queued inside it."""
    lib.vaccel_batch_begin()
    try:
        yield
    finally:
        lib.vaccel_batch_end()


class Event(_ffi.Handle):
    """A place in a stream. `with event:` records it on the current stream at the block's end.

    In a capture it only joins streams, unless it is `external`: that is used in each replay.
    `await event` is synchronize() for asyncio. Cancelling it leaves the work as it is.
    """

    _destructor = "vaccel_event_destroy"
    # What cancelled waits for the present record have left: see _await.notified().
    _spares: list[Any] | None = None

    def __init__(self, timing: bool = False, external: bool = False) -> None:
        flags = constants["VACCEL_EVENT_TIMING"] * timing
        flags |= constants["VACCEL_EVENT_EXTERNAL"] * external
        self._own(_ffi.out(lib.vaccel_event_create, flags))

    def record(self, stream: Stream | None = None) -> Self:
        """Move it to the end of a stream. Waits that are already queued keep the old record."""
        lib.vaccel_event_record(self.handle, stream.handle if stream else _ffi.CURRENT)
        self._spares = None
        return self

    def query(self) -> bool:
        """Whether the work before it is done. Raises that work's failure."""
        return _ffi.is_done(unchecked.vaccel_event_query(self.handle))

    def synchronize(self, timeout: float | None = None) -> None:
        lib.vaccel_event_synchronize(self.handle, _ffi.nanoseconds(timeout))

    def __await__(self) -> Generator[Any, None, None]:
        from . import _await

        if self.query():
            return
        spares = self._spares = [] if self._spares is None else self._spares
        # The event may be recorded again, or closed, while this waits for its present record.
        record = Event.__new__(Event)
        record._own(_ffi.out(lib.vaccel_event_duplicate, self.handle))
        while not record.query():
            yield from _await.notified(record.notify, spares).__await__()

    def elapsed(self, end: "Event") -> float:
        """The device's time, in seconds, from this timing event to another."""
        ns, status = _ffi.types.out(unchecked.vaccel_event_elapsed, self.handle, end.handle)
        if not _ffi.is_done(status):
            raise _ffi.error(status, "the event has not happened yet")
        return ns / 1e9

    def notify(self, eventfd: int) -> None:
        """Add 1 to an eventfd when the present record is over, as for an event loop."""
        lib.vaccel_event_notify(self.handle, eventfd)

    def export(self) -> tuple[int, int]:
        """The present record for another process: a descriptor to pass and close, and a point."""
        shared = _ffi.out(lib.vaccel_event_export, self.handle)
        return shared.fd, shared.point

    def export_sync_file(self) -> int:
        """The present record as a sync_file, which the embedded device does not have."""
        return _ffi.out(lib.vaccel_event_export_sync_file, self.handle)

    @classmethod
    def _imported(cls, function: Callable[..., object], source: object) -> Self:
        event = cls.__new__(cls)
        event._own(_ffi.out(function, _ffi.CURRENT, source))
        return event

    @classmethod
    def from_export(cls, fd: int, point: int) -> Self:
        shared = _ffi.struct("shared_event", fd=fd, point=point)
        return cls._imported(lib.vaccel_event_import, shared)

    @classmethod
    def from_sync_file(cls, fd: int) -> Self:
        return cls._imported(lib.vaccel_event_import_sync_file, fd)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *exception: object) -> None:
        if kind is None:
            self.record()
