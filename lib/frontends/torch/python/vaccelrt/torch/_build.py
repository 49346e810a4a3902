# SPDX-License-Identifier: MIT
"""How the C++ back end is compiled against the installed torch. Imports no torch."""

import functools
import importlib.util
import runpy
import sys
import warnings
from pathlib import Path

from .._compile import PREFIX, FrontEnd

# The minor releases that are tested. A newer one is tried, with a warning.
OLDEST_TORCH = 2, 13
NEWEST_TORCH = 2, 16

_FLAGS = [
    "-std=c++20",
    "-O2",
    "-fno-plt",
    "-fvisibility-inlines-hidden",
    "-DNDEBUG",
    "-fPIC",
    "-fvisibility=hidden",
]


def extension_options() -> dict[str, list[str]]:
    """Keyword arguments for torch.utils.cpp_extension.load(), for code that uses c10::vaccel."""
    libraries = PREFIX / "lib"
    return {
        "extra_include_paths": [str(PREFIX / "include")],
        "extra_ldflags": [f"-L{libraries}", "-lvaccelrt", f"-Wl,-rpath,{libraries}"],
    }


def _torch_directory() -> Path:
    spec = importlib.util.find_spec("torch")
    if not spec or not spec.origin:
        raise RuntimeError("vaccel needs PyTorch: pip install torch")
    return Path(spec.origin).parent


def _torch_version() -> str:
    if torch := sys.modules.get("torch"):
        return str(torch.__version__)
    return runpy.run_path(str(_torch_directory() / "version.py"))["__version__"]


def _minor_release() -> tuple[int, ...]:
    return tuple(map(int, _torch_version().split(".")[:2]))


def warn_if_untested() -> None:
    if _minor_release() > NEWEST_TORCH:
        newest = ".".join(map(str, NEWEST_TORCH))
        warnings.warn(
            f"vaccel is tested with torch up to {newest}, and will try torch {_torch_version()}.",
            stacklevel=2,
        )


def _header_directories(torch: Path) -> list[Path]:
    """conda keeps libtorch and its headers in its prefix, and links to the libraries."""
    prefix = (torch / "lib/libc10.so").resolve().parents[1]
    return [torch / "include", prefix / "include"]


@functools.cache
def back_end() -> FrontEnd:
    torch = _torch_directory()
    return FrontEnd(
        name="torch",
        title="PyTorch back end",
        package="torch",
        requirement="{}.{} or later".format(*OLDEST_TORCH),
        is_supported=_minor_release() >= OLDEST_TORCH,
        version=_torch_version(),
        flags=_FLAGS,
        headers=_header_directories(torch),
        libraries=[f"-L{torch / 'lib'}", "-ltorch_cpu", "-lc10"],
    )
