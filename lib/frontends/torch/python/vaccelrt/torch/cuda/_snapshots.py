# SPDX-License-Identifier: MIT
"""Memory snapshots and their history, in the form that PyTorch's viewer reads."""

import itertools
from collections.abc import Iterator
from typing import Any

import torch

from . import _patch

Record = dict[str, Any]

# In the order of enum vaccel_block_state.
_STATES = "inactive", "active_allocated", "active_pending_free"
# The runtime keeps allocations up to 1 MiB together, in segments of this size.
_SMALL_SEGMENT = 2 << 20
_skipped_actions: set[str] = set()


def _history(live: bool) -> Iterator[tuple[int, Record]]:
    """Each event with its device. A free has a negative size."""
    rows, files, functions, lines = torch.ops.vaccel.read_memory_history(live)
    for device, address, size, stream, time, *stack in rows:
        frames = [{"filename": files[i], "name": functions[i], "line": lines[i]} for i in stack]
        event = {"addr": address, "size": size, "stream": stream, "time_us": time, "frames": frames}
        yield device, event | {"compile_context": "N/A", "user_metadata": "", "pool_id": (0, 0)}


def _segments(device: int, frames: dict[int, list[Record]]) -> Iterator[Record]:
    rows = torch.ops.vaccel.memory_blocks(device)
    default_stream = torch.cuda.default_stream(device)._handle if rows else 0
    for (segment, stream), group in itertools.groupby(sorted(rows), lambda row: row[:2]):
        blocks = [
            {
                "address": address,
                "size": size,
                "requested_size": requested,
                "state": _STATES[state],
                "frames": frames.get(address, []),
            }
            for _, _, address, size, requested, state in group
        ]
        active = [block for block in blocks if block["state"] != "inactive"]
        total = sum(block["size"] for block in blocks)
        yield {
            "device": device,
            "address": segment,
            "stream": 0 if stream == default_stream else stream,
            "total_size": total,
            "allocated_size": sum(b["size"] for b in active if b["state"] == "active_allocated"),
            "active_size": sum(block["size"] for block in active),
            "requested_size": sum(block["requested_size"] for block in active),
            "segment_type": "small" if total <= _SMALL_SEGMENT else "large",
            "segment_pool_id": (0, 0),
            "is_expandable": False,
            "frames": [],
            "blocks": blocks,
        }


def _snapshot(pool: object = None) -> Record:
    devices = range(torch.cuda.device_count())
    frames = {event["addr"]: event["frames"] for _, event in _history(live=True)}
    traces: list[list[Record]] = [[] for _ in devices]
    for device, event in _history(live=False):
        actions = ["alloc"] if event["size"] > 0 else ["free_requested", "free_completed"]
        traces[device] += [
            event | {"action": action, "size": abs(event["size"])}
            for action in actions
            if action not in _skipped_actions
        ]
    return {
        "segments": [segment for device in devices for segment in _segments(device, frames)],
        "device_traces": traces,
        "allocator_settings": {},
        "external_annotations": [],
    }


def _record(
    enabled: str | None,
    context: str | None,
    stacks: str,
    capacity: int,
    clear: bool,
    compile_context: bool = False,
    annotations: bool = False,
    skipped: tuple[str, ...] = (),
    *newer_options: object,
) -> None:
    """`enabled` and `context` say what gets an event, and a stack: "state", "alloc" or "all"."""
    _skipped_actions.clear()
    _skipped_actions.update(skipped)
    torch.ops.vaccel.record_memory_history(
        bool(enabled), capacity if enabled == "all" else 0, bool(context), context == "all", clear
    )


def _record_as_of_old(
    enabled: bool,
    context: bool,
    capacity: int,
    event_context: bool,
    with_cpp: bool,
    clear: bool,
    *newer_options: object,
) -> None:
    torch.ops.vaccel.record_memory_history(enabled, capacity, context, event_context, clear)


def install() -> None:
    _patch.bind(
        _cuda_memorySnapshot=_snapshot,
        _cuda_record_memory_history=_record,
        _cuda_record_memory_history_legacy=_record_as_of_old,
        _cuda_isHistoryEnabled=torch.ops.vaccel.memory_history_is_on,
        _cuda_memoryMetadataSupported=lambda: False,
    )
