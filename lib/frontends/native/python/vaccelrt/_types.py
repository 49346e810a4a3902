# SPDX-License-Identifier: MIT
"""Element types go by NumPy's names, with "bfloat16" beside them."""

from typing import Any

import numpy as np
import numpy.typing as npt

from . import _ffi

Array = npt.NDArray[Any]

_KINDS = {"U": "uint", "I": "int", "F": "float", "BF": "bfloat", "BOOL": "bool"}
NAMES = {
    code: _KINDS[kind] + name.removeprefix(f"VACCEL_TYPE_{kind}")
    for name, code in _ffi.constants.items()
    if name.startswith("VACCEL_TYPE_")
    and (kind := name.removeprefix("VACCEL_TYPE_").rstrip("0123456789")) in _KINDS
}
CODES = {name: code for code, name in NAMES.items()}
SIZES = {name: _ffi.lib.vaccel_type_size(code) for name, code in CODES.items()}
_OF_NUMPY = {np.dtype(name): name for name in CODES if name != "bfloat16"}


def name_of(dtype: npt.DTypeLike) -> str:
    if isinstance(dtype, str) and dtype in CODES:
        return dtype
    name = _OF_NUMPY.get(np.dtype(dtype).newbyteorder("="))
    if not name:
        raise _ffi.invalid(f"the device has no type {np.dtype(dtype)}")
    return name


def device_layout(data: npt.ArrayLike, dtype: npt.DTypeLike | None = None) -> Array:
    """An array as the device reads one: contiguous, and in this machine's byte order."""
    array = np.asarray(data, dtype)
    return np.asarray(array, array.dtype.newbyteorder("="), order="C")


def to_numpy(name: str) -> np.dtype[Any]:
    if name == "bfloat16":
        raise _ffi.invalid("NumPy has no bfloat16: cast to float32 first")
    return np.dtype(name)
