# SPDX-License-Identifier: MIT
"""ONNX models, their plans, and inference sets. Timeouts are in seconds; None has no limit."""

import errno
import functools
import itertools
import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import numpy.typing as npt

from . import _device, _ffi, _tensor, _types, ops
from ._ffi import constants, lib, unchecked
from ._stream import Stream
from ._tensor import Tensor
from ._types import Array

Inputs = Mapping[str, npt.ArrayLike] | Sequence[npt.ArrayLike] | Array

INPUT, OUTPUT, WEIGHT = (constants[f"VACCEL_PORT_{kind}"] for kind in ("INPUT", "OUTPUT", "WEIGHT"))


class Port(NamedTuple):
    """An input or an output. An open dimension is its name or None, and then `nbytes` is 0."""

    name: str
    dtype: str
    shape: tuple[int | str | None, ...] | None
    nbytes: int


def _ports(function: Callable[..., object], handle: int, kind: int, count: int) -> list[Port]:
    ports = []
    for index in range(count):
        info = _ffi.out(function, handle, kind, index)
        sizes = zip(info.dims, info.symbols, strict=True)
        shape = tuple(size if size >= 0 else _ffi.text(name) or None for size, name in sizes)
        dtype = _types.NAMES.get(info.type, "unsupported")
        known = shape[: info.rank] if info.rank >= 0 else None
        ports.append(Port(_ffi.text(info.name), dtype, known, info.bytes))
    return ports


def _described(dtype: str, shape: Sequence[int], **data: int) -> Any:
    """A struct vaccel_array."""
    view = _tensor.row_major(0, shape, dtype)
    return _ffi.struct("array", type=view.type, rank=view.rank, dims=view.dims, **data)


def _array(data: npt.ArrayLike, port: Port) -> Array:
    """Only lists and numbers are converted to the port's type."""
    return _types.device_layout(data, None if hasattr(data, "dtype") else port.dtype)


def _pointing_to(array: Array) -> Any:
    """A struct vaccel_array. The caller keeps `array` alive for as long as it is used."""
    dtype = _types.name_of(array.dtype)
    return _described(dtype, array.shape, data=array.ctypes.data, bytes=array.nbytes)


def _shaped(ports: Sequence[Port], shapes: Sequence[Sequence[int]] | None) -> tuple[Any, int]:
    if shapes is None:
        return None, 0
    if len(shapes) != len(ports):
        raise _ffi.invalid(f"the model has {len(ports)} inputs, not {len(shapes)}")
    arrays = [_described(port.dtype, shape) for port, shape in zip(ports, shapes, strict=True)]
    return arrays, len(arrays)


def _index(ports: Sequence[Port], key: int | str) -> int:
    names = [port.name for port in ports]
    if isinstance(key, int):
        return range(len(names))[key]
    if key not in names:
        raise _ffi.invalid(f"{key!r} is not one of {names}")
    return names.index(key)


