# SPDX-License-Identifier: MIT
"""Installs releases from PyPI, and makes one of them importable.

Each release has a folder of its own in the cache, and is put on the path ahead of the project's
virtual environment, which has PyTorch. No file of a release is changed.
"""

import hashlib
import importlib.metadata
import os
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "vaccel/corpus")

# What the releases import, and does not itself need PyTorch.
HELPERS = [
    "einops==0.8.2",
    "hjson==3.1.0",
    "httpx==0.29.0",
    "importlib_metadata==10.2.0",
    "lightning-utilities==0.15.3",
    "msgpack==1.2.4",
    "psutil==7.2.2",
    "py-cpuinfo==9.0.0",
    "pydantic==2.14.4",
    "requests==2.34.2",
]


def _install(name: str, *arguments: str) -> Path:
    """The folder appears only once it is whole. Raises CalledProcessError if pip fails."""
    folder = CACHE / name
    if not folder.exists():
        print(f"Installing {name} into {CACHE}", flush=True)
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            target = Path(scratch, name)
            pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile"]
            settings = {"DS_BUILD_OPS": "0", "PYTHONPATH": ""}
            subprocess.run(
                [*pip, f"--target={target}", *arguments], env=os.environ | settings, check=True
            )
            target.rename(folder)
    return folder


@dataclass(frozen=True)
class Release:
    name: str
    version: str
    needs: Sequence[str] = ()
    """Other releases, as NAME==VERSION."""
    hides: Sequence[str] = ("transformers", "torchvision")
    """Packages of the virtual environment that are optional to it, and might not suit it."""
    supplies: Sequence[Callable[[], None]] = ()
    """Functions of missing.py."""

    def __str__(self) -> str:
        return f"{self.name} {self.version}"

    def install(self) -> list[Path]:
        """Return the folders for the path, the release's own first. PyTorch needs none."""
        if self is PYTORCH:
            return []
        pins = f"{self.name}=={self.version}", *self.needs
        helpers = "helpers-" + hashlib.sha256(" ".join(HELPERS).encode()).hexdigest()[:8]
        folders = [_install(pin.replace("==", "-"), "--no-deps", pin) for pin in pins]
        return [*folders, _install(helpers, *HELPERS)]

    def activate(self) -> str:
        """Make this the release that the process imports, and return the folder that holds it."""
        folders = self.install()
        sys.path[:0] = map(str, folders)
        sys.modules.update(dict.fromkeys(self.hides))  # type: ignore[arg-type]
        for supply in self.supplies:
            supply()
        return str(folders[0]) if folders else sysconfig.get_path("platlib")


PYTORCH = Release("torch", importlib.metadata.version("torch"))
