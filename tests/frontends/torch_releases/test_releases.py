# SPDX-License-Identifier: MIT
"""The quick tests of both modes, on each supported PyTorch other than the pinned one."""

import contextlib
import os
import shutil
import subprocess
import sys
import sysconfig
from importlib.metadata import version
from pathlib import Path

import pytest

from vaccelrt.torch._build import NEWEST_TORCH, OLDEST_TORCH

WHEELS = "2.13.0", "2.14.1", "2.15.0"
CPU_ONLY = "2.14.1"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "vaccel/torch-versions")
SUITES = "tests/frontends/torch", "tests/frontends/cuda", "tests/frontends/distributed"


@contextlib.contextmanager
def installing(folder):
    """A conda environment cannot be moved into place, so a mark says that a folder is whole."""
    shutil.rmtree(folder, ignore_errors=True)
    yield
    (folder / "installed").touch()


def run_suites(root, python, release, path=()):
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join([*map(str, path), os.environ["PYTHONPATH"]]),
        "VACCEL_TEST_CALLS": "",
    }

    def run(*arguments):
        done = subprocess.run(
            [python, *arguments], cwd=root, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout[-20000:] + done.stderr[-5000:]
        return done.stdout

    found = run("-c", "import torch; print(torch.__version__, torch.version.cuda)")
    assert found.startswith(release)
    run("-m", "vaccelrt.torch")
    for suite in SUITES:
        # test_cpp.py and test_public.py would compile their extensions into one place.
        others = (f"--ignore={suite}/test_{name}.py" for name in ("cpp", "public"))
        print(run("-m", "pytest", "-q", "-m", "not slow", suite, *others).splitlines()[-1])
    return found


def test_every_supported_minor_release_is_tested():
    tested = {tuple(map(int, each.split(".")[:2])) for each in (*WHEELS, version("torch"))}
    assert tested == {(2, minor) for minor in range(OLDEST_TORCH[1], NEWEST_TORCH[1] + 1)}


@pytest.mark.slow
@pytest.mark.timeout(3600)
@pytest.mark.parametrize("release", WHEELS)
def test_a_wheel(root, release):
    folder = CACHE / release
    if not (folder / "installed").exists():
        with installing(folder):
            pip = sys.executable, "-m", "pip", "install", "--quiet", "--no-deps"
            subprocess.run([*pip, f"--target={folder}", f"torch=={release}"], check=True)
            # All are built for CUDA 13, whose libraries are gigabytes that never run.
            (folder / "nvidia").symlink_to(Path(sysconfig.get_path("platlib"), "nvidia"))
    run_suites(root, sys.executable, release, [folder])


@pytest.mark.slow
@pytest.mark.timeout(3600)
@pytest.mark.skipif(not shutil.which("micromamba"), reason="the CPU-only build needs micromamba")
def test_a_build_without_cuda(root):
    folder = CACHE / f"cpu-{CPU_ONLY}"
    if not (folder / "installed").exists():
        with installing(folder):
            create = "micromamba", "create", "--quiet", "--yes", "-c", "conda-forge", "-p", folder
            packages = f"pytorch-cpu={CPU_ONLY}", "cffi", "numpy", "pip", "pytest", "pytest-timeout"
            subprocess.run([*create, *packages], check=True)
            # PyTorch's OpInfo imports it.
            pip = folder / "bin/python", "-m", "pip", "install", "--quiet"
            subprocess.run([*pip, f"expecttest=={version('expecttest')}"], check=True)
    assert run_suites(root, folder / "bin/python", CPU_ONLY).split()[1] == "None"
