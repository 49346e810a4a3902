# SPDX-License-Identifier: MIT
"""PyTorch's process groups. The cases are in cases/, and ranks.py runs them under the checker."""

import ast
import functools
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

HERE = Path(__file__).resolve().parent
NEW_NETWORK = "unshare", "--user", "--map-root-user", "--net"


class Run(NamedTuple):
    files: str
    backend: str = "nccl"
    size: int = 2
    in_namespaces: bool = False
    is_slow: bool = False


RUNS = {
    "nccl": Run("operations streams nccl failures"),
    "gloo": Run("operations streams gloo", "gloo"),
    "training": Run("training", is_slow=True),
    "three-ranks": Run("operations", "vaccel", size=3, is_slow=True),
    "eight-ranks": Run("training", size=8, is_slow=True),
    "two-machines": Run("network operations streams failures", in_namespaces=True, is_slow=True),
}


class Case(NamedTuple):
    name: str
    path: Path
    lines: dict[int, str]


def cases_in(file):
    path = HERE / f"cases/{file}.py"
    lines = dict(enumerate(path.read_text().splitlines(), 1))
    for node in ast.parse(path.read_text()).body:
        if isinstance(node, ast.FunctionDef) and not node.name.startswith("_"):
            own = {number: lines[number] for number in range(node.lineno, node.end_lineno + 1)}
            yield Case(f"{file}.{node.name}", path, own)


def marks(run):
    return [pytest.mark.slow] if run.is_slow else []


@pytest.fixture(scope="module")
def outcome(tmp_path_factory):
    """outcome(run) gives each case's errors, the checker's report, and what was printed."""

    @functools.cache
    def run_once(run):
        if run.in_namespaces and (
            not shutil.which("ip") or subprocess.run([*NEW_NETWORK, "true"]).returncode
        ):
            pytest.skip("it needs iproute2, and permission to make user namespaces")
        folder = tmp_path_factory.mktemp("ranks")
        errors, report = folder / "errors.json", folder / "report.json"
        done = subprocess.run(
            [
                *(NEW_NETWORK if run.in_namespaces else ()),
                *("vaccel", "check", "--json", report, *(["--cuda"] * (run.backend == "nccl"))),
                *("--", sys.executable, HERE / "ranks.py", errors, *run.files.split()),
                *(f"--size={run.size}", f"--backend={run.backend}"),
                *(["--namespaces"] * run.in_namespaces),
            ],
            env=os.environ | {"VACCEL_DEVICES": str(run.size), "OMP_NUM_THREADS": "1"},
            capture_output=True,
            text=True,
        )
        assert errors.exists(), done.stderr
        return json.loads(errors.read_text()), json.loads(report.read_text()), done.stderr

    return run_once


def lines_of(finding, case):
    return {
        site["line"]
        for site in finding["accesses"]
        if site.get("file") == str(case.path) and site["line"] in case.lines
    }


@pytest.mark.parametrize(
    ("run", "case"),
    [
        pytest.param(run, case, id=f"{name}-{case.name}", marks=marks(run))
        for name, run in RUNS.items()
        for file in run.files.split()
        for case in cases_in(file)
    ],
)
def test_case(outcome, run, case):
    errors, report, printed = outcome(run)
    assert not errors[case.name], "\n".join([*errors[case.name], printed[-3000:]])
    marked = {number for number, text in case.lines.items() if text.endswith("# reported")}
    assert marked <= {line for each in report["findings"] for line in lines_of(each, case)}


@pytest.mark.parametrize(
    "run", [pytest.param(run, id=name, marks=marks(run)) for name, run in RUNS.items()]
)
def test_nothing_else_is_reported(outcome, run):
    _, report, _ = outcome(run)
    assert report["processes"] >= run.size and report["commands"] and not report["incomplete"]
    cases = [case for file in run.files.split() for case in cases_in(file)]
    for finding in report["findings"]:
        texts = [case.lines[line] for case in cases for line in lines_of(finding, case)]
        assert any(text.endswith(" reported") for text in texts), finding["text"]


def test_the_advice_is_to_wait_for_the_work(outcome):
    _, report, _ = outcome(RUNS["nccl"])
    fixes = {each["accesses"][0]["operator"]: each["fix"] for each in report["findings"]}
    assert fixes["c10d::all_reduce (async)"].startswith("first call wait() on the work object")
    assert "Stream.wait_stream()" in fixes["aten::add_.Tensor"]
