# SPDX-License-Identifier: MIT
"""The native Python interface of vaccel, an AI accelerator that needs no hardware.

PyTorch imports this package whenever it is itself imported, so nothing is loaded until a name is
used. __init__.pyi lists the names.

From the top down, each layer using only those below it:

    _model, ops, _graph  ONNX models, inference sets, operators and graphs
    _tensor, _types      tensors, and their exchange with NumPy and DLPack
    _stream, _device     streams, events, devices and contexts
    _await               waiting on an asyncio event loop
    _ffi, _library       the C functions with Python's values, errors and handles
    _c                   made by cffi from include/vaccel when the package is built
    _native              C for what cffi lacks: Ctrl-C, callbacks during exit, DLPack capsules

The package is also an installation prefix, with bin, lib, include and share. The packages acl and
qaicrt, and the PyTorch and Paddle front ends that _compile builds, all use the runtime in it.
"""

import importlib

_MODULES = {
    "_ffi": "CaptureError Error InvalidArgument NotFound OutOfMemory TimedOut Unsupported "
    "__version__",
    "_device": "Context DeviceInfo Fault current_context current_device device device_count "
    "device_info inject memory_stats set_device synchronize trim_memory",
    "_stream": "Event Gate Stream batch current_stream default_stream streams",
    "_tensor": "Tensor empty from_dlpack full import_dmabuf tensor zeros",
    "_graph": "Graph Pool",
    "_model": "DmaBuf Inference InferenceInfo InferenceSet Model Plan Port",
    "ops": "Operator",
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names.split()}
__all__ = [*(name for name in _HOMES if not name.startswith("_")), "ops"]


def __getattr__(name: str) -> object:
    if name == "ops":
        return importlib.import_module(".ops", __name__)
    if name not in _HOMES:
        raise AttributeError(f"module 'vaccelrt' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f".{_HOMES[name]}", __name__), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
