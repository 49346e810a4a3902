# SPDX-License-Identifier: MIT
"""The device's operations.

Each is queued on the current stream of its tensors' device, and returns its output: `out`, or a
new tensor. Inputs broadcast as in NumPy, and may be numbers. An output has the type of the first
tensor unless `out` has another. Functions go by their names in <linux/vaccel_ops.h>, in lower case.
"""

from collections.abc import Callable, Sequence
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


class _Recording(_tensor.Memory):
    """The memory of an Operator's arguments while it is made: it collects the operations."""

    def __init__(self, device: int) -> None:
        super().__init__(0, device, False)
        self.ops: list[Any] = []


def _function(family: str, name: str) -> int:
    try:
        return constants[f"VACCEL_{family}_{name.upper()}"]
    except KeyError:
        raise _ffi.invalid(f"there is no {family.lower()} function {name!r}") from None


def _begin(code: str, *inputs: Operand | None, flags: int = 0) -> tuple[Any, list[Tensor]]:
    """A description with all but its output, and the tensors in it."""
    op, tensors = _ffi.struct("op"), []
    lib.vaccel_op_init(op, constants[f"VACCEL_OP_{code}"], 1 + len(inputs))
    op.flags = flags
    for index, operand in enumerate(inputs, 1):
        if isinstance(operand, Tensor):
            op.operands[index] = operand._view
            tensors.append(operand)
        elif isinstance(operand, int | np.integer):
            op.operands[index] = _tensor.scalar(operand, "int64")
        elif isinstance(operand, float | np.floating):
            wide = any(isinstance(each, Tensor) and each.dtype == "float64" for each in inputs)
            op.operands[index] = _tensor.scalar(operand, "float64" if wide else "float32")
        elif operand is not None:
            raise TypeError(f"an operand is a vaccelrt.Tensor or a number, not {type(operand)}")
    return op, tensors


def _device_of(tensors: Sequence[Tensor]) -> int | None:
    return next((tensor.device for tensor in tensors if not tensor.pinned), None)


def _new(tensors: list[Tensor], shape: Sequence[int], dtype: str | None) -> Tensor:
    if not tensors or isinstance(tensors[0]._memory, _Recording):
        raise _ffi.invalid("with only numbers, or inside an Operator, an operation needs `out`")
    return _tensor.empty(shape, dtype or tensors[0].dtype, device=_device_of(tensors))


def _run(op: Any, tensors: list[Tensor], out: Tensor | None, dtype: str | None = None) -> Tensor:
    if out is None:
        rank, dims = (
            _ffi.ffi.new("unsigned *"),
            _ffi.ffi.new("int64_t[]", constants["VACCEL_MAX_RANK"]),
        )
        lib.vaccel_op_shape(op, rank, dims)
        out = _new(tensors, list(dims[0 : rank[0]]), dtype)
    op.operands[0] = out._view
    tensors = [out, *tensors]
    if isinstance(out._memory, _Recording):
        out._memory.ops.append(op)
        if any(tensor._memory is not out._memory for tensor in tensors):
            raise _ffi.invalid("an Operator can use no tensors but its arguments")
        return out
    stream = current_stream(_device_of(tensors)).handle
    for tensor in tensors:
        tensor._memory.use_on(stream)
    lib.vaccel_launch(stream, op)
    return out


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
    kept = [1 if axis in reduced else size for axis, size in enumerate(x.shape)]
    op, tensors = _begin("REDUCE", x)
    op.reduce.fn, op.reduce.axes = _function("REDUCE", name), sum(1 << axis for axis in reduced)
    if out is None:
        dtype = {"argmax": "int64", "argmin": "int64", "any": "bool", "all": "bool"}.get(name)
        shape = [size for axis, size in enumerate(kept) if keepdims or axis not in reduced]
        out = _new(tensors, shape, dtype)
    _run(op, tensors, out.reshape(kept))
    return out


