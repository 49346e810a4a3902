# SPDX-License-Identifier: MIT
"""Inference sets. Timeouts are in microseconds, and 0 has no limit."""

import math
import operator
import weakref
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from vaccelrt import _native

from . import _core
from ._buffers import InferenceVector, QBuffer, Qpc, dtype_of
from ._context import Context, Logger
from ._enums import QStatus

if TYPE_CHECKING:
    from ._program import Program

_Dimensions = Iterable[tuple[int, Sequence[int]]]


@dataclass(slots=True)
class QAicProgramProperties:
    selectMask: int = 0
    SubmitNumRetries: int = 5
    SubmitRetryTimeoutMs: int = 0
    devMapping: str | None = None
    dataPathTimeoutMs: int = 0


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
    """The buffers of one inference. Each InferenceHandle has one, and a Program any number."""

    _handle: _core.Handle
    _qpc: Qpc
    _log: Logger
    # The last inference's outputs that were given no buffer, once getData() has copied them.
    _results: dict[int, QBuffer]

    def __init__(self, context: Context, program: "Program") -> None:
        self._handle = program._core.execObj(context._core)
        self._qpc, self._log, self._results = program._qpc, context, {}

    def _set(
        self,
        call: str,
        part: slice,
        buffers: Iterable[QBuffer],
        dimensions: _Dimensions | None = None,
    ) -> QStatus:
        first, end, _ = part.indices(len(self._qpc._mappings))
        pairs = None if dimensions is None else [(size, list(shape)) for size, shape in dimensions]
        outcome = self._handle.setBuffers(call, first, end, _checked(call, buffers), pairs)
        return self._log._report(*outcome)

    def setData(self, buffers: Sequence[QBuffer], bufferDimensions: _Dimensions = ()) -> QStatus:
        """The inputs and then the outputs. One of size 0 is skipped."""
        return self._set("setData", slice(None), buffers, bufferDimensions)

    def waitForCompletion(self, timeoutMs: int = 0) -> QStatus:
        """Wait for the run that Queue.enqueue() began. A timeout of 0 has no limit."""
        return self._log._report(*_native.call(self._handle.wait, (timeoutMs,)))

    def _instead_of_missing(self, index: int) -> QBuffer:
        if index not in self._results and (result := self._handle.result(index)):
            data, code, shape = result
            self._results[index] = QBuffer(np.frombuffer(data, dtype_of(code)).reshape(shape))
        if index in self._results:
            return self._results[index]
        zeros = QBuffer(bytearray(self._qpc._mappings[index].size))
        self._handle.fill(index, zeros)
        return zeros

    def getData(self) -> tuple[QStatus, list[QBuffer]]:
        """The inputs and then the outputs. One that has no buffer yet gets one of zeros."""
        return QStatus.QS_SUCCESS, [
            self._instead_of_missing(index) if buffer is None else buffer
            for index, buffer in enumerate(self._handle.buffers())
        ]

    def getProfilingInfo(self) -> tuple[QStatus, ProfilingInfo]:
        """The last completed inference's, in a set made with enableProfiling."""
        status, *fields = self._handle.profile()
        return QStatus(status), ProfilingInfo(*fields)


class InferenceHandle:
    """One use of one of a set's inferences, from getAvailable() to putCompleted().

    Its outputs can still be read after that.
    """

    def __init__(self, core: _core.Handle, qpc: Qpc, log: Logger) -> None:
        self._core = core
        self._execObj = execObj = ExecObj.__new__(ExecObj)
        execObj._handle, execObj._qpc, execObj._log, execObj._results = core, qpc, log, {}
        # The id as the program last gave it, which may be negative.
        self._id = 0

    def id(self) -> int:
        id = self._core.id()
        return self._id if _unsigned(self._id) == id else id

    def execObj(self) -> ExecObj:
        return self._execObj

    def setBuffers(self, buffers: Sequence[QBuffer]) -> QStatus:
        """The inputs and then the outputs. Inputs are read at submit()."""
        return self._execObj._set("setBuffers", slice(None), buffers)

    def setInputBuffers(self, buffers: Sequence[QBuffer]) -> QStatus:
        inputs = self._execObj._qpc._inputs
        return self._execObj._set("setInputBuffers", slice(inputs), buffers)

    def setOutputBuffers(self, buffers: Sequence[QBuffer]) -> QStatus:
        inputs = self._execObj._qpc._inputs
        return self._execObj._set("setOutputBuffers", slice(inputs, None), buffers)

    def getBuffers(self) -> tuple[QStatus, list[QBuffer]]:
        return self._execObj.getData()


_Taken = tuple[QStatus, InferenceHandle | None]


def _unsigned(id: int) -> int:
    return operator.index(id) % 2**64


def _microseconds(timeoutUs: float) -> int:
    return math.ceil(min(timeoutUs, 2**63))


def _checked(call: str, buffers: Iterable[QBuffer]) -> list[QBuffer]:
    buffers = list(buffers)
    if not all(isinstance(buffer, QBuffer) for buffer in buffers):
        raise TypeError(f"{call} takes a list of qaicrt.QBuffer")
    return buffers


