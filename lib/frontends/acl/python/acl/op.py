# SPDX-License-Identifier: MIT
"""Single operators and their attributes."""

import os
from collections.abc import Sequence
from typing import Any

from . import _ffi
from ._ffi import lib as _lib

__getattr__ = _ffi.refuse_others(__name__)

_Objects = Sequence[int]


def set_model_dir(model_dir: _ffi.Path) -> int:
    return _lib.aclopSetModelDir(os.fsencode(model_dir))


def load(model: int, model_size: int) -> int:
    return _lib.aclopLoad(model, model_size)


def set_compile_flag(flag: int) -> int:
    return _lib.aclopSetCompileFlag(flag)


def create_attr() -> int:
    return _lib.aclopCreateAttr()


def destroy_attr(attr: int) -> int:
    _lib.aclopDestroyAttr(attr)
    return 0


def set_attr_bool(attr: int, name: str, value: int) -> int:
    return _lib.aclopSetAttrBool(attr, name.encode(), bool(value))


def set_attr_int(attr: int, name: str, value: int) -> int:
    return _lib.aclopSetAttrInt(attr, name.encode(), value)


def set_attr_float(attr: int, name: str, value: float) -> int:
    return _lib.aclopSetAttrFloat(attr, name.encode(), value)


def set_attr_string(attr: int, name: str, value: str) -> int:
    return _lib.aclopSetAttrString(attr, name.encode(), value.encode())


def set_attr_data_type(attr: int, name: str, value: int) -> int:
    return _lib.aclopSetAttrDataType(attr, name.encode(), value)


def set_attr_list_bool(attr: int, name: str, values: Sequence[int]) -> int:
    return _lib.aclopSetAttrListBool(attr, name.encode(), len(values), list(map(bool, values)))


def set_attr_list_int(attr: int, name: str, values: Sequence[int]) -> int:
    return _lib.aclopSetAttrListInt(attr, name.encode(), *_ffi.counted(values))


def set_attr_list_float(attr: int, name: str, values: Sequence[float]) -> int:
    return _lib.aclopSetAttrListFloat(attr, name.encode(), *_ffi.counted(values))


def set_attr_list_data_type(attr: int, name: str, values: Sequence[int]) -> int:
    return _lib.aclopSetAttrListDataType(attr, name.encode(), *_ffi.counted(values))


def set_attr_list_string(attr: int, name: str, values: Sequence[str]) -> int:
    strings = _ffi.counted([value.encode() for value in values])
    return _lib.aclopSetAttrListString(attr, name.encode(), *strings)


def set_attr_list_list_int(attr: int, name: str, values: Sequence[Sequence[int]]) -> int:
    rows = [_ffi.types.array("int64_t", row) for row in values]
    sizes = _ffi.counted([len(row) for row in rows])
    return _lib.aclopSetAttrListListInt(attr, name.encode(), *sizes, rows)


def _operands(descs: _Objects, buffers: _Objects) -> tuple[int, Any, Any]:
    """Lists of different lengths get a count that C refuses."""
    count = len(descs) if len(descs) == len(buffers) else -1
    return count, list(descs), list(buffers)


def execute(
    op_type: str,
    input_desc: _Objects,
    inputs: _Objects,
    output_desc: _Objects,
    outputs: _Objects,
    attr: int,
    stream: int,
) -> int:
    operands = *_operands(input_desc, inputs), *_operands(output_desc, outputs)
    return _lib.aclopExecute(op_type.encode(), *operands, attr, stream)


def execute_v2(
    op_type: str,
    input_desc: _Objects,
    inputs: _Objects,
    output_desc: _Objects,
    outputs: _Objects,
    attr: int,
    stream: int,
) -> int:
    operands = *_operands(input_desc, inputs), *_operands(output_desc, outputs)
    return _lib.aclopExecuteV2(op_type.encode(), *operands, attr, stream)


def infer_shape(
    op_type: str,
    input_desc: _Objects,
    inputs: _Objects,
    num_outputs: int,
    output_desc: _Objects,
    attr: int,
) -> int:
    count, outputs = _ffi.counted(output_desc)
    operands = *_operands(input_desc, inputs), count if count == num_outputs else -1, outputs
    return _lib.aclopInferShape(op_type.encode(), *operands, attr)


def create_handle(
    op_type: str, input_desc: _Objects, output_desc: _Objects, attr: int
) -> tuple[int, int]:
    descs = *_ffi.counted(input_desc), *_ffi.counted(output_desc)
    return _ffi.out(_lib.aclopCreateHandle, op_type.encode(), *descs, attr)


def destroy_handle(handle: int) -> int:
    _lib.aclopDestroyHandle(handle)
    return 0


def execute_with_handle(handle: int, inputs: _Objects, outputs: _Objects, stream: int) -> int:
    return _lib.aclopExecWithHandle(handle, *_ffi.counted(inputs), *_ffi.counted(outputs), stream)


def cast(
    src_desc: int, src_buffer: int, dst_desc: int, dst_buffer: int, truncate: int, stream: int
) -> int:
    return _lib.aclopCast(src_desc, src_buffer, dst_desc, dst_buffer, truncate, stream)


def create_handle_for_cast(src_desc: int, dst_desc: int, truncate: int) -> tuple[int, int]:
    return _ffi.out(_lib.aclopCreateHandleForCast, src_desc, dst_desc, truncate)