class Model(_ffi.Handle):
    """An ONNX model, from a path or from the file's bytes. Opening it needs no device."""

    _destructor = "vaccel_model_close"

    def __init__(self, source: str | os.PathLike[str] | bytes) -> None:
        if isinstance(source, bytes):
            self._open(lib.vaccel_model_open_memory, source, len(source), 0)
        else:
            self._open(lib.vaccel_model_open, os.fsencode(source), 0)

    @classmethod
    def compiled(cls, path: str | os.PathLike[str]) -> Self:
        """The ONNX model that stands in for a vendor's compiled one."""
        model = cls.__new__(cls)
        model._open(lib.vaccel_model_open_compiled, os.fsencode(path))
        return model

    def _open(self, function: Callable[..., object], *arguments: object) -> None:
        self._own(_ffi.out(function, *arguments))
        info = _ffi.out(lib.vaccel_model_get_info, self.handle)
        self.name = _ffi.text(info.name)
        self.inputs = _ports(lib.vaccel_model_get_port, self.handle, INPUT, info.inputs)
        self.outputs = _ports(lib.vaccel_model_get_port, self.handle, OUTPUT, info.outputs)
        self.weights = _ports(lib.vaccel_model_get_port, self.handle, WEIGHT, info.weights)
        self._sets: dict[int, InferenceSet] = {}

    def set_weight(self, name: str, data: npt.ArrayLike) -> None:
        """Replace one of `weights`, in run() and in the plans and sets made from now on."""
        index = _index(self.weights, name)
        array = _array(data, self.weights[index])
        lib.vaccel_model_set_weight(self.handle, index, _pointing_to(array))
        self._sets.clear()

    def run(self, inputs: Inputs) -> dict[str, Array]:
        """One inference in the current context. Inputs go by name, in order, or one alone."""
        context = _device.current_context()
        inferences = self._sets.get(context.handle) or InferenceSet(self, depth=2, example=inputs)
        self._sets[context.handle] = inferences
        try:
            return inferences.run(inputs)
        except KeyboardInterrupt:
            # The interrupted inference is never collected, so the next run() makes a new set.
            self._sets.pop(context.handle, None)
            raise

    def close(self) -> None:
        """Its plans and inference sets live on."""
        self._sets = {}
        super().close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _arrays(ports: Sequence[Port], inputs: Inputs) -> list[Array]:
    values: Sequence[npt.ArrayLike]
    if isinstance(inputs, Mapping):
        names = [port.name for port in ports]
        if set(inputs) != set(names):
            raise _ffi.invalid(f"the model's inputs are {names}, not {list(inputs)}")
        values = [inputs[name] for name in names]
    else:
        values = inputs if isinstance(inputs, Sequence) else [inputs]
    if len(values) != len(ports):
        raise _ffi.invalid(f"the model has {len(ports)} inputs, not {len(values)}")
    return [_array(value, port) for value, port in zip(values, ports, strict=True)]


class Plan(_ffi.Handle):
    """A model made ready for tensors and streams. Without `shapes`, open dimensions are 1."""

    _destructor = "vaccel_plan_destroy"

    def __init__(self, model: Model, shapes: Sequence[Sequence[int]] | None = None) -> None:
        self._context = _device.current_context()
        arguments = model.handle, self._context.handle, *_shaped(model.inputs, shapes)
        self._own(_ffi.out(lib.vaccel_plan_create, *arguments))
        self.inputs = _ports(lib.vaccel_plan_get_port, self.handle, INPUT, len(model.inputs))
        self.outputs = _ports(lib.vaccel_plan_get_port, self.handle, OUTPUT, len(model.outputs))

    def __call__(
        self, *inputs: Tensor, out: Sequence[Tensor] | None = None, stream: Stream | None = None
    ) -> list[Tensor]:
        """Queue one inference, and return its outputs."""
        if out is None:
            with_shapes: list[Any] = self.outputs
            device = self._context.device
            out = [_tensor.empty(port.shape, port.dtype, device=device) for port in with_shapes]
        tensors = [*inputs, *out]
        wanted = [(port.shape, port.dtype) for port in self.inputs + self.outputs]
        if [(tensor.shape, tensor.dtype) for tensor in tensors] != wanted:
            raise _ffi.invalid(f"the plan takes {wanted}, not {tensors}")
        lib.vaccel_plan_execute(self.handle, *ops.bind(tensors, stream), None, len(tensors))
        return list(out)


class DmaBuf(NamedTuple):
    """Part of a dma-buf."""

    fd: int
    offset: int
    nbytes: int


class InferenceInfo(NamedTuple):
    """An inference's last run. In a `timing` set, the times are on time.monotonic_ns()."""

    id: int
    slot: int
    activation: int
    submit_ns: int
    start_ns: int
    end_ns: int


