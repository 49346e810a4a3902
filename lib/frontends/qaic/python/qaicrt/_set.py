# SPDX-License-Identifier: MIT
"""Inference sets. Timeouts are in microseconds, and 0 has no limit."""

import enum
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

import vaccelrt
from vaccelrt._ffi import invalid

from ._buffers import InferenceVector, QBuffer, Qpc, is_open
from ._context import Context, Logger, constructing
from ._enums import QBufferType, QStatus

_DMABUF = QBufferType.QBUFFER_TYPE_DMABUF


@dataclass(slots=True)
class QAicProgramProperties:
    selectMask: int = 0
    SubmitNumRetries: int = 5
    SubmitRetryTimeoutMs: int = 0
    devMapping: str | None = None


@dataclass(slots=True)
class QAicQueueProperties:
    flags: int = 1
    numThreadsPerQueue: int = 4


@dataclass(slots=True)
class InferenceSetProperties:
    """These tune the vendor's host threads and retries, which vaccel does not have."""

    programProperties: QAicProgramProperties = field(default_factory=QAicProgramProperties)
    queueProperties: QAicQueueProperties = field(default_factory=QAicQueueProperties)
    name: str = "InferenceSet"
    id: int = 0

    @classmethod
    def defaultProperties(cls) -> Self:
        return cls()


class ProfilingInfo(NamedTuple):
    """An inference's times, on time.monotonic_ns(), and where it ran."""

    submitNs: int = 0
    startNs: int = 0
    endNs: int = 0
    activationIndex: int = 0


class ExecObj:
    """The buffers of one inference. Each InferenceHandle has one."""

    _qpc: Qpc
    _log: Logger
    # None is a buffer that the program has not given. An output then gets a new one each time.
    _buffers: list[QBuffer | None]
    _results: dict[int, QBuffer]
    _profile: ProfilingInfo | None = None
    _refusal: vaccelrt.Error | None = None

    def __init__(self, *arguments: object) -> None:
        raise NotImplementedError(
            "vaccel does not offer Program: get an ExecObj from InferenceHandle.execObj()"
        )

    def _set(self, call: str, part: slice, buffers: Sequence[QBuffer]) -> QStatus:
        """After a refusal, the old buffers must not run in place of the new."""
        buffers = list(buffers)
        if not all(isinstance(buffer, QBuffer) for buffer in buffers):
            raise TypeError(f"{call} takes a list of qaicrt.QBuffer")
        wanted = len(self._buffers[part])
        if len(buffers) != wanted:
            self._refusal = invalid(f"the model needs {wanted} buffers here, not {len(buffers)}")
            return self._log._failed(call, self._refusal)
        self._buffers[part], self._refusal = buffers, None
        return QStatus.QS_SUCCESS

    def setData(self, buffers: Sequence[QBuffer]) -> QStatus:
        return self._set("setData", slice(None), buffers)

    def getData(self) -> tuple[QStatus, list[QBuffer]]:
        """The inputs and then the outputs. One that has no buffer yet gets one of zeros."""
        result = []
        for index, buffer in enumerate(self._buffers):
            if buffer is None:
                buffer = self._results.get(index)
            if buffer is None:
                buffer = self._buffers[index] = QBuffer(bytearray(self._qpc._mappings[index].size))
            result.append(buffer)
        return QStatus.QS_SUCCESS, result

    def getProfilingInfo(self) -> tuple[QStatus, ProfilingInfo]:
        """The last completed inference's, in a set made with enableProfiling."""
        if self._profile is None:
            return QStatus.QS_UNSUPPORTED, ProfilingInfo()
        return QStatus.QS_SUCCESS, self._profile


class _State(enum.Enum):
    HELD = enum.auto()
    SUBMITTED = enum.auto()
    RETURNED = enum.auto()
    # The set took it back, so that a program that gives up on it cannot drain the set.
    FAILED = enum.auto()


class InferenceHandle:
    """One turn of an inference, from getAvailable() to putCompleted(). Its outputs outlast that."""

    def __init__(self, inference: vaccelrt.Inference, execObj: ExecObj) -> None:
        self._inference, self._execObj = inference, execObj
        self._state = _State.HELD
        self._id = 0

    def id(self) -> int:
        return self._id

    def execObj(self) -> ExecObj:
        return self._execObj

    def setBuffers(self, buffers: Sequence[QBuffer]) -> QStatus:
        """The inputs and then the outputs. Inputs are read at submit()."""
        return self._execObj._set("setBuffers", slice(None), buffers)

    def setInputBuffers(self, buffers: Sequence[QBuffer]) -> QStatus:
        inputs = len(self._execObj._qpc._model.inputs)
        return self._execObj._set("setInputBuffers", slice(inputs), buffers)

    def setOutputBuffers(self, buffers: Sequence[QBuffer]) -> QStatus:
        inputs = len(self._execObj._qpc._model.inputs)
        return self._execObj._set("setOutputBuffers", slice(inputs, None), buffers)

    def getBuffers(self) -> tuple[QStatus, list[QBuffer]]:
        return self._execObj.getData()


