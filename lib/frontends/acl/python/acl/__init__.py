# SPDX-License-Identifier: MIT
"""The Python interface of Ascend's ACL, on vaccel.

Objects are integers, and a call that has a result gives (result, ret). Each function is the C
function of the like name: acl.rt.create_stream() is aclrtCreateStream().

All behaviour is libascendcl's. The modules rt, mdl, op, blas and prof follow its headers, and only
put arguments in order; util has the vendor's helpers that exist in Python alone. _ffi calls the
library through _c, which cffi makes from the headers when the package is built.
"""

import os
import sys
from collections.abc import Sequence

from vaccelrt._ffi import text as _text

from . import _ffi
from . import blas as blas
from . import mdl as mdl
from . import op as op
from . import prof as prof
from . import rt as rt
from . import util as util
from ._ffi import lib as _lib

__getattr__ = _ffi.refuse_others(__name__)


def init(config_path: _ffi.Path | None = None) -> int:
    return _lib.aclInit(os.fsencode(config_path or ""))


def finalize() -> int:
    return _lib.aclFinalize()


def get_version() -> tuple[int, int, int, int]:
    parts = _ffi.ffi.new("int32_t[3]")
    ret = _lib.aclrtGetVersion(parts, parts + 1, parts + 2)
    return parts[0], parts[1], parts[2], ret


def get_soc_name() -> str:
    return _text(_lib.aclrtGetSocName())


def get_recent_err_msg() -> str | None:
    return _text(_lib.aclGetRecentErrMsg()) or None


def app_log(log_level: int, message: str) -> None:
    """Log a message with the caller's file, line and function."""
    caller = sys._getframe(1)
    place = map(os.fsencode, (caller.f_code.co_name, caller.f_code.co_filename))
    text = _ffi.ffi.new("char[]", os.fsencode(message))
    _lib.aclAppLog(log_level, *place, caller.f_lineno, b"%s", text)


def data_type_size(data_type: int) -> int:
    return _lib.aclDataTypeSize(data_type)


def float16_to_float(value: int) -> float:
    return _lib.aclFloat16ToFloat(value)


def float_to_float16(value: float) -> int:
    return _lib.aclFloatToFloat16(value)


def create_data_buffer(data: int | None, size: int) -> int:
    return _lib.aclCreateDataBuffer(data, size)


def destroy_data_buffer(data_buffer: int) -> int:
    return _lib.aclDestroyDataBuffer(data_buffer)


def update_data_buffer(data_buffer: int, data: int | None, size: int) -> int:
    return _lib.aclUpdateDataBuffer(data_buffer, data, size)


def get_data_buffer_addr(data_buffer: int) -> int:
    return _lib.aclGetDataBufferAddr(data_buffer)


def get_data_buffer_size(data_buffer: int) -> int:
    return _lib.aclGetDataBufferSize(data_buffer)


def get_data_buffer_size_v2(data_buffer: int) -> int:
    return _lib.aclGetDataBufferSizeV2(data_buffer)


def create_tensor_desc(data_type: int, dims: Sequence[int], format: int) -> int:
    return _lib.aclCreateTensorDesc(data_type, *_ffi.counted(dims), format)


def destroy_tensor_desc(desc: int) -> int:
    _lib.aclDestroyTensorDesc(desc)
    return 0


def get_tensor_desc_type(desc: int) -> int:
    return _lib.aclGetTensorDescType(desc)


def get_tensor_desc_format(desc: int) -> int:
    return _lib.aclGetTensorDescFormat(desc)


def get_tensor_desc_size(desc: int) -> int:
    return _lib.aclGetTensorDescSize(desc)


def get_tensor_desc_element_count(desc: int) -> int:
    return _lib.aclGetTensorDescElementCount(desc)


def get_tensor_desc_num_dims(desc: int) -> int:
    return _lib.aclGetTensorDescNumDims(desc)


def get_tensor_desc_dim(desc: int, index: int) -> int:
    return _lib.aclGetTensorDescDim(desc, index)


def get_tensor_desc_dim_v2(desc: int, index: int) -> tuple[int, int]:
    return _ffi.out(_lib.aclGetTensorDescDimV2, desc, index)


def get_tensor_desc_dim_range(desc: int, index: int, count: int = 2) -> tuple[list[int], int]:
    bounds = _ffi.ffi.new("int64_t[2]")
    ret = _lib.aclGetTensorDescDimRange(desc, index, count, bounds)
    return list(bounds), ret


def get_tensor_desc_name(desc: int) -> str:
    return _text(_lib.aclGetTensorDescName(desc))


def set_tensor_desc_name(desc: int, name: str) -> None:
    _lib.aclSetTensorDescName(desc, os.fsencode(name))


def set_tensor_format(desc: int, format: int) -> int:
    return _lib.aclSetTensorFormat(desc, format)


def set_tensor_shape(desc: int, dims: Sequence[int]) -> int:
    return _lib.aclSetTensorShape(desc, *_ffi.counted(dims))


set_tensor_storage_format = set_tensor_format
set_tensor_storage_shape = set_tensor_shape


def set_tensor_shape_range(desc: int, dims_range: Sequence[Sequence[int]]) -> int:
    ranges = _ffi.counted(dims_range)
    return _lib.aclSetTensorShapeRange(desc, *ranges)


def set_tensor_const(desc: int, data: int, length: int) -> int:
    return _lib.aclSetTensorConst(desc, data, length)


def set_tensor_place_ment(desc: int, mem_type: int) -> int:
    return _lib.aclSetTensorPlaceMent(desc, mem_type)
