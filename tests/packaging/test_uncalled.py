# SPDX-License-Identifier: MIT
"""The check that every public function is called can fail, and counts only calls that ran."""

import os
import subprocess
import sys

import pytest


@pytest.fixture
def calls(tmp_path):
    (tmp_path / "calls").mkdir()
    return tmp_path / "calls"


def uncalled(root, calls, interface):
    command = sys.executable, root / "tools/make/uncalled.py", calls, interface
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (1, "")
    assert f"\nnot ok 1 {interface}: " in done.stdout
    return done.stdout


def test_python_and_the_c_beneath_it(root, calls, tmp_path):
    test = tmp_path / "test_public.py"
    test.write_text("import acl\ndef test(): assert acl.get_soc_name() or acl.get_version()")
    environment = os.environ | {"VACCEL_TEST_CALLS": str(calls)}
    environment["PYTHONPATH"] += f":{root}/tests"
    command = sys.executable, "-m", "pytest", "-q", "-p", "conftest", test
    subprocess.run(command, env=environment, cwd=tmp_path, check=True)
    report = uncalled(root, calls, "acl") + uncalled(root, calls, "libascendcl")
    for name in "acl/__init__.py:get_version", "acl/rt.py:malloc", "aclrtGetVersion":
        assert f"# no test calls {name}\n" in report
    assert "get_soc_name" not in report
    assert "aclrtGetSocName" not in report


def test_c_and_inline_cpp(root, build, calls, tmp_path):
    source, program = tmp_path / "program.cpp", tmp_path / "tests/program"
    program.parent.mkdir()
    source.write_text("""
        #include <cstdio>
        #include <vaccel-qaic/context.hpp>
        int main(int count, char **)
        {
            std::vector<QID> devices;
            if (count > 1)
                return vaccel_shutdown() + qaic::rt::Util().getDeviceIds(devices);
            printf("1..1\\nok %s\\n", vaccel_version());
            return qaic::rt::Util().checkLibraryVersion();
        }
    """)
    compiler = "c++", "-std=c++17", "-finstrument-functions", "-rdynamic", "-o", program
    paths = f"-I{build}/python/vaccelrt/include", f"-L{build}/lib", f"-Wl,-rpath,{build}/lib"
    subprocess.run(
        [*compiler, source, root / "tests/record_calls.cpp", *paths, "-lvaccelrt"], check=True
    )
    runner = sys.executable, root / "tools/make/run_tests.py", "--logs", tmp_path / "logs"
    subprocess.run([*runner, "--calls", calls, "--native", program], check=True)
    report = uncalled(root, calls, "libvaccelrt") + uncalled(root, calls, "qaic::rt")
    for name in "vaccel_shutdown", "qaic::rt::Util::getDeviceIds(", "qaic::rt::Qpc::Factory(":
        assert f"# no test calls {name}" in report
    for name in "vaccel_version", "checkLibraryVersion", "dataTypeOf", "detail":
        assert name not in report
