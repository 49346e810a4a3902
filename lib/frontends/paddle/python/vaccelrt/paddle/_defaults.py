# SPDX-License-Identifier: MIT
"""Keeps programs that never ask for vaccel on the CPU: Paddle would use any installed plug-in."""

import os
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

# Modules and functions that take any plug-in for a card with collectives, graphs or CUDA's names.
_WANT_A_CARD = (
    "paddle.distributed.launch.",
    "paddle.device.cuda.graphs.",
    "paddle.device.is_bf16_supported",
    "paddle.cuda.is_available",
    "paddle.cuda.is_initialized",
    "paddle.cuda.device_count",
)


def _current_place() -> Any:
    return sys.modules["paddle.base.framework"]._current_expected_place_()


def keep_default_device() -> None:
    """Settle the default device now, or Paddle would choose the first plug-in."""
    _current_place()


def seed_devices_with_the_cpu() -> None:
    """Make paddle.seed() reach the devices before set_device() too, as it reaches GPUs."""
    core = sys.modules["paddle.base.core"]
    manual_seed, count = core.Generator.manual_seed, core.get_custom_device_count

    def seed_all(self: Any, seed: int) -> Any:
        if self is core.default_cpu_generator():
            for device in range(count("vaccel")):
                place = core.CustomPlace("vaccel", device)
                manual_seed(core.default_custom_device_generator(place), seed)
        return manual_seed(self, seed)

    core.Generator.manual_seed = seed_all


def _is_hidden_from(frame: FrameType | None) -> bool:
    """Whether a program that has not chosen vaccel is asking through one of _WANT_A_CARD."""
    if "VACCEL_VISIBLE_DEVICES" in os.environ:
        return False
    while frame and (module := str(frame.f_globals.get("__name__"))).startswith("paddle."):
        if f"{module}.{frame.f_code.co_name}".startswith(_WANT_A_CARD):
            return not isinstance(_current_place(), sys.modules["paddle.base.core"].CustomPlace)
        frame = frame.f_back
    return False


def hide_where_unsupported() -> None:
    """Let a CPU program's launcher, and its tests for CUDA, see no plug-in."""
    core = sys.modules["paddle.base.core"]
    list_types: Callable[[], list[str]] = core.get_all_custom_device_type
    count: Callable[[str], int] = core.get_custom_device_count

    def visible_types() -> list[str]:
        hidden = _is_hidden_from(sys._getframe().f_back)
        return [name for name in list_types() if name != "vaccel" or not hidden]

    def visible_count(name: str) -> int:
        return 0 if name == "vaccel" and _is_hidden_from(sys._getframe().f_back) else count(name)

    vars(core).update(
        get_all_custom_device_type=visible_types, get_custom_device_count=visible_count
    )
