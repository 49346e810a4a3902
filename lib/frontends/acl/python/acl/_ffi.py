# SPDX-License-Identifier: MIT
"""libascendcl through ctypes. Its codes are returned, never raised."""

import contextlib
import ctypes
import os
import threading
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from vaccelrt._ffi import Library
from vaccelrt._headers import Interface

interface = Interface("libascendcl", "acl/acl_base.h", "acl/acl_[!b]*.h", "acl/acl.h", "acl/ops/*")
lib = Library(interface, check=False)
INVALID_PARAM = interface.constants["ACL_ERROR_INVALID_PARAM"]
REPORT_TIMEOUT = interface.constants["ACL_ERROR_RT_REPORT_TIMEOUT"]

Path = str | os.PathLike[str]


class Thread(threading.Thread):
    """One from util.start_thread(). Once it is `stopping`, it ends in rt.process_report()."""

    stopping = False

    def run(self) -> None:
        with contextlib.suppress(SystemExit):
            super().run()


def out(kind: Any, function: Callable[..., int], *arguments: object, at: int = -1) -> Any:
    """(value, ret) from a function that has one output parameter: by default, its last."""
    result = kind()
    at %= len(arguments) + 1
    ret = function(*arguments[:at], ctypes.byref(result), *arguments[at:])
    return result.value or 0, ret


def out_pointer(function: Callable[..., int], *arguments: object, at: int = -1) -> tuple[int, int]:
    return out(ctypes.c_void_p, function, *arguments, at=at)


def counted(kind: Any, values: Sequence[object]) -> tuple[int, Any]:
    """The count and the array that a list stands for."""
    return len(values), (kind * len(values))(*values)


def pointers(values: Sequence[int]) -> tuple[int, Any]:
    return counted(ctypes.c_void_p, values)


def refuse_others(module: str) -> Callable[[str], NoReturn]:
    """A module's __getattr__."""

    def refuse(name: str) -> NoReturn:
        raise AttributeError(f"vaccel does not offer {module}.{name}")

    return refuse