_Taken = tuple[QStatus, InferenceHandle | None]


def _seconds(timeoutUs: int) -> float | None:
    return timeoutUs / 1e6 or None


def _dmabuf(buffer: QBuffer) -> vaccelrt.DmaBuf:
    if not isinstance(buffer, QBuffer) or buffer.type != _DMABUF:
        raise invalid(f"{buffer!r} is not a QBuffer of type QBUFFER_TYPE_DMABUF")
    return vaccelrt.DmaBuf(buffer.handle, buffer.offset, buffer.size)


def _heap(buffer: QBuffer | None, name: str) -> memoryview:
    if buffer is None or buffer.type == _DMABUF:
        raise invalid(f"{name} needs a QBuffer in host memory")
    return buffer._memory()


class InferenceSet(Logger):
    """Runs a model on `numActivations` side by side, with `setSize` handles for each.

    InferenceSet(context, qpc, devId, setSize, numActivations, properties, enableProfiling)
    InferenceSet(context, qpc, devId, setSize, numActivations, infDataVectorDmaBuf, properties,
                 enableProfiling)
    """

    def __init__(
        self,
        context: Context,
        qpc: Qpc,
        devId: int | None = None,
        setSize: int | None = None,
        numActivations: int | None = None,
        *rest: Any,
        **named: Any,
    ) -> None:
        if setSize is None or numActivations is None:
            raise TypeError("InferenceSet needs setSize and numActivations")
        if "infDataVectorDmaBuf" not in named and not (rest and isinstance(rest[0], Sequence)):
            rest = (None, *rest)
        self._qpc, self._context, self._level = qpc, context, context.getLogLevel()
        with constructing("InferenceSet"):
            self._create(context._on(devId), numActivations, setSize, *rest, **named)

    def _create(
        self,
        context: vaccelrt.Context,
        activations: int,
        depth: int,
        infDataVectorDmaBuf: Sequence[Sequence[QBuffer]] | None = None,
        properties: InferenceSetProperties | None = None,
        enableProfiling: bool = False,
    ) -> None:
        if not isinstance(properties, InferenceSetProperties | None):
            raise TypeError(f"properties must be an InferenceSetProperties, not {properties!r}")
        self._dmabufs = [list(buffers) for buffers in infDataVectorDmaBuf or ()]
        wanted = [len(self._qpc._mappings)] * (activations * depth if self._dmabufs else 1)
        if infDataVectorDmaBuf is not None and list(map(len, self._dmabufs)) != wanted:
            raise invalid(f"each of {activations * depth} handles needs a dma-buf for each mapping")
        self._profiling = enableProfiling
        self._set = vaccelrt.InferenceSet(
            self._qpc._model,
            activations,
            depth,
            context=context,
            dmabufs=[list(map(_dmabuf, buffers)) for buffers in self._dmabufs],
            timing=bool(enableProfiling),
            borrows=True,
        )
        # Each inference's latest handle, whose buffers the next one inherits.
        self._handles: dict[int, InferenceHandle] = {}

    def _new_handle(self, inference: vaccelrt.Inference) -> InferenceHandle:
        execObj = ExecObj.__new__(ExecObj)
        execObj._qpc, execObj._log, execObj._results = self._qpc, self._context, {}
        if self._dmabufs:
            execObj._buffers = list(self._dmabufs[inference.info.slot])
        elif previous := self._handles.get(inference.handle):
            execObj._buffers = list(previous._execObj._buffers)
        else:
            execObj._buffers = [None] * len(self._qpc._mappings)
        handle = self._handles[inference.handle] = InferenceHandle(inference, execObj)
        return handle

    def getAvailable(self, timeoutUs: int = 0) -> _Taken:
        """Take a handle, waiting for one to be put back."""
        try:
            return QStatus.QS_SUCCESS, self._new_handle(self._set.acquire(_seconds(timeoutUs)))
        except vaccelrt.Error as error:
            return self._failed("getAvailable", error), None

    def getInferenceHandle(self, qbufferDma: QBuffer) -> _Taken:
        """The handle that has this part of a dma-buf, named by any descriptor of it."""
        try:
            buffer = _dmabuf(qbufferDma)
            inference = self._set.find(buffer.fd, buffer.offset)
        except vaccelrt.Error as error:
            return self._failed("getInferenceHandle", error), None
        handle = self._handles.get(inference.handle) or self._new_handle(inference)
        if handle._state in (_State.RETURNED, _State.FAILED):
            handle._inference, handle._state = inference, _State.HELD
        return QStatus.QS_SUCCESS, handle

    def _require_own(self, handle: object) -> InferenceHandle:
        if not isinstance(handle, InferenceHandle) or handle._inference._set is not self._set:
            raise invalid(f"{handle!r} is not a handle of this set")
        return handle

    def _write_buffers(self, handle: InferenceHandle) -> None:
        inference, buffers = handle._inference, handle._execObj._buffers
        if handle._execObj._refusal:
            raise invalid(str(handle._execObj._refusal))
        if self._dmabufs:
            if buffers != self._dmabufs[inference.info.slot]:
                raise invalid("a handle of a dma-buf set keeps the buffers that it was made with")
            return
        for index, port in enumerate(self._set.inputs):
            buffer = buffers[index]
            data: Any = _heap(buffer, port.name)
            # An array's own shape settles open dimensions that its size alone would not.
            array = buffer._data if buffer is not None else None
            if isinstance(array, np.ndarray) and is_open(port) and array.dtype.name == port.dtype:
                data = array if port.shape is None or len(port.shape) == array.ndim else data
            inference.write(index, data)
        for index, buffer in enumerate(buffers[len(self._set.inputs) :]):
            name = self._set.outputs[index].name
            inference.set_output(index, None if buffer is None else _heap(buffer, name))

    def _submit(self, handle: InferenceHandle, id: int) -> None:
        if handle._state is _State.FAILED and not self._dmabufs:
            handle._inference = self._set.acquire()
        elif self._handles[handle._inference.handle] is not handle:
            raise invalid("the handle was put back, and has been taken since")
        # Programs keep a handle, and submit it again after putting it back.
        if handle._state is not _State.HELD:
            handle._inference.claim()
        self._handles[handle._inference.handle] = handle
        handle._id, handle._state, handle._execObj._results = id, _State.SUBMITTED, {}
        try:
            with handle._inference:
                self._write_buffers(handle)
                handle._inference.submit(id)
        except BaseException:
            handle._state = _State.FAILED
            raise

    def submit(
        self, infHandle: InferenceHandle | InferenceVector, id: int = 0, timeoutUs: int = 0
    ) -> QStatus:
        """Queue a handle; or a vector, once a handle is available. A refused one is put back."""
        try:
            if isinstance(infHandle, InferenceVector):
                buffers = [_as_buffer(buffer) for buffer in infHandle.getVector()]
                infHandle = self._new_handle(self._set.acquire(_seconds(timeoutUs)))
                infHandle.setBuffers(buffers)
            self._submit(self._require_own(infHandle), id)
        except vaccelrt.Error as error:
            return self._failed("submit", error)
        return QStatus.QS_SUCCESS

    def _collect(self, call: str, id: int | None, timeoutUs: int) -> _Taken:
        try:
            inference = self._set.collect(id, _seconds(timeoutUs))
        except vaccelrt.Error as error:
            return self._failed(call, error), None
        handle = self._handles[inference.handle]
        handle._inference, handle._state, execObj = inference, _State.HELD, handle._execObj
        if inference.error:
            handle._state = _State.FAILED
            inference.release()
            return self._failed(call, inference.error), handle
        inputs = len(self._set.inputs)
        for index, buffer in enumerate(execObj._buffers[inputs:]):
            if buffer is None:
                execObj._results[inputs + index] = QBuffer(inference.output(index))
        if self._profiling:
            info = inference.info
            execObj._profile = ProfilingInfo(*info[-3:], info.activation)
        return QStatus.QS_SUCCESS, handle

    def getCompleted(self, timeoutUs: int = 0) -> _Taken:
        """Take any completed inference. One that failed has already been put back."""
        return self._collect("getCompleted", None, timeoutUs)

    def getCompletedId(self, id: int, timeoutUs: int = 0) -> _Taken:
        """Take a completed inference that has this id, even if it is yet to be submitted."""
        return self._collect("getCompletedId", id, timeoutUs)

    def putCompleted(self, infHandle: InferenceHandle) -> QStatus:
        """Make a handle available again."""
        try:
            state = self._require_own(infHandle)._state
            if state is _State.HELD:
                infHandle._inference.release()
            elif state is not _State.FAILED:
                raise invalid(f"the handle was already {state.name.lower()}")
        except vaccelrt.Error as error:
            return self._failed("putCompleted", error)
        infHandle._state = _State.RETURNED
        return QStatus.QS_SUCCESS

    def waitForCompletion(self, timeoutUs: int = 0) -> QStatus:
        """Wait for all that was submitted, and put back what nobody has taken."""
        try:
            self._set.wait(discard=True, timeout=_seconds(timeoutUs))
        except vaccelrt.Error as error:
            return self._failed("waitForCompletion", error)
        return QStatus.QS_SUCCESS


def _as_buffer(buffer: object) -> QBuffer:
    if not isinstance(buffer, QBuffer):
        raise TypeError(f"an InferenceVector holds qaicrt.QBuffer, not {type(buffer)}")
    return buffer
