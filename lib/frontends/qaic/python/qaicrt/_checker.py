# SPDX-License-Identifier: MIT
"""What the checker needs to know of this package."""

from vaccelrt._ffi import constants, lib

_WAIT = b"getCompletedId() or waitForCompletion()"

for _name, _value in (
    ("PYTHON_PACKAGE", b"qaicrt/_checker.py"),
    ("HOST_WAIT", _WAIT),
    ("INFERENCE_WAIT", _WAIT),
):
    lib.vaccel_check_register(b"qaic", constants[f"VACCEL_CHECK_{_name}"], _value)
