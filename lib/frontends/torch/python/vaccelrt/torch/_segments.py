# SPDX-License-Identifier: MIT
"""The allocator's segments and their blocks, as PyTorch's memory snapshots list them."""

import itertools
from collections.abc import Iterator
from operator import itemgetter
from typing import Any

import torch

from .devices import device_count
from .streams import default_stream

Record = dict[str, Any]

# In the order of enum vaccel_block_state.
_STATES = "inactive", "active_allocated", "active_pending_free"
# The runtime keeps allocations up to 1 MiB together, in segments of this size.
_SMALL_SEGMENT = 2 << 20


def _of_device(device: int, frames: dict[int, list[Record]]) -> Iterator[Record]:
    rows = torch.ops.vaccel.memory_blocks(device)
    default = default_stream(device)._handle if rows else 0
    for (segment, stream, pool), group in itertools.groupby(sorted(rows), itemgetter(0, 1, 6)):
        blocks = [
            {
                "address": address,
                "size": size,
                "requested_size": requested,
                "state": _STATES[state],
                "frames": frames.get(address, []),
            }
            for _, _, address, size, requested, state, _ in group
        ]
        active = [block for block in blocks if block["state"] != "inactive"]
        total = sum(block["size"] for block in blocks)
        yield {
            "device": device,
            "address": segment,
            "stream": 0 if stream == default else stream,
            "total_size": total,
            "allocated_size": sum(b["size"] for b in active if b["state"] == "active_allocated"),
            "active_size": sum(block["size"] for block in active),
            "requested_size": sum(block["requested_size"] for block in active),
            "segment_type": "small" if total <= _SMALL_SEGMENT else "large",
            "segment_pool_id": tuple(torch.ops.vaccel.pool_id(pool)),
            "is_expandable": False,
            "frames": [],
            "blocks": blocks,
        }


def segments(pool: tuple[int, ...] | None, frames: dict[int, list[Record]]) -> list[Record]:
    """Those of one private pool, or all. `frames` has the stack of each address's allocation."""
    found = (each for device in range(device_count()) for each in _of_device(device, frames))
    return [each for each in found if pool in (None, each["segment_pool_id"])]
