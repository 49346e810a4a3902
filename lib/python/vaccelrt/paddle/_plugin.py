# SPDX-License-Identifier: MIT
"""Compiles and loads the plug-in. Paddle is only half imported when it asks for that."""

import ctypes
import importlib.util
import os
import runpy
import sys
from pathlib import Path

from .._compile import PREFIX, FrontEnd

PADDLE_VERSION = "3.3.1"


def front_end() -> FrontEnd:
    spec = importlib.util.find_spec("paddle")
    if not spec or not spec.origin:
        raise RuntimeError(f"vaccel needs PaddlePaddle: pip install paddlepaddle=={PADDLE_VERSION}")
    paddle = Path(spec.origin).parent
    version = runpy.run_path(str(paddle / "version/__init__.py"))["full_version"]
    return FrontEnd(
        name="paddle",
        title="PaddlePaddle plug-in",
        package="paddlepaddle",
        requirement=PADDLE_VERSION,
        is_supported=version.partition("+")[0] == PADDLE_VERSION,
        version=version,
        flags=["-std=c++17", "-Og", "-fPIC", "-fvisibility=hidden", "-DPADDLE_WITH_CUSTOM_DEVICE"],
        headers=[paddle / "include"],
        libraries=[f"-L{paddle / 'libs'}", "-lphi_core", "-lcommon"],
    )


def _load() -> ctypes.CDLL:
    runtime = ctypes.CDLL(str(PREFIX / "lib/libvaccelrt.so.0"))
    if runtime.vaccel_device_count(ctypes.byref(ctypes.c_int())):
        runtime.vaccel_last_error.restype = ctypes.c_char_p
        raise RuntimeError(f"vaccel error: {os.fsdecode(runtime.vaccel_last_error())}")
    return ctypes.CDLL(str(front_end().build()))


def _refuse_at_first_use(reason: Exception) -> None:
    """Paddle looks a device's name up in a list, and would only say that ours is unknown."""
    core = sys.modules["paddle.base.core"]
    list_types = core.get_all_custom_device_type

    class DeviceTypes(list[str]):
        def __contains__(self, name: object) -> bool:
            if name == "vaccel":
                raise RuntimeError(str(reason))
            return super().__contains__(name)

    vars(core)["get_all_custom_device_type"] = lambda: DeviceTypes(list_types())


def _keep_default_device() -> None:
    """Paddle would move programs that name no device to the first plug-in."""
    framework = sys.modules["paddle.base.framework"]
    framework._current_expected_place_()


def initialize(parameters: int) -> None:
    """Fill in the CustomRuntimeParams at this address, if the device can be used."""
    try:
        plugin = _load()
    except (OSError, RuntimeError) as error:
        _refuse_at_first_use(error)
    else:
        _keep_default_device()
        plugin.InitPlugin(ctypes.c_void_p(parameters))
