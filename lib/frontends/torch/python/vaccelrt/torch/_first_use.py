# SPDX-License-Identifier: MIT
"""Compiles the back end for the calls that need it but do not tell torch.vaccel.

This is used only while the cache has no compiled back end; afterwards `import torch` loads it. Most
uses of the device call torch.vaccel._lazy_init() first. Streams, events, graphs, generators and
pinned memory do not: they look for the C++ hooks, and raise before they have done anything. So each
of those built-ins gets a second try, after the back end has been compiled and loaded.

PyTorch has no single place to hook instead:

- Its hooks and device guard for back ends in Python offer no pinned allocator or generator, give
  streams that do nothing, and the hooks can be registered only once.
- A TorchFunctionMode or a dispatcher kernel sees no stream, event or generator being made, and
  slows every tensor that a program creates on the CPU.
- A prebuilt C++ stand-in would need the layout of torch's classes, with no torch at hand when the
  package is built. The device guard's virtual functions differ between supported releases, and a
  wrong guess would crash programs that never use vaccel.

If a release changes a name or a message below, only that call fails, with PyTorch's own error,
until the back end has been compiled once.
"""

import functools
import re

import torch

from . import _loader, _retry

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


def _start_before(owner: type, name: str) -> None:
    method = getattr(owner, name)

    @functools.wraps(method)
    def start_and_call(*args: object, **kwargs: object) -> object:
        _loader.init()
        return method(*args, **kwargs)

    setattr(owner, name, start_and_call)


def watch() -> None:
    """This must do no harm with any version of torch, so a name may be missing."""
    for owner, names in (
        (torch, _CLASSES),
        (torch, _FACTORIES),
        (torch.fft, "fftfreq rfftfreq"),
        (torch.Tensor, _METHODS),
    ):
        for name in names.split():
            _retry.retry_after(_start_if_needed, getattr(owner, name, None))

    _start_before(torch.Tensor, "pin_memory")
    if graph := getattr(torch.accelerator, "Graph", None):
        _start_before(graph, "__init__")
    torch._C._accelerator_isAllocatorInitialized = _loader.is_initialized
