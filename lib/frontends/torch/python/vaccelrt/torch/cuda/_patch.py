# SPDX-License-Identifier: MIT
"""How our functions take the place of PyTorch's, and how the rest of CUDA is refused."""

import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any, NoReturn

import torch

# The functions of torch._C that would call NVIDIA's libraries.
_BINDING_PREFIXES = "_cuda_", "_nccl_", "_gds_"
# These only read what PyTorch was built with, or a setting of its own.
_HARMLESS = "CompiledVersion", "_cudnn_benchmark_limit", "_conv_benchmark_empty_cache"

# Public names of torch.cuda, by what they would need.
_UNSUPPORTED = {
    "describes a graph only by debug_dump()": "export_graph_data",
    "has one allocator": "HostMemPool LocalizedAllocator CUDAPluggableAllocator "
    "change_current_allocator",
    "runs no CUDA code": "GreenContext current_blas_handle current_solver_handle _compile_kernel",
    "has no NVML": "list_gpu_processes memory_usage power_draw temperature utilization",
}


def refusal(name: str, reason: str = "does not provide it") -> Callable[..., NoReturn]:
    def refuse(*args: object, **kwargs: object) -> NoReturn:
        raise NotImplementedError(f"{name} is not supported: vaccel {reason}.")

    return refuse


def replace(old: object, new: object, name: str | None = None) -> None:
    """Replace `old` in every module of PyTorch's or ours that has imported it under its name."""
    name = name or getattr(old, "__name__", "")
    for module_name, module in list(sys.modules.items()):
        if module_name.startswith(("torch", "vaccelrt.torch")):
            names = getattr(module, "__dict__", {})
            if names.get(name) is old:
                names[name] = new


def bind(**functions: Callable[..., Any]) -> None:
    """Provide functions of torch._C. A build without CUDA has none of them to begin with."""
    for name, function in functions.items():
        if name in vars(torch._C):
            replace(vars(torch._C)[name], function, name)
        setattr(torch._C, name, function)


def rebase(old: type, base: type) -> Any:
    """Replace a class of PyTorch's by one with the same Python code, over a base of ours."""
    members = {
        name: each for name, each in vars(old).items() if not inspect.isgetsetdescriptor(each)
    }
    new = type(old.__name__, (base,), members)
    # super() finds its class in a cell that all the methods share.
    for member in members.values():
        code = getattr(member, "__code__", None)
        if code and "__class__" in code.co_freevars:
            member.__closure__[code.co_freevars.index("__class__")].cell_contents = new
    replace(old, new)
    # For whoever imported the old class before the mode began.
    old.__new__ = staticmethod(lambda cls, *args, **kwargs: new(*args, **kwargs))  # type: ignore[assignment]
    return new


def refuse_by_default() -> None:
    """So a function that we do not know, as of a newer PyTorch, cannot reach the driver."""

    def is_binding(name: str) -> bool:
        return name.startswith(_BINDING_PREFIXES) and not name.endswith(_HARMLESS)

    def missing_binding(name: str) -> Callable[..., NoReturn]:
        if not is_binding(name):
            raise AttributeError(f"module 'torch._C' has no attribute {name!r}")
        return refusal(f"torch._C.{name}")

    for name, value in list(vars(torch._C).items()):
        if is_binding(name) and not isinstance(value, type):
            bind(**{name: missing_binding(name)})
    torch._C.__getattr__ = missing_binding

    for reason, names in _UNSUPPORTED.items():
        for name in set(names.split()) & set(vars(torch.cuda)):
            old, refuse = getattr(torch.cuda, name), refusal(f"torch.cuda.{name}", reason)
            if isinstance(old, type):
                old.__new__ = staticmethod(refuse)  # type: ignore[method-assign]
            else:
                # Dynamo looks for the __wrapped__ of a context manager.
                replace(old, functools.wraps(old)(refuse), name)
