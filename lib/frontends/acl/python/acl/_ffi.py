# SPDX-License-Identifier: MIT
"""libascendcl through cffi. Its codes are returned, never raised."""

import contextlib
import os
import threading
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from vaccelrt._library import Library, Types

from . import _c

types = Types(_c)
ffi, out, lib = types.ffi, types.out, Library(types)
INVALID_PARAM = types.constants["ACL_ERROR_INVALID_PARAM"]
REPORT_TIMEOUT = types.constants["ACL_ERROR_RT_REPORT_TIMEOUT"]

Path = str | os.PathLike[str]


class Thread(threading.Thread):
    """One from util.start_thread(). Once it is `stopping`, it ends in rt.process_report()."""

    stopping = False

    def run(self) -> None:
        with contextlib.suppress(SystemExit):
            super().run()


def counted(values: Sequence[Any]) -> tuple[int, list[Any]]:
    """The count and the array that a list stands for."""
    return len(values), list(values)


def refuse_others(module: str) -> Callable[[str], NoReturn]:
    """A module's __getattr__."""

    def refuse(name: str) -> NoReturn:
        raise AttributeError(f"vaccel does not offer {module}.{name}")

    return refuse
