# SPDX-License-Identifier: MIT
"""CUDA mode: vaccel takes the place of NVIDIA's driver under PyTorch's device type cuda.

The back end's cuda/mode.h describes the C++ half. Here, torch.cuda keeps PyTorch's own Python
code, and we replace what that code calls: the functions of torch._C, and the stream classes.
"""

import functools
import importlib.machinery
import os
import sys
import warnings
from collections.abc import Callable
from typing import Any

import torch

from ... import _no_driver
from .. import _compiler, _composite, _loader
from . import (
    _aliases,
    _comm,
    _cudart,
    _devices,
    _distributed,
    _graphs,
    _memory,
    _patch,
    _streams,
    _tensor_types,
    _tools,
)


def _hide_nvidias_software() -> None:
    """Libraries then take the paths that are made of PyTorch's own operators."""
    _no_driver.load()
    sys.modules.setdefault("triton", None)  # type: ignore[arg-type]
    # PyTorch's own Triton and CuTe kernels, and those that transformers takes from a hub.
    os.environ["TORCH_DISABLE_NATIVE_JIT"] = "1"
    os.environ.setdefault("USE_HUB_KERNELS", "0")
    torch._C._jit_override_can_fuse_on_gpu(False)
    torch._C._has_cudnn = torch._C._has_cusparselt = torch._C._has_magma = False
    torch.cuda.has_magma = False
    torch.backends.cudnn.m._cudnn = None
    torch.backends.cudnn.m.is_acceptable = lambda tensor: False
    for kind in "flash", "mem_efficient", "cudnn":
        setattr(torch._C, f"_can_use_{kind}_attention", lambda *args: False)
    torch._C._is_flash_attention_available = lambda: False


def _redirect_kernels_after(load: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(load)
    def load_and_redirect(*args: Any, **kwargs: Any) -> Any:
        result = load(*args, **kwargs)
        torch.ops.vaccel.redirect_new_kernels()
        return result

    return load_and_redirect


def _watch_for_new_kernels() -> None:
    """A library such as torchvision registers CUDA kernels of its own as it is loaded."""
    loader: Any = importlib.machinery.ExtensionFileLoader
    loader.exec_module = _redirect_kernels_after(loader.exec_module)
    torch._ops._Ops.load_library = _redirect_kernels_after(torch._ops._Ops.load_library)


def enter() -> None:
    """Enter the mode, for good. This compiles the back end if need be, but opens no device."""
    if _loader.device_type == "cuda":
        return
    if torch.cuda.is_initialized():
        raise RuntimeError("vaccel's CUDA mode cannot start once a GPU is in use")
    _loader.load()
    torch.ops.vaccel.enter_cuda_mode()
    if torch.device("vaccel").type != "cuda":
        raise RuntimeError('vaccel cannot make "vaccel" mean "cuda" in this build of PyTorch')
    _loader.device_type = "cuda"

    _hide_nvidias_software()
    _patch.refuse_by_default()
    for part in _devices, _streams, _memory, _graphs, _tensor_types, _cudart, _comm, _tools:
        part.install()
    _aliases.install()
    _compiler.install()
    if torch.distributed.is_available():
        _distributed.install()
    with warnings.catch_warnings(action="ignore"):  # These replace kernels, on purpose.
        _composite.register("CUDA")
    _watch_for_new_kernels()
