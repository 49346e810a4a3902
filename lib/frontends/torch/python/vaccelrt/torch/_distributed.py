# SPDX-License-Identifier: MIT
"""Makes the process groups that are asked for as "vaccel" or, in CUDA mode, as "nccl".

PyTorch makes each as a Gloo group, which serves CPU tensors and carries bytes between machines.
The C++ back end then takes its place for our tensors: see distributed/group.h.
"""

import functools
import inspect
import multiprocessing.util
import os
import sys
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed import distributed_c10d as c10d

from . import _loader, _pipelining


def _by_device(backend: str) -> dict[str, str]:
    """In CUDA mode, "vaccel" is another name for both "cuda" and "nccl"."""
    backend = backend.replace("vaccel:", f"{_loader.device_type}:")
    return dict(c10d.BackendConfig(dist.Backend(backend)).get_device_backend_map())


def _joined(backends: dict[str, str]) -> str:
    return ",".join(f"{device}:{name}" for device, name in backends.items())


@functools.cache
def _own_name(backend: str) -> str | None:
    """What a group of `backend` calls our back end, if it asks for that."""
    is_cuda = _loader.device_type == "cuda"
    if not is_cuda and "vaccel" not in backend:
        return None
    if _by_device(backend).get(_loader.device_type, "").startswith(("nccl", "vaccel")):
        return "nccl" if is_cuda else "vaccel"
    return None


def _likely_device(bound: torch.device | None, global_rank: int) -> int:
    """Programs often choose their device after making a group. A wrong guess costs only copies."""
    module: Any = torch.get_device_module(_loader.device_type)
    module._lazy_init()
    if bound is not None and bound.type != "cpu":
        return bound.index
    if (current := module.current_device()) or torch.ops.vaccel.device_in_use(current):
        return int(current)
    return int(int(os.environ.get("LOCAL_RANK", global_rank)) % module.device_count())


def _connect(group: Any, name: str, bound: torch.device | None, options: Any) -> None:
    device = _likely_device(bound, dist.get_rank() if dist.is_initialized() else group.rank())
    is_urgent = bool(getattr(options, "is_high_priority_stream", False))
    torch.ops.vaccel.connect_group(group.boxed(), name, device, is_urgent)


