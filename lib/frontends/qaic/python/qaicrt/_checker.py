# SPDX-License-Identifier: MIT
"""Has reports skip this package's frames. Its advice comes from the C++ headers, in _core."""

from vaccelrt._ffi import constants, lib

lib.vaccel_check_register(b"qaic", constants["VACCEL_CHECK_PYTHON_PACKAGE"], b"qaicrt/_checker.py")
