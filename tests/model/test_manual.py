# SPDX-License-Identifier: MIT
"""The manual's page on models."""

import re
import subprocess

import pytest


def test_the_example_runs(build):
    command = [build / "tests/model/example", build / "tests/model/models/affine.onnx"]
    assert subprocess.check_output(command, text=True, timeout=60).split() == ["1", "3", "5", "7"]


@pytest.mark.parametrize(
    ("domain", "label"), [("", "operators"), ("MICROSOFT ", "microsoft"), ("TRAINING ", "training")]
)
def test_it_lists_the_operators_that_there_are(root, domain, label):
    sources = "".join(path.read_text() for path in (root / "lib/model/lower").rglob("*.c"))
    rows = re.findall(rf'^\t(?:\{{ |[A-Z]+\(){domain}"(\w+)",', sources, re.MULTILINE)
    page = (root / "Documentation/models.rst").read_text()
    listed = page.split(f".. {label}\n\n")[1].split("\n\n")[0]
    assert re.findall(r"\w+", listed) == sorted(rows, key=str.lower)
