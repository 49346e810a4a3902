# SPDX-License-Identifier: MIT
"""Keeps NVIDIA's driver out of a process in CUDA mode, by loading libraries of the same sonames.

This is best done before `import torch`, since cuBLAS looks for the driver as it is loaded.
"""

import ctypes
import os
from pathlib import Path

_FOLDER = Path(__file__).parent / "lib/vaccel/no-driver"


def load() -> None:
    """For this process, and for those that it starts."""
    for name in "libcuda.so.1", "libnvidia-ml.so.1":
        ctypes.CDLL(str(_FOLDER / name))
    before = os.environ.get("LD_LIBRARY_PATH", "")
    if not before.partition(":")[0].endswith("/no-driver"):
        os.environ["LD_LIBRARY_PATH"] = f"{_FOLDER}:{before}".removesuffix(":")
