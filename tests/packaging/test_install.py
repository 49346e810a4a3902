# SPDX-License-Identifier: MIT
"""`make install`, used as a stranger to the checkout would use it."""

import os
import shlex
import subprocess
import sys

import numpy as np
import pytest

CMAKE_LISTS = """
cmake_minimum_required(VERSION 3.16)
project(user C)
find_package(vaccel 0.1 REQUIRED)
add_executable(streams {examples}/streams.c)
target_link_libraries(streams vaccel::runtime)
add_executable(handle {examples}/acl_handle.c)
target_link_libraries(handle vaccel::acl)
"""


def output_of(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


@pytest.fixture(scope="module")
def prefix(root, build, tmp_path_factory):
    """Staged under a DESTDIR, and then moved to its PREFIX, as a package manager would."""
    stage, prefix = tmp_path_factory.mktemp("stage"), tmp_path_factory.mktemp("opt") / "my vaccel"
    settings = f"BUILD={os.path.relpath(build, root)}", f"PREFIX={prefix}", f"DESTDIR={stage}"
    output_of("make", "-C", root, "install", *settings)
    (stage / prefix.relative_to("/")).rename(prefix)
    return prefix


def test_command_runs_a_model(prefix, tmp_path):
    np.save(tmp_path / "x.npy", np.zeros((2, 1, 28, 28), np.float32))
    model = prefix / "share/vaccel/demo/fashion.onnx"
    command = prefix / "bin/vaccel", "run", model, "--input", "x.npy", "--output-dir", "out"
    output_of(*command, cwd=tmp_path, env={})
    assert np.load(tmp_path / "out/scores.npy").shape == (2, 10)


@pytest.mark.parametrize(
    ("package", "example"), [("vaccelrt", "streams.c"), ("vaccel-acl", "acl_handle.c")]
)
def test_pkg_config_builds_a_program(prefix, root, tmp_path, package, example):
    environment = {"PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig")}
    flags = shlex.split(output_of("pkg-config", "--cflags", "--libs", package, env=environment))
    assert not any(str(root) in flag for flag in flags)
    output_of("cc", root / "Documentation/examples" / example, "-o", tmp_path / "program", *flags)
    assert output_of(tmp_path / "program", env={"LD_LIBRARY_PATH": str(prefix / "lib")})


def test_cmake_builds_programs(prefix, root, tmp_path):
    examples = root / "Documentation/examples"
    (tmp_path / "CMakeLists.txt").write_text(CMAKE_LISTS.format(examples=examples))
    output_of("cmake", f"-DCMAKE_PREFIX_PATH={prefix}", ".", cwd=tmp_path)
    output_of("cmake", "--build", ".", cwd=tmp_path)
    assert output_of(tmp_path / "streams").endswith("2 4 6 8\n")
    assert output_of(tmp_path / "handle")


@pytest.mark.parametrize(
    ("library", "starts"),
    [("libvaccelrt", ("vaccel_", "VACCEL_")), ("libascendcl", ("acl", "VACCEL_ACL_"))],
)
def test_library_is_versioned_and_exports_only_its_interface(prefix, library, starts):
    path = prefix / f"lib/{library}.so"
    assert f"[{library}.so.0]" in output_of("readelf", "-d", path)
    symbols = output_of("nm", "-D", "--defined-only", "-j", path).split()
    assert symbols
    assert [symbol for symbol in symbols if not symbol.startswith(starts)] == []


def test_manual_page_has_every_command(prefix):
    page = (prefix / "share/man/man1/vaccel.1").read_text()
    for command in "run", "inspect", "vm", "check", "trace", "status":
        assert f".SS {command}\n" in page
    assert r"\-\-output\-dir" in page


@pytest.mark.parametrize(
    ("line", "offer"), [("insp", "inspect"), ("run --output-d", "--output-dir")]
)
def test_shell_completes(prefix, line, offer):
    script = f"""
        . "$1/share/bash-completion/completions/vaccel"
        COMP_WORDS=(vaccel {line}) COMP_CWORD={len(line.split())}
        _vaccel "$1/bin/vaccel"
        echo "${{COMPREPLY[@]}}"
    """
    assert output_of("bash", "-c", script, "bash", prefix) == f"{offer}\n"


def test_interfaces_match_the_baseline(root, build, tmp_path):
    def compare(baseline):
        command = sys.executable, "tools/packaging/abi.py", build, baseline
        return subprocess.run(command, cwd=root, capture_output=True, text=True)

    baseline = root / "tools/packaging/abi.txt"
    same = compare(baseline)
    assert same.returncode == 0, same.stdout + same.stderr

    moved = tmp_path / "abi.txt"
    moved.write_text(baseline.read_text().replace("copy.src: __u64 at 24", "copy.src: __u64 at 16"))
    changed = compare(moved)
    assert changed.returncode == 1
    assert "struct vaccel_cmd.copy.src" in changed.stdout


@pytest.mark.slow
@pytest.mark.timeout(1200)
def test_installed_vm_builds_its_own_module(prefix, tmp_path):
    command = prefix / "bin/vaccel", "vm", "--", "ls", "/dev/vaccel0"
    assert output_of(*command, cwd=tmp_path, stdin=subprocess.DEVNULL) == "/dev/vaccel0\n"
