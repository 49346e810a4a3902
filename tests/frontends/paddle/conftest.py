# SPDX-License-Identifier: MIT
import faulthandler
import os
import subprocess
import sys
from pathlib import Path

import pytest

# Paddle looks for plug-ins beside itself, which is where an installed vaccelrt has its own.
os.environ["CUSTOM_DEVICE_ROOT"] = str(
    Path(os.environ["VACCEL_BUILD"], "python/paddle_custom_device")
)
os.environ.setdefault("VACCEL_DEVICES", "2")

# Paddle's own remarks at import: its log, and a warning where ccache is not installed.
QUIET_IMPORT = {"GLOG_minloglevel": "2", "PYTHONWARNINGS": "ignore:No ccache found:UserWarning"}


@pytest.fixture
def on_vaccel():
    import paddle

    # Paddle keeps the GIL while it waits, so pytest's own time limit could not end a hang.
    faulthandler.dump_traceback_later(120, exit=True, file=sys.__stderr__)
    paddle.set_device("vaccel")
    yield
    faulthandler.cancel_dump_traceback_later()
    paddle.set_device("cpu")


@pytest.fixture
def no_fallback():
    """An operator on vaccel that would run on a CPU kernel raises an error."""
    import paddle

    paddle.set_flags({"FLAGS_enable_api_kernel_fallback": False})
    yield
    paddle.set_flags({"FLAGS_enable_api_kernel_fallback": True})


@pytest.fixture
def script():
    """script(path, **environment) runs a program, and returns the finished process."""

    def run(*arguments, **environment):
        return subprocess.run(
            [sys.executable, *arguments],
            env=os.environ | QUIET_IMPORT | environment,
            capture_output=True,
            text=True,
        )

    return run
