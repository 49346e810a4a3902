# SPDX-License-Identifier: MIT
"""Compiles and loads the plug-in. Paddle is only half imported when it asks for that."""

import ctypes
import errno
import importlib.util
import os
import runpy
import sys
from pathlib import Path
from typing import NoReturn

from .._compile import PREFIX, FrontEnd
from . import _attention, _collectives, _defaults, _graphs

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


def _device_list(setting: str) -> list[int] | None:
    text = os.environ.get(setting, "all")
    try:
        return None if text == "all" else [int(word) for word in text.split(",") if word.strip()]
    except ValueError:
        raise RuntimeError(f"{setting}={text} is not a list of numbers.") from None


def _select_devices(runtime: ctypes.CDLL) -> int:
    """Paddle's launcher numbers its workers' devices by their places among the visible ones."""
    visible = _device_list("VACCEL_VISIBLE_DEVICES")
    # Unless the user has said how many embedded devices there are, those that are named exist.
    if named := visible or _device_list("FLAGS_selected_vaccels"):
        os.environ.setdefault("VACCEL_DEVICES", str(max(0, *named) + 1))
    if visible is None:
        return 0
    array = (ctypes.c_int * len(visible))(*visible)
    status: int = runtime.vaccel_select_devices(array, ctypes.c_size_t(len(visible)))
    # A program that has already opened a device keeps the numbers that it has.
    return 0 if status == -errno.EBUSY else status


def _load() -> ctypes.CDLL:
    runtime = ctypes.CDLL(str(PREFIX / "lib/libvaccelrt.so.0"))
    count = ctypes.c_int()
    if _select_devices(runtime) or runtime.vaccel_device_count(ctypes.byref(count)):
        runtime.vaccel_last_error.restype = ctypes.c_char_p
        raise RuntimeError(f"vaccel error: {os.fsdecode(runtime.vaccel_last_error())}")
    return ctypes.CDLL(str(front_end().build()))


def _refuse_at_first_use(reason: Exception) -> None:
    """Make set_device("vaccel") raise `reason`. Paddle would only say that the name is unknown."""
    core = sys.modules["paddle.base.core"]
    list_types = core.get_all_custom_device_type

    class DeviceTypes(list[str]):
        def __contains__(self, name: object) -> bool:
            if name == "vaccel":
                raise RuntimeError(str(reason))
            return super().__contains__(name)

    vars(core)["get_all_custom_device_type"] = lambda: DeviceTypes(list_types())


def raise_on_return(pending: list[BaseException]) -> None:
    """Raise the pending exception in the frame that called Paddle, as soon as Paddle returns.

    Paddle turns whatever a plug-in throws into an OSError, which `except KeyboardInterrupt` would
    miss. Only a trace function can replace an exception that is on its way.
    """
    frame = sys._getframe(1)

    def trace(*_: object) -> NoReturn:
        frame.f_trace_opcodes = False
        raise pending.pop()

    frame.f_trace, frame.f_trace_opcodes = trace, True
    sys.settrace(lambda *_: None)


def initialize(parameters: int, interrupted: int) -> None:
    """Fill in the CustomRuntimeParams, if the device can be used. The loader passes addresses."""
    try:
        plugin = _load()
    except (OSError, RuntimeError) as error:
        _refuse_at_first_use(error)
        if _defaults.is_default_device():
            _defaults.fail_import(error)
    else:
        _defaults.settle_default_device()
        _defaults.seed_devices_with_the_cpu()
        _defaults.when_chosen(_attention.install)
        _defaults.when_chosen(_graphs.install)
        _defaults.when_chosen(lambda: _collectives.install(plugin))
        _defaults.offer_properties()
        _defaults.hide_where_unsupported()
        ctypes.c_void_p.in_dll(plugin, "vaccel_paddle_interrupted").value = interrupted
        plugin.InitPlugin(ctypes.c_void_p(parameters))
