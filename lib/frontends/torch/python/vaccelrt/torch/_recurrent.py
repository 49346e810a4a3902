# SPDX-License-Identifier: MIT
"""aten::lstm and aten::gru, as one operator of the builder's for each layer and direction.

That operator has a first derivative in reverse mode, and no other rule. So projections, forward
mode, transforms, tracing and bad arguments are left to PyTorch, which runs a cell for each step.
"""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._C import DispatchKey
from torch.autograd import forward_ad

_LOWERED_TYPES = torch.float16, torch.bfloat16, torch.float32


class _Layer(NamedTuple):
    """The tensors of one direction, as vaccel::recurrent takes them. A GRU has no cell."""

    x: Tensor
    hidden: Tensor
    cell: Tensor | None
    input_weights: Tensor
    hidden_weights: Tensor
    input_bias: Tensor | None = None
    hidden_bias: Tensor | None = None


class _Options(NamedTuple):
    """The arguments of aten::lstm and aten::gru that follow the tensors."""

    has_biases: bool
    layers: int
    dropout: float
    train: bool
    bidirectional: bool
    batch_first: bool


def _is_ordinary(tensor: Tensor) -> bool:
    """No tensor is, under a dispatch mode."""
    return (
        not torch._C._dispatch_isTensorSubclassLike(tensor)
        and tensor.layout == torch.strided
        and not tensor.is_nested
        and forward_ad.unpack_dual(tensor).tangent is None
    )


def _by_cells(operator: Any, *arguments: Any) -> tuple[Tensor, ...]:
    """What PyTorch would run with no kernel of ours. It has its own form for symbolic sizes."""
    if torch._C._dispatch_tls_is_dispatch_key_included(DispatchKey.PythonDispatcher):
        return operator.decompose(*arguments)
    return operator._op_dk(DispatchKey.CompositeImplicitAutograd, *arguments)


def _layer_by_cells(layer: _Layer, reverse: bool) -> list[Tensor]:
    """The output, and then the last states."""
    x = layer.x.flip(0) if reverse else layer.x
    weights = [each.to(x.dtype) for each in layer[3:] if each is not None]
    options = _Options(layer.input_bias is not None, 1, 0.0, False, False, False)
    if layer.cell is None:
        y, *last = _by_cells(torch.ops.aten.gru.input, x, layer.hidden[None], weights, *options)
    else:
        states = [layer.hidden[None], layer.cell[None]]
        y, *last = _by_cells(torch.ops.aten.lstm.input, x, states, weights, *options)
    return [y.flip(0) if reverse else y, *(each[0] for each in last)]


def _gradients_by_cells(
    tensors: Sequence[Any], reverse: bool, given: Sequence[Tensor | None], wanted: Sequence[bool]
) -> list[Tensor | None]:
    """Gradients that can be differentiated in turn, or batched. The layer is computed again."""
    create_graph = torch.is_grad_enabled()
    with torch.enable_grad(), torch.autocast(tensors[0].device.type, enabled=False):
        # An alias of each keeps their gradients apart, should one tensor be given twice.
        tensors = [each if each is None else each.view_as(each) for each in tensors]
        outputs = _layer_by_cells(_Layer(*tensors), reverse)
    used = [i for i in range(len(outputs)) if given[i] is not None]
    found = iter(
        torch.autograd.grad(
            [outputs[i] for i in used],
            [each for each, is_wanted in zip(tensors, wanted, strict=True) if is_wanted],
            [given[i] for i in used],
            create_graph=create_graph,
            allow_unused=True,
        )
    )
    return [next(found) if is_wanted else None for is_wanted in wanted]


class RecurrentLayer(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, reverse: bool, *tensors: Tensor | None) -> tuple[Tensor, ...]:
        y, hidden, cell, saved = torch.ops.vaccel.recurrent.default(*tensors, reverse, True)
        ctx.reverse = reverse
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*tensors, saved)
        return y, hidden, cell

    @staticmethod
    @torch._disable_dynamo
    def backward(ctx: Any, *given: Tensor | None) -> tuple[Tensor | None, ...]:
        *tensors, saved = ctx.saved_tensors
        wanted = ctx.needs_input_grad[1:]
        present = [each for each in given if each is not None]
        if not present:
            return (None,) * len(ctx.needs_input_grad)
        if torch.is_grad_enabled() or not all(map(_is_ordinary, present)):
            return None, *_gradients_by_cells(tensors, ctx.reverse, given, wanted)
        backward = torch.ops.vaccel.recurrent_backward.default
        return None, *backward(*tensors, ctx.reverse, saved, *given, wanted)


