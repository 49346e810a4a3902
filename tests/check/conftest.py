# SPDX-License-Identifier: MIT
import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def programs():
    return Path(__file__).with_name("programs")


@pytest.fixture(scope="session")
def paddle_environment(build):
    return {**os.environ, "CUSTOM_DEVICE_ROOT": str(build / "python/paddle_custom_device")}


@pytest.fixture
def script(tmp_path):
    """script(source) is the command that runs it, with vaccelrt imported as rt."""

    def write(source, name="script.py"):
        (tmp_path / name).write_text("import vaccelrt as rt\n" + textwrap.dedent(source))
        return sys.executable, tmp_path / name

    return write


@pytest.fixture
def qaic_program(root, build, tmp_path):
    """qaic_program(source) compiles it as main.cpp, and returns the program."""

    def compile(source):
        (tmp_path / "main.cpp").write_text(textwrap.dedent(source))
        folders = "include", "include/uapi", "lib/frontends/qaic/include"
        flags = [f"-I{root / folder}" for folder in folders]
        flags += [f"-L{build}/lib", f"-Wl,-rpath,{build}/lib", "-lvaccelrt"]
        subprocess.run(["c++", "-std=c++17", "-g", "main.cpp", *flags], cwd=tmp_path, check=True)
        return tmp_path / "a.out"

    return compile


@pytest.fixture
def check(vaccel, tmp_path):
    """check(*arguments) runs `vaccel check`, and returns the process with its JSON as .report."""

    def run(*arguments, **options):
        done = vaccel("check", "--json", tmp_path / "report.json", *arguments, **options)
        done.report = json.loads((tmp_path / "report.json").read_text())
        return done

    return run
