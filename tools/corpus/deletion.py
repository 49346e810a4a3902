# SPDX-License-Identifier: MIT
"""Deletes one of a library's waits or record_stream calls while it runs."""

import ctypes
import gc
import linecache
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

import torch

_CALLS = "wait", "wait_event", "wait_stream", "synchronize", "record_stream"


def _replace(owner: Any, name: str, function: Callable[..., Any]) -> None:
    try:
        setattr(owner, name, function)
    except TypeError:  # torch.Stream and torch.Event are written in C, and refuse that.
        gc.get_referents(vars(owner))[0][name] = function
        ctypes.pythonapi.PyType_Modified(ctypes.py_object(owner))


def intercept(folder: str, deleted: str | None) -> dict[str, str]:
    """Make the call at `deleted`, a FILE:LINE under `folder`, do nothing.

    The result fills with the calls that the library makes from now on: FILE:LINE and its text.
    """
    reached: dict[str, str] = {}

    def wrap(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            frame: FrameType = sys._getframe(1)
            # A library's own wrapper, such as DeepSpeed's synchronize(), stands for its callers.
            while frame.f_code.co_name == name and frame.f_back:
                frame = frame.f_back
            file, number = frame.f_code.co_filename, frame.f_lineno
            if file.startswith(f"{folder}/"):
                line = f"{file.removeprefix(f'{folder}/')}:{number}"
                reached[line] = linecache.getline(file, number).strip()
                if line == deleted:
                    return None
            return function(*args, **kwargs)

        return call

    owners = [torch.cuda, torch.accelerator, torch.Tensor]
    owners += [torch.cuda.Stream, torch.cuda.Event, torch.Stream, torch.Event]
    calls = [(o, name, getattr(o, name)) for o in owners for name in _CALLS if hasattr(o, name)]
    for owner, name, function in calls:
        _replace(owner, name, wrap(name, function))
    return reached
