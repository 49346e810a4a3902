# SPDX-License-Identifier: MIT
"""Covers the calls that need the back end but do not ask it to start, while it is not loaded.

PyTorch refuses such a call before it has done anything. So we start, and make the call again.
"""

import functools
import re

import torch

from .. import _native
from . import _loader

_NO_BACK_END = re.compile("not linked with support for vaccel|register PrivateUse1HooksInterface")
_CLASSES = "Stream Event Generator"
# What takes pin_memory=True.
_FACTORIES = """
    arange bartlett_window blackman_window empty empty_like empty_permuted empty_strided eye
    from_file full full_like hamming_window hann_window kaiser_window linspace logspace normal ones
    ones_like rand rand_like randint randint_like randn randn_like randperm range scalar_tensor
    sparse_bsc_tensor sparse_bsr_tensor sparse_compressed_tensor sparse_coo_tensor
    sparse_csc_tensor sparse_csr_tensor tensor tril_indices triu_indices zeros zeros_like
"""
_METHODS = "new_empty new_empty_strided new_full new_ones new_zeros"


def _start_if_needed(error: BaseException) -> bool:
    if not isinstance(error, RuntimeError) or not _NO_BACK_END.search(str(error)):
        return False
    _loader.init()
    return True


def watch() -> None:
    """This must do no harm with any version of torch, so a name may be missing."""
    for owner, names in (
        (torch, _CLASSES),
        (torch, _FACTORIES),
        (torch.fft, "fftfreq rfftfreq"),
        (torch.Tensor, _METHODS),
    ):
        for name in names.split():
            _native.retry_after(_start_if_needed, getattr(owner, name, None))

    pin_memory = torch.Tensor.pin_memory

    @functools.wraps(pin_memory)
    def start_and_pin(*args: object, **kwargs: object) -> object:
        _loader.init()
        return pin_memory(*args, **kwargs)

    torch.Tensor.pin_memory = start_and_pin
    torch._C._accelerator_isAllocatorInitialized = _loader.is_initialized
