# SPDX-License-Identifier: MIT
"""Introduces the device to PyTorch, and keeps PyTorch from using it for work on the CPU."""

import contextlib
import functools
from typing import Any

import torch

from . import _build, _compiler, _composite, _first_use, _loader, module


def _refuse_sharing(method: str) -> None:
    """Explain that our storage cannot be shared. PyTorch's error would name a private method."""
    share = getattr(torch.UntypedStorage, method)

    @functools.wraps(share)
    def share_unless_ours(self: torch.UntypedStorage, *args: Any, **kwargs: Any) -> Any:
        if self.device.type == "vaccel":
            raise NotImplementedError(
                "vaccel shares no tensors between processes, so send a copy made with cpu()."
            )
        return share(self, *args, **kwargs)

    setattr(torch.UntypedStorage, method, share_unless_ours)


def _spare_cpu_optimizers() -> None:
    """Each optimizer step, even on the CPU, would open the device to ask about graph capture."""
    # A release that is too old for vaccel lacks it, and must still be able to import this.
    check: Any = getattr(torch.optim.Optimizer, "_accelerator_graph_capture_health_check", None)

    @functools.wraps(check)
    def check_if_in_use(self: torch.optim.Optimizer) -> None:
        if not torch.compiler.is_compiling() and _loader.is_initialized():
            check(self)

    torch.optim.Optimizer._accelerator_graph_capture_health_check = check_if_in_use


def install() -> None:
    torch.utils.rename_privateuse1_backend("vaccel")
    torch._register_device_module("vaccel", module)
    torch.utils.generate_methods_for_privateuse1_backend(for_storage=True)
    _spare_cpu_optimizers()
    _refuse_sharing("_share_fd_cpu_")
    _refuse_sharing("_share_filename_cpu_")
    # An error here must not break `import torch`. The first use of the device raises it again.
    with contextlib.suppress(RuntimeError, OSError):
        _build.back_end().check()
        _composite.register("PrivateUse1")
        _compiler.install()
        if torch.distributed.is_available():
            from . import _distributed

            _distributed.install()
            _distributed.default_to_gloo()
        if _build.back_end().is_built():
            _loader.load()
            return
    _first_use.watch()
