# SPDX-License-Identifier: MIT
"""These tests run in CUDA mode, which is for a whole process: run this directory by itself."""

import os
import subprocess
import sys
import textwrap

import pytest


@pytest.fixture(scope="session", autouse=True)
def cuda_mode():
    from vaccelrt import as_cuda

    os.environ["VACCEL_DEVICES"] = "2"
    try:
        as_cuda.enable()
    except RuntimeError as error:
        del os.environ["VACCEL_AS_CUDA"]
        if "is in use" not in str(error):
            raise
        pytest.skip(str(error))


@pytest.fixture(autouse=True)
def clean_state(cuda_mode):
    import torch

    torch.manual_seed(0)
    for device in 1, 0:
        torch.cuda.set_stream(torch.cuda.default_stream(device))


@pytest.fixture
def run(tmp_path):
    """run(source, *command, **environment) runs a script that must succeed, outside CUDA mode
    unless the command turns that on. None removes a variable."""

    def run_script(source, *command, **environment):
        script = tmp_path / "script.py"
        script.write_text(textwrap.dedent(source))
        environment = os.environ | {"VACCEL_AS_CUDA": None} | environment
        done = subprocess.run(
            [*(command or [sys.executable]), script],
            env={name: value for name, value in environment.items() if value is not None},
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return done

    return run_script
