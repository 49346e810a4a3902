# SPDX-License-Identifier: MIT
"""NVTX ranges, which go to `vaccel trace`, and torch.profiler, which must do without CUPTI."""

import ctypes
import functools
import types
from collections.abc import Callable
from typing import Any

import torch

from .. import _loader


def _annotation(name: str, result: Any) -> Callable[[str], Any]:
    function = _loader.runtime()[f"vaccel_trace_{name}"]
    function.restype = result
    return lambda text: function(text.encode(errors="replace"))


def _install_nvtx() -> None:
    runtime = _loader.runtime()
    start = _annotation("range_start", ctypes.c_uint64)

    def end(number: int, stream: int = 0) -> None:
        runtime.vaccel_trace_range_end(ctypes.c_uint64(number))

    torch.cuda.nvtx._nvtx = torch._C._nvtx = types.SimpleNamespace(
        rangePushA=_annotation("range_push", ctypes.c_int),
        rangePop=runtime.vaccel_trace_range_pop,
        rangeStartA=start,
        rangeEnd=end,
        deviceRangeStart=lambda text, stream: start(text),
        deviceRangeEnd=end,
        markA=_annotation("mark", None),
    )


def _install_profiler() -> None:
    """Where Kineto lacks CUDA, PyTorch times each operator with events, beside the CPU's times."""
    profiler, activity = torch.autograd.profiler, torch.profiler.ProfilerActivity
    profiler._supported_activities = lambda: {activity.CPU}
    torch.autograd._supported_activities = lambda: {activity.CPU, activity.CUDA}
    configure = profiler.profile.__init__

    @functools.wraps(configure)
    def configure_with_cpu(*args: Any, **options: Any) -> None:
        configure(*args, **options | {"use_cpu": True})

    profiler.profile.__init__ = configure_with_cpu


def install() -> None:
    _install_nvtx()
    _install_profiler()
