# SPDX-License-Identifier: MIT
"""torch.fft on 16-bit floats, with the result types that it has on CUDA.

PyTorch refuses these types on any other device before it calls a kernel, so the fallback never
gets to widen them.
"""

import functools
import itertools
from typing import Any

import torch
from torch import Tensor

_TRANSFORMS = [
    f"fft_{kind}{axes}"
    for kind in ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft")
    for axes in ("", "2", "n")
]
_WIDER = {torch.half: torch.float, torch.bfloat16: torch.float, torch.chalf: torch.cfloat}


def _transform(operator: Any, x: Tensor, *args: Any, out: Tensor | None = None) -> Any:
    if x.dtype not in _WIDER:
        if out is None:
            return operator.default.decompose(x, *args)
        return operator.out.decompose(x, *args, out=out)
    y = operator.default.decompose(x.to(_WIDER[x.dtype]), *args)
    if x.dtype != torch.bfloat16:
        y = y.to(torch.chalf if y.is_complex() else torch.half)
    # Unlike copy_(), this checks and resizes `out` by the rules of any operator.
    return y if out is None else torch.cat([y], out=out)


def register(library: torch.library.Library) -> None:
    # Not for the device's own key: torch.export would then keep these whole, and ONNX lacks them.
    for name, key in itertools.product(_TRANSFORMS, ("AutogradPrivateUse1", "AutocastPrivateUse1")):
        kernel = functools.partial(_transform, getattr(torch.ops.aten, name))
        library.impl(name, kernel, key)
        library.impl(f"{name}.out", kernel, key)
