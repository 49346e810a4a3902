# SPDX-License-Identifier: MIT
"""Process groups that call themselves "nccl", and run on Gloo."""

import functools
import inspect
import types
from typing import Any

import torch.distributed as dist
from torch.distributed import distributed_c10d as c10d


class _Options:
    """NCCL's options, which Gloo has no use for."""

    def __init__(self, is_high_priority_stream: bool = False) -> None:
        self.is_high_priority_stream = is_high_priority_stream
        self.config = types.SimpleNamespace()


class _ProcessGroupNCCL:
    """For a build of PyTorch that lacks the class. No group is an instance of it."""

    Options = _Options


def _on_gloo(backend: str) -> str:
    """Gloo gets CPU copies of our tensors, so the group must serve the CPU too."""
    devices = c10d.BackendConfig(dist.Backend(backend)).get_device_backend_map()
    if not devices.get("cuda", "").startswith(("nccl", "gloo")):
        return backend
    devices = {"cpu": "gloo", **devices, "cuda": "gloo"}
    return ",".join(f"{device}:{name}" for device, name in devices.items())


def install() -> None:
    if not c10d.is_nccl_available():
        c10d._NCCL_AVAILABLE = True
        dist.ProcessGroupNCCL = c10d.ProcessGroupNCCL = _ProcessGroupNCCL
    make_group = c10d._new_process_group_helper
    signature = inspect.signature(make_group)

    @functools.wraps(make_group)
    def make_group_on_gloo(*args: Any, **kwargs: Any) -> Any:
        arguments = signature.bind(*args, **kwargs).arguments
        asked = arguments["backend"]
        if (used := _on_gloo(asked.replace("vaccel:", "cuda:"))) == asked:
            return make_group(**arguments)
        group, store = make_group(**arguments | {"backend": used, "backend_options": None})
        if store is not None:
            c10d._world.pg_map[group] = asked, store
        return group, store

    c10d._new_process_group_helper = make_group_on_gloo
