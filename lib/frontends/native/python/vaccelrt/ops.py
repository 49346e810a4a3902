# SPDX-License-Identifier: MIT
"""Operators: the device's own operations, and those of <vaccel/builder.h>.

Each is queued on the current stream of its tensors' device, and returns its output: `out`, or a
new tensor. Inputs broadcast as in NumPy, and may be numbers. An output has the type of the first
tensor unless `out` has another. Functions go by their names in <linux/vaccel_ops.h>, in lower case.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from . import _ffi, _tensor, _types
from ._ffi import constants, lib
from ._stream import Stream, current_stream
from ._tensor import Tensor

Operand = Tensor | float
Sizes = int | Sequence[int]

_TRUTHS = {"eq", "ne", "lt", "le", "gt", "ge", "and", "or", "xor", "not", "is_nan", "is_inf"}


# Calls an operator of <vaccel/builder.h>, given the builder and the output.
_Build = Callable[[int, Any], object]
_ROW_MAJOR = list(range(constants["VACCEL_MAX_RANK"]))


@contextlib.contextmanager
def _builder(stream: int = 0, workspace_arg: int = 0) -> Iterator[int]:
    """One that queues on `stream`, or without one records."""
    builder = _ffi.out(lib.vaccel_builder_create, stream, workspace_arg)
    try:
        yield builder
    finally:
        lib.vaccel_builder_destroy(builder)


class _Recording(_tensor.Memory):
    """The memory of an Operator's arguments while it is made. Work on it goes to `builder`."""

    def __init__(self, device: int, builder: int) -> None:
        super().__init__(0, device, False)
        self.builder = builder


def _function(family: str, name: str) -> int:
    try:
        return constants[f"VACCEL_{family}_{name.upper()}"]
    except KeyError:
        raise _ffi.invalid(f"there is no {family.lower()} function {name!r}") from None


def _views(*inputs: Operand | None) -> tuple[list[Any], list[Tensor]]:
    """A struct vaccel_tensor for each input, and the tensors among them."""
    tensors = [each for each in inputs if isinstance(each, Tensor)]

    def view(operand: Operand | None) -> Any:
        if isinstance(operand, Tensor):
            return operand._view
        if isinstance(operand, int | np.integer):
            return _tensor.scalar(operand, "int64")
        if isinstance(operand, float | np.floating):
            wide = any(tensor.dtype == "float64" for tensor in tensors)
            return _tensor.scalar(operand, "float64" if wide else "float32")
        if operand is None:
            return _ffi.struct("tensor")
        raise TypeError(f"an operand is a vaccelrt.Tensor or a number, not {type(operand)}")

    return list(map(view, inputs)), tensors


def _begin(code: str, *inputs: Operand | None) -> tuple[Any, list[Tensor]]:
    """One of the device's operations with all but its output, and the tensors in it."""
    op, (views, tensors) = _ffi.struct("op"), _views(*inputs)
    lib.vaccel_op_init(op, constants[f"VACCEL_OP_{code}"], 1 + len(inputs))
    op.operands[1 : 1 + len(views)] = views
    return op, tensors


def _device_of(tensors: Sequence[Tensor]) -> int | None:
    return next((tensor.device for tensor in tensors if not tensor.pinned), None)


def _new(tensors: list[Tensor], shape: Sequence[int], dtype: str | None) -> Tensor:
    if not tensors or isinstance(tensors[0]._memory, _Recording):
        raise _ffi.invalid("with only numbers, or inside an Operator, an operation needs `out`")
    return _tensor.empty(shape, dtype or tensors[0].dtype, device=_device_of(tensors))


def _build(
    build: _Build, tensors: list[Tensor], out: Tensor | None, dtype: str | None = None
) -> Tensor:
    if out is None:
        # A recording that is thrown away gives the shape.
        code = _types.CODES[dtype or (tensors[0].dtype if tensors else "float32")]
        y = lib.vaccel_result(code, 0, len(_ROW_MAJOR), _ROW_MAJOR)
        with _builder() as builder:
            build(builder, y)
        out = _new(tensors, list(y.dims[0 : y.rank]), dtype)
    tensors = [out, *tensors]
    if isinstance(out._memory, _Recording):
        if any(tensor._memory is not out._memory for tensor in tensors):
            raise _ffi.invalid("an Operator can use no tensors but its arguments")
        build(out._memory.builder, out._view)
        return out
    stream = current_stream(_device_of(tensors)).handle
    for tensor in tensors:
        tensor._memory.use_on(stream)
    with _builder(stream) as builder:
        build(builder, out._view)
    return out


