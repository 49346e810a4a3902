# SPDX-License-Identifier: MIT
"""The checker sees the paths that a program takes only on a CUDA device."""

import json
import re
import sys
import textwrap

import pytest

LIBRARY = """
import torch

def work():
    a, b = torch.zeros(64, device="cuda"), torch.zeros(64, device="cuda")
    side = torch.cuda.Stream()
    with torch.cuda.stream(side):
        a += 1  # race
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        b += 1  # race
    b.sum()
"""
# Each function has its own findings, at the lines that are marked with their kind.
PROGRAM = """
import ctypes, torch, library

def behind_the_device_type():
    x = torch.zeros(64, device="cuda")
    if x.device.type == "cuda":
        with torch.cuda.stream(torch.cuda.Stream()):
            x += 1  # race

def read_aside(x):
    side = torch.cuda.Stream()
    y = torch.zeros(256, device="cuda")
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        y.copy_(x)
    return side, y

def guarded_by_the_device_string():
    x = torch.zeros(256, device="cuda")
    side, y = read_aside(x)
    if str(x.device).startswith("cuda:"):
        x.record_stream(side)
    del x
    return y, torch.ones(256, device="cuda")

def freed_but_not_reused():
    x, fence = torch.zeros(256, device="cuda"), torch.zeros(256, device="cuda")
    side, y = read_aside(x)
    del x
    return y, fence, torch.ones(512, device="cuda")

def kept_until_exit():
    kept = [torch.zeros(64, device="cuda"), torch.empty(64, pin_memory=True)]
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(kept))

def in_a_library():
    library.work()

def in_the_backward_pass():
    weight, scale = torch.ones(64, device="cuda", requires_grad=True), torch.ones(64, device="cuda")
    loss = (weight * scale).sum()  # forward
    torch.cuda.synchronize()
    loss.backward()
    with torch.cuda.stream(torch.cuda.Stream()):
        scale.data.zero_()

for case in (
    behind_the_device_type, guarded_by_the_device_string, freed_but_not_reused,
    kept_until_exit, in_a_library, in_the_backward_pass,
):
    results = case()
    torch.cuda.synchronize()
    del results
    torch.cuda.empty_cache()
"""


def lines_marked(mark, source):
    return {n for n, line in enumerate(source.splitlines(), 1) if line.endswith(f"# {mark}")}


@pytest.fixture(scope="module")
def report(vaccel, tmp_path_factory):
    folder = tmp_path_factory.mktemp("checked")
    (folder / "main.py").write_text(PROGRAM)
    (folder / "library.py").write_text(LIBRARY)
    command = "--cuda", "--json", "report.json", "--", sys.executable, "main.py"
    done = vaccel("check", *command, cwd=folder)
    report = json.loads((folder / "report.json").read_text())
    assert (done.returncode, report["program_status"]) == (1, 0), done.stderr
    return report


def findings_in(report, function):
    return [
        finding
        for finding in report["findings"]
        for sites in [(*finding["accesses"], finding["memory"])]
        if any(frame["function"] == function for site in sites if site for frame in site["stack"])
    ]


def test_a_race_behind_the_device_type_is_found(report):
    (finding,) = findings_in(report, "behind_the_device_type")
    assert {access["line"] for access in finding["accesses"]} & lines_marked("race", PROGRAM)


@pytest.mark.parametrize("function", ["guarded_by_the_device_string", "kept_until_exit"])
def test_a_correct_program_is_not_accused(report, function):
    assert findings_in(report, function) == []


def test_a_free_under_another_streams_work_is_a_warning_with_no_reuse(report):
    (finding,) = findings_in(report, "freed_but_not_reused")
    assert finding["severity"] == "warning" and "record_stream" in finding["text"]


def test_two_races_in_a_library_have_its_lines(report):
    findings = findings_in(report, "in_a_library")
    lines = {access["line"] for finding in findings for access in finding["accesses"]}
    assert len(findings) == 2 and lines >= lines_marked("race", LIBRARY)


def test_a_gradient_names_its_forward_line(report):
    (finding,) = findings_in(report, "in_the_backward_pass")
    forward = {access["forward"]["line"] for access in finding["accesses"] if access["forward"]}
    assert forward == lines_marked("forward", PROGRAM)


def test_pytests_switch(run, tmp_path):
    (tmp_path / "test_it.py").write_text(
        textwrap.dedent("""
            import torch
            def test_it():
                assert torch.ones(2).cuda().sum().device.type == "cuda"
        """)
    )
    options = '"-p", "vaccelrt.pytest_plugin", "--vaccel-cuda", "--vaccel-check", "test_it.py"'
    done = run(f"import pytest; raise SystemExit(pytest.main([{options}]))")
    assert re.search(r"saw 1 process, \d+ streams? and [1-9]", done.stdout)
