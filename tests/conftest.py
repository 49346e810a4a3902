# SPDX-License-Identifier: MIT
"""What every Python test may use. Plain `pytest` gets the environment that `make test` gives."""

import cProfile
import fcntl
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
BUILD = Path(os.environ.setdefault("VACCEL_BUILD", str(ROOT / "build")))
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "vaccel")

# Where calls are recorded for tools/make/uncalled.py; if empty, nowhere. A profiler slows Python,
# so only the test files that match RECORDED are watched.
CALLS = os.environ.setdefault("VACCEL_TEST_CALLS", str(BUILD / "calls"))
RECORDED = [
    *("tests/python/*", "frontends/acl/*", "frontends/qaic/*", "test_public*.py"),
    *("paddle/test_streams.py", "torch/test_streams.py", "torch/test_memory.py"),
]
profile = cProfile.Profile(subcalls=False, builtins=False)

sys.path.insert(0, str(BUILD / "python"))
for name, directory in ("PATH", BUILD / "bin"), ("PYTHONPATH", BUILD / "python"):
    os.environ[name] = os.pathsep.join(filter(None, [str(directory), os.environ.get(name)]))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    if not CALLS or not any(map(item.path.match, RECORDED)):
        return (yield)
    os.makedirs(CALLS, exist_ok=True)
    with profile:
        return (yield)


def pytest_sessionfinish():
    """Write down the Python functions that ran, and the C functions that they called."""
    codes = (entry.code for entry in profile.getstats())
    packages = str(BUILD / "python") + os.sep
    names = [
        f"{code.co_filename.removeprefix(packages)}:{code.co_qualname}"
        for code in codes
        if code.co_filename.startswith(packages)
    ]
    # A Library gains an attribute for each C function at its first use.
    for module in filter(None, map(sys.modules.get, ["vaccelrt._ffi", "acl._ffi"])):
        libraries = [each for each in vars(module).values() if isinstance(each, module.Library)]
        names += [name for library in libraries for name in vars(library)]
    if names and os.path.isdir(CALLS):
        with open(Path(CALLS, "python"), "a") as record:
            record.write("".join(f"{name}\n" for name in names))


@pytest.fixture(scope="session")
def root():
    """The top of the source tree."""
    return ROOT


@pytest.fixture(scope="session")
def build():
    """The build directory."""
    return BUILD


@pytest.fixture(scope="session")
def vaccel():
    """vaccel(*arguments, **options) runs the command, and returns the finished process."""

    def run(*arguments, **options):
        options = {"capture_output": True, "text": True, "input": "", **options}
        return subprocess.run([BUILD / "bin/vaccel", *arguments], **options)

    return run


@pytest.fixture(scope="session")
def reference_model():
    """reference_model(name) is the path of a model of tools/models/, exported if need be."""

    def find(name):
        path = CACHE / "models" / f"{name}.onnx"
        if not path.exists():
            script = ROOT / "tools/models/export.py"
            subprocess.run([sys.executable, script, path.parent, name], check=True)
        return path

    return find


@pytest.fixture(scope="session")
def small_models():
    """The directory of tests/frontends/small_models.py's models."""
    return BUILD / "tests/frontends/models"


@pytest.fixture
def dmabuf():
    """The descriptor of 8 KiB of zeros: a dma-buf, or for the embedded device a sealed memfd."""
    import vaccelrt

    try:
        fd = vaccelrt.empty(8192, "uint8", exportable=True).export_dmabuf()
    except vaccelrt.Unsupported:
        fd = os.memfd_create("dmabuf", os.MFD_ALLOW_SEALING)
        os.ftruncate(fd, 8192)
        fcntl.fcntl(fd, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK)
    yield fd
    os.close(fd)
