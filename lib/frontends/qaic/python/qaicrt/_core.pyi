# SPDX-License-Identifier: MIT
# lib/frontends/qaic/module.cpp. A create() that fails raises RuntimeError.
from ._buffers import QBuffer

# A QStatus, and the text that was logged for it.
Outcome = tuple[int, bytes]
Taken = tuple[Outcome, Handle | None]

def getDeviceIds() -> tuple[Outcome, list[int]]: ...
def getDeviceInfo(device: int, /) -> tuple[Outcome, str, tuple[int, int, int, int]]:
    """The name, and the fields of QResourceInfo."""

class Context:
    @staticmethod
    def create(devices: list[int], /) -> Context: ...
    def getId(self) -> int: ...

class Qpc:
    @staticmethod
    def create(path: bytes, symbols: dict[str, str], /) -> Qpc: ...
    def mappings(self) -> list[tuple[bytes, int, int, bool, int, int, list[int]]]:
        """The name, ioType, size, isPartialBufferAllowed, dataType, vaccel_type and shape."""

    def descriptor(self) -> bytes: ...

class Handle:
    """A reference to an InferenceHandle and its ExecObj. One handle may have several."""

    def address(self) -> int:
        """The same for all references to one handle."""

    def inference(self) -> int:
        """The runtime's inference that it last used."""

    def id(self) -> int: ...
    def setBuffers(
        self,
        call: str,
        first: int,
        end: int,
        buffers: list[QBuffer],
        dimensions: list[tuple[int, list[int]]] | None,
        /,
    ) -> Outcome: ...
    def wait(self, timeoutMs: int, /) -> Outcome: ...
    def fill(self, index: int, buffer: QBuffer, /) -> None:
        """Supply one buffer that is missing."""

    def buffers(self) -> list[QBuffer | None]: ...
    def result(self, index: int, /) -> tuple[bytearray, int, list[int]] | None:
        """A copy of an output that was given no buffer, with its vaccel_type and its shape."""

    def profile(self) -> tuple[int, int, int, int, int]:
        """A QStatus, and the fields of ProfilingInfo."""

class Program:
    @staticmethod
    def create(context: Context, device: int | None, qpc: Qpc, devMapping: str, /) -> Program: ...
    def execObj(self, context: Context, /) -> Handle: ...
    def load(self) -> Outcome: ...
    def unload(self) -> Outcome: ...
    def activate(self) -> Outcome: ...
    def deactivate(self) -> Outcome: ...

class Queue:
    @staticmethod
    def create(context: Context, device: int | None, /) -> Queue: ...
    def enqueue(self, handle: Handle, /) -> Outcome: ...

class Set:
    @staticmethod
    def create(
        context: Context,
        qpc: Qpc,
        device: int | None,
        setSize: int,
        numActivations: int,
        dmaBufs: list[list[QBuffer]] | None,
        profiling: bool,
        /,
    ) -> Set: ...
    def getAvailable(self, timeoutUs: int, /) -> Taken: ...
    def getInferenceHandle(self, buffer: QBuffer, /) -> Taken: ...
    def submit(self, handle: Handle, id: int, /) -> Outcome: ...
    def collect(self, id: int | None, timeoutUs: int, /) -> Taken: ...
    def putCompleted(self, handle: Handle, /) -> Outcome: ...
    def waitForCompletion(self, timeoutUs: int, /) -> Outcome: ...
