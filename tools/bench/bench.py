# SPDX-License-Identifier: MIT
"""bench.h for the Python benchmarks, so that all of them measure and report in one way."""

import ctypes
import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

_BUILD = Path(os.environ.get("VACCEL_BUILD", Path(__file__).parents[2] / "build"))
_library = ctypes.CDLL(str(_BUILD / "bench/bench.so"))
_Run = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


class _Side(ctypes.Structure):
    _fields_ = (("run", _Run), ("argument", ctypes.c_void_p))


class _Row(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_char_p) for name in ("name", "unit", "peer")),
        *((name, ctypes.c_double) for name in ("ours", "theirs", "at_least", "at_most")),
        ("note", ctypes.c_char_p),
    )


class Time(NamedTuple):
    """The median wall and process CPU time of one call, in seconds."""

    wall: float
    cpu: float


def equal_terms(cpus: int) -> None:
    """Keep this thread, and all that it starts from now on, to `cpus` CPUs and no huge pages."""
    _library.bench_equal_terms(cpus)


def compare(
    ours: Callable[[], object], theirs: Callable[[], object], seconds: float = 1.0
) -> tuple[Time, Time]:
    """Time both sides in turns. A call from C costs 0.3 us, so loop over work that is tiny."""
    errors: list[BaseException] = []

    def side(work: Callable[[], object]) -> _Side:
        def run(_: object) -> None:
            try:
                if not errors:
                    work()
            except BaseException as error:  # ctypes would print it and carry on
                errors.append(error)

        return _Side(_Run(run))

    sides = (_Side * 2)(side(ours), side(theirs))
    times = (ctypes.c_double * 4)()
    _library.bench_compare(sides, ctypes.c_double(seconds), times)
    if errors:
        raise errors[0]
    return Time(*times[:2]), Time(*times[2:])


def report(
    name: str,
    unit: str,
    ours: float,
    peer: str = "",
    theirs: float = 0,
    *,
    at_least: float = 0,
    at_most: float = 0,
    note: str = "",
) -> None:
    """Print and record a row. The bar is for ours / theirs, or for ours if there is no peer."""
    texts = name.encode(), unit.encode(), peer.encode() or None
    row = _Row(*texts, ours, theirs, at_least, at_most, note.encode() or None)
    _library.bench_report(ctypes.byref(row))