class Inference(_ffi.Handle):
    """One of a set's inferences. The end of a `with` block releases it, unless it was submitted.

    `await inference` collects it once it has finished, and gives it back. If it failed, that raises
    the failure and releases it. A wait that is cancelled leaves it submitted.
    """

    def __init__(self, owner: "InferenceSet", handle: int, error: _ffi.Error | None = None) -> None:
        self._set, self.handle = owner, handle
        self._held = True
        self._collected = self._released_by_await = False
        self._spares: list[Any] = []
        self.error = error
        """Why it failed, if it was collected and did."""

    @property
    def info(self) -> InferenceInfo:
        info = _ffi.out(lib.vaccel_inference_get_info, self.handle)
        times = info.submit_ns, info.start_ns, info.end_ns
        return InferenceInfo(info.id, info.index, info.activation, *times)

    def write(self, key: int | str, data: npt.ArrayLike | bytes | memoryview) -> None:
        """Copy in an input. The shape of plain bytes follows from their number."""
        index = _index(self._set.inputs, key)
        if isinstance(data, bytes | bytearray | memoryview):
            address, size = _ffi.span(data)
            described = _ffi.struct("array", data=address, bytes=size)
        else:
            array = _array(data, self._set.inputs[index])
            described = _pointing_to(array)
        lib.vaccel_inference_write(self.handle, index, described)

    def set_output(self, key: int | str, buffer: object) -> None:
        """Have an output copied to a buffer, or with None to none, whenever this is collected."""
        index = _index(self._set.outputs, key)
        address, size = (0, 0) if buffer is None else _ffi.span(buffer)
        if buffer is not None and memoryview(buffer).readonly:  # type: ignore[arg-type]
            raise _ffi.invalid("an output's buffer must be writable")
        lib.vaccel_inference_set_output(self.handle, index, address, size)
        self._set._destinations[self.handle, index] = buffer

    def claim(self) -> None:
        """Acquire this very inference again after it was released."""
        lib.vaccel_inference_claim(self.handle)
        self._held, self._released_by_await, self.error = True, False, None
        self._collected = False

    def submit(self, id: int = 0) -> Self:
        """Queue it. Ids may repeat. If it is refused, it is released."""
        self._held = self._collected = False
        self._spares, self.error = [], None
        try:
            lib.vaccel_inference_submit(self.handle, id)
        except _ffi.Error:
            self._set._offer(1)
            raise
        return self

    def __await__(self) -> Generator[Any, None, Self]:
        from . import _await

        arm = functools.partial(lib.vaccel_inference_notify, self.handle)
        while not self._collected and self._status() == -errno.EINPROGRESS:
            yield from _await.notified(arm, self._spares).__await__()
        # Another task may have awaited it meanwhile.
        if not self._collected:
            self._collect()
        if self.error:
            raise self.error
        return self

    def _status(self) -> int:
        return _ffi.out(lib.vaccel_inference_get_info, self.handle).status

    def _collect(self) -> None:
        """Take it from the set. It is not in progress."""
        status = unchecked.vaccel_inference_wait(self.handle, 0)
        error = _ffi.error(status) if status else None
        if error and status != self._status():
            raise error
        self._held, self.error = True, error
        if error:
            self.release()
            self._released_by_await = True
        self._collected = True

    def _discard(self) -> None:
        """Release it once it has finished, unless its set has been closed by then."""
        unchecked.vaccel_inference_wait(self.handle, -1)
        unchecked.vaccel_inference_release(self.handle)
        self._set._offer(1)

    def output(self, key: int | str = 0) -> Array:
        """A copy of an output. Raises the inference's failure."""
        if self.error:
            raise self.error
        index = _index(self._set.outputs, key)
        array = _ffi.out(lib.vaccel_inference_get_array, self.handle, OUTPUT, index)
        result = np.empty(
            tuple(array.dims[0 : array.rank]), _types.to_numpy(_types.NAMES[array.type])
        )
        if array.bytes and not array.data:
            raise _ffi.invalid("the outputs of this set are in its dma-bufs")
        _ffi.ffi.memmove(result, array.data, array.bytes)
        return result

    def outputs(self) -> dict[str, Array]:
        return {port.name: self.output(index) for index, port in enumerate(self._set.outputs)}

    def release(self) -> None:
        """Make it available again."""
        if self._released_by_await:
            return
        self._held = self._collected = False
        lib.vaccel_inference_release(self.handle)
        self._set._offer(1)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._held:
            self.release()


