# SPDX-License-Identifier: MIT
"""The installed kselftests, outside the VM: they list their tests, and skip without the module."""

import os
import subprocess

import pytest

SKIPPED = 4


@pytest.fixture
def run(build):
    """Never with a module, since this is the host."""
    environment = {name: value for name, value in os.environ.items() if name != "VACCEL_MODULE"}

    def run(program, *arguments):
        command = [build / "kselftest/installed" / program, *arguments]
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    return run


def test_every_program_skips(run):
    listed = run("run_kselftest.sh", "--list").stdout.split()
    assert "vaccel:fence" in listed
    for entry in listed:
        done = run(entry.replace(":", "/"))
        assert (entry, done.returncode) == (entry, SKIPPED)
        assert "# SKIP" in done.stdout


def test_listing_needs_no_module(run):
    done = run("vaccel/fence", "-l")
    assert "a_killed_owners_fence_signals" in done.stdout + done.stderr
