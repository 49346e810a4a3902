# SPDX-License-Identifier: MIT
"""The output that the tutorial quotes is what its commands print."""

import sys

import pytest


@pytest.fixture
def examples(root):
    return root / "Documentation/examples"


@pytest.mark.parametrize("name", ["prefetch", "prefetch_waits"])
def test_the_tutorials_reports_are_real(vaccel, examples, name):
    done = vaccel("check", "--cuda", "--", sys.executable, examples / f"{name}.py")
    assert done.stderr.replace(f"{examples}/", "") == (examples / f"{name}.txt").read_text()
    assert done.returncode == 1


def test_a_hostile_schedule_spoils_the_sum_until_both_races_are_fixed(vaccel, examples):
    def shuffled(name):
        return vaccel("check", "--cuda", "--shuffle", "1", "--", sys.executable, examples / name)

    wrong, fixed = shuffled("prefetch.py"), shuffled("prefetch_fixed.py")
    assert wrong.stdout == (examples / "prefetch_shuffled.txt").read_text() != "6.0\n"
    assert (fixed.stdout, fixed.returncode) == ("6.0\n", 0)
    assert fixed.stderr == (examples / "prefetch_fixed.txt").read_text()