def _along(code: str, axis: int, *inputs: Tensor, flags: int = 0) -> tuple[Any, list[Tensor]]:
    op, tensors = _begin(code, *inputs, flags=flags)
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
    return _run(*_along("SOFTMAX", axis, x, flags=constants["VACCEL_SOFTMAX_F_LOG"] * log), out)


def layer_norm(
    x: Tensor,
    scale: Tensor | None = None,
    bias: Tensor | None = None,
    axis: int = -1,
    epsilon: float = 1e-5,
    out: Tensor | None = None,
) -> Tensor:
    """Normalise over the axes from `axis` on."""
    op, tensors = _begin("NORM", x, scale, bias)
    op.norm.axis, op.norm.epsilon = _tensor.wrap_axis(axis, x.ndim), lib.vaccel_real(epsilon)
    return _run(op, tensors, out)


def matmul(
    a: Tensor,
    b: Tensor,
    bias: Tensor | None = None,
    activation: str = "identity",
    out: Tensor | None = None,
) -> Tensor:
    """activation(a @ b + bias)"""
    op, tensors = _begin("MATMUL", a, b, bias)
    _set_function(op.matmul.activation, "UNARY", activation)
    return _run(op, tensors, out)


def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None = None,
    causal: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """Scaled dot-product attention over the last two axes."""
    flags = constants["VACCEL_ATTENTION_F_CAUSAL"] * causal
    op, tensors = _begin("ATTENTION", query, key, value, mask, flags=flags)
    op.attention.scale = lib.vaccel_real(max((1, *query.shape)[-1], 1) ** -0.5)
    return _run(op, tensors, out)


def _set_spatial(field: Any, sizes: Sizes, x: Tensor) -> None:
    count = x.ndim - 2
    values = [sizes] * count if isinstance(sizes, int) else list(sizes)
    if len(values) != count or count > len(field) or not all(0 <= size < 2**32 for size in values):
        raise _ffi.invalid(f"{sizes} does not suit the spatial axes of {x!r}")
    field[0:count] = values


def _set_window(window: Any, x: Tensor, stride: Sizes, padding: Sizes, dilation: Sizes) -> None:
    _set_spatial(window.stride, stride, x)
    _set_spatial(window.pad_begin, padding, x)
    _set_spatial(window.pad_end, padding, x)
    _set_spatial(window.dilation, dilation, x)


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
    op, tensors = _begin("CONV", x, weights, bias)
    _set_window(op.conv.window, x, stride, padding, dilation)
    op.conv.groups = groups % 2**32
    return _run(op, tensors, out)


def pool(
    name: str,
    x: Tensor,
    kernel: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    out: Tensor | None = None,
) -> Tensor:
    """The "max" or "mean" of each window."""
    op, tensors = _begin("POOL", x)
    _set_spatial(op.pool.kernel, kernel, x)
    _set_window(op.pool.window, x, kernel if stride is None else stride, padding, 1)
    op.pool.fn = _function("REDUCE", name)
    return _run(op, tensors, out)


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
        recording = _Recording(_device_of(examples) or 0)
        self._signature = [(tensor.shape, tensor.dtype) for tensor in examples]
        views = (
            _tensor.row_major((index + 1) << 48, shape, dtype)  # VACCEL_ARG(index, 0)
            for index, (shape, dtype) in enumerate(self._signature)
        )
        function(*(Tensor(recording, view) for view in views))
        ops = recording.ops
        self._own(_ffi.out(lib.vaccel_operator_create, _ffi.CURRENT, ops, len(ops)))

    def __call__(self, *tensors: Tensor, stream: Stream | None = None) -> None:
        if [(tensor.shape, tensor.dtype) for tensor in tensors] != self._signature:
            raise _ffi.invalid(f"the operator takes {self._signature}, not {list(tensors)}")
        lib.vaccel_operator_execute(self.handle, *bind(tensors, stream), len(tensors))
