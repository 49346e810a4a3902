# SPDX-License-Identifier: MIT
"""Finding the calls that would make the host wait on a card, as in torch.cuda."""

import torch

from . import _loader

_MODES = {"default": 0, "warn": 1, "error": 2}


def set_sync_debug_mode(debug_mode: int | str) -> None:
    """In every thread: 0 or "default" allows them, 1 or "warn" warns, 2 or "error" raises."""
    _loader.init()
    if isinstance(debug_mode, str):
        if debug_mode not in _MODES:
            raise RuntimeError(
                "invalid value of debug_mode, expected one of `default`, `warn`, `error`"
            )
        debug_mode = _MODES[debug_mode]
    torch.ops.vaccel.set_sync_debug_mode(debug_mode)


def get_sync_debug_mode() -> int:
    _loader.init()
    return torch.ops.vaccel.get_sync_debug_mode()