def _run(op: Any, tensors: list[Tensor], out: Tensor | None, dtype: str | None = None) -> Tensor:
    def build(builder: int, y: Any) -> None:
        op.operands[0] = y
        lib.vaccel_build_op(builder, op)
        _ffi.ffi.addressof(y)[0] = op.operands[0]

    return _build(build, tensors, out, dtype)


def _call(
    name: str,
    inputs: Sequence[Operand | None],
    arguments: Sequence[object],
    out: Tensor | None,
    others: Sequence[Tensor] = (),
) -> Tensor:
    """vaccel_build_NAME(builder, y, *inputs, *arguments). The arguments may refer to `others`."""
    views, tensors = _views(*inputs)
    function = getattr(lib, f"vaccel_build_{name}")
    return _build(lambda b, y: function(b, y, *views, *arguments), [*tensors, *others], out)


def _set_function(function: Any, family: str, name: str, alpha: float = 0, beta: float = 0) -> None:
    function.fn = _function(family, name)
    function.alpha, function.beta = lib.vaccel_real(alpha), lib.vaccel_real(beta)


def cast(x: Operand, dtype: npt.DTypeLike | None = None, out: Tensor | None = None) -> Tensor:
    """Copy any view into any other, converting it. From a number, fill `out`."""
    op, tensors = _begin("CAST", x)
    if out is None and isinstance(x, Tensor):
        out = _new(tensors, x.shape, None if dtype is None else _types.name_of(dtype))
    return _run(op, tensors, out)


def unary(
    name: str, x: Tensor, alpha: float = 0, beta: float = 0, out: Tensor | None = None
) -> Tensor:
    """Such as unary("exp", x), or unary("clip", x, 0, 6)."""
    op, tensors = _begin("UNARY", x)
    _set_function(op.function, "UNARY", name, alpha, beta)
    return _run(op, tensors, out, "bool" if name in _TRUTHS else None)


def binary(
    name: str, a: Operand, b: Operand, alpha: float = 0, out: Tensor | None = None
) -> Tensor:
    """Such as binary("pow", x, 2), or binary("lt", x, y)."""
    op, tensors = _begin("BINARY", a, b)
    _set_function(op.function, "BINARY", name, alpha)
    return _run(op, tensors, out, "bool" if name in _TRUTHS else None)


def add(a: Operand, b: Operand, out: Tensor | None = None) -> Tensor:
    return binary("add", a, b, out=out)


def sub(a: Operand, b: Operand, out: Tensor | None = None) -> Tensor:
    return binary("sub", a, b, out=out)


def mul(a: Operand, b: Operand, out: Tensor | None = None) -> Tensor:
    return binary("mul", a, b, out=out)


def div(a: Operand, b: Operand, out: Tensor | None = None) -> Tensor:
    return binary("div", a, b, out=out)


def relu(x: Tensor, out: Tensor | None = None) -> Tensor:
    return unary("relu", x, out=out)


def where(condition: Tensor, a: Operand, b: Operand, out: Tensor | None = None) -> Tensor:
    op, tensors = _begin("SELECT", condition, a, b)
    return _run(op, tensors, out, tensors[1].dtype if len(tensors) > 1 else "float32")


