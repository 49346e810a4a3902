# SPDX-License-Identifier: MIT
"""torch.cuda.FloatTensor and its kin, which a build without CUDA has but refuses to call."""

from typing import Any

import torch


class _TensorType(type):
    """Makes tensors as the CPU's type does, and leaves the rest to PyTorch's CUDA type."""

    on_cpu: Any
    original: Any

    def __call__(cls, *args: Any, device: Any = None) -> torch.Tensor:
        if len(args) == 1 and isinstance(args[0], torch.Tensor | torch.TypedStorage):
            return torch.empty(0, dtype=cls.dtype, device=args[0].device).new(*args)
        return cls.on_cpu(*args).cuda(device)

    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, cls.original)

    def __getattr__(cls, name: str) -> Any:
        return getattr(cls.original, name)


def install() -> None:
    if torch.version.cuda:
        return
    for name, original in list(vars(torch.cuda).items()):
        if isinstance(original, type(torch.FloatTensor)):
            members = {"on_cpu": getattr(torch, name), "original": original}
            # Tensor.type() goes by the full name.
            setattr(torch.cuda, name, _TensorType(f"torch.cuda.{name}", (), members))
