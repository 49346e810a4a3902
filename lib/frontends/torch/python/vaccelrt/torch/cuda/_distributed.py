# SPDX-License-Identifier: MIT
"""Says that NCCL is there. vaccelrt.torch._distributed makes the groups of that name."""

import types
import zlib

import torch
import torch.distributed as dist
from torch.distributed import distributed_c10d as c10d

from .. import _distributed


class _Options:
    """NCCL's options. Only the stream's priority is used."""

    def __init__(self, is_high_priority_stream: bool = False) -> None:
        self.is_high_priority_stream = is_high_priority_stream
        self.config = types.SimpleNamespace()


class _ProcessGroupNCCL:
    """For a build of PyTorch that lacks the class. No group is an instance of it."""

    Options = _Options


def _hash_tensors(tensors: list[torch.Tensor]) -> int:
    """For the log of TORCH_DISTRIBUTED_DEBUG=DETAIL. PyTorch's own would call the driver."""
    return zlib.crc32(b"".join(bytes(tensor.cpu().untyped_storage()) for tensor in tensors))


def install() -> None:
    if not c10d.is_nccl_available():
        c10d._NCCL_AVAILABLE = True
        dist.ProcessGroupNCCL = c10d.ProcessGroupNCCL = _ProcessGroupNCCL
    torch._C._distributed_c10d._hash_tensors = _hash_tensors
    _distributed.install()