class InferenceSet(_ffi.Handle):
    """Runs a model on several `activations` side by side, each with `depth` inferences.

    The first shapes are those of an `example` input. A set with `dmabufs`, the inputs and then
    the outputs of each inference, copies nothing. Closing it does not wait for work in flight.
    """

    _destructor = "vaccel_inference_set_destroy"

    def __init__(
        self,
        model: Model,
        activations: int = 1,
        depth: int = 1,
        *,
        context: _device.Context | None = None,
        example: Inputs | None = None,
        dmabufs: Sequence[Sequence[DmaBuf]] = (),
        timing: bool = False,
        borrows: bool = False,
    ) -> None:
        # The tasks that wait in run_async() for an inference to be released.
        self._waiting: deque[Any] = deque()
        if not (0 < activations < 2**32 and 0 < depth < 2**32):
            raise _ffi.invalid(f"a set cannot have {activations} activations of depth {depth}")
        self._context = context or _device.current_context()
        self.inputs, self.outputs = model.inputs, model.outputs
        self._destinations: dict[tuple[int, int], object] = {}
        # run() uses ids that no program would choose.
        self._ids = itertools.count(2**63)
        examples = [] if example is None else _arrays(model.inputs, example)
        arrays = _ffi.array("struct vaccel_array", map(_pointing_to, examples))
        parts = [
            _ffi.struct("dmabuf", fd=fd, offset=offset, bytes=size)
            for fd, offset, size in itertools.chain(*dmabufs)
        ]
        buffers = _ffi.array("struct vaccel_dmabuf", parts)
        options = _ffi.struct(
            "inference_set_options",
            flags=constants["VACCEL_INFERENCE_TIMING"] * timing
            | constants["VACCEL_INFERENCE_BORROWS"] * borrows,
            activations=activations,
            depth=depth,
            inputs=arrays if examples else None,
            input_count=len(examples),
            dmabufs=buffers if parts else None,
            dmabuf_count=len(parts),
        )
        arguments = model.handle, self._context.handle, options
        self._own(_ffi.out(lib.vaccel_inference_set_create, *arguments))

    def acquire(self, timeout: float | None = None) -> Inference:
        """Take an available inference, waiting for one to be released."""
        arguments = self.handle, _ffi.nanoseconds(timeout)
        return Inference(self, _ffi.out(lib.vaccel_inference_acquire, *arguments))

    def find(self, fd: int, offset: int = 0) -> Inference:
        """The inference that has this byte of a dma-buf. If it is available, it is acquired."""
        return Inference(self, _ffi.out(lib.vaccel_inference_find, self.handle, fd, offset))

    def submit(self, inputs: Inputs, id: int = 0, timeout: float | None = None) -> Inference:
        """Acquire an inference, write its inputs and submit it. Await it, or call collect()."""
        return self._submit(_arrays(self.inputs, inputs), id, timeout)

    def _submit(self, arrays: Sequence[Array], id: int, timeout: float | None) -> Inference:
        with self.acquire(timeout) as inference:
            for index, array in enumerate(arrays):
                lib.vaccel_inference_write(inference.handle, index, _pointing_to(array))
            return inference.submit(id)

    def collect(self, id: int | None = None, timeout: float | None = None) -> Inference:
        """Take a finished inference, with the given id or any. It must then be released."""
        arguments = self.handle, None if id is None else [id], _ffi.nanoseconds(timeout)
        handle, status = _ffi.types.out(unchecked.vaccel_inference_collect, *arguments)
        if not handle:
            raise _ffi.error(status)
        inference = Inference(self, handle, _ffi.error(status) if status else None)
        inference._collected = True
        return inference

    def run(self, inputs: Inputs) -> dict[str, Array]:
        """One whole inference. Any number of threads may call this."""
        id = next(self._ids)
        self.submit(inputs, id)
        with self.collect(id) as inference:
            return inference.outputs()

    async def run_async(self, inputs: Inputs) -> dict[str, Array]:
        """run() for asyncio: it blocks the loop neither for a free inference nor for the result."""
        from . import _await

        submit = functools.partial(self._submit, _arrays(self.inputs, inputs), next(self._ids), 0)
        inference = await _await.when_available(submit, self._waiting)
        try:
            await inference
        except BaseException:
            if not inference.error:
                # A thread, since a task would not outlive a loop that is being shut down.
                threading.Thread(target=inference._discard, daemon=True).start()
            raise
        with inference:
            return inference.outputs()

    def _offer(self, count: int) -> None:
        """Have up to `count` of the tasks in run_async() look for a free inference again."""
        if count and self._waiting:
            from . import _await

            for _ in range(count):
                _await.wake_one(self._waiting)

    def wait(self, discard: bool = False, timeout: float | None = None) -> None:
        """Wait for all submitted so far. With `discard`, release those not yet collected."""
        try:
            lib.vaccel_inference_set_wait(self.handle, discard, _ffi.nanoseconds(timeout))
        finally:
            self._offer(len(self._waiting))

    def close(self) -> None:
        super().close()
        # The constructor may have refused its arguments before it ran.
        self._offer(len(getattr(self, "_waiting", ())))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
