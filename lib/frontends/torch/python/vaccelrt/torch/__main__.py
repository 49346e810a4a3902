# SPDX-License-Identifier: MIT
"""Compile the PyTorch back end now, so that its first use need not."""

import argparse
import sys

from . import _build

if __name__ == "__main__":
    argparse.ArgumentParser(prog="python -m vaccelrt.torch", description=__doc__).parse_args()
    try:
        print(_build.back_end().build())
    except RuntimeError as error:
        sys.exit(str(error))
