# SPDX-License-Identifier: MIT
"""Lets Ctrl-C end a blocked call. The back end's interrupt.cpp calls these as operators."""

import atexit
import ctypes
import signal
import sys
import threading

import torch


def _handle_signals() -> None:
    ctypes.pythonapi.PyErr_CheckSignals()


def _ends_backward(signals: int) -> bool:
    """Whether a backward pass should fail, after SIGINT came so many times.

    Only if the main thread waits for one. A handler of the program's own may not want to stop
    it, and cannot be asked from this thread, so it then takes a second signal.
    """
    frame = sys._current_frames().get(threading.main_thread().ident or 0)
    if not frame or frame.f_code.co_name != "_engine_run_backward":
        return False
    return signals > 1 or signal.getsignal(signal.SIGINT) is signal.default_int_handler


def install(back_end: ctypes.CDLL) -> None:
    library = torch.library.Library("vaccel", "FRAGMENT")
    for schema, function in (
        ("_handle_signals() -> ()", _handle_signals),
        ("_ends_backward(int signals) -> bool", _ends_backward),
    ):
        library.impl(library.define(schema), function, "CPU")
    atexit.register(library._destroy)
    ctypes.pythonapi.Py_AddPendingCall(back_end.vaccel_torch_watch_main_thread, None)
