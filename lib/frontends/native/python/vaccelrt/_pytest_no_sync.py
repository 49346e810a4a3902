# SPDX-License-Identifier: MIT
"""The marker `vaccel_no_sync`, which fails a test that makes the host wait for a device."""

import ctypes
import sysconfig
import traceback
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

_Hook = ctypes.CFUNCTYPE(None)
# The stacks that have waited, each once, while a marked test runs.
_stacks: dict[tuple[tuple[str, int | None], ...], traceback.StackSummary] = {}


# A thread may still be inside this when its test ends, so it lasts for ever.
@_Hook
def _note_wait() -> None:
    stack = traceback.extract_stack()
    _stacks.setdefault(tuple((frame.filename, frame.lineno) for frame in stack), stack)


def _describe(stack: traceback.StackSummary) -> str:
    """The frames from the first of the user's on, less vaccel's own."""
    runners = sysconfig.get_path("stdlib"), str(Path(pytest.__file__).parents[1]), "<frozen"
    frames = [frame for frame in stack if Path(__file__).parent not in Path(frame.filename).parents]
    tests = [i for i, frame in enumerate(frames) if "_pytest" in Path(frame.filename).parts]
    frames = frames[tests[-1] + 1 :] if tests else frames
    first = next((i for i, frame in enumerate(frames) if not frame.filename.startswith(runners)), 0)
    return "".join(traceback.format_list(frames[first:])) or "  a thread with no Python frames\n"


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, Any, Any]:
    """Fixtures run outside this, so they may prepare inputs and check results."""
    if not item.get_closest_marker("vaccel_no_sync"):
        return (yield)
    runtime = ctypes.CDLL(str(Path(__file__).parent / "lib/libvaccelrt.so.0"))
    set_hook = runtime.vaccel_check_set_wait_hook
    set_hook.argtypes = [ctypes.c_void_p]
    set_hook.restype = ctypes.c_void_p
    _stacks.clear()
    outer = set_hook(ctypes.cast(_note_wait, ctypes.c_void_p))
    try:
        result = yield
    finally:
        set_hook(outer)
    if places := dict.fromkeys(map(_describe, list(_stacks.values()))):
        text = "".join(f"the host waited for the device at\n{place}" for place in places)
        pytest.fail(f"vaccel_no_sync: this test synchronizes\n{text}", pytrace=False)
    return result
