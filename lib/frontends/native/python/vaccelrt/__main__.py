# SPDX-License-Identifier: MIT
"""The vaccel command that is inside this package."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    # Python ignores these two, and the command would inherit that.
    for number in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(number, signal.SIG_DFL)
    os.execv(Path(__file__).parent / "bin/vaccel", ["vaccel", *sys.argv[1:]])


if __name__ == "__main__":
    main()
