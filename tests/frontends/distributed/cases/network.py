# SPDX-License-Identifier: MIT
"""Two ranks that ranks.py has put in two network namespaces."""

import os
from pathlib import Path

import torch
import torch.distributed as dist


def _bytes_received():
    lines = Path("/proc/self/net/dev").read_text().splitlines()
    return sum(int(line.split()[1]) for line in lines if "cable" in line)


def the_bytes_cross_the_network(rank):
    dist.all_gather_object(namespaces := [None, None], os.readlink("/proc/self/ns/net"))
    assert namespaces[0] != namespaces[1]
    before = _bytes_received()
    dist.barrier()
    dist.all_reduce(x := torch.ones(1 << 18, device="cuda"))
    assert x.min().item() == x.max().item() == 2
    assert _bytes_received() - before >= x.nbytes
