# SPDX-License-Identifier: MIT
"""Compile the PaddlePaddle plug-in now, so that the first `import paddle` need not."""

import argparse
import sys

from ._plugin import front_end

if __name__ == "__main__":
    argparse.ArgumentParser(prog="python -m vaccelrt.paddle", description=__doc__).parse_args()
    try:
        print(front_end().build())
    except RuntimeError as error:
        sys.exit(str(error))
