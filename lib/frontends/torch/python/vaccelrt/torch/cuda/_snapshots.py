# SPDX-License-Identifier: MIT
"""Memory snapshots and their history, in the form that PyTorch's viewer reads."""

from collections.abc import Iterator

import torch

from .._segments import Record, segments
from . import _patch

_skipped_actions: set[str] = set()


def _history(live: bool) -> Iterator[tuple[int, Record]]:
    """Each event with its device. A free has a negative size."""
    rows, files, functions, lines = torch.ops.vaccel.read_memory_history(live)
    for device, address, size, stream, time, *stack in rows:
        frames = [{"filename": files[i], "name": functions[i], "line": lines[i]} for i in stack]
        event = {"addr": address, "size": size, "stream": stream, "time_us": time, "frames": frames}
        yield device, event | {"compile_context": "N/A", "user_metadata": "", "pool_id": (0, 0)}


def _snapshot(request: tuple[int, ...] | None = None) -> Record:
    """`request` starts with the id of the only pool to show, or with (0, 0) for all memory."""
    pool = request[:2] if request and any(request[:2]) else None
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
        "segments": segments(pool, frames),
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
