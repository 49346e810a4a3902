# SPDX-License-Identifier: MIT
"""Programs, and the queues that run their ExecObjs."""

from collections.abc import Sequence

from vaccelrt import _native

from . import _core
from ._buffers import Qpc
from ._context import Context, Logger
from ._enums import QStatus
from ._set import ExecObj, QAicProgramProperties, QAicQueueProperties


class BufferDimensionsVecRef(list[tuple[int, Sequence[int]]]):
    """An element's size and a shape, for each input and then each output."""


class Program(Logger):
    """A QPC on a device. Its retained state lasts from activate() to deactivate()."""

    def __init__(
        self,
        context: Context,
        devId: int | None,
        qpc: Qpc,
        properties: QAicProgramProperties | None = None,
    ) -> None:
        mapping = properties.devMapping if properties else None
        self._qpc, self._level = qpc, context.getLogLevel()
        self._core = _core.Program.create(context._core, devId, qpc._core, mapping or "")

    def load(self) -> QStatus:
        """Put the weights on the device. An ExecObj's first run does so too."""
        return self._report(*self._core.load())

    def unload(self) -> QStatus:
        return self._report(*_native.call(self._core.unload, ()))

    def activate(self) -> QStatus:
        return self._report(*self._core.activate())

    def deactivate(self) -> QStatus:
        """Wait for what is queued, and free the device's memory. Runs fail until activate()."""
        return self._report(*_native.call(self._core.deactivate, ()))


class Queue(Logger):
    """The ExecObjs of one program run in the order of enqueue(), through whichever queue."""

    def __init__(
        self,
        context: Context,
        devId: int | None = None,
        properties: QAicQueueProperties | None = None,
    ) -> None:
        self._level = context.getLogLevel()
        self._core = _core.Queue.create(context._core, devId)

    def enqueue(self, execObj: ExecObj) -> QStatus:
        """Inputs are read now, and outputs are written by the time of waitForCompletion()."""
        execObj._results = {}
        return self._report(*_native.call(self._core.enqueue, (execObj._handle,)))
