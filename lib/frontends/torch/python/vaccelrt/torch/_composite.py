# SPDX-License-Identifier: MIT
"""Operators that PyTorch expects of an accelerator, and that are made of other operators."""

import torch
from torch import Tensor

from . import _fourier, _recurrent, _sync_batch_norm

_library = torch.library.Library("aten", "IMPL")


def _biased(gates: Tensor, bias: Tensor | None) -> Tensor:
    return gates if bias is None else gates + bias


def _lstm_cell(
    inputs: Tensor,
    hiddens: Tensor,
    cell: Tensor,
    input_bias: Tensor | None = None,
    hidden_bias: Tensor | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    gates = _biased(inputs, input_bias) + _biased(hiddens, hidden_bias)
    admit, keep, candidate, emit = gates.chunk(4, 1)
    cell = keep.sigmoid() * cell + admit.sigmoid() * candidate.tanh()
    return emit.sigmoid() * cell.tanh(), cell, cell.new_empty(0)


def _gru_cell(
    inputs: Tensor,
    hiddens: Tensor,
    state: Tensor,
    input_bias: Tensor | None = None,
    hidden_bias: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    from_input = _biased(inputs, input_bias).chunk(3, 1)
    from_state = _biased(hiddens, hidden_bias).chunk(3, 1)
    reset, update = ((from_input[i] + from_state[i]).sigmoid() for i in range(2))
    candidate = (from_input[2] + reset * from_state[2]).tanh()
    return candidate + update * (state - candidate), state.new_empty(0)


def _can_swap_data(tensor: Tensor, other: Tensor) -> bool:
    """Unless `.data` can cross devices, Module.to() makes new parameters, and unties them."""
    return torch.ops.aten._has_compatible_shallow_copy_type.default.decompose(tensor, other) or all(
        each.device.type in ("cpu", "vaccel")
        and each.layout == torch.strided
        and not (each.is_quantized or each.is_nested)
        for each in (tensor, other)
    )


def register(backend: str) -> None:
    """For the dispatch key of our tensors: "PrivateUse1" or "CUDA"."""
    for key in f"Autograd{backend}", backend:
        # Autograd sees the operators inside, so a cell's last result, a workspace, is not needed.
        _library.impl("_thnn_fused_lstm_cell", _lstm_cell, key)
        _library.impl("_thnn_fused_gru_cell", _gru_cell, key)
        if backend == "PrivateUse1":
            _library.impl("_has_compatible_shallow_copy_type", _can_swap_data, key)
    _recurrent.register(_library, backend)
    if backend == "PrivateUse1":
        _fourier.register(_library)
    for name, function in _sync_batch_norm.OPERATORS.items():
        _library.impl(name, function, backend)
