# SPDX-License-Identifier: MIT
"""Run a PyTorch script in CUDA mode, as `vaccel cuda -- python SCRIPT` does."""

import argparse
import os
import runpy
import sys

from . import _no_driver


def enable() -> None:
    """From now on "cuda" means vaccel, in this process and in the ones that it starts.

    Raises a RuntimeError if the process has already used vaccel or a GPU through PyTorch.
    """
    os.environ["VACCEL_AS_CUDA"] = "1"
    _no_driver.load()
    # If this is the first import, it sees the variable and enters the mode by itself.
    import torch  # noqa: F401

    from .torch import cuda, register

    register()
    cuda.enter()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m vaccelrt.as_cuda", description=__doc__)
    parser.add_argument("script")
    parser.add_argument("arguments", nargs=argparse.REMAINDER)
    script = parser.parse_args(sys.argv[1:2]).script
    if not os.path.exists(script):
        parser.error(f"no such file: {script}")
    enable()
    del sys.argv[0]
    sys.path[0] = os.path.dirname(os.path.realpath(script))
    runpy.run_path(script, run_name="__main__")


if __name__ == "__main__":
    main()
