# SPDX-License-Identifier: MIT
"""The wheel and the demos, in roots that have none of this machine's packages."""

import os
import shutil
import subprocess
import sys

import pytest

pytestmark = [
    pytest.mark.slow,
    pytest.mark.timeout(3000),
    pytest.mark.skipif(os.geteuid(), reason="making a Debian root takes root"),
]

INSTALL_AND_RUN = """
    apt-get -qq update
    apt-get -qq install --no-install-recommends python3-venv >/dev/null
    if ldconfig -p | grep -E 'liburing|libjansson|libprotobuf-c|libdw'; then exit 1; fi
    python3 -m venv venv
    venv/bin/pip install --quiet vaccelrt-*.whl
    . venv/bin/activate
    python -c 'import acl, qaic, qaicrt, numpy; numpy.save("x.npy", numpy.ones((2, 4), "f4"))'
    vaccel run affine.onnx x.npy --output-dir out
    python -c 'import numpy; print(numpy.load("out/y.npy")[1].tolist())'
    vaccel check -- python python_model.py affine.onnx
"""


@pytest.fixture
def in_bare_root(root):
    def run(*arguments):
        command = root / "tests/packaging/in-bare-root", *arguments
        return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout

    return run


@pytest.fixture(scope="module")
def wheel(root, tmp_path_factory):
    directory = tmp_path_factory.mktemp("wheel")
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    command = sys.executable, "-m", "pip", "wheel", "--no-deps", root
    subprocess.run(command, cwd=directory, env=environment, check=True)
    (path,) = directory.glob("vaccelrt-*-manylinux*.whl")
    return path


@pytest.mark.parametrize("release", ["bookworm", "trixie"])
def test_the_wheel_needs_only_python(in_bare_root, release, wheel, root, small_models, tmp_path):
    example = root / "Documentation/examples/python_model.py"
    for path in wheel, example, small_models / "affine/affine.onnx":
        shutil.copy(path, tmp_path)
    printed = in_bare_root(release, INSTALL_AND_RUN, tmp_path)
    assert printed.endswith("[3.0, 3.0, 3.0, 3.0]\n3.0\n7.0\n")


def test_both_demos_on_debian_13(in_bare_root):
    printed = in_bare_root("trixie", "make demo demo-vm && build/bin/vaccel vm uname -r")
    assert "+deb13" in printed.splitlines()[-1]
