# SPDX-License-Identifier: MIT
"""Matrix products. The arguments are those of aclblasGemmEx() and aclblasHgemm()."""

from . import _ffi

__getattr__ = _ffi.refuse_others(__name__)


def gemm_ex(*arguments: int) -> int:
    return _ffi.lib.aclblasGemmEx(*arguments)


def hgemm(*arguments: int) -> int:
    return _ffi.lib.aclblasHgemm(*arguments)
