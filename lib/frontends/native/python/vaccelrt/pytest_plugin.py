# SPDX-License-Identifier: MIT
"""A pytest plug-in that fails the test that raced, and that can turn CUDA mode on.

It checks with `pytest --vaccel-check`, and under `vaccel check -- pytest`. With neither that nor
`--vaccel-cuda` it only offers the marker `vaccel_no_sync`. It loads the runtime for a marked test
alone, and PyTorch never, so tests may still set their variables and fork.
"""

import os
import sys

import pytest

from . import _no_driver


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("vaccel")
    group.addoption("--vaccel-check", action="store_true", help="fail each test that races")
    group.addoption("--vaccel-cuda", action="store_true", help="make vaccel PyTorch's CUDA device")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "vaccel_no_sync: fail if the host waits for a vaccel device")


def pytest_runtest_setup(item: pytest.Item) -> None:
    """The marker's hook needs pytest 8, so it is left out until a test has the marker."""
    plugins = item.config.pluginmanager
    if item.get_closest_marker("vaccel_no_sync") and not plugins.has_plugin("vaccel_no_sync"):
        from . import _pytest_no_sync

        plugins.register(_pytest_no_sync, "vaccel_no_sync")


def _start_cuda_mode() -> None:
    """`import torch` finds vaccelrt through an entry point, and vaccelrt reads the variable."""
    if (autoload := os.environ.get("TORCH_DEVICE_BACKEND_AUTOLOAD", "1")) != "1":
        message = f"TORCH_DEVICE_BACKEND_AUTOLOAD={autoload} keeps vaccel out of PyTorch"
        raise pytest.UsageError(message)
    os.environ["VACCEL_AS_CUDA"] = "1"
    _no_driver.load()
    if "torch" in sys.modules:
        from . import as_cuda

        try:
            as_cuda.enable()
        except RuntimeError as error:
            raise pytest.UsageError(
                f"--vaccel-cuda: {error}; use `vaccel cuda -- pytest`"
            ) from None


def _start_checker(early_config: pytest.Config) -> None:
    is_on = os.environ.get("VACCEL_CHECK", "") not in ("", "0")
    if not is_on and not early_config.known_args_namespace.vaccel_check:
        return
    # Every pytest beside this package loads this file, even one too old for those hooks.
    from ._pytest_checker import Checker, loaded_runtime

    if not is_on and loaded_runtime():
        raise pytest.UsageError("vaccel is already loaded: use `vaccel check -- pytest`")
    os.environ["VACCEL_CHECK"] = "1"
    checker = Checker()
    early_config.pluginmanager.register(checker)
    early_config.add_cleanup(checker.close)


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """The runtime and PyTorch read their settings when they are loaded, as a conftest.py may do."""
    # The checker comes first, since CUDA mode may load the runtime.
    _start_checker(early_config)
    if early_config.known_args_namespace.vaccel_cuda:
        _start_cuda_mode()