def _run_layer(layer: _Layer, reverse: bool, has_autograd: bool) -> Sequence[Tensor]:
    """The output, the last hidden state, and the last cell or None."""
    needs_gradient = any(each is not None and each.requires_grad for each in layer)
    if has_autograd and needs_gradient and torch.is_grad_enabled():
        return RecurrentLayer.apply(reverse, *layer)
    return torch.ops.vaccel.recurrent.default(*layer, reverse, False)[:3]


def _shapes_agree(
    x: Tensor, states: Sequence[Tensor], weights: Sequence[Tensor], gates: int, options: _Options
) -> bool:
    if x.dim() != 3 or states[0].dim() != 3 or not (x.numel() and states[0].numel()):
        return False
    directions, units = 1 + options.bidirectional, states[0].size(2)
    state = options.layers * directions, x.size(0 if options.batch_first else 1), units
    if any(each.shape != state for each in states):
        return False
    rows, expected = gates * units, list[tuple[int, ...]]()
    for index in range(options.layers * directions):
        features = x.size(2) if index < directions else directions * units
        expected += [(rows, features), (rows, units), *[(rows,)] * (2 * options.has_biases)]
    return [each.shape for each in weights] == expected


def _type_of_results(tensors: Sequence[Tensor]) -> torch.dtype | None:
    """None if the layer's operator cannot take these tensors."""
    if not all(_is_ordinary(each) and each.device == tensors[0].device for each in tensors):
        return None
    device_type, types = tensors[0].device.type, {each.dtype for each in tensors}
    if torch.is_autocast_enabled(device_type) and types.issubset(_LOWERED_TYPES):
        return torch.get_autocast_dtype(device_type)
    dtype = types.pop()
    return dtype if not types and dtype in (*_LOWERED_TYPES, torch.float64) else None


@torch._disable_dynamo  # Or torch.compile, which runs these layers eagerly, would trace this.
def _network(
    name: str, has_autograd: bool, x: Tensor, first: Any, weights: list[Tensor], *rest: Any
) -> tuple[Tensor, ...]:
    """The kernel of aten::NAME.input. An LSTM's first state is a list, and a GRU's a tensor."""
    options = _Options(*rest)
    states, count, gates = (first, 2, 4) if name == "lstm" else ([first], 1, 3)
    dtype = _type_of_results([x, *states, *weights]) if len(states) == count else None
    if dtype is None or not _shapes_agree(x, states, weights, gates, options):
        return _by_cells(getattr(torch.ops.aten, name).input, x, first, weights, *rest)

    # Autocast leaves the weights as they are, since the device would only widen them again.
    x = (x.transpose(0, 1) if options.batch_first else x).to(dtype)
    hiddens = states[0].to(dtype).unbind()
    cells = states[1].to(dtype).unbind() if count == 2 else [None] * len(hiddens)
    directions, each = 1 + options.bidirectional, len(weights) // len(hiddens)
    results: list[Sequence[Tensor]] = []
    for depth in range(options.layers):
        if depth and options.train and options.dropout:
            x = torch.dropout(x, options.dropout, True)
        for direction in range(directions):
            i = len(results)
            layer = _Layer(x, hiddens[i], cells[i], *weights[i * each : (i + 1) * each])
            results.append(_run_layer(layer, direction == 1, has_autograd))
        x = torch.cat([results[-2][0], results[-1][0]], 2) if directions == 2 else results[-1][0]
    last = (torch.stack([result[1 + i] for result in results]) for i in range(count))
    return x.transpose(0, 1) if options.batch_first else x, *last


def register(library: torch.library.Library, backend: str) -> None:
    """For the dispatch key of our tensors: "PrivateUse1" or "CUDA"."""
    for name in "lstm", "gru":
        library.impl(f"{name}.input", functools.partial(_network, name, True), f"Autograd{backend}")
        library.impl(f"{name}.input", functools.partial(_network, name, False), backend)
