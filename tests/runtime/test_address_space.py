# SPDX-License-Identifier: MIT
"""Programs under `ulimit -v`, as batch systems and shared machines set it."""

import os
import re
import subprocess
import sys

import numpy as np
import pytest

# The engines that a machine with many cores gets by default.
MANY = {"VACCEL_BACKEND": "embedded", "VACCEL_DEVICES": "8", "VACCEL_ENGINES": "16"}
CHECKED = pytest.mark.parametrize("prefix", [[], ["vaccel", "check", "--"]], ids=["plain", "check"])


def limited(gigabytes, *command, **settings):
    script = f'ulimit -v {gigabytes * 1_000_000}; exec "$@"'
    env = {**os.environ, **MANY, "OPENBLAS_NUM_THREADS": "1", **settings}
    result = subprocess.run(
        ["sh", "-c", script, "sh", *command], env=env, capture_output=True, text=True, timeout=120
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


@CHECKED
def test_c_runs_until_the_limit_and_is_told_of_it(build, prefix):
    printed = limited(1, *prefix, build / "tests/runtime/small_program", VACCEL_MEMORY_MB="4096")
    cause = "out of address space: the process is limited to 976 MiB (ulimit -v)"
    rounds = [line.split(" ", 1) for line in printed.splitlines()]
    assert [text for _, text in rounds] == 3 * [
        f"cannot allocate 67108864 bytes on embedded device 0: {cause}"
    ]
    assert int(rounds[2][0]) == int(rounds[0][0]) >= 2


def test_a_full_device_is_not_blamed_on_the_limit(build):
    printed = limited(1, build / "tests/runtime/small_program", VACCEL_MEMORY_MB="100")
    assert printed.startswith("1 out of memory on embedded device 0: 67108864 bytes wanted")


def test_engines_that_do_not_fit_name_the_limit(build):
    # The engines' stacks use up the room, and any later call may be the first to lack it.
    with pytest.raises(AssertionError, match=r"cannot .*: out of address space: .* 976 MiB"):
        limited(1, build / "tests/runtime/small_program", VACCEL_ENGINES="64")


@CHECKED
def test_the_command_runs_a_model(build, tmp_path, prefix):
    np.save(tmp_path / "x.npy", np.float32([[1, 2]]))
    model = build / "tests/model/models/affine.onnx"
    limited(1, *prefix, "vaccel", "run", model, tmp_path / "x.npy", "--output-dir", tmp_path)
    assert np.load(tmp_path / "y.npy").tolist() == [[3, 5]]


@pytest.mark.parametrize("library", ["libvaccelrt.so", "libascendcl.so"])
def test_no_library_has_a_large_table(build, library):
    sizes = subprocess.check_output(["size", build / "lib" / library], text=True)
    assert int(sizes.splitlines()[1].split()[2]) < 1 << 20


@pytest.mark.parametrize("program", ["acl/acl", "qaic/qaic"])
def test_the_vendors_interfaces_run(build, program):
    limited(1, build / "tests/frontends" / program, VACCEL_DEVICES="2")


@pytest.mark.parametrize(
    ("script", "model", "last"),
    [
        ("python_model.py", "affine/affine.onnx", "7.0"),
        ("acl_model.py", "affine/affine.om", "7.0"),
        ("qaic_set.py", "affine", "7.0"),
    ],
)
def test_python_runs(root, small_models, script, model, last):
    script = root / "Documentation/examples" / script
    assert limited(4, sys.executable, script, small_models / model).split()[-1] == last


def test_without_a_limit_little_is_reserved():
    script = """if True:
        import vaccelrt
        print(open("/proc/self/status").read())
        vaccelrt.zeros(4).numpy()
        print(open("/proc/self/status").read())"""
    env = {**os.environ, "VACCEL_ENGINES": "1"}
    printed = subprocess.check_output([sys.executable, "-c", script], env=env, text=True)
    before, after = map(int, re.findall(r"VmSize:\s*(\d+) kB", printed))
    assert after - before < 256 << 10
