# SPDX-License-Identifier: MIT
"""For make: do ahead of time what `vaccel vm` and the tests would do on first use."""

import argparse
import sys
from pathlib import Path

import host
import kernels
import modules


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["tools", "kernel", "module", "sparse"])
    parser.add_argument("kernels", nargs="*", help=", ".join(kernels.NAMES))
    parser.add_argument("--arch", choices=host.TRIPLETS, default=host.ARCH)
    parser.add_argument("--output", type=Path, help="where modules are built")
    arguments = parser.parse_intermixed_args()

    if arguments.what == "tools":
        kernels.unpack_tools()
    for name in arguments.kernels:
        kernel = kernels.find(name, arguments.arch)
        if arguments.what == "module":
            print(modules.build_vaccel(kernel, arguments.output))
        elif arguments.what == "sparse":
            directory = modules.build_vaccel(kernel, arguments.output).parent
            if findings := modules.kbuild(kernel, directory, "C=2", "modules"):
                sys.exit(findings)


if __name__ == "__main__":
    try:
        main()
    except host.VmError as error:
        sys.exit(str(error))
