# SPDX-License-Identifier: MIT
"""Fills the wheel with the tree that `make python` assembles."""

import os
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class WheelHook(BuildHookInterface):  # type: ignore[type-arg, unused-ignore]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        platform = sysconfig.get_platform().replace("-", "_")
        build_data.update(pure_python=False, tag=f"cp311-abi3-{platform}")
        if version == "editable":
            self.make("BUILD=build")
            return
        # A directory of its own keeps a developer's flags and leftovers out of the wheel.
        self.scratch = tempfile.TemporaryDirectory(prefix="vaccel-wheel-")
        self.make(f"BUILD={self.scratch.name}", f"CFLAGS={os.environ.get('CFLAGS', '-O2')}")
        tree = Path(self.scratch.name, "python")
        for path in tree.rglob("*"):
            if path.is_file():
                build_data["force_include"][str(path)] = str(path.relative_to(tree))

    def make(self, *variables: str) -> None:
        jobs = f"-j{len(os.sched_getaffinity(0))}"
        command = ["make", jobs, "python", f"PYTHON={sys.executable}", *variables]
        subprocess.run(command, cwd=self.root, check=True)