def _as_dmabuf(buffer: object) -> QBuffer:
    """What is no QBuffer, or has a negative offset, becomes one that _core refuses."""
    return buffer if isinstance(buffer, QBuffer) and buffer.offset >= 0 else QBuffer()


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
        if not (0 < numActivations < 2**32 and 0 < setSize < 2**32):
            sizes = f"{numActivations} activations of depth {setSize}"
            raise RuntimeError(f"InferenceSet: a set cannot have {sizes}")
        if "infDataVectorDmaBuf" not in named and not (rest and isinstance(rest[0], Sequence)):
            rest = (None, *rest)
        self._qpc, self._context, self._level = qpc, context, context.getLogLevel()
        self._core = _core.Set.create(
            context._core, qpc._core, devId, setSize, numActivations, *_options(*rest, **named)
        )
        # A program gets back the very object that it submitted, with any attributes it gave it.
        # The first finds that object by the C++ handle; the second keeps it alive meanwhile.
        self._handles = weakref.WeakValueDictionary[int, InferenceHandle]()
        self._latest: dict[int, InferenceHandle] = {}

    def _refuse(self, call: str, cause: str) -> QStatus:
        return self._report(QStatus.QS_INVAL, f"{call}: {cause}".encode())

    def _taken(self, outcome: "_core.Outcome", core: _core.Handle | None) -> _Taken:
        status = self._report(*outcome)
        if core is None:
            return status, None
        handle = self._handles.get(core.address())
        if handle is None:
            handle = self._handles[core.address()] = InferenceHandle(core, self._qpc, self._context)
        self._latest[core.inference()] = handle
        return status, handle

    def _wait(self, call: str, function: Callable[..., Any], *arguments: Any) -> _Taken:
        """Wait for a handle, in a way that Ctrl-C ends. The last argument is the timeout."""
        *others, timeoutUs = arguments
        if not timeoutUs >= 0:
            return self._refuse(call, f"a timeout cannot be {timeoutUs}"), None
        return self._taken(*_native.call(function, (*others, _microseconds(timeoutUs))))

    def getAvailable(self, timeoutUs: int = 0) -> _Taken:
        """Take a handle, waiting for one to be put back."""
        return self._wait("getAvailable", self._core.getAvailable, timeoutUs)

    def getInferenceHandle(self, qbufferDma: QBuffer) -> _Taken:
        """The handle that has this part of a dma-buf, named by any descriptor of it."""
        return self._taken(*self._core.getInferenceHandle(_as_dmabuf(qbufferDma)))

    def submit(
        self, infHandle: InferenceHandle | InferenceVector, id: int = 0, timeoutUs: int = 0
    ) -> QStatus:
        """Queue a handle; or a vector, once a handle is available. A refused one is put back."""
        if isinstance(infHandle, InferenceVector):
            buffers = _checked("an InferenceVector", infHandle.getVector())
            status, handle = self.getAvailable(timeoutUs)
            if handle is None:
                return status
            handle.setBuffers(buffers)
            infHandle = handle
        if not isinstance(infHandle, InferenceHandle):
            return self._refuse("submit", f"{infHandle!r} is not a handle of this set")
        infHandle._id, infHandle._execObj._results = operator.index(id), {}
        outcome = _native.call(self._core.submit, (infHandle._core, _unsigned(id)))
        if not outcome[0]:
            self._latest[infHandle._core.inference()] = infHandle
        return self._report(*outcome)

    def getCompleted(self, timeoutUs: int = 0) -> _Taken:
        """Take any completed inference. One that failed has already been put back."""
        return self._wait("getCompleted", self._core.collect, None, timeoutUs)

    def getCompletedId(self, id: int, timeoutUs: int = 0) -> _Taken:
        """Take a completed inference that has this id, even if it is yet to be submitted."""
        return self._wait("getCompletedId", self._core.collect, _unsigned(id), timeoutUs)

    def putCompleted(self, infHandle: InferenceHandle) -> QStatus:
        """Make a handle available again."""
        if not isinstance(infHandle, InferenceHandle):
            return self._refuse("putCompleted", f"{infHandle!r} is not a handle of this set")
        return self._report(*self._core.putCompleted(infHandle._core))

    def waitForCompletion(self, timeoutUs: int = 0) -> QStatus:
        """Wait for all that was submitted, and put back what nobody has taken."""
        if not timeoutUs >= 0:
            return self._refuse("waitForCompletion", f"a timeout cannot be {timeoutUs}")
        wait = self._core.waitForCompletion
        return self._report(*_native.call(wait, (_microseconds(timeoutUs),)))


def _options(
    infDataVectorDmaBuf: Sequence[Sequence[QBuffer]] | None = None,
    properties: InferenceSetProperties | None = None,
    enableProfiling: bool = False,
) -> tuple[list[list[QBuffer]] | None, bool]:
    """The last arguments of InferenceSet(), as _core takes them."""
    if not isinstance(properties, InferenceSetProperties | None):
        raise TypeError(f"properties must be an InferenceSetProperties, not {properties!r}")
    if infDataVectorDmaBuf is None:
        return None, bool(enableProfiling)
    return [list(map(_as_dmabuf, each)) for each in infDataVectorDmaBuf], bool(enableProfiling)