def reduce(
    name: str,
    x: Tensor,
    axes: Sizes | None = None,
    keepdims: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """Such as reduce("sum", x), or reduce("argmax", x, -1)."""
    chosen = range(x.ndim) if axes is None else [axes] if isinstance(axes, int) else axes
    reduced = {_tensor.wrap_axis(axis, x.ndim) for axis in chosen}
    if out is None:
        dtype = {"argmax": "int64", "argmin": "int64", "any": "bool", "all": "bool"}.get(name)
        kept = [1 if axis in reduced else size for axis, size in enumerate(x.shape)]
        shape = [size for axis, size in enumerate(kept) if keepdims or axis not in reduced]
        out = _new([x], shape, dtype)
    return _call("reduce", [x], [_function("REDUCE", name), sum(1 << a for a in reduced)], out)


def _along(code: str, axis: int, *inputs: Tensor) -> tuple[Any, list[Tensor]]:
    op, tensors = _begin(code, *inputs)
    op.along.axis = _tensor.wrap_axis(axis, inputs[0].ndim)
    return op, tensors


def scan(name: str, x: Tensor, axis: int = -1, out: Tensor | None = None) -> Tensor:
    """A running "sum", "prod", "max" or "min"."""
    op, tensors = _along("SCAN", axis, x)
    op.along.fn = _function("REDUCE", name)
    return _run(op, tensors, out)


def gather(x: Tensor, indices: Tensor, axis: int = 0, out: Tensor | None = None) -> Tensor:
    """As NumPy's take_along_axis. An index out of range fails the stream."""
    op, tensors = _along("GATHER", axis, x, indices)
    return _run(op, tensors, out or _new(tensors, indices.shape, None))


def softmax(x: Tensor, axis: int = -1, log: bool = False, out: Tensor | None = None) -> Tensor:
    flags = constants["VACCEL_SOFTMAX_F_LOG"] * log
    return _call("softmax", [x], [_tensor.wrap_axis(axis, x.ndim), flags], out)


def _norm(kind: str, x: Tensor, out: Tensor | None, tensors: dict[str, Any], **more: Any) -> Tensor:
    views, others = _views(*tensors.values())
    fields = dict(zip(tensors, views, strict=True)) | more
    norm = _ffi.struct("norm", kind=constants[f"VACCEL_NORM_{kind}"], **fields)
    return _call("norm", [x], [norm], out, others)


def layer_norm(
    x: Tensor,
    scale: Tensor | None = None,
    bias: Tensor | None = None,
    axis: int = -1,
    epsilon: float = 1e-5,
    out: Tensor | None = None,
) -> Tensor:
    """Normalise over the axes from `axis` on."""
    axis = _tensor.wrap_axis(axis, x.ndim)
    return _norm("LAYER", x, out, {"scale": scale, "bias": bias}, axis=axis, epsilon=epsilon)


def rms_norm(
    x: Tensor,
    scale: Tensor | None = None,
    axis: int = -1,
    epsilon: float = 1e-5,
    out: Tensor | None = None,
) -> Tensor:
    """As layer_norm(), without subtracting the mean."""
    axis = _tensor.wrap_axis(axis, x.ndim)
    return _norm("RMS", x, out, {"scale": scale}, axis=axis, epsilon=epsilon)


def group_norm(
    x: Tensor,
    groups: int,
    scale: Tensor | None = None,
    bias: Tensor | None = None,
    epsilon: float = 1e-5,
    out: Tensor | None = None,
) -> Tensor:
    """Normalise each sample's groups of channels, which are on axis 1."""
    return _norm("GROUP", x, out, {"scale": scale, "bias": bias}, groups=groups, epsilon=epsilon)


def batch_norm(
    x: Tensor,
    scale: Tensor | None = None,
    bias: Tensor | None = None,
    mean: Tensor | None = None,
    variance: Tensor | None = None,
    epsilon: float = 1e-5,
    out: Tensor | None = None,
) -> Tensor:
    """Normalise the channels on axis 1, by the given statistics or else by the batch's own."""
    tensors = {"scale": scale, "bias": bias, "running_mean": mean, "running_variance": variance}
    return _norm("RUNNING" if mean or variance else "BATCH", x, out, tensors, epsilon=epsilon)


def mse_loss(
    x: Tensor, target: Operand, reduction: str = "mean", out: Tensor | None = None
) -> Tensor:
    """The squared error. A reduction is "mean", "sum" or "none"."""
    return _call("mse_loss", [x, target], [_function("LOSS", reduction)], out)


def cross_entropy(
    logits: Tensor,
    target: Tensor,
    weights: Tensor | None = None,
    reduction: str = "mean",
    out: Tensor | None = None,
) -> Tensor:
    """The classes are on axis 1. A target out of range fails the stream."""
    views, others = _views(target, weights)
    code = _function("LOSS", reduction)
    labels = _ffi.struct("labels", reduction=code, target=views[0], weights=views[1])
    return _call("cross_entropy", [None, None, logits], [labels], out, others)


def matmul(
    a: Tensor,
    b: Tensor,
    bias: Tensor | None = None,
    activation: str = "identity",
    out: Tensor | None = None,
) -> Tensor:
    """activation(a @ b + bias)"""
    return _call("matmul", [a, b, bias], [1, 1, _function("UNARY", activation)], out)


def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None = None,
    causal: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """Scaled dot-product attention over the last two axes. Heads may share keys in groups."""
    flags = constants["VACCEL_ATTENTION_F_CAUSAL"] * causal
    scale = max((1, *query.shape)[-1], 1) ** -0.5
    (view,), others = _views(mask)
    options = _ffi.struct("attention", flags=flags, scale=scale, mask=view)
    return _call("attention", [query, key, value], [options], out, others)


def _set_spatial(field: Any, sizes: Sizes, x: Tensor) -> None:
    count = x.ndim - 2
    values = [sizes] * count if isinstance(sizes, int) else list(sizes)
    if len(values) != count or count > len(field) or not all(0 <= size < 2**32 for size in values):
        raise _ffi.invalid(f"{sizes} does not suit the spatial axes of {x!r}")
    field[0:count] = values


def _sliding(x: Tensor, stride: Sizes, padding: Sizes, dilation: Sizes, groups: int = 1) -> Any:
    sliding = _ffi.struct("sliding")
    lib.vaccel_sliding_init(sliding)
    _set_spatial(sliding.window.stride, stride, x)
    _set_spatial(sliding.window.pad_begin, padding, x)
    _set_spatial(sliding.window.pad_end, padding, x)
    _set_spatial(sliding.window.dilation, dilation, x)
    sliding.groups = groups % 2**32
    return sliding


def conv(
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    groups: int = 1,
    out: Tensor | None = None,
) -> Tensor:
    """Convolve N, C and 1 to 3 spatial axes with weights of M, C / groups and those axes."""
    return _call("conv", [x, weights, bias], [_sliding(x, stride, padding, dilation, groups)], out)


def conv_backward(
    dy: Tensor,
    x: Tensor,
    weights: Tensor,
    stride: Sizes = 1,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    groups: int = 1,
    out: tuple[Tensor, Tensor] | None = None,
) -> tuple[Tensor, Tensor]:
    """The gradients of conv()'s `x` and `weights`, from that of its output."""
    dx, dweights = out or (_new([x], x.shape, None), _new([weights], weights.shape, None))
    sliding = _sliding(x, stride, padding, dilation, groups)
    _call("conv_backward", [dweights, None, dy, x, weights], [sliding], dx)
    return dx, dweights


def pool(
    name: str,
    x: Tensor,
    kernel: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    out: Tensor | None = None,
) -> Tensor:
    """The "max" or "mean" of each window."""
    sliding = _sliding(x, kernel if stride is None else stride, padding, 1)
    _set_spatial(sliding.kernel, kernel, x)
    return _call("pool", [None, x], [_function("REDUCE", name), sliding], out)


def bind(tensors: Sequence[Tensor], stream: Stream | None) -> tuple[int, Any]:
    """The stream and the addresses for a recorded command on some tensors."""
    handle = (stream or current_stream(_device_of(tensors))).handle
    for tensor in tensors:
        tensor._require_contiguous()
        tensor._memory.use_on(handle)
    return handle, [tensor.address for tensor in tensors]


class Operator(_ffi.Handle):
    """The operations that `function` makes, checked and recorded once, and queued as one command.

    `function` is called with stand-ins for the `examples`, and gives every operation an `out`.
    Call the operator with contiguous tensors of the examples' shapes and types.
    """

    _destructor = "vaccel_operator_destroy"

    def __init__(self, function: Callable[..., object], *examples: Tensor) -> None:
        self._signature = [(tensor.shape, tensor.dtype) for tensor in examples]
        views = (
            _tensor.row_major((index + 1) << 48, shape, dtype)  # VACCEL_ARG(index, 0)
            for index, (shape, dtype) in enumerate(self._signature)
        )
        # Temporaries are in one more argument.
        with _builder(0, len(examples)) as builder:
            recording = _Recording(_device_of(examples) or 0, builder)
            function(*(Tensor(recording, view) for view in views))
            self._own(_ffi.out(lib.vaccel_builder_record, builder, _ffi.CURRENT))
        self._workspace = _ffi.out(lib.vaccel_operator_arg_size, self.handle, len(examples))

    def __call__(self, *tensors: Tensor, stream: Stream | None = None) -> None:
        if [(tensor.shape, tensor.dtype) for tensor in tensors] != self._signature:
            raise _ffi.invalid(f"the operator takes {self._signature}, not {list(tensors)}")
        handle, addresses = bind(tensors, stream)
        if not self._workspace:
            lib.vaccel_operator_execute(self.handle, handle, addresses, len(addresses))
            return
        workspace = _ffi.out(lib.vaccel_malloc_on, handle, self._workspace, 0)
        try:
            lib.vaccel_operator_execute(
                self.handle, handle, [*addresses, workspace], len(tensors) + 1
            )
        finally:
            lib.vaccel_free(workspace)
