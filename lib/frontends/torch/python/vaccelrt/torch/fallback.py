# SPDX-License-Identifier: MIT
"""Which operators ran on the device and which on the CPU, and whether the CPU is allowed."""

from typing import NamedTuple

import torch

from . import _loader


class OperatorCounts(NamedTuple):
    """Calls by operator name. Allocations and views compute nothing, and are not counted."""

    device: dict[str, int]
    cpu: dict[str, int]


def operator_counts(reset: bool = False) -> OperatorCounts:
    """The calls in this process, since the last time that `reset` was given."""
    _loader.init()
    counts = torch.ops.vaccel.operator_counts
    return OperatorCounts(device=counts(False, reset), cpu=counts(True, reset))


class allow_fallback:
    """Allow the CPU fallback, or make it a NotImplementedError, in every thread.

    As a context manager, this restores the setting afterwards.
    """

    def __init__(self, allowed: bool) -> None:
        _loader.init()
        self._before = torch.ops.vaccel.allow_fallback(allowed)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        torch.ops.vaccel.allow_fallback(self._before)
