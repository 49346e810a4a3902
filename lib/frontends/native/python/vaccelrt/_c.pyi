# SPDX-License-Identifier: MIT
# The module that cffi compiles from the C headers.
from typing import Any

ffi: Any
lib: Any
