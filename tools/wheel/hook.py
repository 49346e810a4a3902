# SPDX-License-Identifier: MIT
"""Fills the wheel with the tree that `make python` assembles, and the libraries that it needs."""

import os
import platform
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

ABI = "cp311-abi3"
LOCAL_TAG = f"{ABI}-linux_{platform.machine()}"


def run_module(*arguments: str | Path) -> None:
    """auditwheel looks for patchelf, another build requirement, on the path."""
    path = os.pathsep.join([*os.get_exec_path(), sysconfig.get_path("scripts")])
    subprocess.run([sys.executable, "-m", *arguments], env=os.environ | {"PATH": path}, check=True)


def with_libraries(tree: Path, scratch: Path) -> tuple[Path, str]:
    """A copy of tree that needs only what every Linux has, and the tag that says which.

    auditwheel works on wheels alone, and a wheel's name is fixed before it is built: hence a draft.
    """
    draft = shutil.copytree(tree, scratch / "draft")
    metadata = draft / "vaccelrt-0.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: vaccelrt\nVersion: 0\n")
    (metadata / "WHEEL").write_text(f"Wheel-Version: 1.0\nTag: {LOCAL_TAG}\n")
    run_module("wheel", "pack", "--dest-dir", scratch, draft)
    run_module("auditwheel", "repair", "--wheel-dir", scratch / "repaired", *scratch.glob("*.whl"))
    (repaired,) = scratch.glob("repaired/*.whl")
    run_module("wheel", "unpack", "--dest", scratch, repaired)
    shutil.rmtree(scratch / "vaccelrt-0" / metadata.name)
    return scratch / "vaccelrt-0", f"{ABI}-{repaired.stem.rpartition('-')[2]}"


class WheelHook(BuildHookInterface):  # type: ignore[type-arg, unused-ignore]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        build_data.update(pure_python=False, tag=LOCAL_TAG)
        if version == "editable":
            self.make("BUILD=build")
            return
        # A directory of its own keeps a developer's flags and leftovers out of the wheel.
        self.scratch = tempfile.TemporaryDirectory(prefix="vaccel-wheel-")
        build = Path(self.scratch.name)
        self.make(f"BUILD={build}", f"CFLAGS={os.environ.get('CFLAGS', '-O2')}")
        tree, build_data["tag"] = with_libraries(build / "python", build)
        for path in tree.rglob("*"):
            if path.is_file():
                build_data["force_include"][str(path)] = str(path.relative_to(tree))

    def make(self, *variables: str) -> None:
        jobs = f"-j{len(os.sched_getaffinity(0))}"
        command = ["make", jobs, "python", f"PYTHON={sys.executable}", *variables]
        subprocess.run(command, cwd=self.root, check=True)
