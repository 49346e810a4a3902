# SPDX-License-Identifier: MIT
"""The manual's examples, from the build tree, in the VM, from a wheel and from a git URL."""

import os
import subprocess
import sys
import textwrap

import numpy as np
import pytest

SCRIPTS = [
    ("acl_model.py", "affine/affine.om", "1.0 3.0 5.0 7.0\n"),
    ("qaic_set.py", "affine", "1.0\n3.0\n5.0\n7.0\n"),
    ("python_model.py", "affine/affine.onnx", "3.0\n7.0\n"),
    ("python_await.py", "affine/affine.onnx", "5.0\n9.0\n"),
    ("python_graph.py", "", "[4.0, 4.0]\n[6.0, 6.0]\n"),
    ("python_streams.py", "", "[[5.0, 4.0], [4.0, 5.0]]\n"),
]
PROGRAMS = [
    ("cc -std=c99", "acl_handle.c", "vaccel-acl", "-lacl_op_compiler", "2 4 6 8\n"),
    ("c++ -std=c++17", "qaic_set.cpp", "vaccel-qaic", "", "41\n"),
]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def all_scripts(root, small_models):
    """Python's arguments to run them all in one process, and what that prints."""
    source = "import runpy, sys\n" + "".join(
        f"sys.argv[1:] = [{str(small_models / argument)!r}]\n"
        f"runpy.run_path({str(root / 'Documentation/examples' / script)!r})\n"
        for script, argument, _ in SCRIPTS
    )
    return ("-c", source), "".join(output for _, _, output in SCRIPTS)


@pytest.fixture
def build_and_run(root, small_models, tmp_path):
    def check(prefix, compiler, source, package, libraries, output):
        environment = os.environ | {"PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig")}
        flags = run("pkg-config", "--cflags", "--libs", package, env=environment) + libraries
        strict = "-Wall", "-Wextra", "-Wnon-virtual-dtor" if "++" in compiler else "-pedantic"
        source, program = root / "Documentation/examples" / source, tmp_path / "program"
        run(*compiler.split(), *strict, "-Werror", source, "-o", program, *flags.split())
        assert run(program, small_models / "affine") == output

    return check


def test_every_front_end_in_one_process(all_scripts):
    arguments, output = all_scripts
    assert run(sys.executable, *arguments) == output


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program[1])
def test_programs_build_with_pkg_config(build, build_and_run, program):
    build_and_run(build, *program)


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_the_scripts_in_the_vm(all_scripts):
    arguments, output = all_scripts
    assert (
        run("vaccel", "vm", "--", "env", "VACCEL_BACKEND=kernel", sys.executable, *arguments)
        == output
    )


@pytest.mark.slow
@pytest.mark.timeout(3000)
def test_the_front_ends_suites_in_the_vm(root):
    suites = "frontends/acl", "frontends/qaic", "python/test_tensors.py", "python/test_models.py"
    suites += ("python/test_streams.py::test_only_the_kernel_has_sync_files",)
    suites += ("python/test_await.py",)
    command = sys.executable, "-m", "pytest", "-q", "-m", "not slow", "-p", "no:cacheprovider"
    # These would take minutes on an emulated CPU, or never use the module.
    left_out = "side_by_side", "in_flight", "listed_as_an_input", "what_c_sees"
    left_out += "werror", "quantised", "visible_devices"
    command += "-k", f"not ({' or '.join(left_out)})", "--timeout=1200"
    tests = (root / "tests" / suite for suite in suites)
    settings = "VACCEL_BACKEND=kernel", "VACCEL_TEST_CALLS="
    run("vaccel", "vm", "--", "env", *settings, *command, *tests, cwd=root)


@pytest.mark.slow
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_package(source, root, small_models, tmp_path, all_scripts, build_and_run):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    outside = {"env": environment, "cwd": tmp_path}
    python, vaccel = tmp_path / "venv/bin/python", tmp_path / "venv/bin/vaccel"
    run(sys.executable, "-m", "venv", "venv", **outside)
    package = f"git+file://{root}"
    if source == "wheel":
        run(python, "-m", "pip", "wheel", "--no-deps", root, **outside)
        (package,) = tmp_path.glob("vaccelrt-*.whl")
    run(python, "-m", "pip", "install", package, **outside)

    (flag, scripts), output = all_scripts
    loaded = """
        print(*{line.split()[-1] for line in open("/proc/self/maps") if "libvaccelrt" in line})
    """
    *printed, library = run(python, flag, scripts + textwrap.dedent(loaded), **outside).splitlines()
    assert printed == output.splitlines()
    (prefix,) = tmp_path.glob("venv/lib/*/site-packages/vaccelrt")
    assert library == str(prefix / "lib/libvaccelrt.so.0")
    for program in PROGRAMS:
        build_and_run(prefix, *program)

    np.save(tmp_path / "x.npy", np.ones((2, 4), "f4"))
    model = small_models / "affine/affine.onnx"
    run(vaccel, "run", model, "x.npy", "--output-dir", "results", **outside)
    assert np.load(tmp_path / "results/y.npy").tolist() == [[3] * 4] * 2
    run(vaccel, "check", "--", python, root / "Documentation/examples/python_streams.py", **outside)
