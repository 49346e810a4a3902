# SPDX-License-Identifier: MIT
"""What paddle.distributed has only for NCCL, though the plug-in's hooks can do it."""

import ctypes
import os
import sys
from typing import Any


def _tell_spawned_ranks_their_backend() -> None:
    """spawn() chooses xccl and does not say so, so its ranks would start on the CPU."""
    spawn = sys.modules["paddle.distributed.spawn"]
    prepare = spawn._prepare_trainer_env

    def with_backend(cluster: Any, trainer: Any, backend: str | None = None) -> Any:
        settings = prepare(cluster, trainer, backend)
        return settings | {"PADDLE_DISTRI_BACKEND": backend} if backend == "xccl" else settings

    vars(spawn)["_prepare_trainer_env"] = with_backend


def install(plugin: ctypes.CDLL) -> None:
    core = sys.modules["paddle.base.core"]
    plugin.vaccel_last_error.restype = ctypes.c_char_p

    def begin_group(_: Any) -> None:
        plugin.vaccel_paddle_begin_group()

    def end_group(_: Any, tasks: Any = None) -> None:
        if plugin.vaccel_paddle_end_group():
            raise OSError(f"vaccel: {os.fsdecode(plugin.vaccel_last_error())}")

    # For batch_isend_irecv(), and so for pipelines.
    core.ProcessGroupCustom._start_coalescing = begin_group
    core.ProcessGroupCustom._end_coalescing = end_group
    # ReduceOp.AVG asks for this. With no NCCL, Paddle scales the input and adds it up.
    vars(core).setdefault("nccl_version", lambda: 0)
    _tell_spawned_ranks_their_backend()
