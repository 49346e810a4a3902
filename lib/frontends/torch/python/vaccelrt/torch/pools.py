# SPDX-License-Identifier: MIT
"""Private memory pools, as in torch.cuda."""

import contextlib
import weakref
from collections.abc import Iterator
from typing import TypeAlias

import torch

from . import _loader
from ._segments import Record, segments
from .devices import Device, index_of

PoolId: TypeAlias = tuple[int, int]


def graph_pool_handle() -> PoolId:
    """The id of a new pool, for graphs that are to share their memory."""
    _loader.init()
    return 0, torch.ops.vaccel.pool_new_number()


def _end(pool: PoolId) -> None:
    if not _loader.is_in_bad_fork():
        torch.ops.vaccel.pool_trim(*pool)
        torch.ops.vaccel.pool_release(*pool)


class PoolBase:
    """What torch._C._MemPool is to torch.cuda.MemPool."""

    allocator = None
    allocator_device = None

    def __init__(
        self,
        allocator: object = None,
        is_user_created: bool = True,
        use_on_oom: bool = False,
        no_split: bool = False,
    ) -> None:
        if allocator is not None:
            raise NotImplementedError("A pool's own allocator is not supported: vaccel has one.")
        self._id = graph_pool_handle()
        torch.ops.vaccel.pool_acquire(*self._id, use_on_oom, no_split)
        weakref.finalize(self, _end, self._id).atexit = False

    @property
    def id(self) -> PoolId:
        return self._id

    def use_count(self) -> int:
        """One for this object, and one for each graph and use_mem_pool() that uses the pool."""
        return torch.ops.vaccel.pool_use_count(*self._id)


class MemPool(PoolBase):
    """Memory that goes only to allocations under use_mem_pool(), and to graphs that name it.

    With `use_on_oom`, others may take what is free here once the device is full. With `no_split`,
    each allocation has a segment to itself.
    """

    def __init__(
        self, allocator: object = None, use_on_oom: bool = False, no_split: bool = False
    ) -> None:
        super().__init__(allocator, True, use_on_oom, no_split)

    def snapshot(self, include_traces: bool = True) -> list[Record]:
        return segments(self.id, {})


@contextlib.contextmanager
def use_mem_pool(pool: PoolBase, device: Device = None) -> Iterator[None]:
    """A context in which this thread's allocations on a device come from a pool."""
    index = index_of(device)
    torch.ops.vaccel.pool_begin_route(index, *pool.id, True, False)
    try:
        yield
    finally:
        torch.ops.vaccel.pool_end_route(index, *pool.id)
        torch.ops.vaccel.pool_release(*pool.id)
