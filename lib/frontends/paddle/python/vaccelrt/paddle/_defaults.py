# SPDX-License-Identifier: MIT
"""Keeps programs that never ask for vaccel on the CPU: Paddle would use any installed plug-in."""

import functools
import importlib
import os
import sys
import traceback
from collections.abc import Callable
from types import FrameType, ModuleType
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


def is_default_device() -> bool:
    """Whether the user has asked for that, or Paddle's launcher has given this worker a device."""
    asked = os.environ.get("VACCEL_PADDLE_DEFAULT", "") not in ("", "0")
    return asked or os.environ.get("PADDLE_XCCL_BACKEND") == "vaccel"


def settle_default_device() -> None:
    """Paddle chooses the first plug-in, unless it has chosen before that is loaded."""
    if not is_default_device():
        _current_place()


def _on_each_place(action: Callable[[Any], None]) -> None:
    """Act when the current device is set, which the last lines of `import paddle` do too."""
    framework = sys.modules["paddle.base.framework"]
    set_place: Callable[[Any], None] = framework._set_dygraph_tracer_expected_place

    def act_and_set(place: Any) -> None:
        action(place)
        set_place(place)

    vars(framework)["_set_dygraph_tracer_expected_place"] = act_and_set


def when_chosen(action: Callable[[], object]) -> None:
    """Act once, when vaccel first becomes the current device."""
    custom_place = sys.modules["paddle.base.core"].CustomPlace
    once = functools.cache(action)

    def act_on_vaccel(place: Any) -> None:
        if isinstance(place, custom_place) and place.get_device_type() == "vaccel":
            once()

    _on_each_place(act_on_vaccel)


def fail_import(reason: Exception) -> None:
    """For a program that wants vaccel by default, and would otherwise run on the CPU unawares."""

    def fail(_: object) -> None:
        raise RuntimeError(str(reason))

    _on_each_place(fail)


def offer_properties() -> None:
    """Let paddle.device.get_device_properties() ask us, as it asks two vendors that it names."""

    def get_device_properties(device: Any = None) -> Any:
        backend = importlib.import_module("paddle.device.gpgpu_backend")
        place = _current_place()
        if device is None and isinstance(place, sys.modules["paddle.base.core"].CustomPlace):
            device = place
        return backend.get_device_properties(device)

    module = ModuleType("paddle.device.default_backend")
    vars(module)["get_device_properties"] = get_device_properties
    sys.modules[module.__name__] = module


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


def _launches_on_devices(innermost: FrameType) -> bool:
    """Whether the caller is Paddle's launcher with --devices, which makes no sense on the CPU."""
    callers = {frame.f_globals.get("__name__") for frame, _ in traceback.walk_stack(innermost)}
    if "paddle.distributed.launch.main" not in callers:
        return False
    arguments = importlib.import_module("paddle.distributed.launch.context.args_envs")
    if not (devices := arguments.parse_args()[0].devices):
        return False
    # The launcher takes its choice from this list, which it does not pass on to its workers.
    count = max(map(int, devices.split(","))) + 1
    os.environ["VACCEL_VISIBLE_DEVICES"] = ",".join(map(str, range(count)))
    return True


def _is_hidden_from(frame: FrameType | None) -> bool:
    """Whether a program that has not chosen vaccel is asking through one of _WANT_A_CARD."""
    if "VACCEL_VISIBLE_DEVICES" in os.environ:
        return False
    while frame and (module := str(frame.f_globals.get("__name__"))).startswith("paddle."):
        if f"{module}.{frame.f_code.co_name}".startswith(_WANT_A_CARD):
            if _launches_on_devices(frame) or is_default_device():
                return False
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