def _roll_call(arguments: dict[str, Any]) -> None:
    """Gloo would not say which rank is missing."""
    rank, timeout = arguments["group_rank"], arguments.get("timeout")
    if rank is None or not isinstance(timeout, timedelta):
        return
    _loader.load()
    store = dist.PrefixStore(f"{arguments['group_name']}/", arguments["store"])
    group = dist.ProcessGroup(store, rank, arguments["group_size"])
    torch.ops.vaccel.roll_call(group.boxed(), timeout // timedelta(milliseconds=1))


def _avoid_stale_addresses(arguments: dict[str, Any]) -> None:
    """A store outlives its groups, and Gloo would dial the addresses of the last with this name."""
    store, rank = arguments["store"], arguments["group_rank"]
    if rank is None:
        return
    if (count := store.add(f"vaccel/groups/{arguments['group_name']}/{rank}", 1)) > 1:
        arguments["store"] = dist.PrefixStore(f"vaccel/{count}", store)


def _avoid_nccl_members() -> None:
    """PyTorch 2.13 makes and splits groups through members that a plain Backend lacks there."""
    c10d._get_split_source = lambda *args: None
    if not hasattr(torch._C._distributed_c10d.Backend, "options"):
        torch._C._distributed_c10d.Backend.options = None


def _leave_groups() -> None:
    """The other ranks may need what this one has queued, unless it ends with an exception."""
    if _loader.is_initialized():
        for group in filter(lambda group: type(group) is dist.ProcessGroup, c10d._world.pg_map):
            torch.ops.vaccel.leave_group(group.boxed(), hasattr(sys, "last_value"))


@functools.cache
def _leave_groups_at_exit(process: int) -> None:
    """Unlike atexit, this also runs in a process that multiprocessing has forked."""
    multiprocessing.util.Finalize(None, _leave_groups, exitpriority=-1)


def _make_groups() -> None:
    make_group = c10d._new_process_group_helper
    signature = inspect.signature(make_group)

    @functools.wraps(make_group)
    def make_group_on_gloo(*args: Any, **kwargs: Any) -> Any:
        arguments = signature.bind(*args, **kwargs).arguments
        asked = arguments["backend"]
        _leave_groups_at_exit(os.getpid())
        _pipelining.install()
        if not (name := _own_name(asked)):
            if _loader.device_type == "cuda" and "vaccel:" in asked:
                arguments["backend"] = _joined(_by_device(asked))
            return make_group(**arguments)
        _avoid_nccl_members()
        _avoid_stale_addresses(arguments)
        _roll_call(arguments)
        backends = _by_device(asked)
        used = _joined({"cpu": "gloo", **backends, _loader.device_type: "gloo"})
        group, store = make_group(**arguments | {"backend": used, "backend_options": None})
        if store is not None:
            c10d._world.pg_map[group] = asked, store
            c10d._world.pg_backend_config[group] = _joined(backends)
            _connect(group, name, arguments.get("device_id"), arguments.get("backend_options"))
        return group, store

    c10d._new_process_group_helper = make_group_on_gloo


def _name_of(group: Any) -> str | None:
    backend, _ = c10d._world.pg_map.get(group, ("gloo", None))
    return _own_name(backend)


def _split_groups() -> None:
    split = dist.ProcessGroup.split_group

    @functools.wraps(split)
    def split_and_connect(parent: Any, *args: Any, **kwargs: Any) -> Any:
        if not (name := _name_of(parent)):
            return split(parent, *args, **kwargs)
        # The new group needs Gloo, whatever devices it is for, and Gloo takes no NCCL options.
        kwargs.pop("device_types", None)
        options = kwargs.pop("opts", None)
        if (group := split(parent, *args, **kwargs)) is not None:
            _connect(group, name, parent.bound_device_id, options)
        return group

    dist.ProcessGroup.split_group = split_and_connect


def _keep_objects_on_device() -> None:
    """Object collectives and barriers take the CPU if they can. NCCL's cannot, and so they wait."""
    choose = c10d._get_object_coll_device

    @functools.wraps(choose)
    def choose_as_asked(group: Any = None) -> str:
        group = group or c10d._get_default_group()
        if _name_of(group) and "cpu:" not in c10d._world.pg_backend_config[group]:
            return _loader.device_type
        return choose(group)

    c10d._get_object_coll_device = choose_as_asked


@functools.cache
def _wrap_pytorch() -> None:
    _make_groups()
    _split_groups()
    _keep_objects_on_device()


def install() -> None:
    """CUDA mode may call this a second time."""
    # Not register_backend(): with any plug-in, PyTorch 2.13 gives "cpu:gloo" no default back end.
    if "vaccel" not in dist.Backend.backend_list:
        dist.Backend.backend_list.append("vaccel")
    dist.Backend.backend_capability["vaccel"] = [_loader.device_type]
    _own_name.cache_clear()
    _wrap_pytorch()


def default_to_gloo() -> None:
    """Outside CUDA mode, a program that names no back end may never use the device."""
    dist.Backend.backend_capability[dist.Backend.GLOO].append("vaccel")
    dist.Backend.default_device_backend_map["vaccel"] = dist.Backend.GLOO
    configure = c10d.BackendConfig.__init__

    # init_process_group() with no back end would otherwise refuse CPU tensors.
    @functools.wraps(configure)
    def configure_with_cpu(self: Any, *args: Any, **kwargs: Any) -> None:
        configure(self, *args, **kwargs)
        if self.device_backend_map.get("vaccel") == dist.Backend.GLOO:
            self.device_backend_map.setdefault("cpu", dist.Backend.GLOO)

    c10d.BackendConfig.__init__ = configure_with_cpu
